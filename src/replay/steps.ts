import { recordedValues } from "../calls/recorded-values.ts";
import { type RecordedCall, recordedCalls } from "../calls/recording.ts";
import type { Cell } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import type { CellSource, RunEvent, RunStarted } from "../core/events.ts";
import type { UndoOptions } from "../core/undo.ts";
import type { RecordedValues } from "../core/values.ts";
import { type EventOf, type RecordedCell, type RecordedStep, RecordState } from "../runs/reducer.ts";

export interface CellAction {
  type: "cell";
  cellId: number;
  source: CellSource;
  calls: RecordedCall[];
  values?: RecordedValues;
  cell: Cell;
}

/** One thing that a replay does. `id` is that of its entry in the recorded session's history. */
export type Action = { id?: number } & (
  | CellAction
  | ({ type: "undo" } & UndoOptions)
  | { type: "redo" }
  | (EventOf<"command.started"> & { exitCode?: number })
  | EventOf<"variable.set" | "session.reset" | "session.marked">
);

/** What a record's session did, up to its last cell. Throws if that cannot be done again. */
export function stepsOf(runId: string, events: RunEvent[]): { steps: Action[]; warnings: string[] } {
  const record = new RecordState("all");
  for (const event of events) record.add(event);
  const [steps, warnings] = [[] as Action[], [] as string[]];
  /** The numbers of the cells that never ended. */
  const unfinished = new Set<number>();
  /** Whether each undo that stands is replayed. */
  const undone: boolean[] = [];
  const marks = new Set<number | string | undefined>();
  const { after = 0, step: first = after } = events[0] as RunStarted;
  let reachesBack = false;
  let id = first;

  for (const step of record.steps) {
    id = idOf(step, id);
    if (step.type === "variable.set" || step.type === "session.reset" || step.type === "session.marked") {
      steps.push(step.type === "session.marked" ? step : { ...step, id });
      if (step.type === "session.marked") marks.add(step.name);
      reachesBack &&= step.type !== "session.reset";
    } else if (step.type === "session.restored") {
      warnings.push(`The run restored ${step.path}, which a replay does not repeat.`);
    } else if (step.type === "session.undone" && step.redo) {
      const isReplayed = undone.pop();
      if (isReplayed) steps.push({ type: "redo" });
      reachesBack ||= isReplayed === undefined;
    } else if (step.type === "session.undone") {
      const { cellIds, otherIds = [], to, only, paths, force } = step;
      const ids = [...cellIds, ...otherIds].filter((id) => !unfinished.has(id));
      const isOwn = typeof to === "string" ? marks.has(to) : !to || steps.some((each) => each.id === to);
      // Only cells that never ended are not there to be taken back.
      const isReplayed = ids.length > 0 || cellIds.length === 0;
      const aim = to && isOwn ? { to } : { cells: ids.length };
      if (isReplayed) steps.push({ type: "undo", id, ...aim, only, paths, force });
      undone.push(isReplayed);
      reachesBack ||= (!isOwn && (otherIds.length > 0 || typeof to === "string")) || ids.some((id) => id <= first);
    } else if (step.type === "command") {
      const { started, finished, isBeside } = step;
      const isWhole = finished?.result.status === "exited";
      if (isWhole) steps.push({ ...started, id, exitCode: finished.result.exitCode });
      if (!isWhole) warnings.push(`Command ${started.commandId} was stopped in the record, and was not replayed.`);
      else if (isBeside) warnings.push(`Command ${started.commandId} ran beside a cell, and was replayed after it.`);
    } else if (!step.finished) {
      for (const { cellId } of step.attempts) unfinished.add(cellId);
      warnings.push(`Cell ${step.started.cellId} never finished in the record, and was not replayed.`);
    } else if (!step.finished.skipped) {
      if (reachesBack) {
        throw cannot(
          `Run ${runId} cannot be replayed: before cell ${step.started.cellId} it undid or redid cells of an earlier run, and its ` +
            "record lacks the variables that this led to. A run that begins after the undo can be.",
        );
      }
      steps.push({ ...actionOf(step, step.finished), id });
    }
  }

  const last = steps.findLastIndex(({ type }) => type === "cell" || type === "command.started");
  if (last < 0) throw cannot(`Run ${runId} has no finished cell, so there is nothing to replay.`);
  // A replay in place must leave the files as the run did, so a final undo counts too.
  return { steps: reachesBack ? steps.slice(0, last + 1) : steps, warnings };
}

function idOf(step: RecordedStep, latest: number): number {
  if (step.type === "variable.set" || step.type === "session.reset") return latest + 1;
  if (step.type === "session.undone") return step.id ?? latest + 1;
  if (step.type === "session.marked" || step.type === "session.restored") return latest;
  return step.type === "command" ? step.started.commandId : step.started.cellId;
}

/** A resumed attempt takes the place of those before it. */
function actionOf({ started, events }: RecordedCell, finished: EventOf<"cell.finished">): CellAction {
  const { cellId, code, language, globals, tagged } = started;
  const own = events.slice(events.indexOf(started) + 1);
  const calls = recordedCalls(own).filter((call) => call.started.cellId === cellId);
  const values = recordedValues([...own, finished]);
  return { type: "cell", cellId, source: { code, language, globals, tagged }, calls, values, cell: finished.cell };
}

function cannot(message: string): CellhostError {
  return new CellhostError("not_found", message);
}
