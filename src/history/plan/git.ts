// A git repository is read as files. Running git here would run whatever a cell has put in its config.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import {
  type Change,
  childOf,
  differs,
  type Entry,
  foldersAbove,
  isSame,
  isUnder,
  nameOf,
  net,
  parentOf,
  repositoryOf,
} from "../entry.ts";
import type { ContentStore } from "../store/store.ts";
import { pathWithin } from "../watch/coverage.ts";
import type { Draft } from "./draft.ts";
import { readIndex } from "./git-index.ts";
import { MAX_READ_BYTES, namesLostObject } from "./git-objects.ts";
import { branchOf, stashOf } from "./git-refs.ts";
import type { Context, Unit, View } from "./unit.ts";

const OBJECTS = /^(modules\/.+\/)?(objects|lfs|annex\/objects)(\/|$)|^annex$/;
/** What editors and background fetches rewrite, and nobody's work depends on. */
const INCIDENTAL =
  /\.lock$|(^|\/)(refs\/(remotes|prefetch)(\/|$)|FETCH_HEAD$|COMMIT_EDITMSG$|gc\.(log|pid)$|fsmonitor|info\/refs$)/;

/** Objects never change, so one that is not needed does no harm. All else but the incidental is the `state`. */
export function partOf(path: string): "object" | "incidental" | "state" {
  const inner = path.slice((repositoryOf(path) ?? path).length + 1);
  if (OBJECTS.test(inner)) return "object";
  return INCIDENTAL.test(inner) ? "incidental" : "state";
}

