import { type Command, Option } from "commander";
import { idOf } from "../../core/choose-session.ts";
import type { UndoOptions } from "../../core/undo.ts";
import { parseCount, runningCommand } from "../common.ts";
import { SESSION_ARGUMENT } from "../find-session.ts";
import { change, pathIn, type UndoFlags } from "../undo.ts";

type Flags = UndoFlags & Pick<UndoOptions, "cells" | "only" | "force"> & { to?: string; path?: string[] };

export default function undo(): Command {
  const description = "Take back a session's last cell: its variables and its files";
  return runningCommand("undo", description, "cellhost undo\ncellhost undo work --to 12 --dry-run")
    .argument(...SESSION_ARGUMENT)
    .option("--cells <count>", "how many cells to take back (default: 1)", parseCount)
    .option("--to <id>", "go to the state after this cell, even an undone one, or to a mark")
    .addOption(new Option("--only <part>", "leave the other as it is").choices(["files", "variables"]))
    .option("--path <path>", "take back only this file or folder; may be repeated", (path, all: string[] = []) => [
      ...all,
      path,
    ])
    .option("--dry-run", "only show what would change")
    .option("--force", "also take back files that changed since; what they hold now is kept")
    .option("--json", "print the outcome as JSON")
    .action(async (name: string | undefined, flags: Flags) => {
      const [{ cells, only, dryRun, force }, to] = [flags, idOf(flags.to)];
      await change(name, flags, { kind: "undo", id: to }, (session) => {
        const paths = flags.path?.map((path) => pathIn(session.workspace, path));
        return session.undo({ cells, to, only, paths, dryRun, force, by: "user" });
      });
    });
}
