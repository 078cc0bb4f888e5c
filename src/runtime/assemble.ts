import { setMaxListeners } from "node:events";
import { createGates } from "../calls/gates.ts";
import { redacting, Secrets } from "../calls/redact.ts";
import { checkOptions } from "../config/check-options.ts";
import { defaultStateDir, type Settings, settingsOf, workspaceOf } from "../config/settings.ts";
import type { Language } from "../core/cell.ts";
import { CellhostError, messageOf } from "../core/errors.ts";
import type { RuntimeOptions } from "../core/options.ts";
import type { HostTool } from "../core/tool-options.ts";
import { packageVersion } from "../files/package-files.ts";
import { LiveSessions } from "../kernel/live-sessions.ts";
import { trustedPython } from "../process/trusted-python.ts";
import { openRuns } from "../runs/runs.ts";
import { streamEvents } from "../runs/stream.ts";
import { grantsFor } from "../sandbox/grants.ts";
import type { CloseOptions } from "../session/public.ts";
import type { SavedSessions } from "../session/saved-sessions.ts";
import { type Catalogue, createCatalogue } from "../tools/catalogue.ts";
import { secretsOf } from "../tools/secrets.ts";
import { guideOf } from "./globals.ts";
import { openSession } from "./open-session.ts";
import type { Runtime } from "./public.ts";
import type { HostRuntime, Services } from "./services.ts";
import { SessionSocket } from "./socket.ts";
import { openWorkspace, type WorkspaceHost } from "./workspace-host.ts";
import { WorkspaceHosts } from "./workspace-hosts.ts";

const PRUNE_EVERY_MS = 3_600_000;

/** What a cluster gives a runtime. */
export interface Remote {
  /** Absent if sessions run on this machine. */
  workspaceHost?(workspace: string, settings: Settings): Promise<WorkspaceHost>;
  savedSessions?(workspace: string, settings: Settings): SavedSessions;
  forget?(workspace: string, settings: Settings): Promise<void>;
  /** Adds remote tools, now and as they appear. */
  addTools(catalogue: Catalogue): void;
  close(): Promise<void>;
}

