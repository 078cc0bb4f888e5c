import type { InterpreterId } from "../../process/proc.ts";
import { isIdle, type Usage, usageOf } from "./usage.ts";

/** A cell polls if it has woken this often, and stayed idle and written nothing. */
const WAKES = 2;

/** Tells when a cell that runs again is waiting for something that it did not have to wait for the first time. */
export class Stall {
  readonly #firstMs: number;
  #last?: Usage;
  #wakes = 0;

  /** `firstMs` is how long the earlier attempt ran, calls aside. */
  constructor(firstMs: number) {
    this.#firstMs = firstMs;
  }

  /** Ask a few times a second. A cell that only computes or waits for the network gets far longer than one that polls. */
  isStalled(busyMs: number, interpreter: InterpreterId | undefined): boolean {
    if (busyMs < 1.1 * this.#firstMs + 1000) return false;
    const [last, usage] = [this.#last, interpreter && usageOf(interpreter)];
    const isBusy = last && usage && !isIdle(last, usage);
    this.#last = usage;
    if (isBusy || usage?.wrote !== last?.wrote) this.#wakes = 0;
    else if (usage?.ran !== last?.ran) this.#wakes++;
    return this.#wakes >= WAKES || (!isBusy && busyMs > 3 * this.#firstMs + 30_000);
  }
}
