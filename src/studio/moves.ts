// The changes that the page makes through history. Each is planned, and carried out if that is the plan to `confirm`.
import { createHash } from "node:crypto";
import type { SessionHistory } from "../api/held-history.ts";
import { CellhostError, codeOf } from "../core/errors.ts";
import type { HistoryEntry, Restored, Undo, UndoOptions } from "../core/undo.ts";
import type { MoveKind, MoveReply, Planned, UnfinishedCell } from "./wire.ts";

/** An undo, a redo or the return of an undone cell. */
export async function move(
  history: SessionHistory,
  entry: HistoryEntry,
  { kind, confirm, givesUp }: { kind: MoveKind; confirm?: string; givesUp?: UnfinishedCell },
): Promise<MoveReply> {
  const go = moverOf(history, entry, kind);
  let only: UndoOptions["only"];
  const plan = await go({ dryRun: true }).catch((error) => {
    if (kind === "redo" || codeOf(error) !== "cannot_undo") throw error;
    only = "files"; // They can go back when no state of the variables is held.
    return go({ dryRun: true, only });
  });
  const about = { filesOnly: only === "files", givesUp };
  const digest = digestOf(entry, { ...plan, ...about });
  if (digest !== confirm) return { ...about, ...(await preview(history, plan, digest)) };
  return { ...about, plan: await go({ only, planId: plan.id }), isDone: true };
}

/** Gives a path what it had before an entry. */
export async function restore(
  history: SessionHistory,
  entry: HistoryEntry,
  { path, confirm }: { path: string; confirm?: string },
): Promise<Planned> {
  const go = (dryRun?: boolean) => history.restore(path, { before: entry.id, by: "user", dryRun });
  const plan = await go(true);
  const digest = digestOf(entry, plan);
  return digest === confirm ? { plan: await go(), isDone: true } : preview(history, plan, digest);
}

async function preview<Plan extends Restored>(history: SessionHistory, plan: Plan, digest: string) {
  // A plan waits for the running cell, so an earlier listing would lack that cell's end.
  const asOf = (await history.history()).at(-1)?.at ?? 0;
  return { plan, isDone: false, digest, asOf } satisfies Planned<Plan>;
}

/** Of all that the person reads. Only the notices tell of an edit that is merged. */
function digestOf(entry: HistoryEntry, shown: object): string {
  return createHash("sha256")
    .update(JSON.stringify([entry.at, shown]))
    .digest("hex");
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
