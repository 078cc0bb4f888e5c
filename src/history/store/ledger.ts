import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import type { EntryKind } from "../../core/undo.ts";
import { readJsonFile, writeJsonFile } from "../../files/json-file.ts";
import { areChanges, type Change } from "../entry.ts";
import type { Step } from "../steps.ts";
import { byTurn } from "../turns.ts";
import { hashOf } from "./contents.ts";
import { expire, filesIn } from "./layout.ts";

const VERSION = 1;
/** `entries` has what history itself has done, and the cells that it has undone. */
const MAX_ENTRIES = { entries: Number.POSITIVE_INFINITY, cells: 200, outside: 100 };

/** One thing that changed files. */
export interface LedgerEntry {
  /** Unique in the workspace. */
  key: string;
  /** Its number in its session. */
  id?: number;
  /** The session's name, or something unique to one that has none. */
  session?: string;
  kind: EntryKind;
  at: number;
  /** For an `outside` entry: when history last looked before it. */
  sinceMs?: number;
  /** It leads to versions that had been replaced again by its time. */
  interim?: true;
  changes: Change[];
}

/** Things that changed a workspace's files, in any session. Each entry is a file, and lasts `KEEP_DAYS`. */
export class Ledger {
  readonly #folder: string;

  readonly #maxEntries: number;
  #added = 0;

  constructor(historyFolder: string, name: keyof typeof MAX_ENTRIES = "entries") {
    this.#folder = join(historyFolder, name);
    this.#maxEntries = MAX_ENTRIES[name];
  }

  static newKey(letter = "k"): string {
    return `${letter}${randomBytes(4).toString("hex")}`;
  }

  /** A cell as an entry, which comes after those of what others changed while it ran. */
  static entriesOf(session: string, { id, beganMs = 0, endedMs = beganMs, changes }: Step): LedgerEntry[] {
    const hash = hashOf(`${session} ${id} ${beganMs}`).slice(0, 8);
    const { earlier, own } = byTurn(changes);
    const at = (turn: number) => endedMs - (earlier.length - turn) / 1000;
    return [
      ...earlier.map((changes, turn): LedgerEntry => {
        return { key: `o${hash}${turn}`, id, session, kind: "outside", at: at(turn), changes };
      }),
      { key: `c${hash}`, id, session, kind: "cell", at: endedMs, changes: own },
    ];
  }

  /** Adds the entry, or replaces the one with its key. Throws if it cannot. */
  write(entry: LedgerEntry): void {
    const path = join(this.#folder, `${entry.key}.json`);
    if (entry.changes.length > 0) writeJsonFile(path, VERSION, entry);
    else rmSync(path, { force: true });
    if (this.#maxEntries === MAX_ENTRIES.entries || this.#added++ % 20 > 0) return;
    for (const { name } of filesIn(this.#folder).slice(0, -this.#maxEntries))
      rmSync(join(this.#folder, name), { force: true });
  }

  all(): LedgerEntry[] {
    return filesIn(this.#folder).flatMap(({ name }) => {
      const stored = name.endsWith(".json") && readJsonFile(join(this.#folder, name), VERSION);
      return stored && areChanges(stored.changes) ? (stored as unknown as LedgerEntry) : [];
    });
  }

  expire(): void {
    expire(this.#folder);
  }
}
