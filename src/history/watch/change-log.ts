import { thisOwner } from "../../files/owner.ts";
import type { InterpreterId } from "../../process/proc.ts";
import type { Author, Change } from "../entry.ts";
import type { Refs } from "../lost-refs.ts";
import type { Worker } from "./activity.ts";
import type { PageWrites } from "./page-writes.ts";
import type { Usage } from "./usage.ts";

/** File times come from a coarser clock than ours. */
export const CLOCK_SLACK_MS = 50;

let serial = 0;

/** What changes in the workspace while one cell runs, in order, and where the cell stands. */
export class ChangeLog {
  readonly beganMs: number;
  /** How many calls the cell had made at the last look, counting only the first of those that are open. */
  call = 0;
  /** How many changes have been found. */
  added = 0;
  /** Whether what is found now may be the work of a tool. */
  inTool = false;
  /** How many of its calls are with their tools, and how many wait for a person or a model. */
  readonly calls = { open: 0, waiting: 0 };
  /** Whether what is found now changed while the cell waited for a person. */
  isWaiting = false;
  /** How much the other running cells had done at the last look. */
  others = new Map<string, Usage | undefined>();
  /** Is called a few times a second, if the cell runs for that long. */
  onBeat?: () => void;
  /** In a linked worktree, the shared refs as the cell found them. */
  refs?: Refs;
  /** Only a cell that can be resumed has it. */
  pages?: PageWrites;
  /** Whether it is a resumed cell that has yet to catch up, so that none of its tools is at work. */
  isBehind?: () => boolean;
  readonly #key = `${thisOwner()}.${++serial}`;
  readonly #interpreter: () => InterpreterId | undefined;
  readonly #changes = new ChangeList();
  #news = new ChangeList();

  constructor(interpreter: () => InterpreterId | undefined = () => undefined, beganMs = Date.now()) {
    this.beganMs = beganMs;
    this.#interpreter = interpreter;
  }

  /** Nothing while the cell only waits for a person or a model. */
  get worker(): Worker | undefined {
    const { open, waiting } = this.calls;
    if (waiting > 0 && waiting >= open) return undefined;
    return { key: this.#key, interpreter: open > 0 ? undefined : this.#interpreter() };
  }

  get changes(): Change[] {
    return this.#changes.all;
  }

  /** Adds a change that the cell may have made, at some time after `sinceMs`. */
  addSeen(change: Change, sinceMs: number): void {
    if (change.by === "shared" || !this.#author || this.isBehind?.()) this.pages?.add(change, sinceMs);
    this.add(change);
  }

  /** Without `by`, the change is put down to whatever the cell was doing. */
  add({ path, before, after, moved, by = this.#author, call = this.call }: Change): void {
    this.added++;
    const bornMs = after?.kind === "file" && after.bornMs;
    moved ??= (bornMs && bornMs < this.beganMs - CLOCK_SLACK_MS) || undefined;
    for (const list of [this.#changes, this.#news]) list.add({ path, before, after, by, call, moved });
  }

  /** The changes since the last time. */
  takeNews(): Change[] {
    const news = this.#news.all;
    if (news.length > 0) this.#news = new ChangeList();
    return news;
  }

  get #author(): Author | undefined {
    if (this.isWaiting) return "waiting";
    return this.inTool ? "tool" : undefined;
  }
}

/** Changes in order. Those to one path are one while they follow each other with the same author and call. */
export class ChangeList {
  readonly all: Change[] = [];
  readonly #latest = new Map<string, Change>();

  static of(changes: Change[]): Change[] {
    const list = new ChangeList();
    for (const change of changes) list.add({ ...change });
    return list.all;
  }

  add(change: Change): void {
    const latest = this.#latest.get(change.path);
    if (latest && latest.by === change.by && latest.call === change.call) {
      Object.assign(latest, { after: change.after, moved: latest.moved ?? change.moved });
    } else this.#latest.set(change.path, this.all[this.all.push(change) - 1] as Change);
  }
}
