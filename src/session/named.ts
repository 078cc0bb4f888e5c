import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { LANGUAGES, type Language } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import { readJsonFile, writeJsonFile } from "../files/json-file.ts";
import { isAlive, ownerPid, thisOwner } from "../files/owner.ts";
import { workspaceKey } from "../files/paths.ts";

const VERSION = 1;
const NAME = /^[\p{L}\p{N}_][\p{L}\p{N}\p{M}_ .:@+=-]*$/u;

/** What is fixed about a named session. */
export interface Identity {
  name: string;
  language: Language;
  seed: number;
}

/** Names belong to a workspace. */
export function sessionsFolder(stateDir: string, workspace: string): string {
  return join(stateDir, "sessions", workspaceKey(workspace));
}

/** The folders of every workspace's sessions. */
export function allSessionFolders(stateDir: string): string[] {
  const inside = (folder: string) => (existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []);
  return inside(join(stateDir, "sessions")).flatMap(inside);
}

export function sessionFolder(stateDir: string, workspace: string, name: string): string {
  if (typeof name !== "string" || !NAME.test(name) || Buffer.byteLength(name) > 200) {
    throw new CellhostError(
      "invalid_argument",
      `${JSON.stringify(name)} cannot name a session. Start with a letter or digit, go on with those, spaces or ` +
        "_ . : @ + = -, and stay within 200 bytes.",
    );
  }
  return join(sessionsFolder(stateDir, workspace), name.normalize());
}

/** Where a named session keeps what `request_access` has granted it. */
export function accessFile(stateDir: string, workspace: string, name: string): string {
  return join(sessionFolder(stateDir, workspace, name), "access.json");
}

/** Undefined for a new session, and for one whose file is damaged: its checkpoints may still be good. */
export function readIdentity(folder: string): Identity | undefined {
  const stored = readJsonFile(join(folder, "session.json"), VERSION) as Identity | undefined;
  return stored && LANGUAGES.includes(stored.language) && Number.isInteger(stored.seed) ? stored : undefined;
}

export function writeIdentity(folder: string, identity: Identity & { workspace: string }): void {
  writeJsonFile(join(folder, "session.json"), VERSION, identity);
}

/**
 * Claims the session and gives the function that lets go. Each claimant leaves its name and then looks for others, so
 * two never both win, and a dead one is passed over at once.
 */
export async function lockSession(folder: string, name: string): Promise<() => void> {
  const claim = join(folder, "owners", thisOwner());
  const release = () => rmSync(claim, { force: true });
  for (let attempt = 1; ; attempt++) {
    if (existsSync(claim)) throw locked(name, "in this process");
    mkdirSync(join(folder, "owners"), { recursive: true, mode: 0o700 });
    writeFileSync(claim, "", { mode: 0o600 });
    const rival = liveOwners(folder).find((owner) => owner !== thisOwner());
    if (!rival) {
      for (const owner of readdirSync(join(folder, "owners"))) {
        if (!isAlive(owner)) rmSync(join(folder, "owners", owner), { force: true });
      }
      return release;
    }
    release();
    // The rival may be backing off too, or have been killed an instant ago.
    if (attempt === 8) throw locked(name, `in process ${ownerPid(rival)}`);
    await delay(10 + Math.random() * 60);
  }
}

export function liveOwners(folder: string): string[] {
  return existsSync(join(folder, "owners")) ? readdirSync(join(folder, "owners")).filter(isAlive) : [];
}

function locked(name: string, where: string): CellhostError {
  return new CellhostError(
    "session_locked",
    `The session "${name}" is already open ${where}. Close it there, or use another name.`,
  );
}
