import {
  type Change,
  differs,
  type Entry,
  foldersAbove,
  isFolder,
  isSame,
  isUnder,
  nameOf,
  repositoryOf,
} from "../entry.ts";
import { hasHeader } from "./databases.ts";
import type { Draft } from "./draft.ts";
import { findMoves, type Move } from "./find-moves.ts";
import { type Context, inUse } from "./unit.ts";

export interface MovedBack {
  draft: Draft;
  /** The step's other changes, under the names that their paths now have. */
  rest: Change[];
  /** Why those that could not be renamed back stay where they are. */
  stuck: Map<string, string>;
  /** The files that were edited or removed since, which their rename carries along. */
  edited: string[];
}

/** Renames back what a step renamed, with all that it now holds, in a fork of the draft. */
export function moveBack(
  changes: Change[],
  start: Draft,
  context: Context,
  isBound: (path: string) => boolean,
): MovedBack {
  const mover = new Mover(changes, start.fork(), context, isBound);
  // What has stepped out of the way must not be left under its temporary name.
  return mover.run(true) ?? (new Mover(changes, start.fork(), context, isBound).run(false) as MovedBack);
}

class Mover {
  readonly #rest: Map<string, Change>;
  readonly #draft: Draft;
  readonly #context: Context;
  readonly #isBound: (path: string) => boolean;
  readonly #stuck = new Map<string, string>();
  readonly #tried = new Set<Entry | undefined>();
  readonly #edited: string[] = [];
  readonly #temporary: string[] = [];

  constructor(changes: Change[], draft: Draft, context: Context, isBound: (path: string) => boolean) {
    this.#rest = new Map(changes.map((change) => [change.path, { ...change }]));
    this.#draft = draft;
    this.#context = context;
    this.#isBound = (path) => isBound(path) || context.isGuarded(path);
  }

  /** In a swap, or a move of a folder into its own name, one must first step out of the way, if it `mayStepOut`. */
  run(mayStepOut: boolean): MovedBack | undefined {
    const [draft, rest] = [this.#draft, this.#rest];
    const isSettled = ({ path, after }: Change) => this.#tried.has(after) || this.#stuck.has(path);
    for (;;) {
      const moves = findMoves(rest, draft, this.#context, isSettled);
      const blocked = this.#inOrder(moves);
      if (moves.length === 0) break;
      if (blocked.length < moves.length) continue;
      const { to } = blocked[0] as Move;
      if (mayStepOut && !this.#temporary.includes(to) && !this.#isBound(to) && !this.#heldDatabase(to)) {
        const temporary = `${nameOf(to).slice(0, 50)}.cellhost-${this.#temporary.length}`;
        if (draft.at(temporary)) return undefined;
        this.#temporary.push(temporary);
        this.#rename(to, temporary);
      } else this.#tried.add(rest.get(to)?.after);
    }
    return this.#temporary.some((path) => draft.at(path))
      ? undefined
      : { draft, rest: [...rest.values()], stuck: this.#stuck, edited: this.#edited };
  }

  /** In a chain such as `mv b c; mv a b`, each must leave before the next can return. Gives those that are still blocked. */
  #inOrder(moves: Move[]): Move[] {
    const waiting = new Map(moves.map((move) => [move.to, move]));
    const isBlocked = ({ from }: Move) =>
      [...foldersAbove(from), ...this.#draft.subtree(from)].some((path) => waiting.has(path));
    for (const first of moves) {
      const chain = new Set<Move>();
      for (let move = waiting.get(first.to); move && !chain.has(move); move = waiting.get(move.from)) chain.add(move);
      for (const move of [...chain].reverse()) {
        if (isBlocked(move)) break;
        waiting.delete(move.to);
        this.#tried.add(this.#rest.get(move.to)?.after);
        this.#attempt(move);
      }
    }
    return [...waiting.values()];
  }

  #attempt({ from, to }: Move): void {
    const [draft, rest] = [this.#draft, this.#rest];
    // What stays under the old name is not the file that was renamed, of which this is the only copy.
    if (this.#isBound(from) && draft.at(from)?.kind === "file" && !this.#isBound(to))
      this.#stuck.set(to, `${from} was renamed to ${to}, and cannot go back: ${from} is in the way`);
    if (this.#isBound(from) || this.#isBound(to)) return;
    const missing = foldersAbove(from).filter((path) => path && draft.at(path)?.kind !== "folder");
    const occupants = [...missing.filter((path) => draft.at(path)), ...draft.subtree(from)];
    const reason = missing.some((path) => rest.get(path)?.before?.kind !== "folder")
      ? "its folder is no longer there"
      : (this.#heldDatabase(to) ?? occupants.map((path) => this.#inTheWay(path)).find(Boolean));
    if (reason) {
      for (const path of this.#touchedBy(from, to))
        this.#stuck.set(path, `${from} was renamed to ${to}, and cannot go back: ${reason}`);
      return;
    }
    for (const path of occupants) draft.set(path, undefined);
    for (const path of missing) draft.set(path, rest.get(path)?.before);
    this.#rename(to, from);
  }

  /** Renames in the draft, and gives the changes below the one name to the other. */
  #rename(source: string, target: string): void {
    const [draft, rest] = [this.#draft, this.#rest];
    const touched = this.#touchedBy(source, target);
    const original = rest.get(target)?.before;
    // One name is left out and the other is not, so history knows what only one of them holds.
    const as = original && original.kind !== draft.at(source)?.kind ? original : undefined;
    const isWhole = isFolder(draft.at(source));
    draft.rename(source, target, as);

    const afters = touched
      .filter((path) => isUnder(path, source))
      .map((path) => [path, rest.get(path)?.after] as const);
    for (const path of touched) Object.assign(rest.get(path) ?? {}, { after: undefined, moved: undefined });
    for (const [path, after] of as ? [] : afters) {
      const renamed = target + path.slice(source.length);
      const before = rest.get(renamed)?.before;
      if (after) rest.set(renamed, { path: renamed, before, after });
      const isEdited = after && !isFolder(after) && isSame(before, after) && !isSame(draft.at(renamed), after);
      if (isEdited && !repositoryOf(renamed)) this.#edited.push(renamed);
    }
    for (const path of isWhole ? touched : []) {
      if (!differs(rest.get(path) ?? { path }) || (as && isUnder(path, target))) rest.delete(path);
    }
  }

  #touchedBy(first: string, second: string): string[] {
    if (![first, second].some((path) => isFolder(this.#draft.at(path)))) return [first, second];
    return [...this.#rest.keys()].filter((path) => isUnder(path, first) || isUnder(path, second));
  }

  #heldDatabase(path: string): string | undefined {
    for (const entry of this.#draft.subtree(path).map((each) => this.#draft.at(each))) {
      const holder = this.#context.holderOf(entry);
      if (holder && hasHeader(entry, this.#context.store)) return `it is or holds a database, and ${inUse(holder)}`;
    }
    return undefined;
  }

  /** Only what the step itself left there can make way. */
  #inTheWay(path: string): string | undefined {
    const [now, change] = [this.#draft.at(path), this.#rest.get(path)];
    const isSteps = change && (isSame(now, change.after) || (this.#context.force && !repositoryOf(path)));
    if (!isSteps || now?.kind === "opaque" || (isFolder(now) && this.#draft.holdsMore(path)))
      return `${path} is in the way`;
    const reason = this.#context.protects(now);
    return reason && `${path} is in the way, and ${reason}`;
  }
}
