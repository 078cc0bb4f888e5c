import { diffArrays } from "diff";
import type { Entry, FileEntry } from "../entry.ts";
import type { ContentStore } from "../store/store.ts";

export const MAX_MERGED_BYTES = 4 << 20;
/** The time that a diff takes grows with the square of this. */
const MAX_EDITS = 4000;

/** Lines `from` up to `to` of the base become `lines`. */
interface Hunk {
  from: number;
  to: number;
  lines: string[];
}

/** `now` without what changed from `before` to `after`, if all are text and that can be merged. The store gets its contents. */
export function mergeEntries(
  before: Entry | undefined,
  after: Entry | undefined,
  now: Entry | undefined,
  store: ContentStore,
): FileEntry | undefined {
  if (before?.kind !== "file" || after?.kind !== "file" || now?.kind !== "file") return undefined;
  if ([before, after, now].some(({ size }) => size >= MAX_MERGED_BYTES)) return undefined;
  const [base, ours, theirs] = [after, now, before].map((entry) => store.read(entry, MAX_MERGED_BYTES));
  const bytes = base && ours && theirs && merge(base, ours, theirs);
  const mode = now.mode === after.mode ? before.mode : now.mode;
  try {
    return bytes && { ...now, mode, size: bytes.length, inode: 0, mtimeMs: Date.now(), digest: store.addBytes(bytes) };
  } catch {
    return undefined; // The state folder's disk is full.
  }
}

/**
 * Makes both sets of changes to `base`. Gives nothing if they touch the same line, or add at the same place. Lines are
 * compared as bytes, so any encoding without NULs and any line ends stay as they are.
 */
export function merge(base: Buffer, ours: Buffer, theirs: Buffer): Buffer | undefined {
  if ([base, ours, theirs].some((bytes) => bytes.includes(0))) return undefined;
  const [old, a, b] = [base, ours, theirs].map(split) as [Text, Text, Text];
  const [fromOurs, fromTheirs] = [hunksOf(old.lines, a.lines), hunksOf(old.lines, b.lines)];
  if (!fromOurs || !fromTheirs) return undefined;

  const parts: string[][] = [];
  let last: Hunk = { from: -1, to: 0, lines: [] };
  for (const hunk of [...fromOurs, ...fromTheirs].sort((x, y) => x.from - y.from || x.to - y.to)) {
    const isSamePlace = hunk.from === last.from && hunk.to === last.to;
    if (isSamePlace && hunk.lines.join("") === last.lines.join("")) continue;
    if (isSamePlace || hunk.from < last.to) return undefined;
    parts.push(old.lines.slice(last.to, hunk.from), hunk.lines);
    last = hunk;
  }
  const text = [...parts, old.lines.slice(last.to)].flat().join("");
  const isOpen = a.isOpen === old.isOpen ? b.isOpen : a.isOpen;
  return Buffer.from(isOpen ? text.replace(/\r?\n$/, "") : text, "latin1");
}

/** Each line has its end. `isOpen` says that the last was given one, so that a line added after it does not change it. */
interface Text {
  lines: string[];
  isOpen: boolean;
}

function split(bytes: Buffer): Text {
  const text = bytes.toString("latin1");
  const isOpen = text !== "" && !text.endsWith("\n");
  const closed = isOpen ? text + (text.includes("\r\n") ? "\r\n" : "\n") : text;
  return { lines: closed.match(/[^\n]*\n/g) ?? [], isOpen };
}

function hunksOf(base: string[], changed: string[]): Hunk[] | undefined {
  const hunks: Hunk[] = [];
  let at = 0;
  const parts = diffArrays(base, changed, { maxEditLength: MAX_EDITS });
  for (const { added, removed, value } of parts ?? []) {
    const from = at;
    if (!added) at += value.length;
    if (!added && !removed) continue;
    if (hunks.at(-1)?.to !== from) hunks.push({ from, to: from, lines: [] });
    Object.assign(hunks.at(-1) as Hunk, added ? { lines: value } : { to: at });
  }
  return parts && hunks;
}

/** Whether `changed` is text that still has half of the lines of `base`, and so is the same file, edited. */
export function isEditOf(base: Buffer | undefined, changed: Buffer | undefined): boolean {
  if (!base || !changed || base.includes(0) || changed.includes(0)) return false;
  const [{ lines }, kept] = [split(base), new Set(split(changed).lines)];
  return lines.length > 0 && 2 * lines.filter((line) => kept.has(line)).length >= lines.length;
}
