import { closeSync, fstatSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../core/errors.ts";
import type { HistoryEntry, RedoOptions } from "../core/undo.ts";
import { checkVersion, replaceFile } from "../files/json-file.ts";
import type { Position } from "./baseline.ts";
import { allSteps, headOf, moveHead, type Point, prune, renameState } from "./branches.ts";
import { areChanges, type Change, listed, shareDigests } from "./entry.ts";
import type { Pending } from "./pending.ts";
import { aimIntent, linkSteps, splitChanges } from "./timeline-v1.ts";
import { ChangeList } from "./watch/change-log.ts";
import type { OtherWriters } from "./watch/page-writes.ts";

const VERSION = 2;
const MAX_LOGGED_FILES = 1000;
const SPARE_CHARS = 1 << 18;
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

function emptyState(): State {
  return { steps: [], others: [], marks: [], undone: [], log: [], sinceMs: Date.now(), notices: [] };
}

/** The file's first line has the version and a `State`. Each further line is one of these. */
export type Line =
  /** With `again`, this is a further attempt at the last step, whose files have been put back but for `changes`. */
  | ({ t: "begin"; again?: true } & Omit<Step, "changes" | "calls" | "parent" | "to"> & { changes?: Change[] })
  /** What a cell is known to have done since the last note. Without `id` it is the last. */
  | ({ t: "note"; id?: number } & Pick<Step, "changes" | "calls" | "otherWriters">)
  /** `told` means that the step's result had the notices. */
  | ({ t: "end"; told?: true } & Pick<Step, "changes" | "cutOff" | "endedMs" | "partial"> & Reach)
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

/** One session's steps. In a named session's folder it outlives the host. */
export class Timeline {
  readonly #path?: string;
  readonly #cells: number;
  #state = emptyState();
  /** What can be added to the file before it is written afresh. */
  #roomChars = 0;
  #fd?: number;

  constructor(cells: number, folder?: string) {
    this.#cells = cells;
    this.#path = folder && join(folder, "history.jsonl");
    if (this.#path) this.#load(this.#path);
  }

  get state(): Readonly<State> {
    return this.#state;
  }

  get notices(): string[] {
    return this.#state.notices.concat(...this.#state.undone.map(({ notices, later = [] }) => [...notices, ...later]));
  }

  /** The line counts in any case. Gives the error that kept it off the disk, which the next line makes up for. */
  add(line: Line): unknown {
    this.#apply(line);
    if (!this.#path) return undefined;
    try {
      if (this.#roomChars > 0 && this.#fd !== undefined && fstatSync(this.#fd).nlink > 0) {
        const text = `${JSON.stringify(line)}\n`;
        writeFileSync(this.#fd, text);
        this.#roomChars -= text.length;
      } else {
        this.#mergeNotes();
        const text = `${JSON.stringify({ version: VERSION, ...this.#state })}\n`;
        this.close();
        replaceFile(this.#path, text);
        this.#fd = openSync(this.#path, "a");
        this.#roomChars = text.length + SPARE_CHARS;
      }
      return undefined;
    } catch (error) {
      this.#roomChars = 0;
      return error;
    }
  }

  /** Adds those of these notices that the next result would not have. */
  tell(notices: string[]): void {
    const news = notices.filter((notice) => !this.notices.includes(notice));
    if (news.length > 0) this.add({ t: "notices", notices: news });
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #apply(line: Line): void {
    const state = this.#state;
    const last = state.steps.at(-1);
    if (line.t === "begin") {
      const { id, label, code, beganMs, early, kind, pending, busyMs, catchUp, gated, lastCall } = line;
      const earlier = line.again && state.steps.pop();
      const { calls = {}, from = line.from, cutOff } = earlier || {};
      const parent = this.#leave(from).id;
      const changes = [...(line.changes ?? earlier?.changes ?? [])];
      // Spelled out, as a spread here would add a twentieth to a small cell.
      const step: Step = {
        id,
        parent,
        from,
        to: from,
        label,
        code,
        changes,
        calls,
        beganMs,
        endedMs: undefined,
        busyMs,
        open: true,
        cutOff,
        early,
        kind,
        catchUp,
        gated,
        lastCall,
        pending,
        otherWriters: line.otherWriters,
      };
      state.steps.push(step);
      if (state.undone.length > 0) Object.assign(state, { notices: this.notices, undone: [] });
      state.intent = undefined;
      prune(state, this.#cells);
    } else if (line.t === "note") {
      const step = line.id === undefined ? last : state.steps.findLast(({ id }) => id === line.id);
      if (!step) return;
      for (const change of line.changes) step.changes.push(change);
      step.otherWriters = line.otherWriters ?? step.otherWriters;
      // A further attempt counts the calls that its record answers.
      for (const [tool, made] of Object.entries(line.calls)) {
        step.calls = { ...step.calls, [tool]: Math.max(made, Number(step.calls[tool]) || 0) };
      }
    } else if (line.t === "end") {
      const { changes, endedMs, cutOff = last?.cutOff } = line;
      if (last) Object.assign(last, reachOf(line), { changes, endedMs, cutOff, open: undefined, pending: undefined });
      if (last && line.partial) last.partial = true;
      if (line.told) state.notices = [];
    } else if (line.t === "reached") {
      if (last) last.pending = last.pending?.filter(({ due }) => due > line.call);
    } else if (line.t === "cancel") {
      state.steps.pop();
    } else if (line.t === "mark") {
      const { name, to } = line;
      state.marks = [...state.marks.filter((mark) => mark.name !== name), { name, id: this.#leave(to).id, to }];
    } else if (line.t === "notices") {
      this.#addNotices(line.notices);
    } else if (line.t === "told") {
      state.notices = [];
      for (const each of state.undone) Object.assign(each, { notices: [], later: undefined, by: "model" });
    } else if (line.t === "intent") {
      state.intent = line.intent;
    } else if (line.t === "outcome") {
      this.#settle(line);
    } else if (line.t === "reset") {
      this.#state = emptyState();
    }
  }

  #addNotices(notices: string[]): void {
    const last = this.#state.undone.at(-1);
    if (last) last.later = [...(last.later ?? []), ...notices];
    else this.#state.notices.push(...notices);
  }

  /** Gives the present point, whose variables are those of this state. */
  #leave(present: number): Point {
    const state = this.#state;
    state.root ??= { id: present, to: present };
    const head = headOf(state) as Point;
    head.to = present;
    return head;
  }

  #settle({ edits, notices = [] }: Extract<Line, { t: "outcome" }>): void {
    const state = this.#state;
    const { intent, undone, log } = state;
    state.intent = undefined;
    if (!intent?.aim || !edits || intent.kind === "resume") return;
    const { kind, key, at = 0, from } = intent;
    const { head, variables, part, ...aim } = intent.aim;
    const [id, left] = [intent.step + 1, this.#leave(from).id];
    // What is taken back may be brought back, and a large file gets its copy only now.
    shareDigests([...edits, ...allSteps(state).flatMap(({ changes }) => changes)]);
    if (kind === "undo")
      undone.push({ ...aim, id, head: left, from, filesOnly: variables === undefined, edits, notices });
    else {
      const redone = undone.pop();
      for (const each of log) each.undone ||= each.id === redone?.id;
      this.#addNotices([...(redone?.later ?? []), ...notices]);
    }
    log.push({
      id,
      kind,
      key,
      at,
      cellIds: aim.cellIds,
      otherIds: aim.otherIds.length > 0 ? aim.otherIds : undefined,
      files: listed(edits).slice(0, MAX_LOGGED_FILES),
      undone: false,
    });
    log.splice(0, log.length - this.#cells);

    moveHead(state, head);
    if (part) {
      const states = { from: (headOf(state) as Point).to, to: variables ?? from, variablesOf: part.variablesOf };
      const rest = { label: "", changes: part.hasEdits ? edits : [], calls: {}, beganMs: at, endedMs: at };
      state.steps.push({ id, kind: "undo", parent: head, ...states, ...rest });
    }
    if (variables !== undefined) renameState(state, variables, id);
  }

  #mergeNotes(): void {
    for (const step of this.#state.steps) if (step.open) step.changes = ChangeList.of(step.changes);
  }

  /** Reads up to the first damaged line, which a kill or a full disk can leave at the end. */
  #load(path: string): void {
    let text = "";
    try {
      text = readFileSync(path, "utf8");
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error;
    }
    const [first = "", ...lines] = text.split("\n");
    let isFirstVersion = false;
    try {
      const { version, ...state } = JSON.parse(first) as State & { version: number };
      checkVersion(path, version, VERSION);
      isFirstVersion = version === 1;
      if ([state.steps, state.undone, state.notices].every(Array.isArray)) this.#state = { ...emptyState(), ...state };
      if (isFirstVersion) linkSteps(this.#state);
      for (const line of lines) {
        if (isFirstVersion && this.#state.intent) aimIntent(this.#state.intent, this.#state);
        this.#apply(JSON.parse(line));
      }
    } catch (error) {
      if (!(error instanceof SyntaxError || error instanceof TypeError)) throw error;
    }
    if (!isSound(this.#state)) this.#state = emptyState();
    if (isFirstVersion && this.#state.intent) aimIntent(this.#state.intent, this.#state);
    if (isFirstVersion) splitChanges(this.#state);
    if (this.#state.undone.length === 0) prune(this.#state, this.#cells);
    this.#mergeNotes();
  }
}

/** A line can be damaged and still be JSON. An undo then finds no history, rather than a wrong one. */
function isSound({ steps, others, marks, log, undone, notices, intent }: State): boolean {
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
