// A checkpoint holds only what cells changed, since the next guest has its own HOME, TMPDIR and PATH.
import { process } from "../builtins.ts";

/** `null` is a variable that was deleted. */
export type EnvironmentChanges = Record<string, string | null>;

let atStart: NodeJS.ProcessEnv = {};

export function markEnvironment(): void {
  atStart = { ...process.env };
}

export function environmentChanges(): EnvironmentChanges {
  // Each reading of `process.env` is slow.
  const now = { ...process.env };
  const changed = Object.keys({ ...atStart, ...now }).filter((name) => now[name] !== atStart[name]);
  return Object.fromEntries(changed.map((name) => [name, now[name] ?? null]));
}

/** Makes these the only changes. */
export function setEnvironment(changes: EnvironmentChanges): void {
  const undone = Object.keys(environmentChanges()).map((name) => [name, atStart[name] ?? null] as const);
  for (const [name, value] of [...undone, ...Object.entries(changes)]) {
    if (value === null) delete process.env[name];
    else process.env[name] = value;
  }
}
