// What a watcher needs of work under way, and a record would only grow by. It is one small file that is replaced.
import { rmSync } from "node:fs";
import { tail } from "../core/text.ts";
import { readJsonFile, writeJsonFile } from "../files/json-file.ts";
import { progressPath } from "./layout.ts";

export interface Progress {
  /** The end of what the running cell has printed beyond the record's limit. */
  output?: { cellId: number; text: string };
  /** Why each of these calls is being tried again, by its id. */
  retries: Record<string, string>;
}

const VERSION = 1;
const MAX_OUTPUT_CHARS = 8000;
const WRITE_EVERY_MS = 250;

export function readProgress(stateDir: string, runId: string): Progress {
  const { output, retries = {} } = (readJsonFile(progressPath(stateDir, runId), VERSION) ?? {}) as Partial<Progress>;
  return { output, retries };
}

/** The file exists only while it has something to say, or if its process was killed then. */
export class ProgressWriter {
  readonly #path: string;
  readonly #retries = new Map<string, string>();
  #output?: Progress["output"];
  #timer?: NodeJS.Timeout;

  constructor(stateDir: string, runId: string) {
    this.#path = progressPath(stateDir, runId);
  }

  addOutput(cellId: number, text: string): void {
    const all = (this.#output?.cellId === cellId ? this.#output.text : "") + text;
    this.#output = { cellId, text: tail(all, MAX_OUTPUT_CHARS) };
    this.#writeSoon();
  }

  endOutput(): void {
    if (!this.#output) return;
    this.#output = undefined;
    this.#write();
  }

  addRetry(callId: string, reason: string): void {
    this.#retries.set(callId, reason);
    this.#writeSoon();
  }

  endRetry(callId: string): void {
    if (this.#retries.delete(callId)) this.#writeSoon();
  }

  close(): void {
    if (!this.#timer && !this.#output && this.#retries.size === 0) return;
    this.#output = undefined;
    this.#retries.clear();
    this.#write();
  }

  #writeSoon(): void {
    this.#timer ??= setTimeout(() => this.#write(), WRITE_EVERY_MS).unref();
  }

  #write(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const progress: Progress = { output: this.#output, retries: Object.fromEntries(this.#retries) };
    try {
      if (this.#output || this.#retries.size > 0) writeJsonFile(this.#path, VERSION, progress);
      else rmSync(this.#path, { force: true });
    } catch {
      // Nothing depends on this file, and the record's writer reports a full disk.
    }
  }
}
