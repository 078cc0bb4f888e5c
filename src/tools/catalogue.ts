import { matches, misspeltRule } from "../calls/policy.ts";
import { checkOptions } from "../config/check-options.ts";
import type { Language } from "../core/cell.ts";
import type { Resolve } from "../core/dispatch-parts.ts";
import { CellhostError } from "../core/errors.ts";
import type { RuntimeOptions } from "../core/options.ts";
import { type CallRequest, type Failed, failed, type Policy, type Tool } from "../core/tool.ts";
import type { AddToolsOptions, HostTool } from "../core/tool-options.ts";
import { bind, type PlacedTool } from "./bind.ts";
import { checkGlobals } from "./global-tools.ts";
import type { ServerHealth, ToolSource } from "./source.ts";
import { commandTool } from "./sources/commands.ts";
import { functionTool } from "./sources/functions.ts";
import type { Host } from "./sources/launch.ts";
import { McpServer } from "./sources/mcp/server.ts";
import { Configured, refuseTwins, ToolSet } from "./tool-set.ts";
import { listNamespace, missingCommand, unknownTool } from "./unknown.ts";

/** Every tool under `tools`, whatever its kind. */
export interface Catalogue {
  /** Finds tools for cells in this language, in which its errors show signatures. */
  resolver(language: Language): Resolve;
  /** The tools known so far, sorted by name. `"all"` includes those that read servers' resources. */
  list(which?: "all"): Tool[];
  /** Those, and the tools that this view leaves out. */
  known(): Tool[];
  /** Waits for servers that are starting: for all of them, or by default for 15 s from their start at most. */
  ready(wait?: "all"): Promise<void>;
  /** Tries the servers that never came up again, in the background. */
  retry(): void;
  /** Grows whenever `list()` changes. */
  readonly version: number;
  /** Calls the listener when tools come, go or change, and when a server's start ends. Gives a function that stops it. */
  onChange(listener: () => void): () => void;
  servers(): ServerHealth[];
  /** A view with only the tools that match a pattern, written as in a policy. Closing a view does nothing. */
  narrow(patterns: string[]): Catalogue;
  /** A view for one session, to which tools can be added. It starts with those of the session that it is `like`. */
  forSession(policies: Policy[], like?: Catalogue): Catalogue;
  readonly tools: ToolSet;
  /** Gives their dotted names. */
  addTools(tools: Record<string, HostTool>, options: AddToolsOptions): string[];
  removeTools(names: string[]): void;
  /** Adds a namespace, which the catalogue will close. */
  add(source: ToolSource): void;
  /** Makes `ready` and calls of unknown names wait for a search that may add namespaces. It must not reject. */
  expect(search: Promise<void>): void;
  close(): Promise<void>;
}

/** MCP servers start in the background, in parallel. */
export function createCatalogue(
  options: Pick<RuntimeOptions, "tools" | "mcpServers" | "commands" | "policy"> & Host,
): Catalogue {
  const { tools = {}, commands = {}, mcpServers = {} } = options;
  const servers = Object.entries(mcpServers).filter(([, server]) => !server.disabled);
  refuseTwins([...Object.keys(tools), ...Object.keys(commands), ...servers.map(([name]) => name)]);
  const configured = new Configured([
    ...Object.entries(tools).map(([name, tool]) => functionTool(name, tool)),
    ...Object.entries(commands).map(([name, command]) => commandTool(name, command, options)),
  ]);
  const state = new ToolSet(configured);
  const policies = options.policy ? [options.policy] : [];
  checkRules(state, policies);
  for (const [name, server] of servers) configured.add(new McpServer(name, server, options));
  if (Object.values(tools).some((tool) => tool.global)) checkGlobals(state.current.directory.tools);
  return view(state, [], policies);
}

/** Throws at a misspelt rule for one of the program's own tools. Those that come from elsewhere are checked at their calls. */
function checkRules(state: ToolSet, policies: Policy[], names?: string[]): void {
  const tools = policies.some((policy) => Object.keys(policy).length > 0) ? state.current.directory.tools : [];
  for (const tool of tools) {
    const isOwn = names ? names.includes(tool.name) : tool.source === "function" || tool.source === "command";
    const slip = isOwn && misspeltRule(tool, policies, () => tools);
    if (slip) throw new CellhostError("invalid_option", slip);
  }
}

