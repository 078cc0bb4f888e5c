import { Worker } from "node:worker_threads";
import { process } from "./builtins.ts";
import { MARK } from "./compile/marks.ts";
import type { SideFrame } from "./frames.ts";
import { ask } from "./inspector.ts";
import { writeAll } from "./output.ts";
import { guestFile } from "./own-files.ts";
import { Unwind } from "./running.ts";

export interface Interruptible {
  /** Takes note of the frame, and says whether the thread has yet to do what the frame waits for. */
  isPending(frame: SideFrame, stack: string): boolean;
  /** Called from the event loop. Stopping the thread discards queued microtasks, so nothing else may be left to run. */
  wake(): void;
}

/** Processor time, because on a loaded machine the clock says little. Attempts count for a thread that is blocked. */
const PATIENCE_CPU_MS = 20;
const PATIENCE_ATTEMPTS = 50;

let guarded = false;

/** Runs work that must not be left half done. */
export function uninterrupted(work: () => void): void {
  const before = guarded;
  guarded = true;
  try {
    work();
  } finally {
    guarded = before;
  }
}

export function startWatchdog(target: Interruptible): Worker {
  const hook = `${MARK}interrupt`;
  let cpuAtFirst = process.cpuUsage();
  // This runs on top of whatever the thread was doing, so nothing changes between the look and the stop.
  const value = (frame: SideFrame, attempt: number) => {
    if (attempt === 0) cpuAtFirst = process.cpuUsage();
    if (guarded) return "later";
    const stack = new Error().stack ?? "";
    if (!target.isPending(frame, stack)) return "over";

    const { user, system } = process.cpuUsage(cpuAtFirst);
    // The code gets a chance to reach the event loop, unless it could block on another child process first.
    const isStuck =
      user + system > PATIENCE_CPU_MS * 1000 ||
      attempt > PATIENCE_ATTEMPTS ||
      /\b(spawn|exec|execFile)Sync\b/.test(stack);
    if (isStuck && !isSwitchingContext(stack)) stopThread();
    return "later";
  };
  Object.defineProperty(globalThis, hook, { value });
  const worker = new Worker(guestFile("watchdog"), { workerData: { hook }, stdout: true, stderr: true });
  worker.on("message", target.wake);
  worker.on("error", (error) => writeAll(2, `Cells can no longer be interrupted: ${error.message}\n`));
  return worker;
}

/** Node's bookkeeping between callbacks does not survive a stop. The stack's first frame is the watchdog's call. */
function isSwitchingContext(stack: string): boolean {
  const [, , innermost = "node:timers", ...outer] = stack.split("\n");
  // The trampoline is below ordinary callbacks too.
  const isHook = (frame: string) => /node:internal\/(async|promise)_hooks/.test(frame) && !frame.includes("Trampoline");
  return /node:\S*(timers|_hooks|task_queues)/.test(innermost) || outer.some(isHook);
}

function stopThread(): void {
  // Termination skips the `finally` blocks that pop Node's stack of async contexts, and Node aborts when it finds one
  // left over. Its handling of an uncaught exception is the one path that empties the stack.
  const capture = !process.hasUncaughtExceptionCaptureCallback();
  // Keeps the exception from the cells' own listeners.
  if (capture) process.setUncaughtExceptionCaptureCallback(() => {});
  (process as unknown as { _fatalException(error: unknown): void })._fatalException(new Unwind());
  if (capture) process.setUncaughtExceptionCaptureCallback(null);
  ask("Runtime.terminateExecution");
}
