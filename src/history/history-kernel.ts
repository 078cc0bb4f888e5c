import { randomUUID } from "node:crypto";
import type { Json, JsonObject } from "../core/json.ts";
import type { Outcome } from "../core/tool.ts";
import {
  type HistoryEntry,
  type RedoOptions,
  type Restored,
  type RestoreOptions,
  secondHand,
  type Undo,
  type UndoOptions,
  type Version,
} from "../core/undo.ts";
import type { CommandRan, CommandSpec } from "../kernel/command.ts";
import type { CellSpec } from "../kernel/execute.ts";
import type { Kernel, Query, Ran, RewindableKernel } from "../kernel/kernel.ts";
import type { AttemptStore } from "./attempt.ts";
import { Baseline } from "./baseline.ts";
import { wantedStates } from "./branches.ts";
import { CellHistory } from "./cell-history.ts";
import { CommandHistory } from "./command-history.ts";
import { checkMark, holdMarked } from "./marks.ts";
import type { Asker } from "./restore.ts";
import { Rewinder } from "./rewinder.ts";
import { Timeline } from "./timeline.ts";
import type { WorkspaceHistory } from "./workspace-history.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

interface Options {
  history: WorkspaceHistory;
  name?: string;
  /** A named session's folder, in which its timeline outlives the host. */
  folder?: string;
  /** For a session that can go on in another place, which that folder does not reach. */
  attempts?: AttemptStore;
}

/** Closing the result closes `kernel`. If this throws, `kernel` is still the caller's to close. */
export function withHistory(kernel: RewindableKernel, options: Options): Promise<HistoryKernel> {
  return HistoryKernel.open(kernel, options);
}

/** A kernel whose cells say which files they changed, and can be undone. */
export class HistoryKernel implements Kernel {
  readonly #kernel: RewindableKernel;
  readonly #history: WorkspaceHistory;
  readonly #session: string;
  readonly #timeline: Timeline;
  readonly #index: WorkspaceIndex;
  readonly #rewinder: Rewinder;
  readonly #cells: CellHistory;
  readonly #commands: CommandHistory;
  #closed = false;

  static async open(inner: RewindableKernel, options: Options): Promise<HistoryKernel> {
    const kernel = new HistoryKernel(inner, options);
    try {
      await kernel.#rewinder.recover();
      await kernel.#cells.recover();
    } catch (error) {
      kernel.#leave();
      throw error;
    }
    return kernel;
  }

