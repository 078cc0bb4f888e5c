export { loadConfig } from "./config/load.ts";
export type { CallSummary, Cell, CellError, Display, FileChange, Language, Output, Variable } from "./core/cell.ts";
export type { ClusterOptions } from "./core/cluster-options.ts";
export { CellhostError, type CellhostErrorCode } from "./core/errors.ts";
export type { RunEvent } from "./core/events.ts";
export type { ExecOptions, ExecResult } from "./core/exec.ts";
export type { FileInfo, Files } from "./core/files.ts";
export { formatCell } from "./core/format.ts";
export type { Json, JsonObject } from "./core/json.ts";
export type { AgentProfile, BudgetOptions, ModelChoice, ModelSettings } from "./core/model-options.ts";
export type {
  Approval,
  HistoryOptions,
  Limits,
  PiiOptions,
  RetentionOptions,
  RuntimeOptions,
  SandboxOptions,
} from "./core/options.ts";
export type { ApprovalScope, Gate, Policy, ServerHealth, ToolErrorCode, Usage } from "./core/tool.ts";
export {
  type AddToolsOptions,
  type CommandOptions,
  Denial,
  type HostTool,
  JsonText,
  type McpServerOptions,
} from "./core/tool-options.ts";
export type { HistoryEntry, RedoOptions, Restored, RestoreOptions, Undo, UndoOptions, Version } from "./core/undo.ts";
export type { EventStream } from "./runs/stream.ts";
export { createRuntime } from "./runtime/create-runtime.ts";
export type {
  AnswerOptions,
  Divergence,
  InstructionsOptions,
  OpenOptions,
  Replay,
  ReplayOptions,
  Runtime,
  RuntimeInfo,
  SessionInfo,
} from "./runtime/public.ts";
export type {
  CloseOptions,
  Execution,
  ForkOptions,
  ResumeOptions,
  RunOptions,
  Session,
  Unfinished,
} from "./session/public.ts";
