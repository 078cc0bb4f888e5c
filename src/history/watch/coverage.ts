import type { Stats } from "node:fs";
import { isAbsolute, relative } from "node:path";
import { nameOf, repositoryOf } from "../entry.ts";
import { draftOwner } from "../folder.ts";
import { trackedFolders } from "./tracked.ts";

/** Programs make these again by themselves, so they never keep undo from removing a folder. */
export const CACHES = new Set(["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"]);

/** The folders of version control systems other than git. */
export const OTHER_REPOSITORIES = new Set([".hg", ".svn", ".jj", ".bzr", ".sl", ".pijul", "_darcs"]);

/** Folders that programs fill, unless git tracks files in them. */
const INSTALLED = new Set(["node_modules", "site-packages", ".venv", ".tox", ".nox", ".cellhost", ".cache"]);

/** Of an `opaque` folder history knows that it is there, and not what it holds. */
export type Covers = (path: string, stats: Stats) => boolean | "opaque";

/** Tells which paths history follows, given that it follows their folder. */
export async function coverage(
  workspace: string,
  stateDir: string,
  ignore: string[],
  inRepository = (_path: string) => true,
): Promise<Covers> {
  const isIgnored = await matcherOf(ignore.join("\n"));
  const state = pathWithin(workspace, stateDir);
  const isTracked = trackedFolders(workspace, INSTALLED);
  // The first answer stands, also after a rename. Otherwise all that a folder holds would seem to come or go.
  const answers = new Map<string, boolean>();
  const isInstalled = (path: string, { ino, birthtimeMs }: Stats) => {
    const key = `${ino} ${birthtimeMs}`;
    if (!answers.has(key)) answers.set(key, !isTracked(path));
    return answers.get(key);
  };
  return (path, stats) => {
    const name = nameOf(path);
    if (path === state || draftOwner(name)) return false;
    // A pattern such as `logs/` is not meant to take a part out of a repository.
    if (repositoryOf(path)) return inRepository(path);
    if (CACHES.has(name)) return false;
    if (!stats.isDirectory()) return !isIgnored(path);
    const isLeftOut = OTHER_REPOSITORIES.has(name) || isIgnored(`${path}/`);
    return isLeftOut || (INSTALLED.has(name) && isInstalled(path, stats)) ? "opaque" : true;
  };
}

/** Matches paths against the text of a `.gitignore`. */
export async function matcherOf(patterns: string): Promise<(path: string) => boolean> {
  if (!patterns) return () => false;
  const rules = (await import("ignore")).default({ ignorecase: false, allowRelativePaths: true }).add(patterns);
  return (path) => rules.ignores(path);
}

/** `path` relative to `root`, if it is that folder or lies below it. */
export function pathWithin(root: string, path: string): string | undefined {
  const inner = relative(root, path);
  return inner === ".." || inner.startsWith("../") || isAbsolute(inner) ? undefined : inner;
}
