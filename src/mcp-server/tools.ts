import type { McpServer, ServerContext } from "@modelcontextprotocol/server";
import { z } from "zod";
import { type Cell, LANGUAGES, type Language } from "../core/cell.ts";
import type { Handed } from "./cells.ts";
import type { Descriptions } from "./descriptions.ts";
import type { FileResources } from "./files.ts";
import { type Follower, follow, type Shared } from "./follow.ts";
import type { News } from "./news.ts";
import { cellReply, textReply } from "./replies.ts";
import { type Address, titleOf } from "./session-address.ts";

/** The client that a request is from. */
export interface Caller {
  name: string;
  asks: Follower["asks"];
  /** Whether its revision of the protocol has resource links. */
  takesLinks: boolean;
}

export type Parts = Shared & { files: FileResources; news: News; descriptions: Descriptions; maxTimeoutMs: number };
export type Where = { language?: Language; session?: string };
export type CallerOf = (context: ServerContext) => Caller;

/** Without it Claude Code shows the model only a tool's name, until the model has searched for the tool. */
const ALWAYS_LOAD = { "anthropic/alwaysLoad": true };

const language = z.enum(LANGUAGES).optional();
export const WHERE = { language, session: z.string().optional().describe("As given to execute.") };
const BY_HANDLE = z.strictObject({ handle: z.string().describe("From the reply that said the cell is unfinished.") });

export function addTools(server: McpServer, parts: Parts, callerOf: CallerOf): void {
  addCellTools(server, parts, callerOf);
  server.registerTool(
    "guide",
    {
      title: "How to write cells",
      description:
        "Explains how to write cells in a language, and lists the tools, functions and skills they can call.",
      inputSchema: z.strictObject({ language: language.describe("Default: python.") }),
      annotations: { readOnlyHint: true, openWorldHint: false },
    },
    async ({ language }) => textReply(await parts.descriptions.guide(language)),
  );
  addReset(server, parts, callerOf);
}

function addCellTools(server: McpServer, parts: Parts, callerOf: CallerOf): void {
  const { cells, elicitation, files, news, descriptions, info, maxTimeoutMs } = parts;
  const maxSeconds = maxTimeoutMs / 1000;
  const tooLong = `The most is ${maxSeconds}. Split the work, or ask the user to raise limits.timeoutMs in the config.`;
  const seconds = maxSeconds ? z.number().positive().max(maxSeconds, tooLong) : z.number().positive();

  /** A request that comes again with answers goes back to its cell, whatever its arguments say. */
  async function attend(context: ServerContext, cellOf: () => Handed) {
    const round = elicitation.collect(context);
    const cell = round ? cells.find(round.handle) : cellOf();
    const reply = await follow(cell, { context, asks: callerOf(context).asks, rounds: round?.count ?? 0 }, parts);
    if (reply === cell.reply && !round && !cell.announced) cells.forget(cell);
    return reply;
  }

  /** A cell's result is made when it ends, and the user may have undone the cell since. */
  async function withNews<Reply extends object>(reply: Reply): Promise<Reply> {
    if (!("content" in reply && Array.isArray(reply.content))) return reply;
    const later = (await news.take()).map((notice) => ({ type: "text", text: `[notice] ${notice}` }));
    return { ...reply, content: [...reply.content, ...later] };
  }

  server.registerTool(
    "execute",
    {
      title: "Run code",
      inputSchema: z.strictObject({
        code: z.string().describe("The cell's source. The value of its last expression is shown."),
        language: language.describe("Default: the named session's own, else python."),
        session: z
          .string()
          .optional()
          .describe(
            "A name, to keep the variables on disk for later conversations. Default: one session per language.",
          ),
        timeoutSeconds: seconds.optional().describe("How long this cell may run."),
      }),
      _meta: ALWAYS_LOAD,
    },
    ({ code, timeoutSeconds, ...where }, context) => {
      const caller = callerOf(context);
      const timeoutMs = timeoutSeconds && Math.ceil(timeoutSeconds * 1000);
      const couldAskMore = (timeoutMs ?? info.limits.timeoutMs) < maxTimeoutMs;
      async function toReply(cell: Cell) {
        const hint = cell.status === "timeout" && couldAskMore ? [`timeoutSeconds allows up to ${maxSeconds} s.`] : [];
        const links = files.link(cell.files);
        const notices = [...(await news.take()), ...cell.notices, ...hint, ...descriptions.takeNotices()];
        return cellReply({ ...cell, notices }, caller.takesLinks ? links : []);
      }
      return attend(context, () => cells.start(addressOf(where, caller), code, timeoutMs, toReply));
    },
  );
  server.registerTool(
    "wait",
    {
      title: "Wait for a cell",
      description: "Waits for an unfinished cell and gives its result, or its latest output if it needs more time.",
      inputSchema: BY_HANDLE,
      annotations: { readOnlyHint: true },
      _meta: ALWAYS_LOAD,
    },
    async ({ handle }, context) => withNews(await attend(context, () => cells.find(handle))),
  );
  server.registerTool(
    "stop",
    {
      title: "Stop a cell",
      description: "Interrupts an unfinished cell. The reply has its output and says if any variables were lost.",
      inputSchema: BY_HANDLE,
      annotations: { destructiveHint: false, idempotentHint: true, openWorldHint: false },
    },
    async ({ handle }) => {
      const cell = cells.find(handle);
      cell.stop.abort();
      return withNews({ ...(await cell.done), isError: false });
    },
  );
}

function addReset(server: McpServer, { cells, news }: Parts, callerOf: CallerOf): void {
  server.registerTool(
    "reset",
    {
      title: "Reset a session",
      description: "Removes all of a session's variables and its undo history. Files stay as they are.",
      inputSchema: z.strictObject(WHERE),
      annotations: { idempotentHint: true, openWorldHint: false },
    },
    async (where, context) => {
      const address = addressOf(where, callerOf(context));
      const notices = await cells.whenIdle(address, async (session) => {
        const taken = await news.take(session); // A reset removes them too.
        await session.reset();
        return taken.map((notice) => `[notice] Before that: ${notice}`);
      });
      return textReply([`Removed all variables of ${titleOf(address)}.`, ...notices].join("\n"));
    },
  );
}

export function addressOf({ language, session }: Where, caller: Caller): Address {
  return { language, name: session || undefined, client: caller.name };
}
