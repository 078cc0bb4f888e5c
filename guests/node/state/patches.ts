// What has changed in Node's own objects, such as `console.log` or `Array.prototype`. While only cells have run, those that
// they name or load are watched. Once any other code is loaded, all the globals are.

import { webcrypto } from "node:crypto";
import { types } from "node:util";
import { Buffer, process } from "../builtins.ts";
import { describeFunction } from "../checkpoint/describe-function.ts";
import { ownValue } from "../checkpoint/internals.ts";
import { addressOf } from "../checkpoint/known.ts";
import { MARK } from "../compile/marks.ts";
import { history, type PastCell } from "../history.ts";
import { packagesAskedFor } from "../modules.ts";
import { lookUp, nodeGlobals } from "../namespace.ts";
import { isObject } from "./graph.ts";

type Key = string | symbol;
export type Patch = { holder: object; key: Key; label: string; property?: PropertyDescriptor };
/** A patch that came with the loading of packages. It stays, since no import would bring it again. */
export type Polyfill = Patch & { packages: string[]; cell?: PastCell };

/** Those that came while nothing but a package ran, and those that other code may have made. */
export const polyfills = { sure: [] as Polyfill[], unsure: [] as Polyfill[] };

/** Reading the other getters among the globals would load more of Node. */
const BEHIND_GETTERS = new Map<string, object>(Object.entries({ process, Buffer, crypto: webcrypto, performance }));

const watched = new Map<object, { name: string; originals: Map<Key, PropertyDescriptor | undefined> }>();
const globals = new Set(nodeGlobals);
const knownPackages = new Set<string>();
let watchesAll = false;
/** The patches at the last look, which no package that has loaded since can have made. */
let seen: Patch[] = [];

/** Notes the built-ins behind these names as they are before a cell runs. `assigned` are the names that it assigns to. */
export function watchBuiltins(names: string[], assigned: string[]): void {
  for (const name of names) {
    if (!globals.has(name) || lookUp(name)) continue;
    watchGlobal(name);
    if (assigned.includes(name)) watch(globalThis, "globalThis");
  }
}

export function watchModule(exported: unknown, specifier: string): void {
  watch(types.isModuleNamespaceObject(exported) ? ownValue(exported as object, "default") : exported, specifier);
}

/** Is called before a file or a package is loaded. The function returned is called after it. */
export function watchLoading(isPackage: boolean): () => void {
  if (!watchesAll) watchAll();
  else if (isPackage) patches();
  return () => packagesAskedFor().some((name) => !knownPackages.has(name)) && patches(isPackage);
}

/** Takes what the guest and the toolbox have set up for Node's own. */
export function markBuiltins(): void {
  watched.clear();
  polyfills.sure.length = polyfills.unsure.length = 0;
  if (watchesAll) watchAll();
}

export function patches(onlyPackagesRan = false): Patch[] {
  const packages = packagesAskedFor().filter((name) => !knownPackages.has(name) && knownPackages.add(name));
  const found: Patch[] = [];
  for (const [holder, { name, originals }] of watched) {
    for (const key of keysOf(holder, name)) if (!originals.has(key)) originals.set(key, undefined);
    for (const [key, original] of originals) {
      const property = Object.getOwnPropertyDescriptor(holder, key);
      if (property?.get === original?.get && Object.is(property?.value, original?.value)) continue;
      const label = typeof key === "string" ? `${name}.${key}` : `${name}[${String(key)}]`;
      const patch = { holder, key, label, property };
      const isNew = !isSeen(patch);
      if (isNew && isLoadedLazily(patch, original)) originals.set(key, property);
      else if (isNew && packages.length > 0 && !isWritten(valueIn(patch))) {
        originals.set(key, property);
        polyfills[onlyPackagesRan ? "sure" : "unsure"].push({ ...patch, packages, cell: history.last });
      } else found.push(patch);
    }
  }
  seen = found;
  return found;
}

/** The patches that are the session's own, or may be. */
export function withUnsure(own: Patch[]): Patch[] {
  return [...own, ...polyfills.unsure];
}

export function valueIn({ property }: Patch): unknown {
  return property?.get ?? property?.value;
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
  seen = wanted;
}

function watchAll(): void {
  watchesAll = true;
  watch(globalThis, "globalThis");
  for (const name of nodeGlobals) watchGlobal(name);
}

function watchGlobal(name: string): void {
  watch(BEHIND_GETTERS.get(name) ?? ownValue(globalThis, name), name);
  if (name === "process")
    for (const stream of ["stdout", "stderr"] as const) watch(process[stream], `process.${stream}`);
}

function watch(holder: unknown, name: string): void {
  if (!isObject(holder) || watched.has(holder) || types.isProxy(holder)) return;
  // Or a patch would be given the address of what it replaces, and pass for Node's own.
  addressOf(holder);
  const properties = keysOf(holder, name).map((key) => [key, Object.getOwnPropertyDescriptor(holder, key)] as const);
  watched.set(holder, { name, originals: new Map(properties) });
  if (typeof holder === "function") watch(ownValue(holder, "prototype"), `${name}.prototype`);
}

/** Node keeps its own books under underscores. */
function keysOf(holder: object, name: string): Key[] {
  const keys = Reflect.ownKeys(holder);
  if (holder === globalThis) return keys.filter(isNoVariable);
  return name.startsWith("process") ? keys.filter((key) => typeof key === "string" && key[0] !== "_") : keys;
}

/** Variables are enumerable, and what the guest gives to cells has getters. */
function isNoVariable(key: Key): boolean {
  if (typeof key === "symbol") return !/^(undici|nodejs)\./.test(key.description ?? "");
  if (globals.has(key)) return true;
  const { enumerable, get } = Object.getOwnPropertyDescriptor(globalThis, key) ?? {};
  return !enumerable && !get && !key.includes(MARK);
}

function isSeen(patch: Patch): boolean {
  const { holder, key } = patch;
  return seen.some((old) => old.holder === holder && old.key === key && Object.is(valueIn(old), valueIn(patch)));
}

/** Node replaces some getters with their values when they are first read. */
function isLoadedLazily({ holder, key, property }: Patch, original: PropertyDescriptor | undefined): boolean {
  if (!original?.get || !isObject(property?.value)) return false;
  try {
    return original.get.call(holder) === property.value;
  } catch {
    return false;
  } finally {
    Reflect.defineProperty(holder, key, property);
  }
}

function isWritten(value: unknown): boolean {
  return typeof value === "function" && !types.isProxy(value) && describeFunction(value).kind === "written";
}
