import type { HistoryEntry } from "../core/undo.ts";

export function cellsOf(ids: number[]): string {
  return `cell${ids.length === 1 ? "" : "s"} ${ids.join(", ")}`;
}

/** What History and the list of runs call an undo or a redo. To history, bringing a cell back is an undo too. */
export function moveTitle(
  { cellIds = [], otherIds = [] }: Pick<HistoryEntry, "cellIds" | "otherIds">,
  isRedo: boolean,
): string {
  const ofCells = cellIds.length > 0 ? ` of ${cellsOf(cellIds)}` : "";
  if (otherIds.length === 0) return `${isRedo ? "Redo" : "Undo"}${ofCells}`;
  if (isRedo) return `Redo${ofCells}, which took back ${cellsOf(otherIds)}`;
  return `Brought back ${cellsOf(otherIds)}${ofCells && ` in place${ofCells}`}`;
}
