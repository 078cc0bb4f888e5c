import { existsSync, readdirSync } from "node:fs";
import { rename } from "node:fs/promises";
import { basename, join } from "node:path";
import { retractGatesOf } from "../calls/posted-gates.ts";
import { CellhostError } from "../core/errors.ts";
import { makeScratch, removeScratch } from "../files/scratch.ts";
import { usageOf } from "../files/usage.ts";
import { unpinSession } from "../runs/prune.ts";
import { type Checkpoint, CheckpointStore } from "../states/store.ts";
import { liveOwners, lockSession, readIdentity, sessionFolder, sessionsFolder } from "./named.ts";
import { pointedRuns } from "./resume.ts";

interface Where {
  stateDir: string;
  workspace: string;
}

export interface SavedSession {
  name: string;
  language: string;
  folder: string;
  /** Whether a process has it open. */
  open: boolean;
  bytes: number;
  /** The cell after which it was last saved. */
  step?: number;
  savedAt?: number;
  skipped: Checkpoint["skipped"];
  /** The steps of checkpoints that did not restore whole. */
  setAside: number[];
}

/** A workspace's named sessions, wherever they are kept. All but `list` throw for a name that is not there. */
export interface SavedSessions {
  list(): Promise<SavedSession[]>;
  describe(name: string): Promise<SavedSession>;
  remove(name: string): Promise<void>;
  /** Gives the step of the checkpoint that it went back to. */
  recover(name: string): Promise<number>;
}

export function localSessions(where: Where): SavedSessions {
  return {
    list: async () => listSessions(where),
    describe: async (name) => describeSession(where, name),
    remove: (name) => removeSession(where, name),
    recover: (name) => recoverSession(where, name),
  };
}

function listSessions(where: Where): SavedSession[] {
  const folder = sessionsFolder(where.stateDir, where.workspace);
  const names = existsSync(folder) ? readdirSync(folder).sort() : [];
  return names
    .filter((name) => existsSync(join(folder, name, "session.json")))
    .map((name) => describeSession(where, name));
}

function describeSession(where: Where, name: string): SavedSession {
  const folder = existing(where, name);
  const store = new CheckpointStore(folder);
  const { step, savedAt, skipped = [] } = store.list().find((stored) => stored.checkpoint)?.checkpoint ?? {};
  return {
    name,
    language: readIdentity(folder)?.language ?? "unknown",
    folder,
    open: liveOwners(folder).length > 0,
    bytes: usageOf(folder).bytes,
    step,
    savedAt,
    skipped,
    setAside: store.list("set-aside").map((stored) => stored.step),
  };
}

async function removeSession(where: Where, name: string): Promise<void> {
  await removeSessionFolder(where.stateDir, existing(where, name));
  unpinSession(where.stateDir, where.workspace, name);
}

export function removeSessionFolder(stateDir: string, folder: string): Promise<void> {
  return whileLocked(folder, async () => {
    retractGatesOf(stateDir, new Set(pointedRuns(folder)));
    // Moved first, so that a removal which is cut short does not leave half a session.
    const bin = makeScratch(join(stateDir, "tmp"));
    await rename(folder, join(bin, "session"));
    await removeScratch(bin);
  });
}

/** Swaps the newest checkpoint that was set aside with those that came after it, and gives its step. */
async function recoverSession(where: Where, name: string): Promise<number> {
  return whileLocked(existing(where, name), async (folder) => {
    const store = new CheckpointStore(folder, true);
    const wanted = store.list("set-aside").find((stored) => stored.checkpoint)?.checkpoint;
    if (!wanted) throw new CellhostError("not_found", `The session "${name}" has no checkpoint that was set aside.`);
    const later = store.list().filter(({ step }) => step > wanted.step);
    if (later[0]?.checkpoint) await store.commit(later[0].checkpoint, "set-aside");
    await store.commit(wanted);
    for (const { step } of later) await store.remove(step);
    await store.remove(wanted.step, "set-aside");
    return wanted.step;
  });
}

async function whileLocked<T>(folder: string, work: (folder: string) => Promise<T>): Promise<T> {
  const release = await lockSession(folder, basename(folder));
  return work(folder).finally(release);
}

function existing({ stateDir, workspace }: Where, name: string): string {
  const folder = sessionFolder(stateDir, workspace, name);
  if (existsSync(join(folder, "session.json"))) return folder;
  throw new CellhostError(
    "not_found",
    `${workspace} has no session "${name}". \`cellhost sessions\` lists its sessions.`,
  );
}
