// The one way in which history changes a workspace: plan, keep what the plan displaces, write that down, then act.
import { setTimeout as delay } from "node:timers/promises";
import { CellhostError, messageOf } from "../core/errors.ts";
import type { Undo } from "../core/undo.ts";
import type { InterpreterId } from "../process/proc.ts";
import {
  byPath,
  type Change,
  differs,
  digestOf,
  type Entry,
  identityOf,
  isFolder,
  isSame,
  isUnder,
  nameOf,
  parentOf,
  repositoryOf,
} from "./entry.ts";
import { Folder, reasonOf } from "./folder.ts";
import { pace } from "./pace.ts";
import { applyStages } from "./plan/apply.ts";
import { mainOf } from "./plan/databases.ts";
import type { Present } from "./plan/draft.ts";
import { formerTips } from "./plan/git-refs.ts";
import { findHolders, type HoldersOf } from "./plan/open-files.ts";
import { type Plan, planReversal } from "./plan/plan.ts";
import { timesOf } from "./plan/times.ts";
import { CHANGED_SINCE, type Context, inUse } from "./plan/unit.ts";
import { premisesOf } from "./plan/units.ts";
import { hashStart } from "./store/contents.ts";
import type { LedgerEntry } from "./store/ledger.ts";
import { mayBeDatabase, withSource } from "./store/source.ts";
import type { ContentStore } from "./store/store.ts";
import type { HostWork } from "./watch/authors.ts";
import { CACHES } from "./watch/coverage.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

/** How long a running git command gets to finish. An editor's takes a moment. */
const GIT_WAIT_MS = 1500;
const RETRIES = 2;
const STALE_MS = 100;

export interface RewriteOptions extends Pick<HostWork, "onBehalf"> {
  /** The entry under which what is displaced is kept. Without one, the caller has it elsewhere. */
  entry?: Omit<LedgerEntry, "at" | "changes">;
  force?: boolean;
  dryRun?: boolean;
  isSpared?: Context["isSpared"];
  /** The session's interpreter, which may have files open. Unless it `goesOn`, it is about to be replaced. */
  own?: { interpreter?: InterpreterId; goesOn?: boolean };
  /** Replaces files whoever has them open. */
  evenIfOpen?: boolean;
  /** Is called with the plan just before the first change. If it throws, nothing has changed. */
  confirm?(plan: Rewritten): void;
}

export interface Rewritten extends Pick<Plan, "changes" | "left" | "merged"> {
  /** Those of `changes` whose `before` was overwritten or removed, and is kept. */
  displaced: Change[];
  /** Where the branches were that it moves. */
  tips?: string[];
}

/** Takes back these lists of changes, the newest first. */
export async function rewrite(index: WorkspaceIndex, steps: Change[][], options: RewriteOptions): Promise<Rewritten> {
  const { store, settings, tree } = index;
  const paths = steps.flatMap((changes) => changes.map(({ path }) => path));
  if (paths.length === 0) {
    const nothing = { changes: [], left: [], merged: [], displaced: [] };
    if (!options.dryRun) options.confirm?.(nothing);
    return nothing;
  }
  if (!store) throw new CellhostError("cannot_undo", "History keeps no copies of this workspace's files.");

  const unkept = new Map<Entry | undefined, string>();
  const kept = new Set<string>();
  for (let round = 1; ; round++) {
    // The index of a database's log is written through a memory map, which gives no event.
    await index.settle(paths.flatMap((path) => (path.endsWith("-wal") ? [path, path.replace(/wal$/, "shm")] : path)));
    await identifyLarge(index, steps.flat());
    await waitForGit(index, steps.flat());
    const holdersOf = options.evenIfOpen ? () => [] : await findHolders(settings.workspace, options.own?.interpreter);
    const plan = planReversal(steps, presentOf(index), contextOf(index, store, holdersOf, unkept, options));
    if (options.entry && options.entry.kind !== "resume") plan.left.push(...cutOffWriters(plan, holdersOf));
    const displaced = displacedBy(plan);
    if (options.dryRun) return { ...plan, displaced };

    // A database's log can come back only beside the file that it had, and a ref may be in `packed-refs`, so those are kept too.
    const premises = premisesOf(plan.changes, tree.entries, store);
    // And a branch can come back only with its commits, which git may prune. They stand in the entry as if removed.
    const changed = new Set(plan.changes.map(({ path }) => path));
    const added = plan.units.flatMap((unit) => unit.added ?? []).filter((path) => !changed.has(path));
    const objects = added.map((path): Change => ({ path, before: tree.entries.get(path), ifPruned: true }));
    const needed = options.entry ? [...displaced, ...premises, ...objects] : [];
    const plannedAt = performance.now();
    let hasFailed = false;
    for (const change of needed.filter(({ before }) => !kept.has(digestOf(before) ?? ""))) {
      const reason = await keep(index, store, change);
      if (!reason) kept.add(digestOf(change.before) ?? "none");
      else if (reason !== CHANGED_SINCE || round > RETRIES) unkept.set(change.before, reason);
      hasFailed ||= reason !== undefined && displaced.includes(change);
    }
    // Others may have saved or opened files meanwhile. Nothing has been touched yet, so the plan is made again.
    const isStale = round <= RETRIES && performance.now() - plannedAt > STALE_MS;
    if (round > 2 * RETRIES && hasFailed)
      throw new CellhostError("cannot_undo", "The files keep changing. Try again when they have stopped.");
    if (hasFailed || isStale) continue;
    // A resumed cell must find its files as they were, and may go by their times.
    const exactTimes = options.entry?.kind === "resume" ? retimed(steps, plan, tree.entries) : undefined;
    return carryOut(
      index,
      store,
      { ...plan, displaced, premises: [...premises, ...objects], exactTimes },
      holdersOf,
      options,
    );
  }
}

