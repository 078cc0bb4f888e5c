import { readFileSync } from "node:fs";
import { basename, parse } from "node:path";
import { types } from "node:util";
import { describeFunction } from "../checkpoint/describe-function.ts";
import { compiledSource, unmarked } from "../compile/marks.ts";
import { toJavaScript } from "../modules.ts";
import { give, nodeGlobals } from "../namespace.ts";
import { runPrivately } from "../private-code.ts";
import { TOOLBOX } from "../toolbox.ts";
import { describeError } from "../traceback.ts";

interface Listing {
  name: string;
  signature: string;
  description: string;
}

/** The functions of the user's files. */
export const toolboxFunctions = new Map<string, object>();
const listings = new Map<string, Listing>();

/** Gives cells the default toolbox and then the functions in the user's files. Returns a warning for each failure. */
export async function installToolbox(paths: string[]): Promise<string[]> {
  for (const { run, ...listing } of TOOLBOX) {
    give(listing.name, run);
    listings.set(listing.name, listing);
  }
  const warnings: string[] = [];
  const origins = new Map<string, string>(nodeGlobals.map((name) => [name, "Node"]));
  for (const path of paths) {
    const file = basename(path);
    if (!/^[^._].*(?<!\.d)\.[cm]?[jt]s$/.test(file)) continue;
    try {
      for (const { name, fn, description } of await functionsIn(path)) {
        if (origins.has(name)) {
          warnings.push(`${name} in the toolbox file ${file} was left out: ${origins.get(name)} defines it too.`);
          continue;
        }
        origins.set(name, file);
        give(name, fn);
        toolboxFunctions.set(name, fn);
        listings.set(name, {
          name,
          signature: `${types.isAsyncFunction(fn) ? "await " : ""}${name}(${parametersOf(fn)})`,
          description,
        });
      }
    } catch (error) {
      const { name, message } = describeError(error);
      warnings.push(`The toolbox file ${file} could not be loaded: ${name}: ${message}`);
    }
  }
  return warnings;
}

export function listToolbox(): Listing[] {
  return [...listings.values()];
}

/** The functions that a file exports or, if it exports none, those at its top level. */
async function functionsIn(path: string) {
  const text = readFileSync(path, "utf8")
    .replace(/^\uFEFF/, "")
    .replace(/^#!/, "//");
  const { declared, exported, docs } = await runPrivately(
    path,
    path.endsWith("ts") ? toJavaScript(text, "module") : text,
    path,
  );
  const functions = (values: object) =>
    Object.entries(values).filter(([name, value]) => typeof value === "function" && !name.startsWith("_"));
  const shared = exported.function_description ?? declared.function_description;
  return (functions(exported).length > 0 ? functions(exported) : functions(declared)).map(([key, fn]) => ({
    name: key === "default" ? fn.name || parse(path).name.replace(/\W/g, "_") : key,
    fn: fn as object,
    description: String(fn.function_description ?? docs.get(key) ?? docs.get(fn.name) ?? shared ?? ""),
  }));
}

function parametersOf(fn: object): string {
  const description = describeFunction(fn);
  const node = description.kind === "written" ? description.scope.node : undefined;
  if (!node || !("params" in node)) return "…";
  // The node ends where the function's text does, whatever the text starts with.
  const source = compiledSource(fn);
  const texts = node.params.map(({ start, end }) => source.slice(start - node.end, end - node.end));
  return unmarked(texts.join(", ")).replace(/\s+/g, " ");
}
