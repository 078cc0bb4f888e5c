import type { CallSummary } from "../core/cell.ts";
import type { CallStarted } from "../core/events.ts";
import { type CallRequest, failed, type Outcome, type Returned, type Tool, type Usage } from "../core/tool.ts";
import { jsonPieces } from "../files/json-pieces.ts";
import { isLarge } from "../files/large-value.ts";
import type { Run } from "../runs/runs.ts";
import type { Asked, RecordedCall } from "./recording.ts";

export interface CallResult {
  outcome: Outcome;
  /** Absent for a builtin. */
  summary?: CallSummary;
  /** It got to its tool, now or in the record that answered it. */
  reached?: boolean;
}

const MAX_RESULT_MIB = 128;

type Traits = Pick<CallStarted, "tool" | "source" | "changing" | "repeatable" | "model">;

/** One call's lines in the record, and its cancellation. Dispatch decides what happens in between. */
export class Call {
  id: string;
  /** Whether the tool may have acted. */
  invoked = false;
  spent?: Usage;
  /** The call as the record has it. Dispatch fills in the arguments once they are masked. */
  readonly asked: Asked;
  readonly signal: AbortSignal;
  readonly #run: Run;
  readonly #began = performance.now();
  readonly #siblings: Set<() => void>;
  readonly #cancel: () => void;
  #stopWaiting?: (reason: unknown) => void;
  #started?: CallStarted;
  #reachedEarlier = false;

  constructor(run: Run, request: CallRequest, cellId: number | undefined, cellSignal: AbortSignal) {
    this.#run = run;
    this.id = run.nextId("c");
    this.asked = { cellId, tool: request.path.join("."), args: null, raw: request.raw || undefined };
    const controller = new AbortController();
    this.signal = controller.signal;
    this.#cancel = () => {
      controller.abort(cellSignal.reason);
      this.#stopWaiting?.(cellSignal.reason);
    };
    this.#siblings = cancellersOf(cellSignal).add(this.#cancel);
    if (cellSignal.aborted) this.#cancel();
  }

  /** Waits for `work`, but throws as soon as the call is cancelled, whether or not `work` takes notice. */
  wait<T>(work: T | Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#stopWaiting = reject;
      if (this.signal.aborted) reject(this.signal.reason);
      Promise.resolve(work).then(resolve, reject);
    });
  }

  start(tool: Tool): void {
    const { name, source, readOnly, idempotent } = tool;
    const changing = (!readOnly && source !== "builtin") || undefined;
    this.#start({
      tool: name,
      source,
      changing,
      repeatable: readOnly || idempotent || undefined,
      model: tool.modelOf?.(this.asked.args),
    });
  }

  startReplayed({ started, invoked }: RecordedCall): void {
    this.#reachedEarlier = invoked;
    this.#start(started, true);
  }

  get changing(): boolean {
    return this.#started?.changing === true;
  }

  finish(outcome: Outcome, cancelled?: true): CallResult {
    const { tool, source } = this.#started ?? this.#start(this.asked);
    const bytes = outcome.kind === "returned" ? sizeOf(outcome) : 0;
    if (bytes > MAX_RESULT_MIB * 2 ** 20) {
      const advice = "Ask for less at a time, or pass it through a file.";
      return this.finish(this.resultLost(`is over the limit of ${MAX_RESULT_MIB} MiB of JSON. ${advice}`));
    }
    const durationMs = Math.round((performance.now() - this.#began) * 1000) / 1000;
    this.#run.append({ type: "call.finished", callId: this.id, outcome, durationMs, cancelled });
    this.#siblings.delete(this.#cancel);
    // These are the outcomes that a resume could not get again for free.
    if (this.changing || source === "model") this.#run.flush();
    if (source === "builtin") return { outcome };
    const code = outcome.kind === "failed" ? outcome.code : outcome.kind;
    return {
      outcome,
      summary: { id: this.id, tool, outcome: code, changing: this.changing, durationMs, bytes },
      reached: this.invoked || this.#reachedEarlier,
    };
  }

  /** The code `failed` would invite a retry, and so a second effect. */
  resultLost(why: string): Outcome {
    const fault = `${this.#started?.tool} ran, but its result ${why}`;
    return this.changing
      ? failed("outcome_unknown", `${fault}\nIt may have taken effect. Check before you repeat it.`)
      : failed("failed", fault);
  }

  finishCancelled(): CallResult {
    const tool = this.#started?.tool ?? this.asked.tool;
    const outcome =
      this.invoked && this.changing
        ? failed("outcome_unknown", `${tool} was cancelled while it ran, and may have taken effect. Check first.`)
        : failed("failed", `${tool} was cancelled ${this.invoked ? "while it ran" : "and did not run"}.`);
    return this.finish({ ...outcome, ...(this.spent && { usage: this.spent }) }, true);
  }

  #start({ tool, source, changing, repeatable, model }: Traits, replayed?: true): CallStarted {
    const { cellId, tool: written, args, raw } = this.asked;
    const calledAs = written === tool ? undefined : written;
    const started: CallStarted = {
      type: "call.started",
      callId: this.id,
      cellId,
      tool,
      args,
      calledAs,
      raw,
      source,
      model,
      changing,
      repeatable,
      replayed,
    };
    this.#run.append(started);
    this.#started = started;
    return started;
  }
}

function sizeOf({ value, encoding }: Returned): number {
  if (typeof value === "string" && value.length > MAX_RESULT_MIB * 2 ** 20) return value.length;
  if (encoding === "json") return Buffer.byteLength(String(value));
  if (!isLarge(value)) return Buffer.byteLength(JSON.stringify(value));
  let bytes = 0;
  for (const piece of jsonPieces(value)) bytes += Buffer.byteLength(piece);
  return bytes;
}

const cancellers = new WeakMap<AbortSignal, Set<() => void>>();

/** One listener serves all the calls of a cell: adding one each takes time in proportion to those already there. */
function cancellersOf(signal: AbortSignal): Set<() => void> {
  const known = cancellers.get(signal);
  if (known) return known;
  const all = new Set<() => void>();
  cancellers.set(signal, all);
  signal.addEventListener("abort", () => {
    for (const cancel of all) cancel();
  });
  return all;
}
