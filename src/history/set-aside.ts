// A resumed cell must not act on what others changed during its pause, or find a tool's writes before that tool's call.
// But programs that use the workspace meanwhile would miss a file that is set aside, so only what the cell is likely to
// look at is, and only for a moment.
import { extname } from "node:path";
import { type Change, differs, foldersAbove, isUnder, nameOf, parentOf, repositoryOf } from "./entry.ts";
import { entriesOf } from "./listing.ts";
import { isOwn } from "./pending.ts";
import { isState, workTreeOf } from "./plan/git.ts";
import { roleFinder } from "./plan/times.ts";
import type { Step } from "./steps.ts";
import { isOthers } from "./turns.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

const LIMITS = { busyMs: 10_000, paths: 2000, bytes: 256 * 2 ** 20 };
const GIT_WRITES = [
  "add",
  "commit",
  "stash",
  "checkout",
  "switch",
  "restore",
  "reset",
  "clean",
  "merge",
  "rebase",
  "pull",
];

/** The paths among others' and tools' `changes` that the cell is not to see while it catches up. */
export async function pathsToSetAside(index: WorkspaceIndex, step: Step, changes: Change[]): Promise<Set<string>> {
  const isLater = (change: Change) =>
    change.by === "tool" ? !repositoryOf(change.path) : step.gated && isOthers(change);
  const theirs = changes.filter((change) => isLater(change) && differs(change) && isState(change));
  if (theirs.length === 0 || (step.busyMs ?? 0) > LIMITS.busyMs || index.authors.areAtWork) return new Set();

  const words = new Set(step.label.match(/\*\.\w+|[\p{L}\p{N}_.-]+/gu));
  const runsGit = words.has("git") && GIT_WRITES.some((word) => words.has(word));
  const worked = new Set(changes.filter((it) => isOwn(it) && differs(it)).map(({ path }) => parentOf(path)));
  const roleOf = roleFinder((path) => index.tree.entries.get(path), index.store);
  // Under a new commit the earlier files would pass for changes, and another session may need its own at any moment.
  const moved = theirs.flatMap(({ path }) => (nameOf(path) !== "index" && repositoryOf(path)) || []).map(workTreeOf);
  const cells = entriesOf(index, new Map()).filter(({ kind, at }) => kind === "cell" && at > (step.endedMs ?? 0));
  const ofCells = new Set(cells.flatMap((cell) => cell.changes.map(({ path }) => path)));

  const chosen: Change[] = [];
  for (const change of theirs) {
    const { path } = change;
    if (ofCells.has(path) || moved.some((workTree) => workTree !== undefined && isUnder(path, workTree))) continue;
    const isNamed = [...path.split("/"), `*${extname(path)}`].some((word) => words.has(word));
    if (change.by === "tool" && !isNamed) continue;
    const isBeside = foldersAbove(path).some((folder) => folder && worked.has(folder));
    if (isNamed || isBeside || (runsGit && (await roleOf(path)) !== "ignored")) chosen.push(change);
  }
  const bytes = chosen.reduce((sum, { after }) => sum + (after?.kind === "file" ? after.size : 0), 0);
  return new Set(chosen.length > LIMITS.paths || bytes > LIMITS.bytes ? [] : chosen.map(({ path }) => path));
}
