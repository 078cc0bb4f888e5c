import { createRequire } from "node:module";
import type { AnyNode, Comment } from "acorn";
import { declareAccessor } from "./compile/accessors.ts";
import { Edits } from "./compile/edits.ts";
import { instrument } from "./compile/instrument.ts";
import { liftModuleSyntax, nameOf } from "./compile/module-syntax.ts";
import { parse } from "./compile/parse.ts";
import { analyse, boundNames } from "./compile/scopes.ts";
import { evaluate } from "./evaluate.ts";
import { CELL_FILE, importBindings, importer } from "./modules.ts";
import { remember } from "./traceback.ts";

export interface PrivateCode {
  /** Every top-level declaration. */
  declared: Record<string, unknown>;
  /** What it exports, in either module syntax. */
  exported: Record<string, unknown>;
  /** The JSDoc comment above each declaration that has one. */
  docs: Map<string, string>;
}

/** Runs code whose declarations stay its own. Modules are resolved from `path`, or from the workspace without one. */
export async function runPrivately(file: string, code: string, path?: string): Promise<PrivateCode> {
  remember(file, code);
  const comments: Comment[] = [];
  const program = parse(code, comments);
  const edits = new Edits(code);
  const analysis = analyse(program);
  const { imports, statements } = liftModuleSyntax(program, edits, "module.exports.default=");
  instrument(edits, analysis);

  const module = { exports: {} };
  const outer = new Map<string, unknown>(
    path ? Object.entries({ module, exports: module.exports, require: createRequire(path) }) : [],
  );
  for (const entry of imports) for (const [name, value] of await importBindings(entry, path)) outer.set(name, value);
  const exports = program.body.flatMap(exportsOf).map(([name, local]) => `${JSON.stringify(name)}:${local}`);
  const accessors = [...analysis.top.reassigned].map(declareAccessor).join("");
  const ending = `;${accessors}return[{${statements.flatMap(boundNames)}},{${exports}}]`;
  const expression = `(${[...outer.keys()]})=>async()=>{\n${edits}\n${ending}}`;
  const { origin, value } = evaluate({ file, line: 0, strict: analysis.top.strict, expression });
  origin.import = importer(path ?? CELL_FILE);
  const start = value as (...values: unknown[]) => () => Promise<[PrivateCode["declared"], object]>;
  const [declared, exported] = await start(...outer.values())();

  const docs = new Map<string, string>();
  for (const node of program.body) {
    const comment = comments.findLast(({ end }) => end <= node.start);
    if (!comment?.value.startsWith("*") || code.slice(comment.end, node.start).trim()) continue;
    const text = comment.value
      .replace(/\r/g, "")
      .replace(/^[ \t]*\* ?/gm, "")
      .trim();
    const names = [...boundNames(node), ...exportsOf(node).map(([name]) => name)];
    for (const name of names.length === 0 && node.type === "ExportDefaultDeclaration" ? ["default"] : names)
      docs.set(name, text);
  }
  const commonJs = typeof module.exports === "function" ? { default: module.exports } : module.exports;
  return { declared, exported: { ...commonJs, ...exported }, docs };
}

function exportsOf(node: AnyNode): [name: string, local: string][] {
  if (node.type !== "ExportNamedDeclaration" && node.type !== "ExportDefaultDeclaration") return [];
  if ("specifiers" in node && !node.declaration) {
    return node.specifiers.map(({ exported, local }) => [nameOf(exported), nameOf(node.source ? exported : local)]);
  }
  return boundNames(node.declaration ?? null).map((name) => [name, name]);
}
