import { checkOptionsLike } from "../config/check-options.ts";
import { configSchema, type Rule } from "../config/schema.ts";
import { workspaceOf } from "../config/settings.ts";
import { CellhostError, messageOf } from "../core/errors.ts";
import type { Json, JsonObject } from "../core/json.ts";
import type { AgentProfile, ModelSettings } from "../core/model-options.ts";
import { didYouMean } from "../core/nearest.ts";
import { refuseSchema } from "../models/query-tools.ts";
import { servicesOf } from "../runtime/assemble.ts";
import type { Runtime } from "../runtime/public.ts";
import type { Services } from "../runtime/services.ts";
import { jsonOf } from "../session/arguments.ts";
import { jsonSchema } from "../tools/sources/functions.ts";
import { schemaValidator } from "../tools/validate.ts";
import { runAgent } from "./agent.ts";
import { loadSources } from "./context/load.ts";
import { type Material, materialOf, NO_MATERIAL } from "./context/material.ts";
import { NEW_CONVERSATION, onWorkers, readConversation } from "./conversation.ts";
import type { AgentOptions, AskOptions, AskResult } from "./public.ts";
import { type AgentTask, createAgentTree, type Tree } from "./tree.ts";
import { inputName } from "./variables.ts";

const TEXT: Rule = { type: "string", minLength: 1 };
const MAX_RECORDED = 1000;
const SKIPPED: Rule = { type: "object", required: ["path", "reason"], properties: { path: TEXT, reason: TEXT } };
const RULES: Record<string, Rule> = {
  ...{ question: TEXT, agent: TEXT, session: TEXT, workspace: TEXT, encoding: TEXT, context: {}, schema: {} },
  inputs: { type: "object" },
  paths: { type: "array", minItems: 1, items: TEXT },
  skipped: { type: "array", items: SKIPPED },
  warnings: { type: "array", items: TEXT },
};

/**
 * Has a model answer a question by writing cells, over a context that may be far larger than its window. How the
 * work went is in the result. It throws only for wrong options, or a model or session that cannot be had.
 */
export async function ask(runtime: Runtime, options: AskOptions): Promise<AskResult> {
  const services = servicesOf(runtime);
  checkAgentOptions(options, { ...configSchema().definitions.agent?.properties, ...RULES });
  if (!options.question?.trim()) throw new CellhostError("invalid_option", "ask() needs a question.");
  if (options.paths && options.context !== undefined) {
    throw new CellhostError("invalid_option", "ask() takes `context` or `paths`, not both. Put one in `inputs`.");
  }
  return untilClosed(services, options.signal, (signal) => begin(services, { ...options, signal }));
}

async function begin(services: Services, options: AskOptions & { signal: AbortSignal }): Promise<AskResult> {
  const { settings } = services;
  const { question, session: name, paths, skipped = [], warnings = [] } = options;
  const workspace = options.workspace === undefined ? settings.workspace : workspaceOf(options);
  const inputs = Object.entries(options.inputs ?? {}).map(([key, value]) => [inputName(key), jsonOf(value)]);
  const schema = await schemaOf(options.schema);
  const profile = profileOf(settings.agents, options.agent);
  const sources = paths && (await loadSources(paths, options));
  const given = sources ? sources.context : options.context;
  // An empty pipe, as a script or cron leaves on stdin, must not replace a conversation's context.
  const keeps = name !== undefined && (given === undefined || (paths?.join() === "-" && given === ""));
  const context = keeps ? undefined : sources ? sources.context : jsonOf(given ?? "");

  const earlier = name === undefined ? NEW_CONVERSATION : readConversation(settings, workspace, name);
  const tree = createAgentTree(services, [{ language: earlier.language }, profile, options], workspace);
  const loaded = keeps
    ? undefined
    : sources && materialOf(sources, { workspace, stateDir: settings.stateDir, remote: onWorkers(settings) });
  if (loaded) tree.emit({ type: "loaded", ...shortfallOf(loaded) });
  const { read, origin, ...lacks } = loaded ?? (keeps ? earlier : NO_MATERIAL);

  // Masked up front, so that a token which the model has seen is also what its code finds.
  const mask = <T extends Json>(value: T) => tree.masker?.mask(value) ?? value;
  const material = { skipped: mask([...lacks.skipped, ...skipped]), warnings: mask([...lacks.warnings, ...warnings]) };
  const conversation = { ...earlier, ...material, read, origin: origin && mask(origin) };
  const task = {
    question: mask(question),
    context: context && mask(context),
    inputs: mask(Object.fromEntries(inputs)),
  };
  return runTop(tree, { ...task, schema, name, conversation }, options);
}

