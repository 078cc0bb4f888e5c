import { callHost, ToolError } from "../calls.ts";
import type { Hello } from "../frames.ts";
import { linkPackages } from "../link-packages.ts";
import { CELL_FILE, cellModule, cellRequire, WORKSPACE } from "../modules.ts";
import { assign, give, given, lookUp } from "../namespace.ts";
import { writeAll } from "../output.ts";
import { chunk_context, llm_query, llm_query_batched, rlm_query_batched, search_context } from "../rlm.ts";
import { variables } from "../variables.ts";
import { display } from "./display.ts";
import { FINAL, FINAL_VAR } from "./finishing.ts";
import { nameArguments } from "./parameters.ts";
import { load_skill, save_skill } from "./skills.ts";
import { toolsAt, toolsPath } from "./tools.ts";

/** Gives cells the names that they start with. */
export function installGiven({ functions, packages }: Hello): void {
  for (const [name, parameters] of Object.entries(functions)) {
    const ask = async (...args: unknown[]) => callHost(name, nameArguments(name, parameters, args));
    give(name, Object.defineProperty(ask, "name", { value: name }));
  }
  async function install_packages(...args: unknown[]): Promise<unknown> {
    const request = nameArguments("install_packages", ["names", "from_file"], args);
    const installed = await callHost("install_packages", request);
    if (request.names) linkPackages(packages, request.names);
    return installed;
  }
  const own = {
    install_packages,
    tools: toolsAt([]),
    ToolError,
    help,
    save_skill,
    load_skill,
    display,
    llm_query,
    llm_query_batched,
    rlm_query_batched,
    chunk_context,
    search_context,
    FINAL,
    FINAL_VAR,
    SHOW_VARS: () => Object.fromEntries(variables().map(({ name, type }) => [name, type])),
    repl_get: (name: string, fallback?: unknown) => (lookUp(name) ?? { value: fallback }).value,
    repl_set: assign,
    require: cellRequire,
    module: cellModule,
    exports: cellModule.exports,
    __filename: CELL_FILE,
    __dirname: WORKSPACE,
  };
  for (const [name, value] of Object.entries(own)) give(name, value);
}

async function help(subject?: unknown): Promise<void> {
  const name = toolsPath(subject)?.join(".") ?? [...given].find(([, value]) => value === subject)?.[0];
  const topic = typeof subject === "string" ? subject : (name ?? Object(subject).name);
  writeAll(1, `${await callHost("help", { topic: topic || undefined })}\n`);
}
