import { type Change, differs, type Entry, foldersAbove, isFolder, repositoryOf, shareDigests } from "../entry.ts";
import { databaseFinder, databasePremises, isScratch } from "./databases.ts";
import { gitPremises, matters, partOf, withoutOutsideWork } from "./git.ts";
import type { View } from "./unit.ts";

export interface UnitId {
  root: string;
  kind: "repository" | "database";
}

/** Tells which repository or database a path is part of, in the view or on either side of these changes. */
export function unitFinder(changes: Change[], view: View): (path: string) => UnitId | undefined {
  const sides = new Map<string, (Entry | undefined)[]>();
  for (const { path, before, after } of changes)
    sides.set(path, [sides.get(path)?.[0] ?? before, after ?? sides.get(path)?.[1]]);
  const versionsOf = (path: string) => [view.at(path), ...(sides.get(path) ?? [])].filter((it) => it !== undefined);
  const databaseOf = databaseFinder(versionsOf, view.store);
  return (path) => {
    const repository = repositoryOf(path) ?? (path.endsWith(".git") && versionsOf(path).some(isFolder) && path);
    if (repository) return { root: repository, kind: "repository" };
    const database = databaseOf(path);
    return database === undefined ? undefined : { root: database, kind: "database" };
  };
}

/** The changes to each repository and database, and the rest. */
export function byUnit(changes: Change[], view: View): { units: (UnitId & { changes: Change[] })[]; rest: Change[] } {
  const unitOf = unitFinder(changes, view);
  const units = new Map<string, UnitId & { changes: Change[] }>();
  const rest: Change[] = [];
  for (const change of changes) {
    const id = unitOf(change.path);
    if (id && !units.has(id.root)) units.set(id.root, { ...id, changes: [] });
    (units.get(id?.root ?? "")?.changes ?? rest).push(change);
  }
  return { units: [...units.values()], rest };
}

/** Without what came and went, was written again with the same contents, or is rewritten by any reader. */
export function significant(changes: Change[], view: View): Change[] {
  const unitOf = unitFinder(changes, view);
  const isReplaced = ({ before, after }: Change) =>
    isFolder(before) && isFolder(after) && (before.inode !== after.inode || before.bornMs !== after.bornMs);
  // The files of two folders of one name can be alike, and renaming the folders back must know of both.
  const replaced = new Set(changes.filter(isReplaced).map(({ path }) => path));
  return changes.filter((change) => {
    if (isScratch(change) && unitOf(change.path)?.kind === "database") return false;
    if (matters(change, view.store)) return true;
    const inReplaced =
      replaced.size > 0 && [change.path, ...foldersAbove(change.path)].some((path) => replaced.has(path));
    return inReplaced && change.after !== undefined;
  });
}

/**
 * The unchanged paths of the repositories and databases that these changes touch, each as a change to itself. Taking
 * the changes back is safe only while those are still as they were.
 */
export function premisesOf(changes: Change[], entries: ReadonlyMap<string, Entry>, store: View["store"]): Change[] {
  const view = { at: (path: string) => entries.get(path), store };
  const changed = new Set(changes.map(({ path }) => path));
  const paths = byUnit(changes.filter(differs), view).units.flatMap(({ root, kind, changes: own }) => {
    if (kind === "database") return entries.get(root)?.kind === "folder" ? [] : databasePremises(root);
    return own.some(({ path }) => partOf(path) === "state") ? gitPremises(root, own, view) : [];
  });
  return [...new Set(paths)].flatMap((path) =>
    changed.has(path) ? [] : { path, before: view.at(path), after: view.at(path) },
  );
}

/** A step's changes as they are kept: those that matter, and then their premises. `entries` is the workspace after them. */
export function completed(
  all: Change[],
  entries: ReadonlyMap<string, Entry>,
  store: View["store"],
  workspace: string,
): Change[] {
  if (all.length === 0) return all;
  shareDigests(all);
  const view = { at: (path: string) => entries.get(path), store };
  const changes = withoutOutsideWork(significant(all, view), view, workspace);
  return store ? [...changes, ...premisesOf(changes, entries, store)] : changes;
}
