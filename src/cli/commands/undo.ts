import type { Command } from "commander";
import { parseCount, runningCommand } from "../common.ts";
import { rewind, type UndoFlags } from "../undo.ts";

export default function undo(): Command {
  const description = "Take back a session's last cell: its variables and its files";
  return runningCommand("undo", description, "cellhost undo work --cells 2 --dry-run")
    .argument("<session>", "the session's name")
    .option("--cells <count>", "how many cells to take back (default: 1)", parseCount)
    .option("--dry-run", "only show what would change")
    .option("--force", "also take back files that changed since; what they hold now is kept")
    .option("--json", "print the outcome as JSON")
    .action((name: string, flags: UndoFlags & { cells?: number; force?: true }) =>
      rewind(name, flags, (session) => session.undo({ cells: flags.cells, dryRun: flags.dryRun, force: flags.force })),
    );
}
