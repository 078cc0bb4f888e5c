// What cells change in Node's own objects, such as `console.log` or `Array.prototype`. Only those that a cell names or loads are watched.

import { types } from "node:util";
import { process } from "../builtins.ts";
import { describeFunction } from "../checkpoint/describe-function.ts";
import { ownValue } from "../checkpoint/internals.ts";
import { addressOf } from "../checkpoint/known.ts";
import { globalSymbols, lookUp, nodeGlobals } from "../namespace.ts";
import { isObject } from "./graph.ts";

type Key = string | symbol;
export type Patch = { holder: object; key: Key; label: string; property?: PropertyDescriptor };

const watched = new Map<object, { name: string; originals: Map<Key, PropertyDescriptor | undefined> }>();
const globals = new Set(nodeGlobals);

/** Notes the built-ins behind these names as they are before a cell runs. `assigned` are the names that it assigns to. */
export function watchBuiltins(names: string[], assigned: string[]): void {
  for (const name of names) {
    if (!globals.has(name) || lookUp(name)) continue;
    watch(name === "process" ? process : ownValue(globalThis, name), name);
    if (assigned.includes(name)) watch(globalThis, "globalThis");
  }
}

export function watchModule(exported: unknown, specifier: string): void {
  watch(types.isModuleNamespaceObject(exported) ? ownValue(exported as object, "default") : exported, specifier);
}

export function patches(): Patch[] {
  const found: Patch[] = [];
  for (const [holder, { name, originals }] of watched) {
    for (const key of keysOf(holder)) if (!originals.has(key)) originals.set(key, undefined);
    for (const [key, original] of originals) {
      const property = Object.getOwnPropertyDescriptor(holder, key);
      if (property?.get === original?.get && Object.is(property?.value, original?.value)) continue;
      const label = typeof key === "string" ? `${name}.${key}` : `${name}[${String(key)}]`;
      if (isCellsWork(property, original)) found.push({ holder, key, label, property });
      else originals.set(key, property);
    }
  }
  return found;
}

export function setPatches(wanted: Patch[]): void {
  const originals = patches().map((patch) => ({
    ...patch,
    property: watched.get(patch.holder)?.originals.get(patch.key),
  }));
  for (const { holder, key, property } of [...originals, ...wanted]) {
    if (property) Reflect.defineProperty(holder, key, property);
    else Reflect.deleteProperty(holder, key);
  }
}

function watch(holder: unknown, name: string): void {
  if (!isObject(holder) || watched.has(holder) || types.isProxy(holder)) return;
  const properties = keysOf(holder).map((key) => [key, Object.getOwnPropertyDescriptor(holder, key)] as const);
  watched.set(holder, { name, originals: new Map(properties) });
  if (typeof holder === "function") watch(ownValue(holder, "prototype"), `${name}.prototype`);
}

/** The other globals are variables, and Node keeps its own books under underscores. */
function keysOf(holder: object): Key[] {
  if (holder === globalThis) return [...nodeGlobals, ...globalSymbols()];
  return Reflect.ownKeys(holder).filter((key) => holder !== process || (typeof key === "string" && key[0] !== "_"));
}

/** Not a part that Node loads when it is first read, nor a package's polyfill, which no import would bring again. */
function isCellsWork(property: PropertyDescriptor | undefined, original: PropertyDescriptor | undefined): boolean {
  const value = property?.get ?? property?.value;
  if (typeof value !== "function") return !(original?.get && isObject(value));
  if (types.isProxy(value) || describeFunction(value).kind === "written") return true;
  return typeof original?.value === "function" && addressOf(value)?.[0] === "global";
}
