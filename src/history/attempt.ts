import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../core/errors.ts";
import { clip } from "../core/text.ts";
import type { CellSpec } from "../kernel/execute.ts";
import type { Ran, RewindableKernel } from "../kernel/kernel.ts";
import type { Baseline } from "./baseline.ts";
import type { CatchUp } from "./catch-up.ts";
import { CellCalls, type Notes, type Standing } from "./cell-calls.ts";
import type { Change } from "./entry.ts";
import { MAX_CODE_CHARS } from "./notices.ts";
import { completed } from "./plan/units.ts";
import type { PutBack } from "./put-back.ts";
import type { Rewinder } from "./rewinder.ts";
import { type Reach, reachAt, reachOf, type Step } from "./steps.ts";
import type { ContentStore } from "./store/store.ts";
import type { Timeline } from "./timeline.ts";
import { ChangeLog } from "./watch/change-log.ts";
import { PageWrites } from "./watch/page-writes.ts";
import type { Waiter, WorkspaceIndex } from "./workspace-index.ts";

/** Keeps the step of a cell that may have to be resumed elsewhere, with the contents that putting it back needs. */
export interface AttemptStore {
  /** Adds those contents to the store. */
  load(store: ContentStore): Promise<Step | undefined>;
  /** Replaces what it has with the step as it is by then. */
  save(current: () => Step | undefined, store: ContentStore): Promise<void>;
}

/** What a session's history is made of. */
export interface HistoryParts {
  /** Its name, or something unique to one that has none. */
  session: string;
  kernel: RewindableKernel;
  index: WorkspaceIndex;
  timeline: Timeline;
  rewinder: Rewinder;
  /** Only a named session has one, and only its cells can be resumed. */
  baseline?: Baseline;
  attempts?: AttemptStore;
}

/** A cell's earlier attempt, whose files have just been put back. */
export interface Resumed extends PutBack {
  step: Step;
  catchUp(log: ChangeLog): CatchUp;
}

/** One attempt at a cell, as a step of the timeline. Making it begins that step. */
export class Attempt implements Notes {
  readonly id: number;
  readonly log: ChangeLog;
  readonly calls: CellCalls;
  readonly catchUp?: CatchUp;
  readonly #parts: HistoryParts;
  readonly #resumed?: Resumed;
  #marked: Partial<Standing> = { call: 0 };

  /** `code` is the digest by which a further attempt knows this one. */
  constructor(parts: HistoryParts, spec: CellSpec, code: string | undefined, resumed: Resumed | undefined) {
    const { kernel, index, timeline, baseline } = parts;
    const log = new ChangeLog(() => kernel.interpreter);
    const { beganMs } = log;
    this.id = spec.step;
    this.log = log;
    this.catchUp = resumed?.catchUp(log);
    if (baseline) log.pages = new PageWrites(() => kernel.interpreter);
    if (resumed) log.isBehind = () => this.catchUp?.isBehind ?? false;
    this.#parts = parts;
    this.#resumed = resumed;
    this.calls = new CellCalls(spec, index, log, this, this.catchUp);

    baseline?.update(index.tree.entries);
    baseline?.mark({ beganMs, atMs: beganMs, busyMs: 0, call: 0 });
    const early = index.tree.unlisted.size > 0 || undefined;
    const again = resumed && {
      again: true as const,
      changes: resumed.standing,
      pending: resumed.pending,
      ...reachOf(resumed.step),
    };
    const { id } = this;
    timeline.add({
      t: "begin",
      id,
      from: kernel.stateStep,
      label: clip(spec.code, MAX_CODE_CHARS),
      code,
      beganMs,
      early,
      ...again,
    });
    index.begin(log);
  }

  get isResumable(): boolean {
    return this.#parts.baseline !== undefined;
  }

  called(tool: string, made: number): void {
    this.#parts.timeline.add({ t: "note", changes: [], calls: { [tool]: made } });
  }

