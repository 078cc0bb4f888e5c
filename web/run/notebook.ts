import type { Output, Variable } from "../../src/core/cell.ts";
import type { CellResult, LinkedRun, RunItem, RunUpdate } from "../../src/studio/wire.ts";

export type StepOf<Type> = Extract<RunItem, { type: Type }>;

export interface Call {
  start: StepOf<"call">;
  end?: StepOf<"outcome">;
  /** When it stood at a gate. */
  gate?: { from: number; to?: number };
  /** Why it is being tried again, until it has an `end`. */
  retry?: string;
}

export type Fate = "resumed" | "abandoned";

export interface CellEntry {
  type: "cell";
  cellId: number;
  at: number;
  /** Absent if its line of the record is damaged. */
  start?: StepOf<"cell">;
  output: Output[];
  /** The end of what it has printed beyond `output`, until it has a `result`. */
  latestOutput?: string;
  calls: Call[];
  result?: CellResult;
  endedAt?: number;
  /** Whether the session has done anything since, in this run. */
  followed?: boolean;
  /** What became of it in this run, if it has no `result`. */
  fate?: Fate;
}

export interface CommandEntry extends StepOf<"command"> {
  result?: StepOf<"exit">["result"];
}

export type Entry = { index: number } & (
  | CellEntry
  | CommandEntry
  | { type: "turn"; call: Call }
  | StepOf<"note" | "set" | "undone" | "restored" | "answer">
);

/** A run as the page shows it, built up step by step. */
export class Notebook {
  readonly entries: Entry[] = [];
  question?: StepOf<"question">;
  variables: { list?: Variable[]; more?: number } = {};
  readonly #cells = new Map<number, CellEntry>();
  readonly #commands = new Map<number, CommandEntry>();
  readonly #calls = new Map<string, Call>();
  readonly #gates = new Map<string, Call["gate"]>();
  #latest?: CellEntry;

  add(step: RunItem): void {
    switch (step.type) {
      case "question":
        this.question = step;
        break;
      case "variables":
        this.variables = step;
        break;
      case "newStep":
        this.#leave("abandoned");
        break;
      case "cell":
        if (step.resumed) this.#leave("resumed");
        this.#begin(step).start = step;
        break;
      case "output": {
        const { output } = this.#cellOf(step);
        const last = output.at(-1);
        if (last?.stream === step.stream) last.text += step.text;
        else output.push(step);
        break;
      }
      case "result":
        Object.assign(this.#cellOf(step), { result: step.result, endedAt: step.at });
        break;
      case "command":
        this.#commands.set(step.commandId, this.#push(step));
        break;
      case "exit":
        Object.assign(this.#commands.get(step.commandId) ?? {}, { result: step.result });
        break;
      case "call": {
        const { at, callId, cellId } = step;
        const call = { start: step };
        this.#calls.set(callId, call);
        if (cellId === undefined) this.#push({ type: "turn", call });
        else this.#cellOf({ at, cellId }).calls.push(call);
        break;
      }
      case "outcome":
        Object.assign(this.#calls.get(step.callId) ?? {}, { end: step, retry: undefined });
        break;
      case "gate": {
        const gate = { from: step.at };
        this.#gates.set(step.gateId, gate);
        Object.assign(this.#calls.get(step.callId) ?? {}, { gate });
        break;
      }
      case "decision":
        Object.assign(this.#gates.get(step.gateId) ?? {}, { to: step.at });
        break;
      case "set":
        this.#noteVariable(step.name);
        this.#push(step);
        break;
      default:
        this.#push(step);
    }
  }

  setProgress({ output, retries }: RunUpdate["progress"]): void {
    if (output) Object.assign(this.#cells.get(output.cellId) ?? {}, { latestOutput: output.text });
    for (const [id, reason] of Object.entries(retries)) {
      const call = this.#calls.get(id);
      if (call && !call.end) call.retry = reason;
    }
  }

  /** A gate that a resumed cell takes over still names the run that opened it. */
  hasGate(id: string): boolean {
    return this.#gates.has(id);
  }

  #push<T extends object>(fields: T): T {
    const entry = { ...fields, index: this.entries.length };
    this.entries.push(entry as unknown as Entry);
    return entry;
  }

  #leave(fate: Fate): void {
    const cell = this.#latest;
    if (cell && !cell.followed) Object.assign(cell, { followed: true, fate });
  }

  #begin({ cellId, at }: { cellId: number; at: number }): CellEntry {
    if (this.#latest) this.#latest.followed = true;
    this.#latest = this.#push<CellEntry>({ type: "cell", cellId, at, output: [], calls: [] });
    this.#cells.set(cellId, this.#latest);
    return this.#latest;
  }

  /** Goes by the id and not by the order, since the line that began the cell may be damaged. */
  #cellOf(step: { cellId: number; at: number }): CellEntry {
    return this.#cells.get(step.cellId) ?? this.#begin(step);
  }

  /** The first release did not list the variables after a `set`. */
  #noteVariable(name: string): void {
    const { list, more } = this.variables;
    if (list && !more && !list.some((known) => known.name === name)) {
      this.variables = { list: [...list, { name, type: "" }] };
    }
  }
}

export function isAtGate({ gate, end }: Call): boolean {
  // A cell that goes to disk cancels its call, and leaves the gate open.
  return gate !== undefined && gate.to === undefined && (!end || end.cancelled === true);
}

/** What became of a cell that was left at a gate. The record does not close such a gate. */
export function fateOf({ result, calls, followed, fate }: CellEntry, { next }: LinkedRun): Fate | undefined {
  if (result || !calls.some(isAtGate)) return undefined;
  return followed ? fate : next && (next.resumes ? "resumed" : "abandoned");
}

export function hasFailed({ end }: Call): boolean {
  return end !== undefined && end.outcome !== "returned" && !end.cancelled;
}

/** Cells and commands take their numbers from one count. */
export function numberOf(entry: Entry): number | undefined {
  return entry.type === "cell" ? entry.cellId : entry.type === "command" ? entry.commandId : undefined;
}

/** What a search of a run's calls looks at. */
export function callText(call: Call): string {
  const { start, end } = call;
  return [start.tool, start.preview, end?.preview, end?.outcome, hasFailed(call) ? "failed error" : ""].join(" ");
}

/** What a search of a run looks at. */
export function entryText(entry: Entry): string {
  if (entry.type === "turn") return callText(entry.call);
  if (entry.type === "set") return `${entry.name} ${entry.preview}`;
  if (entry.type === "undone") return "undo redo";
  if (entry.type === "restored") return `restore ${entry.path}`;
  if (entry.type === "command") {
    const { line, result } = entry;
    const paths = result?.files.map(({ path }) => path);
    return [line, result?.exitCode ? "failed error" : "", result?.stdout, result?.stderr, paths].flat().join("\n");
  }
  if (entry.type !== "cell") return entry.text;
  const { start, output, calls, result } = entry;
  const failure = result?.error && `failed error ${result.status} ${result.error.text}`;
  const values = result && [result.stdout, result.stderr, result.repr, result.result, result.final, ...result.notices];
  const paths = result?.files.map(({ path }) => path);
  return [start?.code, output.map(({ text }) => text), calls.map(callText), failure, values, paths].flat().join("\n");
}
