import { randomUUID } from "node:crypto";
import type { Duplex } from "node:stream";
import type { Output } from "../core/cell.ts";
import { messageOf } from "../core/errors.ts";
import type { Json, JsonObject } from "../core/json.ts";
import { jsonPieces } from "../files/json-pieces.ts";
import { isLarge } from "../files/large-value.ts";
import { Fifo } from "../process/fifo.ts";
import { type Exit, type ProgramSpec, Supervisor } from "../process/supervisor.ts";
import { frameReader } from "./channel.ts";
import type { Death } from "./death.ts";
import type { MainFrame, SideFrame } from "./frames.ts";

/** One that throws costs the interpreter its life, and never the host. */
export interface ProcessEvents {
  started(pid: number): void;
  ended(pid: number, exit: Exit): void;
  frame(frame: JsonObject): void;
  sideFrame(frame: JsonObject): void;
  output(output: Output): void;
  /** The interpreter must not go on. */
  fault(death: Death): void;
}

/** A supervisor, and the pipes that every interpreter below it uses in turn. */
export class GuestProcess {
  readonly nonce = randomUUID();
  readonly supervisor: Supervisor;
  /** Settles when every process has ended and `release` has run. */
  readonly closed: Promise<Exit>;
  events?: ProcessEvents;
  readonly #main: Duplex | undefined;
  readonly #side: Duplex | undefined;
  readonly #fifos: Fifo[] = [];

  constructor(job: ProgramSpec, options: string[], fifos: Record<Output["stream"], string>, release: () => unknown) {
    const all = [`fifo=${fifos.stdout}`, `fifo=${fifos.stderr}`, ...options];
    this.supervisor = new Supervisor(job, all, ["ignore", "ignore", "pipe", "pipe", "pipe"], {
      started: this.#guarded((pid: number) => {
        this.events?.started(pid);
        if (this.#fifos.length > 0) return;
        for (const stream of ["stdout", "stderr"] as const) {
          this.#fifos.push(new Fifo(fifos[stream], this.#printer(stream)));
        }
      }),
      limit: (kind) => this.events?.fault({ kind }),
      ended: (pid, exit) => this.events?.ended(pid, exit),
    });
    const [, , stderr, main, side] = (this.supervisor.child.stdio ?? []) as unknown as Duplex[];
    this.#main = main;
    this.#side = side;
    const read = (event: "frame" | "sideFrame") => {
      const deliver = this.#guarded((frame: JsonObject) => this.events?.[event](frame));
      return frameReader(this.nonce, deliver, () => this.events?.fault({ kind: "oversize" }));
    };
    main?.on("data", read("frame"));
    side?.on("data", read("sideFrame"));
    stderr?.setEncoding("utf8").on("data", this.#printer("stderr"));
    this.closed = this.supervisor.closed.then(async (exit) => {
      this.drain();
      for (const stream of [stderr, main, side]) stream?.destroy();
      for (const fifo of this.#fifos) fifo.close();
      try {
        await release();
      } catch (error) {
        process.emitWarning(`An interpreter's temporary files were not removed: ${messageOf(error)}`);
      }
      return exit;
    });
  }

  /** Takes a frame, or the line that `lineOf` made of one. */
  send(frame: MainFrame | string): void {
    const main = this.#main;
    if (!main?.writable) return;
    if (typeof frame === "string" || !isLarge(frame as Json)) {
      main.write(typeof frame === "string" ? frame : lineOf(frame));
      return;
    }
    for (const piece of jsonPieces(frame as Json)) main.write(Buffer.from(piece));
    main.write("\n");
  }

  sendOnSideChannel(frame: SideFrame): void {
    if (this.#side?.writable) this.#side.write(lineOf(frame));
  }

  /** Marks the end of what was meant for a dead interpreter. Its successor drops all up to this line. */
  fence(token: string): void {
    this.send(`\n${token}\n`);
  }

  throttle(on: boolean): void {
    if (on) this.#main?.pause();
    else this.#main?.resume();
  }

  /** Delivers all output so far, before it returns. */
  drain(): void {
    for (const fifo of this.#fifos) fifo.drain();
  }

  #printer(stream: Output["stream"]): (text: string) => void {
    return this.#guarded((text: string) => this.events?.output({ stream, text }));
  }

  #guarded<T>(handler: (value: T) => void): (value: T) => void {
    return (value) => {
      try {
        handler(value);
      } catch (error) {
        this.events?.fault({ kind: "unheard", reason: messageOf(error) });
      }
    };
  }
}

export function lineOf(frame: MainFrame | SideFrame): string {
  return `${JSON.stringify(frame)}\n`;
}
