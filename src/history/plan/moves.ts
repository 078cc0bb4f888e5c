import {
  byPath,
  type Change,
  differs,
  type Entry,
  foldersAbove,
  identityOf,
  isFolder,
  isSame,
  isUnder,
  repositoryOf,
} from "../entry.ts";
import { hasHeader } from "./databases.ts";
import type { Draft } from "./draft.ts";
import { isEditOf, MAX_MERGED_BYTES } from "./merge.ts";
import { type Context, inUse } from "./unit.ts";

/** A step renamed `from` to `to`. */
interface Move {
  from: string;
  to: string;
}

/**
 * Renames back what a step renamed, with all that it now holds. Gives the step's other changes, under the names that
 * their paths then have, and why those that are `stuck` stay where they are.
 */
export function moveBack(changes: Change[], draft: Draft, context: Context, isBound: (path: string) => boolean) {
  const rest = new Map(changes.map((change) => [change.path, { ...change }]));
  const stuck = new Map<string, string>();
  const tried = new Set<Entry | undefined>();

  for (let moves = findMoves(); moves.length > 0; moves = findMoves()) {
    const waiting = new Map(moves.map((move) => [move.to, move]));
    const count = waiting.size;
    for (const first of moves) {
      // In a chain such as `mv b c; mv a b`, each must leave before the next can return.
      const chain = new Set<Move>();
      for (let move = waiting.get(first.to); move && !chain.has(move); move = waiting.get(move.from)) chain.add(move);
      for (const move of [...chain].reverse()) {
        if (draft.subtree(move.from).some((path) => waiting.has(path))) break;
        waiting.delete(move.to);
        tried.add(rest.get(move.to)?.after);
        attempt(move);
      }
    }
    // Those of a circle, or a folder that was moved into its own name, go back piece by piece.
    if (waiting.size === count) for (const { to } of moves) tried.add(rest.get(to)?.after);
  }
  return { rest: [...rest.values()], stuck };

  /** The outermost ones that have not been tried. */
  function findMoves(): Move[] {
    const sources = new Map<string, string>();
    for (const { path, before } of rest.values()) if (before && !stuck.has(path)) sources.set(keyOf(before), path);
    const moves: Move[] = [];
    const folders = new Set<string>();
    const isInner = (path: string) => folders.size > 0 && foldersAbove(path).some((above) => folders.has(above));
    for (const { path: to, after } of [...rest.values()].sort(byPath)) {
      const from = after && after.kind !== "link" && !tried.has(after) && !stuck.has(to) && sources.get(keyOf(after));
      if (!from || from === to || repositoryOf(from) || repositoryOf(to) || isInner(to) || !isMove(from, to)) continue;
      moves.push({ from, to });
      if (isFolder(after)) folders.add(from).add(to);
    }
    return moves.filter(({ from, to }) => !isInner(from) && !isInner(to));
  }

  /** Inode numbers are used again, so a new folder can have that of a deleted one. */
  function isMove(from: string, to: string): boolean {
    const [source, after, now] = [rest.get(from), rest.get(to)?.after, draft.at(to)];
    if (!source?.before || !after || now?.kind !== after.kind) return false;
    if (source.after && keyOf(source.after) === keyOf(after)) return false; // It is a hard link.
    if (!isFolder(source.before) || !isFolder(after)) {
      const read = (entry: Entry) => context.store.read(entry, MAX_MERGED_BYTES);
      return isSame(now, after) || isEditOf(read(after), read(now));
    }
    if (after.inode === undefined) return false;
    if (after.bornMs && after.bornMs === source.before.bornMs) return true;
    return draft.subtree(to).some((path) => {
      const [was, is] = [rest.get(from + path.slice(to.length))?.before, rest.get(path)?.after];
      return was && is && was.kind !== "folder" && was.kind !== "link" && keyOf(was) === keyOf(is) && isSame(was, is);
    });
  }

  function attempt({ from, to }: Move): void {
    if (isUnder(from, to) || isUnder(to, from)) return;
    const isBelow = (path: string) => isUnder(path, from) || isUnder(path, to);
    const isWhole = isFolder(draft.at(to));
    const touched = isWhole ? [...rest.keys()].filter(isBelow) : [from, to];
    if ([from, to].some((path) => isBound(path) || context.isGuarded(path))) return;
    const reason = obstacle(from, to);
    if (reason) {
      for (const path of touched) stuck.set(path, `${from} was renamed to ${to}, and cannot go back: ${reason}`);
      return;
    }

    for (const path of foldersAbove(from).reverse())
      if (path && !draft.at(path)) draft.set(path, rest.get(path)?.before);
    for (const path of draft.subtree(from)) draft.set(path, undefined);
    const original = rest.get(from)?.before;
    const isAlike = original?.kind === draft.at(to)?.kind;
    draft.rename(to, from, isAlike ? undefined : original);

    const afters = touched.filter((path) => isUnder(path, to)).map((path) => [path, rest.get(path)?.after] as const);
    for (const path of touched) Object.assign(rest.get(path) ?? {}, { after: undefined });
    for (const [path, after] of afters) {
      const back = from + path.slice(to.length);
      if (after) rest.set(back, { path: back, before: rest.get(back)?.before, after });
    }
    for (const path of isWhole ? touched : []) {
      const change = rest.get(path) as Change;
      if (!differs(change) || (!isAlike && (isUnder(path, from) || !change.before))) rest.delete(path);
    }
    if (!isAlike) for (const path of [...rest.keys()]) if (isUnder(path, from)) rest.delete(path);
  }

  function obstacle(from: string, to: string): string | undefined {
    for (const entry of draft.subtree(to).map((path) => draft.at(path))) {
      const holder = context.holderOf(entry);
      if (holder && hasHeader(entry, context.store)) return `it is or holds a database, and ${inUse(holder)}`;
    }
    const canReturn = (path: string) => (draft.at(path) ?? rest.get(path)?.before)?.kind === "folder";
    if (!foldersAbove(from).every((path) => !path || canReturn(path))) return "its folder is no longer there";
    for (const path of draft.subtree(from)) {
      const [now, change] = [draft.at(path), rest.get(path)];
      const isSteps = change && (isSame(now, change.after) || (context.force && !repositoryOf(path)));
      if (!isSteps || now?.kind === "opaque" || (isFolder(now) && draft.holdsMore(path)))
        return `${path} is in the way`;
      const reason = context.protects(now);
      if (reason) return `${path} is in the way, and ${reason}`;
    }
    return undefined;
  }
}

function keyOf(entry: Entry): string {
  if (entry.kind === "link") return "";
  return entry.kind === "file" ? identityOf(entry) : String(entry.inode);
}
