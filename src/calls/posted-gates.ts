// Gates that any of the user's processes can answer. Each is a file, gates/ID.open, and an answer renames it to
// ID.allowed, ID.denied, or with a scope ID.cell or ID.session. A rename succeeds once, so an answer counts once.
import { existsSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { CellhostError, codeOf } from "../core/errors.ts";
import type { GateDecision } from "../core/events.ts";
import type { ApprovalScope, Gate } from "../core/tool.ts";
import { readJsonFile, writeJsonFile } from "../files/json-file.ts";
import { isAlive, thisOwner } from "../files/owner.ts";
import { hasRun, readEnds, readRecords } from "../runs/read.ts";

export interface PostedGate {
  version: number;
  gate: Gate;
  owner: string;
  /** The arguments hold tokens where the tool will get real values. */
  masked: boolean;
  at: number;
  /** The gate is open for as long as this file exists, whether or not its owner lives. */
  resumableWhile?: string;
}

export interface PostedAnswer {
  decision: GateDecision;
  scope?: ApprovalScope;
}

const VERSION = 2;
const GATE_ID = /^([0-9a-z]{16})-g\d+$/;
const ANSWERS: Record<string, PostedAnswer> = {
  allowed: { decision: "allowed" },
  denied: { decision: "denied" },
  cell: { decision: "allowed", scope: "cell" },
  session: { decision: "allowed", scope: "session" },
};
const STATES = ["open", ...Object.keys(ANSWERS)];

/** One that an earlier attempt posted stays as it is, answered or not. */
export function postGate(stateDir: string, gate: Gate, masked: boolean, resumableWhile?: string): void {
  if (STATES.some((state) => existsSync(fileOf(stateDir, gate.id, state)))) return;
  const posted = { gate, owner: thisOwner(), masked, at: Date.now(), resumableWhile };
  writeJsonFile(fileOf(stateDir, gate.id, "open"), VERSION, posted);
}

/** Never throws: a file that is left is cleared away once its owner has ended. */
export function retractGate(stateDir: string, id: string): void {
  try {
    for (const state of GATE_ID.test(id) ? STATES : []) rmSync(fileOf(stateDir, id, state), { force: true });
  } catch {}
}

export function retractGatesOf(stateDir: string, runIds: Set<string | undefined>, spared: Gate[] = []): void {
  for (const [id] of runIds.size > 0 ? filesIn(stateDir) : []) {
    if (runIds.has(GATE_ID.exec(id)?.[1]) && !spared.some((gate) => gate.id === id)) retractGate(stateDir, id);
  }
}

export function collectAnswers(stateDir: string): [string, PostedAnswer][] {
  return filesIn(stateDir).flatMap(([id, state]) =>
    ANSWERS[state] ? [[id, ANSWERS[state]] as [string, PostedAnswer]] : [],
  );
}

export function postedAnswer(stateDir: string, id: string): PostedAnswer | undefined {
  return Object.entries(ANSWERS).find(([state]) => existsSync(fileOf(stateDir, id, state)))?.[1];
}

/** The gates that can be answered, oldest first. The others are cleared away. */
export function postedGates(stateDir: string): PostedGate[] {
  return filesIn(stateDir)
    .flatMap(([id, state]) => (state === "open" && readLive(stateDir, id)) || [])
    .filter(({ gate }) => !hasExpired(gate))
    .sort((a, b) => a.at - b.at);
}

/** Answers that a cell which can be resumed has yet to take up. */
export function heldAnswers(stateDir: string): (PostedAnswer & { gate: Gate; answeredAt: number })[] {
  return filesIn(stateDir).flatMap(([id, state]) => {
    const [answer, file] = [ANSWERS[state], fileOf(stateDir, id, state)];
    const posted = answer && (readJsonFile(file, VERSION) as PostedGate | undefined);
    const answeredAt = posted && statSync(file, { throwIfNoEntry: false })?.ctimeMs;
    if (!answeredAt || !posted.resumableWhile || !existsSync(posted.resumableWhile)) return [];
    return { ...answer, gate: posted.gate, answeredAt };
  });
}

export function isPosted(stateDir: string, id: string): boolean {
  return GATE_ID.test(id) && readLive(stateDir, id) !== undefined;
}

export function hasExpired({ expiresAt }: Gate): boolean {
  return expiresAt !== undefined && expiresAt <= Date.now();
}

/** Throws, with the reason, if the gate is not open. */
export function answerPosted(stateDir: string, id: string, allowed: boolean, scope?: ApprovalScope): Gate {
  const posted = GATE_ID.test(id) ? readLive(stateDir, id) : undefined;
  if (posted && hasExpired(posted.gate)) throw new CellhostError("stale_gate", `Gate ${id} ${EXPIRED}`);
  try {
    if (posted) {
      renameSync(fileOf(stateDir, id, "open"), fileOf(stateDir, id, allowed ? (scope ?? "allowed") : "denied"));
      return posted.gate;
    }
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
  throw refusal(stateDir, id);
}

const EXPIRED = "has expired (limits.gateTimeoutMs). The tool did not run.";

function refusal(stateDir: string, id: string): CellhostError {
  const unknown = new CellhostError(
    "not_found",
    `There is no gate ${JSON.stringify(id)}. "cellhost gates" lists them.`,
  );
  const stale = (why: string) => new CellhostError("stale_gate", `Gate ${id} ${why}`);
  const runId = GATE_ID.exec(id)?.[1];
  if (!runId || !hasRun(stateDir, runId)) return unknown;

  const { decisions, openGates } = readRecords(stateDir, [runId], "all");
  const decision = decisions.get(id) ?? postedAnswer(stateDir, id)?.decision;
  if (decision === "withdrawn") return stale("was withdrawn, because its cell was cancelled. The tool did not run.");
  if (decision === "expired") return stale(EXPIRED);
  if (decision) return stale(`was already ${decision}. An answer counts once.`);
  if (!openGates.has(id)) return unknown;
  if (!isAlive(readEnds(stateDir, runId).first?.owner ?? ""))
    return stale('belongs to a process that has ended. "cellhost resume" asks again.');
  return stale(
    "is being asked by its own process, or is on disk in a cluster, where only resume({ answers }) answers it. " +
      'Only gates of a runtime with approve: "wait" or "suspend" can be answered here.',
  );
}

function readLive(stateDir: string, id: string): PostedGate | undefined {
  const posted = readJsonFile(fileOf(stateDir, id, "open"), VERSION) as PostedGate | undefined;
  if (!posted || (posted.resumableWhile ? existsSync(posted.resumableWhile) : isAlive(posted.owner))) return posted;
  retractGate(stateDir, id);
  return undefined;
}

function filesIn(stateDir: string): [id: string, state: string][] {
  const names = existsSync(folderOf(stateDir)) ? readdirSync(folderOf(stateDir)) : [];
  return names.map((name) => [name.slice(0, name.indexOf(".")), name.slice(name.indexOf(".") + 1)]);
}

function folderOf(stateDir: string): string {
  return join(stateDir, "gates");
}

function fileOf(stateDir: string, id: string, state: string): string {
  return join(folderOf(stateDir), `${id}.${state}`);
}
