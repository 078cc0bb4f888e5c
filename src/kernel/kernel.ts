import type { Cell } from "../core/cell.ts";
import type { VariableList } from "../core/events.ts";
import type { Encoding, Json, JsonObject } from "../core/json.ts";
import type { Outcome } from "../core/tool.ts";
import type {
  FileVersions,
  HistoryEntry,
  RedoOptions,
  Restored,
  RestoreOptions,
  Undo,
  UndoOptions,
  Version,
} from "../core/undo.ts";
import type { Query } from "../guest/frames.ts";
import type { InterpreterId } from "../process/proc.ts";
import type { Wanted } from "../states/states.ts";
import type { CommandRan, CommandSpec } from "./command.ts";
import type { CellSpec } from "./execute.ts";

export type { Query };

/** A cell's result, before the session adds its calls. */
export interface Ran extends VariableList {
  cell: Omit<Cell, "calls">;
  versions?: FileVersions;
  /** The inodes of files that it may have written through a memory map. A guest that `died` has not said. */
  mapped?: number[];
  /** The guest did not live to the cell's end, so there are no `variables`. */
  died?: boolean;
  /** None of its code ran. */
  skipped?: true;
  /** Its guest was ended with the cell in it, and the state from before it is on disk. It has no result. */
  unloaded?: true;
}

/**
 * Holds a session's variables and runs its cells, wherever that is. It knows nothing of tools, policy or records.
 * Its caller gives it one thing at a time, except for what only reads. During a cell that sees the state before it.
 */
export interface Kernel {
  readonly seed: number;
  /** The number of the last step that began. */
  readonly step: number;
  /** The step after which the variables are as they are. 0 when there are none. */
  readonly stateStep: number;
  /** Gives the next number for a step, or passes over all up to the one that it is given. */
  takeStep(step?: number): number;
  run(cell: CellSpec): Promise<Ran>;
  /** It may come at any time. */
  exec(command: CommandSpec): Promise<CommandRan>;
  set(name: string, value: Json, encoding?: Encoding): Promise<void>;
  query(query: Query): Promise<Json>;
  readOutput(args: JsonObject): Promise<Outcome>;
  /** Resolves when the state after the last finished step is saved. */
  checkpoint(): Promise<void>;
  /** Writes the present state to a folder, from which another kernel can start. */
  exportCheckpoint(folder: string): Promise<void>;
  /** These are absent in a kernel that keeps no history. */
  undo?(options: UndoOptions): Promise<Undo>;
  redo?(options: RedoOptions): Promise<Undo>;
  restore?(path: string, options: RestoreOptions): Promise<Restored>;
  versions?(path: string): Promise<Version[]>;
  history?(): Promise<HistoryEntry[]>;
  diff?(id: HistoryEntry["id"]): Promise<string>;
  takeNotices?(): Promise<string[]>;
  mark?(name: string): Promise<void>;
  reset(): Promise<void>;
  close(): Promise<void>;
}

/** A kernel that can go back to its variables after an earlier step. Step 0 is the state with none. */
export interface RewindableKernel extends Kernel {
  /** Absent while it has no process. */
  readonly interpreter: InterpreterId | undefined;
  /** `wanted` is asked, as each step begins, for the states to hold on to. */
  keepStates(wanted: () => Wanted): void;
  /** Whether that state is still held: exactly, or as a checkpoint. */
  stateAt(step: number): Promise<Undo["state"] | undefined>;
  /**
   * Takes a new step, which leaves the variables as they were after `step`. A named session's is durable when this
   * resolves. Throws `cannot_undo`, changing nothing, if there is no such state.
   */
  goTo(step: number): Promise<Pick<Undo, "state" | "notices">>;
}

/** The result of a cell that was aborted while it waited its turn. */
export function neverRan(): Cell {
  return {
    status: "aborted",
    stdout: "",
    stderr: "",
    truncated: false,
    displays: [],
    error: { name: "AbortError", message: "The cell was aborted before it started.", traceback: "" },
    state: "kept",
    notices: [],
    durationMs: 0,
    calls: [],
    files: [],
  };
}

export function unloaded(): Ran {
  return { cell: neverRan(), unloaded: true };
}
