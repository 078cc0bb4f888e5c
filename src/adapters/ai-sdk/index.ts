import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { Cell, Language, Output } from "../../core/cell.ts";
import { CellhostError } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import type { Approval, RuntimeOptions } from "../../core/options.ts";
import { Queue } from "../../core/queue.ts";
import type { Gate } from "../../core/tool.ts";
import { createRuntime } from "../../runtime/create-runtime.ts";
import type { Runtime } from "../../runtime/public.ts";
import type { Session } from "../../session/public.ts";
import { runToolCall } from "../tool-call.ts";
import type { ToolApproval } from "./approval.ts";
import { type AiTool, type CallOptions, hostTools, standardSchema } from "./host-tools.ts";
import { type ImageForm, type ModelOutput, modelOutput, suspendedResultIn } from "./model-output.ts";

export interface CodeToolOptions extends Omit<RuntimeOptions, "tools"> {
  /** AI SDK tools, which cells call as `tools.NAME`. */
  tools?: Record<string, AiTool>;
  /** As in AI SDK 7, for `tools`. The one that is given to `generateText` does not reach them. */
  toolApproval?: ToolApproval;
  /** As in AI SDK 7: each tool's `context`, by its name. */
  toolsContext?: Record<string, unknown>;
  /** As in AI SDK 7, for the functions in `toolApproval`. */
  runtimeContext?: unknown;
  /** Opens the session on this runtime, whose tools and options then hold. */
  runtime?: Runtime;
  /** Default: the named session's own, else Python. */
  language?: Language;
  /** Keeps the variables on disk under this name, for a later code tool to continue. */
  session?: string;
  /** What the session is opened with, for the runtime's tools and `approve`. */
  context?: unknown;
  /** Whether the model is sent the images that a cell displays. Default: true. */
  images?: boolean;
  /** Gets every cell's output as it is printed. */
  onOutput?(output: Output): void;
}

/** An AI SDK tool. It is typed by its shape, so it fits whichever copy of `ai` the program has. */
export interface CodeTool extends AsyncDisposable {
  description: string;
  inputSchema: StandardSchemaV1<{ code: string }> & StandardJSONSchemaV1<{ code: string }>;
  execute(input: { code: string }, options: CallOptions): Promise<Cell>;
  toModelOutput(result: { output: Cell }): ModelOutput;
  readonly session: Session;
  readonly runtime: Runtime;
  /** The gates that a suspended cell waits at. No other cell runs until they are answered. */
  gates(): Gate[];
  /** Whether there are any. It is a condition for `stopWhen`. */
  isSuspended(): boolean;
  /** Goes on with the suspended cell. `messages` come back with its result in place of the suspension. */
  resume<Message = never>(options: CodeToolResume<Message>): Promise<{ cell: Cell; messages: Message[] }>;
  /** Closes what `codeTool` opened: the session and the runtime, unless they were given. */
  close(): Promise<void>;
}

export interface CodeToolResume<Message> {
  answers: Record<string, Approval>;
  /** The conversation so far, as model messages. */
  messages?: Message[];
  abortSignal?: AbortSignal;
}

type OnSession = Pick<CodeToolOptions, "images" | "onOutput" | "runtime"> & { session: Session };

const INPUT = {
  type: "object",
  properties: { code: { type: "string", description: "The cell to run." } },
  required: ["code"],
  additionalProperties: false,
};

/** A tool for `generateText` and `streamText` that runs the model's code in one session until it is closed. */
export function codeTool(options: OnSession): Promise<Omit<CodeTool, "runtime">>;
export function codeTool(options?: CodeToolOptions): Promise<CodeTool>;
export async function codeTool(options: CodeToolOptions | OnSession = {}): Promise<Omit<CodeTool, "runtime">> {
  const { images = true, onOutput, ...where } = options;
  // The SDK starts a step's calls together. They take turns here, so that `current` is that of the running cell.
  const turns = new Queue();
  let current: Partial<CallOptions> | undefined;
  const inTurn = <T>(call: Partial<CallOptions>, work: () => Promise<T>) =>
    turns.run(() => {
      current = call;
      return work().finally(() => {
        current = undefined;
      });
    });

  const { session, runtime, close } = await open(where, () => current);
  const gates = () => session.unfinished?.gates ?? [];
  let imageForm: ImageForm = images ? "image-data" : "none";
  const tool: Omit<CodeTool, "runtime"> = {
    description: await session.instructions().catch(async (error) => {
      await close();
      throw error;
    }),
    inputSchema: standardSchema<{ code: string }>(INPUT, (input) =>
      isObject(input) && typeof input.code === "string"
        ? { value: { code: input.code } }
        : { issues: [{ message: '"code" must be a string.' }] },
    ),
    execute: ({ code }, call) =>
      inTurn(call, async () => {
        if (images && "context" in call) imageForm = "file"; // AI SDK 6 calls it `experimental_context`.
        if (tool.isSuspended()) {
          throw new CellhostError(
            "unavailable",
            "This cell was not run: an earlier one waits for the user's approval.",
          );
        }
        const toolCall = { id: call.toolCallId, earlier: resultsOf(call), code };
        return runToolCall(session, toolCall, { signal: call.abortSignal, onOutput });
      }),
    toModelOutput: ({ output }) => modelOutput(output, imageForm),
    gates,
    isSuspended: () => gates().length > 0,
    resume: ({ answers, messages, abortSignal }) =>
      inTurn({ messages: messages ?? [] }, async () => {
        const withResult = messages && suspendedResultIn(messages);
        const cell = await session.resume({ answers, signal: abortSignal, onOutput });
        return { cell, messages: withResult?.(modelOutput(cell, imageForm)) ?? [] };
      }),
    session,
    close,
    [Symbol.asyncDispose]: close,
  };
  return Object.assign(tool, { runtime });
}

function resultsOf({ toolCallId, messages = [] }: CallOptions): number {
  const parts = messages.flatMap((message) => (isObject(message) && message.role === "tool" && message.content) || []);
  return parts.filter((part) => isObject(part) && part.type === "tool-result" && part.toolCallId === toolCallId).length;
}

async function open(
  options: Omit<CodeToolOptions, "session"> & { session?: string | Session },
  outer: () => Partial<CallOptions> | undefined,
): Promise<{ session: Session; runtime?: Runtime; close(): Promise<void> }> {
  const { runtime: given, session: name, ...forSession } = options;
  if (typeof name === "object") {
    refuseAny(forSession, "a session that is already open. Set it where the session or its runtime is made");
    return { session: name, runtime: given, close: async () => {} };
  }
  const { language, context, workspace, ...forRuntime } = forSession;
  if (given) {
    refuseAny(forRuntime, "an existing runtime. Set it in createRuntime(), or leave out the runtime");
    const session = await given.open({ language, name, context, workspace });
    return { session, runtime: given, close: () => session.close() };
  }
  const { tools = {}, toolApproval, toolsContext, runtimeContext, ...rest } = forRuntime;
  const converted = await hostTools({ tools, toolApproval, toolsContext, runtimeContext }, outer);
  const runtime = await createRuntime({ ...rest, workspace, tools: converted });
  try {
    return { session: await runtime.open({ language, name, context }), runtime, close: runtime.close };
  } catch (error) {
    await runtime.close();
    throw error;
  }
}

function refuseAny(options: object, target: string): void {
  const [key] = Object.entries(options).find(([, value]) => value !== undefined) ?? [];
  if (key) throw new CellhostError("invalid_option", `codeTool cannot apply "${key}" to ${target}.`);
}
