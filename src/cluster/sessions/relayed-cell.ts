import { setMaxListeners } from "node:events";
import type { CallResult } from "../../calls/call.ts";
import type { CallSummary, Output } from "../../core/cell.ts";
import { headOf } from "../../core/text.ts";
import type { CallRequest, Outcome } from "../../core/tool.ts";
import { isValues } from "../../core/values.ts";
import type { CellSpec } from "../../kernel/execute.ts";
import { Parked, type Ran } from "../../kernel/kernel.ts";
import type { Peer } from "../wire/peer.ts";
import type { WorkerMethods } from "./protocol.ts";

/** The caller's side of a cell that has been sent to a worker. */
export class RelayedCell {
  /** Whether any of its code can have run. */
  started = false;
  readonly worker: Peer<WorkerMethods>;
  readonly #spec: CellSpec;
  readonly #maxOutputBytes: number;
  readonly #began = performance.now();
  readonly #head = { stdout: "", stderr: "" };
  readonly #open = new Set<Promise<Outcome>>();
  #calls?: AbortController;
  #pauses = 0;

  constructor(worker: Peer<WorkerMethods>, spec: CellSpec, maxOutputBytes: number) {
    this.worker = worker;
    this.#spec = spec;
    this.#maxOutputBytes = maxOutputBytes;
    spec.signal.addEventListener("abort", this.#interrupt);
  }

  mayStart(): boolean {
    this.started = !this.#spec.signal.aborted;
    return this.started;
  }

  output(output: Output): void {
    if (this.#head[output.stream].length <= this.#maxOutputBytes) this.#head[output.stream] += output.text;
    this.#spec.onOutput(output);
  }

  values(values: unknown): void {
    if (isValues(values)) this.#spec.onValues?.(values);
  }

  async call(request: CallRequest): Promise<CallResult> {
    if (!this.#calls) {
      this.#calls = new AbortController();
      setMaxListeners(0, this.#calls.signal);
    }
    let summary: CallSummary | undefined;
    const onSummary = (given: CallSummary) => {
      summary = given;
    };
    const onNew = this.#spec.resumes && ((isRecorded: boolean) => this.worker.request("newCall", isRecorded));
    const outcome = this.#spec.call(request, { signal: this.#calls.signal, pause: this.#pause, onSummary, onNew });
    this.#open.add(outcome);
    return { outcome: await outcome.finally(() => this.#open.delete(outcome)), summary };
  }

  unloadWhenPossible(): void {
    const { suspension } = this.#spec;
    if (suspension) suspension.onCanUnload = () => suspension.unload();
    if (suspension?.canUnload) suspension.unload();
  }

  cancelCalls(): void {
    // A cell that only waits at its gates loses nothing with its guest or its worker.
    if (this.#spec.suspension?.canUnload) this.#spec.suspension.unload();
    this.#calls?.abort();
  }

  /** Resolves when no call of the cell's is left. */
  async end(): Promise<void> {
    this.#spec.signal.removeEventListener("abort", this.#interrupt);
    if (this.#open.size === 0) return;
    this.cancelCalls();
    await Promise.all(this.#open);
  }

  /** The result if its worker is lost, with the start of what it had printed. */
  crashed(reason: string): Omit<Ran["cell"], "state" | "notices"> {
    const [stdout, stderr] = [
      headOf(this.#head.stdout, this.#maxOutputBytes),
      headOf(this.#head.stderr, this.#maxOutputBytes),
    ];
    const message = `The worker was lost while the cell ran: ${reason}. The cell has not been run again.`;
    return {
      status: "crashed",
      files: [],
      stdout,
      stderr,
      truncated: stdout !== this.#head.stdout || stderr !== this.#head.stderr,
      displays: [],
      error: { name: "CrashError", message, traceback: "" },
      durationMs: Math.round(performance.now() - this.#began),
    };
  }

  readonly #interrupt = (): void =>
    this.worker.notify(this.#spec.signal.reason instanceof Parked ? "unload" : "interrupt");

  readonly #pause = (): (() => void) => {
    if (this.#pauses++ === 0) this.worker.notify("pause", true);
    return () => {
      if (--this.#pauses === 0) this.worker.notify("pause", false);
    };
  };
}
