import { AsyncResource } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import type { Cell, Output } from "../core/cell.ts";
import { messageOf } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import type { Gate } from "../core/tool.ts";
import type { Suspension } from "../kernel/execute.ts";
import { neverRan } from "../kernel/kernel.ts";
import { type EventStream, streamEvents } from "../runs/stream.ts";
import { type CellParts, CellRun, type Owner, type Work } from "./cell-run.ts";
import type { Execution, RunOptions } from "./public.ts";

/** Calls that a cell makes together reach the host one by one, so it is suspended only after this long with no new one. */
const SETTLE_MS = 50;

interface Waiting {
  resolve(cell: Cell): void;
  reject(error: unknown): void;
  callers: RunOptions[];
}

/**
 * A cell on its way to a result.
 *
 *   queued ─▶ running ⇄ suspended
 *      └────▶ done ◀───────┘
 *
 * A suspended cell that is unloaded has no attempt, and gets a new one if it is resumed.
 */
export class OpenExecution implements Execution, Owner, Suspension {
  origin: Execution["origin"] = "new";
  result!: Promise<Cell>;
  attempt?: CellRun;
  /** That of the latest `run` or `resume`. The kernel's callbacks come in the context of whoever started the guest. */
  context!: AsyncResource;
  onCanUnload?: () => void;
  onDone?: () => void;
  /** Its last caller was told that it is suspended. It may have gone on since, or ended. */
  isUnattended = false;
  readonly #parts: CellParts;
  #state: Execution["state"] = "queued";
  /** The suspended cell that this one turned out to be. */
  #joined?: OpenExecution;
  #id?: string;
  /** Who waits for `result`. Absent once that has settled. */
  #waiting?: Waiting;
  #streams?: { listeners: Set<(event: RunEvent) => void>; over: AbortController };
  #isInterrupted = false;
  /** Whether all is on disk that a resume needs. */
  #isSaved = false;
  #timer?: NodeJS.Timeout;

  constructor(parts: CellParts, options: RunOptions) {
    this.#parts = parts;
    this.#id = options.key;
    this.follow(options);
  }

  get id(): string {
    this.#id ??= randomUUID();
    return this.#id;
  }

  get state(): Execution["state"] {
    return this.#joined?.state ?? this.#state;
  }

  get isUnloaded(): boolean {
    return this.state === "suspended" && (this.attempt?.work.approvals.unloaded ?? true);
  }

