import { byPath, type Change, type Entry, foldersAbove, isFolder, isSame, keysOf, repositoryOf } from "../entry.ts";
import { logsOf } from "./databases.ts";
import type { Draft } from "./draft.ts";
import { isEditOf, MAX_MERGED_BYTES, mergeEntries } from "./merge.ts";
import type { Context } from "./unit.ts";

/** How many deleted files a new one is compared with. */
const MAX_COMPARED = 200;

/** A step renamed `from` to `to`. */
export interface Move {
  from: string;
  to: string;
}

/** The outermost renames among a step's changes, by the paths they lead to, but for those that are `settled`. */
export function findMoves(
  changes: ReadonlyMap<string, Change>,
  draft: Draft,
  { store }: Context,
  isSettled: (change: Change) => boolean,
): Move[] {
  const read = (entry?: Entry) => store.read(entry, MAX_MERGED_BYTES);
  const open = [...changes.values()].filter((change) => !repositoryOf(change.path)).sort(byPath);
  const sources = new Map(open.flatMap(({ path, before }) => keysOf(path, before).map((key) => [key, path] as const)));
  const deleted = open.filter(({ before, after }) => before?.kind === "file" && !after).slice(0, MAX_COMPARED);

  /** Inode numbers are used again, so a new folder can have that of a deleted one. */
  function isMove(from: string, { path: to, after }: Change): boolean {
    const [{ before, after: remains } = {} as Change, now] = [changes.get(from), draft.at(to)];
    if (from === to || !before || !after || now?.kind !== after.kind) return false;
    if (keysOf(from, remains)[0] === keysOf(to, after)[0]) return false; // It is a hard link.
    // A database must not be parted from its log, or meet another's.
    if (now.kind === "file" && [from, to].flatMap(logsOf).some((log) => draft.at(log))) return false;
    if (!isFolder(before) || !isFolder(after)) return isSame(now, after) || isEditOf(read(after), read(now));
    if ((after.kind === "opaque" && isSame(before, after)) || (after.bornMs && after.bornMs === before.bornMs))
      return true;
    return draft.subtree(to).some((path) => {
      const [was, is] = [changes.get(from + path.slice(to.length))?.before, changes.get(path)?.after];
      return is?.kind !== "folder" && isSame(was, is) && keysOf(path, is).some((key) => key === keysOf(path, was)[0]);
    });
  }

  /** A file that was also edited is known only by its lines. That matters if a later edit would otherwise keep it. */
  function editedSource({ path, before, after }: Change): string | undefined {
    const now = draft.at(path);
    if (before || after?.kind !== "file" || now?.kind !== "file" || isSame(now, after)) return undefined;
    const isSource = ({ before: old }: Change) =>
      isEditOf(read(old), read(after)) && isEditOf(read(after), read(old)) && mergeEntries(old, after, now, store);
    return deleted.find((change) => !sourcesUsed.has(change.path) && isSource(change))?.path;
  }

  const moves: Move[] = [];
  const [folders, sourcesUsed] = [new Set<string>(), new Set<string>()];
  const isInner = (path: string) => folders.size > 0 && foldersAbove(path).some((above) => folders.has(above));
  for (const change of open) {
    if (isSettled(change) || isInner(change.path)) continue;
    const known = keysOf(change.path, change.after).map((key) => sources.get(key));
    const from = known.find((path) => path !== undefined && isMove(path, change)) ?? editedSource(change);
    if (from === undefined || sourcesUsed.has(from)) continue;
    moves.push({ from, to: change.path });
    sourcesUsed.add(from);
    if (isFolder(change.after)) folders.add(from).add(change.path);
  }
  const isInOther = (path: string, own: string) =>
    foldersAbove(path).some((above) => above !== own && folders.has(above));
  return moves.filter(({ from, to }) => !isInOther(from, to) && !isInOther(to, from));
}
