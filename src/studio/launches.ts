import { randomUUID } from "node:crypto";
import { finished } from "node:stream/promises";
import { CellhostError, messageOf } from "../core/errors.ts";
import { asTerminal } from "../core/terminal.ts";
import { tail } from "../core/text.ts";
import { packageFile } from "../files/package-files.ts";
import { type Program, startProgram } from "../process/program.ts";
import { describeExit } from "../process/supervisor.ts";
import { trustedPython } from "../process/trusted-python.ts";
import type { Plan } from "./launch-plan.ts";
import type { RunIndex } from "./run-index.ts";
import type { Launch } from "./wire.ts";

interface Entry {
  launch: Launch;
  program: Program;
  ended: Promise<void>;
}

const MAX_RUNNING = 8;
const MAX_KEPT = 50;
const MAX_LOG_CHARS = 8000;
/** Time for an interrupted command to save its session. */
const GRACE_MS = 5000;

/** The CLI processes that the page has started. They end with the studio, however it ends. */
export class Launches {
  readonly #workspace: string;
  readonly #runs: RunIndex;
  readonly #entries = new Map<string, Entry>();

  constructor(workspace: string, runs: RunIndex) {
    this.#workspace = workspace;
    this.#runs = runs;
  }

  /** Newest first. */
  list(): Launch[] {
    const entries = [...this.#entries.values()].reverse();
    for (const entry of entries) if (!entry.launch.exit) this.#findRun(entry);
    const heldUp = entries.some(({ launch }) => launch.state === "running") ? this.#runs.heldUp() : undefined;
    return entries.map(({ launch }) => ({
      ...launch,
      state: launch.state === "running" && heldUp?.has(launch.runId) ? "waiting" : launch.state,
      log: asTerminal(launch.log),
    }));
  }

  /** A plan whose `id` was given before starts nothing, and gets the launch that it had. */
  start({ id = randomUUID(), kind, title, session, argv, stdin, python }: Plan): Launch {
    const known = this.#entries.get(id);
    if (known) return known.launch;
    const over = this.#finished();
    if (this.#entries.size - over.length >= MAX_RUNNING) {
      throw new CellhostError("unavailable", `${MAX_RUNNING} launches are running. Stop one, or wait for one to end.`);
    }
    for (const old of over.slice(0, 1 - MAX_KEPT)) this.#entries.delete(old);

    const launch: Launch = { id, kind, title, session, startedAt: Date.now(), state: "running", log: "" };
    const program = startProgram({
      python: trustedPython([this.#workspace], python),
      argv: [process.execPath, packageFile("dist/cli.js"), ...argv],
      cwd: process.cwd(),
      env: process.env,
    });
    // A command that refuses its flags ends without reading. Its exit says why.
    program.stdin.on("error", () => {}).end(stdin);
    // Each stream keeps its own end, since a flood on stdout can arrive after the error that followed it.
    const ends = ["", ""];
    const drained = [program.stdout, program.stderr].map((stream, at) => {
      stream.setEncoding("utf8").on("data", (text: string) => {
        ends[at] = tail(ends[at] + text, MAX_LOG_CHARS / 2);
        launch.log = ends.join("");
      });
      return finished(stream, { writable: false }).catch(() => {});
    });
    const ended = Promise.all([program.exited, ...drained]).then(([exit]) => {
      const succeeded = exit.kind === "exited" && exit.code === 0;
      launch.state = launch.state === "stopping" ? "stopped" : succeeded ? "succeeded" : "failed";
      launch.exit = describeExit(exit);
      this.#findRun({ launch, program });
    });
    this.#entries.set(launch.id, { launch, program, ended });
    return launch;
  }

  /** Resolves when the process and all that it started have ended. */
  async stop(id: string): Promise<void> {
    const entry = this.#entries.get(id);
    if (!entry) throw new CellhostError("not_found", `There is no launch ${JSON.stringify(id)}. It may be cleared.`);
    if (entry.launch.state === "running") {
      entry.launch.state = "stopping";
      void entry.program.stop(GRACE_MS);
    }
    await entry.ended;
  }

  /** Forgets the finished ones. Their records stay. */
  clear(): void {
    for (const id of this.#finished()) this.#entries.delete(id);
  }

  async close(): Promise<void> {
    // An interrupt would end a waiting cell for good. Its session was saved before the gate opened, so a kill loses
    // nothing, and leaves the cell to be resumed.
    for (const entry of this.#entries.values()) this.#killIfWaiting(entry);
    await Promise.all([...this.#entries.keys()].map((id) => this.stop(id)));
  }

  #killIfWaiting(entry: Entry): void {
    const { launch, program } = entry;
    if (launch.state !== "running" || !program.pid) return;
    this.#findRun(entry);
    try {
      const run = launch.runId ? this.#runs.get(launch.runId) : undefined;
      if (run?.state === "waiting" && run.kind === "session" && run.name !== undefined) {
        process.kill(program.pid, "SIGKILL");
      }
    } catch {
      // Its record or its process has just gone, and it is stopped like any other.
    }
  }

  #finished(): string[] {
    return [...this.#entries.values()].flatMap(({ launch }) => (launch.exit ? launch.id : []));
  }

  #findRun({ launch, program }: Omit<Entry, "ended">): void {
    try {
      if (program.pid) launch.runId ??= this.#runs.startedBy(program.pid, launch.startedAt);
    } catch (error) {
      process.emitWarning(`Cannot find a launch's run: ${messageOf(error)}`);
    }
  }
}
