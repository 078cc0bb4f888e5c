import { createHash } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { sep } from "node:path";

/** A file's time stamp moves in steps, so an edit this soon after the last may leave it as it was. */
const STAMP_STEP_MS = 2000;

export interface Watched {
  stamp?: string;
  digest?: string;
  importers: string[];
  /** The hooks add it to the file's URL. */
  edition?: number;
}

/** The user's files that one of Node's two loaders holds. An entry is replaced, not changed, so a copy stays true. */
export const files = new Map<string, Watched>();

/** Notes that a file is about to be loaded, or that another depends on it. Installed packages are not watched. */
export function watch(path: string, importer?: string): Watched | undefined {
  if (path.includes(`${sep}node_modules${sep}`)) return undefined;
  let file = files.get(path) ?? { stamp: stampOf(path), digest: digestOf(path), importers: [] };
  if (importer && !file.importers.includes(importer)) file = { ...file, importers: [...file.importers, importer] };
  files.set(path, file);
  return file;
}

/** Makes these the files that are held. */
export function setFiles(wanted: Map<string, Watched>): void {
  files.clear();
  for (const [path, file] of wanted) files.set(path, file);
}

/** The files that have changed, with those `known` to have, and all that import them. They are watched no more. */
export function takeStale(known: string[] = []): string[] {
  const stale = new Set(known);
  for (const [path, file] of files) {
    const stamp = stampOf(path);
    if ((!stamp || stamp !== file.stamp) && digestOf(path) !== file.digest) stale.add(path);
    else if (stamp !== file.stamp) files.set(path, { ...file, stamp });
  }
  for (const path of stale) {
    for (const importer of files.get(path)?.importers ?? []) stale.add(importer);
    files.delete(path);
  }
  return [...stale];
}

/** Nothing, for a file that changed too lately for its stamp to be trusted. */
function stampOf(path: string): string | undefined {
  try {
    const { ctimeMs, size } = statSync(path);
    return Date.now() - ctimeMs > STAMP_STEP_MS ? `${ctimeMs} ${size}` : undefined;
  } catch {
    return undefined;
  }
}

export function digestOf(path: string): string | undefined {
  try {
    return createHash("sha1").update(readFileSync(path)).digest("hex");
  } catch {
    return undefined; // The loader says what is wrong with it.
  }
}
