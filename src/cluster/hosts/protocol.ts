import type { Json, JsonObject } from "../../core/json.ts";
import type { Outcome } from "../../core/tool.ts";
import type { Incoming } from "../../rpc/peer.ts";

/** What a caller asks of a tool host. */
export interface HostMethods {
  /** With `retry`, MCP servers that have failed are first started again. */
  list(params: { retry: boolean }): Promise<{ tools: Json[]; warnings: string[] }>;
  call(
    params: { call: number; tool: string; args: JsonObject; raw: boolean; callId: string },
    request: Incoming,
  ): Promise<Outcome>;
}

/** What a tool host asks of a caller. */
export interface HostCallerMethods {
  /** Whether the call is still wanted. Until the caller has said yes, it knows that the tool has not run. */
  mayStart(call: number): boolean;
  toolsChanged(): void;
}
