// A checkpoint is a flat list of entries that refer to each other by position, so neither depth nor cycles matter.
import { messageOf } from "../../../src/core/errors.ts";
import type { RandomState } from "../random.ts";
import type { EnvironmentChanges } from "./environment.ts";

/** Format 2 added the settings of `known` entries, and format 3 the workspace's modules, `retired` and `notices`. */
export const VERSION = 3;

/** What JSON holds exactly stands for itself. Everything else is the position of an entry, in brackets. */
export type Value = string | number | boolean | null | [position: number];

export type Kind =
  | "undefined"
  | "number"
  | "bigint"
  | "string"
  | "stringPart"
  | "symbol"
  | "registeredSymbol"
  /** Part of Node, of the guest or of a module: where it is found. */
  | "known"
  /** What a module of the workspace made, and only its import can make again: the module's id and an address. */
  | "imported"
  /** What such an object is to hold now: the same, with properties. */
  | "contents"
  | "tool"
  | "globalTool"
  | "function"
  | "boundFunction"
  /** A method that works only inside its class, and a class's prototype. Both come into being with the class. */
  | "member"
  | "prototype"
  /** A variable that closures share. */
  | "variable"
  | "Object"
  | "Array"
  | "Map"
  | "Set"
  | "Date"
  | "RegExp"
  | "Error"
  | "URL"
  /** With the URL whose `searchParams` it is, if any. */
  | "URLSearchParams"
  | "ArrayBuffer"
  | "ArrayBufferPart"
  | "view";

/**
 * `properties` repeats key, flags and value; an accessor has its getter and setter in place of the value. `prototype`
 * is absent for an extensible object that has the usual one for its kind. A `known` entry has only keys and values,
 * which are assigned to what is found.
 */
export type Entry = [kind: Kind, data: Value[], properties?: Value[], prototype?: Value, extensible?: boolean];

/** An entry whose value a module made. If the module makes it again, that object takes the entry's contents. */
export type SavedHome = [position: number, module: number, address: string];

export interface SavedModule {
  how: "import" | "require";
  path: string;
  /** Of the file. It is empty if the file had been loaded again. */
  digest: string;
  /** Only a module to which entries refer has one. */
  id?: number;
  /**
   * A `script` has state that nothing can reach, and is not loaded. A `plugin` may have added to another module's
   * state, and is loaded so that no later import adds that again. Any other is loaded if it has an id.
   */
  role?: "script" | "plugin";
  /** The variables that had changed, and could not be saved. */
  unsaved?: string[];
  /** Of what its import put in each variable. */
  digests: [variable: string, digest: string][];
  /** Of the functions among that, which are found again and not saved. */
  codeDigests?: [variable: string, digest: string][];
  /** The environment in which it was loaded, if that has changed since. */
  env?: EnvironmentChanges;
  unreadable: string[];
  /** The variables that are saved, each with a list of its objects. */
  state: [variable: string, isChanged: boolean, objects: Value][];
}

export const WRITABLE = 1;
export const ENUMERABLE = 2;
export const CONFIGURABLE = 4;
export const ACCESSOR = 8;

export type SavedVariable = [name: string, constant: boolean, value: Value, follows?: [path: string, key: string]];

/** The variables, then the entries in groups. From format 3 on, the modules and the homes come first. */
export type Pieces = [SavedModule[], SavedHome[], SavedVariable[], ...Entry[][]];

export type Root = {
  version: number;
  cwd?: string;
  env?: EnvironmentChanges;
  random: RandomState;
  /** The numbers that have been descriptors of open files. */
  retired?: number[];
  /** The variables that are not saved, and hid a built-in. */
  lostNames?: string[];
  /** What a restore is to say of all that no checkpoint holds. */
  notices?: string[];
} & ({ pieces: unknown[] } | { parts: string[] });

export interface LeftOut {
  name: string;
  reason: string;
}

/** Says why a value cannot be carried into another process. The message names the value, such as "a promise". */
export class Unsaveable extends Error {}

export function reasonOf(error: unknown): string {
  return error instanceof Unsaveable ? `it holds ${error.message}` : messageOf(error);
}
