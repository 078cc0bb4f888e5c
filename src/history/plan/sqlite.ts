// Reads a SQLite database together with its write-ahead log, as sqlite.org/fileformat2.html describes them.
import { createHash } from "node:crypto";
import type { OpenFile } from "../folder.ts";
import { readAt } from "../store/contents.ts";

const LOG_HEADER_BYTES = 32;
const FRAME_HEADER_BYTES = 24;
const BIG_ENDIAN = 0x377f0683;
/** The header's counters of changes, which moving the log into the database may set. */
const COUNTERS: [number, number][] = [
  [24, 32],
  [92, 100],
];

/**
 * A digest of the pages that a reader would see. Whoever closes a database last moves its log into it, even a program
 * that only read it, and that changes both files and not this.
 */
export function pagesDigest(database: OpenFile, log: OpenFile | undefined): string | undefined {
  const header = readAt(database.fd, 0, 100);
  if (header.length < 100 || header.toString("latin1", 0, 15) !== "SQLite format 3") return undefined;
  const pageBytes = header.readUInt16BE(16) === 1 ? 65_536 : header.readUInt16BE(16);
  if (pageBytes < 512) return undefined;
  const { frames, pages = database.stats.size / pageBytes } = log ? committed(log, pageBytes) : { frames: undefined };
  if (pages > (database.stats.size + (log?.stats.size ?? 0)) / pageBytes) return undefined;
  const hash = createHash("sha256");
  for (let number = 1; number <= pages; number++) {
    const at = frames?.get(number);
    const page = log && at ? readAt(log.fd, at, pageBytes) : readAt(database.fd, (number - 1) * pageBytes, pageBytes);
    if (number === 1 && page.length === pageBytes) for (const [from, to] of COUNTERS) page.fill(0, from, to);
    hash.update(page);
  }
  return hash.digest("hex");
}

/** Where the log has the latest committed version of each page, and how many pages the database then has. */
function committed(log: OpenFile, pageBytes: number): { frames: Map<number, number>; pages?: number } {
  const header = readAt(log.fd, 0, LOG_HEADER_BYTES);
  const frames = new Map<number, number>();
  if (header.length < LOG_HEADER_BYTES) return { frames };
  const isBig = header.readUInt32BE(0) === BIG_ENDIAN;
  let [first, second] = [header.readUInt32BE(24), header.readUInt32BE(28)];
  const sum = (bytes: Buffer) => {
    for (let at = 0; at < bytes.length; at += 8) {
      first = (first + (isBig ? bytes.readUInt32BE(at) : bytes.readUInt32LE(at)) + second) >>> 0;
      second = (second + (isBig ? bytes.readUInt32BE(at + 4) : bytes.readUInt32LE(at + 4)) + first) >>> 0;
    }
  };

  const open: [page: number, at: number][] = [];
  const frameBytes = FRAME_HEADER_BYTES + pageBytes;
  let pages: number | undefined;
  for (let at = LOG_HEADER_BYTES; at + frameBytes <= log.stats.size; at += frameBytes) {
    const frame = readAt(log.fd, at, frameBytes);
    sum(frame.subarray(0, 8));
    sum(frame.subarray(FRAME_HEADER_BYTES));
    const hasSalt = frame.subarray(8, 16).equals(header.subarray(16, 24));
    if (!hasSalt || first !== frame.readUInt32BE(16) || second !== frame.readUInt32BE(20)) break;
    open.push([frame.readUInt32BE(0), at + FRAME_HEADER_BYTES]);
    if (frame.readUInt32BE(4) === 0) continue;
    pages = frame.readUInt32BE(4);
    for (const [page, offset] of open.splice(0)) frames.set(page, offset);
  }
  return { frames, pages };
}
