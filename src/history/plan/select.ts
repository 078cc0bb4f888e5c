// Chooses among the changes that an undo is to take back.
import { resolve } from "node:path";
import { CellhostError } from "../../core/errors.ts";
import { type Change, differs, type Entry, isFolder, isSame, isUnder, repositoryOf } from "../entry.ts";
import { pathWithin } from "../watch/coverage.ts";
import type { WorkspaceIndex } from "../workspace-index.ts";
import { stashOf } from "./git-refs.ts";
import { unitFinder } from "./units.ts";

/** A path as a user gives it, relative to the workspace. */
export function pathOf({ settings: { workspace } }: WorkspaceIndex, given: string): string {
  const path = typeof given === "string" && given !== "" ? pathWithin(workspace, resolve(workspace, given)) : undefined;
  if (path !== undefined) return stashOf(path) ?? path;
  throw new CellhostError("invalid_argument", `${JSON.stringify(given)} is not a path in the workspace ${workspace}.`);
}

/** Only the changes to these paths, with the rest of any database, repository or rename that they are part of. */
export function within(index: WorkspaceIndex, lists: Change[][], given: string[]): Change[][] {
  const all = lists.flat();
  const unitOf = unitFinder(all, { at: (path) => index.tree.entries.get(path), store: index.store });
  const paths = given.map((each) => pathOf(index, each)).map((path) => unitOf(path)?.root ?? path);
  const isIn = (change: Change, path: string) => isUnder(unitOf(change.path)?.root ?? change.path, path);
  const untouched = given.find((_, at) => !all.some((change) => differs(change) && isIn(change, paths[at] as string)));
  if (untouched !== undefined) {
    const advice = "Look for the cell that did in the history, or use restore.";
    throw new CellhostError("cannot_undo", `What this undo takes back did not change ${untouched}. ${advice}`);
  }
  paths.push(...otherNames(all, (change) => paths.some((path) => isIn(change, path))));
  // A file comes back only into its folder.
  const isAbove = (change: Change, path: string) =>
    isUnder(path, change.path) && change.before?.kind === "folder" && !change.after;
  return lists.map((changes) =>
    changes.filter((change) => paths.some((path) => isIn(change, path) || isAbove(change, path))),
  );
}

/** The old names of what was renamed to a chosen path, and the new ones of what was renamed from one. */
function otherNames(all: Change[], isChosen: (change: Change) => boolean): string[] {
  // A file that was also written to keeps only its inode.
  const keyOf = (entry?: Entry) => entry && entry.kind !== "link" && entry.inode;
  const real = all.filter((change) => differs(change) && keyOf(change.before) !== keyOf(change.after));
  const sources = new Map(real.flatMap((change) => (keyOf(change.before) ? [[keyOf(change.before), change]] : [])));
  return real.flatMap((change) => {
    const { after, moved } = change;
    const source = sources.get(keyOf(after));
    if (!source?.before || !after || isChosen(source) === isChosen(change)) return [];
    const isRenamed = isFolder(after)
      ? isFolder(source.before) && source.before.bornMs === after.bornMs
      : moved || isSame(source.before, after);
    return isRenamed ? [source.path, change.path] : [];
  });
}

/** Where one list leads to a version that has no copy and a later one leads on from it, the first goes all the way. */
export function withoutMissing(index: WorkspaceIndex, lists: Change[][]): Change[][] {
  if (lists.length < 2) return lists;
  const copies = lists.map((changes) => changes.map((change) => ({ ...change })));
  const earlier = new Map<string, Change>();
  for (const change of copies.toReversed().flat()) {
    const last = earlier.get(change.path);
    const isOwn = [last, change].every((each) => !each?.by || each.by === "tool") && !repositoryOf(change.path);
    if (last && isOwn && isSame(last.after, change.before) && index.lacks(change.before)) {
      change.before = last.before;
      last.after = last.before;
    }
    earlier.set(change.path, change);
  }
  return copies;
}
