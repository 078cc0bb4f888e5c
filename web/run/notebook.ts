import type { Output, Variable } from "../../src/core/cell.ts";
import type { CellResult, RunItem } from "../../src/studio/wire.ts";

export type StepOf<Type> = Extract<RunItem, { type: Type }>;

export interface Call {
  start: StepOf<"call">;
  end?: StepOf<"outcome">;
  /** When it stood at a gate. */
  gate?: { from: number; to?: number };
}

export interface CellEntry {
  type: "cell";
  cellId: number;
  at: number;
  /** Absent if its line of the record is damaged. */
  start?: StepOf<"cell">;
  output: Output[];
  calls: Call[];
  result?: CellResult;
  endedAt?: number;
  /** Whether the session has done anything since, in this run. */
  followed?: boolean;
  undone?: boolean;
}

export type Entry = { index: number } & (
  | CellEntry
  | { type: "turn"; call: Call }
  | StepOf<"note" | "set" | "undone" | "answer">
);

/** A failed cell, the first failed call of a cell, or a failed turn. */
export interface Failure {
  cellId?: number;
  callId?: string;
  text: string;
}

/** A run as the page shows it, built up step by step. */
export class Notebook {
  readonly entries: Entry[] = [];
  readonly failures: Failure[] = [];
  question?: StepOf<"question">;
  variables: { list?: Variable[]; more?: number } = {};
  readonly #cells = new Map<number, CellEntry>();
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
      case "cell":
        this.#begin(step).start = step;
        break;
      case "output": {
        const { output } = this.#cellOf(step);
        const last = output.at(-1);
        if (last?.stream === step.stream) last.text += step.text;
        else output.push(step);
        break;
      }
      case "result": {
        const { cellId, result, at } = step;
        Object.assign(this.#cellOf(step), { result, endedAt: at });
        if (result.error && result.status !== "aborted") this.failures.push({ cellId, text: result.error.line });
        break;
      }
      case "call": {
        const { at, callId, cellId } = step;
        const call = { start: step };
        this.#calls.set(callId, call);
        if (cellId === undefined) this.#push({ type: "turn", call });
        else this.#cellOf({ at, cellId }).calls.push(call);
        break;
      }
      case "outcome":
        this.#endCall(step);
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
      case "undone":
        for (const id of step.cellIds) Object.assign(this.#cells.get(id) ?? {}, { undone: !step.redo });
        this.#push(step);
        break;
      default:
        this.#push(step);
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

  #endCall(end: StepOf<"outcome">): void {
    const call = this.#calls.get(end.callId);
    if (!call) return;
    call.end = end;
    const { cellId, callId, tool } = call.start;
    const isFirst = cellId === undefined || this.failures.at(-1)?.cellId !== cellId;
    if (hasFailed(call) && isFirst) this.failures.push({ cellId, callId, text: `${tool}: ${end.preview}` });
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

export function hasFailed({ end }: Call): boolean {
  return end !== undefined && end.outcome !== "returned" && !end.cancelled;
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
  if (entry.type !== "cell") return entry.text;
  const { start, output, calls, result } = entry;
  const failure = result?.error && `failed error ${result.status} ${result.error.text}`;
  const values = result && [result.stdout, result.stderr, result.repr, result.result, result.final, ...result.notices];
  const paths = result?.files.map(({ path }) => path);
  return [start?.code, output.map(({ text }) => text), calls.map(callText), failure, values, paths].flat().join("\n");
}
