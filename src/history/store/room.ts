import * as fs from "node:fs";
import { join } from "node:path";
import { isAlive } from "../../files/owner.ts";
import { draftOwner } from "../folder.ts";
import { pace } from "../pace.ts";
import { readAt } from "./contents.ts";
import { filesIn } from "./layout.ts";

const BLOCK_BYTES = 4096;
/** The most that the workspace's present files may take, which leaves room for their earlier versions. */
const PRESENT_SHARE = 0.75;
/** The most that copies may take of the room that the disk would have without them. */
const DISK_SHARE = 0.1;
const DISK_SHORT = "the disk is short of room";

/** Decides which copies stay, within `maxMb` and a share of the disk. Several processes may share the folder. */
export class Room {
  /** How many times copies were dropped because the disk ran short. */
  gaveWay = 0;
  /** As it was at the last look. */
  freeBytes = 0;
  /** Hears of present contents whose copies had to go. */
  onDropped?: (digests: Set<string>) => void;
  readonly #folder: string;
  readonly #maxBytes: number;
  /** The contents that the workspace has now, and how many paths have each. They are the last to go. */
  readonly #present = new Map<string, { paths: number; bytes: number }>();
  #usedFd: number;
  #presentBytes = 0;
  #limit = 0;
  #lookedAt = 0;

  constructor(folder: string, maxBytes: number) {
    this.#folder = folder;
    this.#maxBytes = maxBytes;
    this.#usedFd = fs.openSync(join(folder, "used"), fs.constants.O_RDWR | fs.constants.O_CREAT, 0o600);
    this.look();
  }

  /** Why copies do not fit. */
  get shortage(): string {
    return this.#limit < this.#maxBytes ? DISK_SHORT : "there is no room within history.maxMb";
  }

  /** Asks the disk how full it is. */
  look(): void {
    this.freeBytes = freeBytesOn(this.#folder);
    this.#limit = Math.min(this.#maxBytes, DISK_SHARE * (this.freeBytes + (this.#used() ?? 0)));
    this.#lookedAt = performance.now();
  }

  /** Whether one more present file of this size is within the limit. */
  fits(size: number): boolean {
    return this.#presentBytes + onDisk(size) <= PRESENT_SHARE * this.#limit;
  }

  isPresent(digest: string): boolean {
    return this.#present.has(digest);
  }

  hold(digest: string, size: number): void {
    const held = this.#present.get(digest) ?? { paths: 0, bytes: onDisk(size) };
    if (held.paths++ === 0) this.#presentBytes += held.bytes;
    this.#present.set(digest, held);
  }

  /** An object's time says when the workspace last had it, so that the oldest history is the first to go. */
  release(digest: string): void {
    const held = this.#present.get(digest);
    if (!held || --held.paths > 0) return;
    this.#present.delete(digest);
    this.#presentBytes -= held.bytes;
    try {
      const now = (performance.timeOrigin + performance.now()) / 1000;
      fs.utimesSync(join(this.#folder, "objects", digest), now, now);
    } catch {
      // Another process has dropped it, which an undo finds out for itself.
    }
  }

  /** Counts one more object, after dropping what must go for it. Throws if it does not fit. */
  async take(size: number): Promise<void> {
    if (performance.now() - this.#lookedAt > 50) this.look();
    const bytes = onDisk(size);
    let used = this.#used();
    if (used === undefined || used + bytes > this.#limit) used = await this.#trim(bytes);
    if (used + bytes > this.#limit) throw new Error(this.shortage);
    this.#setUsed(used + bytes);
  }

  /** Removes an object, or the draft of one, for which room was taken. */
  discard(name: string, size: number): void {
    fs.rmSync(join(this.#folder, "objects", name), { force: true });
    this.#setUsed(Math.max(0, (this.#used() ?? 0) - onDisk(size)));
  }

  /** The deleted large files may take as much as they leave free. Throws if one more of this size would not fit. */
  takeLarge(size: number): void {
    this.look();
    if (size >= this.freeBytes) throw new Error(DISK_SHORT);
    this.#trimLarge();
  }

  /** Drops copies as the disk fills, so that they are not what makes another program's write fail. */
  async giveWay(): Promise<void> {
    this.look();
    this.#trimLarge();
    if ((this.#used() ?? 0) > this.#limit) await this.#trim(0);
  }

  close(): void {
    fs.closeSync(this.#usedFd);
    this.#usedFd = -1; // The number may soon be another file's.
  }

  #trimLarge(): void {
    const files = filesIn(join(this.#folder, "large")).filter(({ name }) => !isBeingWritten(name));
    let excess = files.reduce((sum, { size }) => sum + size, 0) - this.freeBytes;
    if (excess > 0) this.gaveWay++;
    for (const { name, size } of files) {
      if (excess > 0) fs.rmSync(join(this.#folder, "large", name), { force: true });
      excess -= 2 * size;
    }
  }

  /** Counts afresh, drops objects until `bytes` more fit, and gives what is then used. */
  async #trim(bytes: number): Promise<number> {
    const folder = join(this.#folder, "objects");
    const all: { name: string; bytes: number; at: number }[] = [];
    for (const name of fs.readdirSync(folder)) {
      const held = this.#present.get(name);
      const stats = held ? undefined : fs.statSync(join(folder, name), { throwIfNoEntry: false });
      all.push({ name, bytes: held?.bytes ?? onDisk(stats?.size ?? 0), at: stats?.mtimeMs ?? Number.MAX_VALUE });
      await pace();
    }
    let used = all.reduce((sum, each) => sum + each.bytes, 0);
    // A little more goes than must, so that the next file does not start all this again.
    const goal = used + bytes > this.#limit ? 0.95 * this.#limit - bytes : used;
    if (goal < used && this.shortage === DISK_SHORT) this.gaveWay++;
    const dropped = new Set<string>();
    for (const each of all.sort((a, b) => a.at - b.at || b.bytes - a.bytes)) {
      if (used <= goal) break;
      if (isBeingWritten(each.name) || (this.isPresent(each.name) && used <= this.#limit)) continue;
      fs.rmSync(join(folder, each.name), { force: true });
      if (this.isPresent(each.name)) dropped.add(each.name);
      used -= each.bytes;
      await pace();
    }
    this.#setUsed(used);
    if (dropped.size > 0) this.onDropped?.(dropped);
    return used;
  }

  #used(): number | undefined {
    const text = readAt(this.#usedFd, 0, 16).toString();
    return /^\d{16}$/.test(text) ? Number(text) : undefined;
  }

  #setUsed(bytes: number): void {
    fs.writeSync(this.#usedFd, String(bytes).padStart(16, "0"), 0);
  }
}

export function freeBytesOn(path: string): number {
  const { bavail, bsize } = fs.statfsSync(path);
  return bavail * bsize;
}

function isBeingWritten(name: string): boolean {
  const owner = draftOwner(name);
  return owner !== undefined && isAlive(owner);
}

function onDisk(size: number): number {
  return Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES;
}
