import {
  byPath,
  type Change,
  differs,
  type Entry,
  isFolder,
  isSame,
  nameOf,
  parentOf,
  repositoryOf,
} from "../entry.ts";
import { OTHER_REPOSITORIES } from "../watch/coverage.ts";
import type { Draft } from "./draft.ts";
import { mergeEntries } from "./merge.ts";
import { CHANGED_SINCE, type Context } from "./unit.ts";

/** What became of the paths that did not simply go back. */
export interface Remainder {
  /** Those that stay, and why. */
  left: Map<string, string>;
  /** Those that keep a later edit. */
  merged: string[];
}

/** Takes back each change in the draft, as far as the result is still a tree. `mustStay` gives a reason or nothing. */
export function reversePaths(
  changes: Change[],
  draft: Draft,
  context: Context,
  mustStay: (path: string) => string | undefined,
): Remainder {
  const wanted = new Map<string, Entry | undefined>();
  const left = new Map<string, string>();
  const stay = (path: string, reason: string) => {
    wanted.delete(path);
    left.set(path, reason);
  };
  const pending = changes.filter((it) => differs(it) && !isSame(draft.at(it.path), it.before)).sort(byPath);
  for (const change of pending) {
    const target = mustStay(change.path) ?? targetOf(change, draft.at(change.path), context);
    if (typeof target === "string") stay(change.path, target);
    else wanted.set(change.path, target);
  }

  const result = (path: string) => (wanted.has(path) ? wanted.get(path) : draft.at(path));
  const isOrphan = (path: string) => parentOf(path) !== "" && result(parentOf(path))?.kind !== "folder";

  // As after `gzip`, a new file may be all that is left of a deleted one.
  const deleted = pending.filter(({ path, before, after }) => before?.kind === "file" && !after && !repositoryOf(path));
  const lost = deleted.find(({ path, before }) => context.lacks(before) || !result(path) || isOrphan(path));
  for (const { path, before, after } of lost && !context.force ? pending : []) {
    const isNew = !before && after?.kind === "file" && !repositoryOf(path) && wanted.has(path);
    if (isNew) stay(path, `it may be all that is left of ${lost?.path}`);
  }

  const inodes = new Set(changes.map(({ before }) => before?.kind === "file" && before.inode));
  for (const { path, after, moved } of context.force ? [] : pending) {
    const isFromOutside = moved && after?.kind === "file" && !inodes.has(after.inode) && !repositoryOf(path);
    if (isFromOutside && wanted.has(path)) stay(path, "it was moved here from a place that history does not cover");
  }

  for (const { path } of pending.toReversed()) {
    const isRemoved = wanted.has(path) && isFolder(draft.at(path)) && !isFolder(result(path));
    if (isRemoved && (draft.children(path).some(result) || draft.holdsMore(path)))
      stay(path, "it holds files that stay");
  }
  for (const { path } of pending) {
    if (wanted.get(path) && isOrphan(path)) stay(path, "its folder is no longer there");
  }

  for (const [path, entry] of wanted) draft.set(path, entry);
  const merged = pending.filter(({ path, before }) => wanted.has(path) && !isSame(wanted.get(path), before));
  return { left, merged: merged.map(({ path }) => path) };
}

/** What the path should have, or why it must stay. */
function targetOf(
  { path, before, after }: Change,
  now: Entry | undefined,
  context: Context,
): Entry | undefined | string {
  if ([before, after, now].some((entry) => entry?.kind === "opaque")) {
    const what = OTHER_REPOSITORIES.has(nameOf(path)) ? "this kind of repository" : "what this folder holds";
    return `${now ? "" : "it was removed, and "}history does not cover ${what}`;
  }
  const target =
    context.force || isSame(now, after) ? before : (mergeEntries(before, after, now, context.store) ?? CHANGED_SINCE);
  if (target === CHANGED_SINCE) return target;
  const isModeOnly = target?.kind === "file" && now?.kind === "file" && isSame({ ...now, mode: target.mode }, target);
  if (isModeOnly) return { ...now, mode: target.mode };
  return context.lacks(target) ?? context.protects(now) ?? target;
}