  get gates(): Gate[] {
    return [...((this.#joined ?? this).attempt?.work.approvals.open.values() ?? [])];
  }

  get canUnload(): boolean {
    return this.state === "suspended" && this.#isSaved && this.attempt?.onlyWaits === true;
  }

  events(): EventStream {
    this.#streams ??= { listeners: new Set(), over: new AbortController() };
    const { listeners, over } = this.#streams;
    if (this.state === "done" || this.#parts.closing.signal.aborted) over.abort();
    // The record has only the start of a cell's output, so that comes from `emit`.
    const isOwn = ({ type }: RunEvent) =>
      (this.#joined ?? this).attempt && type !== "cell.output" && !type.startsWith("command.");
    return streamEvents((listener) => {
      const unsubscribe = this.#parts.run.subscribe((event) => isOwn(event) && listener(event));
      listeners.add(listener);
      return () => listeners.delete(listener) && unsubscribe();
    }, over.signal);
  }

  endEvents(): void {
    this.#streams?.over.abort();
  }

  readonly interrupt = async (): Promise<void> => {
    if (this.#joined) return this.#joined.interrupt();
    this.#isInterrupted = true;
    if (this.state === "queued") this.finish(neverRan());
    this.attempt?.interrupt();
    await (this.attempt?.ended ?? this.result).catch(() => {});
    if (this.#parts.closing.signal.aborted) return;
    this.isUnattended = false;
    if (!this.isUnloaded) return;
    this.giveUp();
    await this.#parts.resumption?.withdrawGates();
  };

  /** Adds a caller. A suspended cell counts as running again, and gives a further result. */
  follow(options: RunOptions): Promise<Cell> {
    this.isUnattended = false;
    if (this.state === "done") return this.result;
    if (this.state === "suspended") this.#state = "running";
    this.context = new AsyncResource("cellhost.cell");
    this.#expect().callers.push(options);
    options.signal?.addEventListener("abort", this.interrupt);
    if (options.signal?.aborted) void this.interrupt();
    this.watch();
    return this.result;
  }

  /** Its turn has come. Says whether it is still wanted. */
  dequeue(): boolean {
    if (this.#parts.closing.signal.aborted) this.finish(neverRan());
    if (this.#state === "queued") this.#state = "running";
    return this.#state === "running";
  }

  /** Gives the next result of another execution as its own. */
  join(other: OpenExecution): void {
    const [outer, onOutput] = [this.context, (output: Output) => this.emit(output, other.attempt?.id ?? 0)];
    [this.#joined, this.origin] = [other, "resumed"];
    other.follow({ onOutput }).then(
      (cell) => this.finish(cell),
      (error) => this.fail(error),
    );
    other.context = outer;
    if (this.#isInterrupted) void other.interrupt();
  }

  /** Makes an attempt at the cell, unless it was interrupted on its way here. */
  begin(work: Work, options: RunOptions): void {
    if (this.#isInterrupted) this.finish(neverRan());
    if (this.state === "done") return;
    if (work.resumes) this.origin = "resumed";
    const attempt = new CellRun(this.#parts, work, options, this);
    this.attempt = attempt;
    attempt.ended.then(
      (cell) => {
        this.attempt = undefined;
        if (cell) this.finish(cell);
        else this.#pause(attempt.soFar());
      },
      (error) => this.fail(error),
    );
  }

  /** Ends the attempt and leaves its gates open, so that the cell can be resumed from the record. */
  unload(): void {
    if (this.attempt?.isStopping === false) this.#pause(this.attempt.soFar());
    this.attempt?.unload(this.#isSaved);
  }

  /** Its cell was on disk, and the session has gone on without it. */
  giveUp(): void {
    const message = "The cell was given up while it was suspended.";
    this.finish({ ...neverRan(), error: { name: "AbortError", message, traceback: "" } });
  }

  finish(cell: Cell): void {
    if (this.#state !== "done") this.#settle("done").resolve(cell);
  }

  fail(error: unknown): void {
    this.attempt = undefined;
    if (this.#state !== "done") this.#settle("done").reject(error);
  }

  emit(output: Output, cellId: number): void {
    const { id: runId } = this.#parts.run;
    for (const listener of this.#streams?.listeners ?? [])
      listener({ type: "cell.output", cellId, ...output, runId, at: Date.now() });
    for (const { onOutput } of this.#waiting?.callers ?? [])
      if (onOutput) this.context.runInAsyncScope(onOutput, undefined, output);
  }

  /** A call has begun or ended, or a gate has opened or closed. */
  readonly watch = (): void => {
    const { attempt } = this;
    if (!this.#parts.suspends || !attempt || attempt.isStopping) return;
    clearTimeout(this.#timer);
    // Its gate was answered elsewhere, and it must be saved again at the next.
    if (!attempt.onlyWaits) this.#isSaved = false;
    if (!attempt.onlyWaits && this.state === "suspended") {
      this.#state = "running";
      this.#expect();
    }
    if (attempt.onlyWaits && this.state === "running") this.#timer = setTimeout(this.#suspend, SETTLE_MS, attempt);
  };

  readonly #suspend = async (attempt: CellRun): Promise<void> => {
    const { kernel, run, resumption, limits } = this.#parts;
    const calls = attempt.callCount;
    let notices: string[] = [];
    try {
      if (resumption) await Promise.all([kernel.checkpoint(), run.sync(), resumption.share()]);
    } catch (error) {
      notices = [`The cell can be resumed only while the session stays open. ${messageOf(error)}`];
    }
    if (this.state !== "running" || calls !== attempt.callCount || !attempt.onlyWaits) return this.watch();
    this.#isSaved = resumption !== undefined && notices.length === 0;
    this.#pause(attempt.soFar(notices));
    if (!this.canUnload) return;
    if (limits.idleMs) this.#timer = setTimeout(() => this.unload(), limits.idleMs).unref();
    this.onCanUnload?.();
  };

  #pause(soFar: Cell): void {
    if (this.state === "running") this.#settle("suspended").resolve(soFar);
  }

  #expect(): Waiting {
    if (!this.#waiting) {
      this.result = new Promise((resolve, reject) => {
        this.#waiting = { resolve, reject, callers: [] };
      });
      this.result.catch(() => {}); // A cell that went on by itself has nobody to tell until it is resumed.
    }
    return this.#waiting as Waiting;
  }

  #settle(state: "suspended" | "done"): Waiting {
    const waiting = this.#expect();
    this.#state = state;
    this.isUnattended ||= state === "suspended";
    this.#waiting = undefined;
    clearTimeout(this.#timer);
    for (const { signal } of waiting.callers) signal?.removeEventListener("abort", this.interrupt);
    if (state === "done") {
      this.endEvents();
      this.onDone?.();
    }
    return waiting;
  }
}
