import { close, mkdirSync, openSync, writeSync } from "node:fs";
import { dirname } from "node:path";

const MAX_UNWRITTEN_BYTES = 16 * 1024 * 1024;
const HOLD_DESCRIPTOR_MS = 1000;

/**
 * An append-only file that never has a gap. What a full disk refuses is kept and tried again; if too much piles up,
 * the file ends there.
 */
export class LineFile {
  /** How many bytes it will have once all that has been flushed is written. */
  size = 0;
  readonly #path: string;
  #fd?: number;
  #closer?: NodeJS.Timeout;
  #flusher?: NodeJS.Immediate;
  #queued = "";
  #refused: Buffer[] = [];
  #refusedBytes = 0;
  #ended?: Error;

  constructor(path: string) {
    this.#path = path;
  }

  /** Adds a line, which is written by the end of this turn of the event loop. */
  add(line: string): void {
    if (this.#ended) return;
    this.#queued += `${line}\n`;
    this.#flusher ??= setImmediate(() => {
      this.#flusher = undefined;
      this.flush();
    });
  }

  /** Hands every line to the system, or returns the error that prevented it. */
  flush(): Error | undefined {
    if (this.#queued) {
      const bytes = Buffer.from(this.#queued);
      this.#queued = "";
      this.#refused.push(bytes);
      this.#refusedBytes += bytes.length;
      this.size += bytes.length;
    }
    try {
      for (let bytes = this.#refused[0]; bytes; bytes = this.#refused[0]) {
        const written = writeSync(this.#fd ?? this.#open(), bytes);
        this.#refusedBytes -= written;
        if (written < bytes.length) this.#refused[0] = bytes.subarray(written);
        else this.#refused.shift();
      }
      return this.#ended;
    } catch (error) {
      if (this.#refusedBytes > MAX_UNWRITTEN_BYTES) {
        this.#ended = error as Error;
        this.#refused = [];
      }
      return error as Error;
    }
  }

  /** Gives the descriptor back. A later line opens the file again. */
  release(): void {
    clearTimeout(this.#closer);
    if (this.#fd !== undefined) close(this.#fd, () => {}); // This runs in a timer, where a throw would end the host.
    this.#fd = undefined;
  }

  #open(): number {
    mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
    this.#fd = openSync(this.#path, "a", 0o600);
    this.#closer = setTimeout(() => this.release(), HOLD_DESCRIPTOR_MS).unref();
    return this.#fd;
  }
}
