// The parts of repositories that cells must not change: what the user's git would run, and other checkouts' state.
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { entryAt, follow, isWithin, readSettings, upwardsFrom } from "../files/paths.ts";
import { checkoutOf, isRepository } from "./git-link.ts";
import type { Grants } from "./grants.ts";
import { namesIn } from "./installation.ts";

/** How far a granted folder is searched for repositories. */
const SEARCH = { depth: 2, folders: 500 };

export interface Pins {
  pinned: string[];
  /** Folders that stay writable, although each lies directly in a pinned one. */
  unpinned: string[];
}

/** For the workspace's repository, those above it, and those in the other writable folders. */
export function gitPins({ workspace, write, repository }: Grants): Pins {
  const granted = write.filter((folder) => folder !== workspace && folder !== repository?.common);
  const tops = [...upwardsFrom(workspace), ...granted.flatMap((folder) => foldersIn(folder, workspace))];
  const pinned = [...new Set(tops)].flatMap((top) => {
    if (!isWithin(top, write)) return [];
    const git = join(top, ".git");
    if (entryAt(git)?.isFile()) return [git];
    const folder = entryAt(git)?.isDirectory() ? git : top !== workspace && isRepository(top) && top;
    return folder ? [...settingsOf(folder), ...outsideWorktrees(folder, write)] : [];
  });
  if (!repository || !isWithin(repository.common, write)) return { pinned, unpinned: [] };

  const { own, common } = repository;
  pinned.push(...settingsOf(common), ...[own, common].map(worktreeSettings));
  if (own === common) return { pinned: [...pinned, ...outsideWorktrees(common, write)], unpinned: [] };
  pinned.push(join(own, "commondir"), join(own, "gitdir"));
  if (isWithin(dirname(common), write)) return { pinned, unpinned: [] };
  // `worktrees` as a whole, because other agents add theirs while this one works.
  pinned.push(...["HEAD", "index", "modules", "worktrees"].map((name) => join(common, name)));
  return { pinned, unpinned: [own] };
}

function settingsOf(git: string): string[] {
  attempt(() => mkdirSync(join(git, "hooks")));
  const hasMore = /^\s*worktreeConfig\b/im.test(readSettings(join(git, "config")) ?? "");
  return [join(git, "hooks"), join(git, "config"), ...(hasMore ? [worktreeSettings(git)] : [])];
}

function worktreeSettings(git: string): string {
  const file = join(git, "config.worktree");
  attempt(() => writeFileSync(file, "", { flag: "wx" }));
  return file;
}

/** A guest cannot see their files, so its `git worktree prune` would take them for abandoned. */
function outsideWorktrees(git: string, write: string[]): string[] {
  const folders = namesIn(join(git, "worktrees")).map((name) => join(git, "worktrees", name));
  return folders.filter((folder) => {
    const checkout = checkoutOf(folder);
    return checkout && entryAt(checkout) && !isWithin(follow(checkout).real, write);
  });
}

/** The folder and those near its top. What lies in the workspace is the cells' own to remove. */
function foldersIn(root: string, workspace: string): string[] {
  const found = [{ path: root, depth: 0 }];
  for (const { path, depth } of found) {
    if (depth === SEARCH.depth || found.length >= SEARCH.folders || path === workspace) continue;
    const entries = attempt(() => readdirSync(path, { withFileTypes: true })) ?? [];
    const inner = entries.filter((entry) => entry.isDirectory() && entry.name !== ".git");
    for (const { name } of inner.slice(0, SEARCH.folders)) found.push({ path: join(path, name), depth: depth + 1 });
  }
  return found.map(({ path }) => path);
}

/** Only what exists can be pinned. If it cannot be made or read, it is there already or out of a cell's reach too. */
function attempt<T>(act: () => T): T | undefined {
  try {
    return act();
  } catch {
    return undefined;
  }
}
