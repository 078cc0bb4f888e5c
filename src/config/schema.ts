// Walks the schemas that scripts/schema.mjs makes from the options' types. They use so few keywords that checking them
// here takes microseconds, where loading a validator would slow every start.
import { readFileSync } from "node:fs";
import { didYouMean } from "../core/nearest.ts";
import { clip } from "../core/text.ts";
import { packageFile } from "../files/package-files.ts";

export interface Rule {
  $ref?: string;
  /** A value is held to the first branch that takes its type. */
  anyOf?: Rule[];
  /** Besides JSON's types, `function`, `RegExp`, `AbortSignal` and `SdkModel`. */
  type?: string | string[];
  enum?: unknown[];
  minimum?: number;
  maximum?: number;
  minLength?: 1;
  minItems?: 1;
  items?: Rule;
  required?: string[];
  properties?: Record<string, Rule>;
  additionalProperties?: Rule | false;
}

export interface Schema extends Rule {
  properties: Record<string, Rule>;
  definitions: Record<string, Rule>;
}

export type Path = (string | number)[];

export interface Problem {
  path: Path;
  message: string;
}

const NOUNS: Record<string, string> = {
  integer: "a whole number",
  boolean: "true or false",
  array: "an array",
  object: "an object",
  AbortSignal: "an AbortSignal",
  SdkModel: "an AI SDK model",
};

const schemas: Record<string, Schema> = {};

function load(file: string): Schema {
  schemas[file] ??= JSON.parse(readFileSync(packageFile(file), "utf8")) as Schema;
  return schemas[file];
}

export const configSchema = (): Schema => load("config.schema.json");
/** Has a property for each kind of options that a program passes. */
export const librarySchema = (): Schema => load("dist/options.schema.json");

export const protocolSchema = (): Schema => load("protocol.schema.json");

/** The first way in which the value breaks the rule. A key whose value is `undefined` counts as absent. */
export function findProblem(value: unknown, given: Rule, schema: Schema, path: Path = []): Problem | undefined {
  const follow = (rule: Rule) => (rule.$ref ? (schema.definitions[rule.$ref.split("/")[2] ?? ""] as Rule) : rule);
  const branches = (follow(given).anyOf ?? [given]).map(follow);
  const rule = branches.find(({ type }) => !type || [type].flat().some((name) => isOfType(value, name)));
  if (!rule || !fits(value, rule)) {
    const message = `${nameOf(path)} must be ${(rule ? [rule] : branches).map(expectation).join(" or ")}, not ${shown(value)}.`;
    return { path, message };
  }
  if (typeof value !== "object" || value === null) return undefined;

  const { properties = {}, additionalProperties, items, required = [] } = rule;
  if (!rule.properties && !additionalProperties && !items) return undefined;
  for (const [key, item] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    if (item === undefined && !items) continue;
    const inner = items ?? (Object.hasOwn(properties, key) ? properties[key] : additionalProperties);
    if (inner === false) return unknownKey([...path, key], Object.keys(properties));
    const problem = inner && findProblem(item, inner, schema, [...path, key]);
    if (problem) return problem;
  }
  const missing = required.find((key) => (value as Record<string, unknown>)[key] === undefined);
  return missing ? { path, message: `${nameOf(path)} ${path.length > 0 ? "needs" : "need"} "${missing}".` } : undefined;
}

export function nameOf(path: Path): string {
  if (path.length === 0) return "The options";
  return `"${path
    .map((key) => (typeof key === "number" ? `[${key}]` : `.${key}`))
    .join("")
    .slice(1)}"`;
}

function unknownKey(path: Path, known: string[]): Problem {
  const hint = didYouMean(String(path.at(-1)), known) || ` Known here: ${known.join(", ")}.`;
  return { path, message: `${nameOf(path)} is not an option.${hint}` };
}

function isOfType(value: unknown, type: string): boolean {
  if (type === "integer") return Number.isInteger(value);
  if (type === "SdkModel") return typeof value === "object" && value !== null && "specificationVersion" in value;
  if (type === "AbortSignal") return typeof (value as AbortSignal | undefined)?.addEventListener === "function";
  if (value instanceof RegExp) return type === "RegExp";
  return type === (Array.isArray(value) ? "array" : value === null ? "null" : typeof value);
}

function fits(value: unknown, rule: Rule): boolean {
  const { minimum = Number.NEGATIVE_INFINITY, maximum = Number.POSITIVE_INFINITY } = rule;
  if (rule.enum) return rule.enum.includes(value);
  if (typeof value === "number") return value >= minimum && value <= maximum;
  return !(rule.minLength || rule.minItems) || (value as string | unknown[]).length > 0;
}

function expectation({ type = [], enum: values, minimum, maximum, minLength, minItems }: Rule): string {
  if (values) return values.map((value) => JSON.stringify(value)).join(" or ");
  if (minLength || minItems) return `a non-empty ${type}`;
  const noun = [type]
    .flat()
    .map((name) => NOUNS[name] ?? `a ${name}`)
    .join(" or ");
  if (minimum === undefined) return noun;
  return maximum === undefined ? `${noun} of at least ${minimum}` : `${noun} from ${minimum} to ${maximum}`;
}

function shown(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(clip(value, 60));
  if (Array.isArray(value)) return value.length > 0 ? "an array" : "[]";
  if (typeof value === "function") return "a function";
  return typeof value === "object" && value !== null ? "an object" : String(value);
}
