import { CellhostError } from "../core/errors.ts";
import { changesAlong, headOf, routeOf } from "./branches.ts";
import { digestOf } from "./entry.ts";
import type { ContentStore } from "./store/store.ts";
import type { Timeline } from "./timeline.ts";

const MAX_MARKS = 64;
const HOLD_AGAIN_MS = 86_400_000;

/** When each content was last held. */
const heldAt = new WeakMap<Timeline, Map<string, number>>();

export function checkMark({ state: { marks } }: Timeline, cells: number, name: string): void {
  if (cells === 0)
    throw new CellhostError("cannot_undo", "This session keeps no history. Give it a name, or leave `rollback` on.");
  if (marks.length >= MAX_MARKS && !marks.some((mark) => mark.name === name.normalize()))
    throw new CellhostError(
      "too_large",
      `A session has up to ${MAX_MARKS} marks. Use a name again, which moves its mark.`,
    );
}

/** Takes the contents that going to each mark would need out of the reach of `history.maxMb`. */
export function holdMarked(timeline: Timeline, store: ContentStore | undefined): void {
  const { state } = timeline;
  const head = headOf(state);
  if (!store || !head || state.marks.length === 0) return;
  const [before, held, now] = [heldAt.get(timeline), new Map<string, number>(), Date.now()];
  heldAt.set(timeline, held);
  for (const id of new Set(state.marks.map((mark) => mark.id))) {
    const changes = changesAlong(routeOf(state, head.id, id)).flatMap((list) => list.toReversed());
    for (const entry of new Map(changes.map(({ path, before }) => [path, before])).values()) {
      const digest = digestOf(entry);
      if (!digest || held.has(digest)) continue;
      const at = before?.get(digest) ?? 0;
      held.set(digest, now - at < HOLD_AGAIN_MS ? at : now);
      try {
        if (held.get(digest) !== at) store.keepCopy(entry);
      } catch {
        // The disk is full. An undo names the files that it then lacks.
      }
    }
  }
}
