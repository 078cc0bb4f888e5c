// JSON-RPC 2.0 in both directions, with one addition: the notification `cancel`, whose `id` names a request.
import { CellhostError, type CellhostErrorCode, messageOf } from "../core/errors.ts";
import { isObject } from "../core/json.ts";

/** Carries whole messages, in order. */
export interface Transport {
  onMessage?: (text: string) => void;
  /** Why it has ended, once it has. */
  readonly reason?: string;
  readonly ended: Promise<string>;
  send(text: string): void;
}

export type Id = string | number;

/** A request that is being answered. A notification has no `id`. */
export interface Incoming {
  readonly id?: Id;
  /** Aborts when the other side cancels it. */
  readonly signal: AbortSignal;
}

/** Functions of one JSON argument. */
type Methods<T> = { [Name in keyof T]: (params: never, request: never) => unknown };
type Params<Method> = Method extends (params: infer First, request: never) => unknown
  ? unknown extends First
    ? []
    : [First, AbortSignal?]
  : never;
type Result<Method> = Method extends (params: never, request: never) => infer Value ? Awaited<Value> : never;

export const CODES = {
  parse: -32700,
  request: -32600,
  method: -32601,
  params: -32602,
  other: -32000,
  cancelled: -32800,
};
const MAX_OPEN_REQUESTS = 10_000;

/** The link ended before the answer came. The request may or may not have been carried out. */
export class LinkLost extends Error {}

/** An error that JSON-RPC has a number for. */
export class RpcError extends CellhostError {
  readonly number: number;

  constructor(number: number, message: string, code: CellhostErrorCode = "invalid_argument") {
    super(code, message);
    this.number = number;
  }
}

class Request implements Incoming {
  readonly id?: Id;
  #controller?: AbortController;

  constructor(id?: Id) {
    this.id = id;
  }

  /** Most requests never look at it, and making one is a good part of a small request's cost. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  cancel(): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(new RpcError(CODES.cancelled, "The request was cancelled.", "cancelled"));
  }
}

/** Calls the methods of the other side of a link, and answers its calls of `own`. */
export class Peer<Theirs extends Methods<Theirs>, Link extends Transport = Transport> {
  readonly link: Link;
  /** Hears of a request that never reached a handler, with as much of it as could be read. */
  onRefused?: (method: unknown, params?: unknown) => void;
  readonly #own: object;
  readonly #asked = new Map<unknown, { resolve(value: never): void; reject(error: unknown): void }>();
  readonly #open = new Map<unknown, Request>();
  #lastId = 0;

