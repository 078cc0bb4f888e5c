import { type ChildProcess, spawn } from "node:child_process";
import { constants } from "node:os";
import type { Duplex } from "node:stream";
import { packageFile } from "../files/package-files.ts";
import { splitLines } from "./lines.ts";
import { hasProc, serveListings } from "./listing.ts";

export type Exit =
  { kind: "exited"; code: number } | { kind: "killed"; signal: string } | { kind: "unstarted"; reason: string };

export interface ProgramSpec {
  /** A trusted interpreter, for the supervisor itself. */
  python: string;
  argv: string[];
  cwd: string;
  env: Record<string, string | undefined>;
  /** A sandbox's command line, which the supervisor runs inside. */
  prefix?: string[];
  /** Rules that the program is put under. The supervisor stays outside them. */
  landlock?: string[];
}

export interface SupervisorEvents {
  /** Pids are as the sandbox sees them. */
  started(pid: number): void;
  ended(pid: number, exit: Exit): void;
  limit?(which: "memory" | "processes"): void;
}

const CONTROL_FD = 5;
const LISTING_FD = 6;

/** The host's end of guests/supervisor/main.py. */
export class Supervisor {
  readonly child: ChildProcess;
  /** Settles when the supervisor, and so everything below it, has ended. Gives how it ended. */
  readonly closed: Promise<Exit>;
  /** Whether it sees processes for itself. Otherwise the host lists them for it. */
  readonly hasProc = hasProc();
  readonly #control: Duplex | undefined;
  readonly #waiting: ((answer: string) => void)[] = [];
  readonly #weighing: ((isHeavier: boolean) => void)[] = [];

  constructor(job: ProgramSpec, options: string[], stdio: ("pipe" | "ignore")[], events: SupervisorEvents) {
    const rules = (job.landlock ?? []).map((rule) => `landlock=${rule}`);
    const supervisor = [job.python, "-I", "-S", packageFile("guests/supervisor/main.py")];
    const own = [...options, ...rules, ...(this.hasProc ? [] : [`listing=${LISTING_FD}`])];
    const [command = "", ...args] = [...(job.prefix ?? []), ...supervisor, ...own, "--", ...job.argv];
    const pipes = [...stdio, "pipe" as const, ...(this.hasProc ? [] : ["pipe" as const])];
    // Detached, so that Ctrl-C in the host's terminal reaches the host alone.
    this.child = spawn(command, args, { cwd: job.cwd, env: job.env, stdio: pipes, detached: true });
    // There are no streams when the host has run out of descriptors.
    const streams: unknown[] = this.child.stdio ?? [];
    for (const stream of streams) (stream as Duplex | null)?.on("error", () => {});
    this.#control = streams[CONTROL_FD] as Duplex | undefined;
    const listings = streams[LISTING_FD] as Duplex | undefined;
    if (listings) serveListings(listings);

    let reason: string | undefined;
    const read = (line: string): void => {
      const [word, first = "", second] = line.split(" ");
      const end = (exit: Exit): void => events.ended(Number(first), reason ? { kind: "unstarted", reason } : exit);
      if (word === "ok") this.#waiting.shift()?.(first);
      else if (word === "weighed") this.#weighing.shift()?.(first === "yes");
      else if (word === "unstarted") reason = line.slice(word.length + 1);
      else if (word === "exited") end({ kind: "exited", code: Number(second) });
      else if (word === "killed") end({ kind: "killed", signal: signalName(Number(second)) });
      else if (word === "limit") events.limit?.(first === "memory" ? first : "processes");
      else if (word === "started") events.started(Number(first));
    };
    this.#control?.on("data", splitLines(read, 65_536));

    this.closed = new Promise<Exit>((resolve) => {
      const lastWords = new Promise((done) => this.#control?.once("close", done));
      this.child.on("error", (error) => resolve({ kind: "unstarted", reason: `${error.message} in ${job.cwd}` }));
      this.child.on("exit", (code, signal) => {
        void lastWords.then(() => resolve(signal ? { kind: "killed", signal } : { kind: "exited", code: code ?? 1 }));
      });
    }).finally(() => {
      this.#control?.destroy();
      listings?.destroy();
      for (const done of this.#waiting.splice(0)) done("");
      for (const done of this.#weighing.splice(0)) done(false);
    });
  }

  get isOpen(): boolean {
    return this.#control?.writable === true;
  }

  /** Resolves when the command has been carried out, with the word that follows `ok`. docs/protocol.md lists them. */
  command(line: string): Promise<string> {
    if (!this.isOpen) return Promise.resolve("");
    this.#control?.write(`${line}\n`);
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** Whether these standbys hold more than `bytes` that the program does not share. Other commands go on meanwhile. */
  outweighs(bytes: number, pids: number[]): Promise<boolean> {
    if (!this.isOpen) return Promise.resolve(false);
    void this.command(`weigh ${Math.floor(bytes)} ${pids.join(" ")}`);
    return new Promise((resolve) => this.#weighing.push(resolve));
  }

  /** Ends every process. */
  close(): Promise<Exit> {
    this.#control?.end();
    // An unconfined program can have stopped its supervisor.
    this.child.kill("SIGCONT");
    return this.closed;
  }
}

export function describeExit(exit: Exit): string {
  if (exit.kind === "unstarted") return `could not start (${exit.reason})`;
  return exit.kind === "exited" ? `exited with code ${exit.code}` : `was killed by ${exit.signal}`;
}

function signalName(number: number): string {
  return Object.entries(constants.signals).find(([, value]) => value === number)?.[0] ?? `signal ${number}`;
}
