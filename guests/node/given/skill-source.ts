import { types } from "node:util";
import { stringifyJson } from "../builtins.ts";
import { describeFunction, needsClass, obstacle, type Written } from "../checkpoint/describe-function.ts";
import { Unsaveable } from "../checkpoint/format.ts";
import { type Address, publicAddressOf } from "../checkpoint/known.ts";
import { MARK } from "../compile/marks.ts";
import { given, lookUp, nodeGlobals } from "../namespace.ts";
import { typeOf } from "../variables.ts";
import { toolsPath } from "./tools.ts";

const MAX_CONSTANT_LENGTH = 10_000;

/** A program that declares the function as `skill`, after the modules, helpers and small values that it uses. */
export function skillSource(skill: string, fn: object): string {
  const values = new Map<string, unknown>();
  const statements: string[] = [];

  function declare(name: string, value: unknown): void {
    if (values.has(name) && Object.is(values.get(name), value)) return;
    try {
      if (values.has(name)) throw new Unsaveable("two different values");
      values.set(name, value);
      statements.push(statementFor(name, value));
    } catch (error) {
      if (!(error instanceof Unsaveable)) throw error;
      throw new TypeError(
        `${skill} was not saved: ${name} holds ${error.message}. Pass it as an argument, or make it inside the function.`,
      );
    }
  }

  function statementFor(name: string, value: unknown): string {
    const description = typeof value === "function" && !types.isProxy(value) ? describeFunction(value) : undefined;
    if (description?.kind !== "written" || isFound(value, description)) {
      return `let ${name} = ${expressionFor(value, { left: MAX_CONSTANT_LENGTH })};`;
    }
    const problem = description.form === "method" || needsClass(description) ? "is a method" : obstacle(description);
    if (problem) throw new Unsaveable(`a ${description.scope.kind} that ${problem}`);
    declareNeeds(description);
    return `let ${name} = ${description.source};`;
  }

  function declareNeeds({ scope, captures }: Written): void {
    for (const name of scope.free.keys()) {
      const capture = captures.find((candidate) => candidate.name === name);
      const variable = lookUp(name);
      if (capture) declare(name, capture.accessor ? capture.accessor() : capture.value);
      else if (variable) declare(name, variable.value);
      else if (!given.has(name) && !nodeGlobals.includes(name) && !name.includes(MARK)) {
        throw new ReferenceError(`${skill} was not saved: it uses ${name}, which is not defined.`);
      }
    }
  }

  declare(skill, fn);
  return `${statements.join("\n\n")}\n`;
}

/** A function that every cell is given, or that a module exports, is not copied. */
function isFound(fn: unknown, { module }: Written): boolean {
  const address = publicAddressOf(fn as object);
  return address !== undefined && (address[0] === "given" || module !== undefined);
}

function expressionFor(value: unknown, budget: { left: number }): string {
  budget.left -= typeof value === "string" ? value.length : 8;
  if (budget.left < 0) throw new Unsaveable("more data than a skill carries");
  if (typeof value === "string") return stringifyJson(value);
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "symbol") throw new Unsaveable("a symbol");
  if (Object(value) !== value) return Object.is(value, -0) ? "-0" : String(value);
  const path = toolsPath(value);
  const address: Address | undefined = path ? ["given", "tools", ...path] : publicAddressOf(value as object);
  if (address) return reach(address);
  const list = (items: unknown) =>
    `[${Array.from(items as unknown[], (item) => expressionFor(item, budget)).join(", ")}]`;
  switch (types.isProxy(value) || Object.getPrototypeOf(value)) {
    case Array.prototype:
      return list(value);
    case Set.prototype:
      return `new Set(${list(value)})`;
    case Map.prototype:
      return `new Map(${list(value)})`;
    case Date.prototype:
      return `new Date(${Number(value)})`;
    case RegExp.prototype:
      return String(value);
    case Object.prototype: {
      const keyFor = (key: string) => (key === "__proto__" ? '["__proto__"]' : expressionFor(key, budget));
      return `{ ${Object.entries(value as object)
        .map(([key, item]) => `${keyFor(key)}: ${expressionFor(item, budget)}`)
        .join(", ")} }`;
    }
    default:
      throw new Unsaveable(`a value of type ${typeOf(value)} that cannot be written as source`);
  }
}

function reach([source, name, ...keys]: Address): string {
  const quoted = stringifyJson(name);
  const start =
    source === "import"
      ? `(await import(${quoted}))`
      : source === "require"
        ? `require(${quoted})`
        : `globalThis[${quoted}]`;
  const steps = keys.map((key) => {
    const registered = typeof key === "symbol" ? Symbol.keyFor(key) : undefined;
    if (typeof key === "symbol" && registered === undefined) throw new Unsaveable("a private part of a module");
    return typeof key === "string" ? `[${stringifyJson(key)}]` : `[Symbol.for(${stringifyJson(registered)})]`;
  });
  return start + steps.join("");
}
