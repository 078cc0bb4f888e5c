import type { AsyncResource } from "node:async_hooks";
import type { Approvals } from "../calls/approvals.ts";
import type { Dispatcher } from "../calls/dispatch.ts";
import type { Recording } from "../calls/recording.ts";
import type { CallSummary, Cell, Output } from "../core/cell.ts";
import type { Masker } from "../core/dispatch-parts.ts";
import { messageOf } from "../core/errors.ts";
import type { CellSource } from "../core/events.ts";
import type { Limits } from "../core/options.ts";
import { type CaughtUp, type CellSpec, type Suspension, UNLOAD } from "../kernel/execute.ts";
import { type Kernel, neverRan, type Ran } from "../kernel/kernel.ts";
import { OutputHead } from "../kernel/output/head.ts";
import type { Run } from "../runs/runs.ts";
import { digestOf, type KeyStore } from "./keys.ts";
import { maskCell, maskOutput } from "./masking.ts";
import { aftermath, effectNotices, partlyDenied, tooManyCalls, unclaimedCalls, unusedAnswers } from "./notices.ts";
import type { RunOptions } from "./public.ts";
import type { Rerun } from "./rerun.ts";
import type { Resumption } from "./resume.ts";
import type { VariableLog } from "./variable-log.ts";

type Tools = Pick<CellSpec, "mayCall" | "toolNames" | "globals" | "tagged">;

/** What a session's cells share. */
export interface CellParts {
  kernel: Kernel;
  run: Run;
  dispatcher: Dispatcher;
  variables: VariableLog;
  keys: KeyStore;
  masker?: Masker;
  limits: Limits;
  /** Only a named session has one. */
  resumption?: Resumption;
  /** Whether a cell returns when it only waits at gates. */
  suspends: boolean;
  /** Aborted as the session begins to close. */
  closing: AbortController;
  /** What a guest must be told of the session's tools. */
  tools(): Promise<Tools> | Tools;
}

/** A cell's code, and what answers its calls and gates. */
export interface Work {
  source: CellSource;
  approvals: Approvals;
  recording?: Recording;
  /** The run of its last attempt. */
  resumes?: string;
  rerun?: Rerun;
  notices: string[];
}

/** Whose attempt it is. */
export interface Owner extends Suspension {
  readonly context: AsyncResource;
  emit(output: Output, cellId: number): void;
  watch(): void;
}

/** One attempt at a cell, from its first line in the record to its last. */
export class CellRun {
  readonly id: number;
  readonly work: Work;
  /** Gives nothing if the cell was unloaded. */
  readonly ended: Promise<Cell | undefined>;
  readonly #parts: CellParts;
  readonly #owner: Owner;
  readonly #stop = new AbortController();
  readonly #summaries: (CallSummary | undefined)[] = [];
  readonly #warnings = new Set<string>();
  readonly #printed: OutputHead;
  readonly #began = performance.now();
  #caughtUp?: CaughtUp;
  #openCalls = 0;
  #isShared = false;

  constructor(parts: CellParts, work: Work, options: RunOptions, owner: Owner) {
    this.#parts = parts;
    this.#owner = owner;
    this.#printed = new OutputHead(parts.limits.maxOutputBytes);
    this.work = work;
    this.id = parts.kernel.takeStep();
    work.approvals.onChange = owner.watch;
    this.ended = this.#run(options);
  }

  get callCount(): number {
    return this.#summaries.length;
  }

  get isStopping(): boolean {
    return this.#stop.signal.aborted;
  }

  get onlyWaits(): boolean {
    return this.#openCalls > 0 && this.#openCalls === this.work.approvals.open.size && !this.isStopping;
  }

  interrupt(): void {
    this.#stop.abort();
  }

