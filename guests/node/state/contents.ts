// A note of what one object holds, as a flat run of values, and the way to make the object hold that again.
import { inspect, isDeepStrictEqual, types } from "node:util";
import { Buffer } from "../builtins.ts";
import { CONTAINERS, type Shape, VIEWS } from "../checkpoint/classify.ts";
import { ACCESSOR, CONFIGURABLE, ENUMERABLE, WRITABLE } from "../checkpoint/format.ts";
import { type Accessor, readVariable } from "../compile/accessors.ts";

/** A `variable` is an accessor. `bytes` is an ArrayBuffer, or a view of only a part of one, such as Node's shared pool. */
export type Kind = Shape | "function" | "variable" | "bytes";

/**
 * A note starts with these fields. Then come the inner values, such as a Map's keys and values, and then each property
 * as its key, flags and value. An accessor has two such triples, for its getter and its setter.
 */
export const [OBJECT, KIND, LENGTH, INNER_LENGTH, EXTENSIBLE, PROTOTYPE, INNER] = [0, 1, 2, 3, 4, 5, 6];

const SETTER = 16;
const BLOCK_BYTES = 2 ** 20;
const { getOwnPropertyDescriptor, getOwnPropertyNames, getOwnPropertySymbols, getPrototypeOf, isExtensible } = Object;
const lookUpGetter: (index: number) => unknown = Reflect.get(Object.prototype, "__lookupGetter__");
/** The latest copy of each buffer. The next one shares the blocks that are still the same. */
const copies = new WeakMap<object, Uint8Array[]>();

/** Adds a note of the object to `notes`. No getter is called. */
export function note(object: object, kind: Kind, notes: unknown[] = []): unknown[] {
  const start = notes.length;
  notes.push(object, kind, 0, 0, isExtensible(object), getPrototypeOf(object));
  if (kind !== "Object") noteInner(object, kind, notes);
  const innerLength = notes.length - start - INNER;
  for (const key of keysOf(object, kind, innerLength)) {
    const property = getOwnPropertyDescriptor(object, key) as PropertyDescriptor;
    const flags = flagsOf(property);
    if (flags & ACCESSOR) notes.push(key, flags, property.get, key, SETTER, property.set);
    else notes.push(key, flags, property.value);
  }
  notes[start + LENGTH] = notes.length - start;
  notes[start + INNER_LENGTH] = innerLength;
  return notes;
}

export function isSame(one: unknown[], other: unknown[]): boolean {
  if (one.length !== other.length) return false;
  for (let at = 0; at < one.length; at++) if (!Object.is(one[at], other[at])) return false;
  return true;
}

export function isUnchanged(noted: unknown[]): boolean {
  const now = note(noted[OBJECT] as object, noted[KIND] as Kind);
  if (noted[KIND] !== "bytes") return isSame(now, noted);
  const isBlock = (at: number) => at >= INNER && at < INNER + Number(noted[INNER_LENGTH]);
  const isEqual = (value: unknown, at: number) =>
    Object.is(value, noted[at]) || (isBlock(at) && isDeepStrictEqual(value, noted[at]));
  return now.length === noted.length && now.every(isEqual);
}

/** Writes what differs from the note into its object, and says whether all of that could be written. */
export function putBack(noted: unknown[]): boolean {
  if (isUnchanged(noted)) return true;
  const [object, kind] = noted as [object, Kind];
  const [inner, wanted] = partsOf(noted);
  try {
    const now = note(object, kind);
    if (!isSame(inner, partsOf(now)[0])) writeInner(object, kind, inner);
    const keys = [...wanted.keys()];
    // A key can only be added at the end, so those behind the first that is out of place are added again.
    let inPlace = 0;
    for (const key of keysOf(object, kind, inner.length)) {
      if (key === keys[inPlace]) inPlace++;
      else Reflect.deleteProperty(object, key);
    }
    for (const [key, property] of wanted) Reflect.defineProperty(object, key, property);
    Reflect.setPrototypeOf(object, noted[PROTOTYPE] as object | null);
    if (!noted[EXTENSIBLE]) Object.preventExtensions(object);
  } catch {
    return false; // A frozen array, a shrunk buffer or a constant.
  }
  return isUnchanged(noted);
}

