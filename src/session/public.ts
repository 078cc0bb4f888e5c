/// <reference lib="esnext.disposable" preserve="true" />
import type { Cell, Language, Output, Variable } from "../core/cell.ts";
import type { ExecOptions, ExecResult } from "../core/exec.ts";
import type { Files } from "../core/files.ts";
import type { Json } from "../core/json.ts";
import type { Approval } from "../core/options.ts";
import type { Gate } from "../core/tool.ts";
import type { AddToolsOptions, HostTool } from "../core/tool-options.ts";
import type { HistoryEntry, RedoOptions, Restored, RestoreOptions, Undo, UndoOptions, Version } from "../core/undo.ts";
import type { EventStream } from "../runs/stream.ts";

export interface RunOptions {
  /** Default: `limits.timeoutMs`. @unbounded */
  timeoutMs?: number;
  /** Default: `limits.silenceMs`. @unbounded */
  silenceMs?: number;
  /** Interrupts the cell, or takes it out of the queue. */
  signal?: AbortSignal;
  /** Gets all output as it is printed, also what the result leaves out. */
  onOutput?(output: Output): void;
  /** A key runs once. Given again, it joins its cell, resumes it if it was cut off, or gives its stored result. */
  key?: string;
  /**
   * For code from a model, which sends a cell again if it got no result. The code of a cut-off cell resumes it, and code
   * that could repeat its effects is refused once, with what had been done.
   */
  guardRetries?: boolean;
  /** `javascript` or `typescript`, in a session of either. Default: the session's. */
  language?: Language;
  /** For a Python program's Python cell: also gives `result` and `final` as tagged values. */
  encoding?: "tagged";
}

export interface ResumeOptions extends Pick<RunOptions, "timeoutMs" | "silenceMs" | "signal" | "onOutput"> {
  /** Answers to the cell's gates, by their ids. */
  answers?: Record<string, Approval>;
}

/** A cell on its way to a result. */
export interface Execution {
  /** Its key, or else a random one. */
  readonly id: string;
  /** Only with `approve: "suspend"` does a cell that waits at its gates count as `suspended`. */
  readonly state: "queued" | "running" | "suspended" | "done";
  /** Whether its code ran from the top, went on from an earlier attempt, or did not run because its key had a result. */
  readonly origin: "new" | "resumed" | "stored";
  /** The gates that it waits at, while it has its interpreter. */
  readonly gates: Gate[];
  /** Resolves when it ends or is suspended. Once a suspended cell goes on, this is the promise of its next result. */
  readonly result: Promise<Cell>;
  /** Its events from now until it is done, with all its output. */
  events(): EventStream;
  /** Stops it, takes it out of the queue, or gives it up if it is suspended. Resolves when it has ended. */
  interrupt(): Promise<void>;
}

export interface CloseOptions {
  /** A named session's running cell is left unfinished, as after a kill, and not interrupted. */
  resumable?: boolean;
}

export interface ForkOptions {
  /** @mayBeEmpty */
  name?: string;
  /** A new or empty folder, which gets a copy of the files. Default: the two sessions share a workspace. */
  workspace?: string;
}

/** A cell that is suspended at its gates, or was cut off when its host died. */
export interface Unfinished {
  /** The run that last attempted it. */
  runId: string;
  cellId: number;
  code: string;
  /** A `running` call had reached its tool. A `waiting` one, at a gate or in the queue, had not. */
  calls: { tool: string; args: Json; state: "finished" | "running" | "waiting" }[];
  /** The gates that `resume` can answer. */
  gates: Gate[];
  resumable: boolean;
  /** Why it is not resumable. */
  reason?: string;
}

/** An interpreter and its variables. It does one thing at a time, in the order asked. */
export interface Session extends AsyncDisposable {
  readonly id: string;
  readonly runId: string;
  readonly name: string | undefined;
  readonly language: Language;
  /** Any other cell, `set`, `reset` or undo gives it up. */
  readonly unfinished: Unfinished | undefined;
  /** Moves files in and out of the workspace. No link that a cell planted leads outside it. */
  readonly files: Files;
  /**
   * Goes on with the unfinished cell: in place if it is still running, and otherwise by running it again from the state
   * before it, with the calls that it finished answered from the record.
   */
  resume(options?: ResumeOptions): Promise<Cell>;
  /** Queues a cell. */
  start(code: string, options?: RunOptions): Execution;
  /** The same as `start(code, options).result`. Whatever the code does, this resolves with its result. */
  run(code: string, options?: RunOptions): Promise<Cell>;
  /** Runs a program in the session's sandbox, with no shell. It does not wait for a running cell. */
  exec(argv: string[], options?: ExecOptions): Promise<ExecResult>;
  /** Gives this session further tools, at once and until it closes. They replace any that it was given under those names. */
  addTools<Schemas>(
    tools: { [Name in keyof Schemas]: HostTool<Schemas[Name]> },
    options?: AddToolsOptions,
  ): Promise<void>;
  removeTools(names: string[]): Promise<void>;
  /** Throws `not_found` if a name, written as in a policy, is that of none of its tools. */
  checkTools(names: string[]): Promise<void>;
  names(): Promise<string[]>;
  /** The names with their types. */
  variables(): Promise<Variable[]>;
  /** A variable as JSON, or undefined if there is none of that name. */
  get(name: string, options?: Pick<RunOptions, "encoding">): Promise<Json | undefined>;
  /** Takes a value that JSON can hold, or bytes. */
  set(name: string, value: unknown): Promise<void>;
  /** What the dotted name at the end of `code` could become. */
  complete(code: string): Promise<string[]>;
  /** The guide that a model needs to write cells in this session, with its own tools and limits. */
  instructions(): Promise<string>;
  /** What has changed the variables or the files, oldest first. It does not wait for a running cell. */
  history(): Promise<HistoryEntry[]>;
  /** What an entry did to the files, as a diff of up to about 12,000 characters. */
  diff(id: HistoryEntry["id"]): Promise<string>;
  /** Keeps the present state under a name for `undo({ to })`, for as long as the session. A name that is used again moves. */
  mark(name: string): Promise<void>;
  /** Takes back the latest cells, with their variables and files. Tool calls stand. Throws, changing nothing, if it cannot. */
  undo(options?: UndoOptions): Promise<Undo>;
  /** Takes back the latest undo, until the next cell. */
  redo(options?: RedoOptions): Promise<Undo>;
  /** Gives a file or a folder what it had before a cell or an undo changed it. The variables stay as they are. */
  restore(path: string, options?: RestoreOptions): Promise<Restored>;
  /** The entries of history that changed a file or a folder, the newest first. */
  versions(path: string): Promise<Version[]>;
  /** What the next cell's result would say of undos and restores, for a model that is told sooner. That result then does not. */
  takeNotices(): Promise<string[]>;
  /** Interrupts the running cell, if any, and resolves when it has ended. Queued cells still run. */
  interrupt(): Promise<void>;
  /** Removes all variables, on disk too. */
  reset(): Promise<void>;
  /** Resolves when the state is saved, and rejects if it cannot be. */
  checkpoint(): Promise<void>;
  /** An independent session with a copy of the variables. */
  fork(options?: ForkOptions): Promise<Session>;
  /** Aborts running and queued cells, saves a named session, and ends its processes. A suspended cell stays resumable. */
  close(options?: CloseOptions): Promise<void>;
}
