import type { CallSummary } from "../core/cell.ts";
import { failed } from "../core/tool.ts";
import { type CaughtUp, type CellSpec, UNLOAD } from "../kernel/execute.ts";
import type { Position } from "./baseline.ts";
import type { CatchUp } from "./catch-up.ts";
import { repositoryOf } from "./entry.ts";
import { within } from "./pace.ts";
import type { ChangeLog } from "./watch/change-log.ts";
import { COPY_WAIT_MS, type WorkspaceIndex } from "./workspace-index.ts";

type Context = Parameters<CellSpec["call"]>[1];

export type Standing = Pick<Position, "busyMs" | "call" | "in">;

/** Where a cell's progress is written down. */
export interface Notes {
  readonly isResumable: boolean;
  /** A changing call has reached its tool, for the `made`th time. */
  called(tool: string, made: number): void;
  /** The log's news, and then where the cell stands. A beat is also a sign of life. */
  stands(standing: Standing, isBeat?: boolean): Promise<void> | undefined;
}

/** Where every look is a scan, those around a cell's calls get this long, and a tenth of the cell's time. */
const SCAN_ALLOWANCE_MS = 250;
/** A larger file is not copied before each call, as a cell may add to it between thousands of them. */
const CHEAP_BYTES = 1 << 18;

/** Follows one cell's calls, to tell its own changes from those made while a tool ran or a gate was open. */
export class CellCalls {
  /** How many calls the cell has made. */
  count = 0;
  /** The first of the calls that were open last. */
  latest = 0;
  /** What the cell was waiting for when it was unloaded, if anything. */
  unloadedIn?: Standing["in"];
  readonly #spec: CellSpec;
  readonly #index: WorkspaceIndex;
  readonly #log: ChangeLog;
  readonly #notes: Notes;
  readonly #catchUp?: CatchUp;
  readonly #made = new Map<string, number>();
  #gates = 0;
  #looking: Promise<unknown> = Promise.resolve();
  #catchingUp: Promise<unknown> = Promise.resolve();
  /** Why a resumed cell may make no further call. */
  #fault?: string;
  #lookedMs = 0;
  #busyMs = 0;
  #busySince?: number = performance.now();

  constructor(spec: CellSpec, index: WorkspaceIndex, log: ChangeLog, notes: Notes, catchUp?: CatchUp) {
    this.#spec = spec;
    this.#index = index;
    this.#log = log;
    this.#notes = notes;
    this.#catchUp = catchUp;
    log.onBeat = () => {
      const next = this.count + 1;
      if (log.calls.open === 0 && catchUp?.isStalled(next, this.busyMs))
        this.#looking = this.#looking.then(() => catchUp.returnEarly(next));
      this.#note(true);
    };
  }

