// Work that cells left going may change variables while no cell runs, which outdates the last snapshot and checkpoint.
import { AsyncResource, createHook, executionAsyncResource } from "node:async_hooks";
import { types } from "node:util";
import { send } from "../channel.ts";
import { type EnvironmentChanges, environmentChanges } from "../checkpoint/environment.ts";
import { type Patch, patches } from "./patches.ts";
import { acting, requestsUnderWay, type Started } from "./started.ts";

/** What a snapshot and a checkpoint both need, and is read once for the two. */
export interface Surroundings {
  env: EnvironmentChanges;
  patches: Patch[];
  /** What is still at work. */
  started: Started[];
  requests: number;
}

/** What has a lower id was made before any cell, as the channel and the watchdog were. */
let firstId = 0;

// It sees work that Node does not list, such as a `scrypt`, and tells the host before that work's callback has any effect.
const watch = createHook({
  before: (id) => id < firstId || types.isPromise(executionAsyncResource()) || tell(),
  ...{ trackPromises: false },
});

/** Tells the host if the state that `take` notes may not last, and else watches for any callback. */
export function takingState<Taken>(take: (around: Surroundings) => Taken): Taken {
  watch.disable();
  const around = { env: environmentChanges(), started: acting(), requests: requestsUnderWay(), patches: patches() };
  const taken = take(around);
  if (around.started.length + around.requests > 0) tell();
  else watch.enable();
  return taken;
}

/** A step's own callbacks do not count. */
export function noteRequest(isStep: boolean): void {
  firstId ||= new AsyncResource("cellhost").asyncId();
  if (isStep) watch.disable();
}

function tell(): void {
  watch.disable();
  send({ t: "stirred" });
}
