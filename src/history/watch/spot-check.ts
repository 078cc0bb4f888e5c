import { lstatSync } from "node:fs";
import { type Entry, isCurrent } from "../entry.ts";
import { toSystem } from "../folder.ts";
import { pace } from "../pace.ts";

const PATHS_AT_ONCE = 32;

/** A write through a memory map gives no event. This looks for such writes, in the time that it is given. */
export class SpotCheck {
  readonly #root: string;
  readonly #entries: Map<string, Entry>;
  #next: Iterator<string, undefined>;

  constructor(root: string, entries: Map<string, Entry>) {
    this.#root = root;
    this.#entries = entries;
    this.#next = entries.keys();
  }

  /** Goes on where it last stopped. Gives the files that are not as their entries say, and when each changed. */
  async run(budgetMs: number): Promise<Map<string, number>> {
    const stale = new Map<string, number>();
    const deadline = performance.now() + budgetMs;
    for (let seen = 1; seen <= this.#entries.size; seen++) {
      let path = this.#next.next().value;
      if (path === undefined) {
        this.#next = this.#entries.keys();
        path = this.#next.next().value ?? "";
      }
      this.#check(path, stale);
      if (seen % PATHS_AT_ONCE > 0) continue;
      if (performance.now() > deadline) break;
      await pace();
    }
    return stale;
  }

  /** This path may lead through a link, which is harmless: what it finds is only a hint. */
  #check(path: string, stale: Map<string, number>): void {
    const entry = this.#entries.get(path);
    if (entry?.kind !== "file") return;
    try {
      const stats = lstatSync(toSystem(`${this.#root}/${path}`));
      if (!isCurrent(entry, stats)) stale.set(path, stats.ctimeMs);
    } catch {
      // Whatever removed or hid it gave an event.
    }
  }
}
