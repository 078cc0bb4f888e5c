import { AsyncResource } from "node:async_hooks";
import type { Approvals } from "../calls/approvals.ts";
import type { Dispatcher } from "../calls/dispatch.ts";
import { type Recording, WHAT_DIFFERS } from "../calls/recording.ts";
import type { CallSummary, Cell, Output } from "../core/cell.ts";
import type { Masker } from "../core/dispatch-parts.ts";
import { messageOf } from "../core/errors.ts";
import type { Limits } from "../core/options.ts";
import { headOf } from "../core/text.ts";
import type { CaughtUp, CellSpec, Suspension } from "../kernel/execute.ts";
import { type Kernel, neverRan, Parked, type Ran } from "../kernel/kernel.ts";
import type { Run } from "../runs/runs.ts";
import { maskCell, maskOutput } from "./masking.ts";
import { aftermath, tooManyCalls } from "./notices.ts";
import type { RunOptions } from "./public.ts";
import { type Resumption, unclaimedNotices } from "./resume.ts";
import type { VariableLog } from "./variable-log.ts";

/** What a session's cells share. */
export interface CellParts {
  kernel: Kernel;
  run: Run;
  dispatcher: Dispatcher;
  masker?: Masker;
  limits: Limits;
  /** Only a named session has one. */
  resumption?: Resumption;
  /** Whether a cell returns when it only waits at gates. */
  suspends: boolean;
  /** Whether the session has tools, and the paths of all of them for a guest that cannot ask. */
  tools(): Promise<Pick<CellSpec, "mayCall" | "toolNames">> | Pick<CellSpec, "mayCall" | "toolNames">;
}

/** A cell's code, and what answers its calls and gates. */
export interface Work {
  code: string;
  approvals: Approvals;
  recording?: Recording;
  /** Its last attempt. */
  resumes?: { runId: string; cellId: number };
  notices: string[];
}

/** Calls that a cell makes together reach the host one by one, so it is suspended only after this long with no new one. */
const SETTLE_MS = 50;

/** One attempt at a cell, from its first line in the record to its last. Callers follow it until it ends or suspends. */
export class CellRun implements Suspension {
  readonly id: number;
  readonly work: Work;
  /** Gives nothing if the cell was unloaded. */
  readonly ended: Promise<Cell | undefined>;
  onCanUnload?: () => void;
  readonly #parts: CellParts;
  readonly #stop = new AbortController();
  readonly #summaries: (CallSummary | undefined)[] = [];
  readonly #warnings = new Set<string>();
  readonly #printed = { stdout: "", stderr: "" };
  readonly #began = performance.now();
  #follower?: { options: RunOptions; suspend(cell: Cell): void };
  /** The async context of the latest `run` or `resume`. The kernel's callbacks come in that of whoever started the guest. */
  #context: AsyncResource;
  #caughtUp?: CaughtUp;
  #openCalls = 0;
  #saved = false;
  #tried = false;
  #timer?: NodeJS.Timeout;

  constructor(parts: CellParts, variables: VariableLog, work: Work, options: RunOptions) {
    this.#parts = parts;
    this.work = work;
    this.id = parts.kernel.step + 1;
    this.#context = new AsyncResource("cellhost.cell");
    if (parts.suspends) work.approvals.onChange = this.#watch;
    this.ended = this.#run(variables, options).finally(() => clearTimeout(this.#timer));
    this.ended.catch(() => {}); // A suspended cell has nobody to tell until it is resumed.
  }

  get canUnload(): boolean {
    return this.#saved && !this.#follower && this.#onlyWaits;
  }

