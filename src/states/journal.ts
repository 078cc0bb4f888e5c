import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { checkVersion, replaceFile } from "../files/json-file.ts";

/** The file has a line `STEP LABEL` for each step, below one that gives the version. The first release left that empty. */
const VERSION = 1;
const KEPT = 1000;
const NAMED = 8;
/** The label of a step that an undo or a redo took. */
export const UNDO = "undo()";

interface Line {
  step: number;
  label: string;
}

/** The latest finished steps, so that a notice can name those which a restored state lacks. */
export class Journal {
  readonly #path?: string;
  #steps: Line[];
  #stale = false;

  /** With a path it outlives the host. */
  constructor(path?: string) {
    this.#path = path;
    const lines = path && existsSync(path) ? readFileSync(path, "utf8").split("\n") : [];
    checkVersion(`${path}`, /^version (\d+)$/.exec(lines[0] ?? "")?.[1], VERSION);
    this.#stale = lines.length === 0;
    this.#steps = lines.flatMap((line) => {
      const [, step, label = ""] = /^(\d+) (.*)$/s.exec(line) ?? [];
      return step ? [{ step: Number(step), label }] : [];
    });
  }

  get last(): number {
    return this.#steps.at(-1)?.step ?? 0;
  }

  describe(step: number): string {
    return this.#steps.some((each) => each.step === step && each.label === UNDO)
      ? "the last undo or redo"
      : `cell ${step}`;
  }

  add(step: number, code: string): void {
    const label = code
      .slice(0, 400)
      .trim()
      .split(/[\r\n]/, 1)
      .join("")
      .slice(0, 60);
    if (this.#steps.push({ step, label }) > 2 * KEPT) this.#keep(this.#steps.slice(-KEPT));
    if (!this.#path) return;
    const text = (this.#stale ? this.#steps : [{ step, label }]).map((each) => `\n${each.step} ${each.label}`).join("");
    try {
      if (this.#stale) replaceFile(this.#path, `version ${VERSION}${text}`, false, true);
      else appendFileSync(this.#path, text, { mode: 0o600 });
      this.#stale = false;
    } catch {
      this.#stale = true; // A full disk, which the next checkpoint reports.
    }
  }

  /**
   * Forgets the steps after `step`, and gives the notice that names them. The file changes only with the next step,
   * so the notice is given again if the host dies first.
   */
  rewind(step: number): string[] {
    const lost = this.#steps.filter((each) => each.step > step);
    if (lost.length === 0) return [];
    this.#keep(this.#steps.filter((each) => each.step <= step));
    const names = lost.slice(0, NAMED).map((each) => `cell ${each.step} (\`${each.label}\`)`);
    const more = lost.length > NAMED ? ` and later cells up to cell ${lost.at(-1)?.step}` : "";
    return [
      `The variables do not include the work of ${names.join(", ")}${more}. ` +
        "That code did finish, so its files and tool calls stand, and it has not been run again.",
    ];
  }

  /** Empties the file at once. */
  clear(): void {
    this.#steps = [];
    if (this.#path) replaceFile(this.#path, `version ${VERSION}`);
  }

  #keep(steps: Line[]): void {
    this.#steps = steps;
    this.#stale = true;
  }
}
