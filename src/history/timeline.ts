import { closeSync, fstatSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../core/errors.ts";
import { checkVersion, replaceFile } from "../files/json-file.ts";
import { allSteps, headOf, moveHead, prune, renameState } from "./branches.ts";
import { listed, shareDigests } from "./entry.ts";
import { emptyState, isSound, type Line, type Point, reachOf, type State, type Step } from "./steps.ts";
import { aimIntent, linkSteps, splitChanges } from "./timeline-v1.ts";
import { ChangeList } from "./watch/change-log.ts";

const VERSION = 2;
const MAX_LOGGED_FILES = 1000;
const SPARE_CHARS = 1 << 18;

/** One session's steps. In a named session's folder it outlives the host. */
export class Timeline {
  /** Hears of each step that ends with changes to files. */
  onChanges?: (step: Step) => void;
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
    const ended = line.t === "end" && line.changes.length > 0 && this.#state.steps.at(-1);
    if (ended) this.onChanges?.(ended);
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
      if (last && line.lostRefs) last.lostRefs = line.lostRefs;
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
