// The API's operations on history, for a person, on the socket of the process that holds a session. There a session is
// named by its run.
import type { Socket } from "node:net";
import { CellhostError } from "../core/errors.ts";
import { type Incoming, Peer } from "../rpc/peer.ts";
import type { Session } from "../session/public.ts";
import type { OpenSession } from "../session/session.ts";
import { checkParams, type Handlers } from "./handlers.ts";
import { LineTransport } from "./stdio.ts";

export type HistoryMethod = `session.${"history" | "diff" | "versions" | "undo" | "redo" | "restore"}`;

/** `use` gives each its session, when that is its turn. Only those that `change` something must wait for one. */
export function historyHandlers(
  use: <T>(id: string, request: Incoming, work: (session: Session) => Promise<T>, changes?: true) => Promise<T>,
): Handlers<HistoryMethod> {
  return {
    "session.history": ({ session }, request) => use(session, request, async (it) => ({ entries: await it.history() })),
    "session.diff": ({ session, id }, request) => use(session, request, async (it) => ({ text: await it.diff(id) })),
    "session.versions": ({ session, path }, request) =>
      use(session, request, async (it) => ({ versions: await it.versions(path) })),
    "session.undo": ({ session, ...options }, request) => use(session, request, (it) => it.undo(options), true),
    "session.redo": ({ session, ...options }, request) => use(session, request, (it) => it.redo(options), true),
    "session.restore": ({ session, path, ...options }, request) =>
      use(session, request, (it) => it.restore(path, options), true),
  };
}

export function serveHistory(connection: Socket, sessionOf: (runId: string) => OpenSession | undefined): void {
  const link = new LineTransport(connection, connection);
  const handlers = historyHandlers(async (runId, { signal }, work, changes) => {
    const session = sessionOf(runId);
    if (!session) throw new CellhostError("closed", "The process no longer holds this session.");
    return changes ? session.change((it) => work(it as Session), signal) : work(session);
  });
  const checked = Object.entries(handlers).map(([method, handler]) => [
    method,
    (params: unknown, request: Incoming) => {
      checkParams(method, params);
      return handler(params as never, request);
    },
  ]);
  const peer = new Peer(link, { ...Object.fromEntries(checked), ping: () => ({}) });
  void link.ended.then(() => peer.cancelAll());
}
