import { messageOf } from "../core/errors.ts";
import type { FileVersions } from "../core/undo.ts";
import type { CellOrder } from "../kernel/execute.ts";
import { Parked, type Ran, type RewindableKernel } from "../kernel/kernel.ts";
import { Baseline, type Position } from "./baseline.ts";
import { CatchUp } from "./catch-up.ts";
import { CellCalls, type Notes } from "./cell-calls.ts";
import { type Change, differs, digestOf, type Entry, listed, net, repositoryOf, shareDigests } from "./entry.ts";
import { lastChanges } from "./killed-cell.ts";
import { coverageNotices, labelOf, lossNotices, UNKNOWN_CHANGES } from "./notices.ts";
import { premisesOf, significant } from "./plan/units.ts";
import { type PutBack, putBack } from "./put-back.ts";
import type { Rewinder } from "./rewinder.ts";
import { hashOf } from "./store/contents.ts";
import type { ContentStore } from "./store/store.ts";
import type { Step, Timeline } from "./timeline.ts";
import { ChangeList, ChangeLog, CLOCK_SLACK_MS } from "./watch/change-log.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

const MAX_VERSIONS = 1000;
const ALL_CALLS = Number.MAX_SAFE_INTEGER;

/** Keeps the step of a cell that may have to be resumed, with the contents that putting it back needs. */
export interface AttemptStore {
  /** Adds those contents to the store. */
  load(store: ContentStore): Promise<Step | undefined>;
  /** Replaces what it has with the step as it is by then. */
  save(current: () => Step | undefined, store: ContentStore): Promise<void>;
}

export interface CellHistoryParts {
  kernel: RewindableKernel;
  index: WorkspaceIndex;
  timeline: Timeline;
  rewinder: Rewinder;
  /** A named session's. Only its cells can be resumed. */
  folder?: string;
  attempts?: AttemptStore;
  /** Is called as soon as the kernel has given a result. */
  onRan(): void;
}

/** Runs a session's cells, and puts what each attempt does to the files in its timeline. */
export class CellHistory {
  readonly #parts: CellHistoryParts;
  readonly #baseline?: Baseline;
  readonly #told = new Set<string>();
  #running?: ChangeLog;
  #isUnfinished = false;

