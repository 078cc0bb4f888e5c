/// <reference lib="esnext.disposable" preserve="true" />
import type { Cell, Language, Output, Variable } from "../core/cell.ts";
import type { Files } from "../core/files.ts";
import type { Json } from "../core/json.ts";
import type { Approval } from "../core/options.ts";
import type { Gate } from "../core/tool.ts";
import type { Restored, RestoreOptions, Undo, UndoOptions, Version } from "../core/undo.ts";

export interface RunOptions {
  /** Default: `limits.timeoutMs`. */
  timeoutMs?: number;
  /** Default: `limits.silenceMs`. */
  silenceMs?: number;
  /** Interrupts the cell, or takes it out of the queue. */
  signal?: AbortSignal;
  /** Gets all output as it is printed, also what the result leaves out. */
  onOutput?(output: Output): void;
}

export interface ResumeOptions extends RunOptions {
  /** Answers to the cell's gates, by their ids. */
  answers?: Record<string, Approval>;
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
  /** Whatever the code does, this resolves with its result. */
  run(code: string, options?: RunOptions): Promise<Cell>;
  names(): Promise<string[]>;
  /** The names with their types. */
  variables(): Promise<Variable[]>;
  /** A variable as JSON, or undefined if there is none of that name. */
  get(name: string): Promise<Json | undefined>;
  /** Takes a value that JSON can hold, or bytes. */
  set(name: string, value: unknown): Promise<void>;
  /** What the dotted name at the end of `code` could become. */
  complete(code: string): Promise<string[]>;
  /** The guide that a model needs to write cells in this session, with its own tools and limits. */
  instructions(): Promise<string>;
  /** Takes back the latest cells, with their variables and files. Tool calls stand. Throws, changing nothing, if it cannot. */
  undo(options?: UndoOptions): Promise<Undo>;
  /** Takes back the latest undo, until the next cell. */
  redo(options?: Pick<UndoOptions, "dryRun">): Promise<Undo>;
  /** Gives a file or a folder what it had before a cell or an undo changed it. The variables stay as they are. */
  restore(path: string, options?: RestoreOptions): Promise<Restored>;
  /** The entries of history that changed a file or a folder, the newest first. */
  versions(path: string): Promise<Version[]>;
  /** Interrupts the running cell, if any, and resolves when it has ended. Queued cells still run. */
  interrupt(): Promise<void>;
  /** Removes all variables, on disk too. */
  reset(): Promise<void>;
  /** Resolves when the state is saved, and rejects if it cannot be. */
  checkpoint(): Promise<void>;
  /** An independent session with a copy of the variables. */
  fork(options?: ForkOptions): Promise<Session>;
  /** Aborts running and queued cells, saves a named session, and ends its processes. A suspended cell stays resumable. */
  close(): Promise<void>;
}
