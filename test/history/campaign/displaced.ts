// Proves that what cellhost displaced can be restored, by restoring it.
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { unless } from "./host.ts";
import { databaseOf, digestOf } from "./observer.ts";
import { demandTrueNotices, type Outcome } from "./undo.ts";
import type { Displaced, World } from "./world.ts";

export type Version = { key: string; id?: number; at: string | number };

/**
 * Restores one content for each step after `step` that displaced any, and now and then an old one. It runs between
 * moves, since a restore within one would stand between a cell and its undo or resume.
 */
export async function restoreSample(world: World, step: number): Promise<void> {
  // One file of a database, or an old target of make, would rightly trouble the judges. Those wait for the end.
  const all = [...world.displaced.values()].filter(({ path }) => !databaseOf(path) && path !== "build/out.txt");
  const steps = new Set(all.flatMap((each) => (each.step > step ? each.step : [])));
  const sample = [...steps].map((number) => world.dice.pick(all.filter((each) => each.step === number)));
  if (all.length > 0 && world.dice.below(8) === 0) sample.push(world.dice.pick(all));
  for (const each of sample) {
    await world.step("cellhost", `restore ${each.path} as step ${each.step} found it`, () => bringBack(world, each));
    world.epoch++;
  }
}

/** Leaves the workspace in no state to go on. */
export async function restoreAll(world: World): Promise<void> {
  world.steps.push(`At the end: close, reopen, and restore ${world.displaced.size} contents`);
  await world.host.call("close");
  await world.host.open();
  for (const each of world.displaced.values()) {
    const database = databaseOf(each.path);
    for (const end of database ? ["", "-wal", "-shm", "-journal"] : [])
      rmSync(join(world.workspace, database + end), { force: true });
    await bringBack(world, each);
  }
}

async function bringBack(world: World, { path, digest, step, sinceMs, id }: Displaced): Promise<void> {
  const file = join(world.workspace, path);
  const tried: string[] = [];
  const restores = async (before: string | number) => {
    const outcome = await world.host.call<Outcome>("restore", path, { before }).catch(unless("not_found"));
    if (outcome) demandTrueNotices(world, outcome);
    tried.push(`before ${before}: ${outcome?.notices.join(" ") ?? "not_found"}`);
    return existsSync(file) && digestOf(readFileSync(file)) === digest;
  };
  let found = id !== undefined && (await restores(id));
  if (!found) {
    // Any version will do, and the likeliest is the first since the step began.
    const versions = await world.host.call<Version[]>("versions", path);
    const isLater = ({ at }: Version) => new Date(at).getTime() >= sinceMs;
    for (const { key } of [...versions.filter(isLater).reverse(), ...versions.filter((each) => !isLater(each))])
      found ||= await restores(key);
  }
  world.demand(found, "what cellhost displaced can be restored", [`${path}, displaced in step ${step}`, ...tried]);
  world.count("restore of what was displaced");
}
