import { matches } from "../calls/policy.ts";
import type { Language } from "../core/cell.ts";
import type { Resolve } from "../core/dispatch-parts.ts";
import { CellhostError } from "../core/errors.ts";
import type { Json } from "../core/json.ts";
import { didYouMean, squeeze } from "../core/nearest.ts";
import type { Limits, SandboxOptions } from "../core/options.ts";
import { failed, type Policy, type Tool } from "../core/tool.ts";
import type { Kernel } from "../kernel/kernel.ts";
import { Models, NO_MODEL } from "../models/models.ts";
import { queryTools } from "../models/query-tools.ts";
import type { Interpreter } from "../sandbox/installation.ts";
import { notablePackages } from "../sandbox/notable-packages.ts";
import { globalFunction } from "../tools/bind.ts";
import type { Bindings } from "../tools/bindings.ts";
import { discoveryTools } from "../tools/builtins/discovery.ts";
import { listSkills, skillTools } from "../tools/builtins/skills.ts";
import type { Catalogue } from "../tools/catalogue.ts";
import { buildGuide, type GuideOptions } from "../tools/describe/guide.ts";
import type { Surroundings } from "../tools/describe/surroundings.ts";
import type { Services } from "./services.ts";
import type { WorkspaceHost } from "./workspace-host.ts";

/** What decides the names that a cell can call. */
export interface Scope {
  language: Language;
  /** Only one on this machine has an interpreter. */
  workspaceHost: WorkspaceHost & { interpreter?(language: Language): Promise<Interpreter> };
  catalogue: Catalogue;
  policies: Policy[];
  /** The session's own, where they differ from the runtime's. The guide states them. */
  limits?: Limits;
  sandbox?: { options: SandboxOptions | false; base?: { fixed?: string } };
  /** Further global functions. They replace any of the same name. */
  globals?: Tool[];
}

/** The global functions that belong to the workspace, and so are in the guide too. */
export function bindingsOf(scope: Scope, services: Services): Bindings {
  const { language, workspaceHost, policies, globals = [] } = scope;
  const skillScope = { stateDir: services.settings.stateDir, workspace: workspaceHost.workspace, language };
  const { model, subModel, budget } = services.settings;
  const queries = model || subModel ? queryTools(new Models(services.settings, budget), language) : [];
  const all = [...workspaceHost.functions(language), ...skillTools(skillScope), ...queries, ...globals];
  const functions = [...new Map(all.map((tool) => [tool.name, tool])).values()];
  return {
    toolbox: () => workspaceHost.toolbox(language),
    skills: () => listSkills(skillScope),
    functions: () => functions,
    policies,
    surroundings: () => surroundingsOf(scope, services),
  };
}

async function surroundingsOf(scope: Scope, { settings }: Services): Promise<Surroundings> {
  const { language, workspaceHost, limits = settings.limits } = scope;
  const sandbox = scope.sandbox?.options ?? settings.sandbox ?? {};
  const isFixed = sandbox === false || scope.sandbox?.base?.fixed !== undefined;
  const { workspace } = workspaceHost;
  const interpreter = await workspaceHost.interpreter?.(language);
  const title = `${interpreter?.language === "node" ? "Node" : "Python"} ${interpreter?.version}`;
  const local = interpreter && {
    sandbox,
    isFixed,
    interpreter: title,
    packages: notablePackages(interpreter, workspace),
  };
  return { workspace, timeoutMs: limits.timeoutMs, local };
}

/** The guide for this scope. With `wait: false` it names the servers that are still starting, and waits for none. */
export async function guideOf(scope: Scope, services: Services, options?: GuideOptions): Promise<string> {
  const guide = await buildGuide(scope.catalogue, scope.language, bindingsOf(scope, services), options);
  return services.masker?.mask(guide) ?? guide;
}

interface Resolver {
  resolve: Resolve;
  functions(): Tool[];
}

/** Finds a session's tools and its global functions, which are made at the first use of one. */
export function resolverOf(scope: Scope, kernel: Kernel, services: Services): Resolver {
  const { catalogue, language } = scope;
  const resolveTool = catalogue.resolver(language);
  let globals: Map<string, Tool> | undefined;

  function makeGlobals(): Map<string, Tool> {
    const bindings = bindingsOf(scope, services);
    const own = [readOutput(kernel, language), toolNames(catalogue, language)];
    const all = [...own, ...discoveryTools(catalogue, language, bindings), ...bindings.functions()];
    return new Map(all.map((tool) => [tool.name, tool]));
  }

  const resolve: Resolve = (request) => {
    if (!request.global) return resolveTool(request);
    globals ??= makeGlobals();
    const name = request.path.join(".");
    const why = name === "llm_query" || name === "rlm_query" ? ` ${NO_MODEL}` : "";
    return globals.get(name) ?? failed("unknown_tool", `${name} is not available in this session.${why}`);
  };
  function functions(): Tool[] {
    globals ??= makeGlobals();
    return [...globals.values()];
  }
  return { resolve, functions };
}

function readOutput(kernel: Kernel, language: Language): Tool {
  const properties = {
    id: { type: "string", description: "From the marker in the cut output. Default: the latest." },
    offset: { type: "integer", minimum: 0, default: 0, description: "In bytes." },
    limit: { type: "integer", minimum: 1, maximum: 2 ** 24, default: 8000, description: "In bytes." },
  };
  return globalFunction(
    {
      name: "read_output",
      description: "Gives a page of output that was cut, and an empty string past its end.",
      inputSchema: { type: "object", properties, additionalProperties: false },
      invoke: (args) => kernel.readOutput(args),
    },
    language,
  );
}

/** Answers Python's `dir(tools.fs)`. */
function toolNames(catalogue: Catalogue, language: Language): Tool {
  return globalFunction(
    {
      name: "tool_names",
      description: "Lists the names in a namespace.",
      inputSchema: { type: "object" },
      invoke: async ({ path }) => ({
        kind: "returned",
        value: await namesBelow(catalogue, Array.isArray(path) ? path : []),
      }),
    },
    language,
  );
}

/** The identifiers that may follow `tools` and this path. */
export async function namesBelow(catalogue: Catalogue, path: Json[]): Promise<string[]> {
  await catalogue.ready();
  const inside = (tool: Tool) => path.every((name, at) => name === tool.path[at] || name === tool.callable[at]);
  return [...new Set(catalogue.list().flatMap((tool) => (inside(tool) && tool.callable[path.length]) || []))];
}

/** Throws at a name that no tool or global function has. A server that has yet to list its tools may have any. */
export async function checkNames(catalogue: Catalogue, functions: () => Tool[], names: string[]): Promise<void> {
  const isKnown = (name: string) => [...catalogue.list("all"), ...functions()].some((tool) => matches(name, tool));
  for (const name of names) {
    if (isKnown(name)) continue;
    await catalogue.ready();
    const pending = catalogue.servers().filter(({ state }) => state !== "ready");
    if (isKnown(name) || pending.some((server) => squeeze(server.name) === squeeze(name.split(".")[0] ?? ""))) continue;
    const known = catalogue.list().map((tool) => tool.name);
    throw new CellhostError("not_found", `There is no tool ${JSON.stringify(name)}.${didYouMean(name, known)}`);
  }
}
