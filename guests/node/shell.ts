// Runs the toolbox's `bash`: a fresh shell in a process group of its own, with bounded output.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { constants } from "node:os";
import { delimiter, dirname } from "node:path";
import type { Readable } from "node:stream";
import { Buffer, clearTimeout, delay, never, nextTurn, process, setTimeout } from "./builtins.ts";
import { signal, signalSession } from "./jobs/folder.ts";
import { adoptJob, type Job, startJob } from "./jobs/job.ts";
import { noteFailure } from "./notices.ts";
import { running } from "./running.ts";
import { type ShellResult, shellResult } from "./shell-result.ts";

/** What is kept of each end of each stream. */
const KEPT_BYTES = 4 << 20;
/** Once the shell has gone, what it started has this long to end before it becomes a job. */
const LINGER_MS = 200;

export interface ShellOptions {
  cwd?: string | null;
  env?: Record<string, unknown> | null;
  input?: string | Uint8Array | null;
  timeout?: number | null;
  background?: boolean | null;
}

/** How to kill each running command, and the cell that started it. */
const commands = new Map<() => void, number | undefined>();

/** Kills the commands that an interrupted cell started. */
export function stopCommands(cellId: number): void {
  for (const [kill, startedBy] of commands) if (startedBy === cellId) kill();
}

export async function runShell(command: string, options: ShellOptions): Promise<ShellResult | Job> {
  const { cwd, env, input, timeout } = options;
  const cellId = running.cell?.id;
  if (cwd != null && !statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Error(`cwd is not a folder: ${cwd}`);
  }
  if (input != null && typeof input !== "string" && !ArrayBuffer.isView(input)) {
    throw new TypeError(`input must be a string or bytes, not ${typeof input}.`);
  }
  const place = { cwd: cwd ?? undefined, env: environment(env) };
  if (options.background) return startJob({ command, ...place, timeout: timeout ?? undefined }, input ?? "");
  // Node's pipes are sockets, and bash takes a socket on stdin for a remote login and reads the start-up files.
  const args = ["--norc", "-c", command];
  const child = spawn("/bin/bash", args, { ...place, detached: true });
  await once(child, "spawn");
  const outputs = [capture(child.stdout), capture(child.stderr)];
  child.stdin.on("error", () => {}).end(input ?? ""); // A command need not read its input.

  let stopped: "timeout" | "interrupt" | undefined;
  const stop = (why: typeof stopped) => {
    stopped = why;
    signalSession(Number(child.pid), "SIGKILL");
  };
  const interrupt = () => stop("interrupt");
  const deadline = timeout ? setTimeout(stop, Math.min(timeout * 1000, 2 ** 31 - 1), "timeout") : undefined;
  commands.set(interrupt, cellId);
  const [code, signalName] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
  commands.delete(interrupt);
  clearTimeout(deadline);

  const held = () => [child.stdout, child.stderr].filter((stream) => !stream.readableEnded);
  const isLeft = () => held().length > 0 || signal(-Number(child.pid));
  for (const end = performance.now() + LINGER_MS; isLeft() && performance.now() < end; ) await delay(1);
  // What is already in the pipes is read before an immediate runs.
  if (isLeft()) await nextTurn();
  if (isLeft() && !stopped) await adoptJob(command, Number(child.pid), held());
  for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy();

  const [stdout = "", stderr = ""] = outputs.map((text) => text());
  // The rest of an interrupted cell must not run.
  if (stopped === "interrupt") return never();
  if (stopped === "timeout") {
    const output = (stdout + stderr).slice(-2000);
    const message = `The command timed out after ${timeout} s and was killed.${output && ` Its output so far:\n${output}`}`;
    throw Object.assign(new Error(message), { name: "TimeoutError", stdout, stderr });
  }
  if (code) noteFailure(command, stdout.slice(-1000) + stderr.slice(-1000));
  return shellResult({ stdout, stderr, returncode: code ?? 128 + constants.signals[signalName] });
}

function environment(changes: ShellOptions["env"]): Record<string, string> {
  // Python, run after a quick edit, must not find a `.pyc` that passes for current.
  const entries = Object.entries({ PYTHONDONTWRITEBYTECODE: "1", ...process.env, ...changes }).filter(
    ([, value]) => value != null,
  );
  const merged = Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
  const [own, folders] = [dirname(process.execPath), (merged.PATH ?? "/usr/bin:/bin").split(delimiter)];
  return { ...merged, PATH: (folders.includes(own) ? folders : [own, ...folders]).join(delimiter) };
}

function capture(stream: Readable): () => string {
  const head: Buffer[] = [];
  const tail: Buffer[] = [];
  let [headBytes, tailBytes, dropped] = [0, 0, 0];
  stream.on("data", (chunk: Buffer) => {
    if (headBytes < KEPT_BYTES) {
      head.push(chunk);
      headBytes += chunk.length;
      return;
    }
    tail.push(chunk);
    tailBytes += chunk.length;
    while (tailBytes > KEPT_BYTES) {
      const oldest = tail.shift()?.length ?? 0;
      tailBytes -= oldest;
      dropped += oldest;
    }
  });
  return () => {
    const marker = dropped ? `\n[${dropped} bytes left out. Redirect the output to a file to keep it all.]\n` : "";
    return Buffer.concat([...head, Buffer.from(marker), ...tail]).toString();
  };
}
