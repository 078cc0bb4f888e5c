import { useState } from "preact/hooks";
import { cellsOf } from "../../src/studio/move-title.ts";
import type { ListedEntry, MoveKind, MoveReply, UnfinishedCell } from "../../src/studio/wire.ts";
import { Changes, overlap, routeOf } from "./changes.tsx";
import { Confirm } from "./confirm.tsx";
import { type History, obstacleTo, useHistory } from "./follow.ts";

const VERBS = { undo: "Undo", bringBack: "Bring back", redo: "Redo" };
const LAPSED = {
  undo: "The session has gone on, and this is undone already or out of reach.",
  bringBack: "The session has gone on, and this is back already or out of reach.",
  redo: "The session has gone on since that undo, so it cannot be redone.",
};

interface Move {
  kind: MoveKind;
  /** The cell, or for a redo the undo. */
  entry: ListedEntry;
}

/** The buttons that an entry offers, and the panel of the one that was chosen. */
export function useMoves(entry: ListedEntry | undefined) {
  const history = useHistory();
  const [chosen, choose] = useState<{ move: Move; clickedAt: number }>();
  const moves = entry ? movesOf(entry, history) : [];
  const buttons = moves.map((move) => (
    <button
      key={move.kind}
      type="button"
      class="small"
      onClick={(event) => choose({ move, clickedAt: event.timeStamp })}
    >
      {VERBS[move.kind]}
      {move.kind !== "redo" && ` this ${move.entry.kind}`}
    </button>
  ));
  if (!chosen) return { buttons };

  const { move, clickedAt } = chosen;
  const isOffered = moves.some(({ kind, entry }) => kind === move.kind && entry.id === move.entry.id);
  // Each click gets a panel of its own, with a new preview.
  const panel = (
    <Confirm<MoveReply>
      key={clickedAt}
      label={VERBS[move.kind]}
      request={{ entry: move.entry, route: "move", body: { kind: move.kind } }}
      obstacle={isOffered ? undefined : (obstacleTo(move.entry, history) ?? LAPSED[move.kind])}
      isOutdatedBy={({ id, files }, { plan }) =>
        typeof id === "number" || overlap(files, [...plan.files, ...plan.left])
      }
      verbOf={({ filesOnly }) => `${VERBS[move.kind]}${filesOnly ? " the files" : ""}`}
      draw={(reply) => <Plan {...move} reply={reply} />}
      onClose={() => choose(undefined)}
    />
  );
  return { buttons, panel };
}

function movesOf(entry: ListedEntry, { session, list }: History): Move[] {
  const { id, kind, runId, undone, variables, files, canRedo } = entry;
  if (session?.cell === "atGate" || !runId) return [];
  if (canRedo) return [{ kind: "redo", entry }];
  if (kind !== "cell" && kind !== "command") return [];
  const isOfUse = (undone ? variables?.after : variables?.before) !== undefined || files.length > 0;
  const own: Move[] = isOfUse ? [{ kind: undone ? "bringBack" : "undo", entry }] : [];
  const undo = list?.entries.find((each) => each.canRedo && each.cellIds?.[0] === id);
  if (!undone || !undo) return own;
  return [{ kind: "redo", entry: undo }, ...(undo.cellIds?.length === 1 ? [] : own)];
}

function Plan({ kind, entry, reply: { plan, isDone, filesOnly, givesUp } }: Move & { reply: MoveReply }) {
  const along = kind === "redo" ? [] : plan.cellIds.filter((id) => id !== entry.id);
  const warnings = [
    along.length > 0 &&
      (kind === "undo"
        ? `What ran after it goes back too: ${cellsOf(along)}.`
        : `What ran in its place is undone: ${cellsOf(along)}.`),
    filesOnly && "The variables of that point are no longer held, so only the files can go back.",
    plan.state === "restored" && "Some variables may not go back. The result will name them.",
  ];
  return (
    <>
      <h3>
        {!isDone && "This "}
        {routeOf(plan, kind === "redo", isDone)}
      </h3>
      {!isDone && warnings.some(Boolean) && <p class="notice">{warnings.filter(Boolean).join("\n")}</p>}
      {givesUp && <p class="notice">{lossOf(givesUp, isDone)}</p>}
      <Changes outcome={plan} />
    </>
  );
}

function lossOf({ cellId, gateIds }: UnfinishedCell, isDone: boolean): string {
  const [gives, withdraws] = isDone ? ["gave", "withdrew"] : ["gives", "withdraws"];
  const gates = gateIds.length === 1 ? "gate" : "gates";
  const cell =
    gateIds.length > 0 ? `suspended cell ${cellId} and ${withdraws} its ${gates}` : `unfinished cell ${cellId}`;
  return `This ${gives} up the ${cell}. It cannot be resumed afterwards, even after a redo.`;
}
