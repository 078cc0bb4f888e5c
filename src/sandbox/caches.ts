// What libraries work out once and would otherwise work out in every session. Each workspace has a folder of its own,
// because a cache can hold code. The host never reads one.
import { existsSync, mkdirSync, symlinkSync, utimesSync } from "node:fs";
import { chmod, readdir, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "../core/errors.ts";
import { entryAt, workspaceKey } from "../files/paths.ts";

const HOUR_MS = 60 * 60_000;
const UNUSED_MS = 30 * 24 * HOUR_MS;

const swept = new Set<string>();

/** The workspace's folder, ready to be written. Nothing if it cannot be made, since sessions work without it. */
export function openCaches(stateDir: string, workspace: string): string | undefined {
  const folder = folderOf(stateDir, workspace);
  try {
    mkdirSync(join(folder, "files"), { recursive: true, mode: 0o700 });
    if (!entryAt(join(folder, "workspace"))) symlinkSync(workspace, join(folder, "workspace"));
    utimesSync(folder, new Date(), new Date());
  } catch {
    return undefined;
  }
  if (!swept.has(stateDir)) sweep(dirname(folder)).catch(() => {});
  swept.add(stateDir);
  return join(folder, "files");
}

/** `folder` is as the guest sees it. */
export function cacheEnvironment(folder: string): Record<string, string> {
  return {
    XDG_CACHE_HOME: join(folder, "xdg"),
    MPLCONFIGDIR: join(folder, "matplotlib"),
    NUMBA_CACHE_DIR: join(folder, "numba"),
    CELLHOST_BYTECODE_DIR: join(folder, "bytecode"),
  };
}

export function removeCaches(stateDir: string, workspace: string): Promise<void> {
  return remove(folderOf(stateDir, workspace));
}

function folderOf(stateDir: string, workspace: string): string {
  return join(stateDir, "caches", workspaceKey(workspace));
}

/** Those of a workspace that has gone, such as a replay's copy, and those not used for a long time. */
async function sweep(parent: string): Promise<void> {
  for (const name of await readdir(parent)) {
    const folder = join(parent, name);
    const idleMs = Date.now() - (await stat(folder)).mtimeMs;
    if (idleMs > UNUSED_MS || (idleMs > HOUR_MS && !existsSync(join(folder, "workspace")))) await remove(folder);
  }
}

async function remove(folder: string): Promise<void> {
  const attempt = () => rm(folder, { recursive: true, force: true });
  await attempt().catch((error) => {
    if (codeOf(error) !== "EACCES") throw error;
    return unlock(folder).then(attempt);
  });
}

/** A cell can leave folders that even their owner may not empty. */
async function unlock(folder: string): Promise<void> {
  if (!entryAt(folder)?.isDirectory()) return;
  await chmod(folder, 0o700);
  for (const name of await readdir(folder)) await unlock(join(folder, name));
}
