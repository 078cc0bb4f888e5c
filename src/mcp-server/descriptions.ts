import { setTimeout as delay } from "node:timers/promises";
import type { Language } from "../core/cell.ts";
import type { RuntimeOptions } from "../core/options.ts";
import { listWithin } from "../core/text.ts";
import type { Runtime } from "../runtime/public.ts";

/** How long after the start a slow server may hold up the list of tools. Some clients allow ten seconds in all. */
const PATIENCE_MS = 3000;

/** What a model reads before its first cell. */
export interface Descriptions {
  /** For the handshake. It waits for nothing. */
  overview: string;
  /** With the Python guide, which has the tools of the servers that are up. It stays the same until `onChange`. */
  execute(): Promise<string>;
  guide(language?: Language): Promise<string>;
  /** A sentence that names them, if there are any. */
  savedSessions(): Promise<string | false>;
  /** Tells when a description that was given out has become stale. */
  onChange(listener: () => unknown): void;
  /** Says once which servers have come up since a description lacked them. Some clients never fetch it again. */
  takeNotices(): string[];
}

/** `shared` says that several clients may use this server, and so its default sessions. */
export function describe(runtime: Runtime, { commands = {}, sandbox }: RuntimeOptions, shared: boolean): Descriptions {
  const { workspace, limits } = runtime.info;
  const names = [...runtime.servers().map(({ name }) => name), ...Object.keys(commands)];
  const reach = names.length > 0 ? ` Cells call the user's tools as functions: ${listWithin(names, 300)}.` : "";
  const where = `in ${sandbox === false ? "" : "a sandbox in "}${workspace}`;

  // Claude Code keeps the first 4,096 characters of a description, so all that matters comes before the guide.
  const opening = [
    `Runs a cell of Python (the default), JavaScript or TypeScript ${where}.${reach} Variables last between calls.`,
    "Do several steps in one cell, and print only what you need. Plots come back as images.",
    shared && "The default sessions are shared by all clients of this server: name a session to have your own.",
    "A cell that is slow or needs the user's approval gives a handle for wait or stop: never run its code again.",
    limits.timeoutMs > 0 && `A cell may run for ${limits.timeoutMs / 1000} s unless you give timeoutSeconds.`,
    'In a cell, search_tools("what you want done") finds tools and describe_tool("server.name") gives a signature.',
    "Call the guide tool before you write JavaScript or TypeScript, or if the guide for Python is missing or cut below.",
  ]
    .filter(Boolean)
    .join(" ");

  // Without Python there is no guide for it, and the guide tool says why.
  const guideNow = () => runtime.instructions("python", { wait: false }).catch(() => undefined);
  void guideNow(); // The first one starts a guest, which need not wait for the servers.
  const savedSessions = async () => {
    const saved = (await runtime.sessions().catch(() => [])).sort((a, b) => (b.savedAt ?? 0) - (a.savedAt ?? 0));
    const names = saved.map(({ name, language }) => `${JSON.stringify(name)} (${language})`);
    return names.length > 0 && `Saved sessions in this workspace, the latest first: ${listWithin(names, 400)}.`;
  };
  /** As they were at the start, so that the description stays the same. */
  const savedAtFirst = savedSessions();
  const serversUp = Promise.race([runtime.ready(), delay(PATIENCE_MS, undefined, { ref: false })]);
  let given: Promise<string | undefined> | undefined;
  const awaited = new Set<string>();
  const listeners: (() => unknown)[] = [];
  runtime.onToolsChanged(() => {
    if (!given) return;
    given = undefined;
    return Promise.allSettled(listeners.map(async (listener) => listener()));
  });

  return {
    overview:
      `cellhost runs Python, JavaScript and TypeScript in sessions that keep their variables.${reach} ` +
      "Use execute to compute, analyse data, plot, or chain tool calls without their results filling your context. " +
      "In a cell, search_tools(query) finds tools and describe_tool(name) gives a signature. The guide tool says the rest.",
    async execute() {
      await serversUp;
      given ??= guideNow();
      for (const { name, state } of runtime.servers()) if (state === "starting") awaited.add(name);
      return [opening, await savedAtFirst, await given].filter(Boolean).join("\n\n");
    },
    async guide(language) {
      const guide = await runtime.instructions(language);
      const errors = runtime.servers().flatMap(({ error }) => error ?? []);
      const lacking = errors.length > 0 && `## Not available now\n${errors.join("\n")}`;
      return [guide, await savedSessions(), lacking].filter(Boolean).join("\n\n");
    },
    savedSessions,
    onChange: (listener) => void listeners.push(listener),
    takeNotices() {
      if (awaited.size === 0) return [];
      const late = runtime
        .servers()
        .flatMap(({ name, state }) => (state === "ready" && awaited.delete(name) ? name : []));
      return late.length > 0
        ? [`These servers are up now: ${listWithin(late, 300)}. The guide tool lists their tools.`]
        : [];
    },
  };
}
