import type { Change, Entry } from "./entry.ts";
import type { State } from "./timeline.ts";

/** Version 1 has one change for each path, from the step's start, and a later note of a path replaces an earlier one. */
interface FirstChange extends Change {
  doubt?: "shared" | "waiting" | "edited";
  byTool?: true;
  /** What the last tool to change it left there. */
  tool?: { left?: Entry };
}

/** Brings a timeline that was read from format 1 to the present one. */
export function fromVersion1({ steps, undone, intent }: State): void {
  for (const step of [...steps, ...undone.flatMap((each) => each.steps)]) {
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
  if (intent) intent.kind = intent.count ? "undo" : "redo";
}
