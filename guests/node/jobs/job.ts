// Commands that outlast their cell. Each is run by a keeper, and a job only looks at the keeper's folder.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { inspect } from "node:util";
import { oneLine } from "../../../src/core/text.ts";
import { NativePromise, never, parseJson, process, stringifyJson } from "../builtins.ts";
import { nameArguments } from "../given/parameters.ts";
import { notify } from "../notices.ts";
import { guestFile } from "../own-files.ts";
import { isLeftOver } from "../running.ts";
import { type JobRecord, type JobSpec, readIfThere, readLog, signal, signalSession, UNKNOWN_CODE } from "./folder.ts";

const ROOT = join(tmpdir(), "cellhost-jobs");
const GRACE_SECONDS = 2;
const KILLED = 128 + constants.signals.SIGKILL;

export interface Job {
  id: number;
  command: string;
  pid: number;
  keeper: number;
  folder: string;
}

/** A job is a plain object that has these as its own, which is how a checkpoint can keep it. */
export const JOB_METHODS = {
  /** `null` while it runs. It is -1 once what a command left running with `&` has ended. */
  returncode(this: Job): number | null {
    const isRunning = existsSync(this.folder) && (signal(this.keeper) || signal(-this.pid));
    const code = readIfThere(this.folder, "returncode");
    return code ? Number(code.toString()) : isRunning ? null : KILLED;
  },
  /** All that it has printed so far, on both streams. Of a long log, the start and the end. */
  output(this: Job): string {
    return existsSync(this.folder)
      ? readLog(this.folder)
      : "[The job ended, and its log went, when the session was closed.]\n";
  },
  /** Gives the exit code, or `null` if the job is still running after `timeout` seconds. */
  async wait(this: Job, ...args: unknown[]): Promise<number | null> {
    const { timeout } = nameArguments("wait", ["timeout"], args);
    const deadline = performance.now() + Number(timeout ?? Number.POSITIVE_INFINITY) * 1000;
    while (JOB_METHODS.returncode.call(this) === null && performance.now() < deadline) {
      await delay(10);
      if (isLeftOver()) return never();
    }
    return JOB_METHODS.returncode.call(this);
  },
  /** Asks the job and its children to end, kills them after two seconds, and gives the exit code. */
  async stop(this: Job): Promise<number> {
    for (const name of ["SIGTERM", "SIGKILL"] as const) {
      if (JOB_METHODS.returncode.call(this) === null) signalSession(this.pid, name);
      const code = await JOB_METHODS.wait.call(this, GRACE_SECONDS);
      if (code !== null) return code;
    }
    throw new Error(`Job ${this.id} started a daemon, which is still running. Find it with \`ps\`, and kill it.`);
  },
  show(this: Job): string {
    const code = JOB_METHODS.returncode.call(this);
    const state = code === null ? "running" : code === UNKNOWN_CODE ? "ended" : `exit code ${code}`;
    return `<job ${this.id}, ${state}: ${oneLine(this.command, 100)}>`;
  },
};

export function startJob(spec: JobSpec, input: string | Uint8Array): Promise<Job> {
  // Python holds back what it prints to a pipe, and the log of a server would stay empty.
  return handToKeeper({ ...spec, env: { PYTHONUNBUFFERED: "1", ...spec.env } }, input, []);
}

/** Makes a job of what a finished command has left running, which would die at its first print. */
export async function adoptJob(command: string, group: number, pipes: Readable[]): Promise<void> {
  const { id } = await handToKeeper({ command, group }, "", pipes);
  notify(`The command left a process running. It is now \`jobs()[${id}]\`, with output() and stop().`);
}

export function jobs(): Job[] {
  return Array.from({ length: nextId() }, (_, id) => jobAt(id) ?? []).flat();
}

async function handToKeeper(spec: JobSpec, input: string | Uint8Array, pipes: Readable[]): Promise<Job> {
  const id = nextId();
  const folder = join(ROOT, String(id));
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "input"), input);
  const args = [guestFile("job-keeper"), folder, ...pipes.map((_, at) => String(3 + at))];
  const keeper = spawn(process.execPath, args, { stdio: ["pipe", "pipe", "pipe", ...pipes], env: {}, detached: true });
  for (const pipe of pipes) pipe.destroy();
  keeper.stdin?.on("error", () => {}).end(stringifyJson(spec));
  // It closes both streams once the job is written down.
  const told = [keeper.stderr, keeper.stdout].map((stream) => text(stream as Readable));
  const [complaint = ""] = await NativePromise.all([...told, once(keeper, "spawn").then(String)]).catch((error) => [
    String(error),
  ]);
  const job = jobAt(id);
  if (job) return job;
  rmSync(folder, { recursive: true, force: true });
  throw new Error(`The job could not be started: ${/^\w*Error.*/m.exec(complaint)?.[0] ?? complaint}`);
}

function nextId(): number {
  let id = 0;
  while (existsSync(join(ROOT, String(id)))) id++;
  return id;
}

function jobAt(id: number): Job | undefined {
  const folder = join(ROOT, String(id));
  const record = readIfThere(folder, "job");
  if (!record) return undefined;
  const { command, group, keeper }: JobRecord = parseJson(record.toString());
  const { returncode, output, wait, stop, show } = JOB_METHODS;
  const job = Object.defineProperty({ id, command, pid: group }, "returncode", { get: returncode, enumerable: true });
  const hidden = { keeper, folder, output, wait, stop, [inspect.custom]: show };
  for (const key of Reflect.ownKeys(hidden)) Object.defineProperty(job, key, { value: Reflect.get(hidden, key) });
  return job as Job;
}
