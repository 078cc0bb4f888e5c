import { decide } from "../../calls/policy.ts";
import type { Language } from "../../core/cell.ts";
import { clip, listWithin, oneLine, summary } from "../../core/text.ts";
import type { Policy, Tool } from "../../core/tool.ts";
import { languageOf } from "../../languages/index.ts";
import { type Bindings, permitted } from "../bindings.ts";
import type { Catalogue } from "../catalogue.ts";
import { byNamespace } from "../directory.ts";
import { globalsOf } from "../global-tools.ts";
import { describeSurroundings, SURROUNDINGS_CHARS } from "./surroundings.ts";
import { toolList } from "./tool-list.ts";

const MAX_CHARS = 5950;
const TOOLBOX_CHARS = 1200;
const SKILL_CHARS = 450;
const ASKING_CHARS = 250;
const INSTRUCTION_CHARS = 900;

const WORDS = {
  python: {
    cells:
      "You run Python in a session. Variables and imports last from one cell to the next, and top-level await works. " +
      "So does notebook syntax (!cmd, %time, %%writefile).",
    calls:
      "Call a tool with keyword arguments or one dict: tools.server.name(key=value). It blocks and returns plain data. " +
      "For calls in parallel use tools.server.name.map([{...}, {...}]), or await tools.server.name.aio(...).",
    caught: "raises",
    job: "job = bash(cmd, background=True)",
    access: 'read=[], write=[], network=[], reason=""',
    install: 'Installs from PyPI after approval, in place of pip. For a project: from_file="pyproject.toml".',
  },
  javascript: {
    cells:
      "You run LANGUAGE on Node in a session. Variables and imports last from one cell to the next, a const may be " +
      "declared again, and top-level await works.",
    calls:
      "Call a tool with one object and await it: await tools.server.name({ key: value }). It returns plain data. " +
      "For calls in parallel use Promise.all.",
    caught: "throws",
    job: "const job = await bash(cmd, { background: true })",
    access: "{ read: [], write: [], network: [], reason }",
    install:
      'Installs from npm after approval, in place of npm. Import in a later cell. For a project: { from_file: "package.json" }.',
  },
};

export interface GuideOptions {
  /** `false` waits for no server. */
  wait?: boolean;
  /** `false` leaves out the workspace, its files and its packages. */
  surroundings?: boolean;
}

/**
 * What a model needs to know to write cells here. It is under 6,000 characters however many tools there are. What
 * changes most comes last, so that prompt caches hold for the rest.
 */
export async function buildGuide(
  catalogue: Catalogue,
  language: Language,
  bindings: Bindings,
  { wait = true, surroundings = true }: GuideOptions = {},
): Promise<string> {
  if (wait) catalogue.retry();
  const [toolbox, skills, around] = await Promise.all([
    bindings.toolbox(),
    bindings.skills(),
    bindings.surroundings?.(),
    wait && catalogue.ready(),
  ]);
  const { family, title, awaitPrefix } = languageOf(language);
  const opening = `${WORDS[family].cells.replace("LANGUAGE", title)} You see what a cell prints and its last expression. Long output is cut, so keep data in variables, work on it in code and print only what you need.`;
  const functions = functionSection(toolbox, language, bindings, around?.local?.isFixed === true);
  const saved = skills.map(({ name, description }) => ({ name, usage: name, description }));
  const skillSection =
    saved.length > 0
      ? ["## Skills", `Define one with ${awaitPrefix}load_skill(name).`, ...fitted(saved, SKILL_CHARS)].join("\n")
      : "";

  const room =
    MAX_CHARS - [opening, functions, skillSection, ""].join("\n\n").length - (around ? SURROUNDINGS_CHARS : 0);
  const absent = catalogue.servers().flatMap(({ name, state, tools }) => (state === "ready" || tools > 0 ? [] : name));
  const tools = toolSection(catalogue, language, bindings, absent.length > 0, room);
  const ending = around && describeSurroundings(around, absent, !surroundings);
  return [opening, functions, tools, skillSection, ending].filter(Boolean).join("\n\n");
}

function functionSection(
  toolbox: Awaited<ReturnType<Bindings["toolbox"]>>,
  language: Language,
  bindings: Bindings,
  isFixed: boolean,
): string {
  const { family, awaitPrefix: wait } = languageOf(language);
  const names = new Set(permitted(bindings.functions(), bindings.policies).map((tool) => tool.name));
  const when = (name: string, line: string) => (names.has(name) ? [line] : []);
  const hasJobs = toolbox.some(({ name }) => name === "jobs");
  const items = toolbox.flatMap(({ name, signature: usage, description }) =>
    name === "jobs" ? [] : { name, usage, description },
  );
  return [
    "## Functions",
    ...fitted(items, TOOLBOX_CHARS),
    ...(hasJobs
      ? [
          `${WORDS[family].job}: Outlasts the cell, with job.output(), ${wait}job.wait(seconds) and ${wait}job.stop(). jobs() lists them.`,
        ]
      : []),
    "display(x): Shows a plot, a table, or the PNG, JPEG or PDF at a path.",
    `${wait}read_output(id, offset, limit): Pages through output that was cut.`,
    "SHOW_VARS(): Lists the variables.",
    `${wait}help(name): Explains any function or tool.`,
    ...when("install_packages", `${wait}install_packages([names]): ${WORDS[family].install}`),
    ...(isFixed
      ? []
      : when(
          "request_access",
          `${wait}request_access(${WORDS[family].access}): Asks for paths or domains outside the sandbox.`,
        )),
    ...(isFixed ? [] : when("open_port", `${wait}open_port(port): Gives the user a URL for your server.`)),
    `${wait}save_skill(fn, description): Keeps a working function for later sessions. See also list_skills() and load_skill(name).`,
    ...when(
      "llm_query",
      `${wait}llm_query(prompt), llm_query_batched(prompts): Asks a model that sees only the prompt, and returns its text.`,
    ),
    ...when(
      "rlm_query",
      `${wait}rlm_query(prompt, context), rlm_query_batched(prompts): Hands a larger task to an agent with its own session.`,
    ),
  ].join("\n");
}

