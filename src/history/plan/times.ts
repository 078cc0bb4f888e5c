// Build tools go by times. A source that comes back must look new, or what was built from the other version passes for
// fresh. A product that comes back must look as old as it is, or it passes for fresh itself.
import { type Change, childOf, type Entry, type FileEntry, foldersAbove, repositoryOf } from "../entry.ts";
import type { ContentStore } from "../store/store.ts";
import { matcherOf } from "../watch/coverage.ts";

const MAX_READ_BYTES = 1 << 20;
/** ELF, an archive of objects, Mach-O and a Java class. */
const COMPILED = /^(7f454c46|213c6172|cffaedfe|cafebabe)/;

type Matcher = (path: string) => boolean;

/** The time to give each file that these edits write. Those that look new keep their order among themselves. */
export async function timesOf(edits: Change[], at: (path: string) => Entry | undefined, store: ContentStore) {
  const isProduct = productFinder(at, store);
  const times = new Map<Entry, number>();
  const sources: FileEntry[] = [];
  for (const { path, after } of edits) {
    if (after?.kind !== "file") continue;
    const isCompiled = () => COMPILED.test(store.read(after, 4)?.toString("hex") ?? "");
    if (after.mtimeMs > 0 && (repositoryOf(path) || (await isProduct(path)) || isCompiled()))
      times.set(after, after.mtimeMs);
    else sources.push(after);
  }
  const ranks = new Map(
    [...new Set(sources.map(({ mtimeMs }) => mtimeMs))].sort((a, b) => a - b).map((ms, rank) => [ms, rank]),
  );
  const now = Date.now();
  for (const source of sources) times.set(source, now + 0.002 * (ranks.get(source.mtimeMs) ?? 0));
  return times;
}

/** Tells whether a `.gitignore` above a path lists it, or a makefile there has it as a target. */
export function productFinder(at: (path: string) => Entry | undefined, store: ContentStore | undefined) {
  const matchers = new Map<string, Matcher[]>();
  const textOf = (folder: string, name: string) =>
    store?.read(at(childOf(folder, name)), MAX_READ_BYTES)?.toString() ?? "";
  return async (path: string): Promise<boolean> => {
    for (const folder of foldersAbove(path)) {
      if (!matchers.has(folder)) {
        const makefile = ["GNUmakefile", "makefile", "Makefile"].map((name) => textOf(folder, name)).join("\n");
        matchers.set(folder, [await matcherOf(textOf(folder, ".gitignore")), await matcherOf(targetsOf(makefile))]);
      }
      if (matchers.get(folder)?.some((matches) => matches(path.slice(folder ? folder.length + 1 : 0)))) return true;
    }
    return false;
  };
}

/** The targets of a makefile's rules, as patterns. Plain variables are expanded, and functions are not. */
function targetsOf(makefile: string): string {
  const variables = new Map([...makefile.matchAll(/^(\w+)[ \t]*[:?]?=(.*)/gm)].map(([, name, value]) => [name, value]));
  const expand = (text: string) => text.replace(/\$[({](\w+)[)}]/g, (_, name) => variables.get(name)?.trim() ?? "$");
  const targets = [...makefile.matchAll(/^([^\s#=:][^#=:\n]*)::?(?!=)/gm)].map(([, list = ""]) => expand(expand(list)));
  const names = targets
    .flatMap((list) => list.trim().split(/\s+/))
    .filter((name) => name !== "%" && !name.includes("$"));
  // A target such as `test` or `docs` often has the name of a folder of sources, and does not stand for those.
  return names
    .flatMap((name) => [`/${name.replace("%", "**/*").replace(/([^/])\*\*\//, "$1")}`, `!/${name}/`])
    .join("\n");
}
