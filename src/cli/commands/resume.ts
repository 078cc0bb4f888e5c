import { Command } from "commander";
import { CellhostError } from "../../core/errors.ts";
import type { RuntimeOptions } from "../../core/options.ts";
import { findRun, RunList, type RunSummary, runIds } from "../../runs/list.ts";
import { hasRun, readEnds } from "../../runs/read.ts";
import { createRuntime } from "../../runtime/create-runtime.ts";
import { type ApprovalFlags, addApprovalFlags, withApprovals } from "../approvals.ts";
import { type ModelFlags, withModelFlags } from "../ask-flags.ts";
import { loadOptions, parseCount, runningCommand, stateDirOf, workspaceOf } from "../common.ts";
import { interruption } from "../print-cell.ts";
import { savedSessions } from "../saved-sessions.ts";
import { progressOf, runScript, scriptPath } from "../script.ts";

interface Flags extends ModelFlags, ApprovalFlags {
  session?: string;
  timeout?: number;
  json?: true;
}

export default function resume(): Command {
  const description = "Finish a cell and the rest of its file, or an agent, after a crash or a limit";
  const command = addApprovalFlags(runningCommand("resume", description, "cellhost resume payroll"))
    .argument("[what]", 'a session\'s name, or a run from "cellhost runs": its id, the start of one, or "last"')
    .option("--session <name>", "the session's name, as exec takes it")
    .option("--timeout <ms>", "each cell's time limit in a session; 0 for none", parseCount)
    .option("--json", "print each result as a line of JSON");
  return withModelFlags(command.optionsGroup("For an agent:")).action(run);
}

async function run(what: string | undefined, flags: Flags): Promise<void> {
  if (what !== undefined && flags.session !== undefined && what !== flags.session) {
    throw invalid(`Give "${what}" or --session, not both.`);
  }
  const options = withApprovals(await loadOptions(flags), flags, true);
  if (flags.session !== undefined) return resumeSession(options, flags.session, flags);
  if (what === undefined) throw invalid('Name a session or a run. "cellhost runs" shows which are unfinished.');
  if (!(await namesRun(options, what))) return resumeSession(options, what, flags);
  const stateDir = stateDirOf(options);
  return resumeRun(options, new RunList(stateDir).get(findRun(stateDir, what)), flags);
}

/** A session's name comes before the start of an id. */
async function namesRun(options: RuntimeOptions, what: string): Promise<boolean> {
  const stateDir = stateDirOf(options);
  if (what === "last" || hasRun(stateDir, what)) return true;
  if (!runIds(stateDir).some((id) => id.startsWith(what))) return false;
  return !(await (await savedSessions(options)).list()).some(({ name }) => name === what);
}

async function resumeRun(options: RuntimeOptions, run: RunSummary, flags: Flags): Promise<void> {
  const { id, kind, name, workspace } = run;
  if (flags.workspace !== undefined && workspaceOf(flags) !== workspace) {
    throw invalid(`Run ${id} worked in ${workspace}, and is resumed there. Leave out --workspace.`);
  }
  if (kind === "agent") return resumeAgent({ ...options, workspace }, id, flags);
  if (name === undefined) {
    throw new CellhostError("cannot_resume", `Run ${id} is of a session without a name, whose variables are gone.`);
  }
  const since = new RunList(stateDirOf(options)).latestWork(run);
  if (since && since.id > id) {
    throw new CellhostError(
      "cannot_resume",
      `Run ${id} cannot be resumed, because the session "${name}" has gone on since. Its latest work is in run ${since.id}.`,
    );
  }
  return resumeSession({ ...options, workspace }, name, flags);
}

async function resumeAgent(options: RuntimeOptions, id: string, flags: Flags): Promise<void> {
  if (flags.timeout !== undefined) throw invalid(`--timeout is for a session's cells, and ${id} is an agent's run.`);
  return (await import("./ask.ts")).resumeAsk(options, id, flags);
}

async function resumeSession(options: RuntimeOptions, name: string, flags: Flags): Promise<void> {
  // This throws for a mistyped name, which opening would make into a new session.
  await (await savedSessions(options)).describe(name);
  const stateDir = stateDirOf(options);
  const latest = new RunList(stateDir).latestWork({ name, workspace: workspaceOf(options) });
  if (latest?.kind === "agent" && latest.ending !== "final") return resumeAgent(options, latest.id, flags);
  const unusable = withModelFlags(new Command()).options.find((option) => option.attributeName() in flags);
  if (unusable) throw invalid(`${unusable.long} is for an agent's run, and "${name}" is a session.`);

  await using runtime = await createRuntime(options);
  const signal = interruption();
  const start = latest && readEnds(stateDir, latest.id).first;
  const session = await runtime.open({ name, ...(start?.type === "run.started" && start.narrowed) });
  const path = await scriptPath(options, name);
  const found = progressOf(stateDir, path, session);
  const progress = found ?? { script: { cells: [], runs: [] }, next: 0, resume: true };
  progress.script.timeoutMs = flags.timeout ?? progress.script.timeoutMs;
  await runScript(session, progress, { ...flags, signal, path: found && path });
}

function invalid(message: string): CellhostError {
  return new CellhostError("invalid_argument", message);
}
