import { CellhostError } from "../core/errors.ts";
import { isObject } from "../core/json.ts";
import type { Guest, GuestReply } from "../guest/guest.ts";
import { listLost } from "../states/checkpoints.ts";
import { restoreFirst } from "../states/restore.ts";
import type { Query } from "./kernel.ts";
import type { KernelOptions, Lifecycle } from "./lifecycle.ts";

/**
 * Reads the variables as they were before the running cell, which is left where it is. A standby answers, or else a
 * further interpreter that is given the checkpoint.
 */
export async function readBeside(
  life: Lifecycle,
  options: KernelOptions,
  query: Query,
  timeoutMs: number,
): Promise<GuestReply> {
  const { guest } = life;
  const { checkpoints, present } = life.states;
  if (guest?.standby) return checkpoints.alone(() => guest.askStandby(query, timeoutMs));

  const refusal = (why: string) =>
    new CellhostError("unavailable", `A cell is suspended, and ${why}. Resume or interrupt it first.`);
  const checkpoint = checkpoints.at(present);
  if (present > 0 && !checkpoint) throw refusal("the variables from before it were not saved");
  const unsaved = checkpoint?.skipped ?? [];
  const wanted = unsaved.filter(({ name }) => query.t === "get" && query.name === name);
  if (wanted.length > 0) throw refusal(`this cannot be read beside it: ${listLost(wanted)}`);

  let copy: Guest | undefined;
  const launch = async () => {
    await copy?.close();
    copy = (await options.launch({ language: options.language, standby: false, seed: life.seed })).guest;
    return copy;
  };
  try {
    const how = { ...options.checkpoints, checkpoints, launch, limits: options.limits, named: false };
    const restored = await checkpoints.alone(() =>
      restoreFirst(checkpoint ? [{ step: present, checkpoint }] : [], how),
    );
    if (checkpoint && !restored.checkpoint) throw refusal("the variables from before it could not be loaded");
    const reply = await restored.guest.request(query, { timeoutMs });
    if (reply.kind !== "done" || query.t !== "variables" || !Array.isArray(reply.value)) return reply;
    const listed = new Set(reply.value.map((each) => isObject(each) && each.name));
    const others = unsaved.flatMap(({ name }) => (listed.has(name) ? [] : { name, type: "unknown" }));
    return { kind: "done", value: [...reply.value, ...others] };
  } finally {
    await copy?.close();
  }
}
