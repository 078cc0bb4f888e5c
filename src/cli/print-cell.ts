import type { Cell, Output } from "../core/cell.ts";
import { displayText } from "../core/display-text.ts";
import { formatCell } from "../core/format.ts";
import { asTerminal } from "../core/terminal.ts";
import { paint } from "./common.ts";
import { writeOutput } from "./terminal.ts";

/**
 * Streams a cell's output to our own, and then prints the rest of its result: values to stdout, trouble to stderr.
 * With `events`, stderr is left to those, which hold the same text, so that no cell can pose as one.
 */
export function cellPrinter({ events }: { events?: string } = {}): {
  onOutput(output: Output): void;
  finish(cell: Cell): void;
} {
  const midLine = { stdout: false, stderr: false };
  function print(stream: Output["stream"], part: Cell, style?: "red" | "yellow"): void {
    const text = formatCell(part);
    process[stream].write(`${midLine[stream] ? "\n" : ""}${style ? paint(style, text, process[stream]) : text}\n`);
    midLine[stream] = false;
  }
  return {
    onOutput({ stream, text }) {
      if (events && stream === "stderr") return;
      writeOutput({ stream, text });
      midLine[stream] = !text.endsWith("\n");
    },
    finish(cell) {
      const { status, error, gates, notices, repr, result, final, displays, placements, readable } = cell;
      const { state, durationMs } = cell;
      const empty = { stdout: "", stderr: "", truncated: false, displays: [], notices: [], calls: [], files: [] };
      const blank: Cell = { ...empty, status: "ok", state, durationMs };
      const unprinted = displays.filter(({ mimeType }, index) => {
        const { lines, isValue } = placements?.[index] ?? { lines: 0 };
        return lines === undefined && !isValue && !mimeType.startsWith("image/");
      });
      const stdout = unprinted.map((display) => asTerminal(displayText(display))).join("\n");
      const hasImage = displays.some(({ mimeType }) => mimeType.startsWith("image/"));
      if (stdout || repr || hasImage || result !== undefined || final !== undefined) {
        print("stdout", { ...blank, stdout, repr: readable?.repr ?? repr, result, final, displays });
      }
      if (events) return;
      if (error || status === "suspended") print("stderr", { ...blank, status, error, gates }, "red");
      if (notices.length > 0) print("stderr", { ...blank, notices }, "yellow");
    },
  };
}

export function exitCodeOf({ status }: Cell): number {
  return { ok: 0, error: 1, crashed: 1, timeout: 124, aborted: 130, suspended: 75 }[status];
}

/** Aborts on Ctrl-C, SIGTERM or a closed terminal, so that the session is still saved. A second signal ends the process as usual. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => controller.abort());
  return controller.signal;
}
