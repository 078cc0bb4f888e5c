import { types } from "node:util";
import { type Accessor, accessorName, readVariable } from "../compile/accessors.ts";
import { compiledSource, MARK, unmarked } from "../compile/marks.ts";
import { lineIndex, parse } from "../compile/parse.ts";
import { analyse, boundNames, functionOf, type Scope } from "../compile/scopes.ts";
import { Origin } from "../evaluate.ts";
import { shadows } from "../namespace.ts";
import type { WorkspaceModule } from "../workspace-modules.ts";
import { type Internals, internalsOf, ownValue } from "./internals.ts";

/** A `declaration` does not bind its own name, and a `method` is not an expression by itself. */
export type Form = "expression" | "declaration" | "method";

/** A variable of an enclosing function or block. One that can change comes with its accessor. */
export type Capture = { name: string; value: unknown; accessor?: Accessor };

export interface Written {
  kind: "written";
  source: string;
  form: Form;
  file: string;
  line: number;
  column: number;
  scope: Scope;
  captures: Capture[];
  /** The module of the workspace in which it is written, unless a cell wrote it. */
  module?: WorkspaceModule;
}

export type Description = Written | ({ kind: "bound" } & NonNullable<Internals["bound"]>) | { kind: "foreign" };

/** The accessors that have been met. */
export const accessors = new WeakSet<object>();
const descriptions = new WeakMap<object, Description>();
const outlines = new WeakMap<object, ReturnType<typeof outline>>();
/** A function is looked up by this much of its end. A shorter one may well be another file's. */
const ENDING_LENGTH = 24;
let expected: WorkspaceModule | undefined;

/** Runs work that meets the functions of a module that has just run. */
export function amongFunctionsOf(module: WorkspaceModule, work: () => void): void {
  expected = module;
  try {
    work();
  } finally {
    expected = undefined;
  }
}

/** Finds out whether a cell or a module of the workspace wrote the function and, if so, where, and which variables it closes over. */
export function describeFunction(fn: object): Description {
  const known = descriptions.get(fn);
  if (known) return known;
  const description = recognise(fn) ?? examine(fn);
  // A constant reads as undefined until the function that declares it gets that far.
  const mayChange =
    description.kind === "written" &&
    description.captures.some(
      ({ name, value, accessor }) => !accessor && value === undefined && mayBeUndeclared(name, description.scope),
    );
  if (!mayChange) descriptions.set(fn, description);
  return description;
}

/** Why the function cannot be made again from its text and its captures, if it cannot. */
export function obstacle(written: Written): string | undefined {
  const isComputed = fieldsOf(written.scope).some((field) => !field.static && field.computed);
  return unseenState(written) ?? (isComputed ? "has a field with a computed name" : undefined);
}

/** How the function may hold state that neither its captures nor its properties show, if it may. */
export function unseenState({ scope, captures }: Written): string | undefined {
  const { free, kind } = scope;
  if (free.has("eval")) return "uses eval";
  if (kind !== "class" && (free.has("this") || free.has("arguments")))
    return "takes `this` or `arguments` from the code around it";
  if (fieldsOf(scope).some((field) => field.static && field.key.type === "PrivateIdentifier"))
    return "has a static #private field";
  const untracked = captures.find(({ name, accessor }) => !accessor && free.get(name));
  return untracked && `assigns to ${untracked.name}, which it may share with other functions`;
}

/** Whether the function works only inside its class. */
export function needsClass({ scope, source }: Written): boolean {
  return source.startsWith("#") || [...scope.free.keys()].some((name) => name === "super" || name.startsWith("#"));
}

export function hasPrivateState({ scope: { node } }: Written): boolean {
  if (node.type !== "ClassDeclaration" && node.type !== "ClassExpression") return false;
  return node.body.body.some((member) => "key" in member && !member.static && member.key.type === "PrivateIdentifier");
}

/** The class whose prototype this is, if a cell or a module of the workspace wrote it. */
export function classOf(value: object): object | undefined {
  const maker = Object.getOwnPropertyDescriptor(value, "constructor")?.value;
  if (typeof maker !== "function" || types.isProxy(maker)) return undefined;
  if (Object.getOwnPropertyDescriptor(maker, "prototype")?.value !== value) return undefined;
  const description = describeFunction(maker);
  return description.kind === "written" && description.scope.kind === "class" ? maker : undefined;
}

function fieldsOf({ node }: Scope) {
  if (node.type !== "ClassDeclaration" && node.type !== "ClassExpression") return [];
  return node.body.body.filter((member) => member.type === "PropertyDefinition");
}

