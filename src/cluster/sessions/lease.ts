import { setTimeout as delay } from "node:timers/promises";
import { CellhostError } from "../../core/errors.ts";
import { Queue } from "../../core/queue.ts";
import type { Bus } from "../wire/bus.ts";
import { holderOf } from "../wire/subjects.ts";
import type { SessionAddress } from "./protocol.ts";
import { type Entry, type Holder, keyOf, objectsOfSession, type SessionStore } from "./session-store.ts";

/** How long a holder whose lease is known to be over has to finish its last save. */
const COURTESY_MS = 300;
const RETRY_MS = 100;

/** The session has gone to another worker. */
export class Fenced extends Error {}

/**
 * The right to write a session's entry. It lasts as long as the holder's link to its caller, so it needs no renewing
 * in JetStream. Each write names the revision before it, so none lands once another worker has claimed the session.
 */
export class Lease {
  readonly key: string;
  /** Whether it was taken over from a worker that the same caller had lost. */
  continues = false;
  entry: Entry;
  readonly #store: SessionStore;
  readonly #holder: Holder;
  readonly #writes = new Queue();
  #revision: number;

  /** Throws if the session is in use. A holder that is silent is waited out. */
  static async claim(store: SessionStore, address: SessionAddress, holder: Holder): Promise<Lease> {
    const key = keyOf(address);
    const over = new Set([holder.link]);
    for (;;) {
      const { entry, revision } = await store.read(key);
      const rival = entry.holder;
      if (rival && !over.has(rival.link)) {
        const patienceMs = rival.link === address.replaces ? COURTESY_MS : rival.leaseMs;
        if (await stillHolds(store.bus, rival, patienceMs)) throw locked(address, rival);
        over.add(rival.link);
        continue;
      }
      const claimed = entry.identity ? { ...entry, holder } : { holder };
      const next = await store.write(key, claimed, revision);
      const continues = rival !== undefined && rival.link === address.replaces;
      if (next !== undefined) return Object.assign(new Lease(store, key, claimed, next), { continues });
    }
  }

  private constructor(store: SessionStore, key: string, entry: Entry & { holder: Holder }, revision: number) {
    this.#store = store;
    this.key = key;
    this.entry = entry;
    this.#holder = entry.holder;
    this.#revision = revision;
  }

  /** Changes the entry, and then removes the objects that it no longer needs. */
  update(change: Entry): Promise<void> {
    return this.#writes.run(() => this.#update(change));
  }

  async #update(change: Entry): Promise<void> {
    const entry = { ...this.entry, ...change };
    let revision = await this.#store.write(this.key, entry, this.#revision);
    while (revision === undefined) {
      // A write of our own may have landed although its answer was lost.
      const stored = await this.#store.read(this.key);
      if (stored.entry.holder?.link !== this.#holder.link) throw new Fenced("the session has gone to another worker");
      revision = await this.#store.write(this.key, entry, stored.revision);
    }
    const needed = new Set(objectsOfSession(entry));
    const spare = objectsOfSession(this.entry).filter((name) => !needed.has(name));
    this.entry = entry;
    this.#revision = revision;
    void this.#store.checkpoints.remove(spare);
  }

  /** Never rejects: the next claimant asks the holder that it finds. */
  async release(last: Entry = {}): Promise<void> {
    await (this.entry.identity ? this.update({ ...last, holder: undefined }) : this.destroy()).catch(() => {});
  }

  async destroy(): Promise<void> {
    const { keys } = this.entry;
    const names = keys ? (await this.#store.checkpoints.list()).map(({ name }) => name) : [];
    const objects = [...objectsOfSession(this.entry), ...names.filter((name) => keys && name.startsWith(keys))];
    this.entry = { holder: this.#holder };
    await this.update({}); // Only the holder may go on.
    await this.#store.erase(this.key, this.#revision);
    await this.#store.checkpoints.remove(objects);
  }
}

/** False if the worker says no, or says nothing for `patienceMs`. */
export async function stillHolds(bus: Bus, { worker, link }: Holder, patienceMs: number): Promise<boolean> {
  const deadline = performance.now() + patienceMs;
  for (let timeout = patienceMs; timeout >= 1 && !bus.nc.isClosed(); timeout = deadline - performance.now()) {
    // A worker that NATS does not know of may be dead, or only cut off and still within its lease.
    const answer = await bus.nc.request(holderOf(worker), link, { timeout }).catch(() => delay(RETRY_MS));
    if (answer) return answer.string() === "held";
  }
  return false;
}

function locked({ name }: SessionAddress, { worker }: Holder): CellhostError {
  return new CellhostError(
    "session_locked",
    `The session "${name}" is already open, on the worker ${worker}. Close it where it was opened, or use another name.`,
  );
}
