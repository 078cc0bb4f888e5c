import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Masker } from "../core/dispatch-parts.ts";
import { messageOf } from "../core/errors.ts";
import type { RunEntry, RunEvent, RunFinished, RunStarted } from "../core/events.ts";
import { thisOwner } from "../files/owner.ts";
import { storeBlobs } from "./blobs.ts";
import { blobFolder, newRunId, RECORD_VERSION, recordPath } from "./layout.ts";
import { LineFile } from "./line-file.ts";
import { Tally } from "./tally.ts";
import { spanListener } from "./tracing.ts";

export interface Runs {
  start(started: Omit<RunStarted, "type">): Run;
  /** Calls `listener` with each event of every run started here, until the returned function is called. */
  subscribe(listener: (event: RunEvent) => void): () => void;
}

/** With a `masker`, personal data in code, variables, questions and answers is recorded as tokens. */
export function openRuns(stateDir: string, masker?: Masker): Runs {
  const listeners = new Set<(event: RunEvent) => void>();
  let spans: ((event: RunEvent) => void) | undefined;
  return {
    start(started) {
      spans ??= spanListener();
      if (spans) listeners.add(spans);
      const run = new Run(stateDir, listeners, masker?.within(started.workspace));
      run.append({ type: "run.started", ...started });
      return run;
    },
    subscribe(listener) {
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
  };
}

/** Streamed output beyond this is left out. The cell's result still has its head and tail. */
const MAX_OUTPUT_CHARS_PER_CELL = 64 * 1024;

/** Entries that can share a write with the next one, because nothing is done on the strength of them. */
const COALESCED = new Set<RunEntry["type"]>(["cell.output", "cell.values", "call.started", "call.finished"]);

/** The writing end of one record. */
export class Run {
  readonly id = newRunId();
  readonly #path: string;
  readonly #blobs: string;
  readonly #file: LineFile;
  readonly #listeners: Set<(event: RunEvent) => void>;
  readonly #masker?: Masker;
  readonly #tally = new Tally();
  readonly #unsynced = new Set<string>();
  #ids = 0;
  #outputChars = 0;
  #finished = false;
  #warned = false;

  constructor(stateDir: string, listeners: Set<(event: RunEvent) => void>, masker?: Masker) {
    this.#path = recordPath(stateDir, this.id);
    this.#blobs = blobFolder(stateDir, this.id);
    this.#file = new LineFile(this.#path);
    this.#listeners = listeners;
    this.#masker = masker;
    this.#unsynced.add(dirname(this.#path));
  }

  /** An id for a call or a gate, which no other run shares. */
  nextId(kind: "c" | "g"): string {
    return `${this.id}-${kind}${++this.#ids}`;
  }

  /** A full disk does not throw here: whoever is about to cause an effect asks `flush`. */
  append(given: RunEntry): void {
    const entry = this.#finished ? undefined : this.#bounded(this.#masker ? masked(given, this.#masker) : given);
    if (!entry) return;
    const at = Date.now();
    const stored = storeBlobs(entry, this.#blobs);
    for (const { id } of stored.blobs ?? []) this.#unsynced.add(join(this.#blobs, id)).add(this.#blobs);
    const header = entry.type === "run.started" ? { version: RECORD_VERSION, owner: thisOwner() } : undefined;
    this.#file.add(JSON.stringify({ ...stored, at, ...header }));
    this.#tally.add(entry);
    if (!COALESCED.has(entry.type)) this.flush();
    for (const listener of this.#listeners) {
      try {
        listener({ ...entry, runId: this.id, at });
      } catch (error) {
        process.emitWarning(`A listener for run events threw: ${messageOf(error)}`);
      }
    }
  }

  /** Makes everything so far survive a kill of this process, or returns the error that prevented it. */
  flush(): Error | undefined {
    const error = this.#file.flush();
    if (error && !this.#warned) {
      this.#warned = true;
      process.emitWarning(`Cannot write the record ${this.#path}, so changing calls are refused: ${error.message}`);
    }
    return error;
  }

  /** Makes everything so far survive a loss of power. */
  async sync(): Promise<void> {
    const error = this.flush();
    if (error) throw error;
    const paths = [...this.#unsynced];
    await Promise.all([this.#path, ...paths].map(syncPath));
    // A folder may have had a new entry meanwhile, so it is synced every time.
    for (const path of paths) if (path !== this.#blobs) this.#unsynced.delete(path);
  }

  /** Ends the record. Later entries are dropped. */
  finish(end?: Omit<RunFinished, "type" | "totals">): void {
    this.append({ type: "run.finished", ...end, totals: this.#tally.totals });
    this.#finished = true;
    this.#file.release();
  }

  #bounded(entry: RunEntry): RunEntry | undefined {
    if (entry.type === "cell.started") this.#outputChars = 0;
    if (entry.type !== "cell.output") return entry;
    const room = MAX_OUTPUT_CHARS_PER_CELL - this.#outputChars;
    this.#outputChars += entry.text.length;
    if (room < 0) return undefined;
    if (entry.text.length <= room) return entry;
    const head = entry.text.slice(0, room).replace(/[\ud800-\udbff]$/, "");
    return { ...entry, text: `${head}\n[Further output is not streamed to the record.]\n` };
  }
}

export async function syncPath(path: string): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}

/** Calls and a cell's output arrive masked. These are the entries that do not. */
function masked(entry: RunEntry, masker: Masker): RunEntry {
  if (entry.type === "cell.started") return { ...entry, code: masker.mask(entry.code) };
  if (entry.type === "variable.set" && !entry.encoding) return { ...entry, value: masker.mask(entry.value) };
  if (entry.type === "run.started" && entry.question) return { ...entry, question: masker.mask(entry.question) };
  if (entry.type === "run.finished" && entry.answer) return { ...entry, answer: masker.mask(entry.answer) };
  return entry;
}
