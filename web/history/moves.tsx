import { useEffect, useState } from "preact/hooks";
import type { ListedEntry, MoveKind, MoveReply } from "../../src/studio/wire.ts";
import { useAction } from "../parts/action.ts";
import { Changes, cellsOf, routeOf } from "./changes.tsx";
import { Confirm, useChange } from "./confirm.tsx";
import { type History, useHistory } from "./follow.ts";

const VERBS = { undo: "Undo", bringBack: "Bring back", redo: "Redo" };

interface Move {
  kind: MoveKind;
  /** The cell, or for a redo the undo. */
  entry: ListedEntry;
}

/** The buttons that an entry offers, and the panel of the one that was chosen. */
export function useMoves(entry: ListedEntry | undefined) {
  const history = useHistory();
  const [chosen, choose] = useState<Move & { key: number }>();
  const buttons = (entry ? movesOf(entry, history) : []).map((move) => (
    <button key={move.kind} type="button" class="small" onClick={(event) => choose({ ...move, key: event.timeStamp })}>
      {VERBS[move.kind]}
      {move.kind !== "redo" && ` this ${move.entry.kind}`}
    </button>
  ));
  // Each click gets a panel of its own, with a new preview.
  const panel = chosen && <MovePanel {...chosen} onClose={() => choose(undefined)} />;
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

/** What a move would do, the button that does exactly that, and then what it did. */
function MovePanel({ kind, entry, onClose }: Move & { onClose(): void }) {
  const [reply, setReply] = useState<MoveReply>();
  const action = useAction();
  const { ask, change } = useChange<MoveReply>(entry, "move");
  useEffect(() => void action.run(async () => setReply(await ask({ kind }))), []);

  async function confirm(): Promise<void> {
    const next = await change({ kind, confirm: reply?.digest });
    setReply(next);
    if (!next.isDone)
      throw new Error("The session or its files changed after the preview. Nothing was done: this is the new plan.");
    // The holder takes the last check and the move as two requests, and an agent's cell can come between them.
    if (`${next.plan.cellIds}` !== `${reply?.plan.cellIds}`)
      throw new Error("A cell began at that very moment, and went back too. Redo brings it back.");
  }

  const verb = `${VERBS[kind]}${reply?.filesOnly ? " the files" : ""}`;
  return (
    <Confirm
      label={VERBS[kind]}
      verb={reply && verb}
      isDone={reply?.isDone}
      action={action}
      onConfirm={confirm}
      onClose={onClose}
    >
      {reply && <Plan kind={kind} entry={entry} reply={reply} />}
    </Confirm>
  );
}

function Plan({ kind, entry, reply: { plan, isDone, filesOnly } }: Move & { reply: MoveReply }) {
  const along = kind === "redo" ? [] : plan.cellIds.filter((id) => id !== entry.id);
  const warnings = [
    along.length > 0 &&
      (kind === "undo"
        ? `What ran after it goes back too: ${cellsOf(along)}.`
        : `What ran in its place is undone: ${cellsOf(along)}.`),
    filesOnly && "The variables of that point are no longer held, so only the files can go back.",
    plan.state === "restored" && "The variables come from a checkpoint, which may lack some.",
  ];
  return (
    <>
      <h3>
        {!isDone && "This "}
        {routeOf(plan, kind === "redo", isDone)}
      </h3>
      {!isDone && warnings.some(Boolean) && <p class="notice">{warnings.filter(Boolean).join("\n")}</p>}
      <Changes outcome={plan} />
    </>
  );
}
