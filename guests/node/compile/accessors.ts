import type { AnyNode } from "acorn";
import type { Edits } from "./edits.ts";
import { added, MARK } from "./marks.ts";
import type { Scope } from "./scopes.ts";

/** Reads a variable or, given a value, assigns it. Its identity is that of the variable, which V8 shows in no other way. */
export type Accessor = (...value: [] | [unknown]) => unknown;

export function accessorName(variable: string): string {
  return variable + MARK;
}

export function readVariable(accessor: Accessor): unknown {
  try {
    return accessor();
  } catch {
    return undefined; // Its declaration has not run.
  }
}

/** It mentions itself, or V8 would not keep it where closures can see it. */
export function declareAccessor(variable: string): string {
  const name = accessorName(variable);
  return `function ${name}(...${MARK}){${name};return ${MARK}.length?${variable}=${MARK}[0]:${variable}}`;
}

/** Gives each changing variable of a closure an accessor. They go at the end of their block, where they move no column. */
export function addAccessors(edits: Edits, scopes: Scope[]): void {
  const blocks = new Map<AnyNode, Set<string>>();
  for (const { node, kind, captured, reassigned } of scopes) {
    const changing = [...captured].filter((name) => reassigned.has(name));
    if (kind === "program" || kind === "class" || changing.length === 0) continue;
    const body = "body" in node && !Array.isArray(node.body) ? node.body : undefined;
    const block = body?.type === "BlockStatement" ? body : node;
    blocks.set(block, new Set([...(blocks.get(block) ?? []), ...changing]));
  }
  for (const [node, names] of blocks) {
    const text = `;${[...names].map(declareAccessor).join("")}`;
    if (node.type === "BlockStatement" || node.type === "StaticBlock") edits.insert(node.end - 1, added(text));
    else if ("params" in node) edits.wrap(node.body, added("{return("), added(`)${text}}`));
    else if ("body" in node && !Array.isArray(node.body)) edits.wrap(node.body, added("{"), added(`${text}}`));
  }
}