/** Wires a runtime from options that have been checked. Front ends use `createRuntime`. */
export async function assembleRuntime(options: RuntimeOptions, remote?: Remote): Promise<HostRuntime> {
  const settings = settingsOf(options);
  const { workspace, stateDir, pii } = settings;
  const personal = pii
    ? await (await import("../calls/pii/masker.ts")).createMasker({ options: pii, stateDir })
    : undefined;
  const secrets = new Secrets();
  const known = [...(settings.secrets ?? []), ...secretsOf(settings)];
  secrets.add(known);
  // A remote server's login can bring secrets later.
  const mayLogIn = Object.values(settings.mcpServers ?? {}).some((server) => "url" in server);
  const masker = known.length > 0 || mayLogIn ? redacting(secrets, personal) : personal;
  const liveSessions = new LiveSessions(settings.limits.maxLiveSessions);
  const hostAt = (path: string) =>
    remote?.workspaceHost?.(path, settings) ?? openWorkspace(path, settings, liveSessions);
  const workspaceHosts = new WorkspaceHosts(hostAt);
  const { host: main } = await workspaceHosts.hold(workspace);
  const underWay = new Set<Promise<unknown>>();
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const closed = new AbortController();
  let closing: Promise<void> | undefined;

  let catalogue: Services["catalogue"];
  try {
    const python = () =>
      trustedPython(grantsFor({ options: settings.sandbox ?? {}, workspace, stateDir }).write, settings.python);
    catalogue = createCatalogue({
      ...settings,
      python,
      verify: main.verify,
      onSecrets: (values) => secrets.add(values),
    });
    remote?.addTools(catalogue);
  } catch (error) {
    await main.close();
    throw error;
  }

  const services: Services = {
    settings,
    catalogue,
    masker,
    runs: openRuns(stateDir, masker),
    gates: createGates(settings),
    vault: personal?.vault,
    sessions: new Map(),
    socket: new SessionSocket(stateDir, () => services.sessions.keys()),
    savedSessions: async (path) =>
      remote?.savedSessions?.(path, settings) ??
      (await import("../session/saved-sessions.ts")).localSessions({ stateDir, workspace: path }),
    forgetElsewhere: remote?.forget && ((path) => remote.forget?.(path, settings) as Promise<void>),
    closing: stopping.signal,
    workspaceHosts,
    workspaceHost: (path) => workspaceHosts.get(path),
    async whileOpen(work) {
      if (closing) throw new CellhostError("closed", "The runtime is closed. Make another with createRuntime().");
      const working = work();
      underWay.add(working);
      return working.finally(() => underWay.delete(working));
    },
  };
  if (settings.onEvent) services.runs.subscribe(settings.onEvent);

  const { retention } = settings;
  const prune = () =>
    services
      .whileOpen(async () =>
        (await import("./retention.ts")).applyRetention(stateDir, retention ?? {}, stopping.signal),
      )
      .catch((error) => closing || process.emitWarning(`The state folder could not be pruned: ${messageOf(error)}`));
  const pruning = retention && setInterval(prune, PRUNE_EVERY_MS).unref();
  if (retention) void prune();

  async function close(options?: CloseOptions): Promise<void> {
    clearInterval(pruning);
    stopping.abort();
    const closeSessions = () =>
      Promise.allSettled([...services.sessions.keys()].map((session) => session.close(options)));
    // Work under way, such as the guide, may be waiting for a server that is slow to start.
    await Promise.allSettled([closeSessions().then(() => catalogue.close()), ...underWay]);
    await closeSessions();
    services.gates.close();
    services.socket.close();
    closed.abort();
    await workspaceHosts.close();
    await remote?.close();
  }

  const runtime: HostRuntime = {
    services,
    info: {
      ...{
        version: packageVersion(),
        workspace,
        stateDir,
        limits: { ...settings.limits },
        masks: masker !== undefined,
      },
      hasOwnStateDir: stateDir !== defaultStateDir({}),
    },
    async open(request = {}) {
      checkOptions(request, "open");
      return openSession(services, request);
    },
    addTools: async (tools, request = {}) => void catalogue.addTools(tools as Record<string, HostTool>, request),
    removeTools: async (names) => catalogue.removeTools(names),
    servers: () => catalogue.servers(),
    ready: () => catalogue.ready("all"),
    onToolsChanged: (listener) => catalogue.onChange(listener),
    mask: (text) => masker?.mask(text) ?? text,
    unmask: (text) => masker?.unmask(text) ?? text,
    async instructions(language = "python", request = {}) {
      checkOptions(request, "instructions");
      checkOptions({ language }, "open");
      const scope = { language, workspaceHost: main, catalogue, policies: [settings.policy ?? {}] };
      return services.whileOpen(() => guideOf(scope, services, request));
    },
    gates: () => services.gates.list(),
    async allGates() {
      const own = services.gates.list();
      const posted = await (await import("../calls/waiting-gates.ts")).waitingGates(stateDir);
      return [
        ...new Map([...posted.map(({ openedAt: _, ...gate }) => gate), ...own].map((gate) => [gate.id, gate])).values(),
      ];
    },
    answer(id, allowed, request = {}) {
      checkOptions(request, "answer");
      services.gates.answer(id, allowed, request.scope);
    },
    async sessions(request = {}) {
      checkOptions(request, "sessions");
      const path = request.workspace === undefined ? workspace : workspaceOf(request);
      const saved = await services.whileOpen(async () => (await services.savedSessions(path)).list());
      return saved.map(({ name, language, open, bytes, savedAt }) => ({
        name,
        language: language as Language,
        open,
        bytes,
        savedAt,
      }));
    },
    async forget(request) {
      checkOptions(request, "forget");
      await services.whileOpen(async () => (await import("./forget.ts")).forget(services, workspaceOf(request)));
    },
    async replay(source, request = {}) {
      checkOptions(request, "replay");
      if (typeof source !== "string") throw new CellhostError("invalid_option", "replay() takes a run's id or a path.");
      return services.whileOpen(async () => (await import("../replay/replay.ts")).replay(services, source, request));
    },
    events: () => streamEvents(services.runs.subscribe, closed.signal),
    close: (options) => (closing ??= close(options)),
    [Symbol.asyncDispose]: () => runtime.close(),
  };
  // Printing a runtime must not print the secrets in its settings.
  Object.defineProperty(runtime, "services", { enumerable: false });
  return runtime;
}

/** For a runtime that a user hands in. */
export function servicesOf(runtime: Runtime): Services {
  const services = (runtime as Partial<HostRuntime> | undefined)?.services;
  if (!services) throw new CellhostError("invalid_argument", "This takes a runtime that createRuntime() made.");
  return services;
}
