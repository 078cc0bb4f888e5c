// A snapshot notes what every object of the session held after a step. It shares with the one before what is the same.
import { getHeapStatistics } from "node:v8";
import { toolboxFunctions } from "../given/user-toolbox.ts";
import { history, type PastCell } from "../history.ts";
import { type Loaders, noteLoaders } from "../modules.ts";
import { type Bindings, bindings } from "../namespace.ts";
import { type RandomState, randomState } from "../random.ts";
import { bytesOf, INNER, INNER_LENGTH, isSame, KIND, LENGTH, note, PROTOTYPE } from "../state/contents.ts";
import { capturesOf, classifier, isObject } from "../state/graph.ts";
import { valueIn, withUnsure } from "../state/patches.ts";
import type { Surroundings } from "../state/stirring.ts";
import { workingFolder } from "../working-folder.ts";
import { workspaceModules } from "../workspace-modules.ts";
import { noteOpenFiles, type OpenFile } from "./open-files.ts";

export interface Snapshot extends Surroundings {
  lastCell?: PastCell;
  bindings: Bindings;
  chunks: Chunk[];
  loaders: Loaders;
  files: OpenFile[];
  cwd: string;
  random: RandomState;
}

/** The notes of some objects, one after the other. */
interface Chunk {
  notes: unknown[];
  bytes: number;
  /** Its long strings and copied bytes, which other chunks may have too. */
  large: (string | Uint8Array)[];
}

const CHUNK_LENGTH = 4096;
/** For the value in the note, and for its place in the object, which the note keeps alive. */
const BYTES_PER_VALUE = 16;
const LONG_STRING = 4096;
const SHARE_OF_MEMORY = 1 / 8;
/** Below this, nobody asks how much memory is free. */
const SMALL_BYTES = 2 ** 20;
/** After a state has proved too large, the next attempt waits this many times as long as that one took. */
const REST_TIMES = 10;

export const snapshots = new Map<number, Snapshot>();
let newest: Snapshot | undefined;
let restUntil = 0;

/** Keeps these snapshots and no others, as far as memory allows, the first being the least wanted. Gives those it holds. */
export function hold(steps: number[], present: number, memoryMb: number, around: Surroundings): number[] {
  for (const step of snapshots.keys()) if (!steps.includes(step) || step === present) snapshots.delete(step);
  const limit = Math.min(memoryMb * 2 ** 20 || Number.POSITIVE_INFINITY, getHeapStatistics().heap_size_limit);
  const budget = limit * SHARE_OF_MEMORY;
  const began = performance.now();
  if (steps.includes(present) && began >= restUntil) {
    newest = tryToTake(around, (bytes) => bytes < SMALL_BYTES || (bytes < budget && 2 * bytes < freeBytes(memoryMb)));
    if (newest) snapshots.set(present, newest);
    else restUntil = began + (performance.now() - began) * REST_TIMES;
  }
  // The strings of the present state cost nothing more.
  const counted = new Set<unknown>(
    newest?.chunks.flatMap(({ large }) => large.filter((each) => typeof each === "string")),
  );
  const once = (item: unknown, bytes: number) => (counted.has(item) ? 0 : counted.add(item) && bytes);
  let bytes = 0;
  for (const step of new Set(steps.toReversed())) {
    for (const chunk of snapshots.get(step)?.chunks ?? []) {
      if (!counted.has(chunk)) for (const item of chunk.large) bytes += once(item, item.length);
      bytes += once(chunk, chunk.bytes);
    }
    if (bytes > budget && step !== present) snapshots.delete(step);
  }
  return steps.filter((step) => snapshots.has(step));
}

export function* notesIn({ chunks }: Snapshot): Generator<unknown[]> {
  for (const { notes } of chunks) {
    for (let at = 0; at < notes.length; at += Number(notes[at + LENGTH])) {
      yield notes.slice(at, at + Number(notes[at + LENGTH]));
    }
  }
}