/** Takes back changes that may have been made only in part, by a host that was killed or by a plan that failed. */
export async function rollBack(index: WorkspaceIndex, changes: Change[], options: RewriteOptions): Promise<Rewritten> {
  await index.settle(changes.map(({ path }) => path));
  const keyOf = (entry?: Entry) =>
    entry?.kind === "file" ? (entry.digest ?? identityOf(entry)) : JSON.stringify(entry);
  const ours = new Set(changes.flatMap(({ before, after }) => [before, after].map(keyOf)));
  // Anything else at a path is what someone has put there since.
  const actual = changes.map((change) => {
    const now = index.tree.entries.get(change.path);
    return !now || isFolder(now) || ours.has(keyOf(now)) ? { ...change, after: now } : change;
  });
  return rewrite(index, [actual], options);
}

async function carryOut(
  index: WorkspaceIndex,
  store: ContentStore,
  plan: Plan & Rewritten & { premises: Change[]; exactTimes?: Change[] },
  holdersOf: HoldersOf,
  { entry, confirm, onBehalf, own, evenIfOpen }: RewriteOptions,
): Promise<Rewritten> {
  const { tree, root } = index;
  const at = Date.now();
  const note = (changes: Change[]) =>
    entry && index.ledger.write({ ...entry, at, changes: [...changes, ...plan.premises] });
  confirm?.(plan);
  if (plan.stages.length === 0 && !plan.exactTimes?.length) return plan;
  try {
    note(plan.changes);
  } catch (error) {
    throw new CellhostError(
      "cannot_undo",
      `The state folder cannot be written (${messageOf(error)}). Put that right, and try again.`,
    );
  }

  const stages = [...plan.stages, { edits: plan.exactTimes ?? renamedSources(plan) }];
  const edits = stages.flatMap((stage) => ("edits" in stage ? stage.edits : []));
  const planned = new Map(plan.changes.map(({ path, after }) => [path, after]));
  const times = plan.exactTimes
    ? new Map(edits.flatMap(({ after }) => (after?.kind === "file" ? [[after, after.mtimeMs] as const] : [])))
    : await timesOf(edits, tree.entries, store);
  const inPlace = ({ path, before }: Change) => {
    const database = plan.units.find((unit) => !unit.name.endsWith("/") && unit.needs(path));
    if (database) return database.inPlace ?? false;
    return holdersOf(before).some((holder) => holder.isOwn && holder.writes) || undefined;
  };
  const renamed = plan.stages.flatMap((stage) =>
    "edits" in stage || !isFolder(stage.entry) ? [] : [stage.from, stage.to],
  );
  const touches = (path: string) => planned.has(path) || renamed.some((folder) => isUnder(path, folder));
  const failed = await index.asHost({ touches, onBehalf, isEntry: entry !== undefined }, async () => {
    const writing = { root, store, times, written: new Map(), inPlace };
    const failures = await applyStages(stages, writing);
    for (const path of planned.keys()) tree.hint(path);
    return failures;
  });

  const left = new Map([...plan.left.map(({ path, reason }) => [path, reason] as const), ...failed]);
  for (const unit of plan.units) {
    const [path, reason] = [...failed].find(([each]) => unit.needs(each)) ?? [];
    if (!path) continue;
    const bound = plan.changes.filter((change) => unit.binds(change.path));
    await rollBack(index, bound, { entry: entry && { ...entry, key: `${entry.key}b` }, onBehalf, own, evenIfOpen });
    for (const each of failed.keys()) if (unit.binds(each)) left.delete(each);
    left.set(unit.name, `${path} could not go back: ${reason}`);
  }

  await index.settle([]);
  const changes = plan.changes.flatMap((change) => {
    const now = tree.entries.get(change.path);
    if (failed.size > 0 && isSame(now, change.before)) return [];
    // A person may have saved it again already, which a redo must not take for ours.
    return failed.size > 0 || isFolder(now) || isSame(now, change.after) ? { ...change, after: now } : change;
  });
  try {
    if (failed.size > 0 && entry) {
      note(changes);
      // What could not be written stands as an entry of its own, so that a restore can try again.
      const missed = plan.changes.map(({ path, after }) => ({ path, before: after, after: tree.entries.get(path) }));
      index.ledger.write({
        ...entry,
        key: `${entry.key}c`,
        id: undefined,
        at: Date.now() + 1,
        changes: missed.filter(differs),
      });
    }
  } catch {
    // The entry stays as it was planned, which has all that was displaced.
  }
  const changed = new Set(changes.map(({ path }) => path));
  return {
    changes: [...changes, ...premisesOf(changes, tree.entries, store)],
    left: [...left].map(([path, reason]): Undo["left"][number] => ({ path, reason })).sort(byPath),
    merged: plan.merged.filter((path) => changed.has(path)),
    displaced: plan.displaced.filter(({ path }) => changed.has(path)),
    tips: formerTips(changes, (path) => tree.entries.get(path), store),
  };
}

