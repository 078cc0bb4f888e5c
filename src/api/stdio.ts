import type { Readable, Writable } from "node:stream";
import { splitLines } from "../process/lines.ts";
import type { Transport } from "../rpc/peer.ts";

/** It holds the largest value that `set` takes. */
export const MAX_MESSAGE_BYTES = 260 * 2 ** 20;
/** With this much unread, work that could add to it waits, and notifications are dropped. */
const BEHIND_BYTES = 8 * 2 ** 20;
/** With this much, requests are not read either, since even their errors would pile up. */
const STALLED_BYTES = 64 * 2 ** 20;

/** Messages as lines on a pair of streams. */
export class LineTransport implements Transport {
  onMessage?: (text: string) => void;
  /** Gets the start of a line that was over the limit. */
  onOversize?: (head: string) => void;
  onNotUtf8?: (text: string) => void;
  reason?: string;
  readonly ended: Promise<string>;
  readonly #input: Readable;
  readonly #output: Writable;
  readonly #waiting: (() => void)[] = [];
  #end!: (reason: string) => void;

  constructor(input: Readable, output: Writable) {
    this.#input = input;
    this.#output = output;
    this.ended = new Promise((resolve) => {
      this.#end = resolve;
    });
    const onLine = (line: string, isUtf8: boolean) =>
      /\S/.test(line) && (isUtf8 ? this.onMessage : this.onNotUtf8)?.(line);
    input.on(
      "data",
      splitLines(onLine, MAX_MESSAGE_BYTES, (head) => this.onOversize?.(head)),
    );
    for (const event of ["end", "error"]) input.on(event, () => this.end("the client has gone"));
    output.on("error", () => this.end("the client has gone")).on("drain", this.#wake);
  }

  get isBehind(): boolean {
    return !this.reason && this.#output.writableLength > BEHIND_BYTES;
  }

  send(text: string): void {
    if (this.#output.writable) this.#output.write(`${text}\n`);
    if (this.#output.writableLength > STALLED_BYTES) this.#input.pause();
  }

  /** Resolves once the client has caught up, or has gone. */
  caughtUp(): Promise<void> {
    return new Promise((resolve) => (this.isBehind ? this.#waiting.push(resolve) : resolve()));
  }

  end(reason: string): void {
    this.reason ??= reason;
    this.#end(reason);
    this.#wake();
  }

  readonly #wake = (): void => {
    this.#input.resume();
    for (const resolve of this.#waiting.splice(0)) resolve();
  };
}
