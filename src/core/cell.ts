import type { Json } from "./json.ts";
import type { Gate, ToolErrorCode } from "./tool.ts";

export const LANGUAGES = ["python", "javascript", "typescript"] as const;
export type Language = (typeof LANGUAGES)[number];

/** The result of one cell. */
export interface Cell {
  /** Its number in its session, which no other step has. Absent if it was aborted in the queue. */
  id?: number;
  /** A `suspended` cell has not ended: it waits for answers to its `gates`, which `resume` gives. */
  status: "ok" | "error" | "timeout" | "aborted" | "crashed" | "suspended";
  /** Head and tail within `maxOutputBytes`, with a marker that says how to read the rest. */
  stdout: string;
  stderr: string;
  /** Whether anything was cut. */
  truncated: boolean;
  /** The last expression, cut as `stdout` is. Absent for `None` and `undefined`. */
  repr?: string;
  /**
   * What `formatCell` uses in place of these fields, where that differs: the text as a terminal would show it, with
   * repeated lines folded and the words of HTML and Markdown displays put in. It is worked out before it is cut.
   */
  readable?: { stdout?: string; stderr?: string; repr?: string };
  /** The variable `result` as JSON, if this cell assigned it. */
  result?: Json;
  /** The value given to `FINAL`, as JSON. */
  final?: Json;
  /** For a cell that was run with `encoding`: those two as tagged values, where JSON has lost something of them. */
  tagged?: { result?: Json; final?: Json };
  displays: Display[];
  /** Where each of `displays` belongs among the text. Absent if there are none. */
  placements?: Placement[];
  error?: CellError;
  /** What became of the variables. `rolledBack` is exactly as before this cell; `restored` is from a checkpoint. */
  state: "kept" | "rolledBack" | "restored" | "lost";
  /** Sentences for the model: what was restored or lost, and why. */
  notices: string[];
  durationMs: number;
  /** The cell's tool calls, in the order they were made. */
  calls: CallSummary[];
  /** The files that changed while it ran. Empty with `history: false`. */
  files: FileChange[];
  gates?: Gate[];
}

export interface FileChange {
  /** Relative to the workspace. */
  path: string;
  change: "created" | "modified" | "deleted";
}

export interface Display {
  mimeType: string;
  /** Text as it is, binary data in base64. */
  data: string;
}

export interface Placement {
  /** How many lines of `stdout` come before the display. Absent if it comes last, or where `stdout` was cut. */
  line?: number;
  /** Present if its plain text was printed too: how many lines of `stdout` that takes, from `line` on. */
  lines?: number;
  /** It is the rich form of the last expression, whose plain text is `repr`. */
  isValue?: true;
}

export interface CellError {
  name: string;
  message: string;
  traceback: string;
}

export interface CallSummary {
  id: string;
  tool: string;
  outcome: "returned" | ToolErrorCode;
  /** Whether the tool is one that may change something, that is, not read-only. */
  changing: boolean;
  durationMs: number;
  /** The size of what came back, as JSON. */
  bytes: number;
}

/** A piece of a running cell's output. */
export interface Output {
  stream: "stdout" | "stderr";
  text: string;
}

export interface Variable {
  name: string;
  /** The type and, where it has one, the size: `list[3]`, `DataFrame[200000x4]`. Never the contents. */
  type: string;
}
