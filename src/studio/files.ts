// What cells did to files. Contents come from history by their digest, and never from the workspace, where a cell
// could have put a link to anything.
import { createReadStream, readFileSync, statSync } from "node:fs";
import { basename, extname } from "node:path";
import { Readable } from "node:stream";
import { Hono } from "hono";
import { CellhostError } from "../core/errors.ts";
import { clip, count } from "../core/text.ts";
import { diffLines, MAX_DIFFED_BYTES, MAX_EDITS, textOf } from "../history/diff.ts";
import { versionPath } from "../history/index.ts";
import { isSameSecret, signed } from "../http/guard.ts";
import type { RunIndex } from "./run-index.ts";
import { readEvent } from "./steps.ts";
import type { FileView, RunRow } from "./wire.ts";

const MAX_LINES = 2000;
const MAX_LINE_CHARS = 1000;
const IMAGES = new Map([
  [".png", "image/png"],
  [".jpg", "image/jpeg"],
  [".jpeg", "image/jpeg"],
  [".gif", "image/gif"],
  [".webp", "image/webp"],
  [".svg", "image/svg+xml"],
]);
const NOT_KEPT =
  "History has no copy of this version. It keeps the regular files of a session's latest cells, up to a size, and " +
  "none for an exec without --session or --keep-versions.";

/** The file at `index` among those that the cell at `ref` changed. */
export function viewFile(stateDir: string, token: string, run: RunRow, ref: string, index: number): FileView {
  const event = readEvent(stateDir, run.id, ref);
  const file = event.type === "cell.finished" ? event.cell.files[index] : undefined;
  if (event.type !== "cell.finished" || !file) throw new CellhostError("not_found", "The cell changed no such file.");

  const [before, after] = (["before", "after"] as const).map((side) => {
    const digest = event.versions?.[file.path]?.[side];
    const stored = digest && versionPath(stateDir, run.workspace, digest);
    if (!stored) return undefined;
    const url = `${signed(token, `/files/${run.id}/${digest}`)}?${new URLSearchParams({ name: basename(file.path) })}`;
    return { stored, shown: { url, bytes: statSync(stored).size } };
  });
  const view = { before: before?.shown, after: after?.shown, isImage: IMAGES.has(extname(file.path).toLowerCase()) };
  if ((!before && file.change !== "created") || (!after && file.change !== "deleted")) {
    return { ...view, note: NOT_KEPT };
  }
  if (before?.stored === after?.stored) return { ...view, note: "Its permissions changed. The contents are the same." };
  if (view.isImage) return view;
  if ([before, after].some((side) => side && side.shown.bytes > MAX_DIFFED_BYTES)) {
    return { ...view, note: "A file over 1 MiB is not compared." };
  }
  const [old, now] = [before, after].map((side) => (side ? textOf(readFileSync(side.stored)) : ""));
  return {
    ...view,
    ...(old === undefined || now === undefined
      ? { note: "This is not UTF-8 text. Download it to see it." }
      : diffOf(old, now)),
  };
}

/** Everything is a download in a sandbox with no origin. An `<img>` shows it all the same, and runs no script. */
export function fileRoutes(stateDir: string, token: string, runs: RunIndex): Hono {
  return new Hono().get("/files/:runId/:digest/:signature", (c) => {
    const { runId, digest } = c.req.param();
    if (!isSameSecret(c.req.path, signed(token, `/files/${runId}/${digest}`))) return c.notFound();
    const stored = versionPath(stateDir, runs.get(runId).workspace, digest);
    if (!stored) throw new CellhostError("not_found", NOT_KEPT);
    const name = c.req.query("name") ?? digest;
    const encoded = Array.from(Buffer.from(name), (byte) => `%${byte.toString(16).padStart(2, "0")}`).join("");
    return c.body(Readable.toWeb(createReadStream(stored)) as ReadableStream, 200, {
      "content-type": IMAGES.get(extname(name).toLowerCase()) ?? "application/octet-stream",
      "content-disposition": `attachment; filename*=UTF-8''${encoded}`,
      "content-security-policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:",
    });
  });
}

function diffOf(old: string, now: string): Pick<FileView, "diff" | "note"> {
  // The page marks each carriage return, which is noise where all lines have one.
  const isWindows = ![old, now].some((text) => /(?<!\r)\n/.test(text));
  const [from = "", to = ""] = [old, now].map((text) => (isWindows ? text.replaceAll("\r\n", "\n") : text));
  if (from === to) return { note: from ? "Only the byte order mark differs." : "The file is empty." };
  const lines = diffLines(from, to);
  if (!lines) return { note: `Over ${count(MAX_EDITS, "line")} differ. Download both to compare them.` };
  const cut = lines.length - MAX_LINES;
  return {
    diff: lines.slice(0, MAX_LINES).map((line) => clip(line, MAX_LINE_CHARS)),
    note: cut > 0 ? `The download has the ${count(cut, "line")} that follow.` : undefined,
  };
}
