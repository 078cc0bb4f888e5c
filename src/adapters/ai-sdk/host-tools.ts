import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { asSchema, type Tool } from "ai";
import { CellhostError, messageOf } from "../../core/errors.ts";
import { Denial, type HostTool, standardOf } from "../../core/tool-options.ts";
import { type ApprovalOptions, checkToolApproval, type Decision, deciderFor } from "./approval.ts";

/** What `tool()` or `dynamicTool()` of the AI SDK gives. */
export interface AiTool {
  inputSchema: unknown;
  execute?: unknown;
}

/** What the AI SDK passes to a tool beside its input. */
export interface CallOptions {
  toolCallId: string;
  messages: unknown[];
  abortSignal?: AbortSignal;
}

/** Gives the options of the call whose cell is running. */
type Outer = () => Partial<CallOptions> | undefined;

/** With what AI SDK 7 adds. */
type AnyTool = Omit<Tool, "description"> & {
  description?: string | ((options: { context: unknown }) => string);
  contextSchema?: Tool["inputSchema"];
};

/** AI SDK tools as host tools, which inherit the options of the outer call. */
export async function hostTools(options: ApprovalOptions, outer: Outer): Promise<Record<string, HostTool>> {
  checkToolApproval(options);
  const converted = Object.entries(options.tools).map(async ([name, tool]) => [
    name,
    await hostTool(name, tool as AnyTool, options, outer),
  ]);
  return Object.fromEntries(await Promise.all(converted));
}

export function standardSchema<T>(
  json: object,
  validate: StandardSchemaV1.Props<T>["validate"],
): StandardSchemaV1<T> & StandardJSONSchemaV1<T> {
  const describe = () => structuredClone({ ...json });
  return {
    "~standard": { version: 1, vendor: "cellhost", validate, jsonSchema: { input: describe, output: describe } },
  };
}

async function hostTool(name: string, tool: AnyTool, options: ApprovalOptions, outer: Outer): Promise<HostTool> {
  const { description, needsApproval, execute } = tool;
  if (typeof execute !== "function") {
    throw new CellhostError(
      "invalid_option",
      `The tool "${name}" has no execute function, so a cell cannot call it. Give it to the model directly.`,
    );
  }
  const context = await contextOf(name, tool, options);
  const optionsFor = (toolCallId: string) => ({ messages: [], ...(outer() as object), toolCallId, context });
  const run: HostTool["execute"] = (input, { callId, signal }) =>
    finalOutput(execute.call(tool, input, { ...optionsFor(callId), abortSignal: signal }));
  const described = {
    description: typeof description === "function" ? description({ context }) : description,
    inputSchema: await inputSchemaOf(tool),
    outputSchema: tool.outputSchema && (await asSchema(tool.outputSchema).jsonSchema),
  };

  const decide = deciderFor(name, context, options);
  if (!decide) {
    const asks: HostTool["needsApproval"] = (input, { callId }) =>
      typeof needsApproval !== "function" || needsApproval(input, optionsFor(callId));
    return { ...described, needsApproval: needsApproval ? asks : undefined, execute: run };
  }
  const decisions = new Map<string, Decision>();
  return {
    ...described,
    async needsApproval(input, { callId }) {
      const decision = await decide(input, optionsFor(callId));
      decisions.set(callId, decision);
      return decision.kind === "ask";
    },
    // A policy or an earlier yes can spare a call the question above, but never a denial.
    async execute(input, call) {
      const decision = decisions.get(call.callId) ?? (await decide(input, optionsFor(call.callId)));
      decisions.delete(call.callId);
      if (decision.kind !== "deny") return run(input, call);
      throw new Denial(`${name} was not called: it is denied. ${decision.reason ?? ""}`.trim());
    },
  };
}

async function contextOf(name: string, { contextSchema }: AnyTool, { toolsContext = {} }: ApprovalOptions) {
  const given = Object.hasOwn(toolsContext, name) ? toolsContext[name] : undefined;
  const result = contextSchema && (await asSchema(contextSchema).validate?.(given));
  if (!result || result.success) return result ? result.value : given;
  throw new CellhostError(
    "invalid_option",
    `codeTool's toolsContext.${name} does not fit that tool's contextSchema: ${messageOf(result.error)}`,
  );
}

/** A schema with no validator of its own stays plain, and is then checked like any JSON Schema. */
async function inputSchemaOf({ inputSchema }: AnyTool): Promise<object> {
  const { jsonSchema, validate } = asSchema(inputSchema);
  const standard = standardOf(inputSchema);
  if (standard) return standardSchema(await jsonSchema, (input) => standard.validate(input));
  if (!validate) return jsonSchema;
  return standardSchema(await jsonSchema, async (input) => {
    const result = await validate(input);
    return result.success ? { value: result.value } : { issues: [{ message: result.error.message }] };
  });
}

/** A generator's last value is its result. */
async function finalOutput(result: unknown): Promise<unknown> {
  if (typeof result !== "object" || result === null || !(Symbol.asyncIterator in result)) return result;
  let last: unknown;
  for await (last of result as AsyncIterable<unknown>);
  return last;
}
