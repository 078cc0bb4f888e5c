import { setTimeout as delay } from "node:timers/promises";
import { count } from "../core/text.ts";
import { type Change, changesBetween, digestOf, type Entry } from "./entry.ts";
import { reasonOf } from "./folder.ts";
import { type Root, realPathOf, rootOf } from "./graft.ts";
import { LostRefs } from "./lost-refs.ts";
import { within } from "./pace.ts";
import { SharedRefs } from "./shared-refs.ts";
import type { Step } from "./steps.ts";
import { Copier } from "./store/copier.ts";
import { HeldFiles } from "./store/held-files.ts";
import { claimFolder, historyFolder, sweepAbandoned } from "./store/layout.ts";
import { Ledger } from "./store/ledger.ts";
import { ContentStore } from "./store/store.ts";
import { Activity } from "./watch/activity.ts";
import { Authors, type HostWork } from "./watch/authors.ts";
import type { ChangeLog } from "./watch/change-log.ts";
import { coverage } from "./watch/coverage.ts";
import { OutsideLog } from "./watch/outside.ts";
import { SpotCheck } from "./watch/spot-check.ts";
import { Tree } from "./watch/tree.ts";
import { Watcher } from "./watch/watcher.ts";

export interface IndexSettings {
  workspace: string;
  stateDir: string;
  maxMb: number;
  maxFileMb: number;
  ignore: string[];
  spare?: string[];
  keepCopies: boolean;
  /** Whether the sandbox keeps cells from changing this real path, which history then never writes either. */
  isGuarded?(path: string): boolean;
  /** Folders beyond this many are scanned. Default: half of what the system allows a user. */
  maxWatches?: number;
}

/** Someone who waits for copies, can give up, and wants to hear how far they are. */
export interface Waiter {
  signal?: AbortSignal;
  onProgress?(sentence: string): void;
}

/** How long a cell waits for the copies that its undo would need. */
export const COPY_WAIT_MS = 300_000;
/** How long a result waits for the copies of what its cell wrote. The next cell waits for the rest. */
const RESULT_WAIT_MS = 3000;
const PROGRESS_MS = 2000;
/** The part of a cell's own time that may go to looking for writes which gave no event, and the least that is worth it. */
const SPOT_CHECK = { share: 0.05, leastMs: 0.25 };
export const BEAT_MS = 100;
/** With less room than this, the disk is looked at often enough to get out of a fast writer's way. */
const TIGHT = { bytes: 4 * 2 ** 30, beatMs: 10 };
/** Files stay held after a cell, for the next: briefly, or for longer while nothing happens in the workspace. */
const HOLD_MS = { least: 2000, most: 60_000 };
const IDLE_LOOK_MS = 300;
const EXPIRE_EVERY_MS = 3_600_000;

/** A workspace's present files and their copies. It hands each change to the cells that were running then. */
export class WorkspaceIndex {
  readonly settings: IndexSettings;
  /** Where its copies are. */
  readonly folder: string;
  readonly root: Root;
  /** If the workspace is a linked worktree. */
  readonly sharedRefs?: SharedRefs;
  readonly lostRefs?: LostRefs;
  readonly tree: Tree;
  readonly watcher: Watcher;
  readonly authors: Authors;
  readonly ledger: Ledger;
  readonly cells: Ledger;
  readonly outside?: OutsideLog;
  readonly store?: ContentStore;
  readonly copier?: Copier;
  readonly held?: HeldFiles;
  /** Why the state folder could not be used. Changes are still listed. */
  readonly fault?: string;
  /** Each hears of every change. `atMs` is the time of one that gave no event and was found late. */
  readonly followers = new Set<(change: Change, atMs?: number) => void>();
  readonly #activity?: Activity;
  readonly #spotCheck: SpotCheck;
  readonly #closing = new AbortController();
  readonly #background: Promise<unknown>[] = [];
  readonly #firstCopy: Promise<void>;
  #copied = false;
  #gaveUp = false;
  #late = new Map<string, number>();
  #timer?: NodeJS.Timeout;
  #idleLook?: Promise<void>;
  #beatAt = 0;
  #endedAt = 0;
  #expiredAt = 0;

