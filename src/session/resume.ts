import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { readApproval } from "../calls/approvals.ts";
import { TOKEN } from "../calls/pii/token.ts";
import {
  answerPosted,
  hasExpired,
  isPosted,
  postedAnswer,
  retractGate,
  retractGatesOf,
} from "../calls/posted-gates.ts";
import type { Masker } from "../core/dispatch-parts.ts";
import { CellhostError, messageOf } from "../core/errors.ts";
import type { Approval } from "../core/options.ts";
import type { Gate } from "../core/tool.ts";
import { readJsonFile, writeJsonFile } from "../files/json-file.ts";
import type { Kernel } from "../kernel/kernel.ts";
import { readRecords } from "../runs/read.ts";
import { type Run, syncPath } from "../runs/runs.ts";
import { CheckpointStore } from "../states/store.ts";
import { allSessionFolders } from "./named.ts";
import { effectsOf } from "./notices.ts";
import type { Unfinished } from "./public.ts";
import type { SharedRecord } from "./shared-record.ts";
import { ifUnfinished, type LoadedCell, listCalls, onlyUses } from "./unfinished.ts";

const VERSION = 1;

/** A named session's file `runs.json`. It exists while a run is open or a cell is unfinished. */
interface Pointer {
  /** The runs that attempted the unfinished cell, if there is one, and then the latest run. */
  runs: string[];
  /** Code that holds personal data, and the form in which the record has it. */
  code?: { exact: string; recorded: string };
}

interface Where {
  stateDir: string;
  /** The named session's folder. */
  folder: string;
  run: Run;
  kernel: Pick<Kernel, "stateStep">;
  suspends: boolean;
  masker?: Masker;
  /** In a cluster: where the record is copied to, with what other callers had put there. */
  shared?: SharedRecord;
}

/** Knows which cell of a named session is unfinished, and lets the next host find out in turn. */
export class Resumption {
  readonly path: string;
  readonly #where: Where;
  readonly #pointer: Pointer;
  #cell?: LoadedCell;
  #known?: { revision: string; cell?: LoadedCell; calls?: Unfinished["calls"] };
  /** The gates of the cell that is being resumed. */
  #resuming: Gate[] = [];
  #notices: string[] = [];
  #written = false;
  #synced?: Promise<unknown>;

  constructor(where: Where) {
    const { stateDir, folder, run, shared } = where;
    this.#where = where;
    this.path = join(folder, "runs.json");
    const { runs, code } = (readJsonFile(this.path, VERSION) ?? {}) as Partial<Pointer>;
    const earlier = Array.isArray(runs) ? runs : [];
    const local = readRecords(stateDir, earlier, "last");
    const state = shared?.latestOf(local) ?? local;
    run.continues(state);
    this.#pointer = { runs: [run.id], code };
    const cell = this.look();
    // A host can be killed when it has posted a gate that its record lacks, or not yet taken down one that is over.
    retractGatesOf(stateDir, new Set(earlier), cell?.gates);
    // A pruned run stays in the list, so that the next host sees the gap too.
    if (cell && state === local) this.#pointer.runs.unshift(...(state.last?.hasGap ? earlier : cell.runs));
    if (code?.exact !== cell?.source.code) this.#pointer.code = undefined;
  }

  /** The cell that is on disk, or was cut off. */
  get cell(): LoadedCell | undefined {
    return this.#cell;
  }

  /** Finds out whether the latest attempt has left its cell unfinished. */
  look(): LoadedCell | undefined {
    this.#cell = this.#latest();
    return this.#cell;
  }

