// What cells have started that goes on acting by itself, and which cell started it.

import { ChildProcess } from "node:child_process";
import type { Socket as UdpSocket } from "node:dgram";
import { subscribe } from "node:diagnostics_channel";
import { type EventEmitter, errorMonitor } from "node:events";
import fs from "node:fs";
import { Server, Socket } from "node:net";
import timers from "node:timers";
import timerPromises from "node:timers/promises";
import { types } from "node:util";
import type { Worker } from "node:worker_threads";
import { count } from "../../../src/core/text.ts";
import { NativePromise, never, nextTurn, process } from "../builtins.ts";
import { describeFunction } from "../checkpoint/describe-function.ts";
import type { PastCell } from "../history.ts";
import { owner } from "../running.ts";
import { wrap } from "../wrap.ts";

export interface Started {
  /** Absent for what is not worth a mention. */
  noun?: string;
  owner?: PastCell;
  /** Only for a timer that fires once, and that Node would wait for. */
  waitMs?: number;
  isLive(): boolean;
  /** A library's idle connection or its housekeeping, which serves every cell. */
  isShared?(): boolean;
  stop(): unknown;
}

type Timer = NodeJS.Timeout & { _destroyed: boolean };
type WithHandle = { _handle?: { hasRef?(): boolean } | null };

/** A handler that starts its connection again is given this many chances to stay stopped. */
const ROUNDS = 3;

const started = new Map<object, Started>();
let pruneAt = 1000;

/** Whether nothing that a cell started is still at work. */
export function isQuiet(): boolean {
  prune();
  return ![...started.values()].some(isActing);
}

/** Node's own operations that will call back, such as the reading of a file. */
export function requestsUnderWay(): number {
  return process.getActiveResourcesInfo().filter((type) => /Req|^(Connect|Write|Shutdown)Wrap/.test(type)).length;
}

export function acting(): Started[] {
  return [...started.values()].filter(isActing);
}

/** Stops what these cells started, lets its handlers run, and says what it was. */
export async function stopStartedBy(
  cells: Set<PastCell | undefined>,
): Promise<{ stopped: string[]; owners: PastCell[] }> {
  const stopped: Started[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const theirs = [...started].filter(([, each]) => cells.has(each.owner) && isActing(each));
    if (theirs.length === 0) break;
    for (const [thing] of theirs) started.delete(thing);
    await NativePromise.allSettled(theirs.map(async ([, each]) => each.stop()));
    await nextTurn();
    await nextTurn(); // Handles close after the immediates of a turn.
    if (round === 0) stopped.push(...theirs.map(([, each]) => each));
  }
  return { stopped: describeStarted(stopped), owners: stopped.flatMap((each) => (each.noun && each.owner) || []) };
}

/** Such as "2 timers". */
export function describeStarted(things: Started[], requests = 0): string[] {
  const nouns = [...things.flatMap(({ noun }) => noun ?? []), ...Array(requests).fill("file or network operation")];
  return [...new Set(nouns)].map((noun) => count(nouns.filter((each) => each === noun).length, noun));
}

/** For what is the guest's own. */
export function untrack(thing: object): void {
  started.delete(thing);
}

export function installStarted(): void {
  trackTimers();
  trackNetwork();
  trackWatchers();
  trackThreadsAndProcesses();
}

function trackTimers(): void {
  const { clearTimeout, clearImmediate } = timers;
  for (const name of ["setTimeout", "setInterval", "setImmediate"] as const) {
    after(timers, name, (timer: Timer, [callback, ms]) => {
      const isForeign = () => !types.isProxy(callback) && describeFunction(callback as object).kind !== "written";
      track(timer, {
        noun: "timer",
        get waitMs() {
          return name === "setInterval" || !timer.hasRef() ? undefined : (name === "setTimeout" && Number(ms)) || 0;
        },
        isLive: () => !timer._destroyed,
        isShared: () => !timer.hasRef() && isForeign(),
        stop: () => (name === "setImmediate" ? clearImmediate(timer as never) : clearTimeout(timer)),
      });
    });
    Reflect.set(globalThis, name, timers[name]);
  }
  wrap(timerPromises, "setImmediate", (call) => gated(call(), "timer", 0));
  wrap(timerPromises, "setTimeout", (call, [ms]) => gated(call(), "timer", Number(ms) || 0));
  wrap(Object.getPrototypeOf(timerPromises.scheduler), "wait", (call, [ms]) => gated(call(), "timer", Number(ms) || 0));
  after(timerPromises, "setInterval", (ticks: object) => wrap(ticks, "next", (call) => gated(call(), "timer")));
}

