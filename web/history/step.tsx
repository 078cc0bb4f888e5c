import type { FileChange } from "../../src/core/cell.ts";
import { AT_GATE, type History, useEntry, useHistory } from "./follow.ts";
import { useMoves } from "./moves.tsx";

/** What history adds to a cell or a command in a notebook. One that changed files says why it has no button. */
export function useStep(id: number, recorded: FileChange[] | undefined, isRunning: boolean) {
  const history = useHistory();
  const entry = useEntry(id);
  // The record has the files only of a step that ended.
  const files = recorded ?? entry?.files ?? [];
  const { buttons, panel } = useMoves(isRunning ? undefined : entry);
  const undone = history.session?.undone.includes(id) ?? false;
  const why = files.length > 0 && !undone && buttons.length === 0 ? obstacleOf(id, history) : undefined;
  return { entry, files, undone, buttons, footer: panel ?? (why && <p class="muted no-undo">No undo here. {why}</p>) };
}

function obstacleOf(id: number, { session, list, error }: History): string | undefined {
  if (session?.obstacle ?? error) return session?.obstacle ?? error;
  if (session?.cell === "atGate") return AT_GATE;
  if (!list) return session?.isOnWorker ? "Open History first, which asks the session's worker." : undefined;
  return id <= list.through ? "The session's history does not reach back to this." : undefined;
}
