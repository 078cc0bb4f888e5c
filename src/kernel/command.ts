import { constants } from "node:os";
import { StringDecoder } from "node:string_decoder";
import type { Output } from "../core/cell.ts";
import type { ExecOptions, ExecResult } from "../core/exec.ts";
import type { Exit, Supervisor } from "../process/supervisor.ts";

export interface CommandSpec extends Pick<ExecOptions, "cwd" | "env" | "stdoutEncoding"> {
  step: number;
  argv: string[];
  /** In base64. */
  input?: string;
  timeoutMs: number;
  /** A cell of the session is unfinished and on disk, so it must stay the latest step in history. */
  besideUnfinished: boolean;
  signal: AbortSignal;
  onOutput(output: Output): void;
}

export type CommandRan = Pick<ExecResult, "status" | "exitCode" | "files">;

const TIMED_OUT = 124;
const MAX_DELAY_MS = 2 ** 31 - 1;

export function neverStarted(): CommandRan {
  return { status: "aborted", exitCode: 128 + constants.signals.SIGTERM, files: [] };
}

/** Runs a command below a session's supervisor, so that it shares the sandbox and the limits of the session's cells. */
export async function runCommand(supervisor: Supervisor, spec: CommandSpec, graceMs: number): Promise<CommandRan> {
  const { argv, cwd, env, input, timeoutMs, signal, onOutput } = spec;
  if (signal.aborted) return neverStarted();
  const decoders = { stdout: new StringDecoder(spec.stdoutEncoding), stderr: new StringDecoder() };
  const print = (stream: Output["stream"], text: string) => text && onOutput({ stream, text });
  const command = supervisor.spawn({ argv, cwd, env }, input, (stream, bytes) =>
    print(stream, decoders[stream].write(bytes)),
  );

  let status: CommandRan["status"] = "exited";
  const timers: NodeJS.Timeout[] = [];
  const stop = (why: CommandRan["status"]) => {
    if (status !== "exited") return;
    status = why;
    command.signal("terminate");
    timers.push(setTimeout(command.signal, graceMs, "kill"));
  };
  const abort = () => stop("aborted");
  signal.addEventListener("abort", abort);
  if (timeoutMs) timers.push(setTimeout(stop, Math.min(timeoutMs, MAX_DELAY_MS), "timeout"));
  const exit = await command.exited;
  signal.removeEventListener("abort", abort);
  for (const timer of timers) clearTimeout(timer);

  // A supervisor that is closing kills its programs, and may still report their ends.
  const isCutOff = !exit || (exit.kind === "killed" && !supervisor.isOpen);
  if (isCutOff && status === "exited") status = "aborted";
  // What it started may have ignored the signal that ended it.
  if (status !== "exited") await command.signal("kill");
  for (const stream of ["stdout", "stderr"] as const) print(stream, decoders[stream].end());
  if (isCutOff) print("stderr", "The command was killed, because its session was reset or went to disk.\n");
  return { status, exitCode: status === ("timeout" as string) ? TIMED_OUT : exitCodeOf(exit), files: [] };
}

function exitCodeOf(exit: Exit | undefined): number {
  if (exit?.kind === "exited") return exit.code;
  return 128 + (constants.signals[(exit?.kind === "killed" ? exit.signal : "SIGKILL") as NodeJS.Signals] ?? 0);
}
