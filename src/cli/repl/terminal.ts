import { createInterface } from "node:readline/promises";
import { PassThrough } from "node:stream";
import { MAX_HISTORY_LINES } from "./past-input.ts";

const CTRL_C = "\x03";
const LINE_END = /\r\n|\r|\n/;
/** Makes the terminal mark the start and end of pasted text. */
const MARK_PASTES = { on: "\x1b[?2004h", off: "\x1b[?2004l" };

export type Typed = { kind: "line"; text: string } | { kind: "interrupted" } | { kind: "ended" };

export interface LineOptions {
  /** Newest first. */
  history?: string[];
  /** Gives the candidates for the end of `line`, and the part of it that they replace. */
  complete?(line: string): Promise<[string[], string]>;
  signal?: AbortSignal;
}

/**
 * The keyboard, held in raw mode so that Ctrl-C is a key and no signal reaches the servers. An editor is given one line
 * of input at a time, and the rest waits here for the next.
 */
export class Terminal {
  /** Whether the last line ended inside pasted text. */
  pasting = false;
  readonly #interrupt: () => void;
  #waiting = "";
  /** Hands waiting input to the editor, while one wants it. */
  #feed?: () => void;

  /** `interrupt` hears Ctrl-C, unless a line is being edited. */
  constructor(interrupt: () => void) {
    this.#interrupt = interrupt;
    process.stdin.setEncoding("utf8").on("data", this.#receive);
    this.#hold(true);
  }

  /** The lines that were typed or pasted ahead. */
  *ahead(): Generator<string> {
    for (const [line] of this.#waiting.matchAll(/[^\r\n]+/g)) yield line;
  }

  async readLine(prompt: string, { history = [], complete, signal }: LineOptions): Promise<Typed> {
    const keys = new PassThrough();
    const editor = createInterface({
      input: keys,
      output: process.stdout,
      terminal: true,
      prompt,
      history: history.slice(0, MAX_HISTORY_LINES),
      historySize: MAX_HISTORY_LINES,
      completer: (line) => (this.pasting || !complete ? [[`${line}\t`], line] : complete(line)),
      signal,
    });
    keys.on("keypress", (_, { name }) => {
      if (name === "paste-start" || name === "paste-end") this.pasting = name === "paste-start";
    });
    editor.on("SIGTSTP", () => {
      this.#hold(false);
      process.kill(0, "SIGTSTP");
      this.#hold(true);
      editor.prompt(true);
    });
    const typed = await new Promise<Typed>((resolve) => {
      editor.on("line", (text) => resolve({ kind: "line", text }));
      editor.on("SIGINT", () => resolve({ kind: "interrupted" }));
      editor.on("close", () => resolve({ kind: "ended" }));
      editor.prompt();
      this.#feed = () => keys.write(this.#takeLine());
      this.#feed();
    });
    this.#feed = undefined;
    editor.close();
    if (typed.kind !== "line") {
      this.pasting = false;
      process.stdout.write("\n");
    }
    return typed;
  }

  /** Reads an answer. What was typed before the question is none, and stays for the next prompt. */
  async ask(question: string, signal: AbortSignal): Promise<string> {
    const earlier = this.#waiting;
    this.#waiting = "";
    const typed = await this.readLine(question, { signal });
    if (typed.kind === "interrupted") this.#interrupt();
    else this.#waiting = earlier + this.#waiting;
    return typed.kind === "line" ? typed.text : "";
  }

  close(): void {
    process.stdin.off("data", this.#receive).pause();
    this.#hold(false);
  }

  readonly #receive = (text: string): void => {
    this.#waiting += text;
    this.#feed?.();
    if (this.#feed || !this.#waiting.includes(CTRL_C)) return;
    this.#waiting = this.#waiting.slice(this.#waiting.lastIndexOf(CTRL_C) + 1);
    this.#interrupt();
  };

  /** The waiting input up to the first key that ends a line, after which the editor gets no more. */
  #takeLine(): string {
    const end = new RegExp(`${LINE_END.source}|${CTRL_C}`).exec(this.#waiting);
    const taken = this.#waiting.slice(0, end ? end.index + 1 : undefined);
    this.#waiting = end ? this.#waiting.slice(end.index + end[0].length) : "";
    if (end) this.#feed = undefined;
    return taken;
  }

  #hold(held: boolean): void {
    process.stdin.setRawMode(held);
    process.stdout.write(held ? MARK_PASTES.on : MARK_PASTES.off);
  }
}
