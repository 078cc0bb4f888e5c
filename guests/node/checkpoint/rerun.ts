// Runs a module's top level a second time, to its asynchronous end, with as few of its effects as can be.
import childProcess from "node:child_process";
import { Socket } from "node:net";
import { delay, nextTurn } from "../builtins.ts";
import { acting, requestsUnderWay, type Started } from "../state/started.ts";
import { installShield, shield, whileUp } from "./shield-files.ts";

/** What cannot be shielded, since the module may need its answer. */
export type Act = "program" | "connection" | "unfinished";

/** For all the modules of a restore together. */
let patienceMs = 3000;
let current: { acts: Set<Act>; mayAct: boolean } | undefined;

/** Notes in `acts` what the load did. Unless it `mayAct`, starting a program or a connection throws. */
export async function rerun<Loaded>(load: () => Loaded, acts: Set<Act>, mayAct = true): Promise<Awaited<Loaded>> {
  const before = new Set(acting());
  const started = () => acting().filter((each) => !before.has(each));
  current = { acts, mayAct };
  shield.isUp = true;
  try {
    return await load();
  } finally {
    await settle(started);
    // The first run's timers have done their work, or have been named as ended.
    const timers = started().filter(({ waitMs }) => waitMs !== undefined);
    for (const timer of timers) timer.stop();
    if (timers.length + requestsUnderWay() > 0) acts.add("unfinished");
    current = undefined;
    shield.isUp = false;
  }
}

async function settle(started: () => Started[]): Promise<void> {
  const until = performance.now() + patienceMs;
  // A child process has no noun.
  const willEnd = ({ waitMs, noun = "process" }: Started) =>
    waitMs === undefined ? noun === "connection" || noun === "process" : waitMs < patienceMs;
  await nextTurn();
  await nextTurn();
  while (performance.now() < until && (requestsUnderWay() > 0 || started().some(willEnd))) await delay(1);
  patienceMs = Math.max(until - performance.now(), 100);
}

export function installRerun(): void {
  installShield();
  const watch = (holder: object, name: string, act: Act) =>
    whileUp(holder, name, (call) => {
      current?.acts.add(act);
      if (current?.mayAct === false) throw new Error(`A restore starts no ${act} for this module.`);
      return call();
    });
  for (const name of ["spawnSync", "execSync", "execFileSync"]) watch(childProcess, name, "program");
  watch(childProcess.ChildProcess.prototype, "spawn", "program");
  watch(Socket.prototype, "connect", "connection");
}