  private constructor(kernel: RewindableKernel, { history, name, folder, attempts }: Options) {
    const timeline = new Timeline(history.cells, folder);
    const index = history.join();
    this.#kernel = kernel;
    this.#history = history;
    this.#session = name ?? `/${randomUUID()}`;
    this.#timeline = timeline;
    this.#index = index;
    this.#rewinder = new Rewinder(kernel, index, timeline, this.#session);
    const baseline = folder === undefined ? undefined : new Baseline(folder);
    const parts = { session: this.#session, kernel, index, timeline, rewinder: this.#rewinder, baseline, attempts };
    this.#cells = new CellHistory(parts);
    this.#commands = new CommandHistory(parts);
    if (history.cells > 0) {
      const marks = () => timeline.state.marks.map(({ to }) => to);
      kernel.keepStates(() => ({ steps: wantedStates(timeline.state, kernel.stateStep), marks: marks() }));
    }
    holdMarked(timeline, index.store);
    timeline.onChanges = (step) => index.noteCell(this.#session, step);
  }

  get seed(): number {
    return this.#kernel.seed;
  }

  get step(): number {
    return this.#kernel.step;
  }

  get stateStep(): number {
    return this.#kernel.stateStep;
  }

  takeStep(step?: number): number {
    return this.#kernel.takeStep(step);
  }

  async run(spec: CellSpec): Promise<Ran> {
    const ending = this.#commands.endStep(true);
    if (ending) await ending;
    try {
      return await this.#cells.run(spec);
    } finally {
      this.#commands.isBesideCell = false;
    }
  }

  exec(spec: CommandSpec): Promise<CommandRan> {
    return this.#commands.run(spec);
  }

  set(...given: Parameters<Kernel["set"]>): Promise<void> {
    return this.#asStep(async () => {
      const from = this.stateStep;
      await this.#kernel.set(...given);
      this.#timeline.add({
        t: "begin",
        id: this.stateStep,
        from,
        label: `set(${JSON.stringify(given[0])})`,
        kind: "set",
        beganMs: Date.now(),
      });
      this.#timeline.add({ t: "end", changes: [] });
    });
  }

  undo(options: UndoOptions = {}): Promise<Undo> {
    const undo = () => this.#rewinder.undo(options, this.#cells.changesSoFar);
    return this.#asStep(undo).finally(() => holdMarked(this.#timeline, this.#index.store));
  }

  redo(options: RedoOptions = {}): Promise<Undo> {
    return this.#asStep(() => this.#rewinder.redo(options));
  }

  async restore(path: string, options: RestoreOptions): Promise<Restored> {
    const { restore } = await import("./restore.ts");
    const done = await restore(this.#index, this.#asker(), path, options);
    const notices = secondHand(done.notices, options.by).slice(0, 1);
    if (done.files.length > 0 && options.by !== "model" && !options.dryRun)
      this.#timeline.add({ t: "notices", notices });
    return done;
  }

  /** A running cell's result has them already. */
  async takeNotices(): Promise<string[]> {
    const notices = this.#cells.isRunning ? [] : this.#timeline.notices;
    if (notices.length > 0) this.#timeline.add({ t: "told" });
    return notices;
  }

  async history(): Promise<HistoryEntry[]> {
    const { historyOf } = await import("./listing.ts");
    return historyOf(this.#index, this.#timeline, this.#kernel, this.#session);
  }

  async diff(id: HistoryEntry["id"]): Promise<string> {
    const [{ changesOf }, { diffOf }] = await Promise.all([import("./listing.ts"), import("./diff.ts")]);
    await this.#index.look();
    return diffOf(changesOf(this.#index, this.#timeline, this.#session, id), this.#index.store);
  }

  mark(name: string): Promise<void> {
    return this.#asStep(async () => {
      checkMark(this.#timeline, this.#history.cells, name);
      // A standby may have to give way to others, so the state is saved too.
      await this.#kernel.checkpoint();
      this.#timeline.add({ t: "mark", name: name.normalize(), to: this.stateStep });
    });
  }

  async versions(path: string): Promise<Version[]> {
    const { versionsOf } = await import("./restore.ts");
    return versionsOf(this.#index, this.#asker(), path);
  }

  query(query: Query): Promise<Json> {
    return this.#kernel.query(query);
  }

  readOutput(args: JsonObject): Promise<Outcome> {
    return this.#kernel.readOutput(args);
  }

  checkpoint(): Promise<void> {
    return this.#kernel.checkpoint();
  }

  exportCheckpoint(folder: string): Promise<void> {
    return this.#kernel.exportCheckpoint(folder);
  }

  async reset(): Promise<void> {
    await this.#commands.endStep();
    this.#timeline.add({ t: "reset" });
    await this.#kernel.reset();
  }

  close(): Promise<void> {
    if (!this.#closed) this.#leave();
    return this.#kernel.close();
  }

  /** What commands have changed so far comes before it. A dry run can come during a cell, which is a step already. */
  async #asStep<T>(work: () => Promise<T>): Promise<T> {
    if (!this.#cells.isRunning) await this.#commands.endStep();
    return work();
  }

  #leave(): void {
    this.#closed = true;
    this.#cells.close();
    this.#timeline.close();
    this.#history.leave();
  }

  #asker(): Asker {
    const own = { interpreter: this.#kernel.interpreter, goesOn: true };
    return { session: this.#session, timelines: new Map([[this.#session, this.#timeline]]), own };
  }
}
