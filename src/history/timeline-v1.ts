import type { Change, Entry } from "./entry.ts";
import type { Intent, State, Step, Undone } from "./steps.ts";

/** Version 1 has one change for each path, from the step's start, and a later note of a path replaces an earlier one. */
interface FirstChange extends Change {
  doubt?: "shared" | "waiting" | "edited";
  byTool?: true;
  /** What the last tool to change it left there. */
  tool?: { left?: Entry };
}

/** Version 1 is a line and not a tree: each undo holds the steps that it took back. */
export function linkSteps(state: State): void {
  const undone = state.undone as (Undone & { steps?: Step[] })[];
  state.others = undone.toReversed().flatMap(({ steps = [] }) => steps);
  const all = [...state.steps, ...state.others];
  for (const [at, step] of all.entries()) {
    step.parent = all[at - 1]?.id ?? step.from;
    step.to = all[at + 1]?.from ?? step.id;
  }
  for (const each of undone) {
    const [cellIds, last] = [(each.steps ?? []).map(({ id }) => id), each.steps?.at(-1)];
    if (last) last.to = each.from;
    Object.assign(each, { steps: undefined, id: 0, head: last?.id, cellIds, otherIds: [] });
  }
  if (all[0]) [state.root, state.sinceMs] = [{ id: all[0].from, to: all[0].from }, all[0].beganMs ?? state.sinceMs];
}

/** In version 1 an undo says how many steps it takes back. */
export function aimIntent(intent: Intent & { count?: number }, { steps, undone }: State): void {
  const back = intent.count ? steps.slice(-intent.count) : [];
  const { head, from: to } = back[0] ? { head: back[0].parent, from: back[0].from } : (undone.at(-1) ?? {});
  const aim = { head, variables: to, cellIds: back.map(({ id }) => id), otherIds: [] };
  Object.assign(intent, { kind: intent.count ? "undo" : "redo", aim });
}

export function splitChanges({ steps, others }: State): void {
  for (const step of [...steps, ...others]) {
    const latest = new Map(step.changes.map((change: FirstChange) => [change.path, change]));
    step.changes = [...latest.values()].flatMap(({ path, before, after, moved, doubt, byTool, tool }): Change[] => {
      if (doubt) return [{ path, before, after, by: doubt === "shared" ? doubt : "waiting" }];
      if (!byTool) return [{ path, before, after, moved }];
      const left = tool ? tool.left : after;
      return [
        { path, before, after: left, by: "tool" },
        { path, before: left, after },
      ];
    });
  }
}
