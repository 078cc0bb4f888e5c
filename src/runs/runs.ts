import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Masker } from "../core/dispatch-parts.ts";
import { messageOf } from "../core/errors.ts";
import type { RunEntry, RunEvent, RunFinished, RunStarted } from "../core/events.ts";
import { thisOwner } from "../files/owner.ts";
import { storeBlobs } from "./blobs.ts";
import { blobFolder, newRunId, RECORD_VERSION, recordPath } from "./layout.ts";
import { LineFile } from "./line-file.ts";
import { ProgressWriter } from "./progress.ts";
import { removeRun } from "./prune.ts";
import { RecordReader } from "./read.ts";
import { isNewStep, type RecordedCell, RecordState } from "./reducer.ts";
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
export const MAX_OUTPUT_CHARS_PER_CELL = 64 * 1024;
export const OUTPUT_CUT = "\n[Further output is not streamed to the record.]\n";

/** Entries that can share a write with the next one, because nothing is done on the strength of them. */
const COALESCED = new Set<RunEntry["type"]>(["cell.output", "cell.values", "call.started", "call.finished"]);

/** The writing end of one record. */
export class Run {
  readonly id = newRunId();
  /** Where the line of the latest step is, or 0 before the first. */
  stepOffset = 0;
  /** Something was asked of it that is refused or only previewed. If nothing else happens, its record is not kept. */
  isDispensable = false;
  readonly #stateDir: string;
  readonly #path: string;
  readonly #blobs: string;
  readonly #file: LineFile;
  readonly #progress: ProgressWriter;
  readonly #listeners: Set<(event: RunEvent) => void>;
  readonly #masker?: Masker;
  readonly #ownListeners = new Set<(event: RunEvent) => void>();
  readonly #state = new RecordState("totals");
  readonly #unsynced = new Set<string>();
  #reader?: RecordReader;
  #isEmpty = true;
  #ids = 0;
  #outputChars = 0;
  #finished = false;
  #warned = false;

  constructor(stateDir: string, listeners: Set<(event: RunEvent) => void>, masker?: Masker) {
    this.#stateDir = stateDir;
    this.#path = recordPath(stateDir, this.id);
    this.#blobs = blobFolder(stateDir, this.id);
    this.#file = new LineFile(this.#path);
    this.#progress = new ProgressWriter(stateDir, this.id);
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
    if (isNewStep(entry)) {
      this.#file.flush();
      [this.stepOffset, this.#reader] = [this.#file.size, undefined];
    }
    this.#isEmpty &&= entry.type.startsWith("run.");
    this.#file.add(JSON.stringify({ ...stored, at, ...header }));
    this.#state.add((entry.type === "cell.started" ? { ...entry, at } : entry) as RunEvent);
    if (!COALESCED.has(entry.type)) this.flush();
    if (entry.type === "cell.finished") this.#progress.endOutput();
    if (entry.type === "call.finished") this.#progress.endRetry(entry.callId);
    if (this.#listeners.size + this.#ownListeners.size === 0) return;
    for (const listener of [...this.#listeners, ...this.#ownListeners]) {
      try {
        listener({ ...entry, runId: this.id, at });
      } catch (error) {
        process.emitWarning(`A listener for run events threw: ${messageOf(error)}`);
      }
    }
  }

  /** Tells whoever watches the run why a call is being tried again. */
  noteRetry(callId: string, reason: string): void {
    if (!this.#finished) this.#progress.addRetry(callId, this.#masker?.mask(reason) ?? reason);
  }

  /** Calls `listener` with each further event, until the returned function is called. */
  subscribe(listener: (event: RunEvent) => void): () => void {
    this.#ownListeners.add(listener);
    return () => void this.#ownListeners.delete(listener);
  }

  /** Until its first step, the latest cell is that of these earlier runs. */
  continues(earlier: RecordState): void {
    this.#reader = new RecordReader(this.#stateDir, this.id, earlier);
  }

  /** The latest step, if it is a cell. It is read back, so that a cell's calls need not be held while it runs. */
  lastCell(): RecordedCell | undefined {
    this.flush();
    this.#reader ??= new RecordReader(this.#stateDir, this.id, new RecordState("last"), this.stepOffset);
    return this.#reader.readIfThere().last;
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
    this.append({ type: "run.finished", ...end, totals: this.#state.totals });
    this.#finished = true;
    this.#file.release();
    this.#progress.close();
    if (this.isDispensable && this.#isEmpty && !end) removeRun(this.#stateDir, this.id);
  }

  #bounded(entry: RunEntry): RunEntry | undefined {
    if (entry.type === "cell.started") this.#outputChars = 0;
    if (entry.type !== "cell.output") return entry;
    const room = MAX_OUTPUT_CHARS_PER_CELL - this.#outputChars;
    this.#outputChars += entry.text.length;
    if (entry.text.length <= room) return entry;
    const head = entry.text.slice(0, Math.max(0, room)).replace(/[\ud800-\udbff]$/, "");
    this.#progress.addOutput(entry.cellId, entry.text.slice(head.length));
    return room < 0 ? undefined : { ...entry, text: head + OUTPUT_CUT };
  }
}

export async function syncPath(path: string): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}

/** Calls and a cell's output arrive masked. These are the entries that do not. */
function masked(entry: RunEntry, masker: Masker): RunEntry {
  if (entry.type === "cell.started") return { ...entry, code: masker.mask(entry.code) };
  if (entry.type === "variable.set" && entry.encoding !== "base64")
    return { ...entry, value: masker.mask(entry.value) };
  if (entry.type === "command.started")
    return {
      ...entry,
      ...masker.mask({
        argv: entry.argv,
        env: entry.env ?? {},
        ...(entry.input && !entry.encoding && { input: entry.input }),
      }),
    };
  if (entry.type === "run.started" && entry.question) return { ...entry, question: masker.mask(entry.question) };
  if (entry.type === "run.finished" && entry.answer) return { ...entry, answer: masker.mask(entry.answer) };
  return entry;
}
