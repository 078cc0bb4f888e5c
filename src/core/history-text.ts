import { visible } from "./gate-text.ts";
import { firstLine, listWithin, oneLine } from "./text.ts";
import type { HistoryEntry } from "./undo.ts";

const SIGNS = { created: "+", modified: "~", deleted: "-" };
export const FILE_SIGNS = "+ created, ~ modified, - deleted";

/** An entry's id, kind, code and files, each on one short line. */
export function entryColumns({ id, kind, code, files, undone, marks, cellIds }: HistoryEntry): string[] {
  const tags = [...(undone ? ["undone"] : []), ...marks.map((mark) => `mark ${JSON.stringify(mark)}`)];
  const lines = code?.trim().split("\n").length ?? 0;
  const what = cellIds?.length
    ? `of ${cellIds.join(", ")}`
    : oneLine(firstLine(code ?? ""), 60) + (lines > 1 ? " …" : "");
  const paths = files.slice(0, 100).map(({ path, change }) => SIGNS[change] + visible(path));
  const all = paths.concat(Array(files.length - paths.length).fill(""));
  return [String(id), kind + (tags.length > 0 ? ` (${tags.join(", ")})` : ""), what, listWithin(all, 100, " ")];
}
