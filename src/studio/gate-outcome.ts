import { heldAnswers, isPosted, postedAnswer } from "../calls/posted-gates.ts";
import { followRun, hasRun } from "../runs/read.ts";
import type { RunIndex } from "./run-index.ts";
import type { GateOutcome, HeldAnswer } from "./wire.ts";

/** How long the gate's own process may take to record an answer that it has collected. */
const PATIENCE_MS = 5000;
/** A cell that is still in its process takes its answer up well within this time. */
const TAKEN_UP_MS = 1000;

/** What became of a gate, for a page that sent an answer and got no reply. */
export async function gateOutcome(stateDir: string, id: string): Promise<GateOutcome> {
  const [, runId] = /^(\w+)-g\d+$/.exec(id) ?? [];
  if (!runId) return { open: false };
  if (isPosted(stateDir, id)) return { open: true };
  const answer = postedAnswer(stateDir, id);
  if (answer) return { open: false, ...answer };
  for await (const { events } of followRun(stateDir, runId, { signal: AbortSignal.timeout(PATIENCE_MS) })) {
    for (const event of events) {
      if (event.type !== "gate.closed" || event.gateId !== id) continue;
      return { open: false, decision: event.decision, scope: event.scope };
    }
  }
  return { open: false };
}

/** The gates that are answered, and whose calls still wait for a resume. */
export function answersAwaitingResume(stateDir: string, runs: RunIndex): HeldAnswer[] {
  return heldAnswers(stateDir).flatMap(({ gate, decision, answeredAt }) => {
    const run = hasRun(stateDir, gate.runId) ? runs.latestAttempt(gate.runId) : undefined;
    const isLive = run?.state === "working" || run?.state === "waiting";
    if (!run || (isLive && Date.now() - answeredAt < TAKEN_UP_MS)) return [];
    return { gateId: gate.id, tool: gate.tool, allowed: decision === "allowed", run };
  });
}
