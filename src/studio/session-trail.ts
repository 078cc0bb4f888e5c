// What a session's records say of its steps. They outlast its history, and reading them opens nothing.
import type { UndoOptions } from "../core/undo.ts";
import type { StoredEvent } from "../runs/parse.ts";
import { isNewStep } from "../runs/reducer.ts";
import type { UnfinishedCell } from "./wire.ts";

interface Move extends Pick<UndoOptions, "by"> {
  redo?: true;
  cellIds: number[];
  otherIds?: number[];
  /** It took back only the variables or some paths, so its cells stand. */
  isPartial: boolean;
}

export interface TrailStep extends Pick<UndoOptions, "by"> {
  id: number;
  runId: string;
  undone: boolean;
}

/** One run's numbered steps. */
export class RunTrail {
  readonly steps: { id: number; move?: Move }[] = [];
  /** How many of its events have changed the session's history. */
  changes = 0;
  /** The number of the latest cell or command to end. */
  lastEnded = 0;
  /** The cell that it leaves to resume, or null for none. Absent if it leaves that as the run before did. */
  unfinished?: UnfinishedCell | null;
  #unfinishedBefore?: UnfinishedCell | null;

  add(event: StoredEvent): void {
    this.#followCell(event);
    if (event.type === "cell.started") this.steps.push({ id: event.cellId });
    if (event.type === "command.started") this.steps.push({ id: event.commandId });
    if (event.type === "cell.finished") this.lastEnded = event.cellId;
    if (event.type === "command.finished") this.lastEnded = event.commandId;
    if (event.type === "session.undone") {
      // The first release gave an undo no number.
      const { id = (this.steps.at(-1)?.id ?? Math.max(0, ...event.cellIds)) + 1 } = event;
      const { redo, cellIds, otherIds, only, paths, by } = event;
      const isPartial = only === "variables" || paths !== undefined;
      this.steps.push({ id, move: { redo, cellIds, otherIds, by, isPartial } });
    }
    if (/^(session\.|variable\.set|(cell|command)\.finished)/.test(event.type)) this.changes++;
  }

  #followCell(event: StoredEvent): void {
    if (isNewStep(event) || (event.type === "gate.closed" && event.decision === "withdrawn")) this.unfinished = null;
    const cell = this.unfinished;
    if (event.type === "cell.started") {
      this.#unfinishedBefore = cell;
      this.unfinished = { cellId: event.cellId, gateIds: [] };
    }
    // An attempt to resume that never began does not use the chance up.
    if (event.type === "cell.finished") this.unfinished = event.skipped ? this.#unfinishedBefore : null;
    if (cell && event.type === "gate.opened") cell.gateIds = [...cell.gateIds, event.gate.id];
    if (cell && event.type === "gate.closed") cell.gateIds = cell.gateIds.filter((id) => id !== event.gateId);
  }
}

/**
 * Follows a session through its runs, oldest first. `present` has the steps that its numbers mean now: one that is
 * removed and made anew starts them again.
 */
export function followTrails(runs: { id: string; trail: RunTrail }[]) {
  const all: TrailStep[] = [];
  const present = new Map<number, TrailStep>();
  const undos: Move[] = [];
  let highest = 0;
  for (const { id: runId, trail } of runs) {
    for (const { id, move } of trail.steps) {
      if (id <= highest) for (const known of present.keys()) if (known >= id) present.delete(known);
      highest = id;
      const step = { id, runId, undone: false, by: move?.by };
      all.push(step);
      present.set(id, step);
      if (!move) continue;
      if (!move.redo) undos.push(move);
      if ((move.redo ? undos.pop() : move)?.isPartial) continue;
      for (const each of move.cellIds) Object.assign(present.get(each) ?? {}, { undone: !move.redo });
      for (const each of move.otherIds ?? []) Object.assign(present.get(each) ?? {}, { undone: move.redo === true });
    }
  }
  return { all, present };
}
