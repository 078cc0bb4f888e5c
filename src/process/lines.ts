/// <reference lib="es2024.arraybuffer" />

import { isUtf8 } from "node:buffer";

/** Past this a line is gathered in memory that can be given back at once, without waiting for the collector. */
const LONG_BYTES = 2 ** 20;
const HEAD_BYTES = 256;

/**
 * Makes a function that takes chunks and calls `onLine` with each whole line. Lines end at byte 0x0A only:
 * `readline` would also split at U+2028. A line past `maxBytes` is dropped, and `onOverflow` is given its start.
 */
export function splitLines(
  onLine: (line: string, isUtf8: boolean) => void,
  maxBytes: number,
  onOverflow: (head: string) => void = () => {},
): (chunk: Buffer) => void {
  let pieces: Buffer[] = [];
  let long: ArrayBuffer | undefined;
  let size = 0;

  function add(piece: Buffer): void {
    const before = size;
    size += piece.length;
    if (size > maxBytes) {
      const head = (long ? Buffer.from(long) : (pieces[0] ?? piece)).toString("utf8", 0, HEAD_BYTES);
      clear();
      if (before <= maxBytes) onOverflow(head);
      return;
    }
    pieces.push(piece);
    if (size <= LONG_BYTES) return;
    long ??= new ArrayBuffer(0, { maxByteLength: maxBytes });
    let at = long.byteLength;
    long.resize(size);
    for (const each of pieces.splice(0)) at += each.copy(Buffer.from(long, at, each.length));
  }

  function clear(): void {
    long?.resize(0);
    long = undefined;
    pieces = [];
  }

  return (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf(0x0a); end !== -1; end = chunk.indexOf(0x0a, start)) {
      if (end > start) add(chunk.subarray(start, end));
      start = end + 1;
      const bytes = long ? Buffer.from(long, 0, size) : pieces.length > 1 ? Buffer.concat(pieces) : pieces[0];
      const line = bytes?.toString();
      // Only a line that has the replacement character can have had bad bytes.
      const isValid = !(bytes && line?.includes("\ufffd")) || isUtf8(bytes);
      clear();
      size = 0;
      if (line !== undefined) onLine(line, isValid);
    }
    if (start < chunk.length) add(chunk.subarray(start));
  };
}
