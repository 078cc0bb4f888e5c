// Keeps cells from changing what the host will later execute.
import { rmSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { packageFile } from "../files/package-files.ts";
import { entryAt, follow, isChangeable, isWithin, movableLink, outermost, upwardsFrom } from "../files/paths.ts";
import { gitPins, type Pins } from "./git-pins.ts";
import type { Grants } from "./grants.ts";
import { verifyUnchanged, watch } from "./watch.ts";

const OWN_FILES = ["dist", "guests", "package.json", "config.schema.json", "protocol.schema.json"];

export interface Protection {
  /** Call before a guest starts, and `end` after it has gone. */
  begin(): Pins & { end(): void };
  isPinned(path: string): boolean;
}

/** Pins what the backend can make read-only, and watches the rest. */
export function createProtection(grants: Grants, paths: string[], canPin: boolean): Protection {
  const { write, stateDir } = grants;
  const exposed = (list: string[]) => list.map((path) => resolve(path)).filter((path) => isChangeable(path, write));
  let guests = 0;
  let { pinned, unpinned }: Pins = { pinned: [], unpinned: [] };
  const covers = (path: string) => (pin: string) =>
    isWithin(path, [pin]) && !unpinned.some((open) => isWithin(path, [open]) && isWithin(open, [pin]));
  return {
    isPinned: (path) => pinned.some((each) => covers(path)(each) && entryAt(each)),
    begin() {
      const supervisor = canPin ? [] : exposed([packageFile("guests/supervisor")]);
      for (const folder of supervisor) verifySupervisor(stateDir, folder);
      // A running guest could swap a path that it does not have pinned for a link, just before it is mounted.
      if (canPin && guests === 0) ({ pinned, unpinned } = pinnable([...paths, ...ownFiles()], gitPins(grants), write));
      [pinned, unpinned] = [pinned.filter(isInPlace), unpinned.filter(isInPlace)];
      const isPinned = (path: string) => pinned.some(covers(follow(path).real)) && !movableLink(follow(path), write);
      const unwatch = watch(stateDir, [...exposed(paths).filter((path) => !isPinned(path)), ...supervisor]);
      guests++;
      return {
        pinned,
        unpinned,
        end() {
          guests--;
          unwatch();
        },
      };
    },
  };
}

function pinnable(paths: string[], git: Pins, write: string[]): Pins {
  const reals = [...new Set([...paths, ...git.pinned].map((path) => follow(path).real))];
  const all = reals.filter((real) => isWithin(real, write) && !write.includes(real) && entryAt(real));
  const inner = all.filter((real) => isWithin(real, git.unpinned));
  const outer = all.filter((real) => !inner.includes(real));
  return { pinned: [...outermost(outer), ...outermost(inner)], unpinned: git.unpinned };
}

function isInPlace(path: string): boolean {
  return entryAt(path) !== undefined && follow(path).real === path;
}

/** cellhost itself, and the folders from which the host loads its dependencies on first use. */
function ownFiles(): string[] {
  const modules = upwardsFrom(packageFile()).map((folder) => join(folder, "node_modules"));
  // In a wheel the host lies inside the Python client, which starts it, and imports some modules on first use too.
  const names = basename(packageFile()) === "_host" ? [".."] : OWN_FILES;
  return [...names.map((name) => packageFile(name)), ...modules];
}

/** Under Landlock the supervisor runs unconfined, so a changed copy of it, or of its bytecode, is a way out. */
function verifySupervisor(stateDir: string, folder: string): void {
  rmSync(join(folder, "__pycache__"), { recursive: true, force: true });
  verifyUnchanged(stateDir, folder);
}
