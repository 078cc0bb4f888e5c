import { setMaxListeners } from "node:events";
import type { CallSummary, Output } from "../core/cell.ts";
import type { CellSource } from "../core/events.ts";
import type { Json, JsonObject } from "../core/json.ts";
import type { CallRequest, Outcome } from "../core/tool.ts";
import { isValues, MAX_VALUES_PER_CELL, type RecordedValues, type Values } from "../core/values.ts";
import type { Guest, GuestReply } from "../guest/guest.ts";
import type { Clocks } from "./clocks.ts";
import type { SessionOutput } from "./output/session-output.ts";

/** A cell to run, and the caller's part in it. */
export interface CellSpec extends Omit<CellSource, "key"> {
  step: number;
  timeoutMs: number;
  silenceMs: number;
  /** Interrupts the cell, or with the reason `UNLOAD` ends its guest. */
  signal: AbortSignal;
  onOutput(output: Output): void;
  /** Must not reject, and must answer promptly once `signal` aborts. `pause` stops the cell's clocks, and
   * `onSummary` hears of a call that reached its tool, in this attempt or an earlier one. `onNew` is awaited before a
   * call that the record does not answer.
   */
  call(
    request: CallRequest,
    context: {
      signal: AbortSignal;
      pause(): () => void;
      onSummary?(summary: CallSummary): void;
      onNew?(isRecorded: boolean): Promise<CaughtUp>;
    },
  ): Promise<Outcome>;
  /** The clock readings and UUIDs to give back to the cell. */
  recorded?: RecordedValues;
  /** Hears of those that the cell has got, before each call and before the cell ends. */
  onValues?(values: Values): void;
  /** The paths of all tools, for a Node guest. They are sent on when the array is a new one. */
  toolNames?: string[][];
  /** Whether the session has tools, so that the cell may have to be resumed from the state before it. */
  mayCall: boolean;
  suspension?: Suspension;
  /** It is a further attempt at the last cell, whose changes to files history first puts back. */
  resumes?: true;
}

/** What became of a resumed cell's files, up to a call that its record does not answer. */
export interface CaughtUp {
  /** Why that call must not be made. */
  obstacle?: string;
  /** The files that others or tools have changed since its first start, and that the cell found so as it ran again. */
  changed?: string[];
  /** The files that it has made otherwise this time, perhaps because of that. */
  otherwise?: string[];
  notices: string[];
}

/** Lets a kernel take its process back from a cell that only waits at gates. */
export interface Suspension {
  readonly canUnload: boolean;
  /** Set by the kernel. */
  onCanUnload?: () => void;
  /** Aborts the cell's signal with `UNLOAD`. */
  unload(): void;
}

/** Leaves a cell unfinished, so that it can be resumed from the state before it. */
export const UNLOAD = Symbol("unload");

export type Stop = "timeout" | "silence" | "aborted";

export interface Executed {
  reply: GuestReply;
  /** Whether any of the cell's code can have run. */
  started: boolean;
  stop?: Stop;
}

const MAX_OPEN_CALLS = 4096;

/** Sees one cell through: its calls, its clocks, and the interrupt and kill that stop it. */
export async function execute(
  guest: Guest,
  frame: { toolNames?: string[][]; saving: boolean },
  cell: CellSpec,
  { output, graceMs, clocks }: { output: SessionOutput; graceMs: number; clocks: Clocks },
): Promise<Executed> {
  clocks.onExpire = requestStop;
  const open = new Set<Promise<void>>();
  let calls: AbortController | undefined;
  let started = false;
  let valueRoom = MAX_VALUES_PER_CELL;
  let stop: Stop | undefined;
  let interrupted: Promise<void> | undefined;
  let grace: NodeJS.Timeout | undefined;

  function callControl(): AbortController {
    if (!calls) {
      calls = new AbortController();
      setMaxListeners(0, calls.signal);
    }
    return calls;
  }

  function requestStop(why: Stop): void {
    stop ??= why;
    if (!started || interrupted) return;
    grace = setTimeout(() => void guest.kill({ kind: "overdue" }), graceMs);
    // In this order a cell that waits for a call wakes to the interrupt, and not to a ToolError that it might catch.
    interrupted = guest.interrupt().then(() => callControl().abort());
  }

  function call(frame: JsonObject): void {
    clocks.hear(1);
    const answered = cell
      .call(requestOf(frame), { signal: callControl().signal, pause: clocks.pause })
      .then((outcome) => {
        guest.reply(frame.id, outcome);
        clocks.hear(-1);
        open.delete(answered);
        if (open.size === MAX_OPEN_CALLS / 2) guest.throttle(false);
      });
    if (open.add(answered).size >= MAX_OPEN_CALLS) guest.throttle(true);
  }

  function values(given: Json | undefined): void {
    if (valueRoom <= 0 || !isValues(given)) return;
    const count = Object.values(given).reduce((sum, list) => sum + list.length, 0);
    valueRoom -= count;
    if (count > 0 && valueRoom >= 0) cell.onValues?.(given);
  }

  function begin(): void {
    if (started) return;
    started = true;
    output.listen((piece) => {
      clocks.hear();
      cell.onOutput(piece);
    });
    if (stop) requestStop(stop);
    clocks.start();
  }

  const abort = () => {
    if (cell.signal.reason !== UNLOAD) return requestStop("aborted");
    stop = "aborted";
    void guest.kill({ kind: "closed" });
  };
  cell.signal.addEventListener("abort", abort);
  // A cell that was aborted while its guest started still takes its step, with none of its code.
  if (cell.signal.aborted) stop = "aborted";
  const run = {
    t: "run" as const,
    step: cell.step,
    code: stop ? "" : cell.code,
    language: cell.language,
    globals: cell.globals,
    tagged: cell.tagged,
    recorded: cell.recorded,
    ...frame,
  };
  const reply = await guest.request(run, { started: begin, call, values });
  cell.signal.removeEventListener("abort", abort);
  // A cell that only waits at its gates loses nothing with its guest.
  if (reply.kind === "died" && cell.suspension?.canUnload) cell.suspension.unload();
  clocks.stop();
  clearTimeout(grace);
  await interrupted; // A late signal must not land in the next cell.
  if (open.size > 0) {
    callControl().abort();
    await Promise.all(open);
  }
  return { reply, started, stop };
}

function requestOf({ path, args = {}, raw, global, following }: JsonObject): CallRequest {
  return {
    path: Array.isArray(path) ? path.map(String) : [],
    args,
    raw: raw === true,
    global: global === true,
    following: typeof following === "number" ? following : undefined,
  };
}
