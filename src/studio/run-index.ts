import { CellhostError } from "../core/errors.ts";
import { ownerPid } from "../files/owner.ts";
import { findRun, hasFailed, RunList, type RunSummary, runIds } from "../runs/list.ts";
import { hasRun, readEnds } from "../runs/read.ts";
import { spendOf } from "../runs/spend.ts";
import { RunDigest, titleOf } from "./run-digest.ts";
import { searcher } from "./run-search.ts";
import type { RunTrail } from "./session-trail.ts";
import type { LinkedRun, RunRow, RunsPage } from "./wire.ts";

export interface RunQuery {
  /** Words that must all be there. */
  search: string;
  state?: string;
  /** The reader's time zone, which decides a run's day. */
  zone?: string;
  skip: number;
  limit: number;
}

const SEARCHED_QUESTION_CHARS = 2000;

/** Finds runs for the page, among those of every process. */
export class RunIndex {
  readonly #stateDir: string;
  readonly #list: RunList;
  readonly #digests = new Map<string, RunDigest>();

  constructor(stateDir: string) {
    this.#stateDir = stateDir;
    this.#list = new RunList(stateDir);
  }

  /** Takes an id, the start of one, or "last". */
  get(given: string): RunRow {
    return this.#row(this.#list.get(hasRun(this.#stateDir, given) ? given : findRun(this.#stateDir, given)));
  }

  /** Also takes the name of a session in `workspace`, for its latest work. That comes before the start of an id. */
  getInWorkspace(given: string, workspace: string): RunRow {
    const isRun = given === "last" || hasRun(this.#stateDir, given);
    const latest = isRun ? undefined : this.#list.latestWork({ name: given, workspace });
    if (latest) return this.#row(latest);
    if (isRun || runIds(this.#stateDir).some((id) => id.startsWith(given))) return this.get(given);
    throw new CellhostError("not_found", `There is no run ${JSON.stringify(given)}, and no session of that name here.`);
  }

  /** The last of the runs that took up this one's work in turn. Nothing if its session has gone on without it. */
  latestAttempt(id: string): RunRow | undefined {
    const linksOf = this.#list.linker(this.#all());
    for (let run = this.#list.get(id); ; ) {
      const { next } = linksOf(run);
      if (!next) return this.#row(run);
      if (!next.resumes) return undefined;
      run = this.#list.get(next.id);
    }
  }

  /** Those that wait for a person, and then the newest. Child agents are left to their tree unless asked for. */
  async find({ search, state, zone, skip, limit }: RunQuery): Promise<RunsPage> {
    const all = this.#all();
    const linksOf = this.#list.linker(all);
    const matches = search.trim() ? searcher(search, zone) : undefined;
    const waits = (run: RunSummary) => Number(run.state === "waiting");
    const found: RunSummary[] = [];
    for (const run of all) {
      if (state && !(state === "failed" ? hasFailed(run) : linksOf(run).status === state)) continue;
      const isListed = waits(run) || !(run.parent && run.kind === "agent");
      if (matches ? matches(run, `${linksOf(run).status} ${await this.#textOf(run)}`) : isListed) found.push(run);
    }
    found.sort((a, b) => waits(b) - waits(a));
    // Pruning can leave a reader past the last page.
    const from = skip < found.length ? skip : Math.max(0, Math.ceil(found.length / (limit || 1)) - 1) * limit;
    return { total: found.length, skip: from, rows: found.slice(from, from + limit).map(this.#linker(all)) };
  }

  /** The run's topmost ancestor, further attempts at an agent's work, and all that descend from them, oldest first. */
  family(given: string): LinkedRun[] {
    const { id } = this.get(given);
    const all = this.#all();
    const oldestFirst = all.toReversed();
    const roots = new Map<string | undefined, string>();
    for (const run of oldestFirst) roots.set(run.id, roots.get(run.parent) ?? run.work ?? run.id);
    return oldestFirst.filter((run) => roots.get(run.id) === roots.get(id)).map(this.#linker(all));
  }

  /** The runs of this one's session, oldest first. */
  async ofSession(run: RunSummary): Promise<(RunSummary & { trail: RunTrail })[]> {
    const isAlone = run.name === undefined || run.replays;
    const runs = isAlone ? [run] : [...this.#list.of(run)].filter(({ replays }) => !replays).reverse();
    const found = [];
    for (const each of runs) {
      try {
        found.push({ ...each, trail: await this.#digest(each).trail(isOver(each)) });
      } catch (error) {
        if (!(error instanceof CellhostError)) throw error; // Otherwise it has just been pruned.
      }
    }
    return found;
  }

  countWaiting(): number {
    return this.#all().filter(({ state }) => state === "waiting").length;
  }

  /** The runs that stand at a gate, and all their ancestors. */
  heldUp(): Set<string | undefined> {
    const ids = new Set<string | undefined>();
    // A child is newer than its parent, so it comes first.
    for (const { id, parent, state } of this.#all()) if (state === "waiting" || ids.has(id)) ids.add(id).add(parent);
    ids.delete(undefined);
    return ids;
  }

  /** The first run that a process has started since a time. */
  startedBy(pid: number, since: number): string | undefined {
    let first: string | undefined;
    for (const { id, startedAt } of this.#list.all()) {
      if (startedAt < since) break;
      if (ownerPid(readEnds(this.#stateDir, id).first?.owner ?? "") === pid) first = id;
    }
    return first;
  }

  /** Newest first. */
  #all(): RunSummary[] {
    const all = [...this.#list.all()];
    const ids = new Set(all.map(({ id }) => id));
    for (const id of this.#digests.keys()) if (!ids.has(id)) this.#digests.delete(id);
    return all;
  }

  /** Gives a run's row, with what only the other runs can tell. */
  #linker(all: RunSummary[]): (run: RunSummary) => LinkedRun {
    const spent = spendOf(all.map((run) => ({ ...run, own: run.ownUsage ?? run.usage })));
    const linksOf = this.#list.linker(all);
    return (run) => ({
      ...this.#row(run),
      ...linksOf(run),
      usage: spent.get(run.id),
      ownUsage: run.ownUsage ?? run.usage,
    });
  }

  #row(run: RunSummary): RunRow {
    const { question, ...rest } = run;
    const digest = this.#digest(run);
    const { code, move = "", maxTurns } = digest;
    const warning = run.ending === "matched" ? digest.replayWarning() : digest.contextWarning;
    return { ...rest, title: titleOf(question ?? code ?? move), failed: hasFailed(run), warning, maxTurns };
  }

  #digest(run: RunSummary): RunDigest {
    const digest = this.#digests.get(run.id) ?? new RunDigest(this.#stateDir, run.id);
    this.#digests.set(run.id, digest);
    return digest.readOpening(isOver(run));
  }

  async #textOf(run: RunSummary): Promise<string> {
    try {
      const digest = this.#digest(run);
      const opening = run.question?.slice(0, SEARCHED_QUESTION_CHARS) ?? digest.code;
      return `${opening ?? ""}\n${await digest.searchedText(isOver(run))}`;
    } catch (error) {
      if (error instanceof CellhostError) return ""; // It was pruned during the search.
      throw error;
    }
  }
}

function isOver({ state }: RunSummary): boolean {
  return state === "finished" || state === "unfinished";
}
