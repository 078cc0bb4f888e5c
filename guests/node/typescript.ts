// An entry of its own, so that only TypeScript pays for loading sucrase.
import { transform } from "sucrase";
import { MARK } from "./compile/marks.ts";

const NAMESPACE =
  /(?<![\w$.])(?:namespace|module)[ \t]+(?!(?:as|satisfies|of|in|instanceof)\b)[\p{ID_Continue}$.]+(?:\s|\/\*.*?\*\/|\/\/.*\n)*\{/gu;

/** Removes the types and keeps every line where it is. */
export function stripTypes(source: string, target: "cell" | "module" | "commonjs"): string {
  const { code } = transform(source, {
    transforms: target === "commonjs" ? ["typescript", "imports"] : ["typescript"],
    disableESTransforms: true,
    // A later cell may use the import. In a file, an unused import is usually a type.
    keepUnusedImports: target === "cell",
    preserveDynamicImport: true,
  });
  const dropped = namespaceIn(source);
  if (dropped !== undefined) {
    const message = "Namespaces are not supported. Use an object, or `declare namespace` if it holds only types.";
    const line = source.slice(0, dropped).split("\n").length;
    throw Object.assign(new SyntaxError(message), { loc: { line, column: 0 } });
  }
  // An enum that a cell declares again starts empty, instead of merging with the old one.
  return target === "cell" ? code.replace(/\bvar ([\w$]+); \(function \(\1\)/g, "var $1 = {}; (function ($1)") : code;
}

/**
 * Where the first namespace starts, which sucrase would drop without a word. An enum is put before whatever looks like
 * one, and becomes a variable only where it is code: not in a string, a comment or a `declare`.
 */
function namespaceIn(source: string): number | undefined {
  const probed = source.replace(NAMESPACE, (opening, at) => `enum ${MARK}${at} {} ${opening}`);
  if (probed === source) return undefined;
  const { code } = transform(probed, { transforms: ["typescript"], disableESTransforms: true });
  const at = new RegExp(`var ${MARK}(\\d+)`).exec(code)?.[1];
  return at === undefined ? undefined : Number(at);
}
