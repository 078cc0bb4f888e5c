import { type Change, identityOf } from "../entry.ts";
import type { Activity, Worker } from "./activity.ts";
import { type ChangeLog, CLOCK_SLACK_MS } from "./change-log.ts";
import { pagedPath } from "./page-writes.ts";
import { isIdle, usageOf } from "./usage.ts";

/** With more cells than this at work at once, none is asked what it has done. */
const MAX_MEASURED = 4;

/** Work of the host's own on the files. */
export interface HostWork {
  touches(path: string): boolean;
  /** It has an entry in the ledger. */
  isEntry?: boolean;
  /** The cell on whose behalf it is done, and how that cell's log is to have each change. */
  onBehalf?: { log: ChangeLog; as(change: Change): Change };
}

/**
 * Hands each change to the cells that are running. A change is known only by its time, so it is `shared` if another
 * cell may have made it. One that slept, polled or waited has not, and one that made no write has not written contents.
 */
export class Authors {
  readonly logs = new Set<ChangeLog>();
  readonly #hostWork = new Set<HostWork>();
  readonly #activity?: Activity;
  #workers: Worker[] = [];
  #endedMs = 0;
  /** Until a database has changed, a quick cell does not pay for counting its writes. */
  #hasSeenPages = false;

  constructor(activity: Activity | undefined) {
    this.#activity = activity;
  }

  /** Whether a cell is at work, in any process. */
  get areAtWork(): boolean {
    return [...this.logs].some((log) => log.worker) || Boolean(this.#activity?.others().workers.length);
  }

  begin(log: ChangeLog): void {
    this.logs.add(log);
    if (this.#hasSeenPages) log.pages?.begin();
    this.publish();
    if (this.logs.size > 1 || !this.#activity?.isAlone) this.measure(log);
  }

  end(log: ChangeLog): void {
    this.logs.delete(log);
    this.publish();
  }

  async asHost<T>(work: HostWork, act: () => Promise<T>): Promise<T> {
    this.#hostWork.add(work);
    this.publish();
    try {
      return await act();
    } finally {
      this.#hostWork.delete(work);
      this.publish();
    }
  }

  /** Whether a change to this path, found now, is in no cell's log and no entry. */
  isOutside(path: string): boolean {
    return this.logs.size === 0 && ![...this.#hostWork].some((work) => work.isEntry && work.touches(path));
  }

  /** Tells other processes which cells of ours may be writing. */
  publish(): void {
    const workers = [...this.logs].flatMap((log) => log.worker ?? []);
    if (this.#hostWork.size > 0) workers.push({ key: "host" });
    if (this.#workers.some(({ key }) => !workers.some((each) => each.key === key))) this.#endedMs = Date.now();
    this.#workers = workers.length > MAX_MEASURED ? [{ key: `many ${Date.now()}` }] : workers;
    this.#activity?.publish(this.#workers, this.#endedMs);
  }

  /** Notes how much the other cells have done so far, and says the most that any has done since the last time. */
  measure(log: ChangeLog, sinceMs = Number.POSITIVE_INFINITY): "slept" | "ran" | "wrote" {
    const elsewhere = this.#activity?.others() ?? { workers: [], endedMs: 0 };
    const here = [...this.logs].flatMap((each) => (each === log ? [] : (each.worker ?? [])));
    const others = [...here, ...elsewhere.workers];
    const isFew = others.length < MAX_MEASURED;
    const now = new Map(
      others.map(({ key, interpreter }) => [key, isFew ? interpreter && usageOf(interpreter) : undefined]),
    );
    const pairs = [...now].map(([key, usage]) => [log.others.get(key), usage] as const);
    log.others = now;
    if (elsewhere.endedMs > sinceMs || pairs.some(([was, is]) => !was || was.wrote !== is?.wrote)) return "wrote";
    return pairs.some(([was, is]) => was && is && !isIdle(was, is)) ? "ran" : "slept";
  }

  /** These things happened at some time after `sinceMs`, but for those that were found `late`, with their times. */
  hand(found: Change[], sinceMs: number, late: ReadonlyMap<string, number>): void {
    const hostWork = [...this.#hostWork];
    this.#hasSeenPages ||= found.some(pagedPath);
    const earlier = new Set(found.map(({ before }) => before?.kind === "file" && identityOf(before)));
    for (const log of this.logs) {
      const others = this.measure(log, sinceMs);
      for (const change of found) {
        if ((late.get(change.path) ?? log.beganMs) < log.beganMs - CLOCK_SLACK_MS) continue;
        const host = hostWork.find((work) => work.touches(change.path));
        const shared = others === "wrote" || (others === "ran" && needsNoWrite(change, earlier));
        if (host?.onBehalf?.log === log) log.add(host.onBehalf.as(change));
        else if (host) log.add({ ...change, by: "other" });
        else log.addSeen(shared ? { ...change, by: "shared" } : change, late.get(change.path) ?? sinceMs);
      }
    }
  }
}

/** An empty file, a link, a deletion or a move. Taking a folder away again can harm nobody, as it must be empty. */
function needsNoWrite({ after }: Change, earlier: Set<string | false>): boolean {
  if (after?.kind !== "file") return after?.kind !== "folder";
  return after.size === 0 || earlier.has(identityOf(after));
}
