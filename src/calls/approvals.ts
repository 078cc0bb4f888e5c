import type { JsonObject } from "../core/json.ts";
import type { Approval } from "../core/options.ts";
import type { ApprovalScope, Gate, ToolInfo } from "../core/tool.ts";
import { canonical } from "./recording.ts";

/** The gates of one cell, and what has been allowed ahead of them. Only an answer to a gate adds to that. */
export class Approvals {
  readonly open = new Map<string, Gate>();
  /** Answers that came before their gates, which an earlier attempt at the cell opened. */
  readonly answers = new Map<string, Approval>();
  /** The cell is going to disk, so its gates outlive their calls. */
  unloaded = false;
  /** How a resumed cell differs from what a person was shown. Until a further yes, every changing call asks. */
  doubt?: string;
  onChange?: () => void;
  /** For each scope, the tools that are allowed, with the gate whose answer allowed each. */
  readonly allowed: Record<ApprovalScope, Map<string, Gate>>;

  constructor(session = new Map<string, Gate>()) {
    this.allowed = { cell: new Map(), session };
  }

  /** The id of the gate whose yes covers this tool's further calls. */
  allowedBy(tool: Named): string | undefined {
    const gate = this.allowed.cell.get(tool.name) ?? this.allowed.session.get(tool.name);
    return gate && !gate.single && isAbout(gate, tool) ? gate.id : undefined;
  }

  /** Gives an earlier attempt's open gate if its answer still holds. A no always does. */
  takeUp(gate: Gate, tool: Named, args: JsonObject): Gate | undefined {
    const isRefused = this.answers.has(gate.id) && !readApproval(this.answers.get(gate.id)).allowed;
    const isSame = isAbout(gate, tool) && canonical(gate.args) === canonical(args);
    if (isRefused || (isSame && !this.doubt)) return gate;
    this.answers.delete(gate.id);
    return undefined;
  }
}

type Named = Pick<ToolInfo, "name" | "effects">;

/** After a restart a tool is known only by what its gate showed of it. */
function isAbout(gate: Gate, { name, effects }: Named): boolean {
  return gate.tool === name && effects.every((effect) => gate.effects.includes(effect));
}

/** Only `true` and a known scope are a yes. */
export function readApproval(approval: unknown): { allowed: boolean; scope?: ApprovalScope } {
  const scope = (approval as { allow?: unknown } | null | undefined)?.allow;
  return scope === "cell" || scope === "session" ? { allowed: true, scope } : { allowed: approval === true };
}
