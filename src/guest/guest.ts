import { randomUUID } from "node:crypto";
import type { Output } from "../core/cell.ts";
import type { Json, JsonObject } from "../core/json.ts";
import { Queue } from "../core/queue.ts";
import { carried } from "../files/large-value.ts";
import { languageOf } from "../languages/index.ts";
import type { InterpreterId } from "../process/proc.ts";
import type { Supervisor } from "../process/supervisor.ts";
import { twoTurns } from "../process/turns.ts";
import type { Interpreter } from "../sandbox/installation.ts";
import type { Confinement, Sandbox } from "../sandbox/sandbox.ts";
import { type GuestReply, replyOf, warningsOf } from "./channel.ts";
import type { Death } from "./death.ts";
import type { Hello, Query, Reply, Request, Save } from "./frames.ts";
import { type GuestProcess, lineOf } from "./guest-process.ts";
import { type Standby, Standbys } from "./standbys.ts";

export type { GuestReply, Standby };

export interface Listeners {
  started?(): void;
  call?(frame: JsonObject): void;
  values?(values: Json | undefined): void;
  /** The interpreter is killed if it has not answered by then. */
  timeoutMs?: number;
  /** Kills the interpreter. */
  signal?: AbortSignal;
}

interface Pending extends Listeners {
  id: number;
  sentAt: number;
  /** Set once the request is taken up: the newest pid before it, or 0 if the guest cannot tell. */
  lastPid?: number;
  resolve(reply: GuestReply): void;
}

/** The sandbox that a guest was started in, and what it got there. */
export interface Confined extends Pick<Confinement, "python" | "grants"> {
  sandbox: Sandbox;
  workspace: string;
  interpreter: Interpreter;
}

const NUDGE_MS = 2000;
const UNRESPONSIVE_MS = 5000;
const WATCH_MS = { first: 25, again: 250 };
const START_MS = 120_000;
const NO_CELL = {
  kind: "failed",
  code: "failed",
  message: "Tools can be called only while a cell is running.",
} as const;

/** The host's end of docs/protocol.md: one supervised interpreter, and those that succeed it. */
export class Guest {
  readonly hello: Hello;
  readonly confined: Confined;
  onOutput: (output: Output) => void = ({ text }) => {
    this.diagnostics = (this.diagnostics + text).slice(-2000);
  };
  /** The end of what was printed before anybody listened, which is where a failed start explains itself. */
  diagnostics = "";
  death?: Death;
  /** What the last standby to take over could not bring back. */
  takeoverNotices: string[] = [];
  /** The steps that the living interpreter can go back to by itself, and the last that it was asked to hold. */
  snapshots: { steps: number[]; asked?: number } = { steps: [] };
  /** Set when the interpreter says that work between steps may change its state after that was last taken. */
  hasStirred = false;

  readonly #process: GuestProcess;
  readonly #standbys: Standbys;
  readonly #queue = new Queue();
  #pid = 0;
  #ids = 0;
  #pending?: Pending;
  #dead: Promise<void> = Promise.resolve();
  /** The guest has yet to say what its standby is. */
  #standbyDue?: Latch;
  /** The interpreter before this one has yet to let go of its locks and ports. */
  #leaving?: Latch & { pid: number };

