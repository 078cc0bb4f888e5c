import { messageOf } from "../../core/errors.ts";
import { isJsonContainer, isObject, type Json } from "../../core/json.ts";
import { Tagged } from "../../core/tagged.ts";
import type { Returned } from "../../core/tool.ts";
import { JsonText, UnreadableResult } from "../../core/tool-options.ts";

/** What a host function returned, as JSON. The function has run, so only a value that throws when it is read has no result. */
export function toOutcome(result: unknown, tool: string): Returned {
  if (result instanceof JsonText) return { kind: "returned", value: result.text, encoding: "json" };
  if (result instanceof Tagged) return { kind: "returned", value: result.value, encoding: "tagged" };
  const ancestors = new Set<object>();
  let circular = false;

  function convert(value: unknown): Json {
    if (typeof value === "string" || typeof value === "boolean") return value;
    if (typeof value === "number") return Number.isFinite(value) ? value : null;
    if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
    if (typeof value !== "object" || value === null) return null;
    if (ancestors.has(value)) {
      circular = true;
      return "[Circular]";
    }
    ancestors.add(value);
    const json = convertObject(value);
    ancestors.delete(value);
    return json;
  }

  function convertObject(value: object): Json {
    if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
    if (value instanceof ArrayBuffer) return Buffer.from(value).toString("base64");
    if ("toJSON" in value && typeof value.toJSON === "function") return convert(value.toJSON());
    if (value instanceof Error) return { name: value.name, message: value.message };
    if (Array.isArray(value) || value instanceof Set || ArrayBuffer.isView(value)) {
      return Array.from(value as Iterable<unknown>, convert);
    }
    const entries = value instanceof Map ? [...value] : Object.entries(value);
    return Object.fromEntries(
      entries
        .filter(([, item]) => item !== undefined && typeof item !== "function")
        .map(([key, item]) => [String(key), convert(item)]),
    );
  }

  let value: Json;
  try {
    value = convert(result);
  } catch (error) {
    throw new UnreadableResult(messageOf(error));
  }
  const isImage = (block: Json) => isObject(block) && block.type === "image" && typeof block.data === "string";
  if (!circular)
    return Array.isArray(value) && value.some(isImage)
      ? { kind: "returned", value, binary: true }
      : { kind: "returned", value };
  return { kind: "returned", value, warnings: [`The result of ${tool} contains itself. "[Circular]" marks where.`] };
}

/** Text from a program. Only an object or an array is parsed, so `00731` and `1.10` stay as they are. */
export function textOutcome(text: string): Returned {
  return isJsonContainer(text)
    ? { kind: "returned", value: text, encoding: "json" }
    : { kind: "returned", value: text };
}