  constructor(settings: IndexSettings) {
    const { workspace, stateDir, maxMb, maxFileMb, ignore, keepCopies } = settings;
    const [{ signal }, openedMs] = [this.#closing, Date.now()];
    const folder = historyFolder(stateDir, workspace);
    const root = rootOf(workspace);
    this.root = root;
    this.settings = settings;
    this.folder = folder;
    this.ledger = new Ledger(folder);
    this.cells = new Ledger(folder, "cells");
    try {
      if (claimFolder(folder, workspace) && keepCopies) this.#background.push(sweepAbandoned(folder, signal));
      this.#activity = new Activity(folder);
      this.store = keepCopies ? new ContentStore(folder, maxMb * 2 ** 20) : undefined;
    } catch (error) {
      this.fault = reasonOf(error);
    }
    const { store } = this;
    const { repository } = root;
    if (repository && repository.own !== repository.common) this.sharedRefs = new SharedRefs(repository, store);
    if (repository && this.sharedRefs && store) this.lostRefs = new LostRefs(repository.common, this.sharedRefs);
    this.copier = store && new Copier({ root, folder, store, maxFileBytes: maxFileMb * 2 ** 20, ignore, signal });
    this.outside = store && new OutsideLog(folder, store);
    this.held = store && new HeldFiles(root, store, signal);
    this.authors = new Authors(this.#activity);
    this.watcher = new Watcher(settings.maxWatches);
    this.tree = new Tree(
      root,
      coverage(workspace, stateDir, ignore, this.sharedRefs && SharedRefs.covers),
      this.watcher,
      {
        listed: (path, entry) => this.copier?.listed(path, entry),
        changed: (found, sinceMs) => this.#changed(found, sinceMs),
      },
    );
    if (this.outside) this.watcher.onEvent = this.#lookSoon;
    this.#spotCheck = new SpotCheck(workspace, this.tree.entries);
    this.#firstCopy = this.tree.whenListed.then(async () => {
      const [earlier, found] = [this.copier?.takeListing(), new Map(this.tree.entries)];
      await this.copier?.copyBacklog();
      const changes =
        earlier && !signal.aborted && !this.tree.overLimit
          ? this.ownOf(changesBetween(earlier.entries, found), earlier.atMs)
          : [];
      if (earlier && changes.length > 0) this.outside?.write(changes, earlier.atMs, found, openedMs);
      this.#copied = true;
      this.#save(changes.length > 0);
    });
  }

  /** Whether its copies were removed from under it. */
  get forgotten(): boolean {
    return this.#activity?.removed ?? false;
  }

