import { readSync } from "node:fs";
import { Buffer, openSync, stringifyJson } from "./builtins.ts";
import { uninterrupted } from "./interrupts.ts";
import { writeAll } from "./output.ts";

export const MAIN_FD = 3;

let nonce = "";

export function useNonce(given: string): void {
  nonce = given;
}

export function send(frame: object): void {
  const line = `\n${nonce}${stringifyJson(frame)}\n`;
  uninterrupted(() => writeAll(MAIN_FD, line));
}

/** The newest pid tells the host's supervisor which processes this request did not start. */
export function sendStarted(id: number): void {
  send({ t: "started", id, lastPid: lastPid() });
}

let loadFd: number | undefined;
const load = Buffer.alloc(128);

function lastPid(): number {
  try {
    loadFd ??= openSync("/proc/loadavg", "r");
    return Number(load.toString("latin1", 0, readSync(loadFd, load, 0, load.length, 0)).split(" ")[4]);
  } catch {
    return 0;
  }
}
