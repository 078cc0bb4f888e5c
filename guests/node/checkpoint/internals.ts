import type { Runtime } from "node:inspector";
import { MARK } from "../compile/marks.ts";
import { ask } from "../inspector.ts";

export interface Internals {
  /** Where the function is written, from 0. */
  location?: { lineNumber: number; columnNumber: number };
  /** Copies of the scopes around it, innermost first. */
  scopes: { description: string; object: object }[];
  bound?: { target: unknown; self: unknown; args: unknown[] };
}

type Slots = Partial<Record<"internalProperties" | "privateProperties", Runtime.InternalPropertyDescriptor[]>>;

const PROBE = `${MARK}probe`;
const objectGroup = "internals";

/** What only the inspector can see of a function. None of the user's code runs. */
export function internalsOf(fn: object): Internals {
  const slots = slotsOf(fn);
  const [target, self, args] = ["TargetFunction", "BoundThis", "BoundArgs"].map((name) => slots.get(`[[${name}]]`));
  return {
    location: slots.get("[[FunctionLocation]]") as Internals["location"],
    scopes: Array.from((slots.get("[[Scopes]]") ?? []) as Internals["scopes"]),
    bound: target ? { target, self, args: Array.from(args as unknown[]) } : undefined,
  };
}

/** What an object holds out of sight: in `#private` fields, as a proxy's target or a promise's result, or in closures. */
export function hiddenValuesOf(object: object): unknown[] {
  return [...slotsOf(object)].flatMap(([name, value]) => {
    if (name === "[[Entries]]") return Array.from(value as object[]).flatMap(Object.values);
    if (name !== "[[Scopes]]") return [value];
    // The outermost are the globals and a library's top level, from where everything can be reached.
    const scopes = Array.from(value as Internals["scopes"]).slice(0, -2);
    return scopes.flatMap(({ object: scope }) => Reflect.ownKeys(scope).map((key) => ownValue(scope, key)));
  });
}

function slotsOf(object: object): Map<string, unknown> {
  // The inspector deals in handles. This global is where values and handles are exchanged.
  const probe: { object: object; values: unknown[] } = { object, values: [] };
  Object.defineProperty(globalThis, PROBE, { value: probe, configurable: true, writable: true });
  try {
    const { objectId } = ask<Runtime.EvaluateReturnType>("Runtime.evaluate", {
      expression: `${PROBE}.object`,
      objectGroup,
    }).result;
    const { internalProperties = [], privateProperties = [] } = ask<Slots>("Runtime.getProperties", {
      objectId,
      ownProperties: true,
    });
    const slots = [...internalProperties, ...privateProperties];
    ask("Runtime.callFunctionOn", {
      objectId,
      functionDeclaration: `(...values) => { ${PROBE}.values = values; }`,
      arguments: slots.map(({ value }) => value ?? {}),
    });
    return new Map(slots.map(({ name }, at) => [name, probe.values[at]]));
  } finally {
    Reflect.set(globalThis, PROBE, undefined);
    ask("Runtime.releaseObjectGroup", { objectGroup });
  }
}

/** A property's value, or a variable's in a scope, with no getter called. */
export function ownValue(holder: object, key: string | symbol): unknown {
  try {
    return Object.getOwnPropertyDescriptor(holder, key)?.value;
  } catch {
    // Newer versions of V8 throw for a variable whose declaration has not run.
    return undefined;
  }
}
