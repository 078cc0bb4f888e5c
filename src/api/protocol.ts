// The protocol of `cellhost serve`. scripts/schema.mjs makes protocol.schema.json from this file, by which requests are
// checked, and docs/api-reference.md. It has the same JSDoc tags as the options.
import type { AgentEvent, ResumeOptions as AgentResumeOptions, AskOptions, AskResult } from "../agent/public.ts";
import type { Cell, Language, Output, Variable } from "../core/cell.ts";
import type { RunEvent } from "../core/events.ts";
import type { ExecOptions, ExecResult } from "../core/exec.ts";
import type { FileInfo } from "../core/files.ts";
import type { Encoding, Json, JsonObject } from "../core/json.ts";
import type { Approval, RuntimeOptions } from "../core/options.ts";
import type { Gate, ServerHealth } from "../core/tool.ts";
import type { AddToolsOptions, HostTool } from "../core/tool-options.ts";
import type { HistoryEntry, RedoOptions, Restored, RestoreOptions, Undo, UndoOptions, Version } from "../core/undo.ts";
import type {
  AnswerOptions,
  InstructionsOptions,
  OpenOptions,
  Replay,
  ReplayOptions,
  RuntimeInfo,
  SessionInfo,
} from "../runtime/public.ts";
import type { CloseOptions, Execution, ForkOptions, ResumeOptions, RunOptions, Unfinished } from "../session/public.ts";

/** It goes up only when a client of the last version would break. Methods, params and fields may be added within one. */
export const PROTOCOL = 1;

/** A tool that runs in the client. */
export interface ClientTool
  extends Pick<HostTool, "description" | "effects" | "readOnly" | "idempotent" | "global" | "tagged"> {
  /** What `tool.call` names it by. Default: its name, with its namespace. */
  id?: string;
  inputSchema?: JsonObject;
  outputSchema?: JsonObject;
  /** Whether `tool.needsApproval` decides for each call, in place of `effects`. */
  needsApproval?: boolean;
  /** Whether `tool.accepts` decides about arguments that do not fit `inputSchema`. */
  accepts?: boolean;
}

export interface OpenedSession {
  /** What further requests name it by. */
  session: string;
  runId: string;
  name?: string;
  language: Language;
  unfinished?: Unfinished;
}

export interface Piece {
  /** Up to 384 KiB, in base64. */
  data: string;
  /** Present while there may be more. @integer */
  stream?: number;
}

type Empty = Record<string, never>;
type InSession = {
  session: string;
  /** One of this session's own tools asks. What would wait for the cell, and so for that tool, is then refused. */
  fromTool?: boolean;
};
type AtPath = InSession & {
  /** @mayBeEmpty */
  path: string;
};
type WithCode = InSession & {
  /** @mayBeEmpty */
  code: string;
};
type WithOutput = {
  /** Sends `output` notifications as it is printed. */
  output?: boolean;
};
type WithText = {
  /** Also gives the `text` that a model should read of the cell. */
  text?: boolean;
};
type Ended = { cell: Cell; text?: string };
type WithEvents = {
  /** Sends its events as notifications. */
  events?: boolean;
};
type WithTools = AddToolsOptions & { tools: Record<string, ClientTool> };
type Text = {
  /** @mayBeEmpty */
  text: string;
};
type InStream = {
  /** @integer */
  stream: number;
};
type ToWrite = {
  /** In base64. @mayBeEmpty */
  data: string;
  /** Further pieces follow. The file appears only with the last. */
  more?: boolean;
};

/** What a client can ask. */
export interface Requests {
  /** Comes first, and makes the runtime. `options` replace those of the config file, key by key. */
  initialize(params: {
    /** @integer */
    protocol: number;
    options?: Omit<RuntimeOptions, "tools" | "approve">;
    /** With `false` no config file is read. */
    config?: boolean;
    tools?: Record<string, ClientTool>;
    /** With `client`, each gate is an `approve` request. */
    approve?: "client" | "wait" | "suspend";
  }): RuntimeInfo & {
    /** @integer */
    protocol: number;
    /** @integer */
    maxMessageBytes: number;
  };
  /** Closes every session, answers, and ends the server. */
  "runtime.close"(params: CloseOptions): Empty;
  /** Opens a session. */
  "runtime.open"(params: OpenOptions): OpenedSession;
  /** The guide for a model. */
  "runtime.instructions"(params: InstructionsOptions & { language?: Language }): Text;
  /** Gives every session further tools. */
  "runtime.addTools"(params: WithTools): Empty;
  "runtime.removeTools"(params: { names: string[] }): Empty;
  /** The MCP servers and tool hosts. */
  "runtime.servers"(params: Empty): { servers: ServerHealth[] };
  /** Answers when no server is still starting. */
  "runtime.ready"(params: Empty): Empty;
  /** The open gates of this runtime's running cells. */
  "runtime.gates"(params: Empty): { gates: Gate[] };
  /** Every gate that can be answered. */
  "runtime.allGates"(params: Empty): { gates: Gate[] };
  "runtime.answer"(params: AnswerOptions & { gate: string; allowed: boolean }): Empty;
  /** A workspace's named sessions. */
  "runtime.sessions"(params: { workspace?: string }): { sessions: SessionInfo[] };
  /** Removes all that is stored of a workspace. */
  "runtime.forget"(params: { workspace: string }): Empty;
  /** `source` is a run's id, or the path of a cassette. */
  "runtime.replay"(params: ReplayOptions & { source: string }): Replay;
  /** Sends every run's events as notifications, and answers when it is cancelled. */
  "runtime.events"(params: Empty): Empty;
  /** The text with tokens for personal data, and no secrets. */
  "runtime.mask"(params: Text): Text;
  "runtime.unmask"(params: Text): Text;

