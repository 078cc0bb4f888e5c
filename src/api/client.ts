import { isObject, type Json } from "../core/json.ts";
import type { RuntimeOptions } from "../core/options.ts";
import { Tagged } from "../core/tagged.ts";
import {
  Denial,
  type HostTool,
  InvalidArguments,
  JsonText,
  NeedsApproval,
  UnreadableResult,
} from "../core/tool-options.ts";
import { type Id, type Incoming, LinkLost, type Peer, RpcError } from "../rpc/peer.ts";
import { isRounded, ROUNDED } from "./handlers.ts";
import type { ClientRequests, ClientTool, Notifications } from "./protocol.ts";
import type { LineTransport } from "./stdio.ts";

type Streams = Omit<Notifications, "dropped" | "toolsChanged">;
export type ClientPeer = Peer<ClientRequests & Notifications, LineTransport>;

/** Who is calling, from the id of a call or a gate and the context that the runtime gives with it. */
export type OriginOf = (id: string, context: unknown) => { session?: string; request?: Id; context?: Json };

/** A client's tools, as the runtime's. */
export function clientTools(
  peer: ClientPeer,
  originOf: OriginOf,
  tools: Record<string, ClientTool>,
  namespace?: string,
): Record<string, HostTool> {
  const entries = Object.entries(tools).map(([name, given]): [string, HostTool] => {
    const { id, needsApproval, accepts, ...traits } = given;
    const tool = id ?? (namespace ? `${namespace}.${name}` : name);
    const asks: HostTool["needsApproval"] = async (args, { callId, context }) => {
      const answer = await peer
        .request("tool.needsApproval", { ...originOf(callId, context), tool, args, callId })
        .catch(untilStopped);
      return answer?.needsApproval !== false;
    };
    const takes: HostTool["accepts"] = async (args, { callId, context }) => {
      const answer = await peer
        .request("tool.accepts", { ...originOf(callId, context), tool, args, callId })
        .catch(untilStopped);
      return answer?.accepts === true;
    };
    const execute: HostTool["execute"] = async (args, { callId, context, signal, language, approved }) => {
      if (peer.link.isBehind) await peer.link.caughtUp();
      signal.throwIfAborted();
      const result = await peer
        .request("tool.call", { ...originOf(callId, context), tool, args, callId, language, approved }, signal)
        .catch((error) => {
          if (error instanceof RpcError || error.code === "outcome_unknown") throw new UnreadableResult(error.message);
          if (error.code === "denied") throw new Denial(error.message);
          if (error.code === "needs_approval") throw new NeedsApproval(error.message);
          if (error.code === "invalid_arguments") throw new InvalidArguments(error.message);
          return untilStopped(error);
        });
      if (result?.tagged !== undefined && language === "python") return new Tagged(result.tagged);
      const fields = isObject(result) ? Object.keys(result) : result == null ? [] : ["other"];
      if (fields.length > 0 && !fields.includes("value") && typeof result.json !== "string")
        throw new UnreadableResult("The client's reply is neither { value } nor { json }.");
      if (isRounded(result?.value as Json)) throw new UnreadableResult(`${ROUNDED} Reply with { json }.`);
      return typeof result?.json === "string" ? new JsonText(result.json) : result?.value;
    };
    return [
      name,
      { ...traits, needsApproval: needsApproval ? asks : undefined, accepts: accepts ? takes : undefined, execute },
    ];
  });
  return Object.fromEntries(entries);
}

export function clientApproval(peer: ClientPeer, originOf: OriginOf): RuntimeOptions["approve"] {
  return async (gate, { signal, context }) =>
    (await peer.request("approve", { ...originOf(gate.runId, context), gate }, signal).catch(untilStopped))?.approval;
}

/**
 * A client that has gone has neither failed nor said no. Its sessions are being closed, which cancels the call and so
 * leaves its outcome unknown.
 */
function untilStopped(error: unknown): Promise<never> {
  return error instanceof LinkLost ? new Promise(() => {}) : Promise.reject(error);
}

/** Sends one request's notifications. It leaves them out while the client is behind, and says how many. */
export class Feed {
  readonly #peer: ClientPeer;
  readonly #incoming: Incoming;
  #dropped = 0;

  constructor(peer: ClientPeer, incoming: Incoming) {
    this.#peer = peer;
    this.#incoming = incoming;
  }

  send<Name extends keyof Streams>(
    method: Name,
    fields: Omit<Parameters<Streams[Name]>[0], "request" | "dropped">,
  ): void {
    const request = this.#incoming.id;
    if (request === undefined) return;
    if (this.#peer.link.isBehind) this.#dropped++;
    else {
      this.#peer.notify(method as "output", { ...fields, request, dropped: this.#dropped || undefined } as never);
      this.#dropped = 0;
    }
  }

  readonly end = (): void => {
    const [request, dropped] = [this.#incoming.id, this.#dropped];
    if (request !== undefined && dropped > 0) this.#peer.notify("dropped", { request, dropped });
  };
}
