import { join } from "node:path";
import { CellhostError } from "../core/errors.ts";
import type { Json } from "../core/json.ts";
import type { HistoryOptions } from "../core/options.ts";
import type { PendingNotices } from "../core/pending-notices.ts";
import type { Undo } from "../core/undo.ts";
import { sentences } from "../guest/channel.ts";
import type { Guest } from "../guest/guest.ts";
import { Checkpoints, type CheckpointsOptions, type Hold } from "./checkpoints.ts";
import { Journal } from "./journal.ts";

export interface StatesOptions {
  rollback: boolean;
  checkpoints: { debounceMs: number; timeoutMs: number };
  history?: HistoryOptions | false;
  stateDir: string;
  /** Only a named session has a folder, in which its states outlive the host. */
  named?: Pick<CheckpointsOptions, "replicate"> & { folder: string };
}

/** The interpreter whose states these are. */
export interface Interpreter {
  readonly guest: Guest | undefined;
  /** Does the work between requests, unless the guest has ended by then. */
  whenIdle(work: (guest: Guest) => Promise<void>): Promise<void>;
}

/** The states that an undo or a redo may go to, oldest first. Those of marks are the last to go. */
export interface Wanted {
  steps: number[];
  marks: number[];
}

/** How long going to sleep may spend on the earlier states, beyond the first. */
const EARLIER_STATES_MS = 1000;
const DEFAULT_HISTORY_MB = 2048;
/** So many states before the present one stay exact. An older standby stays only until its state is saved. */
const EXACT_STATES = 10;
const EXACT_MARKS = 5;

/** Decides which of a session's states stay, as standbys, snapshots or checkpoints, and when they are saved. */
export class States {
  /** The step after which the variables are as they are. 0 when there are none. */
  present = 0;
  wanted: () => Wanted = () => this.#kept;
  readonly journal: Journal;
  readonly checkpoints: Checkpoints;
  /** Whether there is any use in holding a state: for a rollback, or for a later host. */
  readonly recoverable: boolean;
  readonly #isNamed: boolean;
  readonly #canUndo: boolean;
  readonly #debounceMs: number;
  readonly #timeoutMs: number;
  readonly #interpreter: Interpreter;
  #kept: Wanted = { steps: [], marks: [] };
  #timer?: NodeJS.Timeout;

  constructor(options: StatesOptions, interpreter: Interpreter, notices: PendingNotices) {
    const { named, checkpoints, history, stateDir, rollback } = options;
    const maxEarlierBytes = ((history ? history.maxMb : undefined) ?? DEFAULT_HISTORY_MB) * 2 ** 20;
    const limits = { timeoutMs: 2 * checkpoints.timeoutMs, maxEarlierBytes };
    this.journal = new Journal(named && join(named.folder, "steps"));
    this.checkpoints = new Checkpoints({ ...named, ...limits, scratch: join(stateDir, "tmp") }, notices);
    this.recoverable = rollback || named !== undefined;
    this.#isNamed = named !== undefined;
    this.#canUndo = this.recoverable && history !== false;
    this.#debounceMs = checkpoints.debounceMs;
    this.#timeoutMs = limits.timeoutMs;
    this.#interpreter = interpreter;
  }

  /** Whether this state is still held: exactly, or as a snapshot or a checkpoint. */
  holds(step: number): Undo["state"] | undefined {
    const { guest } = this.#interpreter;
    const standby = guest?.standbys.find((each) => each.step === step);
    if (standby && !standby.unsafe) return "rolledBack";
    const isLive = guest && ((step === this.present && this.recoverable) || guest.snapshots.steps.includes(step));
    return step === 0 || isLive || standby || this.checkpoints.at(step) ? "restored" : undefined;
  }

