import type { Budget, Masker, Resolve } from "../core/dispatch-parts.ts";
import { messageOf } from "../core/errors.ts";
import { isObject, type Json, type JsonObject } from "../core/json.ts";
import {
  type CallRequest,
  failed,
  type Outcome,
  type Policy,
  type Tool,
  type ToolInfo,
  type Usage,
} from "../core/tool.ts";
import { NeedsApproval, UnreadableResult } from "../core/tool-options.ts";
import type { Run } from "../runs/runs.ts";
import { Approvals } from "./approvals.ts";
import { Call, type CallResult } from "./call.ts";
import type { Asker, Gates } from "./gates.ts";
import { type Decision, decide, misspeltRule } from "./policy.ts";
import type { RecordedCall, Recording } from "./recording.ts";
import { Slots } from "./slots.ts";

export interface DispatcherOptions {
  run: Run;
  resolve: Resolve;
  /** The runtime's policy, then any that narrow it. */
  policies: Policy[];
  /** Every tool that a rule could be for. */
  known?: () => ToolInfo[];
  gates: Gates;
  asker?: Asker;
  masker?: Masker;
  budget?: Budget;
  maxConcurrentCalls: number;
  /** Awaited before a gate opens or a changing call starts. If it rejects, the call goes on. */
  beforeEffect?: (gated: boolean) => Promise<unknown>;
  /** Copies the record to where other hosts would look. If it rejects, a gated or changing call is not made. */
  share?: () => Promise<void>;
}

export interface CallContext {
  cellId?: number;
  signal: AbortSignal;
  /** Stops the cell's clocks until the returned function has been called and awaited. Several pauses may overlap. */
  pause?: () => () => unknown;
  /** Is awaited before a call that `recording` does not answer. It gives the reason if the call must not be made. */
  onNew?: (isRecorded: boolean) => Promise<string | undefined>;
  /** Is awaited before a gate or a changing call, and may set `approvals.doubt`. `isSameGate` if the record ends there. */
  beforeAct?: (isSameGate: boolean) => Promise<void>;
  /** Earlier calls, which answer in place of the tools. */
  recording?: Recording;
  approvals?: Approvals;
}

export function createDispatcher(options: DispatcherOptions): Dispatcher {
  return new Dispatcher(options);
}

const MAX_DEPTH = 200;

/** The only caller of a tool. */
export class Dispatcher {
  readonly #options: DispatcherOptions;
  readonly #slots: Slots;
  readonly #decisions = new WeakMap<Tool, Decision>();

  constructor(options: DispatcherOptions) {
    this.#options = options;
    this.#slots = new Slots(options.maxConcurrentCalls);
  }

