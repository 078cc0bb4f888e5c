import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Approvals, readApproval } from "../calls/approvals.ts";
import type { Gates } from "../calls/gates.ts";
import { Recording } from "../calls/recording.ts";
import { checkOptions } from "../config/check-options.ts";
import type { Cell, Language, Variable } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import type { Files } from "../core/files.ts";
import { isObject, type Json } from "../core/json.ts";
import type { Approval } from "../core/options.ts";
import { Queue } from "../core/queue.ts";
import type { Restored, RestoreOptions, Undo, UndoOptions, Version } from "../core/undo.ts";
import { type Kernel, neverRan } from "../kernel/kernel.ts";
import { checkAnswers, checkCell, checkName, encodeValue } from "./arguments.ts";
import { type CellParts, CellRun, type Work } from "./cell-run.ts";
import type { ForkOptions, ResumeOptions, RunOptions, Session, Unfinished } from "./public.ts";
import { nothingToResume } from "./resume.ts";
import { type VariableLog, variablesOf } from "./variable-log.ts";

export interface SessionParts extends CellParts {
  name?: string;
  language: Language;
  files: Files;
  gates: Gates;
  variables: VariableLog;
  /** Earlier calls, which answer those of every cell. */
  recording?: Recording;
  /** The names in a namespace of `tools`. A guest cannot ask for them between cells. */
  toolsBelow(path: string[]): Promise<string[]>;
  /** Those of these tools that the session does not have. */
  lacks(tools: string[]): Promise<string[]>;
  instructions(): Promise<string>;
  /** Opens a session like this one, from what `save` writes to a folder. `inTurn` keeps cells out of the way. */
  fork(options: ForkOptions, inTurn: (work: () => Promise<void>) => Promise<void>): Promise<Session>;
  /** Aborted as the session begins to close. */
  closing: AbortController;
  onClose(): Promise<void>;
}

/** Queues a session's work, and ties its kernel to its record and its tools. */
export class OpenSession implements Session {
  readonly id = randomUUID();
  readonly runId: string;
  readonly name: string | undefined;
  readonly language: Language;
  readonly files: Files;
  readonly #parts: SessionParts;
  readonly #queue = new Queue();
  readonly #allowedTools = new Map<string, string>();
  /** The cell that is running, or that was suspended and whose result nobody has had. */
  #cell?: CellRun;
  #suspended = false;
  #notices: string[] = [];
  #closing?: Promise<void>;

  constructor(parts: SessionParts) {
    this.#parts = parts;
    this.runId = parts.run.id;
    this.name = parts.name;
    this.language = parts.language;
    this.files = parts.files;
  }

  get unfinished(): Unfinished | undefined {
    const { resumption } = this.#parts;
    const left = resumption?.unfinished;
    const cell = this.#suspended ? this.#cell : undefined;
    if (left || !cell) return left;
    const gates = [...cell.work.approvals.open.values()];
    const waiting = gates.map(({ tool, args }) => ({ tool, args, state: "waiting" as const }));
    const calls = resumption?.callsSoFar() ?? waiting;
    return { runId: this.runId, cellId: cell.id, code: cell.work.code, calls, gates, resumable: true };
  }

  run(code: string, options: RunOptions = {}): Promise<Cell> {
    return this.runAgainst(this.#parts.recording, code, options);
  }

  async runAgainst(recording: Recording | undefined, code: string, options: RunOptions): Promise<Cell> {
    checkCell(code, options);
    return this.#enqueue(options, async () => {
      if (this.#cell) await this.#giveUp();
      return this.#start({ code, recording, approvals: new Approvals(this.#allowedTools) }, options);
    });
  }