  constructor(process: GuestProcess, hello: Hello, confined: Confined) {
    this.hello = hello;
    this.confined = confined;
    this.#process = process;
    this.#standbys = new Standbys(process, hello.memoryMb);
    process.events = {
      started: (pid) => {
        this.#pid = pid;
      },
      ended: (pid, exit) => {
        this.#standbys.lose(pid, "its standby process was killed");
        if (pid === this.#leaving?.pid) this.#leaving = this.#leaving.open();
        if (pid === this.#pid) void this.#die(exit);
      },
      frame: (frame) => this.#receive(frame),
      sideFrame: (frame) => this.#standbys.receive(frame),
      output: (output) => this.onOutput(output),
      fault: (death) => void this.kill(death),
    };
    void process.supervisor.closed.then((exit) => {
      for (const pid of this.#standbys.pids) this.#standbys.lose(pid, "its supervisor ended");
      this.#leaving = this.#leaving?.open();
      return this.#die(exit).then(() => this.#standbys.sweep());
    });
  }

  get supervisor(): Supervisor {
    return this.#process.supervisor;
  }

  get interpreter(): InterpreterId {
    return { root: this.#process.supervisor.child.pid ?? 0, pid: this.#pid };
  }

  /** The copy of the present state. */
  get standby(): Standby | undefined {
    return this.#standbys.newest;
  }

  /** Why there is no `standby`, in a guest that would keep one. */
  get noStandby(): string | undefined {
    return this.#standbys.whyNone;
  }

  /** Oldest first. */
  get standbys(): readonly Standby[] {
    return this.#standbys.list;
  }

  /** The standbys of these steps stay after later steps, as far as their number and memory allow. */
  keepStandbys(steps: number[]): void {
    this.#standbys.keep(steps);
  }

  /** Greets the first interpreter. Gives its warnings, and leaves `death` set if it did not get ready. */
  start(signal?: AbortSignal): Promise<string[]> {
    return this.#queue.run(() => this.#greet(Promise.resolve(), signal));
  }

  /** Like `start`, for a fresh interpreter in place of this one. Standbys and earlier cells' processes live on. */
  async restart(signal?: AbortSignal): Promise<string[]> {
    await this.kill({ kind: "closed" });
    return this.#queue.run(() => {
      if (!this.#process.supervisor.isOpen) return [];
      const token = randomUUID();
      this.#pid = 0;
      this.death = undefined;
      this.#process.fence(token);
      return this.#greet(this.#process.supervisor.command(`restart ${token}`), signal);
    });
  }

  /** Requests go one at a time, in order. An interpreter that does not take one up is killed. */
  request(frame: Request, listeners: Listeners = {}): Promise<GuestReply> {
    return this.#queue.run(async () => {
      if (this.#standbyDue || this.#leaving) await this.settled();
      if (!this.#process.supervisor.hasProc) await this.#process.supervisor.command("mark");
      if (this.death) return this.#dead.then(() => ({ kind: "died", death: this.death as Death }));
      const id = ++this.#ids;
      const line = lineOf({ ...this.#lighten(frame), id });
      if ("step" in frame) {
        this.hasStirred = false;
        this.#expectStandby();
      }

      // The side channel goes first, since a Node guest may only be busy with a timer.
      let watchdog = setTimeout(
        () => {
          this.#tellWatchdog("nudge");
          watchdog = setTimeout(() => void this.kill({ kind: "unresponsive" }), UNRESPONSIVE_MS - NUDGE_MS);
        },
        NUDGE_MS + line.length / 10_000,
      );
      const started = () => {
        clearTimeout(watchdog);
        listeners.started?.();
      };
      const reply = this.#await({ ...listeners, started }, id);
      this.#process.send(line);
      return reply.finally(() => clearTimeout(watchdog));
    });
  }

  /** Says whether an idle guest's state may have changed since it was last taken. If so, its standby is a new one. */
  async renew(step: number, timeoutMs: number): Promise<boolean> {
    await this.settled();
    await twoTurns(); // A guest says that it stirs before the work has any effect, but that frame may be unread.
    if (!this.hasStirred || this.death) return false;
    const reply = await this.request({ t: "renew", step }, { timeoutMs });
    const hasChanged = reply.kind === "done" && reply.value === true;
    if (!hasChanged) this.#standbyDue = this.#standbyDue?.open();
    await this.settled();
    return hasChanged;
  }

  reply(id: Json | undefined, outcome: Reply["outcome"]): void {
    if (!this.death) this.#process.send({ t: "reply", id: Number(id), outcome });
  }

  /** Stops reading frames, so that a guest which makes calls faster than they end has to wait. */
  throttle(on: boolean): void {
    this.#process.throttle(on);
  }

  /** Resolves once the guest has said what its standby is after the last step, or has died. */
  async settled(): Promise<void> {
    if (!this.#standbyDue && !this.#leaving) return;
    const watchdog = setTimeout(() => {
      if (this.#standbyDue) void this.kill({ kind: "unresponsive" });
      this.#leaving = this.#leaving?.open();
    }, 2 * UNRESPONSIVE_MS);
    await this.#standbyDue?.opened;
    await this.#leaving?.opened;
    clearTimeout(watchdog);
  }

  /** Asks the standby of `step`, or the newest. That works while a cell runs, and after the guest has died. */
  async askStandby(frame: Save | Query, timeoutMs: number, step?: number, signal?: AbortSignal): Promise<GuestReply> {
    if (this.#standbys.isComing) await this.settled();
    return this.#standbys.ask(frame, timeoutMs, step, signal);
  }

  /** Interrupts the running cell, and the processes that it started. */
  async interrupt(): Promise<void> {
    this.#tellWatchdog("interrupt");
    await this.#commandForCell("interrupt");
  }

  /** Ends the interpreter and what its running cell started. Standbys and earlier cells' processes live on. */
  kill(death: Death): Promise<void> {
    return this.#die(death, true);
  }

  /** Puts the standby in the place of the dead guest, and says whether that worked. */
  async promote(): Promise<boolean> {
    await this.#dead;
    const { standby } = this;
    if (standby && (await this.switchTo(standby.step, standby.step))) await this.settled();
    return !this.death;
  }

  /**
   * The guest, live or dead, gives way to the standby of `from`, whose state is now also called `step`. If that fails
   * and `death` is not set, nothing has changed.
   */
  switchTo(from: number, step: number): Promise<boolean> {
    return this.#queue.run(async () => {
      await this.settled();
      if (this.#standbys.at(from)?.unsafe) return false;
      const token = randomUUID();
      const standby = await this.#standbys.wake({ t: "promote", token }, from, step);
      if (this.death) await this.#dead;
      if (!standby || !this.#standbys.at(from) || !this.#process.supervisor.isOpen) return false;

      if (!this.death) this.#leaving = { ...latch(), pid: this.#pid };
      this.#pid = standby.pid;
      this.snapshots = { steps: [] };
      this.death = undefined;
      this.#standbys.promoted(standby, step);
      this.#expectStandby();
      const ready = this.#await({ timeoutMs: 6 * UNRESPONSIVE_MS }, 0);
      await this.#process.supervisor.command(`promote ${standby.pid}`);
      this.#process.fence(token);
      this.takeoverNotices = warningsOf(await ready);
      return !this.death;
    });
  }

  /** Ends every process, and with them every wait. */
  async close(): Promise<void> {
    void this.#process.supervisor.close();
    await Promise.all([this.#die({ kind: "closed" }), this.#process.closed]);
  }

  async #greet(started: Promise<unknown>, signal?: AbortSignal): Promise<string[]> {
    if (this.death) return [];
    this.#expectStandby();
    const ready = this.#await({ timeoutMs: START_MS, signal }, 0);
    await started;
    this.#process.send({ t: "hello", nonce: this.#process.nonce, ...this.hello });
    const warnings = warningsOf(await ready);
    await this.settled();
    return warnings;
  }

  #await(listeners: Listeners, id: number): Promise<GuestReply> {
    const { timeoutMs, signal } = listeners;
    const timer = timeoutMs && setTimeout(() => void this.kill({ kind: "overdue" }), timeoutMs);
    const abort = () => void this.kill({ kind: "closed" });
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) queueMicrotask(abort);
    // An idle supervisor checks the limits only once a second, and a quick request need not disturb it.
    let isWatched = false;
    const watch = () => {
      isWatched = true;
      void this.#commandForCell("watch");
      watching = setTimeout(watch, WATCH_MS.again);
    };
    let watching = setTimeout(watch, id === 0 ? WATCH_MS.again : WATCH_MS.first);
    return new Promise((resolve) => {
      const finish = (reply: GuestReply) => {
        clearTimeout(timer);
        clearTimeout(watching);
        signal?.removeEventListener("abort", abort);
        this.#pending = undefined;
        if (isWatched) void this.#commandForCell("watch");
        // Only a cell, or an ending, must have all its output by now.
        if (listeners.call || reply.kind !== "done" || id === 0) this.#process.drain();
        resolve(reply);
      };
      this.#pending = { ...listeners, id, sentAt: performance.now(), resolve: finish };
    });
  }

  #receive(frame: JsonObject): void {
    const pending = this.#pending;
    if (frame.t === "call" && pending?.call) pending.call(frame);
    else if (frame.t === "call") this.reply(frame.id, NO_CELL);
    else if (frame.t === "values") pending?.values?.(frame.values);
    else if (frame.t === "stirred") this.hasStirred = true;
    else if (frame.t === "standby") {
      this.#standbys.announce(frame);
      if (!this.death) this.#standbyDue = this.#standbyDue?.open();
    } else if (frame.t === "limit") void this.kill({ kind: "memory" });
    else if (frame.t === "ready" && pending?.id === 0) pending.resolve({ kind: "done", value: frame.warnings ?? [] });
    else if (!pending || frame.id !== pending.id) return;
    else if (frame.t === "done") pending.resolve(replyOf(frame));
    else if (frame.t === "started") {
      pending.lastPid = Number.isSafeInteger(frame.lastPid) ? Number(frame.lastPid) : 0;
      pending.started?.();
    }
  }

  /** A command that tells the supervisor when the running request began, if there is one. */
  #commandForCell(verb: "watch" | "interrupt" | "kill"): Promise<unknown> {
    const { lastPid, sentAt = 0 } = this.#pending ?? {};
    const since = lastPid === undefined ? "" : ` ${Math.ceil(performance.now() - sentAt)} ${lastPid}`;
    return this.#process.supervisor.command(verb + since);
  }

  #lighten(frame: Request): Request {
    if (frame.t !== "set" || frame.value === undefined) return frame;
    const { value, ...rest } = frame;
    return { ...rest, ...carried(value, this.hello.spool) };
  }

  #tellWatchdog(t: "interrupt" | "nudge"): void {
    const id = this.#pending?.id;
    if (id && languageOf(this.hello.language).hasWatchdog) this.#process.sendOnSideChannel({ t, id });
  }

  #expectStandby(): void {
    if (this.hello.standby) this.#standbyDue ??= latch();
  }

  /** After a crash the cell's children are left as they are. */
  #die(death: Death, kill = false): Promise<void> {
    if (this.death) return this.#dead;
    this.death = death;
    this.snapshots = { steps: [] };
    this.throttle(false);
    this.#dead = (async () => {
      if (kill) await this.#commandForCell("kill");
      // The supervisor's word can overtake the guest's last frames, and two turns of the event loop bring those in.
      await twoTurns();
      await this.#standbys.sweep();
      this.#pending?.resolve({ kind: "died", death });
      this.#standbyDue = this.#standbyDue?.open();
    })();
    return this.#dead;
  }
}

interface Latch {
  opened: Promise<void>;
  open(): undefined;
}

function latch(): Latch {
  let resolve = () => {};
  const opened = new Promise<void>((done) => {
    resolve = done;
  });
  return { opened, open: () => void resolve() };
}
