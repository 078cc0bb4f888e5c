import { CellhostError } from "../core/errors.ts";
import type { BudgetOptions, ModelSettings } from "../core/model-options.ts";
import { type Failed, failed, type Usage } from "../core/tool.ts";
import { addUsage, NO_USAGE } from "../core/usage.ts";
import {
  callOf,
  NoStream,
  type ProviderModel,
  type Received,
  SPECIFICATIONS,
  streamReply,
  wholeReply,
} from "./exchange.ts";
import { failureOf } from "./failure.ts";
import {
  CHARS_PER_TOKEN,
  type Model,
  type ModelProgress,
  type ModelReply,
  type ModelRequest,
  textsOf,
} from "./model.ts";
import { connect, nameOf } from "./providers.ts";
import { traitsOf } from "./published.ts";

const MAX_ATTEMPTS = 5;
const FIRST_WAIT_MS = 2000;
const DEFAULT_TIMEOUT_MS = 30 * 60_000;
const PROGRESS_MS = 5000;

/** A model that is reached through one of the AI SDK's providers. */
export async function liveModel(
  settings: ModelSettings,
  budget: BudgetOptions,
  report: (progress: ModelProgress) => void,
): Promise<Model> {
  const name = nameOf(settings);
  const { sdkModel, apiKey } =
    typeof settings.model === "string"
      ? await connect(name, settings)
      : { sdkModel: settings.model, apiKey: undefined };
  const provider = checked(name, sdkModel);
  const traits = traitsOf(name, settings, budget);
  const { timeoutMs = DEFAULT_TIMEOUT_MS } = settings;
  // A budget has set aside enough for one reply only.
  const mayPayTwice = budget.maxTokens === undefined && budget.maxCostUsd === undefined;
  const keyless = (text: string) => (apiKey && apiKey.length >= 8 ? text.replaceAll(apiKey, "[key]") : text);
  let streams = settings.stream ?? true;

  /** A reply that was broken off has no counts, nor do some local servers give any, and a budget must still run out. */
  function usageOf(request: ModelRequest, { text, thinkingChars, tokens = {} }: Received): Usage {
    const guess = (chars: number) => Math.ceil(chars / CHARS_PER_TOKEN);
    const input = tokens.input || textsOf(request).reduce((sum, each) => sum + guess(each.length), 0);
    const output = tokens.output || guess(text.length + thinkingChars);
    const costUsd = traits.cost({ ...tokens, input, output });
    const counts = { inputTokens: input, outputTokens: output, cachedInputTokens: tokens.cacheRead ?? 0 };
    return { calls: 0, ...counts, ...(costUsd !== undefined && { costUsd }) };
  }

  /** Throws the signal's reason as soon as it aborts, whether or not the provider takes notice. */
  function send(request: ModelRequest, received: Received, abortSignal: AbortSignal): Promise<ModelReply> {
    const began = Date.now();
    const timer = setInterval(() => {
      report({
        type: "waiting",
        model: name,
        ms: Date.now() - began,
        chars: received.text.length + received.thinkingChars,
      });
    }, PROGRESS_MS);
    const call = { ...callOf(provider, request, settings), abortSignal };
    return new Promise<ModelReply>((resolve, reject) => {
      abortSignal.throwIfAborted();
      abortSignal.addEventListener("abort", () => reject(abortSignal.reason));
      (streams ? streamReply : wholeReply)(provider, call, received).then(resolve, reject);
    }).finally(() => clearInterval(timer));
  }

  const generate: Model["generate"] = async (request, signal, spending, retrying) => {
    let paid: Usage = { ...NO_USAGE, calls: 1, costUsd: traits.cost({ input: 0, output: 0 }) };
    const giveUp = (code: Failed["code"], text: string) => ({
      ...failed(code, keyless(`${name} ${text}`)),
      usage: paid,
    });
    for (let attempt = 1; !signal.aborted; ) {
      const received: Received = { text: "", thinkingChars: 0 };
      const soFar = () => addUsage(paid, usageOf(request, received));
      const stop = new AbortController();
      const cancel = () => {
        spending?.(soFar());
        stop.abort();
      };
      signal.addEventListener("abort", cancel);
      const timer = timeoutMs ? setTimeout(() => stop.abort(), timeoutMs) : undefined;
      let error: unknown;
      try {
        const reply = await send(request, received, stop.signal);
        return { kind: "replied", reply, usage: soFar() };
      } catch (thrown) {
        error = thrown;
      } finally {
        clearTimeout(timer);
        signal.removeEventListener("abort", cancel);
      }

      if (error instanceof NoStream) {
        streams = false;
        if (!error.message) continue;
        paid = soFar();
        report({
          type: "retry",
          model: name,
          attempt,
          waitMs: 0,
          reason: `${name} does not stream. Set its \`stream\` to false.`,
        });
        continue;
      }
      const { what, detail, passing, reached, waitMs = FIRST_WAIT_MS * 2 ** (attempt - 1) } = failureOf(error);
      const billed = reached || stop.signal.aborted || received.text.length + received.thinkingChars > 0;
      if (billed) paid = soFar();
      if (signal.aborted) break;
      if (stop.signal.aborted) {
        return giveUp(
          "timeout",
          `did not finish within ${timeoutMs / 1000} s. Raise its \`timeoutMs\`, or ask for less.`,
        );
      }
      if (!passing || attempt === MAX_ATTEMPTS || (billed && !mayPayTwice)) {
        return giveUp("failed", `${what}${attempt > 1 ? ` after ${attempt} attempts` : ""}: ${detail}`);
      }
      const reason = keyless(`${name} ${what}: ${detail}`);
      report({ type: "retry", model: name, attempt: ++attempt, waitMs, reason });
      retrying?.(`${reason}\nAttempt ${attempt} of ${MAX_ATTEMPTS} follows a wait of ${Math.ceil(waitMs / 1000)} s.`);
      spending?.(paid);
      await pause(waitMs, signal);
    }
    return giveUp("failed", "was cancelled.");
  };
  return { ...traits, generate };
}

function checked(name: string, model: unknown): ProviderModel {
  const { specificationVersion: version } = model as ProviderModel;
  if (SPECIFICATIONS.includes(version)) return model as ProviderModel;
  throw new CellhostError("no_model", `${name} follows specification ${version}. Use a model of AI SDK 5, 6 or 7.`);
}

function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal.addEventListener("abort", end);
  });
}
