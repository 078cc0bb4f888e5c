export type CellhostErrorCode =
  | "invalid_option"
  | "invalid_argument"
  | "invalid_config"
  | "no_interpreter"
  | "no_sandbox"
  | "unsafe_workspace"
  | "guest_failed"
  | "session_locked"
  | "session_exists"
  | "closed"
  | "cancelled"
  | "not_found"
  | "too_large"
  | "checkpoint_failed"
  | "unsupported_format"
  | "stale_gate"
  | "cannot_resume"
  | "cannot_undo"
  | "no_space"
  | "no_model"
  | "unavailable";

/** What the caller or the machine got wrong. What a cell's code did is a result, never a throw. */
export class CellhostError extends Error {
  override name = "CellhostError";
  readonly code: CellhostErrorCode;

  constructor(code: CellhostErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function noHistory(): never {
  throw new CellhostError("cannot_undo", "This session keeps no history: `history` is false.");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as "ENOENT". */
export function codeOf(error: unknown): unknown {
  return (error as { code?: unknown } | undefined)?.code;
}

/** A full disk as an error of ours. Any other is left as it is. */
export function explainFullDisk(error: unknown): never {
  if (codeOf(error) !== "ENOSPC" && codeOf(error) !== "EDQUOT") throw error;
  const advice = "Free some space, as `cellhost runs prune` does, or set stateDir or TMPDIR to another disk.";
  throw new CellhostError("no_space", `A disk is full (${messageOf(error)}). ${advice}`, { cause: error });
}
