// Lets a person's commands and the studio reach the sessions that this process holds. The socket is in the state folder,
// which no sandbox shows to a cell.
import { closeSync, mkdirSync, openSync, readdirSync, rmSync } from "node:fs";
import { createServer, type Server, type Socket } from "node:net";
import { basename, dirname, join } from "node:path";
import { isAlive, thisOwner } from "../files/owner.ts";
import type { OpenSession } from "../session/session.ts";

let serial = 0;

export function socketsFolder(stateDir: string): string {
  return join(stateDir, "sockets");
}

/** A socket's address has room for about 100 bytes, so on Linux it goes by a descriptor of its folder. */
export function addressOf(path: string): { address: string; release(): void } {
  if (process.platform !== "linux") return { address: path, release() {} };
  const fd = openSync(dirname(path), "r");
  return { address: `/proc/self/fd/${fd}/${basename(path)}`, release: () => closeSync(fd) };
}

/** One runtime's socket. It is made when a session first needs it. */
export class SessionSocket {
  readonly #stateDir: string;
  readonly #sessions: () => Iterable<OpenSession>;
  readonly #connections = new Set<Socket>();
  #server?: Server;

  constructor(stateDir: string, sessions: () => Iterable<OpenSession>) {
    this.#stateDir = stateDir;
    this.#sessions = sessions;
  }

  /** Without a socket the sessions work as ever, and a command says that it cannot reach them. */
  listen(): void {
    if (this.#server) return;
    const server = createServer((connection) => void this.#serve(connection)).on("error", () => {});
    this.#server = server.unref();
    try {
      const folder = socketsFolder(this.#stateDir);
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      for (const name of serial === 0 ? readdirSync(folder) : [])
        if (!isAlive(name.split(".")[0] as string)) rmSync(join(folder, name), { force: true });
      const { address, release } = addressOf(join(folder, `${thisOwner()}.${++serial}`));
      server.once("close", release).listen({ path: address, exclusive: true });
    } catch {
      // The disk is full.
    }
  }

  close(): void {
    this.#server?.close();
    for (const connection of this.#connections) connection.destroySoon();
  }

  async #serve(connection: Socket): Promise<void> {
    this.#connections.add(connection.unref().on("error", () => {}));
    connection.on("close", () => this.#connections.delete(connection));
    const { serveHistory } = await import("../api/local.ts");
    serveHistory(connection, (runId) => [...this.#sessions()].find((session) => session.runId === runId));
  }
}
