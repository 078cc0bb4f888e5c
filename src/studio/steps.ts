// A record holds every argument, result and image. The page gets previews, and asks for the one that a person opens.
import { statSync } from "node:fs";
import type { Placement } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import type { CallStarted, RunEvent } from "../core/events.ts";
import { errorLine, formatError } from "../core/format.ts";
import { isObject, type Json } from "../core/json.ts";
import { clip } from "../core/text.ts";
import type { Outcome } from "../core/tool.ts";
import { recordPath } from "../runs/layout.ts";
import type { StoredEvent } from "../runs/parse.ts";
import { readPage, whole } from "../runs/read.ts";
import { isNewStep } from "../runs/reducer.ts";
import { contextWarnings } from "./context-warnings.ts";
import { type CellResult, MAX_TEXT_CHARS, type RunItem, type RunUpdate } from "./wire.ts";

type DisplayUrl = (runId: string, ref: string, index: number) => string;

const PAGE_BYTES = 512 * 1024;
const PREVIEW_CHARS = 120;

export function readSteps(
  stateDir: string,
  runId: string,
  from: number,
  url: DisplayUrl,
): Omit<RunUpdate, "run" | "progress"> {
  const { events, offset, damaged } = readPage(stateDir, runId, from, PAGE_BYTES);
  const steps = events.flatMap((event, index) => [
    ...(isNewStep(event) ? [{ at: event.at, type: "newStep" } as const] : []),
    ...variablesOf(event),
    ...[stepOf(withText(stateDir, event), `${from}-${index}`, url) ?? []].flat(),
  ]);
  return { steps, offset, damaged, more: offset > from && statSync(recordPath(stateDir, runId)).size > offset };
}

/** The displays on a screen are asked for one by one, and mostly share a page. */
let lastPage: { key: string; events: StoredEvent[] } | undefined;

/** A ref is a page's offset and a place in the page, which stay the same as the record grows. */
export function readEvent(stateDir: string, runId: string, ref: string): StoredEvent {
  const [, from, index] = /^(\d{1,15})-(\d+)$/.exec(ref) ?? [];
  const key = `${recordPath(stateDir, runId)}:${from}`;
  if (from && (lastPage?.key !== key || !lastPage.events[Number(index)])) {
    lastPage = { key, events: readPage(stateDir, runId, Number(from), PAGE_BYTES).events };
  }
  const event = from && lastPage?.events[Number(index)];
  if (!event) throw new CellhostError("not_found", `Run ${runId} has no event at ${JSON.stringify(ref)}.`);
  return event;
}

/** The text that an event holds, for reading. Of a cell's end, `part` chooses which. */
export function readValue(
  stateDir: string,
  runId: string,
  ref: string,
  part: "result" | "final",
  all: boolean,
): string {
  const value = textIn(whole(stateDir, readEvent(stateDir, runId, ref)), part);
  if (value === undefined) throw new CellhostError("not_found", `Run ${runId} has no value at ${JSON.stringify(ref)}.`);
  return textOf(value, all ? Number.POSITIVE_INFINITY : MAX_TEXT_CHARS);
}

function textIn(event: RunEvent, part: "result" | "final"): Json | undefined {
  if (event.type === "call.started") return argumentsIn(event);
  if (event.type === "call.finished") return valueIn(event.outcome);
  if (event.type === "cell.started") return event.code;
  if (event.type === "cell.finished") return event.cell[part];
  if (event.type === "run.started") return event.question;
  return event.type === "run.finished" ? event.answer : undefined;
}

function variablesOf(event: StoredEvent): RunItem[] {
  const step = { at: event.at, type: "variables" } as const;
  if ("variables" in event && event.variables) return [{ ...step, list: event.variables, more: event.moreVariables }];
  // The first release did not list those that a run started with.
  if (event.type === "run.started") return [{ ...step, list: event.after ? undefined : [] }];
  const areGone = event.type === "session.reset" || (event.type === "cell.finished" && event.cell.state === "lost");
  return areGone ? [{ ...step, list: [] }] : [];
}

