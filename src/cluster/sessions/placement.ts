import { setTimeout as delay } from "node:timers/promises";
import { CellhostError } from "../../core/errors.ts";
import { LinkLost, Peer } from "../../rpc/peer.ts";
import type { Bus } from "../wire/bus.ts";
import { type Announcement, discover } from "../wire/discovery.ts";
import { Link } from "../wire/link.ts";
import { newToken } from "../wire/subjects.ts";
import type { WorkerFacts, WorkerMethods } from "./protocol.ts";
import { serves, workspacesOf } from "./workspaces.ts";

/** How long slower workers have to answer before the pool counts as full. */
const WINDOW_MS = 1000;
const RETRY_MS = 100;
const MAX_LOSSES = 3;

export interface WorkerRequest<T> {
  workspace: string;
  /** Whether it takes up one of the worker's places. */
  needsRoom: boolean;
  /** Keeps looking for the length of a lease, for workers that are restarting or reconnecting. */
  patient?: boolean;
  signal?: AbortSignal;
  /** Only this worker will do. */
  id?: string;
  /** Answers the worker's requests. */
  own?: object;
  /** Is tried on another worker if this one is lost or turns out to be full. */
  begin(worker: Peer<WorkerMethods, Link>): Promise<T | "full">;
}

/** Dials the least busy worker that will do. The link is the caller's to end. */
export async function findWorker<T>(
  bus: Bus,
  request: WorkerRequest<T>,
): Promise<{ worker: Peer<WorkerMethods, Link>; result: T }> {
  const { workspace, needsRoom, patient, signal, own = {} } = request;
  const suits = (announcement: Announcement) =>
    isFit(announcement, workspace) &&
    (request.id ?? announcement.id) === announcement.id &&
    (!needsRoom || loadOf(announcement) < 1);
  const deadline = performance.now() + (patient ? bus.leaseMs : 0);
  for (let losses = 0; ; ) {
    const announcements = await discover(bus, "worker", {
      suits,
      windowMs: WINDOW_MS,
      patienceMs: bus.leaseMs,
      signal,
    });
    signal?.throwIfAborted();
    const [best] = announcements.filter(suits).sort((a, b) => loadOf(a) - loadOf(b));
    if (!best) {
      if (performance.now() >= deadline)
        throw new CellhostError("unavailable", refusal(announcements, workspace) + bus.trouble);
      await delay(RETRY_MS);
      continue;
    }

    const node = { kind: "worker", name: best.name } as const;
    const link = new Link(bus, { id: newToken(), node, side: "caller", leaseMs: bus.leaseMs });
    const worker = new Peer<WorkerMethods, Link>(link, own);
    const giveUp = () => link.end("the caller gave up");
    signal?.addEventListener("abort", giveUp);
    try {
      await link.dial(best.id);
      const result = await request.begin(worker);
      if (result !== "full") return { worker, result };
    } catch (error) {
      giveUp();
      if (!(error instanceof LinkLost)) throw error;
      if (++losses === MAX_LOSSES) {
        throw new CellhostError("unavailable", `${losses} workers in a row were lost: ${error.message}.${bus.trouble}`);
      }
    } finally {
      signal?.removeEventListener("abort", giveUp);
    }
    giveUp();
  }
}

/** Puts one question to any worker that serves the workspace. */
export async function askWorker<T>(bus: Bus, workspace: string, begin: WorkerRequest<T>["begin"]): Promise<T> {
  const { worker, result } = await findWorker(bus, { workspace, needsRoom: false, begin });
  worker.link.end("the caller has its answer");
  return result;
}

/** Puts one question to every worker that serves the workspace, one after another. */
export async function askEveryWorker(bus: Bus, workspace: string, begin: WorkerRequest<void>["begin"]): Promise<void> {
  const announcements = await discover(bus, "worker", { windowMs: WINDOW_MS / 4, patienceMs: bus.leaseMs });
  const fit = announcements.filter((announcement) => isFit(announcement, workspace));
  if (fit.length === 0) throw new CellhostError("unavailable", refusal(announcements, workspace) + bus.trouble);
  for (const { id } of fit) {
    const { worker } = await findWorker(bus, { workspace, needsRoom: false, id, begin });
    worker.link.end("the caller has its answer");
  }
}

const factsOf = (announcement: Announcement) => announcement.facts as WorkerFacts;
const loadOf = (announcement: Announcement) => factsOf(announcement).sessions / factsOf(announcement).capacity;

function isFit(announcement: Announcement, workspace: string): boolean {
  return !announcement.problem && !factsOf(announcement).draining && serves(factsOf(announcement), workspace);
}

function refusal(announcements: Announcement[], workspace: string): string {
  const fit = announcements.filter((announcement) => isFit(announcement, workspace));
  if (fit.length > 0) {
    const places = fit.reduce((sum, announcement) => sum + factsOf(announcement).capacity, 0);
    return `The pool is full: its workers hold ${places} of ${places} sessions. Close one, try later, or start another worker.`;
  }
  const problem = announcements.find((announcement) => announcement.problem)?.problem;
  if (problem) return problem;
  const staying = announcements.map(factsOf).filter(({ draining }) => !draining);
  if (staying.length > 0) {
    const offered = new Set(staying.flatMap(workspacesOf));
    return (
      `No worker serves the workspace ${workspace}. They serve ${[...offered].slice(0, 10).join(", ")}. ` +
      "Name one of those as the workspace, or start a worker for this one."
    );
  }
  return (
    "No worker is taking sessions. Start one with `cellhost worker`. To run cells on this machine and use only the " +
    'tool hosts, set cluster.sessions to "local" or pass --local-sessions.'
  );
}
