/** Cuts text to `max` characters, never inside one, and marks the cut. */
export function clip(text: string, max: number): string {
  return text.length <= max ? text : `${text.slice(0, max - 1).replace(/[\ud800-\udbff]$/, "")}…`;
}

/** The last `max` characters of a program's output, from the start of a line if one is in reach. */
export function tail(text: string, max: number): string {
  return text.length <= max ? text : `…${text.slice(1 - max).replace(/^.*(?=\n)|^[\udc00-\udfff]/, "")}`;
}

/** Text on one line, without control characters. */
export function oneLine(text: string, max: number): string {
  return clip(text.replace(/[\s\p{Cc}]+/gu, " ").trim(), max);
}

/** The first sentence of a description. */
export function summary(description: string, max = 140): string {
  const [first = ""] = description.trim().split(/(?<=[\p{L})\]`"]{2}[.!?])\s|\n\s*\n/u, 1);
  return oneLine(first, max);
}

/** Joins as many items as fit in `max` characters, and counts the rest. */
export function listWithin(items: readonly string[], max: number, separator = ", "): string {
  const whole = items.join(separator);
  if (whole.length <= max) return whole;
  let room = max - `and ${items.length} more`.length;
  const shown = items.findIndex((item) => {
    room -= item.length + separator.length;
    return room < 0;
  });
  return [...items.slice(0, shown), `and ${items.length - shown} more`].join(separator);
}

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en-US")} ${noun}${amount === 1 ? "" : "s"}`;
}

/** A server's text without the control characters that a terminal would act on. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, "");
}

/** How far a cut may move to land on a line's end. */
const SLACK_CHARS = 200;

/** The start of `text` within `maxBytes` of UTF-8, cut between code points and, if one is near, after a line. */
export function headOf(text: string, maxBytes: number): string {
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(Math.max(0, maxBytes)));
  const lineEnd = text.lastIndexOf("\n", read - 1) + 1;
  const near = read < text.length && lineEnd > read / 2 && read - lineEnd < SLACK_CHARS && lineEnd <= read;
  return text.slice(0, near ? lineEnd : read);
}

/** The end of `text`, in the same way. */
export function tailOf(text: string, maxBytes: number): string {
  if (maxBytes <= 0) return "";
  const bytes = Buffer.from(text.slice(-maxBytes - 1));
  if (bytes.length <= maxBytes) return text;
  const tail = bytes.toString("utf8", nextBoundary(bytes, bytes.length - maxBytes));
  const lineStart = tail.indexOf("\n") + 1;
  return lineStart < Math.min(SLACK_CHARS, tail.length / 2) ? tail.slice(lineStart) : tail;
}

/** The first index from `index` on at which a code point starts. */
export function nextBoundary(bytes: Buffer, index: number): number {
  while (((bytes[index] ?? 0) & 0xc0) === 0x80) index++;
  return index;
}

/** `text`, or its head and tail around a marker. */
export function clipBytes(text: string, maxBytes: number): string {
  if (Buffer.byteLength(text) <= maxBytes) return text;
  const marker = "\n[… cut …]\n";
  const half = (maxBytes - Buffer.byteLength(marker)) >> 1;
  return headOf(text, half) + marker + tailOf(text, half);
}

/** The start of the first line that is not blank. */
export function firstLine(text: string): string {
  return /^[^\r\n]*/.exec(text.slice(0, 400).trim())?.[0] ?? "";
}
