// What Linux's /proc says of processes. Any of them can end at any moment, which reads as having nothing to say.
import { readdirSync, readFileSync } from "node:fs";

/** A running interpreter: the process that the host started, and the interpreter's id as its sandbox sees it. */
export interface InterpreterId {
  root: number;
  pid: number;
}

export function readProc(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "utf8");
  } catch {
    return "";
  }
}

export function listProc(path: string): string[] {
  try {
    return readdirSync(`/proc/${path}`);
  } catch {
    return [];
  }
}

/** One row of a table such as `status` or `io`. */
export function rowOf(table: string, name: string): string {
  return new RegExp(`^${name}:\\s*(.*)`, "m").exec(table)?.[1] ?? "";
}

/** Whether the host's process `pid` is that interpreter. */
export function isInterpreter(pid: number, interpreter: InterpreterId | undefined): boolean {
  const status = readProc(`${pid}/status`);
  const inside = rowOf(status, "NSpid").split(/\s+/).at(-1) || pid;
  if (Number(inside) !== interpreter?.pid) return false;
  let parent = Number(rowOf(status, "PPid"));
  while (parent > 1 && parent !== interpreter.root) parent = Number(rowOf(readProc(`${parent}/status`), "PPid"));
  // Without /proc there is no sandbox with ids of its own either.
  return parent === interpreter.root || status === "";
}
