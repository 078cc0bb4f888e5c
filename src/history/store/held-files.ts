import { fstatSync, openSync, statSync, unlinkSync } from "node:fs";
import { type Change, type FileEntry, fileEntry, identityOf, nameOf, parentOf } from "../entry.ts";
import { draftName, Folder, OpenFile } from "../folder.ts";
import type { Root } from "../graft.ts";
import { isRemote } from "../watch/watcher.ts";
import { freeBytesOn } from "./room.ts";
import { isHostsDatabase } from "./source.ts";
import type { ContentStore } from "./store.ts";

const MAX_HELD = 1000;

interface Held {
  file: OpenFile;
  /** The entries that it has had, one for each of its names so far. */
  entries: Set<FileEntry>;
}

/**
 * Keeps open the files that have no copy, while cells run. An open file's bytes outlive its name, so one that a cell
 * deletes or replaces can still be copied then.
 */
export class HeldFiles {
  readonly #root: Root;
  readonly #store: ContentStore;
  readonly #signal: AbortSignal;
  /** By `identityOf`. */
  readonly #held = new Map<string, Held>();
  /** By device. */
  readonly #hiding = new Map<number, boolean>();
  readonly #rescues = new Set<Promise<void>>();
  #asked?: unknown;

  constructor(root: Root, store: ContentStore, signal: AbortSignal) {
    this.#root = root;
    this.#store = store;
    this.#signal = signal;
  }

  get size(): number {
    return this.#held.size;
  }

  /** Settles when the files that have gone so far are copied, or given up. Absent if they are already. */
  get rescued(): Promise<unknown> | undefined {
    return this.#rescues.size > 0 ? Promise.all(this.#rescues) : undefined;
  }

  has(entry: FileEntry): boolean {
    return this.#held.has(identityOf(entry));
  }

  /** Holds the first of these files. */
  hold(files: [path: string, entry: FileEntry][]): void {
    if (files === this.#asked) return;
    this.#asked = files;
    for (const [path, entry] of files) {
      if (this.#held.size >= MAX_HELD) return;
      if (this.has(entry) || isHostsDatabase(entry)) continue;
      try {
        using folder = Folder.open(this.#root, parentOf(path));
        if (isRemote(folder) && this.#hidesDeleted(folder)) continue;
        this.#held.set(identityOf(entry), { file: folder.openFile(nameOf(path)), entries: new Set([entry]) });
      } catch {
        // It is unreadable or gone, and a cell that changes it is told that it has no copy.
      }
    }
  }

  /** Lets go of the files that have gone. With `rescue`, it copies them first. */
  changed(found: Change[], rescue: boolean): void {
    if (this.#held.size === 0) return;
    const staying = new Set<Held | undefined>();
    for (const { after } of found) {
      const held = after?.kind === "file" ? this.#held.get(identityOf(after)) : undefined;
      held?.entries.add(after as FileEntry);
      staying.add(held);
    }
    for (const { before } of found) {
      const key = before?.kind === "file" ? identityOf(before) : "";
      const held = this.#held.get(key);
      if (!held || staying.has(held)) continue;
      this.#held.delete(key);
      if (rescue) this.#rescue(key, held);
      else held.file[Symbol.dispose]();
    }
  }

  /** A cell may have deleted these files to make room. They are let go once they take more than is free. */
  giveWay(): void {
    if (this.#held.size === 0) return;
    const deleted = [...this.#held].filter(([, { file }]) => fstatSync(file.fd).nlink === 0);
    if (deleted.reduce((sum, [, { file }]) => sum + file.stats.size, 0) <= freeBytesOn(this.#root.path)) return;
    for (const [key, { file }] of deleted) {
      this.#held.delete(key);
      file[Symbol.dispose]();
    }
    this.#store.room.gaveWay++;
  }

  releaseAll(): void {
    for (const { file } of this.#held.values()) file[Symbol.dispose]();
    this.#held.clear();
    this.#asked = undefined;
  }

  /** NFS and many FUSE file systems give a deleted file that is open a hidden name, and its folder cannot be removed. */
  #hidesDeleted(folder: Folder): boolean {
    const { dev } = statSync(folder.path);
    if (!this.#hiding.has(dev)) {
      this.#hiding.set(dev, true);
      const draft = folder.at(draftName());
      using _ = new OpenFile(openSync(draft, "wx", 0o600));
      unlinkSync(draft);
      this.#hiding.set(
        dev,
        folder.names().some((name) => /^\.(nfs|fuse_hidden|smb|__smb)/.test(name)),
      );
    }
    return this.#hiding.get(dev) === true;
  }

  /** One at a time, so that each frees its room before the next needs some. */
  #rescue(key: string, { file, entries }: Held): void {
    const isIntact = () => identityOf(fileEntry(fstatSync(file.fd))) === key;
    const rescue = Promise.resolve([...this.#rescues].at(-1))
      .then(async () => {
        const digest = isIntact() ? await this.#store.rescue({ file, isIntact }, this.#signal) : undefined;
        for (const entry of entries) entry.digest ??= digest;
      })
      .catch(() => void this.#store.room.gaveWay++)
      .finally(() => {
        file[Symbol.dispose]();
        this.#rescues.delete(rescue);
      });
    this.#rescues.add(rescue);
  }
}
