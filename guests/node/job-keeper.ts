// A process that sees one job through: it keeps the log within bounds and writes down the exit code.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, closeSync, openSync, readFileSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { constants } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import { type JobSpec, put, SEGMENT_BYTES, signal, signalSession, UNKNOWN_CODE } from "./jobs/folder.ts";

const POLL_MS = 50;
const folder = process.argv[2] ?? "";
const spec: JobSpec = JSON.parse(readFileSync(0, "utf8"));
let logged = 0;

const { group, streams, exited } = spec.group ? takeOver(spec.group) : await start();
put(folder, "job", { command: spec.command, group, keeper: process.pid });
for (const fd of [1, 2]) closeSync(fd);
const drained = Promise.all(streams.map((stream) => once(stream.on("data", log), "close").catch(() => {})));
if (spec.timeout) setTimeout(timeOut, Math.min(spec.timeout * 1000, 2 ** 31 - 1)).unref();
const [code] = await Promise.all([exited, drained]);
while (signal(-group)) await delay(POLL_MS);
put(folder, "returncode", code);

async function start() {
  const stdio = [openSync(join(folder, "input"), "r"), "pipe" as const, "pipe" as const];
  const args = ["--norc", "-c", `exec 2>&1; ${spec.command}`];
  const shell = spawn("/bin/bash", args, { cwd: spec.cwd, env: spec.env, stdio, detached: true });
  await once(shell, "spawn");
  const exited = once(shell, "exit").then(([code, name]) => code ?? 128 + constants.signals[name as NodeJS.Signals]);
  return { group: Number(shell.pid), streams: [shell.stdout, shell.stderr] as Readable[], exited };
}

/** The further arguments are the descriptors that the job writes to. */
function takeOver(group: number) {
  const streams = process.argv.slice(3).map((fd) => new Socket({ fd: Number(fd), writable: false }));
  return { group, streams, exited: UNKNOWN_CODE };
}

function timeOut(): void {
  signalSession(group, "SIGKILL");
  log(Buffer.from(`\n[The job timed out after ${spec.timeout} s and was killed.]\n`));
}

function log(data: Buffer): void {
  try {
    for (let from = 0; from < data.length; ) {
      const segment = Math.floor(logged / SEGMENT_BYTES);
      const piece = data.subarray(from, from + SEGMENT_BYTES - (logged % SEGMENT_BYTES));
      if (logged % SEGMENT_BYTES === 0 && segment > 2) rmSync(join(folder, `log.${segment - 2}`), { force: true });
      appendFileSync(join(folder, `log.${segment}`), piece);
      from += piece.length;
      logged += piece.length;
    }
  } catch {
    // A full disk costs the log, and must not stop the job.
  }
}