function tryToTake(around: Surroundings, fits: (bytes: number) => boolean): Snapshot | undefined {
  try {
    return take(around, fits);
  } catch {
    return undefined; // Reading an error's stack runs its getters. The checkpoint names that variable.
  }
}

function take(around: Surroundings, fits: (bytes: number) => boolean): Snapshot | undefined {
  const variables = bindings();
  const chunks = noteAll(
    [
      ...[...variables.values()].map(({ value }) => value),
      ...withUnsure(around.patches).map(valueIn),
      ...[...workspaceModules.values()].flatMap((module) => [...module.variables.values()]),
      ...toolboxFunctions.values(),
    ],
    fits,
  );
  if (!chunks) return undefined;
  return {
    lastCell: history.last,
    bindings: variables,
    chunks,
    loaders: noteLoaders(),
    cwd: workingFolder,
    random: randomState(),
    files: noteOpenFiles(),
    ...around,
  };
}

function noteAll(roots: unknown[], fits: (bytes: number) => boolean): Chunk[] | undefined {
  // A chunk starts where one did before, so that an object more or less changes only its own.
  const before = new Map(newest?.chunks.map((chunk) => [chunk.notes[0], chunk]));
  const [objects, natureOf] = [new Set(roots.filter(isObject)), classifier(true)];
  const chunks: Chunk[] = [];
  let notes: unknown[] = [];
  let bytes = 0;
  const endChunk = () => {
    const old = before.get(notes[0]);
    chunks.push(old && isSame(old.notes, notes) ? old : chunkOf(notes));
    bytes += notes.length * BYTES_PER_VALUE;
    notes = [];
    return fits(bytes);
  };
  for (const object of objects) {
    const nature = natureOf(object);
    if (nature === "outside" || nature === "hidden") continue;
    if (nature === "bytes") bytes += bytesOf(object).length;
    const elements = nature === "Array" ? (object as unknown[]).length : 0;
    if ((nature === "bytes" || elements > CHUNK_LENGTH) && !fits(bytes + elements * BYTES_PER_VALUE)) return undefined;
    const isDue = notes.length >= CHUNK_LENGTH || (notes.length > 0 && before.has(object));
    if (isDue && !endChunk()) return undefined;
    const start = notes.length;
    note(object, nature, notes);
    const prototype = notes[start + PROTOTYPE];
    if (prototype !== Object.prototype && isObject(prototype)) objects.add(prototype);
    const skipped = nature === "bytes" ? Number(notes[start + INNER_LENGTH]) : 0;
    for (let at = start + INNER + skipped; at < notes.length; at++) {
      const value = notes[at];
      if (isObject(value)) objects.add(value);
    }
    if (nature === "function") for (const [, value] of capturesOf(object)) if (isObject(value)) objects.add(value);
  }
  return endChunk() ? chunks : undefined;
}

function chunkOf(notes: unknown[]): Chunk {
  const chunk: Chunk = { notes, bytes: notes.length * BYTES_PER_VALUE, large: [] };
  for (let start = 0; start < notes.length; start += Number(notes[start + LENGTH])) {
    const [first, end] = [start + INNER, start + Number(notes[start + LENGTH])];
    if (notes[start + KIND] === "bytes") {
      chunk.large.push(...(notes.slice(first, first + Number(notes[start + INNER_LENGTH])) as Uint8Array[]));
    }
    for (let at = first; at < end; at++) {
      const value = notes[at];
      if (typeof value !== "string") continue;
      if (value.length >= LONG_STRING) chunk.large.push(value);
      else chunk.bytes += value.length;
    }
  }
  return chunk;
}

/** A snapshot must not be what takes the session over its limit. */
function freeBytes(memoryMb: number): number {
  const { total_available_size, total_physical_size, external_memory } = getHeapStatistics();
  return Math.min(
    total_available_size,
    memoryMb ? memoryMb * 2 ** 20 - total_physical_size - external_memory : Infinity,
  );
}
