import { describeCall } from "../calls/recording.ts";
import type { Cell, FileChange } from "../core/cell.ts";
import { showControls, visible } from "../core/gate-text.ts";
import { count } from "../core/text.ts";
import type { Usage } from "../core/tool.ts";
import { RunList, type RunSummary } from "../runs/list.ts";
import type { StoredEvent } from "../runs/parse.ts";
import { table } from "./common.ts";

const SHOWN_FILES = 20;

/** `all` has every run that is newer than one of `runs`. */
export function formatRuns(stateDir: string, runs: RunSummary[], all = runs): string {
  const linksOf = new RunList(stateDir).linker(all);
  const rows = runs.map((run) => [
    run.id,
    linksOf(run).status,
    localTime(run.startedAt),
    `${run.cells}`,
    `${run.calls}`,
    spend(run.usage),
    visible(subject(run).slice(0, 60)),
  ]);
  return table(["RUN", "STATE", "STARTED", "CELLS", "CALLS", "SPEND", "WHAT"], rows);
}

/** Turns a run's events, given in order, into a transcript. With `live`, output is shown as it was streamed. */
export function transcriber(live: boolean): (event: StoredEvent) => string {
  const calls = new Map<string, string>();
  /** The call of each open gate. */
  const gates = new Map<string, string>();
  const describe = (event: StoredEvent): string => {
    switch (event.type) {
      case "run.started":
        return `Run ${event.runId}, ${localTime(event.at)}, in ${event.workspace}: ${subject(event)}\n`;
      case "cell.started":
        return `\nCell ${event.cellId}${event.resumed ? " (resumed)" : ""}\n${indented("  | ", event.code)}`;
      case "cell.output":
        return live ? event.text : "";
      case "cell.finished":
        return (live ? "" : indented("  ", event.cell.stdout) + indented("  ", event.cell.stderr)) + ending(event.cell);
      case "variable.set":
        return `\nSet ${event.name}\n`;
      case "session.undone":
        return `\n${event.redo ? "Redo" : "Undo"}\n${indented("  ", [...event.notices, ...formatFiles(event.files, SHOWN_FILES)].join("\n"))}`;
      case "session.restored":
        return `\nRestore\n${indented("  ", [...event.notices, ...formatFiles(event.files, SHOWN_FILES)].join("\n"))}`;
      case "session.marked":
        return `\nMark ${event.name}\n`;
      case "session.reset":
        return "\nReset\n";
      case "command.started":
        return `\nCommand ${event.commandId}\n${indented("  $ ", event.argv.join(" "))}`;
      case "command.finished": {
        const { stdout, stderr, files, exitCode } = event.result;
        const lines = [
          stdout,
          stderr,
          ...formatFiles(files, SHOWN_FILES),
          `command ${event.commandId} exited with ${exitCode}`,
        ];
        return lines.map((line) => indented("  ", line)).join("");
      }
      case "call.started":
        calls.set(event.callId, event.tool);
        return `  call ${visible(describeCall(event))}${event.replayed ? " from the record" : ""}\n`;
      case "cell.values":
      case "call.invoked":
        return "";
      case "call.finished": {
        const { outcome, callId } = event;
        const tool = calls.get(callId);
        calls.delete(callId);
        if (event.cancelled && [...gates.values()].includes(callId)) return "    The cell went to disk at this gate.\n";
        const text = outcome.kind === "failed" ? `${outcome.code}: ${outcome.message}` : JSON.stringify(outcome.value);
        return `    ${visible(`${tool} -> ${text}`.slice(0, 300))}\n`;
      }
      case "gate.opened":
        gates.set(event.gate.id, event.callId);
        return `    gate ${event.gate.id} opened for ${visible(event.gate.tool)}\n`;
      case "gate.closed":
        gates.delete(event.gateId);
        return `    gate ${event.gateId} ${event.decision}\n`;
      case "run.finished":
        return event.ending ? `\nEnded with ${event.ending}: ${JSON.stringify(event.answer ?? null)}\n` : "";
    }
  };
  return (event) => showControls(describe(event));
}

/** A line for each file, up to `max`. */
export function formatFiles(files: FileChange[], max = files.length): string[] {
  const lines = files.slice(0, max).map(({ path, change }) => `${change.padEnd(8)} ${visible(path)}`);
  return files.length > max ? [...lines, `and ${count(files.length - max, "more file")}`] : lines;
}

function ending({ status, repr, result, final, displays, files, error, notices, durationMs }: Cell): string {
  const values = Object.entries({ result, final }).filter(([, value]) => value !== undefined);
  const lines = [
    repr,
    ...values.map(([name, value]) => `${name}: ${JSON.stringify(value).slice(0, 1000)}`),
    ...displays.map(({ mimeType }) => `[${mimeType}]`),
    ...formatFiles(files, SHOWN_FILES),
    error?.traceback || error?.message,
    ...notices,
    `${status} in ${Math.round(durationMs)} ms`,
  ];
  return lines.map((line) => indented("  ", line ?? "")).join("");
}

function subject({
  question,
  replays,
  name,
  language,
}: Pick<RunSummary, "question" | "replays" | "name" | "language">) {
  return replays ? `replay of ${replays}` : (question ?? `${language} session${name ? ` ${name}` : ""}`);
}

function indented(prefix: string, text: string): string {
  return text ? `${text.trimEnd().replace(/^/gm, prefix)}\n` : "";
}

function spend(usage: Usage | undefined): string {
  if (!usage) return "";
  return usage.costUsd === undefined
    ? `${usage.inputTokens + usage.outputTokens} tokens`
    : `$${usage.costUsd.toFixed(4)}`;
}

export function localTime(at: number): string {
  const shifted = new Date(at - new Date(at).getTimezoneOffset() * 60_000);
  return shifted.toJSON()?.slice(0, 19).replace("T", " ") ?? "";
}
