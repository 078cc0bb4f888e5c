import { randomUUID } from "node:crypto";
import type { Recording } from "../calls/recording.ts";
import { checkOptions } from "../config/check-options.ts";
import type { Cell, Language, Variable } from "../core/cell.ts";
import { CellhostError, noHistory } from "../core/errors.ts";
import type { CellSource } from "../core/events.ts";
import type { ExecOptions, ExecResult } from "../core/exec.ts";
import type { Files } from "../core/files.ts";
import { isObject, type Json } from "../core/json.ts";
import type { AddToolsOptions, HostTool } from "../core/tool-options.ts";
import type { HistoryEntry, RedoOptions, Restored, RestoreOptions, Undo, UndoOptions, Version } from "../core/undo.ts";
import type { Kernel, Query } from "../kernel/kernel.ts";
import { checkCell, checkEncoding, checkMarkName, checkName, encodeValue } from "./arguments.ts";
import { CellQueue, type QueueParts } from "./cell-queue.ts";
import { Commands } from "./commands.ts";
import type { CloseOptions, Execution, ForkOptions, ResumeOptions, RunOptions, Session, Unfinished } from "./public.ts";
import { variablesOf } from "./variable-log.ts";

type Changes = Pick<Session, "undo" | "redo" | "restore">;

export interface SessionParts extends QueueParts {
  name?: string;
  language: Language;
  files: Files;
  /** Earlier calls, which answer those of every cell. */
  recording?: Recording;
  /** Gives their dotted names. */
  addTools(tools: Record<string, HostTool>, options: AddToolsOptions): string[];
  removeTools(names: string[]): void;
  checkTools(names: string[]): Promise<void>;
  /** The names in a namespace of `tools`. A guest cannot ask for them between cells. */
  toolsBelow(path: string[]): Promise<string[]>;
  instructions(): Promise<string>;
  /** Opens a session like this one. `inTurn` keeps cells out of the way while it is copied. */
  fork(options: ForkOptions, inTurn: (work: () => Promise<void>) => Promise<void>): Promise<Session>;
  onClose(): Promise<void>;
}

/** Checks what a program asks of a session, and ties its kernel to its record. */
export class OpenSession implements Session {
  readonly id = randomUUID();
  readonly runId: string;
  readonly name: string | undefined;
  readonly language: Language;
  readonly files: Files;
  readonly #parts: SessionParts;
  readonly #queue: CellQueue;
  readonly #commands: Commands;
  #closing?: Promise<void>;

  constructor(parts: SessionParts) {
    this.#parts = parts;
    this.#queue = new CellQueue(parts);
    this.#commands = new Commands(parts);
    this.runId = parts.run.id;
    this.name = parts.name;
    this.language = parts.language;
    this.files = parts.files;
  }

  get unfinished(): Unfinished | undefined {
    return this.#queue.unfinished;
  }

  start(code: string, options: RunOptions = {}): Execution {
    checkCell(code, options, this.language);
    const language = options.language === this.language ? undefined : options.language;
    return this.#open.start({ code, language, tagged: options.encoding && [] }, options, this.#parts.recording);
  }

  async run(code: string, options?: RunOptions): Promise<Cell> {
    return this.start(code, options).result;
  }

  runAgainst(recording: Recording, source: CellSource, options: RunOptions): Promise<Cell> {
    return this.#open.start(source, options, recording).result;
  }

  async resume(given: ResumeOptions = {}): Promise<Cell> {
    const { answers = {}, ...options } = given;
    checkCell("", options);
    checkOptions({ answers }, "resume");
    this.#parts.run.isDispensable = true;
    return this.#open.resume(answers, options);
  }

  async exec(argv: string[], options: ExecOptions = {}): Promise<ExecResult> {
    this.#checkOpen();
    return this.#commands.run(argv, options);
  }

