import { existsSync, readdirSync } from "node:fs";
import { CellhostError } from "../core/errors.ts";
import type { RunFinished, RunStarted, RunTotals } from "../core/events.ts";
import type { Usage } from "../core/tool.ts";
import { NO_USAGE } from "../core/usage.ts";
import { isAlive } from "../files/owner.ts";
import { isRunId, noSuchRun, runsFolder } from "./layout.ts";
import { RecordReader, readEnds } from "./read.ts";
import { RecordState } from "./reducer.ts";

/** `waiting` is at a gate. `unfinished` means that the process died. */
export type RunState = "working" | "waiting" | "finished" | "unfinished";

type Start = "kind" | "parent" | "name" | "language" | "workspace" | "question" | "client" | "replays" | "work";

export interface RunSummary extends Pick<RunStarted, Start>, RunTotals {
  id: string;
  state: RunState;
  startedAt: number;
  /** The time of the latest event. */
  updatedAt: number;
  /** How an agent or a replay ended. */
  ending?: string;
  /** What this run's own calls consumed, where `usage` also has that of children and earlier attempts. */
  ownUsage?: Usage;
}

/** What only the other runs of a named session, or the other attempts at an agent's work, can tell of a run. */
export interface Links {
  /** The state, unless the run left a cell at a gate, went wrong, or was taken up by a later one. */
  status: RunState | "suspended" | "resumed" | "abandoned" | "failed";
  /** The run whose work this one took up. */
  resumes?: string;
  /** The next run to do anything. */
  next?: { id: string; resumes: boolean };
}

type Named = Pick<RunSummary, "name" | "workspace">;

const OPENING_PAGE_BYTES = 16 * 1024;

/** An agent or a replay is judged by its ending, since a cell's error may be part of its work. */
export function hasFailed({ kind, replays, ending, failedCells = 0 }: RunSummary): boolean {
  if (ending !== undefined) return !["final", "matched", "aborted"].includes(ending);
  return kind === "session" && !replays && failedCells > 0;
}

/** Summarises the runs of every process. Keep one to list again and again: it reads only what is new. */
export class RunList {
  readonly #stateDir: string;
  readonly #known = new Map<string, { reader: RecordReader; settled?: RunSummary }>();

  constructor(stateDir: string) {
    this.#stateDir = stateDir;
  }

