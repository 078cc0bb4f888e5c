import type { Cell, Language } from "../core/cell.ts";
import type { Json, JsonObject } from "../core/json.ts";
import { clipBytes } from "../core/text.ts";
import type { Failed } from "../core/tool.ts";
import type { Message, ModelReply } from "../models/model.ts";
import { accept, act } from "./act.ts";
import { closingPrompt } from "./prompt.ts";
import type { AgentStep, AskResult } from "./public.ts";
import { parseReply } from "./reply.ts";
import { Transcript } from "./transcript.ts";

export type Conclusion = Pick<AskResult, "answer" | "ending" | "bestEffort" | "reason">;

/** All that the loop knows of the model and the session. */
export interface Loop {
  task: string;
  language: Language;
  schema?: JsonObject;
  maxTurns: number;
  maxOutputTokens: number;
  /** How many characters of turns fit in the model's window. */
  transcriptChars: number;
  /** How much of a turn's output the model is shown. */
  outputChars: number;
  signal: AbortSignal;
  /** `closingAfter` marks a request for a best-effort answer, with the number of turns before it. */
  reply(messages: Message[], closingAfter?: number): Promise<ModelReply | Failed>;
  run(code: string): Promise<Cell>;
  /** The lines that end each message: the variables, and what is left of the budget. */
  status(turnsLeft: number): Promise<string>;
  get(name: string): Promise<Json | undefined>;
  /** The ways in which an answer misses the schema. */
  problemsOf(answer: Json): Promise<string[]> | string[];
  emit(step: AgentStep): void;
}

const LEAST_HISTORY_CHARS = 2000;
/** The turns in which a model may combine the answers that it has paid for, once the budget has refused a call. */
const CLOSING_TURNS = 3;
const OVERFLOW = /context.{0,20}(length|window|size)|prompt is too long|input token count/i;

/** Asks the model for cells until it has an answer, or has run out of turns or budget. */
export async function runLoop(loop: Loop): Promise<Conclusion> {
  const transcript = new Transcript(loop.task);
  let room = Math.max(loop.transcriptChars, LEAST_HISTORY_CHARS);
  let lastTurn = loop.maxTurns;
  /** Set once a limit has been met. Any answer is then a best effort. */
  let closing: { ending: "budget" | "maxTurns"; reason: string; after: number } | undefined;

  async function nextReply(): Promise<ModelReply | Failed> {
    if (transcript.size > room) {
      // Well under the limit, so that the provider's cache serves the next few turns.
      transcript.compact(room / 2);
      loop.emit({ type: "compacted" });
    }
    const reply = await loop.reply(transcript.messages(), closing?.after);
    if (!("kind" in reply) || !OVERFLOW.test(reply.message) || transcript.size <= LEAST_HISTORY_CHARS) return reply;
    room = transcript.size - 1; // The window is smaller than was assumed.
    return nextReply();
  }

  for (let turn = 1; ; turn++) {
    const reply = await nextReply();
    loop.signal.throwIfAborted();
    const stopped = closing && { ending: closing.ending, reason: closing.reason };
    if ("kind" in reply)
      return stopped ?? { ending: reply.code === "budget" ? "budget" : "failed", reason: reply.message };
    if (stopped && (turn > lastTurn || parseReply(reply.text, loop.language).cells.length === 0)) {
      return { ...stopped, ...(await bestEffort(loop, reply)) };
    }
    loop.emit({ type: "turn", turn, text: reply.text });

    const acted = await act(loop, reply);
    if ("answer" in acted) return stopped ? { ...stopped, ...acted, bestEffort: true } : { ending: "final", ...acted };
    if (acted.refused && stopped) return stopped;
    if (acted.refused) {
      closing = { ending: "budget", reason: "The budget ran out.", after: turn };
      lastTurn = Math.min(lastTurn, turn + CLOSING_TURNS);
    } else if (turn === lastTurn) {
      closing ??= { ending: "maxTurns", reason: `The limit of ${loop.maxTurns} turns was reached.`, after: turn };
    }
    const parts = [clipBytes(acted.feedback, Math.min(loop.outputChars, room / 2)), await loop.status(lastTurn - turn)];
    if (closing) parts.push(closingPrompt(closing.reason, turn < lastTurn, loop.schema));
    transcript.add(reply.text, parts.join("\n\n"));
  }
}

async function bestEffort(loop: Loop, reply: ModelReply): Promise<Pick<Conclusion, "answer" | "bestEffort">> {
  if (reply.finish !== "complete") return {};
  const { cells, prose } = parseReply(reply.text, loop.language);
  const variable = /\bFINAL_VAR\(["']?([A-Za-z_]\w*)["']?\)/.exec([prose, ...cells].join("\n"))?.[1];
  const given = variable ? await loop.get(variable) : (cells.length === 0 && prose) || undefined;
  const checked = given === undefined ? undefined : await accept(loop, given);
  return checked && "answer" in checked ? { answer: checked.answer, bestEffort: true } : {};
}
