import { distance } from "fastest-levenshtein";
import { squeeze } from "../core/nearest.ts";
import type { Policy, ToolInfo } from "../core/tool.ts";

export type Decision = { kind: "allow" } | { kind: "ask" | "deny"; reason: string };

const STRICTNESS = { allow: 0, ask: 1, deny: 2 };

/** The first policy overrides the tool's default. Each further one can only make the decision stricter. */
export function decide(tool: ToolInfo, policies: Policy[]): Decision {
  if (tool.source === "builtin") return { kind: "allow" };
  const [own, ...narrowing] = policies.map((policy) => ruling(tool, policy));
  let decision = own ?? (tool.asks === undefined ? { kind: "allow" } : { kind: "ask", reason: tool.asks });
  for (const next of narrowing) if (next && STRICTNESS[next.kind] > STRICTNESS[decision.kind]) decision = next;
  return decision;
}

/** Whether a dotted name, in which `*` matches anything, names the tool. Each segment may be raw or an identifier, and a global tool also has its bare name. */
export function matches(pattern: string, tool: Pick<ToolInfo, "path" | "callable" | "global">): boolean {
  let names: string[][] = [[]];
  for (const [index, raw] of tool.path.entries()) {
    const forms = [...new Set([raw, tool.callable[index] ?? raw])];
    names = names.flatMap((start) => forms.map((form) => [...start, form]));
  }
  if (tool.global) names.push(tool.path.slice(-1), tool.callable.slice(-1));
  return names.some((name) => glob(pattern, name.join(".")));
}

/**
 * Says which rule seems meant for this tool and matches none of the `known` ones. Such a slip would leave the tool to run
 * unasked. A rule that is like no tool's name may be for one that comes later.
 */
export function misspeltRule(tool: ToolInfo, policies: Policy[], known: () => ToolInfo[]): string | undefined {
  for (const policy of tool.source === "builtin" ? [] : policies) {
    const patterns = Object.keys(policy);
    const isNamed = patterns.some((pattern) => !pattern.includes("*") && matches(pattern, tool));
    const isSlip = (pattern: string) =>
      isRespelling(pattern, tool) || (policy[pattern] !== "allow" && (isTypo(pattern, tool) || isPart(pattern, tool)));
    const slip = isNamed
      ? undefined
      : patterns.find(
          (pattern) => !matches(pattern, tool) && isSlip(pattern) && !known().some((other) => matches(pattern, other)),
        );
    if (slip !== undefined)
      return (
        `A rule of the policy has no effect. There is no tool ${JSON.stringify(slip)}. Did you mean ${JSON.stringify(tool.name)}? ` +
        `If the rule is for another tool, give ${JSON.stringify(tool.name)} a rule of its own.`
      );
  }
  return undefined;
}

/** It would match but for case, spaces or a leading `tools.`, or in an exact name the separators. */
function isRespelling(pattern: string, { name, callable }: ToolInfo): boolean {
  const bare = pattern
    .trim()
    .toLowerCase()
    .replace(/^tools\./, "");
  const fits = (each: string) =>
    bare.includes("*") ? glob(bare, each.toLowerCase()) : squeeze(bare) === squeeze(each);
  return fits(name) || fits(callable.join("."));
}

/** It names the tool without its namespace, or the namespace alone. */
function isPart(pattern: string, { path }: ToolInfo): boolean {
  return path.length > 1 && !pattern.includes("*") && path.some((part) => squeeze(part) === squeeze(pattern));
}

/** The last part is one letter off, or has two swapped. Short names and numbered ones are that close by chance. */
function isTypo(pattern: string, { path }: ToolInfo): boolean {
  const cut = pattern.lastIndexOf(".") + 1;
  const [written, real] = [squeeze(pattern.slice(cut)), squeeze(path.at(-1) ?? "")];
  const letters = (text: string) => [...text].sort().join("");
  const isBeside = squeeze(pattern.slice(0, cut).replace(/^tools\./, "")) === squeeze(path.slice(0, -1).join(""));
  if (pattern.includes("*") || !isBeside || real.length < 6 || written.replace(/\d/g, "") === real.replace(/\d/g, ""))
    return false;
  return distance(written, real) <= (letters(written) === letters(real) ? 2 : 1);
}

/** An exact name beats a pattern, a longer pattern beats a shorter one, and among equals the strictest wins. */
function ruling(tool: ToolInfo, policy: Policy): Decision | undefined {
  const weight = (pattern: string) => (pattern.includes("*") ? pattern.replaceAll("*", "").length : 2 ** 32);
  const [rule] = Object.entries(policy)
    .filter(([pattern]) => matches(pattern, tool))
    .filter(([pattern, kind]) => !(tool.asksEachTime && kind === "allow" && pattern.includes("*")))
    .sort(([a, aKind], [b, bKind]) => weight(b) - weight(a) || STRICTNESS[bKind] - STRICTNESS[aKind]);
  if (!rule) return undefined;
  const [pattern, kind] = rule;
  return kind === "allow" ? { kind } : { kind, reason: `The policy says ${JSON.stringify(pattern)}: "${kind}".` };
}

function glob(pattern: string, name: string): boolean {
  const [first = "", ...middle] = pattern.split("*");
  const last = middle.pop();
  if (last === undefined) return name === first;
  if (!name.startsWith(first)) return false;
  let position = first.length;
  for (const part of middle) {
    position = name.indexOf(part, position);
    if (position < 0) return false;
    position += part.length;
  }
  return name.slice(position).endsWith(last);
}
