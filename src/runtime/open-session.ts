import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { createBudget } from "../calls/budget.ts";
import { createDispatcher } from "../calls/dispatch.ts";
import { decide } from "../calls/policy.ts";
import type { Recording } from "../calls/recording.ts";
import { withDefaults, workspaceOf } from "../config/settings.ts";
import type { Language } from "../core/cell.ts";
import type { Budget } from "../core/dispatch-parts.ts";
import { CellhostError, explainFullDisk } from "../core/errors.ts";
import type { BudgetOptions } from "../core/model-options.ts";
import type { Tool } from "../core/tool.ts";
import { makeScratch, removeScratch } from "../files/scratch.ts";
import { languageOf } from "../languages/index.ts";
import { pinnedFolder, runFolder } from "../runs/layout.ts";
import type { Runs } from "../runs/runs.ts";
import { isEmpty } from "../sandbox/access.ts";
import type { CellParts } from "../session/cell-run.ts";
import { keysIn } from "../session/keys.ts";
import { Resumption } from "../session/resume.ts";
import { RetryGuard } from "../session/retry-guard.ts";
import { OpenSession } from "../session/session.ts";
import { SharedRecord } from "../session/shared-record.ts";
import { VariableLog } from "../session/variable-log.ts";
import { REQUEST_ACCESS } from "../tools/builtins/access.ts";
import type { Catalogue } from "../tools/catalogue.ts";
import { globalsOf } from "../tools/global-tools.ts";
import { checkNames, guideOf, namesBelow, resolverOf } from "./globals.ts";
import type { OpenOptions } from "./public.ts";
import type { Services } from "./services.ts";
import type { SessionSandbox } from "./session-sandbox.ts";

/** What the rest of this package can ask of a session, beyond the public options. */
export interface SessionRequest extends Omit<OpenOptions, "budget"> {
  /** The run that this session works for. */
  parent?: string;
  /** An allowance that is shared with other sessions, in place of `budget`. */
  budget?: Budget | BudgetOptions;
  /** Further global functions. They replace any of the same name. */
  globals?: Tool[];
  seed?: number;
  /** A folder that a kernel's `exportCheckpoint` wrote. */
  startFrom?: string;
  /** Starts the run in place of `runs.start`, for an agent that records its own turns in it. */
  startRun?: Runs["start"];
  /** Earlier calls, which answer those of every cell. */
  recording?: Recording;
  /** The run that this session replays. */
  replays?: string;
  /** The last step's number, where that is higher than the checkpoint's. */
  step?: number;
  /** The catalogue of the session that this is a fork of. */
  like?: Catalogue;
  /** Further paths that this session's cells may read. */
  read?: string[];
  /** Hands over its sandbox, for a replay, whose calls never reach `request_access`. */
  onSandbox?(sandbox: SessionSandbox): void;
  /** Keeps no history, and does not look for changed files. */
  history?: false;
  /** Says which files changed, but keeps no copies, as nobody could undo. */
  undoable?: false;
}

/** How long a Node cell waits for servers that are still starting, so that it can list their tools. */
const STARTING_SERVERS_MS = 2000;

export function openSession(services: Services, request: SessionRequest): Promise<OpenSession> {
  return services.whileOpen(async () => {
    const closing = new AbortController();
    const abort = () => closing.abort(new CellhostError("closed", "The runtime was closed."));
    const cleanUps: (() => unknown)[] = [];
    services.closing.addEventListener("abort", abort);
    try {
      return await wire(services, request, closing, cleanUps);
    } catch (error) {
      for (const cleanUp of cleanUps.reverse()) await cleanUp();
      return explainFullDisk(error);
    } finally {
      services.closing.removeEventListener("abort", abort);
    }
  });
}

