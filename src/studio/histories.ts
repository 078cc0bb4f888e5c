import { heldHistory, isOpen, ownerOf, type SessionHistory } from "../api/held-history.ts";
import { savedHistory } from "../api/saved-history.ts";
import type { Settings } from "../config/settings.ts";
import { CellhostError, messageOf } from "../core/errors.ts";
import { Queue } from "../core/queue.ts";
import type { HistoryEntry } from "../core/undo.ts";
import { ownerPid } from "../files/owner.ts";
import { checkInWorkspace } from "./launch-plan.ts";
import type { RunIndex } from "./run-index.ts";
import { followTrails } from "./session-trail.ts";
import type { HistoryList, SessionState } from "./wire.ts";

type Found = Awaited<ReturnType<Histories["find"]>>;

/** The way from a run to its session's history, whether a process holds that session or not. */
export class Histories {
  readonly #stateDir: string;
  readonly #workspace: string;
  readonly #settings: () => Promise<Settings>;
  readonly #runs: RunIndex;
  /** An undo opens a closed session, which a second request would find locked. */
  readonly #closedTurns = new Queue();

  constructor(where: { stateDir: string; workspace: string }, settings: () => Promise<Settings>, runs: RunIndex) {
    this.#stateDir = where.stateDir;
    this.#workspace = where.workspace;
    this.#settings = settings;
    this.#runs = runs;
  }

  /** What the records say of a run's session. */
  async find(runId: string) {
    const run = this.#runs.get(runId);
    const runs = await this.#runs.ofSession(run);
    const holder = runs.findLast((each) => isOpen(each) && ownerPid(ownerOf(this.#stateDir, each.id)) !== process.pid);
    const last = runs.findLast(({ trail }) => trail.unfinished !== undefined);
    const unfinished = (last?.state !== "working" && last?.trail.unfinished) || undefined;
    return { run, runs, holder, unfinished, ...followTrails(runs) };
  }

  /** Opens no history, so a page can ask again and again. */
  async state(found: Found): Promise<SessionState> {
    const { run, runs, holder, all } = found;
    const latest = runs.findLast(({ trail }) => trail.changes > 0);
    const reach = await this.#wayTo(found).then(
      ({ isOnWorker }) => ({ isOnWorker }),
      (error) => ({ obstacle: messageOf(error) }),
    );
    return {
      ...reach,
      version: `${holder?.id} ${latest?.id} ${latest?.trail.changes}`,
      undone: all.flatMap((step) => (step.runId === run.id && step.undone ? step.id : [])),
      laterRunId: latest && latest.id > run.id ? latest.id : undefined,
      cell: holder?.state === "waiting" ? "atGate" : holder?.lastCell === "running" ? "running" : undefined,
    };
  }

  async list(found: Found, signal: AbortSignal): Promise<HistoryList> {
    const through = found.runs.find(({ id }) => id === found.run.id)?.trail.lastEnded ?? 0;
    const entries = await this.use(found, signal, (history) => history.history());
    return {
      through,
      entries: entries.map((entry) => {
        const step = entry.kind === "set" ? undefined : found.present.get(Number(entry.id));
        return { ...entry, runId: step?.runId, by: step?.by };
      }),
    };
  }

  async use<T>(found: Found, signal: AbortSignal, work: (history: SessionHistory) => Promise<T>): Promise<T> {
    const { open } = await this.#wayTo(found);
    const attempt = async () => {
      signal.throwIfAborted();
      await using history = await open(signal);
      return await work(history);
    };
    return found.holder ? attempt() : this.#closedTurns.run(attempt);
  }

  /** For work on an entry that the page of this run showed. Throws if its number has come to mean another. */
  useEntry<T>(
    found: Found,
    id: HistoryEntry["id"],
    signal: AbortSignal,
    work: (history: SessionHistory, entry: HistoryEntry) => Promise<T>,
  ): Promise<T> {
    return this.use(found, signal, async (history) => {
      const entry = (await history.history()).find((each) => each.id === id);
      const isOwn = typeof id === "string" || (found.present.get(id)?.runId === found.run.id && entry?.kind !== "set");
      if (!entry || !isOwn) throw new CellhostError("cannot_undo", "The session's history no longer has this.");
      return work(history, entry);
    });
  }

  /** Throws what stands in the way, in words for the page. */
  async #wayTo({ run, holder }: Found) {
    const refuse = (message: string) => new CellhostError("cannot_undo", message);
    if (run.replays) throw refuse("A replay keeps no history.");
    checkInWorkspace(run, this.#workspace, "cellhost studio");
    if (holder) return { open: async (signal: AbortSignal) => heldHistory(this.#stateDir, holder.id, signal) };
    if (run.name === undefined) throw refuse("The session had no name, and has ended.");
    const settings = { ...(await this.#settings()), workspace: run.workspace };
    if (settings.history === false) throw refuse("The config switches history off.");
    const isOnWorker = settings.cluster && settings.cluster.sessions !== "local";
    return { isOnWorker, open: () => savedHistory(settings, run.name) };
  }
}
