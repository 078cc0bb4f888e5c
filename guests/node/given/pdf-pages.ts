import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { codeOf } from "../../../src/core/errors.ts";
import { notify } from "../notices.ts";

const MAX_PAGES = 4;
const LONG_SIDE_PIXELS = 1200;
const HOW =
  'nothing here can draw a PDF. Use await install_packages(["mupdf"]), and then: const m = await import("mupdf"); ' +
  'display(m.Document.openDocument(require("fs").readFileSync(path), "application/pdf").loadPage(0)' +
  ".toPixmap(m.Matrix.scale(1.5, 1.5), m.ColorSpace.DeviceRGB).asPNG())";

/** The first pages of a PDF as PNGs, drawn by poppler. If there are none, or not all, a notice says why. */
export function drawPdf(path: string): Uint8Array[] {
  const folder = mkdtempSync(join(tmpdir(), "pages-"));
  try {
    const options = ["-png", "-l", String(MAX_PAGES + 1), "-scale-to", String(LONG_SIDE_PIXELS)];
    const { error } = spawnSync("pdftoppm", [...options, resolve(path), join(folder, "page")], { stdio: "ignore" });
    const pages = readdirSync(folder).sort();
    const isAbsent = ["ENOENT", "EACCES"].includes(String(codeOf(error)));
    const reason = !existsSync(path) ? "there is no such file" : isAbsent ? HOW : "it cannot be drawn";
    if (pages.length === 0) notify(`${path} was not displayed: ${reason}.`);
    if (pages.length > MAX_PAGES) notify(`Only the first ${MAX_PAGES} pages of ${path} were displayed.`);
    return pages.slice(0, MAX_PAGES).map((page) => readFileSync(join(folder, page)));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