async function wire(
  services: Services,
  request: SessionRequest,
  closing: AbortController,
  cleanUps: (() => unknown)[],
): Promise<OpenSession> {
  const { settings, runs, gates, sessions } = services;
  const { stateDir } = settings;
  const { name, parent, replays, client, read, context, policy, tools, sandbox, startRun = runs.start } = request;
  const workspace = request.workspace === undefined ? settings.workspace : workspaceOf(request);
  const masker = services.masker?.within(workspace);
  const limits = withDefaults(settings.limits, request.limits);
  const policies = [settings.policy ?? {}, policy ?? []].flat();
  const catalogue = (tools ? services.catalogue.narrow(tools) : services.catalogue).forSession(policies, request.like);
  // An agent's loop has no caller to hand a suspension to.
  const suspends = settings.approve === "suspend" && !request.startRun;
  if (settings.limits.memoryMb && limits.memoryMb > settings.limits.memoryMb) {
    throw new CellhostError(
      "invalid_option",
      `"limits.memoryMb" may be at most the runtime's ${settings.limits.memoryMb}.`,
    );
  }

  const { host: workspaceHost, release } = await services.workspaceHosts.hold(workspace);
  cleanUps.push(release);
  const history = request.history === false ? "off" : request.undoable === false ? "list" : undefined;
  const own = { memoryMb: request.limits?.memoryMb, history, signal: closing.signal } as const;
  const named = { path: [REQUEST_ACCESS.name], callable: [REQUEST_ACCESS.name] };
  const mayAsk = decide({ ...REQUEST_ACCESS, ...named }, policies).kind !== "deny";
  const opened = await workspaceHost.openKernel({ ...request, workspace, mayAsk, ...own });
  const { kernel, language, folder, files, cellLog } = opened;
  cleanUps.push(opened.release, () => kernel.close());
  if (opened.sandbox) request.onSandbox?.(opened.sandbox);

  const { seed, stateStep } = kernel;
  const after = stateStep || undefined;
  kernel.takeStep(request.step ?? 0);
  const variables = new VariableLog(kernel);
  const restored = after ? await variables.read() : {};
  const { env: _, ...confinement } = sandbox || {};
  const run = startRun({
    kind: "session",
    parent,
    name,
    language,
    workspace,
    seed,
    after,
    step: kernel.step === stateStep ? undefined : kernel.step,
    replays,
    client,
    read,
    narrowed: policy || tools || sandbox ? { policy, tools, sandbox: sandbox ? confinement : undefined } : undefined,
    access: opened.sandbox && !isEmpty(opened.sandbox.granted) ? opened.sandbox.granted : undefined,
    ...restored,
  });
  cleanUps.push(() => run.finish());
  const shared = cellLog && new SharedRecord(cellLog, stateDir, run);
  const resumption = folder ? new Resumption({ stateDir, folder, run, kernel, suspends, masker, shared }) : undefined;
  // Only a replay needs the pinned checkpoint, and it says so if there is none.
  if (after) await kernel.exportCheckpoint(pinnedFolder(stateDir, run.id)).catch(() => {});

  const globals = [...(opened.functions ?? []), ...(request.globals ?? [])];
  const scope = { language, workspaceHost, catalogue, policies, globals, limits, sandbox: opened.sandbox };
  const { resolve, functions } = resolverOf(scope, kernel, services);
  const dispatcher = createDispatcher({
    run,
    resolve,
    policies,
    known: () => [...catalogue.known(), ...functions()],
    gates,
    asker: { workspace, name, context, resumableWhile: suspends && !shared ? resumption?.path : undefined },
    masker,
    budget: budgetOf(settings.budget, request.budget),
    maxConcurrentCalls: limits.maxConcurrentCalls,
    beforeEffect:
      resumption &&
      ((gated) => Promise.allSettled([kernel.checkpoint(), resumption.sync(), gated && resumption.share()])),
    share: shared && (async () => resumption?.share()),
  });

  const session = new OpenSession({
    ...{
      name,
      language,
      kernel,
      files,
      run,
      variables,
      resumption,
      dispatcher,
      gates,
      masker,
      limits,
      suspends,
      closing,
    },
    keys: opened.keys ?? keysIn(folder ?? runFolder(stateDir, run.id)),
    guard: new RetryGuard({ stateDir, workspace, name, client, masker }),
    recording: request.recording,
    addTools: catalogue.addTools,
    removeTools: catalogue.removeTools,
    checkTools: (names) => checkNames(catalogue, functions, names),
    tools: toolsOf(catalogue, language, suspends || Boolean(settings.model ?? settings.subModel)),
    toolsBelow: (path) => namesBelow(catalogue, path),
    async lacks(tools) {
      if (tools.length > 0) await catalogue.ready();
      const listed = new Set(catalogue.list().map((tool) => tool.name));
      const missing: string[] = [];
      for (const tool of tools) {
        if (!listed.has(tool) && "kind" in (await resolve({ path: [tool], args: {}, global: true })))
          missing.push(tool);
      }
      return missing;
    },
    instructions: () => services.whileOpen(() => guideOf(scope, services)),
    async fork(options, inTurn) {
      const startFrom = makeScratch(join(stateDir, "tmp"));
      const copy = options.workspace && workspaceOf(options);
      let removeCopy: (() => Promise<void>) | undefined;
      try {
        await inTurn(async () => {
          await kernel.exportCheckpoint(startFrom);
          if (copy) removeCopy = await opened.copyFiles(copy);
        });
        const differences = { language, name: options.name, workspace: copy ?? workspace, parent: run.id, startFrom };
        return await openSession(services, { ...request, ...differences, like: catalogue });
      } catch (error) {
        await removeCopy?.();
        throw error;
      } finally {
        await removeScratch(startFrom);
      }
    },
    async onClose() {
      sessions.delete(session);
      await opened.release();
      release();
    },
  });
  sessions.set(session, workspace);
  if (kernel.undo && !history) services.socket.listen();
  return session;
}

function budgetOf(runtime: BudgetOptions = {}, own: SessionRequest["budget"] = {}): Budget {
  if ("reserve" in own) return own;
  const lower = Object.entries(own).flatMap(([cap, value]) =>
    value === undefined ? [] : [[cap, Math.min(value, runtime[cap as keyof BudgetOptions] ?? value)]],
  );
  return createBudget({ ...runtime, ...Object.fromEntries(lower) });
}

function toolsOf(catalogue: Catalogue, language: Language, mayCallAnyway: boolean): CellParts["tools"] {
  let known: Awaited<ReturnType<CellParts["tools"]>> & { version?: number } = { mayCall: false };
  const { needsToolNames } = languageOf(language);
  const current = () => {
    if (catalogue.version === known.version) return known;
    const tools = catalogue.list();
    const mayCall = mayCallAnyway || tools.length + catalogue.servers().length > 0;
    const tagged = new Set(tools.flatMap((tool) => (tool.tagged ? [tool.name, tool.callable.join(".")] : [])));
    known = {
      tagged: tagged.size > 0 && language === "python" ? [...tagged] : undefined,
      version: catalogue.version,
      mayCall,
      globals: globalsOf(tools),
      toolNames: needsToolNames ? tools.map((tool) => tool.callable) : undefined,
    };
    return known;
  };
  let waited = !needsToolNames;
  return () => {
    if (waited) return current();
    waited = true;
    return Promise.race([catalogue.ready(), delay(STARTING_SERVERS_MS, undefined, { ref: false })]).then(current);
  };
}
