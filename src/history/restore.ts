import { CellhostError } from "../core/errors.ts";
import type { Restored, RestoreOptions, Version } from "../core/undo.ts";
import { type Change, changeOf, differs, foldersAbove, isFolder, isUnder, listed, net, repositoryOf } from "./entry.ts";
import { entriesOf } from "./listing.ts";
import { restoreNotices, UNLISTED } from "./notices.ts";
import { logsOf, onlyMovesLog } from "./plan/databases.ts";
import { otherObjects, partOf, untilGaps } from "./plan/git.ts";
import { altersRef, refChanges } from "./plan/git-refs.ts";
import { pathOf } from "./plan/select.ts";
import { unitFinder } from "./plan/units.ts";
import { type RewriteOptions, rewrite } from "./rewrite.ts";
import { KEEP_DAYS } from "./store/layout.ts";
import { Ledger, type LedgerEntry } from "./store/ledger.ts";
import type { Timeline } from "./timeline.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

/** A model hears of these only from their own session. */
const RECOVERIES = new Set<string>(["undo", "redo", "restore"]);

/** Whose cells count, beside all that history itself has done in the workspace. */
export interface Asker extends Pick<RewriteOptions, "own"> {
  /** By the names of their sessions. */
  timelines: Map<string, Timeline>;
  /** The session whose numbers are meant. */
  session?: string;
}

/** The entries that changed a path or what is below it, the newest first. */
export async function versionsOf(index: WorkspaceIndex, asker: Asker, given: string): Promise<Version[]> {
  const path = pathOf(index, given);
  await index.look();
  return entriesFor(index, asker, path).map(({ key, id, kind, at, changes }) => {
    const own = changes.find((change) => change.path === path && differs(change));
    return { key, id, kind, at, change: own ? changeOf(own.before, own.after) : "modified" };
  });
}

/** Gives a path what it had before an entry changed it. That is an entry too, so what it displaces is kept. */
export async function restore(
  index: WorkspaceIndex,
  asker: Asker,
  given: string,
  { before, dryRun, by }: RestoreOptions,
): Promise<Restored> {
  const path = pathOf(index, given);
  await index.look();
  const entries = entriesFor(index, asker, path);
  const source = choose(entries, asker, before, given);
  if (by === "model" && before === undefined && source.session !== asker.session && RECOVERIES.has(source.kind)) {
    const what = `The latest change to ${given} is another session's ${source.kind}, which may have mended it already.`;
    throw new CellhostError("unavailable", `${what} Read the file. To take that back, give before: "${source.key}".`);
  }
  // Later entries may have changed other files of a folder. What a person has since done in git is not taken with it.
  const since = entries
    .slice(0, entries.indexOf(source) + 1)
    .reverse()
    .flatMap(({ kind, changes }, at) =>
      kind === "outside" && at > 0 && !repositoryOf(path) ? changes.filter((it) => !repositoryOf(it.path)) : changes,
    );
  const changed = new Set(since.filter(differs).map((change) => change.path));
  const all = net(untilGaps(since, index.store));
  await index.settle([path, ...all.map((change) => change.path), ...foldersAbove(path)]);
  const at = (each: string) => index.tree.entries.get(each);
  const unitOf = unitFinder(all, { at, store: index.store });
  const unit = unitOf(path);
  const isNeeded = (each: string) =>
    unit?.root === unitOf(each)?.root && (unit?.kind === "database" || partOf(each) === "object");
  const own =
    refChanges(path, all, { at, store: index.store }) ??
    all.filter((it) => isUnder(it.path, path) && (changed.has(it.path) || unitOf(it.path)));
  if (typeof own === "string") {
    const refused = { changes: [], left: [{ path, reason: own }], merged: [], displaced: [] };
    return { files: [], left: refused.left, notices: restoreNotices(path, source, refused, undefined) };
  }
  const changes = [...own, ...all.filter((it) => unit && !isUnder(it.path, path) && isNeeded(it.path))]
    // A whole repository goes back only if it has not changed since, or a later commit would leave its branch.
    .map((it) =>
      repositoryOf(it.path) && !repositoryOf(path) && partOf(it.path) === "state" ? it : { ...it, after: at(it.path) },
    );
  const needed = new Set(changes.flatMap((change) => (change.before ? foldersAbove(change.path) : [])));
  for (const change of changes) needed.delete(change.path);
  const folders = [...needed].flatMap((each): Change[] =>
    each && !at(each) ? [{ path: each, before: { kind: "folder", mode: 0o755 } }] : [],
  );

  const entry = { key: Ledger.newKey(), kind: "restore", session: asker.session } as const;
  const done = await rewrite(index, [[...folders, ...changes, ...otherObjects(changes, index.tree.entries)]], {
    entry,
    own: asker.own,
    dryRun,
  });
  return {
    files: listed(done.changes),
    left: done.left,
    notices: restoreNotices(
      changes.some((it) => it.path !== path && isUnder(it.path, path)) ? `${path || "."}/` : path,
      source,
      done,
      dryRun ? undefined : entry.key,
    ),
  };
}

