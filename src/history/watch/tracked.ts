import { readFileSync, statSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { entryAt } from "../../files/paths.ts";
import { foldersAbove, nameOf } from "../entry.ts";
import { openFile } from "../folder.ts";
import { readIndex } from "../plan/git-index.ts";
import { MAX_READ_BYTES } from "../plan/git-objects.ts";

/** Tells whether git tracks files below a folder that has one of these names. A lone `.gitkeep` and its like do not count. */
export function trackedFolders(workspace: string, names: ReadonlySet<string>): (path: string) => boolean {
  const known = new Map<string, { mtimeMs: number; folders: Set<string> }>();

  function foldersIn(gitDir: string): Set<string> {
    using index = openFile(gitDir, "index");
    const { mtimeMs, size } = index.stats;
    const earlier = known.get(gitDir);
    if (earlier?.mtimeMs === mtimeMs) return earlier.folders;
    const entries = (size <= MAX_READ_BYTES && readIndex(readFileSync(index.fd))) || [];
    const paths = entries.flatMap(({ path }) =>
      nameOf(path).startsWith(".git") || !path.split("/").some((name) => names.has(name)) ? [] : foldersAbove(path),
    );
    const folders = new Set(paths);
    known.set(gitDir, { mtimeMs, folders });
    return folders;
  }

  return (path) => {
    const folder = join(workspace, path);
    try {
      // The workspace may be a part of a repository.
      let top = dirname(folder);
      while (!entryAt(join(top, ".git")) && top !== "/") top = dirname(top);
      return foldersIn(gitDirOf(top)).has(relative(top, folder));
    } catch {
      return false; // There is no repository, or it has no index yet.
    }
  };
}

/** In a linked worktree or a submodule, `.git` is a file that names the folder. */
function gitDirOf(top: string): string {
  if (statSync(join(top, ".git")).isDirectory()) return join(top, ".git");
  using link = openFile(top, ".git");
  return resolve(top, link.stats.size > 4096 ? "" : readFileSync(link.fd, "utf8").replace("gitdir:", "").trim());
}
