import type { Cell, CellError, Variable } from "../core/cell.ts";
import { isObject, type Json, type JsonObject } from "../core/json.ts";
import type { Limits } from "../core/options.ts";
import { clipBytes } from "../core/text.ts";
import { records } from "../guest/channel.ts";
import { describeDeath } from "../guest/death.ts";
import type { CellSpec, Executed } from "./execute.ts";
import type { MarkedDisplay } from "./output/placements.ts";
import type { CellOutput, SessionOutput } from "./output/session-output.ts";

export type Report = Pick<
  Cell,
  "status" | "repr" | "result" | "final" | "tagged" | "displays" | "error" | "notices"
> & {
  variables?: Variable[];
  /** How many variables there are beyond those listed. */
  moreVariables?: number;
  mapped?: number[];
  /** The last commands of `bash` that failed, which the cell may not have printed. */
  failedCommands?: Record<"command" | "output", string>[];
};

/** As many maps as Linux lets a process have at once. */
const MAX_MAPPED = 65_536;

/** What came of a cell, with all that it printed. This ends the cell's share of `output`. */
export function takeReport(
  executed: Executed,
  cell: CellSpec,
  limits: Limits,
  output: SessionOutput,
): Report & CellOutput {
  const report = reportOf(executed, cell, limits);
  const displays = report.displays.map(({ mimeType, data }) => ({ mimeType, data }));
  return { ...report, displays, ...output.take(report) };
}

/** The guest's word is not trusted for shape or size. */
function reportOf({ reply, stop }: Executed, cell: CellSpec, limits: Limits): Report {
  const report = parseReport(reply.kind === "done" ? reply.value : null, limits.maxOutputBytes);
  const fail = (status: Cell["status"], name: string, message: string): Report => {
    // An interrupt's traceback shows where the cell was, under a last line that would only confuse.
    const traceback = report.error?.traceback.replace(/\n?KeyboardInterrupt$/, "") ?? "";
    return { ...report, status, error: { name, message, traceback } };
  };
  const killed = reply.kind === "died" ? " It did not stop when interrupted, so it was killed with its children." : "";

  const advice =
    `${killed || " Its variables are kept, with what it had done so far."} To run for longer, ask for a longer ` +
    "timeout, spread the work over cells, or make it a job with the `background` option of `bash`.";

  if (stop === "aborted") return fail("aborted", "AbortError", `The cell was interrupted.${killed}`);
  if (stop === "timeout") {
    return fail("timeout", "TimeoutError", `The cell ran for more than ${cell.timeoutMs} ms (timeoutMs).${advice}`);
  }
  if (stop === "silence") {
    return fail(
      "timeout",
      "TimeoutError",
      `The cell was silent for more than ${cell.silenceMs} ms (silenceMs).${advice}`,
    );
  }
  if (reply.kind === "died")
    return fail("crashed", "CrashError", `The interpreter ${describeDeath(reply.death, limits)}.`);
  if (reply.kind === "refused")
    return fail("error", "ResultError", `The cell ran, but its result is lost: ${reply.reason}`);
  return report;
}

function parseReport(value: Json, maxBytes: number): Report {
  const { repr, result, final, tagged, displays, error, notices, variables, moreVariables, mapped, failed } = isObject(
    value,
  )
    ? value
    : ({} as Record<string, Json>);
  const report: Report = {
    status: error ? "error" : "ok",
    displays: Array.isArray(displays) ? displays.filter(isObject).map(parseDisplay) : [],
    notices: Array.isArray(notices) ? notices.slice(0, 20).map((notice) => clipBytes(String(notice), 2000)) : [],
  };
  if (typeof repr === "string") report.repr = repr;
  if (result !== undefined) report.result = result;
  if (final !== undefined) report.final = final;
  if (isObject(tagged)) report.tagged = { result: tagged.result, final: tagged.final };
  if (error) report.error = parseError(error, Math.max(maxBytes, 1024));
  if (failed) report.failedCommands = records(failed, ["command", "output"], 2000).slice(-5);
  if (variables) report.variables = records(variables, ["name", "type"]);
  if (Number.isSafeInteger(moreVariables) && Number(moreVariables) > 0) report.moreVariables = Number(moreVariables);
  if (Array.isArray(mapped)) report.mapped = mapped.slice(0, MAX_MAPPED).filter(isInode);
  return report;
}

/** One past 2^53 is rounded as `fs.stat` rounds it. */
function isInode(value: Json): value is number {
  return typeof value === "number" && Number.isInteger(value) && value >= 0;
}

function parseDisplay({ mimeType, data, mark, isValue }: JsonObject): MarkedDisplay {
  const text = (given: Json | undefined) => (typeof given === "string" ? given : "");
  return { mimeType: text(mimeType), data: text(data), mark: Number(mark), isValue: isValue === true };
}

function parseError(error: Json, maxBytes: number): CellError {
  const [{ name = "Error", message = "", traceback = "" } = {}] = records(
    [error],
    ["name", "message", "traceback"],
    Number.POSITIVE_INFINITY,
  );
  return {
    name: clipBytes(name, 200),
    message: clipBytes(message, maxBytes),
    traceback: clipBytes(traceback, maxBytes),
  };
}
