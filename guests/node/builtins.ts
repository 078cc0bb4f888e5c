import fs from "node:fs";
import timers from "node:timers";
import timerPromises from "node:timers/promises";

// A cell may overwrite any of these, so the guest keeps the originals.
export const { Buffer, Promise: NativePromise, process, setImmediate } = globalThis;
export const { openSync, closeSync } = fs;
export const { setTimeout, clearTimeout } = timers;
export const { setTimeout: delay, setImmediate: nextTurn } = timerPromises;
export const { parse: parseJson, stringify: stringifyJson } = JSON;

/** Whatever awaits this stops there for good, and is collected. */
export function never(): Promise<never> {
  return new NativePromise(() => {});
}
