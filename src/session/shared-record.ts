import type { RunEvent } from "../core/events.ts";
import { Queue } from "../core/queue.ts";
import { readPages, whole } from "../runs/read.ts";
import { isNewStep, RecordState } from "../runs/reducer.ts";
import type { Run } from "../runs/runs.ts";

/** Where a cluster keeps the events of a named session's latest cell, so that any caller can resume it. */
export interface CellLog {
  /** Those that it had when the session was opened. Absent if it has never been written. */
  readonly events?: RunEvent[];
  /** With `afresh` they replace what it has. Otherwise this throws if another caller has written it meanwhile. */
  append(events: RunEvent[], afresh: boolean): Promise<void>;
}

/** Copies to a cell log what a resume would need of a run's record. */
export class SharedRecord {
  /** Whether the log has a cell, so that it must hear what becomes of it. */
  holdsCell: boolean;
  /** Whether the latest cell was known only from the log. */
  isInherited = false;
  readonly #log: CellLog;
  readonly #stateDir: string;
  readonly #run: Run;
  readonly #queue = new Queue();
  /** The events of a cell that this machine's last host never sent. */
  #unsent: RunEvent[] = [];
  #offset = 0;

  constructor(log: CellLog, stateDir: string, run: Run) {
    this.#log = log;
    this.#stateDir = stateDir;
    this.#run = run;
    this.holdsCell = log.events?.[0]?.type === "cell.started";
  }

  /** The log has a cell only once it has had an effect or a gate, so this machine's record may know of a later one. */
  latestOf(local: RecordState): RecordState {
    const logged = new RecordState("last");
    for (const event of this.#log.events ?? []) logged.add(event);
    const [first] = local.last?.attempts ?? [];
    const isLater = first && !first.resumed && !local.last?.status && first.cellId > (logged.last?.started.cellId ?? 0);
    this.isInherited = this.#log.events !== undefined && !isLater;
    if (isLater) this.#unsent = [...(local.last?.events ?? [])];
    return this.isInherited ? logged : local;
  }

  /** Resolves when all so far is in the log. `exact` gives the code for which a masked record has other text. */
  share(exact: (recorded: string) => string): Promise<void> {
    return this.#queue.run(async () => {
      const unwritten = this.#run.flush();
      if (unwritten) throw unwritten;
      const { stepOffset } = this.#run;
      const hasNewStep = stepOffset > 0 && stepOffset >= this.#offset;
      const afresh = hasNewStep || this.#unsent.length > 0;
      const events = hasNewStep ? [] : [...this.#unsent];
      let offset = Math.max(this.#offset, stepOffset);
      for (const page of readPages(this.#stateDir, this.#run.id, offset)) {
        offset = page.offset;
        for (const event of page.events) if (isNewStep(event) || NEEDED.test(event.type)) events.push(event);
      }
      // Nothing of a cell that has ended with no effect could be repeated.
      const harmless = afresh && events.at(-1)?.type === "cell.finished" && !events.some(isChangingCall);
      const kept = harmless ? [reset(events[0] as RunEvent)] : events.map((event) => this.#slim(event, exact));
      await this.#log.append(kept, afresh);
      [this.#offset, this.#unsent] = [offset, []];
      if (afresh) this.holdsCell = kept[0]?.type === "cell.started";
    });
  }

  #slim(stored: RunEvent, exact: (recorded: string) => string): RunEvent {
    const { runId, at } = stored;
    if (stored.type === "cell.finished") {
      const { cellId, skipped, cell } = stored;
      return { type: stored.type, runId, at, cellId, skipped, cell: { status: cell.status } as typeof cell };
    }
    if (stored.type !== "cell.started" && isNewStep(stored)) return reset(stored);
    const event = whole(this.#stateDir, stored);
    return event.type === "cell.started" ? { ...event, code: exact(event.code) } : event;
  }
}

const NEEDED = /^(call\.|gate\.|cell\.(started|values|output|finished))/;

function isChangingCall(event: RunEvent): boolean {
  return event.type === "call.started" && event.changing === true;
}

function reset({ runId, at }: RunEvent): RunEvent {
  return { type: "session.reset", runId, at };
}