  constructor(parts: CellHistoryParts) {
    this.#parts = parts;
    this.#baseline = parts.folder === undefined ? undefined : new Baseline(parts.folder);
    parts.index.followers.add(this.#follow);
  }

  /** With `resumes`, it is a further attempt at the last cell. Throws `cannot_resume` if that cannot start afresh. */
  async run(order: CellOrder): Promise<Ran> {
    const { kernel, index, timeline, rewinder } = this.#parts;
    const waiter = {
      signal: order.signal,
      onProgress: (text: string) => order.onOutput({ stream: "stderr", text: `${text}\n` }),
    };
    await index.prepare(waiter);
    const code = this.#baseline && hashOf(order.code).slice(0, 16);
    const earlier = order.resumes ? this.#earlierAttempt(code, order.code) : undefined;
    const back = earlier && (await this.#putBack(earlier));

    const log = new ChangeLog(() => kernel.interpreter);
    const catchUp =
      back && new CatchUp(index, log, { ...earlier, pending: back.pending }, rewinder.optionsFor("resume"));
    const step = {
      id: kernel.step + 1,
      from: kernel.stateStep,
      label: labelOf(order.code),
      code,
      beganMs: log.beganMs,
    };
    const calls = new CellCalls(order, index, log, this.#notesFor(log), catchUp);
    this.#baseline?.update(index.tree.entries);
    this.#baseline?.mark({ beganMs: log.beganMs, atMs: log.beganMs, busyMs: 0, call: 0 });
    const early = index.tree.unlisted.size > 0 || undefined;
    timeline.add({ t: "begin", ...step, early, again: back && true, changes: back?.standing, pending: back?.pending });
    if (back) await this.#share();
    index.begin(log);
    this.#running = log;
    const before = [...timeline.notices, ...coverageNotices(index, this.#told)];

    const end = async (ran: Ran | undefined, isParked: boolean): Promise<Change[]> => {
      const isFinished = ran !== undefined && !ran.skipped && (ran.cell.status === "ok" || ran.cell.status === "error");
      const { busyMs } = calls;
      if (catchUp) await calls.settled;
      await catchUp?.reach(ran?.cell.status === "ok" ? ALL_CALLS : calls.count + 1, !isFinished);
      await catchUp?.reach(ALL_CALLS, true);
      await index.end(log, { durationMs: ran?.cell.durationMs ?? 0, mapped: ran?.mapped }, waiter);
      this.#running = undefined;
      const changes = this.#completed([...(back?.standing ?? []), ...log.changes], index.tree.entries);
      const ranNone = ran ? ran.skipped : !isParked && changes.length === 0;
      const catchUpAt = ranNone ? earlier?.catchUp : isParked ? calls.latest : calls.count + 1;
      this.#isUnfinished = isParked || (back !== undefined && !isFinished);
      const told = ran && !ran.skipped ? true : undefined;
      timeline.add(
        ranNone && !back
          ? { t: "cancel" }
          : { t: "end", changes, endedMs: Date.now(), busyMs, catchUp: catchUpAt, told },
      );
      // A cell that made a call is run again if its variables are lost, though it ended.
      if (this.#parts.attempts) await this.#share(calls.count > 0 || this.#isUnfinished ? {} : null);
      return changes;
    };
    const ran = await kernel.run({ ...order, call: calls.call }).catch(async (error) => {
      await end(undefined, error instanceof Parked);
      throw error;
    });
    this.#parts.onRan();
    const changes = net(await end(ran, false)).filter(differs);
    if (ran.skipped) return ran;

    const resumed = back && catchUp ? catchUp.notices(back, step.id) : [];
    if (earlier?.cutOff) resumed.push(`The host stopped during the cell's earlier attempt. ${UNKNOWN_CHANGES}`);
    ran.cell.notices.unshift(...before, ...resumed);
    if (changes.length === 0) return ran;
    if (index.store) ran.cell.notices.push(...coverageNotices(index, this.#told), ...lossNotices(index, changes));
    return { ...ran, cell: { ...ran.cell, files: listed(changes) }, versions: versionsOf(changes) };
  }

  /** Ends the step that a killed host left open, with what it can be seen to have done last. */
  async recover(): Promise<void> {
    const { kernel, index, timeline, rewinder, attempts } = this.#parts;
    const stored = index.store && (await attempts?.load(index.store));
    if (stored?.from === kernel.stateStep) {
      timeline.add({ t: "begin", ...stored });
      if (stored.catchUp !== undefined) timeline.add({ t: "end", changes: stored.changes, catchUp: stored.catchUp });
    }
    const step = timeline.state.steps.at(-1);
    this.#isUnfinished = step?.from === kernel.stateStep;
    if (!step?.open) return;
    const { known, position } = (!step.early && this.#baseline?.read(step.beganMs, step.changes)) || {};
    const log = new ChangeLog();
    const last = known && position ? await lastChanges(index, known, position) : [];
    for (const change of [...step.changes, ...last]) log.add({ ...change, call: change.call ?? ALL_CALLS - 1 });
    for (const { path, after } of last) {
      if (after) known?.set(path, after);
      else known?.delete(path);
    }

    const reached = position ? position.call - Number(position.in !== undefined) : 0;
    const pending = step.pending?.filter(({ due }) => due > reached) ?? [];
    index.authors.begin(log);
    await new CatchUp(index, log, { pending }, rewinder.optionsFor("resume")).reach(ALL_CALLS, true, known);
    index.authors.end(log);
    const changes = this.#completed(ChangeList.of(log.changes), known ?? index.tree.entries);
    const catchUp = position?.in ? position.call : undefined;
    timeline.add({
      t: "end",
      changes,
      endedMs: position?.atMs,
      busyMs: position?.busyMs,
      catchUp,
      cutOff: known ? undefined : true,
    });
  }

  close(): void {
    this.#parts.index.followers.delete(this.#follow);
    if (this.#isUnfinished) this.#baseline?.close();
    else this.#baseline?.remove();
  }

  readonly #follow = (change: Change, atMs?: number): void => {
    this.#baseline?.follow(change);
    if (atMs === undefined || atMs >= (this.#running?.beganMs ?? Number.POSITIVE_INFINITY) - CLOCK_SLACK_MS) return;
    const { timeline } = this.#parts;
    const step = timeline.state.steps.findLast(
      ({ beganMs = 0, endedMs = 0 }) => beganMs - CLOCK_SLACK_MS / 5 <= atMs && atMs <= endedMs + 1,
    );
    if (step) timeline.add({ t: "note", id: step.id, changes: [change], calls: {} });
  };

  /** Numbers can differ between attempts. A cell that was cut off before it began has no step. */
  #earlierAttempt(digest: string | undefined, code: string): Step | undefined {
    const last = this.#parts.timeline.state.steps.at(-1);
    const isSameCell = last?.code ? last.code === digest : last?.label === labelOf(code);
    return isSameCell && last?.from === this.#parts.kernel.stateStep ? last : undefined;
  }

  async #putBack(step: Step): Promise<PutBack> {
    const { index, rewinder } = this.#parts;
    const confirm = ({ changes }: Pick<PutBack, "changes">) =>
      rewinder.intend({ kind: "resume", edits: changes, notices: [] });
    const known = this.#baseline?.read(step.beganMs, step.changes)?.known;
    return putBack(index, step, known, { ...rewinder.optionsFor("resume"), confirm }).catch(async (error) => {
      await rewinder.abandon();
      throw error;
    });
  }

  #notesFor(log: ChangeLog): Notes {
    const [{ timeline }, baseline] = [this.#parts, this.#baseline];
    const stands = (position: Pick<Position, "busyMs" | "call" | "in">) => {
      const changes = log.takeNews();
      if (changes.length > 0) timeline.add({ t: "note", changes, calls: {} });
      baseline?.mark({ beganMs: log.beganMs, atMs: Date.now(), ...position });
      return (
        this.#parts.attempts &&
        this.#share({ busyMs: position.busyMs, catchUp: position.in === "waiting" ? position.call : undefined })
      );
    };
    return {
      called: (tool, made) => void timeline.add({ t: "note", changes: [], calls: { [tool]: made } }),
      stands: baseline && stands,
    };
  }

  /** Stores the last step with these fields, or with `null` no step. */
  async #share(fields: Partial<Step> | null = {}): Promise<void> {
    const { attempts, index, timeline } = this.#parts;
    const step = timeline.state.steps.at(-1);
    try {
      if (index.store) await attempts?.save(() => (step && fields ? { ...step, ...fields } : undefined), index.store);
    } catch (error) {
      const notice = `A cell's changes to files were not stored (${messageOf(error)}), so resuming it on another worker would repeat them.`;
      if (!timeline.notices.includes(notice)) timeline.add({ t: "notices", notices: [notice] });
    }
  }

  #completed(all: Change[], entries: ReadonlyMap<string, Entry>): Change[] {
    if (all.length === 0) return all;
    const { store } = this.#parts.index;
    shareDigests(all);
    const changes = significant(all, { at: (path) => entries.get(path), store });
    return store ? [...changes, ...premisesOf(changes, entries, store)] : changes;
  }
}

function versionsOf(changes: Change[]): FileVersions | undefined {
  const kept = changes.filter(
    ({ path, before, after }) => (digestOf(before) ?? digestOf(after)) && !repositoryOf(path),
  );
  if (kept.length === 0) return undefined;
  const sides = ({ path, before, after }: Change) => [path, { before: digestOf(before), after: digestOf(after) }];
  return Object.fromEntries(kept.slice(0, MAX_VERSIONS).map(sides));
}
