import { join, relative } from "node:path";
import { parse } from "smol-toml";
import { isWithin, upwardsFrom } from "../../files/paths.ts";
import { canonical } from "./local-packages.ts";
import { listOf, type Place, parseInside, requireFew, requireKnownIndex, table } from "./project.ts";

const LOCKS = ["uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"];

/** The versions that the nearest lock file fixes, as constraints. Those of git and local packages are left out. */
export function pythonLock(place: Place, folder: string): { file: string; pins: string[] } | undefined {
  const folders = upwardsFrom(folder).filter((each) => isWithin(each, [place.workspace]));
  for (const path of folders.flatMap((each) => LOCKS.map((name) => join(each, name)))) {
    const lock = parseInside(place, path, parse);
    if (!lock) continue;
    const packages = listOf(lock.package ?? lock.packages).map((each) => table(each));
    requireFew(packages, path);
    const pins = packages.flatMap((entry) => {
      const { name, version, marker, markers, vcs, directory, archive } = entry;
      const source = table(entry.source);
      const index = source.registry ?? (source.type === "legacy" ? source.url : entry.index);
      if (!version || vcs || directory || archive || entry.git || entry.path || (entry.source && !index)) return [];
      if (index) requireKnownIndex(place, String(index), path);
      const pin = `${canonical(String(name))}==${version}`;
      if (!packages.some((other) => other.name === name && other.version !== version)) return pin;
      const conditions = listOf(entry["resolution-markers"] ?? marker ?? markers).filter(
        (each) => typeof each === "string",
      );
      return conditions.map((condition) => `${pin}; ${condition}`);
    });
    return { file: relative(place.workspace, path), pins: [...new Set(pins)] };
  }
  return undefined;
}
