import { extname } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import {
  type Change,
  differs,
  type Entry,
  foldersAbove,
  isFolder,
  isSame,
  isUnder,
  listed,
  net,
  repositoryOf,
} from "./entry.ts";
import { byReason } from "./notices.ts";
import { isOwn, type Pending } from "./pending.ts";
import { isState, matters, partOf } from "./plan/git.ts";
import { findHolders } from "./plan/open-files.ts";
import { significant, unitFinder } from "./plan/units.ts";
import type { PutBack } from "./put-back.ts";
import { ResumeReport } from "./resume-report.ts";
import { type RewriteOptions, rewrite } from "./rewrite.ts";
import { ALL_CALLS, type Step } from "./steps.ts";
import { isOthers } from "./turns.ts";
import type { ChangeLog } from "./watch/change-log.ts";
import { Stall } from "./watch/stall.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

/** Work that a cell does beside its last call has caught up once files and calls have been quiet for this long. */
const QUIET = { ms: 150, rounds: 100 };

export interface CatchUpParts {
  index: WorkspaceIndex;
  log: ChangeLog;
  /** The cell's number, under which what is displaced is kept. */
  id: number;
  options(): RewriteOptions;
  /** Hears that all which was due by this call has returned. */
  onReached?(call: number): void;
  /** Hears what must be said so far, in case this attempt never gives a result. */
  onNotices(notices: string[]): void;
}

/** How far the cell has shown that it did the same as before. */
type Progress = "same" | "different" | "cutShort";

/**
 * Brings the files along while a resumed cell does again what it had done. A call that the record answers does not
 * write its files again, so they return here. And the cell shows what was its own: what it does not touch was someone
 * else's, and returns too.
 */
export class CatchUp {
  /** What there was to say when files last returned. */
  said: string[] = [];
  readonly changedInPause: string[];
  readonly #parts: CatchUpParts;
  /** The call at whose gate the earlier attempt stopped. */
  readonly #gate: number;
  readonly #isEnded: (calls: number) => boolean;
  readonly #stall: Stall;
  readonly #isDisturbed: boolean;
  readonly #report = new ResumeReport();
  /** The paths that returned ahead of their calls. */
  readonly #early: string[] = [];
  /** What the earlier attempt had in each path, as far as the cell has come. */
  readonly #expected = new Map<string, Entry | undefined>();
  readonly #putBack: Set<string>;
  readonly #dropped = new Set<string>();
  #pending: Pending[];
  /** What the cell had changed when it caught up. */
  #before?: Change[];

  constructor(
    parts: CatchUpParts,
    earlier: Pick<Step, "pending" | "busyMs" | "catchUp" | "gated">,
    { changes: putBack = [], visible = [], isDisturbed = false }: Partial<PutBack> = {},
  ) {
    const { pending = [], busyMs = 0, catchUp = ALL_CALLS, gated } = earlier;
    this.#parts = parts;
    this.changedInPause = visible;
    this.#isDisturbed = isDisturbed;
    this.#gate = gated ? catchUp : ALL_CALLS;
    this.#isEnded = (calls) => !gated && calls + 1 === catchUp;
    this.#stall = new Stall(busyMs);
    this.#putBack = new Set(putBack.map(({ path }) => path.replace(/-wal$/, "")));
    this.#pending = pending.toSorted((a, b) => a.due - b.due);
    for (const { path } of [...putBack, ...pending]) this.#expected.set(path, parts.index.tree.entries.get(path));
  }

  /** Whether the cell has yet to come as far as its earlier attempt. */
  get isBehind(): boolean {
    return this.#pending.length > 0;
  }

  /** The files that came out otherwise this time, if what others changed may be the cause. */
  get otherwise(): string[] {
    const { remade, met } = this.#report;
    return this.#isDisturbed ? [...remade, ...met] : [];
  }

