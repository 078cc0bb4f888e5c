import { Queue } from "../core/queue.ts";
import type { CommandRan, CommandSpec } from "../kernel/command.ts";
import type { HistoryParts } from "./attempt.ts";
import { type Change, listed, net } from "./entry.ts";
import { labelOf } from "./notices.ts";
import { completed, significant } from "./plan/units.ts";
import type { Step } from "./timeline.ts";
import { ChangeLog } from "./watch/change-log.ts";

/**
 * Puts what commands change into a session's history. A change is known only by its time, so during a cell it counts
 * for that cell, as a background job's does. What commands change between cells is a step of its own.
 */
export class CommandHistory {
  readonly #parts: HistoryParts;
  readonly #running = new Set<CommandSpec>();
  /** Logs are opened and closed in turn. */
  readonly #turns = new Queue();
  #log?: ChangeLog;
  #isPaused = false;
  #isCellUnfinished = false;

  constructor(parts: HistoryParts) {
    this.#parts = parts;
  }

  async run(spec: CommandSpec): Promise<CommandRan> {
    const { kernel, index } = this.#parts;
    await index.prepare({ signal: spec.signal });
    const seen: Change[] = [];
    const follow = (change: Change) => void seen.push(change);
    await this.#cut(() => {
      this.#isCellUnfinished = spec.besideUnfinished;
      this.#running.add(spec);
      index.followers.add(follow);
    });
    const ran = await kernel.exec(spec).finally(async () => {
      await this.#cut(() => this.#running.delete(spec), spec);
      await index.tree.refresh();
      index.followers.delete(follow);
    });
    const view = { at: (path: string) => index.tree.entries.get(path), store: index.store };
    return { ...ran, files: listed(significant(net(seen), view)) };
  }

  /** Another step begins. */
  pause(): Promise<void> | undefined {
    this.#isPaused = true;
    return this.#log || !this.#turns.idle ? this.#cut() : undefined;
  }

  /** It has ended, or its cell is unfinished. */
  resume(isCellUnfinished = this.#isCellUnfinished): void {
    [this.#isPaused, this.#isCellUnfinished] = [false, isCellUnfinished];
    if (this.#running.size > 0) void this.#cut();
  }

  /** Makes a step of the changes so far, named after the command that `ended` or the latest, and begins the next. */
  #cut(between?: () => unknown, ended?: CommandSpec): Promise<void> {
    const { kernel, index } = this.#parts;
    return this.#turns.run(async () => {
      const [log, spec] = [this.#log, ended ?? [...this.#running].at(-1)];
      this.#log = undefined;
      if (log) await index.end(log, { durationMs: Date.now() - log.beganMs });
      if (log && spec) this.#note(log, spec);
      between?.();
      if (this.#isPaused || this.#running.size === 0) return;
      this.#log = new ChangeLog(() => kernel.interpreter);
      index.begin(this.#log);
    });
  }

  #note({ changes: all, beganMs }: ChangeLog, { step: id, argv }: CommandSpec): void {
    const { kernel, index, timeline, rewinder } = this.#parts;
    const changes = completed(all, index.tree.entries, index.store, index.settings.workspace);
    if (changes.length === 0) return;
    const begun = { id, from: kernel.stateStep, label: labelOf(argv.join(" ")), beganMs, command: true as const };
    const step: Step = { ...begun, changes, calls: {}, endedMs: Date.now() };
    if (this.#isCellUnfinished) rewinder.keep([step]);
    else {
      timeline.add({ t: "begin", ...begun });
      timeline.add({ t: "end", changes, endedMs: step.endedMs });
    }
  }
}
