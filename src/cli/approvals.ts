import { openSync } from "node:fs";
import { createInterface } from "node:readline/promises";
import { setTimeout as delay, setImmediate } from "node:timers/promises";
import { ReadStream } from "node:tty";
import { type Command, Option } from "commander";
import { CellhostError } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import { APPROVAL_SCOPES, formatGate, visible } from "../core/gate-text.ts";
import { isObject } from "../core/json.ts";
import type { Approval, RuntimeOptions } from "../core/options.ts";
import type { ApprovalScope, Gate } from "../core/tool.ts";
import { withTerminal } from "./terminal.ts";

export interface ApprovalFlags {
  events?: "json";
  approvals?: "prompt" | "stdin" | "wait" | "deny";
}

type Approve = (gate: Gate, context: { signal: AbortSignal }) => Promise<Approval>;

export function addApprovalFlags(command: Command): Command {
  const approvals = "who answers gates (default: as configured, else prompt in a terminal, else deny)";
  return command
    .addOption(new Option("--approvals <how>", approvals).choices(["prompt", "stdin", "wait", "deny"]))
    .addOption(new Option("--events <format>", "write every event to stderr, one a line").choices(["json"]));
}

/** The options with `approve` and `onEvent` as the flags ask. A command that is not `resumable` waits, and never suspends. */
export function withApprovals(
  options: RuntimeOptions,
  { approvals, events }: ApprovalFlags,
  resumable = false,
): RuntimeOptions {
  if (approvals === "stdin") {
    if (events) return { ...options, ...overPipes() };
    throw new CellhostError("invalid_option", "--approvals stdin needs --events json, which announces the gates.");
  }
  const prompt = () => promptingWith(askTerminal);
  const chosen = { prompt, wait: () => "wait" as const, deny: () => undefined };
  const configured = options.approve === "suspend" && !resumable ? "wait" : options.approve;
  const approve = approvals ? chosen[approvals]() : (configured ?? (process.stderr.isTTY ? prompt() : undefined));
  return { ...options, approve, onEvent: events ? emit : approve === "wait" ? announce : undefined };
}

/** Shows gates one at a time. `ask` puts a question to the person, and rejects if they cannot answer. */
export function promptingWith(ask: (question: string, signal: AbortSignal) => Promise<string>): Approve {
  let turn: Promise<unknown> = Promise.resolve();
  return (gate, { signal }) => {
    const prompt = async () => {
      signal.throwIfAborted();
      const tool = visible(gate.tool);
      const wider = gate.single ? "" : ` c allows every call of ${tool} in this cell, and s in this session.`;
      const choices = `y allows this call.${wider}`;
      process.stderr.write(`\n${formatGate(gate)}\n${choices}\n`);
      return approvalOf((await ask(`Allow ${tool}? [y/N] `, signal)).trim().toLowerCase());
    };
    const answer = turn.then(() => withTerminal(prompt));
    // The answer may close the gates that wait their turn, which are then not shown.
    turn = answer.catch(() => {}).then(() => setImmediate());
    return answer;
  };
}

function approvalOf(typed: string): Approval {
  const allow = APPROVAL_SCOPES.find((scope) => typed === scope || typed === scope[0]);
  return allow ? { allow } : typed === "y" || typed === "yes";
}

const TYPE_AHEAD_MS = 100;

/** Reads the terminal itself, since stdin may be carrying the code. */
async function askTerminal(question: string, signal: AbortSignal): Promise<string> {
  const input = new ReadStream(openSync("/dev/tty", "r"));
  input.on("error", () => {}); // A terminal that has hung up fails the question below.
  try {
    // What was typed before the gate was shown is not an answer to it.
    input.setRawMode(true).resume();
    await delay(TYPE_AHEAD_MS, undefined, { signal });
    input.setRawMode(false);
    const lines = createInterface({ input, output: process.stderr, terminal: false });
    return await new Promise((resolve, reject) => {
      lines.on("error", reject);
      lines.once("close", () => reject(new Error("the terminal's input ended")));
      lines.question(question, { signal }).then(resolve, reject);
    });
  } finally {
    input.setRawMode(false).destroy();
  }
}

function announce(event: RunEvent): void {
  if (event.type !== "gate.opened") return;
  const { id, tool } = event.gate;
  process.stderr.write(`${visible(tool)} is waiting. See "cellhost gates", then "cellhost approve ${id}" or deny.\n`);
}

function emit(event: object): void {
  process.stderr.write(`${JSON.stringify(event)}\n`);
}

const ANSWER_FORMAT =
  'An answer is one line of JSON: {"gate": ID, "allowed": true}. A yes may add "scope": "cell" or "session".';

/** Events go out on stderr, and answers come in on stdin. */
function overPipes(): Pick<RuntimeOptions, "approve" | "onEvent"> {
  const open = new Map<string, (answer: Approval | Promise<never>) => void>();
  const closed = new Map<string, string>();
  const hungUp = () => Promise.reject(new Error("stdin is closed"));
  let opened: RunEvent | undefined;
  let ended = false;

  const accept = (line: string): string | undefined => {
    const answer = parseAnswer(line);
    if (!answer) return ANSWER_FORMAT;
    if (closed.has(answer.gate)) return `Gate ${answer.gate} was already ${closed.get(answer.gate)}.`;
    const settle = open.get(answer.gate);
    if (!settle) return `There is no gate ${JSON.stringify(answer.gate)}.`;
    closed.set(answer.gate, answer.allowed ? "allowed" : "denied");
    open.delete(answer.gate);
    return void settle(answer.scope ? { allow: answer.scope } : answer.allowed);
  };
  const lines = createInterface({ input: process.stdin });
  lines
    .on("error", () => lines.close())
    .on("line", (line) => {
      const reason = line.trim() && accept(line.trim());
      if (reason) emit({ type: "answer.refused", line, reason });
    })
    .on("close", () => {
      ended = true;
      for (const settle of open.values()) settle(hungUp());
    });
  // The pipe keeps the command alive only while an answer is awaited. A file on stdin has neither method.
  const holdWhileAsking = () => process.stdin[open.size > 0 ? "ref" : "unref"]?.();
  holdWhileAsking();

  return {
    onEvent(event) {
      if (event.type === "gate.opened") opened = event;
      else emit(event);
      if (event.type === "gate.closed") {
        closed.set(event.gateId, event.decision);
        open.delete(event.gateId);
        holdWhileAsking();
      }
    },
    approve(gate) {
      // The record's copy of a gate has tokens for personal data, and whoever answers must see the real values.
      emit({ ...opened, gate });
      if (ended) return hungUp();
      return new Promise((resolve) => {
        open.set(gate.id, resolve);
        holdWhileAsking();
      });
    },
  };
}

function parseAnswer(line: string): { gate: string; allowed: boolean; scope?: ApprovalScope } | undefined {
  try {
    const answer: unknown = JSON.parse(line);
    if (!isObject(answer)) return undefined;
    const { gate, allowed } = answer;
    const scope = APPROVAL_SCOPES.find((scope) => allowed && scope === answer.scope);
    const valid = typeof gate === "string" && typeof allowed === "boolean" && scope === (answer.scope ?? undefined);
    return valid ? { gate, allowed, scope } : undefined;
  } catch {
    return undefined;
  }
}
