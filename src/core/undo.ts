import type { FileChange } from "./cell.ts";

export interface UndoOptions {
  /** How many cells to take back. A `set` counts as one. Default: 1. @integer 1 */
  cells?: number;
  /** Takes back every step after the cell with this id, in place of `cells`. @integer */
  to?: number;
  /** Gives the plan and changes nothing. */
  dryRun?: boolean;
  /** Also takes back paths that have changed since, or that another session may have changed. What they had is kept. */
  force?: boolean;
}

export interface RestoreOptions {
  /** An entry's `id`, or a version's `key`. Default: the latest entry that changed the path. @integer */
  before?: number | string;
}

/** What a restore did. */
export interface Restored {
  /** What it does to each file: undoing a deletion is `created`. */
  files: FileChange[];
  /** Files that it leaves as they are. */
  left: { path: string; reason: string }[];
  notices: string[];
}

/** What an undo or a redo did, or would do. */
export interface Undo extends Restored {
  /** The number of its own entry in history. */
  id: number;
  /** `rolledBack` is exact; `restored` is from a checkpoint, and the notices name what it lacks. */
  state: "rolledBack" | "restored";
  /** The cells that it takes back, or that a redo brings back, oldest first. */
  cellIds: number[];
}

/** A `sync` is a cluster's worker taking in the files that others changed. */
export type EntryKind = "cell" | "undo" | "redo" | "resume" | "restore" | "sync";

/** An entry that changed a path. A restore can bring back what the path had before it. */
export interface Version {
  /** Unique in the workspace. */
  key: string;
  /** The entry's number in its session. A resume has that of its cell, and a restore has none. */
  id?: number;
  kind: EntryKind;
  /** In ms since the epoch. */
  at: number;
  /** What the entry did to the path. */
  change: FileChange["change"];
}

/** For each changed file, the digests under which history keeps its contents. */
export type FileVersions = Record<string, { before?: string; after?: string }>;
