import type { InterpreterId } from "../../process/proc.ts";
import { type Usage, usageOf } from "./usage.ts";

/** A cell that polls wakes now and then, uses less than this share of a processor, and writes nothing. */
const POLLING = { wakes: 2, share: 0.25 };

/** Tells when a cell that runs again is waiting for something that it did not have to wait for the first time. */
export class Stall {
  readonly #firstMs: number;
  #last?: Usage & { atMs: number };
  #wakes = 0;

  /** `firstMs` is how long the earlier attempt ran, calls aside. */
  constructor(firstMs: number) {
    this.#firstMs = firstMs;
  }

  /** Ask a few times a second. A cell that only computes or waits for the network gets far longer than one that polls. */
  isStalled(busyMs: number, interpreter: InterpreterId | undefined): boolean {
    if (busyMs < 1.1 * this.#firstMs + 1000) return false;
    const [last, usage] = [this.#last, interpreter && usageOf(interpreter)];
    this.#last = usage && { ...usage, atMs: busyMs };
    const share = usage && last ? (usage.ran - last.ran) / 1e6 / (busyMs - last.atMs) : 0;
    if (share > POLLING.share || usage?.wrote !== last?.wrote) this.#wakes = 0;
    else if (share > 0) this.#wakes++;
    return this.#wakes >= POLLING.wakes || (share <= POLLING.share && busyMs > 3 * this.#firstMs + 30_000);
  }
}
