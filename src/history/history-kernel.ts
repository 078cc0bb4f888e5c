import { randomUUID } from "node:crypto";
import type { Json, JsonObject } from "../core/json.ts";
import type { Outcome } from "../core/tool.ts";
import type { Restored, RestoreOptions, Undo, UndoOptions, Version } from "../core/undo.ts";
import type { CommandRan, CommandSpec } from "../kernel/command.ts";
import type { CellSpec } from "../kernel/execute.ts";
import type { Kernel, Query, Ran, RewindableKernel } from "../kernel/kernel.ts";
import type { AttemptStore } from "./attempt.ts";
import { Baseline } from "./baseline.ts";
import { CellHistory } from "./cell-history.ts";
import { CommandHistory } from "./command-history.ts";
import { labelOf } from "./notices.ts";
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
    const parts = { kernel, index, timeline, rewinder: this.#rewinder, baseline, attempts };
    this.#cells = new CellHistory(parts);
    this.#commands = new CommandHistory(parts);
    if (history.cells > 0) kernel.keepStates(() => this.#wantedStates());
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
    const pausing = this.#commands.pause();
    if (pausing) await pausing;
    let ran: Ran | undefined;
    try {
      ran = await this.#cells.run(spec);
      return ran;
    } finally {
      this.#commands.resume(ran ? ran.unloaded === true : undefined);
    }
  }

  exec(spec: CommandSpec): Promise<CommandRan> {
    return this.#commands.run(spec);
  }

  set(...given: Parameters<Kernel["set"]>): Promise<void> {
    return this.#asStep(async () => {
      const from = this.stateStep;
      await this.#kernel.set(...given);
      this.#timeline.add({ t: "begin", id: this.stateStep, from, label: labelOf(`set(${JSON.stringify(given[0])})`) });
      this.#timeline.add({ t: "end", changes: [] });
    });
  }

  undo(options: UndoOptions = {}): Promise<Undo> {
    return this.#asStep(() => this.#rewinder.undo(options, this.#cells.changesSoFar));
  }

  redo(options: Pick<UndoOptions, "dryRun"> = {}): Promise<Undo> {
    return this.#asStep(() => this.#rewinder.redo(options));
  }

  async restore(path: string, options: RestoreOptions): Promise<Restored> {
    const { restore } = await import("./restore.ts");
    const done = await restore(this.#index, this.#asker(), path, options);
    if (done.files.length > 0) this.#timeline.add({ t: "notices", notices: done.notices.slice(0, 1) });
    return done;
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
    this.#timeline.add({ t: "reset" });
    await this.#kernel.reset();
  }

  close(): Promise<void> {
    if (!this.#closed) this.#leave();
    return this.#kernel.close();
  }

  /** What commands have changed so far comes before it. A dry run can come during a cell, which is a step already. */
  async #asStep<T>(work: () => Promise<T>): Promise<T> {
    if (this.#cells.isRunning) return work();
    await this.#commands.pause();
    return work().finally(() => this.#commands.resume());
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

  /** Those before each step that can be undone or redone, and the present one. */
  #wantedStates(): number[] {
    const { steps, undone } = this.#timeline.state;
    const states = steps.map(({ from }) => from);
    for (const each of undone) states.push(each.from, ...each.steps.map(({ from }) => from));
    if (states.at(-1) !== this.stateStep) states.push(this.stateStep);
    // This runs at every cell, and they are in order unless something was undone or lost.
    const inOrder = states.every((step, at) => at === 0 || step > (states[at - 1] as number));
    return inOrder ? states : [...new Set(states)].sort((a, b) => a - b);
  }
}