  /** Gives exactly one outcome, and never rejects. */
  async call(request: CallRequest, context: CallContext): Promise<CallResult> {
    const call = new Call(this.#options.run, request, context.cellId, context.signal);
    try {
      const result = call.finish(await this.#answer(call, request, context));
      // If this fails, another host takes the outcome for unknown, which is safe.
      if (call.invoked && call.changing) await this.#options.share?.().catch(() => {});
      return result;
    } catch (error) {
      if (call.signal.aborted) return call.finishCancelled();
      return call.finish(failed(call.invoked && call.changing ? "outcome_unknown" : "failed", messageOf(error)));
    }
  }

  async #answer(call: Call, request: CallRequest, context: CallContext): Promise<Outcome> {
    const { masker } = this.#options;
    const { recording } = context;
    const tooDeep = nestsBeyond(request.args, MAX_DEPTH);
    if (!tooDeep) call.asked.args = masker ? masker.mask(request.args) : request.args;

    const earlier = recording?.take(call.asked);
    if (earlier) call.id = earlier.started.callId;
    if (recording?.mode === "replay") return replay(call, earlier);
    const obstacle = context.onNew && !earlier?.outcome && (await call.wait(context.onNew(earlier !== undefined)));
    if (earlier && (earlier.outcome || (earlier.invoked && !earlier.started.repeatable))) {
      call.startReplayed(earlier);
      return earlier.outcome ?? lost(earlier);
    }
    if (obstacle) return failed("diverged", obstacle);
    if (tooDeep) return failed("invalid_arguments", `The arguments nest more than ${MAX_DEPTH} levels deep.`);

    const outcome = await this.#live(call, request, context, earlier);
    return masker ? masker.maskOutcome(outcome) : outcome;
  }

  async #live(call: Call, request: CallRequest, context: CallContext, earlier?: RecordedCall): Promise<Outcome> {
    const { resolve, masker } = this.#options;
    const tool = await call.wait(resolve(request));
    if ("kind" in tool) return tool;
    call.start(tool);

    const { policies, known = () => [] } = this.#options;
    const slip = !this.#decisions.has(tool) && misspeltRule(tool, policies, known);
    if (slip) return failed("denied", `${tool.name} was not called. ${slip}`);
    const decision = this.#decisions.get(tool) ?? decide(tool, policies);
    this.#decisions.set(tool, decision);
    if (decision.kind === "deny") return failed("denied", `${tool.name} is not allowed. ${decision.reason}`);

    const unmasks = masker && tool.source !== "model" && tool.source !== "builtin" && !masker.tokensOnly(tool);
    const given = unmasks ? masker.unmask(request.args) : call.asked.args;
    const problem = await call.wait(tool.check?.(given, call.id, this.#options.asker?.context));
    if (problem) return failed("invalid_arguments", problem);
    if (!isObject(given)) return failed("invalid_arguments", `${tool.name} takes one object of named arguments.`);
    const settled = tool.settle ? await call.wait(tool.settle(given)) : { args: given };
    if ("kind" in settled) return settled;
    const { args } = settled;

    const drift = call.changing && !earlier && (await context.recording?.refuseDrift(tool.name, call.signal));
    if (drift) return drift;

    const gated = decision.kind === "ask" && !(await call.wait(this.#skipsApproval(tool, args, call.id)));
    const { approvals, beforeAct } = context;
    const open = earlier?.decision ? undefined : earlier?.gate;
    const acts = gated || call.changing || open !== undefined;
    if (acts && beforeAct) await call.wait(beforeAct(open !== undefined));
    const doubt = acts ? (approvals?.doubt ?? (open?.reasked && open.reason)) : undefined;
    const pass = (reason?: string) => this.#pass(call, request, context, { tool, args, reason, earlier });
    // A gate that has opened takes an answer, whatever the policy or the tool would say now.
    const kept = open || earlier?.toolAsked;
    try {
      return await pass(doubt ?? (gated ? decision.reason : kept ? earlier?.gate?.reason : undefined));
    } catch (error) {
      if (!(error instanceof NeedsApproval)) throw error;
      call.invoked = false;
      return pass(masker ? masker.mask(error.message) : error.message);
    }
  }

  /** Invokes the tool, after a gate if there is a `reason` to ask. */
  async #pass(
    call: Call,
    request: CallRequest,
    context: CallContext,
    { tool, args, reason, earlier }: { tool: Tool; args: JsonObject; reason?: string; earlier?: RecordedCall },
  ): Promise<Outcome> {
    const { beforeEffect, gates, asker, run, masker } = this.#options;
    const gated = reason !== undefined;
    if (beforeEffect && (gated || call.changing)) await call.wait(beforeEffect(gated).catch(() => {}));
    let allowedBy: string | undefined;
    if (gated) {
      const recordedArgs = (tool.settle ? (masker?.mask(args) ?? args) : call.asked.args) as JsonObject;
      const { approvals = new Approvals() } = context;
      const shown = earlier?.gate && !earlier.decision ? approvals.takeUp(earlier.gate, tool, recordedArgs) : undefined;
      const reasked = approvals.doubt ? true : shown?.reasked;
      const about = { reason, following: request.following, reasked, earlier: shown };
      const question = { run, asker, approvals, callId: call.id, tool, args, recordedArgs, ...about };
      const answer = await paused(context, () => gates.ask(question, call.signal));
      if (typeof answer !== "string") return answer;
      allowedBy = answer;
    }
    const invoke = () => this.#invoke(call, tool, args, allowedBy);
    return tool.source === "model" || tool.pausesClocks ? paused(context, invoke) : invoke();
  }

  async #skipsApproval(tool: Tool, args: JsonObject, callId: string): Promise<boolean> {
    const policyAsks = decide({ ...tool, asks: undefined }, this.#options.policies).kind === "ask";
    return (
      !policyAsks && tool.skipsApproval !== undefined && tool.skipsApproval(args, callId, this.#options.asker?.context)
    );
  }

  async #invoke(call: Call, tool: Tool, args: JsonObject, allowedBy?: string): Promise<Outcome> {
    const { budget, run, asker, share } = this.#options;
    const gated = allowedBy !== undefined;
    const { signal } = call;
    await this.#slots.take(signal);
    let reservation: Awaited<ReturnType<Budget["reserve"]>> | undefined;
    let outcome: Outcome | undefined;
    try {
      if (budget && tool.estimate) reservation = await budget.reserve(tool, tool.estimate(args), signal);
      signal.throwIfAborted();
      if (reservation && "kind" in reservation) return reservation;

      run.append({ type: "call.invoked", callId: call.id, allowedBy });
      let unwritten = gated ? await call.wait(run.sync().catch((error: Error) => error)) : run.flush();
      if (share && (gated || call.changing)) unwritten ??= await call.wait(share().catch((error: Error) => error));
      if (unwritten && (gated || call.changing)) {
        return failed("failed", `${tool.name} was not called, as it cannot be recorded: ${unwritten.message}`);
      }

      signal.throwIfAborted();
      call.invoked = true;
      outcome = await call.wait(attempt(tool, args, call, run, asker?.context, gated));
      return outcome;
    } finally {
      if (reservation && "settle" in reservation)
        reservation.settle(...(outcome ? [outcome.usage] : [undefined, call.spent]));
      this.#slots.release();
    }
  }
}

async function attempt(
  tool: Tool,
  args: JsonObject,
  call: Call,
  run: Run,
  context: unknown,
  approved: boolean,
): Promise<Outcome> {
  const spending = (usage: Usage) => {
    call.spent = usage;
  };
  try {
    return await tool.invoke(args, {
      signal: call.signal,
      callId: call.id,
      raw: call.asked.raw === true,
      approved,
      context,
      spending,
      retrying: (reason) => run.noteRetry(call.id, reason),
    });
  } catch (error) {
    if (error instanceof NeedsApproval && !approved) throw error;
    if (error instanceof UnreadableResult) return call.resultLost(`is not known. ${error.message}`);
    // A tool that asks again after a yes would ask for ever.
    return failed(error instanceof NeedsApproval ? "denied" : "failed", messageOf(error));
  }
}

function replay(call: Call, earlier: RecordedCall | undefined): Outcome | Promise<Outcome> {
  if (!earlier) return failed("diverged", `The recorded run has no call of ${call.asked.tool} with these arguments.`);
  call.startReplayed(earlier);
  // A call that was never answered keeps its cell waiting, as it did then.
  return earlier.outcome ?? call.wait(new Promise<never>(() => {}));
}

function lost({ started }: RecordedCall): Outcome {
  return failed(
    "outcome_unknown",
    `${started.tool} was running when the host stopped, and may have taken effect. It was not called again. ` +
      "Check before you repeat it.",
  );
}

async function paused<T>({ pause }: CallContext, work: () => Promise<T>): Promise<T> {
  const resume = pause?.();
  return work().finally(resume);
}

function nestsBeyond(value: Json, depth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth === 0 || Object.values(value).some((item) => nestsBeyond(item, depth - 1));
}
