import type { AnyNode } from "acorn";
import { recordClockReadings } from "./clock-readings.ts";
import type { Edits } from "./edits.ts";
import { added, hidden, MARK } from "./marks.ts";
import { type Analysis, directives, type Scope } from "./scopes.ts";

/** Reads a closure's variable. Its identity is that of the variable, which V8 shows in no other way. */
export type Reader = () => [value: unknown, self: Reader];

export function readerName(variable: string): string {
  return variable + MARK;
}

/**
 * The changes made at every depth: `import()` gets a loader, a closure's changing variables get readers, and clock
 * readings are recorded. The source starts on `firstLine` of its file.
 */
export function instrument(edits: Edits, { scopes, notable }: Analysis, firstLine = 1): void {
  for (const scope of scopes) {
    const changing = [...scope.captured].filter((name) => scope.reassigned.has(name));
    if (scope.kind === "program" || changing.length === 0) continue;
    const readers = changing.map((name) => `${readerName(name)}=()=>[${name},${readerName(name)}]`);
    prepend(edits, scope.node, `;const ${readers.join()};`);
  }
  for (const { node } of notable) {
    if (node.type === "ImportExpression" || node.type === "MetaProperty") edits.wrap(node, added(`${MARK}.`), "");
  }
  recordClockReadings(edits, notable, firstLine);
}

/**
 * A declaration is compiled as an expression, in which its own name could not be rebound. Without the name, a
 * recursive call finds the variable, as `fib = memoize(fib)` needs.
 */
export function hideOwnName(edits: Edits, { node, free }: Scope): void {
  if (node.type === "FunctionDeclaration" && node.id && free.has(node.id.name)) {
    edits.replace(node.id, hidden(node.id.name));
  }
}

function prepend(edits: Edits, node: AnyNode, statement: string): void {
  if (node.type === "BlockStatement") {
    edits.insert(directives(node.body).at(-1)?.end ?? node.start + 1, added(statement));
  } else if (node.type === "StaticBlock") {
    if (node.body[0]) edits.insert(node.body[0].start, added(statement));
  } else if ("body" in node && !Array.isArray(node.body)) {
    if (node.body.type === "BlockStatement") prepend(edits, node.body, statement);
    else if ("params" in node) edits.wrap(node.body, added(`{${statement}return(`), added(")}"));
    else edits.wrap(node.body, added(`{${statement}`), added("}"));
  }
}
