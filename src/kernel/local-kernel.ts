import { CellhostError } from "../core/errors.ts";
import type { Json, JsonObject } from "../core/json.ts";
import type { Outcome } from "../core/tool.ts";
import type { Undo } from "../core/undo.ts";
import { describeDeath } from "../guest/death.ts";
import type { Guest } from "../guest/guest.ts";
import type { InterpreterId } from "../process/proc.ts";
import { Clocks } from "./clocks.ts";
import { type CellSpec, type Execution, execute } from "./execute.ts";
import { neverRan, Parked, type Query, type Ran, type RewindableKernel } from "./kernel.ts";
import { type CellActivity, type KernelOptions, Lifecycle } from "./lifecycle.ts";
import { NoRoom } from "./live-sessions.ts";
import { takeReport } from "./report.ts";

/** A kernel on this machine: it turns requests into frames for the guest that its lifecycle provides. */
export class LocalKernel implements RewindableKernel {
  readonly #limits: KernelOptions["limits"];
  readonly #named: boolean;
  readonly #life: Lifecycle;
  #sent?: { toolNames?: string[][]; launches: number };

  static async open(options: KernelOptions): Promise<LocalKernel> {
    const kernel = new LocalKernel(options);
    try {
      await kernel.#life.open();
    } catch (error) {
      await kernel.close();
      throw error;
    }
    return kernel;
  }

  private constructor(options: KernelOptions) {
    this.#limits = options.limits;
    this.#named = options.named !== undefined;
    this.#life = new Lifecycle(options);
  }

  get seed(): number {
    return this.#life.seed;
  }

  get step(): number {
    return this.#life.step;
  }

  /** A worker numbers the steps as its caller does. */
  set step(step: number) {
    this.#life.step = step;
  }

  get stateStep(): number {
    return this.#life.stateStep;
  }

  get interpreter(): InterpreterId | undefined {
    return this.#life.guest?.interpreter;
  }

  async run(spec: CellSpec): Promise<Ran> {
    const life = this.#life;
    const step = life.step + 1;
    try {
      return await life.withGuest((guest) => this.#run(guest, spec, step), spec.signal, spec.timeoutMs);
    } catch (error) {
      if (error instanceof Parked) throw error;
      if (spec.signal.aborted) return { cell: neverRan(), skipped: true };
      if (!(error instanceof NoRoom)) throw error;
      const message = `The cell did not run. ${error.message}`;
      return {
        cell: { ...neverRan(), status: "timeout", error: { name: "TimeoutError", message, traceback: "" } },
        skipped: true,
      };
    } finally {
      life.step = Math.max(life.step, step);
    }
  }

  set(name: string, value: Json, encoding?: "base64"): Promise<void> {
    return this.#life.withGuest(async (guest) => {
      await this.#ask(guest, { t: "set", step: ++this.#life.step, name, value, encoding });
      this.#life.finishStep(guest, `set(${JSON.stringify(name)})`);
    });
  }

  query(query: Query): Promise<Json> {
    return this.#life.withGuest((guest) => this.#ask(guest, query));
  }

  async readOutput(args: JsonObject): Promise<Outcome> {
    return this.#life.output.spills.read(args);
  }

  readonly checkpoint = (): Promise<void> => this.#life.checkpoint();
  readonly exportCheckpoint = (folder: string): Promise<void> => this.#life.exportTo(folder);
  readonly keepStates = (steps: number[]): void => this.#life.keepStates(steps);
  readonly stateAt = (step: number): Promise<Undo["state"] | undefined> => this.#life.stateAt(step);
  readonly goTo = (step: number): Promise<Pick<Undo, "state" | "notices">> => this.#life.goTo(step);
  readonly reset = (): Promise<void> => this.#life.reset();
  readonly close = (): Promise<void> => this.#life.close();

  async #run(first: Guest, spec: CellSpec, step: number): Promise<Ran> {
    const life = this.#life;
    let guest = first;
    let attempt = await this.#attempt(guest, spec, step);
    // A guest that was found dead or hung only now has run none of the cell, so its successor may.
    if (!attempt.started && !attempt.stop) {
      guest = await life.live();
      attempt = await this.#attempt(guest, spec, step);
    }

    const { variables, moreVariables, mapped, notices, ...report } = takeReport(
      attempt,
      spec,
      this.#limits,
      life.output,
    );
    if (spec.signal.reason instanceof Parked) {
      await life.saveEarlier(guest);
      await life.retire();
      throw spec.signal.reason;
    }
    const died = attempt.reply.kind === "died";
    if (died) await life.afterCrash(guest);
    else life.finishStep(guest, spec.code);
    const pending = life.notices.take();
    const cell = {
      ...report,
      files: [],
      state: pending.state,
      notices: [...pending.notices, ...notices],
      durationMs: Math.round((performance.now() - attempt.began) * 100) / 100,
    };
    return { cell, variables, moreVariables, mapped, died };
  }

  #attempt(guest: Guest, spec: CellSpec, step: number): Promise<Execution & { began: number }> {
    const life = this.#life;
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
      life.step = step;
      const began = performance.now();
      const known = this.#sent?.launches === life.launches && this.#sent.toolNames === spec.toolNames;
      this.#sent = { toolNames: spec.toolNames, launches: life.launches };
      const frame = { step, toolNames: known ? undefined : spec.toolNames, saving: this.#named };
      const how = { output: life.output, graceMs: this.#limits.graceMs, clocks };
      return { ...(await execute(guest, frame, spec, how)), began };
    });
  }

  async #ask(
    guest: Guest,
    frame: Query | { t: "set"; step: number; name: string; value: Json; encoding?: "base64" },
  ): Promise<Json> {
    const limits = this.#limits;
    const reply = await guest.request(frame, { timeoutMs: Math.min(Math.max(limits.timeoutMs, 30_000), 600_000) });
    if (reply.kind === "done") return reply.value;
    const what = "name" in frame ? `${frame.t}(${JSON.stringify(frame.name)})` : "The request";
    if (reply.kind === "refused") throw new CellhostError("invalid_argument", `${what} failed: ${reply.reason}`);
    throw new CellhostError("guest_failed", `${what} failed: the interpreter ${describeDeath(reply.death, limits)}.`);
  }
}