  async addTools(tools: Record<string, HostTool>, options: AddToolsOptions = {}): Promise<void> {
    this.#checkOpen();
    // A yes was for the tool that had the name before.
    for (const name of this.#parts.addTools(tools, options)) this.#queue.allowedTools.delete(name);
  }

  async removeTools(names: string[]): Promise<void> {
    this.#checkOpen();
    this.#parts.removeTools(names);
  }

  async checkTools(names: string[]): Promise<void> {
    this.#checkOpen();
    await this.#parts.checkTools(names);
  }

  async names(): Promise<string[]> {
    return (await this.variables()).map(({ name }) => name);
  }

  async variables(): Promise<Variable[]> {
    return this.#open.inTurn(() => variablesOf(this.#parts.kernel));
  }

  async get(name: string, { encoding }: Pick<RunOptions, "encoding"> = {}): Promise<Json | undefined> {
    checkName(name);
    if (encoding) checkEncoding(encoding, this.language);
    const found = await this.#query({ t: "get", name, encoding });
    return isObject(found) ? found.value : undefined;
  }

  async set(name: string, given: unknown): Promise<void> {
    checkName(name);
    const { value, encoding } = encodeValue(given);
    if (encoding === "tagged") checkEncoding(encoding, this.language);
    await this.#change(async ({ kernel, run, variables }) => {
      await kernel.set(name, value, encoding);
      run.append({ type: "variable.set", name, value, encoding, ...(await variables.read()) });
    });
  }

  async complete(code: string): Promise<string[]> {
    checkCell(code, {});
    const [first, ...path] = (/[\p{ID_Continue}$.]*$/u.exec(code.slice(-500))?.[0] ?? "").split(".");
    const begun = path.pop();
    const tools = first === "tools" && begun !== undefined ? await this.#parts.toolsBelow(path) : [];
    if (tools.length > 0) {
      return tools.filter((name) => name.startsWith(begun ?? "")).map((name) => [first, ...path, name].join("."));
    }
    const found = await this.#query({ t: "complete", code });
    return Array.isArray(found) ? found.map(String) : [];
  }

  async instructions(): Promise<string> {
    this.#checkOpen();
    return this.#parts.instructions();
  }

  interrupt(): Promise<void> {
    return this.#queue.interrupt();
  }

  async reset(): Promise<void> {
    return this.#change(async ({ kernel, run, variables }) => {
      await kernel.reset();
      variables.ifChanged({ variables: [] });
      run.append({ type: "session.reset" });
    });
  }

  async undo(options: UndoOptions = {}, stop?: AbortSignal): Promise<Undo> {
    checkOptions(options, "undo");
    return this.#rewind("undo", options, stop);
  }

  async redo(options: RedoOptions = {}, stop?: AbortSignal): Promise<Undo> {
    checkOptions(options, "redo");
    return this.#rewind("redo", options, stop);
  }

  async restore(path: string, options: RestoreOptions = {}, stop?: AbortSignal): Promise<Restored> {
    checkOptions(options, "restore");
    const { kernel, run } = this.#parts;
    return this.#open.inTurn(async () => {
      stop?.throwIfAborted();
      const restored = await this.#fromHistory(kernel.restore?.(this.#unmask(path), options));
      if (restored.files.length > 0 && !options.dryRun)
        run.append({ type: "session.restored", path, ...restored, by: options.by });
      return restored;
    });
  }

  async versions(path: string): Promise<Version[]> {
    return this.#read((kernel) => kernel.versions?.(this.#unmask(path)));
  }

  async history(): Promise<HistoryEntry[]> {
    return this.#read((kernel) => kernel.history?.());
  }

  async diff(id: HistoryEntry["id"]): Promise<string> {
    return this.#read((kernel) => kernel.diff?.(id));
  }

  async takeNotices(): Promise<string[]> {
    return this.#read((kernel) => kernel.takeNotices?.() ?? Promise.resolve([]));
  }

  async mark(name: string): Promise<void> {
    checkMarkName(name);
    const { kernel, run } = this.#parts;
    return this.#open.inTurn(async () => {
      if (this.unfinished)
        throw new CellhostError(
          "unavailable",
          `Cell ${this.unfinished.cellId} is unfinished. Resume it or give it up first.`,
        );
      await (kernel.mark?.(name) ?? noHistory());
      run.append({ type: "session.marked", name });
    });
  }

  /**
   * @internal For a person beside the session's owner. The change takes its place in the queue at once. It is not made if
   * they leave, or if a cell before it waits for an answer, which may take hours.
   */
  change<T>(work: (changes: Changes) => Promise<T>, signal: AbortSignal): Promise<T> {
    const gated = new AbortController();
    const stop = AbortSignal.any([signal, gated.signal]);
    const check = () => {
      const [gate] = this.#queue.blockingGates;
      if (gate)
        gated.abort(
          new CellhostError("unavailable", `A cell waits at the gate ${gate.id}. Approve or deny that first.`),
        );
    };
    const unsubscribe = this.#parts.run.subscribe(({ type }) => type === "gate.opened" && void setImmediate(check));
    return new Promise<T>((resolve, reject) => {
      gated.signal.onabort = () => reject(gated.signal.reason);
      check();
      work({
        undo: (options) => this.undo(options, stop),
        redo: (options) => this.redo(options, stop),
        restore: (path, options) => this.restore(path, options, stop),
      }).then(resolve, reject);
    }).finally(unsubscribe);
  }

  async checkpoint(): Promise<void> {
    return this.#open.inTurn(() => this.#parts.kernel.checkpoint());
  }

  async fork(options: ForkOptions = {}): Promise<Session> {
    checkOptions(options, "fork");
    return this.#parts.fork(options, (work) => this.#open.inTurn(work));
  }

  close(options?: CloseOptions): Promise<void> {
    const { kernel, run, resumption, closing, onClose } = this.#parts;
    closing.abort(closed());
    this.#closing ??= this.#queue.close(options?.resumable === true, async () => {
      await this.#commands.ended();
      await kernel.close().finally(() => {
        resumption?.close();
        run.finish();
        return onClose();
      });
    });
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  get #open(): CellQueue {
    this.#checkOpen();
    return this.#queue;
  }

  #query(query: Query): Promise<Json> {
    return this.#open.inTurn(() => this.#parts.kernel.query(query));
  }

  #rewind(kind: "undo" | "redo", options: UndoOptions, stop?: AbortSignal): Promise<Undo> {
    const { kernel, run, resumption, variables } = this.#parts;
    run.isDispensable = true;
    const real = { ...options, ...(options.paths && { paths: this.#unmask(options.paths) }) };
    const go = (dryRun?: boolean) => this.#fromHistory(kernel[kind]?.({ ...real, dryRun }));
    return this.#open.inTurn(async () => {
      stop?.throwIfAborted();
      if (options.dryRun) return go(true);
      // A suspended cell goes to disk first, so that it can still be resumed if this fails.
      await this.#queue.unload(() => go(true));
      const undo = await this.#commands.without(go);
      await this.#queue.giveUp();
      resumption?.beforeStep();
      const { to, only, paths, force, by } = options;
      const isPlain = kind === "undo" && undo.state === "rolledBack" && to === undefined && !only;
      const exact = isPlain ? variables.backTo(undo.cellIds[0]) : undefined;
      const list = exact ?? (await variables.read());
      run.append({
        type: "session.undone",
        ...undo,
        redo: kind === "redo" || undefined,
        ...{ to, only, paths, force, by },
        ...list,
      });
      await resumption?.shareEnding();
      return undo;
    });
  }

  /** It does not wait for a cell, so that a person can look while one is running. */
  #read<T>(ask: (kernel: Kernel) => Promise<T> | undefined): Promise<T> {
    this.#checkOpen();
    this.#parts.run.isDispensable = true;
    return this.#fromHistory(ask(this.#parts.kernel));
  }

  async #fromHistory<T>(asked: Promise<T> | undefined): Promise<T> {
    const answer = await (asked ?? noHistory());
    return (this.#parts.masker?.mask(answer as Json) as T | undefined) ?? answer;
  }

  /** History lists paths masked, and so is asked about them in that form. */
  #unmask<T extends Json>(paths: T): T {
    return this.#parts.masker?.unmask(paths) ?? paths;
  }

  #change(work: (parts: SessionParts) => Promise<void>): Promise<void> {
    return this.#open.step(async () => {
      await this.#commands.without(() => work(this.#parts));
      await this.#parts.resumption?.shareEnding();
    });
  }

  #checkOpen(): void {
    if (this.#closing) throw closed();
  }
}

function closed(): CellhostError {
  return new CellhostError("closed", "The session is closed. Open another with runtime.open().");
}
