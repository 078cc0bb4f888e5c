import type { Failed, Usage } from "../core/tool.ts";
import { IMAGE_TOKENS } from "./images.ts";

/** `images` are in base64. */
export type Message = { role: "user" | "assistant"; content: string; images?: string[] };

export interface ModelRequest {
  system?: string;
  messages: Message[];
  maxOutputTokens: number;
  /** The next request will start with this one, so the provider should cache it. */
  cache?: boolean;
}

/** Only a `complete` reply is a finished one. `stopped` is a refusal, a filter or a fault at the provider. */
export type ModelReply = { text: string; finish: "complete" | "cutOff" | "stopped" };

export type ModelProgress =
  /** Every five seconds while a request is open. `chars` is how much of the reply has come, thinking included. */
  | { type: "waiting"; model: string; ms: number; chars: number }
  /** A request failed, and attempt number `attempt` follows after `waitMs`. */
  | { type: "retry"; model: string; attempt: number; waitMs: number; reason: string };

export interface Model {
  name: string;
  /** The window, if it is known. */
  contextTokens?: number;
  maxOutputTokens: number;
  /** Dollars, if the price is known. `cacheRead` and `cacheWrite` are part of `input`. */
  cost(tokens: { input: number; output: number; cacheRead?: number; cacheWrite?: number }): number | undefined;
  /** Never rejects. When `signal` aborts, `spending` is told at once what has been consumed. */
  generate(
    request: ModelRequest,
    signal: AbortSignal,
    spending?: (usage: Usage) => void,
    retrying?: (reason: string) => void,
  ): Promise<{ kind: "replied"; reply: ModelReply; usage: Usage } | Failed>;
}

/** A rule of thumb, for sizing prompts. Budgets use `mostUsage`. */
export const CHARS_PER_TOKEN = 4;

export function textsOf({ system = "", messages }: Pick<ModelRequest, "system" | "messages">): string[] {
  return [system, ...messages.map((message) => message.content)];
}

/** An upper bound, since no token is shorter than a byte. The extra tokens cover a chat template's own. */
export function mostUsage(model: Model, request: ModelRequest): Usage {
  const images = request.messages.flatMap((message) => message.images ?? []).length * IMAGE_TOKENS;
  const input = textsOf(request).reduce((sum, text) => sum + Buffer.byteLength(text) + 16, 32 + images);
  const output = request.maxOutputTokens;
  const costUsd = model.cost({ input, output, cacheWrite: request.cache ? input : 0 });
  return { calls: 1, inputTokens: input, outputTokens: output, cachedInputTokens: 0, costUsd };
}
