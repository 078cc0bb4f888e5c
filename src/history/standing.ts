// What stands when files go back, though no plan knows of it. A notice is true only if it names this too.
import type { Undo } from "../core/undo.ts";
import { type Change, childOf, identityOf, listed, repositoryOf } from "./entry.ts";
import { Folder } from "./folder.ts";
import { entriesOf } from "./listing.ts";
import { pace } from "./pace.ts";
import { isState, matters } from "./plan/git.ts";
import type { Step } from "./steps.ts";
import type { Timeline } from "./timeline.ts";
import { CLOCK_SLACK_MS } from "./watch/change-log.ts";
import { CACHES } from "./watch/coverage.ts";
import { MAX_DEPTH } from "./watch/tree.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

const BUDGET_MS = 3000;
/** With more changes than this, the folder is named in their place. */
const MAX_NAMED = 5;

/** What changed in left-out folders while these steps ran, by its times. Folders that are `named` already are passed over. */
export async function changedInLeftOut(
  { tree, settings }: WorkspaceIndex,
  steps: Pick<Step, "beganMs" | "endedMs">[],
  named: (folder: string) => boolean,
): Promise<Undo["left"]> {
  const deadline = performance.now() + BUDGET_MS;
  const isWithin = (ms: number) =>
    steps.some(
      ({ beganMs, endedMs = Date.now() }) => beganMs && beganMs - CLOCK_SLACK_MS / 5 <= ms && ms <= endedMs + 1,
    );

  /** Adds to `found`, and says whether it saw all. A folder's own time shows that a name came or went. */
  async function search(folder: Folder, path: string, found: string[], mtimeMs: number): Promise<boolean> {
    const count = found.length;
    let hasNewCache = false;
    for (const name of folder.names()) {
      if (found.length > MAX_NAMED) return true;
      if (performance.now() > deadline) return false;
      const [stats, inner] = [folder.stat(name), childOf(path, name)];
      if (!stats) continue;
      if (CACHES.has(name)) hasNewCache ||= isWithin(stats.birthtimeMs);
      else if (stats.isDirectory() && stats.mode & 0o400 && inner.split("/").length <= MAX_DEPTH) {
        using below = folder.enter(name);
        if (!(await search(below, inner, found, stats.mtimeMs))) return false;
      } else if (isWithin(stats.mtimeMs)) found.push(inner);
    }
    if (found.length === count && !hasNewCache && isWithin(mtimeMs)) found.push(path);
    await pace();
    return true;
  }

  const left: Undo["left"] = [];
  for (const root of steps.length > 0 ? [...tree.leftOut].filter((path) => !named(path)) : []) {
    const found: string[] = [];
    let isWhole = false;
    try {
      using folder = Folder.open(settings.workspace, root);
      isWhole = await search(folder, root, found, folder.stat(".")?.mtimeMs ?? 0);
    } catch {
      // It is unreadable, or changing as we look.
    }
    const reason = `it changed while the cell ran, and history does not cover ${root}/`;
    for (const path of found.length > MAX_NAMED ? [root] : found) left.push({ path, reason });
    if (!isWhole && found.length === 0)
      left.push({ path: root, reason: "history does not cover it, and could not see whether the cell changed it" });
  }
  return left;
}

/** The files that these steps made, and that someone has moved since. `done` is what taking the steps back came to. */
export function movedSince({ tree }: WorkspaceIndex, steps: Change[][], done: Change[]): Undo["left"] {
  const touched = new Set(done.map(({ path }) => path));
  const gone = steps.flat().flatMap(({ path, before, after }) => {
    const isGone = !before && after?.kind === "file" && !tree.entries.has(path) && !touched.has(path);
    return isGone && !repositoryOf(path) ? [[after.inode, { path, after }] as const] : [];
  });
  const byInode = new Map(gone);
  return [...(gone.length > 0 ? tree.entries : [])].flatMap(([path, now]) => {
    const made = now.kind === "file" && !touched.has(path) && byInode.get(now.inode);
    const isMoved =
      made && (identityOf(made.after) === identityOf(now) || (now.bornMs && now.bornMs === made.after.bornMs));
    return isMoved ? { path, reason: `it was made as ${made.path}, and has been moved since` } : [];
  });
}

/** The files that anything but this session's own steps has changed after this time. */
export function changedByOthers(index: WorkspaceIndex, session: string, timeline: Timeline, sinceMs: number): string[] {
  const later = entriesOf(index, new Map([[session, timeline]])).filter(
    ({ at, kind, session: of }) => at > sinceMs && (of !== session || kind === "restore"),
  );
  return listed(later.flatMap(({ changes }) => changes.filter((it) => isState(it) && matters(it, index.store)))).map(
    ({ path }) => path,
  );
}
