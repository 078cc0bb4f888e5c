import { join } from "node:path";
import type { Language } from "../core/cell.ts";
import { CellhostError, messageOf } from "../core/errors.ts";
import type { Limits } from "../core/options.ts";
import { PendingNotices } from "../core/pending-notices.ts";
import { Queue } from "../core/queue.ts";
import { describeDeath } from "../guest/death.ts";
import type { Guest } from "../guest/guest.ts";
import type { Launch } from "../guest/launcher.ts";
import { languageOf } from "../languages/index.ts";
import { restoreFirst } from "../states/restore.ts";
import { type Interpreter, States, type StatesOptions } from "../states/states.ts";
import type { Stored } from "../states/store.ts";
import type { HintAccess } from "./hints.ts";
import type { LiveSession, LiveSessions } from "./live-sessions.ts";
import { SessionOutput } from "./output/session-output.ts";

export interface KernelOptions extends StatesOptions {
  language: Language;
  launch: Launch;
  /** Absent if every guest gets the same sandbox. */
  access?: HintAccess & { clear(): Promise<void> };
  limits: Limits;
  /** A named session competes with these others for a process. */
  named?: StatesOptions["named"] & { liveSessions: LiveSessions };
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

const ROLLED_BACK = "The session was rolled back: its variables are as they were after the last finished cell.";
const MOVED = "The session has moved to a sandbox with the access that was granted. Any jobs have ended.";

/** Starts, replaces and ends a kernel's guest. Every change takes a turn in one queue. */
export class Lifecycle implements LiveSession, Interpreter {
  seed: number;
  /** How many interpreters have been started. */
  launches = 0;
  readonly notices = new PendingNotices();
  /** The notices of each state that an undo has left since the last cell. */
  readonly untold = new Map<number, ReturnType<PendingNotices["take"]>>();
  readonly output: SessionOutput;
  readonly states: States;
  readonly #options: KernelOptions;
  readonly #queue = new Queue(() => this.#rest());
  readonly #closing = new AbortController();
  #current: State = { name: "asleep" };
  #idleTimer?: NodeJS.Timeout;
  /** How many commands are using the sandbox. */
  #commands = 0;
  readonly #awaitingCell = new Set<(guest: Guest) => void>();

  constructor(options: KernelOptions) {
    this.#options = options;
    this.seed = options.seed ?? 0;
    this.output = new SessionOutput(options.limits.maxOutputBytes, join(options.stateDir, "tmp"));
    this.states = new States(options, this, this.notices);
  }

  get activity(): LiveSession["activity"] {
    if (this.#commands > 0) return "busy";
    if (this.#current.name === "running") return this.#current.cell.activity;
    return this.#queue.idle ? "idle" : "busy";
  }

  get guest(): Guest | undefined {
    return "guest" in this.#current ? this.#current.guest : undefined;
  }

  get isRunning(): boolean {
    return this.#current.name === "running";
  }

  /** Gives `work` a live guest in its turn. Until then `signal` rejects it, and `timeoutMs` limits a wait for room. */
  withGuest<T>(work: (guest: Guest) => Promise<T>, signal?: AbortSignal, timeoutMs?: number): Promise<T> {
    return new Promise((resolve, reject) => {
      const abort = () => reject(signal?.reason);
      signal?.addEventListener("abort", abort);
      const turn = this.#queue.run(async () => {
        signal?.throwIfAborted();
        const state = this.#state;
        const guest = state.name === "idle" ? state.guest : await this.live(signal, timeoutMs);
        signal?.removeEventListener("abort", abort);
        signal?.throwIfAborted();
        return work(guest);
      });
      turn.then(resolve, reject);
    });
  }

