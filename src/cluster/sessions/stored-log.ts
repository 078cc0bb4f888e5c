import { CellhostError } from "../../core/errors.ts";
import type { ObjectStore } from "../wire/object-store.ts";
import type { Lease } from "./lease.ts";
import type { LogAppend } from "./protocol.ts";

/** A session's cell log, in JSON lines. Its end is in the entry itself, so that one fenced write adds to it. */
export interface StoredLog {
  /** New with each write. */
  revision: string;
  objects: string[];
  end: string;
}

const MAX_END_CHARS = 32 * 1024;

export async function readLog(objects: ObjectStore, log: StoredLog): Promise<string> {
  const texts = [];
  for (const name of log.objects) {
    const text = await objects.getText(name);
    if (text === undefined) {
      throw new CellhostError(
        "not_found",
        "Part of the session's last cell is missing from JetStream, so a call could be repeated. Remove the session.",
      );
    }
    texts.push(text);
  }
  return texts.join("") + log.end;
}

export async function appendLog(
  objects: ObjectStore,
  lease: Lease,
  { text, afresh, after, revision }: LogAppend,
): Promise<void> {
  const { log } = lease.entry;
  if (log?.revision === revision) return; // The caller did not hear that this write had landed.
  if (!afresh && log?.revision !== after) {
    throw new CellhostError(
      "cannot_resume",
      "Another caller has used the session meanwhile. Close it, and open it again.",
    );
  }
  const before = afresh || !log ? { objects: [], end: "" } : log;
  const end = before.end + text;
  const spilled = end.length > MAX_END_CHARS ? [await objects.putText(end, lease.key)] : [];
  await lease.update({
    log: { revision, objects: [...before.objects, ...spilled], end: spilled.length > 0 ? "" : end },
  });
}
