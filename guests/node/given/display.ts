import { fstatSync, readFileSync, statSync } from "node:fs";
import { inspect, types } from "node:util";
import type { Display } from "../../../src/core/cell.ts";
import { codeOf } from "../../../src/core/errors.ts";
import { Buffer } from "../builtins.ts";
import { notify } from "../notices.ts";
import { writeAll } from "../output.ts";
import { callersCell } from "../running.ts";
import { drawPdf } from "./pdf-pages.ts";

const MAX_CELL_CHARACTERS = 64 * 2 ** 20;
const TOO_MUCH = "A cell can display up to 64 MB. Write the rest to files.";
const IMAGES = {
  "image/png": /^\x89PNG/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8/,
  "image/webp": /^RIFF.{4}WEBP/s,
};
const IMAGE_PATH = /^[^\n\0<]{1,1000}\.(png|jpe?g|gif|webp|svg)$/i;
const PDF_PATH = /^[^\n\0<]{1,1000}\.pdf$/i;
const STDOUT = fstatSync(1).ino;

let marks = 0;

/** Shows an image, an image file or a PDF, an MCP image, SVG, HTML or `{ mimeType, data }`. Any other value is printed. */
export function display(...values: unknown[]): void {
  for (const value of values.flatMap(pagesOf).flatMap(blocksOf)) {
    const shown = toDisplay(value);
    if (!shown) {
      writeAll(1, `${typeof value === "string" ? value : inspect(value)}\n`);
      continue;
    }
    const displays = callersCell()?.displays ?? [];
    if (displays.reduce((sum, { data }) => sum + data.length, shown.data.length) > MAX_CELL_CHARACTERS) {
      throw new RangeError(TOO_MUCH);
    }
    displays.push({ ...shown, mark: ++marks });
    // The host takes the mark out of stdout, so it must not go anywhere else.
    if (fstatSync(1).ino === STDOUT) writeAll(1, `\x1b_cellhost-display:${marks}\x1b\\`);
  }
}

function pagesOf(value: unknown): unknown[] {
  const pages = typeof value === "string" && PDF_PATH.test(value) ? drawPdf(value) : [];
  return pages.length > 0 ? pages : [value];
}

/** An MCP result or list of blocks that holds an image is shown block by block. */
function blocksOf(value: unknown): unknown[] {
  const content: unknown = Object(value).content ?? value;
  const blocks = (Array.isArray(content) ? content : [value]).map((block) => {
    const { type, text, resource } = Object(block);
    if (type === "resource" && resource?.blob) return { mimeType: resource.mimeType, data: resource.blob };
    return type === "text" && typeof text === "string" ? text : block;
  });
  const isImage = (block: unknown) => /^image\//.test(Object(block).mimeType) && Object(block).data !== undefined;
  return blocks.some(isImage) ? blocks : [value];
}

function toDisplay(value: unknown): Display | undefined {
  if (typeof value === "string") return IMAGE_PATH.test(value) ? imageFile(value) : markup(value);
  const bytes = bytesOf(value);
  if (bytes) {
    const image = Object.entries(IMAGES).find(([, magic]) => magic.test(bytes.toString("latin1", 0, 12)));
    return image ? { mimeType: image[0], data: bytes.toString("base64") } : markup(bytes.toString());
  }
  const { type, mimeType, data } = Object(value);
  if (typeof mimeType !== "string" || type === "resource_link") return undefined;
  const encoding = /^text\/|(xml|json)$/.test(mimeType) ? "utf8" : "base64";
  const text = typeof data === "string" ? data : bytesOf(data)?.toString(encoding);
  if (text === undefined) throw new TypeError("display({ mimeType, data }) takes a string or bytes as data.");
  return { mimeType, data: text };
}

function imageFile(path: string): Display | undefined {
  let reason = "it is not a PNG, JPEG, GIF, WebP or SVG image";
  try {
    if (statSync(path).size > MAX_CELL_CHARACTERS) throw new RangeError(TOO_MUCH);
    const shown = toDisplay(readFileSync(path));
    if (shown?.mimeType.startsWith("image/")) return shown;
  } catch (error) {
    if (error instanceof RangeError) throw error;
    reason = codeOf(error) === "ENOENT" ? "there is no such file" : `it cannot be read (${codeOf(error)})`;
  }
  notify(`The image ${path} was not displayed: ${reason}.`);
  return undefined;
}

function markup(data: string): Display | undefined {
  if (/^\s*(<\?xml[^>]*>\s*)?(<!--[^>]*>\s*|<!doctype svg[^>]*>\s*){0,5}<svg[\s>]/i.test(data))
    return { mimeType: "image/svg+xml", data };
  return /^\s*<(!doctype html|[a-z][\w-]*[\s/>])/i.test(data) && data.trimEnd().endsWith(">")
    ? { mimeType: "text/html", data }
    : undefined;
}

function bytesOf(value: unknown): Buffer | undefined {
  if (types.isArrayBuffer(value)) return Buffer.from(value);
  return ArrayBuffer.isView(value) ? Buffer.from(value.buffer, value.byteOffset, value.byteLength) : undefined;
}
