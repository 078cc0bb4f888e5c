import { CellhostError, messageOf } from "../core/errors.ts";
import type { Undo } from "../core/undo.ts";
import type { Guest } from "../guest/guest.ts";
import { UNDO } from "../states/journal.ts";
import { noState } from "../states/states.ts";
import type { Lifecycle } from "./lifecycle.ts";

/** Carries out an undo of the variables: a new step that leaves them as they were after `from`. */
export function goTo(life: Lifecycle, from: number, named: boolean): Promise<Pick<Undo, "state" | "notices">> {
  const { states } = life;
  const { checkpoints, journal } = states;
  return life.withGuest(async (guest) => {
    if (!states.holds(from)) throw noState(from);
    const step = journal.begin();
    await states.leave(guest);
    // A redo needs the state that is being left, which its snapshot holds only as long as this interpreter lives.
    if (named || !guest.snapshots.steps.includes(states.present)) await states.capture(guest);
    // Saved first, since a death just after the switch would otherwise bring back the state that is being left.
    if (named && states.holds(from) === "rolledBack") await checkpoints.takeEarlier(guest, from).catch(() => {});
    const exact = states.holds(from) === "rolledBack" && (await guest.switchTo(from, step));
    const notices = exact
      ? [...guest.takeoverNotices]
      : ((await states.rewind(guest, from, step)) ?? (await restoreAs(life, guest, from, step)));
    // What the next result was to say of the variables holds again only if they come back.
    const earlier = life.untold.get(from);
    life.untold.set(states.present, life.takeNotices());
    if (earlier && exact) life.notices.add(earlier.state, earlier.notices);
    await checkpoints.copy(from, step);
    states.reach(step, UNDO);
    if (named) await states.save(await life.live()).catch((error) => notices.push(messageOf(error)));
    return { state: exact ? "rolledBack" : "restored", notices };
  });
}

/** Puts the checkpoint of `from` in a new interpreter, as the state after `step`. Gives what it lacks. */
async function restoreAs(life: Lifecycle, old: Guest, from: number, step: number): Promise<string[]> {
  const { checkpoints, present } = life.states;
  await checkpoints.take(old, present).catch(checkpoints.report);
  if (from > 0) await checkpoints.takeEarlier(old, from);
  const wanted = checkpoints.at(from);
  if (from > 0 && !wanted) throw noState(from);
  const candidates = wanted ? [{ step: from, checkpoint: { ...wanted, step } }] : [];
  const { guest, checkpoint, notices } = await life.start(candidates, old, false);
  if (checkpoint) return notices.missing;
  if (wanted) {
    await guest.kill({ kind: "closed" });
    if (!(await guest.switchTo(present, present))) await life.wake(guest);
    throw new CellhostError("cannot_undo", `Nothing was undone. ${notices.faults.join(" ")}`);
  }
  await guest.request({ t: "run", step, code: "" });
  await guest.settled();
  await checkpoints.take(guest, step).catch(checkpoints.report);
  return [];
}
