import { URL, URLSearchParams } from "node:url";
import { types } from "node:util";
import { Buffer } from "../builtins.ts";
import { packageOf } from "../packages.ts";
import { typeOf } from "../variables.ts";
import { describeFunction, hasPrivateState } from "./describe-function.ts";
import { ownValue } from "./internals.ts";
import { addressOf } from "./known.ts";
import { hidesState, isFromLibrary } from "./library-class.ts";

export const CONTAINERS = { Object, Array, Map, Set, Date, RegExp, Error, URL, URLSearchParams, ArrayBuffer };
export const VIEWS = {
  ...{ Int8Array, Uint8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array },
  ...{ Float32Array, Float64Array, BigInt64Array, BigUint64Array, DataView },
};

export type Shape = keyof typeof CONTAINERS | keyof typeof VIEWS;

const shapes = new Map<unknown, Shape>([
  ...Object.entries({ ...CONTAINERS, ...VIEWS }).map(([name, { prototype }]) => [prototype, name] as [object, Shape]),
  [Buffer.prototype, "Uint8Array"],
]);

/**
 * Which built-in kind of object this is, or what it is if it may have state that its properties do not show.
 * An object that is to go back `inPlace` may be of a class that its package does not export.
 */
export function shapeOf(value: object, inPlace = false): Shape | { hidden: string } {
  if (types.isProxy(value)) return { hidden: "a Proxy" };
  if (types.isArgumentsObject(value)) return { hidden: "an arguments object" };
  const prototype = Object.getPrototypeOf(value);
  const actual = actualShape(value, prototype);
  if (shapes.get(prototype) === actual) return actual;
  if (types.isGeneratorObject(value)) return { hidden: "a generator" };
  if (types.isPromise(value)) return { hidden: "a promise" };
  const hiddenState = () => ({ hidden: `an instance of ${classNameOf(value)}, whose inner state cannot be read` });
  let link = prototype;
  for (; link && !shapes.has(link) && !addressOf(link); link = Object.getPrototypeOf(link)) {
    if (types.isProxy(link)) return { hidden: "a Proxy" };
    const maker = Object.getOwnPropertyDescriptor(link, "constructor")?.value;
    if (/^[\w ]+ Iterator$|^Iterator Helper$/.test(tagOf(link))) return { hidden: "an iterator" };
    if (typeof maker !== "function" || types.isProxy(maker)) continue;
    const description = describeFunction(maker);
    if (description.kind !== "written") {
      if (inPlace && !hidesState(link, value)) continue;
      return hiddenState();
    }
    if (hasPrivateState(description)) return { hidden: `an instance of ${typeOf(value)}, which has #private members` };
  }
  // The `prototype` of a generator function.
  if (addressOf(link)?.[0] === "hidden") return actual;
  // An error's state is in its properties, whoever wrote its class.
  if (actual === "Error") return actual;
  if (link && isFromLibrary(addressOf(link))) {
    for (; link && !shapes.has(link); link = Object.getPrototypeOf(link)) {
      if (types.isProxy(link) || hidesState(link, value)) return hiddenState();
    }
  }
  // `Object.create(Error.prototype)` has only properties too.
  const base = shapes.get(link);
  if (link === null || base === actual || (actual === "Object" && base === "Error")) return actual;
  return hiddenState();
}

/** A package's class goes by the package and the name that it exports, since its own may be minified. */
function classNameOf(value: object): string {
  const own = typeOf(value);
  for (let link = Object.getPrototypeOf(value); link && !types.isProxy(link); link = Object.getPrototypeOf(link)) {
    const [, specifier = "", ...keys] = (isFromLibrary(addressOf(link)) && addressOf(link)) || [];
    const name = packageOf(specifier);
    if (!name) continue;
    const exported = keys.findLast((key) => key !== "prototype" && key !== "default" && key !== "module.exports");
    return `${name}'s ${own.length > 2 ? own : String(exported ?? "class")}`;
  }
  return own.length > 2 ? own : `a class named ${own}`;
}

function tagOf(prototype: object): string {
  const tag = ownValue(prototype, Symbol.toStringTag);
  return typeof tag === "string" ? tag : "";
}

function actualShape(value: object, prototype: unknown): Shape {
  if (Array.isArray(value)) return "Array";
  if (prototype === Object.prototype) return "Object";
  if (types.isTypedArray(value)) return Reflect.get(Uint8Array.prototype, Symbol.toStringTag, value);
  if (types.isDataView(value)) return "DataView";
  if (types.isMap(value)) return "Map";
  if (types.isSet(value)) return "Set";
  if (types.isDate(value)) return "Date";
  if (types.isRegExp(value)) return "RegExp";
  if (types.isNativeError(value)) return "Error";
  if (types.isArrayBuffer(value)) return "ArrayBuffer";
  if (prototype === URLSearchParams.prototype) return "URLSearchParams";
  return prototype === URL.prototype ? "URL" : "Object";
}
