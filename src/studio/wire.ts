// What the studio's server and its page say to each other. They ship together, so this is not a public format.
import type { Cell, Language, Output, Placement, Variable } from "../core/cell.ts";
import type { GateDecision } from "../core/events.ts";
import type { ExecResult } from "../core/exec.ts";
import type { ApprovalScope, Gate, ToolErrorCode, Usage } from "../core/tool.ts";
import type { HistoryEntry, Restored, Undo, UndoOptions } from "../core/undo.ts";
import type { Links, RunSummary } from "../runs/list.ts";
import type { Progress } from "../runs/progress.ts";
import type { ServerHealth } from "../tools/source.ts";

/** A text that is longer than this has been cut, and its ref fetches the whole. */
export const MAX_TEXT_CHARS = 100_000;

export interface Status {
  workspace: string;
  /** How many runs wait for a person, here or in their own program. */
  waiting: number;
  /** The gates that can be answered here, oldest first. */
  gates: Pick<Gate, "id" | "runId">[];
  held: HeldAnswer[];
  launches: Launch[];
}

/** An answer that has no effect until its cell is resumed. */
export interface HeldAnswer {
  gateId: string;
  tool: string;
  allowed: boolean;
  /** The cell's latest attempt. */
  run: RunRow;
}

export interface RunRow extends Omit<RunSummary, "question"> {
  /** The question, or else the first line of code. */
  title: string;
  failed: boolean;
  /** The first thing to know before trusting a question's answer or a replay's match. */
  warning?: string;
  /** An agent's limit. */
  maxTurns?: number;
}

/** An agent's `usage` here is the sum of `ownUsage` over it, its earlier attempts and their children. */
export interface LinkedRun extends RunRow, Links {}

export interface RunsPage {
  rows: LinkedRun[];
  /** How many runs match, on all pages. */
  total: number;
  /** How many of them come before this page. */
  skip: number;
}

export interface RunUpdate {
  run: RunRow;
  steps: RunItem[];
  /** Where to read on. */
  offset: number;
  /** Whether to read on at once. */
  more: boolean;
  damaged: number;
  progress: Progress;
}

/** An event of a record, cut down to what the page shows. A `ref` fetches the value that its `preview` begins. */
export type RunItem = { at: number } & (
  | { type: "question"; text: string; ref: string; warnings: string[] }
  | { type: "note"; text: string }
  /** The session goes on, and so gives up a cell that is unfinished. */
  | { type: "newStep" }
  | { type: "set"; name: string; preview: string }
  /** Without a `list`, they are not known. */
  | { type: "variables"; list?: Variable[]; more?: number }
  /** `part` is what it was limited to. */
  | ({ type: "undone"; redo?: true; part?: string } & Omit<Undo, "state"> & Who)
  | ({ type: "restored"; path: string } & Restored & Who)
  | { type: "cell"; code: string; ref: string; cellId: number; resumed?: true }
  | ({ type: "output"; cellId: number } & Output)
  | { type: "result"; cellId: number; result: CellResult }
  | { type: "command"; commandId: number; line: string; cwd?: string }
  | { type: "exit"; commandId: number; result: ExecResult }
  | ({ type: "call"; callId: string; cellId?: number; tool: string; replayed?: true } & Value)
  | ({
      type: "outcome";
      callId: string;
      outcome: "returned" | ToolErrorCode;
      durationMs: number;
      usage?: Usage;
      cancelled?: true;
    } & Value)
  | { type: "gate"; callId: string; gateId: string }
  | { type: "decision"; gateId: string }
  | { type: "answer"; text: string; ref: string; ending?: string }
);

type Who = Pick<UndoOptions, "by">;

export interface Value {
  preview: string;
  ref: string;
}

export interface CellResult
  extends Pick<
    Cell,
    "status" | "stdout" | "stderr" | "repr" | "readable" | "state" | "notices" | "durationMs" | "files"
  > {
  ref: string;
  result?: string;
  final?: string;
  /** The traceback, its gist on one line, and the message alone. */
  error?: { text: string; line: string; message: string };
  displays: ({ mimeType: string; url: string } & Placement)[];
}

