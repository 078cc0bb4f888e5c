import { createHash } from "node:crypto";
import type { Cell } from "../core/cell.ts";
import type { RunOptions, Session } from "../session/public.ts";

const STORED = "This tool call had run already, so this is its stored result. The code was not run again.";

/** A model's call of a code tool. `earlier` counts the results in its conversation that have the same id. */
export interface ToolCall {
  id: string;
  earlier: number;
  code: string;
}

/** Runs a tool call's code once, however often its framework tries it. */
export async function runToolCall(
  session: Session,
  { id, earlier, code }: ToolCall,
  options: RunOptions,
): Promise<Cell> {
  // Some providers number their calls afresh in each reply, so an id alone does not tell one call from another.
  const key = createHash("sha256")
    .update(JSON.stringify([id, earlier, code]))
    .digest("hex");
  const execution = session.start(code, { ...options, key: id ? key : undefined, guardRetries: true });
  const cell = await execution.result;
  return execution.origin === "stored" ? { ...cell, notices: [STORED, ...cell.notices] } : cell;
}
