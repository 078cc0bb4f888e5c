import type { FileChange, Output } from "./cell.ts";

export interface ExecOptions {
  /** Relative to the workspace, which is the default. */
  cwd?: string;
  /** Added to the variables that cells have. @mayBeEmpty */
  env?: Record<string, string>;
  /** What the command reads, up to 64 MiB. Default: nothing. @types string object */
  input?: string | Uint8Array;
  /** Gives `stdout` as bytes in base64, neither masked nor recorded. Default: it is read as UTF-8. */
  stdoutEncoding?: "base64";
  /** Default: `limits.timeoutMs`. 0 is no limit. @unbounded */
  timeoutMs?: number;
  /** Stops the command. */
  signal?: AbortSignal;
  /** Gets all output as it is printed. */
  onOutput?(output: Output): void;
}

export interface ExecResult {
  /** Whether it ended by itself or was stopped. A reset or a close leaves it `aborted`. */
  status: "exited" | "timeout" | "aborted";
  /** As a shell has it: 127 if there is no such program, 124 after a timeout, and 128 plus the number of a fatal signal. @integer */
  exitCode: number;
  /** The head and tail, within 16 MiB. */
  stdout: string;
  stderr: string;
  truncated: boolean;
  /** The files that changed while it ran. */
  files: FileChange[];
  durationMs: number;
}
