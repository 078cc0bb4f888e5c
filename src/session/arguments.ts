import { hasExpired } from "../calls/posted-gates.ts";
import { LANGUAGES, type Language } from "../core/cell.ts";
import { CellhostError, messageOf } from "../core/errors.ts";
import type { Encoding, Json } from "../core/json.ts";
import { Tagged } from "../core/tagged.ts";
import type { Gate } from "../core/tool.ts";
import { languageOf } from "../languages/index.ts";
import type { RunOptions } from "./public.ts";

const MAX_CODE_CHARS = 16 * 2 ** 20;
const MAX_KEY_CHARS = 1024;
const MAX_VALUE_CHARS = 256 * 2 ** 20;

/** Without the session's `language` these are the options of a resume, whose cell has its key and language already. */
export function checkCell(code: unknown, options: RunOptions, language?: Language): void {
  if (typeof code !== "string") throw invalid(`A cell's code is a string, not ${typeof code}.`);
  if (code.length > MAX_CODE_CHARS) {
    throw new CellhostError("too_large", "A cell's code may be up to 16 MiB. Pass data with set() or in a file.");
  }
  for (const [key, value] of Object.entries(options)) {
    if (value === undefined) continue;
    if (key === "timeoutMs" || key === "silenceMs") {
      if (typeof value !== "number" || !(value >= 0)) throw invalid(`${key} must be 0 or more, not ${String(value)}.`);
    } else if (key === "signal") {
      if (typeof value?.addEventListener !== "function") throw invalid("signal must be an AbortSignal.");
    } else if (key === "onOutput") {
      if (typeof value !== "function") throw invalid("onOutput must be a function.");
    } else if (language && key === "key") {
      if (typeof value !== "string" || !value || value.length > MAX_KEY_CHARS || /\p{Cs}/u.test(value))
        throw invalid(`key must be a string of 1 to ${MAX_KEY_CHARS} characters.`);
    } else if (language && key === "guardRetries") {
      if (typeof value !== "boolean") throw invalid("guardRetries must be true or false.");
    } else if (language && key === "encoding") {
      checkEncoding(value, language);
    } else if (language && key === "language") {
      if (!LANGUAGES.includes(value) || languageOf(value).family !== languageOf(language).family)
        throw invalid(`The session is in ${language}, not ${value}. Write ${language}, or use another session.`);
    } else {
      const others = language ? "key, guardRetries, language" : "answers";
      throw invalid(
        `${language ? "run" : "resume"}() has no option "${key}". It takes ${others}, timeoutMs, silenceMs, signal and onOutput.`,
      );
    }
  }
}

export function checkEncoding(encoding: unknown, language: Language): void {
  if (encoding !== "tagged" || language !== "python")
    throw invalid('The only encoding is "tagged", in a Python session. Leave it out.');
}

export function checkName(name: unknown): void {
  if (typeof name === "string" && /^[\p{ID_Start}_$][\p{ID_Continue}$]*$/u.test(name)) return;
  throw invalid(`${JSON.stringify(name)} is not a variable's name. Use letters, digits and _, and no digit first.`);
}

export function checkMarkName(name: unknown): void {
  if (typeof name === "string" && /^(?!\d+$)[^\p{C}]{1,100}$/u.test(name)) return;
  throw invalid(
    `${JSON.stringify(name)} cannot name a mark. Use up to 100 characters on one line, and not only digits.`,
  );
}

/** A copy, so that the caller may change the value while `set` waits its turn. */
export function encodeValue(value: unknown): { value: Json; encoding?: Encoding } {
  if (value instanceof Tagged) return { value: value.value, encoding: "tagged" };
  const bytes = value instanceof ArrayBuffer ? new Uint8Array(value) : value;
  if (!(bytes instanceof Uint8Array)) return { value: jsonOf(value) };
  if (bytes.length > (MAX_VALUE_CHARS / 4) * 3) {
    throw new CellhostError("too_large", "set() takes up to 192 MiB of bytes. Put more in a file with files.write().");
  }
  return { value: Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("base64"), encoding: "base64" };
}

/** Throws unless every answer is to one of the open `gates`, so that all count or none does. */
export function checkAnswers(answers: object, gates: Gate[]): void {
  const open = gates.filter((gate) => !hasExpired(gate)).map(({ id }) => id);
  const stray = Object.keys(answers).find((id) => !open.includes(id));
  if (stray === undefined) return;
  const next = open.length > 0 ? `It waits at ${open.join(", ")}.` : "Call resume() with no answers to go on.";
  throw new CellhostError(
    "stale_gate",
    `${JSON.stringify(stray)} is not an open gate of the cell: it was answered, has expired, or is another cell's. ${next}`,
  );
}

export function jsonOf(value: unknown): Json {
  let text: string | undefined;
  try {
    text = typeof value === "string" ? value : JSON.stringify(value);
  } catch (error) {
    throw invalid(`set() takes a value that JSON can hold: ${messageOf(error)}`);
  }
  if (text === undefined) throw invalid(`set() takes a value that JSON can hold, not ${typeof value}.`);
  if (text.length > MAX_VALUE_CHARS) {
    throw new CellhostError("too_large", "set() takes up to 256 MiB of JSON. Put more in a file in the workspace.");
  }
  return typeof value === "string" ? value : JSON.parse(text);
}

function invalid(message: string): CellhostError {
  return new CellhostError("invalid_argument", message);
}