function stepOf(event: StoredEvent, ref: string, url: DisplayUrl): RunItem | undefined {
  const { at } = event;
  const value = (json: Json) => ({
    ref,
    preview: clip(typeof json === "string" ? json : JSON.stringify(json), PREVIEW_CHARS),
  });
  switch (event.type) {
    case "run.started":
      if (event.question === undefined) return undefined;
      return { at, type: "question", text: textOf(event.question), ref, warnings: contextWarnings(event) };
    case "variable.set": {
      const name = event.name.replace(/^__context__$/, "context");
      return name === "__chunk_size__" ? undefined : { at, type: "set", name, preview: value(event.value).preview };
    }
    case "session.reset":
      return { at, type: "note", text: "The session was reset." };
    case "command.started":
      return { at, type: "command", commandId: event.commandId, line: textOf(commandLine(event.argv)), cwd: event.cwd };
    case "command.finished":
      return { at, type: "exit", commandId: event.commandId, result: event.result };
    case "session.undone": {
      const { id, cellIds, otherIds, redo, only, paths, by, files, left, notices } = event;
      const part = paths ? "some files" : only;
      return { at, type: "undone", id, cellIds, otherIds, redo, part, by, files, left, notices };
    }
    case "session.restored": {
      const { path, by, files, left, notices } = event;
      return { at, type: "restored", path, by, files, left, notices };
    }
    case "session.marked":
      return { at, type: "note", text: `This point was marked ${JSON.stringify(event.name)}.` };
    case "cell.started":
      return { at, type: "cell", cellId: event.cellId, code: textOf(event.code), ref, resumed: event.resumed };
    case "cell.output":
      return { at, type: "output", cellId: event.cellId, stream: event.stream, text: event.text };
    case "cell.finished":
      return { at, type: "result", cellId: event.cellId, result: resultOf(event, ref, url) };
    case "call.started": {
      const { callId, cellId, tool, replayed } = event;
      return { at, type: "call", callId, cellId, tool, replayed, ...value(event.args) };
    }
    case "call.finished": {
      const { callId, durationMs, outcome, cancelled } = event;
      const how = outcome.kind === "returned" ? outcome.kind : outcome.code;
      const { usage } = outcome;
      return { at, type: "outcome", callId, durationMs, outcome: how, usage, cancelled, ...value(valueIn(outcome)) };
    }
    case "gate.opened":
      return { at, type: "gate", callId: event.callId, gateId: event.gate.id };
    case "gate.closed":
      return { at, type: "decision", gateId: event.gateId };
    case "run.finished": {
      const { ending, answer = "" } = event;
      return ending ? { at, type: "answer", text: textOf(answer), ref, ending } : undefined;
    }
    default:
      return undefined;
  }
}

/** Quoted as for a shell, so that it shows where each argument ends. */
function commandLine(argv: string[]): string {
  return argv.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}

function resultOf({ runId, cell }: RunEvent & { type: "cell.finished" }, ref: string, url: DisplayUrl): CellResult {
  const { status, stdout, stderr, repr, readable, state, notices, durationMs, files } = cell;
  // The first release did not say which display is the value's. One that is no image mostly is.
  const placements: Placement[] =
    cell.placements ?? cell.displays.map(({ mimeType }) => (mimeType.startsWith("image/") ? {} : { isValue: true }));
  return {
    ...{ ref, status, stdout, stderr, repr, readable, state, notices, durationMs, files },
    result: cell.result === undefined ? undefined : textOf(cell.result),
    final: cell.final === undefined ? undefined : textOf(cell.final),
    error: cell.error && { text: formatError(cell.error), line: errorLine(cell), message: cell.error.message },
    displays: cell.displays.map(({ mimeType }, index) => ({
      ...placements[index],
      mimeType,
      url: url(runId, ref, index),
    })),
  };
}

/** Loads the large values that a notebook shows unasked. One that is missing stays as its preview. */
function withText(stateDir: string, event: StoredEvent): StoredEvent {
  if (!event.blobs || !["cell.started", "cell.finished", "run.finished"].includes(event.type)) return event;
  try {
    return whole(stateDir, { ...event, blobs: event.blobs.filter(({ path }) => !path.includes("displays")) });
  } catch (error) {
    if (error instanceof CellhostError) return event;
    throw error;
  }
}

/** An agent's request to its model is read as the text that it is. */
function argumentsIn({ cellId, args }: CallStarted): Json {
  const isTurn = cellId === undefined && isObject(args) && typeof args.prompt === "string";
  return isTurn ? [args.system, args.prompt].filter(Boolean).join("\n\n") : args;
}

/** And so is the reply. */
function valueIn(outcome: Outcome): Json {
  if (outcome.kind === "failed") return outcome.message;
  const { value, usage } = outcome;
  return usage && isObject(value) && value.finish && typeof value.text === "string" ? value.text : value;
}

function textOf(value: Json, max = MAX_TEXT_CHARS): string {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  const missing = text.length - max;
  return missing > 0 ? `${clip(text, max)}\n[${missing} more characters are in the record.]` : text;
}
