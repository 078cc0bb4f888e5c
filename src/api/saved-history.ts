// The history of sessions that no process holds.
import { stateDirOf, workspaceOf } from "../config/settings.ts";
import { CellhostError } from "../core/errors.ts";
import type { RuntimeOptions } from "../core/options.ts";
import { secondHand } from "../core/undo.ts";
import { ClosedHistory } from "../history/closed.ts";
import { Timeline } from "../history/index.ts";
import { startRuntime } from "../runtime/create-runtime.ts";
import type { Runtime } from "../runtime/public.ts";
import { lockSession, sessionFolder } from "../session/named.ts";
import type { Session } from "../session/public.ts";
import { localSessions } from "../session/saved-sessions.ts";
import type { SessionHistory } from "./held-history.ts";

/** A named session is opened only for what needs its variables, or its worker. Without a name only files can be restored. */
export async function savedHistory(options: RuntimeOptions, name: string | undefined): Promise<SessionHistory> {
  const where = { stateDir: stateDirOf(options), workspace: workspaceOf(options) };
  const isLocal = name === undefined || !options.cluster || options.cluster.sessions === "local";
  const folderOf = (each: string) => sessionFolder(where.stateDir, where.workspace, each);
  // This throws for a mistyped name, which opening would make into a new session.
  if (isLocal && name !== undefined) await localSessions(where).describe(name);
  let closed: ClosedHistory | undefined;
  let runtime: Runtime | undefined;
  let opening: Promise<Session> | undefined;

  async function open(): Promise<Session> {
    if (name === undefined) throw new CellhostError("cannot_undo", "Name the session to undo in.");
    await closed?.[Symbol.asyncDispose]();
    // No cell runs, so no tool is needed.
    const started = await startRuntime({ ...options, pool: undefined, mcpServers: {} });
    runtime = started;
    if (!isLocal) await (await started.services.savedSessions(where.workspace)).describe(name);
    return started.open({ name });
  }
  const session = () => (opening ??= open());

  async function reader(): Promise<Session | ClosedHistory> {
    if (opening || !isLocal || options.history === false) return session();
    const names = (await localSessions(where).list()).map((each) => each.name);
    closed ??= new ClosedHistory(
      { ...options.history, ...where },
      new Map(names.map((each) => [each, folderOf(each)])),
      name?.normalize(),
    );
    return closed;
  }

  /** For the session's next result. One that has been opened meanwhile sees the change as an outside one. */
  async function tell(notices: string[], folder: string): Promise<void> {
    const release = await lockSession(folder, name ?? "").catch(() => undefined);
    if (!release) return;
    const timeline = new Timeline(Number.POSITIVE_INFINITY, folder);
    timeline.tell(notices);
    timeline.close();
    release();
  }

  return {
    history: async () => (await reader()).history(),
    diff: async (id) => (await reader()).diff(id),
    versions: async (path) => (await reader()).versions(path),
    undo: async (how) => (await session()).undo(how),
    redo: async (how) => (await session()).redo(how),
    async restore(path, how) {
      const history = await reader();
      const done = await history.restore(path, how);
      if (history === closed && name !== undefined && done.files.length > 0 && !how?.dryRun)
        await tell(secondHand(done.notices, how?.by).slice(0, 1), folderOf(name));
      return done;
    },
    async [Symbol.asyncDispose]() {
      await Promise.all([closed?.[Symbol.asyncDispose](), runtime?.close()]);
    },
  };
}
