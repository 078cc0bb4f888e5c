// Turns a cell into the body of an async function. Its top-level declarations become assignments to the session's
// variables, written over the keywords so that lines, and nearly all columns, stay true.
import type { AnyNode, VariableDeclaration } from "acorn";
import { Edits } from "./edits.ts";
import { hideOwnName, instrument } from "./instrument.ts";
import { lateImports } from "./late-imports.ts";
import { MARK } from "./marks.ts";
import { type Import, liftModuleSyntax } from "./module-syntax.ts";
import { lineIndex, parse } from "./parse.ts";
import { guardedMain, readCell } from "./read.ts";
import { type Analysis, analyse, boundNames } from "./scopes.ts";

export interface CompiledCell {
  body: string;
  strict: boolean;
  /** The body runs the `late` ones itself, by their index. */
  imports: (Import & { line: number; late: boolean })[];
  /** Function declarations, which are defined before the body runs. */
  functions: { name: string; text: string; line: number; column: number }[];
  lexicals: { name: string; constant: boolean }[];
  vars: string[];
  /** The names that it uses or declares at its top level, and those of other code that it assigns to. */
  names: string[];
  assigned: string[];
}

export function compileCell(source: string, typescript: boolean): CompiledCell {
  const { code, program } = readCell(source, typescript);
  const analysis = analyse(program);
  const edits = new Edits(code);
  const { imports, statements } = liftModuleSyntax(program, edits);
  const lines = lineIndex(code);
  const mayBeType = (name: string) => typescript && !analysis.top.free.has(name);
  const late = lateImports(program, statements, imports);
  for (const [at, entry] of imports.entries())
    if (late.has(entry)) edits.insert(entry.end, `await ${MARK}.link(${at});`);
  const cell: CompiledCell = {
    body: "",
    strict: analysis.top.strict,
    imports: imports.map((entry) => ({
      ...entry,
      line: lines.positionOf(entry.start).line,
      mayBeType,
      late: late.has(entry),
    })),
    functions: [],
    lexicals: [],
    vars: [],
    names: [...analysis.top.free.keys(), ...analysis.top.declared],
    assigned: [...analysis.top.free].flatMap(([name, isAssigned]) => (isAssigned ? name : [])),
  };
  const last = statements.findLast((node) => node.type !== "EmptyStatement");
  for (const node of statements) {
    const main = guardedMain(node, code);
    if (main) edits.wrap(main, `await ${MARK}.wait((`, "))");
    if (node.type === "FunctionDeclaration" && node.id) {
      const text = compileFunction(code.slice(node.start, node.end), lines.positionOf(node.start).line);
      cell.functions.push({ name: node.id.name, text, ...lines.positionOf(node.start) });
      edits.blank(node, ";");
    } else if (node.type === "ClassDeclaration" && node.id) {
      cell.lexicals.push({ name: node.id.name, constant: false });
      edits.wrap(node, `;${node.id.name}=`, ";");
    } else if (node.type === "VariableDeclaration" && (node.kind === "let" || node.kind === "const")) {
      cell.lexicals.push(...boundNames(node).map((name) => ({ name, constant: node.kind === "const" })));
      toAssignments(edits, node, program);
    } else if (node === last && node.type === "ExpressionStatement") {
      // The opening goes where the previous statement ends, which is usually on another line.
      const start = program.body.findLast(({ end }) => end <= node.start)?.end ?? node.start;
      const opening = `;${MARK}.value=(0,`;
      if (start === 0) cell.body = opening;
      edits.wrap({ start, end: node.expression.end }, start === 0 ? "" : opening, ")");
    }
  }
  instrument(edits, analysis);
  rewriteTopLevel(edits, analysis, cell);
  return { ...cell, body: `${cell.body}\n${edits}` };
}

function compileFunction(declaration: string, line: number): string {
  const analysis = analyse(parse(declaration));
  const edits = new Edits(declaration);
  instrument(edits, analysis, line);
  if (analysis.scopes[1]) hideOwnName(edits, analysis.scopes[1]);
  return edits.toString();
}

function rewriteTopLevel(edits: Edits, { notable }: Analysis, cell: CompiledCell): void {
  for (const { node, parent, topLevel } of notable) {
    if (!topLevel) continue;
    if (node.type === "VariableDeclaration") {
      cell.vars.push(...boundNames(node));
      toAssignments(edits, node, parent);
    } else if (node.type === "AwaitExpression") {
      edits.wrap({ start: node.start + "await".length, end: node.end }, ` ${MARK}.wait(`, ")");
    } else if (node.type === "ForOfStatement") {
      edits.wrap(node.body, `{await ${MARK}.wait();`, "}");
    }
  }
}

/** `const a = 1, { b } = c` becomes `0,    a = 1, { b } = c`. */
function toAssignments(edits: Edits, node: VariableDeclaration, parent: AnyNode): void {
  const isLoopTarget = "left" in parent && parent.left === node;
  edits.blank({ start: node.start, end: node.start + node.kind.length }, isLoopTarget ? "" : "0,");
  if (isLoopTarget || ("init" in parent && parent.init === node)) return;
  for (const { id, init } of node.declarations) if (!init && node.kind === "let") edits.wrap(id, "", "=void 0");
  if (edits.source[node.end - 1] !== ";") edits.wrap(node, "", ";");
}
