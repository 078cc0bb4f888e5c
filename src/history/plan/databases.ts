// A database is several files. One version of one with another of the next is a damaged database.
import { type Change, differs, type Entry, foldersAbove, isUnder } from "../entry.ts";
import { mayBeDatabase } from "../store/source.ts";
import type { ContentStore } from "../store/store.ts";
import type { Draft } from "./draft.ts";
import { pagesDigest } from "./sqlite.ts";
import { CHANGED_SINCE, type Context, inUse, type Unit, type View } from "./unit.ts";

/** SQLite's logs and the index of one, and DuckDB's log. */
const ENDINGS = ["-wal", "-journal", "-shm", ".wal"];
const HEADER = /^SQLite format 3\0|^.{8}DUCK/s;
/** The files by which the folders of PostgreSQL, MySQL, MongoDB, and LevelDB or RocksDB are known. */
const MARKERS = [["PG_VERSION"], ["ibdata1"], ["WiredTiger"], ["CURRENT", "LOCK"]];

/** Gives the database, a file or a folder, of which a path is part. `versionsOf` gives all that a path is or was. */
export function databaseFinder(versionsOf: (path: string) => Entry[], store: ContentStore | undefined) {
  const folders = new Map<string, boolean>();
  const isDatabaseFolder = (folder: string) => {
    const isMarked =
      folders.get(folder) ?? MARKERS.some((all) => all.every((name) => versionsOf(`${folder}/${name}`).length));
    folders.set(folder, isMarked);
    return isMarked;
  };
  return (path: string): string | undefined => {
    const folder = [path, ...foldersAbove(path)].findLast((above) => above && isDatabaseFolder(above));
    if (folder) return folder;
    const main = mainOf(path);
    const versions = versionsOf(main);
    // An encrypted one has no header, and is known by its log.
    const hasLog = () => ENDINGS.some((each) => versionsOf(main + each).length > 0);
    const isPaged = (entry: Entry) => entry.kind === "file" && entry.size % 512 === 0;
    const isDatabase = versions.some((entry) => isPaged(entry) && (hasLog() || hasHeader(entry, store)));
    return isDatabase || (main !== path && versionsOf(path).length === 0) ? main : undefined;
  };
}

/** The file whose log this would be, or else the path itself. */
export function mainOf(path: string): string {
  const ending = ENDINGS.find((each) => path.endsWith(each)) ?? "";
  return path.slice(0, path.length - ending.length);
}

/** A file that has no copy may be one. */
export function hasHeader(entry: Entry | undefined, store: ContentStore | undefined): boolean {
  if (entry?.kind !== "file" || !mayBeDatabase(entry.size)) return false;
  const start = store?.read(entry, 16);
  return !start || HEADER.test(start.toString("latin1"));
}

/** Any reader rewrites the index of a log, and SQLite makes it again. An empty log is as good as none. */
export function isScratch({ path, before, after }: Change): boolean {
  const isEmpty = (entry?: Entry) => !entry || (entry.kind === "file" && entry.size === 0);
  return path.endsWith("-shm") || (ENDINGS.some((each) => path.endsWith(each)) && isEmpty(before) && isEmpty(after));
}

/** The logs that a database at this path would have. */
export function logsOf(root: string): string[] {
  return ENDINGS.filter((ending) => ending !== "-shm").map((ending) => root + ending);
}

export function databasePremises(root: string): string[] {
  return [root, ...logsOf(root)];
}

/** `changes` are one step's to the database at `root`. `doubt` says why some may not be that step's own. */
export function databaseUnit(
  root: string,
  changes: Change[],
  doubt: string | undefined,
  draft: Draft,
  context: Context,
): Unit {
  const files = [...ENDINGS.map((ending) => root + ending), ...draft.subtree(root)];
  const holder = files.map((path) => context.holderOf(draft.at(path))).find(Boolean);
  // Without a log, an idle connection sees by the header's counters that the file has changed, as after any commit.
  const counters = (entry?: Entry) => context.store.read(entry, 40)?.toString("hex", 24);
  const [from, to] = [draft.at(root), changes.find(({ path }) => path === root)?.before].map(counters);
  const hasLog = ENDINGS.some(
    (it) => draft.at(root + it) || changes.some((each) => each.path === root + it && each.before),
  );
  const inPlace = Boolean(holder?.isOwn && !hasLog && from && to && from !== to);
  const isAs = (side: "before" | "after") => {
    const entryAt = (path: string) => changes.find((change) => change.path === path)?.[side];
    const different = changes.filter(({ path, ...sides }) => {
      const change = { path, before: sides[side], after: draft.at(path) };
      return differs(change) && !isScratch(change);
    });
    if (different.some(({ path }) => path !== root && path !== `${root}-wal`)) return false;
    const then = different.length > 0 && digest(entryAt(root), entryAt(`${root}-wal`), context.store);
    return (
      different.length === 0 ||
      (Boolean(then) && then === digest(draft.at(root), draft.at(`${root}-wal`), context.store))
    );
  };
  const isBack = changes.some(differs) && isAs("before");

  // A step of history's first format has no premises, so there a later log is known only by its time.
  const [main, log] = [changes.find(({ path }) => path === root)?.after, draft.at(`${root}-wal`)];
  const isLater = main?.kind === "file" && log?.kind === "file" && log.size > 0 && log.mtimeMs > main.mtimeMs;
  const isUnchanged = isAs("after") && !(isLater && changes.length === 1);

  const isBusy = holder && !inPlace && (changes.some(differs) || !isUnchanged);
  const obstacle = isBusy ? inUse(holder) : (doubt ?? (context.force || isUnchanged ? undefined : CHANGED_SINCE));
  const removed =
    changes.some(({ path }) => path === `${root}-shm`) || !changes.some(differs) ? [] : [{ path: `${root}-shm` }];
  const has = (path: string) => isUnder(path, root) || ENDINGS.some((ending) => path === root + ending);
  const wanted = isBack || !(changes.some(differs) || obstacle) ? [] : ([...changes, ...removed] as Change[]);
  return {
    name: root,
    obstacle: isBack ? undefined : obstacle,
    changes: wanted.map(({ path, before }) => ({ path, before, after: draft.at(path) })),
    inPlace,
    needs: has,
    binds: has,
  };
}

/** Whether a reader would find the same in both versions of the database at `root`. */
export function hasSameRows(root: string, versions: [View["at"], View["at"]], store: ContentStore): boolean {
  const [one, other] = versions.map((at) => digest(at(root), at(`${root}-wal`), store));
  return one !== undefined && one === other;
}

/** Whether these changes only move a database's log into it, as whoever closes it last does, or are to a log without one. */
export function onlyMovesLog(root: string, changes: Change[], store: ContentStore | undefined): boolean {
  const own = new Map(changes.filter(({ path }) => mainOf(path) === root).map((change) => [change.path, change]));
  const log = own.get(`${root}-wal`);
  if (!store || !log || !differs(log)) return false;
  if (!own.get(root)?.before && !own.get(root)?.after) return true;
  return hasSameRows(root, [(path) => own.get(path)?.before, (path) => own.get(path)?.after], store);
}

function digest(database: Entry | undefined, log: Entry | undefined, store: ContentStore): string | undefined {
  using first = store.open(database);
  using second = store.open(log);
  return first && (second || !log) ? pagesDigest(first, second) : undefined;
}
