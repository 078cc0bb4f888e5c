import { CellhostError } from "../core/errors.ts";
import type { Encoding, Json, JsonObject } from "../core/json.ts";
import type { Outcome } from "../core/tool.ts";
import type { Undo } from "../core/undo.ts";
import { describeDeath } from "../guest/death.ts";
import type { Guest, GuestReply } from "../guest/guest.ts";
import type { InterpreterId } from "../process/proc.ts";
import { isOwnLoss } from "../states/journal.ts";
import type { Wanted } from "../states/states.ts";
import { Clocks } from "./clocks.ts";
import { type CommandRan, type CommandSpec, neverStarted, runCommand } from "./command.ts";
import { type CellSpec, type Executed, execute, UNLOAD } from "./execute.ts";
import { goTo } from "./go-to.ts";
import { Hints } from "./hints.ts";
import { neverRan, type Query, type Ran, type RewindableKernel, unloaded } from "./kernel.ts";
import { type CellActivity, type KernelOptions, Lifecycle } from "./lifecycle.ts";
import { NoRoom } from "./live-sessions.ts";
import { readBeside } from "./read-beside.ts";
import { takeReport } from "./report.ts";

/** A kernel on this machine: it turns requests into frames for the guest that its lifecycle provides. */
export class LocalKernel implements RewindableKernel {
  readonly #options: KernelOptions;
  readonly #life: Lifecycle;
  readonly #hints: Hints;
  #sent?: { toolNames?: string[][]; launches: number };

  static async open(options: KernelOptions): Promise<LocalKernel> {
    const kernel = new LocalKernel(options);
    try {
      if (options.startFrom) await kernel.#life.states.checkpoints.importFrom(options.startFrom);
      await kernel.#life.withGuest(async () => {});
    } catch (error) {
      await kernel.close();
      throw error;
    }
    return kernel;
  }

  private constructor(options: KernelOptions) {
    this.#options = options;
    this.#life = new Lifecycle(options);
    this.#hints = new Hints(options.access);
  }

  get seed(): number {
    return this.#life.seed;
  }

  get step(): number {
    return this.#life.states.journal.step;
  }

  get stateStep(): number {
    return this.#life.states.present;
  }

  get interpreter(): InterpreterId | undefined {
    return this.#life.guest?.interpreter;
  }

  /** Absent while it has no process. */
  get guest(): Guest | undefined {
    return this.#life.guest;
  }

  takeStep(step?: number): number {
    return this.#life.states.journal.begin(step);
  }

  async run(spec: CellSpec): Promise<Ran> {
    try {
      await this.#life.leaveOutgrown();
      return await this.#life.withGuest((guest) => this.#run(guest, spec), spec.signal, spec.timeoutMs);
    } catch (error) {
      if (spec.signal.aborted) return spec.signal.reason === UNLOAD ? unloaded() : { cell: neverRan(), skipped: true };
      if (!(error instanceof NoRoom)) throw error;
      const fault = { name: "TimeoutError", message: `The cell did not run. ${error.message}`, traceback: "" };
      return { cell: { ...neverRan(), status: "timeout", error: fault }, skipped: true };
    }
  }

