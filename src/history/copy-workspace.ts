import * as fs from "node:fs";
import { join } from "node:path";
import { CellhostError, codeOf } from "../core/errors.ts";
import { follow, upwardsFrom } from "../files/paths.ts";
import { childOf } from "./entry.ts";
import { draftOwner, Folder, OpenFile, reasonOf, toSystem } from "./folder.ts";
import { pace } from "./pace.ts";
import { copyContents } from "./store/contents.ts";
import { pathWithin } from "./watch/coverage.ts";

const MAX_BYTES = 2 * 2 ** 30;
const MAX_FILES = 200_000;

/**
 * Copies all but the state folder, sockets, pipes and devices into a new or empty folder. Links are copied as they
 * are, and never followed. A copy that fails leaves nothing behind. Gives the topmost folder that it made, if any.
 */
export async function copyWorkspace(from: string, to: string, stateDir: string): Promise<string | undefined> {
  const cannot = (why: string) => new CellhostError("invalid_argument", `Cannot copy ${from} to ${to}: ${why}.`);
  const target = follow(to).real;
  if (pathWithin(from, target) !== undefined) throw cannot("that is inside the workspace. Name a folder outside it");
  if (fs.existsSync(target) && !(fs.statSync(target).isDirectory() && fs.readdirSync(target).length === 0)) {
    throw cannot("that is not an empty folder. Name a new one");
  }
  const state = pathWithin(from, follow(stateDir).real);
  let [files, bytes] = [0, 0];
  let at = "";

  /** With no `copy`, it only measures. */
  async function walk(source: Folder, path: string, copy?: Folder): Promise<void> {
    for (const name of source.names()) {
      const [inner, stats] = [childOf(path, name), source.stat(name)];
      if (!stats || inner === state || draftOwner(name)) continue;
      at = inner;
      bytes += stats.size;
      if (!copy && (++files > MAX_FILES || bytes > MAX_BYTES)) throw cannot("it is over 2 GiB or 200,000 files");
      if (stats.isDirectory()) {
        if (copy) fs.mkdirSync(copy.at(name), 0o700);
        using original = source.enter(name);
        using made = copy?.enter(name);
        await walk(original, inner, made);
        made?.setMode(stats.mode & 0o7777);
      } else if (copy && stats.isSymbolicLink()) {
        fs.symlinkSync(toSystem(source.readLink(name)), copy.at(name));
      } else if (copy && stats.isFile()) {
        await copyFile(source, copy, name);
      }
      await pace();
    }
  }

  const made = fs.mkdirSync(target, { recursive: true });
  using copy = Folder.open(target);
  try {
    using source = Folder.open(from);
    await walk(source, "");
    await walk(source, "", copy);
    return made;
  } catch (error) {
    await removeCopy(target, made);
    if (error instanceof CellhostError) throw error;
    const fault = cannot(`${reasonOf(error)}, at ${join(from, at)}`);
    throw codeOf(error) === "ENOSPC" ? new CellhostError("no_space", fault.message) : fault;
  }
}

/** Empties a copy that nothing has used, and removes the folders that were `made` for it. Never rejects. */
export async function removeCopy(path: string, made: string | undefined): Promise<void> {
  try {
    const target = follow(path).real;
    using copy = Folder.open(target);
    for (const name of copy.names()) await copy.remove(name);
    for (const folder of upwardsFrom(target)) if (made && pathWithin(made, folder) !== undefined) fs.rmdirSync(folder);
  } catch {
    // The caller has the error that matters.
  }
}

async function copyFile(source: Folder, copy: Folder, name: string): Promise<void> {
  using original = source.openFile(name);
  using made = new OpenFile(fs.openSync(copy.at(name), "wx", 0o600));
  await copyContents(original, made);
  fs.fchmodSync(made.fd, original.stats.mode & 0o777);
  fs.futimesSync(made.fd, original.stats.atime, original.stats.mtime);
}
