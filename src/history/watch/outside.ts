import { type Change, type Entry, net } from "../entry.ts";
import { premisesOf, significant } from "../plan/units.ts";
import { Ledger } from "../store/ledger.ts";
import type { ContentStore } from "../store/store.ts";
import { ChangeList } from "./change-log.ts";

const MAX_ENTRIES = 100;

/** What changes while no cell runs, such as an editor's saves. An undo leaves it, and a restore can take it back. */
export class OutsideLog {
  readonly ledger: Ledger;
  readonly #store: ContentStore;
  #changes = new ChangeList();
  #sinceMs = 0;
  #written = 0;

  constructor(historyFolder: string, store: ContentStore) {
    this.ledger = new Ledger(historyFolder, "outside");
    this.#store = store;
  }

  add({ path, before, after }: Change, sinceMs: number): void {
    if (this.#changes.all.length === 0) this.#sinceMs = sinceMs;
    this.#changes.add({ path, before, after });
  }

  get isEmpty(): boolean {
    return this.#changes.all.length === 0;
  }

  /** Makes an entry of the changes so far, if there are any. `entries` is the workspace after them. */
  cut(entries: ReadonlyMap<string, Entry>): void {
    const { all } = this.#changes;
    if (all.length === 0) return;
    this.#changes = new ChangeList();
    this.write(all, this.#sinceMs, entries, Date.now());
  }

  write(all: Change[], sinceMs: number, entries: ReadonlyMap<string, Entry>, at: number): void {
    try {
      const own = significant(net(all), { at: (path) => entries.get(path), store: this.#store });
      const changes = [...own, ...premisesOf(own, entries, this.#store)];
      this.ledger.write({ key: Ledger.newKey("o"), kind: "outside", at, sinceMs, changes });
      if (this.#written++ % 20 === 0) this.ledger.keepLast(MAX_ENTRIES);
    } catch {
      // The disk is full, and a cell must still run.
    }
  }
}
