import type { Context } from "hono";
import type { z } from "zod";
import { CellhostError } from "../core/errors.ts";
import { clip, count } from "../core/text.ts";

/** Refuses what does not fit in words that can stand under a form. */
export function parseBody<T>(schema: z.ZodType<T>, body: unknown): T {
  const parsed = schema.safeParse(body, { error: explain });
  if (parsed.success) return parsed.data;
  const { path = [], message = "" } = parsed.error.issues[0] ?? {};
  throw new CellhostError("invalid_argument", `${String(path[0] ?? "The request")}: ${message}.`);
}

export function bodyOf(c: Context): Promise<unknown> {
  return c.req.json().catch(() => {
    throw new CellhostError("invalid_argument", "The request's body is not JSON.");
  });
}

function explain(issue: z.core.$ZodRawIssue): string {
  switch (issue.code) {
    case "too_big":
      if (issue.origin !== "string" && issue.origin !== "array") return `must be ${issue.maximum} or less`;
      return `may have ${count(Number(issue.maximum), issue.origin === "array" ? "line" : "character")} at most`;
    case "too_small":
      return `must be ${issue.minimum} or more`;
    case "invalid_key":
      return `${quoted(issue.input)} cannot name a variable. Use letters, digits and _, and start with a letter`;
    case "invalid_value":
      return `must be one of ${issue.values.join(", ")}`;
    case "unrecognized_keys":
      return `has no field ${quoted(issue.keys[0])}`;
    case "invalid_type":
      if (issue.input === undefined) return "is missing";
      return issue.expected === "int" || issue.expected === "number"
        ? "must be a whole number"
        : "is of the wrong type";
    default:
      return "is not one that the studio takes";
  }
}

function quoted(value: unknown): string {
  return JSON.stringify(clip(String(value), 60));
}
