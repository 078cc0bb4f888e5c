import type { Settings } from "../config/settings.ts";
import type { Language } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import type { Limits } from "../core/options.ts";
import type { Tool } from "../core/tool.ts";
import { records } from "../guest/channel.ts";
import { describeDeath } from "../guest/death.ts";
import { type Launch, type LaunchContext, launchGuest } from "../guest/launcher.ts";
import { Pool } from "../guest/pool.ts";
import {
  copyWorkspace,
  type Files,
  openHistory,
  removeCopy,
  type WorkspaceHistory,
  withHistory,
  workspaceFiles,
} from "../history/index.ts";
import type { LiveSessions } from "../kernel/live-sessions.ts";
import type { LocalKernel } from "../kernel/local-kernel.ts";
import { languageOf } from "../languages/index.ts";
import { findNode, findPython, type Interpreter } from "../sandbox/interpreters.ts";
import { narrowSandbox } from "../sandbox/narrow.ts";
import { Ports } from "../sandbox/ports.ts";
import { createSandbox } from "../sandbox/sandbox.ts";
import type { KeyStore } from "../session/keys.ts";
import { accessFile } from "../session/named.ts";
import { type KernelRequest, type OpenedKernel, openKernel } from "../session/open-kernel.ts";
import type { CellLog } from "../session/shared-record.ts";
import type { Bindings } from "../tools/bindings.ts";
import { accessTool } from "../tools/builtins/access.ts";
import { packagesTool } from "../tools/builtins/packages.ts";
import { type PortsHost, portTool } from "../tools/builtins/ports.ts";
import { executablesOf } from "../tools/sources/executables.ts";
import { SessionSandbox } from "./session-sandbox.ts";

const NARROWED = "The program that opened this session has set the limits of its sandbox.";

/** Where one workspace's cells run: on this machine, or on workers. */
export interface WorkspaceHost {
  workspace: string;
  openKernel(request: KernelRequest): Promise<OpenedKernel & HostedKernel>;
  toolbox(language: Language): ReturnType<Bindings["toolbox"]>;
  /** The global functions that need the workspace and its sandbox at hand. */
  functions(language: Language): Tool[];
  /** Throws if a cell may have changed this file, which the host runs. */
  verify(path: string): void;
  close(): Promise<void>;
}

/** What comes with a session's kernel, from wherever its workspace is. */
export interface HostedKernel {
  files: Files;
  /** Copies the files to another workspace, which is new or empty. Gives the function that takes the copy away again. */
  copyFiles(to: string): Promise<() => Promise<void>>;
  /** Default: in the session's folder, or else its run's. */
  keys?: KeyStore;
  /** Further global functions. */
  functions?: Tool[];
  /** Only a kernel on this machine has it. */
  sandbox?: SessionSandbox;
  cellLog?: CellLog;
}

/** One workspace on this machine, with its sandbox and its guests. */
export interface LocalWorkspace extends WorkspaceHost, LaunchContext {
  history?: WorkspaceHistory;
  /** How one session starts its guests, and which history it has. */
  prepare(
    request: KernelRequest,
    limits: Limits,
    rollback: boolean,
  ): Promise<{ launch: Launch; access: SessionSandbox; history?: WorkspaceHistory; release(): Promise<void> }>;
}

/** The files that the host runs or takes orders from, which cells must not change. */
export function protectedFiles(settings: Settings): string[] {
  return [...(settings.configPath ? [settings.configPath] : []), ...executablesOf(settings, settings.workspace)];
}

