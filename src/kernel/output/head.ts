import type { Cell, Output } from "../../core/cell.ts";
import { headOf } from "../../core/text.ts";

/** The start of what a cell has printed, for a result that its guest cannot give. */
export class OutputHead {
  readonly #maxBytes: number;
  readonly #text = { stdout: "", stderr: "" };

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  add({ stream, text }: Output): void {
    if (this.#text[stream].length <= this.#maxBytes) this.#text[stream] += text;
  }

  read(): Pick<Cell, "stdout" | "stderr" | "truncated"> {
    const [stdout, stderr] = [headOf(this.#text.stdout, this.#maxBytes), headOf(this.#text.stderr, this.#maxBytes)];
    return { stdout, stderr, truncated: stdout !== this.#text.stdout || stderr !== this.#text.stderr };
  }
}
