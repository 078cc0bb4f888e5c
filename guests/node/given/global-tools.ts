import type { GlobalTools } from "../../../src/core/tool.ts";
import { call } from "../calls.ts";
import { lend } from "../namespace.ts";

let current = "{}";
let takeBack: (() => void)[] = [];

/** Gives these tools their bare names, in place of those of the last cell. */
export function setGlobalTools(tools: GlobalTools = {}): void {
  if (JSON.stringify(tools) === current) return;
  current = JSON.stringify(tools);
  for (const each of takeBack) each();
  takeBack = Object.entries(tools).map(([name, { path, parameters }]) => {
    const invoke = async (...args: unknown[]) => call(path, argumentsOf(name, parameters, args));
    return lend(name, Object.defineProperty(invoke, "name", { value: name }));
  });
}

/** A last object names the remaining arguments, unless it has other keys and so is one itself. */
function argumentsOf(name: string, parameters: string[], args: unknown[]): object {
  const last = args.at(-1);
  const keys =
    typeof last === "object" && last !== null && Object.getPrototypeOf(last) === Object.prototype
      ? Object.keys(last)
      : undefined;
  const open = parameters.slice(args.length - 1);
  const isNamed = keys && (open.length === 0 || (keys.length > 0 && keys.every((key) => open.includes(key))));
  const positional = isNamed ? args.slice(0, -1) : args;
  if (positional.length > parameters.length)
    throw new TypeError(`${name}(${parameters.join(", ")}) was given ${args.length} arguments.`);
  return {
    ...Object.fromEntries(positional.map((value, at) => [parameters[at], value])),
    ...(isNamed && (last as object)),
  };
}
