import { addAccessors } from "./accessors.ts";
import { recordClockReadings } from "./clock-readings.ts";
import type { Edits } from "./edits.ts";
import { added, hidden, MARK } from "./marks.ts";
import type { Analysis, Scope } from "./scopes.ts";

/**
 * The changes made at every depth: `import()` gets a loader, a closure's changing variables get accessors, and clock
 * readings are recorded. The source starts on `firstLine` of its file.
 */
export function instrument(edits: Edits, { scopes, notable }: Analysis, firstLine = 1): void {
  addAccessors(edits, scopes);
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
