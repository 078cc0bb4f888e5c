import { type InterpreterId, isInterpreter, listProc, readProc, rowOf } from "../../process/proc.ts";

/** Counters that stand still while a cell's processes do not run, or do not write. */
export interface Usage {
  /** In nanoseconds. */
  ran: number;
  /** How many writes, and how much in all. */
  wrote: number;
  bytes: number;
  atMs: number;
}

/** The signals that a standby and its checkpoint writer block, as guests/supervisor/tree.py knows them too. */
const STANDBY_MASK = /3ffbfeff$|bffbfeff$/;
/** A cell that sleeps or polls uses less than this share of a processor. */
const IDLE_SHARE = 0.25;
const MAX_REMEMBERED = 1000;

/** Whether each process is a cell's. A standby that takes over is asked about afresh, as the interpreter's id changes. */
const roles = new Map<string, "cell" | "supervisor" | "standby">();

/** Of the interpreter and all that cells have started. Nothing where the system does not say. */
export function usageOf({ root, pid }: InterpreterId): Usage | undefined {
  if (roles.size > MAX_REMEMBERED) roles.clear();
  const usage = { ran: 0, wrote: 0, bytes: 0, atMs: performance.now() };
  const processes = [root];
  for (const each of processes) {
    const key = `${root} ${pid} ${each}`;
    const role = roles.get(key) ?? roleOf(each, { root, pid });
    roles.set(key, role);
    if (role === "standby") continue;
    for (const thread of listProc(`${each}/task`)) {
      processes.push(...(readProc(`${each}/task/${thread}/children`).match(/\d+/g) ?? []).map(Number));
      if (role === "cell") usage.ran += Number.parseInt(readProc(`${each}/task/${thread}/schedstat`), 10);
    }
    if (role !== "cell") continue;
    const io = readProc(`${each}/io`);
    usage.wrote += Number.parseInt(rowOf(io, "syscw"), 10);
    usage.bytes += Number.parseInt(rowOf(io, "wchar"), 10);
  }
  return usage.ran > 0 && usage.wrote >= 0 ? usage : undefined;
}

export function isIdle(was: Usage, is: Usage): boolean {
  return (is.ran - was.ran) / 1e6 <= IDLE_SHARE * (is.atMs - was.atMs);
}

function roleOf(pid: number, interpreter: InterpreterId): "cell" | "supervisor" | "standby" {
  if (readProc(`${pid}/cmdline`).includes("guests/supervisor/")) return "supervisor";
  // The interpreter itself has that mask while it forks.
  if (isInterpreter(pid, interpreter)) return "cell";
  return STANDBY_MASK.test(rowOf(readProc(`${pid}/status`), "SigBlk")) ? "standby" : "cell";
}