/** A note's inner values and its properties. */
export function partsOf(noted: unknown[]): [unknown[], Map<string | symbol, PropertyDescriptor>] {
  const end = INNER + Number(noted[INNER_LENGTH]);
  const properties = new Map<string | symbol, PropertyDescriptor>();
  for (let at = end; at < noted.length; at += 3) {
    const [key, flags, value] = noted.slice(at, at + 3) as [string, number, never];
    if (flags !== SETTER) properties.set(key, propertyOf(flags, value, noted[at + 5]));
  }
  return [noted.slice(INNER, end), properties];
}

export function flagsOf({ writable, enumerable, configurable }: PropertyDescriptor): number {
  const access = writable === undefined ? ACCESSOR : writable ? WRITABLE : 0;
  return access | (enumerable ? ENUMERABLE : 0) | (configurable ? CONFIGURABLE : 0);
}

export function propertyOf(flags: number, value: unknown, set: unknown): PropertyDescriptor {
  const [enumerable, configurable] = [Boolean(flags & ENUMERABLE), Boolean(flags & CONFIGURABLE)];
  if (flags & ACCESSOR) return { get: value, set, enumerable, configurable } as PropertyDescriptor;
  return { value, writable: Boolean(flags & WRITABLE), enumerable, configurable };
}

/** The keys of an object's properties, without those of its first `elements`. */
export function keysOf(object: object, kind: Kind, elements: number): (string | symbol)[] {
  if (kind === "variable") return [];
  if (kind === "Array") {
    const isComplete = elements === (object as unknown[]).length && hasOnlyElements(object as unknown[]);
    return isComplete ? ["length"] : Reflect.ownKeys(object).slice(elements);
  }
  if (kind !== "Object" && types.isTypedArray(object)) return keysOfView(object);
  // Twice as quick as `Reflect.ownKeys`.
  const [names, symbols] = [getOwnPropertyNames(object), getOwnPropertySymbols(object)];
  return symbols.length > 0 ? [...names, ...symbols] : names;
}

/** The memory of a buffer or a view. */
export function bytesOf(object: object): Uint8Array {
  const { buffer, offset, length } = extentOf(object);
  // A buffer that was sent to a worker has no length, and no view can be made of it.
  return length > 0 ? new Uint8Array(buffer, offset, length) : new Uint8Array();
}

export function extentOf(object: object): { buffer: ArrayBuffer; offset: number; length: number } {
  if (!ArrayBuffer.isView(object)) {
    const length = Reflect.get(ArrayBuffer.prototype, "byteLength", object);
    return { buffer: object as ArrayBuffer, offset: 0, length };
  }
  const { prototype } = types.isDataView(object) ? DataView : Uint8Array;
  const buffer = Reflect.get(prototype, "buffer", object) as ArrayBuffer;
  const slot = (name: string) => (buffer.byteLength > 0 ? Reflect.get(prototype, name, object) : 0);
  return { buffer, offset: slot("byteOffset"), length: slot("byteLength") };
}

function noteInner(object: object, kind: Kind, notes: unknown[]): void {
  const slot = (name: string) => Reflect.get(CONTAINERS[kind as "URL"].prototype, name, object);
  if (kind === "Array") noteElements(object as unknown[], notes);
  else if (kind === "Map") Map.prototype.forEach.call(object, (value, key) => notes.push(key, value));
  else if (kind === "Set") Set.prototype.forEach.call(object, (value) => notes.push(value));
  else if (kind === "Date") notes.push(Date.prototype.getTime.call(object));
  else if (kind === "RegExp") notes.push(slot("source"), slot("flags"));
  else if (kind === "URL") notes.push(slot("href"));
  else if (kind === "URLSearchParams") notes.push(CONTAINERS[kind].prototype.toString.call(object));
  else if (kind === "variable") notes.push(readVariable(object as Accessor));
  else if (kind === "bytes") notes.push(...copyOf(object));
  else if (kind in VIEWS) notes.push(extentOf(object).buffer);
}

