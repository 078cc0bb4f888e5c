// All that is known of a job is in a folder, so that any interpreter of the session can tell the truth about it.
import { readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../../../src/core/errors.ts";

/** A log is a row of files of this size, of which the first and the last two are kept. */
export const SEGMENT_BYTES = 2 ** 20;
/** For what a command left running with `&`, whose exit code only its own shell could have learnt. */
export const UNKNOWN_CODE = -1;

/** What the keeper is asked: to start the command, or with `group` to take over one that is running. */
export interface JobSpec {
  command: string;
  group?: number;
  cwd?: string;
  env?: Record<string, string>;
  timeout?: number;
}

export interface JobRecord {
  command: string;
  group: number;
  keeper: number;
}

export function put(folder: string, name: "job" | "returncode", value: JobRecord | number): void {
  writeFileSync(join(folder, `${name}.${process.pid}`), JSON.stringify(value));
  renameSync(join(folder, `${name}.${process.pid}`), join(folder, name));
}

export function readIfThere(folder: string, name: string): Buffer | undefined {
  try {
    return readFileSync(join(folder, name));
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
    return undefined;
  }
}

export function readLog(folder: string): string {
  const segments = readdirSync(folder).flatMap((name) => (name.startsWith("log.") ? Number(name.slice(4)) : []));
  const pieces: Buffer[] = [];
  let next = 0;
  for (const segment of segments.sort((a, b) => a - b)) {
    const data = readIfThere(folder, `log.${segment}`);
    if (!data) continue;
    if (segment > next) pieces.push(Buffer.from(`\n[${(segment - next) * SEGMENT_BYTES} bytes left out.]\n`));
    pieces.push(data);
    next = segment + 1;
  }
  return Buffer.concat(pieces).toString();
}

/** Says whether there was such a process, or for a negative id such a group. */
export function signal(pid: number, name: NodeJS.Signals | 0 = 0): boolean {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}

/** Signals a shell's group and, where /proc shows them, the groups that programs such as `timeout` made. */
export function signalSession(leader: number, name: NodeJS.Signals): void {
  const groups = new Set([leader]);
  for (const pid of attempt(() => readdirSync("/proc"))?.filter((entry) => /^\d+$/.test(entry)) ?? []) {
    const stat = attempt(() => readFileSync(`/proc/${pid}/stat`, "latin1")) ?? "";
    const [, , group, session] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (Number(session) === leader) groups.add(Number(group));
  }
  for (const group of groups) signal(-group, name);
}

/** A process may end while it is looked at, and some systems have no /proc. */
function attempt<Value>(look: () => Value): Value | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}
