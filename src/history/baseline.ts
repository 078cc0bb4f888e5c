import * as fs from "node:fs";
import { join } from "node:path";
import { checkVersion } from "../files/json-file.ts";
import { type Change, type Entry, isSame } from "./entry.ts";

const VERSION = 1;
const HEADER_CHARS = 160;
const SPARE_CHARS = 1 << 18;

/** Where a running cell stood at some time. */
export interface Position {
  /** The `beganMs` of the step that this is about. */
  beganMs: number;
  atMs: number;
  /** How long it had run, calls aside. */
  busyMs: number;
  call: number;
  in?: "tool" | "waiting";
}

/**
 * A named session's `files.jsonl`: the workspace as its latest cell found it, and how far that cell has come. With it
 * the next host can tell what a cell did just before a kill, and what others have changed since the cell stopped.
 *
 * The first line has the version and a `Position`, and is written over. Each further line is a list of paths with their
 * entries, or null for one that has gone.
 */
export class Baseline {
  readonly #path: string;
  readonly #changed = new Set<string>();
  #fd?: number;
  #size = 0;
  #roomChars = 0;

  constructor(folder: string) {
    this.#path = join(folder, "files.jsonl");
  }

  readonly follow = ({ path }: Change): void => {
    if (this.#fd !== undefined) this.#changed.add(path);
  };

  /** If the file cannot be written it is removed, as none is better than a wrong one. */
  update(entries: ReadonlyMap<string, Entry>): void {
    try {
      if (this.#fd !== undefined && this.#roomChars > 0) {
        if (this.#changed.size > 0) this.#append([...this.#changed].map((path) => [path, entries.get(path) ?? null]));
      } else {
        this.close();
        this.#fd = fs.openSync(this.#path, "w", 0o600);
        this.#size = HEADER_CHARS;
        this.#append([...entries]);
        this.#roomChars = this.#size + SPARE_CHARS;
      }
      this.#changed.clear();
    } catch {
      this.remove();
    }
  }

  mark(position: Position): void {
    const header = `${JSON.stringify({ version: VERSION, ...position }).padEnd(HEADER_CHARS - 1)}\n`;
    try {
      if (this.#fd !== undefined) fs.writeSync(this.#fd, header, 0);
    } catch {
      this.remove();
    }
  }

  /** The workspace after those of the step's `changes` that were noted. Nothing if the file is not about that step. */
  read(beganMs: number | undefined, changes: Change[]): { known: Map<string, Entry>; position: Position } | undefined {
    const known = new Map<string, Entry>();
    const put = (path: string, entry?: Entry | null) => (entry ? known.set(path, entry) : known.delete(path));
    try {
      const [header = "", ...lines] = fs.readFileSync(this.#path, "utf8").split("\n");
      const { version, ...position } = JSON.parse(header) as Position & { version: number };
      checkVersion(this.#path, version, VERSION);
      if (position.beganMs !== beganMs || lines.length < 2) return undefined;
      for (const line of lines.slice(0, -1)) for (const [path, entry] of JSON.parse(line)) put(path, entry);
      for (const { path, before, after } of changes) if (isSame(known.get(path), before)) put(path, after);
      return { known, position };
    } catch (error) {
      if (error instanceof SyntaxError || error instanceof TypeError || "syscall" in Object(error)) return undefined;
      throw error;
    }
  }

  close(): void {
    if (this.#fd !== undefined) fs.closeSync(this.#fd);
    this.#fd = undefined;
  }

  remove(): void {
    this.close();
    if (fs.existsSync(this.#path)) fs.rmSync(this.#path, { force: true });
  }

  #append(entries: unknown[]): void {
    const bytes = Buffer.from(`${JSON.stringify(entries)}\n`);
    if (fs.writeSync(this.#fd as number, bytes, 0, bytes.length, this.#size) < bytes.length) throw new Error("full");
    this.#size += bytes.length;
    this.#roomChars -= bytes.length;
  }
}
