import { isDeepStrictEqual } from "node:util";
import { CellhostError, messageOf } from "../core/errors.ts";
import { isObject, type Json } from "../core/json.ts";
import type { PendingNotices } from "../core/pending-notices.ts";
import { Queue } from "../core/queue.ts";
import { makeScratch, removeScratch } from "../files/scratch.ts";
import { records } from "../guest/channel.ts";
import type { Guest } from "../guest/guest.ts";
import { packOwnFiles, withOwnFiles } from "./own-files.ts";
import { isDigest } from "./parts.ts";
import type { Wanted } from "./states.ts";
import { type Checkpoint, CheckpointStore, type Stored } from "./store.ts";

export interface CheckpointsOptions {
  /** A named session's. Without one, checkpoints go to a folder in `scratch` and end with the host. */
  folder?: string;
  scratch: string;
  timeoutMs: number;
  /** The room for earlier states. */
  maxEarlierBytes: number;
  /** Copies a checkpoint elsewhere. It counts as saved only once this resolves. */
  replicate?(checkpoint: Checkpoint): Promise<void>;
}

/** A request for snapshots. One that goes with a save spares a small cell a round trip. */
export interface Hold {
  steps: number[];
  answered(held: Json): void;
}

/** A save within the guest that is no slower than this happens after every cell. */
const CHEAP_MS = 25;
/** A save is followed by a rest of its own length. One within the guest holds up cells, and may rest for longer. */
const GUEST_REST = { times: 3, upToMs: 1000 };

/** One session's checkpoints: the latest, and the earlier ones that an undo may want. One save runs at a time. */
export class Checkpoints {
  /** Its parts are in the store. Its manifest is there once `commit` has run, and only for a named session. */
  latest?: Checkpoint;
  /** The step of the latest checkpoint that would outlive the host. */
  committed = 0;
  cheap = true;
  restUntil = 0;
  readonly #options: CheckpointsOptions;
  readonly #notices: PendingNotices;
  readonly #queue = new Queue();
  readonly #told = new Set<string>();
  /** The steps whose checkpoints may lack what was done between that step and the next, each with a token. */
  readonly #outdated = new Map<number, symbol>();
  #failing = false;
  #isAmended = false;
  #store?: CheckpointStore;
  #wanted?: Wanted;
  #earlier = new Map<number, Checkpoint>();

  constructor(options: CheckpointsOptions, notices: PendingNotices) {
    this.#options = options;
    this.#notices = notices;
    for (const { step, checkpoint } of options.folder ? this.store.list("earlier") : []) {
      if (checkpoint) this.#earlier.set(step, checkpoint);
    }
  }

  get store(): CheckpointStore {
    const { folder, scratch } = this.#options;
    this.#store ??= new CheckpointStore(folder ?? makeScratch(scratch), folder !== undefined);
    return this.#store;
  }

  get step(): number {
    return this.latest?.step ?? 0;
  }

  get uncommitted(): boolean {
    return this.#options.folder !== undefined && (this.step > this.committed || this.#isAmended);
  }

  /** What a new guest can start from, best first. */
  candidates(): Stored[] {
    const stored = this.#store?.list() ?? [];
    const { latest, step } = this;
    if (!latest || (step === stored[0]?.step && !this.#isAmended)) return stored;
    return [{ step, checkpoint: latest }, ...stored.filter((each) => each.step !== step)];
  }

  /** Goes on from this checkpoint, or from nothing. */
  restart(checkpoint: Checkpoint | undefined): void {
    this.committed = checkpoint && this.#store?.has(checkpoint.step) ? checkpoint.step : 0;
    this.#isAmended &&= checkpoint?.step === this.step;
    this.#outdated.delete(checkpoint?.step ?? 0);
    this.#setLatest(checkpoint);
  }

  keep(wanted: Wanted): void {
    this.#wanted = wanted;
    for (const step of this.#earlier.keys()) if (!this.#wants(step)) this.#earlier.delete(step);
    for (const step of this.#outdated.keys()) if (!this.at(step) && !this.#wants(step)) this.#outdated.delete(step);
  }

  /** Has this step saved again. A save that is under way does not count, since it began too early. */
  outdate(step: number): void {
    this.#outdated.set(step, Symbol());
  }

  isOutdated(step: number): boolean {
    return this.#outdated.has(step);
  }

  lacks(step: number): boolean {
    return step > 0 && (!this.at(step) || this.isOutdated(step));
  }

  at(step: number): Checkpoint | undefined {
    return step === this.step ? this.latest : this.#earlier.get(step);
  }

  /** Notes that the state after `step` is the one that was saved after `from`. */
  copy(from: number, step: number): Promise<void> {
    return this.#queue.run(() => {
      const checkpoint = this.at(from);
      if (this.isOutdated(from)) this.outdate(step);
      if (checkpoint && step > this.step) this.#setLatest(withOwnFiles({ ...checkpoint, step }, this.latest?.files));
    });
  }

  /** Brings `latest` up to `step`. Without a standby, the guest must be idle. */
  async take(guest: Guest, step: number, hold?: Hold): Promise<void> {
    await this.#queue.run(async () => {
      this.#noticeLoss();
      // A dead guest's copy that may not take over, for want of its threads, can usually still save.
      const unreliable = guest.death && !guest.standby && guest.standbys.some((each) => each.step === step);
      const isDue = this.step < step || this.isOutdated(step);
      if (isDue) await this.#update(guest, step, () => this.#save(guest, unreliable ? step : undefined, hold));
    });
  }

