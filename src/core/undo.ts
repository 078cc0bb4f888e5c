import type { FileChange } from "./cell.ts";

export interface RedoOptions {
  /** Gives the plan and changes nothing. */
  dryRun?: boolean;
  /** The `id` that a dry run gave. Nothing is done if the session has gone on since. @integer */
  planId?: number;
  /** Who asked. The next cell's result says that the `user` did, and does not repeat what the `model` has read. */
  by?: "user" | "model";
}

export interface UndoOptions extends RedoOptions {
  /** How many cells to take back. A `set` counts as one. Default: 1. @integer 1 */
  cells?: number;
  /** In place of `cells`: goes to a mark, or to the state after the cell with this id, even an undone one. @integer */
  to?: number | string;
  /** Leaves the other as it is. */
  only?: "files" | "variables";
  /** Takes back only these files and folders, and leaves the variables. @minItems */
  paths?: string[];
  /** Also takes back paths that have changed since, or that another session may have changed. What they had is kept. */
  force?: boolean;
}

export interface RestoreOptions extends Pick<RedoOptions, "by" | "dryRun"> {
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
  /** `rolledBack` is exact; with `restored` the notices name what did not go back. */
  state: "rolledBack" | "restored" | "kept";
  /** The cells that it takes back, or that a redo brings back, oldest first. */
  cellIds: number[];
  /** The undone cells that an undo brings back on its way, or that a redo takes back again. */
  otherIds?: number[];
}

/** A `sync` is a cluster's worker taking in the files that others changed. `outside` is all that changed between cells. */
export type EntryKind = "cell" | "undo" | "redo" | "resume" | "restore" | "sync" | "outside";

/** One thing that changed a session's variables or its workspace. */
export interface HistoryEntry {
  /** A number in the session, or a key for what only changed the workspace. */
  id: number | string;
  /** `start` is listed only if it has a mark. */
  kind: Exclude<EntryKind, "sync"> | "set" | "command" | "start";
  /** In ms since the epoch. */
  at: number;
  /** Up to 4,000 characters of a cell's or a command's. */
  code?: string;
  files: FileChange[];
  /** Whether a cell was taken back, or an undo was. */
  undone: boolean;
  marks: string[];
  /** For a cell, the one that it came after. `undo({ to })` takes that back to before this. */
  parent?: number;
  /** For a cell, how the variables from before and after it are held, if they still are. The present ones are `kept`. */
  variables?: { before?: Undo["state"]; after?: Undo["state"] };
  /** For an undo or a redo, as in its result. */
  cellIds?: number[];
  otherIds?: number[];
  /** Whether this is the undo that `redo()` would take back. */
  canRedo?: boolean;
}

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

/** Advice for whoever asked, which holds only until the next cell. */
export const FORCE_ADVICE = "Or redo, and then undo with force.";

/** The notices of an undo, a redo or a restore, for a model that did not ask for it. */
export function secondHand([first = "", ...rest]: string[], by: RedoOptions["by"]): string[] {
  const action = /^(Undid|Redid|Brought) /.test(first)
    ? first.replace(/^./, (it) => it.toLowerCase())
    : `restored files, with this result at the time: ${first}`;
  return [by === "user" ? `The user ${action}` : first, ...rest.filter((notice) => notice !== FORCE_ADVICE)];
}
