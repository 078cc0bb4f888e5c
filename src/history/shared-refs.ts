// The worktrees of a repository share its refs, and other agents move theirs while a cell runs. So time does not tell
// whose a change is. A branch counts as this worktree's only while it has that branch checked out.
import { join } from "node:path";
import type { LinkedRepository } from "../sandbox/git-link.ts";
import { namesIn } from "../sandbox/installation.ts";
import { type Change, differs, isFolder, isUnder, nameOf } from "./entry.ts";
import { Folder, type OpenFile } from "./folder.ts";
import { idsIn, isInPack, MAX_READ_BYTES } from "./plan/git-objects.ts";
import { readAt } from "./store/contents.ts";
import type { ContentStore } from "./store/store.ts";

const PACKED = ".git/packed-refs";
const REF = /^\.git\/(?:logs\/)?(refs(?:\/.*)?)$/;
/** The lines of HEAD's log that name a branch which it was on. */
const MOVE = / (\d+) [+-]\d{4}\t(?:checkout: moving from|Branch: renamed|rebase.*\(finish\): returning) (.*)$/gm;
const LOG_TAIL_BYTES = 65_536;

/** A linked worktree's part in its repository. The repository's objects are not copied, so these are read in place. */
export class SharedRefs {
  readonly #own: string;
  readonly #common: string;
  readonly #store?: ContentStore;

  constructor({ own, common }: LinkedRepository, store: ContentStore | undefined) {
    [this.#own, this.#common, this.#store] = [own, common, store];
  }

  /** Of the shared refs, only branches can be a worktree's own. */
  static covers(path: string): boolean {
    const ref = REF.exec(path)?.[1];
    return ref === undefined || ref === "refs" || isUnder(ref, "refs/heads");
  }

  /** Those of the changes, all made after `sinceMs`, that are not another worktree's work. */
  ownOf(changes: Change[], sinceMs: number): Change[] {
    if (!changes.some(({ path }) => path === PACKED || REF.test(path))) return changes;
    const theirs = this.checkedOutElsewhere();
    const ours = [...branchesOf(this.#own), ...this.#visited(sinceMs)].filter((branch) => !theirs.has(branch));
    return changes.filter(({ path, before, after }) => {
      if (path === PACKED) {
        const [was, is] = [
          this.#store?.read(before, MAX_READ_BYTES)?.toString() ?? "",
          read(this.#common, nameOf(path)),
        ];
        return ours.some((branch) => packedId(was, branch) !== packedId(is, branch));
      }
      const ref = REF.exec(path)?.[1];
      // A folder that was made stays, since another's branch may come to lie in it.
      return !ref || (!isFolder(after) && ours.some((branch) => isUnder(branch, ref)));
    });
  }

  /** Why these paths cannot be given their `before`, if they cannot. */
  obstacleTo(going: Change[]): string | undefined {
    const contents = (entry: Change["before"]) => this.#store?.read(entry, MAX_READ_BYTES);
    const edits = going.filter(differs);
    if (edits.some(({ path }) => path === PACKED))
      return "its branch was packed or removed in packed-refs, which the other worktrees share";
    const theirs = this.checkedOutElsewhere();
    for (const { path, before, after } of edits) {
      if (path === ".git/HEAD" && !before) return "the worktree's own folder in the repository would be removed";
      const branch = path === ".git/HEAD" ? branchIn(String(contents(before))) : REF.exec(path)?.[1];
      if (branch && theirs.has(branch)) return `${theirs.get(branch)} has ${branch} checked out`;
      const named = new Set(idsIn(path, contents(after)));
      const needed = idsIn(path, contents(before)).filter((id) => !named.has(id) && /[^0]/.test(id));
      if (!path.startsWith(".git/modules/") && this.lacksAny(needed))
        return "objects that it would need have been pruned since";
    }
    return undefined;
  }

  /** Who has each branch. */
  checkedOutElsewhere(): Map<string, string> {
    const linked = namesIn(join(this.#common, "worktrees")).map((name) => join(this.#common, "worktrees", name));
    const isBare = /^\s*bare\s*=\s*true/m.test(read(this.#common, "config") + read(this.#common, "config.worktree"));
    const others = [...(isBare ? [] : [this.#common]), ...linked].filter((folder) => folder !== this.#own);
    const who = (folder: string) => (folder === this.#common ? "the main worktree" : `the worktree ${nameOf(folder)}`);
    return new Map(others.flatMap((folder) => branchesOf(folder).map((branch) => [branch, who(folder)] as const)));
  }

  /** A command can leave a branch again before history looks. The log has whole seconds. */
  #visited(sinceMs: number): string[] {
    const moves = [...read(join(this.#own, "logs"), "HEAD", LOG_TAIL_BYTES).matchAll(MOVE)];
    const names = moves.flatMap(([, seconds, names = ""]) =>
      Number(seconds) >= Math.floor(sinceMs / 1000) - 1 ? names.split(/(?:^| )to /) : [],
    );
    return names.filter(Boolean).map((name) => name.replace(/^(refs\/heads\/)?/, "refs/heads/"));
  }

  lacksAny(ids: string[]): boolean {
    const objects = join(this.#common, "objects");
    // A repository can borrow another's objects, which are out of sight.
    if (ids.length === 0 || read(join(objects, "info"), "alternates")) return false;
    let missing = ids.filter((id) => !withFile(join(objects, id.slice(0, 2)), id.slice(2), () => true));
    for (const index of namesIn(join(objects, "pack")).filter((name) => name.endsWith(".idx"))) {
      const outside = ({ fd }: OpenFile) => missing.filter((id) => !isInPack(fd, Buffer.from(id, "hex")));
      missing = withFile(join(objects, "pack"), index, outside) ?? missing;
    }
    return missing.length > 0;
  }
}

/** The branch that the checkout with this state folder is on, or is rebasing. */
function branchesOf(folder: string): string[] {
  const rebased = ["rebase-merge", "rebase-apply"].map((name) => read(join(folder, name), "head-name").trim());
  return [branchIn(read(folder, "HEAD")) ?? "", ...rebased].filter((name) => name.startsWith("refs/heads/"));
}

function branchIn(head: string): string | undefined {
  return /^ref: (refs\/[^\n]+)/.exec(head)?.[1];
}

function packedId(list: string, ref: string): string {
  const end = list.indexOf(` ${ref}\n`);
  return end < 0 ? "" : list.slice(list.lastIndexOf("\n", end) + 1, end);
}

/** The end of a file, or "" if there is none. */
export function read(folder: string, name: string, maxBytes = MAX_READ_BYTES): string {
  const tail = ({ fd, stats: { size } }: OpenFile) =>
    readAt(fd, Math.max(0, size - maxBytes), Math.min(size, maxBytes));
  return withFile(folder, name, tail)?.toString() ?? "";
}

/** Cells can write the repository, so no link is followed. */
function withFile<T>(path: string, name: string, use: (file: OpenFile) => T): T | undefined {
  try {
    using folder = Folder.open("/", path.slice(1));
    using file = folder.openFile(name);
    return use(file);
  } catch {
    return undefined;
  }
}