  /** The calls of the latest cell, which may be running. */
  callsSoFar(): Unfinished["calls"] {
    return [...((this.#latest() && this.#known?.calls) ?? [])];
  }

  /** Only what the record has gained since the last time is read. */
  #latest(): LoadedCell | undefined {
    const { stateDir, folder, run, kernel, masker, shared } = this.#where;
    const last = run.lastCell();
    const revision = `${last?.started.cellId} ${last?.events.length} ${last?.status} ${kernel.stateStep}`;
    if (this.#known?.revision === revision) return this.#known.cell;

    const cell = ifUnfinished(stateDir, last, kernel.stateStep);
    const { code } = this.#pointer;
    if (cell && code?.recorded === cell.source.code) cell.source.code = code.exact;
    if (
      cell &&
      masker &&
      shared?.isInherited &&
      JSON.stringify(cell.calls.map(({ started }) => masker.unmask(started.args))).match(TOKEN)
    )
      cell.obstacle ??= "its calls hold personal data that only another caller's vault knows.";
    const saved = cell && new CheckpointStore(folder).list().find(({ step }) => step === kernel.stateStep);
    const lost = saved?.checkpoint?.skipped.find(({ name }) => cell && onlyUses(cell.source.code, name));
    if (cell && lost)
      cell.obstacle ??= `it uses \`${lost.name}\`, which could not be saved (${lost.reason}). Its files are as it left them.`;
    this.#known = { revision, cell, calls: cell && listCalls(cell.calls) };
    return cell;
  }

  get unfinished(): Unfinished | undefined {
    const { cell } = this;
    if (!cell) return undefined;
    const { runs, cellId, source, gates, obstacle } = cell;
    const { masker, stateDir } = this.#where;
    const open = gates.filter((gate) => !hasExpired(gate) && !postedAnswer(stateDir, gate.id));
    return {
      runId: runs.at(-1) as string,
      cellId,
      code: source.code,
      calls: [...(this.#known?.calls ?? [])],
      gates: open.map((gate) => ({ ...gate, args: masker?.unmask(gate.args) ?? gate.args })),
      resumable: obstacle === undefined,
      ...(obstacle && { reason: obstacle }),
    };
  }

  /** Makes these the only answers that the gates can have. Throws if one has another already. Gives all that they have. */
  claimAnswers(answers: Record<string, Approval>): [string, Approval][] {
    const { stateDir } = this.#where;
    const given = Object.entries(answers).map(([id, answer]) => ({ id, ...readApproval(answer) }));
    for (const { id, allowed } of given) {
      const decision = postedAnswer(stateDir, id)?.decision;
      if (!decision || allowed === (decision === "allowed")) continue;
      throw new CellhostError("stale_gate", `Gate ${id} was already ${decision}. An answer counts once.`);
    }
    for (const { id, allowed, scope } of given) if (isPosted(stateDir, id)) answerPosted(stateDir, id, allowed, scope);
    return (this.cell?.gates ?? []).flatMap(({ id }) => {
      const posted = postedAnswer(stateDir, id);
      const answer = posted ? (posted.scope ? { allow: posted.scope } : posted.decision === "allowed") : answers[id];
      return answer === undefined ? [] : [[id, answer] as [string, Approval]];
    });
  }

  /** Gives up a suspended cell that is on disk. Says whether there was one. */
  async withdrawGates(): Promise<boolean> {
    const gates = (this.#where.suspends && this.cell?.gates) || [];
    if (gates.length === 0) return false;
    this.beforeStep();
    for (const { id } of gates) this.#where.run.append({ type: "gate.closed", gateId: id, decision: "withdrawn" });
    await this.share();
    return true;
  }

  /** Takes down the gates of a resumed cell's earlier attempt, which it may not have come to again. */
  retractGates(): void {
    for (const { id } of this.#resuming.splice(0)) retractGate(this.#where.stateDir, id);
  }

  /** A step begins, which either resumes the unfinished cell or gives it up. */
  beforeStep(code = "", resuming = false): void {
    const { cell } = this;
    const recorded = this.#where.masker?.mask(code) ?? code;
    if (recorded !== code) {
      this.#pointer.code = { exact: code, recorded };
      this.#written = false;
    }
    try {
      if (!this.#written) this.#write();
    } catch (error) {
      const fault = `The session's folder cannot be written (${messageOf(error)})`;
      // The next host would not know of this attempt, and could repeat its calls.
      if (resuming) throw new CellhostError("cannot_resume", `${fault}. Put that right, then resume again.`);
      const notice = `${fault}, so a cell that is cut off cannot be resumed.`;
      if (!this.#notices.includes(notice)) this.#notices.push(notice);
    }
    [this.#cell, this.#known, this.#resuming] = [undefined, undefined, [...(cell?.gates ?? [])]];
    if (!cell || resuming) return;
    this.retractGates();
    const how =
      cell.gates.length > 0 && this.#where.suspends ? "was suspended at a gate" : "was cut off when its host stopped";
    this.#notices.push(`Cell ${cell.cellId} ${how}, and was not resumed. ${effectsOf(cell.calls)}`);
  }

  /** Makes the pointer survive a loss of power, as the record of a gated call does. */
  async sync(): Promise<unknown> {
    if (!existsSync(this.path)) this.#write(); // Its folder has been deleted.
    this.#synced ??= Promise.all([this.path, this.#where.folder].map(syncPath));
    return this.#synced.catch((error) => {
      this.#synced = undefined;
      throw error;
    });
  }

  /** Makes the record so far known to a cluster's other callers. */
  async share(): Promise<void> {
    const { code } = this.#pointer;
    await this.#where.shared?.share((recorded) => (recorded === code?.recorded ? code.exact : recorded));
  }

  /** Tells them that a step has ended. If this fails, they take the cell for unfinished, and resuming it repeats no call. */
  shareEnding(): Promise<void> | undefined {
    return this.#where.shared?.holdsCell ? this.share().catch(() => {}) : undefined;
  }

  takeNotices(): string[] {
    return this.#notices.splice(0);
  }

  close(): void {
    if (this.#where.shared?.holdsCell || !this.cell) rmSync(this.path, { force: true });
  }

  #write(): void {
    writeJsonFile(this.path, VERSION, this.#pointer, false, true);
    this.#written = true;
    this.#synced = undefined;
  }
}

/** The runs whose records some named session needs in order to resume. */
export function resumableRuns(stateDir: string): Set<string> {
  const folders = [stateDir, join(stateDir, "cluster")].flatMap(allSessionFolders);
  return new Set(folders.flatMap(pointedRuns));
}

export function pointedRuns(folder: string): string[] {
  return (readJsonFile(join(folder, "runs.json"), VERSION)?.runs as string[]) ?? [];
}
