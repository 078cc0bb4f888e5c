// Which objects make up the session's state, and how they refer to each other.
import { types } from "node:util";
import { shapeOf, VIEWS } from "../checkpoint/classify.ts";
import { accessors, classOf, describeFunction, unseenState } from "../checkpoint/describe-function.ts";
import { addressOf, isOutside } from "../checkpoint/known.ts";
import { isFromLibrary } from "../checkpoint/library-class.ts";
import { globalToolKey } from "../given/global-tools.ts";
import { toolsPath } from "../given/tools.ts";
import { extentOf, INNER, type Kind, note, PROTOTYPE, partsOf } from "./contents.ts";

/** What is `outside` belongs to Node, the guest or a package. What is `hidden` has state that cannot be read. */
export type Nature = Kind | "outside" | "hidden";

/** A CommonJS module's way to Node's loader. */
const LOADER = ["require", "module"];

export function isObject(value: unknown): value is object {
  return typeof value === "object" ? value !== null : typeof value === "function";
}

/** Gives a way to tell objects apart, for use while no other code runs. It looks at one instance of each class. */
export function classifier(inPlace = false): (object: object) => Nature {
  const byPrototype = new Map<unknown, Nature>();
  return (object) => {
    if (types.isProxy(object)) return toolsPath(object) || isOutside(object) ? "outside" : "hidden";
    if (typeof object === "function") return natureOfFunction(object);
    if (isOutside(object)) return "outside";
    const prototype = Object.getPrototypeOf(object);
    if (prototype === Array.prototype && Array.isArray(object)) return "Array";
    if (prototype === null && types.isModuleNamespaceObject(object)) return "outside";
    if (prototype === Object.prototype || classOf(object)) return "Object";
    const nature = byPrototype.get(prototype) ?? natureOfInstance(object, prototype, inPlace);
    const isAlike = (nature === "Object" || nature === "hidden") && addressOf(prototype)?.[0] !== "global";
    if (isAlike) byPrototype.set(prototype, nature);
    return nature;
  };
}

/** Whether there is more to the object than a note of it, and of what it refers to, would hold. */
export function hidesSomething(object: object, nature: Nature): boolean {
  const description = nature === "function" ? describeFunction(object) : undefined;
  return nature === "hidden" || (description?.kind === "written" && unseenState(description) !== undefined);
}

/** What a function holds besides its properties. A changing variable is there as its accessor. */
export function capturesOf(fn: object): [name: string, value: unknown][] {
  const description = describeFunction(fn);
  if (description.kind === "foreign") return [];
  if (description.kind === "bound") return Object.entries([description.target, description.self, ...description.args]);
  const captures = description.captures.filter(({ name }) => !(description.module && LOADER.includes(name)));
  return captures.map(({ name, value, accessor }) => [name, accessor ?? value]);
}

/** All that an object refers to, each under a label that tells it from the rest. */
export function linksOf(object: object, kind: Kind, noted = note(object, kind)): [label: string, value: unknown][] {
  const links: [string, unknown][] = [["^", noted[PROTOTYPE]]];
  const [inner, properties] = partsOf(noted);
  for (let at = 0; kind !== "bytes" && at < inner.length; at++) links.push([`#${at}`, noted[INNER + at]]);
  for (const [key, { value, get, set }] of properties) {
    const label = typeof key === "string" ? JSON.stringify(key) : `@${links.length}`;
    if (typeof key === "symbol") links.push([`key${label}`, key]);
    links.push([label, get ?? value]);
    if (set) links.push([`set${label}`, set]);
  }
  if (kind === "function") for (const [name, value] of capturesOf(object)) links.push([`(${name})`, value]);
  return links;
}

function natureOfFunction(fn: object): Nature {
  if (accessors.has(fn)) return "variable";
  if (globalToolKey(fn)) return "outside";
  // A cell's function may be found on a built-in.
  const { kind } = describeFunction(fn);
  if (kind === "written") return "function";
  return addressOf(fn) && isOutside(fn) ? "outside" : kind === "bound" ? "function" : "hidden";
}

function natureOfInstance(object: object, prototype: object, inPlace: boolean): Nature {
  const shape = shapeOf(object, inPlace);
  if (shape === "ArrayBuffer") return "bytes";
  if (typeof shape !== "string") return "hidden";
  if (shape in VIEWS) {
    const { buffer, length } = extentOf(object);
    return types.isSharedArrayBuffer(buffer) ? "hidden" : length < buffer.byteLength ? "bytes" : shape;
  }
  const isUnexported = inPlace && typeof shapeOf(object) !== "string";
  const isFromPackage = isUnexported || (isOutside(prototype) && isFromLibrary(addressOf(prototype)));
  // Its properties must agree with its closures and its hidden parts, so it is not taken apart.
  const staysBehind = ([label, value]: [string, unknown]) => {
    if (label === "^" || !isObject(value) || types.isProxy(value)) return false;
    if (typeof value === "function") return natureOfFunction(value) === "hidden";
    return inPlace && !isOutside(value) && typeof shapeOf(value, true) !== "string";
  };
  return isFromPackage && shape !== "Error" && linksOf(object, shape).some(staysBehind) ? "hidden" : shape;
}
