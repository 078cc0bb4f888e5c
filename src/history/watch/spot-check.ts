import { lstatSync } from "node:fs";
import { type Entry, isCurrent } from "../entry.ts";
import { toSystem } from "../folder.ts";
import { pace } from "../pace.ts";

const LATEST = 4;
const AT_LEAST = 4;
/** How many folders and links it passes in search of those. */
const MAX_PASSED = 256;

/** A write through a memory map gives no event. This looks for such writes, in the time that it is given. */
export class SpotCheck {
  readonly #root: string;
  readonly #entries: Map<string, Entry>;
  #latest: string[] = [];
  #next: Iterator<string, undefined>;

  constructor(root: string, entries: Map<string, Entry>) {
    this.#root = root;
    this.#entries = entries;
    this.#next = entries.keys();
  }

  /** The files that changed last are looked at every time. */
  changed(path: string): void {
    if (!this.#latest.includes(path)) this.#latest = [path, ...this.#latest].slice(0, LATEST);
  }

  /** Looks at the others in turn. Gives the files that are not as their entries say, and when each changed. */
  async run(budgetMs: number): Promise<Map<string, number>> {
    const stale = new Map<string, number>();
    const deadline = performance.now() + budgetMs;
    let checked = 0;
    for (const path of this.#latest) this.#check(path, stale);
    for (let seen = 1; seen <= this.#entries.size; seen++) {
      let path = this.#next.next().value;
      if (path === undefined) {
        this.#next = this.#entries.keys();
        path = this.#next.next().value ?? "";
      }
      if (!this.#latest.includes(path) && this.#check(path, stale)) checked++;
      if ((checked >= AT_LEAST || seen > MAX_PASSED) && performance.now() > deadline) break;
      if (seen % MAX_PASSED === 0) await pace();
    }
    return stale;
  }

  /** This path may lead through a link, which is harmless: what it finds is only a hint. */
  #check(path: string, stale: Map<string, number>): boolean {
    const entry = this.#entries.get(path);
    if (entry?.kind !== "file") return false;
    try {
      const stats = lstatSync(toSystem(`${this.#root}/${path}`));
      if (!isCurrent(entry, stats)) stale.set(path, stats.ctimeMs);
    } catch {
      // Whatever removed or hid it gave an event.
    }
    return true;
  }
}
