import type { Language } from "./cell.ts";
import type { ClusterOptions } from "./cluster-options.ts";
import type { RunEvent } from "./events.ts";
import type { AgentProfile, BudgetOptions, ModelChoice } from "./model-options.ts";
import type { ApprovalScope, Gate, Policy } from "./tool.ts";
import type { CommandOptions, HostTool, McpServerOptions } from "./tool-options.ts";

/** `Schemas` is inferred, and gives each host tool's `execute` its argument type. */
export interface RuntimeOptions<Schemas = Record<string, unknown>> {
  /** The guest's working folder and the only host folder it may write. Default: the current folder. */
  workspace?: string;
  /** Where sessions and runs are kept. Default: `$CELLHOST_STATE_DIR`, else the XDG state folder. */
  stateDir?: string;
  /** Default: `$VIRTUAL_ENV`, then the workspace's `.venv`, `python3` and uv. */
  python?: string;
  /** Only `false` runs cells unconfined. */
  sandbox?: SandboxOptions | false;
  limits?: Partial<Limits>;
  /** @library */
  tools?: { [Name in keyof Schemas]: HostTool<Schemas[Name]> };
  mcpServers?: Record<string, McpServerOptions>;
  commands?: Record<string, CommandOptions>;
  /** A folder of `.py`, `.js` and `.ts` files whose functions every cell can call. */
  toolboxDir?: string;
  policy?: Policy;
  /**
   * Answers gates. `"wait"` leaves them to `runtime.answer` or another process. With `"suspend"` a named session's cell
   * also returns, and `resume` goes on with it. Absent: they are denied.
   */
  approve?:
    | ((gate: Gate, context: { signal: AbortSignal; context: unknown }) => Approval | Promise<Approval>)
    | "wait"
    | "suspend";
  /** Hears every event of this runtime's runs, as it is recorded. */
  onEvent?: (event: RunEvent) => void;
  pii?: boolean | PiiOptions;
  /** Values to redact from tools' results, cells' output and the record, besides those found in the options. */
  secrets?: string[];
  /** Prunes the state folder at the start and then every hour. Absent: nothing is pruned. */
  retention?: RetentionOptions;
  /** Whether a session goes back to its state before a cell that crashed or had to be killed. Default: true. */
  rollback?: boolean;
  /** What `undo` can go back to. Only `false` switches it off. */
  history?: HistoryOptions | false;
  checkpoints?: {
    /** The least time between two checkpoints of a named session. Default: 250. */
    debounceMs?: number;
    /** How long a restore may take. A save gets twice as long. Default: 30,000. @integer 1 */
    timeoutMs?: number;
  };
  /** Guests started ahead of need. Each serves one session and is never reused. */
  pool?: {
    /** @integer */
    size?: number;
    preload?: string[];
    language?: Language;
  };
  /** NATS, for workers and tool hosts on other machines. Absent: everything runs here. */
  cluster?: ClusterOptions;
  /** Drives agents, and answers `llm_query` unless there is a `subModel`. */
  model?: ModelChoice;
  /** Answers `llm_query` and drives child agents. Default: `model`. */
  subModel?: ModelChoice;
  /** Where `openai-compatible/…` models are served. If there are none, it replaces the address of `model`'s provider. */
  baseUrl?: string;
  /** What each session, or each agent with all its children, may spend on models. */
  budget?: BudgetOptions;
  /** Profiles that `ask` picks by name. */
  agents?: Record<string, AgentProfile>;
}

/** `allow` also covers the tool's further calls, for the rest of the cell or of the open session. */
export type Approval = boolean | { allow: ApprovalScope };

export interface RetentionOptions {
  /** Runs, named sessions and file history that have not been used for this long are removed. */
  days?: number;
  /** Beyond this size the oldest are removed, but not a cell that can be resumed. */
  maxMb?: number;
}

export interface HistoryOptions {
  /** How many cells can be undone. Default: 20. @integer 1 */
  cells?: number;
  /** The room for a workspace's earlier files. Beyond it the oldest history goes. Default: 2,048. */
  maxMb?: number;
  /** A larger file has no copy: it comes back if deleted or replaced, and not if written to. Default: 1,024. */
  maxFileMb?: number;
  /** Further paths to leave out, as in a `.gitignore`. */
  ignore?: string[];
  /** Paths that another program saves while cells run. An undo never overwrites or removes one. */
  spare?: string[];
}

export interface SandboxOptions {
  backend?: "auto" | "bubblewrap" | "landlock" | "sandbox-runtime";
  /** Further paths that cells may read. */
  read?: string[];
  /** Further paths that cells may write. */
  write?: string[];
  /** No network (the default), all of it, or these domains only. */
  network?: boolean | string[];
  /** Variables that cells see. The host's own are never passed on. @types string number boolean */
  env?: Record<string, string>;
}

export interface Limits {
  /** How long a cell may run, not counting waits at gates and for models. 0 is no limit. */
  timeoutMs: number;
  /** How long a cell may go without output or a call. 0 is no limit. */
  silenceMs: number;
  /** How long an interrupted cell has to stop before it is killed. */
  graceMs: number;
  /** Memory of a session's processes together. 0 is no limit. @integer */
  memoryMb: number;
  /** Processes in a session. 0 is no limit. @integer */
  maxProcesses: number;
  /** What a result keeps of each of `stdout`, `stderr` and `repr`. @integer 1 */
  maxOutputBytes: number;
  /** Tool calls of one session that run at once. Further ones queue. @integer 1 */
  maxConcurrentCalls: number;
  /** Calls that one cell may make. Further ones raise `budget`. @integer 1 */
  maxCallsPerCell: number;
  /** Named sessions with a live process. Beyond it the longest idle go to disk until their next cell. @integer 1 */
  maxLiveSessions: number;
  /** How long a named session stays idle before it goes to disk. 0 is for ever. */
  idleMs: number;
  /** How long a gate stays open before its call is denied. 0 is for ever. @unbounded */
  gateTimeoutMs: number;
}

export const DEFAULT_LIMITS: Limits = {
  timeoutMs: 120_000,
  silenceMs: 0,
  graceMs: 1000,
  /** @integer */
  memoryMb: 4096,
  /** @integer */
  maxProcesses: 256,
  /** @integer 1 */
  maxOutputBytes: 16_384,
  /** @integer 1 */
  maxConcurrentCalls: 32,
  /** @integer 1 */
  maxCallsPerCell: 250_000,
  /** @integer 1 */
  maxLiveSessions: 32,
  idleMs: 0,
  gateTimeoutMs: 0,
};

export interface PiiOptions {
  /** Further kinds to mask: a label for the token, and a regular expression. */
  patterns?: Record<string, string | RegExp>;
  /** Tools that are given tokens in place of real values, named as in `policy`. */
  tokensOnly?: string[];
}

/** What a session has been granted beyond its sandbox, in real paths. `network: true` is all of it. */
export interface Access {
  read: string[];
  write: string[];
  network: string[] | true;
}
