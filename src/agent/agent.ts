import { messageOf } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import { CHARS_PER_TOKEN, type Model } from "../models/model.ts";
import { queryTools, refuseSchema } from "../models/query-tools.ts";
import type { Run } from "../runs/runs.ts";
import { bindingsOf } from "../runtime/globals.ts";
import { openSession } from "../runtime/open-session.ts";
import { buildGuide } from "../tools/describe/guide.ts";
import { schemaValidator } from "../tools/validate.ts";
import { childAgents } from "./children.ts";
import { withExchange, writeConversation } from "./conversation.ts";
import { type Conclusion, runLoop } from "./loop.ts";
import { budgetLine, describe, systemPrompt, taskPrompt, variablesLine } from "./prompt.ts";
import type { AgentStep, AskResult } from "./public.ts";
import type { AgentTask, Tree } from "./tree.ts";
import { turnTaker } from "./turns.ts";
import { prepare } from "./variables.ts";

/** Assumed of a model whose window is not known. */
const MODEST_WINDOW_TOKENS = 32_768;
/** Beyond this, models read less well and every turn costs more, whatever the window. */
const USEFUL_WINDOW_TOKENS = 128_000;
const MAX_OUTPUT_CHARS = 20_000;

/** Runs one agent in a session and a run of its own. It throws only if it cannot start. */
export async function runAgent(tree: Tree, task: AgentTask): Promise<Conclusion & Pick<AskResult, "usage" | "runId">> {
  const { services, models, budget, workspace, masker } = tree;
  const { gates, settings } = services;
  const { language, maxTurns, maxDepth, tools, instructions } = tree.settings;
  const { question, schema, depth, signal, name } = task;
  const model = await (depth === 0 ? models.main() : models.sub(task.model));
  const { maxOutputTokens } = model;
  const chunkChars = Math.floor(usableChars(await models.sub()) / 100) * 100;
  const outputChars = Math.min(MAX_OUTPUT_CHARS, Math.floor(usableChars(model) / 400) * 100);
  const recursive = depth + 1 < maxDepth;
  const system = systemPrompt({
    ...{ language, instructions, recursive, chunkChars, maxOutputTokens, masked: Boolean(settings.pii) },
    outputChars: Math.min(outputChars, settings.limits.maxOutputBytes),
    guide: await guideFor(tree),
  });
  const { seed, step, recording } = tree.earlier?.attemptsAt(task.work) ?? {};

  let run!: Run;
  const children = childAgents(tree, (child) => runAgent(tree, { ...child, depth: depth + 1, parent: run.id }));
  const session = await openSession(services, {
    ...{ name, language, workspace, tools, budget, seed, step, recording, parent: task.parent },
    startFrom: await task.rewind?.(),
    read: tree.read.length > 0 ? tree.read : undefined,
    // Only a named session outlives its question, so no other can be undone. A child's changes are its parent's.
    ...(depth > 0 ? { history: false } : name === undefined && { undoable: false }),
    globals: [...queryTools(models, language), ...(recursive ? [children.tool] : [])],
    startRun(started) {
      run = services.runs.start({ ...started, kind: "agent", question, work: task.work, agent: task.saved });
      return run;
    },
  });
  // The runtime would close it at once, and end the record before the outcome is in it. It waits for us instead.
  services.sessions.delete(session);
  const emit = (step: AgentStep) => tree.emit({ ...step, runId: run.id, depth });
  const unsubscribe = services.runs.subscribe(subCallCounter(run.id, emit));

  let { conversation } = task;
  const remember = (conclusion?: Conclusion) => {
    if (name !== undefined)
      writeConversation(settings, workspace, name, withExchange(conversation, question, conclusion));
  };
  let conclusion: Conclusion;
  try {
    emit({ type: "started", question, model: model.name });
    const chunkSize = tree.earlier ? tree.earlier.chunkSize : chunkChars;
    const { context, ...cells } = await prepare(session, task, chunkSize, masker);
    conversation = { ...conversation, language, about: context === undefined ? conversation.about : describe(context) };
    remember();
    const status = async (turns: number) =>
      `${variablesLine(await session.variables())}\n${budgetLine(turns, budget.left)}`;
    const first = name === undefined ? budgetLine(maxTurns, budget.left) : await status(maxTurns);
    const prompt = taskPrompt({ ...task, conversation, status: first, exchangeChars: usableChars(model) / 5 });
    conclusion = await runLoop({
      ...{ ...cells, language, schema, maxTurns, maxOutputTokens, outputChars, signal, status, emit },
      task: prompt,
      transcriptChars: usableChars(model) - system.length - prompt.length,
      reply: turnTaker({ run, gates, masker, budget, model, system, depth, signal, recording }),
      problemsOf: schema ? schemaValidator(schema, refuseSchema) : () => [],
    });
  } catch (error) {
    const why = services.closing.aborted ? "The runtime was closed." : "The run was interrupted.";
    conclusion = signal.aborted ? { ending: "aborted", reason: why } : { ending: "failed", reason: messageOf(error) };
  }

  await children.settled();
  unsubscribe();
  const { ending, answer } = conclusion;
  if (answer !== undefined) {
    try {
      remember(conclusion);
    } catch (error) {
      process.emitWarning(`Later questions will not know this answer: ${messageOf(error)}`);
    }
  }
  const usage = budget.spent;
  run.finish({ ending, answer, ...(depth === 0 && { usage }) });
  await session.close();
  emit({ type: "finished", ending });
  return { ...conclusion, usage, runId: run.id };
}

async function guideFor({ services, settings: { language, tools }, workspace }: Tree): Promise<string> {
  const catalogue = tools ? services.catalogue.narrow(tools) : services.catalogue;
  const policies = [services.settings.policy ?? {}];
  const workspaceHost = await services.workspaceHost(workspace);
  const bindings = bindingsOf({ language, catalogue, policies, workspaceHost }, services);
  // The prompt has its own, fuller account of the model functions.
  const functions = () => bindings.functions().filter((tool) => tool.source !== "model");
  return buildGuide(catalogue, language, { ...bindings, functions });
}

/** Tells how far a cell's model calls have come. */
function subCallCounter(runId: string, emit: (step: AgentStep) => void): (event: RunEvent) => void {
  const open = new Set<string>();
  let asked = 0;
  return (event) => {
    if (event.runId !== runId) return;
    if (event.type === "cell.started") asked = 0;
    if (event.type === "call.started" && event.source === "model" && event.cellId !== undefined) {
      open.add(event.callId);
      asked++;
    }
    if (event.type === "call.finished" && open.delete(event.callId))
      emit({ type: "subCalls", done: asked - open.size, asked });
  };
}

/** Leaves room for the reply, and for text such as code and numbers that takes more tokens than prose. */
function usableChars({ contextTokens = MODEST_WINDOW_TOKENS }: Model): number {
  return Math.min(contextTokens, USEFUL_WINDOW_TOKENS) * CHARS_PER_TOKEN * 0.55;
}
