import type { Cell, Language } from "../../core/cell.ts";
import { CellhostError, messageOf } from "../../core/errors.ts";
import type { Encoding, Json, JsonObject } from "../../core/json.ts";
import { PendingNotices } from "../../core/pending-notices.ts";
import { Queue } from "../../core/queue.ts";
import { failed, type Outcome } from "../../core/tool.ts";
import type { HistoryEntry, Restored, RestoreOptions, Undo, UndoOptions, Version } from "../../core/undo.ts";
import { type CommandRan, type CommandSpec, neverStarted } from "../../kernel/command.ts";
import { type CellSpec, UNLOAD } from "../../kernel/execute.ts";
import { type Kernel, neverRan, type Query, type Ran, unloaded } from "../../kernel/kernel.ts";
import { LinkLost, type Peer } from "../../rpc/peer.ts";
import { OfferedStreams } from "../../rpc/streams.ts";
import type { Journal } from "../../states/journal.ts";
import type { Bus } from "../wire/bus.ts";
import type { Link } from "../wire/link.ts";
import type { ObjectStore } from "../wire/object-store.ts";
import { askWorker, findWorker } from "./placement.ts";
import type { CallerMethods, Opened, OpenRequest, Progress, WorkerMethods } from "./protocol.ts";
import { RelayedCell } from "./relayed-cell.ts";
import { download, objectsOf } from "./snapshots.ts";

const MAX_ATTEMPTS = 3;

type Worker = Peer<WorkerMethods, Link>;

export interface RemoteKernelOptions {
  bus: Bus;
  transfers: ObjectStore;
  spec: OpenRequest;
  /** Kept by the caller, because a worker's own dies with it. */
  journal: Journal;
  maxOutputBytes: number;
}

/** A kernel on a worker. When that worker goes, it carries on with another from the last checkpoint. */
export class RemoteKernel implements Kernel {
  seed = 0;
  stateStep = 0;
  language: Language = "python";
  /** What the first worker said as it opened the session. */
  opened?: Opened;
  readonly streams = new OfferedStreams();
  readonly #options: RemoteKernelOptions;
  readonly #queue = new Queue();
  #spec: OpenRequest;
  /** The last one, whether or not its link still stands. */
  #worker?: Worker;
  #cell?: RelayedCell;
  readonly #commands = new Map<number, CommandSpec>();
  #sentToolNames?: string[][];
  readonly #notices = new PendingNotices();

  static async open(options: RemoteKernelOptions): Promise<RemoteKernel> {
    const kernel = new RemoteKernel(options);
    await kernel.#queue.run(() => kernel.#live());
    return kernel;
  }

  private constructor(options: RemoteKernelOptions) {
    this.#options = options;
    this.#spec = options.spec;
  }

  get step(): number {
    return this.#options.journal.step;
  }

  takeStep(step?: number): number {
    return this.#options.journal.begin(step);
  }