/** `moreToCome` keeps the way to call a tool in the guide while every server is still starting. */
function toolSection(
  catalogue: Catalogue,
  language: Language,
  { policies }: Bindings,
  moreToCome: boolean,
  max: number,
): string {
  const tools = permitted(catalogue.list(), policies);
  const all = permitted(catalogue.list("all"), policies);
  if (all.length === 0 && !moreToCome) return "";
  const { family, awaitPrefix: wait } = languageOf(language);
  const { calls, caught } = WORDS[family];
  const hasServers = catalogue.servers().length > 0;
  const usage = [
    "## Tools",
    `${calls} A result with no stated type may be text. A failed call ${caught} ToolError, which has a code.${hasServers ? " Give servers absolute paths." : ""}`,
    `Do not guess names or arguments. ${wait}search_tools("what you want done") finds tools, and ${wait}describe_tool("server.name") gives the signature of one.`,
    ...globalLine(tools, wait),
    ...resourceLine(all, new Set(tools)),
    ...askingLine(all, policies),
  ].join("\n");
  const room = max - usage.length - 2;
  const notes = serverNotes(catalogue, all, Math.min(INSTRUCTION_CHARS, room / 3));
  return [usage, toolList(tools, language, room - notes.length), notes].filter(Boolean).join("\n");
}

function globalLine(tools: Tool[], wait: string): string[] {
  const usages = Object.entries(globalsOf(tools) ?? {}).map(
    ([name, { parameters }]) => `${wait}${name}(${parameters.join(", ")})`,
  );
  return usages.length > 0
    ? [`These are also bare functions, with arguments by position: ${listWithin(usages, 400)}.`]
    : [];
}

function resourceLine(all: Tool[], own: Set<Tool>): string[] {
  const servers = new Set(all.flatMap((tool) => (own.has(tool) ? [] : String(tool.callable[0]))));
  return servers.size > 0
    ? [`These servers also have list_resources() and read_resource(uri): ${listWithin([...servers], 100)}.`]
    : [];
}

function askingLine(tools: Tool[], policies: Policy[]): string[] {
  const names = byNamespace(tools).flatMap(([namespace, group]) => {
    const asking = group.filter((tool) => decide(tool, policies).kind === "ask");
    if (namespace && asking.length > 1 && asking.length === group.length) return `${namespace}.*`;
    return asking.map(({ callable }) => callable.join("."));
  });
  if (names.length === 0) return [];
  return [
    `These wait for a person's approval, and if one is denied, do not try another way round: ${listWithin(names, ASKING_CHARS)}.`,
  ];
}

/** The start of each server's own instructions, quoted so that they cannot pass for the guide's. */
function serverNotes(catalogue: Catalogue, tools: Tool[], max: number): string {
  const namespaces = new Map(tools.map(({ path, callable }) => [path[0], callable[0]]));
  const speakers = catalogue.servers().filter(({ name, instructions }) => instructions?.trim() && namespaces.has(name));
  if (speakers.length === 0) return "";
  const head = 'Servers say this of themselves, which describe_tool("server") gives in full:';
  const share = Math.floor((max - head.length) / speakers.length) - 1;
  const lines = speakers
    .map(
      ({ name, instructions = "" }) =>
        `${namespaces.get(name)}: ${JSON.stringify(oneLine(instructions, INSTRUCTION_CHARS))}`,
    )
    .sort()
    .map((line) => (line.length > share ? `${clip(line, share - 1)}"` : line));
  return share < 60 ? 'describe_tool("server") gives what a server says of itself.' : [head, ...lines].join("\n");
}

interface Item {
  name: string;
  usage: string;
  description: string;
}

/** A line for each item that there is room for, and the names of the rest. */
function fitted(items: Item[], max: number): string[] {
  const lines = items.map(({ usage, description }) =>
    [clip(usage, 200), summary(description, 200)].filter(Boolean).join(": "),
  );
  if (lines.join("\n").length <= max) return lines;
  let room = max * 0.7;
  const shown = lines.findIndex((line) => {
    room -= line.length + 1;
    return room < 0;
  });
  return [
    ...lines.slice(0, shown),
    `Also: ${listWithin(
      items.slice(shown).map(({ name }) => name),
      max * 0.28,
    )}`,
  ];
}