/** @internal Has `work` stop when the caller's signal fires or the runtime closes, and has the runtime wait for it. */
export function untilClosed<T>(
  services: Services,
  signal: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  return services.whileOpen(() => {
    const stop = new AbortController();
    const abort = () => stop.abort();
    const signals = signal ? [signal, services.closing] : [services.closing];
    for (const each of signals) each.addEventListener("abort", abort);
    if (signal?.aborted) abort();
    return work(stop.signal).finally(() => {
      for (const each of signals) each.removeEventListener("abort", abort);
    });
  });
}

/** @internal */
export function shortfallOf({ skipped, warnings }: Material): Pick<AskResult, "skipped" | "warnings"> {
  return { skipped: skipped.map(({ path, reason }) => ({ path, reason })), warnings };
}

/** @internal */
export function checkAgentOptions(options: unknown, own: Record<string, Rule>): void {
  const common = { signal: { type: "object" }, onEvent: { type: "function" }, reveal: { type: "boolean" } };
  checkOptionsLike(options, ["model", "subModel", "baseUrl", "budget"], { ...common, ...own });
}

/** @internal Runs the top agent of a tree, and has its record keep what resuming it takes. Keys are never kept. */
export async function runTop(
  tree: Tree,
  task: Omit<AgentTask, "depth" | "signal">,
  { signal, reveal, agent }: AgentOptions & { agent?: string; signal: AbortSignal },
): Promise<AskResult> {
  const { masker } = tree;
  const keyless = ({ apiKey, providerOptions, ...settings }: ModelSettings) =>
    typeof settings.model === "string" ? settings : undefined;
  const { model, subModel } = tree.models.settings;
  const { instructions } = tree.settings;
  const saved = jsonOf({
    ...tree.settings,
    instructions: instructions && (masker?.mask(instructions) ?? instructions),
    model: keyless(model),
    subModel: keyless(subModel),
    schema: task.schema,
    conversation: { ...task.conversation, ...abridged(task.conversation) },
    agent,
  }) as JsonObject;
  tree.read = task.conversation.read;
  const result = await runAgent(tree, { ...task, saved, depth: 0, signal });
  return revealed({ ...result, ...shortfallOf(task.conversation) }, reveal && masker);
}

/** @internal */
export function revealed(result: AskResult, masker?: false | { unmask(value: Json): Json }): AskResult {
  return masker && result.answer !== undefined ? { ...result, answer: masker.unmask(result.answer) } : result;
}

/** @internal */
export function profileOf(profiles: Record<string, AgentProfile> = {}, name?: string): AgentProfile {
  if (name === undefined) return {};
  if (Object.hasOwn(profiles, name)) return profiles[name] as AgentProfile;
  const names = Object.keys(profiles);
  const hint = didYouMean(name, names) || ` \`agents\` in the config has: ${names.join(", ") || "none"}.`;
  throw new CellhostError("not_found", `There is no agent profile "${name}".${hint}`);
}

/** Every list of runs reads the line that this goes into. */
function abridged({ skipped, warnings }: Material): Pick<Material, "skipped" | "warnings"> {
  if (skipped.length + warnings.length <= MAX_RECORDED) return { skipped, warnings };
  const kept = { skipped: skipped.slice(0, MAX_RECORDED / 2), warnings: warnings.slice(0, MAX_RECORDED / 2 - 1) };
  return { ...kept, warnings: [...kept.warnings, "More files were skipped or garbled than the record lists."] };
}

async function schemaOf(given: unknown): Promise<JsonObject | undefined> {
  if (given === undefined) return undefined;
  try {
    const schema = jsonSchema(given, "input");
    if (typeof schema !== "object" || schema === null) refuseSchema("it must be an object, or convert to one.");
    await schemaValidator(schema, refuseSchema)(null);
    return schema;
  } catch (error) {
    throw new CellhostError("invalid_option", messageOf(error));
  }
}
