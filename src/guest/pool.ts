import { setMaxListeners } from "node:events";
import type { GuestSpec, Launch } from "./launcher.ts";

/** Starting a guest holds up the host, so the refill waits until the session that took one has had its first result. */
const REFILL_DELAY_MS = 25;

/** Guests started ahead of need. Each is handed out once. */
export class Pool {
  readonly #start: Launch;
  readonly #spec: GuestSpec;
  readonly #size: number;
  readonly #guests: ReturnType<Launch>[] = [];
  #refill?: NodeJS.Timeout;
  readonly #closing = new AbortController();

  constructor(start: Launch, spec: GuestSpec, size: number) {
    this.#start = start;
    this.#spec = spec;
    this.#size = size;
    setMaxListeners(0, this.#closing.signal);
  }

  async fill(): Promise<void> {
    const { signal } = this.#closing;
    while (!signal.aborted && this.#guests.length < this.#size)
      this.#guests.push(this.#start({ ...this.#spec, signal }));
    await Promise.all(this.#guests);
  }

  readonly launch: Launch = async (spec) => {
    const { language, standby } = this.#spec;
    const fits = spec.language === language && spec.standby === standby && spec.seed === undefined && !spec.home;
    const waiting = fits && !spec.replacing ? this.#guests.shift() : undefined;
    if (!waiting) return this.#start(spec);

    this.#refill ??= setTimeout(() => {
      this.#refill = undefined;
      this.fill().catch(() => {}); // Whoever is handed the failure tries again, and sees it then.
    }, REFILL_DELAY_MS);
    // One that is still starting goes back to the pool if its taker gives up.
    const launched = await new Promise<Awaited<typeof waiting> | undefined>((resolve, reject) => {
      const { signal } = spec;
      const giveUp = () => {
        this.#guests.unshift(waiting);
        reject(signal?.reason);
      };
      if (signal?.aborted) return giveUp();
      signal?.addEventListener("abort", giveUp);
      void waiting
        .catch(() => undefined)
        .then((result) => {
          signal?.removeEventListener("abort", giveUp);
          resolve(result);
        });
    });
    if (launched && !launched.guest.death) return launched;
    await launched?.guest.close();
    return this.#start(spec);
  };

  async close(): Promise<void> {
    this.#closing.abort();
    clearTimeout(this.#refill);
    await Promise.allSettled(this.#guests.splice(0).map(async (launched) => (await launched).guest.close()));
  }
}
