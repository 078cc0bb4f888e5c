import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import {
  createMcpHandler,
  isLegacyRequest,
  WebStandardStreamableHTTPServerTransport as Transport,
} from "@modelcontextprotocol/server";
import { CellhostError, messageOf } from "../core/errors.ts";
import { newToken, refuseForeign, refuseWithoutToken } from "../http/guard.ts";
import { httpUrl, TOKEN_VARIABLE } from "./address.ts";
import type { Endpoint } from "./server.ts";

/** Clients seldom say goodbye. One that is forgotten gets a 404, shakes hands again and finds its variables. */
const MAX_CLIENTS = 256;

/** Serves on loopback until `signal` aborts. Port 0 takes a free one. */
export async function serveOverHttp(endpoint: Endpoint, port: number, signal: AbortSignal): Promise<void> {
  const given = process.env[TOKEN_VARIABLE]?.trim();
  const token = given || newToken();
  const modern = createMcpHandler(endpoint.factory, { legacy: "reject" });
  endpoint.onToolsChanged(() => modern.notify.toolsChanged());
  const legacy = legacyHandler(endpoint);
  async function route(request: Request): Promise<Response> {
    if (new URL(request.url).pathname !== "/mcp") return rpcError(404, "MCP is served at /mcp.");
    return (await isLegacyRequest(request)) ? legacy(request) : modern.fetch(request);
  }

  const answer = (request: Request) => refuseForeign(request) ?? refuseWithoutToken(request, token) ?? route(request);
  const server = createServer(getRequestListener(answer, { overrideGlobalObjects: false }));
  try {
    await once(server.listen(port, "127.0.0.1"), "listening");
  } catch (error) {
    throw new CellhostError("unavailable", `Cannot use port ${port} (${messageOf(error)}). Give another with --port.`);
  }
  server.on("error", (error) => console.error(`cellhost: ${error.message}`)); // Such as no descriptor for a connection.
  console.error(`Serving MCP at ${httpUrl((server.address() as AddressInfo).port)}`);
  console.error(`Authorization: Bearer ${given ? `$${TOKEN_VARIABLE}` : token}`);

  if (!signal.aborted) await once(signal, "abort");
  server.close().closeAllConnections();
  await modern.close();
}

/**
 * A 2025 client sends its cancellations and its answers in requests of their own, which must reach the server that
 * has the call. So each gets a transport that lasts, where the SDK's fallback would make one for every request.
 */
function legacyHandler({ factory, onToolsChanged }: Endpoint): (request: Request) => Promise<Response> {
  /** Longest unheard first. */
  const clients = new Map<string, Transport>();
  const changed = { jsonrpc: "2.0", method: "notifications/tools/list_changed" } as const;
  onToolsChanged(() => Promise.allSettled([...clients.values()].map((transport) => transport.send(changed))));

  async function welcome(): Promise<Transport> {
    const transport = new Transport({
      sessionIdGenerator: randomUUID,
      async onsessioninitialized(id) {
        clients.set(id, transport);
        if (clients.size > MAX_CLIENTS) await clients.values().next().value?.close();
      },
    });
    transport.onclose = () => void clients.delete(transport.sessionId ?? "");
    await factory({ era: "legacy" }).connect(transport);
    return transport;
  }

  return async (request) => {
    const id = request.headers.get("mcp-session-id");
    if (id === null) return (await welcome()).handleRequest(request);
    const transport = clients.get(id);
    if (!transport) return rpcError(404, "This MCP session has ended. Send initialize again.");
    clients.delete(id);
    clients.set(id, transport);
    return transport.handleRequest(request);
  };
}

function rpcError(status: number, message: string): Response {
  return Response.json({ jsonrpc: "2.0", id: null, error: { code: -32000, message } }, { status });
}
