import { closeSync, existsSync, fstatSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { firstLine } from "../core/text.ts";
import { checkVersion, replaceFile } from "../files/json-file.ts";

/**
 * Below a line that gives the version, which the first release left empty, the file has `#STEP` for each step that began,
 * `STEP LABEL` for each that finished, and `!NOTICE` for each of `untold`.
 */
const VERSION = 1;
const NOT_RUN_AGAIN = "That code did finish, so its files and tool calls stand, and it has not been run again.";
const KEPT = 1000;
const NAMED = 8;
/** The label of a step that an undo or a redo took. */
export const UNDO = "undo()";

function labelOf(code: string): string {
  return firstLine(code).slice(0, 60);
}

/** Whether the notice says that the work of this code was lost, and of no other. */
export function isOwnLoss(notice: string, code: string): boolean {
  return notice.endsWith(NOT_RUN_AGAIN) && !notice.replaceAll(` (\`${labelOf(code)}\`)`, "").includes("(`");
}

/** Numbers a session's steps, and keeps the latest finished ones so that a notice can name those which a state lacks. */
export class Journal {
  /** The latest step that began. No number is given twice. */
  step = 0;
  /** What a restore had to say of the variables, until a result has said it. */
  untold: readonly string[] = [];
  readonly #path?: string;
  #finished: { step: number; label: string }[] = [];
  /** Whether the file has steps that are no longer among `#finished`. */
  #isStale = false;
  #fd?: number;

  /** With a path it outlives the host. */
  constructor(path?: string) {
    this.#path = path;
    const lines = path && existsSync(path) ? readFileSync(path, "utf8").split("\n") : [];
    checkVersion(`${path}`, /^version (\d+)$/.exec(lines[0] ?? "")?.[1], VERSION);
    for (const line of lines) {
      const [, began, finished, label = ""] = /^(?:#(\d{1,15})|(\d{1,15}) (.*))$/s.exec(line) ?? [];
      this.step = Math.max(this.step, Number(began ?? finished ?? 0));
      if (finished) this.#finished.push({ step: Number(finished), label });
      if (line.startsWith("!")) this.untold = [...this.untold, line.slice(1)];
    }
  }

  describe(step: number): string {
    const isUndo = this.#finished.some((each) => each.step === step && each.label === UNDO);
    return isUndo ? "the last undo or redo" : `cell ${step}`;
  }

  /** Takes the next number, or passes over all up to one that was given elsewhere. */
  begin(step = this.step + 1): number {
    if (step > this.step) {
      this.step = step;
      this.#write(`\n#${step}`);
    }
    return step;
  }

  finish(step: number, code: string): void {
    const label = labelOf(code);
    if (this.#finished.push({ step, label }) > 2 * KEPT) this.#keep(this.#finished.slice(-KEPT));
    this.#write(this.#isStale ? undefined : `\n${step} ${label}`);
  }

  setUntold(notices: string[]): void {
    if (notices.length + this.untold.length === 0) return;
    this.untold = [...new Set(notices.map((notice) => notice.replaceAll("\n", " ")))];
    this.#write(undefined);
  }

  /** Forgets the steps after `step`, and gives the notice that names them. */
  rewind(step: number): string[] {
    const lost = this.#finished.filter((each) => each.step > step);
    if (lost.length === 0) return [];
    this.#keep(this.#finished.filter((each) => each.step <= step));
    const names = lost.slice(0, NAMED).map((each) => `cell ${each.step} (\`${each.label}\`)`);
    const more = lost.length > NAMED ? ` and later cells up to cell ${lost.at(-1)?.step}` : "";
    return [`The variables do not include the work of ${names.join(", ")}${more}. ${NOT_RUN_AGAIN}`];
  }

  /** Forgets the finished steps at once. The numbers go on. */
  clear(): void {
    [this.#finished, this.untold] = [[], []];
    this.#write(undefined);
  }

  /** For a new session under the name of one that was removed. */
  restart(): void {
    this.step = 0;
    this.clear();
  }

  /** A further step opens the file again. */
  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #keep(finished: { step: number; label: string }[]): void {
    this.#finished = finished;
    this.#isStale = true;
  }

  /** Adds a line, or without one writes the file afresh. */
  #write(line: string | undefined): void {
    if (!this.#path) return;
    try {
      if (this.#fd !== undefined && (!line || fstatSync(this.#fd).nlink === 0)) this.close();
      if (line && (this.#fd !== undefined || existsSync(this.#path))) {
        this.#fd ??= openSync(this.#path, "a");
        writeFileSync(this.#fd, line);
      } else {
        const lines = this.#finished.map(({ step, label }) => `\n${step} ${label}`);
        lines.push(...this.untold.map((notice) => `\n!${notice}`));
        replaceFile(this.#path, `version ${VERSION}${lines.join("")}\n#${this.step}`, false, true);
        this.#isStale = false;
      }
    } catch {
      this.#isStale = true; // A full disk, which the next checkpoint reports.
    }
  }
}
