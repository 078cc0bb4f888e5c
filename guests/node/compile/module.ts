// Lets the guest see into a module of the workspace. Nearly all that it adds comes after the module's last line.
import type { Program } from "acorn";
import { accessorName, addAccessors, declareAccessor } from "./accessors.ts";
import { Edits } from "./edits.ts";
import { MARK, REGISTER, SELF } from "./marks.ts";
import { parse } from "./parse.ts";
import { analyse } from "./scopes.ts";

/** A longer file is taken for a bundle, and treated like an installed package. */
export const MAX_MODULE_LENGTH = 1_000_000;

const COMMON_JS = ["exports", "require", "module", "__filename", "__dirname"];

/** Gives the source as it is if it cannot be read as that kind of module. Node then says what is wrong, if anything. */
export function compileModule(source: string, how: "import" | "require", path: string, digest = ""): string {
  const program = source.length <= MAX_MODULE_LENGTH ? tryToParse(source) : undefined;
  if (!program) return source;
  const { top, scopes } = analyse(program);
  if (how === "require" && program.body.some(({ type }) => /^(Import|Export)/.test(type))) return source;
  const edits = new Edits(source);
  addAccessors(edits, scopes);
  const text = edits.toString();

  const names = [...top.declared];
  const variables = names.map((name) => `[${JSON.stringify(name)},${accessorName(name)}]`);
  const locals = program.body.flatMap((node) => (node.type === "ImportDeclaration" ? node.specifiers : []));
  const lent = how === "import" ? locals.map(({ local }) => local.name) : COMMON_JS;
  const borrowed = lent.map((name) => `[${JSON.stringify(name)},()=>${name}]`);
  const specifiers = how === "import" ? [SELF, ...packagesIn(program)] : [];
  const imports = specifiers.map((specifier, at) => `import*as ${MARK}${at} from${JSON.stringify(specifier)};`);
  const namespaces = specifiers.map((specifier, at) => `[${JSON.stringify(specifier)},${MARK}${at}]`).slice(1);
  const self = how === "import" ? `${MARK}0` : "module";
  const facts = `...${JSON.stringify({ how, path, digest, text })},variables:[${variables}],borrowed:[${borrowed}],imports:[${namespaces}]`;
  // Hoisted, since in a cycle of imports its functions can be met before the module has run.
  const register = `function ${MARK}(){${MARK};return ${REGISTER}(${self},()=>({${facts}}))}`;
  return `${text}\n;${imports.join("")}${names.map(declareAccessor).join("")}${register}${MARK}().finish()`;
}

function tryToParse(source: string): Program | undefined {
  try {
    return parse(source);
  } catch {
    return undefined;
  }
}

/** What it imports other than files: packages and Node's own modules. */
function packagesIn({ body }: Program): string[] {
  const sources = body.flatMap((node) => ("source" in node && !node.attributes?.length && node.source) || []);
  return sources.map(({ value }) => String(value)).filter((specifier) => !/^([./#]|file:|data:)/.test(specifier));
}
