import { Queue } from "../core/queue.ts";
import { clip } from "../core/text.ts";
import type { CommandRan, CommandSpec } from "../kernel/command.ts";
import type { HistoryParts } from "./attempt.ts";
import { type Change, listed, net } from "./entry.ts";
import { holdMarked } from "./marks.ts";
import { MAX_CODE_CHARS } from "./notices.ts";
import { completed, significant } from "./plan/units.ts";
import { ChangeLog } from "./watch/change-log.ts";

/** Commands that began together. The timeline hears of them only once they have changed something. */
interface CommandStep {
  log: ChangeLog;
  specs: CommandSpec[];
  running: number;
  hasBegun?: true;
}

/**
 * Puts what commands change into a session's history. A change is known only by its time, so a command's step ends when
 * another begins. From then on it is like a background job: what it changes counts for a running cell, or is outside.
 */
export class CommandHistory {
  isBesideCell = false;
  readonly #parts: HistoryParts;
  /** Steps are opened and ended in turn. */
  readonly #turns = new Queue();
  #step?: CommandStep;

  constructor(parts: HistoryParts) {
    this.#parts = parts;
  }

  async run(spec: CommandSpec): Promise<CommandRan> {
    const { kernel, index } = this.#parts;
    await index.prepare({ signal: spec.signal });
    const seen: Change[] = [];
    const follow = (change: Change) => void seen.push(change);
    const step = await this.#turns.run(() => this.#join(spec));
    index.followers.add(follow);
    const ran = await kernel.exec(spec).finally(async () => {
      if (step) await this.#turns.run(() => (--step.running === 0 && step === this.#step ? this.#end() : undefined));
      // Wherever its changes went, they must outlast a kill before its caller hears of them.
      await index.look();
      for (const log of index.authors.logs) log.onBeat?.();
      index.followers.delete(follow);
    });
    const view = { at: (path: string) => index.tree.entries.get(path), store: index.store };
    return { ...ran, files: listed(significant(net(seen), view)) };
  }

  /** Another step begins. */
  endStep(isCell = false): Promise<void> | undefined {
    this.isBesideCell ||= isCell;
    return this.#step || !this.#turns.idle ? this.#turns.run(() => this.#end()) : undefined;
  }

  async #join(spec: CommandSpec): Promise<CommandStep | undefined> {
    const { kernel, index, baseline, timeline } = this.#parts;
    if (this.#step?.log.added) await this.#end();
    // Numbers rise along the timeline, and a cell that was sent later may have overtaken it.
    const isLate = spec.step < (timeline.state.steps.at(-1)?.id ?? 0);
    if (this.isBesideCell || spec.besideUnfinished || isLate) return undefined;
    if (!this.#step) {
      const step: CommandStep = { log: new ChangeLog(() => kernel.interpreter), specs: [], running: 0 };
      const { beganMs } = step.log;
      step.log.onBeat = () => this.#note(step);
      baseline?.update(index.tree.entries);
      baseline?.mark({ beganMs, atMs: beganMs, busyMs: 0, call: 0 });
      index.begin(step.log);
      this.#step = step;
    }
    this.#step.specs.push(spec);
    this.#step.running++;
    return this.#step;
  }

  #note(step: CommandStep): void {
    const { index, timeline, baseline } = this.#parts;
    const { log } = step;
    if (!baseline) return;
    const view = { at: (path: string) => index.tree.entries.get(path), store: index.store };
    const changes = step.hasBegun || significant(log.changes, view).length > 0 ? log.takeNews() : [];
    if (changes.length > 0) this.#begin(step);
    if (changes.length > 0) timeline.add({ t: "note", changes, calls: {} });
    baseline.mark({ beganMs: log.beganMs, atMs: Date.now(), busyMs: 0, call: 0 });
  }

  #begin(step: CommandStep): void {
    const { kernel, timeline } = this.#parts;
    if (step.hasBegun) return;
    step.hasBegun = true;
    const label = clip(step.specs.map(({ argv }) => argv.join(" ")).join(" & "), MAX_CODE_CHARS);
    const id = Math.max(...step.specs.map((spec) => spec.step));
    timeline.add({ t: "begin", id, from: kernel.stateStep, label, beganMs: step.log.beganMs, kind: "command" });
  }

  async #end(): Promise<void> {
    const { index, timeline } = this.#parts;
    const step = this.#step;
    if (!step) return;
    this.#step = undefined;
    await index.end(step.log, { durationMs: Date.now() - step.log.beganMs });
    const changes = completed(step.log.changes, index.tree.entries, index.store, index.settings.workspace);
    const lostRefs = step.log.refs && index.lostRefs?.since(step.log.refs, changes);
    if (changes.length === 0 && !lostRefs && !step.hasBegun) return;
    this.#begin(step);
    timeline.add({ t: "end", changes, lostRefs, endedMs: Date.now(), partial: step.running > 0 || undefined });
    holdMarked(timeline, index.store);
  }
}
