import type { Cell, Variable } from "../core/cell.ts";
import type { VariableList } from "../core/events.ts";
import { records } from "../guest/channel.ts";
import type { Kernel } from "../kernel/kernel.ts";

const MAX_RECORDED = 200;
const REMEMBERED_STEPS = 16;

export async function variablesOf(kernel: Kernel): Promise<Variable[]> {
  return records(await kernel.query({ t: "variables" }), ["name", "type"]);
}

/** What a run's record has said of the variables, so that an event lists them only when they have changed. */
export class VariableLog {
  readonly #kernel: Kernel;
  /** The list before each of the latest steps. */
  readonly #before = new Map<number | undefined, string>();
  #recorded = "[[],0]";

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  /** Call after every step. */
  ifChanged({ variables, moreVariables }: VariableList): VariableList {
    const before = this.#recorded;
    this.#before.set(this.#kernel.step, before);
    if (this.#before.size > REMEMBERED_STEPS) this.#before.delete(this.#before.keys().next().value);
    if (variables) this.#recorded = JSON.stringify([variables, moreVariables ?? 0]);
    return before === this.#recorded ? {} : { variables, moreVariables: moreVariables || undefined };
  }

  /** For an exact undo of this step and the later ones. Asking the guest would wait for its next fork. */
  backTo(step: number | undefined): VariableList | undefined {
    const [variables, moreVariables] = JSON.parse(this.#before.get(step) ?? "[]");
    return variables && this.ifChanged({ variables, moreVariables });
  }

  /** Asks the kernel, after an event that came with no list. */
  async read(state?: Cell["state"]): Promise<VariableList> {
    const all = state === "lost" ? [] : await variablesOf(this.#kernel).catch(() => undefined);
    const moreVariables = Math.max(0, (all?.length ?? 0) - MAX_RECORDED);
    return this.ifChanged({ variables: all?.slice(0, MAX_RECORDED), moreVariables });
  }
}
