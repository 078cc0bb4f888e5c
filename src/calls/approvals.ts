import type { Approval } from "../core/options.ts";
import type { ApprovalScope, Gate } from "../core/tool.ts";

/** The gates of one cell, and what has been allowed ahead of them. Only an answer to a gate adds to that. */
export class Approvals {
  readonly open = new Map<string, Gate>();
  /** Answers that came before their gates, which an earlier attempt at the cell opened. */
  readonly answers = new Map<string, Approval>();
  /** The cell is going to disk, so its gates outlive their calls. */
  unloaded = false;
  onChange?: () => void;
  /** For each scope, the tools that are allowed, with the gate whose answer allowed each. */
  readonly allowed: Record<ApprovalScope, Map<string, string>>;

  constructor(session = new Map<string, string>()) {
    this.allowed = { cell: new Map(), session };
  }

  allowedBy(tool: string): string | undefined {
    return this.allowed.cell.get(tool) ?? this.allowed.session.get(tool);
  }
}

/** Only `true` and a known scope are a yes. */
export function readApproval(approval: unknown): { allowed: boolean; scope?: ApprovalScope } {
  const scope = (approval as { allow?: unknown } | null | undefined)?.allow;
  return scope === "cell" || scope === "session" ? { allowed: true, scope } : { allowed: approval === true };
}