/** Only the runtime's own workspace has a pool. */
export async function openWorkspace(
  workspace: string,
  settings: Settings,
  liveSessions: LiveSessions,
): Promise<LocalWorkspace> {
  const { stateDir, limits, toolboxDir, configPath, sandbox: options = {} } = settings;
  const { size = 0, preload = [], language: pooled = "python" } = settings.pool ?? {};
  const confine = (own: typeof options) =>
    createSandbox({ options: own, workspace, stateDir, python: settings.python, protect: protectedFiles(settings) });
  const sandbox = await confine(options);
  if (configPath) sandbox.verify(configPath);

  let python: Interpreter | undefined;
  const context: LaunchContext = {
    workspace,
    sandbox,
    limits,
    toolboxDir,
    preload: (language) => (language === pooled ? preload : []),
    async interpreter(language) {
      if (language !== "python") return findNode();
      python ??= await findPython({ python: settings.python, workspace, stateDir, sandbox: options });
      return python;
    },
  };

  const spec = { language: pooled, standby: settings.rollback && languageOf(pooled).keepsStandby() };
  const pool = new Pool((each) => launchGuest(context, each), spec, workspace === settings.workspace ? size : 0);
  const isGuarded = sandbox.isPinned;
  const historyOf = (keepCopies: boolean) =>
    settings.history === false
      ? undefined
      : openHistory({ ...settings.history, workspace, stateDir, keepCopies, isGuarded });
  const histories = { full: historyOf(true), list: historyOf(false) };
  const close = () =>
    Promise.all([pool.close(), histories.full?.close(), histories.list?.close()])
      .then(() => {})
      .finally(() => sandbox.close());
  await pool.fill().catch(async (error) => {
    await close();
    throw error;
  });

  const prepare: LocalWorkspace["prepare"] = async (
    { sandbox: narrower, read, name, history: wanted, mayAsk },
    own,
    rollback,
  ) => {
    // With neither a name nor rollback there are no earlier variables to go back to.
    const kind = wanted ?? (rollback || name !== undefined ? "full" : "list");
    const history = kind === "off" ? undefined : histories[kind];
    const narrowed = (narrower || read) && narrowSandbox(settings.sandbox, narrower, workspace);
    const ownOptions = narrowed && { ...narrowed, read: [...(narrowed.read ?? []), ...(read ?? [])] };
    const confined = ownOptions && (await confine(ownOptions));
    const fixed = narrower ? NARROWED : mayAsk ? undefined : "This session may not ask for more.";
    const access = new SessionSandbox({
      options: ownOptions || options,
      sandbox: confined || sandbox,
      workspace,
      stateDir,
      fixed,
      // Another workspace may be another user's, and with nobody to ask there is no use in knowing.
      mayLook: !fixed && workspace === settings.workspace && settings.approve !== undefined,
      file: name === undefined ? undefined : accessFile(stateDir, workspace, name),
      confine,
      // The pool's guests were started in the runtime's sandbox and with its limits.
      launch: (each, within) =>
        within === sandbox && JSON.stringify(own) === JSON.stringify(limits)
          ? pool.launch(each)
          : launchGuest({ ...context, limits: own, sandbox: within }, each),
    });
    const release = async () => void (await Promise.all([access.close(), confined ? confined.close() : undefined]));
    return { launch: access.launch, access, history, release };
  };

  const functions = (language: Language, session?: PortsHost & { sandbox: SessionSandbox }) => {
    // An installer must distrust all that any cell can write, so a narrower sandbox will not do.
    const widest = () => (session && !session.sandbox.base.fixed ? session.sandbox.current : sandbox);
    return [
      packagesTool({ language, workspace, sandbox: widest, interpreter: () => context.interpreter(language) }),
      accessTool(language, session?.sandbox),
      portTool(language, session),
    ];
  };

  const open: WorkspaceHost["openKernel"] = async (request) => {
    const own = { ...limits, memoryMb: request.memoryMb ?? limits.memoryMb };
    const { launch, access, history, ...prepared } = await prepare(request, own, settings.rollback);
    let opened: OpenedKernel<LocalKernel> | undefined;
    const ports = new Ports(() => {
      const guest = opened?.kernel.guest;
      return guest && { supervisor: guest.supervisor, python: guest.confined.python, spool: guest.hello.spool };
    });
    const release = () => Promise.all([opened?.release(), prepared.release(), ports.close()]);
    try {
      opened = await openKernel(request, {
        ...settings,
        limits: own,
        launch,
        access,
        liveSessions,
        signal: request.signal,
      });
      const kernel = history
        ? await withHistory(opened.kernel, { history, name: request.name, folder: opened.folder })
        : opened.kernel;
      const copyFiles = (to: string) =>
        copyWorkspace(workspace, to, stateDir).then((made) => () => removeCopy(to, made));
      const session = { sandbox: access, ports, refusal: request.sandbox && NARROWED };
      const files = workspaceFiles(workspace, stateDir, history);
      return {
        ...opened,
        kernel,
        files,
        copyFiles,
        sandbox: access,
        functions: functions(opened.language, session),
        release,
      };
    } catch (error) {
      await opened?.kernel.close();
      await release();
      throw error;
    }
  };

  const toolboxes: Partial<Record<Language, ReturnType<WorkspaceHost["toolbox"]>>> = {};
  const toolbox = (language: Language) =>
    (toolboxes[language] ??= listToolbox(context, language).catch((error) => {
      delete toolboxes[language];
      throw error;
    }));
  return {
    ...context,
    prepare,
    history: histories.full,
    openKernel: open,
    toolbox,
    functions,
    verify: sandbox.verify,
    close,
  };
}

/** Only a guest can load the user's files, and the session's own is busy with the cell that asks. */
async function listToolbox(context: LaunchContext, language: Language): ReturnType<WorkspaceHost["toolbox"]> {
  const { guest } = await launchGuest({ ...context, preload: () => [] }, { language, standby: false });
  const reply = await guest.request({ t: "toolbox" }, { timeoutMs: 30_000 });
  await guest.close();
  if (reply.kind !== "done") {
    const why = reply.kind === "died" ? `the interpreter ${describeDeath(reply.death, context.limits)}` : reply.reason;
    throw new CellhostError("guest_failed", `The toolbox could not be listed: ${why}. Check the files in toolboxDir.`);
  }
  return records(reply.value, ["name", "signature", "description"]);
}
