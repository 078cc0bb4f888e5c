import type { Language } from "./cell.ts";
import type { Json, JsonObject } from "./json.ts";

export type ToolErrorCode =
  "failed" | "invalid_arguments" | "unknown_tool" | "denied" | "timeout" | "budget" | "outcome_unknown" | "diverged";

/** How a call ended. */
export type Outcome = Returned | Failed;

export interface Returned {
  kind: "returned";
  value: Json;
  /** `value` is JSON text for the guest to parse, which keeps Python's large integers exact, or is a tagged value. */
  encoding?: "json" | "tagged";
  /** `value` holds MCP blocks with base64 in them, which the guest keeps out of what it prints. */
  binary?: true;
  /** Sentences that join the cell's notices. */
  warnings?: string[];
  usage?: Usage;
}

export interface Failed {
  kind: "failed";
  code: ToolErrorCode;
  message: string;
  usage?: Usage;
}

export function failed(code: ToolErrorCode, message: string): Failed {
  return { kind: "failed", code, message };
}

/** What model calls consumed. `inputTokens` includes the cached ones. */
export interface Usage {
  calls: number;
  inputTokens: number;
  outputTokens: number;
  cachedInputTokens: number;
  /** Absent when the model's price is not known. */
  costUsd?: number;
}

export interface ToolInfo {
  /** The raw names joined by dots, as in policy, gates and records: `fs.read-file`. */
  name: string;
  path: string[];
  /** The same path in identifiers, as a cell writes it: `fs.read_file`. Policy rules match either form. */
  callable: string[];
  /** A `builtin` only looks at cellhost itself: it is exempt from policy and left out of a cell's `calls`. */
  source: "function" | "mcp" | "command" | "remote" | "model" | "builtin";
  description: string;
  inputSchema: JsonObject;
  outputSchema?: JsonObject;
  readOnly: boolean;
  idempotent: boolean;
  effects: string[];
  /** Why the default policy asks before a call. Absent when it allows the call. */
  asks?: string;
  /** Its arguments are what is granted. So a yes covers one call, and only a rule with its exact name allows it unasked. */
  asksEachTime?: true;
  /** Cells can also call it by the last part of `callable` alone. */
  global?: boolean;
  /** A Python cell gives it tagged values. */
  tagged?: boolean;
}

export interface Tool extends ToolInfo {
  /** A throw counts as the outcome `failed`, except that `NeedsApproval` opens a gate. */
  invoke(args: JsonObject, context: InvokeContext): Promise<Outcome>;
  /** Says what is wrong with the arguments, with the signature, or nothing if they are right. */
  check?(args: Json, callId?: string, context?: unknown): Promise<string | undefined> | string | undefined;
  /** Turns checked arguments into those that a gate shows and `invoke` gets, such as real paths, or refuses the call. */
  settle?(args: JsonObject): Promise<{ args: JsonObject } | Failed>;
  /** Whether this call can do without the approval that `asks` calls for. A policy's "ask" still holds. */
  skipsApproval?(args: JsonObject, callId: string, context?: unknown): Promise<boolean>;
  /** The `PROVIDER/NAME` of the model that would answer. Never throws. */
  modelOf?(args: Json): string | undefined;
  /** The cell's clocks stop while it runs, as they do for a model. */
  pausesClocks?: true;
  /** The most that a model call can consume, which the budget sets aside before it starts. */
  estimate?(args: JsonObject): Usage;
}

export interface InvokeContext {
  signal: AbortSignal;
  callId: string;
  /** The cell called `tool.raw(…)`. */
  raw: boolean;
  /** A yes at a gate let this call through. */
  approved?: boolean;
  /** That of the calling cell, for a tool that is `tagged`. */
  language?: Language;
  /** What the session was opened with. */
  context?: unknown;
  /** Says what the call has consumed so far, which is recorded if it is cancelled. */
  spending?(usage: Usage): void;
  /** Says why the call is being tried again, for whoever watches its run. */
  retrying?(reason: string): void;
}

/** For each bare name, the path of its tool and the parameters that it takes by position. */
export type GlobalTools = Record<string, { path: string[]; parameters: string[] }>;

/** A call as a cell makes it. */
export interface CallRequest {
  /** Each segment is a raw name or an identifier. */
  path: string[];
  args: Json;
  raw?: boolean;
  /** The name is one of a cell's global functions, such as `search_tools`, and not under `tools`. */
  global?: boolean;
  /** In a `.map`, how many calls come after this one. */
  following?: number;
}

/** A call waiting for a person's yes or no. */
export interface Gate {
  id: string;
  tool: string;
  args: JsonObject;
  effects: string[];
  reason: string;
  runId: string;
  /** Absent for a gate of the first release. */
  workspace?: string;
  /** The session's name, if it has one. */
  session?: string;
  /** In a `.map`, how many calls of this tool come after this one. */
  following?: number;
  /** The cell ran again and came out otherwise, as `reason` says, so no earlier yes or policy lets this call through. */
  reasked?: true;
  /** A yes covers this call alone, whatever its scope. */
  single?: true;
  /** In ms since the epoch. Absent if it does not expire. */
  expiresAt?: number;
}

/** How long a yes covers a tool's further calls: for the rest of the cell, or of the open session. */
export type ApprovalScope = "cell" | "session";

/** Maps dotted names, in which `*` matches anything, to a decision. The most specific rule wins. */
export type Policy = Record<string, "allow" | "ask" | "deny">;

export interface ServerHealth {
  name: string;
  /** A server that has `failed` is tried again on its next use. */
  state: "starting" | "ready" | "failed";
  tools: number;
  error?: string;
  /** What the server wants a model to know. */
  instructions?: string;
  /** What was odd about its tools or its output. */
  warnings: string[];
}
