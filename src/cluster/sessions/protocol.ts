import type { CallResult } from "../../calls/call.ts";
import type { Language, Output } from "../../core/cell.ts";
import type { Encoding, Json, JsonObject } from "../../core/json.ts";
import type { Limits, SandboxOptions } from "../../core/options.ts";
import type { CallRequest, Outcome, ToolInfo } from "../../core/tool.ts";
import type { HistoryEntry, Restored, RestoreOptions, Undo, UndoOptions, Version } from "../../core/undo.ts";
import type { Values } from "../../core/values.ts";
import type { FileInfo } from "../../history/index.ts";
import type { CommandRan, CommandSpec } from "../../kernel/command.ts";
import type { CaughtUp, CellSpec } from "../../kernel/execute.ts";
import type { Query, Ran } from "../../kernel/kernel.ts";
import type { StreamMethods } from "../../rpc/streams.ts";
import type { WorkspaceHost } from "../../runtime/workspace-host.ts";
import type { KeyEntry } from "../../session/keys.ts";
import type { KernelRequest } from "../../session/open-kernel.ts";
import type { SavedSession } from "../../session/saved-sessions.ts";
import type { Snapshot } from "./snapshots.ts";

/** What a worker adds to its announcement. */
export type WorkerFacts = {
  sessions: number;
  capacity: number;
  draining: boolean;
  /** The backend that confines its cells, or "none". */
  sandbox: string;
  workspace: string;
  /** Folders in which any workspace is served too. */
  serves: string[];
};

/** Which session is meant. */
export interface SessionAddress {
  workspace: string;
  name?: string;
  /** Stands for a session that has no name. */
  token?: string;
  /** A link on which the caller has given up, so that its lease is known to be over. */
  replaces?: string;
}

export interface OpenRequest extends SessionAddress {
  language?: Language;
  seed?: number;
  /** In the transfer bucket. `"empty"` is a fork of a session with no variables. */
  startFrom?: Snapshot | "empty";
  /** Only those that the caller set itself. */
  limits: Partial<Limits>;
  rollback?: boolean;
  sandbox?: SandboxOptions;
  history?: KernelRequest["history"];
  files?: boolean;
}

export interface Opened extends Progress {
  language: Language;
  seed: number;
  isNew: boolean;
  /** A named session's cell log, if it has one. */
  log?: { revision: string; text: string };
  /** `install_packages`, if the worker allows it. */
  installer?: ToolInfo;
}

/** Adds lines to a session's cell log, which must be at the revision `after` unless they replace it. */
export interface LogAppend {
  text: string;
  afresh: boolean;
  after?: string;
  revision: string;
}

/** `session.files`. The numbers name streams. */
export interface FileMethods {
  readFile(path: string): Promise<number>;
  writeFile(spec: { path: string; stream: number }): Promise<void>;
  listFiles(folder: string): Promise<FileInfo[]>;
  removeFile(path: string): Promise<void>;
}

/** A kernel's counters, as in `Kernel`. */
export interface Progress {
  step: number;
  stateStep: number;
}

/** What a caller asks of the session on a link. The caller numbers its cells. Elsewhere `step` is its latest number. */
export interface SessionMethods {
  run(
    spec: Pick<
      CellSpec,
      | "step"
      | "code"
      | "language"
      | "globals"
      | "tagged"
      | "timeoutMs"
      | "silenceMs"
      | "mayCall"
      | "toolNames"
      | "recorded"
      | "resumes"
    >,
  ): Promise<Ran & Progress>;
  exec(spec: Omit<CommandSpec, "signal" | "onOutput">): Promise<CommandRan>;
  stopCommand(step: number): void;
  getKey(key: string): Promise<KeyEntry | undefined>;
  putKey(spec: { key: string; entry?: KeyEntry }): Promise<void>;
  set(spec: { name: string; value: Json; encoding?: Encoding; step: number }): Promise<Progress>;
  rewind(spec: { undo: UndoOptions; redo: boolean; step: number }): Promise<Progress & { undo: Undo }>;
  restore(spec: { path: string; options: RestoreOptions }): Promise<Restored>;
  takeNotices(): Promise<string[]>;
  versions(path: string): Promise<Version[]>;
  history(): Promise<HistoryEntry[]>;
  diff(id: HistoryEntry["id"]): Promise<string>;
  mark(name: string): Promise<void>;
  log(spec: LogAppend): Promise<void>;
  /** Does one part of a call of `install_packages`, whose gate and record are the caller's. */
  install(spec: {
    part: "check" | "settle" | "skipsApproval" | "invoke";
    args: JsonObject;
    callId: string;
  }): Promise<unknown>;
  /** The caller has the result of this step, so a checkpoint may hold it. */
  received(step: number): void;
  interrupt(): void;
  /** Ends the guest with the cell in it. The session goes on from the state before. */
  unload(): void;
  /** Stops the cell's clocks, or lets them go on. */
  pause(paused: boolean): void;
  /** A resumed cell's `onNew`. */
  newCall(isRecorded: boolean): Promise<CaughtUp>;
  query(query: Query): Promise<Json>;
  readOutput(args: JsonObject): Promise<Outcome>;
  checkpoint(): Promise<void>;
  /** Puts the state in the transfer bucket. */
  export(): Promise<Snapshot | "empty">;
  reset(): Promise<void>;
  /** Gives up the lease, after saving the session or else removing it. */
  close(spec: { keep: boolean }): Promise<void>;
}

/** What a caller asks of a worker. A link carries one session at most. */
export interface WorkerMethods extends SessionMethods, FileMethods, StreamMethods {
  /** "full" if the worker's room has gone since its announcement. */
  open(spec: OpenRequest): Promise<"full" | Opened>;
  copyFiles(to: string): Promise<void>;
  /** Takes the latest such copy away again. */
  removeCopy(): Promise<void>;
  /** Removes the workspace's files from the cluster, and this worker's traces of it. */
  forget(workspace: string): Promise<void>;
  toolbox(spec: { workspace: string; language: Language }): ReturnType<WorkspaceHost["toolbox"]>;
  sessions(workspace: string): Promise<SavedSession[]>;
  remove(address: SessionAddress): Promise<void>;
  /** Gives the step of the checkpoint that it went back to. */
  recover(address: SessionAddress): Promise<number>;
}

/** What a worker asks of a caller. */
export interface CallerMethods extends StreamMethods {
  /** Until the caller has said yes, it knows that none of the cell has run, and may send it elsewhere. */
  mayStart(): boolean;
  /** With `command`, it is that one's and not the cell's. */
  output(output: Output & { command?: number }): void;
  values(values: Values): void;
  call(request: CallRequest): Promise<CallResult>;
  cancelCalls(): void;
  /** Answers once the caller has read all that was sent before. */
  ping(): void;
  /** Asks the caller to close the session here as soon as it is idle. */
  drain(): void;
}
