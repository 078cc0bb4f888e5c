import { setImmediate as nextTurn } from "node:timers/promises";
import { Approvals, readApproval } from "../calls/approvals.ts";
import type { Gates } from "../calls/gates.ts";
import { Recording } from "../calls/recording.ts";
import type { Cell } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import type { CellSource } from "../core/events.ts";
import type { Approval } from "../core/options.ts";
import { Queue } from "../core/queue.ts";
import type { Gate } from "../core/tool.ts";
import { checkAnswers } from "./arguments.ts";
import type { CellParts, Work } from "./cell-run.ts";
import { OpenExecution } from "./execution.ts";
import { cutOffResult, digestOf, otherCode } from "./keys.ts";
import { effectNotices, effectsOf } from "./notices.ts";
import type { RunOptions, Unfinished } from "./public.ts";
import { Rerun } from "./rerun.ts";
import { RESUMED, type RetryGuard } from "./retry-guard.ts";

export interface QueueParts extends CellParts {
  gates: Gates;
  guard: RetryGuard;
  /** Those of these tools that the session does not have. */
  lacks(tools: string[]): Promise<string[]>;
}

type Answers = Record<string, Approval>;

const RAN_AGAIN =
  "In a new interpreter, this cell ran again from its first line. No tool call was repeated, but any " +
  "network request of its own up to that point was.";

/** Gives a session's cells and its other work their turns, and looks after the one cell that may be suspended. */
export class CellQueue {
  /** The tools that a yes has allowed for the session, with the gate of that yes. */
  readonly allowedTools = new Map<string, Gate>();
  readonly #parts: QueueParts;
  readonly #queue = new Queue();
  readonly #byKey = new Map<string, { execution: OpenExecution; code: string }>();
  /** The execution whose turn it is. */
  #turn?: OpenExecution;
  /** The latest that made an attempt, until a caller has had its last result. */
  #current?: { execution: OpenExecution; cellId: number; source: CellSource };
  #notices: string[] = [];

  constructor(parts: QueueParts) {
    this.#parts = parts;
  }

  get unfinished(): Unfinished | undefined {
    const { resumption, run } = this.#parts;
    const suspended = this.#suspended;
    if (!suspended || suspended.execution.isUnloaded) return resumption?.unfinished;
    const { gates } = suspended.execution;
    const calls =
      resumption?.callsSoFar() ?? gates.map(({ tool, args }) => ({ tool, args, state: "waiting" as const }));
    return { runId: run.id, cellId: suspended.cellId, code: suspended.source.code, calls, gates, resumable: true };
  }

  /** The gates at which a cell waits with the session's turn. */
  get blockingGates(): Gate[] {
    return this.#parts.suspends ? [] : (this.#turn?.gates ?? []);
  }

