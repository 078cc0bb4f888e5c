import { join } from "node:path";
import { codeOf } from "../../core/errors.ts";
import { readJsonFile, writeJsonFile } from "../../files/json-file.ts";
import { type Change, type Entry, type FileEntry, identityOf, parentOf } from "../entry.ts";
import { Folder, reasonOf } from "../folder.ts";
import type { Root } from "../graft.ts";
import { pace } from "../pace.ts";
import type { Tree } from "../watch/tree.ts";
import { PIECE_BYTES } from "./contents.ts";
import { withSource } from "./source.ts";
import type { ContentStore } from "./store.ts";

const VERSION = 1;
const SMALL_BYTES = 1 << 14;

/** A path, then what `isCurrent` compares, then the digest that the file had. */
type Remembered = [
  path: string,
  inode: number,
  size: number,
  mtimeMs: number,
  ctimeMs: number,
  digest: string,
  mode: number,
];

/** `digests.json`. With `rest`, which an earlier release left out, it is a whole listing of the workspace. */
interface Saved {
  files?: Remembered[];
  rest?: [string, Entry][];
  atMs?: number;
  ignore?: string[];
}

interface Uncopied {
  entry: FileEntry;
  reason: string;
  needsRoom?: boolean;
}

interface Where {
  root: Root;
  folder: string;
  store: ContentStore;
  maxFileBytes: number;
  ignore: string[];
  signal: AbortSignal;
}

/** Sees to it that the store has the contents of each present file, and writes the digest in its entry. */
export class Copier {
  /** The files of the first listing that are yet to be copied. */
  backlog = new Map<string, FileEntry>();
  /** The present files that get no copy, and why. One that `needsRoom` is tried again when there is some. */
  readonly uncopied = new Map<string, Uncopied>();
  readonly #where: Where;
  /** Files that changed, which go first. */
  readonly #urgent = new Map<string, FileEntry>();
  /** The entries whose contents the store is holding on to. */
  readonly #held = new Map<string, FileEntry>();
  #remembered?: Map<string, Remembered>;
  #saved: Saved = {};
  #working?: Promise<void>;
  #unsaved = false;
  /** What `withoutCopy` last gave, while that is still so. */
  #withoutCopy?: [string, FileEntry][];

  constructor(where: Where) {
    this.#where = where;
    where.store.room.onDropped = (digests) => {
      for (const [path, entry] of this.#held) {
        if (!digests.has(entry.digest ?? "")) continue;
        this.#release(path);
        entry.digest = undefined;
        this.#setUncopied(path, { entry, reason: where.store.room.shortage, needsRoom: true });
      }
    };
  }

  get hasUrgent(): boolean {
    return this.#urgent.size > 0;
  }

