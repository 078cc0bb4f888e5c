import type { FileVersions } from "../core/undo.ts";
import type { CellSpec } from "../kernel/execute.ts";
import type { Ran } from "../kernel/kernel.ts";
import { Attempt, type HistoryParts, type Resumed } from "./attempt.ts";
import { type Change, differs, digestOf, listed, net, repositoryOf } from "./entry.ts";
import { holdMarked } from "./marks.ts";
import { coverageNotices, IGNORED_REPEAT, labelOf, lossNotices, UNKNOWN_CHANGES } from "./notices.ts";
import { reachOf, type Step } from "./steps.ts";
import { hashOf } from "./store/contents.ts";
import { forgetSetAside, returnStranded } from "./stranded.ts";
import { byTurn } from "./turns.ts";
import { CLOCK_SLACK_MS } from "./watch/change-log.ts";

const MAX_VERSIONS = 1000;

/** Runs a session's cells, and says in each result what became of the files. */
export class CellHistory {
  readonly #parts: HistoryParts;
  readonly #told = new Set<string>();
  #running?: Attempt;

  constructor(parts: HistoryParts) {
    this.#parts = parts;
    parts.index.followers.add(this.#follow);
  }

  get isRunning(): boolean {
    return this.#running !== undefined;
  }

  /** Those of the cell that is running, if one is. */
  readonly changesSoFar = (): Change[] | undefined => this.#running?.changes();

  /** With `resumes`, it is a further attempt at the last cell. Throws `cannot_resume` if that cannot start afresh. */
  async run(spec: CellSpec): Promise<Ran> {
    const { kernel, index, timeline, baseline } = this.#parts;
    const onProgress = (text: string) => spec.onOutput({ stream: "stderr", text: `${text}\n` });
    const waiter = { signal: spec.signal, onProgress };
    await index.prepare(waiter);
    const code = baseline && hashOf(spec.code).slice(0, 16);
    const earlier = spec.resumes && this.#earlierAttempt(code, spec.code);
    const resumed = earlier && (await this.#putBack(earlier, spec.step));
    const attempt = new Attempt(this.#parts, spec, code, resumed);
    const before = [...timeline.notices, ...coverageNotices(index, this.#told)];

    let ran: Ran | undefined;
    let all: Change[];
    this.#running = attempt;
    try {
      ran = await kernel.run({ ...spec, call: attempt.calls.call });
    } finally {
      all = await attempt.end(ran, waiter);
      this.#running = undefined;
      if (resumed) forgetSetAside(index, this.#parts.session);
    }
    if (ran.skipped || ran.unloaded) return ran;

    if (resumed) before.push(...(attempt.catchUp?.notices(resumed) ?? []));
    if (resumed && index.settings.ignore.length > 0) before.push(IGNORED_REPEAT);
    if (earlier?.cutOff) before.push(`The host stopped during the cell's earlier attempt. ${UNKNOWN_CHANGES}`);
    // Of two that are alike, the later one counts.
    ran.cell.notices.unshift(...before.filter((notice, at) => before.lastIndexOf(notice) === at));
    if (all.length === 0) return ran;
    holdMarked(timeline, index.store);
    // What someone made during the cell, and the cell then removed, has changed too.
    const lastTurns = new Map([...byTurn(all).own, ...net(all)].filter(differs).map((it) => [it.path, it]));
    // What was set aside for a resume, and has returned, is no change of the cell's.
    const touched = resumed && new Set(all.filter(({ by }) => by !== "other").map(({ path }) => path));
    const changes = [...lastTurns.values()].filter(({ path }) => touched?.has(path) ?? true);
    if (index.store) ran.cell.notices.push(...coverageNotices(index, this.#told), ...lossNotices(index, changes));
    return { ...ran, cell: { ...ran.cell, files: listed(changes) }, versions: versionsOf(changes) };
  }

  /** Takes up the cell that another worker or a killed host left unfinished, if there is one. */
  async recover(): Promise<void> {
    const { kernel, index, timeline, attempts } = this.#parts;
    const stored = index.store && (await attempts?.load(index.store));
    if (stored?.from === kernel.stateStep) {
      const last = timeline.state.steps.at(-1);
      if (last?.from === stored.from && last.code === stored.code) timeline.add({ t: "cancel" });
      timeline.add({ t: "begin", ...stored, catchUp: undefined });
      if (stored.catchUp !== undefined) timeline.add({ t: "end", changes: stored.changes, ...reachOf(stored) });
    }
    const step = timeline.state.steps.at(-1);
    if (step) kernel.takeStep(step.id);
    if (step?.open) await (await import("./killed-cell.ts")).endKilledCell(this.#parts, step);
    if (this.#parts.baseline) forgetSetAside(index, this.#parts.session);
    timeline.tell(await returnStranded(index));
  }

  close(): void {
    const { kernel, index, timeline, baseline } = this.#parts;
    index.followers.delete(this.#follow);
    // A cell whose variables are not part of the state may yet be resumed.
    if (timeline.state.steps.at(-1)?.from === kernel.stateStep) baseline?.close();
    else baseline?.remove();
  }

  /** A write that is found late belongs to the cell that was running at its time. */
  readonly #follow = (change: Change, atMs?: number): void => {
    const { timeline, baseline } = this.#parts;
    baseline?.follow(change);
    if (atMs === undefined || atMs >= (this.#running?.log.beganMs ?? Number.POSITIVE_INFINITY) - CLOCK_SLACK_MS) return;
    const wasRunning = ({ beganMs = 0, endedMs = 0 }: Step) =>
      beganMs - CLOCK_SLACK_MS / 5 <= atMs && atMs <= endedMs + 1;
    const step = timeline.state.steps.findLast(wasRunning);
    if (step) timeline.add({ t: "note", id: step.id, changes: [change], calls: {} });
  };

  /** Numbers can differ between attempts. A cell that was cut off before it began has no step. */
  #earlierAttempt(digest: string | undefined, code: string): Step | undefined {
    const last = this.#parts.timeline.state.steps.at(-1);
    const isSameCell = last?.code ? last.code === digest : labelOf(last?.label ?? "") === labelOf(code);
    return isSameCell && last?.from === this.#parts.kernel.stateStep ? last : undefined;
  }

  async #putBack(step: Step, id: number): Promise<Resumed> {
    const { index, rewinder, baseline, timeline } = this.#parts;
    const [{ putBack }, { CatchUp }] = await Promise.all([import("./put-back.ts"), import("./catch-up.ts")]);
    const options = rewinder.optionsFor("resume", id);
    const confirm = ({ changes }: { changes: Change[] }) =>
      rewinder.intend({ kind: "resume", edits: changes, notices: [] });
    try {
      const back = await putBack(index, step, baseline?.read(step.beganMs, step.changes)?.known, {
        ...options,
        confirm,
      });
      const parts = {
        index,
        id,
        onNotices: (notices: string[]) => timeline.tell(notices),
        options: () => rewinder.optionsFor("resume"),
        onReached: (call: number) => {
          timeline.add({ t: "reached", call });
          if (!timeline.state.steps.at(-1)?.pending?.length) forgetSetAside(index, this.#parts.session);
        },
      };
      const earlier = { ...reachOf(step), pending: back.pending };
      return { ...back, step, catchUp: (log) => new CatchUp({ ...parts, log }, earlier, back) };
    } catch (error) {
      await rewinder.abandon();
      forgetSetAside(index, this.#parts.session);
      throw error;
    }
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
