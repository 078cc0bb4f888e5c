import { firstLine, oneLine } from "../core/text.ts";
import type { StoredEvent } from "../runs/parse.ts";
import { readEnds, readPage, readRecord } from "../runs/read.ts";
import { contextWarnings } from "./context-warnings.ts";
import { moveTitle } from "./move-title.ts";
import { RunTrail } from "./session-trail.ts";

const OPENING_PAGE_BYTES = 16 * 1024;
const OPENING_CHARS = 2000;
const ERROR_CHARS = 500;
const MAX_SEARCHED_CHARS = 32_000;

/** What the page needs of a record beyond its summary. It reads each line once, and no further than it must. */
export class RunDigest {
  readonly #stateDir: string;
  readonly #id: string;
  readonly #searched = new Set<string>();
  readonly #trail = new RunTrail();
  #room = MAX_SEARCHED_CHARS;
  #offset = 0;
  /** Whether the whole record of a run that is over has been read. */
  #complete = false;
  /** The start of the first cell. */
  code?: string;
  /** What a run without cells did instead. */
  move?: string;
  maxTurns?: number;
  /** The first thing that a question's context lacks. */
  contextWarning?: string;
  #replayWarning?: string;

  constructor(stateDir: string, id: string) {
    this.#stateDir = stateDir;
    this.#id = id;
  }

  /** `over` says that the record will not grow. */
  readOpening(over: boolean): this {
    while (this.code === undefined && this.#readPage(over, OPENING_PAGE_BYTES));
    return this;
  }

  /** A replay that matched has its warnings in place of an answer. */
  replayWarning(): string | undefined {
    if (this.#replayWarning === undefined) {
      // A line with many warnings is too long for `readEnds`.
      const end = readEnds(this.#stateDir, this.#id).last ?? [...readRecord(this.#stateDir, this.#id)].at(-1);
      const answer = end?.type === "run.finished" ? end.answer : undefined;
      this.#replayWarning = typeof answer === "string" ? oneLine(firstLine(answer), ERROR_CHARS) : "";
    }
    return this.#replayWarning || undefined;
  }

  /** The names of the tools that were called, and the errors of cells and calls, in lower case. */
  async searchedText(over: boolean): Promise<string> {
    await this.#readAll(over);
    return [...this.#searched].join("\n");
  }

  async trail(over: boolean): Promise<RunTrail> {
    await this.#readAll(over);
    return this.#trail;
  }

  /** The first search reads every record, and other requests must not wait for that. */
  async #readAll(over: boolean): Promise<void> {
    while (this.#readPage(over)) await new Promise(setImmediate);
  }

  #readPage(over: boolean, bytes?: number): boolean {
    if (this.#complete) return false;
    const { events, offset } = readPage(this.#stateDir, this.#id, this.#offset, bytes);
    const moved = offset > this.#offset;
    this.#offset = offset;
    this.#complete = over && !moved;
    for (const event of events) this.#add(event);
    return moved;
  }

  #add(event: StoredEvent): void {
    this.#trail.add(event);
    if (event.type === "run.started") {
      this.maxTurns = Number(event.agent?.maxTurns) || undefined;
      [this.contextWarning] = contextWarnings(event);
    }
    if (event.type === "cell.started") this.code ??= event.code.trimStart().slice(0, OPENING_CHARS);
    if (event.type === "command.started") this.code ??= event.argv.join(" ").slice(0, OPENING_CHARS);
    if (event.type === "session.undone") this.move ??= moveTitle(event, event.redo === true);
    if (event.type === "call.started") this.#searched.add(event.tool.slice(0, ERROR_CHARS).toLowerCase());
    if (event.type === "call.finished" && event.outcome.kind === "failed") {
      this.#addError(`${event.outcome.code} ${event.outcome.message}`);
    }
    if (event.type === "cell.finished" && event.cell.error) {
      const { status, error } = event.cell;
      this.#addError(`${status} ${error.name}: ${error.message}`);
    }
  }

  #addError(text: string): void {
    const line = text.slice(0, ERROR_CHARS).toLowerCase();
    if (this.#room <= 0 || this.#searched.has(line)) return;
    this.#searched.add(line);
    this.#room -= line.length;
  }
}

/** The first line that says something of the code's purpose. */
export function titleOf(code: string): string {
  const lines = code.split("\n").filter((line) => line.trim());
  return oneLine(
    lines.find((line) => !/^(import |from \S+ import |(#|\/\/) ?%%\s*$)/.test(line)) ?? lines[0] ?? "",
    200,
  );
}
