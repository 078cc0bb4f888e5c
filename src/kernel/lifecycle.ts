import { join } from "node:path";
import type { Language } from "../core/cell.ts";
import { CellhostError, messageOf } from "../core/errors.ts";
import type { HistoryOptions, Limits } from "../core/options.ts";
import { PendingNotices } from "../core/pending-notices.ts";
import { Queue } from "../core/queue.ts";
import type { Undo } from "../core/undo.ts";
import { describeDeath } from "../guest/death.ts";
import type { Guest } from "../guest/guest.ts";
import type { Launch } from "../guest/launcher.ts";
import { languageOf } from "../languages/index.ts";
import { Checkpoints, type CheckpointsOptions } from "../states/checkpoints.ts";
import { Journal, UNDO } from "../states/journal.ts";
import { restoreFirst } from "../states/restore.ts";
import type { Stored } from "../states/store.ts";
import type { LiveSession, LiveSessions } from "./live-sessions.ts";
import { SessionOutput } from "./output/session-output.ts";

export interface KernelOptions {
  language: Language;
  launch: Launch;
  limits: Limits;
  rollback: boolean;
  checkpoints: { debounceMs: number; timeoutMs: number };
  history?: HistoryOptions | false;
  stateDir: string;
  /** A named session's folder, and the others that it competes with for a process. */
  named?: { folder: string; liveSessions: LiveSessions; replicate?: CheckpointsOptions["replicate"] };
  seed?: number;
  /** A folder that `exportCheckpoint` wrote. */
  startFrom?: string;
  /** Ends every wait for a free process, because the session is about to close. */
  signal?: AbortSignal;
}

/** A cell, as far as the limit on live sessions must know it. One that is `idle` can be unloaded. */
export interface CellActivity {
  readonly activity: LiveSession["activity"];
  unload(): void;
}

/**
 *   asleep ─▶ waking ─▶ idle ⇄ running
 *     ▲         ▲        │       │
 *     │         └────── dead ◀───┘
 *     └─ sleep, from idle or dead. Every state leads to closed.
 */
type State =
  | { name: "asleep" | "waking" | "closed" }
  | { name: "idle" | "dead"; guest: Guest }
  | { name: "running"; guest: Guest; cell: CellActivity };

/** How long going to sleep may spend on the earlier states, beyond the first. */
const EARLIER_STATES_MS = 1000;
const DEFAULT_HISTORY_MB = 2048;
/** The present state and ten before it stay exact. An older standby stays only until its state is saved. */
const EXACT_STATES = 11;
const ROLLED_BACK = "The session was rolled back: its variables are as they were after the last finished cell.";

/** Owns a kernel's guest, its step and its pending notices. Every change of state takes a turn in one queue. */
export class Lifecycle implements LiveSession {
  seed: number;
  step: number;
  stateStep = 0;
  /** How many interpreters have been started. */
  launches = 0;
  readonly notices = new PendingNotices();
  readonly output: SessionOutput;
  readonly #options: KernelOptions;
  readonly #queue = new Queue(() => this.#rest());
  readonly #journal: Journal;
  readonly #checkpoints: Checkpoints;
  readonly #closing = new AbortController();
  #current: State = { name: "asleep" };
  #kept: number[] = [];
  #idleTimer?: NodeJS.Timeout;
  #saveTimer?: NodeJS.Timeout;

  constructor(options: KernelOptions) {
    const { named, checkpoints, history, limits, stateDir } = options;
    const scratch = join(stateDir, "tmp");
    const maxEarlierBytes = ((history ? history.maxMb : undefined) ?? DEFAULT_HISTORY_MB) * 2 ** 20;
    this.#options = options;
    this.seed = options.seed ?? 0;
    this.output = new SessionOutput(limits.maxOutputBytes, scratch);
    this.#journal = new Journal(named && join(named.folder, "steps"));
    this.step = this.#journal.last;
    const timeoutMs = 2 * checkpoints.timeoutMs;
    this.#checkpoints = new Checkpoints({ ...named, scratch, timeoutMs, maxEarlierBytes }, this.notices);
  }

