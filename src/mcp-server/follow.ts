import { setTimeout as delay } from "node:timers/promises";
import type { CallToolResult, InputRequiredResult, ServerContext } from "@modelcontextprotocol/server";
import { oneLine } from "../core/text.ts";
import type { Gate } from "../core/tool.ts";
import type { RuntimeInfo } from "../runtime/public.ts";
import type { Cells, Handed } from "./cells.ts";
import type { Elicitation } from "./elicitation.ts";
import { unfinishedReply } from "./replies.ts";

/** Gates that open together, as those of `tool.map` do, are then seen together. */
const SETTLE_MS = 50;
const PROGRESS_EVERY_MS = 250;
/** Quick cells that were sent together give their results. A cell behind a slower one says that it is queued. */
const QUICK_MS = 1000;
/** The SDK's clients give up on a call after ten rounds of questions. A `wait` starts their count again. */
const MAX_ROUNDS = 9;

type ToolResponse = CallToolResult | InputRequiredResult;

/** What all requests to one server process share. */
export interface Shared {
  cells: Cells;
  elicitation: Elicitation;
  info: RuntimeInfo;
  replyWithinMs: number;
}

/** One request that wants a cell's result. */
export interface Follower {
  context: ServerContext;
  /** How its client can be asked: by a request of ours (2025), by a result that it answers (2026), or not at all. */
  asks: "dialog" | "round" | "never";
  rounds: number;
}

/** Stays with a cell until it ends, needs an answer or has used up the request's time. Cancelling interrupts it. */
export function follow(cell: Handed, follower: Follower, shared: Shared): Promise<ToolResponse> {
  const { signal } = follower.context.mcpReq;
  const stop = () => cell.stop.abort();
  if (signal.aborted) stop();
  signal.addEventListener("abort", stop);
  const progress = reportProgress(follower.context, () => doing(cell, shared.cells));
  return watch(cell, follower, shared).finally(() => {
    signal.removeEventListener("abort", stop);
    clearInterval(progress);
  });
}

async function watch(cell: Handed, { context, asks, rounds }: Follower, shared: Shared): Promise<ToolResponse> {
  const { cells, elicitation, info, replyWithinMs } = shared;
  const deadline = performance.now() + replyWithinMs;
  for (let waitMs = 0; ; ) {
    if (waitMs > 0) await nextChange(cells, waitMs);
    if (!cell.reply) await Promise.race([cell.done, delay(SETTLE_MS)]);
    if (cell.reply) return cell.reply;

    const leader = cells.leaderOf(cell.sessionKey) ?? cell;
    const [own, open] = [leader === cell, leader.execution?.gates ?? []];
    const gates = firstOfEachTool(open);
    const askable = asks === "never" ? [] : gates.filter((gate) => elicitation.mayAsk(gate));
    const [next] = own ? askable : [];
    if (next && asks === "round" && rounds < MAX_ROUNDS) return elicitation.ask(askable, cell.handle, rounds + 1);
    const shown = next && asks === "dialog";
    if (shown) elicitation.show(next, context);

    const hasNewGate = !shown && gates.some(({ id }) => !cell.announced?.includes(id));
    const slowAt = own || cell.announced ? deadline : leader.announced ? 0 : leader.leadsSince + QUICK_MS;
    waitMs = Math.min(deadline, slowAt) - performance.now();
    if (!hasNewGate && waitMs > 0) continue;

    const output = cell.unread;
    [cell.announced, cell.unread] = [shown ? [] : gates.map(({ id }) => id), ""];
    cells.changes.emit("change");
    return unfinishedReply({
      handle: cell.handle,
      running: leader.handle,
      gates: gates.map((gate) => ({ ...gate, more: moreCallsOf(gate, open) })),
      elicits: askable.length > 0,
      output,
      stateDir: info.hasOwnStateDir ? info.stateDir : undefined,
    });
  }
}

function nextChange({ changes }: Cells, withinMs: number): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      changes.off("change", wake);
      resolve();
    };
    const timer = setTimeout(wake, Math.min(withinMs, 2 ** 31 - 1));
    changes.on("change", wake);
  });
}

function doing(cell: Handed, cells: Cells): string {
  const leader = cells.leaderOf(cell.sessionKey) ?? cell;
  if (leader.execution?.gates.length) return "Waiting for approval";
  const lastLine =
    cell.unread
      .trimEnd()
      .split(/[\r\n]/)
      .at(-1) ?? "";
  return leader === cell ? oneLine(lastLine, 200) || "Running" : "Queued";
}

/** The answer to one gate may cover the tool's others, so a person is shown one at a time. */
function firstOfEachTool(gates: Gate[]): Gate[] {
  const tools = new Set<string>();
  return gates.filter(({ tool }) => !tools.has(tool) && tools.add(tool));
}

function moreCallsOf({ tool, following = 0 }: Gate, open: Gate[]): number {
  return Math.max(following, open.filter((gate) => gate.tool === tool).length - 1);
}

/** Reports what is new, and otherwise once a second. Progress is in seconds, since a cell has no known total. */
function reportProgress({ mcpReq }: ServerContext, doing: () => string): NodeJS.Timeout | undefined {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return undefined;
  const began = performance.now();
  let last = { elapsedMs: 0, message: "Running" };
  return setInterval(() => {
    const [elapsedMs, message] = [performance.now() - began, doing()];
    if (message === last.message && elapsedMs - last.elapsedMs < 1000) return;
    last = { elapsedMs, message };
    const params = { progressToken, progress: Math.round(elapsedMs) / 1000, message };
    // A client that has gone cannot be told, and its cell goes on.
    mcpReq.notify({ method: "notifications/progress", params }).catch(() => {});
  }, PROGRESS_EVERY_MS);
}
