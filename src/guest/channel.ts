import { isObject, type Json, type JsonObject } from "../core/json.ts";
import { splitLines } from "../process/lines.ts";
import type { Death } from "./death.ts";

export const MAX_FRAME_BYTES = 256 * 2 ** 20;

export type GuestReply =
  { kind: "done"; value: Json } | { kind: "refused"; reason: string } | { kind: "died"; death: Death };

/** Makes a function that takes a guest's bytes and calls `onFrame` for each line that is a frame with our nonce. */
export function frameReader(
  nonce: string,
  onFrame: (frame: JsonObject) => void,
  onOverflow?: () => void,
): (chunk: Buffer) => void {
  const read = (line: string): void => {
    const frame = line.startsWith(nonce) ? parse(line.slice(nonce.length)) : undefined;
    if (isObject(frame)) onFrame(frame);
  };
  return splitLines(read, MAX_FRAME_BYTES, onOverflow);
}

/** Reads a `done` frame. */
export function replyOf({ value = null, refused }: JsonObject): GuestReply {
  return refused === undefined ? { kind: "done", value } : { kind: "refused", reason: String(refused).slice(0, 2000) };
}

/** Reads the warnings of a `ready` frame. */
export function warningsOf(reply: GuestReply): string[] {
  return sentences(reply.kind === "done" ? reply.value : []);
}

export function sentences(list: Json | undefined): string[] {
  return (Array.isArray(list) ? list : []).slice(0, 100).map((sentence) => String(sentence).slice(0, 4000));
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined; // A guest that was killed in the middle of a write.
  }
}

/** The given fields of each object in a guest's list, as short strings. */
export function records<Key extends string>(
  list: Json | undefined,
  keys: Key[],
  maxChars = 1000,
): Record<Key, string>[] {
  if (!Array.isArray(list)) return [];
  return list.filter(isObject).map((item) => {
    const record = {} as Record<Key, string>;
    for (const key of keys) record[key] = typeof item[key] === "string" ? item[key].slice(0, maxChars) : "";
    return record;
  });
}
