import { AsyncLocalStorage } from "node:async_hooks";
import type { CellError, Display } from "../../src/core/cell.ts";
import type { Json } from "../../src/core/json.ts";
import type { PastCell } from "./history.ts";

export interface Ending {
  repr?: string;
  final?: Json;
  error?: CellError;
}

export interface RunningCell {
  id: number;
  /** Each has the number of the mark that places it in stdout. */
  displays: (Display & { mark: number })[];
  ending?: Ending;
  /** Only the first ending counts. */
  end(ending: Ending): void;
}

/** Thrown to leave the code of a cell that has ended. It is never reported. */
export class Unwind {
  readonly message = "The cell has ended.";
}

export const running: { cell?: RunningCell } = {};

/** What a cell set in motion, and how many interrupts had come before that cell. */
interface Work {
  cell: PastCell;
  interruptions: number;
}

const context = new AsyncLocalStorage<Work>();
/** Stands for all work that has no context. */
let untracked: Work | undefined;
let interruptions = 0;

/** The running cell, unless it has ended or the caller is left over from before an interrupt. */
export function callersCell(): RunningCell | undefined {
  return running.cell?.ending || isLeftOver() ? undefined : running.cell;
}

/** Cuts off all work begun so far, since an interrupted cell's promises cannot be cancelled. */
export function disownEarlierWork(): void {
  interruptions++;
}

export function isLeftOver(): boolean {
  return interruptions > 0 && context.getStore()?.interruptions !== interruptions;
}

/** The cell whose work is running now, be it in a timer long after that cell. */
export function owner(): PastCell | undefined {
  return (context.getStore() ?? untracked)?.cell;
}

/** Tracking slows every promise, so it is on only after an interrupt, or while an earlier cell's work goes on. */
export function asWorkOf(cell: PastCell, isAlone: boolean, run: () => void): void {
  if (interruptions > 0 || !isAlone) {
    context.run({ cell, interruptions }, run);
  } else {
    context.disable();
    untracked = { cell, interruptions };
    run();
  }
}
