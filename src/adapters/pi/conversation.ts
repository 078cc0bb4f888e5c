import { randomUUID } from "node:crypto";
import type { Cell } from "../../core/cell.ts";
import { codeOf } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import type { Runtime } from "../../runtime/public.ts";
import type { RunOptions, Session } from "../../session/public.ts";
import { runToolCall } from "../tool-call.ts";
import type { Context } from "./api.ts";

export const TOOL_NAME = "execute";

const LANGUAGES = ["python", "typescript"] as const;
export type PiLanguage = (typeof LANGUAGES)[number];

/** What pi's conversation keeps of each cell. */
export interface Mark {
  cellhost: 1;
  language: PiLanguage;
  /** The session's name, unless it ended with the conversation. */
  session?: string;
  cell: string;
}

/** Holds the `cell` of the session's last mark. As a variable, it is saved, copied and lost with the others. */
const LAST_CELL = "__pi_cell__";

const GONE =
  "The variables of this conversation's earlier cells could not be carried over. Define again what you need.";
const DIVERGED =
  "The variables are not as the last cell that you can see left them: they do not go back when a conversation is " +
  "forked or moved to another point. Check or define again any that you rely on. SHOW_VARS() lists them.";

/** The sessions of one pi conversation, one for each language. */
export class Conversation {
  readonly #sessions = new Map<PiLanguage, Session>();
  /** The sessions that have been compared with the current branch. */
  readonly #compared = new Set<Session>();

  async open(runtime: Runtime, language: PiLanguage, context: Context): Promise<Session> {
    const session = this.#sessions.get(language) ?? (await continued(runtime, language, context));
    this.#sessions.set(language, session);
    return session;
  }

  /** Runs a cell. Its first notices say how the variables differ from what the model has seen. */
  async run(
    session: Session,
    { id: callId, code }: { id: string; code: string },
    options: RunOptions,
    context: Context,
  ): Promise<{ cell: Cell; mark: Mark }> {
    const language = session.language as PiLanguage;
    const notices: string[] = [];
    let id = this.#compared.has(session) ? undefined : await session.get(LAST_CELL);
    // Setting the mark would give up a cell that was cut off. If that is resumed, it keeps the mark of its first attempt.
    const isCutOff = session.unfinished !== undefined;
    if (!isCutOff) {
      if (!this.#compared.has(session) && id !== lastMark(language, context)?.cell)
        notices.push(id === undefined ? GONE : DIVERGED);
      id = randomUUID();
      await session.set(LAST_CELL, id);
    }
    const earlier = context.sessionManager.getBranch().filter(({ message }) => message?.toolCallId === callId).length;
    const cell = await runToolCall(session, { id: callId, earlier, code }, options);
    this.#compared.add(session);
    const mark: Mark = { cellhost: 1, language, session: session.name, cell: String(id) };
    return { cell: { ...cell, notices: [...notices, ...cell.notices] }, mark };
  }

  /** The user has gone to another point of the conversation's tree. */
  moved(): void {
    this.#compared.clear();
  }
}

/** The languages whose last cell ran in the conversation that this one was forked from. */
export function inheritedLanguages(context: Context): PiLanguage[] {
  return LANGUAGES.filter((language) => originOf(language, context) !== undefined);
}

async function continued(runtime: Runtime, language: PiLanguage, context: Context): Promise<Session> {
  const name = nameOf(language, context);
  const origin = originOf(language, context);
  try {
    if (origin !== undefined) {
      const original = await runtime.open({ language, name: origin });
      return await original.fork({ name }).finally(() => original.close());
    }
  } catch (error) {
    // The copy was made at an earlier start, or another pi has the original open. `run` tells of what is missing.
    if (codeOf(error) !== "session_exists" && codeOf(error) !== "session_locked") throw error;
  }
  return runtime.open({ language, name });
}

function nameOf(language: PiLanguage, { sessionManager }: Context): string | undefined {
  return sessionManager.getSessionFile() && `pi-${sessionManager.getSessionId()}-${language}`;
}

function originOf(language: PiLanguage, context: Context): string | undefined {
  const name = lastMark(language, context)?.session;
  return name === nameOf(language, context) ? undefined : name;
}

function lastMark(language: PiLanguage, { sessionManager }: Context): Mark | undefined {
  const results = sessionManager.getBranch().filter(({ message }) => message?.toolName === TOOL_NAME);
  const isMark = (details: unknown): details is Mark =>
    isObject(details) && details.cellhost === 1 && details.language === language;
  return results.map(({ message }) => message?.details).findLast(isMark);
}
