import type { Command } from "commander";
import { idOf } from "../../core/choose-session.ts";
import { showControls } from "../../core/gate-text.ts";
import { entryColumns, FILE_SIGNS } from "../../core/history-text.ts";
import { type CommonFlags, runningCommand, table } from "../common.ts";
import { findSession, SESSION_ARGUMENT } from "../find-session.ts";

export default function history(): Command {
  const description = "List what has changed a session's variables and files";
  return runningCommand("history", description, "cellhost history\ncellhost history work --id 12")
    .argument(...SESSION_ARGUMENT)
    .option("--id <id>", "show what this entry did to the files")
    .option("--json", "print it as JSON")
    .action(run);
}

async function run(name: string | undefined, flags: CommonFlags & { id?: string; json?: true }): Promise<void> {
  await using session = await findSession(flags, name);
  if (flags.id !== undefined) {
    const diff = await session.diff(idOf(flags.id));
    return console.log(flags.json ? JSON.stringify({ diff }) : showControls(diff || "It changed no file."));
  }
  const entries = await session.history();
  if (flags.json) return console.log(JSON.stringify(entries));
  if (entries.length === 0) return console.log(`The history of ${session.title} is empty.`);
  const rows = entries.map((entry) => entryColumns(entry).toSpliced(1, 0, new Date(entry.at).toLocaleTimeString()));
  console.error(`The history of ${session.title}, oldest first. Files: ${FILE_SIGNS}.`);
  console.log(table(["ID", "TIME", "ENTRY", "CODE", "FILES"], rows));
  if (session.others) console.error(`Other open sessions have their own: ${session.others}.`);
}
