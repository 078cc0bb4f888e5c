import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { type FileEntry, isCurrent, nameOf } from "../entry.ts";
import { draftName, type Folder, OpenFile } from "../folder.ts";
import type { Source } from "./store.ts";

const COPY_TIMEOUT_MS = 600_000;

/** This process's open files, until other code has had a turn. */
let openInodes: Set<number | undefined> | undefined;

/** Gives `use` a workspace's file, or gives nothing if that is no longer as its entry says. */
export async function withSource<T>(
  parent: Folder,
  { path, entry }: { path: string; entry: FileEntry },
  scratch: string,
  use: (source: Source) => Promise<T>,
): Promise<T | undefined> {
  const name = nameOf(path);
  if (!isHostsDatabase(entry)) {
    using file = parent.openFile(name);
    if (!isCurrent(entry, file.stats)) return undefined;
    return await use({ file, isIntact: () => isCurrent(entry, fs.fstatSync(file.fd)) });
  }

  const draft = join(scratch, draftName());
  try {
    const original = String(parent.at(name)).replace(/^\/proc\/self/, `/proc/${process.pid}`);
    await promisify(execFile)("/bin/cp", ["-RP", original, draft], { env: {}, timeout: COPY_TIMEOUT_MS });
    const stats = parent.stat(name);
    if (!stats || !isCurrent(entry, stats) || !fs.lstatSync(draft).isFile()) return undefined;
    using file = new OpenFile(fs.openSync(draft, "r"));
    return await use({ file, isIntact: () => true });
  } finally {
    fs.rmSync(draft, { recursive: true, force: true });
  }
}

/**
 * Whether this may be a SQLite file that the program around us has open. Closing any descriptor of a file ends all of
 * the process's locks on it, and without those SQLite loses commits. So only another process may open such a file.
 */
export function isHostsDatabase({ size, inode }: FileEntry): boolean {
  if (!mayBeDatabase(size)) return false;
  if (!openInodes) setImmediate(() => (openInodes = undefined)).unref();
  openInodes ??= new Set(fs.readdirSync("/dev/fd").map((fd) => inodeOf(Number(fd))));
  return openInodes.has(inode);
}

/** A database is a whole number of pages. */
export function mayBeDatabase(size: number): boolean {
  return size > 0 && size % 512 === 0;
}

function inodeOf(fd: number): number | undefined {
  try {
    const stats = fs.fstatSync(fd);
    if (stats.isFIFO() || stats.isSocket()) fs.statSync("/"); // That must not be the last `stat`: `Fifo` says why.
    return stats.isFile() ? stats.ino : undefined;
  } catch {
    return undefined; // It was the listing's own.
  }
}
