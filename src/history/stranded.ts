// A host that dies while a resumed cell catches up leaves other people's changes set aside. Its session may never be
// opened again, so a note in the workspace's history lets any session return them.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { readJsonFile, writeJsonFile } from "../files/json-file.ts";
import { isAlive, thisOwner } from "../files/owner.ts";
import { areChanges, type Change, listed, repositoryOf } from "./entry.ts";
import { leftNotices, list } from "./notices.ts";
import type { Pending } from "./pending.ts";
import { hashOf } from "./store/contents.ts";
import { filesIn } from "./store/layout.ts";
import { Ledger } from "./store/ledger.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

const VERSION = 1;

function noteOf({ folder }: WorkspaceIndex, session: string): string {
  return join(folder, "aside", `${hashOf(session).slice(0, 16)}.json`);
}

/** Call before the files are put back. Throws if the note cannot be written. */
export function noteSetAside(index: WorkspaceIndex, session: string, pending: Pending[]): void {
  const theirs = pending.filter(({ rule, path }) => rule === "merge" && !repositoryOf(path));
  const bases = new Map(theirs.toReversed().map(({ path, base }) => [path, base]));
  const changes = new Map(
    theirs.map(({ path, entry }): [string, Change] => [path, { path, before: entry, after: bases.get(path) }]),
  );
  writeJsonFile(noteOf(index, session), VERSION, { owner: thisOwner(), session, changes: [...changes.values()] });
}

export function forgetSetAside(index: WorkspaceIndex, session: string): void {
  rmSync(noteOf(index, session), { force: true });
}

/** Returns what dead hosts had set aside for other sessions' cells, and gives the notices. */
export async function returnStranded(index: WorkspaceIndex): Promise<string[]> {
  const notices: string[] = [];
  for (const { name } of index.store ? filesIn(join(index.folder, "aside")) : []) {
    const { owner, session, changes } =
      (name.endsWith(".json") && readJsonFile(join(index.folder, "aside", name), VERSION)) || {};
    if (typeof owner !== "string" || typeof session !== "string" || isAlive(owner) || !areChanges(changes)) continue;
    const { rewrite } = await import("./rewrite.ts");
    const done = await rewrite(index, [changes], { entry: { key: Ledger.newKey(), kind: "resume", session } });
    rmSync(join(index.folder, "aside", name), { force: true });
    const back = listed(done.changes).map(({ path }) => path);
    notices.push(
      `A host stopped while it resumed a cell of the session ${list([JSON.stringify(session)])}. The files of that cell, and ` +
        "any edits to them, may be as they were before it until that session is opened.",
      ...(back.length > 0 ? [`These had been set aside for it, and are back: ${list(back)}.`] : []),
      ...leftNotices(done.left, "These had been set aside for it, and `cellhost restore PATH --list` has them"),
    );
  }
  return notices;
}