  get activity(): LiveSession["activity"] {
    const state = this.#state;
    if (state.name === "running") return state.cell.activity;
    return this.#queue.idle ? "idle" : "busy";
  }

  get guest(): Guest | undefined {
    return "guest" in this.#current ? this.#current.guest : undefined;
  }

  async open(): Promise<void> {
    const { startFrom } = this.#options;
    if (startFrom) await this.#checkpoints.importFrom(startFrom);
    await this.withGuest(async () => {});
  }

  /** Gives `work` a live guest in its turn. Until then `signal` rejects it, and `timeoutMs` limits a wait for room. */
  withGuest<T>(work: (guest: Guest) => Promise<T>, signal?: AbortSignal, timeoutMs?: number): Promise<T> {
    return new Promise((resolve, reject) => {
      const abort = () => reject(signal?.reason);
      signal?.addEventListener("abort", abort);
      const turn = this.#queue.run(async () => {
        signal?.throwIfAborted();
        const guest = await this.live(signal, timeoutMs).finally(() => signal?.removeEventListener("abort", abort));
        signal?.throwIfAborted();
        return work(guest);
      });
      turn.then(resolve, reject);
    });
  }

  /** The guest, after waking or replacing it if need be. Like all that takes a guest, it is for use within a turn. */
  async live(signal?: AbortSignal, timeoutMs = this.#options.limits.timeoutMs): Promise<Guest> {
    if (this.#state.name === "dead") await this.#recover(this.#noteDeath(this.#state.guest), "kept");
    const state = this.#state;
    if ("guest" in state) return state.guest;
    if (state.name === "closed") throw new CellhostError("closed", "The session is closed.");
    await this.#options.named?.liveSessions.admit(this, timeoutMs, [
      signal,
      this.#options.signal,
      this.#closing.signal,
    ]);
    return this.#wake();
  }

  /** With `resumable`, the state from before the cell is saved first if it could not be saved during the cell. */
  async running<T>(guest: Guest, cell: CellActivity, resumable: boolean, work: () => Promise<T>): Promise<T> {
    if (resumable && this.#options.named && !guest.standby) await this.#saveInGuest(guest);
    this.#current = { name: "running", guest, cell };
    try {
      return await work();
    } finally {
      this.#current = { name: "idle", guest };
    }
  }

  /** Call when a running cell's activity has changed. */
  update(): void {
    this.#options.named?.liveSessions.update(this);
  }

  /** The result goes back at once. The fork or the save that follows it only holds up the next request. */
  finishStep(guest: Guest, code: string): void {
    const checkpoints = this.#checkpoints;
    this.stateStep = this.step;
    this.#journal.add(this.step, code);
    void this.#queue.run(async () => {
      await guest.settled();
      const affordable = checkpoints.cheap || performance.now() >= checkpoints.restUntil;
      if (this.#recoverable && !guest.standby && affordable) await this.#saveInGuest(guest);
      this.#scheduleSave();
    });
  }

  /** The cell that died gets its result whatever happens here. */
  async afterCrash(dead: Guest): Promise<void> {
    try {
      await this.#recover(dead, "rolledBack");
    } catch (error) {
      this.notices.add("lost", [`No new interpreter could be started: ${messageOf(error)}`]);
    }
  }

  /** Resolves when the state after the last finished step is saved. It may come during a cell. */
  checkpoint(): Promise<void> {
    const state = this.#state;
    if (state.name === "running") return this.#flush(state.guest.standby ? state.guest : undefined);
    return this.#queue.run(async () => this.#flush("guest" in this.#state ? await this.live() : undefined));
  }

  async exportTo(folder: string): Promise<void> {
    await this.checkpoint();
    await this.#checkpoints.exportTo(folder);
  }

  keepStates(steps: number[]): void {
    this.#kept = steps;
    this.#checkpoints.keep(steps);
    this.guest?.keepStandbys(this.#standbySteps());
  }

  stateAt(step: number): Promise<Undo["state"] | undefined> {
    return this.#queue.run(() => this.#stateAt(step));
  }

  goTo(from: number): Promise<Pick<Undo, "state" | "notices">> {
    return this.withGuest(async (guest) => {
      const checkpoints = this.#checkpoints;
      const step = this.step + 1;
      if (!this.#stateAt(from)) throw noState(from);
      // A redo needs the state that is being left.
      if (!guest.standby && this.#recoverable) await this.#saveInGuest(guest);
      // Saved first, since a death just after the switch would otherwise bring back the state that is being left.
      if (this.#options.named && this.#stateAt(from) === "rolledBack") {
        await checkpoints.takeEarlier(guest, from).catch(() => {}); // The save after the switch reports it.
      }
      const exact = this.#stateAt(from) === "rolledBack" && (await guest.switchTo(from, step));
      const notices = exact ? [...guest.takeoverNotices] : await this.#restoreAs(guest, from, step);
      this.step = this.stateStep = step;
      this.#journal.add(step, UNDO);
      if (this.#options.named || !exact) await checkpoints.copy(from, step);
      if (this.#options.named) await this.#flush(await this.live()).catch((error) => notices.push(messageOf(error)));
      return { state: exact ? "rolledBack" : "restored", notices };
    });
  }

  reset(): Promise<void> {
    return this.#queue.run(async () => {
      await this.retire();
      await this.#checkpoints.clear();
      this.#journal.clear();
      this.stateStep = 0;
      this.notices.take();
      this.output.take();
    });
  }

  sleep(): Promise<void> {
    if (this.#current.name === "running") this.#current.cell.unload();
    return this.#queue.run(async () => {
      const saved = await this.#saveAll().then(() => true, this.#checkpoints.report);
      // A live guest that cannot be saved stays, so that nothing is lost.
      if (saved || this.#state.name === "dead") await this.retire();
    });
  }

  close(): Promise<void> {
    this.#closing.abort(new CellhostError("closed", "The session is closed."));
    return this.#queue.run(async () => {
      if (this.#options.named) await this.#saveAll().catch((error) => process.emitWarning(messageOf(error)));
      await this.retire();
      await this.#checkpoints.close();
      this.#current = { name: "closed" };
    });
  }

  /** Ends the guest and all its processes. The next request starts another from the checkpoint. */
  readonly retire = async (): Promise<void> => {
    const state = this.#state;
    if (state.name === "closed") return;
    this.#current = { name: "asleep" };
    clearTimeout(this.#saveTimer);
    this.#saveTimer = undefined;
    if ("guest" in state) await state.guest.close();
    await this.#checkpoints.alone(async () => this.output.spills.close());
    this.#options.named?.liveSessions.leave(this);
  };

  get #state(): State {
    const state = this.#current;
    return state.name === "idle" && state.guest.death ? { name: "dead", guest: state.guest } : state;
  }

  get #recoverable(): boolean {
    return this.#options.rollback || this.#options.named !== undefined;
  }

  #noteDeath(dead: Guest): Guest {
    const death = describeDeath(dead.death ?? { kind: "closed" }, this.#options.limits);
    this.notices.add("kept", [`Between cells, the interpreter ${death}.`]);
    return dead;
  }

  /** `exact` is the state to report if nothing was lost. */
  async #recover(dead: Guest, exact: "kept" | "rolledBack"): Promise<void> {
    const { rollback } = this.#options;
    const { standby } = dead;
    if (rollback && standby && !standby.unsafe && (await dead.promote())) {
      const lost = this.#journal.rewind(standby.step);
      if (lost.length > 0) this.stateStep = standby.step;
      if (lost.length > 0) return this.notices.add("restored", [...lost, ...dead.takeoverNotices]);
      return this.notices.add(exact, [ROLLED_BACK, ...dead.takeoverNotices]);
    }

    const unsafe = standby?.unsafe ?? dead.noStandby;
    if (rollback && unsafe) this.notices.add("kept", [`An exact rollback was not possible, because ${unsafe}.`]);
    // If this last save fails, the restore says what is missing.
    if (this.#recoverable) await this.#checkpoints.take(dead, this.stateStep).catch(() => {});
    else this.#checkpoints.restart(undefined);
    const hadNothing = this.stateStep === 0;
    await this.#wake(dead);
    if (hadNothing) this.notices.add(this.#recoverable ? "restored" : "lost", ["The session was started afresh."]);
  }

  async #wake(replacing?: Guest): Promise<Guest> {
    const candidates = this.#checkpoints.candidates();
    this.step = Math.max(this.step, candidates[0]?.step ?? 0);
    const { guest, checkpoint, notices } = await this.#start(candidates, replacing);
    this.stateStep = checkpoint?.step ?? 0;
    this.#checkpoints.restart(checkpoint);
    const lost = this.#journal.rewind(this.stateStep);
    const restored = `The variables were restored from the checkpoint after ${this.#journal.describe(this.stateStep)}.`;
    if (checkpoint) this.notices.add("restored", [...notices.faults, restored, ...notices.missing, ...lost]);
    else if (notices.faults.length + lost.length > 0)
      this.notices.add("lost", [...notices.faults, "All variables are lost.", ...lost]);
    return guest;
  }

  /** Gives a new interpreter the first of `candidates` that restores. `replacing` leaves it its jobs and standbys. */
  async #start(candidates: Stored[], replacing: Guest | undefined, setsAside = true): ReturnType<typeof restoreFirst> {
    const { language, launch, limits, checkpoints, named } = this.#options;
    const standby = this.#recoverable && languageOf(language).keepsStandby();
    const { signal } = this.#closing;
    let last = replacing;
    const start = async () => {
      const { guest, warnings } = await launch({
        language,
        standby,
        seed: this.seed || undefined,
        replacing: last,
        signal,
      });
      last = guest;
      this.launches++;
      guest.keepStandbys(this.#standbySteps());
      this.seed = guest.hello.seed;
      this.notices.add("kept", warnings);
      return guest;
    };
    this.#current = { name: "waking" };
    try {
      const how = {
        store: () => this.#checkpoints.store,
        launch: start,
        limits,
        signal,
        timeoutMs: checkpoints.timeoutMs,
        named: setsAside && named !== undefined,
      };
      const started = await this.#checkpoints.alone(() => restoreFirst(candidates, how));
      started.guest.onOutput = this.output.add;
      this.#current = { name: "idle", guest: started.guest };
      return started;
    } catch (error) {
      await last?.close();
      await this.retire();
      throw error;
    }
  }

  #stateAt(step: number): Undo["state"] | undefined {
    const { guest } = this;
    const standby = guest?.standbys.find((each) => each.step === step);
    if (standby && !standby.unsafe) return "rolledBack";
    const present = step === this.stateStep && guest && this.#recoverable;
    return step === 0 || present || standby || this.#checkpoints.at(step) ? "restored" : undefined;
  }

  /** Puts the checkpoint of `from` in a new interpreter, as the state after `step`. Gives what it lacks. */
  async #restoreAs(old: Guest, from: number, step: number): Promise<string[]> {
    const checkpoints = this.#checkpoints;
    await checkpoints.take(old, this.stateStep).catch(checkpoints.report);
    if (from > 0) await checkpoints.takeEarlier(old, from);
    const wanted = checkpoints.at(from);
    if (from > 0 && !wanted) throw noState(from);
    const candidates = wanted ? [{ step: from, checkpoint: { ...wanted, step } }] : [];
    const { guest, checkpoint, notices } = await this.#start(candidates, old, false);
    if (checkpoint) return notices.missing;
    if (wanted) {
      await guest.kill({ kind: "closed" });
      if (!(await guest.switchTo(this.stateStep, this.stateStep))) await this.#wake(guest);
      throw new CellhostError("cannot_undo", `Nothing was undone. ${notices.faults.join(" ")}`);
    }
    await guest.request({ t: "run", step, code: "" });
    await guest.settled();
    await checkpoints.take(guest, step).catch(checkpoints.report);
    return [];
  }

  #saveInGuest(guest: Guest): Promise<void> {
    return this.#checkpoints.take(guest, this.stateStep).catch(this.#checkpoints.report);
  }

  /** Without a `guest`, only what has been taken already can be written. */
  async #flush(guest: Guest | undefined): Promise<void> {
    const checkpoints = this.#checkpoints;
    const wanted = this.stateStep;
    if (checkpoints.holds(wanted)) return;
    try {
      await Promise.resolve(guest && checkpoints.take(guest, wanted)).finally(() => checkpoints.commit());
      const saved = this.#options.named ? checkpoints.holds(wanted) : checkpoints.step >= wanted;
      if (!saved) throw new Error("the interpreter is busy or gone");
    } catch (error) {
      throw checkpoints.failure(error);
    }
  }

  /** Before the guest ends. A dead one is not replaced: its standby, if it has one, can still save. */
  async #saveAll(): Promise<void> {
    const state = this.#state;
    if (!("guest" in state)) return;
    if (state.name === "dead") this.#noteDeath(state.guest);
    await this.#flush(state.guest);
    await this.saveEarlier(state.guest);
  }

  /** Saves the states that only standbys hold, as far as time allows. */
  async saveEarlier(guest: Guest): Promise<void> {
    const until = performance.now() + EARLIER_STATES_MS;
    for (const step of this.#unsavedStandbys()) {
      await this.#checkpoints.takeEarlier(guest, step).catch(() => {}); // An undo then says that it has no state.
      if (performance.now() > until) return;
    }
  }

  #standbySteps(): number[] {
    const isOld = (at: number) => at < this.#kept.length - EXACT_STATES;
    return this.#kept.filter((step, at) => !isOld(at) || (step > 0 && !this.#checkpoints.at(step)));
  }

  /** Newest first. */
  #unsavedStandbys(): number[] {
    const standbys = this.guest?.standbys ?? [];
    const steps = standbys.slice(0, this.#options.named ? -1 : -EXACT_STATES).map(({ step }) => step);
    return steps.filter((step) => step > 0 && this.#kept.includes(step) && !this.#checkpoints.at(step)).reverse();
  }

  #behind(guest: Guest): boolean {
    const { committed, step } = this.#checkpoints;
    return this.#options.named
      ? committed < this.stateStep
      : this.#recoverable && !guest.standby && step < this.stateStep;
  }

  #scheduleSave(): void {
    const state = this.#current;
    if (this.#saveTimer || !("guest" in state)) return;
    if (!this.#behind(state.guest) && this.#unsavedStandbys().length === 0) return;
    const { debounceMs } = this.#options.checkpoints;
    const { uncommitted, restUntil } = this.#checkpoints;
    const { step } = this;
    const save = async () => {
      const again = await this.#saveInBackground(step).catch(this.#checkpoints.report);
      if (this.#saveTimer !== timer) return;
      this.#saveTimer = undefined;
      if (again) this.#scheduleSave(); // After a failure, the next step tries again.
    };
    // What has been taken already need not wait out the rest to reach the disk.
    const timer = setTimeout(save, uncommitted ? debounceMs : Math.max(debounceMs, restUntil - performance.now()));
    this.#saveTimer = timer.unref();
  }

  /** Says whether there may be more to do. Earlier states are saved only while no step has come since `step`. */
  async #saveInBackground(step: number): Promise<boolean> {
    const checkpoints = this.#checkpoints;
    const state = this.#state;
    if (!("guest" in state)) return false;
    const { guest } = state;
    const rested = performance.now() >= checkpoints.restUntil;
    if (rested && this.#behind(guest) && guest.standby) await checkpoints.take(guest, this.stateStep);
    await checkpoints.commit();
    if (rested && this.#behind(guest) && !guest.standby) {
      await this.#queue.run(() =>
        this.#state.name === "idle" ? checkpoints.take(this.#state.guest, this.stateStep) : undefined,
      );
      await checkpoints.commit();
    }
    for (const earlier of this.#unsavedStandbys()) {
      if (this.step !== step) return true;
      await checkpoints.takeEarlier(guest, earlier);
      guest.keepStandbys(this.#standbySteps());
    }
    return this.step !== step || (this.#state.name !== "dead" && this.#behind(guest));
  }

  #rest(): void {
    const { named, limits } = this.#options;
    clearTimeout(this.#idleTimer);
    this.update();
    if (!named || !("guest" in this.#current) || !limits.idleMs) return;
    this.#idleTimer = setTimeout(() => this.#queue.idle && void this.sleep(), limits.idleMs).unref();
  }
}

function noState(step: number): CellhostError {
  return new CellhostError("cannot_undo", `The variables from after cell ${step} are no longer held.`);
}