  async resume({ answers = {}, ...options }: ResumeOptions = {}): Promise<Cell> {
    checkCell("", options);
    checkOptions({ answers }, "resume");
    return this.#enqueue(options, async () => {
      const cell = this.#cell;
      // This finds out whether the cell's worker is still there. If it is not, the cell is unloaded.
      const unreachable = cell?.canUnload && (await this.#parts.resumption?.share().catch((error) => nextTurn(error)));
      if (!cell || cell.work.approvals.unloaded) return this.#resumeFromRecord(answers, options);
      if (unreachable) throw unreachable;
      this.#parts.gates.refresh();
      checkAnswers(answers, [...cell.work.approvals.open.values()]);
      for (const [id, answer] of Object.entries(answers)) {
        const { allowed, scope } = readApproval(answer);
        this.#parts.gates.answer(id, allowed, scope);
      }
      return this.#follow(cell, options);
    });
  }

  async names(): Promise<string[]> {
    return (await this.variables()).map(({ name }) => name);
  }

  variables(): Promise<Variable[]> {
    return this.#read(variablesOf);
  }

  async get(name: string): Promise<Json | undefined> {
    checkName(name);
    const found = await this.#read((kernel) => kernel.query({ t: "get", name }));
    return isObject(found) ? found.value : undefined;
  }

  async set(name: string, given: unknown): Promise<void> {
    checkName(name);
    const { value, encoding } = encodeValue(given);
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
    const found = await this.#read((kernel) => kernel.query({ t: "complete", code }));
    return Array.isArray(found) ? found.map(String) : [];
  }

  async instructions(): Promise<string> {
    this.#checkOpen();
    return this.#parts.instructions();
  }

  async interrupt(): Promise<void> {
    await Promise.resolve(); // A cell that was given a moment ago to an idle session has then begun.
    const cell = this.#cell;
    cell?.interrupt();
    await cell?.ended.catch(() => {});
    if (this.#suspended && this.#cell === cell) await this.#giveUp();
    if (!this.#cell && !this.#closing) await this.#parts.resumption?.withdrawGates(this.#parts.run);
  }

  reset(): Promise<void> {
    return this.#change(async ({ kernel, run, variables }) => {
      await kernel.reset();
      variables.ifChanged({ variables: [] });
      run.append({ type: "session.reset" });
    });
  }

  async undo(options: UndoOptions = {}): Promise<Undo> {
    checkOptions(options, "undo");
    return this.#rewind(options, undefined, (kernel) => kernel.undo?.(options));
  }

  async redo(options: Pick<UndoOptions, "dryRun"> = {}): Promise<Undo> {
    checkOptions(options, "redo");
    return this.#rewind(options, true, (kernel) => kernel.redo?.(options));
  }

  async restore(path: string, options: RestoreOptions = {}): Promise<Restored> {
    checkOptions(options, "restore");
    return this.#fromHistory(await this.#inTurn(async () => this.#parts.kernel.restore?.(path, options)));
  }

  async versions(path: string): Promise<Version[]> {
    return this.#fromHistory(await this.#inTurn(async () => this.#parts.kernel.versions?.(path)));
  }

  checkpoint(): Promise<void> {
    return this.#inTurn(() => this.#parts.kernel.checkpoint());
  }

  async fork(options: ForkOptions = {}): Promise<Session> {
    checkOptions(options, "fork");
    return this.#parts.fork(options, (work) => this.#read(work));
  }

  close(): Promise<void> {
    const { kernel, run, resumption, suspends, closing, onClose } = this.#parts;
    const cell = this.#cell;
    if (suspends && resumption && (this.#suspended || cell?.work.approvals.open.size)) cell?.unload();
    cell?.interrupt();
    closing.abort(closed());
    this.#closing ??= this.#queue.run(async () => {
      await cell?.ended.catch(() => {});
      await kernel.close().finally(() => {
        run.finish();
        resumption?.close();
        return onClose();
      });
    });
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Until its turn has come, the signal takes the cell out of the queue. */
  #enqueue({ signal }: RunOptions, work: () => Promise<Cell>): Promise<Cell> {
    this.#checkOpen();
    return new Promise<Cell>((resolve, reject) => {
      const leave = () => resolve(neverRan());
      if (signal?.aborted) return leave();
      signal?.addEventListener("abort", leave);
      const turn = this.#queue.run(() => {
        signal?.removeEventListener("abort", leave);
        return signal?.aborted || this.#closing ? neverRan() : work();
      });
      turn.then(resolve, reject);
    });
  }

  async #start(work: Omit<Work, "notices">, options: RunOptions): Promise<Cell> {
    if (options.signal?.aborted || this.#closing) return neverRan();
    const notices = this.#notices.splice(0);
    return this.#follow(new CellRun(this.#parts, this.#parts.variables, { ...work, notices }, options), options);
  }

  async #follow(cell: CellRun, options: RunOptions): Promise<Cell> {
    this.#cell = cell;
    this.#suspended = false;
    try {
      const result = await cell.follow(options);
      this.#suspended = result.status === "suspended";
      return result;
    } finally {
      if (!this.#suspended) this.#cell = undefined;
    }
  }

  async #resumeFromRecord(answers: Record<string, Approval>, options: RunOptions): Promise<Cell> {
    const { resumption, kernel, lacks, suspends } = this.#parts;
    if (this.#cell) await this.#giveUp();
    if (!resumption) throw nothingToResume();
    const { code, calls, values, runs, gates, cellId, ended } = resumption.resumable();
    checkAnswers(answers, gates);
    await resumption.share(); // This throws if another caller has used the session since it was opened here.
    const used = calls.flatMap(({ started }) => (started.source && started.source !== "builtin" ? started.tool : []));
    const missing = ended ? [] : await lacks([...new Set(used)]);
    if (missing.length > 0) {
      const advice = "Open it with the same tools or config, then resume again.";
      throw new CellhostError(
        "cannot_resume",
        `Cell ${cellId} called ${missing.join(", ")}, which this session lacks. ${advice}`,
      );
    }

    const approvals = new Approvals(this.#allowedTools);
    for (const [id, answer] of resumption.claimAnswers(answers)) approvals.answers.set(id, answer);
    // A suspended cell is still the same cell, so what was allowed for the rest of it stands.
    for (const { gate, scope } of suspends ? calls : [])
      if (gate && scope) approvals.allowed.cell.set(gate.tool, gate.id);
    // Steps that left no state are not counted after a restart, so the cell may have another number now.
    const renumbered = calls.map((call) => ({ ...call, started: { ...call.started, cellId: kernel.step + 1 } }));
    return this.#start(
      {
        code,
        approvals,
        recording: new Recording("resume", renumbered, () => values),
        resumes: { runId: runs.at(-1) as string, cellId },
      },
      options,
    );
  }

  /** Ends a suspended cell. One that was unloaded stays unfinished until the next step. */
  async #giveUp(): Promise<void> {
    const cell = this.#cell;
    cell?.interrupt();
    const result = await cell?.ended.catch(() => {});
    if (!cell || this.#cell !== cell) return;
    this.#cell = undefined;
    if (!result) return;
    const ending = result.status === "aborted" ? "was interrupted there" : `went on, and ended with "${result.status}"`;
    this.#notices.push(`Cell ${cell.id} was suspended at a gate and not resumed. It ${ending}.`, ...result.notices);
  }

  #rewind(
    options: UndoOptions,
    redo: true | undefined,
    go: (kernel: Kernel) => Promise<Undo> | undefined,
  ): Promise<Undo> {
    const { kernel, run, resumption, variables } = this.#parts;
    // A suspended cell goes to disk first, so that it can still be resumed if this is refused.
    return this.#read(async () => {
      const undo = this.#fromHistory(await go(kernel));
      if (options.dryRun) return undo;
      await this.#giveUp();
      resumption?.beforeStep();
      const exact = !redo && undo.state === "rolledBack" ? variables.backTo(undo.cellIds[0]) : undefined;
      run.append({
        type: "session.undone",
        ...undo,
        redo,
        force: options.force,
        ...(exact ?? (await variables.read())),
      });
      await resumption?.shareEnding();
      return undo;
    });
  }

  #fromHistory<T>(answer: T | undefined): T {
    if (!answer) throw new CellhostError("cannot_undo", "This session keeps no history: `history` is false.");
    return (this.#parts.masker?.mask(answer as Json) as T | undefined) ?? answer;
  }

  /** For work that takes a step, and so gives up an unfinished cell. */
  #change(work: (parts: SessionParts) => Promise<void>): Promise<void> {
    return this.#inTurn(async () => {
      await this.#giveUp();
      this.#parts.resumption?.beforeStep();
      await work(this.#parts);
      await this.#parts.resumption?.shareEnding();
    });
  }

  /** For work that needs the guest. A suspended cell holds that, so it goes to disk. */
  #read<T>(work: (kernel: Kernel) => Promise<T>): Promise<T> {
    return this.#inTurn(async () => {
      const cell = this.#cell;
      if (cell && !cell.work.approvals.unloaded && (await cell.follow()).status === "suspended") {
        if (!cell.canUnload)
          throw new CellhostError("unavailable", `Cell ${cell.id} is suspended. Resume or interrupt it first.`);
        cell.unload();
      }
      await cell?.ended;
      return work(this.#parts.kernel);
    });
  }

  async #inTurn<T>(work: () => Promise<T>): Promise<T> {
    this.#checkOpen();
    return this.#queue.run(work);
  }

  #checkOpen(): void {
    if (this.#closing) throw closed();
  }
}

function closed(): CellhostError {
  return new CellhostError("closed", "The session is closed. Open another with runtime.open().");
}
