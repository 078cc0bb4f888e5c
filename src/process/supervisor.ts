import { type ChildProcess, spawn } from "node:child_process";
import { constants } from "node:os";
import { resolve as resolvePath } from "node:path";
import type { Duplex } from "node:stream";
import type { Output } from "../core/cell.ts";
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

/** A further program below a supervisor. */
export interface Spawned {
  /** Gives nothing if the supervisor ended first. */
  exited: Promise<Exit | undefined>;
  /** `kill` resolves once all that the program started has ended too. */
  signal(how: "terminate" | "kill"): Promise<unknown>;
}

/** An archive in the spool, and the paths that it lacks. */
export interface Packed {
  digest: string;
  left: string[];
}

interface Child {
  pid?: number;
  print(stream: Output["stream"], bytes: Buffer): void;
  end(exit?: Exit): void;
}

/** A multiple of four, so that each piece is base64 by itself. */
const PIECE_CHARS = 48_000;
const PACK_TIMEOUT_MS = 30_000;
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
  readonly #children = new Map<number, Child>();
  readonly #cwd: string;
  #spawned = 0;
  #onPacked?: (packed?: Packed) => void;
  readonly #weighing: ((isHeavier: boolean) => void)[] = [];

  constructor(job: ProgramSpec, options: string[], stdio: ("pipe" | "ignore")[], events: SupervisorEvents) {
    this.#cwd = job.cwd;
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
      const [word, first = "", second, third = ""] = line.split(" ");
      const end = (exit: Exit): void => {
        for (const child of this.#children.values()) if (child.pid === Number(first)) child.end(exit);
        events.ended(Number(first), reason ? { kind: "unstarted", reason } : exit);
      };
      if (word === "ok") this.#waiting.shift()?.(first);
      else if (word === "output")
        this.#children.get(Number(first))?.print(second === "1" ? "stdout" : "stderr", Buffer.from(third, "base64"));
      else if (word === "weighed") this.#weighing.shift()?.(first === "yes");
      else if (word === "packed")
        this.#onPacked?.({
          digest: first,
          left: `${Buffer.from(second ?? "", "base64")}`.split("\0").filter(Boolean),
        });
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
      for (const child of this.#children.values()) child.end();
      for (const done of this.#waiting.splice(0)) done("");
      this.#onPacked?.();
      for (const done of this.#weighing.splice(0)) done(false);
    });
  }

  get isOpen(): boolean {
    return this.#control?.writable === true;
  }

  /** Resolves when the command has been carried out, with the word that follows `ok`. docs/protocol.md lists them. */
  command(line: string): Promise<string> {
    return new Promise((resolve) => this.#send(line, resolve));
  }

  /** Starts a further program, confined as the first is. `input` is in base64. */
  spawn(
    spec: { argv: string[]; cwd?: string; env?: Record<string, string> },
    input: string | undefined,
    print: Child["print"],
  ): Spawned {
    const id = ++this.#spawned;
    const child: Child = { print, end() {} };
    const exited = new Promise<Exit | undefined>((resolve) => {
      child.end = resolve;
    }).finally(() => this.#children.delete(id));
    this.#children.set(id, child);
    // The pid is noted as the answer is read, since the program's end can come in the same chunk.
    const started = new Promise<void>((resolve) => {
      const json = JSON.stringify({ ...spec, cwd: resolvePath(this.#cwd, spec.cwd ?? "") });
      this.#send(`spawn ${id} ${Buffer.from(json).toString("base64")}`, (answer) => {
        child.pid = Number(answer) || undefined;
        if (answer && !child.pid) print("stderr", Buffer.from(`${spec.argv[0]}: ${answer.replaceAll("_", " ")}\n`));
        if (!child.pid) child.end(answer ? { kind: "exited", code: 126 } : undefined);
        resolve();
      });
    });
    for (let at = 0; input && at < input.length; at += PIECE_CHARS)
      void this.command(`feed ${id} ${input.slice(at, at + PIECE_CHARS)}`);
    void this.command(`feed ${id}`);
    return { exited, signal: (how) => started.then(() => (child.pid ? this.command(`stop ${child.pid} ${how}`) : "")) };
  }

  /** Whether these standbys hold more than `bytes` that the program does not share. Other commands go on meanwhile. */
  outweighs(bytes: number, pids: number[]): Promise<boolean> {
    if (!this.isOpen) return Promise.resolve(false);
    void this.command(`weigh ${Math.floor(bytes)} ${pids.join(" ")}`);
    return new Promise((resolve) => this.#weighing.push(resolve));
  }

  /**
   * Packs the files of HOME and /tmp, unless the `known` archive has them. Other commands go on meanwhile.
   * If that takes too long, or an earlier one still has not ended, the `known` archive stands.
   */
  pack(known = ""): Promise<Packed | undefined> {
    if (!this.isOpen) return Promise.resolve(undefined);
    const overdue = { digest: known, left: ["the latest, which took too long to pack"] };
    if (this.#onPacked) return Promise.resolve(overdue);
    void this.command(`pack ${known}`);
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, PACK_TIMEOUT_MS, overdue);
      this.#onPacked = (packed) => {
        this.#onPacked = undefined;
        clearTimeout(timer);
        resolve(packed);
      };
    });
  }

  /** Ends every process. */
  close(): Promise<Exit> {
    this.#control?.end();
    // An unconfined program can have stopped its supervisor.
    this.child.kill("SIGCONT");
    return this.closed;
  }

  #send(line: string, onAnswer: (word: string) => void): void {
    if (this.isOpen) {
      this.#control?.write(`${line}\n`);
      this.#waiting.push(onAnswer);
    } else onAnswer("");
  }
}

export function describeExit(exit: Exit): string {
  if (exit.kind === "unstarted") return `could not start (${exit.reason})`;
  return exit.kind === "exited" ? `exited with code ${exit.code}` : `was killed by ${exit.signal}`;
}

function signalName(number: number): string {
  return Object.entries(constants.signals).find(([, value]) => value === number)?.[0] ?? `signal ${number}`;
}
