// A resumed cell runs again, and no record holds what it reads. What it prints and what history saw change are the evidence.
import { setTimeout as delay } from "node:timers/promises";
import type { Output } from "../core/cell.ts";
import type { RunEvent } from "../core/events.ts";
import { asTerminal } from "../core/terminal.ts";
import { clip, listWithin, oneLine } from "../core/text.ts";
import type { CaughtUp } from "../kernel/execute.ts";
import { MAX_OUTPUT_CHARS_PER_CELL, OUTPUT_CUT } from "../runs/runs.ts";

/** Output has a pipe of its own, so it can arrive this much later than the call that follows it. */
const LAG_MS = 250;

/** What differs between any two runs of the same code. */
const INCIDENTAL = new RegExp(
  [
    /^.*(?:[█▉▊▋▌▍▎▏━░▒▓]|\d%\s*[|[]|\[[=#>.\s-]{5,}\]).*$/, // A progress bar
    /\b0x[\da-f]{6,}\b/,
    /\b(?:\d{4}-\d\d-\d\d[T ])?\d+:\d\d:\d\d(?:[.,]\d+)?/,
    /\b\d+(?:\.\d+)?(?:e-\d+)? ?(?:[nµμum]?s|secs?|(?:milli)?seconds?|min|\w*\/s)\b/,
    /(?<=\b(?:took|elapsed|duration|pid)\W{1,3})\d[\d.e-]*/,
    /\/tmp\/\S+/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "giu",
);

/** The attempt that a person was last shown, as far as its last call. */
export interface Shown {
  stdout: string;
  /** The record has only the start of it. */
  isCut: boolean;
  hadGate: boolean;
  wasReasked: boolean;
}

export function shownOf(events: RunEvent[]): Shown {
  const attempts: RunEvent[][] = [];
  for (const event of events) event.type === "cell.started" ? attempts.push([event]) : attempts.at(-1)?.push(event);
  const isGate = ({ type }: RunEvent) => type === "gate.opened";
  const attempt = attempts.findLast((each) => each.some(isGate)) ?? attempts[0] ?? [];
  const calledAt = attempt.findLast((event) => isGate(event) || event.type === "call.started")?.at ?? 0;
  const pieces = attempt.flatMap((event) =>
    event.type === "cell.output" && event.at <= calledAt + LAG_MS ? event : [],
  );
  const stdout = pieces.map(({ stream, text }) => (stream === "stdout" ? text : "")).join("");
  const wasReasked = attempt.some((event) => event.type === "gate.opened" && event.gate.reasked);
  const isCut = pieces.at(-1)?.text.endsWith(OUTPUT_CUT) === true;
  return { stdout: stdout.replace(OUTPUT_CUT, ""), isCut, hadGate: attempt.some(isGate), wasReasked };
}

/** Compares a further attempt at a cell with the one that was shown. */
export class Rerun {
  readonly #shown: Shown;
  #written: string[] = [];
  #otherwise: string[] = [];
  #stdout = "";
  #compared?: Promise<string | undefined>;
  #difference?: string;

  constructor(shown: Shown) {
    this.#shown = shown;
  }

  /** Some files differ at every attempt, so they are a reason to ask anew only once. */
  caughtUp({ changed = [], otherwise = [] }: CaughtUp): void {
    if (this.#shown.hadGate) this.#written = changed;
    if (!this.#shown.wasReasked) this.#otherwise = otherwise;
  }

  add({ stream, text }: Output): void {
    if (stream === "stdout" && this.#stdout.length < 2 * MAX_OUTPUT_CHARS_PER_CELL) this.#stdout += text;
  }

  /**
   * For the first gate or changing call that the record does not answer. Gives the reason if a person must be asked anew.
   * That takes both signs, since either alone is often harmless, and would come again with each further attempt.
   */
  doubt(isSameGate: boolean): Promise<string | undefined> {
    if (this.#compared) return this.#compared.then(() => undefined);
    this.#compared = (async () => {
      if (this.#compare(isSameGate) || this.#written.length > 0) await delay(LAG_MS);
      const files = this.#otherwise.length > 0 ? `These came out otherwise: ${listOf(this.#otherwise)}.` : undefined;
      this.#difference = this.#compare(isSameGate) ?? files;
      return this.#difference && this.#written.length > 0 ? this.notices()[0] : undefined;
    })();
    return this.#compared;
  }

  /** A cell that `hasEnded` well without such a call is compared now. */
  notices(hasEnded = false): string[] {
    const difference = hasEnded && !this.#compared ? this.#compare(false) : this.#difference;
    const written =
      this.#written.length > 0 &&
      `These had changed since it first began, and it may have read them: ${listOf(this.#written)}.`;
    return difference || written
      ? [["The cell ran again from its start.", difference, written].filter(Boolean).join(" ")]
      : [];
  }

  /** Order counts for nothing, as parallel work has none. Further lines count only if the cell is where it was. */
  #compare(isSameGate: boolean): string | undefined {
    const { stdout, isCut } = this.#shown;
    const isWhole = isSameGate && !isCut;
    const [before, now] = [
      linesOf(isWhole ? stdout : stdout.slice(0, stdout.lastIndexOf("\n") + 1)),
      linesOf(this.#stdout),
    ];
    const [gone, fresh] = [firstLacking(before, now), firstLacking(now, before)];
    if (gone && fresh) return `It printed ${fresh}, where it had printed ${gone}.`;
    if (gone) return `It did not print ${gone} this time.`;
    return fresh && isWhole ? `It printed ${fresh}, which it had not before.` : undefined;
  }
}

function listOf(paths: string[]): string {
  return listWithin(
    paths.map((path) => oneLine(path, 200)),
    500,
  );
}

interface Line {
  text: string;
  essence: string;
}

function linesOf(output: string): Line[] {
  return asTerminal(output)
    .split("\n")
    .map((text) => ({ text, essence: text.replace(INCIDENTAL, "").replace(/\s+/g, " ").trim() }))
    .filter(({ essence }) => essence);
}

/** The first of `lines` that `others` has less often, in quotes. */
function firstLacking(lines: Line[], others: Line[]): string | undefined {
  const counts = new Map<string, number>();
  for (const { essence } of others) counts.set(essence, (counts.get(essence) ?? 0) + 1);
  for (const { text, essence } of lines) {
    const left = counts.get(essence);
    if (!left) return JSON.stringify(clip(text, 200));
    counts.set(essence, left - 1);
  }
  return undefined;
}