  run(spec: CellSpec): Promise<Ran> {
    return this.#queue.run(async () => {
      try {
        return await this.#onWorker((worker) => this.#runOn(worker, spec), spec.signal);
      } catch (error) {
        if (spec.signal.reason === UNLOAD) return unloaded();
        if (spec.signal.aborted) return { cell: neverRan(), skipped: true };
        if (!(error instanceof CellhostError)) throw error;
        throw new CellhostError(error.code, `The cell did not run. ${error.message}`, { cause: error });
      }
    });
  }

  /** It is never repeated on another worker. */
  async exec(spec: CommandSpec): Promise<CommandRan> {
    const { signal, onOutput: _, ...sent } = spec;
    const worker =
      this.#worker && !this.#worker.link.reason ? this.#worker : await this.#queue.run(() => this.#live(signal));
    if (signal.aborted) return neverStarted();
    const stop = () => worker.notify("stopCommand", spec.step);
    signal.addEventListener("abort", stop);
    this.#commands.set(spec.step, spec);
    try {
      return await worker.request("exec", sent).catch(unknownOutcome);
    } finally {
      signal.removeEventListener("abort", stop);
      this.#commands.delete(spec.step);
    }
  }

  set(name: string, value: Json, encoding?: Encoding): Promise<void> {
    return this.#inTurn(async (worker) => {
      this.#finish(
        worker,
        await worker.request("set", { name, value, encoding, step: this.step }),
        `set(${JSON.stringify(name)})`,
      );
    });
  }

  readonly undo = (options: UndoOptions): Promise<Undo> => this.#rewind(options, false);
  readonly redo = (options: UndoOptions): Promise<Undo> => this.#rewind(options, true);

  /** It is not repeated on another worker, where a second restore would take the first one back. */
  restore(path: string, options: RestoreOptions): Promise<Restored> {
    return this.outOfTurn((worker) => worker.request("restore", { path, options }).catch(unknownOutcome));
  }

  versions(path: string): Promise<Version[]> {
    return this.outOfTurn((worker) => worker.request("versions", path));
  }

  history(): Promise<HistoryEntry[]> {
    return this.outOfTurn((worker) => worker.request("history"));
  }

  takeNotices(): Promise<string[]> {
    return this.outOfTurn((worker) => worker.request("takeNotices"));
  }

  diff(id: HistoryEntry["id"]): Promise<string> {
    return this.outOfTurn((worker) => worker.request("diff", id));
  }

  mark(name: string): Promise<void> {
    return this.#withPresentState((worker) => worker.request("mark", name));
  }

  /** For work that does not wait for a running cell. It must be safe to repeat whenever it throws `LinkLost`. */
  async outOfTurn<T>(work: (worker: Worker) => Promise<T>): Promise<T> {
    if (!this.#cell) return this.#inTurn(work);
    return work(this.#cell.worker).catch((error) => {
      throw error instanceof LinkLost
        ? new CellhostError("unavailable", `The worker was lost: ${error.message}.`)
        : error;
    });
  }

  query(query: Query): Promise<Json> {
    return this.outOfTurn((worker) => worker.request("query", query));
  }

  async readOutput(args: JsonObject): Promise<Outcome> {
    return this.#worker?.request("readOutput", args) ?? failed("failed", "The session has no worker.");
  }

  checkpoint(): Promise<void> {
    return this.#withPresentState((worker) => worker.request("checkpoint"));
  }

  async exportCheckpoint(folder: string): Promise<void> {
    const snapshot = await this.#withPresentState((worker) => worker.request("export"));
    if (snapshot === "empty") return;
    await download(this.#options.transfers, snapshot, folder);
    void this.#options.transfers.remove(objectsOf(snapshot));
  }

  reset(): Promise<void> {
    return this.#inTurn(async (worker) => {
      await worker.request("reset");
      this.#options.journal.clear();
      this.stateStep = 0;
      this.#notices.take();
    });
  }

  close(): Promise<void> {
    return this.#queue.run(async () => {
      const { name, workspace, token } = this.#spec;
      this.#options.journal.close();
      const replaces = this.#worker?.link.terms.id;
      if (name !== undefined) return this.#leave(true).catch((error) => process.emitWarning(unsaved(error)));
      const remove = (worker: Worker) => worker.request("remove", { workspace, token, replaces });
      const removing = this.#worker?.link.reason ? askWorker(this.#options.bus, workspace, remove) : this.#leave(false);
      await removing.catch(() => {}); // The workers' sweep gets it.
    });
  }

  #rewind(options: UndoOptions, redo: boolean): Promise<Undo> {
    return this.outOfTurn(async (worker) => {
      const { undo, ...progress } = await worker
        .request("rewind", { undo: options, redo, step: this.step })
        .catch(unknownOutcome);
      if (!options.dryRun) this.#finish(worker, progress, "undo()");
      return undo;
    });
  }

  async #runOn(worker: Worker, spec: CellSpec): Promise<Ran> {
    const { step, code, language, globals, tagged, timeoutMs, silenceMs, mayCall, recorded, resumes, signal } = spec;
    const source = { code, language, globals, tagged };
    const toolNames = spec.toolNames === this.#sentToolNames ? undefined : spec.toolNames;
    const relayed = new RelayedCell(worker, spec, this.#options.maxOutputBytes);
    this.#sentToolNames = spec.toolNames;
    this.#cell = relayed;
    try {
      const {
        step: reached,
        stateStep,
        ...ran
      } = await worker
        .request("run", { ...source, timeoutMs, silenceMs, mayCall, toolNames, recorded, resumes, step })
        .finally(() => {
          this.#cell = undefined;
          return relayed.end();
        });
      this.#finish(worker, { step: reached, stateStep }, code);
      if (ran.unloaded || (ran.died && signal.reason === UNLOAD)) return unloaded();
      this.#notices.add(ran.cell.state, ran.cell.notices);
      return { ...ran, cell: { ...ran.cell, ...this.#notices.take() } };
    } catch (error) {
      if (signal.reason === UNLOAD) return unloaded();
      if (!relayed.started) throw error;
      worker.link.end(messageOf(error));
      return { cell: { ...relayed.crashed(messageOf(error)), ...(await this.#afterCrash(signal)) }, died: true };
    }
  }

  /** The notices are left for the next cell too, which is the one that meets the older variables. */
  async #afterCrash(signal: AbortSignal): Promise<Pick<Cell, "state" | "notices">> {
    try {
      await this.#live(signal);
      const { state, notices } = this.#notices.peek();
      return { state: state === "kept" ? "restored" : state, notices };
    } catch (error) {
      const why = signal.aborted ? "" : ` ${messageOf(error)}`;
      const notice = `The session has no worker.${why} Its next cell looks for one, to go on from the last checkpoint.`;
      return { state: "lost", notices: [notice] };
    }
  }

  #finish(worker: Worker, { step, stateStep }: Progress, code: string): void {
    const { journal } = this.#options;
    worker.notify("received", step);
    // The worker has itself told of any steps that it lost.
    journal.begin(step);
    if (stateStep > this.stateStep) journal.finish(stateStep, code);
    else journal.rewind(stateStep);
    this.stateStep = stateStep;
  }

  /** For work that must not quietly settle for an older state. */
  #withPresentState<T>(work: (worker: Worker) => Promise<T>): Promise<T> {
    if (this.#cell) return work(this.#cell.worker);
    const wanted = this.stateStep;
    return this.#inTurn((worker) => {
      if (this.stateStep >= wanted) return work(worker);
      throw new CellhostError("checkpoint_failed", this.#notices.peek().notices.join(" "));
    });
  }

  #inTurn<T>(work: (worker: Worker) => Promise<T>): Promise<T> {
    return this.#queue.run(() => this.#onWorker(work));
  }

  /** `work` must be safe to repeat whenever it throws `LinkLost`. */
  async #onWorker<T>(work: (worker: Worker) => Promise<T>, signal?: AbortSignal): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await work(await this.#live(signal));
      } catch (error) {
        if (!(error instanceof LinkLost)) throw error;
        if (attempt === MAX_ATTEMPTS)
          throw new CellhostError("unavailable", `Worker after worker was lost: ${error.message}.`);
      }
    }
  }

  /** The worker, after finding another if need be. */
  async #live(signal?: AbortSignal): Promise<Worker> {
    const last = this.#worker?.link;
    if (this.#worker && !last?.reason) return this.#worker;
    const { bus, journal } = this.#options;
    const spec = { ...this.#spec, replaces: last?.terms.id };
    const { worker, result } = await findWorker(bus, {
      workspace: spec.workspace,
      needsRoom: true,
      patient: last !== undefined,
      signal,
      own: this.#own,
      begin: (candidate) => candidate.request("open", spec),
    });

    if (result.isNew && !last) journal.restart();
    this.#worker = worker;
    this.opened ??= result;
    this.#sentToolNames = undefined;
    this.#spec = { ...spec, language: result.language, seed: result.seed, startFrom: undefined };
    this.language = result.language;
    this.seed = result.seed;
    journal.begin(result.step);
    this.stateStep = result.stateStep;

    const lost = journal.rewind(result.stateStep);
    if (last)
      this.#notices.add("kept", [
        `The session has moved to another worker. It lost the last one because ${last.reason}.`,
      ]);
    if (lost.length > 0 && result.stateStep > 0) this.#notices.add("restored", lost);
    else if (lost.length > 0) this.#notices.add("lost", ["All variables are lost.", ...lost]);
    return worker;
  }

  async #leave(keep: boolean, reason = "the session was closed"): Promise<void> {
    const worker = this.#worker;
    if (worker && !worker.link.reason) await worker.request("close", { keep }).finally(() => worker.link.end(reason));
  }

  /** Only the latest link stands, so whatever arrives is from the present worker. */
  readonly #own: CallerMethods = {
    mayStart: () => this.#cell?.mayStart() ?? false,
    output: ({ command, ...output }) =>
      command ? this.#commands.get(command)?.onOutput(output) : this.#cell?.output(output),
    values: (values) => this.#cell?.values(values),
    call: async (request) => this.#cell?.call(request) ?? { outcome: failed("failed", "No cell is running.") },
    piece: this.streams.piece,
    dropStream: this.streams.dropStream,
    cancelCalls: () => this.#cell?.cancelCalls(),
    ping() {},
    drain: () => {
      this.#cell?.unloadWhenPossible();
      void this.#queue
        .run(() => this.#leave(true, "it was stopped"))
        .catch((error) => this.#notices.add("kept", [unsaved(error)]));
    },
  };
}

function unknownOutcome(error: unknown): never {
  if (!(error instanceof LinkLost)) throw error;
  const message = `The worker was lost, and may have done this or not: ${error.message}. Look at the variables and files.`;
  throw new CellhostError("unavailable", message);
}

function unsaved(error: unknown): string {
  return error instanceof LinkLost
    ? `The session's worker was lost before its last save: ${error.message}.`
    : messageOf(error);
}
