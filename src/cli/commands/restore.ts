import type { Command } from "commander";
import { idOf } from "../../core/choose-session.ts";
import { showControls } from "../../core/gate-text.ts";
import type { Version } from "../../core/undo.ts";
import { type CommonFlags, runningCommand, table, workspaceOf } from "../common.ts";
import { findSession, optionsWithHistory } from "../find-session.ts";
import { change, pathIn } from "../undo.ts";

interface RestoreFlags extends CommonFlags {
  before?: string;
  session?: string;
  list?: true;
  dryRun?: true;
  json?: true;
}

export default function restore(): Command {
  const description = "Bring back a file or a folder as it was before a cell or an undo changed it";
  return runningCommand("restore", description, "cellhost restore notes.md\ncellhost restore data/ --before 12")
    .argument("<path>", "a file or a folder in the workspace")
    .option("--before <id>", "an entry's id, or a key from --list (default: the latest to change the path)")
    .option("--session <name>", "the session whose number that is, if several have it")
    .option("--list", "only show the entries that changed the path")
    .option("--dry-run", "only say what would change")
    .option("--json", "print the outcome as JSON")
    .action(run);
}

async function run(given: string, flags: RestoreFlags): Promise<void> {
  const [path, before] = [pathIn(workspaceOf(await optionsWithHistory(flags)), given), idOf(flags.before)];
  const wish = { kind: "restore", path, id: before } as const;
  if (!flags.list) {
    const { left } = await change(flags.session, flags, wish, (it) =>
      it.restore(path, { before, dryRun: flags.dryRun, by: "user" }),
    );
    if (left.length > 0) process.exitCode = 1;
    return;
  }
  await using session = await findSession(flags, flags.session, wish);
  const versions = await session.versions(path);
  console.log(flags.json ? JSON.stringify(versions) : format(versions, given));
}

function format(outcome: Version[], path: string): string {
  if (outcome.length === 0) return showControls(`History has no change to ${path}.`);
  const row = ({ key, id, kind, at, change }: Version) => [
    key,
    `${kind} ${id ?? ""}`,
    change,
    new Date(at).toLocaleString(),
  ];
  return table(["KEY", "ENTRY", "CHANGE", "WHEN"], outcome.map(row));
}
