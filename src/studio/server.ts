import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { settingsOf } from "../config/settings.ts";
import { CellhostError, type CellhostErrorCode, messageOf } from "../core/errors.ts";
import type { RuntimeOptions } from "../core/options.ts";
import { packageFile } from "../files/package-files.ts";
import { newToken, refuseForeign } from "../http/guard.ts";
import { apiRoutes, type Parts } from "./api.ts";
import { displayRoutes } from "./displays.ts";
import { fileRoutes } from "./files.ts";
import { Launches } from "./launches.ts";
import { RunIndex } from "./run-index.ts";
import { ToolListing } from "./tools.ts";

export interface StudioOptions {
  /** These fix the workspace and the state folder. */
  options: RuntimeOptions;
  /** The options as they are now, which is what a launch would read. */
  reload(): Promise<RuntimeOptions>;
  /** 0 takes a free one. */
  port: number;
  /** Launches are given these, as the studio was. */
  clusterFlags: string[];
}

export interface Studio {
  /** The page's address, with the token in it. */
  url: string;
  /** Also stops every launch. */
  close(): Promise<void>;
}

const PAGE = {
  "/": ["index.html", "text/html; charset=utf-8"],
  "/app.js": ["app.js", "text/javascript; charset=utf-8"],
  "/app.css": ["app.css", "text/css; charset=utf-8"],
  "/icon.svg": ["icon.svg", "image/svg+xml"],
} as const;
const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "cache-control": "no-store",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
  "x-dns-prefetch-control": "off",
};
const STATUS: Partial<Record<CellhostErrorCode, 404 | 409 | 503>> = {
  not_found: 404,
  stale_gate: 409,
  unavailable: 503,
};

/** Serves the page on loopback. */
export async function startStudio({ options, reload, port, clusterFlags }: StudioOptions): Promise<Studio> {
  const { stateDir, workspace } = settingsOf(options);
  const settings = async () => settingsOf({ ...(await reload()), stateDir, workspace });
  const token = newToken();
  const runs = new RunIndex(stateDir);
  const launches = new Launches(workspace, runs);
  const tools = new ToolListing();
  const app = createApp({ stateDir, workspace, settings, token, clusterFlags, runs, launches, tools });

  const server = createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  await once(server.listen(port, "127.0.0.1"), "listening").catch((error) => {
    throw new CellhostError("unavailable", `Cannot use port ${port} (${messageOf(error)}). Give another with --port.`);
  });
  // Running out of descriptors fails an accept, and the next one may work.
  server.on("error", (error) => process.emitWarning(`The studio could not take a connection: ${error.message}`));
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/?token=${token}`,
    async close() {
      server.close().closeAllConnections();
      await Promise.all([launches.close(), tools.close()]);
    },
  };
}

function createApp(parts: Parts): Hono {
  const app = new Hono();
  app.use(async (c, next) => {
    for (const [name, value] of Object.entries(HEADERS)) c.header(name, value);
    return refuseForeign(c.req.raw) ?? next();
  });
  for (const [path, [file, type]] of Object.entries(PAGE)) {
    app.get(path, async (c) =>
      c.body(await readFile(packageFile("dist/web", file), "utf8"), 200, { "content-type": type }),
    );
  }
  app.route("/", displayRoutes(parts.stateDir, parts.token));
  app.route("/", fileRoutes(parts.stateDir, parts.token, parts.runs));
  app.route("/api", apiRoutes(parts));
  app.notFound((c) => c.json({ error: "There is nothing at this address." }, 404));
  app.onError((error, c) => {
    return c.json({ error: error.message }, error instanceof CellhostError ? (STATUS[error.code] ?? 400) : 500);
  });
  return app;
}