function trackNetwork(): void {
  after(Server.prototype, "listen", (server: Server) => {
    const connections = new Set<Socket>();
    const accept = (socket: Socket) => connections.add(socket.once("close", () => connections.delete(socket)));
    server.on("connection", accept).once("close", () => server.off("connection", accept));
    trackUntil("close", server, "server", () => {
      server.close();
      for (const socket of connections) socket.destroy();
    });
    (server as EventEmitter).once(errorMonitor, () => server.listening || untrack(server));
  });
  after(Socket.prototype, "connect", (socket: Socket) => {
    const isShared = () => isUnreferenced(socket);
    track(socket, { noun: "connection", isLive: () => !socket.destroyed, isShared, stop: () => socket.destroy() });
  });
  subscribe("udp.socket", (message) => {
    const { socket } = message as { socket: UdpSocket };
    trackUntil("close", socket, "socket", () => socket.close());
  });
}

function trackWatchers(): void {
  after(fs, "watch", (watcher: fs.FSWatcher) => trackUntil("close", watcher, "watcher", () => watcher.close()));
  after(fs, "watchFile", (watcher: EventEmitter, [path, ...rest]) => {
    const listener = rest.at(-1) as () => void;
    const isLive = () => watcher.listeners("change").includes(listener);
    track({}, { noun: "watcher", isLive, stop: () => fs.unwatchFile(path as string, listener) });
  });
  after(fs.promises, "watch", (events: object) => wrap(events, "next", (call) => gated(call(), "watcher")));
}

function trackThreadsAndProcesses(): void {
  subscribe("worker_threads", (message) => {
    const { worker } = message as { worker: Worker };
    // The module hooks run in one of Node's own.
    if (worker.constructor.name === "InternalWorker") return;
    trackUntil("exit", worker, "worker", () => void worker.removeAllListeners().on("error", String).terminate());
  });
  // The process lives on, but the cell's code hears no more of it.
  wrap(ChildProcess.prototype, "spawn", (call, _, self) => {
    const [result, child] = [call(), self as ChildProcess];
    const isLive = () => child.pid !== undefined && child.exitCode === null && child.signalCode === null;
    const stop = () => {
      child.removeAllListeners().on("error", String);
      for (const stream of [child.stdout, child.stderr]) {
        stream?.unpipe().removeAllListeners("data").removeAllListeners("readable").resume();
      }
    };
    track(child, { isLive, isShared: () => isUnreferenced(child), stop });
    return result;
  });
  process.on("newListener", (event: string, listener: () => void) => {
    const isLive = () => (process as EventEmitter).listeners(event).includes(listener);
    const isShared = () => types.isProxy(listener) || describeFunction(listener).kind !== "written";
    track({}, { noun: "process listener", isLive, isShared, stop: () => process.off(event, listener) });
  });
}

function after<Result>(holder: object, name: string, then: (result: Result, args: unknown[]) => void): void {
  wrap(holder, name, (call, args) => {
    const result = call();
    then(result as Result, args);
    return result;
  });
}

/** A promise that never settles once it has been stopped. */
function gated(promise: unknown, noun: string, waitMs?: number): Promise<unknown> {
  const wait = {};
  track(wait, { noun, waitMs, isLive: () => true, stop: () => untrack(wait) });
  return (promise as Promise<unknown>).finally(() => started.delete(wait) || never());
}

function trackUntil(event: string, emitter: EventEmitter, noun: string, stop: () => void): void {
  track(emitter, { noun, isLive: () => true, stop });
  emitter.once(event, () => untrack(emitter));
}

function track(thing: object, how: Started): void {
  if (started.size >= pruneAt) prune();
  started.set(thing, Object.assign(how, { owner: owner() }));
}

function prune(): void {
  for (const [thing, each] of started) if (!each.isLive()) started.delete(thing);
  pruneAt = 1000 + 2 * started.size;
}

function isActing(each: Started): boolean {
  return each.isLive() && !each.isShared?.();
}

function isUnreferenced(thing: object): boolean {
  return (thing as WithHandle)._handle?.hasRef?.() === false;
}
