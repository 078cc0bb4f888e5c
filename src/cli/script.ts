// A file's cells, run in order. A named session keeps them in `script.json` until they have run, so that a resume can
// run the rest. How far they got is read from the records, which cannot disagree with what was done.
import { rmSync } from "node:fs";
import { join } from "node:path";
import type { Cell } from "../core/cell.ts";
import { visible } from "../core/gate-text.ts";
import type { RuntimeOptions } from "../core/options.ts";
import { readJsonFile, writeJsonFile } from "../files/json-file.ts";
import { RunList } from "../runs/list.ts";
import { hasRun, readEnds, readRecords } from "../runs/read.ts";
import { sessionFolder } from "../session/named.ts";
import type { RunOptions, Session } from "../session/public.ts";
import { stateDirOf, workspaceOf } from "./common.ts";
import { cellPrinter, exitCodeOf } from "./print-cell.ts";

const VERSION = 1;

export interface Script {
  cells: string[];
  keepGoing?: boolean;
  timeoutMs?: number;
  /** The runs that have worked on it, oldest first. */
  runs: string[];
}

/** A script, and where to go on with it. */
export interface Progress {
  script: Script;
  /** The index of the first cell that has not begun. */
  next: number;
  /** Whether the session's unfinished cell comes first. */
  resume?: boolean;
}

export async function scriptPath(options: RuntimeOptions, name: string): Promise<string> {
  const isLocal = !options.cluster || options.cluster.sessions === "local";
  const folderOf = isLocal ? sessionFolder : (await import("../cluster/sessions/workspaces.ts")).callerFolder;
  return join(folderOf(stateDirOf(options), workspaceOf(options), name), "script.json");
}

/** Prints each result and sets the exit code. With a `path`, the script is kept there while it can be resumed. */
export async function runScript(
  session: Session,
  { script, next, resume }: Progress,
  how: { path?: string; signal: AbortSignal; json?: boolean; events?: string },
): Promise<void> {
  const { path, signal } = how;
  const steps = script.cells.slice(next).map((code) => (options: RunOptions) => session.run(code, options));
  if (resume) steps.unshift((options) => session.resume(options));
  if (path && script.cells.length > 1) {
    writeJsonFile(path, VERSION, { ...script, runs: [...script.runs, session.runId] }, true);
  }

  const printer = how.json ? undefined : cellPrinter(how);
  for (const step of steps) {
    const cell = await step({ timeoutMs: script.timeoutMs, signal, onOutput: printer?.onOutput });
    if (printer) printer.finish(cell);
    else console.log(JSON.stringify(cell));
    process.exitCode ||= exitCodeOf(cell);
    if (cell.status === "suspended") {
      const next = `"cellhost approve ID" or deny, then "cellhost resume ${visible(session.name ?? "")}" with the same config`;
      return how.events ? undefined : console.error(`Go on with ${next}.`);
    }
    if (!goesOn(cell.status, script) || signal.aborted) break;
  }
  if (path && steps.length > 0) rmSync(path, { force: true });
}

/** The script that was cut off in this session, if there is one and the session has done nothing else since. */
export function progressOf(stateDir: string, path: string, session: Session): Progress | undefined {
  const stored = readJsonFile(path, VERSION);
  if (!isStrings(stored?.cells) || !isStrings(stored.runs)) return undefined;
  const script = stored as unknown as Script;
  const unsure = (why: string) => void console.error(`The rest of the file is not run: ${why}. It is in ${path}.`);
  const [first = ""] = script.runs;
  if (![first, ...script.runs].every((id) => hasRun(stateDir, id))) return unsure("its record is pruned");

  const [list, runs] = [new RunList(stateDir), [] as string[]];
  for (const { id } of list.of(list.get(first))) {
    if (id < first) break;
    runs.unshift(id);
  }
  if (runs.some((id) => !script.runs.includes(id) && list.hasNewStep(id))) return undefined;
  const { steps, last, hasGap } = readRecords(stateDir, runs, "all");
  const begun = steps.filter((step) => step.type === "cell" && !step.attempts[0]?.resumed).length;
  if (hasGap) return unsure("its record is damaged");
  if (!last) return undefined;
  if (session.unfinished) return { script, next: begun, resume: true };

  if (begun >= script.cells.length || !last.status || !goesOn(last.status, script)) return undefined;
  const opened = readEnds(stateDir, session.runId).first;
  const isSaved = opened?.type === "run.started" && opened.after === last.started.cellId;
  return isSaved
    ? { script, next: begun }
    : unsure(`the variables after cell ${last.started.cellId} had not been saved`);
}

function goesOn(status: Cell["status"], { keepGoing }: Script): boolean {
  return status === "ok" || (keepGoing === true && status !== "aborted");
}

function isStrings(value: unknown): value is string[] {
  return Array.isArray(value) && value.every((item) => typeof item === "string");
}
