import type { GlobalTools } from "../../../src/core/tool.ts";
import { call } from "../calls.ts";
import { lend } from "../namespace.ts";

const made = new Map<string, object>();
const keys = new WeakMap<object, string>();
let current = "{}";
let takeBack: (() => void)[] = [];

/** Gives these tools their bare names, in place of those of the last cell. */
export function setGlobalTools(tools: GlobalTools = {}): void {
  if (JSON.stringify(tools) === current) return;
  current = JSON.stringify(tools);
  for (const each of takeBack) each();
  takeBack = Object.entries(tools).map(([name, { path, parameters }]) =>
    lend(name, globalTool(JSON.stringify([name, path, parameters]))),
  );
}

/** The one function for a name, a path and parameters, which `key` has as JSON. A checkpoint keeps only that. */
export function globalTool(key: string): object {
  const [name, path, parameters] = JSON.parse(key) as [string, string[], string[]];
  const invoke = async (...args: unknown[]) => call(path, argumentsOf(name, parameters, args));
  const tool = made.get(key) ?? Object.defineProperty(invoke, "name", { value: name });
  made.set(key, tool);
  keys.set(tool, key);
  return tool;
}

export function globalToolKey(value: object): string | undefined {
  return keys.get(value);
}

/** A last object names the remaining arguments, unless it has other keys and so is one itself. */
function argumentsOf(name: string, parameters: string[], args: unknown[]): object {
  const last = args.at(-1);
  const named =
    typeof last === "object" && last !== null && Object.getPrototypeOf(last) === Object.prototype
      ? Object.keys(last)
      : undefined;
  const open = parameters.slice(args.length - 1);
  const isNamed = named && (open.length === 0 || (named.length > 0 && named.every((key) => open.includes(key))));
  const positional = isNamed ? args.slice(0, -1) : args;
  if (positional.length > parameters.length)
    throw new TypeError(`${name}(${parameters.join(", ")}) was given ${args.length} arguments.`);
  return {
    ...Object.fromEntries(positional.map((value, at) => [parameters[at], value])),
    ...(isNamed && (last as object)),
  };
}
