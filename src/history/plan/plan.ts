import type { Undo } from "../../core/undo.ts";
import { type Author, byPath, type Change, differs, isSame, isUnder, net, repositoryOf } from "../entry.ts";
import { databaseUnit, logsOf } from "./databases.ts";
import { Draft, type Present, type Stage } from "./draft.ts";
import { partOf, repositoryUnit } from "./git.ts";
import { moveBack } from "./moves.ts";
import { type Remainder, reversePaths } from "./paths.ts";
import type { Context, Unit } from "./unit.ts";
import { byUnit } from "./units.ts";

/** What to do to the workspace. */
export interface Plan {
  stages: Stage[];
  /** What they come to: `before` is what each path has now. */
  changes: Change[];
  left: Undo["left"];
  /** The files that keep a later edit. */
  merged: string[];
  /** The repositories and databases that go back. */
  units: Unit[];
}

const DOUBTS: Partial<Record<Author, string>> = {
  shared: "another session or a person may have changed it",
  waiting: "it changed while the cell waited for an approval",
  other: "the host or a person changed it while the cell ran",
};

/** Works out how to take back each list of changes in turn. Nothing on the disk is touched. */
export function planReversal(steps: Change[][], present: Present, context: Context): Plan {
  let draft = new Draft(present);
  const left = new Map<string, string>();
  const merged = new Set<string>();
  const units: Unit[] = [];
  for (const changes of steps) {
    const step = reverseStep(changes, draft, context);
    // What a later step had to leave goes along with its folder.
    for (const stage of step.draft.stages.slice(draft.stages.length)) {
      if ("edits" in stage) continue;
      for (const [path, reason] of [...left].filter(([each]) => isUnder(each, stage.from))) {
        left.delete(path);
        left.set(stage.to + path.slice(stage.from.length), reason);
      }
    }
    draft = step.draft;
    for (const [path, reason] of step.left) if (!left.has(path)) left.set(path, reason);
    for (const path of step.merged) merged.add(path);
    for (const unit of step.units) units.push(unit);
  }
  // An earlier step can take back a path that a later one had to leave.
  for (const { path, before } of steps.length > 1 ? net(steps.toReversed().flat()) : []) {
    if (!isSame(draft.at(path), before) || units.some((unit) => unit.name === path)) continue;
    merged.delete(path);
    if (!isSame(present.entries.get(path), before)) left.delete(path);
  }
  const reasons = [...left].map(([path, reason]) => ({ path, reason }));
  return { stages: draft.stages, changes: draft.changes, left: reasons.sort(byPath), merged: [...merged], units };
}

/** A unit that turns out not to go back must leave no trace, so the step is then planned again without it. */
function reverseStep(changes: Change[], start: Draft, context: Context): Remainder & { draft: Draft; units: Unit[] } {
  const { own, doubts } = byAuthor(changes, context.force);
  const staying = new Map<string, { unit: Unit; reason: string }>();
  const boundTo = (path: string) => [...staying.values()].find(({ unit }) => unit.binds(path));

  for (;;) {
    const moved = moveBack(own, start, context, (path) => boundTo(path) !== undefined);
    const { draft } = moved;
    const { units, rest } = unitsOf(moved.rest, doubts, draft, context);
    const going = units.filter(({ name }) => !staying.has(name));
    const size = staying.size;
    for (const unit of going) if (unit.obstacle) staying.set(unit.name, { unit, reason: unit.obstacle });
    if (staying.size > size) continue;

    const inUnits = new Set(going.flatMap((unit) => unit.changes.map(({ path }) => path).filter(unit.needs)));
    const mustStay = (path: string) => {
      const bound = boundTo(path);
      if (bound) return `it belongs with ${bound.unit.name}, which stays`;
      if (context.isGuarded(path) && !inUnits.has(path)) return "the sandbox keeps cells from changing it";
      if (context.isSpared?.(path) && draft.at(path)) return "another program may have saved it";
      return moved.stuck.get(path);
    };
    const { left, merged } = reversePaths(
      [...rest, ...going.flatMap((unit) => unit.changes)],
      draft,
      context,
      mustStay,
    );
    for (const [path, reason] of left) {
      const unit = going.find((each) => each.needs(path) && !staying.has(each.name));
      if (unit)
        staying.set(unit.name, { unit, reason: path === unit.name ? reason : `${path} cannot go back: ${reason}` });
    }
    if (staying.size > size) continue;

    for (const path of [...left.keys()]) if (repositoryOf(path) && partOf(path) !== "state") left.delete(path);
    for (const [path, reason] of doubts) {
      const repository = repositoryOf(path);
      if (!left.has(path) && !boundTo(path)) left.set(repository ? `${repository}/` : path, reason);
    }
    for (const [name, { reason }] of staying) left.set(name, reason);
    return { draft, left, merged: [...merged, ...moved.edited], units: going };
  }
}

function unitsOf(changes: Change[], doubts: Map<string, string>, draft: Draft, context: Context) {
  const { units, rest } = byUnit(changes, { at: (path) => draft.at(path), store: context.store });
  const planned = units.map(({ root, kind, changes: members }) => {
    const isMember = (path: string) => isUnder(path, root) || logsOf(root).includes(path);
    const doubt = [...doubts].find(([path]) => isMember(path))?.[1];
    return (kind === "repository" ? repositoryUnit : databaseUnit)(root, members, doubt, draft, context);
  });
  return { units: planned, rest };
}

/**
 * One change for each path that the step changed itself, and the paths that someone else may have changed. Bringing
 * back what was deleted destroys nothing, whichever session deleted it.
 */
function byAuthor(changes: Change[], force = false): { own: Change[]; doubts: Map<string, string> } {
  const own = new Map<string, Change>();
  const doubts = new Map<string, string>();
  const made = new Set<number>();
  for (const change of changes) {
    const { path, before, after, by } = change;
    // What a tool made in an earlier attempt is older than this one, and yet came from no other place.
    const moved = after?.kind === "file" && made.has(after.inode) ? undefined : change.moved;
    if (after?.kind === "file" && by === "tool" && !moved) made.add(after.inode);
    const inRepository = repositoryOf(path) !== undefined;
    // A commit that a person made while the cell waited is not taken off its branch, even by force.
    const isForced = force && (by === "shared" || (by === "waiting" && !inRepository));
    const doubt = by && !isForced && !(by === "shared" && !after) && DOUBTS[by];
    const earlier = own.get(path);
    if (doubt) {
      if (differs(change) && !(inRepository && partOf(path) !== "state")) doubts.set(path, doubt);
    } else if (earlier && (force || inRepository || isSame(earlier.after, before))) {
      Object.assign(earlier, { after, moved: earlier.moved ?? moved });
    } else {
      if (earlier && !doubts.has(path)) doubts.set(path, "something else changed it while the cell ran");
      own.set(path, { path, before, after, moved });
    }
  }
  return { own: [...own.values()], doubts };
}
