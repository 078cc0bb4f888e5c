import { setMaxListeners } from "node:events";
import type { CallResult } from "../../calls/call.ts";
import type { CallSummary, Output } from "../../core/cell.ts";
import type { CallRequest, Outcome } from "../../core/tool.ts";
import { isValues } from "../../core/values.ts";
import { type CellSpec, UNLOAD } from "../../kernel/execute.ts";
import type { Ran } from "../../kernel/kernel.ts";
import { OutputHead } from "../../kernel/output/head.ts";
import type { Peer } from "../../rpc/peer.ts";
import type { Link } from "../wire/link.ts";
import type { WorkerMethods } from "./protocol.ts";

/** The caller's side of a cell that has been sent to a worker. */
export class RelayedCell {
  /** Whether any of its code can have run. */
  started = false;
  readonly worker: Peer<WorkerMethods, Link>;
  readonly #spec: CellSpec;
  readonly #began = performance.now();
  readonly #head: OutputHead;
  readonly #open = new Set<Promise<Outcome>>();
  #calls?: AbortController;
  #pauses = 0;

  constructor(worker: Peer<WorkerMethods, Link>, spec: CellSpec, maxOutputBytes: number) {
    this.worker = worker;
    this.#spec = spec;
    this.#head = new OutputHead(maxOutputBytes);
    spec.signal.addEventListener("abort", this.#interrupt);
  }

  mayStart(): boolean {
    this.started = !this.#spec.signal.aborted;
    return this.started;
  }

  output(output: Output): void {
    this.#head.add(output);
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
    const message = `The worker was lost while the cell ran: ${reason}. The cell has not been run again.`;
    return {
      status: "crashed",
      files: [],
      ...this.#head.read(),
      displays: [],
      error: { name: "CrashError", message, traceback: "" },
      durationMs: Math.round(performance.now() - this.#began),
    };
  }

  readonly #interrupt = (): void => this.worker.notify(this.#spec.signal.reason === UNLOAD ? "unload" : "interrupt");

  readonly #pause = (): (() => void) => {
    if (this.#pauses++ === 0) this.worker.notify("pause", true);
    return () => {
      if (--this.#pauses === 0) this.worker.notify("pause", false);
    };
  };
}