/** A tool is in the view if it matches a pattern of every list in `narrowings`, or was added to its session. */
function view(state: ToolSet, narrowings: string[][], policies: Policy[]): Catalogue {
  const { configured } = state;
  const whole = narrowings.length === 0 && !state.parent;
  const visible = (tool: Tool) =>
    (state.parent && state.has(tool.name)) ||
    narrowings.every((patterns) => patterns.some((pattern) => matches(pattern, tool)));
  const list = (which?: "all") =>
    state.current.directory.tools.filter((tool) => (which || !tool.added) && visible(tool));
  /** A server whose tools are not known yet is in the view if a pattern could name one of them. */
  const inReach = ({ name }: ToolSource) => {
    const starts = [name, state.current.directory.identifiers.get(name)].map((each) => `${each}.`);
    const couldName = ([fixed = "", ...rest]: string[]) =>
      starts.some((start) => fixed.startsWith(start) || (rest.length > 0 && start.startsWith(fixed)));
    return narrowings.every((patterns) => patterns.some((pattern) => couldName(pattern.split("*"))));
  };
  const find = (path: string[]) => {
    const tool = state.current.directory.find(path);
    return tool && visible(tool) ? tool : undefined;
  };

  function resolver(language: Language): Resolve {
    const bound = new WeakMap<PlacedTool, Tool>();
    const bindOnce = (tool: PlacedTool) => {
      if (!bound.has(tool)) bound.set(tool, bind(tool, language));
      return bound.get(tool) as Tool;
    };

    async function resolveSlowly({ path, raw }: CallRequest): Promise<Tool | Failed> {
      await configured.search;
      const { source, rest } = state.current.directory.sourceOf(path) ?? {};
      await (source ? source.refresh() : configured.ready());
      const late = find(path);
      if (late) return bindOnce(late);

      const name = path.join(".");
      const { error } = source?.health() ?? {};
      if (error) return failed("failed", error);
      const siblings = list("all").filter((tool) => (source ? tool.path[0] === source.name : tool.path.length === 1));
      if (source && !rest) return failed("unknown_tool", listNamespace(name, siblings));
      const unknown = unknownTool(name, list("all"), source ? siblings : [], language);
      const amongCommands = siblings.some((tool) => tool.source === "command" || tool.source === "remote");
      return raw && amongCommands ? missingCommand(path, unknown.message) : unknown;
    }

    return (request) => {
      const tool = find(request.path);
      return tool ? bindOnce(tool) : resolveSlowly(request);
    };
  }

  return {
    resolver,
    list,
    known: () => state.current.directory.tools,
    ready: (wait) => configured.ready(wait),
    retry() {
      for (const source of configured.sources)
        if (source.tools.length === 0 && source.health().state === "failed") void source.refresh();
    },
    get version() {
      return state.current.version;
    },
    onChange(listener) {
      configured.listeners.add(listener);
      return () => configured.listeners.delete(listener);
    },
    servers: () => configured.sources.filter(inReach).map((source) => source.health()),
    narrow: (patterns) => view(state, [...narrowings, patterns], policies),
    forSession(all, like) {
      const own = new ToolSet(configured, state);
      if (like) own.copyFrom(like.tools);
      checkRules(own, all.slice(1));
      return view(own, narrowings, all);
    },
    tools: state,
    addTools(tools, options) {
      checkOptions({ tools });
      checkOptions(options, "addTools");
      const specs = Object.entries(tools).map(([name, tool]) => functionTool(name, tool));
      return state.add(specs, options.namespace, (directory) => {
        checkGlobals(directory.tools.filter(visible));
        checkRules(
          state,
          policies,
          specs.map(({ name }) => (options.namespace ? `${options.namespace}.${name}` : name)),
        );
      });
    },
    removeTools(names) {
      checkOptions({ tools: names }, "open");
      state.remove(names);
    },
    add: (source) => configured.add(source),
    expect(search) {
      configured.search = search;
    },
    async close() {
      if (!whole) return;
      configured.listeners.clear();
      await Promise.all(configured.sources.map((source) => source.close()));
    },
  };
}
