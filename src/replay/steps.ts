import { recordedValues } from "../calls/recorded-values.ts";
import { type RecordedCall, recordedCalls } from "../calls/recording.ts";
import type { Cell } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import type { CellSource, RunEvent } from "../core/events.ts";
import type { RecordedValues } from "../core/values.ts";
import { type EventOf, type RecordedCell, RecordState } from "../runs/reducer.ts";

export interface CellAction {
  type: "cell";
  cellId: number;
  source: CellSource;
  calls: RecordedCall[];
  values?: RecordedValues;
  cell: Cell;
}

/** One thing that a replay does. */
export type Action =
  | CellAction
  | { type: "undo"; cells: number; force?: boolean }
  | { type: "redo" }
  | (EventOf<"command.started"> & { exitCode?: number })
  | EventOf<"variable.set" | "session.reset">;

/** What a record's session did, up to its last cell. Throws if that cannot be done again. */
export function stepsOf(runId: string, events: RunEvent[]): { steps: Action[]; warnings: string[] } {
  const record = new RecordState("all");
  for (const event of events) record.add(event);
  const [steps, warnings] = [[] as Action[], [] as string[]];
  /** The numbers of the cells that never ended. */
  const unfinished = new Set<number>();
  /** How many steps each undo that stands took back. */
  const undone: number[] = [];
  let held = 0;
  let reachesBack = false;

  for (const step of record.steps) {
    if (step.type === "variable.set" || step.type === "session.reset") {
      steps.push(step);
      held = step.type === "variable.set" ? held + 1 : 0;
      reachesBack &&= step.type === "variable.set";
    } else if (step.type === "session.undone" && step.redo) {
      const cells = undone.pop();
      if (cells) steps.push({ type: "redo" });
      held += cells ?? 0;
      reachesBack ||= cells === undefined;
    } else if (step.type === "session.undone") {
      const cells = step.cellIds.filter((id) => !unfinished.has(id)).length;
      if (cells > 0) steps.push({ type: "undo", cells, force: step.force });
      undone.push(cells);
      held -= cells;
      reachesBack ||= held < 0;
    } else if (step.type === "command") {
      const { started, finished, isBeside } = step;
      const isWhole = finished?.result.status === "exited";
      if (isWhole) steps.push({ ...started, exitCode: finished.result.exitCode });
      if (isWhole && !isBeside && finished.result.files.length > 0) held++;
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
      steps.push(actionOf(step, step.finished));
      held++;
    }
  }

  const last = steps.findLastIndex(({ type }) => type === "cell" || type === "command.started");
  if (last < 0) throw cannot(`Run ${runId} has no finished cell, so there is nothing to replay.`);
  // A replay in place must leave the files as the run did, so a final undo counts too.
  return { steps: reachesBack ? steps.slice(0, last + 1) : steps, warnings };
}

/** A resumed attempt takes the place of those before it. */
function actionOf({ started, events }: RecordedCell, finished: EventOf<"cell.finished">): CellAction {
  const { cellId, code, language, globals } = started;
  const own = events.slice(events.indexOf(started) + 1);
  const calls = recordedCalls(own).filter((call) => call.started.cellId === cellId);
  const values = recordedValues([...own, finished]);
  return { type: "cell", cellId, source: { code, language, globals }, calls, values, cell: finished.cell };
}

function cannot(message: string): CellhostError {
  return new CellhostError("not_found", message);
}
