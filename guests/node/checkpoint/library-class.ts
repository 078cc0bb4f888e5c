// An instance of a module's class can be made again from its properties, unless it has state that they do not show.
import { isBuiltin } from "node:module";
import { types } from "node:util";
import { compiledSource } from "../compile/marks.ts";
import { internalsOf, ownValue } from "./internals.ts";
import { type Address, addressOf } from "./known.ts";

type WeakCollection = WeakMap<object, unknown> | WeakSet<object>;

/** By prototype: the collections in which its code could keep an instance's state, or `true` if it always hides some. */
const hidingPlaces = new WeakMap<object, WeakCollection[] | true>();

/** Node's own classes stand for things outside the process, such as sockets and timers. */
export function isFromLibrary(address: Address | undefined): boolean {
  if (address?.[0] === "module") return true;
  return (address?.[0] === "import" || address?.[0] === "require") && !isBuiltin(address[1]);
}

/** Whether the code of `prototype` could know more of the instance than its properties say. */
export function hidesState(prototype: object, instance: object): boolean {
  const places = hidingPlaces.get(prototype) ?? examine(prototype);
  hidingPlaces.set(prototype, places);
  if (places === true) return true;
  const has = (place: WeakCollection) =>
    (types.isWeakMap(place) ? WeakMap : WeakSet).prototype.has.call(place, instance);
  return places.some(has) || [...Reflect.ownKeys(instance), ...valuesOf(instance)].some(isPrivateSymbol);
}

function examine(prototype: object): WeakCollection[] | true {
  const members = Reflect.ownKeys(prototype).flatMap((key) => {
    const { value, get } = Object.getOwnPropertyDescriptor(prototype, key) ?? {};
    return [value, get].filter((member) => typeof member === "function" && !types.isProxy(member));
  });
  if (members.some((member) => /\.#[\p{L}_$]|\{ \[native code\] \}$/u.test(compiledSource(member)))) return true;
  // A class's members close over the same variables, and looking is slow. Compilers turn #private into weak maps.
  const scopes = [...members.slice(0, 2), ...members.slice(-1)].flatMap((member) => internalsOf(member).scopes);
  const around = scopes.filter(({ description }) => description !== "Global").flatMap(({ object }) => valuesOf(object));
  if (around.some(isWebAssembly)) return true;
  return [...new Set(around)].filter((value) => types.isWeakMap(value) || types.isWeakSet(value)) as WeakCollection[];
}

/** Its memory or its exports. An instance then holds a number that points into that memory. */
function isWebAssembly(value: unknown): boolean {
  const isObject = (each: unknown): each is object => typeof each === "object" && each !== null && !types.isProxy(each);
  const isMemory = (each: unknown) =>
    isObject(each) && ownValue(Object.getPrototypeOf(each) ?? {}, Symbol.toStringTag) === "WebAssembly.Memory";
  return isMemory(value) || (isObject(value) && isMemory(ownValue(value, "memory")));
}

/** The module will make another when it is loaded again. */
function isPrivateSymbol(value: unknown): boolean {
  return typeof value === "symbol" && Symbol.keyFor(value) === undefined && !addressOf(value);
}

function valuesOf(holder: object): unknown[] {
  return Reflect.ownKeys(holder).map((key) => ownValue(holder, key));
}
