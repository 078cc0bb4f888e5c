// A resumed cell runs again from its first line, so the files that it changed must first be as it found them.
import { CellhostError } from "../core/errors.ts";
import {
  type Change,
  changesBetween,
  differs,
  type Entry,
  foldersAbove,
  isFolder,
  isSame,
  listed,
  nameOf,
  net,
  repositoryOf,
} from "./entry.ts";
import { byReason } from "./notices.ts";
import { isOwn, type Pending, pendingOf } from "./pending.ts";
import { isState, partOf, workTreeOf } from "./plan/git.ts";
import { findHolders } from "./plan/open-files.ts";
import { roleFinder } from "./plan/times.ts";
import type { View } from "./plan/unit.ts";
import { significant, type UnitId, unitFinder } from "./plan/units.ts";
import { type RewriteOptions, type Rewritten, rewrite, rollBack } from "./rewrite.ts";
import { pathsToSetAside } from "./set-aside.ts";
import { changedInLeftOut } from "./standing.ts";
import type { Step } from "./steps.ts";
import { noteSetAside } from "./stranded.ts";
import { OTHER_REPOSITORIES } from "./watch/coverage.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

export interface PutBack extends Rewritten {
  /** The earlier attempt's changes that were not put back. */
  standing: Change[];
  pending: Pending[];
  /** Paths that others changed after a kill, which may hide what the cell had done to them. */
  unsure: string[];
  /** What others or its tools have changed since the cell began, and is not set aside. */
  visible: string[];
  /** Whether any of that is the work of others since the attempt began. */
  isDisturbed: boolean;
}

/**
 * Puts back what an attempt changed. `known` is the workspace as the attempt left it, if that is known. Throws
 * `cannot_resume`, with nothing changed, if the state from before it cannot be had.
 */
export async function putBack(
  index: WorkspaceIndex,
  attempt: Step,
  known: Map<string, Entry> | undefined,
  options: RewriteOptions,
  setsAside = true,
): Promise<PutBack> {
  const refusal = (why: string) =>
    new CellhostError(
      "cannot_resume",
      `Cell ${attempt.id} cannot be resumed, as its files cannot be put back as it found them: ${why}. Nothing was ` +
        "changed. If that can be put right, resume again. If not, do the rest of its work in a new cell.",
    );
  if (attempt.early) throw refusal("it ran before the workspace was all listed");
  await index.settle(attempt.changes.map(({ path }) => path));
  const view = { at: (path: string) => index.tree.entries.get(path), store: index.store };
  const step = { ...attempt, changes: withOtherWriters(attempt, view, refusal) };
  const since = significant(index.ownOf(changesSince(step, known, index.tree.entries), Date.now()), view);
  const isExact = step.catchUp !== undefined;
  // Where the attempt's last changes are unknown, they are as likely as anyone's to be what differs now.
  const by = isExact ? "other" : "shared";
  const later = isExact || step.cutOff ? since.map((change): Change => ({ ...change, by, call: step.catchUp })) : [];
  const unitOf = unitFinder([...step.changes, ...later], view);
  const holdersOf = await findHolders(index.settings.workspace, undefined);
  // A file that another program is writing, such as a server's log, is that program's.
  const isHeld = (path: string) => !unitOf(path) && holdersOf(view.at(path)).some(({ writes }) => writes);
  const all = [...step.changes, ...later].filter(({ path }) => !isHeld(path));
  const aside = setsAside ? await pathsToSetAside(index, step, all) : new Set<string>();
  const rewound = await selectRewound(index, all, aside, unitOf, refusal);
  await index.settle([...rewound].map(({ path }) => path));

  // Where it is known how far the attempt came, others' later changes are put back too, and return at that point.
  const changes = net([...rewound]).map((it) =>
    isExact && !unitOf(it.path) ? { ...it, after: view.at(it.path) } : it,
  );
  // The attempt of another worker may never have reached these files.
  const keyOf = (path: string) => unitOf(path)?.root ?? path;
  const unseen = known ? new Set() : asFound(step, view.at, keyOf);
  const pending = pendingOf({ step, changes: all, rewound, unitOf, at: view.at }).filter(
    ({ path }) => !unseen.has(keyOf(path)),
  );
  const isHarmless = (path: string) =>
    (view.at(path)?.kind === "opaque" && !OTHER_REPOSITORIES.has(nameOf(path))) || index.isGuarded(path);
  const obstacles = ({ left }: Rewritten) => left.filter(({ path }) => !isHarmless(path));
  // What cannot be set aside is no reason to refuse.
  if (aside.size > 0 && obstacles(await rewrite(index, [changes], { ...options, dryRun: true })).length > 0)
    return putBack(index, attempt, known, options, false);
  const done = await rewrite(index, [changes], {
    ...options,
    confirm(plan) {
      if (obstacles(plan).length > 0) throw refusal(byReason(obstacles(plan)));
      options.confirm?.(plan);
      if (plan.changes.length > 0) noteSetAside(index, options.entry?.session ?? "", pending);
    },
  });
  if (obstacles(done).length > 0) {
    await rollBack(index, done.changes, { own: options.own });
    throw refusal(byReason(obstacles(done)));
  }
  const left = new Set(done.left.map(({ path }) => path));
  const standing = step.changes.filter((change) => (left.has(change.path) || !rewound.has(change)) && differs(change));
  const doubted = isExact ? [] : [...(step.cutOff ? [] : since), ...standing.filter((it) => it.by === "tool")];
  const unsure = [...new Set(doubted.map(({ path }) => path))].filter((path) => !done.merged.includes(path));
  const live = Object.keys(step.otherWriters ?? {}).filter((path) => unitOf(path)?.kind === "database");
  done.left.push(...live.map((path) => ({ path, reason: "others were writing to it" })));
  done.left.push(...(await changedInLeftOut(index, [step], (path) => left.has(path))));
  done.left.push(...(index.lostRefs?.bringBack([step]) ?? []));
  const inPlace = all.filter((change) => !isOwn(change) && !rewound.has(change) && isState(change));
  const theirs = significant(inPlace, view);
  const visible = listed(theirs).flatMap(({ path }) => (live.includes(path) ? [] : path));
  const isNew = ({ after }: Change) => after?.kind !== "file" || after.ctimeMs > (step.beganMs ?? 0);
  const isDisturbed = theirs.some((it) => it.by !== "tool" && !repositoryOf(it.path) && differs(it) && isNew(it));
  return { ...done, standing, pending: pending.filter(({ path }) => !left.has(path)), unsure, visible, isDisturbed };
}

