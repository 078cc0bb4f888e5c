import { type Author, type Change, type Entry, isSame, net } from "./entry.ts";
import { databasePremises } from "./plan/databases.ts";
import { partOf } from "./plan/git.ts";
import type { UnitId } from "./plan/units.ts";
import { ALL_CALLS, type Step } from "./steps.ts";
import { isOthers } from "./turns.ts";

/** What a path had in a cell's earlier attempt, and gets again when the cell comes to call number `due`. */
export interface Pending {
  path: string;
  entry?: Entry;
  by?: Author;
  call?: number;
  due: number;
  /**
   * Without one it returns whatever the path has by then. `untouched`: only if the cell has not changed it, as the
   * earlier attempt may not have finished with it. `merge`: it was set aside as `base`, and any edit since is kept.
   * `reverted`: it stayed, and returns if the cell has removed it or made it `base` again.
   */
  rule?: "untouched" | "merge" | "reverted";
  /** For a person's change, what they began from. */
  base?: Entry;
  /** It only goes along with another file of its database. */
  along?: true;
}

/** Whether running the cell again makes this change again, if it was the cell's at all. */
export function isOwn({ by }: Pick<Change, "by">): boolean {
  return by === undefined || by === "shared";
}

/** An attempt's changes, with those that others have made since it stopped. */
export interface Attempted {
  step: Pick<Step, "catchUp" | "lastCall">;
  changes: Change[];
  /** Those that are put back. */
  rewound: ReadonlySet<Change>;
  unitOf(path: string): UnitId | undefined;
  /** The workspace before anything is put back. */
  at(path: string): Entry | undefined;
}

/**
 * The earlier attempt is the one that counts: tools have acted on its files, and a person has seen them. So wherever it
 * is known what they were at a call, they are made so again there, whatever the cell has made of them this time.
 */
export function pendingOf({ step, changes, rewound, unitOf, at }: Attempted): Pending[] {
  const { catchUp, lastCall = catchUp ?? 0 } = step;
  const last = new Map(changes.map((change) => [change.path, change]));
  const attempted = new Set(changes.filter(({ by }) => by !== "other").map(({ path }) => path));
  const states = new Map(net([...rewound]).map(({ path, before }) => [path, before]));
  const found = new Map(net(changes).map(({ path, before }) => [path, before]));
  const pending: Pending[] = [];
  // Where one file of a unit has no copy from some call, the others must not return there without it.
  const unknown = new Set<string>();
  const bases = new Map<string, Entry | undefined>();

  for (const change of changes) {
    const { path, before, after, by, call = ALL_CALLS - 1 } = change;
    const unit = unitOf(path);
    const isLast = last.get(path) === change;
    if (!isOthers(change)) bases.delete(path);
    else if (!bases.has(path)) bases.set(path, before);
    // A change that was noted just before a kill has no digest yet.
    const entry = isLast && (!unit || isSame(after, at(path))) ? at(path) : after;
    const add = (fields: Pick<Pending, "due" | "rule" | "base">, state = entry) => {
      // A database's files return together, so that none is left beside another version's log.
      const others = unit?.kind === "database" && at(unit.root)?.kind !== "folder" ? databasePremises(unit.root) : [];
      const stateOf = (other: string) => (fields.due === catchUp || !states.has(other) ? at(other) : states.get(other));
      for (const other of others)
        if (other !== path) pending.push({ path: other, entry: stateOf(other), by, call, ...fields, along: true });
      pending.push({ path, entry: state, by, call, base: bases.get(path), ...fields });
    };

    if (rewound.has(change)) {
      const due = Math.min(isOwn(change) ? call + 1 : call, catchUp ?? ALL_CALLS);
      const base = states.get(path);
      states.set(path, entry);
      if (!attempted.has(path)) add({ due, rule: "merge", base });
      else if (due > lastCall) add({ due, rule: "untouched" }, at(path));
      else if (entry?.kind !== "file" || entry.digest) add({ due });
      else if (unit && due !== catchUp) unknown.add(`${due} ${unit.root}`);
    } else if (isLast && catchUp && !unit && !attempted.has(path)) {
      add({ due: catchUp, rule: "reverted", base: before });
    } else if (
      isLast &&
      catchUp &&
      unit?.kind === "repository" &&
      partOf(path) === "state" &&
      !isOwn(change) &&
      by !== "tool"
    ) {
      // A git command that found nothing to do the first time may now take away a person's branch or stash.
      add({ due: catchUp, rule: "reverted", base: found.get(path) }, at(path));
    }
    // What the cell wrote while a call was open passes for the tool's, and so is not put back, and is written twice.
    const isCovered =
      unit?.kind === "repository" ? partOf(path) === "state" && (by === "tool" || rewound.has(change)) : true;
    if (isLast && catchUp && attempted.has(path) && isCovered && (rewound.has(change) || !isSame(before, after))) {
      add({ due: catchUp }, at(path));
    }
  }
  return pending.filter(
    ({ path, entry, due }) => entry?.kind !== "opaque" && !unknown.has(`${due} ${unitOf(path)?.root}`),
  );
}
