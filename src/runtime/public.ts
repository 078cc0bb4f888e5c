import type { Language } from "../core/cell.ts";
import type { Json } from "../core/json.ts";
import type { BudgetOptions } from "../core/model-options.ts";
import type { Limits, SandboxOptions } from "../core/options.ts";
import type { ApprovalScope, Gate, Policy, ServerHealth } from "../core/tool.ts";
import type { AddToolsOptions, HostTool } from "../core/tool-options.ts";
import type { EventStream } from "../runs/stream.ts";
import type { CloseOptions, Session } from "../session/public.ts";

export interface OpenOptions {
  /** Default: the named session's own, else Python. */
  language?: Language;
  /** Keeps the session on disk. Opening the name again continues it. @mayBeEmpty */
  name?: string;
  /** Default: the runtime's. */
  workspace?: string;
  /** The only tools that the session has, named as in a policy: `["add", "fs.*"]`. Default: all. @mayBeEmpty */
  tools?: string[];
  /** Applies on top of the runtime's policy, which it can tighten and never loosen. So does each of a list. */
  policy?: Policy | Policy[];
  /** Default: the runtime's. */
  limits?: {
    /** @unbounded */
    timeoutMs?: number;
    /** @unbounded */
    silenceMs?: number;
    /** No more than the runtime's. @integer 1 */
    memoryMb?: number;
  };
  /** Narrows the runtime's sandbox, and can never widen it. */
  sandbox?: SandboxOptions;
  /** Applies on top of the runtime's budget: the lower of each cap holds. */
  budget?: BudgetOptions;
  /** Who is calling. Tools and `approve` get it as it is. It never enters the sandbox or the record. */
  context?: unknown;
  /** The program that the session serves, for the lists of runs. `guardRetries` then also looks at clients' earlier runs. */
  client?: string;
}

export interface InstructionsOptions {
  /** With `false` it names the servers that are still starting, and waits for none. */
  wait?: boolean;
}

/** What a runtime's options came to. */
export interface RuntimeInfo {
  /** Of cellhost. */
  version: string;
  workspace: string;
  stateDir: string;
  /** Whether a `cellhost` command with no options and no variables would use another state folder. */
  hasOwnStateDir: boolean;
  limits: Limits;
  /** Whether it masks personal data or secrets. */
  masks: boolean;
}

export interface AnswerOptions {
  /** A yes also allows the tool's other calls, for the rest of the cell or of the open session. */
  scope?: ApprovalScope;
}

/** A named session. */
export interface SessionInfo {
  name: string;
  language: Language;
  /** Whether some process has it open. */
  open: boolean;
  /** What it takes on disk. */
  bytes: number;
  /** In ms since the epoch. Absent if it has no checkpoint yet. */
  savedAt?: number;
}

export interface ReplayOptions {
  /** The files that the cells find. Default: the run's workspace as it is now, or for a cassette the runtime's. */
  workspace?: string;
  /** Works in that folder itself. Default: in a copy, which is then removed. */
  inPlace?: boolean;
  signal?: AbortSignal;
}

export interface Replay {
  /** Whether every cell had the same calls, status, `result` and `final`. */
  matched: boolean;
  divergence?: Divergence;
  /** How many cells matched. */
  cells: number;
  /** Other output that differs. */
  warnings: string[];
  /** The replay's own run. */
  runId: string;
}

/** The first difference from the record, at which the replay stopped. */
export interface Divergence {
  cellId: number;
  code: string;
  kind: "call" | "status" | "result" | "final";
  expected?: Json;
  actual?: Json;
  message: string;
}

/** Tools, policy and a sandbox, shared by the sessions that it opens. */
export interface Runtime extends AsyncDisposable {
  readonly info: RuntimeInfo;
  open(options?: OpenOptions): Promise<Session>;
  /** The guide that a model needs to write cells here. It is short, and the same from call to call. */
  instructions(language?: Language, options?: InstructionsOptions): Promise<string>;
  /** Gives every session further tools, at once. They replace any that were added here under those names. */
  addTools<Schemas>(
    tools: { [Name in keyof Schemas]: HostTool<Schemas[Name]> },
    options?: AddToolsOptions,
  ): Promise<void>;
  removeTools(names: string[]): Promise<void>;
  /** Its MCP servers and tool hosts, as they are now. */
  servers(): ServerHealth[];
  /** Resolves when no server is still starting. */
  ready(): Promise<void>;
  /** Calls the listener when tools come, go or change, and when a server's start ends. Gives a function that stops that. */
  onToolsChanged(listener: () => void): () => void;
  /** The text as a model may see it, with tokens for personal data and no secrets. */
  mask(text: string): string;
  /** Puts personal data back in place of its tokens. */
  unmask(text: string): string;
  /** The calls in this runtime's running cells that are waiting for a yes or no. */
  gates(): Gate[];
  /** Every gate that `answer` takes: also those of suspended cells on disk, and of other runtimes on the state folder. */
  allGates(): Promise<Gate[]>;
  /** Throws if the gate is not open. */
  answer(id: string, allowed: boolean, options?: AnswerOptions): void;
  /** Runs the cells of a run, or of the cassette at a path, again. Every call is answered from the record. */
  replay(runIdOrCassette: string, options?: ReplayOptions): Promise<Replay>;
  /** The named sessions of a workspace. Default: the runtime's. */
  sessions(options?: { workspace?: string }): Promise<SessionInfo[]>;
  /**
   * Closes the workspace's sessions and removes all that cellhost has stored of it, but not the folder itself. Throws
   * `session_locked` if another process is at work there.
   */
  forget(options: { workspace: string }): Promise<void>;
  /** The events of this runtime's runs from now until it closes. */
  events(): EventStream;
  /** Closes every session and stops every server. */
  close(options?: CloseOptions): Promise<void>;
}