function examine(fn: object): Description {
  const { location, scopes, bound } = internalsOf(fn);
  if (bound) return { kind: "bound", ...bound };
  const holders = scopes
    .filter(({ description, object }) => description !== "Global" && description !== "Script" && object !== shadows)
    .map(({ object }) => object);
  const marks = holders.map((holder) => ownValue(holder, MARK));
  const register = marks.find((mark) => typeof mark === "function") as (() => WorkspaceModule) | undefined;
  const module = register?.();
  const origin = module ?? marks.find((mark) => mark instanceof Origin);
  if (!origin || !location) return { kind: "foreign" };
  const compiled = compiledSource(fn);
  const offset = outlineOf(origin).lines.offsetOf(location.lineNumber + 2 - origin.firstLine, location.columnNumber);
  const start = origin.text.lastIndexOf(compiled, offset);
  return writtenAt(origin, start, compiled, (name) => capture(name, holders)) ?? { kind: "foreign" };
}

/**
 * The inspector copies a module's whole top level for each of its functions. It is not needed for one whose text is
 * there once, and which closes over nothing further in.
 */
function recognise(fn: object): Written | undefined {
  const [module, compiled] = [expected, expected && compiledSource(fn)];
  if (!module || !compiled || compiled.length < ENDING_LENGTH) return undefined;
  const ends = outlineOf(module).byEnding.get(compiled.slice(-ENDING_LENGTH)) ?? [];
  const [end, other] = [...ends].filter((each) => module.text.endsWith(compiled, each));
  if (end === undefined || other !== undefined) return undefined;
  const written = writtenAt(module, end - compiled.length, compiled, (name) => {
    const [accessor, read] = [module.variables.get(name), module.borrowed.get(name)];
    return accessor || read ? [{ name, value: accessor ? undefined : readVariable(read as Accessor), accessor }] : [];
  });
  const isFurtherIn = (name: string) => {
    const scope = written && declaring(name, written.scope);
    // A class at the top level has its name twice.
    const isOwnClass =
      scope?.node.type === "ClassDeclaration" && !scope.parent?.parent && !scope.parent?.reassigned.has(name);
    return scope?.parent !== undefined && !isOwnClass && !/^(#|super$)/.test(name);
  };
  return written && ![...written.scope.free.keys()].some(isFurtherIn) ? written : undefined;
}

function writtenAt(
  origin: Origin | WorkspaceModule,
  start: number,
  compiled: string,
  captureOf: (name: string) => Capture[],
): Written | undefined {
  const { lines, byEnd } = outlineOf(origin);
  const scope = byEnd.get(start + compiled.length)?.find(({ node }) => node.start >= start);
  if (start < 0 || !scope) return undefined;
  const { line, column } = lines.positionOf(start);
  const captures = [...scope.free.keys()].filter((name) => !name.includes(MARK)).flatMap(captureOf);
  const module = origin instanceof Origin ? undefined : origin;
  const place = { file: module?.path ?? (origin as Origin).file, line: line + origin.firstLine - 1, column, module };
  return { kind: "written", source: unmarked(compiled), form: formOf(scope, start), ...place, scope, captures };
}

/** The scope around this one that declares the name. */
export function declaring(name: string, { parent }: Scope): Scope | undefined {
  return !parent || parent.declared.has(name) ? parent : declaring(name, parent);
}

/** Only a function that can wait is ever found half way. A parameter has its value from the start. */
function mayBeUndeclared(name: string, inner: Scope): boolean {
  const scope = declaring(name, inner);
  const node = scope && functionOf(scope).node;
  if (!node || !("params" in node)) return scope !== undefined;
  return (node.async || node.generator) && !node.params.flatMap(boundNames).includes(name);
}

function outlineOf(origin: { text: string }): ReturnType<typeof outline> {
  const known = outlines.get(origin) ?? outline(origin.text);
  outlines.set(origin, known);
  return known;
}

function outline(text: string) {
  const byEnd = new Map<number, Scope[]>();
  const byEnding = new Map<string, Set<number>>();
  for (const scope of analyse(parse(text)).scopes) {
    if (scope.kind !== "class" && !("params" in scope.node)) continue;
    byEnd.set(scope.node.end, [...(byEnd.get(scope.node.end) ?? []), scope]);
    const ending = text.slice(Math.max(0, scope.node.end - ENDING_LENGTH), scope.node.end);
    byEnding.set(ending, (byEnding.get(ending) ?? new Set<number>()).add(scope.node.end));
  }
  return { lines: lineIndex(text), byEnd, byEnding };
}

function formOf({ node }: Scope, start: number): Form {
  if (node.start > start) return "method";
  return node.type === "FunctionDeclaration" || (node.type === "FunctionExpression" && !node.id)
    ? "declaration"
    : "expression";
}

/** An accessor is declared beside its variable, or one scope further in. */
function capture(name: string, holders: object[]): Capture[] {
  let accessor: Accessor | undefined;
  for (const holder of holders) {
    accessor ??= ownValue(holder, accessorName(name)) as Accessor | undefined;
    if (accessor) accessors.add(accessor);
    if (Object.hasOwn(holder, name)) return [{ name, value: accessor ? undefined : ownValue(holder, name), accessor }];
  }
  return [];
}
