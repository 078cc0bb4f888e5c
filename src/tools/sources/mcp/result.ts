import { isDeepStrictEqual } from "node:util";
import { isJsonContainer, isObject, type Json, type JsonObject } from "../../../core/json.ts";
import { asArray, asObject } from "../../../core/loose-json.ts";
import { failed, type Outcome, type Returned } from "../../../core/tool.ts";
import { schemaValidator } from "../../validate.ts";
import { textOutcome } from "../to-outcome.ts";

/**
 * Turns the results of one MCP tool into what a cell gets. The tool has run by then, and an error would invite a
 * second call, so a result that breaks its schema is returned with a warning.
 */
export function resultReader(name: string, outputSchema?: JsonObject) {
  const validate = outputSchema && schemaValidator(outputSchema, () => []);

  async function convert(result: JsonObject, blocks: Json[]): Promise<Outcome> {
    const texts = blocks.flatMap((block) => textOf(block) ?? []);
    const structured = result.structuredContent ?? undefined;
    if (result.isError === true) {
      const said = texts.join("\n") || (structured === undefined ? "it gave no reason" : JSON.stringify(structured));
      return failed("failed", `${name} failed: ${said}`);
    }
    if (structured === undefined) {
      const outcome = fromBlocks(blocks, texts);
      return validate ? warned(outcome, `${name} declares an output schema but sent no structured result.`) : outcome;
    }
    const outcome = fromStructured(name, structured, texts);
    const [problem] = (await validate?.(structured)) ?? [];
    return problem ? warned(outcome, `The result of ${name} does not fit its output schema: ${problem}.`) : outcome;
  }

  return async (result: JsonObject, raw: boolean): Promise<Outcome> => {
    const blocks = asArray(result.content);
    const outcome: Outcome = raw ? { kind: "returned", value: result } : await convert(result, blocks);
    return outcome.kind === "returned" && blocks.some(isBinary) ? { ...outcome, binary: true } : outcome;
  };
}

function fromBlocks(blocks: Json[], texts: string[]): Returned {
  const [first] = texts;
  if (first === undefined || texts.length < blocks.length) return { kind: "returned", value: blocks };
  if (texts.length === 1) return textOutcome(first);
  const items = texts.map((text) => (isJsonContainer(text) ? text : JSON.stringify(text)));
  return { kind: "returned", value: `[${items.join(",")}]`, encoding: "json" };
}

/** Parsing has already rounded any large integer, but most servers send the same JSON as text too. */
function fromStructured(name: string, value: Json, texts: string[]): Returned {
  if (!hasRoundedInteger(value)) return { kind: "returned", value };
  const twin = texts.find((text) => isJsonContainer(text) && isDeepStrictEqual(JSON.parse(text), value));
  if (twin) return textOutcome(twin);
  return warned(
    { kind: "returned", value },
    `${name} sent an integer past 2^53, whose last digits may have been rounded.`,
  );
}

function hasRoundedInteger(value: Json): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < 1e21;
  return typeof value === "object" && value !== null && Object.values(value).some(hasRoundedInteger);
}

function textOf(block: Json): string | undefined {
  return isObject(block) && block.type === "text" && typeof block.text === "string" ? block.text : undefined;
}

function isBinary(block: Json): boolean {
  const { data, resource } = asObject(block);
  return typeof (data ?? asObject(resource).blob) === "string";
}

function warned(outcome: Returned, sentence: string): Returned {
  return { ...outcome, warnings: [...(outcome.warnings ?? []), sentence] };
}
