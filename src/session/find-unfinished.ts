import { recordedValues } from "../calls/recorded-values.ts";
import { type RecordedCall, recordedCalls } from "../calls/recording.ts";
import type { Cell } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import type { Gate } from "../core/tool.ts";
import type { RecordedValues } from "../core/values.ts";
import type { StoredEvent } from "../runs/parse.ts";
import { hasRun, readPages, whole } from "../runs/read.ts";

export interface LastCell {
  /** The runs that attempted it, oldest first. */
  runs: string[];
  cellId: number;
  code: string;
  /** The calls of all attempts. */
  calls: RecordedCall[];
  values?: RecordedValues;
  /** The gates that were open. */
  gates: Gate[];
  /** It had run to its end, so the record can answer all its calls. */
  ended: boolean;
  /** Why running it again would not be safe. */
  obstacle?: string;
}

interface Attempts {
  runs: string[];
  started: Extract<StoredEvent, { type: "cell.started" }>;
  events: StoredEvent[];
  /** Those that the latest attempt opened. They supersede an earlier attempt's. */
  gates?: Set<string>;
  status?: Cell["status"];
}

const INCOMPLETE = "part of its record is pruned or damaged, so a call could be repeated.";
const NO_STATE = "the variables from before it had not been saved.";

/**
 * The last cell in `runs`, if its work is not part of the restored state. That includes a cell which made changing
 * calls and ended, if the host died before its checkpoint: its caller never got the result, and would run it again.
 * `inherited` are events of other hosts, which came before those of `runs`.
 */
export function findUnfinished(
  stateDir: string,
  runs: string[],
  stateStep: number,
  inherited: RunEvent[] = [],
): LastCell | undefined {
  const { last, complete } = lastAttempts(stateDir, runs, inherited);
  if (!last || stateStep >= last.started.cellId) return undefined;

  const { events, intact } = load(stateDir, [last.started, ...last.events]);
  const calls = recordedCalls(events);
  const effects = calls.some(({ started, invoked }) => invoked && started.changing);
  if (last.status && !(effects && (last.status === "ok" || last.status === "error"))) return undefined;

  const { cellId, code, after } = events[0] as Attempts["started"];
  const lacksState = after === stateStep ? undefined : NO_STATE;
  const gates = calls.flatMap(({ gate, decision }) =>
    gate && !decision && last.gates?.has(gate.id) !== false ? gate : [],
  );
  return {
    runs: last.runs,
    cellId,
    code,
    calls,
    values: recordedValues(events),
    gates,
    ended: last.status !== undefined,
    obstacle: complete && intact ? lacksState : INCOMPLETE,
  };
}

function lastAttempts(stateDir: string, runs: string[], inherited: RunEvent[]): { last?: Attempts; complete: boolean } {
  let last: Attempts | undefined;
  let complete = true;
  for (const id of [undefined, ...runs]) {
    const present = id !== undefined && hasRun(stateDir, id);
    complete &&= present || id === undefined;
    for (const { events, damaged } of present
      ? readPages(stateDir, id)
      : [{ events: id ? [] : inherited, damaged: 0 }]) {
      for (const event of events) {
        const { runId } = event;
        if (event.type === "cell.started" && event.resumed) {
          complete &&= last !== undefined;
          last = { runs: [...new Set([...(last?.runs ?? []), runId])], started: event, events: last?.events ?? [] };
          last.events.push(event); // Each attempt counts its values from the start.
        } else if (event.type === "cell.started") {
          complete = true;
          last = { runs: [runId], started: event, events: [] };
        } else if (event.type === "variable.set" || event.type === "session.reset" || event.type === "session.undone") {
          last = undefined;
        } else if (last && event.type === "cell.finished") {
          // An attempt to resume that never began does not use the chance up.
          if (!(event.skipped && last.started.resumed)) last.status = event.cell.status;
        } else if ("callId" in event || event.type === "gate.closed" || event.type === "cell.values") {
          last?.events.push(event);
          if (last && event.type === "gate.opened") last.gates = (last.gates ?? new Set<string>()).add(event.gate.id);
          if (last && event.type === "gate.closed" && event.decision === "withdrawn") last.status ??= "aborted";
        }
      }
      complete &&= damaged === 0;
    }
  }
  // A pruned run stays in the list, so that the next host sees the gap too.
  if (last && !complete) last.runs = runs;
  return { last, complete };
}

function load(stateDir: string, stored: StoredEvent[]): { events: RunEvent[]; intact: boolean } {
  try {
    return { events: stored.map((event) => whole(stateDir, event)), intact: true };
  } catch (error) {
    if (error instanceof CellhostError) return { events: stored, intact: false };
    throw error;
  }
}
