// A git repository is read as files. Running git here would run whatever a cell has put in its config.
import {
  type Change,
  childOf,
  differs,
  foldersAbove,
  isSame,
  isUnder,
  nameOf,
  parentOf,
  repositoryOf,
} from "../entry.ts";
import type { ContentStore } from "../store/store.ts";
import type { Draft } from "./draft.ts";
import { type IndexEntry, readIndex } from "./git-index.ts";
import type { Context, Unit, View } from "./unit.ts";

const MAX_READ_BYTES = 256 << 20;
const OBJECTS = /^(modules\/.+\/|lfs\/|annex\/)?objects(\/|$)/;
/** What editors and background fetches rewrite, and nobody's work depends on. */
const INCIDENTAL =
  /\.lock$|(^|\/)(refs\/(remotes|prefetch)(\/|$)|FETCH_HEAD$|COMMIT_EDITMSG$|gc\.(log|pid)$|fsmonitor|info\/refs$)/;

/** Objects never change, so one that is not needed does no harm. All else but the incidental is the `state`. */
export function partOf(path: string): "object" | "incidental" | "state" {
  const inner = path.slice((repositoryOf(path) ?? path).length + 1);
  if (OBJECTS.test(inner)) return "object";
  return INCIDENTAL.test(inner) ? "incidental" : "state";
}

/** Whether the change is more than an index written again with the same entries, as by an editor's `git status`. */
export function matters(change: Change, store: ContentStore | undefined): boolean {
  if (!differs(change)) return false;
  if (nameOf(change.path) !== "index" || !repositoryOf(change.path)) return true;
  const [before, after] = [change.before, change.after].map((it) => readIndex(store?.read(it, MAX_READ_BYTES)));
  return !before || !after || JSON.stringify(before) !== JSON.stringify(after);
}

/** The folder whose files the repository tracks. A bare one has none. */
export function workTreeOf(root: string): string | undefined {
  return nameOf(root) === ".git" ? parentOf(root) : undefined;
}

/**
 * What taking back these changes relies on beyond the changed paths: which branch is checked out, the packed refs, and
 * the objects that the earlier state names, which a later prune could remove.
 */
export function gitPremises(root: string, changes: Change[], view: View, packs: string[]): string[] {
  const state = changes.filter(({ path }) => partOf(path) === "state");
  if (state.length === 0) return [];
  const ids = state.flatMap(({ path, before, after }) => {
    const [was = [], is] = [before, after].map((entry) => idsIn(path, view.store?.read(entry, MAX_READ_BYTES)));
    const kept = new Set(is);
    return was.filter((id) => !kept.has(id));
  });
  const loose = ids.map((id) => `${root}/objects/${id.slice(0, 2)}/${id.slice(2)}`).filter((path) => view.at(path));
  return [`${root}/HEAD`, `${root}/packed-refs`, ...packs.filter((path) => path.endsWith(".pack")), ...loose];
}

/** `changes` are one step's to the repository at `root`. `doubt` says why some may not be that step's own. */
export function repositoryUnit(
  root: string,
  changes: Change[],
  doubt: string | undefined,
  draft: Draft,
  context: Context,
): Unit {
  const { store, force } = context;
  const find = (name: string) => changes.find(({ path }) => path === `${root}/${name}`);
  const head = find("HEAD");
  const [isNew, isDeleted] = [Boolean(head?.after && !head.before), Boolean(head?.before && !head.after)];
  const state = changes.filter(({ path }) => partOf(path) === "state" && (isNew || !context.isGuarded(path)));
  const isAs = (side: "before" | "after") =>
    state.every(({ path, ...sides }) => !matters({ path, before: sides[side], after: draft.at(path) }, store));
  const isActive = state.some(differs) && !isAs("before");

  let obstacle = isActive ? doubt : undefined;
  const isPruned = changes.some((it) => !differs(it) && it.after && partOf(it.path) === "object" && !draft.at(it.path));
  if (isActive && (isPruned || !isAs("after"))) obstacle = "the repository has changed since";
  if (isActive && !force && draft.at(`${root}/index.lock`) && !find("index.lock")?.after) {
    obstacle ??= `git is at work in it, or has left ${root}/index.lock behind`;
  }

  const asNow = ({ path, before }: Change): Change => ({ path, before, after: draft.at(path) });
  const isSpare = (path: string) => partOf(path) !== "state";
  const spare = changes.filter((it) => isSpare(it.path) && differs(it) && isSame(draft.at(it.path), it.after));
  const wanted = isNew
    ? draft.subtree(root).flatMap((path) => (isSpare(path) ? { path } : []))
    : spare.filter(({ path, before }) => (partOf(path) === "object" ? before : !(before && path.endsWith(".lock"))));
  const guarded = isNew ? [] : changes.filter(({ path }) => context.isGuarded(path));

  const workTree = isActive && !isDeleted ? workTreeOf(root) : undefined;
  const indexes =
    workTree === undefined ? [] : [find("index")?.before, find("index")?.after, draft.at(`${root}/index`)];
  const entries = [...new Set(indexes)].map((entry) => (entry ? readIndex(store.read(entry, MAX_READ_BYTES)) : []));
  const tracked = new Set(entries.flatMap((list) => list?.map(({ path }) => childOf(workTree ?? "", path)) ?? []));
  const holdsTracked = new Set(
    [...new Set([...tracked].map(parentOf))].flatMap((path) => [path, ...foldersAbove(path)]),
  );
  const isTracked = (path: string) => tracked.has(path) || foldersAbove(path).some((above) => tracked.has(above));
  // A stash can hold files that are not tracked.
  const bindsAll = isNew || entries.includes(undefined) || find("refs/stash") !== undefined;
  const inWorkTree = (path: string) => workTree !== undefined && path !== workTree && isUnder(path, workTree);
  return {
    name: `${root}/`,
    obstacle,
    changes: [...(isActive ? state.filter(differs) : []), ...(isActive || !isNew ? wanted : [])]
      .map(asNow)
      .concat(guarded),
    needs: (path) =>
      isActive &&
      (isUnder(path, root) ? partOf(path) !== "incidental" && (isNew || !context.isGuarded(path)) : isTracked(path)),
    binds: (path) =>
      isUnder(path, root) || (!force && inWorkTree(path) && (bindsAll || isTracked(path) || holdsTracked.has(path))),
  };
}

function idsIn(path: string, bytes: Buffer | undefined): string[] {
  if (nameOf(path) === "index") return (readIndex(bytes) ?? []).map(({ id }: IndexEntry) => id);
  return bytes?.toString("latin1").match(/\b[\da-f]{40}([\da-f]{24})?\b/g) ?? [];
}