  /** Runs a cell. Cancelling interrupts it, and it still gives its result. */
  "session.run"(
    params: WithCode & RunOptions & WithOutput & WithEvents & WithText,
  ): Ended & { origin: Execution["origin"] };
  /** Goes on with the unfinished cell. */
  "session.resume"(params: InSession & ResumeOptions & WithOutput & WithText): Ended;
  "session.unfinished"(params: InSession): { unfinished?: Unfinished };
  /** Runs a program beside the cells. Cancelling stops it, and it still gives its result. */
  "session.exec"(
    params: InSession &
      Omit<ExecOptions, "input"> &
      WithOutput & {
        /** @minItems @mayBeEmpty */
        argv: string[];
        /** @mayBeEmpty */
        input?: string;
        /** That of `input`. Default: it is text. */
        encoding?: "base64";
      },
  ): ExecResult;
  "session.addTools"(params: InSession & WithTools): Empty;
  "session.removeTools"(params: InSession & { names: string[] }): Empty;
  /** Fails with `not_found` if a name, written as in a policy, is that of none of its tools. */
  "session.checkTools"(params: InSession & { names: string[] }): Empty;
  "session.variables"(params: InSession): { variables: Variable[] };
  /** There is no `value` if there is no such variable. */
  "session.get"(params: InSession & { name: string; encoding?: "tagged" }): { value?: Json };
  /** With `base64`, the value is bound as bytes. */
  "session.set"(params: InSession & { name: string; value: Json; encoding?: Encoding }): Empty;
  "session.complete"(params: WithCode): { completions: string[] };
  "session.instructions"(params: InSession): Text;
  "session.history"(params: InSession): { entries: HistoryEntry[] };
  "session.diff"(params: InSession & Pick<HistoryEntry, "id">): Text;
  /** What the next cell's result would say of undos and restores. It then does not. */
  "session.takeNotices"(params: InSession): { notices: string[] };
  "session.mark"(params: InSession & { name: string }): Empty;
  "session.undo"(params: InSession & UndoOptions): Undo;
  "session.redo"(params: InSession & RedoOptions): Undo;
  "session.restore"(params: AtPath & RestoreOptions): Restored;
  "session.versions"(params: AtPath): { versions: Version[] };
  /** Stops the running cell, or gives up the suspended one. */
  "session.interrupt"(params: InSession): Empty;
  "session.reset"(params: InSession): Empty;
  "session.checkpoint"(params: InSession): Empty;
  "session.fork"(params: InSession & ForkOptions): OpenedSession;
  "session.close"(params: InSession & CloseOptions): Empty;

  /** The first piece of a file. `stream.read` gives the rest. */
  "files.read"(params: AtPath): Piece;
  /** Writes a file, or with `more` begins to. `stream.write` takes the rest. */
  "files.write"(params: AtPath & ToWrite): Partial<InStream>;
  "files.list"(params: InSession & Partial<Pick<AtPath, "path">>): { files: FileInfo[] };
  "files.remove"(params: AtPath): Empty;
  "stream.read"(params: InStream): Piece;
  "stream.write"(params: InStream & ToWrite): Partial<InStream>;
  /** Gives a stream up. A file that was being written is left as it was. */
  "stream.close"(params: InStream): Empty;

  /** Has a model answer a question by writing cells. Cancelling ends it as `aborted`. */
  ask(params: Omit<AskOptions, "schema"> & WithEvents & { schema?: JsonObject }): AskResult;
  /** Carries on with an agent's run. */
  "ask.resume"(params: AgentResumeOptions & WithEvents & { runId: string }): AskResult;
}

type Origin = {
  /** The session that calls. Absent for an agent's own. */
  session?: string;
  /** Its `session.run`, `session.resume` or `ask` request, if that is still open. */
  request?: string | number;
  /** What the session was opened with. */
  context?: Json;
};
type ToolCall = Origin & { tool: string; args: JsonObject; callId: string };

/** What the server asks of a client. It sends `cancel` when it no longer needs the answer. */
export interface ClientRequests {
  /** The result is `value`, `json` as text for the cell to parse, or `tagged`. A `tagged` tool is told the cell's `language`. */
  "tool.call"(params: ToolCall & { language?: Language; approved?: boolean }): {
    value?: Json;
    json?: string;
    tagged?: Json;
  };
  "tool.accepts"(params: ToolCall): { accepts: boolean };
  "tool.needsApproval"(params: ToolCall): { needsApproval: boolean };
  approve(params: Origin & { gate: Gate }): { approval: Approval };
}

type Streamed = {
  /** The request that asked for it. */
  request: string | number;
  /** How many of its notifications before this one were left out, because the client was behind. @integer */
  dropped?: number;
};

/** What the server tells a client. */
export interface Notifications {
  output(params: Streamed & Output): void;
  event(params: Streamed & { event: RunEvent }): void;
  /** An event of `ask`. */
  agentEvent(params: Streamed & { event: AgentEvent }): void;
  /** Comes just before the answer, if the last of a request's notifications were left out. */
  dropped(params: Required<Streamed>): void;
  /** Tools have come, gone or changed, or a server's start has ended. */
  toolsChanged(params: Empty): void;
}
