import { closeSync, existsSync, fstatSync, openSync, readSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { CellhostError, codeOf } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import { isAlive } from "../files/owner.ts";
import { loadBlobs } from "./blobs.ts";
import { blobFolder, isRunId, noSuchRun, recordPath } from "./layout.ts";
import { parseLine, type StoredEvent } from "./parse.ts";
import { RecordState } from "./reducer.ts";

export interface Page {
  events: StoredEvent[];
  /** Where the next page starts. It has not moved if there is nothing new. */
  offset: number;
  /** Whole lines that could not be read. */
  damaged: number;
}

const PAGE_BYTES = 1024 * 1024;
const POLL_MS = 100;

export function hasRun(stateDir: string, runId: string): boolean {
  return isRunId(runId) && existsSync(recordPath(stateDir, runId));
}

/** The whole lines in about `pageBytes` from `offset`. A line that is still being written, or was cut off, is left. */
export function readPage(stateDir: string, runId: string, offset = 0, pageBytes = PAGE_BYTES): Page {
  return withRecord(stateDir, runId, (read, size) => {
    let bytes = read(offset, pageBytes);
    while (!bytes.includes(0x0a) && offset + bytes.length < size) bytes = read(offset, bytes.length * 4);
    const end = bytes.lastIndexOf(0x0a) + 1;
    const lines = bytes.toString("utf8", 0, end).split("\n").slice(0, -1);
    const events = lines.flatMap((line) => parseLine(line, runId) ?? []);
    return { events, offset: offset + end, damaged: lines.length - events.length };
  });
}

export function* readPages(stateDir: string, runId: string, from = 0): Generator<Page> {
  for (let offset = from; ; ) {
    const page = readPage(stateDir, runId, offset);
    if (page.offset === offset) return;
    offset = page.offset;
    yield page;
  }
}

/** Feeds a record to a state, and goes on where it stopped the last time. */
export class RecordReader {
  readonly state: RecordState;
  readonly #stateDir: string;
  readonly #runId: string;
  #offset: number;

  constructor(stateDir: string, runId: string, state: RecordState, offset = 0) {
    [this.#stateDir, this.#runId, this.state, this.#offset] = [stateDir, runId, state, offset];
  }

  /** Reads what is new, or only until there `isEnough`. */
  read(isEnough?: (state: RecordState) => boolean, pageBytes?: number): RecordState {
    while (!this.state.end || this.state.end.runId !== this.#runId) {
      if (isEnough?.(this.state)) break;
      const { events, offset, damaged } = readPage(this.#stateDir, this.#runId, this.#offset, pageBytes);
      if (offset === this.#offset) break;
      this.#offset = offset;
      for (const event of events) this.state.add(event);
      if (damaged > 0) this.state.skip();
    }
    return this.state;
  }

  /** Like `read`, but a record that has gone is a gap. */
  readIfThere(): RecordState {
    try {
      return this.read();
    } catch (error) {
      if (!(error instanceof CellhostError && error.code === "not_found")) throw error;
      this.state.skip();
      return this.state;
    }
  }
}

/** What these runs, oldest first, come to. */
export function readRecords(stateDir: string, runIds: string[], keep: "totals" | "last" | "all"): RecordState {
  const state = new RecordState(keep);
  for (const id of runIds) new RecordReader(stateDir, id, state).readIfThere();
  return state;
}

/** Every event so far, with previews in place of large values. */
export function* readRecord(stateDir: string, runId: string): Generator<StoredEvent> {
  for (const page of readPages(stateDir, runId)) yield* page.events;
}

/** Every event so far, whole. */
export function readRun(stateDir: string, runId: string): RunEvent[] {
  return Array.from(readRecord(stateDir, runId), (event) => whole(stateDir, event));
}

/** The event with its large values in place of their previews. */
export function whole(stateDir: string, event: StoredEvent): RunEvent {
  return event.blobs ? loadBlobs(event, blobFolder(stateDir, event.runId)) : event;
}

/** Pages from `offset` on, as they are written. Ends when the run has finished or its process has died. */
export async function* followRun(
  stateDir: string,
  runId: string,
  { offset = 0, signal }: { offset?: number; signal?: AbortSignal } = {},
): AsyncGenerator<Page> {
  const owner = readEnds(stateDir, runId).first?.owner ?? "";
  while (!signal?.aborted) {
    if (!hasRun(stateDir, runId)) return; // It ended with nothing done, or was pruned.
    // Asked before reading, so that the last lines are not missed.
    const over = !isAlive(owner) || readEnds(stateDir, runId).last?.type === "run.finished";
    for (const page of readPages(stateDir, runId, offset)) {
      offset = page.offset;
      yield page;
    }
    if (over) return;
    await delay(POLL_MS);
  }
}

const END_BYTES = 4096;

/** A record's first line and, if it is short, its last. They are all that a list needs of a finished run. */
export function readEnds(stateDir: string, runId: string): { first?: StoredEvent; last?: StoredEvent } {
  return withRecord(stateDir, runId, (read, size) => {
    const head = read(0, END_BYTES);
    const tail = size <= END_BYTES ? head : read(size - END_BYTES, END_BYTES);
    const firstEnd = head.indexOf(0x0a);
    const first =
      firstEnd < 0 ? readPage(stateDir, runId).events[0] : parseLine(head.toString("utf8", 0, firstEnd), runId);
    const last =
      tail.at(-1) === 0x0a ? parseLine(tail.toString("utf8", tail.lastIndexOf(0x0a, -2) + 1), runId) : undefined;
    return { first, last };
  });
}

type Read = (offset: number, length: number) => Buffer;

function withRecord<T>(stateDir: string, runId: string, use: (read: Read, size: number) => T): T {
  let fd: number;
  try {
    fd = openSync(recordPath(stateDir, runId), "r");
  } catch (error) {
    throw codeOf(error) === "ENOENT" ? noSuchRun(runId) : error;
  }
  try {
    const { size } = fstatSync(fd);
    const read: Read = (offset, length) => {
      const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(length, size - offset)));
      return bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, offset));
    };
    return use(read, size);
  } finally {
    closeSync(fd);
  }
}
