import { join } from "node:path";
import { Dice } from "./dice.ts";
import { Host, type Place } from "./host.ts";
import { databaseOf, Observer, type Snapshot } from "./observer.ts";

/**
 * Who acts in a step. A cell or an outsider may destroy what it likes, and cellhost nothing. What a person does while a
 * cell is running is known only by its time, so it counts as that cell's.
 */
export type Actor = "cell" | "outsider" | "onlooker" | "cellhost";

/** A content that cellhost took off the disk, and so must be able to restore. */
export type Displaced = { path: string; digest: string; step: number; sinceMs: number; id?: number };

/** A stretch that one undo or redo can take back. It is `alone` if nobody else changed anything during it. */
export type Span = { before: Snapshot; after: Snapshot; alone: boolean; epoch: number };

/** One campaign's workspace and sessions, with the promises that hold after every step. */
export class World {
  readonly workspace: string;
  readonly stateDir: string;
  /** The workspace's files without FUSE in between. */
  readonly backing: string;
  readonly dice: Dice;
  readonly host: Host;
  readonly otherHost: Host;
  readonly steps: string[] = [];
  readonly happened = new Map<string, number>();
  readonly displaced = new Map<string, Displaced>();
  readonly cells = new Map<number, Span>();
  /** The rows whose insert the second process has acknowledged, while it holds their database. */
  held?: { path: string; rows: string[] };
  /** Goes up whenever something happens that gives an undo of earlier cells a reason to leave a path. */
  epoch = 0;
  now: Snapshot;
  readonly #observer: Observer;
  #commits: { branch: string; commit: string }[] = [];
  #serial = 0;

  constructor(place: Place & { folder: string; backing?: string }, seed: number) {
    this.workspace = place.workspace;
    this.stateDir = place.stateDir;
    this.backing = place.backing ?? place.workspace;
    this.dice = new Dice(seed);
    this.host = new Host(place, "work");
    this.otherHost = new Host(place, "other");
    this.#observer = new Observer(this.backing, join(place.folder, "spare"));
    this.now = this.#observer.look();
  }

  /** A word that no other content has. */
  word(): string {
    return `w${++this.#serial}x`;
  }

  count(kind: string): void {
    this.happened.set(kind, (this.happened.get(kind) ?? 0) + 1);
  }

  /** Adds to the latest line of the list that a failure prints. */
  remark(text: string): void {
    this.steps[this.steps.length - 1] += ` ⇒ ${text}`;
  }

  demand(kept: unknown, promise: string, evidence: unknown = ""): void {
    if (!kept) throw new Error(`Broken promise: ${promise}.\n${[evidence].flat().join("\n")}`);
  }

  async step<Result>(actor: Actor, what: string, act: () => Result | Promise<Result>): Promise<Result> {
    this.steps.push(`${this.steps.length + 1}. ${actor}: ${what}`);
    const [before, sinceMs] = [this.now, Date.now()];
    const result = await act();
    this.now = this.#observer.look();
    if (actor === "outsider") this.epoch++;
    if (actor === "cellhost") this.#noteDisplaced(before, sinceMs, (result as { id?: number } | undefined)?.id);
    this.demand(this.now.faults.length === 0, "git, SQLite and make find nothing wrong", this.now.faults);
    this.#followCommits(actor, before);
    const lost = this.held?.rows.filter((row) => !this.now.state[this.held?.path ?? ""]?.includes(row)) ?? [];
    this.demand(lost.length === 0, "no acknowledged insert is lost", lost);
    return result;
  }

  // This covers what a person wrote, too: if neither a cell nor a person replaced it, then cellhost did.
  #noteDisplaced(before: Snapshot, sinceMs: number, id?: number): void {
    const onDisk = new Set(Object.values(this.now.files));
    for (const [path, digest] of Object.entries(before.files)) {
      const database = databaseOf(path);
      // SQLite moves rows between its files when a connection closes.
      if (onDisk.has(digest) || (database && before.state[database] === this.now.state[database])) continue;
      const key = `${path} ${digest}`;
      if (!this.displaced.has(key)) this.displaced.set(key, { path, digest, step: this.steps.length, sinceMs, id });
    }
  }

  #followCommits(actor: Actor, before: Snapshot): void {
    const gone = this.#commits.filter(({ branch, commit }) => !this.now.branches[branch]?.includes(commit));
    const evidence = gone.map(({ branch, commit }) => `${commit} on ${branch}`);
    this.demand(actor !== "cellhost" || gone.length === 0, "a person's commit stays on its branch", evidence);
    this.#commits = this.#commits.filter((each) => !gone.includes(each));
    for (const [branch, [commit = ""]] of Object.entries(this.now.branches)) {
      if (actor === "outsider" && commit !== before.branches[branch]?.[0]) this.#commits.push({ branch, commit });
    }
  }
}
