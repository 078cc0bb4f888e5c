import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Cell } from "../core/cell.ts";
import type { Masker } from "../core/dispatch-parts.ts";
import { CellhostError, codeOf } from "../core/errors.ts";
import { formatCell } from "../core/format.ts";
import { clip, count, listWithin } from "../core/text.ts";
import { isAlive } from "../files/owner.ts";
import { runFolder } from "../runs/layout.ts";
import { runIds } from "../runs/list.ts";
import { readEnds, readRecords, whole } from "../runs/read.ts";
import type { EventOf, RecordedCell } from "../runs/reducer.ts";
import type { Unfinished } from "./public.ts";
import { hadEffect, listCalls, loadCell } from "./unfinished.ts";

const MAX_RUNS = 200;
const MAX_AGE_MS = 24 * 60 * 60 * 1000;
const MAX_CODE_CHARS = 4000;
const MAX_LIST_CHARS = 3000;

export const RESUMED =
  "This cell had been cut off by a restart, and was resumed. The calls it had made were not made again.";

/** A cell whose result a model may never have got. It has a `result` if it ended, and its host was killed next. */
interface LostCell extends Omit<Unfinished, "gates"> {
  /** The model may know what became of it, so only the same code again is suspect. */
  onlySameCode?: boolean;
  result?: Cell;
}

interface Where {
  stateDir: string;
  workspace: string;
  name?: string;
  /** Only the sessions of clients look at each other's runs. */
  client?: string;
  masker?: Masker;
}

/**
 * A model that got no result for a cell sends it again, and running it from the top would repeat its effects. So this
 * holds code back once, and says what had been done.
 */
export class RetryGuard {
  readonly #where: Where;
  readonly #told = new Set<string>();
  #lost?: LostCell[];

  constructor(where: Where) {
    this.#where = where;
  }

  /** Says whether this is the unfinished cell's code, which is then to be resumed. Throws if it is held back. */
  isResume(code: string, unfinished: Unfinished | undefined): boolean {
    if (unfinished?.resumable && unfinished.code.trim() === code.trim()) return true;
    const all = this.#lost ?? this.#inEarlierRuns();
    // Once other code has come, the model has gone on from a cell that ended.
    this.#lost = all.filter(({ result }) => !result);
    const isSame = (cell: LostCell) => cell.code.trim() === (this.#where.masker?.mask(code) ?? code).trim();
    for (const cell of [...all, ...(unfinished ? [unfinished] : [])] as LostCell[]) {
      const made = cell.calls.filter(({ state }) => state !== "waiting");
      if ((made.length > 0 || cell.result) && (!cell.onlySameCode || isSame(cell)) && this.#isNews(cell))
        throw new CellhostError("unavailable", explain(cell, made));
    }
    return false;
  }

  /** This cell of the session's own run was interrupted. */
  interrupted(cell: RecordedCell | undefined): void {
    if (cell) this.#lost?.push(...this.#lostOf(cell));
  }

  /** The last cells of the recent runs under this name, or without one, that did not end in good order. */
  #inEarlierRuns(): LostCell[] {
    const { stateDir, workspace, name, client } = this.#where;
    const lost: LostCell[] = [];
    let isLatest = true;
    for (const runId of client ? runIds(stateDir).slice(0, MAX_RUNS) : []) {
      try {
        const { first, last } = readEnds(stateDir, runId);
        if (first?.type !== "run.started" || first.name !== name || first.workspace !== workspace || last === first)
          continue;
        const isKilled = last?.type !== "run.finished" && !isAlive(first.owner ?? "");
        const isSuspect = isKilled || (last?.type === "run.finished" && last.totals?.lastCell === "aborted");
        const isRecent = !last || Date.now() - last.at <= MAX_AGE_MS;
        const cell = first.client && isSuspect && isRecent && readRecords(stateDir, [runId], "last").last;
        // A named session's own cell that was cut off is its `unfinished`.
        if (cell && (name === undefined || cell.status === "aborted" || (cell.status && isLatest)))
          lost.push(...this.#lostOf(cell));
        isLatest &&= last?.type === "run.started";
      } catch (error) {
        if (!codeOf(error)) throw error; // A record that was pruned, is another user's or is from a newer cellhost.
      }
    }
    return lost;
  }

  #lostOf(recorded: RecordedCell): LostCell[] {
    const { stateDir, name } = this.#where;
    const { runs, cellId, source, calls } = loadCell(stateDir, recorded);
    const { status, finished } = recorded;
    const result =
      finished && status !== "aborted" ? (whole(stateDir, finished) as EventOf<"cell.finished">).cell : undefined;
    // Without a name the variables are gone, so a cell that did nothing else is worth running again.
    if (finished?.skipped || (result && name === undefined && result.files.length === 0 && !calls.some(hadEffect)))
      return [];
    const reason = status ? "it was interrupted." : "its session had no name, so its variables are gone.";
    const common = { runId: runs.at(-1) as string, cellId, code: source.code, resumable: false, reason, result };
    return [{ ...common, calls: listCalls(calls.filter(hadEffect)), onlySameCode: status !== undefined }];
  }

  /** The mark is a file too, since some clients start a process for each call. */
  #isNews({ runId, cellId }: LostCell): boolean {
    const mark = join(runFolder(this.#where.stateDir, runId), `held-back-${cellId}`);
    if (this.#told.has(mark)) return false;
    this.#told.add(mark);
    try {
      mkdirSync(join(mark, ".."), { recursive: true, mode: 0o700 });
      writeFileSync(mark, "", { flag: "wx", mode: 0o600 });
      return true;
    } catch (error) {
      return codeOf(error) !== "EEXIST";
    }
  }
}

function explain({ code, resumable, reason, result }: LostCell, made: LostCell["calls"]): string {
  if (result) {
    const lead = "[not run] This code ran to its end just before a restart, so its result may not have reached you.";
    return `${lead} To run it a second time, send it again.\n[its result]\n${formatCell(result)}`;
  }
  const lines = made.map(
    ({ tool, args, state }) =>
      `${tool}(${clip(JSON.stringify(args), 200)})${state === "running" ? " (under way, so its outcome is unknown)" : ""}`,
  );
  return [
    `[not run] An earlier cell was cut off before its end. It had made ${count(made.length, "call")}:`,
    listWithin(lines, MAX_LIST_CHARS, "\n"),
    resumable
      ? "To finish it without repeating them, send its code again unchanged. Any other code gives it up, and will run."
      : `It cannot be resumed: ${reason} The next code that you send will run, so leave out what is already done.`,
    `[its code]\n${clip(code, MAX_CODE_CHARS)}`,
  ].join("\n");
}
