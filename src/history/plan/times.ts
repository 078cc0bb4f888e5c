// Build tools go by times. A source that comes back must look new, or what was built from the other version passes for
// fresh. A product that comes back must look as old as it is, or it passes for fresh itself. So must a file that was only
// away, unless make reads it, as people and scripts go by times too.
import { type Change, childOf, type Entry, type FileEntry, foldersAbove, repositoryOf } from "../entry.ts";
import type { ContentStore } from "../store/store.ts";
import { matcherOf } from "../watch/coverage.ts";

const MAX_READ_BYTES = 1 << 20;
/** ELF, an archive of objects, Mach-O and a Java class. */
const COMPILED = /^(7f454c46|213c6172|cffaedfe|cafebabe)/;
const ROLES = ["target", "prerequisite", "ignored"] as const;

type Role = (typeof ROLES)[number];

/**
 * The time to give each file that these edits write, where `entries` is the workspace before them. Those that look new
 * keep their order among themselves.
 */
export async function timesOf(edits: Change[], entries: ReadonlyMap<string, Entry>, store: ContentStore) {
  const edited = new Map(edits.map(({ path, after }) => [path, after]));
  const roleOf = roleFinder((path) => edited.get(path) ?? entries.get(path), store);
  let staying: [string, FileEntry][] | undefined;

  /** A file that git ignores is a product, unless another has been made since and may be made from it. */
  async function keepsTime({ path, before }: Change, after: FileEntry): Promise<boolean> {
    const role = await roleOf(path);
    if (!entries.has(path) && role !== "prerequisite") return true;
    if (role === "target" || COMPILED.test(store.read(after, 4)?.toString("hex") ?? "")) return true;
    if (role !== "ignored" || before?.kind !== "file") return role === "ignored";
    staying ??= [...entries]
      .filter((it): it is [string, FileEntry] => it[1].kind === "file" && !edited.has(it[0]) && !repositoryOf(it[0]))
      .sort(([, a], [, b]) => b.mtimeMs - a.mtimeMs);
    for (const [other, { mtimeMs }] of staying) {
      if (mtimeMs < before.mtimeMs) break;
      if (["target", "ignored"].includes((await roleOf(other)) ?? "")) return false;
    }
    return true;
  }

  const times = new Map<Entry, number>();
  const sources: FileEntry[] = [];
  for (const edit of edits) {
    const { path, after } = edit;
    if (after?.kind !== "file") continue;
    if (after.mtimeMs > 0 && (repositoryOf(path) || (await keepsTime(edit, after)))) times.set(after, after.mtimeMs);
    else sources.push(after);
  }
  const order = [...new Set(sources.map(({ mtimeMs }) => mtimeMs))].sort((a, b) => a - b);
  const [ranks, now] = [new Map(order.map((ms, rank) => [ms, rank])), Date.now()];
  for (const source of sources) times.set(source, now + 0.002 * (ranks.get(source.mtimeMs) ?? 0));
  return times;
}

/** Tells what the makefiles and `.gitignore` files above a path say that it is. */
export function roleFinder(at: (path: string) => Entry | undefined, store: ContentStore | undefined) {
  const matchers = new Map<string, ((path: string) => boolean)[]>();
  const textOf = (folder: string, name: string) =>
    store?.read(at(childOf(folder, name)), MAX_READ_BYTES)?.toString() ?? "";
  return async (path: string): Promise<Role | undefined> => {
    const folders = foldersAbove(path);
    for (const folder of folders.filter((each) => !matchers.has(each))) {
      const makefile = ["GNUmakefile", "makefile", "Makefile"].map((name) => textOf(folder, name)).join("\n");
      matchers.set(folder, await Promise.all([...sidesOf(makefile), textOf(folder, ".gitignore")].map(matcherOf)));
    }
    const within = (folder: string) => path.slice(folder ? folder.length + 1 : 0);
    return ROLES.find((_, index) => folders.some((folder) => matchers.get(folder)?.[index]?.(within(folder))));
  };
}

/** The targets and the prerequisites of a makefile's rules, as patterns. Plain variables are expanded, and functions are not. */
function sidesOf(makefile: string): string[] {
  const variables = new Map([...makefile.matchAll(/^(\w+)[ \t]*[:?]?=(.*)/gm)].map(([, name, value]) => [name, value]));
  const expand = (text: string) => text.replace(/\$[({](\w+)[)}]/g, (_, name) => variables.get(name)?.trim() ?? "$");
  const rules = [...makefile.matchAll(/^([^\s#=:][^#=:\n]*)::?(?!=)([^#;\n]*)/gm)];
  return [1, 2].map((side) => {
    const words = rules.flatMap((rule) => expand(expand(rule[side] ?? "")).split(/\s+/));
    const names = words.filter((name) => name && name !== "%" && !name.includes("$"));
    // A target such as `test` or `docs` often has the name of a folder of sources, and does not stand for those.
    const patterns = names.flatMap((name) => [`/${name.replace(/(^|\/)%/, "$1**/*").replace("%", "*")}`, `!/${name}/`]);
    const wildcards = side === 2 ? (makefile.match(/(?<=wildcard[^)\n]*)\*\.\w+/g) ?? []) : [];
    return [...patterns, ...wildcards].join("\n");
  });
}