  /** `isShared` says that a cluster has the record so far already. */
  unload(isShared: boolean): void {
    if (this.isStopping) return;
    [this.work.approvals.unloaded, this.#isShared] = [true, isShared];
    this.#stop.abort(UNLOAD);
  }

  /** The result of a suspended cell. */
  soFar(notices: string[] = []): Cell {
    const { approvals, rerun } = this.work;
    const { error: _, ...empty } = neverRan();
    const unused = unusedAnswers([...approvals.answers.keys()], true);
    return {
      ...empty,
      ...this.#printed.read(),
      id: this.id,
      status: "suspended",
      notices: [
        ...this.work.notices,
        ...(this.#caughtUp?.notices ?? []),
        ...(rerun?.notices() ?? []),
        ...unused,
        ...notices,
      ],
      durationMs: Math.round(performance.now() - this.#began),
      calls: this.#summaries.filter((summary) => summary !== undefined),
      gates: [...approvals.open.values()],
    };
  }

  async #run(options: RunOptions): Promise<Cell | undefined> {
    const { kernel, run, masker, limits, resumption, suspends } = this.#parts;
    const { source, recording, resumes } = this.work;
    const { code, language, key } = source;
    const cellId = this.id;
    const { mayCall, toolNames, globals = source.globals, tagged = source.tagged } = await this.#parts.tools();
    const masked = masker && maskOutput(this.#emit, masker);
    const resumed = resumes ? true : undefined;
    resumption?.beforeStep(code, resumed);
    run.append({
      type: "cell.started",
      cellId,
      code,
      language,
      globals,
      tagged,
      key,
      after: kernel.stateStep,
      resumed,
      resumes,
    });

    let ran: Ran;
    try {
      if (key) await Promise.all([this.#remember(), resumption?.share()]);
      ran = await kernel.run({
        step: cellId,
        code,
        language,
        mayCall,
        toolNames,
        globals,
        tagged,
        resumes: resumed,
        timeoutMs: options.timeoutMs ?? limits.timeoutMs,
        silenceMs: options.silenceMs ?? limits.silenceMs,
        signal: this.#stop.signal,
        onOutput: masked ? (output) => this.#guard("Masking the output", () => masked.push(output)) : this.#emit,
        recorded: recording?.valuesOf(cellId, masker?.mask(code) ?? code),
        onValues: (values) => run.append({ type: "cell.values", cellId, values }),
        call: (request, context) => this.#owner.context.runInAsyncScope(this.#call, undefined, request, context),
        suspension: suspends && resumption ? this.#owner : undefined,
      });
    } catch (error) {
      const fault = { name: "CellhostError", message: messageOf(error), traceback: "" };
      await this.#finish({ cell: { ...neverRan(), status: "crashed", error: fault }, skipped: true });
      throw error;
    }
    masked?.end();
    if (!ran.unloaded) return this.#finish(ran);
    resumption?.look();
    if (!this.#isShared) await resumption?.share().catch(() => {});
    return undefined;
  }

  async #finish(ran: Ran): Promise<Cell> {
    const { run, masker, resumption, variables, keys } = this.#parts;
    const { source, recording, resumes, rerun, approvals } = this.work;
    const { versions, skipped, died } = ran;
    const { stateStep } = this.#parts.kernel;
    const calls = this.#summaries.filter((summary) => summary !== undefined);
    const notices = [
      ...this.work.notices,
      ...(resumption?.takeNotices() ?? []),
      ...ran.cell.notices,
      ...(died ? aftermath(calls) : ["timeout", "aborted"].includes(ran.cell.status) ? effectNotices(calls) : []),
      ...(ran.cell.status === "error" ? partlyDenied(calls) : []),
      ...(resumes && recording && !skipped ? unclaimedCalls(recording.unused()) : []),
      ...(rerun && !skipped ? rerun.notices(ran.cell.status === "ok") : []),
      ...unusedAnswers([...approvals.answers.keys()], ran.cell.status === "ok"),
      ...[...this.#warnings].slice(0, 10),
    ];
    const plain = { ...ran.cell, id: this.id, notices, calls };
    let cell = masker ? maskCell(plain, masker) : plain;
    const list = died && cell.state !== "rolledBack" ? await variables.read(cell.state) : variables.ifChanged(ran);
    const shown = masker && versions ? maskKeys(versions, masker) : versions;
    run.append({ type: "cell.finished", cellId: this.id, cell, versions: shown, skipped, ...list });
    if (source.key && skipped && !resumes) await keys.put(source.key).catch(() => {}); // It then counts as cut off.
    const hasKey = source.key !== undefined && !skipped;
    const hasEffects = calls.some(({ changing }) => changing);
    let kept: Cell | undefined;
    if (resumption) {
      // After a kill, a cell with effects can be resumed, and one without must not pass for done.
      if (hasKey && hasEffects)
        kept = await this.#remember(cell).then(
          () => cell,
          () => undefined,
        );
      if (!skipped) resumption.retractGates();
      else if (resumes) resumption.look();
      await resumption.shareEnding();
      if (hasKey || hasEffects) cell = await this.#onceSafe(cell, hasEffects, stateStep, resumption);
    }
    return hasKey && cell !== kept ? this.#withResultKept(cell) : cell;
  }

  /** A caller who has the result must not find the cell's effects done, or its key used, and its variables gone. */
  async #onceSafe(cell: Cell, hasEffects: boolean, stateStep: number, resumption: Resumption): Promise<Cell> {
    const { kernel } = this.#parts;
    const failure = await kernel.checkpoint().catch(messageOf);
    const risk = hasEffects ? "counts as unfinished" : "loses its variables";
    if (kernel.stateStep >= stateStep)
      return failure ? noted(cell, `${failure} If the host stops now, this cell ${risk}.`) : cell;
    const advice = resumption.look() ? " resume() makes them again, and repeats no call." : "";
    const message = `The cell ran to its end, but its variables were lost before they were saved.${advice}`;
    return { ...cell, status: "crashed", state: "restored", error: { name: "CrashError", message, traceback: "" } };
  }

  async #remember(cell?: Cell): Promise<void> {
    const { key, code } = this.work.source;
    if (key) await this.#parts.keys.put(key, { code: digestOf(code), cell });
  }

  #withResultKept(cell: Cell): Promise<Cell> {
    return this.#remember(cell).then(
      () => cell,
      (error) =>
        noted(
          cell,
          `The result was not stored under its key (${messageOf(error)}), so that key now counts as cut off.`,
        ),
    );
  }

  readonly #call: CellSpec["call"] = async (request, { signal, pause, onSummary, onNew }) => {
    const { dispatcher, limits } = this.#parts;
    const { recording, rerun, approvals } = this.work;
    if (this.#summaries.length >= limits.maxCallsPerCell) return tooManyCalls(limits.maxCallsPerCell);
    const place = this.#summaries.push(undefined) - 1;
    this.#openCalls++;
    const { outcome, summary, reached } = await dispatcher.call(request, {
      cellId: this.id,
      recording,
      approvals,
      signal,
      pause,
      beforeAct:
        rerun &&
        (async (isSameGate) => {
          const doubt = await rerun.doubt(isSameGate);
          approvals.doubt ??= doubt;
        }),
      onNew:
        onNew &&
        (async (isRecorded) => {
          this.#caughtUp = await onNew(isRecorded);
          rerun?.caughtUp(this.#caughtUp);
          return this.#caughtUp.obstacle;
        }),
    });
    this.#openCalls--;
    this.#summaries[place] = summary;
    this.#owner.watch();
    if (summary && reached) onSummary?.(summary);
    for (const warning of (outcome.kind === "returned" && outcome.warnings) || []) this.#warnings.add(warning);
    return outcome;
  };

  readonly #emit = (output: Output): void => {
    this.#parts.run.append({ type: "cell.output", cellId: this.id, ...output });
    this.#printed.add(output);
    this.work.rerun?.add(output);
    this.#guard("The host's onOutput callback", () => this.#owner.emit(output, this.id));
  };

  /** Output arrives in a stream's handler, where a throw would end the host. */
  #guard(what: string, work: () => void): void {
    try {
      work();
    } catch (error) {
      this.#warnings.add(`${what} threw: ${messageOf(error)}`);
    }
  }
}

function noted(cell: Cell, notice: string): Cell {
  return { ...cell, notices: [...cell.notices, notice] };
}

function maskKeys<T>(record: Record<string, T>, masker: Masker): Record<string, T> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [masker.mask(key), value]));
}
