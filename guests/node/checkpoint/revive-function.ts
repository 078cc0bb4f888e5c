import type { AnyNode, Class } from "acorn";
import { type Accessor, accessorName } from "../compile/accessors.ts";
import { Edits } from "../compile/edits.ts";
import { instrument } from "../compile/instrument.ts";
import { added, hidden, MARK } from "../compile/marks.ts";
import { parse } from "../compile/parse.ts";
import { analyse } from "../compile/scopes.ts";
import { evaluate } from "../evaluate.ts";
import type { Form } from "./describe-function.ts";

export interface Recipe {
  source: string;
  form: Form;
  file: string;
  line: number;
  column: number;
  strict: boolean;
  /** The names of the captured variables that never change, and the others with what holds them. */
  constants: string[];
  shared: [name: string, variable: Accessor][];
}

export function newVariable(): Accessor {
  let value: unknown;
  return (...given) => {
    if (given.length > 0) [value] = given;
    return value;
  };
}

/** Makes a function from its text without running any of it. Its constants come later, since they may include it. */
export function reviveFunction(recipe: Recipe): { fn: object; setConstants(values: unknown[]): void } {
  const { form, file, line, column, strict, constants, shared } = recipe;
  const scope = Object.create(null);
  for (const [name, variable] of shared) {
    Object.defineProperty(scope, name, { get: variable, set: variable });
    scope[accessorName(name)] = variable;
  }
  const declaration = constants.length > 0 ? `let ${constants.join()};` : "";
  const { origin, value } = evaluate({
    ...{ file, line, strict },
    prelude: `${declaration}${MARK}.value=${MARK}=>{[${constants.join()}]=${MARK}};`,
    expression: " ".repeat(Math.max(0, column - (form === "method" ? 2 : 1))) + inert(recipe),
    scope: shared.length > 0 ? scope : undefined,
  });
  const fn = form === "method" ? functionsOf(value as object)[0] : value;
  return { fn: fn as object, setConstants: origin.value as (values: unknown[]) => void };
}

/** The methods, getters and setters that an object holds itself. */
export function functionsOf(holder: object): object[] {
  return Reflect.ownKeys(holder)
    .flatMap((key) => Object.values(Object.getOwnPropertyDescriptor(holder, key) ?? {}))
    .filter((value) => typeof value === "function");
}

/** The source as an expression whose evaluation has no effect. What it skips is put back from saved properties. */
function inert({ source, form, line }: Recipe): string {
  const edits = new Edits(form === "method" ? `({${source}})` : `(${source})`);
  const program = parse(edits.source);
  const [statement] = program.body;
  const outer = statement?.type === "ExpressionStatement" ? statement.expression : undefined;
  const node = outer?.type === "ParenthesizedExpression" ? outer.expression : undefined;
  if (node?.type === "ClassExpression") skipClassEffects(edits, node);
  if (node?.type === "ObjectExpression") for (const method of node.properties) skipKey(edits, method);
  if (node?.type === "FunctionExpression" && node.id && form === "declaration")
    edits.replace(node.id, hidden(node.id.name));
  instrument(edits, analyse(program), line);
  return edits.toString();
}

function skipClassEffects(edits: Edits, { superClass, body }: Class): void {
  if (superClass) skip(edits, superClass, "class{}");
  for (const member of body.body) {
    skipKey(edits, member);
    if (member.type === "PropertyDefinition" && member.static && member.value) skip(edits, member.value, "0");
    const [first, last] = member.type === "StaticBlock" ? [member.body[0], member.body.at(-1)] : [];
    if (first && last) edits.wrap({ start: first.start, end: last.end }, added("if(0){"), added("}"));
  }
}

function skipKey(edits: Edits, member: AnyNode): void {
  if ("computed" in member && "key" in member && member.computed) skip(edits, member.key, `"${MARK}${member.start}"`);
}

function skip(edits: Edits, expression: AnyNode, standIn: string): void {
  edits.wrap(expression, added(`(1?${standIn}:`), added(")"));
}
