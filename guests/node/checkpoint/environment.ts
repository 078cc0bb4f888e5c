// A checkpoint holds only what cells changed, since the next guest has its own HOME, TMPDIR and PATH.
import { EventEmitter } from "node:events";
import { inspect } from "node:util";
import { parseJson, process, stringifyJson } from "../builtins.ts";
import { wrap } from "../wrap.ts";

/** `null` is a variable that was deleted. A name that starts with `=`, as no variable's can, is one of the settings. */
export type EnvironmentChanges = Record<string, string | null>;

/** Reading the real one clears it for a moment, in which another thread may make a file. */
const umask = { mask: 0 };
/** Node keeps these behind accessors or inside its objects, where no patch shows. */
const SETTINGS: Record<string, [holder: object, key: string]> = {
  "=defaultMaxListeners": [EventEmitter, "defaultMaxListeners"],
  "=captureRejections": [EventEmitter, "captureRejections"],
  "=inspect": [inspect, "defaultOptions"],
  "=argv": [process, "argv"],
  "=execArgv": [process, "execArgv"],
  "=exitCode": [process, "exitCode"],
  "=umask": [umask, "mask"],
};
/** JSON has no word for it, and it is a usual depth or limit. */
const INFINITY = "\0Infinity";

let atStart: NodeJS.ProcessEnv = {};

export function markEnvironment(): void {
  umask.mask = process.umask();
  wrap(process, "umask", (call, [mask]) => {
    const before = call();
    if (mask !== undefined) umask.mask = typeof mask === "string" ? Number.parseInt(mask, 8) : Number(mask);
    return before;
  });
  atStart = environment();
}

export function environmentChanges(): EnvironmentChanges {
  const now = environment();
  const changed = Object.keys({ ...atStart, ...now }).filter((name) => now[name] !== atStart[name]);
  return Object.fromEntries(changed.map((name) => [name, now[name] ?? null]));
}

/** Makes these the only changes. */
export function setEnvironment(changes: EnvironmentChanges): void {
  const undone = Object.keys(environmentChanges()).map((name) => [name, atStart[name] ?? null] as const);
  for (const [name, value] of [...undone, ...Object.entries(changes)]) {
    if (name.startsWith("=")) setSetting(name, value);
    else if (value === null) delete process.env[name];
    else process.env[name] = value;
  }
}

function environment(): NodeJS.ProcessEnv {
  // Each reading of `process.env` is slow.
  const all = { ...process.env };
  for (const [name, [holder, key]] of Object.entries(SETTINGS)) {
    try {
      all[name] = stringifyJson(Reflect.get(holder, key), (_, value) => (value === Infinity ? INFINITY : value));
    } catch {
      all[name] = atStart[name]; // A cell has put there what is no setting, such as a cycle.
    }
  }
  return all;
}

function setSetting(name: string, text: string | null): void {
  const [holder, key] = SETTINGS[name] ?? [{}, ""];
  const value = text === null ? undefined : parseJson(text, (_, each) => (each === INFINITY ? Infinity : each));
  const present = Reflect.get(holder, key);
  if (holder === umask) process.umask(value);
  else if (Array.isArray(present) && Array.isArray(value)) present.splice(0, present.length, ...value);
  else Reflect.set(holder, key, value);
}
