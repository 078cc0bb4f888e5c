// What a session's timeline is made of, in memory and in its file.
import type { HistoryEntry, RedoOptions } from "../core/undo.ts";
import type { Position } from "./baseline.ts";
import { areChanges, type Change } from "./entry.ts";
import type { Ref } from "./lost-refs.ts";
import type { Pending } from "./pending.ts";
import type { OtherWriters } from "./watch/page-writes.ts";

/** A step, or the root: the point before the oldest step. */
export type Point = Pick<Step, "id" | "to">;

/** A call number that no cell comes to. */
export const ALL_CALLS = Number.MAX_SAFE_INTEGER;

/** A cell or a `set` that can be taken back. */
export interface Step {
  id: number;
  /** The step that it came after, or the root. */
  parent: number;
  /** The numbers under which the kernel holds the variables from before and after it. The latest step's `to` may be stale. */
  from: number;
  to: number;
  /** The start of its code. */
  label: string;
  /** A digest of its code, in a named session. */
  code?: string;
  /** In order, and then its premises. */
  changes: Change[];
  /** How many changing calls it made of each tool. */
  calls: Record<string, number>;
  beganMs?: number;
  endedMs?: number;
  /** How long it ran, calls aside. */
  busyMs?: number;
  /** It has not ended. After a restart, that means that its host was killed. */
  open?: true;
  /** Its host was killed, and its last changes are unknown. */
  cutOff?: true;
  /**
   * A command leaves the variables alone. An undo is a step if it took back only a part, since the files and variables
   * that it leaves are then those of no other point.
   */
  kind?: "set" | "command" | "undo";
  /** For an undo: the point whose variables it left. */
  variablesOf?: number;
  /** Its command was still running when it ended. */
  partial?: true;
  /** It is kept only as a part of the way to a mark. One that is `apart` cannot be joined with the step before it. */
  old?: true | "apart";
  /** How many steps before it have been joined with it. */
  before?: number;
  /** It ran before all of the workspace was listed. */
  early?: true;
  /** The call at which a further attempt has done all that this one did. Absent if this was killed between calls. */
  catchUp?: number;
  /** It stopped at that call's gate. */
  gated?: true;
  /** Without `catchUp`, the last call that it is known to have made. */
  lastCall?: number;
  /** What a resume has put back, and is yet to return. */
  pending?: Pending[];
  otherWriters?: OtherWriters;
  /** In a linked worktree, the shared refs that were removed or moved while it ran, as they were. */
  lostRefs?: Ref[];
}

/** How far a cell's attempts have come. */
export type Reach = Pick<Step, "busyMs" | "catchUp" | "gated" | "lastCall">;

export function reachOf({ busyMs, catchUp, gated, lastCall }: Reach): Reach {
  return { busyMs, catchUp, gated, lastCall };
}

/** That of a cell which was cut off in this call, or else after it. */
export function reachAt({ call, in: state }: Pick<Position, "call" | "in">): Reach {
  return state ? { catchUp: call, gated: state === "waiting" || undefined } : { lastCall: call };
}

/** Where an undo or a redo goes. */
export interface Aim {
  /** The point that the files go to. */
  head: number;
  /** The state that the variables go to. Absent if they stay. */
  variables?: number;
  /** It takes back only a part, and so becomes a step after `head`. That has its edits if the files do not go to `head`. */
  part?: { variablesOf: number; hasEdits: boolean };
  cellIds: number[];
  otherIds: number[];
  by?: RedoOptions["by"];
}

/** An undo that can be redone. `head` and `from` are what it left behind. */
export interface Undone extends Omit<Aim, "variables" | "part"> {
  id: number;
  from: number;
  /** It left the variables as they were. */
  filesOnly?: boolean;
  edits: Change[];
  notices: string[];
  /** The notices of what has happened since, which a redo does not take back. */
  later?: string[];
}

/** A change of files that has begun. An undo or a redo has happened once the variables follow. */
export interface Intent {
  kind: "undo" | "redo" | "resume";
  aim?: Aim;
  /** That of its entry in the ledger. */
  key?: string;
  at?: number;
  /** The kernel's `step` and `stateStep` before it. */
  step: number;
  from: number;
  edits: Change[];
  notices: string[];
}

export interface Mark extends Point {
  name: string;
}

/** An undo or a redo, for the list of entries. */
export interface Logged extends Pick<HistoryEntry, "at" | "files" | "undone"> {
  id: number;
  kind: "undo" | "redo";
  key?: string;
  cellIds: number[];
  otherIds?: number[];
}

export interface State {
  root?: Point;
  /** The present line. */
  steps: Step[];
  /** The undone steps, by their numbers. */
  others: Step[];
  marks: Mark[];
  /** The latest comes last. */
  undone: Undone[];
  log: Logged[];
  /** When the root was. */
  sinceMs: number;
  /** For the next cell, with those of `undone`. */
  notices: string[];
  intent?: Intent;
}

export function emptyState(): State {
  return { steps: [], others: [], marks: [], undone: [], log: [], sinceMs: Date.now(), notices: [] };
}

/** The file's first line has the version and a `State`. Each further line is one of these. */
export type Line =
  /** With `again`, this is a further attempt at the last step, whose files have been put back but for `changes`. */
  | ({ t: "begin"; again?: true } & Omit<Step, "changes" | "calls" | "parent" | "to"> & { changes?: Change[] })
  /** What a cell is known to have done since the last note. Without `id` it is the last. */
  | ({ t: "note"; id?: number } & Pick<Step, "changes" | "calls" | "otherWriters">)
  /** `told` means that the step's result had the notices. */
  | ({ t: "end"; told?: true } & Pick<Step, "changes" | "cutOff" | "endedMs" | "partial" | "lostRefs"> & Reach)
  /** What was pending up to this call has returned. */
  | { t: "reached"; call: number }
  | { t: "cancel" }
  | { t: "mark"; name: string; to: number }
  | { t: "notices"; notices: string[] }
  /** Someone has read the notices. */
  | { t: "told" }
  | { t: "intent"; intent: Intent }
  /** Ends the intent. It has `edits` and `notices` if it happened. */
  | { t: "outcome"; edits?: Change[]; notices?: string[] }
  | { t: "reset" };

/** A line can be damaged and still be JSON. An undo then finds no history, rather than a wrong one. */
export function isSound({ steps, others, marks, log, undone, notices, intent }: State): boolean {
  const all = <T>(list: T[], check: (item: T) => unknown) =>
    Array.isArray(list) && list.every((item) => item && check(item));
  const areTexts = (list: string[]) => all(list, (text) => typeof text === "string");
  const areSteps = (list: Step[]) =>
    all(list, (it) => Number.isInteger(it.from) && it.calls && areChanges(it.changes) && areChanges(it.pending ?? []));
  const isMove = (move: Undone | Intent) => areChanges(move.edits) && areTexts(move.notices);
  return (
    areSteps(steps) &&
    areSteps(others) &&
    all(marks, ({ name }) => typeof name === "string") &&
    all(log, ({ files }) => areChanges(files)) &&
    areTexts(notices) &&
    all(undone, (each) => isMove(each) && areTexts(each.later ?? [])) &&
    (!intent || isMove(intent))
  );
}
