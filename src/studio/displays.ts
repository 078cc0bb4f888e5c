import { Hono } from "hono";
import { isSameSecret, signed } from "../http/guard.ts";
import { whole } from "../runs/read.ts";
import { readEvent } from "./steps.ts";

const RASTER = /^image\/(png|jpeg|gif|webp)$/;
const MARKUP = ["text/html", "image/svg+xml"];
// The policy sandboxes the document even when it is opened in a tab of its own.
const POLICY =
  "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'";
/** These can make a browser connect to a host ahead of need, which no policy covers. */
const CONNECTING_TAG = /<(link|i?frame|object|embed)/gi;
const STYLE = `
html { font: 13px/1.45 Inter, system-ui, sans-serif; color: light-dark(#1d2126, #e2e5e9) }
body { margin: 0 } svg, img { max-width: 100%; height: auto } pre { margin: 0; white-space: pre-wrap }
table { border: 0; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { border: 0; border-bottom: 1px solid #8884; padding: 3px 10px; text-align: right; white-space: nowrap }`;
/** A colour in a tag or a style sheet. The same word in a table's text chooses none. */
const OWN_COLOURS = /<(svg|img)|<[^<>]*(color|background)[\w-]*\s*[:=]|<style[^<]*(color|background)[\w-]*\s*:/i;

export function displayUrl(token: string, runId: string, ref: string, index: number | string): string {
  return signed(token, `/displays/${runId}/${ref}/${index}`);
}

export function displayRoutes(stateDir: string, token: string): Hono {
  return new Hono().get("/displays/:runId/:ref/:index/:signature", (c) => {
    const { runId, ref, index } = c.req.param();
    if (!isSameSecret(c.req.path, displayUrl(token, runId, ref, index))) return c.notFound();
    const stored = readEvent(stateDir, runId, ref);
    const event = whole(stateDir, { ...stored, blobs: stored.blobs?.filter(({ path }) => path[2] === Number(index)) });
    const display = event.type === "cell.finished" ? event.cell.displays[Number(index)] : undefined;
    if (!display) return c.notFound();

    const { mimeType, data } = display;
    c.header("content-security-policy", POLICY);
    if (RASTER.test(mimeType)) return c.body(Buffer.from(data, "base64"), 200, { "content-type": mimeType });
    if (MARKUP.includes(mimeType)) return c.html(documentOf(data.replace(CONNECTING_TAG, "<wbr")));
    return c.html(documentOf(`<pre>${data.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</pre>`));
  });
}

/** Markup that chooses colours of its own expects a white page. The rest follows the theme. */
function documentOf(markup: string): string {
  const scheme = OWN_COLOURS.test(markup) ? "light; background: #fff; padding: 8px" : "light dark";
  return `<!doctype html><style>${STYLE} html { color-scheme: ${scheme} }</style>${markup}`;
}
