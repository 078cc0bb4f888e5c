import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { z } from "zod";
import { answerPosted, postedGates } from "../calls/posted-gates.ts";
import { waitingGates } from "../calls/waiting-gates.ts";
import type { Settings } from "../config/settings.ts";
import { CellhostError } from "../core/errors.ts";
import { refuseWithoutToken } from "../http/guard.ts";
import { readProgress } from "../runs/progress.ts";
import { displayUrl } from "./displays.ts";
import { viewFile } from "./files.ts";
import { answersAwaitingResume, gateOutcome } from "./gate-outcome.ts";
import { Histories } from "./histories.ts";
import { historyRoutes } from "./history-routes.ts";
import { planLaunch } from "./launch-plan.ts";
import type { Launches } from "./launches.ts";
import { offerOf } from "./offer.ts";
import { bodyOf, parseBody } from "./parse-body.ts";
import type { RunIndex } from "./run-index.ts";
import { readSteps, readValue } from "./steps.ts";
import type { ToolListing } from "./tools.ts";
import type { RunUpdate, Status } from "./wire.ts";

export interface Parts {
  stateDir: string;
  workspace: string;
  /** Reads the config as it is now. */
  settings(): Promise<Settings>;
  token: string;
  clusterFlags: string[];
  runs: RunIndex;
  launches: Launches;
  tools: ToolListing;
}

const MAX_BODY_BYTES = 2 ** 20;
const count = z.coerce.number().int().min(0);
const RUN_QUERY = z.object({
  search: z.string().default(""),
  state: z.string().optional(),
  zone: z.string().refine(isTimeZone).optional().catch(undefined),
  skip: count.default(0),
  limit: count.max(500).default(100),
});
const VALUE_QUERY = z.object({ part: z.enum(["result", "final"]).default("result"), all: z.string().optional() });
const ANSWER = z.strictObject({ allowed: z.boolean(), scope: z.enum(["cell", "session"]).optional() });

/** Everything under /api/. */
export function apiRoutes({ stateDir, workspace, settings, token, clusterFlags, runs, launches, tools }: Parts): Hono {
  const api = new Hono();
  const tooLarge = (c: Context) => c.json({ error: "A request may hold 1 MiB. Run larger code from a file." }, 413);
  api.use(async (c, next) => refuseWithoutToken(c.req.raw, token) ?? next());
  api.use(bodyLimit({ maxSize: MAX_BODY_BYTES, onError: tooLarge }));

  api.get("/status", (c) => {
    const gates = postedGates(stateDir).map(({ gate: { id, runId } }) => ({ id, runId }));
    const held = answersAwaitingResume(stateDir, runs);
    return c.json({ workspace, gates, held, waiting: runs.countWaiting(), launches: launches.list() } satisfies Status);
  });

  api.get("/runs", async (c) => c.json(await runs.find(parseBody(RUN_QUERY, c.req.query()))));
  api.get("/runs/:id", (c) => {
    const { offset } = parseBody(z.object({ offset: count.default(0) }), c.req.query());
    // The state is read first, so that a page which sees that the run is over has missed nothing.
    const run = runs.get(c.req.param("id"));
    const page = readSteps(stateDir, run.id, offset, (...place) => displayUrl(token, ...place));
    return c.json({ run, ...page, progress: readProgress(stateDir, run.id) } satisfies RunUpdate);
  });
  api.get("/runs/:id/family", (c) => c.json(runs.family(c.req.param("id"))));
  api.get("/runs/:id/values/:ref", (c) => {
    const { part, all } = parseBody(VALUE_QUERY, c.req.query());
    return c.json(readValue(stateDir, c.req.param("id"), c.req.param("ref"), part, all !== undefined));
  });
  api.get("/runs/:id/files/:ref/:index", (c) => {
    const { id, ref, index } = c.req.param();
    return c.json(viewFile(stateDir, token, runs.get(id), ref, Number(index)));
  });
  api.route("/runs/:id", historyRoutes(new Histories({ stateDir, workspace }, settings, runs)));

  api.get("/gates/:id", async (c) => {
    const gate = (await waitingGates(stateDir)).find(({ id }) => id === c.req.param("id"));
    if (!gate) throw new CellhostError("stale_gate", "This gate is no longer open.");
    return c.json({ gate, run: runs.get(gate.runId) });
  });
  api.get("/gates/:id/outcome", async (c) => c.json(await gateOutcome(stateDir, c.req.param("id"))));
  api.post("/gates/:id", async (c) => {
    const { allowed, scope } = parseBody(ANSWER, await bodyOf(c));
    answerPosted(stateDir, c.req.param("id"), allowed, scope);
    return c.json({});
  });

  api.get("/offer", async (c) => c.json(offerOf(await settings())));
  api.post("/launches", async (c) =>
    c.json(launches.start(planLaunch(await bodyOf(c), await settings(), runs, clusterFlags)), 201),
  );
  api.post("/launches/clear", (c) => {
    launches.clear();
    return c.json({});
  });
  api.post("/launches/:id/stop", async (c) => {
    await launches.stop(c.req.param("id"));
    return c.json({});
  });

  api.get("/tools", async (c) => c.json(await tools.view(await settings())));
  api.post("/tools/restart", async (c) => {
    await tools.close();
    return c.json({});
  });
  api.get("/cluster", async (c) => {
    // A broken config is reported once, by the list of tools.
    const cluster = (await settings().catch(() => undefined))?.cluster;
    if (!cluster) return c.json(null);
    const { viewCluster } = await import("./cluster.ts");
    return c.json(await viewCluster(cluster, workspace));
  });
  return api;
}

function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en-US", { timeZone }));
  } catch {
    return false;
  }
}
