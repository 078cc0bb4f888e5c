import { relative, resolve } from "node:path";
import type { Wish } from "../core/choose-session.ts";
import { showControls } from "../core/gate-text.ts";
import type { Restored } from "../core/undo.ts";
import type { CommonFlags } from "./common.ts";
import { type Found, findSession } from "./find-session.ts";
import { formatFiles } from "./run-text.ts";

const PATIENCE_MS = 3000;

export interface UndoFlags extends CommonFlags {
  dryRun?: true;
  json?: true;
}

/** Undoes, redoes or restores in a session, and prints what that did. */
export async function change(
  name: string | undefined,
  flags: UndoFlags,
  wish: Wish,
  work: (session: Found) => Promise<Restored>,
): Promise<Restored> {
  await using session = await findSession(flags, name, wish);
  const say = () => console.error(`Waiting for ${session.title}. If a cell is running, this comes after it.`);
  const timer = setTimeout(say, PATIENCE_MS);
  const done = await work(session).finally(() => clearTimeout(timer));
  if (name === undefined && wish.kind !== "restore" && !flags.json) console.error(`In ${session.title}:`);
  console.log(flags.json ? JSON.stringify(done) : formatUndo(done));
  return done;
}

export function formatUndo({ files, notices }: Restored): string {
  return showControls([...notices, ...formatFiles(files).map((line) => `  ${line}`)].join("\n"));
}

/** A path is from the current folder if that leads into the workspace, and otherwise from the workspace. */
export function pathIn(workspace: string, given: string): string {
  const fromHere = relative(workspace, resolve(given));
  return fromHere === ".." || fromHere.startsWith("../") ? given : fromHere || ".";
}
