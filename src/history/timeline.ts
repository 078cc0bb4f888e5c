import { closeSync, fstatSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../core/errors.ts";
import { checkVersion, replaceFile } from "../files/json-file.ts";
import type { Position } from "./baseline.ts";
import { areChanges, type Change } from "./entry.ts";
import type { Pending } from "./pending.ts";
import { fromVersion1 } from "./timeline-v1.ts";
import { ChangeList } from "./watch/change-log.ts";

const VERSION = 2;
const SPARE_CHARS = 1 << 18;
/** A call number that no cell comes to. */
export const ALL_CALLS = Number.MAX_SAFE_INTEGER;

/** A cell or a `set` that can be taken back. */
export interface Step {
  id: number;
  /** The step whose variables it started with. */
  from: number;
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
  /** It is what a command changed, and left the variables alone. */
  command?: true;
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

/** An undo that can be redone. */
export interface Undone {
  steps: Step[];
  /** The step whose variables it left behind. */
  from: number;
  edits: Change[];
  notices: string[];
}

/** A change of files that has begun. An undo or a redo has happened once the variables follow. */
export interface Intent {
  kind: "undo" | "redo" | "resume";
  /** How many steps an undo takes back. */
  count?: number;
  /** The kernel's `step` and `stateStep` before it. */
  step: number;
  from: number;
  edits: Change[];
  notices: string[];
}

export interface State {
  steps: Step[];
  undone: Undone[];
  /** For the next cell, with those of `undone`. */
  notices: string[];
  intent?: Intent;
}

/** The file's first line has the version and a `State`. Each further line is one of these. */
export type Line =
  /** With `again`, this is a further attempt at the last step, whose files have been put back but for `changes`. */
  | ({ t: "begin"; again?: true } & Omit<Step, "changes" | "calls"> & { changes?: Change[] })
  /** What a cell is known to have done since the last note. Without `id` it is the last. */
  | ({ t: "note"; id?: number } & Pick<Step, "changes" | "calls">)
  /** `told` means that the step's result had the notices. */
  | ({ t: "end"; told?: true } & Pick<Step, "changes" | "cutOff" | "endedMs"> & Reach)
  /** What was pending up to this call has returned. */
  | { t: "reached"; call: number }
  | { t: "cancel" }
  | { t: "notices"; notices: string[] }
  | { t: "intent"; intent: Intent }
  /** Ends the intent. It has `edits` and `notices` if it happened. */
  | { t: "outcome"; edits?: Change[]; notices?: string[] }
  | { t: "reset" };

/** One session's steps. In a named session's folder it outlives the host. */
export class Timeline {
  readonly #path?: string;
  readonly #cells: number;
  #state: State = { steps: [], undone: [], notices: [] };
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
    return this.#state.notices.concat(...this.#state.undone.map(({ notices }) => notices));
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
      const { id, label, code, beganMs, early, command, pending, busyMs, catchUp, gated, lastCall } = line;
      const earlier = line.again && state.steps.pop();
      const { calls = {}, from = line.from, cutOff } = earlier || {};
      const changes = [...(line.changes ?? earlier?.changes ?? [])];
      // Spelled out, as a spread here would add a twentieth to a small cell.
      const step: Step = {
        id,
        from,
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
        command,
        catchUp,
        gated,
        lastCall,
        pending,
      };
      if (state.steps.push(step) > this.#cells) state.steps.shift();
      if (state.undone.length > 0) Object.assign(state, { notices: this.notices, undone: [] });
      state.intent = undefined;
    } else if (line.t === "note") {
      const step = line.id === undefined ? last : state.steps.findLast(({ id }) => id === line.id);
      if (!step) return;
      for (const change of line.changes) step.changes.push(change);
      // A further attempt counts the calls that its record answers.
      for (const [tool, made] of Object.entries(line.calls)) {
        step.calls = { ...step.calls, [tool]: Math.max(made, Number(step.calls[tool]) || 0) };
      }
    } else if (line.t === "end") {
      const { changes, endedMs, cutOff = last?.cutOff } = line;
      if (last) Object.assign(last, reachOf(line), { changes, endedMs, cutOff, open: undefined, pending: undefined });
      if (line.told) state.notices = [];
    } else if (line.t === "reached") {
      if (last) last.pending = last.pending?.filter(({ due }) => due > line.call);
    } else if (line.t === "cancel") {
      state.steps.pop();
    } else if (line.t === "notices") {
      (state.undone.at(-1) ?? state).notices.push(...line.notices); // So that they stay in order.
    } else if (line.t === "intent") {
      state.intent = line.intent;
    } else if (line.t === "outcome") {
      this.#settle(line);
    } else if (line.t === "reset") {
      this.#state = { steps: [], undone: [], notices: [] };
    }
  }

  #settle({ edits, notices = [] }: Extract<Line, { t: "outcome" }>): void {
    const state = this.#state;
    const { intent, steps, undone } = state;
    state.intent = undefined;
    if (!intent || !edits) return;
    if (intent.count) {
      undone.push({ steps: steps.splice(-intent.count), from: intent.from, edits, notices });
    } else {
      steps.push(...(undone.pop()?.steps ?? []));
      state.notices.push(...notices);
    }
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
      if ([state.steps, state.undone, state.notices].every(Array.isArray)) this.#state = state;
      for (const line of lines) this.#apply(JSON.parse(line));
    } catch (error) {
      if (!(error instanceof SyntaxError || error instanceof TypeError)) throw error;
    }
    if (!isSound(this.#state)) this.#state = { steps: [], undone: [], notices: [] };
    if (isFirstVersion) fromVersion1(this.#state);
    this.#state.steps.splice(0, this.#state.steps.length - this.#cells);
    this.#mergeNotes();
  }
}

/** A line can be damaged and still be JSON. An undo then finds no history, rather than a wrong one. */
function isSound({ steps, undone, notices, intent }: State): boolean {
  const all = <T>(list: T[], check: (item: T) => unknown) =>
    Array.isArray(list) && list.every((item) => item && check(item));
  const areTexts = (list: string[]) => all(list, (text) => typeof text === "string");
  const areSteps = (list: Step[]) =>
    all(list, (it) => Number.isInteger(it.from) && it.calls && areChanges(it.changes) && areChanges(it.pending ?? []));
  const isMove = (move: Undone | Intent) => areChanges(move.edits) && areTexts(move.notices);
  return (
    areSteps(steps) &&
    areTexts(notices) &&
    all(undone, (each) => isMove(each) && areSteps(each.steps)) &&
    (!intent || isMove(intent))
  );
}
