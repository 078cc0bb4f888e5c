import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { JsonObject } from "../../core/json.ts";
import { failed } from "../../core/tool.ts";
import { Denial, type HostTool, InvalidArguments, standardOf } from "../../core/tool-options.ts";
import type { ToolSpec } from "../source.ts";
import { place } from "../validate.ts";
import { toOutcome } from "./to-outcome.ts";
import { ANY_ARGUMENTS, ownTraits } from "./traits.ts";

/** A function of the host program as a tool. */
export function functionTool(name: string, tool: HostTool): ToolSpec {
  const standard = standardOf(tool.inputSchema);
  // The tool's functions are promised what the schema puts out, with its defaults and transforms applied.
  const parse = (args: JsonObject) => (standard ? standard.validate(args) : { value: args, issues: undefined });
  const approval: Partial<ToolSpec> = {
    asks: "The tool needs approval for this call.",
    async skipsApproval(args, callId, context?: unknown) {
      const parsed = await parse(args);
      return !parsed.issues && (await tool.needsApproval?.(parsed.value, { callId, context })) === false;
    },
  };
  return {
    name,
    source: "function",
    global: tool.global,
    tagged: tool.tagged,
    accepts: tool.accepts,
    ...(tool.needsApproval && approval),
    ...ownTraits(tool),
    inputSchema: jsonSchema(tool.inputSchema, "input") ?? ANY_ARGUMENTS,
    outputSchema: jsonSchema(tool.outputSchema, "output"),
    validate: standard && (async (args) => problems(await standard.validate(args))),
    async invoke(args, { signal, callId, context, language, approved }) {
      const parsed = await parse(args);
      if (parsed.issues) return failed("invalid_arguments", `${name}: ${problems(parsed).join("; ")}`);
      try {
        return toOutcome(
          await tool.execute(parsed.value, {
            signal,
            callId,
            context,
            ...(language && { language }),
            ...(approved && { approved }),
          }),
          name,
        );
      } catch (error) {
        if (error instanceof Denial) return failed("denied", error.message);
        if (error instanceof InvalidArguments) return failed("invalid_arguments", error.message);
        throw error;
      }
    },
  };
}

export function jsonSchema(schema: unknown, side: "input" | "output"): JsonObject | undefined {
  const standard = standardOf(schema);
  if (!standard) return schema as JsonObject | undefined;
  try {
    const options = { target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } };
    return standard.jsonSchema?.[side](options) as JsonObject | undefined;
  } catch {
    // The standard lets a library refuse. Its schema still validates; only the signature is vaguer.
    return undefined;
  }
}

function problems({ issues = [] }: StandardSchemaV1.Result<unknown>): string[] {
  return issues.map(({ message, path = [] }) => {
    const where = place(path.map((step) => (typeof step === "object" ? step.key : step)));
    return where ? `"${where}": ${message}` : message;
  });
}