  /** `recording` has earlier calls, which answer the cell's. */
  start(source: CellSource, options: RunOptions, recording?: Recording): OpenExecution {
    const { key } = options;
    const known = key === undefined ? undefined : this.#byKey.get(key);
    if (known && known.code !== source.code) throw otherCode(known.execution.id);
    if (known && known.execution.state !== "suspended") {
      void known.execution.follow(options);
      return known.execution;
    }
    const execution = this.#submit(options, (it) => this.#begin(it, source, options, recording));
    if (key !== undefined && this.#turn) void this.#giveStored(execution, digestOf(key), source.code).catch(() => {});
    if (key !== undefined && !known && execution.state !== "done") {
      this.#byKey.set(key, { execution, code: source.code });
      execution.onDone = () => this.#byKey.delete(key);
    }
    return execution;
  }

  resume(answers: Answers, options: RunOptions): Promise<Cell> {
    return this.#submit(options, (execution) => this.#resume(execution, answers, options)).result;
  }

  /** For work that must not overlap a cell that is at work. A suspended one stays where it is. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    return this.#queue.run(async () => {
      const execution = await this.#atRest();
      if (execution?.attempt?.isStopping) await execution.attempt.ended.catch(() => {});
      return work();
    });
  }

  /** For a step other than a cell, which gives up an unfinished one. */
  step<T>(work: () => Promise<T>): Promise<T> {
    return this.#queue.run(async () => {
      await this.#atRest();
      await this.giveUp();
      this.#parts.resumption?.beforeStep();
      return work();
    });
  }

  /** Within a turn, takes the guest from a suspended cell, which stays resumable. `check` can first refuse that. */
  async unload(check: () => Promise<unknown>): Promise<void> {
    const { execution, cellId } = this.#current ?? {};
    if (!execution?.attempt) return;
    await check();
    if (!execution.canUnload)
      throw new CellhostError("unavailable", `Cell ${cellId} is suspended. Resume or interrupt it first.`);
    execution.unload();
    await execution.attempt?.ended;
  }

  /** Ends a suspended cell. One that is on disk stays unfinished until the next step begins. */
  async giveUp(): Promise<void> {
    const suspended = this.#suspended;
    if (!suspended) return;
    const { execution, cellId } = suspended;
    const wasWaiting = execution.state === "suspended";
    execution.attempt?.interrupt();
    await execution.attempt?.ended.catch(() => {});
    if (this.#current !== suspended) return;
    this.#current = undefined;
    if (execution.isUnloaded) return execution.giveUp();
    const result = await execution.result.catch(() => {});
    if (!result?.id) return;
    const ending = wasWaiting
      ? " and not resumed. It was interrupted there"
      : `, which was answered elsewhere. It went on, and ended with "${result.status}"`;
    const notices = [
      `Cell ${cellId} was suspended at a gate${ending}.`,
      ...effectNotices(result.calls),
      ...result.notices,
    ];
    this.#notices.push(...new Set(notices));
  }

  async interrupt(): Promise<void> {
    await Promise.resolve(); // A cell that was given a moment ago to an idle session has then begun.
    const isBusy = () => this.#turn?.state === "running";
    if (isBusy()) return this.#turn?.interrupt();
    await this.giveUp();
    if (!isBusy() && !this.#parts.closing.signal.aborted) await this.#parts.resumption?.withdrawGates();
  }

  /** Stops the cells, and then does the `last` work. A named session's cell stays unfinished if `resumable`, or at a gate. */
  close(resumable: boolean, last: () => Promise<void>): Promise<void> {
    const { resumption, suspends } = this.#parts;
    const execution = this.#current?.execution;
    const isWaiting = execution?.isUnattended || Boolean(execution?.gates.length);
    if (resumption && (resumable || (suspends && isWaiting))) execution?.unload();
    for (const each of [execution, this.#turn]) void each?.interrupt();
    return this.#queue.run(async () => {
      await Promise.allSettled([execution?.attempt?.ended]);
      execution?.endEvents();
      await last();
    });
  }

  /** A suspended cell whose gate was answered elsewhere is at work without a turn. This waits until it ends or is suspended again. */
  async #atRest(): Promise<OpenExecution | undefined> {
    const execution = this.#current?.execution;
    while (execution?.state === "running") await execution.result.catch(() => {});
    return execution;
  }

  get #suspended() {
    return this.#current?.execution.isUnattended ? this.#current : undefined;
  }

  /** `begin` starts an attempt or gives the result. The turn lasts until there is one. */
  #submit(options: RunOptions, begin: (execution: OpenExecution) => Promise<void>): OpenExecution {
    const execution = new OpenExecution(this.#parts, options);
    const { result } = execution;
    void this.#queue.run(async () => {
      if (!execution.dequeue()) return;
      this.#turn = execution;
      try {
        await begin(execution);
        await result;
      } catch (error) {
        execution.fail(error);
      }
      this.#turn = undefined;
      if (!this.#suspended) this.#current = undefined;
    });
    return execution;
  }

  async #begin(execution: OpenExecution, given: CellSource, options: RunOptions, recording?: Recording): Promise<void> {
    const { resumption, keys, guard, run } = this.#parts;
    const key = options.key === undefined ? undefined : digestOf(options.key);
    if (key) {
      const cutOff = resumption?.cell?.source.key === key ? resumption.cell : undefined;
      const open = cutOff ?? (this.#suspended?.source.key === key ? this.#suspended : undefined);
      const stored = open ? { code: digestOf(open.source.code) } : await keys.get(key);
      if (stored && stored.code !== digestOf(given.code)) throw otherCode(execution.id);
      if (open && !cutOff?.obstacle) return this.#resume(execution, {}, options);
      if (stored) {
        execution.origin = "stored";
        return execution.finish(stored.cell ?? cutOffResult(cutOff && `${cutOff.obstacle} ${effectsOf(cutOff.calls)}`));
      }
    }
    if (options.guardRetries && guard.isResume(given.code, this.unfinished))
      return this.#resume(execution, {}, options, key, [RESUMED]);
    if (this.#suspended) await this.#atRest().then(() => this.giveUp());
    const approvals = new Approvals(this.allowedTools);
    this.#attempt(execution, { source: key ? { ...given, key } : given, recording, approvals, notices: [] }, options);
    if (!options.guardRetries) return;
    const { status, calls } = await execution.result;
    if (status === "aborted" && calls.some(({ changing }) => changing)) guard.interrupted(run.lastCell());
  }

  /** A result that is stored need not wait for another cell, and its caller must not be told that it never ran. */
  async #giveStored(execution: OpenExecution, key: string, code: string): Promise<void> {
    const stored = await this.#parts.keys.get(key);
    const isOpen = [this.#current, this.#parts.resumption?.cell].some((each) => each?.source.key === key);
    if (!stored?.cell || stored.code !== digestOf(code) || isOpen || execution.state !== "queued") return;
    execution.origin = "stored";
    execution.finish(stored.cell);
  }

  /** Goes on in place if the cell still has its guest, and otherwise from the record. */
  async #resume(
    execution: OpenExecution,
    answers: Answers,
    options: RunOptions,
    key?: string,
    notices: string[] = [],
  ): Promise<void> {
    const { resumption, gates } = this.#parts;
    const suspended = this.#suspended?.execution;
    // This finds out whether the cell's worker is still there. If it is not, the cell is unloaded.
    const unreachable = suspended?.canUnload && (await resumption?.share().catch((error) => nextTurn(error)));
    if (suspended && !suspended.isUnloaded) {
      if (unreachable) throw unreachable;
      gates.refresh();
      checkAnswers(answers, suspended.gates);
      execution.join(suspended);
      for (const [id, answer] of Object.entries(answers)) {
        const { allowed, scope } = readApproval(answer);
        gates.answer(id, allowed, scope);
      }
      return;
    }
    await suspended?.attempt?.ended;
    const work = await this.#recordedWork(answers);
    // These callers cannot tell it from a cell that went on in place, or ran once.
    if (notices.length === 0 && (this.#parts.suspends || options.key !== undefined)) notices.push(RAN_AGAIN);
    if (suspended) execution.join(suspended);
    this.#attempt(
      suspended ?? execution,
      { ...work, source: { ...work.source, key: key ?? work.source.key }, notices },
      options,
    );
  }

  /** The unfinished cell as work, with these answers claimed. Throws if it cannot be resumed. */
  async #recordedWork(answers: Answers): Promise<Omit<Work, "notices">> {
    const { resumption, lacks, suspends } = this.#parts;
    const cannot = (message: string) => new CellhostError("cannot_resume", message);
    if (!resumption?.cell) throw cannot("The session has no unfinished cell, so there is nothing to resume.");
    const { source, calls, values, shown, runs, gates, cellId, ended, obstacle } = resumption.cell;
    if (obstacle) throw cannot(`Cell ${cellId} cannot be resumed: ${obstacle} ${effectsOf(calls)}`);
    checkAnswers(answers, gates);
    await resumption.share(); // This throws if another caller has used the session since it was opened here.
    const used = calls.flatMap(({ started }) => (started.source && started.source !== "builtin" ? started.tool : []));
    const missing = ended ? [] : await lacks([...new Set(used)]);
    if (missing.length > 0) {
      const advice = "Open it with the same tools or config, then resume again.";
      throw cannot(`Cell ${cellId} called ${missing.join(", ")}, which this session lacks. ${advice}`);
    }

    const approvals = new Approvals(this.allowedTools);
    for (const [id, answer] of resumption.claimAnswers(answers)) approvals.answers.set(id, answer);
    // A suspended cell is still the same cell, so what was allowed for the rest of it stands.
    for (const { gate, scope } of suspends ? calls : []) if (gate && scope) approvals.allowed.cell.set(gate.tool, gate);
    return {
      source,
      approvals,
      recording: new Recording("resume", calls, () => values, "one cell"),
      resumes: runs.at(-1),
      rerun: new Rerun(shown),
    };
  }

  #attempt(execution: OpenExecution, work: Work, options: RunOptions): void {
    work.notices.push(...this.#notices.splice(0));
    execution.begin(work, options);
    this.#current = execution.attempt && { execution, cellId: execution.attempt.id, source: work.source };
  }
}
