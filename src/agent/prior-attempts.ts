import { valuesByCell } from "../calls/recorded-values.ts";
import { Recording, recordedCalls } from "../calls/recording.ts";
import { CellhostError } from "../core/errors.ts";
import type { RunEvent, RunStarted } from "../core/events.ts";
import type { Json } from "../core/json.ts";
import type { Usage } from "../core/tool.ts";
import { isAlive } from "../files/owner.ts";
import { RunList, runIds } from "../runs/list.ts";
import type { StoredEvent } from "../runs/parse.ts";
import { readEnds, readPages, readRecords, whole } from "../runs/read.ts";
import { CHUNK_VARIABLE } from "./variables.ts";

type Attempt = RunStarted & { runId: string; owner?: string };

/**
 * Every attempt so far at one agent's work, with those of its children. Resuming from all of them, and not only from
 * the run that was named, keeps a second resume from repeating what the first one did.
 */
export class PriorAttempts {
  /** The top agent's, oldest first. */
  readonly top: Attempt[];
  /** A later run that changed the named session in which they worked. */
  readonly overtakenBy?: string;
  readonly #stateDir: string;
  readonly #all: Attempt[] = [];

  constructor(stateDir: string, work: string) {
    this.#stateDir = stateDir;
    const ids = new Set<string | undefined>();
    for (const id of runIds(stateDir).reverse()) {
      const run = id >= work ? startOf(stateDir, id) : undefined;
      if (run?.kind !== "agent" || !((run.work ?? id) === work || ids.has(run.parent))) continue;
      if (isAlive(run.owner ?? "") && !this.#end(id)) {
        throw cannotResume(`${id} is still working on this. Wait for it, or stop it first.`);
      }
      ids.add(id);
      this.#all.push(run);
    }
    this.top = this.#all.filter((run) => !run.parent);
    const [first] = this.top;
    const latest = first?.name === undefined ? undefined : [...new RunList(stateDir).of(first)];
    const isOthers = (id: string) => id > work && !ids.has(id) && readRecords(stateDir, [id], "totals").began;
    this.overtakenBy = latest?.findLast(({ id }) => isOthers(id))?.id;
  }

  /** What `chunk_context` had as its default. The first release set none. */
  get chunkSize(): number | undefined {
    for (const event of this.#read(this.top[0]?.runId ?? "")) {
      if (event.type === "variable.set" && event.name === CHUNK_VARIABLE) return Number(event.value);
    }
    return undefined;
  }

  /** How the latest attempt ended, unless it was killed. */
  get ending() {
    const latest = this.top.at(-1);
    return latest && this.#end(latest.runId);
  }

  /** The variables that the top agent started with. */
  variables(): Map<string, Json> {
    const events = [...this.#events(this.top.slice(0, 1), "variable.set")];
    return new Map(
      events.flatMap((event) => (event.type === "variable.set" ? [[event.name, event.value] as const] : [])),
    );
  }

  /** What has been paid, call by call. */
  *spend(): Generator<{ tool: string; usage: Usage }> {
    for (const { runId } of this.#all) {
      const live = new Map<string, string>();
      for (const event of this.#read(runId)) {
        if (event.type === "call.started" && !event.replayed) live.set(event.callId, event.tool);
        if (event.type !== "call.finished") continue;
        const [tool, { usage }] = [live.get(event.callId), event.outcome];
        if (tool && usage) yield { tool, usage };
      }
    }
  }

  /** What lets one agent of the tree catch up, if it has run before. */
  attemptsAt(work: string | undefined): { seed?: number; step?: number; recording: Recording } | undefined {
    const attempts = this.#all.filter((run) => (run.work ?? run.runId) === work);
    if (attempts.length === 0) return undefined;
    const calls = recordedCalls(this.#events(attempts, "call."));
    const lastTurn = calls.findLastIndex(
      ({ started, outcome }) => started.cellId === undefined && !started.calledAs && outcome?.kind === "returned",
    );
    // Model calls that failed at the very end are why the run stopped, so they get another try.
    for (const call of calls.slice(lastTurn + 1)) {
      if (call.started.source === "model" && call.outcome?.kind === "failed") call.outcome = undefined;
    }
    const values = valuesByCell(this.#outlines(attempts));
    return { seed: attempts[0]?.seed, step: attempts[0]?.step, recording: new Recording("resume", calls, values) };
  }

  *#events(runs: Pick<Attempt, "runId">[], typePrefix: string): Generator<RunEvent> {
    for (const { runId } of runs) {
      for (const event of this.#read(runId)) if (event.type.startsWith(typePrefix)) yield whole(this.#stateDir, event);
    }
  }

  /** The events with each cell's code whole, and previews of other large values. */
  *#outlines(runs: Attempt[]): Generator<RunEvent> {
    for (const { runId } of runs) {
      for (const event of this.#read(runId)) yield event.type === "cell.started" ? whole(this.#stateDir, event) : event;
    }
  }

  *#read(runId: string): Generator<StoredEvent> {
    for (const { events, damaged } of readPages(this.#stateDir, runId)) {
      if (damaged > 0) throw cannotResume(`The record of ${runId} is damaged, so resuming could repeat an effect.`);
      yield* events;
    }
  }

  #end(runId: string) {
    const [event] = this.#events([{ runId }], "run.finished");
    return event?.type === "run.finished" ? event : undefined;
  }
}

/** The id of the first attempt at the work of this top agent's run. */
export function workOf(stateDir: string, runId: string): string {
  const named = startOf(stateDir, runId);
  if (named?.kind !== "agent") throw cannotResume(`${runId} is not an agent's run.`);
  if (named.parent) throw cannotResume(`${runId} is a child agent. Resume its parent, ${named.parent}.`);
  return named.work ?? runId;
}

function startOf(stateDir: string, runId: string): Attempt | undefined {
  const { first } = readEnds(stateDir, runId);
  return first?.type === "run.started" ? first : undefined;
}

function cannotResume(message: string): CellhostError {
  return new CellhostError("cannot_resume", message);
}
