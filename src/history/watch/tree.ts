import { existsSync, type Stats, unlinkSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { codeOf } from "../../core/errors.ts";
import { Queue } from "../../core/queue.ts";
import { isAlive } from "../../files/owner.ts";
import { twoTurns } from "../../process/turns.ts";
import {
  type Change,
  childOf,
  type Entry,
  type FileEntry,
  fileEntry,
  isCurrent,
  isFolder,
  isSame,
  nameOf,
  parentOf,
} from "../entry.ts";
import { draftOwner, Folder } from "../folder.ts";
import type { Root } from "../graft.ts";
import { pace } from "../pace.ts";
import type { Covers } from "./coverage.ts";
import { type Hints, type Watcher, WHOLE } from "./watcher.ts";

export const MAX_ENTRIES = 1_000_000;
export const MAX_DEPTH = 100;

export interface TreeListener {
  /** A file was met in the first listing. */
  listed(path: string, entry: FileEntry): void;
  /** These things happened at some time after `sinceMs`. */
  changed(found: Change[], sinceMs: number): void;
}

/** What a workspace holds now. Events say where to look, and only what a scan finds there counts. */
export class Tree {
  readonly entries = new Map<string, Entry>();
  /** The folders that the first listing has yet to reach. */
  readonly unlisted = new Set([""]);
  /** Resolves when the first listing is over. */
  readonly whenListed: Promise<void>;
  /** Files that could change again within the same tick of the file system's clock, which their times would not show. */
  readonly recent = new WeakSet<FileEntry>();
  /** The first path that was passed over for one of the limits above. */
  overLimit?: string;
  /** The folders whose insides history does not cover. */
  readonly leftOut = new Set<string>();
  /** All that happened before this time has been taken in. */
  scannedAt = Date.now();
  readonly #root: Root;
  readonly #watcher: Watcher;
  readonly #listener: TreeListener;
  readonly #folders = new Map([["", new Set<string>()]]);
  readonly #hasOtherNames = new WeakSet<Entry>();
  readonly #queue = new Queue();
  #covers: Covers = () => false;
  #closed = false;

  constructor(root: Root, covers: Promise<Covers>, watcher: Watcher, listener: TreeListener) {
    this.#root = root;
    this.#watcher = watcher;
    this.#listener = listener;
    this.whenListed = this.#listAll(covers);
  }

  /** Takes in all that happened before this call. Never rejects. */
  async refresh(): Promise<void> {
    const now = Date.now();
    // The kernel queues an event before the write returns.
    await twoTurns();
    if (this.#watcher.quiet && this.#queue.idle) {
      this.scannedAt = now;
      return;
    }
    await this.#queue.run(async () => {
      const found: Change[] = [];
      await this.#scan(this.#watcher.take(), found);
      if (found.some(({ before, after }) => before && after && this.#hasOtherNames.has(after))) {
        this.#watcher.distrustAll(); // A write gives an event only for the name that it used.
        await this.#scan(this.#watcher.take(), found);
      }
      if (found.length > 0) this.#listener.changed(found, this.scannedAt);
      this.scannedAt = now;
    });
  }

  /** The names of a folder's entries. */
  namesIn(folder: string): ReadonlySet<string> {
    return this.#folders.get(folder) ?? new Set();
  }

  /** Has the next `refresh` look at this path, event or not. With `reread`, its times are not believed. */
  hint(path: string, reread = false): void {
    const entry = this.entries.get(path);
    if (reread && entry?.kind === "file") this.recent.add(entry);
    if (path !== "") this.#watcher.hint(parentOf(path), nameOf(path)); // The root is in no folder.
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.whenListed;
    await this.#queue.run(() => this.#watcher.close());
  }

  async #listAll(covers: Promise<Covers>): Promise<void> {
    [this.#covers] = await Promise.all([covers, setImmediate()]);
    for (const path of this.unlisted) {
      if (this.#closed) return;
      await this.#queue.run(async () => {
        await this.#visit(path, new Set([WHOLE]));
        this.unlisted.delete(path);
      });
    }
  }

  async #scan(hints: Hints, found: Change[]): Promise<void> {
    const work: Hints = new Map([...hints].sort(([a], [b]) => a.length - b.length));
    for (const [path, names] of work) {
      work.delete(path);
      if (this.unlisted.has(path)) continue;
      const isOpaque = this.entries.get(path)?.kind === "opaque";
      const visit = isOpaque
        ? this.#visit(parentOf(path), new Set([nameOf(path)]), found)
        : this.#visit(path, names, found);
      for (const inner of await visit) {
        work.set(inner, (work.get(inner) ?? new Set<string>()).add(WHOLE));
      }
    }
  }

  /** Compares names in one folder, and gives the folders among them that need listing. The first listing finds none. */
  async #visit(path: string, hinted: Set<string>, found?: Change[]): Promise<string[]> {
    const known = this.#folders.get(path);
    const toList: string[] = [];
    if (!known || this.#closed) return toList;
    try {
      using folder = Folder.open(this.#root, path);
      const whole = hinted.delete(WHOLE);
      if (whole) this.#watcher.watch(path, folder);
      if (whole && path === ".git") this.#watchPackedRefs();
      // A disk that ignores case answers to names that it does not have, so there only its listing counts.
      const names = whole || [...hinted].some((name) => hasAlias(folder, name)) ? new Set(folder.names()) : undefined;
      for (const name of names ? new Set([...known, ...names]) : hinted) {
        if (this.#closed) break;
        const inner = childOf(path, name);
        if (names?.has(name) === false) this.#set(inner, undefined, found);
        else if (this.#compare(folder, inner, hinted.has(name), found)) {
          if (found) toList.push(inner);
          else this.unlisted.add(inner);
        }
        await pace();
      }
    } catch (error) {
      // It is unreadable, or changing as we look. Its own folder's events tell if it has gone.
      this.#watcher.distrust(path);
      if (!path && codeOf(error) === "ENOENT") for (const name of known) this.#set(name, undefined, found);
    }
    return toList;
  }

  /** A worktree's lies in another folder than the rest of its `.git`. */
  #watchPackedRefs(): void {
    const real = this.#root.grafts.get(".git/packed-refs");
    if (!real) return;
    using folder = Folder.open("/", parentOf(real).slice(1));
    this.#watcher.watch(real, folder, ".git");
  }

  /** Brings one path up to date. True if it is a folder that needs listing. */
  #compare(folder: Folder, path: string, hinted: boolean, found?: Change[]): boolean {
    const name = nameOf(path);
    const stats = folder.stat(name);
    const before = this.entries.get(path);
    const admitted = stats && ((before?.kind === "file" && stats.isFile()) || this.#admits(path, stats));
    if (!admitted) {
      this.#set(path, undefined, found);
      const owner = stats && !found && !stats.isDirectory() && draftOwner(name);
      if (owner && !isAlive(owner)) unlinkSync(folder.at(name));
    } else if (stats.isFile()) {
      this.#compareFile(path, stats, hinted, found);
    } else if (stats.isSymbolicLink()) {
      const link: Entry = { kind: "link", target: folder.readLink(name) };
      if (!isSame(before, link)) this.#set(path, link, found);
    } else if (admitted === "opaque") {
      this.#compareOpaque(folder, path, stats, found);
    } else {
      return this.#compareFolder(path, stats, found) || hinted;
    }
    return false;
  }

  /** True if it is another folder than before. */
  #compareFolder(path: string, { mode, ino, birthtimeMs }: Stats, found?: Change[]): boolean {
    const entry: Entry = { kind: "folder", mode: mode & 0o7777, inode: ino, bornMs: birthtimeMs };
    const before = this.entries.get(path);
    const isNew = before?.kind !== "folder" || before.inode !== ino || before.bornMs !== birthtimeMs;
    // The earlier one may have been renamed, and all that it held went with it.
    if (before?.kind === "folder" && before.inode !== ino) this.#set(path, undefined, found);
    if (isNew || !isSame(before, entry)) this.#set(path, entry, found);
    if (!this.#folders.has(path)) this.#folders.set(path, new Set());
    return isNew;
  }

  /** Its time shows when a name is added to it or removed, which in a cache is not worth telling. */
  #compareOpaque(parent: Folder, path: string, { ino, birthtimeMs, mtimeMs }: Stats, found?: Change[]): void {
    const entry: Entry = {
      kind: "opaque",
      inode: ino,
      bornMs: birthtimeMs,
      mtimeMs: nameOf(path) === ".cache" ? 0 : mtimeMs,
    };
    const before = this.entries.get(path);
    if (before?.kind === "opaque" && before.inode === ino && isSame(before, entry)) return;
    this.#set(path, entry, found);
    this.leftOut.add(path);
    using folder = parent.enter(nameOf(path));
    this.#watcher.watch(path, folder);
  }

  #compareFile(path: string, stats: Stats, hinted: boolean, found?: Change[]): void {
    const known = this.entries.get(path);
    const before = known?.kind === "file" ? known : undefined;
    if (before && isCurrent(before, stats) && !(this.recent.has(before) && (hinted || before.digest))) return;
    const entry = fileEntry(stats);
    if (Date.now() - stats.ctimeMs < (stats.ctimeMs % 1000 === 0 ? 2000 : 20)) this.recent.add(entry);
    if (stats.nlink > 1) this.#hasOtherNames.add(entry);
    else if (found && before?.inode !== stats.ino && !this.#watcher.remote) entry.bornMs = stats.birthtimeMs;
    // A file that was only made unreadable cannot be copied again, and need not be.
    if (!(entry.mode & 0o400) && before && isSame({ ...before, mode: entry.mode }, entry)) entry.digest = before.digest;
    this.#set(path, entry, found);
    if (!found) this.#listener.listed(path, entry);
  }

  #admits(path: string, stats: Stats): ReturnType<Covers> {
    const isDirectory = stats.isDirectory();
    const covered = (isDirectory || stats.isFile() || stats.isSymbolicLink()) && this.#covers(path, stats);
    if (!covered || this.entries.has(path)) return covered;
    const fits = this.entries.size < MAX_ENTRIES && !(isDirectory && path.split("/").length > MAX_DEPTH);
    if (!fits) this.overLimit ??= path;
    return fits && covered;
  }

  #set(path: string, after: Entry | undefined, found?: Change[]): void {
    const before = this.entries.get(path);
    if (!before && !after) return;
    if (isFolder(before) && after?.kind !== before.kind) {
      for (const name of this.#folders.get(path) ?? []) this.#set(childOf(path, name), undefined, found);
      this.#folders.delete(path);
      this.unlisted.delete(path);
      this.leftOut.delete(path);
      this.#watcher.drop(path);
    }
    const siblings = this.#folders.get(parentOf(path));
    if (after) {
      this.entries.set(path, after);
      siblings?.add(nameOf(path));
    } else {
      this.entries.delete(path);
      siblings?.delete(nameOf(path));
    }
    found?.push({ path, before, after });
  }
}

/** Whether the folder also answers to this name in another case, or in another normal form of Unicode. */
function hasAlias(folder: Folder, name: string): boolean {
  const otherCase =
    name === name.toLowerCase() ? name.replace(/\p{Ll}/u, (it) => it.toUpperCase()) : name.toLowerCase();
  const others = [otherCase, name.normalize("NFC"), name.normalize("NFD")];
  return others.some((other) => other !== name && existsSync(folder.at(other)));
}
