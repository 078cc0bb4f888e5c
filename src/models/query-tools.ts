import type { Language } from "../core/cell.ts";
import { messageOf } from "../core/errors.ts";
import { isObject, type Json, type JsonObject } from "../core/json.ts";
import { clip } from "../core/text.ts";
import { failed, type InvokeContext, type Outcome, type Tool } from "../core/tool.ts";
import { globalFunction } from "../tools/bind.ts";
import { schemaValidator } from "../tools/validate.ts";
import { imageProblem, MAX_IMAGES } from "./images.ts";
import { CHARS_PER_TOKEN, type Model, type ModelReply, type ModelRequest, mostUsage } from "./model.ts";
import type { Models } from "./models.ts";
import { withoutThinking } from "./thinking.ts";

/** No window is larger, so a prompt beyond it is a mistake even when the model's own is not known. */
const LARGEST_WINDOW_TOKENS = 2_000_000;

// With `minLength` the validator would count the characters of every long prompt.
const prompt = { type: "string" };
const model = { type: "string", description: "Default: the sub-model." };
const images = { type: "array", items: { type: "string" }, maxItems: MAX_IMAGES, description: "Paths, or bytes." };

export const RLM_QUERY = {
  name: "rlm_query",
  description: "Hands a task to a child agent with its own session. At the greatest depth it is a plain model call.",
  inputSchema: takes({ prompt, context: { description: "The child's `context`. Default: the prompt." }, model }),
};

/** `llm_query`, and `rlm_query` as it is where no child agent may start. */
export function queryTools(models: Models, language: Language): Tool[] {
  const llmQuery = {
    name: "llm_query",
    description: "Asks a model that sees only the prompt. Returns its text or, given a JSON Schema, a value that fits.",
    inputSchema: takes({
      prompt,
      model,
      max_tokens: { type: "integer", minimum: 1 },
      schema: { type: "object" },
      images,
    }),
  };
  return [llmQuery, RLM_QUERY].map((spec) => queryTool(spec, models, language));
}

function takes(properties: JsonObject): JsonObject {
  return { type: "object", properties, required: ["prompt"], additionalProperties: false };
}

function queryTool(spec: typeof RLM_QUERY, models: Models, language: Language): Tool {
  // Dispatch checks a call before it asks for an estimate, which cannot wait for a model to load.
  const checked = new Map<Json | undefined, Model>();
  const modelFor = (args: JsonObject) => checked.get(args.model) as Model;
  let latest: { schema: string; validate: ReturnType<typeof schemaValidator> } | undefined;

  /** A batch repeats one schema, which is then compiled once. */
  function problemsOf(value: Json, schema: JsonObject) {
    const text = JSON.stringify(schema);
    if (latest?.schema !== text) latest = { schema: text, validate: schemaValidator(schema, refuseSchema) };
    return latest.validate(value);
  }

  async function answer({ finish, ...reply }: ModelReply, args: JsonObject, limit: number): Promise<Outcome> {
    const text = withoutThinking(reply.text, promptText(args));
    const quoted = `It began: ${JSON.stringify(clip(text, 300))}`;
    if (finish === "cutOff") {
      const advice = "Ask for less, or raise max_tokens, whose default is the model's maxOutputTokens.";
      return failed("failed", `The reply was cut off at ${limit} tokens, thinking included. ${advice} ${quoted}`);
    }
    if (finish === "stopped") return failed("failed", `The provider refused or stopped the reply. ${quoted}`);
    if (!text.trim()) return failed("failed", "The reply was empty. Tell the model what to say if it finds nothing.");
    if (!isObject(args.schema)) return { kind: "returned", value: text };
    const json = jsonIn(text);
    if (json === undefined) return failed("failed", `The reply is not JSON. ${quoted}`);
    const problems = await problemsOf(JSON.parse(json), args.schema);
    if (problems.length > 0) return failed("failed", `The reply misses the schema: ${problems.join("; ")}. ${quoted}`);
    return { kind: "returned", value: json, encoding: "json" };
  }

  async function invoke(args: JsonObject, { signal, spending, retrying }: InvokeContext): Promise<Outcome> {
    const request = requestOf(args, modelFor(args));
    const result = await modelFor(args).generate(request, signal, spending, retrying);
    if (result.kind === "failed") return result;
    return { ...(await answer(result.reply, args, request.maxOutputTokens)), usage: result.usage };
  }

  const tool = globalFunction({ ...spec, source: "model", invoke }, language);
  return {
    ...tool,
    modelOf: (args) => models.subName(isObject(args) && typeof args.model === "string" ? args.model : undefined),
    estimate: (args) => mostUsage(modelFor(args), requestOf(args, modelFor(args))),
    async check(args) {
      const problem = await tool.check?.(args);
      if (problem || !isObject(args)) return problem;
      if (args.prompt === "") return "The prompt is empty.";
      checked.set(args.model, await models.sub(args.model as string | undefined));
      if (isObject(args.schema)) await problemsOf(null, args.schema); // A faulty one throws before anything is paid.
      return imageProblem((args.images ?? []) as string[]) ?? tooLong(promptText(args), modelFor(args));
    },
  };
}

export function refuseSchema(error: unknown): never {
  throw new Error(`The schema is not a valid JSON Schema: ${messageOf(error)}`);
}

/** The JSON text that a reply consists of, or has in its last fenced block. */
export function jsonIn(reply: string): string | undefined {
  const fenced = reply.split(/^```\w*\r?$/m).at(-2);
  return [reply, fenced].find((text) => {
    try {
      return JSON.parse(text ?? "") !== undefined;
    } catch {
      return false;
    }
  });
}

export function promptText({ prompt, context, schema }: JsonObject): string {
  const parts = [prompt];
  if (context !== undefined) parts.push(typeof context === "string" ? context : JSON.stringify(context));
  if (schema) parts.push(`Reply with JSON alone, which must fit this JSON Schema:\n${JSON.stringify(schema)}`);
  return parts.join("\n\n");
}

function requestOf(args: JsonObject, model: Model): ModelRequest {
  const maxOutputTokens = Number(args.max_tokens ?? model.maxOutputTokens);
  return {
    messages: [{ role: "user", content: promptText(args), images: args.images as string[] | undefined }],
    maxOutputTokens,
  };
}

function tooLong(text: string, { name, contextTokens = LARGEST_WINDOW_TOKENS }: Model): string | undefined {
  const most = contextTokens * CHARS_PER_TOKEN;
  if (text.length <= most) return undefined;
  return `The prompt has ${text.length} characters, and ${name} takes fewer than ${most}. Split it with chunk_context.`;
}
