import type { InterpreterId } from "../../process/proc.ts";
import type { Change, Entry } from "../entry.ts";
import { usageOf } from "./usage.ts";

/** The smallest page of a database. */
const PAGE_BYTES = 512;
/** A write can show in its file a moment before it is counted. */
const SETTLE_MS = 50;

/** The databases that others wrote to while a cell ran: they alone, or perhaps the cell as well. */
export type OtherWriters = Record<string, "alone" | "too">;

/** The database of which this may be a change. Any reader changes the other files beside one. */
export function pagedPath({ path, before, after }: Change): string | undefined {
  if (path.endsWith("-wal")) return after?.kind === "file" && after.size > 0 ? path.slice(0, -4) : undefined;
  const isPaged = (entry?: Entry) => entry?.kind === "file" && entry.size > 0 && entry.size % PAGE_BYTES === 0;
  return (isPaged(before) || isPaged(after)) && !/-(shm|journal)$/.test(path) ? path : undefined;
}

/**
 * Tells whose writes to databases are. They are written in whole pages, so one that changes while a cell's processes
 * write less than that is someone else's. Where the system does not count writes, each may be the cell's.
 */
export class PageWrites {
  readonly #interpreter: () => InterpreterId | undefined;
  readonly #byCell = new Set<string>();
  readonly #byOthers = new Set<string>();
  #unjudged: { path: string; sinceMs: number; foundMs: number }[] = [];
  #bytes = 0;
  /** The latest count that showed a write. */
  #wroteMs = 0;

  constructor(interpreter: () => InterpreterId | undefined) {
    this.#interpreter = interpreter;
  }

  /** This happened at some time after `sinceMs`. */
  add(change: Change, sinceMs: number): void {
    const [path, { before, after }] = [pagedPath(change), change];
    if (path === undefined) return;
    const isInPlace = before?.kind === "file" && after?.kind === "file" && before.inode === after.inode;
    if (isInPlace && before.ctimeMs === after.ctimeMs) return;
    if (path !== change.path || (isInPlace && after.size > 0 && before.mtimeMs !== after.mtimeMs))
      this.#unjudged.push({ path, sinceMs, foundMs: Date.now() });
    else this.#byCell.add(path); // It takes no write to rename or remove one.
  }

  /** Call before the cell starts, or else the writes of earlier cells count as its first. */
  begin(): void {
    this.count();
    this.#wroteMs = 0;
  }

  get hasUnjudged(): boolean {
    return this.#unjudged.length > 0;
  }

  get otherWriters(): OtherWriters | undefined {
    if (this.#byOthers.size === 0) return undefined;
    return Object.fromEntries([...this.#byOthers].map((path) => [path, this.#byCell.has(path) ? "too" : "alone"]));
  }

  /** Call often, since a write casts doubt on all since the last call. A cell that `isAtRest` is amid no write. */
  count(isAtRest = false): void {
    const interpreter = this.#interpreter();
    const [bytes, now] = [interpreter ? (usageOf(interpreter)?.bytes ?? Number.NaN) : 0, Date.now()];
    if (!(bytes >= this.#bytes && bytes - this.#bytes < PAGE_BYTES)) this.#wroteMs = now;
    this.#bytes = bytes;
    this.#unjudged = this.#unjudged.filter(({ path, sinceMs, foundMs }) => {
      const isCells = this.#wroteMs >= sinceMs;
      if (!isCells && !isAtRest && now - foundMs < SETTLE_MS) return true;
      (isCells ? this.#byCell : this.#byOthers).add(path);
      return false;
    });
  }
}
