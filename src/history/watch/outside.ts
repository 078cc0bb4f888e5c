import { type Change, type Entry, type FileEntry, isSame, net, repositoryOf } from "../entry.ts";
import { mainOf } from "../plan/databases.ts";
import { premisesOf, significant } from "../plan/units.ts";
import { Ledger } from "../store/ledger.ts";
import { mayBeDatabase } from "../store/source.ts";
import type { ContentStore } from "../store/store.ts";
import { ChangeList } from "./change-log.ts";

/** What may be copied between two cells, so that a log or a build does not push out the contents that an undo needs. */
const IDLE_BYTES = { file: 1 << 20, path: 4 << 20, all: 64 << 20 };

/** What changes while no cell runs, such as an editor's saves. An undo leaves it, and a restore can take it back. */
export class OutsideLog {
  readonly ledger: Ledger;
  readonly #store: ContentStore;
  #changes = new ChangeList();
  #sinceMs = 0;
  /** For a file that changed several times, the last two versions between its first and its present one. */
  readonly #between = new Map<string, FileEntry[]>();
  /** The bytes copied, by path, and under "" all together. */
  readonly #spent = new Map<string, number>();

  constructor(historyFolder: string, store: ContentStore) {
    this.ledger = new Ledger(historyFolder, "outside");
    this.#store = store;
  }

  add({ path, before, after }: Change, sinceMs: number): void {
    if (this.#changes.all.length === 0) this.#sinceMs = sinceMs;
    this.#changes.add({ path, before, after });
    if (before?.kind !== "file" || !before.digest || before.size === 0 || !this.#spent.has(path)) return;
    const earlier = this.#between.get(path)?.findLast((version) => !isSame(version, before));
    this.#between.set(path, earlier ? [earlier, before] : [before]);
  }

  /** Whether to copy this version now. A part of a repository or a database would be of no use alone. */
  affords(path: string, after: FileEntry): boolean {
    const [own, all] = [path, ""].map((key) => (this.#spent.get(key) ?? 0) + Math.max(after.size, 4096)) as [
      number,
      number,
    ];
    const isPart = repositoryOf(path) || mainOf(path) !== path || mayBeDatabase(after.size);
    if (isPart || after.size > IDLE_BYTES.file || own > IDLE_BYTES.path || all > IDLE_BYTES.all) return false;
    this.#spent.set(path, own).set("", all);
    return true;
  }

  get isEmpty(): boolean {
    return this.#changes.all.length === 0;
  }

  /** Makes an entry of the changes so far, if there are any. `entries` is the workspace after them. */
  cut(entries: ReadonlyMap<string, Entry>): void {
    const { all } = this.#changes;
    if (all.length === 0) return;
    this.#changes = new ChangeList();
    // A file's latest change is an entry apart from its earlier ones, so that a restore takes back no more than that.
    const earlier = all.flatMap((change): Change | [] => {
      const { path, before, after } = change;
      const between = this.#between.get(path)?.findLast((version) => !isSame(version, after));
      if (!between || isSame(between, before)) return [];
      change.before = between;
      return { path, before, after: between };
    });
    for (const each of [this.#between, this.#spent]) each.clear();
    const at = Date.now();
    if (earlier.length > 0) this.write(earlier, this.#sinceMs, entries, at - 1, true);
    this.write(all, this.#sinceMs, entries, at);
  }

  write(all: Change[], sinceMs: number, entries: ReadonlyMap<string, Entry>, at: number, interim?: true): void {
    try {
      const own = significant(net(all), { at: (path) => entries.get(path), store: this.#store });
      const changes = [...own, ...premisesOf(own, entries, this.#store)];
      this.ledger.write({ key: Ledger.newKey("o"), kind: "outside", at, sinceMs, interim, changes });
    } catch {
      // The disk is full, and a cell must still run.
    }
  }
}
