import { type Change, differs, net, repositoryOf } from "./entry.ts";
import { mainOf } from "./plan/databases.ts";

/** Whether someone other than the cell or its tools is known, or likely, to have made the change. */
export function isOthers({ by }: Pick<Change, "by">): boolean {
  return by === "waiting" || by === "other";
}

/**
 * A cell's changes, cut wherever it took over from someone else, so that their version is one that a restore can give.
 * `own` has its last turn at each file, and `earlier` the turns before. A repository or a database takes turns whole.
 */
export function byTurn(changes: Change[]): { earlier: Change[][]; own: Change[] } {
  const theirs = new Set(changes.filter((it) => isOthers(it) && differs(it)).map(({ path }) => unitOf(path)));
  const turns = new Map([...theirs].map((unit) => [unit, [[]] as Change[][]]));
  const [own, earlier]: [Change[], Change[][]] = [[], []];
  const withOthers = new Set<string>();
  for (const change of changes) {
    const unit = unitOf(change.path);
    const list = turns.get(unit);
    if (list && differs(change)) {
      if (isOthers(change)) withOthers.add(unit);
      else if (withOthers.delete(unit)) list.push([]);
    }
    (list?.at(-1) ?? own).push(change);
  }
  for (const list of turns.values()) {
    const isCells = list.at(-1)?.some((it) => differs(it) && !isOthers(it));
    for (const change of (isCells && list.pop()) || []) own.push(change);
    for (const [at, turn] of list.entries()) earlier[at] = (earlier[at] ?? []).concat(net(turn));
  }
  return { earlier, own: net(own) };
}

function unitOf(path: string): string {
  return repositoryOf(path) ?? mainOf(path);
}
