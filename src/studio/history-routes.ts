import { type Context, Hono } from "hono";
import { z } from "zod";
import { idOf } from "../core/choose-session.ts";
import type { Histories } from "./histories.ts";
import { move, restore } from "./moves.ts";
import { bodyOf, parseBody } from "./parse-body.ts";

const MOVE = z.strictObject({ kind: z.enum(["undo", "bringBack", "redo"]), confirm: z.string().optional() });
const RESTORE = z.strictObject({ path: z.string(), confirm: z.string().optional() });

/** Under /api/runs/:id. Nothing is begun for a page that has stopped waiting. */
export function historyRoutes(histories: Histories): Hono {
  const find = (c: Context) => histories.find(c.req.param("id") ?? "");
  const entryOf = (c: Context) => idOf(c.req.param("entry")) ?? "";
  return new Hono()
    .get("/session", async (c) => c.json(await histories.state(await find(c))))
    .get("/history", async (c) => c.json(await histories.list(await find(c), c.req.raw.signal)))
    .get("/history/:entry/diff", async (c) =>
      c.json(await histories.use(await find(c), c.req.raw.signal, (history) => history.diff(entryOf(c)))),
    )
    .post("/history/:entry/move", async (c) => {
      const request = parseBody(MOVE, await bodyOf(c));
      const found = await find(c);
      return c.json(
        await histories.useEntry(found, entryOf(c), c.req.raw.signal, (history, entry) =>
          move(history, entry, { ...request, givesUp: found.unfinished }),
        ),
      );
    })
    .post("/history/:entry/restore", async (c) => {
      const request = parseBody(RESTORE, await bodyOf(c));
      return c.json(
        await histories.useEntry(await find(c), entryOf(c), c.req.raw.signal, (history, entry) =>
          restore(history, entry, request),
        ),
      );
    });
}
