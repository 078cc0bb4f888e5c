import { totalmem } from "node:os";
import type { JsonObject } from "../core/json.ts";
import { Queue } from "../core/queue.ts";
import { type GuestReply, replyOf } from "./channel.ts";
import type { Query, Save, StandbyRequest } from "./frames.ts";
import type { GuestProcess } from "./guest-process.ts";

/** A copy of a Python guest after `step`. `unsafe` says why it may save but not take over. */
export interface Standby {
  pid: number;
  step: number;
  unsafe?: string;
}

const MAX_STANDBYS = 21;
/** The pid of a standby that has taken over, until it has made a copy of itself. */
const COMING = 0;
/** Ending standbys and weighing them wait this long, so that a burst of cells pays for each once. */
const DELAY_MS = { end: 10, weigh: 250 };
const WAKE_MS = 10_000;
const GONE: GuestReply = { kind: "died", death: { kind: "closed" } };

/** A guest's sleeping copies: which there are, which stay, and talking to them. One copy can stand for several steps. */
export class Standbys {
  /** Oldest first. */
  list: readonly Standby[] = [];
  /** The copy of the present state. */
  newest?: Standby;
  /** Why there is no `newest`. */
  whyNone?: string;

  readonly #process: GuestProcess;
  readonly #maxBytes: number;
  /** They share one channel, so only one is woken at a time. */
  readonly #turns = new Queue();
  readonly #saves = new Map<number, (reply: GuestReply) => void>();
  #waking?: { id: number; pid: number; resolve(awake: boolean): void };
  #ids = 0;
  /** The copy made last, which stays even if it is too unreliable to be `newest`. */
  #latestPid?: number;
  #kept: number[] = [];
  #ending: number[] = [];
  #weighing?: NodeJS.Timeout;

  constructor(process: GuestProcess, memoryMb: number) {
    this.#process = process;
    this.#maxBytes = Math.min(memoryMb * 2 ** 20 || Number.POSITIVE_INFINITY, totalmem() / 4);
  }

  get pids(): number[] {
    return [...new Set(this.list.map(({ pid }) => pid))];
  }

  get isComing(): boolean {
    return this.list.some(({ pid }) => pid === COMING);
  }

  at(step: number): Standby | undefined {
    return this.list.find((standby) => standby.step === step);
  }

  keep(steps: number[]): void {
    this.#kept = [...steps];
    this.#prune();
  }

  /** Takes in a `standby` frame. */
  announce({ pid, step, unsafe, unreliable }: JsonObject): void {
    const reason = typeof unsafe === "string" ? unsafe.slice(0, 200) : undefined;
    const inherited = this.list.filter((each) => each.pid === COMING && each.step !== step).map((each) => each.step);
    const tookOver = this.isComing;
    const isCopy = typeof pid === "number" && Number.isInteger(pid) && pid > 0 && typeof step === "number";
    const fresh = isCopy ? [...inherited, step].map((each) => ({ pid, step: each, unsafe: reason })) : [];
    this.#setList([...this.list.filter((each) => each.pid !== COMING && each.step !== step), ...fresh]);
    this.newest = unreliable ? undefined : fresh.at(-1);
    this.whyNone = this.newest ? undefined : reason;
    this.#latestPid = fresh[0]?.pid;
    if (!tookOver) this.#prune();
  }

  /** Notes that this copy has become the guest, whose state is also called `step`. */
  promoted({ pid }: Standby, step: number): void {
    const others = this.list.filter((each) => each.step !== step);
    this.newest = { pid: COMING, step };
    this.#latestPid = COMING;
    this.list = [...others.map((each) => (each.pid === pid ? { ...each, pid: COMING } : each)), this.newest];
  }