  /** Gives `work` the guest without waiting for a cell, and keeps the session awake meanwhile. */
  async besideCells<T>(work: (guest: Guest) => Promise<T>, signal: AbortSignal, timeoutMs: number): Promise<T> {
    const state = this.#current;
    this.#commands++;
    try {
      if (state.name === "running") return await work(state.guest);
      const guest = await new Promise<Guest>((resolve, reject) => {
        this.#awaitingCell.add(resolve); // A cell may be ahead in the queue.
        this.withGuest(async (idle) => resolve(idle), signal, timeoutMs)
          .catch(reject)
          .finally(() => this.#awaitingCell.delete(resolve));
      });
      return await work(guest);
    } finally {
      this.#commands--;
      this.#rest();
    }
  }

  whenIdle(work: (guest: Guest) => Promise<void>): Promise<void> {
    return this.#queue.run(() => (this.#state.name === "idle" ? work(this.#state.guest) : undefined));
  }

  /** Resolves when the work that has been queued so far is done. A running cell is not waited for. */
  async settled(): Promise<void> {
    if (!this.isRunning) await this.#queue.run(() => {});
  }

  /** The guest, after waking or replacing it if need be. Like all that takes a guest, it is for use within a turn. */
  async live(signal?: AbortSignal, timeoutMs = this.#options.limits.timeoutMs): Promise<Guest> {
    if (this.#state.name === "dead") await this.#recover(this.#noteDeath(this.#state.guest), "kept");
    const state = this.#state;
    if ("guest" in state) return state.guest;
    if (state.name === "closed") throw new CellhostError("closed", "The session is closed.");
    const signals = [signal, this.#options.signal, this.#closing.signal];
    await this.#options.named?.liveSessions.admit(this, timeoutMs, signals);
    return this.wake();
  }

  /** With `resumable`, the state from before the cell is saved first if it could not be saved during the cell. */
  async running<T>(guest: Guest, cell: CellActivity, resumable: boolean, work: () => Promise<T>): Promise<T> {
    await this.states.leave(guest);
    this.untold.clear();
    if (resumable && this.#options.named) await this.states.capture(guest);
    this.#current = { name: "running", guest, cell };
    for (const resolve of this.#awaitingCell) resolve(guest);
    try {
      return await work();
    } finally {
      this.#current = { name: "idle", guest };
    }
  }

  takeNotices(): ReturnType<PendingNotices["take"]> {
    this.states.journal.setUntold([]);
    return this.notices.take();
  }

  /** Lets a session that waits for room see whether this one can now give way. */
  update(): void {
    this.#options.named?.liveSessions.update(this);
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
    if (state.name === "running") return this.states.save(state.guest.standby ? state.guest : undefined);
    return this.#queue.run(async () => {
      const guest = this.guest && (await this.live());
      if (guest) await this.states.catchUp(guest);
      await this.states.save(guest);
    });
  }

  reset(): Promise<void> {
    return this.#queue.run(async () => {
      await this.retire();
      await this.states.clear();
      await this.#options.access?.clear();
      this.notices.take();
      this.output.take();
    });
  }

  sleep(): Promise<void> {
    if (this.#current.name === "running") this.#current.cell.unload();
    return this.#queue.run(async () => {
      const saved = await this.#saveAll().then(() => true, this.states.checkpoints.report);
      // A live guest that cannot be saved stays, so that nothing is lost.
      if (saved || this.#state.name === "dead") await this.retire();
    });
  }

  /** A sandbox cannot be widened while it runs. So the guest is saved and ended, and the next starts in the wider one. */
  leaveOutgrown(): Promise<void> | undefined {
    const isDue = () => this.guest && !this.isRunning && this.#options.access?.isOutgrown(this.guest);
    if (!isDue()) return undefined;
    return this.#queue.run(async () => {
      if (!isDue()) return;
      const obstacle = this.#commands > 0 ? "A command is still running." : await this.#saveAll().catch(messageOf);
      if (obstacle) return this.notices.add("kept", [`The access that was granted does not hold yet. ${obstacle}`]);
      await this.retire();
      this.notices.add("kept", [MOVED]);
    });
  }

