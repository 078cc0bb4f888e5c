// STATE/undo/WORKSPACE/ has `workspace.json`, which names the workspace; the three `SHELVES`, with a file for each
// content; `used`, the size of `objects/`; `digests.json`, which spares reading files again; `entries/`, which say what
// each undo displaced; `cells/`, the latest cells' changes; `outside/`, those between cells; `aside/`,
// what resumes have set aside; and `activity/`.
import { existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { lstat, readdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "../../core/errors.ts";
import { readJsonFile, writeJsonFile } from "../../files/json-file.ts";
import { workspaceKey } from "../../files/paths.ts";

const VERSION = 1;
export const KEEP_DAYS = 7;
export const KEEP_MS = KEEP_DAYS * 86_400_000;

/**
 * `objects` has the present files and their earlier versions, within `maxMb`. `large` has deleted files that were too
 * large for that. Both give way when the disk runs short. `kept` has what history itself displaced, and never does.
 */
const SHELVES = ["objects", "large", "kept"] as const;
export type Shelf = (typeof SHELVES)[number];

const swept = new Set<string>();

export function historyFolder(stateDir: string, workspace: string): string {
  return join(stateDir, "undo", workspaceKey(workspace));
}

/** Whether a session has kept copies of this workspace's files. */
export function hasCopies(stateDir: string, workspace: string): boolean {
  return existsSync(join(historyFolder(stateDir, workspace), "objects"));
}

/** The file in a workspace's history folder that holds these contents, if it still has them. */
export function findContents(folder: string, digest: string): string | undefined {
  if (!/^[\da-f]{64}$/.test(digest)) return undefined;
  return SHELVES.map((shelf) => `${folder}/${shelf}/${digest}`).find((path) => existsSync(path));
}

export function versionPath(stateDir: string, workspace: string, digest: string): string | undefined {
  return findContents(historyFolder(stateDir, workspace), digest);
}

/** Removes the files in a folder that are older than `KEEP_DAYS`, but for those that are `needed`. */
export function expire(folder: string, needed = () => new Set<string>()): void {
  const old = filesIn(folder).filter(({ mtimeMs }) => mtimeMs < Date.now() - KEEP_MS);
  const spared = old.length > 0 ? needed() : undefined;
  for (const { name } of old) if (!spared?.has(name)) rmSync(join(folder, name), { force: true });
}

/** The oldest first. Another process can remove any of them at any moment. */
export function filesIn(folder: string): { name: string; size: number; mtimeMs: number }[] {
  const files = (existsSync(folder) ? readdirSync(folder) : []).flatMap((name) => {
    const stats = statSync(join(folder, name), { throwIfNoEntry: false });
    return stats ? { name, size: stats.size, mtimeMs: stats.mtimeMs } : [];
  });
  return files.sort((a, b) => a.mtimeMs - b.mtimeMs);
}

/** Removes every copy of the workspace's files. */
export function forgetHistory(stateDir: string, workspace: string): Promise<void> {
  return rm(historyFolder(stateDir, workspace), { recursive: true, force: true, maxRetries: 3 });
}

/** Makes the folder if it is new, and says whether it was. Throws if its format is newer. */
export function claimFolder(folder: string, workspace: string): boolean {
  const path = join(folder, "workspace.json");
  if (readJsonFile(path, VERSION)) return false;
  writeJsonFile(path, VERSION, { workspace });
  return true;
}

/** Temporary workspaces would leave their copies for ever. Once in a process, this removes those. Never rejects. */
export async function sweepAbandoned(folder: string, signal: AbortSignal): Promise<void> {
  const parent = dirname(folder);
  if (swept.has(parent)) return;
  swept.add(parent);
  for (const name of await readdir(parent).catch(() => [])) {
    if (signal.aborted) return;
    try {
      const workspace = readJsonFile(join(parent, name, "workspace.json"), VERSION)?.workspace;
      if (typeof workspace !== "string" || !(await isGone(workspace))) continue;
      // The folder may only have been moved, or be on a disk that is not plugged in.
      if (filesIn(join(parent, name, "entries")).some(({ mtimeMs }) => mtimeMs > Date.now() - KEEP_MS)) continue;
      for (const shelf of SHELVES) await rm(join(parent, name, shelf), { recursive: true, force: true });
      await rm(join(parent, name), { recursive: true, force: true });
    } catch {
      // It is a newer release's, or another process is removing it.
    }
  }
}

function isGone(path: string): Promise<boolean> {
  return lstat(path).then(
    () => false,
    (error) => codeOf(error) === "ENOENT",
  );
}
