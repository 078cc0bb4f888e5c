// Where a run's files are:
//   runs/ID.jsonl          the record
//   runs/ID/blobs/DIGEST   its large values
//   runs/ID/checkpoint/    the state that it started from
//   runs/ID/progress.json  how work under way stands
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { CellhostError } from "../core/errors.ts";

export const RECORD_VERSION = 1;

/** Ids sort by the time at which their runs started. */
export function newRunId(): string {
  return Date.now().toString(36).padStart(9, "0") + randomBytes(4).toString("hex").slice(1);
}

export function isRunId(text: string): boolean {
  return /^[0-9a-z]{16}$/.test(text);
}

export function runsFolder(stateDir: string): string {
  return join(stateDir, "runs");
}

export function runFolder(stateDir: string, runId: string): string {
  if (!isRunId(runId)) throw noSuchRun(runId);
  return join(runsFolder(stateDir), runId);
}

export function recordPath(stateDir: string, runId: string): string {
  return `${runFolder(stateDir, runId)}.jsonl`;
}

export function blobFolder(stateDir: string, runId: string): string {
  return join(runFolder(stateDir, runId), "blobs");
}

export function pinnedFolder(stateDir: string, runId: string): string {
  return join(runFolder(stateDir, runId), "checkpoint");
}

export function progressPath(stateDir: string, runId: string): string {
  return join(runFolder(stateDir, runId), "progress.json");
}

export function noSuchRun(runId: string): CellhostError {
  return new CellhostError("not_found", `There is no run ${JSON.stringify(runId)}. "cellhost runs" lists them.`);
}