/** Whether this is no object or incidental file of a repository. Every path outside one counts. */
export function isState({ path }: Pick<Change, "path">): boolean {
  return !repositoryOf(path) || partOf(path) === "state";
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
 * What taking back these changes of state relies on, beyond the changed paths: what is checked out, the packed refs, the
 * branch that an index or a `HEAD` went with, and the stash that a log of stashes ends in.
 */
export function gitPremises(root: string, changes: Change[], { at, store }: View): string[] {
  const branches = changes.flatMap(({ path, before }) => {
    const head = nameOf(path) === "HEAD" ? before : nameOf(path) === "index" ? at(`${parentOf(path)}/HEAD`) : undefined;
    return stashOf(path) ?? ((!path.includes("/refs/") && branchOf(parentOf(path), head, store)) || []);
  });
  return [`${root}/HEAD`, `${root}/packed-refs`, ...branches];
}

/**
 * Without the work that was done in linked worktrees outside the workspace: their own state, and the branches that they
 * have checked out. History does not have their files, so it must not move those.
 */
export function withoutOutsideWork(changes: Change[], view: View, workspace: string): Change[] {
  const folders = changes.flatMap(
    ({ path }) => (repositoryOf(path) && /^.*\.git\/worktrees\/[^/]+/.exec(path)?.[0]) || [],
  );
  const theirs = [...new Set(folders)].flatMap((folder) => {
    const link = linkOf(folder, view, workspace);
    if (!link || pathWithin(workspace, link) !== undefined || !existsSync(link)) return [];
    const head = changes.find(({ path }) => path === `${folder}/HEAD`)?.before;
    const branches = [head, view.at(`${folder}/HEAD`)].flatMap((entry) => branchOf(folder, entry, view.store) ?? []);
    return [folder, ...branches.flatMap((path) => [path, path.replace(".git/refs/", ".git/logs/refs/")])];
  });
  const isTheirs = (path: string) => theirs.some((each) => isUnder(path, each) || isUnder(each, path));
  return changes.filter(({ path }) => !repositoryOf(path) || !isTheirs(path));
}

/**
 * Without a repository path's changes from the first that does not follow on from the one before. Someone has used git
 * in between, and history does not know what else that changed.
 */
export function untilGaps(changes: Change[], store: View["store"]): Change[] {
  const [latest, broken] = [new Map<string, Change>(), new Set<string>()];
  return changes.filter((change) => {
    const { path, before } = change;
    const earlier = repositoryOf(path) && latest.get(path);
    if (earlier && matters({ path, before: earlier.after, after: before }, store)) broken.add(path);
    latest.set(path, change);
    return !broken.has(path);
  });
}

/**
 * The other objects of the repositories whose state these changes are about, as if they had added them too. A restore
 * can displace commits of any age, and what counts as added is kept with what is displaced.
 */
export function otherObjects(changes: Change[], entries: ReadonlyMap<string, Entry>): Change[] {
  const roots = new Set(changes.flatMap((change) => (isState(change) && repositoryOf(change.path)) || []));
  const known = new Set(changes.map(({ path }) => path));
  const isOther = (path: string) =>
    roots.has(repositoryOf(path) ?? "") && partOf(path) === "object" && !known.has(path);
  return roots.size === 0 ? [] : [...entries].flatMap(([path, after]) => (isOther(path) ? { path, after } : []));
}

/** Where the `.git` file is of the linked worktree whose state is in this folder. */
function linkOf(folder: string, { at, store }: View, workspace: string): string | undefined {
  const link = store
    ?.read(at(`${folder}/gitdir`), 4096)
    ?.toString()
    .trim();
  return link && resolve(workspace, folder, link);
}

/** `changes` are one step's to the repository at `root`. `doubt` says why some may not be that step's own. */
export function repositoryUnit(
  root: string,
  changes: Change[],
  doubt: string | undefined,
  draft: Draft,
  context: Context,
): Unit {
  const head = changes.find(({ path }) => path === `${root}/HEAD`);
  const isNew = Boolean(head?.after && !head.before);
  const isGuarded = (path: string) => !isNew && context.isGuarded(path);
  const state = changes.filter(({ path }) => partOf(path) === "state" && !isGuarded(path));
  // A branch that has moved says more than an index that has.
  const unlike = (side: "before" | "after") =>
    state.findLast(({ path, ...sides }) =>
      matters({ path, before: sides[side], after: draft.at(path) }, context.store),
    );
  const isActive = state.some(differs) && unlike("before") !== undefined;

  const wanted = [...(isActive ? state.filter(differs) : []), ...spareChanges(root, changes, isActive, draft)];
  const going = wanted.map(({ path, before }) => ({ path, before, after: draft.at(path) }));
  const later = isActive ? unlike("after") : undefined;
  const changedSince =
    later && `the repository has changed since, in ${later.path.slice(root.length + 1) || "its folder"}`;
  const isDeleted = Boolean(head?.before && !head.after);
  const workTree = isActive && !isDeleted ? workTreeFiles(root, changes, isNew, draft, context) : undefined;
  return {
    name: `${root}/`,
    obstacle: isActive ? (changedSince ?? doubt ?? obstacleTo(root, going, draft, context)) : undefined,
    changes: [...going, ...changes.filter(({ path }) => isGuarded(path))],
    needs: (path) =>
      isActive &&
      (isUnder(path, root) ? partOf(path) !== "incidental" && !isGuarded(path) : workTree?.isNeeded(path) === true),
    binds: (path) => isUnder(path, root) || workTree?.isBound(path) === true,
    added: isActive
      ? changes.filter(({ path, before }) => partOf(path) === "object" && !before).map(({ path }) => path)
      : [],
  };
}

/** Deleted objects come back, and added ones stay, unless the repository or submodule that has them goes. */
function spareChanges(root: string, changes: Change[], isActive: boolean, draft: Draft): Change[] {
  const isSpare = (path: string) => partOf(path) !== "state";
  const made = new Set(changes.filter(({ before, after }) => after && !before).map(({ path }) => path));
  const heads = isActive ? [...made].filter((path) => nameOf(path) === "HEAD").map(parentOf) : [];
  const gone = heads.filter((folder) => folder === root || made.has(folder)).flatMap((folder) => draft.subtree(folder));
  const unchanged = changes.filter((it) => isSpare(it.path) && differs(it) && isSame(draft.at(it.path), it.after));
  // A lock that came back would stop every git command.
  const back = unchanged.filter(({ path, before }) =>
    partOf(path) === "object" ? before : !(before && path.endsWith(".lock")),
  );
  return net([...back, ...gone.filter(isSpare).map((path) => ({ path }))]);
}

function obstacleTo(
  root: string,
  going: Change[],
  draft: Draft,
  { store, force, sharedObstacle }: Context,
): string | undefined {
  const shared = root === ".git" ? sharedObstacle?.(going) : undefined;
  if (shared) return shared;
  const edits = new Map(going.map(({ path, before }) => [path, before]));
  const lock = `${root}/index.lock`;
  if (!force && draft.at(lock) && !edits.has(lock)) return `git is at work in it, or has left ${lock} behind`;

  for (const linked of draft.children(`${root}/worktrees`)) {
    const branch = branchOf(linked, draft.at(`${linked}/HEAD`), store) ?? "";
    const goesAlong = ["HEAD", "index", "logs/HEAD"].some((name) => edits.has(`${linked}/${name}`));
    if (edits.has(branch) && !goesAlong)
      return `the worktree ${nameOf(linked)} has ${branch.slice(root.length + 1)} checked out`;
  }

  const at = (path: string) => (edits.has(path) ? edits.get(path) : draft.at(path));
  const packs = [...edits.keys()].filter((path) => path.endsWith(".idx"));
  const children = (folder: string) =>
    [...draft.children(folder), ...packs.filter((path) => parentOf(path) === folder)].filter(at);
  // A repository that comes back with its objects is as sound as it was.
  const isSuspect = (change: Change) => partOf(change.path) === "state" && draft.at(`${root}/HEAD`);
  const isPruned = going.some((change) => isSuspect(change) && namesLostObject(change, { at, children }, store));
  return isPruned ? "objects that it would need have been pruned since" : undefined;
}

/** The files that go with these changes: tracked ones in the work tree, and all in a linked one that the changes are about. */
function workTreeFiles(root: string, changes: Change[], isNew: boolean, draft: Draft, context: Context) {
  const { store, force, workspace } = context;
  const workTree = workTreeOf(root);
  const index = changes.find(({ path }) => path === `${root}/index`);
  const versions = new Set(workTree === undefined ? [] : [index?.before, index?.after, draft.at(`${root}/index`)]);
  const lists = [...versions].map((entry) => (entry ? readIndex(store.read(entry, MAX_READ_BYTES)) : []));
  const tracked = new Set(lists.flatMap((list) => list?.map(({ path }) => childOf(workTree ?? "", path)) ?? []));
  const folders = new Set([...new Set([...tracked].map(parentOf))].flatMap((path) => [path, ...foldersAbove(path)]));
  const linked = draft.children(`${root}/worktrees`).flatMap((folder) => {
    const link = linkOf(folder, { at: (path) => draft.at(path), store }, workspace);
    const path = link && changes.some((it) => isUnder(it.path, folder)) && pathWithin(workspace, link);
    return path ? parentOf(path) : [];
  });
  // A stash can hold files that are not tracked.
  const bindsAll = isNew || lists.includes(undefined) || changes.some(({ path }) => path === `${root}/refs/stash`);
  const isTracked = (path: string) => tracked.has(path) || foldersAbove(path).some((above) => tracked.has(above));
  const isInMain = (path: string) => workTree !== undefined && path !== workTree && isUnder(path, workTree);
  const isLinked = (path: string) => linked.some((folder) => isUnder(path, folder));
  const isBound = (path: string) =>
    isLinked(path) || (!force && isInMain(path) && (bindsAll || isTracked(path) || folders.has(path)));
  return {
    isNeeded: (path: string) => isTracked(path) || (isLinked(path) && draft.at(path)?.kind === "file"),
    isBound,
  };
}
