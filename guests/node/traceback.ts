import { pathToFileURL } from "node:url";
import { inspect, stripVTControlCharacters, types } from "node:util";
import type { CellError } from "../../src/core/cell.ts";
import { linesOf } from "./compile/parse.ts";
import { GUEST_DIR } from "./own-files.ts";

const MAX_MESSAGE_LENGTH = 64_000;
const MAX_QUOTE_LENGTH = 200;
const MAX_RELATED = 5;
const OURS = `${pathToFileURL(GUEST_DIR).href}/`;
const PLUMBING = ["node:internal/", "node:async_hooks", "node:vm", OURS];

const sources = new Map<string, string>();

/** Keeps the guest's frames out of every stack, including those that a cell prints itself. */
export function hideOwnFrames(): void {
  const format = Error.prepareStackTrace;
  const isTheirs = (site: NodeJS.CallSite) => !site.getFileName()?.startsWith(OURS);
  Error.prepareStackTrace = (error, sites) => format(error, sites.filter(isTheirs));
  // The hidden frames count towards the limit.
  Error.stackTraceLimit = 23;
}

/** Keeps a cell's text, so that tracebacks can quote it. */
export function remember(file: string, code: string): void {
  sources.set(file, code);
}

export function describeError(thrown: unknown): CellError {
  try {
    const { name, message } = headline(thrown);
    return { name, message, traceback: stripVTControlCharacters(trace(thrown, new Set()).join("\n")) };
  } catch {
    return describeStop("Error", "The cell threw a value that throws when it is read.", "");
  }
}

/** An ending that was not thrown, at the place where `stack` was taken. */
export function describeStop(name: string, message: string, stack: string): CellError {
  return { name, message, traceback: [`${name}: ${message}`, ...frames(stack)].join("\n") };
}

/** Points an error at the line of a cell that caused it while none of the cell was running. */
export function locate(error: unknown, file: string, line: number, column: number): unknown {
  if (error instanceof Error) error.stack += `\n    at ${file}:${line}:${column + 1}`;
  return error;
}

function isError(value: unknown): value is Error & { errors?: unknown } {
  return types.isNativeError(value) || value instanceof Error;
}

function headline(thrown: unknown): { name: string; message: string } {
  const bounded = (text: unknown) => stripVTControlCharacters(String(text).slice(0, MAX_MESSAGE_LENGTH));
  if (!isError(thrown))
    return { name: "Error", message: bounded(typeof thrown === "string" ? thrown : inspect(thrown)) };
  const name = thrown.name === "Error" ? thrown.constructor?.name || "Error" : thrown.name;
  return {
    name: bounded(thrown.name === "Error" && /^Node/.test(name) ? "Error" : name),
    message: bounded(thrown.message),
  };
}

function trace(thrown: unknown, seen: Set<unknown>): string[] {
  const { name, message } = headline(thrown);
  const lines = [message ? `${name}: ${message}` : name];
  if (!isError(thrown) || seen.has(thrown) || seen.size > MAX_RELATED) return lines;
  seen.add(thrown);
  // A message may quote another stack.
  lines.push(...frames(String(thrown.stack).replace(thrown.message, "")));
  const related = Array.isArray(thrown.errors) ? thrown.errors.slice(0, MAX_RELATED) : [];
  for (const cause of thrown.cause === undefined ? related : [thrown.cause, ...related]) {
    lines.push(`Caused by ${trace(cause, seen).join("\n")}`);
  }
  return lines;
}

function frames(stack: string): string[] {
  const all = stack.split("\n").filter((line) => /^\s+at /.test(line) && !PLUMBING.some((part) => line.includes(part)));
  const outermost = all.findLastIndex((line) => /:\d+:\d+\)?$/.test(line) && !line.includes("node:"));
  return all.slice(0, outermost + 1).flatMap((frame, index) => {
    if (frame === all[index - 1]) return [];
    const [, file = "", line] = frame.match(/(<[^<>]+>):(\d+):\d+\)?$/) ?? [];
    const quote = linesOf(sources.get(file) ?? "")[Number(line) - 1]?.trim();
    return quote ? [frame, `      ${quote.slice(0, MAX_QUOTE_LENGTH)}`] : [frame];
  });
}
