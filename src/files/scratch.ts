import { mkdirSync, mkdtempSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { isAlive, thisOwner } from "./owner.ts";

const GUESTS = /^cellhost-guest-\w{6}$/;
const OWNER = /^\d+-\d+$/;
const swept = new Set<string>();

/** A private folder in `parent`. One that a killed host left behind is removed by the next host. */
export function makeScratch(parent: string, prefix = `cellhost-${thisOwner()}-`): string {
  mkdirSync(parent, { recursive: true, mode: 0o700 });
  if (!swept.has(parent)) void sweep(parent).catch(() => {});
  swept.add(parent);
  return mkdtempSync(join(parent, prefix));
}

/** The same, under the `name` that an earlier guest had if that is free. So an empty file in it names its owner. */
export async function makeGuestScratch(parent: string, name?: string): Promise<string> {
  const fresh = makeScratch(parent, "cellhost-guest-");
  writeFileSync(join(fresh, thisOwner()), "");
  if (!name || !GUESTS.test(name)) return fresh;
  await removeIfAbandoned(parent, name).catch(() => {});
  // A rename takes the place of nothing but an empty folder of our own.
  return rename(fresh, join(parent, name)).then(
    () => join(parent, name),
    () => fresh,
  );
}

/** Never rejects: a cell can leave files that resist, and closing must go on. */
export function removeScratch(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true }).catch(() => {});
}

async function sweep(parent: string): Promise<void> {
  for (const name of await readdir(parent)) await removeIfAbandoned(parent, name).catch(() => {});
}

async function removeIfAbandoned(parent: string, name: string): Promise<void> {
  const folder = join(parent, name);
  const isGuests = GUESTS.test(name);
  const owner = isGuests
    ? readdirSync(folder).find((each) => OWNER.test(each))
    : /^cellhost-(\d+-\d+)-\w{6}$/.exec(name)?.[1];
  if (!owner || isAlive(owner)) return;
  if (!isGuests) return removeScratch(folder);
  // Its name may be taken again at any moment. Of all who have found it abandoned, only one gets past this line.
  renameSync(join(folder, owner), join(folder, thisOwner()));
  const bin = makeScratch(parent);
  renameSync(folder, bin);
  await removeScratch(bin);
}
