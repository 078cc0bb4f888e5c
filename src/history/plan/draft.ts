import {
  byPath,
  type Change,
  childOf,
  differs,
  type Entry,
  foldersAbove,
  isFolder,
  isSame,
  nameOf,
  parentOf,
} from "../entry.ts";

/** The workspace as it is. */
export interface Present {
  entries: ReadonlyMap<string, Entry>;
  /** The names of a folder's entries. */
  namesIn(folder: string): ReadonlySet<string>;
  /** Whether a folder holds anything that history does not cover, caches aside. */
  holdsMore(folder: string): boolean;
}

/** A rename, or edits whose `before` is what each path has by then. */
export type Stage = { from: string; to: string; entry: Entry } | { edits: Change[] };

/** The workspace as it would be after some stages, none of which has been carried out. */
export class Draft {
  readonly #present: Present;
  #entries = new Map<string, Entry | undefined>();
  #names = new Map<string, Set<string>>();
  /** Where the renamed folders are on the disk. */
  #origins = new Map<Entry, string>();
  #done: Stage[] = [];
  #edits = new Map<string, Change>();

  constructor(present: Present) {
    this.#present = present;
  }

  get stages(): Stage[] {
    return [...this.#done, ...this.#lastStage()];
  }

  /** What it all comes to. */
  get changes(): Change[] {
    const all = [...this.#entries].map(([path, after]) => ({ path, before: this.#present.entries.get(path), after }));
    // A redo renames again, and must then know all that the two names held, even where that was alike.
    const renamed = new Set(this.#done.flatMap((stage) => ("edits" in stage ? [] : [stage.from, stage.to])));
    const isRenamed = ({ path, before, after }: Change) =>
      renamed.size > 0 && (before ?? after) && [path, ...foldersAbove(path)].some((each) => renamed.has(each));
    return all.filter((change) => differs(change) || isRenamed(change)).sort(byPath);
  }

  /** An independent copy, for a try that may be thrown away. */
  fork(): Draft {
    const copy = new Draft(this.#present);
    copy.#entries = new Map(this.#entries);
    copy.#names = new Map([...this.#names].map(([folder, names]) => [folder, new Set(names)]));
    copy.#origins = new Map(this.#origins);
    copy.#done = [...this.#done];
    copy.#edits = new Map(this.#edits);
    return copy;
  }

  at(path: string): Entry | undefined {
    return this.#entries.has(path) ? this.#entries.get(path) : this.#present.entries.get(path);
  }

  children(folder: string): string[] {
    const names = new Set([...this.#present.namesIn(folder), ...(this.#names.get(folder) ?? [])]);
    return [...names].map((name) => childOf(folder, name)).filter((path) => this.at(path));
  }

  /** The path itself and all below it, a folder before what it holds. */
  subtree(path: string): string[] {
    const paths = this.at(path) ? [path] : [];
    for (const each of paths) if (isFolder(this.at(each))) for (const child of this.children(each)) paths.push(child);
    return paths;
  }

  holdsMore(folder: string): boolean {
    const entry = this.at(folder);
    const origin = entry && this.#origins.get(entry);
    return (
      (origin !== undefined || entry === this.#present.entries.get(folder)) && this.#present.holdsMore(origin ?? folder)
    );
  }

  set(path: string, after: Entry | undefined): void {
    const before = this.#edits.has(path) ? this.#edits.get(path)?.before : this.at(path);
    this.#edits.set(path, { path, before, after });
    // Edits that cancel out leave what is on the disk, and a later stage must expect that very file.
    this.#put(path, isSame(before, after) ? before : after);
  }

  /** With `as`, the new name is left out where the old was covered, or the other way round. */
  rename(from: string, to: string, as?: Entry): void {
    this.#done.push(...this.#lastStage(), { from, to, entry: this.at(from) as Entry });
    this.#edits = new Map();
    for (const path of this.subtree(from)) {
      const entry = this.at(path) as Entry;
      if (!this.#origins.has(entry) && entry === this.#present.entries.get(path)) this.#origins.set(entry, path);
      this.#put(path, undefined);
      if (!as) this.#put(to + path.slice(from.length), entry);
    }
    if (!as) return;
    this.#origins.set(as, from);
    this.#put(to, as);
  }

  #lastStage(): Stage[] {
    const edits = [...this.#edits.values()].filter(differs).sort(byPath);
    return edits.length > 0 ? [{ edits }] : [];
  }

  #put(path: string, entry: Entry | undefined): void {
    this.#entries.set(path, entry);
    const names = this.#names.get(parentOf(path)) ?? new Set();
    this.#names.set(parentOf(path), names.add(nameOf(path)));
  }
}
