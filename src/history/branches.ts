// A session's steps are a tree. The present line leads from the root to the latest step that stands, and every undone
// step hangs on one of those.
import { type Change, differs, isSame, net } from "./entry.ts";
import type { Point, State, Step } from "./steps.ts";

/** The way from one point to another. Both lists are oldest first. */
export interface Route {
  back: Step[];
  forward: Step[];
}

export function allSteps({ steps, others }: State): Step[] {
  return [...steps, ...others];
}

/** The point that the files are at. */
export function headOf({ steps, root }: State): Point | undefined {
  return steps.at(-1) ?? root;
}

export function pointOf(state: State, id: number): Point | undefined {
  return state.root?.id === id ? state.root : allSteps(state).find((step) => step.id === id);
}

/** Whether it is one that an undo counts. An old one may stand for several. */
export function isCell({ kind, before }: Step): boolean {
  return kind !== "undo" || before !== undefined;
}

/** The point after which the variables were as they are at this one. */
export function variablesOf(state: State, id: number): number {
  return (pointOf(state, id) as Step | undefined)?.variablesOf ?? id;
}

/** The steps from the root to this point. */
export function lineTo(state: State, id: number): Step[] {
  const byId = new Map(allSteps(state).map((step) => [step.id, step]));
  const line: Step[] = [];
  for (let step = byId.get(id); step && byId.delete(step.id); step = byId.get(step.parent)) line.push(step);
  return line.reverse();
}

export function routeOf(state: State, from: number, to: number): Route {
  const [here, there] = [lineTo(state, from), lineTo(state, to)];
  const shared = here.filter((step, at) => step === there[at]).length;
  return { back: here.slice(shared), forward: there.slice(shared) };
}

export function moveHead(state: State, id: number): void {
  const line = lineTo(state, id);
  state.others = allSteps(state)
    .filter((step) => !line.includes(step))
    .sort((a, b) => a.id - b.id);
  state.steps = line;
}

/** The lists of changes to take back, in turn. To bring a step back is to take back its reverse. */
export function changesAlong({ back, forward }: Route): Change[][] {
  const reverse = ({ changes }: Step) =>
    changes
      .filter(({ by }) => !by || by === "tool")
      .map(({ path, before, after }): Change => ({ path, before: after, after: before }))
      .reverse();
  return [...back.map(({ changes }) => changes).reverse(), ...forward.map(reverse)];
}

/** The sizes of the contents that an undo or a redo may write, by their digests. Those of the latest steps come first. */
export function contentsNeeded({ steps, others, undone }: State): Map<string, number> {
  const lists = [...undone.map(({ edits }) => edits), ...changesAlong({ back: steps, forward: others.toReversed() })];
  const entries = lists.flat().flatMap((change) => (differs(change) && change.before) || []);
  return new Map(
    entries.flatMap((entry) => (entry.kind === "file" && entry.digest ? [[entry.digest, entry.size]] : [])),
  );
}

/** The variables that were held as `from` are now held as `to`. */
export function renameState(state: State, from: number, to: number): void {
  for (const each of [...allSteps(state), ...state.undone]) if (each.from === from) each.from = to;
  for (const each of [...allSteps(state), ...state.marks, state.root]) if (each?.to === from) each.to = to;
}

/** The states of the variables that an undo or a redo may go to, the least wanted first. Marks come after these. */
export function wantedStates({ steps, others, undone, root }: State, present: number): number[] {
  const states = root ? [root.to] : [];
  const add = (step: number) => step === states.at(-1) || states.push(step);
  for (const step of others.length > 0 ? [...steps, ...others] : steps) {
    if (step.old) continue;
    add(step.from);
    add(step.to);
  }
  for (const { from } of undone) add(from);
  add(present);
  // This runs at every cell, and they are in order unless something was undone or lost.
  const inOrder = states.every((step, at) => at === 0 || step > (states[at - 1] as number));
  return inOrder ? states : [...new Set(states)].sort((a, b) => a - b);
}

/** Keeps the last `cells` steps of the line, as many undone ones that hang on those, and the way to each mark. */
export function prune(state: State, cells: number): void {
  const { steps, marks } = state;
  if (marks.length + state.others.length === 0) {
    while (steps.length > cells) dropOldest(state);
    return;
  }
  for (const step of steps.slice(0, -cells)) step.old ??= true;
  const near = new Set([...steps.filter(({ old }) => !old).map(({ parent }) => parent), headOf(state)?.id]);
  for (const step of state.others) if (near.has(step.parent)) near.add(step.id);
  for (const [at, step] of state.others.entries())
    if (!near.has(step.id) || at < state.others.length - cells) step.old ??= true;

  const marked = new Set(marks.map(({ id }) => id));
  const needed = new Set(marked);
  for (const step of state.others.toReversed())
    if (!step.old || needed.has(step.id)) needed.add(step.id).add(step.parent);
  state.others = state.others.filter(({ id }) => needed.has(id));
  const forks = new Set([...marked, ...state.others.map(({ parent }) => parent)]);
  while (steps[0]?.old && !forks.has(steps[0].parent)) dropOldest(state);
  for (let at = steps.length - 1; at > 0; at--) {
    const [earlier, later] = [steps[at - 1], steps[at]] as [Step, Step];
    if (earlier.old && later.old && !forks.has(earlier.id) && joined(earlier, later)) steps.splice(at - 1, 1);
  }
}

function dropOldest(state: State): void {
  const { id, to, endedMs = state.sinceMs } = state.steps.shift() as Step;
  state.root = { id, to };
  state.sinceMs = endedMs;
}

/** Makes `later` stand for both, if nobody else changed their files in between. So a mark costs no more as cells go by. */
function joined(earlier: Step, later: Step): boolean {
  if (later.old === "apart") return false;
  const all = [...earlier.changes, ...later.changes];
  const latest = new Map<string, Change>();
  const followsOn = (change: Change) => {
    const last = latest.get(change.path);
    latest.set(change.path, change);
    return (!change.by || change.by === "tool") && !change.moved && (!last || isSame(last.after, change.before));
  };
  if (![earlier, later].some(({ cutOff, early }) => cutOff ?? early) && all.every(followsOn)) {
    const calls = { ...earlier.calls };
    for (const [tool, made] of Object.entries(later.calls)) calls[tool] = made + (Number(calls[tool]) || 0);
    const before = (earlier.before ?? 0) + (later.before ?? 0) + 1;
    const changes = net(all).filter((change) => differs(change) || change.before);
    Object.assign(later, { parent: earlier.parent, changes, calls, before, old: earlier.old });
    if (earlier.lostRefs) later.lostRefs = [...(later.lostRefs ?? []), ...earlier.lostRefs];
    return true;
  }
  later.old = "apart";
  return false;
}
