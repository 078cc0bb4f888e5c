import { recordedValues } from "../calls/recorded-values.ts";
import { type RecordedCall, recordedCalls } from "../calls/recording.ts";
import { CellhostError } from "../core/errors.ts";
import type { CellSource, RunEvent } from "../core/events.ts";
import type { Gate } from "../core/tool.ts";
import type { RecordedValues } from "../core/values.ts";
import { whole } from "../runs/read.ts";
import type { EventOf, RecordedCell } from "../runs/reducer.ts";
import type { Unfinished } from "./public.ts";
import { type Shown, shownOf } from "./rerun.ts";

/** A recorded cell with its large values, and what running it again would take. */
export interface LoadedCell {
  /** The runs that attempted it, oldest first. */
  runs: string[];
  cellId: number;
  source: CellSource;
  /** The calls of all attempts. */
  calls: RecordedCall[];
  values?: RecordedValues;
  shown: Shown;
  /** The gates that were open. */
  gates: Gate[];
  /** It had run to its end, so the record can answer all its calls. */
  ended: boolean;
  /** Why running it again would not be safe. */
  obstacle?: string;
}

/**
 * The cell, if its work is not part of the state after `stateStep`. That includes a cell which made changing calls and
 * ended, if the host died before its checkpoint: its caller never got the result, and would run it again.
 */
export function ifUnfinished(
  stateDir: string,
  cell: RecordedCell | undefined,
  stateStep: number,
): LoadedCell | undefined {
  if (!cell || stateStep >= cell.started.cellId) return undefined;
  const loaded = loadCell(stateDir, cell);
  const { status, started } = cell;
  if (status && !((status === "ok" || status === "error") && loaded.calls.some(hadEffect))) return undefined;
  if (started.after !== stateStep) loaded.obstacle ??= "the variables from before it had not been saved.";
  return loaded;
}

export function loadCell(stateDir: string, cell: RecordedCell): LoadedCell {
  let events: RunEvent[] = cell.events;
  let { hasGap } = cell;
  try {
    events = cell.events.map((event) => whole(stateDir, event));
  } catch (error) {
    if (!(error instanceof CellhostError)) throw error;
    hasGap = true;
  }
  const { cellId, code, language, globals, tagged, key } = events[
    cell.events.indexOf(cell.started)
  ] as EventOf<"cell.started">;
  const calls = recordedCalls(events);
  return {
    runs: [...new Set(cell.attempts.map(({ runId }) => runId))],
    cellId,
    source: { code, language, globals, tagged, key },
    calls,
    values: recordedValues(events),
    shown: shownOf(events),
    gates: calls.flatMap(({ gate, decision }) => (gate && !decision && cell.gates?.has(gate.id) !== false ? gate : [])),
    ended: cell.status !== undefined,
    obstacle: hasGap ? "part of its record is pruned or damaged, so a call could be repeated." : undefined,
  };
}

export function hadEffect({ started, invoked }: RecordedCall): boolean {
  return invoked && started.changing === true;
}

export function listCalls(calls: RecordedCall[]): Unfinished["calls"] {
  return calls
    .filter(({ started }) => started.source !== "builtin")
    .map(({ started: { tool, args }, outcome, invoked }) => ({
      tool,
      args,
      state: outcome ? "finished" : invoked ? "running" : "waiting",
    }));
}

/** Whether code looks into this variable, and has it nowhere else, where it might give it a value. */
export function onlyUses(code: string, name: string): boolean {
  const tokens =
    /"""[\s\S]*?"""|'''[\s\S]*?'''|(["'`])(?:\\.|(?!\1)[^\\\n])*\1|(?:#|\/\/).*|\.?[\p{L}\p{N}_$]+(?=(.?))/gu;
  const next = [...code.matchAll(tokens)].flatMap(([token, , after = ""]) => (token === name ? after : []));
  return next.length > 0 && next.every((char) => char === "." || char === "[");
}