  /** Whether a changed file of this kind is yet to be copied. */
  isUrgent(isLike: (path: string, entry: FileEntry) => unknown): boolean {
    for (const [path, entry] of this.#urgent) if (isLike(path, entry)) return true;
    return false;
  }

  /** How many files are yet to be copied. */
  get waiting(): number {
    return this.#urgent.size + this.backlog.size;
  }

  /** The present files that have no copy, or none yet, the largest first. It is the same array until that changes. */
  withoutCopy(): [string, FileEntry][] {
    if (this.#withoutCopy && this.waiting === 0) return this.#withoutCopy;
    const uncopied = [...this.uncopied].map(([path, { entry }]): [string, FileEntry] => [path, entry]);
    const all = [...uncopied, ...this.backlog, ...this.#urgent].sort(([, a], [, b]) => b.size - a.size);
    this.#withoutCopy = this.waiting === 0 ? all : undefined;
    return all;
  }

  listed(path: string, entry: FileEntry): void {
    this.#remembered ??= this.#load();
    const [, inode, size, mtimeMs, ctimeMs, digest] = this.#remembered.get(path) ?? [];
    const known = entry.inode === inode && entry.size === size && entry.mtimeMs === mtimeMs;
    if (digest && known && entry.ctimeMs === ctimeMs) this.#hold(path, entry, digest);
    else this.backlog.set(path, entry);
  }

  /** The workspace as the last process left it, if that is known. Call once, after the first listing. */
  takeListing(): { entries: Map<string, Entry>; atMs: number } | undefined {
    this.#remembered ??= this.#load();
    const { files = [], rest, atMs, ignore } = this.#saved;
    this.#saved = {};
    if (!Array.isArray(rest) || !atMs || JSON.stringify(ignore) !== JSON.stringify(this.#where.ignore)) {
      this.#unsaved = true;
      return undefined;
    }
    const entries = new Map(rest);
    for (const [path, inode, size, mtimeMs, ctimeMs, digest, mode] of files)
      entries.set(path, { kind: "file", mode, size, inode, mtimeMs, ctimeMs, digest });
    return { entries, atMs };
  }

  changed(found: Change[]): void {
    this.#unsaved = true;
    // The files of a renamed folder need not be read again.
    const keyOf = (entry: FileEntry) => `${identityOf(entry)} ${entry.ctimeMs}`;
    const moved = new Map<string, string | undefined>();
    for (const { before, after } of found)
      if (before?.kind === "file" && !after) moved.set(keyOf(before), before.digest);
    for (const { path, before, after } of found) {
      this.#release(path);
      for (const each of [this.backlog, this.#urgent]) each.delete(path);
      if (this.uncopied.has(path)) this.#setUncopied(path, undefined);
      if (after?.kind !== "file") continue;
      const known = after.digest ?? (before ? packDigest(path, before, after) : moved.get(keyOf(after)));
      if (known && this.#where.store.has(known, after.size, ["objects"])) this.#hold(path, after, known);
      else this.#urgent.set(path, after);
    }
  }

  /** Puts a file that has no copy yet at the front. */
  hurry(path: string): void {
    const entry = this.backlog.get(path);
    if (entry && this.backlog.delete(path)) this.#urgent.set(path, entry);
  }

  /** Takes up again the files for which there is now room. */
  retry(): void {
    if (this.uncopied.size === 0) return;
    const { room } = this.#where.store;
    room.look();
    const files = this.withoutCopy();
    for (let at = files.length - 1; at >= 0; at--) {
      const [path, entry] = files[at] as [string, FileEntry];
      if (!room.fits(entry.size)) return;
      if (!this.uncopied.get(path)?.needsRoom) continue;
      this.#setUncopied(path, undefined);
      this.#urgent.set(path, entry);
    }
  }

  /** Copies the files that changed. Never rejects. */
  copyUrgent(): Promise<void> {
    this.#working ??= this.#copyAll(this.#urgent).finally(() => {
      this.#working = undefined;
    });
    return this.#working;
  }

  /** Copies those of the files that changed which are worth it now. Never rejects. */
  copySome(isWanted: (path: string, entry: FileEntry) => unknown): Promise<void> {
    return this.#copyAll(this.#urgent, isWanted);
  }

  /** Copies the rest, the smallest first, so that the most are covered soonest. Never rejects. */
  async copyBacklog(): Promise<void> {
    this.#remembered = undefined;
    // Small files keep their order, in which those of a folder follow one another.
    const weight = ({ size }: FileEntry) => Math.max(size, SMALL_BYTES);
    this.backlog = new Map([...this.backlog].sort(([, a], [, b]) => weight(a) - weight(b)));
    await this.#copyAll(this.backlog);
  }

  /** Notes the listing for the next process, which trusts the digests but for those of files that could have changed unseen. */
  save({ entries, recent, scannedAt: atMs }: Pick<Tree, "entries" | "recent" | "scannedAt">, isStale: boolean): void {
    if (!this.#unsaved && !isStale) return;
    this.#unsaved = false;
    const [files, rest] = [[] as Remembered[], [] as [string, Entry][]];
    for (const [path, it] of entries) {
      const isSure = it.kind === "file" && this.#held.get(path) === it && !recent.has(it);
      if (isSure && it.digest) files.push([path, it.inode, it.size, it.mtimeMs, it.ctimeMs, it.digest, it.mode]);
      else rest.push([path, it]);
    }
    try {
      writeJsonFile(join(this.#where.folder, "digests.json"), VERSION, {
        files,
        rest,
        atMs,
        ignore: this.#where.ignore,
      });
    } catch {
      // The next process reads the files again.
    }
  }

  async stopped(): Promise<void> {
    await this.#working;
  }

  async #copyAll(files: Map<string, FileEntry>, isWanted?: (path: string, entry: FileEntry) => unknown): Promise<void> {
    using folders = new LastFolder(this.#where.root);
    for (const [path, entry] of files) {
      if (this.#where.signal.aborted) return;
      if (isWanted && !isWanted(path, entry)) continue;
      const outcome = await this.#copy(folders, path, entry);
      if (files.get(path) === entry) {
        files.delete(path);
        if (typeof outcome === "string") this.#hold(path, entry, outcome);
        else if (outcome) this.#setUncopied(path, { entry, ...outcome });
      } else if (typeof outcome === "string") {
        entry.digest = outcome; // It is no longer present, and a cell's change may need it.
      }
      this.#unsaved = true;
      await pace();
    }
  }

  /** Gives the digest, or why there is none. Gives nothing for a file that has changed again, which the next scan finds. */
  async #copy(folders: LastFolder, path: string, entry: FileEntry) {
    const { store, signal, folder, maxFileBytes } = this.#where;
    if (entry.size > maxFileBytes) return { reason: `it is larger than history.maxFileMb (${maxFileBytes / 2 ** 20})` };
    if (!store.room.fits(entry.size)) return { reason: store.room.shortage, needsRoom: true };
    try {
      const parent = folders.open(parentOf(path));
      return await withSource(parent, { path, entry }, folder, (source) => store.add(source, signal));
    } catch (error) {
      return codeOf(error) === "ENOENT"
        ? undefined
        : { reason: reasonOf(error), needsRoom: codeOf(error) === "ENOSPC" };
    }
  }

  #setUncopied(path: string, uncopied: Uncopied | undefined): void {
    if (uncopied) this.uncopied.set(path, uncopied);
    else this.uncopied.delete(path);
    this.#withoutCopy = undefined;
  }

  #hold(path: string, entry: FileEntry, digest: string): void {
    entry.digest = digest;
    this.#held.set(path, entry);
    this.#where.store.room.hold(digest, entry.size);
  }

  #release(path: string): void {
    const digest = this.#held.get(path)?.digest;
    this.#held.delete(path);
    if (digest) this.#where.store.room.release(digest);
  }

  #load(): Map<string, Remembered> {
    try {
      this.#saved = (readJsonFile(join(this.#where.folder, "digests.json"), VERSION) ?? {}) as Saved;
      const { files = [] } = this.#saved;
      const stored = this.#where.store.digests();
      return new Map(files.filter((file) => stored.has(file[5])).map((file) => [file[0], file]));
    } catch {
      this.#saved = {};
      return new Map();
    }
  }
}

/** Keeps one folder open, for the files in it that come next. */
class LastFolder implements Disposable {
  readonly #root: Root;
  #last?: { path: string; folder: Folder };

  constructor(root: Root) {
    this.#root = root;
  }

  open(path: string): Folder {
    if (this.#last?.path !== path) this[Symbol.dispose]();
    this.#last ??= { path, folder: Folder.open(this.#root, path) };
    return this.#last.folder;
  }

  [Symbol.dispose](): void {
    this.#last?.folder[Symbol.dispose]();
    this.#last = undefined;
  }
}

/** git sets the time of a pack whenever it finds an object there that it was about to write. The bytes stay. */
function packDigest(path: string, before: Entry, after: FileEntry): string | undefined {
  const isPack = after.size > PIECE_BYTES && !(after.mode & 0o222) && /\.git\/objects\/pack\/[^/]+\.pack$/.test(path);
  const isSameFile = before.kind === "file" && before.inode === after.inode && before.size === after.size;
  return isPack && isSameFile ? before.digest : undefined;
}
