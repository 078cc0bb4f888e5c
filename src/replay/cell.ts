import { type Asked, canonical, describeCall, type RecordedCall, Recording } from "../calls/recording.ts";
import type { Cell } from "../core/cell.ts";
import type { Json } from "../core/json.ts";
import type { Divergence } from "../runtime/public.ts";
import type { OpenSession } from "../session/session.ts";
import type { Move } from "./move.ts";
import type { CellAction } from "./steps.ts";

type Difference = Pick<Divergence, "kind" | "expected" | "actual" | "message">;

/** Runs one cell against its recorded calls, and compares. */
export async function replayCell(
  recorded: CellAction,
  { session, move, signal, timeoutMs }: { session: OpenSession; move: Move; signal?: AbortSignal; timeoutMs: number },
): Promise<{ divergence?: Divergence; warnings: string[] }> {
  const { cellId, source, calls, values, cell: expected } = recorded;
  const { code } = source;
  // A cell that was stopped is stopped again where it was: in a call that got no answer, or else after as long.
  const stopped = expected.status === "timeout" || expected.status === "aborted";
  let due = calls.some((call) => !call.outcome);
  let unclaimed = calls.length;
  const stop = new AbortController();
  const stopIfDue = () => stopped && due && unclaimed === 0 && stop.abort();
  const timer = setTimeout(() => {
    due = true;
    stopIfDue();
  }, expected.durationMs);

  const recording = new (class extends Recording {
    override take(asked: Asked): RecordedCall | undefined {
      const call = super.take({ ...asked, args: move.back(asked.args) });
      if (call) unclaimed--;
      else stop.abort();
      stopIfDue();
      return call && { ...call, outcome: move.there(call.outcome) };
    }
  })("replay", calls, () => values, "one cell");

  const options = {
    signal: signal ? AbortSignal.any([signal, stop.signal]) : stop.signal,
    timeoutMs: timeoutMs && Math.max(timeoutMs, 2 * expected.durationMs),
    silenceMs: 0,
  };
  const actual = move.back(
    await session
      .runAgainst(recording, { ...source, code: move.there(code) }, options)
      .finally(() => clearTimeout(timer)),
  );

  const ranAhead = stopped && unclaimed === 0;
  const stoppedAgain = stopped && (actual.status === "timeout" || actual.status === "aborted");
  const difference =
    (ranAhead ? undefined : strayCall(recording)) ??
    (stoppedAgain ? undefined : otherStatus(expected, actual)) ??
    missingCall(recording) ??
    otherValue("result", expected.result, actual.result) ??
    otherValue("final", expected.final, actual.final);
  if (difference) {
    return {
      divergence: { cellId, code, ...difference, message: `Cell ${cellId} ${difference.message}` },
      warnings: [],
    };
  }
  return { warnings: stopped ? [] : otherOutput(expected, actual).map((what) => `Cell ${cellId}: ${what}`) };
}

function strayCall(recording: Recording): Difference | undefined {
  const [stray] = recording.unexpected;
  if (!stray) return undefined;
  const unused = recording.unused().map(({ started }) => started);
  const nearest = unused.find(({ tool, calledAs }) => (calledAs ?? tool) === stray.tool) ?? unused[0];
  const instead = nearest ? `The record has ${describeCall(nearest)}.` : "The record has no further call.";
  const message = `called ${describeCall(stray)}. ${instead}`;
  return { kind: "call", expected: nearest && callAsJson(nearest), actual: callAsJson(stray), message };
}

function missingCall(recording: Recording): Difference | undefined {
  const missing = recording.unused().find(({ started }) => started.source !== "builtin")?.started;
  return missing && { kind: "call", expected: callAsJson(missing), message: `did not call ${describeCall(missing)}.` };
}

function callAsJson({ tool, args }: Asked): Json {
  return { tool, args };
}

function otherStatus(expected: Cell, actual: Cell): Difference | undefined {
  if (expected.status === actual.status) return undefined;
  const told = ({ status, error }: Cell) =>
    error ? `${status} (${error.name}: ${error.message.slice(0, 300)})` : status;
  const message = `ended with ${told(actual)}. The record has ${told(expected)}.`;
  return { kind: "status", expected: expected.status, actual: actual.status, message };
}

function otherValue(kind: "result" | "final", expected?: Json, actual?: Json): Difference | undefined {
  const change = changeIn(expected, actual);
  return change === undefined ? undefined : { kind, expected, actual, message: `gave another ${kind}: ${change}` };
}

function otherOutput(expected: Cell, actual: Cell): string[] {
  return (["stdout", "stderr", "repr", "error", "displays"] as const).flatMap((field) => {
    const change = changeIn(expected[field] as Json, actual[field] as Json);
    return change === undefined ? [] : `${field} differs: ${change}`;
  });
}

/** Both values around the first place where they differ. */
function changeIn(expected: Json | undefined, actual: Json | undefined): string | undefined {
  const [before, now] = [canonical(expected), canonical(actual)];
  if (before === now) return undefined;
  let at = 0;
  while (before[at] === now[at]) at++;
  const [from, to] = [Math.max(0, at - 60), at + 120];
  const excerpt = (text: string) => `${from > 0 ? "…" : ""}${text.slice(from, to)}${text.length > to ? "…" : ""}`;
  return `${excerpt(now)}, where the record has ${excerpt(before)}`;
}