function entriesFor(index: WorkspaceIndex, { timelines }: Asker, path: string): LedgerEntry[] {
  const logs = logsOf(path);
  const isAbout = (change: Change) => differs(change) && (isUnder(change.path, path) || logs.includes(change.path));
  const all = entriesOf(index, timelines);
  return [...all, ...unlistedChanges(index, all, isAbout)]
    .sort((a, b) => a.at - b.at)
    .reverse()
    .filter(({ changes }) => altersRef(path, changes, index.store) ?? changes.some(isAbout))
    .filter(({ changes }) => !onlyMovesLog(path, changes, index.store));
}

/**
 * A file that is not as its latest entry left it was changed in an entry that history no longer has, or unseen.
 * That is the change to take back, and not the one before it.
 */
function unlistedChanges(
  index: WorkspaceIndex,
  all: LedgerEntry[],
  isAbout: (change: Change) => boolean,
): LedgerEntry[] {
  const latest = new Map(all.flatMap((entry) => entry.changes.map((change) => [change.path, change] as const)));
  return all.flatMap(({ key, at, changes: own }) => {
    const changes = own
      .filter((change) => latest.get(change.path) === change && !repositoryOf(change.path))
      .map(({ path, after }) => ({ path, before: after, after: index.tree.entries.get(path) }))
      .filter((change) => isAbout(change) && !isFolder(change.before) && !isFolder(change.after));
    return changes.length > 0 ? { key: key + UNLISTED, kind: "outside" as const, at, changes } : [];
  });
}

/** `entries` are the newest first. Numbers belong to a session, so the asker's own come first. */
function choose(
  entries: LedgerEntry[],
  { session, timelines }: Asker,
  before: RestoreOptions["before"],
  given: string,
): LedgerEntry {
  const own = entries.filter((entry) => session !== undefined && entry.session === session);
  const isNamed = (entry: LedgerEntry) => before === undefined || entry.key === before || entry.id === before;
  const others = entries.filter(isNamed);
  if (before === undefined && entries[0]) return entries[0];
  const exact =
    own.findLast(isNamed) ?? (new Set(others.map((entry) => entry.session)).size === 1 ? others.at(-1) : undefined);
  // An entry that left the path alone found it as the next one did.
  const { steps = [], others: undone = [], log = [] } = timelines.get(session ?? "")?.state ?? {};
  const sinceMs =
    [...steps, ...undone].find(({ id }) => id === before)?.beganMs ?? log.find(({ id }) => id === before)?.at;
  const chosen =
    exact ??
    (others.length === 0 && sinceMs
      ? entries.findLast(({ at, kind, id }) => at > sinceMs && (kind !== "resume" || id))
      : undefined);
  if (chosen) return chosen;

  const advice = `\`cellhost restore ${given} --list\` shows its versions, each with a key to give in place of a number.`;
  if (others.length > 0)
    throw new CellhostError(
      "invalid_argument",
      `Several sessions have an entry ${before} that changed ${given}. ${advice}`,
    );
  if (entries.length > 0)
    throw new CellhostError("not_found", `History has no entry ${before} that changed ${given}. ${advice}`);
  const kept = `It has the latest cells, the latest changes between cells, and for ${KEEP_DAYS} days all that an undo, a redo, a resume or a restore displaced.`;
  throw new CellhostError("not_found", `History has no change to ${given}. ${kept}`);
}
