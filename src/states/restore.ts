import { rm } from "node:fs/promises";
import { join } from "node:path";
import { codeOf, messageOf } from "../core/errors.ts";
import { isObject, type JsonObject } from "../core/json.ts";
import type { Limits } from "../core/options.ts";
import { records, sentences } from "../guest/channel.ts";
import { describeDeath } from "../guest/death.ts";
import type { Guest } from "../guest/guest.ts";
import { type Checkpoints, listLost } from "./checkpoints.ts";
import { unpackOwnFiles } from "./own-files.ts";
import { DamagedPart } from "./parts.ts";
import type { Checkpoint, Stored } from "./store.ts";

export interface Restoring {
  checkpoints: Pick<Checkpoints, "store">;
  /** Each further call ends the interpreter that the last one gave. */
  launch(home?: string): Promise<Guest>;
  signal?: AbortSignal;
  limits: Limits;
  timeoutMs: number;
  /** Whether a checkpoint that did not restore whole is worth keeping for another day. */
  named: boolean;
}

interface Loaded {
  /** The variables that did not load, or the error that made the whole checkpoint useless. */
  lost: Checkpoint["skipped"] | Error;
  /** Further notices. */
  said?: string[];
}

/** Starts a guest with the first of `candidates` that restores, or with no state if none does. */
export async function restoreFirst(
  candidates: Stored[],
  how: Restoring,
): Promise<{ guest: Guest; checkpoint?: Checkpoint; notices: { faults: string[]; missing: string[] } }> {
  const notices = { faults: [] as string[], missing: [] as string[] };
  for (const { step, checkpoint } of candidates) {
    const { guest, lost, said }: Loaded & { guest?: Guest } = checkpoint
      ? await launchWith(checkpoint, how)
      : { lost: new DamagedPart("its manifest is unreadable") };
    how.signal?.throwIfAborted(); // The checkpoint is not at fault.
    const whole = Array.isArray(lost) && lost.length === 0;
    // A missing package or another Python may be put right, so later saves must not push this one out.
    const keep = checkpoint && how.named && !whole && !(lost instanceof DamagedPart);
    const setAside =
      keep &&
      (await how.checkpoints.store.commit(checkpoint, "set-aside").then(
        () => true,
        () => false,
      ));
    const advice = setAside ? " It is set aside: fix the cause, then `cellhost sessions recover` brings it back." : "";

    if (guest && checkpoint && Array.isArray(lost)) {
      const missing = [...checkpoint.skipped, ...lost];
      if (missing.length > 0)
        notices.missing.push(`These could not be kept and must be made again: ${listLost(missing)}.`);
      if (advice) notices.missing.push(`The checkpoint holds more than could be loaded.${advice}`);
      notices.missing.push(...(said ?? []));
      return { guest, checkpoint, notices };
    }
    const fault = lost instanceof DamagedPart ? "is damaged" : "could not be restored";
    notices.faults.push(`The checkpoint after cell ${step} ${fault}: ${messageOf(lost).replace(/\.$/, "")}.${advice}`);
    if (how.named && (setAside || !keep)) await how.checkpoints.store.remove(step);
  }
  return { guest: await how.launch(), notices };
}

/** A kill from outside may have had nothing to do with the checkpoint, which therefore gets a second try. */
async function launchWith(checkpoint: Checkpoint, how: Restoring, tries = 2): Promise<Loaded & { guest: Guest }> {
  const guest = await how.launch(checkpoint.files?.home);
  const loaded = await restore(guest, checkpoint, how);
  const wasKilled = guest.death?.kind === "killed" && guest.death.signal === "SIGKILL";
  return wasKilled && tries > 1 ? launchWith(checkpoint, how, tries - 1) : { guest, ...loaded };
}

async function restore(guest: Guest, checkpoint: Checkpoint, how: Restoring): Promise<Loaded> {
  const { step, root, parts } = checkpoint;
  const { spool } = guest.hello;
  try {
    if (parts.length > 0) await how.checkpoints.store.stage(checkpoint, spool);
  } catch (error) {
    return { lost: codeOf(error) === "ENOENT" ? new DamagedPart("a part is missing") : (error as Error) };
  }
  const ofFiles = await unpackOwnFiles(guest, checkpoint);
  const reply = await guest.request({ t: "restore", step, root }, { timeoutMs: how.timeoutMs, signal: how.signal });
  await guest.settled();
  await Promise.allSettled(parts.map((digest) => rm(join(spool, digest))));
  if (guest.death) return { lost: new Error(`the interpreter ${describeDeath(guest.death, how.limits)}`) };
  if (reply.kind === "refused") return { lost: new Error(reply.reason) };
  const { lost, notices }: JsonObject = reply.kind === "done" && isObject(reply.value) ? reply.value : {};
  return { lost: records(lost, ["name", "reason"], 300), said: [...sentences(notices), ...ofFiles] };
}