  /** Each of `own` gets the params and the `Incoming`. */
  constructor(link: Link, own: object) {
    this.link = link;
    this.#own = own;
    link.onMessage = (text) => void this.#receive(text);
    void link.ended.then((reason) => {
      for (const { reject } of this.#asked.values()) reject(new LinkLost(reason));
      this.#asked.clear();
    });
  }

  /** An abort tells the other side, and rejects at once. */
  request<Name extends keyof Theirs>(
    method: Name,
    ...[params, signal]: Params<Theirs[Name]>
  ): Promise<Result<Theirs[Name]>> {
    return new Promise((resolve, reject) => {
      if (this.link.reason) throw new LinkLost(this.link.reason);
      const id = ++this.#lastId;
      this.link.send(JSON.stringify({ jsonrpc: "2.0", id, method, params }));
      this.#asked.set(id, { resolve, reject });
      signal?.addEventListener("abort", () => {
        if (this.#asked.delete(id))
          this.link.send(JSON.stringify({ jsonrpc: "2.0", method: "cancel", params: { id } }));
        reject(signal.reason);
      });
    });
  }

  notify<Name extends keyof Theirs>(method: Name, ...[params]: Params<Theirs[Name]>): void {
    this.link.send(JSON.stringify({ jsonrpc: "2.0", method, params }));
  }

  /** Aborts the signals of the requests that are being answered. */
  cancelAll(): void {
    for (const request of this.#open.values()) request.cancel();
  }

  /** For a message of which only the `head` could be read, or that is no JSON. It fails the request that it seems to make, or to answer. */
  refuse(head: string, error: RpcError): void {
    const fields =
      /^\s*\{(?:\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*,)*\s*"id"\s*:\s*(\d{1,15}|"[\w-]*")\s*,(?:\s*"jsonrpc"[^,]*,)?\s*"(\w+)"/;
    const first = /^\s*\{(?:\s*"jsonrpc"[^,]*,)?\s*"(\w+)"/.exec(head)?.[1];
    const last = /,\s*"id"\s*:\s*(\d{1,15}|"[\w-]*")\s*(?:,\s*"jsonrpc"[^,]*)?\}\s*$/.exec(head.slice(-200))?.[1];
    const [, id = last ?? "null", next = first] = fields.exec(head) ?? [];
    const parsed = /^\d/.test(id) ? Number(id) : JSON.parse(id);
    const isAnswer = next === "result" || next === "error";
    if (isAnswer) this.#take(parsed)?.reject(error);
    else this.onRefused?.(/"method"\s*:\s*"([\w.]+)"/.exec(head.slice(0, 200))?.[1]);
    this.link.send(failure(isAnswer ? null : parsed, error));
  }

  async #receive(text: string): Promise<void> {
    let message: unknown;
    try {
      message = JSON.parse(text);
    } catch (error) {
      return this.refuse(text, new RpcError(CODES.parse, `The message is not JSON: ${messageOf(error)}`));
    }
    const batch =
      Array.isArray(message) && message.length > 0 && message.length <= MAX_OPEN_REQUESTS ? message : undefined;
    const replies = batch && (await Promise.all(batch.map((each) => this.#answer(each)))).filter(Boolean);
    const reply = replies ? replies.length > 0 && `[${replies.join(",")}]` : await this.#answer(message);
    if (reply) this.link.send(reply);
  }

  /** Gives the reply, if the message gets one. */
  async #answer(message: unknown): Promise<string | undefined> {
    const { jsonrpc, id, method, params, result, error } = isObject(message) ? message : ({} as Record<string, never>);
    const hasId = typeof id === "number" || typeof id === "string";
    if (method === undefined && id !== undefined && isObject(message) && (hasId || error)) {
      if (error) this.#take(id)?.reject(errorOf(error));
      else if (result !== undefined) this.#take(id)?.resolve(result as never);
      else this.#take(id)?.reject(new RpcError(CODES.request, 'The reply has neither "result" nor "error".'));
      return undefined;
    }
    const refusal = (why: string, code?: CellhostErrorCode) => {
      this.onRefused?.(method, params);
      return failure(hasId ? id : null, new RpcError(CODES.request, why, code));
    };
    if (jsonrpc !== "2.0" || typeof method !== "string" || !(hasId || id === undefined))
      return refusal('A request is an object with "jsonrpc": "2.0", a "method", and a number or a string as its "id".');
    if (this.#open.has(id))
      return refusal(`A request with the id ${JSON.stringify(id)} is still open. Give each its own.`);
    if (method === "cancel") {
      this.#open.get(isObject(params) && params.id)?.cancel();
      return hasId ? JSON.stringify({ jsonrpc, id, result: {} }) : undefined;
    }
    if (hasId && this.#open.size >= MAX_OPEN_REQUESTS)
      return refusal(`${MAX_OPEN_REQUESTS} requests are open. Wait for some.`, "unavailable");

    const request = new Request(hasId ? id : undefined);
    if (hasId) this.#open.set(id, request);
    try {
      const handler = Object.hasOwn(this.#own, method) ? Reflect.get(this.#own, method) : undefined;
      if (!handler) this.onRefused?.(method, params);
      if (!handler)
        throw new RpcError(CODES.method, `There is no method ${JSON.stringify(method.slice(0, 100))}.`, "not_found");
      const value = await handler(params, request);
      return hasId ? JSON.stringify({ jsonrpc, id, result: value ?? null }) : undefined;
    } catch (cause) {
      return hasId ? failure(id, cause) : undefined;
    } finally {
      this.#open.delete(id);
    }
  }

  #take(id: unknown) {
    const asked = this.#asked.get(id);
    this.#asked.delete(id);
    return asked;
  }
}

function failure(id: Id | null, cause: unknown): string {
  const data = { code: cause instanceof CellhostError ? cause.code : "unavailable" };
  const code = cause instanceof RpcError ? cause.number : CODES.other;
  return JSON.stringify({ jsonrpc: "2.0", id, error: { code, message: messageOf(cause), data } });
}

function errorOf(error: unknown): CellhostError {
  const { message, data } = isObject(error) ? error : { message: error, data: undefined };
  const code = isObject(data) && typeof data.code === "string" ? data.code : "unavailable";
  return new CellhostError(code as CellhostErrorCode, typeof message === "string" ? message : JSON.stringify(error));
}