  close(): Promise<void> {
    this.#closing.abort(new CellhostError("closed", "The session is closed."));
    return this.#queue.run(async () => {
      if (this.#options.named) await this.#saveAll().catch((error) => process.emitWarning(messageOf(error)));
      await this.retire();
      await this.states.checkpoints.close();
      this.#current = { name: "closed" };
    });
  }

  /** Ends the guest and all its processes. The next request starts another from the checkpoint. */
  async retire(): Promise<void> {
    const { guest } = this;
    if (this.#current.name === "closed") return;
    this.#current = { name: "asleep" };
    this.states.rest();
    await guest?.close();
    await this.states.checkpoints.alone(async () => this.output.spills.close());
    this.#options.named?.liveSessions.leave(this);
  }

  get #state(): State {
    const state = this.#current;
    return state.name === "idle" && state.guest.death ? { name: "dead", guest: state.guest } : state;
  }

  #noteDeath(dead: Guest): Guest {
    const death = describeDeath(dead.death ?? { kind: "closed" }, this.#options.limits);
    this.notices.add("kept", [`Between cells, the interpreter ${death}.`]);
    if (dead.hasStirred) this.notices.add("kept", ["Anything that background work did after the last cell is lost."]);
    return dead;
  }

  /** `exact` is the state to report if nothing was lost. */
  async #recover(dead: Guest, exact: "kept" | "rolledBack"): Promise<void> {
    const { states, notices } = this;
    const { rollback } = this.#options;
    const { standby } = dead;
    if (rollback && standby && !standby.unsafe && (await dead.promote())) {
      const lost = states.journal.rewind(standby.step);
      if (lost.length === 0) return notices.add(exact, [ROLLED_BACK, ...dead.takeoverNotices]);
      states.present = standby.step;
      return notices.add("restored", [...lost, ...dead.takeoverNotices]);
    }

    const unsafe = standby?.unsafe ?? dead.noStandby;
    if (rollback && unsafe) notices.add("kept", [`An exact rollback was not possible, because ${unsafe}.`]);
    // If this last save fails, the restore says what is missing.
    if (states.recoverable) await states.checkpoints.take(dead, states.present).catch(() => {});
    else states.checkpoints.restart(undefined);
    const hadNothing = states.present === 0;
    await this.wake(dead);
    if (hadNothing) notices.add(states.recoverable ? "restored" : "lost", ["The session was started afresh."]);
  }

  /** Starts a guest from the newest checkpoint that restores. */
  async wake(replacing?: Guest): Promise<Guest> {
    const { checkpoints, journal } = this.states;
    const candidates = checkpoints.candidates();
    journal.begin(candidates[0]?.step ?? 0);
    const { guest, checkpoint, notices } = await this.start(candidates, replacing);
    const present = checkpoint?.step ?? 0;
    this.states.present = present;
    checkpoints.restart(checkpoint);
    const lacking = [...notices.missing, ...journal.untold, ...journal.rewind(present)];
    // A `set` or a close may come before any cell, and the next checkpoint does not know what this one lacked.
    journal.setUntold([...notices.faults, ...lacking]);
    const restored = `The variables were restored from the checkpoint after ${journal.describe(present)}.`;
    if (checkpoint) this.notices.add("restored", [...notices.faults, restored, ...lacking]);
    else if (notices.faults.length + lacking.length > 0)
      this.notices.add("lost", [...notices.faults, "All variables are lost.", ...lacking]);
    return guest;
  }

  /** Gives a new interpreter the first of `candidates` that restores. `replacing` leaves it its jobs and standbys. */
  async start(candidates: Stored[], replacing: Guest | undefined, setsAside = true): ReturnType<typeof restoreFirst> {
    const { language, limits, checkpoints: timing, named } = this.#options;
    const { checkpoints, recoverable } = this.states;
    const standby = recoverable && languageOf(language).keepsStandby();
    const { signal } = this.#closing;
    let last = replacing;
    const launch = async (home?: string) => {
      const spec = { language, standby, seed: this.seed || undefined, home, replacing: last, signal };
      const { guest, warnings } = await this.#options.launch(spec);
      last = guest;
      this.launches++;
      guest.keepStandbys(this.states.standbySteps());
      this.seed = guest.hello.seed;
      this.notices.add("kept", warnings);
      return guest;
    };
    this.#current = { name: "waking" };
    try {
      const how = { ...timing, checkpoints, launch, limits, signal, named: setsAside && named !== undefined };
      const started = await checkpoints.alone(() => restoreFirst(candidates, how));
      started.guest.onOutput = this.output.add;
      this.#current = { name: "idle", guest: started.guest };
      return started;
    } catch (error) {
      await last?.close();
      await this.retire();
      throw error;
    }
  }

  /** Before the guest ends. A dead one is not replaced: its standby, if it has one, can still save. */
  async #saveAll(): Promise<void> {
    const state = this.#state;
    if (!("guest" in state)) return;
    if (state.name === "dead") this.#noteDeath(state.guest);
    await this.states.catchUp(state.guest);
    await this.states.save(state.guest);
    await this.states.checkpoints.takeFiles(state.guest);
    await this.states.saveEarlier(state.guest);
  }

  #rest(): void {
    const { named, limits } = this.#options;
    clearTimeout(this.#idleTimer);
    this.update();
    if (!named || !this.guest || !limits.idleMs) return;
    this.#idleTimer = setTimeout(
      () => this.activity === "idle" && !this.isRunning && void this.sleep(),
      limits.idleMs,
    ).unref();
  }
}
