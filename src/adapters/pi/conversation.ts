import type { Cell } from "../../core/cell.ts";
import { codeOf } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import type { HistoryEntry } from "../../core/undo.ts";
import type { Runtime } from "../../runtime/public.ts";
import type { RunOptions, Session } from "../../session/public.ts";
import { runToolCall } from "../tool-call.ts";
import type { Context, Entry } from "./api.ts";

export const TOOL_NAME = "execute";

const LANGUAGES = ["python", "typescript"] as const;
export type PiLanguage = (typeof LANGUAGES)[number];

/** What pi's conversation keeps of each cell. */
export interface Mark {
  cellhost: 1;
  language: PiLanguage;
  /** The session's name, unless it ended with the conversation. */
  session?: string;
  /** Its id in that session's history. */
  id?: number;
}

/** Marks the variables with which a forked conversation began, if they were those of its last cell. */
const FORK = "fork";

const GONE =
  "The variables of this conversation's earlier cells could not be carried over. Define again what you need.";
const DIVERGED =
  "The variables may not be as the last cell that you can see left them: they could not follow the conversation to " +
  "this point. Check or define again any that you rely on. SHOW_VARS() lists them.";
const FOLLOWED =
  "The conversation went to another point, and the variables followed. The files did not: they still have what " +
  "cells that you cannot see did to them.";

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
    // An undo would give up a cell that was cut off.
    const notices = this.#compared.has(session) || session.unfinished ? [] : await follow(session, context);
    const earlier = context.sessionManager.getBranch().filter(({ message }) => message?.toolCallId === callId).length;
    const cell = await runToolCall(session, { id: callId, earlier, code }, options);
    this.#compared.add(session);
    const id = cell.id ?? lastMark(language, context)?.id;
    const mark: Mark = { cellhost: 1, language, session: session.name, id };
    return { cell: { ...cell, notices: [...notices, ...cell.notices] }, mark };
  }

  /** The user has gone to another point of the conversation's tree. The variables follow at the next cell. */
  moved(context: Context): void {
    this.#compared.clear();
    for (const language of LANGUAGES) {
      const [mark, latest] = [
        lastMark(language, context),
        marksOf(language, context.sessionManager.getEntries()).at(-1),
      ];
      if (
        !latest ||
        (mark?.id === latest.id && mark?.session === latest.session) ||
        latest.session !== nameOf(language, context)
      )
        continue;
      const session = latest.session ?? this.#sessions.get(language)?.runId;
      const to = mark?.session === latest.session ? mark?.id : mark && FORK;
      context.ui.notify(
        `cellhost: The variables go along. To take the files too: cellhost undo ${session} --to ${to ?? 0}`,
        "info",
      );
    }
  }
}

/** Takes the variables to the branch's last cell, if another has run since. Gives the notices for the model. */
async function follow(session: Session, context: Context): Promise<string[]> {
  const language = session.language as PiLanguage;
  const [mark, all] = [lastMark(language, context), marksOf(language, context.sessionManager.getEntries())];
  const latest = all.at(-1);
  if (!latest) return [];
  const entries = await session.history().catch(() => []);
  if (mark && entries.every(({ kind }) => kind === "outside") && (await session.names()).length === 0) return [GONE];
  const isSame = (other?: Mark) => JSON.stringify(mark) === JSON.stringify(other);
  if (mark && mark.session !== session.name) {
    const isStart = isSame(all.findLast((each) => each.session !== session.name));
    return (isStart && (await goTo(session, FORK))) || [DIVERGED];
  }
  return isSame(latest) ? [] : ((await goTo(session, mark ? mark.id : 0)) ?? [DIVERGED]);
}

/** Gives the notices, or nothing if the variables of that point are not held. 0 is the start. */
async function goTo(session: Session, to: number | string | undefined): Promise<string[] | undefined> {
  if (to === undefined) return undefined;
  try {
    const isThere = ({ id, parent, marks, variables }: HistoryEntry) =>
      ((id === to || marks.includes(String(to))) && variables?.after === "kept") ||
      (parent === to && to === 0 && variables?.before === "kept");
    if ((await session.history()).some(isThere)) return [];
    const { state, notices } = await session.undo({ to, only: "variables", by: "model" });
    return [FOLLOWED, ...(state === "rolledBack" ? [] : notices.slice(1))];
  } catch (error) {
    if (codeOf(error) !== "cannot_undo") throw error;
    return undefined;
  }
}

/** The original goes back to the fork's last cell for as long as it is copied. */
async function forkAt(original: Session, id: number | undefined, name: string | undefined): Promise<Session> {
  const entries = await original.history().catch(() => []);
  const isLatest = id !== undefined && entries.findLast(({ kind }) => kind === "cell")?.id === id;
  const notices = original.unfinished ? undefined : isLatest ? [] : await goTo(original, id);
  const copy = await original.fork({ name }).finally(() => notices?.length && original.redo({ by: "model" }));
  if (notices) await copy.mark(FORK);
  return copy;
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
      return await forkAt(original, lastMark(language, context)?.id, name).finally(() => original.close());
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
  return marksOf(language, sessionManager.getBranch()).at(-1);
}

function marksOf(language: PiLanguage, entries: Entry[]): Mark[] {
  const isMark = (details: unknown): details is Mark =>
    isObject(details) && details.cellhost === 1 && details.language === language;
  return entries.flatMap(({ message }) => (message?.toolName === TOOL_NAME ? [message.details] : [])).filter(isMark);
}
