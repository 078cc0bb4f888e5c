import { relative, resolve } from "node:path";
import type { Command } from "commander";
import { showControls } from "../../core/gate-text.ts";
import type { Restored, Version } from "../../core/undo.ts";
import { openHistory, Timeline } from "../../history/index.ts";
import { restore as restoreIn, versionsOf } from "../../history/restore.ts";
import { sessionFolder } from "../../session/named.ts";
import { localSessions } from "../../session/saved-sessions.ts";
import { type CommonFlags, command, loadOptions, stateDirOf, table, workspaceOf } from "../common.ts";
import { formatUndo } from "../undo.ts";

interface RestoreFlags extends CommonFlags {
  before?: string;
  session?: string;
  list?: true;
  json?: true;
}

export default function restore(): Command {
  const description = "Bring back a file or a folder as it was before a cell or an undo changed it";
  return command("restore", description, "cellhost restore notes.md\ncellhost restore data/ --before 12")
    .argument("<path>", "a file or a folder in the workspace")
    .option("--before <id>", "an entry's number, or a key from --list (default: the latest to change the path)")
    .option("--session <name>", "the session whose number that is, if several have it")
    .option("--list", "only show the entries that changed the path")
    .option("--json", "print the outcome as JSON")
    .action(run);
}

/** No session is opened, so this works beside one that another process holds, and after one that had no name. */
async function run(given: string, flags: RestoreFlags): Promise<void> {
  const options = await loadOptions(flags);
  const where = { stateDir: stateDirOf(options), workspace: workspaceOf(options) };
  const fromHere = relative(where.workspace, resolve(given));
  const path = fromHere.startsWith("..") ? given : fromHere || ".";
  const history = openHistory({ ...options.history, ...where });
  const names = (await localSessions(where).list()).map(({ name }) => name);
  const timelineOf = (name: string) =>
    new Timeline(history.cells, sessionFolder(where.stateDir, where.workspace, name));
  const asker = { session: flags.session, timelines: new Map(names.map((name) => [name, timelineOf(name)])) };
  const before = /^\d+$/.test(flags.before ?? "") ? Number(flags.before) : flags.before;
  try {
    const index = history.join();
    const outcome = flags.list ? versionsOf(index, asker, path) : await restoreIn(index, asker, path, { before });
    console.log(flags.json ? JSON.stringify(outcome) : format(outcome, given));
    if ("left" in outcome && outcome.left.length > 0) process.exitCode = 1;
  } finally {
    await history.close();
  }
}

function format(outcome: Restored | Version[], path: string): string {
  if ("left" in outcome) return formatUndo(outcome);
  if (outcome.length === 0) return showControls(`History has no change to ${path}.`);
  const row = ({ key, id, kind, at, change }: Version) => [
    key,
    `${kind} ${id ?? ""}`,
    change,
    new Date(at).toLocaleString(),
  ];
  return table(["KEY", "ENTRY", "CHANGE", "WHEN"], outcome.map(row));
}