  /** Call when a session opens, so that a host which was killed earlier casts no doubt on its cells, and old copies go. */
  tidy(): void {
    if (this.authors.logs.size === 0) this.#activity?.tidy();
    if (Date.now() - this.#expiredAt > EXPIRE_EVERY_MS) this.#expire();
  }

  /** Takes in what others have changed, so that it is not put down to the cell that comes next, and copies it. */
  async prepare(waiter: Waiter = {}): Promise<void> {
    if (!this.#copied && !this.#gaveUp) {
      await this.#waitFor(this.#firstCopy, waiter);
      this.#gaveUp = !waiter.signal?.aborted;
    }
    await this.tree.refresh();
    const { copier } = this;
    copier?.retry();
    if (!copier?.hasUrgent) return;
    await this.#waitFor(copier.copyUrgent(), waiter);
    await this.tree.refresh(); // What changed during that wait is not the cell's either.
    if (copier.hasUrgent) await this.#waitFor(copier.copyUrgent(), waiter);
  }

  begin(log: ChangeLog): void {
    const { copier, held } = this;
    if (copier && copier.waiting + copier.uncopied.size > 0) held?.hold(copier.withoutCopy());
    this.outside?.cut(this.tree.entries);
    log.refs = this.lostRefs?.look();
    this.authors.begin(log);
    this.#timer ??= this.#nextBeat();
  }

  /** Completes the cell's log. `mapped` has the inodes of files that it may have written through a memory map. */
  async end(log: ChangeLog, ran: { durationMs: number; mapped?: number[] }, waiter: Waiter = {}): Promise<void> {
    if (ran.mapped?.length) {
      const inodes = new Set(ran.mapped);
      for (const [path, it] of this.tree.entries)
        if (it.kind === "file" && inodes.has(it.inode)) this.tree.hint(path, true);
    }
    await this.findUnheard(SPOT_CHECK.share * ran.durationMs);
    this.authors.end(log);
    this.#endedAt = performance.now();
    if (log.changes.length === 0) return;
    if (this.held?.rescued) await this.#waitFor(this.held.rescued, waiter);
    await this.store?.room.giveWay().catch(() => {});
    if (this.copier?.hasUrgent) await within(this.copier.copyUrgent(), RESULT_WAIT_MS, this.#closing.signal);
  }

  /** Lets any session restore what this step overwrote, whatever becomes of its own. Its number means nothing there. */
  noteCell(session: string, step: Step): void {
    if (!this.store || this.forgotten) return;
    try {
      for (const entry of Ledger.entriesOf(session, step)) this.cells.write({ ...entry, id: undefined });
    } catch {
      // The disk is full, and the session still has the step.
    }
  }

  /** Takes in what has changed, and then looks for writes that gave no event, for as long as it is given. */
  async findUnheard(budgetMs: number): Promise<void> {
    await this.tree.refresh();
    if (budgetMs < SPOT_CHECK.leastMs || !this.watcher.hears) return;
    const unheard = await this.#spotCheck.run(budgetMs);
    if (unheard.size === 0) return;
    for (const path of unheard.keys()) this.tree.hint(path);
    this.#late = unheard;
    await this.tree.refresh();
    this.#late = new Map();
  }

  /** Resolves when these paths are known as they are now, and have their copies if they can. */
  async settle(paths: Iterable<string>): Promise<void> {
    const wanted = [...paths];
    await this.tree.whenListed;
    for (const path of wanted) this.tree.hint(path);
    await this.tree.refresh();
    for (const path of wanted) this.copier?.hurry(path);
    while (this.copier?.hasUrgent && !this.#closing.signal.aborted) await this.copier.copyUrgent();
    await this.held?.rescued;
  }

  /** Makes an entry of what has changed outside cells so far. */
  async look(): Promise<void> {
    await within(this.#firstCopy, this.#gaveUp ? 0 : COPY_WAIT_MS);
    await this.settle([]);
    // Entries are ordered by their times, and a cell may have ended in this very millisecond.
    if (this.outside?.isEmpty === false) await delay(2);
    this.outside?.cut(this.tree.entries);
  }

  /** Does work of the host's own on the files. No cell that runs meanwhile takes it for its own. */
  async asHost<T>(work: HostWork, act: () => Promise<T> | T): Promise<T> {
    await this.tree.refresh();
    return this.authors.asHost(work, async () => {
      try {
        return await act();
      } finally {
        await this.tree.refresh();
      }
    });
  }

  /** Every covered path as it is now, once all are copied. A file has a `digest` if the store has its contents. */
  async snapshot(): Promise<Map<string, Entry>> {
    await this.#firstCopy;
    await this.settle([]);
    return new Map(this.tree.entries);
  }

  isGuarded(path: string): boolean {
    return this.settings.isGuarded?.(realPathOf(this.root, path)) ?? false;
  }

  /** Without what other worktrees have done to the branches that the workspace shares with them. */
  ownOf(changes: Change[], sinceMs: number): Change[] {
    return this.sharedRefs?.ownOf(changes, sinceMs) ?? changes;
  }

  /** Why history could not write this entry back, if it could not. */
  lacks(entry: Entry | undefined): string | undefined {
    if (entry?.kind !== "file" || (entry.digest && this.store?.has(entry.digest, entry.size))) return undefined;
    const { maxFileMb } = this.settings;
    const shortage = this.store?.room.shortage;
    if (entry.digest) return `its copy was dropped, because ${shortage}`;
    if (entry.size > maxFileMb * 2 ** 20)
      return `it has no copy, because it is larger than history.maxFileMb (${maxFileMb})`;
    return this.store?.room.fits(entry.size) === false ? `it has no copy, because ${shortage}` : "it has no copy";
  }

  async close(): Promise<void> {
    this.#closing.abort();
    clearTimeout(this.#timer);
    await this.tree.close();
    await Promise.all([
      this.#firstCopy,
      this.#idleLook,
      this.copier?.stopped(),
      this.held?.rescued,
      ...this.#background,
    ]);
    if (!this.forgotten) this.outside?.cut(this.tree.entries);
    this.#save();
    this.held?.releaseAll();
    this.store?.room.close();
    this.#activity?.close();
  }

  /** A file that is saved and then removed between two cells would otherwise never be seen. */
  readonly #lookSoon = (): void => {
    const { outside, copier, tree, authors } = this;
    const isIdle = () => this.#copied && authors.logs.size === 0;
    if (!isIdle() || this.#idleLook) return;
    this.#idleLook = (async () => {
      await delay(IDLE_LOOK_MS, undefined, { ref: false, signal: this.#closing.signal }).catch(() => {});
      if (isIdle() && !this.#closing.signal.aborted && !this.forgotten) {
        await tree.refresh();
        await copier?.copySome((path, entry) => isIdle() && outside?.affords(path, entry));
      }
      this.#idleLook = undefined;
      if (!this.watcher.quiet && !this.watcher.scans && !this.#closing.signal.aborted) this.#lookSoon();
    })();
  };

  /** Removes what history displaced, once it has been kept for long enough. */
  #expire(): void {
    this.#expiredAt = Date.now();
    try {
      if (!this.store) return;
      this.ledger.expire();
      this.cells.expire();
      this.outside?.ledger.expire();
      const named = () =>
        this.ledger.all().flatMap(({ changes }) => changes.flatMap(({ before }) => digestOf(before) ?? []));
      this.store.expire(() => new Set(named()));
    } catch {
      // An entry is a newer release's, which then looks after the folder.
    }
  }

  #save(isStale = false): void {
    if (!this.forgotten && this.tree.unlisted.size === 0) this.copier?.save(this.tree, isStale);
  }

  #changed(all: Change[], sinceMs: number): void {
    this.copier?.changed(all);
    this.held?.changed(all, this.authors.logs.size > 0);
    const found = this.ownOf(all, sinceMs);
    for (const change of found) {
      for (const follow of this.followers) follow(change, this.#late.get(change.path));
      if (this.authors.isOutside(change.path)) this.outside?.add(change, sinceMs);
    }
    this.authors.hand(found, sinceMs, this.#late);
  }

  async #waitFor(work: Promise<unknown>, { signal, onProgress }: Waiter): Promise<void> {
    const say = () => {
      const doing = this.tree.unlisted.size > 0 ? `listed ${count(this.tree.entries.size, "path")} so far` : "";
      const left = count(this.copier?.waiting || 1, "file");
      onProgress?.(`Undo is making its copies of the workspace: ${doing || `${left} to go`}.`);
    };
    const timer = setInterval(say, PROGRESS_MS);
    await within(work, COPY_WAIT_MS, signal);
    clearInterval(timer);
  }

  #nextBeat(): NodeJS.Timeout {
    const isTight = this.store !== undefined && this.store.room.freeBytes < TIGHT.bytes;
    const allWait = this.authors.logs.size > 0 && [...this.authors.logs].every((log) => !log.worker);
    return setTimeout(() => void this.#beat(), isTight && !allWait ? TIGHT.beatMs : BEAT_MS).unref();
  }

  /** One timer serves all cells, so that a quick one pays for none of this. */
  async #beat(): Promise<void> {
    const { logs } = this.authors;
    try {
      if (logs.size > 0) {
        this.held?.giveWay();
        await this.store?.room.giveWay();
        // A file whose copy has just been dropped can still be deleted.
        if (this.copier?.uncopied.size) this.held?.hold(this.copier.withoutCopy());
      }
    } catch {
      // The workspace or the state folder has gone, which the next copy reports.
    }
    if (logs.size > 0 && performance.now() - this.#beatAt >= BEAT_MS) {
      this.#beatAt = performance.now();
      this.authors.publish();
      if (!this.watcher.scans) await this.tree.refresh();
      for (const log of logs) {
        if (!this.watcher.scans && this.watcher.quiet) this.authors.measure(log);
        log.onBeat?.();
      }
    }
    const holdMs = this.held?.size && this.watcher.quiet ? HOLD_MS.most : HOLD_MS.least;
    const isOver = this.#closing.signal.aborted || (logs.size === 0 && performance.now() - this.#endedAt > holdMs);
    if (isOver) this.held?.releaseAll();
    this.#timer = isOver ? undefined : this.#nextBeat();
  }
}
