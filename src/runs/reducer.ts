// What a record means. Resume, replay, the lists of runs and the writer's own totals all take it from here.
import type { Cell } from "../core/cell.ts";
import type { GateDecision, RunEntry, RunTotals } from "../core/events.ts";
import { errorLine } from "../core/format.ts";
import { addUsage, NO_USAGE } from "../core/usage.ts";
import type { StoredEvent } from "./parse.ts";

export type EventOf<Type extends RunEntry["type"]> = Extract<StoredEvent, { type: Type }>;

/** A cell, with every attempt at it. */
export interface RecordedCell {
  type: "cell";
  /** How each attempt began, oldest first. Each has its own number. */
  attempts: EventOf<"cell.started">[];
  /** The latest of those. */
  started: EventOf<"cell.started">;
  /** The starts, calls, gates, values and output of all attempts. */
  events: StoredEvent[];
  /** The gates that the latest attempt opened, which supersede an earlier attempt's. */
  gates?: Set<string>;
  finished?: EventOf<"cell.finished">;
  /** Absent while it is running, and if it was cut off or is on disk at a gate. */
  status?: Cell["status"];
  /** Part of its record is pruned or damaged. */
  hasGap?: true;
}

export type RecordedStep =
  | RecordedCell
  | { type: "command"; started: EventOf<"command.started">; finished?: EventOf<"command.finished">; isBeside: boolean }
  | EventOf<"variable.set" | "session.reset" | "session.undone" | "session.restored" | "session.marked">;

/** Whether this changes the session's state, which gives up any unfinished cell. A further attempt at one does not. */
export function isNewStep(entry: RunEntry): boolean {
  const { type } = entry;
  if (type === "cell.started") return !entry.resumed;
  return type === "variable.set" || type === "session.reset" || type === "session.undone";
}

/** Takes the events of one run, or of a session's runs in turn, as they are written or as they are read. */
export class RecordState {
  readonly totals: RunTotals & { failedCells: number; failedCalls: number } = {
    cells: 0,
    calls: 0,
    failedCells: 0,
    failedCalls: 0,
  };
  /** The call of each open gate. */
  readonly openGates = new Map<string, string>();
  /** Filled only with `keep: "all"`, as `decisions` is. */
  readonly steps: RecordedStep[] = [];
  readonly decisions = new Map<string, GateDecision>();
  /** The latest step, if that is a cell. Not kept with `keep: "totals"`. */
  last?: RecordedCell;
  end?: EventOf<"run.finished">;
  /** Whether the first step that ran took up an earlier run's cell. */
  began?: "afresh" | "resuming";
  hasNewStep = false;
  hasGap = false;
  updatedAt = 0;
  readonly #keep: "totals" | "last" | "all";
  readonly #replayed = new Set<string>();
  /** What `began` was before the attempt that is running. */
  #beganBefore?: RecordState["began"];

  constructor(keep: "totals" | "last" | "all") {
    this.#keep = keep;
  }

  add(event: StoredEvent): void {
    this.updatedAt = event.at;
    this.#count(event);
    if (this.#keep !== "totals") this.#gather(event);
  }

  /** Some events are missing at this point. */
  skip(): void {
    this.hasGap = true;
    if (this.last) this.last.hasGap = true;
  }

  #count(event: StoredEvent): void {
    const { totals, openGates } = this;
    if (isNewStep(event)) [this.began, this.hasNewStep] = [this.began ?? "afresh", true];
    switch (event.type) {
      case "cell.started":
        totals.cells++;
        totals.lastCellAt = event.at;
        totals.lastCell = "running";
        this.#beganBefore = this.began;
        this.began ??= "resuming";
        break;
      case "cell.finished":
        totals.lastCell = event.cell.status;
        if (event.skipped) this.began = this.#beganBefore;
        if (!["error", "timeout", "crashed"].includes(event.cell.status)) break;
        totals.failedCells++;
        totals.error ??= errorLine(event.cell);
        break;
      case "gate.opened":
        openGates.set(event.gate.id, event.callId);
        break;
      case "gate.closed":
        openGates.delete(event.gateId);
        if (this.#keep === "all") this.decisions.set(event.gateId, event.decision);
        break;
      case "call.started":
        totals.calls++;
        if (event.replayed) this.#replayed.add(event.callId);
        break;
      case "call.finished": {
        const { callId, outcome, cancelled } = event;
        // The line that closed its gate may be damaged. A cell that goes to disk cancels the call and leaves the gate.
        for (const [gate, call] of openGates) if (call === callId && !cancelled) openGates.delete(gate);
        if (outcome.kind === "failed" && !cancelled) totals.failedCalls++;
        const isPaid = !this.#replayed.delete(callId);
        if (isPaid && outcome.usage) totals.usage = addUsage(totals.usage ?? NO_USAGE, outcome.usage);
        break;
      }
      case "run.finished":
        this.end = event;
    }
  }

  #gather(event: StoredEvent): void {
    const { last, steps } = this;
    const push = (step: RecordedStep) => this.#keep === "all" && steps.push(step);
    if (event.type === "cell.started" && event.resumed && last) {
      last.attempts.push(event);
      last.events.push(event);
      Object.assign(last, { started: event, gates: undefined, finished: undefined, status: undefined });
    } else if (event.type === "cell.started") {
      this.last = { type: "cell", attempts: [event], started: event, events: [event], hasGap: event.resumed };
      push(this.last);
    } else if (event.type === "variable.set" || event.type === "session.reset" || event.type === "session.undone") {
      this.last = undefined;
      push(event);
    } else if (event.type === "session.restored" || event.type === "session.marked") {
      push(event);
    } else if (event.type === "command.started") {
      push({ type: "command", started: event, isBeside: last !== undefined && !last.status });
    } else if (event.type === "command.finished") {
      const command = steps.findLast((step) => step.type === "command" && step.started.commandId === event.commandId);
      if (command?.type === "command") command.finished = event;
    } else if (last && event.type === "cell.finished") {
      // An attempt to resume that never began does not use the chance up.
      if (!(event.skipped && last.started.resumed)) [last.finished, last.status] = [event, event.cell.status];
    } else if (last && ("callId" in event || ["gate.closed", "cell.values", "cell.output"].includes(event.type))) {
      last.events.push(event);
      if (event.type === "gate.opened") last.gates = (last.gates ?? new Set<string>()).add(event.gate.id);
      if (event.type === "gate.closed" && event.decision === "withdrawn") last.status ??= "aborted";
    }
  }
}