  /** Whether anything returns before this call is made. */
  isDue(call: number): boolean {
    return (this.#pending[0]?.due ?? Number.POSITIVE_INFINITY) <= Math.min(call, this.#gate - 1);
  }

  /** Returns it. Like `atNewCall`, this throws if the cell must not go on, because its files are not as they were. */
  pass(call: number): Promise<void> {
    return this.#reach(Math.min(call, this.#gate - 1), "same");
  }

  /** The cell has made a call that the record does not answer. It `isRecorded` if the earlier attempt made it too. */
  async atNewCall(isRecorded: boolean, calls: () => number): Promise<void> {
    if (calls() < this.#gate || this.#before) return;
    const { index, log } = this.#parts;
    const wasBusy = this.#pending.some(({ by, call }) => (by === "tool" || by === "waiting") && call === this.#gate);
    for (let [round, seen] = [0, ""]; wasBusy && round < QUIET.rounds; round++) {
      await index.tree.refresh();
      if (seen === `${calls()} ${log.added}`) break;
      seen = `${calls()} ${log.added}`;
      await delay(QUIET.ms);
    }
    this.#before = log.changes.map((change) => ({ ...change }));
    await this.#reach(ALL_CALLS, isRecorded ? "same" : "different");
  }

  /** The attempt is over, having made this many calls. A path that is no longer as `known` says keeps its later change. */
  async end(calls: number, hasFinished: boolean, known?: ReadonlyMap<string, Entry>): Promise<void> {
    const progress = hasFinished ? (this.#isEnded(calls) ? "same" : "different") : "cutShort";
    await this.#reach(ALL_CALLS, progress, known).catch(() => {}); // The notices say it.
  }

  /** Whether the cell seems to wait for a file that was put back, such as one that a person had made for it. */
  isStalled(call: number, busyMs: number): boolean {
    const isAwaited = this.#pending.some((each) => each.due <= call && isOwn(each));
    return isAwaited && this.#stall.isStalled(busyMs, this.#parts.log.worker?.interpreter);
  }

  /** Returns what seemed the cell's own and is still untouched, ahead of its call. */
  async returnEarly(call: number): Promise<void> {
    const { returned } = this.#report;
    const [due, before] = [this.#pending.filter((each) => each.due <= call && isOwn(each)), new Set(returned)];
    const isTouched = this.#touched(due);
    await this.#return(
      due.filter(({ path }) => !isTouched(path)),
      "different",
    ).catch(() => {});
    for (const path of returned) if (!before.has(path)) this.#early.push(path);
  }

  /** What the cell's result must say of it all. */
  notices({ changes = [], left = [], unsure = [] }: Partial<PutBack> = {}): string[] {
    const isTouched = this.#touched([]);
    const repeated = [...unsure, ...this.#early].filter((path) => isTouched(path.replace(/\/$/, "")));
    return this.#report.notices(this.#parts.id, { changes, left, fresh: this.#fresh(), repeated });
  }

  /** What the cell had changed when it caught up, and had not in its earlier attempt. */
  #fresh(): Change[] {
    const unitOf = unitFinder(this.#before ?? [], this.#view);
    return significant(this.#before ?? [], this.#view)
      .filter((it) => isOwn(it) && !this.#expected.has(it.path) && isState(it) && it.before?.kind !== "opaque")
      .map((it) => (unitOf(it.path)?.kind === "database" ? { ...it, path: unitOf(it.path)?.root ?? it.path } : it))
      .filter(({ path }) => this.#parts.log.pages?.otherWriters?.[path] !== "alone");
  }

  get #view() {
    const { tree, store } = this.#parts.index;
    return { at: (path: string) => tree.entries.get(path), store };
  }

  async #reach(call: number, progress: Progress, known?: ReadonlyMap<string, Entry>): Promise<void> {
    const due = this.#pending.filter((each) => each.due <= call);
    await this.#return(due, progress, known).finally(() => {
      if (due.length > 0) this.#parts.onReached?.(call);
      this.said = this.notices();
      this.#parts.onNotices(this.said);
    });
  }

  async #return(due: Pending[], progress: Progress, known?: ReadonlyMap<string, Entry>): Promise<void> {
    if (due.length === 0) return;
    const { index, log, options } = this.#parts;
    const taken = new Set(due);
    this.#pending = this.#pending.filter((each) => !taken.has(each));
    await index.settle(due.map(({ path }) => path));
    const now = known ?? index.tree.entries;
    const isTouched = this.#touched(due);
    const { wanted, blocked } = await this.#choose(due, progress, now, isTouched);

    const changes = [...wanted.values()].map(({ path, entry, rule, base }) => {
      return { path, before: entry, after: rule === "merge" ? base : now.get(path) };
    });
    // A ref can return only with its commits, which this attempt may have pruned.
    const roots = new Set(changes.filter(differs).flatMap(({ path }) => repositoryOf(path) ?? []));
    const pruned = net(
      log.changes.filter(
        ({ path, before }) => roots.has(repositoryOf(path) ?? "") && (isFolder(before) || !wanted.has(path)),
      ),
    ).filter(({ path, before, after }) => partOf(path) === "object" && before && !after);
    const as = (change: Change): Change => {
      const pending = wanted.get(change.path);
      const isForeign = !pending || (isOwn(pending) && progress !== "cutShort" && !isTouched(change.path));
      return { ...change, by: isForeign ? "other" : pending.by, call: isForeign ? log.call : pending.call };
    };
    const timeOf = (entry?: Entry) => entry?.kind === "file" && entry.mtimeMs;
    const isReal = changes.some(
      (it) => differs(it) || (!repositoryOf(it.path) && timeOf(it.before) !== timeOf(it.after)),
    );
    const done = await rewrite(index, isReal ? [net([...pruned, ...changes])] : [], {
      ...options(),
      onBehalf: { log, as },
    }).catch((error: Error) => {
      return {
        changes: [],
        displaced: [],
        left: listed(changes).map(({ path }) => ({ path, reason: error.message })),
      };
    });

    const isSomeones = ({ path }: Change) =>
      progress !== "cutShort" && isOwn(wanted.get(path) ?? { by: "other" }) && !isTouched(path);
    for (const { path } of listed(done.changes.filter(isSomeones))) this.#report.returned.add(path);
    const isUnexpected = ({ path, before }: Change) =>
      !repositoryOf(path) && !isPersons(wanted.get(path)) && !isSame(before, this.#expected.get(path));
    if (progress !== "cutShort")
      for (const { path } of done.displaced.filter(isUnexpected)) this.#report.replaced.add(path);
    for (const [path, { entry }] of wanted) this.#expected.set(path, entry);
    const left = [...blocked, ...done.left];
    this.#report.left.push(...left);
    const fatal = left.filter(({ path }) => wanted.get(path)?.rule === undefined);
    if (fatal.length > 0)
      throw new Error(
        `The resumed cell cannot go on, as these are not as they were at this point: ${byReason(fatal)}.`,
      );
  }

  /** The databases that others have written to during this attempt. */
  #liveDatabases(): Set<string> {
    const { pages } = this.#parts.log;
    if (pages?.hasUnjudged) pages.count(true);
    return new Set(Object.keys(pages?.otherWriters ?? {}));
  }

  /** The latest of each path's pending states that is to return, and what cannot, as someone else is using it. */
  async #choose(
    due: Pending[],
    progress: Progress,
    now: ReadonlyMap<string, Entry>,
    isTouched: (path: string) => boolean,
  ) {
    const unitOf = unitFinder(
      due.map(({ path, entry }) => ({ path, before: entry })),
      this.#view,
    );
    const keyOf = (path: string) => unitOf(path)?.root ?? path;
    const foreign = new Set(due.filter((each) => !isOwn(each)).map(({ path }) => keyOf(path)));
    const isOpen = await this.#openFiles(
      due.filter(({ path, entry }) => !isSame(entry, now.get(path))),
      keyOf,
    );
    for (const each of due)
      if (isOwn(each) && !each.along && isTouched(each.path)) this.#expected.set(each.path, each.entry);

    // Each of git's steps adds a line to the reflog, so one that is longer than it was has a step of someone else's.
    const isLonger = (path: string) =>
      sizeOf(now.get(path)) > sizeOf(this.#expected.get(path), Number.POSITIVE_INFINITY);
    const busy = new Set(
      due
        .flatMap(({ path, rule }) => (!rule && repositoryOf(path)) || [])
        .filter((root) => isLonger(`${root}/logs/HEAD`)),
    );
    const live = this.#liveDatabases();
    for (const root of live) if (foreign.has(root) && this.#putBack.has(root)) busy.add(root);
    // A row that someone adds in the same instant as the cell cannot be told from its own, so only a tool's are worth a swap.
    // If the cell may have read others' changes, its files must stay those that its variables go with.
    const canSwap = (key: string) =>
      foreign.has(key) || !(isOpen.has(key) || unitOf(key)?.kind === "database" || (this.#isDisturbed && !unitOf(key)));
    const wanted = new Map<string, Pending>();
    const passedOver = new Map<string, Entry | undefined>();
    const isSuperseded = progress === "cutShort" ? () => false : this.#superseded(due, isTouched);
    for (const each of due) {
      const { path, entry, rule, base } = each;
      if (live.has(keyOf(path))) continue;
      if (isSuperseded(path)) {
        passedOver.set(path, entry);
        continue;
      }
      const isCells = rule === "untouched" || progress === "different" || !canSwap(keyOf(path));
      if (
        rule === "reverted" &&
        now.has(path) &&
        matters({ path, before: base, after: now.get(path) }, this.#view.store)
      ) {
        if (repositoryOf(path)) passedOver.set(path, entry);
        else if (isTouched(path) && !isSame(entry, now.get(path))) this.#report.met.add(path);
        continue;
      }
      if (!(isCells && rule !== "merge" && isTouched(path))) {
        if (!busy.has(keyOf(path))) wanted.set(path, each);
      } else if (progress === "different" && isOthers(each) && !rule && unitOf(path)?.kind !== "database") {
        wanted.set(path, { ...each, rule: "merge" }); // The cell took another way, and a person's work goes on top.
      } else passedOver.set(path, entry);
    }
    this.#report.passedOver(passedOver, { ...this.#view, at: (path) => now.get(path) }, unitOf);
    // A file that the cell has taken in, as its other changes show, would be taken in twice if it returned.
    const hasOtherWork = this.#report.remade.size > 0 || this.#fresh().some(({ after }) => after);
    for (const { path, entry, rule } of wanted.values()) {
      if (rule !== "reverted" || repositoryOf(path) || isSame(entry, now.get(path))) continue;
      if (hasOtherWork && !now.has(path)) wanted.delete(path);
      (wanted.has(path) ? this.#report.saved : this.#report.met).add(path);
    }
    this.#pending = this.#pending.filter(({ path }) => !busy.has(keyOf(path)));
    const reason = "someone else has used it since the resume began";
    const blocked = [...busy].map((root) => ({ path: live.has(root) ? root : `${root}/`, reason }));
    return { wanted, blocked: progress === "different" ? [] : blocked };
  }

  /** Tells what the earlier attempt made under a name that is new each time, such as a temporary folder, and this one has made again. */
  #superseded(due: Pending[], isTouched: (path: string) => boolean): (path: string) => boolean {
    const isNew = ({ path, before }: Change) => !before && !this.#expected.has(path) && !repositoryOf(path);
    const shapes = new Set(
      this.#parts.log.changes.filter((it) => isOwn(it) && isNew(it)).map(({ path }) => shapeOf(path)),
    );
    for (const { path, entry } of shapes.size > 0 ? due.filter(isOwn) : []) {
      const isEdited = () => [...due, ...this.#pending].some((it) => isOthers(it) && isUnder(it.path, path));
      if (entry && !this.#expected.get(path) && !isTouched(path) && shapes.has(shapeOf(path)) && !isEdited())
        this.#dropped.add(path);
    }
    return (path) => this.#dropped.size > 0 && [path, ...foldersAbove(path)].some((each) => this.#dropped.has(each));
  }

  /** Those of these files and databases that the cell has open. Its own version must stay under its place in them. */
  async #openFiles(pending: Pending[], keyOf: (path: string) => string): Promise<Set<string>> {
    const { index, options } = this.#parts;
    if (pending.length === 0) return new Set();
    const holdersOf = await findHolders(index.settings.workspace, options().own?.interpreter);
    const isHeld = (path: string) =>
      holdersOf(index.tree.entries.get(path)).some(({ isOwn, writes }) => isOwn && writes);
    return new Set(pending.map(({ path }) => keyOf(path)).filter(isHeld));
  }

  /** Tells whether the cell has changed a path, or the database or repository that it is part of. */
  #touched(due: Pending[]): (path: string) => boolean {
    const own = this.#parts.log.changes.filter((change) => isOwn(change) && !isSecondLook(change));
    const unitOf = unitFinder([...own, ...due.map(({ path, entry }) => ({ path, before: entry }))], this.#view);
    const real = significant(own, this.#view).filter((it) => isState(it) && matters(it, this.#view.store));
    const [roots, paths] = [
      new Set(real.flatMap(({ path }) => unitOf(path)?.root ?? [])),
      new Set(own.map(({ path }) => path)),
    ];
    return (path) => {
      const root = unitOf(path)?.root;
      return root === undefined ? paths.has(path) : roots.has(root);
    };
  }
}

/** What two generated names have in common: their folder, their length, and how they begin and end. */
function shapeOf(path: string): string {
  return `${path.slice(0, path.lastIndexOf("/") + 4)} ${path.length} ${extname(path).replace(/.{6,}/, "")}`;
}

function isPersons(pending: Pending | undefined): boolean {
  return pending?.rule === "merge" || pending?.rule === "reverted";
}

function sizeOf(entry: Entry | undefined, otherwise = 0): number {
  return entry?.kind === "file" ? entry.size : otherwise;
}

/** A file that had only just been written is read again in case it changed within one tick of the clock. */
function isSecondLook({ before, after }: Change): boolean {
  return before?.kind === "file" && after?.kind === "file" && before.ctimeMs === after.ctimeMs && isSame(before, after);
}