function writeInner(object: object, kind: Kind, inner: unknown[]): void {
  if (kind === "Array") {
    const array = object as unknown[];
    array.length = inner.length;
    for (const [at, value] of inner.entries()) Object.defineProperty(array, at, propertyOf(7, value, undefined));
  } else if (kind === "Map") {
    Map.prototype.clear.call(object);
    for (let at = 0; at < inner.length; at += 2) Map.prototype.set.call(object, inner[at], inner[at + 1]);
  } else if (kind === "Set") {
    Set.prototype.clear.call(object);
    for (const value of inner) Set.prototype.add.call(object, value);
  } else if (kind === "URLSearchParams") {
    const params = object as URLSearchParams;
    for (const key of [...params.keys()]) params.delete(key);
    for (const [key, value] of new CONTAINERS[kind](inner[0] as string)) params.append(key, value);
  } else if (kind === "bytes") {
    for (const [at, block] of inner.entries()) bytesOf(object).set(block as Uint8Array, at * BLOCK_BYTES);
  } else if (kind === "Date") Date.prototype.setTime.call(object, inner[0] as number);
  else if (kind === "URL") Reflect.set(CONTAINERS.URL.prototype, "href", inner[0], object);
  else if (kind === "variable") (object as Accessor)(inner[0]);
}

/** Up to the first hole or accessor. From there on, and in an array that is closed to additions, they count as properties. */
function noteElements(array: unknown[], notes: unknown[]): void {
  if (!isExtensible(array)) return;
  for (let at = 0; at < array.length && !lookUpGetter.call(array, at); at++) {
    const value = array[at];
    if (value === undefined && !getOwnPropertyDescriptor(array, at)?.writable) return;
    notes.push(value);
  }
}

function copyOf(object: object): Uint8Array[] {
  const [bytes, before] = [bytesOf(object), copies.get(object)];
  const blocks = Array.from({ length: Math.ceil(bytes.length / BLOCK_BYTES) }, (_, at) => {
    const [block, old] = [bytes.subarray(at * BLOCK_BYTES, (at + 1) * BLOCK_BYTES), before?.[at]];
    return old && Buffer.compare(old, block) === 0 ? old : block.slice();
  });
  copies.set(object, blocks);
  return blocks;
}

/** Listing a long array's keys makes a string of every index. `inspect` can list the others alone. */
function hasOnlyElements(array: unknown[]): boolean {
  if (array.length < 100 || getPrototypeOf(array) !== Array.prototype) return false;
  if (Object.hasOwn(array, Symbol.toStringTag)) return false;
  const options = { showHidden: true, maxArrayLength: 0, depth: 0, customInspect: false, colors: false };
  return /^\[ \.{3} \d+ more items, \[length\]: \d+ \]$/.test(inspect(array, options));
}

/** The same goes for a typed array, which is compared with a bare one to find out whether it has any other key. */
function keysOfView(view: NodeJS.TypedArray): (string | symbol)[] {
  const slot = (name: string | symbol) => Reflect.get(Uint8Array.prototype, name, view);
  const [View, length] = [VIEWS[slot(Symbol.toStringTag) as "Uint8Array"], slot("length")];
  const bare = length > 100 && new View(slot("buffer"), slot("byteOffset"), length);
  if (bare && isDeepStrictEqual(view, Object.setPrototypeOf(bare, getPrototypeOf(view)))) return [];
  return Reflect.ownKeys(view).slice(length);
}