  stands(standing: Standing, isBeat = false): Promise<void> | undefined {
    const { timeline, baseline, attempts } = this.#parts;
    if (!baseline) return undefined;
    this.#judgeWrites(standing.in === "waiting", isBeat);
    const changes = this.log.takeNews();
    if (changes.length > 0) timeline.add({ t: "note", changes, calls: {} });
    if (isBeat || standing.call !== this.#marked.call || standing.in !== this.#marked.in) {
      baseline.mark({ beganMs: this.log.beganMs, atMs: Date.now(), ...standing });
      this.#marked = standing;
    }
    if (!attempts || this.catchUp?.isBehind) return undefined;
    const stop: Reach = standing.in === "waiting" ? { catchUp: standing.call, gated: true } : {};
    return this.#share({ ...reachOf({ busyMs: standing.busyMs, ...stop }), pending: undefined });
  }

  /** Those of every attempt so far, as a step keeps them. */
  changes(): Change[] {
    const { tree, store, settings } = this.#parts.index;
    const all = this.#resumed ? [...this.#resumed.standing, ...this.log.changes] : this.log.changes;
    return completed(all, tree.entries, store, settings.workspace);
  }

  /** Ends the step and gives its changes. There is no `ran` if the kernel threw. */
  async end(ran: Ran | undefined, waiter: Waiter): Promise<Change[]> {
    const { index, timeline, attempts } = this.#parts;
    const [{ log, calls, catchUp }, resumed] = [this, this.#resumed];
    const { busyMs } = calls;
    const status = ran && !ran.skipped && !ran.unloaded ? ran.cell.status : undefined;
    const hasFinished = status === "ok" || status === "error" || calls.unloadedIn === "waiting";
    if (catchUp) await calls.settled;
    const isBehind = !hasFinished && catchUp?.isBehind;
    await catchUp?.end(calls.count, hasFinished);
    // An interpreter that has gone cannot say which files it had mapped.
    const durationMs = ran && !ran.died && !ran.unloaded ? ran.cell.durationMs : Number.POSITIVE_INFINITY;
    await index.end(log, { durationMs, mapped: ran?.mapped }, waiter);

    this.#judgeWrites(true);
    const changes = this.changes();
    const ranNone = ran ? ran.skipped : changes.length === 0;
    if (ranNone && !resumed) timeline.add({ t: "cancel" });
    else {
      const stop: Reach = ran?.unloaded
        ? reachAt({ call: calls.unloadedIn ? calls.latest : calls.count, in: calls.unloadedIn })
        : { catchUp: calls.count + 1 };
      const reach = resumed && (ranNone || isBehind) ? reachOf(resumed.step) : { busyMs, ...stop };
      const lostRefs = log.refs && index.lostRefs?.since(log.refs, changes);
      timeline.add({ t: "end", changes, lostRefs, endedMs: Date.now(), ...reach, told: status && true });
    }
    // A cell that made a call is run again if its variables are lost, though it ended.
    if (attempts) await this.#share(calls.count > 0 || resumed ? {} : null);
    return changes;
  }

  #judgeWrites(isAtRest: boolean, isBeat = false): void {
    const [{ pages }, { timeline }] = [this.log, this.#parts];
    if (!pages || !(pages.hasUnjudged || (isBeat && !isAtRest))) return;
    pages.count(isAtRest);
    const { otherWriters } = pages;
    if (!isDeepStrictEqual(otherWriters, timeline.state.steps.at(-1)?.otherWriters))
      timeline.add({ t: "note", changes: [], calls: {}, otherWriters });
  }

  /** Stores the step with these fields, or with `null` no step. */
  async #share(fields: Partial<Step> | null): Promise<void> {
    const { attempts, index, timeline } = this.#parts;
    const step = timeline.state.steps.at(-1);
    try {
      if (index.store) await attempts?.save(() => (step && fields ? { ...step, ...fields } : undefined), index.store);
    } catch (error) {
      const notice = `A cell's changes to files were not stored (${messageOf(error)}), so resuming it on another worker would repeat them.`;
      timeline.tell([notice]);
    }
  }
}
