// Work that cells left going may change variables while no cell runs, which outdates the last snapshot and checkpoint.
import { setImmediate } from "../builtins.ts";
import { send } from "../channel.ts";
import { type EnvironmentChanges, environmentChanges } from "../checkpoint/environment.ts";
import { acting, requestsUnderWay, type Started } from "./started.ts";

/** What a snapshot and a checkpoint both need, and is read once for the two. */
export interface Surroundings {
  env: EnvironmentChanges;
  /** What is still at work. */
  started: Started[];
  requests: number;
}

/** After work on a larger state the garbage collector wakes the loop, and taking that state again would cost too much. */
const QUICK_MS = 25;

let isWatching = false;
let requests = 0;

/** Tells the host if the state that `take` notes may not last, and else watches for work that Node does not list. */
export function takingState<Taken>(take: (around: Surroundings) => Taken): Taken {
  const began = performance.now();
  const around = { env: environmentChanges(), started: acting(), requests: requestsUnderWay() };
  const taken = take(around);
  isWatching = performance.now() - began < QUICK_MS;
  if (around.started.length + around.requests > 0) tell();
  return taken;
}

/** Called for each request, so that its own turn of the loop does not count. */
export function watchNextTurn(isStep: boolean): void {
  const request = ++requests;
  if (isStep) isWatching = false;
  // An unreferenced immediate lets the loop sleep, and runs once something wakes it, such as the end of a `scrypt`.
  else setImmediate(() => isWatching && setImmediate(() => request === requests && tell()).unref()).unref();
}

function tell(): void {
  isWatching = false;
  send({ t: "stirred" });
}
