import type { Cell, Language, Output, Variable } from "./cell.ts";
import type { ExecOptions, ExecResult } from "./exec.ts";
import type { Encoding, Json, JsonObject } from "./json.ts";
import type { Access, SandboxOptions } from "./options.ts";
import type { ApprovalScope, Gate, GlobalTools, Outcome, Policy, ToolInfo, Usage } from "./tool.ts";
import type { FileVersions, Restored, Undo, UndoOptions } from "./undo.ts";
import type { Values } from "./values.ts";

/** One line of a run's record, and one item of the runtime's event stream. `at` is in ms since the epoch. */
export type RunEvent = RunEntry & { runId: string; at: number };

export type RunEntry =
  | RunStarted
  /**
   * `after` is the step whose variables the cell starts with. With `resumed`, this is a further attempt at a cell
   * that the earlier run `resumes` left unfinished.
   */
  | ({ type: "cell.started"; cellId: number; after?: number; resumed?: true; resumes?: string } & CellSource)
  | ({ type: "cell.output"; cellId: number } & Output)
  /** What the cell has got since its last such event. It comes before any call that could hold one of them. */
  | { type: "cell.values"; cellId: number; values: Values }
  /** With `skipped`, none of its code ran. A cell that went to disk at a gate has no such event. */
  | ({ type: "cell.finished"; cellId: number; cell: Cell; skipped?: true; versions?: FileVersions } & VariableList)
  | ({ type: "variable.set"; name: string; value: Json; encoding?: Encoding } & VariableList)
  | { type: "session.reset" }
  | ({ type: "session.undone"; redo?: true } & Omit<UndoOptions, "cells" | "dryRun"> & Undo & VariableList)
  | ({ type: "session.restored"; path: string } & Pick<UndoOptions, "by"> & Restored)
  | { type: "session.marked"; name: string }
  /** `input` is text, or with `encoding` bytes. A command shares its session's numbers with the cells. */
  | ({ type: "command.started"; commandId: number; argv: string[]; input?: string; encoding?: "base64" } & Pick<
      ExecOptions,
      "cwd" | "env" | "timeoutMs"
    >)
  | { type: "command.finished"; commandId: number; result: ExecResult }
  | CallStarted
  /** Written before the tool is. A call without it never reached its tool in this run. `allowedBy` is a gate's id. */
  | { type: "call.invoked"; callId: string; allowedBy?: string }
  | CallFinished
  | { type: "gate.opened"; callId: string; gate: Gate }
  /** With `scope`, the answer also allowed the tool's further calls in that cell or session. */
  | { type: "gate.closed"; gateId: string; decision: GateDecision; scope?: ApprovalScope }
  | RunFinished;

/** All that it takes to run a cell again. */
export interface CellSource {
  code: string;
  /** Only if the cell has its own. */
  language?: Language;
  /** The tools that it could call by a bare name. */
  globals?: GlobalTools;
  /** The tools that take tagged values. Even empty, it also asks for `result` and `final` in that form. */
  tagged?: string[];
  /** A digest of its key. */
  key?: string;
}

export type GateDecision = "allowed" | "denied" | "withdrawn" | "expired";

/** The session's variables after an event. Absent if they are as they were. */
export interface VariableList {
  /** The first 200. */
  variables?: Variable[];
  /** How many there are beyond those. */
  moreVariables?: number;
}

export interface RunStarted extends VariableList {
  type: "run.started";
  kind: "session" | "agent";
  /** The run that started this one. */
  parent?: string;
  /** The session's name, if it has one. */
  name?: string;
  language: Language;
  workspace: string;
  /** Seeds `random`, `Math.random` and Python's hashes. */
  seed?: number;
  /** The step of the checkpoint that the run started from and has pinned. */
  after?: number;
  /** The number of the session's last step before it, if that is not `after`. */
  step?: number;
  /** Further paths that its cells could read. */
  read?: string[];
  /** What `request_access` had granted the session in its earlier runs. */
  access?: Access;
  /** The session's own limits, without its variables, which `cellhost resume` applies again. */
  narrowed?: { policy?: Policy | Policy[]; tools?: string[]; sandbox?: Omit<SandboxOptions, "env"> };
  question?: string;
  /** The MCP client that the session serves. */
  client?: string;
  /** Ties an agent's attempts together: the id of the call that started a child, or of a resumed agent's first run. */
  work?: string;
  /** The top agent's settings, which resuming it needs. */
  agent?: JsonObject;
  /** The run that this one replays. */
  replays?: string;
}

export interface CallStarted {
  type: "call.started";
  /** A call keeps its id when its cell is resumed. */
  callId: string;
  /** Absent for an agent's own turns. */
  cellId?: number;
  tool: string;
  args: Json;
  /** The name as the cell wrote it, if that is not `tool`. */
  calledAs?: string;
  raw?: true;
  /** Absent when there is no such tool. */
  source?: ToolInfo["source"];
  /** For a model's call, `PROVIDER/NAME`. */
  model?: string;
  changing?: true;
  /** The tool is read-only or idempotent, so a call whose outcome was lost can be made again. */
  repeatable?: true;
  /** An earlier record answered, and no tool ran. */
  replayed?: true;
}

export interface CallFinished {
  type: "call.finished";
  callId: string;
  outcome: Outcome;
  durationMs: number;
  /** The cell ended or was stopped first, so `outcome` is not the tool's. */
  cancelled?: true;
}

export interface RunFinished {
  type: "run.finished";
  ending?: string;
  answer?: Json;
  /** An agent's usage, with that of its children. */
  usage?: Usage;
  totals?: RunTotals;
}

export interface RunTotals {
  cells: number;
  calls: number;
  /** The status of the latest cell. */
  lastCell?: "running" | Cell["status"];
  /** When that began. */
  lastCellAt?: number;
  /** Cells that ended in an error, a timeout or a crash. The first release did not count them. */
  failedCells?: number;
  failedCalls?: number;
  /** The first failed cell's error, on one line. */
  error?: string;
  /** What this run's own model calls consumed. Those answered from a record cost nothing. */
  usage?: Usage;
}