  lose(pid: number, reason: string): void {
    if (this.#waking?.pid === pid) this.#waking.resolve(false);
    this.list = this.list.filter((each) => each.pid !== pid);
    if (this.newest?.pid !== pid) return;
    this.newest = undefined;
    this.whyNone = reason;
  }

  /** After the guest's death: ends the writers, and any copy that it did not live to announce. */
  async sweep(): Promise<void> {
    this.lose(COMING, "its standby process could not take over");
    await this.#process.supervisor.command(`end-others ${this.pids.join(" ")}`);
    for (const resolve of this.#saves.values()) resolve(GONE);
  }

  /** Has a copy answer in a child of its own: the copy of `step`, or the newest. */
  ask(frame: Save | Query, timeoutMs: number, step?: number, signal?: AbortSignal): Promise<GuestReply> {
    const id = ++this.#ids;
    return new Promise<GuestReply>((resolve) => {
      const finish = (reply: GuestReply) => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
        this.#saves.delete(id);
        resolve(reply);
      };
      const abort = () => finish(GONE);
      const timer = setTimeout(finish, timeoutMs, {
        kind: "refused",
        reason: `it took more than ${timeoutMs / 1000} s`,
      });
      signal?.addEventListener("abort", abort);
      this.#saves.set(id, finish);
      if (signal?.aborted) return abort();
      void this.wake({ ...frame, timeoutMs }, step, step, id).then((standby) => standby || finish(GONE));
    });
  }

  /** Hands a request to the copy of `from`, or the newest. Gives that copy, if it is there and has read it. */
  wake(request: StandbyRequest, from?: number, step?: number, id = ++this.#ids): Promise<Standby | undefined> {
    return this.#turns.run(async () => {
      const standby = from === undefined ? this.newest : this.at(from);
      if (!standby || standby.pid === COMING) return undefined;
      const { pid } = standby;
      let timer: NodeJS.Timeout | undefined;
      const awake = await new Promise<boolean>((resolve) => {
        this.#waking = { id, pid, resolve };
        timer = setTimeout(resolve, WAKE_MS, false);
        this.#process.sendOnSideChannel({ ...request, id, to: pid, step: step ?? standby.step });
        void this.#process.supervisor.command(`wake ${pid}`).then((answer) => answer === "yes" || resolve(false));
      });
      clearTimeout(timer);
      this.#waking = undefined;
      if (awake) return standby;
      this.lose(pid, "its standby process was killed");
      await this.#process.supervisor.command(`end ${pid}`);
      return undefined;
    });
  }

  receive(frame: JsonObject): void {
    if (frame.t === "started" && frame.id === this.#waking?.id) this.#waking?.resolve(true);
    else if (frame.t === "done") this.#saves.get(Number(frame.id))?.(replyOf(frame));
  }

  #prune(): void {
    const wanted = this.list.filter(({ pid, step }) => pid === this.#latestPid || this.#kept.includes(step));
    const surplus = wanted.length > MAX_STANDBYS ? this.#leastWantedFirst(wanted).slice(0, 1 - MAX_STANDBYS) : [];
    const kept = wanted.filter(({ pid }) => !surplus.includes(pid));
    if (kept.length < this.list.length) this.#setList(kept);
    if (kept.length > 1) this.#weighSoon(DELAY_MS.weigh);
  }

  /** All but the copy made last. One that stands for several steps is wanted as much as the most wanted of them. */
  #leastWantedFirst(list: readonly Standby[]): number[] {
    const ranked = list.toSorted((a, b) => this.#kept.lastIndexOf(b.step) - this.#kept.lastIndexOf(a.step));
    return [...new Set(ranked.map(({ pid }) => pid))].filter((pid) => pid !== this.#latestPid).reverse();
  }

  #weighSoon(delayMs: number): void {
    this.#weighing ??= setTimeout(() => void this.#weigh(), delayMs).unref();
  }

  #setList(list: Standby[]): void {
    const dropped = new Set<number>();
    for (const { pid } of this.list) if (pid !== COMING) dropped.add(pid);
    for (const { pid } of list) dropped.delete(pid);
    this.list = list.sort((a, b) => a.step - b.step);
    if (dropped.size === 0 || this.#ending.push(...dropped) > dropped.size) return;
    const end = () => this.#process.supervisor.command(`end ${this.#ending.splice(0).join(" ")}`);
    setTimeout(() => void this.#turns.run(end), DELAY_MS.end).unref();
  }

  /** Drops the least wanted copies until the memory that the guest does not share with them is within the bound. */
  async #weigh(): Promise<void> {
    const { list } = this;
    const pids = this.pids.filter((pid) => pid !== COMING);
    // The last cell must stay undoable. Its copy was there while it ran, so sparing that raises no peak.
    const spared = [COMING, this.at(Math.max(...this.#kept))?.pid];
    const oldest = this.#leastWantedFirst(list).find((pid) => !spared.includes(pid));
    const isHeavy = oldest !== undefined && (await this.#process.supervisor.outweighs(this.#maxBytes, pids));
    if (isHeavy) this.#setList(this.list.filter(({ pid }) => pid !== oldest));
    this.#weighing = undefined;
    if (this.list !== list) this.#weighSoon(isHeavy ? 2 * DELAY_MS.end : DELAY_MS.weigh);
  }
}