  /** How long the cell has run, calls aside. */
  get busyMs(): number {
    return Math.round(this.#busyMs + (this.#busySince === undefined ? 0 : performance.now() - this.#busySince));
  }

  /** Resolves when what it has begun to do to the files is done. */
  get settled(): Promise<unknown> {
    return Promise.all([this.#looking, this.#catchingUp]);
  }

  readonly call: CellSpec["call"] = async (request, context) => {
    const { calls } = this.#log;
    const number = ++this.count;
    const { isResumable } = this.#notes;
    let [gated, paused] = [false, false];
    // A global function that pauses is waiting for a model, which edits no files.
    const pause = () => {
      [gated, paused] = [gated || !request.global, true];
      return this.#wait(context, !request.global);
    };
    if (calls.open++ === 0) [this.latest, this.#busyMs, this.#busySince] = [number, this.busyMs, undefined];
    if (calls.open === 1 && isResumable) this.#look(true);
    const catchUp = this.#catchUp;
    if (catchUp?.isDue(number)) this.#looking = this.#looking.then(() => this.#bring(catchUp.pass(number)));
    if (isResumable) await this.#looking;
    const outcome = this.#fault
      ? failed("diverged", this.#fault)
      : await this.#spec.call(request, { ...context, onSummary: this.#count, onNew: catchUp && this.#onNew, pause });
    if (this.#spec.signal.reason === UNLOAD) this.unloadedIn = paused ? "waiting" : (this.unloadedIn ?? "tool");
    if ((--calls.open === 0 && isResumable) || gated) this.#look(calls.open > 0, gated);
    if (isResumable || gated) await this.#looking;
    if (calls.open === 0) this.#busySince ??= performance.now();
    return outcome;
  };

  /** This does not hold up the looks, as the cell's other calls may have to go on meanwhile. */
  readonly #onNew = async (isRecorded: boolean): Promise<CaughtUp> => {
    const catchUp = this.#catchUp as CatchUp;
    this.#catchingUp = this.#catchingUp.then(() => this.#bring(catchUp.atNewCall(isRecorded, () => this.count)));
    await this.#catchingUp;
    return {
      obstacle: this.#fault,
      notices: catchUp.said,
      changed: catchUp.changedInPause,
      otherwise: catchUp.otherwise,
    };
  };

  async #bring(files: Promise<void>): Promise<void> {
    await files.catch((error: Error) => {
      this.#fault ??= error.message;
    });
    await this.#note();
  }

  readonly #count = ({ tool, changing }: CallSummary): void => {
    if (!changing) return;
    const made = (this.#made.get(tool) ?? 0) + 1;
    this.#made.set(tool, made);
    this.#notes.called(tool, made);
  };

  /** Takes in the changes so far. `inTool` holds for those that follow. */
  #look(inTool: boolean, always = false): void {
    const log = this.#log;
    const call = inTool ? this.latest : this.count;
    this.#looking = this.#looking.then(async () => {
      const began = Date.now();
      const isSkipped =
        !always && this.#index.watcher.scans && this.#lookedMs > SCAN_ALLOWANCE_MS + (began - log.beganMs) / 10;
      if (!isSkipped) {
        await this.#index.tree.refresh();
        this.#lookedMs += Date.now() - began;
        // A resume returns what the tool found and what it left, either of which may be about to change.
        const { copier } = this.#index;
        const isCheap = !copier?.isUrgent((_, { size }) => size > CHEAP_BYTES);
        if (log.inTool || isCheap || copier?.isUrgent(repositoryOf)) await this.#copy();
      }
      // What is found after a look was skipped counts as the cell's own, so that a resume does not repeat it.
      Object.assign(log, { call, inTool: inTool && !isSkipped && this.#notes.isResumable });
      return this.#note();
    });
  }

  /** A quick tool is not worth two writes, and what it did before a kill returns once the cell has passed over it. */
  #note(isBeat = false): Promise<void> | undefined {
    const { call, inTool, isWaiting } = this.#log;
    const state = isWaiting ? "waiting" : inTool && (isBeat || this.#catchUp) ? "tool" : undefined;
    return this.#notes.stands({ busyMs: this.busyMs, call, in: state }, isBeat);
  }

  async #copy(): Promise<void> {
    const { copier } = this.#index;
    if (copier?.hasUrgent) await within(copier.copyUrgent(), COPY_WAIT_MS, this.#spec.signal);
  }

  /** A person who is asked for approval may well edit files before answering. */
  #wait(context: Context, isGate: boolean): () => Promise<void> {
    const resume = context.pause();
    const { tree, watcher, authors } = this.#index;
    const log = this.#log;
    const { calls, inTool } = log;
    const doubtAll = () => {
      if (this.#gates === 0) return;
      log.isWaiting = true;
      this.#note();
      void this.#copy(); // A file that the person edits can then be merged.
    };
    calls.waiting++;
    authors.publish();
    if (isGate) {
      this.#gates++;
      if (inTool && calls.open === 1 && !watcher.scans) doubtAll();
      else void tree.refresh().then(doubtAll);
    }
    return async () => {
      // An edit that was saved just before the answer may not have been heard of yet.
      if (isGate) await tree.refresh();
      calls.waiting--;
      authors.publish();
      if (isGate && --this.#gates === 0 && log.isWaiting) {
        log.isWaiting = false;
        this.#note();
      }
      resume();
    };
  }
}