  /** Keeps what `save` gives, as the latest checkpoint or an earlier one, in place of any of the same step. */
  async #update(
    guest: Guest,
    step: number,
    save: () => Promise<Checkpoint | undefined>,
    isEarlier = false,
  ): Promise<void> {
    const token = this.#outdated.get(step);
    const checkpoint = await save();
    if (!checkpoint) return;
    const before = isEarlier || checkpoint.step === this.step ? this.at(checkpoint.step) : undefined;
    if (!before || !isDeepStrictEqual(checkpoint.root, before.root)) {
      if (before) await this.#store?.remove(checkpoint.step, "earlier");
      this.#isAmended ||= checkpoint.step === this.step;
      if (isEarlier) this.#earlier.set(checkpoint.step, checkpoint);
      else this.#setLatest(this.#options.folder ? await this.#withFiles(guest, checkpoint) : checkpoint);
      if (isEarlier || this.latest?.parts.length) await this.#prune();
    }
    if (checkpoint.step === step && this.#outdated.get(step) === token) this.#outdated.delete(step);
  }

  /** Brings the latest checkpoint's files up to date, since jobs and commands write them between steps too. */
  async takeFiles(guest: Guest): Promise<void> {
    await this.#queue.run(async () => {
      const { latest } = this;
      const next = latest && (await this.#withFiles(guest, latest));
      if (!next || isDeepStrictEqual(next.files, latest.files)) return;
      this.latest = next;
      this.#isAmended = true;
    });
    await this.commit();
  }

  async #withFiles(guest: Guest, checkpoint: Checkpoint): Promise<Checkpoint> {
    return withOwnFiles(checkpoint, await packOwnFiles(guest, this.store, this.latest?.files));
  }

  /** Saves the state of an older standby. */
  takeEarlier(guest: Guest, step: number): Promise<void> {
    return this.#queue.run(async () => {
      if (this.lacks(step)) await this.#update(guest, step, () => this.#save(guest, step), step !== this.step);
    });
  }

  /** Makes a named session's `latest` outlive the host. */
  commit(): Promise<void> {
    return this.#queue.run(async () => {
      const { latest } = this;
      if (!latest || !this.uncommitted) return;
      await this.store.commit(latest);
      await this.#options.replicate?.(latest);
      this.committed = latest.step;
      [this.#failing, this.#isAmended] = [false, false];
      await this.#prune();

      const unsaved = latest.skipped.filter(({ name }) => !this.#told.has(name));
      for (const { name } of unsaved) this.#told.add(name);
      if (unsaved.length === 0) return;
      const notice = `These variables work now, but cannot be saved and would not survive a restart: ${listLost(unsaved)}.`;
      this.#notices.add("kept", [notice]);
    });
  }

  /** Whether the state after `step` is in the store, which somebody may have deleted. */
  holds(step: number): boolean {
    return step === 0 || (step <= this.committed && this.store.has(this.committed));
  }

  async importFrom(folder: string): Promise<void> {
    const source = new CheckpointStore(folder);
    const [first] = source.list();
    if (!first) return;
    if (!first.checkpoint) throw new CellhostError("checkpoint_failed", `${folder} holds a damaged checkpoint.`);
    await source.copyTo(this.store, first.checkpoint);
  }

  exportTo(folder: string): Promise<void> {
    return this.#queue.run(() => this.latest && this.store.copyTo(new CheckpointStore(folder), this.latest));
  }

  /** Runs `work` with no save under way. */
  alone<T>(work: () => Promise<T>): Promise<T> {
    return this.#queue.run(work);
  }

  async clear(): Promise<void> {
    await this.#store?.clear();
    this.restart(undefined);
    this.#earlier.clear();
  }

  async close(): Promise<void> {
    if (!this.#options.folder && this.#store) await removeScratch(this.#store.folder);
  }

  /** Tells of a failure once, until a save has worked again. */
  readonly report = (error: unknown): void => {
    this.cheap = false;
    if (!this.#failing) this.#notices.add("kept", [this.failure(error).message]);
    this.#failing = true;
  };

  failure(cause: unknown): CellhostError {
    const good = this.#options.folder ? this.committed : this.step;
    const fallback = good ? `The last good checkpoint, from after cell ${good}, is kept.` : "It has no checkpoint yet.";
    const message = `The session could not be saved: ${messageOf(cause).replace(/\.$/, "")}. ${fallback}`;
    return new CellhostError("checkpoint_failed", message, { cause });
  }

  #wants(step: number): boolean | undefined {
    return this.#wanted?.steps.includes(step) || this.#wanted?.marks.includes(step);
  }

  #setLatest(checkpoint: Checkpoint | undefined): void {
    if (this.latest && this.#wants(this.step)) this.#earlier.set(this.step, this.latest);
    if (checkpoint && this.#wants(checkpoint.step)) this.#earlier.set(checkpoint.step, checkpoint);
    this.latest = checkpoint;
  }

  /** If the folder was deleted, the next save starts from nothing. */
  #noticeLoss(): void {
    const manifestGone = this.committed > 0 && !this.store.has(this.committed);
    if (!manifestGone && (!this.latest?.parts[0] || this.store.hasPart(this.latest.parts[0]))) return;
    this.latest = undefined;
    this.committed = 0;
    this.#earlier.clear();
  }

  async #save(guest: Guest, earlier?: number, hold?: Hold): Promise<Checkpoint | undefined> {
    const inGuest = !guest.standby && earlier === undefined;
    if (inGuest && guest.death) return undefined;
    const { timeoutMs } = this.#options;
    const known = new Set(this.latest?.parts);
    const frame = { t: "save" as const, known: [...known], hold: hold?.steps };
    const began = performance.now();
    try {
      const reply = await (inGuest ? guest.request(frame, { timeoutMs }) : guest.askStandby(frame, timeoutMs, earlier));
      if (reply.kind === "died") return undefined;
      if (reply.kind === "refused") throw new Error(reply.reason);
      const {
        step,
        root = null,
        parts,
        skipped,
        held,
      } = isObject(reply.value) ? reply.value : ({} as Record<string, never>);
      if (held) hold?.answered(held);
      if (typeof step !== "number" || !Array.isArray(parts) || !parts.every(isDigest))
        throw new Error("it is malformed");

      const fresh = [...new Set(parts)].filter((digest) => !known.has(digest));
      if (fresh.length > 0) await this.store.absorb(fresh, guest.hello.spool);
      this.cheap = parts.length === 0 || performance.now() - began < CHEAP_MS;
      return {
        step: earlier ?? step,
        root,
        parts,
        skipped: records(skipped, ["name", "reason"], 300),
        savedAt: Date.now(),
      };
    } finally {
      const now = performance.now();
      const longer = inGuest ? Math.min((now - began) * GUEST_REST.times, GUEST_REST.upToMs) : 0;
      this.restUntil = now + Math.max(now - began, longer);
    }
  }

  async #prune(): Promise<void> {
    const newestFirst = [...this.#earlier.values()].sort((a, b) => b.step - a.step);
    // Until a step has begun, it is not known which are marks.
    const marked = newestFirst.filter(({ step }) => this.#wanted?.marks.includes(step) ?? true);
    const inOrder = [...new Set([...marked, ...newestFirst])];
    const inUse = [this.latest, ...marked].flatMap((checkpoint) => checkpoint?.parts ?? []);
    const kept = await this.store.prune(inUse, inOrder, this.#options.maxEarlierBytes);
    for (const { step } of inOrder.slice(kept)) this.#earlier.delete(step);
  }
}

export function listLost(lost: Checkpoint["skipped"]): string {
  const named = lost.slice(0, 20).map(({ name, reason }) => `\`${name}\` (${reason})`);
  const rest = lost.slice(20, 200).map(({ name }) => `\`${name}\``);
  return [...named, ...rest].join(", ") + (lost.length > 200 ? ` and ${lost.length - 200} more` : "");
}