/** A file that has no copy is known by its inode, unless history wrote it. Then only its contents tell. */
async function identifyLarge({ tree, root, folder }: WorkspaceIndex, changes: Change[]): Promise<void> {
  for (const { path, after } of changes) {
    const now = tree.entries.get(path);
    if (now?.kind !== "file" || now.digest || after?.kind !== "file" || !after.digest) continue;
    if (after.size !== now.size || isSame(now, after)) continue;
    try {
      using parent = Folder.open(root, parentOf(path));
      now.digest = await withSource(parent, { path, entry: now }, folder, ({ file }) => hashStart(file.fd, now.size));
    } catch {
      // It then counts as changed.
    }
  }
}

/** A renamed file keeps its time, so a build would not see that its path has other contents. These edits only set that. */
function renamedSources({ stages, changes }: Plan): Change[] {
  const written = new Set(stages.flatMap((stage) => ("edits" in stage ? stage.edits.map(({ after }) => after) : [])));
  const alone = new Set(stages.map((stage) => "entry" in stage && stage.entry));
  const renamed = changes.filter(
    ({ before, after }) => digestOf(after) && after && !written.has(after) && (before || alone.has(after)),
  );
  return renamed.filter(differs).map(({ path, after }) => ({ path, before: after, after }));
}

/** The files that have the contents that they should, and another time. These edits only set that. */
function retimed(steps: Change[][], { changes }: Plan, entries: ReadonlyMap<string, Entry>): Change[] {
  const planned = new Set(changes.map(({ path }) => path));
  return steps.flat().flatMap(({ path, before }) => {
    const now = entries.get(path);
    if (now?.kind !== "file" || before?.kind !== "file" || planned.has(path)) return [];
    if (repositoryOf(path) || mayBeDatabase(now.size) || mainOf(path) !== path) return [];
    const isOnlyTime = now.digest && isSame(now, before) && now.mtimeMs !== before.mtimeMs;
    return isOnlyTime ? { path, before: now, after: { ...now, mtimeMs: before.mtimeMs } } : [];
  });
}