  /** Newest first. Records that cannot be read are left out. */
  *all(): Generator<RunSummary> {
    const ids = runIds(this.#stateDir);
    const present = new Set(ids);
    for (const id of this.#known.keys()) if (!present.has(id)) this.#known.delete(id);
    for (const id of ids) {
      try {
        yield this.get(id);
      } catch (error) {
        if (!(error instanceof CellhostError)) throw error;
      }
    }
  }

  /** A named session has a run for each time that it was opened. Newest first. */
  *of(session: Named): Generator<RunSummary> {
    for (const run of this.all()) if (lineOf(run) === lineOf(session)) yield run;
  }

  get(id: string): RunSummary {
    const known = this.#entry(id);
    const summary = known.settled ?? this.#summarise(id, known.reader);
    if (summary.state === "finished" || summary.state === "unfinished") known.settled = summary;
    return summary;
  }

  /** Whether the run did anything other than attempt an earlier run's cell again. */
  hasNewStep(id: string): boolean {
    return this.#entry(id).reader.read((state) => state.hasNewStep, OPENING_PAGE_BYTES).hasNewStep;
  }

  /** The newest run in which the session did something new. Any later one at most resumed its cell. */
  latestWork(session: Named): RunSummary | undefined {
    for (const run of this.of(session)) if (this.hasNewStep(run.id)) return run;
    return undefined;
  }

  /** `runs` has the newest first, and every run that is newer than one which will be asked about. */
  linker(runs: RunSummary[]): (run: RunSummary) => Links {
    const lines = new Map<string | undefined, RunSummary[]>();
    for (const run of runs) lines.get(lineOf(run))?.push(run) ?? lines.set(lineOf(run), [run]);
    lines.delete(undefined);
    return (run) => {
      const line = lines.get(lineOf(run)) ?? [];
      const later = line.findLast((other) => other.id > run.id && this.#began(other));
      const next = later && { id: later.id, resumes: this.#began(later) === "resuming" };
      const isResuming = line.length > 1 && this.#began(run) === "resuming";
      const resumes = isResuming ? line.find((other) => other.id < run.id && this.#began(other))?.id : undefined;
      return { status: statusOf(run, next), resumes, next };
    };
  }

  #began({ id, kind, work }: RunSummary): RecordState["began"] {
    if (kind === "agent" && work) return "resuming";
    // An attempt to resume counts once it has made a call or ended, since it may yet be refused.
    const isSure = ({ began, totals }: RecordState) =>
      began === "afresh" || (began !== undefined && (totals.calls > 0 || totals.lastCell !== "running"));
    try {
      return this.#entry(id).reader.read(isSure, OPENING_PAGE_BYTES).began;
    } catch (error) {
      if (error instanceof CellhostError) return undefined; // It has just been pruned.
      throw error;
    }
  }

  #entry(id: string): { reader: RecordReader; settled?: RunSummary } {
    const known = this.#known.get(id) ?? { reader: new RecordReader(this.#stateDir, id, new RecordState("totals")) };
    this.#known.set(id, known);
    return known;
  }

  #summarise(id: string, reader: RecordReader): RunSummary {
    const { first, last } = readEnds(this.#stateDir, id);
    if (first?.type !== "run.started") throw noSuchRun(id);
    const { kind, parent, name, language, workspace, question, client, replays, work, at: startedAt } = first;
    const start = { id, kind, parent, name, language, workspace, question, client, replays, work, startedAt };
    const finished = ({ usage, ending }: RunFinished, totals: RunTotals, updatedAt: number): RunSummary => {
      const spent = usage && { usage, ownUsage: totals.usage ?? NO_USAGE };
      // A cell that went to disk at a gate has no end in the record.
      const lastCell = totals.lastCell === "running" ? "suspended" : totals.lastCell;
      return { ...start, state: "finished", updatedAt, ...totals, lastCell, ...spent, ending };
    };
    // The first release's totals do not count failures, so its records are read through.
    if (last?.type === "run.finished" && last.totals?.failedCells !== undefined) {
      return finished(last, last.totals, last.at);
    }

    const alive = isAlive(first.owner ?? "");
    const { updatedAt, totals, openGates, end } = reader.read();
    if (end) return finished(end, { ...totals, ...end.totals }, updatedAt);
    return {
      ...start,
      state: !alive ? "unfinished" : openGates.size > 0 ? "waiting" : "working",
      updatedAt,
      ...totals,
    };
  }
}

function statusOf(run: RunSummary, next: Links["next"]): Links["status"] {
  const { state, lastCell, ending } = run;
  if (state === "working" || state === "waiting") return state;
  if (next?.resumes) return "resumed";
  if (state === "unfinished") return state;
  if (lastCell === "suspended" && ending === undefined) return next ? "abandoned" : "suspended";
  return hasFailed(run) ? "failed" : "finished";
}

/** The same for runs that follow one another: those of a named session, or the attempts of a top agent. */
function lineOf({ name, workspace, kind, parent, work, id }: Named & Partial<RunSummary>): string | undefined {
  if (name !== undefined) return `${name.normalize()}/${workspace}`;
  return kind === "agent" && !parent ? (work ?? id) : undefined;
}

/** The id of the run that a person means by an id, the start of one, or "last". */
export function findRun(stateDir: string, given: string): string {
  if (given === "last") {
    for (const run of new RunList(stateDir).all()) if (!run.parent && !run.replays) return run.id;
  }
  const [id, other] = runIds(stateDir).filter((id) => id.startsWith(given));
  if (!id || !given) throw noSuchRun(given);
  if (other) throw new CellhostError("invalid_argument", `"${given}" could be ${id} or ${other}. Give more of the id.`);
  return id;
}

/** Newest first. */
export function runIds(stateDir: string): string[] {
  const names = existsSync(runsFolder(stateDir)) ? readdirSync(runsFolder(stateDir)) : [];
  return names
    .flatMap((name) => (name.endsWith(".jsonl") ? name.slice(0, -".jsonl".length) : []))
    .filter(isRunId)
    .sort()
    .reverse();
}
