import { extname } from "node:path";
import type { Command } from "commander";
import type { Language } from "../../core/cell.ts";
import { CellhostError } from "../../core/errors.ts";
import { hasCopies } from "../../history/index.ts";
import { startRuntime } from "../../runtime/create-runtime.ts";
import { openSession } from "../../runtime/open-session.ts";
import { type ApprovalFlags, addApprovalFlags, withApprovals } from "../approvals.ts";
import { readSource, splitCells } from "../cells.ts";
import {
  type CommonFlags,
  languageNamed,
  loadOptions,
  parseCount,
  parseLanguage,
  runningCommand,
  stateDirOf,
  workspaceOf,
} from "../common.ts";
import { interruption } from "../print-cell.ts";
import { runScript, scriptPath } from "../script.ts";

interface Flags extends CommonFlags, ApprovalFlags {
  code?: string;
  lang?: Language;
  session?: string;
  timeout?: number;
  keepGoing?: boolean;
  keepVersions?: boolean;
  json?: boolean;
}

export default function exec(): Command {
  return addApprovalFlags(
    runningCommand("exec", "Run code in a sandboxed session", "cellhost exec --session work -c 'total = 6 * 7; total'"),
  )
    .argument("[file]", 'a file, split into cells at "# %%" or "// %%"; - for stdin')
    .option("-c, --code <code>", "the code to run")
    .option(
      "--lang <language>",
      "python, javascript or typescript (default: from the file or the session)",
      parseLanguage,
    )
    .option("--session <name>", "keep the variables under this name")
    .option("--timeout <ms>", "each cell's time limit; 0 for none", parseCount)
    .option("--keep-going", "run the remaining cells after one fails")
    .option("--keep-versions", "keep copies of changed files for the studio's diffs, as a named session does")
    .option("--json", "print each cell's result as a line of JSON")
    .action(run);
}

async function run(file: string | undefined, flags: Flags): Promise<void> {
  if (flags.approvals === "stdin" && flags.code === undefined && (file ?? "-") === "-") {
    throw new CellhostError(
      "invalid_argument",
      "stdin cannot carry both the code and the approvals. Give a file or -c.",
    );
  }
  const cells = await cellsOf(file, flags.code);
  const language = flags.lang ?? languageNamed(extname(file ?? "").slice(1));
  const options = withApprovals(await loadOptions(flags), flags, flags.session !== undefined);
  if (flags.keepVersions && options.history === false) {
    throw new CellhostError("invalid_argument", '--keep-versions needs history, and the config has "history": false.');
  }
  const name = flags.session;
  await using runtime = await startRuntime(options);
  const signal = interruption();
  // One command is not worth a first copy of the workspace. But where there is a history, it must not have a gap.
  const keeps = name !== undefined || flags.keepVersions || hasCopies(stateDirOf(options), workspaceOf(options));
  const undoable = keeps ? undefined : false;
  const session = await openSession(runtime.services, { language, name, undoable });
  const script = { cells, keepGoing: flags.keepGoing, timeoutMs: flags.timeout, runs: [] };
  const path = name === undefined ? undefined : await scriptPath(options, name);
  await runScript(session, { script, next: 0 }, { ...flags, signal, path });
}

async function cellsOf(file: string | undefined, code: string | undefined): Promise<string[]> {
  if (code !== undefined && file !== undefined)
    throw new CellhostError("invalid_argument", "Give a file or -c, not both.");
  if (code !== undefined) return [code];
  if (file === undefined && process.stdin.isTTY) {
    throw new CellhostError("invalid_argument", "There is nothing to run. Give a file, -c CODE, or - for stdin.");
  }
  return splitCells(await readSource(file ?? "-"));
}