  async exec(spec: CommandSpec): Promise<CommandRan> {
    await this.#life.leaveOutgrown();
    const work = (guest: Guest) => runCommand(guest.supervisor, spec, this.#options.limits.graceMs);
    return this.#life
      .besideCells(work, spec.signal, spec.timeoutMs)
      .catch((error) => (spec.signal.aborted ? neverStarted() : Promise.reject(error)));
  }

  set(name: string, value: Json, encoding?: Encoding): Promise<void> {
    const { states } = this.#life;
    return this.#life.withGuest(async (guest) => {
      const frame = { t: "set" as const, step: this.takeStep(), name, value, encoding };
      await states.leave(guest);
      this.#valueOf(frame, await guest.request(frame, { timeoutMs: this.#patienceMs }));
      states.reach(frame.step, `set(${JSON.stringify(name)})`);
    });
  }

  async query(query: Query): Promise<Json> {
    const [life, timeoutMs] = [this.#life, this.#patienceMs];
    const reply = life.isRunning
      ? readBeside(life, this.#options, query, timeoutMs)
      : life.withGuest((guest) => guest.request(query, { timeoutMs }));
    return this.#valueOf(query, await reply);
  }

  async readOutput(args: JsonObject): Promise<Outcome> {
    return this.#life.output.spills.read(args);
  }

  async exportCheckpoint(folder: string): Promise<void> {
    await this.checkpoint();
    await this.#life.states.checkpoints.exportTo(folder);
  }

  keepStates(wanted: () => Wanted): void {
    this.#life.states.wanted = wanted;
  }

  async stateAt(step: number): Promise<Undo["state"] | undefined> {
    await this.#life.settled();
    return this.#life.states.holds(step);
  }

  readonly checkpoint = (): Promise<void> => this.#life.checkpoint();
  readonly goTo = (step: number): Promise<Pick<Undo, "state" | "notices">> =>
    goTo(this.#life, step, this.#options.named !== undefined);
  /** Saves every state that it can, and ends the guest. */
  readonly sleep = (): Promise<void> => this.#life.sleep();
  readonly reset = (): Promise<void> => this.#life.reset();
  readonly close = (): Promise<void> => this.#life.close();

  get #patienceMs(): number {
    return Math.min(Math.max(this.#options.limits.timeoutMs, 30_000), 600_000);
  }

  async #run(first: Guest, spec: CellSpec): Promise<Ran> {
    const life = this.#life;
    let guest = first;
    let attempt = await this.#attempt(guest, spec);
    // A guest that was found dead or hung only now has run none of the cell, so its successor may.
    if (!attempt.started && !attempt.stop) {
      guest = await life.live();
      attempt = await this.#attempt(guest, spec);
    }

    const taken = takeReport(attempt, spec, this.#options.limits, life.output);
    await this.#hints.addTo(taken, spec.code, guest);
    const { variables, moreVariables, mapped, notices, failedCommands: _, ...report } = taken;
    if (spec.signal.reason === UNLOAD) {
      await life.states.save(guest).catch(life.states.checkpoints.report);
      await life.states.saveEarlier(guest);
      await life.retire();
      return unloaded();
    }
    const died = attempt.reply.kind === "died";
    if (died) await life.afterCrash(guest);
    else life.states.reach(spec.step, spec.code);
    const pending = life.takeNotices();
    const earlier = spec.resumes ? pending.notices.filter((notice) => !isOwnLoss(notice, spec.code)) : pending.notices;
    const cell = {
      ...report,
      files: [],
      state: pending.state,
      notices: [...earlier, ...notices],
      durationMs: Math.round((performance.now() - attempt.began) * 100) / 100,
    };
    return { cell, variables, moreVariables, mapped, died };
  }

  #attempt(guest: Guest, spec: CellSpec): Promise<Executed & { began: number }> {
    const life = this.#life;
    const { limits, named } = this.#options;
    const clocks = new Clocks(spec.timeoutMs, spec.silenceMs, () => life.update());
    const cell: CellActivity = {
      get activity() {
        if (spec.suspension?.canUnload) return "idle";
        return clocks.waiting ? "waiting" : "busy";
      },
      unload: () => spec.suspension?.unload(),
    };
    if (spec.suspension) spec.suspension.onCanUnload = () => life.update();
    return life.running(guest, cell, spec.mayCall, async () => {
      const began = performance.now();
      const known = this.#sent?.launches === life.launches && this.#sent.toolNames === spec.toolNames;
      this.#sent = { toolNames: spec.toolNames, launches: life.launches };
      const frame = { toolNames: known ? undefined : spec.toolNames, saving: named !== undefined };
      return {
        ...(await execute(guest, frame, spec, { output: life.output, graceMs: limits.graceMs, clocks })),
        began,
      };
    });
  }

  #valueOf(frame: { t: string; name?: string }, reply: GuestReply): Json {
    if (reply.kind === "done") return reply.value;
    const what = "name" in frame ? `${frame.t}(${JSON.stringify(frame.name)})` : "The request";
    if (reply.kind === "refused") throw new CellhostError("invalid_argument", `${what} failed: ${reply.reason}`);
    const death = describeDeath(reply.death, this.#options.limits);
    throw new CellhostError("guest_failed", `${what} failed: the interpreter ${death}.`);
  }
}
