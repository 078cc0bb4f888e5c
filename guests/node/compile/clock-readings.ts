// The code itself passes its readings to the journal, so `Date` stays the real one and libraries pay nothing.
import type { AnyNode } from "acorn";
import { siteName } from "../recorded.ts";
import type { Edits } from "./edits.ts";
import { added, MARK } from "./marks.ts";
import { lineIndex } from "./parse.ts";
import type { Analysis } from "./scopes.ts";

/** A site must have the same name when its function is compiled alone, as it is from a checkpoint. */
export function recordClockReadings(edits: Edits, notable: Analysis["notable"], firstLine: number): void {
  const readings = notable.filter(({ node }) => readsClock(node));
  if (readings.length === 0) return;
  const lines = lineIndex(edits.source);
  const counts = new Map<AnyNode, number>();
  for (const { node, owner } of readings) {
    const count = counts.get(owner) ?? 0;
    counts.set(owner, count + 1);
    const name = owner.type === "Program" ? "." : ("id" in owner && (owner.id as { name?: string })?.name) || "";
    const site = siteName("t", `${name}:${firstLine - 1 + lines.positionOf(node.start).line}:${count}`);
    const gap = edits.source[node.start - 1] === "/" ? " " : ""; // Or the mark would begin a line comment.
    edits.wrap(node, gap + added(`${MARK}.clock(`), added(`,"${site}")`));
  }
}

/** `new Date()`, `Date()` or `Date.now()`. A notable call has no arguments. */
function readsClock(node: AnyNode): boolean {
  if (node.type !== "NewExpression" && node.type !== "CallExpression") return false;
  return isDate(node.callee) || (node.type === "CallExpression" && isDate(holderOf(node.callee, "now")));
}

function isDate(node: AnyNode | undefined): boolean {
  const holder = node && holderOf(node, "Date");
  if (holder) return holder.type === "Identifier" && (holder.name === "globalThis" || holder.name === "global");
  return node?.type === "Identifier" && node.name === "Date";
}

function holderOf(node: AnyNode, name: string): AnyNode | undefined {
  if (node.type !== "MemberExpression" || node.computed) return undefined;
  return node.property.type === "Identifier" && node.property.name === name ? node.object : undefined;
}
