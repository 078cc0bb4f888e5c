import { isUtf8 } from "node:buffer";
import { structuredPatch } from "diff";
import { clip, count, oneLine } from "../core/text.ts";
import { type Change, type Entry, listed, net } from "./entry.ts";
import type { ContentStore } from "./store/store.ts";

export const MAX_DIFFED_BYTES = 2 ** 20;
/** The time that a diff takes grows with the square of this. */
export const MAX_EDITS = 2000;
const MAX_CHARS = 12_000;
const MAX_LINE_CHARS = 300;
const MAX_FILES = 50;

/** The hunks of a unified diff, or nothing if over `MAX_EDITS` lines differ. */
export function diffLines(from: string, to: string): string[] | undefined {
  if (from === to) return [];
  if (!from || !to)
    return (from || to)
      .replace(/\n$/, "")
      .split("\n")
      .map((line) => (to ? "+" : "-") + line);
  return structuredPatch("", "", from, to, "", "", { maxEditLength: MAX_EDITS })?.hunks.flatMap((hunk) => [
    `@@ -${hunk.oldStart},${hunk.oldLines} +${hunk.newStart},${hunk.newLines} @@`,
    ...hunk.lines,
  ]);
}

export function textOf(bytes: Buffer): string | undefined {
  return isUtf8(bytes) && !bytes.includes(0) ? new TextDecoder().decode(bytes) : undefined;
}

/** What these changes did, for a reader of text. Each file gets its share of the room. */
export function diffOf(changes: Change[], store: ContentStore | undefined): string {
  const [files, byPath] = [listed(changes), new Map(net(changes).map((change) => [change.path, change]))];
  const shown = files.slice(0, MAX_FILES);
  let room = MAX_CHARS;
  const parts = shown.map(({ path, change }, at) => {
    const lines = linesOf(byPath.get(path), store).map((line) => clip(line, MAX_LINE_CHARS));
    let [text, taken] = [`${change} ${oneLine(path, MAX_LINE_CHARS)}`, 0];
    for (; taken < lines.length && text.length < room / (shown.length - at); taken++) text += `\n${lines[taken]}`;
    room -= text.length;
    return taken < lines.length ? `${text}\n[${count(lines.length - taken, "more line")}]` : text;
  });
  if (files.length > shown.length) parts.push(`[${count(files.length - shown.length, "more file")}]`);
  return parts.join("\n");
}

function linesOf(change: Change | undefined, store: ContentStore | undefined): string[] {
  if (!change) return [];
  const { before, after } = change;
  const sides = [before, after];
  if (sides.some((it) => it?.kind === "file" && it.size > MAX_DIFFED_BYTES)) return ["[too large to compare]"];
  const read = (it: Entry | undefined) =>
    it?.kind === "file"
      ? store?.read(it, MAX_DIFFED_BYTES + 1)
      : Buffer.from(it?.kind === "link" ? `a link to ${it.target}\n` : "");
  const [old, now] = sides.map(read);
  if (!old || !now) return ["[history has no copy to compare]"];
  const [from, to] = [textOf(old), textOf(now)];
  const modes = sides.flatMap((it) => (it?.kind === "file" ? it.mode.toString(8) : []));
  const mode = new Set(modes).size > 1 ? [`[mode ${modes.join(" to ")}]`] : [];
  if (from === undefined || to === undefined) return old.equals(now) ? mode : [...mode, "[not text]"];
  return [...mode, ...(diffLines(from, to) ?? [`[over ${count(MAX_EDITS, "line")} differ]`])];
}
