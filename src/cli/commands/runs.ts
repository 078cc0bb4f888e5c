import { existsSync, writeFileSync } from "node:fs";
import { type Command, InvalidArgumentError } from "commander";
import { CellhostError, messageOf } from "../../core/errors.ts";
import { exportCassette } from "../../runs/cassette.ts";
import { pinnedFolder } from "../../runs/layout.ts";
import { findRun, RunList, type RunSummary } from "../../runs/list.ts";
import { toNotebook } from "../../runs/notebook.ts";
import { prunable, removeRun, runsOf } from "../../runs/prune.ts";
import { followRun, type Page, readPages, readRun, whole } from "../../runs/read.ts";
import { spendOf } from "../../runs/spend.ts";
import { resumableRuns } from "../../session/resume.ts";
import { command, loadOptions, parseCount, stateDirOf, subcommand, workspaceOf } from "../common.ts";
import { formatRuns, transcriber } from "../run-text.ts";

const RUN = 'a run\'s id, the start of one, or "last"';

export default function runs(): Command {
  const parent = command("runs", "List, show, follow, export and prune run records", "cellhost runs show last");
  const stateDir = async () => stateDirOf(await loadOptions(parent.opts()));
  // Without the flag these commands cover every workspace.
  const workspace = () => (parent.opts().workspace === undefined ? undefined : workspaceOf(parent.opts()));
  const find = async (run: string) => findRunIn(await stateDir(), run, workspace());

  subcommand(parent, "list", "list runs, newest first", "list -n 10")
    .option("-n, --limit <count>", "list only the newest (default: 50 in a terminal, else all)", parseCount)
    .option("--json", "print them as a JSON array")
    .action(async (flags) => list(await stateDir(), { ...flags, workspace: workspace() }));
  subcommand(parent, "show", "print a run's cells, calls and gates", "show last")
    .argument("<run>", RUN)
    .option("--json", "print its events, one a line")
    .action(async (run, flags) => print(await stateDir(), await find(run), readPages, flags.json));
  subcommand(parent, "follow", "print a run as it happens, until it ends", "follow last")
    .argument("<run>", RUN)
    .option("--json", "print its events, one a line")
    .action(async (run, flags) => print(await stateDir(), await find(run), followRun, flags.json));
  subcommand(parent, "export", "write a run as a Jupyter notebook, or as a cassette to replay", "export last run.ipynb")
    .argument("<run>", RUN)
    .argument("[file]", "where to write it (default: stdout)")
    .option("--cassette", 'write a cassette for "cellhost replay"')
    .option("-o, --output <file>", "the same as the file argument")
    .action(async (run, file, flags) => {
      if (file && flags.output)
        throw new CellhostError("invalid_argument", "Give the file once: as an argument, or with -o.");
      exportRun(await stateDir(), await find(run), flags.cassette, flags.output ?? file);
    });
  subcommand(parent, "prune", "remove old runs; live ones always stay", "prune --older-than 7d --dry-run")
    .option("--older-than <age>", "such as 90m, 12h or 7d (default: 30d, or any age with --keep)", milliseconds)
    .option("--keep <count>", "spare this many of the newest", parseCount)
    .option("--unfinished", "also remove unfinished runs, which can then no longer be resumed")
    .option("--dry-run", "only list what would go")
    .action(async (flags) => prune(await stateDir(), { ...flags, workspace: workspace() }));
  return parent;
}

function runsIn(stateDir: string, workspace: string | undefined): Iterable<RunSummary> {
  const all = new RunList(stateDir).all();
  return workspace === undefined ? all : runsOf([...all], workspace);
}

function findRunIn(stateDir: string, given: string, workspace: string | undefined): string {
  if (workspace === undefined) return findRun(stateDir, given);
  const id = given === "last" ? undefined : findRun(stateDir, given);
  for (const run of runsIn(stateDir, workspace)) if (id ? run.id === id : !run.parent && !run.replays) return run.id;
  throw new CellhostError("not_found", `${workspace} has no run "${given}". Leave --workspace out to look in all.`);
}

