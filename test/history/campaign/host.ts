import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import type { Cell as Result } from "../../../src/index.ts";

export const MAX_FILE_BYTES = 2 ** 16;
const PATIENCE_MS = 60_000;

export type Place = { workspace: string; stateDir: string; scans?: boolean };
export type Cell = Result & { cellId: number };
type Answer = { id: number; value?: unknown; error?: { code?: string; message: string } };

/** A named session in a process of its own, which can be killed and started again. */
export class Host {
  readonly #settings: string;
  readonly #waiting = new Map<number, (answer: Answer) => void>();
  #child?: ChildProcess;
  #calls = 0;

  constructor({ workspace, stateDir, scans }: Place, name: string) {
    const history = { maxFileMb: MAX_FILE_BYTES / 2 ** 20 };
    this.#settings = JSON.stringify({ workspace, stateDir, scans, name, history });
  }

  /** Opens the session, in a new process if there is none. */
  async open(): Promise<void> {
    if (!this.#child) {
      this.#child = fork(join(import.meta.dirname, "host.mjs"), [this.#settings], { execArgv: [] });
      this.#child.on("message", (answer: Answer) => this.#waiting.get(answer.id)?.(answer));
      this.#child.on("close", () => {
        for (const [id, settle] of this.#waiting) settle({ id, error: { code: "ended", message: "The host ended." } });
      });
      await this.#answer(0, "starting");
    }
    await this.call("open");
  }

  /** Calls a method of the session, or `close`. */
  call<Value>(method: string, ...args: unknown[]): Promise<Value> {
    const id = ++this.#calls;
    this.#child?.send({ id, method, args }, () => {});
    return this.#answer(id, method) as Promise<Value>;
  }

  async kill(): Promise<void> {
    const child = this.#child;
    this.#child = undefined;
    if (child?.kill("SIGKILL")) await once(child, "close");
  }

  #answer(id: number, what: string): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const settle = ({ value, error }: Answer) => {
        clearTimeout(timer);
        this.#waiting.delete(id);
        if (error) reject(Object.assign(new Error(error.message), error));
        else resolve(value);
      };
      const timer = setTimeout(settle, PATIENCE_MS, { id, error: { message: `No answer to ${what}.` } });
      this.#waiting.set(id, settle);
    });
  }
}

/** For `catch`: makes an error with this code into `undefined`, and throws any other. */
export function unless(code: string) {
  return (error: { code?: string }): undefined => {
    if (error.code !== code) throw error;
  };
}
