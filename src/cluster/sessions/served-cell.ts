import { once } from "node:events";
import type { Output } from "../../core/cell.ts";
import { messageOf } from "../../core/errors.ts";
import { failed } from "../../core/tool.ts";
import type { CaughtUp, CellSpec } from "../../kernel/execute.ts";
import { LinkLost, type Peer } from "../../rpc/peer.ts";
import type { Link } from "../wire/link.ts";
import type { CallerMethods } from "./protocol.ts";

const MAX_BACKLOG_BYTES = 64 * 2 ** 20;

/** A worker's side of one running cell: it passes output, values and calls to the caller. */
export class ServedCell {
  readonly stop = new AbortController();
  /** Added to the result. */
  readonly notices: string[] = [];
  onNew?: (isRecorded: boolean) => Promise<CaughtUp>;
  readonly #caller: Peer<CallerMethods, Link>;
  readonly #dropped = { stdout: 0, stderr: 0 };
  #pause?: () => () => void;
  #resume?: () => void;

  readonly #command?: number;

  /** With `command` it is a command's side, which has only output. */
  constructor(caller: Peer<CallerMethods, Link>, command?: number) {
    this.#command = command;
    this.#caller = caller;
  }

  /** A cell that prints faster than its caller reads would fill the worker's memory. The result is not affected. */
  readonly onOutput = (output: Output): void => {
    if (this.#caller.link.backlogBytes > MAX_BACKLOG_BYTES) {
      this.#dropped[output.stream] += Buffer.byteLength(output.text);
      return;
    }
    this.reportDropped();
    this.#caller.notify("output", { ...output, command: this.#command });
  };

  readonly onValues: CellSpec["onValues"] = (values) => this.#caller.notify("values", values);

  readonly call: CellSpec["call"] = async (request, { signal, pause, onSummary, onNew }) => {
    // All the calls of a cell share these.
    if (!this.#pause) signal.addEventListener("abort", () => this.#caller.notify("cancelCalls"));
    this.#pause = pause;
    this.onNew = onNew;
    if (signal.aborted) return failed("failed", `${request.path.join(".")} was cancelled and did not run.`);
    try {
      const { outcome, summary } = await this.#caller.request("call", request);
      if (summary) onSummary?.(summary);
      return outcome;
    } catch (error) {
      // The cell is being stopped, and must not first wake to a ToolError that it might catch.
      if (error instanceof LinkLost && !signal.aborted) await once(signal, "abort");
      if (error instanceof RangeError)
        return failed("invalid_arguments", "The arguments nest too deeply. Flatten them.");
      return failed("outcome_unknown", messageOf(error));
    }
  };

  pause(paused: boolean): void {
    this.#resume?.();
    this.#resume = paused ? this.#pause?.() : undefined;
  }

  reportDropped(): void {
    for (const stream of ["stdout", "stderr"] as const) {
      const bytes = this.#dropped[stream];
      this.#dropped[stream] = 0;
      if (bytes === 0) continue;
      this.#caller.notify("output", {
        command: this.#command,
        stream,
        text: `\n[… ${bytes} bytes came too fast to stream …]\n`,
      });
    }
  }
}
