// Finds the repository of a linked worktree or a submodule. A cell can write the `.git` file and `commondir`, so the
// first is only a pointer to where git's own link back must be, and the second is never read.
import { basename, dirname, join, resolve } from "node:path";
import { entryAt, follow, isWithin, movableLink, readSettings } from "../files/paths.ts";

/** Real paths. */
export interface LinkedRepository {
  /** Has this checkout's HEAD and index. */
  own: string;
  /** Has the objects, branches, hooks and config. For a submodule it is `own`. */
  common: string;
  /** `own`, as the `.git` file spells it. */
  named: string;
}

/** The repository that names the folder `top` as its checkout. `writable` is what cells can write apart from it. */
export function linkedRepository(top: string, writable: string[]): LinkedRepository | undefined {
  const file = join(top, ".git");
  const pointer = entryAt(file)?.isFile() && readSettings(file)?.match(/^gitdir: ([^\0\r\n]+)/)?.[1];
  if (!pointer) return undefined;
  const named = resolve(top, pointer);
  const trail = follow(named);
  const own = trail.real;
  const isWorktree = basename(dirname(own)) === "worktrees" && entryAt(join(own, "gitdir"));
  const common = isWorktree ? dirname(dirname(own)) : own;
  // A cell could have forged the link back, unless it can write the whole repository anyway.
  const isForgeable = isWithin(own, writable) && !isWithin(common, writable);
  if (isForgeable || movableLink(trail, writable) || !isRepository(common)) return undefined;

  const back = isWorktree ? checkoutOf(own) : configuredCheckout(own);
  const isOurs = back !== undefined && follow(back).real === top && !movableLink(follow(back), writable);
  return isOurs ? { own, common, named } : undefined;
}

/** Whether this is a `.git` folder or a bare repository. */
export function isRepository(folder: string): boolean {
  return ["HEAD", "objects", "refs"].every((name) => entryAt(join(folder, name)));
}

/** Where the files are of the linked worktree that keeps its state in this folder. */
export function checkoutOf(own: string): string | undefined {
  const file = readSettings(join(own, "gitdir"))?.replace(/[\r\n]+$/, "");
  return file && basename(file) === ".git" ? dirname(resolve(own, file)) : undefined;
}

/** `core.worktree`, as git writes it. A sparse checkout moves it to the second file. */
function configuredCheckout(own: string): string | undefined {
  const text = ["config", "config.worktree"].map((name) => readSettings(join(own, name)) ?? "").join("\n");
  const core = text.split(/^(?=[ \t]*\[)/m).filter((section) => /^\s*\[core\]/i.test(section));
  const value = [...core.join("").matchAll(/^[ \t]*worktree[ \t]*=[ \t]*(.+?)[ \t\r]*$/gim)].at(-1)?.[1];
  return value && resolve(own, value.replace(/\\(.)|"/g, "$1"));
}