/** A database that others write to is never put back: they would miss their rows, and add others that cannot stay. */
function withOtherWriters({ changes, otherWriters = {} }: Step, view: View, refusal: (why: string) => Error): Change[] {
  const [unitOf, writers] = [unitFinder(changes, view), new Map(Object.entries(otherWriters))];
  return changes.map((change) => {
    const unit = unitOf(change.path);
    const others = unit?.kind === "database" && writers.get(unit.root);
    if (others === "too")
      throw refusal(`someone else wrote to ${unit?.root} while the cell ran or waited, and the cell may have too`);
    return others ? { ...change, by: "other" } : change;
  });
}

/** What others have changed since the attempt stopped. */
function changesSince(step: Step, known: Map<string, Entry> | undefined, now: ReadonlyMap<string, Entry>): Change[] {
  if (known) return changesBetween(known, now).filter(differs);
  const moved = net(step.changes).filter(({ path, before }) => !isSame(before, now.get(path)));
  return moved.map(({ path, after }) => ({ path, before: after, after: now.get(path) })).filter(differs);
}

/** The files, databases and repositories that are as the attempt found them. */
function asFound(step: Step, at: View["at"], keyOf: (path: string) => string): Set<string> {
  const own = net(step.changes).filter(isState);
  const changed = new Set(own.filter(({ path, before }) => !isSame(before, at(path))).map(({ path }) => keyOf(path)));
  return new Set(own.map(({ path }) => keyOf(path)).filter((key) => !changed.has(key)));
}

/**
 * The changes to put back: the cell's own, and all that came after one of those in the same file, database or
 * repository, or below a folder that it made. A repository takes its work tree along. So go the paths that are set `aside`.
 */
async function selectRewound(
  index: WorkspaceIndex,
  changes: Change[],
  aside: Set<string>,
  unitOf: (path: string) => UnitId | undefined,
  refusal: (why: string) => Error,
): Promise<Set<Change>> {
  const { entries } = index.tree;
  const withLog = new Set(
    changes.filter((it) => !isOwn(it) && it.path !== unitOf(it.path)?.root).map(({ path }) => unitOf(path)?.root),
  );
  const roleOf = roleFinder((path) => entries.get(path), index.store);
  const [begun, workTrees, interrupted] = [new Set<string>(), new Set<string | undefined>(), new Set<string>()];
  const rewound = new Set<Change>();
  for (const change of changes) {
    const { path, before, after, by } = change;
    const unit = unitOf(path);
    const key = unit?.root ?? path;
    const counts = unit?.kind !== "repository" || partOf(path) === "state";
    const isReal = differs(change) || isFolder(after);
    if (isOwn(change)) {
      if (isReal && counts && interrupted.has(key))
        throw refusal(`a tool or a person changed ${key} between the cell's own changes to it`);
      if (isReal && (counts || !unit)) begun.add(key);
      if (isReal && counts && unit?.kind === "repository") workTrees.add(workTreeOf(unit.root));
      if (isReal || begun.has(key) || foldersAbove(path).some((above) => begun.has(above))) rewound.add(change);
    } else if (unit) {
      // A database's log cannot be swapped under the cell's connection, and a person's commit never leaves its branch.
      const canReturn = unit.kind === "database" ? !withLog.has(key) : by === "tool" || path === `${key}/index`;
      // While the cell caught up, a database's other users would miss their rows, and add some that cannot stay.
      if (begun.has(key) && canReturn && unit.kind === "database" && by === "other" && isReal)
        throw refusal(`someone else has written to ${key} since the cell did`);
      if ((begun.has(key) || (aside.has(path) && unit.kind === "repository")) && canReturn) rewound.add(change);
      else if (begun.has(key) && counts) interrupted.add(key);
    } else {
      const above = foldersAbove(path);
      const isOpaque = before?.kind === "opaque" || after?.kind === "opaque";
      const inWorkTree =
        !isOpaque && above.some((folder) => workTrees.has(folder)) && (await roleOf(path)) !== "ignored";
      const isAside = inWorkTree || (aside.has(path) && !isOpaque);
      if (!(begun.has(path) || above.some((folder) => begun.has(folder)) || isAside)) continue;
      begun.add(path);
      rewound.add(change);
    }
  }
  return rewound;
}