/** What a cell did to one file. A version that history does not have is absent. */
export interface FileView {
  before?: FileVersion;
  after?: FileVersion;
  isImage: boolean;
  /** The lines of a unified diff. */
  diff?: string[];
  /** Why there is no diff, or only part of one. */
  note?: string;
}

export interface FileVersion {
  url: string;
  bytes: number;
}

/** A run's session, as its records have it. */
export interface SessionState {
  /** Changes when its history is worth listing again. */
  version: string;
  /** The steps of this run that are undone, by whichever run. */
  undone: number[];
  /** The run that last changed the session, if that came after this one. */
  laterRunId?: string;
  /** A change of history waits for a running cell, and is refused at a gate. */
  cell?: "running" | "atGate";
  /** Why its history is out of reach. */
  obstacle?: string;
  /** Listing its history opens the session, which keeps others out meanwhile. */
  isOnWorker?: boolean;
}

export interface HistoryList {
  /** Oldest first. */
  entries: ListedEntry[];
  /** This run's steps up to this number had ended when the list was made. */
  through: number;
}

export interface ListedEntry extends HistoryEntry, Who {
  /** The run whose record has it. */
  runId?: string;
}

export type MoveKind = "undo" | "bringBack" | "redo";

/** What a change of history did, or else the plan that `digest` confirms. History's newest entry was then at `asOf`. */
export type Planned<Plan = Restored> = { plan: Plan } & (
  | { isDone: true }
  | { isDone: false; digest: string; asOf: number }
);

export type MoveReply = Planned<Undo> & {
  /** The variables of that point are no longer held. */
  filesOnly: boolean;
  givesUp?: UnfinishedCell;
};

/** A cell that can be resumed until its session takes another step. */
export interface UnfinishedCell {
  cellId: number;
  gateIds: string[];
}

/** A gate whose process died is neither open nor decided. */
export interface GateOutcome {
  open: boolean;
  decision?: GateDecision;
  scope?: ApprovalScope;
}

/** A request with the `id` of an earlier one starts nothing more. */
export type LaunchRequest = { id?: string } & (
  | { kind: "code"; code: string; language?: Language; session?: string }
  | {
      kind: "question";
      question: string;
      agent?: string;
      provider?: string;
      model?: string;
      context?: string[];
      inputs?: Record<string, string>;
    }
  | { kind: "replay"; runId: string }
  | { kind: "resume"; runId: string; maxTurns?: number }
);

export interface Launch {
  id: string;
  kind: LaunchRequest["kind"];
  title: string;
  /** The name of the session that it works in. */
  session?: string;
  startedAt: number;
  /** It is `waiting` while its run, or a child of that, stands at a gate. */
  state: "running" | "waiting" | "stopping" | "stopped" | "succeeded" | "failed";
  /** How the process ended: "exited with code 2". */
  exit?: string;
  /** The end of what it wrote to stdout and stderr. */
  log: string;
  runId?: string;
}

/** What a question may choose from. */
export interface Offer {
  agents: string[];
  /** Each with the model that is used unless another is named, if it has one. */
  providers: { provider: string; id: string }[];
  /** The config's model. */
  model?: string;
}

export interface ToolsView {
  tools: ToolRow[];
  servers: ServerHealth[];
}

export interface ClusterView {
  hosts: ClusterMember[];
  workers: ClusterMember[];
}

export interface ClusterMember {
  id: string;
  name: string;
  /** What it is to a launch from this studio. */
  state: "ready" | "full" | "draining" | "elsewhere" | "unused" | "serverFailed" | "silent" | "unusable";
  /** Its tools or sessions. */
  load?: string;
  about: string;
  problem?: string;
}

export interface ToolRow {
  name: string;
  signatures: Record<"python" | "typescript", string>;
  documentation: string;
  summary: string;
  effects: string[];
  readOnly: boolean;
  policy: "allow" | "ask" | "deny";
  reason?: string;
}
