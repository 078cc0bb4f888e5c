import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  type ClientCapabilities,
  type Implementation,
  type ListToolsResult,
  type McpRequestContext,
  McpServer,
  type ServerContext,
} from "@modelcontextprotocol/server";
import type { RunEvent } from "../core/events.ts";
import type { RuntimeOptions } from "../core/options.ts";
import { oneLine } from "../core/text.ts";
import type { Runtime } from "../runtime/public.ts";
import { Cells } from "./cells.ts";
import { describe } from "./descriptions.ts";
import { canElicit, Elicitation } from "./elicitation.ts";
import { FileResources } from "./files.ts";
import { addHistoryTools } from "./history-tools.ts";
import { News } from "./news.ts";
import { addTools, type Caller } from "./tools.ts";

export type ServerFactory = (context: McpRequestContext) => McpServer;

/** What a transport serves. */
export interface Endpoint {
  /** Makes a server for a connection or a request. All of them share the runtime's sessions and cells. */
  factory: ServerFactory;
  /** The listener is to tell the clients. It may reject. */
  onToolsChanged(listener: () => unknown): void;
  /** Is to hear each of the runtime's events. */
  onEvent(event: RunEvent): void;
}

export interface Timing {
  replyWithinMs: number;
  saveWithinMs: number;
  /** The most that a cell may ask for. 0 is no limit. */
  maxTimeoutMs: number;
}

export function createEndpoint(runtime: Runtime, options: RuntimeOptions, timing: Timing, http: boolean): Endpoint {
  const { info } = runtime;
  const cells = new Cells(runtime, timing.saveWithinMs);
  const changed = () => void cells.changes.emit("change");
  const elicitation = new Elicitation(runtime, changed);
  const descriptions = describe(runtime, options, http);
  const news = new News(cells);
  const shared = { ...timing, info, cells, news, elicitation, descriptions, files: new FileResources(cells, runtime) };
  const identity = { name: "cellhost", version: info.version };

  const factory: ServerFactory = ({ era }) => {
    const server = new McpServer(identity, {
      capabilities: { tools: { listChanged: true }, resources: { listChanged: false } },
      instructions: shared.descriptions.overview,
      requestState: { verify: shared.elicitation.verify },
    });
    const callerOf = (context: ServerContext) => (era === "legacy" ? legacyCaller(server) : modernCaller(context));
    addTools(server, shared, callerOf);
    addHistoryTools(server, shared, callerOf);
    shared.files.addTo(server, (context) => callerOf(context).name);
    // The description of `execute` names the user's tools, which the handshake must not wait for.
    server.server.use("tools/list", async (request, context, next) => {
      const description = await shared.descriptions.execute();
      const listing = (await next(request, context)) as ListToolsResult;
      const tools = listing.tools.map((tool) => (tool.name === "execute" ? { ...tool, description } : tool));
      return { ...listing, tools };
    });
    return server;
  };
  function onEvent(event: RunEvent): void {
    news.hear(event);
    if (event.type === "gate.closed") elicitation.closed(event.gateId);
    if (event.type === "gate.closed" || event.type === "gate.opened") changed();
  }
  return { factory, onEvent, onToolsChanged: shared.descriptions.onChange };
}

function legacyCaller({ server }: McpServer): Caller {
  return {
    name: nameOf(server.getClientVersion()),
    asks: canElicit(server.getClientCapabilities()) ? "dialog" : "never",
    takesLinks: (server.getNegotiatedProtocolVersion() ?? "") >= "2025-06-18",
  };
}

function modernCaller({ mcpReq }: ServerContext): Caller {
  const envelope = (mcpReq.envelope ?? {}) as Record<string, unknown>;
  return {
    name: nameOf(envelope[CLIENT_INFO_META_KEY] as Implementation | undefined),
    asks: canElicit(envelope[CLIENT_CAPABILITIES_META_KEY] as ClientCapabilities | undefined) ? "round" : "never",
    takesLinks: true,
  };
}

function nameOf(client: Implementation | undefined): string {
  return oneLine(client?.name ?? "", 100) || "MCP client";
}
