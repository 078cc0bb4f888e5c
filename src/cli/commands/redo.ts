import type { Command } from "commander";
import { runningCommand } from "../common.ts";
import { SESSION_ARGUMENT } from "../find-session.ts";
import { change, type UndoFlags } from "../undo.ts";

export default function redo(): Command {
  return runningCommand("redo", "Take back a session's latest undo", "cellhost redo work")
    .argument(...SESSION_ARGUMENT)
    .option("--dry-run", "only show what would change")
    .option("--json", "print the outcome as JSON")
    .action(async (name: string | undefined, flags: UndoFlags) => {
      await change(name, flags, { kind: "redo" }, (session) => session.redo({ dryRun: flags.dryRun, by: "user" }));
    });
}
