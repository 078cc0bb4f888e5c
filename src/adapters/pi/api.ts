// The part of pi's extension API that we use. test/counterparts/pi.mjs runs it against the real thing.
import type { Image } from "../../core/content.ts";
import type { Json, JsonObject } from "../../core/json.ts";

export interface Pi {
  on(event: "session_start" | "session_tree" | "session_shutdown", handler: Handler<unknown>): void;
  on(
    event: "before_agent_start",
    handler: Handler<{ systemPromptOptions: { sections: Record<string, string> } }>,
  ): void;
  registerTool(tool: ToolDefinition): void;
  getAllTools(): PiTool[];
  getActiveTools(): string[];
  /** It came with pi 1.10, and we only look whether it is there. */
  getPendingNamespaces?: unknown;
}

type Handler<Event> = (event: Event, context: Context) => Promise<void> | void;

export interface Context {
  cwd: string;
  hasUI: boolean;
  ui: {
    select(
      title: string,
      choices: string[],
      options: { signal: AbortSignal; blockedKind: "permission" },
    ): Promise<string | undefined>;
    notify(message: string, level: "info" | "warning"): void;
  };
  sessionManager: {
    getSessionId(): string;
    /** Undefined if pi does not keep the conversation. */
    getSessionFile(): string | undefined;
    /** The entries from the first to the current one. */
    getBranch(): Entry[];
    /** Those of all branches, in the order that they were made. */
    getEntries(): Entry[];
  };
  model: PiModel | undefined;
  modelRegistry: {
    streamSimple(
      model: PiModel,
      request: { messages: { role: "user"; content: ToolResult["content"]; timestamp: number }[] },
      options: { signal?: AbortSignal; maxTokens: number },
    ): { result(): Promise<PiMessage> };
  };
}

export interface Entry {
  message?: { role: string; toolName?: string; toolCallId?: string; details?: unknown };
}

export interface ToolContext extends Context {
  executeTool(
    name: string,
    args: JsonObject,
    options: { signal: AbortSignal },
  ): Promise<{ result: ToolResult; isError: boolean }>;
}

export interface PiTool {
  name: string;
  description: string;
  parameters: JsonObject;
  outputSchema?: JsonObject;
  exposure: "direct" | "model-only" | "codemode" | "deferred" | "hidden";
  annotations?: { readOnlyHint?: boolean; idempotentHint?: boolean };
  sourceInfo: { source: string };
}

interface ToolDefinition extends Pick<PiTool, "name" | "description" | "parameters" | "exposure"> {
  label: string;
  promptSnippet: string;
  executionMode: "sequential";
  reachesTools(): "all";
  execute(
    callId: string,
    args: JsonObject,
    signal: AbortSignal | undefined,
    onUpdate: ((partial: ToolResult) => void) | undefined,
    context: ToolContext,
  ): Promise<ToolResult>;
}

export interface ToolResult {
  content: ({ type: "text"; text: string } | Image)[];
  /** Kept in the conversation, and not shown to the model. */
  details: unknown;
  structuredContent?: Json;
  usage?: PiUsage;
  isError?: boolean;
}

interface PiModel {
  input: ("text" | "image")[];
  maxTokens: number;
}

interface PiMessage {
  content: { type: string; text?: string }[];
  stopReason: string;
  errorMessage?: string;
  usage: PiUsage;
}

type Kinds = Record<"input" | "output" | "cacheRead" | "cacheWrite", number>;
export type PiUsage = Kinds & { totalTokens: number; cost: Kinds & { total: number } };
