import type { Language } from "../core/cell.ts";
import { messageOf } from "../core/errors.ts";
import { isObject, type Json, type JsonObject } from "../core/json.ts";
import { didYouMean } from "../core/nearest.ts";
import { untagged } from "../core/tagged.ts";
import { clip } from "../core/text.ts";
import type { Tool } from "../core/tool.ts";
import { languageOf } from "../languages/index.ts";
import { signature } from "./describe/signature.ts";
import { extraKeys, fieldsOf } from "./schema.ts";
import type { ToolSpec, Validate } from "./source.ts";
import { schemaValidator } from "./validate.ts";

/** A tool in its place in the catalogue. */
export type PlacedTool = Tool & Pick<ToolSpec, "added" | "accepts"> & { validate: Validate };

const validators = new WeakMap<ToolSpec, Validate>();

export function placed(spec: ToolSpec, path: string[], callable: string[]): PlacedTool {
  const validate = validators.get(spec) ?? spec.validate ?? defaultValidator(spec);
  validators.set(spec, validate);
  return { ...spec, name: path.join("."), path, callable, validate };
}

/** Adds the `check` that words mistakes for a cell in this language. */
export function bind(tool: PlacedTool, language: Language, prefix?: string): Tool {
  const known = new Set(fieldsOf(tool.inputSchema).map((field) => field.name));
  const extras = extraKeys(tool.inputSchema);
  const withSignature = (sentence: string) => `${tool.name} ${sentence}\n  ${signature(tool, language, prefix)}`;

  /** A schema that is silent on extra keys would let a misspelt option pass, and the tool would ignore it. */
  function misnamed(args: JsonObject): string | undefined {
    for (const key in args) {
      if (known.has(key)) continue;
      const hint = didYouMean(
        key,
        [...known].filter((name) => !Object.hasOwn(args, name)),
      );
      if (hint || extras === "refused") return `has no argument ${JSON.stringify(clip(key, 100))}.${hint}`;
    }
    return undefined;
  }

  function verdict(args: JsonObject, problems: string[]): string | undefined {
    if (problems.length === 0) return undefined;
    const listed = problems.slice(0, 5).join("; ");
    // The schema saw a Decimal or a date as a string, which is not what the cell passed.
    const hasTags = tool.tagged && JSON.stringify(untagged(args)) !== JSON.stringify(args);
    const told = hasTags ? listed.replace(/ \(got an? \w+\)/g, "") : listed;
    return withSignature(misnamed(args) ?? `was given invalid arguments: ${told}.`);
  }

  function check(args: Json, callId = "", context?: unknown) {
    if (!isObject(args)) {
      return withSignature(`takes ${languageOf(language).toolArguments}, not positional arguments.`);
    }
    const slip = extras === "welcome" ? undefined : misnamed(args);
    if (slip) return withSignature(slip);
    const problems = tool.validate(tool.tagged ? (untagged(args) as JsonObject) : args);
    if (Array.isArray(problems) && problems.length === 0) return undefined;
    return Promise.resolve(problems).then(async (found) =>
      found.length > 0 && (await tool.accepts?.(args, { callId, context })) ? undefined : verdict(args, found),
    );
  }

  const invoke: Tool["invoke"] = (args, context) => tool.invoke(args, { ...context, language });
  return { ...tool, check, ...(tool.tagged && { invoke }) };
}

/** Makes one of a cell's global functions, with its arguments checked like any tool's. Default: a read-only builtin. */
export function globalFunction(
  spec: Pick<ToolSpec, "name" | "description" | "inputSchema" | "invoke"> & Partial<ToolSpec>,
  language: Language,
): Tool {
  const whole: ToolSpec = { source: "builtin", readOnly: true, idempotent: true, effects: [], ...spec };
  return bind(placed(whole, [spec.name], [spec.name]), language, "");
}

function defaultValidator({ inputSchema, source }: ToolSpec): Validate {
  if (Object.keys(inputSchema).every((key) => key === "type" || inputSchema[key] === true)) return () => [];
  // A server checks its own arguments. The user's functions and executables rely on this check.
  return schemaValidator(inputSchema, (error) =>
    source === "mcp" ? [] : [`they cannot be checked, because the tool's inputSchema is faulty (${messageOf(error)})`],
  );
}