function list(stateDir: string, { json, limit, workspace }: { json?: true; limit?: number; workspace?: string }): void {
  const most = limit ?? (process.stdout.isTTY && !json ? 50 : Number.POSITIVE_INFINITY);
  const runs: RunSummary[] = [];
  let more = false;
  for (const run of runsIn(stateDir, workspace)) {
    more = runs.length >= most;
    if (more) break;
    runs.push(run);
  }
  // A run's children are newer than it is, so they are all here.
  const spent = spendOf(runs.map((run) => ({ ...run, own: run.ownUsage ?? run.usage })));
  for (const run of runs) if (run.state === "unfinished") run.usage = spent.get(run.id) ?? run.usage;
  const linksOf = new RunList(stateDir).linker(runs);
  if (json) console.log(JSON.stringify(runs.map((run) => ({ ...run, status: linksOf(run).status }))));
  else if (runs.length > 0) console.log(formatRuns(stateDir, runs));
  else if (!more) console.error(`There are no runs in ${stateDir}.`);
  if (more && limit === undefined) console.error("There are older runs. --limit lists more.");
}

async function print(stateDir: string, runId: string, pages: typeof readPages | typeof followRun, json?: true) {
  const transcribe = transcriber(pages === followRun);
  const text = ({ events }: Page) =>
    events.map((event) => (json ? `${JSON.stringify(whole(stateDir, event))}\n` : transcribe(event))).join("");
  for await (const page of pages(stateDir, runId)) {
    process.stdout.write(text(page));
    if (page.damaged > 0) console.error(`Skipped ${page.damaged} damaged line(s) of the record.`);
  }
  if (json) return;
  const runs = new RunList(stateDir);
  const outcome = runs.linker([...runs.all()])(runs.get(runId)).status;
  console.log(`\nThe run is ${outcome === "failed" ? "finished" : outcome}.`);
}

function exportRun(stateDir: string, runId: string, cassette: boolean, file: string | undefined): void {
  const text = cassette
    ? exportCassette(stateDir, runId)
    : `${JSON.stringify(toNotebook(readRun(stateDir, runId)), null, 1)}\n`;
  try {
    if (file === undefined) process.stdout.write(text);
    else writeFileSync(file, text);
  } catch (error) {
    throw new CellhostError("invalid_argument", `Cannot write ${file}: ${messageOf(error)}`);
  }
  if (cassette && existsSync(pinnedFolder(stateDir, runId))) {
    console.error(
      "The cassette includes the variables that the run started with. Personal data in them is not masked.",
    );
  }
}

function prune(
  stateDir: string,
  flags: { olderThan?: number; keep?: number; unfinished?: true; dryRun?: true; workspace?: string },
): void {
  const { keep, olderThan = keep === undefined ? milliseconds("30d") : 0, unfinished = false, workspace } = flags;
  const spared = unfinished ? undefined : resumableRuns(stateDir);
  const going = prunable(stateDir, { before: Date.now() - olderThan, keep: keep ?? 0, unfinished, workspace, spared });
  if (!flags.dryRun) for (const { id } of going) removeRun(stateDir, id);
  else if (going.length > 0) console.log(formatRuns(stateDir, going, [...new RunList(stateDir).all()]));
  console.log(`${flags.dryRun ? "Would remove" : "Removed"} ${going.length} run${going.length === 1 ? "" : "s"}.`);
}

function milliseconds(text: string): number {
  const [, amount, unit = ""] = /^(\d+)([smhd])$/.exec(text) ?? [];
  const seconds = { s: 1, m: 60, h: 3600, d: 86_400 }[unit];
  if (!seconds) throw new InvalidArgumentError("Give a number and a unit, such as 90m, 12h or 7d.");
  return Number(amount) * seconds * 1000;
}
