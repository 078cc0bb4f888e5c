import { createHash } from "node:crypto";
import type { SessionHistory } from "../api/held-history.ts";
import { CellhostError, codeOf } from "../core/errors.ts";
import type { HistoryEntry, Undo, UndoOptions } from "../core/undo.ts";
import type { MoveKind, MoveReply } from "./wire.ts";

/** Plans an undo, a redo or the return of an undone cell, and carries it out if that is the plan to `confirm`. */
export async function move(
  history: SessionHistory,
  entry: HistoryEntry,
  kind: MoveKind,
  confirm?: string,
): Promise<MoveReply> {
  const go = moverOf(history, entry, kind);
  let only: UndoOptions["only"];
  const plan = await go({ dryRun: true }).catch((error) => {
    if (kind === "redo" || codeOf(error) !== "cannot_undo") throw error;
    only = "files"; // They can go back when no state of the variables is held.
    return go({ dryRun: true, only });
  });
  const { cellIds, otherIds, state, files, left } = plan;
  const digest = createHash("sha256")
    .update(JSON.stringify([entry.at, only, cellIds, otherIds, state, files, left]))
    .digest("hex");
  const isDone = digest === confirm;
  return { plan: isDone ? await go({ only, planId: plan.id }) : plan, digest, filesOnly: only === "files", isDone };
}

function moverOf(history: SessionHistory, entry: HistoryEntry, kind: MoveKind): (how: UndoOptions) => Promise<Undo> {
  const { id, parent, undone, canRedo } = entry;
  const refuse = (message: string) => new CellhostError("cannot_undo", message);
  if (kind === "redo") {
    if (!canRedo) throw refuse("The session has gone on since that undo, so it cannot be redone.");
    return ({ dryRun, planId }) => history.redo({ dryRun, planId, by: "user" });
  }
  if (parent === undefined) throw refuse(`Entry ${id} is not a cell.`);
  if (undone === (kind === "undo")) throw refuse(`Cell ${id} is ${undone ? "undone" : "back"} already.`);
  return (how) => history.undo({ ...how, to: kind === "undo" ? parent : id, by: "user" });
}
