// The entries of history, from the sessions' timelines and the workspace's ledgers.
import { CellhostError } from "../core/errors.ts";
import type { HistoryEntry } from "../core/undo.ts";
import type { RewindableKernel } from "../kernel/kernel.ts";
import { allSteps, isCell } from "./branches.ts";
import { type Change, type Entry, listed } from "./entry.ts";
import { matters } from "./plan/git.ts";
import { Ledger, type LedgerEntry } from "./store/ledger.ts";
import type { Timeline } from "./timeline.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

const MAX_UNNUMBERED = 20;

/** All that is known to have changed the workspace's files, oldest first. `timelines` are by their sessions' names. */
export function entriesOf(index: WorkspaceIndex, timelines: Map<string, Timeline>): LedgerEntry[] {
  const cells = [...timelines].flatMap(([name, { state }]) =>
    allSteps(state)
      .filter(isCell)
      .flatMap((step) => Ledger.entriesOf(name, step)),
  );
  const stored = [index.outside?.ledger, index.cells, index.ledger].flatMap((ledger) => ledger?.all() ?? []);
  const byKey = new Map([...stored, ...cells].map((it) => [it.key, it]));
  // What one process takes for an outside change may be, in whole or in part, another's entry.
  const latest = new Map<string, { at: number; after?: Entry }>();
  return [...byKey.values()]
    .sort((a, b) => a.at - b.at)
    .flatMap((entry) => {
      const { at, sinceMs = Number.POSITIVE_INFINITY } = entry;
      const changes = entry.changes.map((change) => {
        if (change.ifPruned) return change;
        const known = latest.get(change.path);
        const isKnown = known && known.at >= sinceMs;
        const isPast = isKnown && entry.interim && change.after?.kind === "file" && change.after.ctimeMs < known.at;
        const { after } = isPast ? known : change;
        if (!isPast) latest.set(change.path, { at, after });
        return isKnown ? { ...change, before: known.after, after } : change;
      });
      return entry.kind !== "outside" || changes.some((it) => matters(it, index.store)) ? { ...entry, changes } : [];
    });
}

/** A session's own entries, among the restores and outside changes of their time. */
export async function historyOf(
  index: WorkspaceIndex,
  timeline: Timeline,
  kernel: Pick<RewindableKernel, "stateStep" | "stateAt">,
  session: string,
): Promise<HistoryEntry[]> {
  await index.look();
  const { state } = timeline;
  const { root, steps, others, marks, log, undone, sinceMs } = state;
  const marksOf = (id: number) => marks.flatMap((mark) => (mark.id === id ? mark.name : []));
  const plain = { undone: false, marks: [] };
  const held = async (step: number) => (step === kernel.stateStep ? "kept" : kernel.stateAt(step));
  const isLogged = (id: number) => log.some((each) => each.id === id);
  const own: HistoryEntry[] = [];
  if (root && marksOf(root.id).length > 0)
    own.push({
      ...{ id: root.id, kind: "start", at: sinceMs, files: [], undone: false, marks: marksOf(root.id) },
      variables: { after: await held(root.to) },
    });
  for (const step of allSteps(state).filter(({ id, old }) => (!old || marksOf(id).length > 0) && !isLogged(id))) {
    const { id, kind = "cell", label: code, parent, beganMs = sinceMs, endedMs: at = beganMs } = step;
    const to = step === steps.at(-1) ? kernel.stateStep : step.to;
    const variables = {
      before: step.old ? undefined : await held(step.from),
      after: await held(to),
    };
    const files = step.before ? [] : listed(step.changes);
    own.push({ id, kind, at, code, files, undone: others.includes(step), marks: marksOf(id), parent, variables });
  }
  const lastUndo = undone.at(-1);
  const redoable = lastUndo && (lastUndo.filesOnly || (await held(lastUndo.from))) ? lastUndo.id : undefined;
  for (const { key: _, ...entry } of log)
    own.push({ ...entry, marks: marksOf(entry.id), ...(entry.id === redoable && { canRedo: true }) });

  const oldestMs = steps.findLast(({ old }) => old)?.endedMs ?? sinceMs;
  const isShown = ({ kind, id, at, session: of }: LedgerEntry) =>
    at >= oldestMs && (kind === "outside" || kind === "restore" || (kind === "resume" && of === session && id));
  const rest = entriesOf(index, new Map([[session, timeline]]))
    .filter(isShown)
    .slice(-MAX_UNNUMBERED)
    .map(({ key: id, kind, at, changes }) => ({ ...plain, id, kind, at, files: listed(changes) }) as HistoryEntry);
  own.sort((a, b) => Number(a.id) - Number(b.id));
  return [...rest, ...own].sort((a, b) => a.at - b.at);
}

export function changesOf(
  index: WorkspaceIndex,
  timeline: Timeline,
  session: string,
  id: HistoryEntry["id"],
): Change[] {
  const step = allSteps(timeline.state).find((each) => each.id === id);
  if (step) return step.changes;
  const logged = timeline.state.log.find((each) => each.id === id);
  const entry = entriesOf(index, new Map([[session, timeline]])).find(({ key }) => key === (logged?.key ?? id));
  if (entry || logged) return entry?.changes ?? [];
  throw new CellhostError("not_found", `History has no entry ${JSON.stringify(id)}. Its list has the ids.`);
}
