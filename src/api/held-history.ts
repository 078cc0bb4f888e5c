// The history of a session that another process holds.
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { CellhostError, codeOf } from "../core/errors.ts";
import { ownerPid } from "../files/owner.ts";
import { LinkLost, Peer } from "../rpc/peer.ts";
import type { RunSummary } from "../runs/list.ts";
import { readEnds } from "../runs/read.ts";
import { addressOf, socketsFolder } from "../runtime/socket.ts";
import type { Session } from "../session/public.ts";
import type { HistoryMethod } from "./local.ts";
import type { Requests } from "./protocol.ts";
import { LineTransport } from "./stdio.ts";

const PING_MS = 3000;

export type SessionHistory = Pick<Session, "history" | "diff" | "versions" | "undo" | "redo" | "restore"> &
  AsyncDisposable;

export function isOpen({ state }: Pick<RunSummary, "state">): boolean {
  return state === "working" || state === "waiting";
}

export function ownerOf(stateDir: string, runId: string): string {
  const { first } = readEnds(stateDir, runId);
  return (first?.type === "run.started" && first.owner) || "";
}

export function heldHistory(stateDir: string, runId: string, signal?: AbortSignal): SessionHistory {
  type Methods = Pick<Requests, HistoryMethod> & { ping(params: object): object };
  const [folder, owner] = [socketsFolder(stateDir), ownerOf(stateDir, runId)];

  /** A process has a socket for each of its runtimes. */
  async function request<Name extends HistoryMethod>(method: Name, params: object): Promise<ReturnType<Methods[Name]>> {
    for (const name of existsSync(folder) ? readdirSync(folder) : []) {
      if (!name.startsWith(`${owner}.`)) continue;
      const { address, release } = addressOf(join(folder, name));
      const connection = connect(address);
      try {
        await once(connection, "connect").finally(release);
        const peer = new Peer<Methods>(new LineTransport(connection, connection), {});
        // A process that is stopped would do what it was asked whenever it goes on, long after its person has left.
        await peer.request("ping", {}, AbortSignal.timeout(PING_MS));
        return (await peer.request(method as "session.undo", { session: runId, ...params }, signal)) as never;
      } catch (error) {
        if (error instanceof DOMException && error.name === "TimeoutError")
          throw new CellhostError(
            "session_locked",
            `The session is open in process ${ownerPid(owner)}, which does not answer. If it is stopped, let it go on.`,
          );
        if (error instanceof LinkLost)
          throw new CellhostError(
            "unavailable",
            "The process that holds the session ended before it answered. See its history for what was done.",
          );
        if (!["closed", "ECONNREFUSED", "ENOENT"].includes(String(codeOf(error)))) throw error;
      } finally {
        connection.destroy();
      }
    }
    throw new CellhostError(
      "session_locked",
      `The session is open in process ${ownerPid(owner)}, which does not offer its history: it keeps none, is closing, or is an older cellhost. Try again when that has ended.`,
    );
  }

  return {
    history: async () => (await request("session.history", {})).entries,
    diff: async (id) => (await request("session.diff", { id })).text,
    versions: async (path) => (await request("session.versions", { path })).versions,
    undo: (options) => request("session.undo", { ...options }),
    redo: (options) => request("session.redo", { ...options }),
    restore: (path, options) => request("session.restore", { path, ...options }),
    async [Symbol.asyncDispose]() {},
  };
}
