import { LANGUAGES, type Language } from "../core/cell.ts";
import type { RunEntry, RunEvent } from "../core/events.ts";
import { isObject } from "../core/json.ts";
import { isValues } from "../core/values.ts";
import { checkVersion } from "../files/json-file.ts";
import type { BlobRef } from "./blobs.ts";
import { RECORD_VERSION } from "./layout.ts";

/** An event as its line has it: each value that `blobs` names is only a preview. `owner` is the writing process. */
export type StoredEvent = RunEvent & { blobs?: BlobRef[]; owner?: string };

/** Gives nothing for a damaged line, or one of a kind that this version does not know. */
export function parseLine(line: string, runId: string): StoredEvent | undefined {
  try {
    return parseEvent(JSON.parse(line), runId);
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

export function parseEvent(value: unknown, runId: string): StoredEvent | undefined {
  if (!isObject(value) || typeof value.type !== "string" || !Object.hasOwn(SHAPES, value.type)) return undefined;
  checkVersion(`Run ${runId}`, value.version, RECORD_VERSION);
  const sound = EVERY_LINE(value) && SHAPES[value.type as RunEntry["type"]](value);
  if (!sound) return undefined;
  const event = Object.assign(value, { runId }) as unknown as StoredEvent;
  if (event.type === "cell.finished") event.cell.files ??= []; // The first release did not record them.
  return event;
}

// A schema library would take longer to load than `cellhost runs` takes to list.
type Check = (value: unknown) => boolean;

const string: Check = (value) => typeof value === "string";
const number: Check = (value) => typeof value === "number";
const present: Check = (value) => value !== undefined;

function optional(check: Check): Check {
  return (value) => value === undefined || check(value);
}

function list(check: Check): Check {
  return (value) => Array.isArray(value) && value.every(check);
}

function object(fields: Record<string, Check>): Check {
  const checks = Object.entries(fields);
  return (value) => isObject(value) && checks.every(([name, check]) => check(value[name]));
}

const usage = optional(object({ inputTokens: number, outputTokens: number, costUsd: optional(number) }));
const returned = object({ kind: (kind) => kind === "returned", usage });
const failed = object({ kind: (kind) => kind === "failed", code: string, message: string, usage });
const files = list(object({ path: string, change: string }));
const cell = object({
  files: optional(files),
  status: string,
  stdout: string,
  stderr: string,
  repr: optional(string),
  displays: list(object({ mimeType: string, data: string })),
  error: optional(object({ name: string, message: string, traceback: string })),
  notices: list(string),
  durationMs: number,
});

const EVERY_LINE = object({ at: number, blobs: optional(list(object({ id: string, path: Array.isArray }))) });

/** The fields that readers rely on. */
const SHAPES: Record<RunEntry["type"], Check> = {
  "run.started": object({
    kind: string,
    language: (language) => LANGUAGES.includes(language as Language),
    workspace: string,
    owner: optional(string),
    name: optional(string),
    question: optional(string),
    seed: optional(number),
  }),
  "cell.started": object({ cellId: number, code: string }),
  "cell.output": object({ cellId: number, stream: string, text: string }),
  "cell.values": object({ cellId: number, values: isValues }),
  "cell.finished": object({ cellId: number, cell }),
  "variable.set": object({ name: string, value: present }),
  "session.reset": present,
  "session.undone": object({
    cellIds: list(number),
    files,
    left: list(object({ path: string })),
    notices: list(string),
  }),
  "session.restored": object({ path: string, files, left: list(object({ path: string })), notices: list(string) }),
  "session.marked": object({ name: string }),
  "command.started": object({ commandId: number, argv: list(string) }),
  "command.finished": object({
    commandId: number,
    result: object({ exitCode: number, stdout: string, stderr: string, files }),
  }),
  "call.started": object({ callId: string, tool: string, args: present }),
  "call.invoked": object({ callId: string }),
  "call.finished": object({ callId: string, outcome: (outcome) => returned(outcome) || failed(outcome) }),
  "gate.opened": object({ callId: string, gate: object({ id: string, tool: string }) }),
  "gate.closed": object({ gateId: string, decision: string }),
  "run.finished": object({ usage, totals: optional(object({ cells: number, calls: number, usage })) }),
};
