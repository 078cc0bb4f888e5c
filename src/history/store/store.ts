import * as fs from "node:fs";
import { join } from "node:path";
import { codeOf } from "../../core/errors.ts";
import { digestOf, type Entry } from "../entry.ts";
import { draftName, OpenFile } from "../folder.ts";
import { copyContents, hashOf, hashStart, PIECE_BYTES, readAt } from "./contents.ts";
import { expire, findContents, type Shelf } from "./layout.ts";
import { Room } from "./room.ts";

/** Node takes a number here, though its types do not say so. */
const WITHOUT_TRUNCATING = (fs.constants.O_WRONLY | fs.constants.O_CREAT) as unknown as string;

/** An open file to copy. `isIntact` says whether it has stayed as it was. */
export interface Source {
  file: OpenFile;
  isIntact(): boolean;
}

/** Keeps each content once, under its digest. Several processes may share one. */
export class ContentStore {
  readonly room: Room;
  readonly #folder: string;

  constructor(folder: string, maxBytes: number) {
    this.#folder = folder;
    fs.mkdirSync(join(folder, "objects"), { recursive: true, mode: 0o700 });
    this.room = new Room(folder, maxBytes);
  }

  pathOf(digest: string): string | undefined {
    return findContents(this.#folder, digest);
  }

  has(digest: string, size: number, shelves: Shelf[] = ["objects", "large", "kept"]): boolean {
    const sizeOn = (shelf: Shelf) => fs.statSync(`${this.#folder}/${shelf}/${digest}`, { throwIfNoEntry: false })?.size;
    return shelves.some((shelf) => sizeOn(shelf) === size);
  }

  digests(): Set<string> {
    return new Set(fs.readdirSync(join(this.#folder, "objects")));
  }

  /** The copy of a file, if there is one. */
  open(entry: Entry | undefined): OpenFile | undefined {
    const path = this.pathOf(digestOf(entry) ?? "");
    try {
      return path ? new OpenFile(fs.openSync(path, "r")) : undefined;
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error;
      return undefined;
    }
  }

  /** The contents of a file, or their start. A whole file is checked against its digest. */
  read(entry: Entry | undefined, maxBytes: number): Buffer | undefined {
    using file = this.open(entry);
    const bytes = file && readAt(file.fd, 0, Math.min(file.stats.size, maxBytes));
    return bytes && (bytes.length === maxBytes || hashOf(bytes) === digestOf(entry)) ? bytes : undefined;
  }

  /** Copies the file and gives its digest, unless it changed meanwhile. */
  async add({ file, isIntact }: Source, signal?: AbortSignal): Promise<string | undefined> {
    const { size } = file.stats;
    const bytes = size <= PIECE_BYTES ? readAt(file.fd, 0, size) : undefined;
    const digest = bytes ? hashOf(bytes) : await hashStart(file.fd, size, signal);
    if (this.has(digest, size, ["objects"])) return isIntact() ? digest : undefined;

    await this.room.take(size);
    try {
      if (!bytes) return (await this.#put("objects", digest, file, isIntact)) ?? this.#giveBack(size);
      // A small object is written in place: two processes would write the same bytes, and `has` tells a part by its size.
      fs.writeFileSync(`${this.#folder}/objects/${digest}`, bytes, { mode: 0o600, flag: WITHOUT_TRUNCATING });
      return isIntact() ? digest : undefined;
    } catch (error) {
      this.room.discard(digest, size);
      throw error;
    }
  }

  /** For contents that history has made itself. They are on the shelf that gives way only to a short disk. */
  addBytes(bytes: Buffer): string {
    const digest = hashOf(bytes);
    fs.writeFileSync(this.#placeOn("large", digest), bytes, { mode: 0o600, flag: WITHOUT_TRUNCATING });
    return digest;
  }

  /** Like `add`, for a deleted file that is beyond the limits. */
  async rescue({ file, isIntact }: Source, signal: AbortSignal): Promise<string | undefined> {
    this.room.takeLarge(file.stats.size);
    return this.#put("large", await hashStart(file.fd, file.stats.size, signal), file, isIntact);
  }

  /**
   * Keeps a file that is about to be overwritten or removed, for `KEEP_DAYS`. It is read afresh, since an earlier copy
   * may be damaged. If there is no room for a copy, the file at `original` gets a second name here, which takes none.
   */
  async keep({ file, isIntact }: Source, original: string | Buffer): Promise<string | undefined> {
    const { size, nlink, ino } = file.stats;
    const digest = await hashStart(file.fd, size);
    if (nlink > 1 && fs.statSync(this.#placeOn("kept", digest), { throwIfNoEntry: false })?.ino === ino) return digest;
    if (size > PIECE_BYTES) this.room.look();
    try {
      if (size >= this.room.freeBytes) throw new Error("there is no room on the state folder's disk");
      return await this.#put("kept", digest, file, isIntact);
    } catch (error) {
      if (nlink > 1 || !isIntact()) throw error;
      const draft = this.#placeOn("kept", draftName());
      await fs.promises.link(original, draft).catch(() => Promise.reject(error));
      const isOriginal = fs.lstatSync(draft).ino === ino;
      if (isOriginal) fs.renameSync(draft, this.#placeOn("kept", digest));
      fs.rmSync(draft, { force: true });
      return isOriginal ? digest : undefined;
    }
  }

  /** Keeps a copy that the store has for `KEEP_DAYS`, beyond the limits, unless the disk runs short. */
  keepCopy(entry: Entry | undefined): void {
    const digest = digestOf(entry);
    const path = digest && this.pathOf(digest);
    if (!path) return;
    const place = this.#placeOn("large", digest);
    if (!fs.existsSync(place)) fs.linkSync(path, place);
    fs.utimesSync(place, new Date(), new Date());
  }

  /** Copies are not flushed to the disk, so each is checked before it is used. */
  async copyTo(target: OpenFile, entry: Entry): Promise<void> {
    const digest = digestOf(entry) ?? "";
    for (let path = this.pathOf(digest); path; path = this.pathOf(digest)) {
      using source = new OpenFile(fs.openSync(path, "r"));
      if ((await hashStart(source.fd, source.stats.size)) === digest) return await copyContents(source, target);
      fs.rmSync(path, { force: true });
    }
    throw new Error("its copy in the state folder is damaged");
  }

  /** Removes what has been kept for long enough. `needed` gives the contents that an entry still names. */
  expire(needed: () => Set<string>): void {
    expire(join(this.#folder, "large"));
    expire(join(this.#folder, "kept"), needed);
  }

  #giveBack(size: number): undefined {
    this.room.discard(draftName(), size);
  }

  async #put(shelf: Shelf, digest: string, file: OpenFile, isIntact: () => boolean): Promise<string | undefined> {
    const draft = this.#placeOn(shelf, draftName());
    try {
      using copy = new OpenFile(fs.openSync(draft, "wx", 0o600));
      await copyContents(file, copy);
      fs.fchmodSync(copy.fd, 0o600);
      if (!isIntact()) return undefined;
      fs.renameSync(draft, this.#placeOn(shelf, digest));
      return digest;
    } finally {
      fs.rmSync(draft, { force: true });
    }
  }

  #placeOn(shelf: Shelf, name: string): string {
    const folder = join(this.#folder, shelf);
    if (!fs.existsSync(folder)) fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    return join(folder, name);
  }
}
