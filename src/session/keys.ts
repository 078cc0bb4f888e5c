import { createHash } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import type { Cell } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import { readJsonFile, writeJsonFile } from "../files/json-file.ts";
import { neverRan } from "../kernel/kernel.ts";

export const KEY_VERSION = 1;

/** What became of a key: the digest of the code that it ran, and the result once there is one. */
export interface KeyEntry {
  code: string;
  cell?: Cell;
}

/** A session's keys, by their digests. */
export interface KeyStore {
  get(key: string): Promise<KeyEntry | undefined>;
  /** Without an entry the key is free again. */
  put(key: string, entry?: KeyEntry): Promise<void>;
}

export function keysIn(folder: string): KeyStore {
  const pathOf = (key: string) => join(folder, "keys", `${key}.json`);
  return {
    get: async (key) => readJsonFile(pathOf(key), KEY_VERSION) as KeyEntry | undefined,
    put: async (key, entry) =>
      entry ? writeJsonFile(pathOf(key), KEY_VERSION, entry, false, true) : rmSync(pathOf(key), { force: true }),
  };
}

export function digestOf(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 32);
}

export function otherCode(key: string): CellhostError {
  const message = `The key ${JSON.stringify(key)} has been used for other code in this session, so this code was not run. Give it a new key.`;
  return new CellhostError("invalid_argument", message);
}

/** The result of a key whose cell began, gave no result, and can no longer be resumed. */
export function cutOffResult(why = "the session has gone on since."): Cell {
  const message = `The cell was cut off, and cannot be resumed: ${why} It may have done a part or all of its work, so check before you repeat it.`;
  return { ...neverRan(), status: "crashed", state: "restored", error: { name: "CrashError", message, traceback: "" } };
}
