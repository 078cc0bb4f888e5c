import { recordedValues } from "../calls/recorded-values.ts";
import { type RecordedCall, recordedCalls } from "../calls/recording.ts";
import type { Cell } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import type { RecordedValues } from "../core/values.ts";

export interface RecordedCell {
  cellId: number;
  code: string;
  calls: RecordedCall[];
  values?: RecordedValues;
  cell: Cell;
}

/** One thing that a replay does. */
export type Action =
  | ({ type: "cell" } & RecordedCell)
  | { type: "undo"; cells: number; force?: boolean }
  | { type: "redo" }
  | Extract<RunEvent, { type: "variable.set" | "session.reset" }>;

/** What a record's session did, up to its last cell. Throws if that cannot be done again. */
export function stepsOf(runId: string, events: RunEvent[]): { steps: Action[]; warnings: string[] } {
  const steps: Action[] = [];
  /** Cells that never ended. A resumed attempt takes the place of the one before it. */
  const unfinished = new Set<number>();
  /** How many steps each undo that stands took back. */
  const undone: number[] = [];
  let held = 0;
  let reachesBack = false;
  let open: { started: Extract<RunEvent, { type: "cell.started" }>; events: RunEvent[] } | undefined;

  for (const event of events) {
    if (event.type === "variable.set" || event.type === "session.reset") {
      steps.push(event);
      held = event.type === "variable.set" ? held + 1 : 0;
      reachesBack &&= event.type === "variable.set";
    } else if (event.type === "session.undone" && event.redo) {
      const cells = undone.pop();
      if (cells) steps.push({ type: "redo" });
      held += cells ?? 0;
      reachesBack ||= cells === undefined;
    } else if (event.type === "session.undone") {
      const cells = event.cellIds.filter((id) => !unfinished.has(id)).length;
      if (cells > 0) steps.push({ type: "undo", cells, force: event.force });
      undone.push(cells);
      held -= cells;
      reachesBack ||= held < 0;
    } else if (event.type === "cell.started") {
      if (event.resumed && open) unfinished.delete(open.started.cellId);
      unfinished.add(event.cellId);
      open = { started: event, events: [] };
    } else if (event.type !== "cell.finished") {
      open?.events.push(event);
    } else if (event.skipped) {
      unfinished.delete(event.cellId); // None of it ran.
    } else if (open) {
      const { cellId, code } = open.started;
      if (reachesBack) {
        throw cannot(
          `Run ${runId} cannot be replayed: before cell ${cellId} it undid or redid cells of an earlier run, and its ` +
            "record lacks the variables that this led to. A run that begins after the undo can be.",
        );
      }
      const calls = recordedCalls(open.events).filter(({ started }) => started.cellId === cellId);
      steps.push({
        type: "cell",
        cellId,
        code,
        calls,
        values: recordedValues([...open.events, event]),
        cell: event.cell,
      });
      unfinished.delete(cellId);
      held++;
      open = undefined;
    }
  }

  const last = steps.findLastIndex(({ type }) => type === "cell");
  if (last < 0) throw cannot(`Run ${runId} has no finished cell, so there is nothing to replay.`);
  const warnings = [...unfinished].map((id) => `Cell ${id} never finished in the record, and was not replayed.`);
  // A replay in place must leave the files as the run did, so a final undo counts too.
  return { steps: reachesBack ? steps.slice(0, last + 1) : steps, warnings };
}

function cannot(message: string): CellhostError {
  return new CellhostError("not_found", message);
}
