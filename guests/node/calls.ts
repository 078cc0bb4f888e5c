import { inspect } from "node:util";
import { messageOf } from "../../src/core/errors.ts";
import { isObject, type Json, type JsonObject } from "../../src/core/json.ts";
import { NativePromise, never } from "./builtins.ts";
import { send } from "./channel.ts";
import type { Reply } from "./frames.ts";
import { uninterrupted } from "./interrupts.ts";
import { parseKeepingDigits, toJson } from "./json.ts";
import { writeAll } from "./output.ts";
import { journal } from "./recorded.ts";
import { isLeftOver, running } from "./running.ts";

export class ToolError extends Error {
  code: string;
  tool: string;

  constructor(message?: string, code = "failed", tool = "") {
    super(message);
    this.code = code;
    this.tool = tool;
  }
}
Object.defineProperty(ToolError.prototype, "name", { value: "ToolError", writable: true, configurable: true });

interface CallFlags {
  raw?: true;
  global?: true;
  /** In a `.map`, how many calls come after this one. */
  following?: number;
}

const waiting = new Map<number, (outcome: Reply["outcome"]) => void>();
let lastId = 0;
let readNow = () => {};

/** Calls a tool or, with `global`, one of the host's functions. */
export async function call(path: string[], args: unknown, flags: CallFlags = {}): Promise<Json> {
  // The cell went on after FINAL or process.exit by catching what they throw.
  if (running.cell?.ending) return never();
  const tool = path.join(".");
  if (isLeftOver()) {
    writeAll(2, `${tool} was not called: the code that asked for it began before the last interrupt.\n`);
    return never();
  }
  const id = ++lastId;
  // Taken now, while the caller is on the stack.
  const site = new Error();
  sendCall({ id, path, args: encode(tool, args), ...flags });
  const outcome = await new NativePromise<Reply["outcome"]>((resolve) => waiting.set(id, resolve));
  if (outcome.kind === "returned") {
    const value = outcome.encoding ? parseKeepingDigits(String(outcome.value)) : outcome.value;
    if ("binary" in outcome) foldBase64(value);
    return value;
  }
  const error = new ToolError(outcome.message, outcome.code, tool);
  error.stack = site.stack?.replace(/.*/, () => `ToolError: ${outcome.message}`);
  throw error;
}

export function callHost(name: string, args: object): Promise<Json> {
  return call([name], args, { global: true });
}

/** `read` takes in the frames that have come, without the event loop. */
export function useReader(read: () => void): void {
  readNow = read;
}

/** Blocks until the host has answered, for code that cannot await. Gives nothing if the call fails. */
export function callHostNow(name: string, args: JsonObject): Json | undefined {
  const id = ++lastId;
  const replies: Reply["outcome"][] = [];
  waiting.set(id, (outcome) => replies.push(outcome));
  sendCall({ id, path: [name], args, global: true });
  const pause = new Int32Array(new SharedArrayBuffer(4));
  for (let waitMs = 0.2; waiting.has(id); waitMs = Math.min(2 * waitMs, 10)) {
    Atomics.wait(pause, 0, 0, waitMs);
    uninterrupted(readNow);
  }
  return replies[0]?.kind === "returned" ? replies[0].value : undefined;
}

export function receive({ id, outcome }: Reply): void {
  waiting.get(id)?.(outcome);
  waiting.delete(id);
}

/** Leaves every open call unanswered, so that the code behind it never goes on. */
export function abandonCalls(): void {
  waiting.clear();
}

/** The values that its arguments may hold go first, so that they are in the record before the call has an effect. */
function sendCall(fields: object): void {
  uninterrupted(() => journal?.beforeCall());
  send({ t: "call", ...fields });
}

function encode(tool: string, args: unknown): Json {
  try {
    return toJson(args, { exact: true });
  } catch (error) {
    throw new ToolError(`${tool} was not called. ${messageOf(error)}`, "invalid_arguments", tool);
  }
}

/** Leaves the base64 of MCP blocks whole to code, and makes it brief when they are printed. */
function foldBase64(value: Json): void {
  if (typeof value !== "object" || value === null) return;
  for (const item of Object.values(value)) foldBase64(item);
  if (isObject(value) && typeof value[base64Key(value)] === "string") {
    Object.defineProperty(value, inspect.custom, { value: briefBlock });
  }
}

export function briefBlock(this: JsonObject): JsonObject {
  const key = base64Key(this);
  return { ...this, [key]: `<base64, ${String(this[key]).length} characters>` };
}

function base64Key({ type }: JsonObject): string {
  return type === "image" || type === "audio" ? "data" : "blob";
}
