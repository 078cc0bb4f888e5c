import { AGENT_TURN } from "../calls/budget.ts";
import { createDispatcher, type DispatcherOptions } from "../calls/dispatch.ts";
import type { Recording } from "../calls/recording.ts";
import { failed, type Outcome, type Tool } from "../core/tool.ts";
import { type Model, type ModelReply, type ModelRequest, mostUsage } from "../models/model.ts";
import type { Loop } from "./loop.ts";

interface Setup extends Pick<DispatcherOptions, "run" | "gates" | "masker" | "budget"> {
  model: Model;
  system: string;
  depth: number;
  signal: AbortSignal;
  recording?: Recording;
}

/**
 * Makes an agent's requests to its own model as calls, so that they are budgeted, masked, recorded and resumed like
 * any other. Policy is about what cells may do, and does not apply.
 */
export function turnTaker({ model, system, depth, signal, recording, ...shared }: Setup): Loop["reply"] {
  const name = depth === 0 ? AGENT_TURN : "child_turn";
  let first = true;
  let starved = false;
  return async (messages, closingAfter) => {
    const prompt = shared.masker ? shared.masker.mask({ system, messages }) : { system, messages };
    const tool = turnTool(name, model, { ...prompt, maxOutputTokens: model.maxOutputTokens, cache: true }, starved);
    const dispatcher = createDispatcher({ ...shared, resolve: () => tool, policies: [], maxConcurrentCalls: 1 });
    // The record already has the earlier messages.
    const args = { model: model.name, ...(first && { system }), prompt: messages.at(-1)?.content ?? "" };
    first = false;
    // A name of its own keeps a closing reply from answering an ordinary turn, when a run is resumed with more room.
    const path = closingAfter === undefined ? [name] : [name, `closing_after_${closingAfter}`];
    const { outcome } = await dispatcher.call({ path, args }, { signal, recording });
    if (outcome.kind === "failed") return outcome;
    starved = isStarved(outcome.value as ModelReply);
    return outcome.value as ModelReply;
  };
}

/** Thinking took the whole of the output limit. */
function isStarved({ text, finish }: ModelReply): boolean {
  return finish === "cutOff" && !text.trim();
}

function turnTool(name: string, model: Model, request: ModelRequest, starvedBefore: boolean): Tool {
  return {
    name,
    path: [name],
    callable: [name],
    source: "model",
    description: "Asks an agent's model for its next reply.",
    inputSchema: { type: "object" },
    readOnly: true,
    idempotent: true,
    effects: [],
    modelOf: () => model.name,
    estimate: () => mostUsage(model, request),
    async invoke(_, { signal, spending, retrying }): Promise<Outcome> {
      const result = await model.generate(request, signal, spending, retrying);
      if (result.kind === "failed") return result;
      const { reply, usage } = result;
      if (starvedBefore && isStarved(reply)) {
        const fault = `Twice running, ${model.name} spent all ${request.maxOutputTokens} output tokens and gave no text.`;
        const advice = "Thinking counts as output: raise the model's `maxOutputTokens`, or lower its `effort`.";
        return { ...failed("failed", `${fault} ${advice}`), usage };
      }
      if (reply.finish !== "stopped") return { kind: "returned", value: reply, usage };
      return { ...failed("failed", `The provider of ${model.name} refused or stopped the reply.`), usage };
    },
  };
}
