import type { Undo } from "../core/undo.ts";
import { type Change, differs, type Entry, isSame, listed, repositoryOf } from "./entry.ts";
import { keptNotice, leftNotices, list } from "./notices.ts";
import { matters, partOf } from "./plan/git.ts";
import { significant, unitFinder } from "./plan/units.ts";
import { isOwn, type PutBack } from "./put-back.ts";
import { type RewriteOptions, rewrite } from "./rewrite.ts";
import type { Pending, Step } from "./timeline.ts";
import type { ChangeLog } from "./watch/change-log.ts";
import { Stall } from "./watch/stall.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

/**
 * Brings the files along while a resumed cell does again what it had done. A call that the record answers does not
 * write its files again, so they return here. And the cell shows what was its own: what it does not touch was someone
 * else's, and returns too.
 */
export class CatchUp {
  readonly #index: WorkspaceIndex;
  readonly #log: ChangeLog;
  readonly #options: () => RewriteOptions;
  readonly #returned = new Set<string>();
  /** What the earlier attempt had left in the files that the cell has now written itself. */
  readonly #remade = new Map<string, Entry | undefined>();
  readonly #left: Undo["left"] = [];
  /** Those that returned before the cell had come to their call. */
  readonly #early: string[] = [];
  readonly #stall: Stall;
  #pending: Pending[];

  constructor(
    index: WorkspaceIndex,
    log: ChangeLog,
    { pending = [], busyMs = 0 }: Pick<Step, "pending" | "busyMs">,
    options: () => RewriteOptions,
  ) {
    this.#stall = new Stall(busyMs);
    this.#index = index;
    this.#log = log;
    this.#options = options;
    this.#pending = pending.toSorted((a, b) => a.due - b.due);
  }

  isDue(call: number): boolean {
    return (this.#pending[0]?.due ?? Number.POSITIVE_INFINITY) <= call;
  }

  /** Whether the cell seems to wait for a file that was put back, such as one that a person had made for it. */
  isStalled(call: number, busyMs: number): boolean {
    const isOwed = this.#pending.some((each) => each.due <= call && isOwn(each));
    return isOwed && this.#stall.isStalled(busyMs, this.#log.worker?.interpreter);
  }

  async returnEarly(call: number): Promise<void> {
    const before = new Set(this.#returned);
    await this.#return(this.#pending.filter((each) => each.due <= call && isOwn(each)));
    for (const path of this.#returned) if (!before.has(path)) this.#early.push(path);
  }

  /**
   * Returns what is due by this call. If the cell was `cutShort`, it has not shown whose a file is. A path that is no
   * longer as `known` says keeps its later change.
   */
  async reach(call: number, cutShort = false, known?: ReadonlyMap<string, Entry>): Promise<void> {
    await this.#return(
      this.#pending.filter(({ due }) => due <= call),
      cutShort,
      known,
    );
  }

  /** What the cell's result must say of it all. */
  notices({ changes, left, unsure }: PutBack, id: number): string[] {
    const putBack = listed(changes).map(({ path }) => path);
    const isTouched = this.#touched([]);
    const repeated = [...unsure, ...this.#early].filter((path) => isTouched(path.replace(/\/$/, "")));
    const remade = [...this.#remade].flatMap(([path, entry]) => (entry?.kind === "file" ? path : []));
    return [
      putBack.length > 0 && `What changed in the cell's earlier attempt was taken back first: ${list(putBack)}.`,
      this.#returned.size > 0 &&
        `The cell did not change these, so they are as they were before the resume: ${list([...this.#returned])}.`,
      remade.length > 0 &&
        `These are now otherwise than the earlier attempt left them: ${list(remade)}. ${keptNotice(id)}`,
      repeated.length > 0 &&
        `These were not as the cell first found them when it came to them, so it may have changed them twice: ${list(repeated)}.`,
      ...leftNotices(left, "These were not put back before the cell ran again"),
      ...leftNotices(this.#left, "These were put back and could not return").map(
        (notice) => `${notice} ${keptNotice(id)}`,
      ),
    ].filter((notice) => typeof notice === "string");
  }

  async #return(
    due: Pending[],
    cutShort = false,
    known: ReadonlyMap<string, Entry> = this.#index.tree.entries,
  ): Promise<void> {
    if (due.length === 0) return;
    const [index, taken] = [this.#index, new Set(due)];
    this.#pending = this.#pending.filter((each) => !taken.has(each));
    await index.settle(due.map(({ path }) => path));

    const isTouched = this.#touched(due);
    const wanted = new Map<string, Pending>();
    for (const each of due) {
      if (!isOwn(each) || !isTouched(each.path)) wanted.set(each.path, each);
      else if (!isSame(each.entry, known.get(each.path)) && !repositoryOf(each.path))
        this.#remade.set(each.path, each.entry);
    }
    const changes = [...wanted.values()].map(({ path, entry }) => ({ path, before: entry, after: known.get(path) }));
    const as = (change: Change): Change => {
      const pending = wanted.get(change.path);
      const keepsAuthor = pending && (cutShort || !isOwn(pending));
      return { ...change, by: keepsAuthor ? pending.by : "other", call: keepsAuthor ? pending.call : this.#log.call };
    };
    const options = { ...this.#options(), onBehalf: { log: this.#log, as } };
    const done = await rewrite(index, [changes.filter(differs)], options).catch((error: Error) => {
      return { changes: [], left: listed(changes).map(({ path }) => ({ path, reason: error.message })) };
    });
    const someoneElses = done.changes.filter(({ path }) => isOwn(wanted.get(path) ?? { by: "other" }));
    for (const { path } of cutShort ? [] : listed(someoneElses)) this.#returned.add(path);
    this.#left.push(...done.left);
  }

  /** Tells whether the cell has changed a path, or the database or repository that it is part of. */
  #touched(due: Pending[]): (path: string) => boolean {
    const { tree, store } = this.#index;
    const view = { at: (path: string) => tree.entries.get(path), store };
    const own = this.#log.changes.filter((change) => isOwn(change) && !isSecondLook(change));
    const unitOf = unitFinder([...own, ...due.map(({ path, entry }) => ({ path, before: entry }))], view);
    const isState = (change: Change) =>
      !repositoryOf(change.path) || (partOf(change.path) === "state" && matters(change, store));
    const roots = new Set(significant(own, view).flatMap((it) => (isState(it) && unitOf(it.path)?.root) || []));
    const paths = new Set(own.map(({ path }) => path));
    return (path) => {
      const root = unitOf(path)?.root;
      return root === undefined ? paths.has(path) : roots.has(root);
    };
  }
}

/** A file that had only just been written is read again in case it changed within one tick of the clock. */
function isSecondLook({ before, after }: Change): boolean {
  return before?.kind === "file" && after?.kind === "file" && before.ctimeMs === after.ctimeMs && isSame(before, after);
}