  /** Resolves with the result, or with what there is of it once the cell only waits at gates. */
  follow(options: RunOptions = {}): Promise<Cell> {
    this.#context = new AsyncResource("cellhost.cell");
    const { signal } = options;
    const abort = () => this.interrupt();
    signal?.addEventListener("abort", abort);
    return new Promise<Cell>((resolve, reject) => {
      this.#follower = { options, suspend: resolve };
      this.ended.then((cell) => cell && resolve(cell), reject);
      if (this.#parts.suspends) this.#watch();
    }).finally(() => {
      signal?.removeEventListener("abort", abort);
      this.#follower = undefined;
      if (this.#parts.suspends) this.#watch();
    });
  }

  interrupt(): void {
    this.#stop.abort();
  }

  /** Ends the attempt and leaves its gates open, so that it can be resumed from the record. */
  unload(): void {
    if (this.#stop.signal.aborted) return;
    this.#follower?.suspend(this.#soFar());
    this.work.approvals.unloaded = true;
    this.#stop.abort(new Parked());
  }

  get #onlyWaits(): boolean {
    return this.#openCalls > 0 && this.#openCalls === this.work.approvals.open.size && !this.#stop.signal.aborted;
  }

  readonly #watch = (): void => {
    const { idleMs } = this.#parts.limits;
    clearTimeout(this.#timer);
    if (!this.#onlyWaits && !this.#stop.signal.aborted) this.#saved = this.#tried = false;
    // A cell that went on with nobody following it must be saved again at its next gate.
    if (this.#onlyWaits && (this.#follower || !this.#tried)) this.#timer = setTimeout(this.#suspend, SETTLE_MS);
    if (!this.canUnload) return;
    if (idleMs) this.#timer = setTimeout(() => this.unload(), idleMs).unref();
    this.onCanUnload?.();
  };

  readonly #suspend = async (): Promise<void> => {
    const { kernel, resumption } = this.#parts;
    const notices: string[] = [];
    const calls = this.#summaries.length;
    try {
      if (resumption) await Promise.all([kernel.checkpoint(), this.#parts.run.sync(), resumption.share()]);
      if (calls !== this.#summaries.length) return this.#watch();
      this.#saved = resumption !== undefined;
    } catch (error) {
      notices.push(`The cell can be resumed only while the session stays open. ${messageOf(error)}`);
    }
    this.#tried = true;
    if (this.#follower && this.#onlyWaits) this.#follower.suspend(this.#soFar(notices));
    else this.#watch();
  };

  #soFar(notices: string[] = []): Cell {
    const { maxOutputBytes } = this.#parts.limits;
    const [stdout, stderr] = [
      headOf(this.#printed.stdout, maxOutputBytes),
      headOf(this.#printed.stderr, maxOutputBytes),
    ];
    const { error: _, ...empty } = neverRan();
    return {
      ...empty,
      status: "suspended",
      notices: [
        ...this.work.notices,
        ...(this.#caughtUp?.notices ?? []),
        ...unusedAnswers(this.work.approvals, true),
        ...notices,
      ],
      stdout,
      stderr,
      truncated: stdout !== this.#printed.stdout || stderr !== this.#printed.stderr,
      durationMs: Math.round(performance.now() - this.#began),
      calls: this.#summaries.filter((summary) => summary !== undefined),
      gates: [...this.work.approvals.open.values()],
    };
  }

  async #run(variables: VariableLog, options: RunOptions): Promise<Cell | undefined> {
    const { kernel, run, masker, limits, resumption, suspends } = this.#parts;
    const { code, recording, resumes, notices } = this.work;
    const cellId = this.id;
    const tools = await this.#parts.tools();
    const masked = masker && maskOutput(this.#emit, masker);
    const resumed = resumes ? true : undefined;
    resumption?.beforeStep(code, resumed);
    run.append({ type: "cell.started", cellId, code, after: kernel.stateStep, resumed, resumes: resumes?.runId });

    let ran: Ran;
    try {
      ran = await kernel.run({
        ...tools,
        code,
        resumes: resumed,
        timeoutMs: options.timeoutMs ?? limits.timeoutMs,
        silenceMs: options.silenceMs ?? limits.silenceMs,
        signal: this.#stop.signal,
        onOutput: masked ? (output) => this.#guard("Masking the output", masked.push, output) : this.#emit,
        recorded: recording?.valuesOf(cellId, masker?.mask(code) ?? code),
        onValues: (values) => run.append({ type: "cell.values", cellId, values }),
        call: (request, context) => this.#context.runInAsyncScope(this.#call, undefined, request, context),
        suspension: suspends && resumption ? this : undefined,
      });
    } catch (error) {
      const unloaded = this.work.approvals.unloaded;
      const fault = { name: "CellhostError", message: messageOf(error), traceback: "" };
      const cell: Cell = { ...neverRan(), status: "crashed", error: fault };
      if (!unloaded) run.append({ type: "cell.finished", cellId, cell, skipped: true });
      if (unloaded || resumed) resumption?.lookAgain(run, kernel.stateStep);
      if (unloaded && !this.#saved) await resumption?.share().catch(() => {});
      if (unloaded) return undefined;
      throw error;
    }
    masked?.end();

    const { versions, skipped, died } = ran;
    const { stateStep } = kernel;
    const calls = this.#summaries.filter((summary) => summary !== undefined);
    notices.push(
      ...(resumption?.takeNotices() ?? []),
      ...ran.cell.notices,
      ...(died ? aftermath(calls) : []),
      ...(resumed && recording && !skipped ? unclaimedNotices(recording.unused()) : []),
      ...unusedAnswers(this.work.approvals, ran.cell.status === "ok"),
      ...[...this.#warnings].slice(0, 10),
    );
    const plain = { ...ran.cell, notices, calls };
    const cell = masker ? maskCell(plain, masker) : plain;
    const list = died && cell.state !== "rolledBack" ? await variables.read(cell.state) : variables.ifChanged(ran);
    run.append({
      type: "cell.finished",
      cellId,
      cell,
      versions: masker ? maskKeys(versions, masker) : versions,
      skipped,
      ...list,
    });
    if (resumed && skipped) resumption?.lookAgain(run, kernel.stateStep);
    else if (resumed) resumption?.retractGates();
    await resumption?.shareEnding();
    return resumption && calls.some(({ changing }) => changing) ? this.#onceSafe(cell, stateStep, resumption) : cell;
  }

  /** A caller who has the result must not find the cell's effects done and its variables gone. */
  async #onceSafe(cell: Cell, stateStep: number, resumption: Resumption): Promise<Cell> {
    const { kernel, run } = this.#parts;
    const failure = await kernel.checkpoint().catch(messageOf);
    if (kernel.stateStep >= stateStep) {
      if (!failure) return cell;
      return {
        ...cell,
        notices: [...cell.notices, `${failure} If the host stops now, this cell counts as unfinished.`],
      };
    }
    resumption.lookAgain(run, kernel.stateStep);
    const message =
      "The cell ran to its end, but its variables were lost before they were saved. resume() makes them again, and repeats no call.";
    return { ...cell, status: "crashed", state: "restored", error: { name: "CrashError", message, traceback: "" } };
  }

  readonly #call: CellSpec["call"] = async (request, { onSummary, onNew, ...context }) => {
    const { dispatcher, limits, suspends } = this.#parts;
    const { recording, approvals } = this.work;
    if (this.#summaries.length >= limits.maxCallsPerCell) return tooManyCalls(limits.maxCallsPerCell);
    const place = this.#summaries.push(undefined) - 1;
    this.#openCalls++;
    const { outcome, summary, reached } = await dispatcher.call(request, {
      cellId: this.id,
      recording,
      approvals,
      ...context,
      onNew:
        onNew &&
        (async (isRecorded) => {
          this.#caughtUp = await onNew(isRecorded);
          return this.#caughtUp.obstacle;
        }),
    });
    this.#openCalls--;
    if (suspends) this.#watch();
    this.#summaries[place] = summary;
    if (summary && reached) onSummary?.(summary);
    for (const warning of (outcome.kind === "returned" && outcome.warnings) || []) this.#warnings.add(warning);
    return outcome;
  };

  readonly #emit = (output: Output): void => {
    const { run, limits, suspends } = this.#parts;
    const { stream, text } = output;
    run.append({ type: "cell.output", cellId: this.id, ...output });
    if (suspends && this.#printed[stream].length <= limits.maxOutputBytes) this.#printed[stream] += text;
    this.#guard("The host's onOutput callback", this.#follower?.options.onOutput, output);
  };

  /** Output arrives in a stream's handler, where a throw would end the host. */
  #guard(what: string, listener: ((output: Output) => void) | undefined, output: Output): void {
    try {
      if (listener) this.#context.runInAsyncScope(listener, undefined, output);
    } catch (error) {
      this.#warnings.add(`${what} threw: ${messageOf(error)}`);
    }
  }
}

/** A cell that failed has its own reason for not coming to a call. */
function unusedAnswers({ answers }: Approvals, wentOn: boolean): string[] {
  if (answers.size === 0) return [];
  return [
    `The cell ran again from its start, and has not made the call that ${[...answers.keys()].join(", ")} showed, so that answer is unused.` +
      (wentOn ? ` ${WHAT_DIFFERS} Make such arguments in an earlier cell.` : ""),
  ];
}

function maskKeys<T>(record: Record<string, T> | undefined, masker: Masker): Record<string, T> | undefined {
  return record && Object.fromEntries(Object.entries(record).map(([key, value]) => [masker.mask(key), value]));
}