/** A process that had a file open when it was deleted or replaced goes on writing to that one, and not to what comes back. */
function cutOffWriters({ changes }: Plan, holdersOf: HoldersOf): Undo["left"] {
  return changes.flatMap(({ path, before, after }) => {
    const isGone = after?.kind === "file" && !(before?.kind === "file" && before.inode === after.inode);
    const writer =
      isGone && mainOf(path) === path && holdersOf(after).find((it) => it.writes && !it.isOwn && it.path === path);
    const advice = "still has the deleted file open, so its writes do not reach this one. Restart it";
    return writer ? { path, reason: `${writer.name} (process ${writer.pid}) ${advice}` } : [];
  });
}

function displacedBy({ stages, changes, units }: Plan): Change[] {
  const isLogIndex = (path: string) => units.some(({ name }) => path === `${name}-shm`);
  const edits = stages.flatMap((stage) => ("edits" in stage ? stage.edits : []));
  const isLost = ({ before, after }: Change) =>
    !isFolder(before) &&
    !(before?.kind === "file" && after?.kind === "file" && isSame({ ...before, mode: after.mode }, after));
  const overwritten = new Set(edits.filter(isLost).map(({ before }) => before));
  return changes.filter(({ path, before }) => before && overwritten.has(before) && !isLogIndex(path));
}

/** Gives the reason if the file cannot be kept. A link is all in its entry. */
async function keep({ root, folder }: WorkspaceIndex, store: ContentStore, { path, before }: Change) {
  if (before?.kind !== "file") return undefined;
  await pace();
  try {
    using parent = Folder.open(root, parentOf(path));
    const digest = await withSource(parent, { path, entry: before }, folder, (source) =>
      store.keep(source, parent.at(nameOf(path))),
    );
    if (!digest || (before.digest ?? digest) !== digest) return CHANGED_SINCE;
    before.digest = digest;
    return undefined;
  } catch (error) {
    return `it could not be kept first: ${reasonOf(error)}`;
  }
}

function contextOf(
  index: WorkspaceIndex,
  store: ContentStore,
  holdersOf: HoldersOf,
  unkept: Map<Entry | undefined, string>,
  { force, own, entry: of, isSpared }: RewriteOptions,
): Context {
  // Its handles would keep their offsets and cached pages. Only a resume's are those of the version that returns.
  const isOwnStale = own?.goesOn && of !== undefined && of.kind !== "resume";
  return {
    workspace: index.settings.workspace,
    store,
    force,
    lacks: (entry) => index.lacks(entry),
    holderOf: (entry) =>
      holdersOf(entry).find(({ isOwn }) => !isOwn) ?? (own?.goesOn ? holdersOf(entry)[0] : undefined),
    protects(entry) {
      // What it writes from now on would go to a file that has no name.
      const writer = holdersOf(entry).find(({ isOwn, writes }) => writes && (!isOwn || isOwnStale));
      return writer ? inUse(writer) : unkept.get(entry);
    },
    isGuarded: (path) => index.isGuarded(path),
    sharedObstacle: (going) => index.sharedRefs?.obstacleTo(going),
    isSpared,
  };
}

function presentOf({ tree, root }: WorkspaceIndex): Present {
  return {
    entries: tree.entries,
    namesIn: (folder) => tree.namesIn(folder),
    holdsMore(path) {
      try {
        using folder = Folder.open(root, path);
        return folder.names().some((name) => !CACHES.has(name) && !tree.namesIn(path).has(name));
      } catch {
        return false; // Removing a folder fails by itself if it holds more.
      }
    },
  };
}

async function waitForGit(index: WorkspaceIndex, changes: Change[]): Promise<void> {
  const locks = [...new Set(changes.flatMap(({ path }) => repositoryOf(path) ?? []))].map(
    (root) => `${root}/index.lock`,
  );
  const leftByCell = new Set(changes.filter((change) => differs(change) && change.after).map(({ path }) => path));
  const isBusy = () => locks.some((lock) => index.tree.entries.has(lock) && !leftByCell.has(lock));
  for (
    const until = performance.now() + GIT_WAIT_MS;
    isBusy() && performance.now() < until;
    await index.settle(locks)
  ) {
    await delay(20);
  }
}
