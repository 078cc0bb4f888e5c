// The way into a sandbox that has a network of its own: a loopback port on the host for each of its servers.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { packageFile } from "../files/package-files.ts";
import { isLoopbackName } from "../http/guard.ts";
import type { Supervisor } from "../process/supervisor.ts";

/** Each is a small process in the sandbox. A browser opens six, and one for each WebSocket. */
const MAX_CONNECTIONS = 32;
const MAX_HEAD_BYTES = 65_536;
const PATIENCE_MS = 30_000;

/** A live sandbox. */
export interface Inside {
  supervisor: Supervisor;
  python: string;
  /** A folder that both sides see, and that the guest cannot swap. */
  spool: string;
}

/** One session's open ports. They outlast its guests, since each connection asks for the present one. */
export class Ports {
  readonly #inside: () => Inside | undefined;
  readonly #servers = new Map<number, Promise<Server>>();
  readonly #clients = new Set<Socket>();

  constructor(inside: () => Inside | undefined) {
    this.#inside = inside;
  }

  has(port: number): boolean {
    return this.#servers.has(port);
  }

  /** Gives the host's port for this one of the sandbox. */
  async open(port: number): Promise<number> {
    const listening = this.#servers.get(port) ?? this.#listen(port);
    this.#servers.set(port, listening);
    listening.catch(() => this.#servers.delete(port));
    return ((await listening).address() as AddressInfo).port;
  }

  async close(): Promise<void> {
    for (const server of await Promise.allSettled(this.#servers.values())) if ("value" in server) server.value.close();
    for (const client of this.#clients) client.destroy();
  }

  async #listen(port: number): Promise<Server> {
    const server = createServer({ allowHalfOpen: true }, (client) => {
      this.#clients.add(client.unref());
      client.on("close", () => this.#clients.delete(client)).on("error", () => client.destroy());
      this.#serve(client, port).catch(() => client.destroy());
    });
    server.maxConnections = MAX_CONNECTIONS;
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    return server.on("error", () => {}); // It could not accept a connection.
  }

  async #serve(client: Socket, port: number): Promise<void> {
    const head = await headOf(client);
    // A browser uses a connection for one name only, so the first request tells whether that name was rebound to us.
    if (!isLoopbackName(/\r\nhost:[ \t]*([^\r]*)/i.exec(head.toString("latin1"))?.[1] ?? ""))
      return refuse(client, "403 Forbidden", "This server answers only as 127.0.0.1 or localhost.");
    const inside = this.#inside();
    const server = inside && (await dial(inside, port));
    if (!server) return refuse(client, "502 Bad Gateway", `Nothing listens on port ${port} in the session's sandbox.`);
    if (client.destroyed) return void server.destroy();
    client.on("close", () => server.destroy());
    server.on("error", () => client.destroy()).on("close", () => client.destroySoon());
    server.write(head);
    client.pipe(server).pipe(client);
  }
}

/** Reads up to the end of the first request's headers, and leaves the socket paused. */
function headOf(client: Socket): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    let head = Buffer.alloc(0);
    const timer = setTimeout(reject, PATIENCE_MS).unref();
    const take = (chunk: Buffer) => {
      head = Buffer.concat([head, chunk]);
      if (!head.includes("\r\n\r\n") && head.length < MAX_HEAD_BYTES) return;
      clearTimeout(timer);
      client.pause().off("data", take);
      resolve(head);
    };
    client.on("data", take).once("end", reject).once("close", reject);
  });
}

/** The sandbox connects to us. If we connected to a path of its, a cell could put a link to any socket there. */
async function dial({ supervisor, python, spool }: Inside, port: number): Promise<Socket | undefined> {
  const path = join(spool, `port-${randomBytes(6).toString("hex")}`);
  const listener = createServer({ allowHalfOpen: true }).unref();
  listener.maxConnections = 1;
  try {
    await once(listener.listen(path), "listening");
    const argv = [python, "-I", "-S", packageFile("guests/supervisor/relay.py"), String(port), path];
    const relay = supervisor.spawn({ argv }, undefined, () => {});
    return await new Promise((resolve) => {
      const timer = setTimeout(() => void relay.signal("kill"), PATIENCE_MS).unref();
      listener
        .on("error", () => resolve(undefined))
        .on("connection", (socket) => {
          clearTimeout(timer);
          resolve(socket.unref().on("error", () => socket.destroy()));
        });
      void relay.exited.then(() => resolve(undefined));
    });
  } finally {
    listener.close();
  }
}

function refuse(client: Socket, status: string, reason: string): void {
  client.resume().end(`HTTP/1.1 ${status}\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n${reason}\n`);
}
