import { setTimeout as delay } from "node:timers/promises";
import type { CallStarted, GateDecision, RunEntry } from "../core/events.ts";
import { isObject, type Json } from "../core/json.ts";
import { clip } from "../core/text.ts";
import { type ApprovalScope, failed, type Gate, type Outcome } from "../core/tool.ts";
import type { RecordedValues } from "../core/values.ts";

/** What is known of an earlier call. Without `outcome` it was cut short: by a kill, or by the end of its cell. */
export interface RecordedCall {
  started: CallStarted;
  /** It reached its tool, so it may have had an effect. */
  invoked: boolean;
  /** It was the tool that asked for its gate. */
  toolAsked?: true;
  outcome?: Outcome;
  /** Its latest gate, which is still open unless there is a `decision`. */
  gate?: Gate;
  decision?: GateDecision;
  scope?: ApprovalScope;
}

/** The part of a call that is looked up. */
export type Asked = Pick<CallStarted, "cellId" | "tool" | "calledAs" | "raw" | "args">;

/** The calls among `entries`, which may span several attempts at the same work. Each is listed once. */
export function recordedCalls(entries: Iterable<RunEntry>): RecordedCall[] {
  const calls = new Map<string, RecordedCall>();
  const echoes = new Set<string>();
  const gated = new Map<string, RecordedCall>();
  const approved = new Set<RecordedCall>();
  for (const entry of entries) {
    if (entry.type === "gate.closed") {
      Object.assign(gated.get(entry.gateId) ?? {}, { decision: entry.decision, scope: entry.scope });
    }
    if (!("callId" in entry)) continue;
    const call = calls.get(entry.callId);
    if (entry.type === "call.started") {
      if (!call) calls.set(entry.callId, { started: entry, invoked: false });
      else if (entry.replayed) echoes.add(entry.callId);
      else echoes.delete(entry.callId);
    } else if (call && !echoes.has(entry.callId)) {
      if (entry.type === "gate.opened") {
        // A tool that was invoked without a yes has asked for this gate itself, and has not acted.
        const invoked = approved.has(call);
        if (call.invoked && !invoked) call.toolAsked = true;
        gated.set(entry.gate.id, Object.assign(call, { gate: entry.gate, decision: undefined, invoked }));
      }
      if (entry.type === "call.invoked") call.invoked = true;
      if (entry.type === "call.invoked" && entry.allowedBy) approved.add(call);
      if (entry.type === "call.finished" && !entry.cancelled) call.outcome = entry.outcome;
    }
  }
  return [...calls.values()];
}

export const WHAT_DIFFERS =
  "The cell's own clock readings and UUIDs repeat, but secrets, measured durations, what a library makes and what " +
  "comes from outside can differ on each attempt.";

/** How long a new changing call waits for parallel calls to claim the recorded ones. */
const PATIENCE_MS = 1000;

/**
 * Answers calls from an earlier record, matched on cell, tool, canonical arguments and occurrence. An agent's own
 * turns match on tool and occurrence alone, since their prompts quote output that may differ.
 *
 * In a replay nothing else may answer. In a resume, calls that the record cannot answer go on to their tools.
 */
export class Recording {
  readonly mode: "resume" | "replay";
  /** The clock readings and UUIDs that a cell got before. `code` is as the record has it. */
  readonly valuesOf: (cellId: number, code: string) => RecordedValues | undefined;
  /** The calls of a replay that the record did not have. */
  readonly unexpected: Asked[] = [];
  readonly #unused: Set<RecordedCall>;
  readonly #byKey = new Map<string, { calls: RecordedCall[]; next: number }>();
  /** Changing calls that reached their tools and have not been claimed. */
  readonly #unclaimedEffects: Set<RecordedCall>;
  readonly #keyOf: (asked: Asked) => string;
  #drifted = false;

  /** The calls of `"one cell"` are found whatever its number, since each attempt has its own. */
  constructor(
    mode: "resume" | "replay",
    calls: RecordedCall[],
    valuesOf: Recording["valuesOf"] = () => undefined,
    of?: "one cell",
  ) {
    this.#keyOf = of ? (asked) => keyOf({ ...asked, cellId: 0 }) : keyOf;
    this.mode = mode;
    this.valuesOf = valuesOf;
    this.#unused = new Set(calls);
    this.#unclaimedEffects = new Set(calls.filter((call) => call.invoked && call.started.changing));
    for (const call of calls) {
      const key = this.#keyOf(call.started);
      const same = this.#byKey.get(key);
      if (same) same.calls.push(call);
      else this.#byKey.set(key, { calls: [call], next: 0 });
    }
  }

  /** Claims the next recorded call like this one. */
  take(asked: Asked): RecordedCall | undefined {
    const same = this.#byKey.get(this.#keyOf(asked));
    const call = same?.calls[same.next++];
    if (call) {
      this.#unused.delete(call);
      this.#unclaimedEffects.delete(call);
    } else if (this.mode === "replay") {
      this.unexpected.push(asked);
    }
    return call;
  }

  unused(): RecordedCall[] {
    return [...this.#unused];
  }

  /** Refuses a changing call that the record lacks if it may be a recorded one with other arguments. */
  async refuseDrift(tool: string, signal: AbortSignal): Promise<Outcome | undefined> {
    let quietMs = 0;
    while (this.#unclaimedEffects.size > 0 && !this.#drifted) {
      const before = this.#unused.size;
      await delay(10, undefined, { signal });
      quietMs = this.#unused.size === before ? quietMs + 10 : 0;
      this.#drifted ||= quietMs >= PATIENCE_MS;
    }
    const [unclaimedEffects] = this.#unclaimedEffects;
    if (!unclaimedEffects) return undefined;
    return failed(
      "diverged",
      `${tool} was not called. Before the restart this cell called ${describeCall(unclaimedEffects.started)}, and this time ` +
        `it has not, so the new call could repeat that effect. ${WHAT_DIFFERS} Check what was done, and do the rest ` +
        "in a new cell.",
    );
  }
}

/** JSON with sorted keys, so that equal values have equal text. */
export function canonical(value: Json | undefined): string {
  const sorted = (_: string, item: Json) =>
    isObject(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item;
  return JSON.stringify(value, sorted) ?? "nothing";
}

export function describeCall({ tool, args }: Pick<Asked, "tool" | "args">): string {
  return `${tool}(${clip(canonical(args), 301)})`;
}

function keyOf({ cellId, tool, calledAs, raw, args }: Asked): string {
  return canonical(cellId === undefined ? [calledAs ?? tool] : [cellId, calledAs ?? tool, raw ?? false, args]);
}
