import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { isAlive, thisOwner } from "../../files/owner.ts";
import type { InterpreterId } from "../../process/proc.ts";

const RUNNING = "9".repeat(15);

/** A running cell, as others need to know it. Without `interpreter` it may write at any moment. */
export interface Worker {
  key: string;
  interpreter?: InterpreterId;
}

/**
 * Tells the runtimes that share a workspace when each other's cells run. Each has a file that holds the time until
 * which it was last at work, and its running cells.
 */
export class Activity {
  readonly #folder: string;
  readonly #name = `${thisOwner()}.${randomBytes(4).toString("hex")}`;
  #fd?: number;
  #written = "";
  /** The time of the folder, when it last had only our file. */
  #aloneAtMs?: number;

  constructor(historyFolder: string) {
    this.#folder = join(historyFolder, "activity");
    fs.mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    this.#fd = fs.openSync(join(this.#folder, this.#name), "w", 0o600);
  }

  /** Whether the workspace's history was removed since this began. */
  get removed(): boolean {
    return this.#fd !== undefined && fs.fstatSync(this.#fd).nlink === 0;
  }

  /** `endedMs` is when a cell of ours last ceased to be among the `workers`. */
  publish(workers: Worker[], endedMs: number): void {
    const text = `${workers.length > 0 ? RUNNING : stamp(endedMs)}\n${JSON.stringify([endedMs, workers])}\n`;
    try {
      if (this.#fd !== undefined && text !== this.#written) fs.writeSync(this.#fd, text, 0);
      this.#written = text;
    } catch {
      // The disk is full, and a cell must still run.
    }
  }

  /** Whether no other runtime has used the workspace since the last look. This costs less than `others`. */
  get isAlone(): boolean {
    return this.#aloneAtMs !== undefined && this.#aloneAtMs === this.#changedMs();
  }

  /** The cells that other runtimes are running, and when the latest of their others ended. */
  others(): { workers: Worker[]; endedMs: number } {
    const others = this.#others();
    return { workers: others.flatMap((it) => it.workers), endedMs: Math.max(0, ...others.map((it) => it.endedMs)) };
  }

  /** Call while no cell of ours runs. Removes what dead hosts left, unless a running cell may still ask for it. */
  tidy(): boolean {
    const others = this.#others();
    if (others.some(({ workers }) => workers.length > 0)) return false;
    for (const { path, owner } of others) if (!isAlive(owner)) fs.rmSync(path, { force: true });
    return true;
  }

  close(): void {
    if (this.tidy()) fs.rmSync(join(this.#folder, this.#name), { force: true });
    if (this.#fd !== undefined) fs.closeSync(this.#fd);
    this.#fd = undefined;
  }

  #changedMs(): number | undefined {
    return attempt(() => fs.statSync(this.#folder).mtimeMs);
  }

  #others(): { path: string; owner: string; endedMs: number; workers: Worker[] }[] {
    const changedMs = this.#changedMs();
    const names = attempt(() => fs.readdirSync(this.#folder)) ?? [];
    this.#aloneAtMs = names.length <= 1 ? changedMs : undefined;
    return names.flatMap((name) => {
      if (name === this.#name) return [];
      const [path, owner] = [join(this.#folder, name), name.slice(0, name.indexOf("."))];
      const [until = "", cells = ""] = attempt(() => fs.readFileSync(path, "latin1"))?.split("\n") ?? [];
      if (until !== RUNNING) return [{ path, owner, endedMs: Number(until), workers: [] }];
      if (isAlive(owner)) {
        const [endedMs, workers] = attempt(() => JSON.parse(cells) as [number, Worker[]]) ?? [0, [{ key: name }]];
        return [{ path, owner, endedMs, workers }];
      }
      // It was killed in a cell, at some time up to now.
      attempt(() => fs.writeFileSync(path, stamp(Date.now()), { flag: "r+" }));
      return [{ path, owner, endedMs: Date.now(), workers: [] }];
    });
  }
}

function stamp(ms: number): string {
  return String(ms).padStart(RUNNING.length, "0");
}

/** Any of these files can be removed or rewritten by another process at any moment. */
function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