  /** A step is about to leave the present state, which must be held for its undo. What is no longer wanted goes. */
  async leave(guest: Guest): Promise<void> {
    this.#kept = this.wanted();
    this.checkpoints.keep(this.#kept);
    guest.keepStandbys(this.standbySteps());
    await this.catchUp(guest);
    await (this.checkpoints.isOutdated(this.present) ? this.#take(guest) : this.#snapshot(guest));
    if (this.#canUndo && !guest.snapshots.steps.includes(this.present)) await this.capture(guest);
  }

  /** The present state includes what timers and threads have done since its step. The guest must be idle. */
  async catchUp(guest: Guest): Promise<void> {
    if (!this.recoverable || this.present === 0 || !(await guest.renew(this.present, this.#timeoutMs))) return;
    guest.snapshots.asked = undefined;
    this.checkpoints.outdate(this.present);
    this.#schedule();
  }

  /** Has the living interpreter go back to its snapshot of `from`, as the state after `step`. Gives its notices. */
  async rewind(guest: Guest, from: number, step: number): Promise<string[] | undefined> {
    if (!guest.snapshots.steps.includes(from)) return undefined;
    const reply = await guest.request({ t: "rewind", step, from }, { timeoutMs: this.#timeoutMs });
    await guest.settled();
    if (reply.kind === "done") return sentences(reply.value);
    await guest.kill({ kind: "closed" }); // It may have gone back half way.
    return undefined;
  }

  /** A step has finished. The fork or the save that follows holds up only the next request, and not this result. */
  reach(step: number, code: string): void {
    this.present = step;
    this.journal.finish(step, code);
    void this.#interpreter.whenIdle(async (guest) => {
      await guest.settled();
      await this.#take(guest);
      this.#schedule();
    });
  }

  /** Takes a checkpoint of the present state in an idle guest, unless a standby holds that state. */
  async capture(guest: Guest, hold?: Hold): Promise<void> {
    if (this.recoverable && !guest.standby)
      await this.checkpoints.take(guest, this.present, hold).catch(this.checkpoints.report);
  }

  /** Resolves when the present state is saved. Without a `guest`, only what has been taken already can be written. */
  async save(guest: Guest | undefined): Promise<void> {
    const { checkpoints, present } = this;
    if (checkpoints.holds(present) && !checkpoints.isOutdated(present) && !checkpoints.uncommitted) return;
    try {
      await Promise.resolve(guest && checkpoints.take(guest, present)).finally(() => checkpoints.commit());
      const isSaved = this.#isNamed ? checkpoints.holds(present) : checkpoints.step >= present;
      if (!isSaved) throw new Error("the interpreter is busy or gone");
    } catch (error) {
      throw checkpoints.failure(error);
    }
  }

  /** Saves the states that only standbys hold, as far as time allows. */
  async saveEarlier(guest: Guest): Promise<void> {
    const until = performance.now() + EARLIER_STATES_MS;
    for (const step of this.#unsavedStandbys(true)) {
      await this.checkpoints.takeEarlier(guest, step).catch(() => {}); // An undo then says that it has no state.
      if (performance.now() > until) return;
    }
  }

  /** The least wanted first. */
  standbySteps(): number[] {
    const { steps, marks } = this.#kept;
    const isOld = (at: number) => at < steps.length - EXACT_STATES;
    const recent = steps.filter((step, at) => !isOld(at) || this.checkpoints.lacks(step));
    return marks.length > 0 ? [...recent, ...marks.slice(-EXACT_MARKS)] : recent;
  }

  /** The guest is about to end, so nothing more is saved in the background. */
  rest(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.journal.close();
  }

  async clear(): Promise<void> {
    await this.checkpoints.clear();
    this.journal.clear();
    this.present = 0;
  }

  /** Snapshots the present state, and saves it too if a save is quick or due. */
  async #take(guest: Guest): Promise<void> {
    const { cheap, restUntil } = this.checkpoints;
    if (cheap || performance.now() >= restUntil) await this.capture(guest, this.#toHold(guest));
    await this.#snapshot(guest);
  }

  /** Where no standby could take over, the interpreter notes its state in its own memory. */
  #snapshot(guest: Guest): Promise<void> | undefined {
    const hold = this.#toHold(guest);
    if (!hold) return undefined;
    const request = guest.request({ t: "hold", steps: hold.steps }, { timeoutMs: this.#timeoutMs });
    return request.then((reply) => hold.answered(reply.kind === "done" ? reply.value : []));
  }

  #toHold(guest: Guest): Hold | undefined {
    const [{ standby, snapshots }, { present }] = [guest, this];
    const isNeeded = this.#canUndo && present > 0 && (!standby || standby.unsafe !== undefined);
    if (snapshots.asked === present || !(isNeeded || snapshots.steps.length > 0)) return undefined;
    const kept = [...this.#kept.steps, ...this.#kept.marks];
    const earlier = kept.filter((step) => step !== present && snapshots.steps.includes(step));
    const steps = isNeeded ? [...earlier, present] : earlier;
    const answered = (held: Json) => {
      snapshots.asked = present;
      snapshots.steps = steps.filter((step) => Array.isArray(held) && held.includes(step));
    };
    return { steps, answered };
  }

  /** Newest first. Without `all`, those that stay exact are left out. */
  #unsavedStandbys(all = this.#isNamed): number[] {
    const standbys = this.#interpreter.guest?.standbys ?? [];
    const steps = standbys.slice(0, all ? -1 : -1 - EXACT_STATES).map(({ step }) => step);
    return steps.filter((step) => this.#kept.steps.includes(step) && this.checkpoints.lacks(step)).reverse();
  }

  #isBehind(guest: Guest): boolean {
    const { checkpoints, present } = this;
    const isDue = checkpoints.step < present || checkpoints.isOutdated(present);
    return this.#isNamed ? isDue || checkpoints.uncommitted : this.recoverable && !guest.standby && isDue;
  }

  #schedule(): void {
    const { guest } = this.#interpreter;
    if (this.#timer || !guest || (!this.#isBehind(guest) && this.#unsavedStandbys().length === 0)) return;
    const { uncommitted, restUntil, report } = this.checkpoints;
    const { step } = this.journal;
    const save = async () => {
      const again = await this.#saveInBackground(step).catch(report);
      if (this.#timer !== timer) return;
      this.#timer = undefined;
      if (again) this.#schedule(); // After a failure, the next step tries again.
    };
    // What has been taken already need not wait out the rest to reach the disk.
    const timer = setTimeout(save, Math.max(this.#debounceMs, uncommitted ? 0 : restUntil - performance.now()));
    this.#timer = timer.unref();
  }

  /** Says whether there may be more to do. Earlier states are saved only while no step has come since `step`. */
  async #saveInBackground(step: number): Promise<boolean> {
    const { checkpoints, journal } = this;
    const { guest } = this.#interpreter;
    if (!guest) return false;
    const isRested = performance.now() >= checkpoints.restUntil;
    if (isRested && this.#isBehind(guest) && guest.standby) await checkpoints.take(guest, this.present);
    await checkpoints.commit();
    if (isRested && this.#isBehind(guest) && !guest.standby) {
      await this.#interpreter.whenIdle((idle) => checkpoints.take(idle, this.present));
      await checkpoints.commit();
    }
    for (const earlier of this.#unsavedStandbys()) {
      if (journal.step !== step) return true;
      await checkpoints.takeEarlier(guest, earlier);
      guest.keepStandbys(this.standbySteps());
    }
    return journal.step !== step || (!guest.death && this.#isBehind(guest));
  }
}

export function noState(step: number): CellhostError {
  return new CellhostError("cannot_undo", `The variables from after cell ${step} are no longer held.`);
}
