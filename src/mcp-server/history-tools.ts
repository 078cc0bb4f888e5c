import type { CallToolResult, McpServer, ServerContext } from "@modelcontextprotocol/server";
import { z } from "zod";
import { chooseSession, idOf, type Wish } from "../core/choose-session.ts";
import { CellhostError } from "../core/errors.ts";
import { entryColumns, FILE_SIGNS } from "../core/history-text.ts";
import { count } from "../core/text.ts";
import type { Restored } from "../core/undo.ts";
import type { Session } from "../session/public.ts";
import { textReply, undoReply } from "./replies.ts";
import type { Address } from "./session-address.ts";
import { addressOf, type CallerOf, type Parts, WHERE, type Where } from "./tools.ts";

const MAX_LISTED = 30;
const id = z.union([z.number().int().min(0), z.string()]).optional();
const annotations = { openWorldHint: false };

export function addHistoryTools(
  server: McpServer,
  { cells, files, news, descriptions }: Parts,
  callerOf: CallerOf,
): void {
  /** Without a session or a language, it is the one that the wish fits best. */
  async function locate(where: Where, context: ServerContext, wish: Wish): Promise<Address> {
    const address = addressOf(where, callerOf(context));
    if (address.name !== undefined || address.language) return address;
    const open = await cells.all();
    const sessions = open.map(({ session }) => session);
    const chosen = await chooseSession(sessions, wish, "Say which, with session or language.");
    return (open.find(({ session }) => session === chosen) ?? open[0])?.address ?? address;
  }

  async function change(
    where: Where,
    context: ServerContext,
    wish: Wish,
    work: (session: Session) => Promise<Restored>,
  ) {
    const address = await locate(where, context, wish);
    const done = await cells.whenIdle(address, async (session) => {
      const notices = (await news.take(session)).map((notice) => `\n[notice] ${notice}`);
      if (notices.length === 0) return work(session);
      // The same request would now take back another cell than the model has in mind.
      throw new CellhostError(
        "unavailable",
        `[not done] Ask again if you still want it after this.${notices.join("")}`,
      );
    });
    files.link(done.files);
    return undoReply(done, address, (await cells.all()).length < 2);
  }

  async function list(where: Where, context: ServerContext): Promise<string> {
    const address = addressOf(where, callerOf(context));
    const isNamed = address.name !== undefined || address.language;
    const open = isNamed ? [] : await cells.all();
    if (open.length === 0) open.push({ address, session: await cells.open(address) });
    const lists = await Promise.all(open.map(({ session }) => session.history()));
    const all = lists.flatMap((entries, at) =>
      entries.map((entry) => {
        const isOwn = typeof entry.id === "number";
        const { name, language = "python" } = open[at]?.address ?? address;
        const [shown, ...rest] = entryColumns(entry);
        const of = isOwn && open.length > 1 ? (name === undefined ? ` [${language}]` : ` [session ${name}]`) : "";
        return [`${shown}${of}`, { at: entry.at, rest: rest.filter(Boolean) }] as const;
      }),
    );
    const rows = [...new Map(all)]
      .sort(([, a], [, b]) => a.at - b.at)
      .map(([key, { rest }]) => [key, ...rest].join(" | "));
    if (rows.length === 0) {
      const saved = !isNamed && (await descriptions.savedSessions());
      const empty = "This session's history is empty. restore also has what earlier ones changed.";
      return saved ? `${empty} ${saved} Give one as session for its history.` : empty;
    }
    const cut = rows.length > MAX_LISTED ? `, without ${count(rows.length - MAX_LISTED, "earlier one")}` : "";
    return [`Oldest first${cut}. Files: ${FILE_SIGNS}.`, ...rows.slice(-MAX_LISTED)].join("\n");
  }

  async function show(entryId: number | string, where: Where, context: ServerContext): Promise<string> {
    const session = await cells.open(await locate(where, context, { kind: "entry", id: entryId }));
    const diff = await session.diff(entryId);
    const code = (await session.history()).find((entry) => entry.id === entryId)?.code;
    return [...(code ? [`[code]\n${code}`] : []), diff ? `[diff]\n${diff}` : "It changed no file."].join("\n");
  }

  async function withNews(text: string): Promise<CallToolResult> {
    const notices = await news.take(...(await cells.all()).map(({ session }) => session));
    return textReply([text, ...notices.map((notice) => `[notice] ${notice}`)].join("\n"));
  }

  server.registerTool(
    "history",
    {
      title: "List changes",
      description: "Lists recent cells, undos and outside changes to files. With id, shows one entry's diff.",
      inputSchema: z.strictObject({ ...WHERE, id }),
      annotations: { ...annotations, readOnlyHint: true },
    },
    async ({ id, ...where }, context) =>
      withNews(await (id === undefined ? list(where, context) : show(idOf(id), where, context))),
  );
  server.registerTool(
    "undo",
    {
      title: "Undo cells",
      description:
        "Takes back the latest cell's variables and files, git included. Tool calls and outside changes stand.",
      inputSchema: z.strictObject({
        ...WHERE,
        cells: z.number().int().min(1).optional().describe("How many, of one session. Default: 1."),
        to: id.describe("Go to the state after this cell of history, even an undone one."),
        only: z.enum(["files", "variables"]).optional(),
        paths: z.array(z.string()).min(1).optional().describe("Only these files or folders."),
        dryRun: z.boolean().optional(),
      }),
      annotations,
    },
    ({ language, session, to, ...options }, context) =>
      change({ language, session }, context, { kind: "undo", id: idOf(to) }, (it) =>
        it.undo({ ...options, to: idOf(to), by: "model" }),
      ),
  );
  server.registerTool(
    "redo",
    {
      title: "Redo",
      description: "Takes back the latest undo, until the next cell.",
      inputSchema: z.strictObject(WHERE),
      annotations,
    },
    (where, context) => change(where, context, { kind: "redo" }, (it) => it.redo({ by: "model" })),
  );
  server.registerTool(
    "restore",
    {
      title: "Restore a file",
      description:
        "Brings back a file or folder that a cell, an undo or an outside edit or command changed or deleted.",
      inputSchema: z.strictObject({
        ...WHERE,
        path: z.string(),
        before: id.describe("An id from history. Default: the latest change to it."),
      }),
      annotations,
    },
    ({ path, before, ...where }, context) =>
      change(where, context, { kind: "restore", path, id: idOf(before) }, (it) =>
        it.restore(path, { before: idOf(before), by: "model" }),
      ),
  );
}
