// The programs on the user's PATH, found from their files alone. None is run, so a session's start stays quick.
import { readdirSync, readlinkSync } from "node:fs";
import { delimiter, isAbsolute, join, resolve } from "node:path";
import {
  entryAt,
  follow,
  isChangeable,
  isProgram,
  isWithin,
  type Link,
  movableLink,
  type Trail,
} from "../files/paths.ts";
import { SYSTEM_PATH } from "./environment.ts";
import type { Grants } from "./grants.ts";
import { filesOf, installationOf, isGeneral, startedBy } from "./program-files.ts";
import { systemPaths } from "./system.ts";
import { behindShims } from "./version-managers.ts";

/** Each loose program costs a mount. */
const MAX_PROGRAMS = 200;
/**
 * Another project's packages, which `npm run` adds; Windows' programs under WSL, which are slow to list; and the
 * launchers of snap and Volta, which cannot work in a sandbox and would hide programs that can.
 */
const PASSED_OVER = /\/(node_modules\/\.bin|snap\/bin|\.volta\/bin)$|^\/mnt\/[a-z]\//;
/** The system's own folders are too long to search. Their links to other places, such as /opt, go by way of this one. */
const ALTERNATIVES = "/etc/alternatives";
const SYSTEM_FOLDERS = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

/** What a guest gets to read for the user's programs, beyond its grants. */
export class Openings {
  readonly read: string[] = [];
  readonly links: Link[] = [];
  readonly #grants: Grants;
  readonly #given: string[];

  constructor(grants: Grants) {
    this.#grants = grants;
    this.#given = [...systemPaths(false).map((path) => follow(path).real), ...grants.read, ...grants.write];
  }

  /** Whether the guest can read this real path. */
  has(path: string): boolean {
    return isWithin(path, this.#given) || isWithin(path, this.read);
  }

  /** Opens a file or a folder, unless cells could have chosen it or it holds what is not a program's. */
  open(path: string): boolean {
    const trail = this.trail(path);
    if (!trail || !entryAt(trail.real)) return false;
    const { real } = trail;
    if (!this.has(real)) {
      const { stateDir, write } = this.#grants;
      if (isGeneral(real) || isWithin(real, [stateDir]) || [stateDir, ...write].some((it) => isWithin(it, [real])))
        return false;
      this.read.push(real);
    }
    this.links.push(...trail.links);
    return true;
  }

  /** Opens a program with all that it needs, and says whether the guest can now run it. */
  openProgram(path: string): boolean {
    const trail = this.trail(path);
    if (!trail || !isProgram(trail.real)) return false;
    if (!this.has(trail.real)) this.openAll(filesOf(trail.real));
    return this.has(trail.real) && this.open(path);
  }

  openAll(parts: string[]): void {
    const added = parts.filter((part) => !this.has(follow(part).real) && this.open(part));
    for (const program of added.flatMap(startedBy)) this.openProgram(program);
  }

  /** Whether no cell can have changed what is at the path. */
  isFixed(path: string): boolean {
    return !isChangeable(path, this.#grants.write);
  }

  /** Nothing if a link on the way is one that cells can change. */
  trail(path: string): Trail | undefined {
    const trail = follow(path);
    return movableLink(trail, this.#grants.write) ? undefined : trail;
  }
}

/** Opens the programs on the host's PATH, and gives the folders of the guest's. */
export function openUserPath(openings: Openings, workspace: string): string[] {
  const named = (process.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  const folders = named.flatMap((folder) => behindShims(resolve(folder), workspace) ?? resolve(folder));
  const all = [...new Set([...folders, ...SYSTEM_PATH.split(delimiter)])];
  const found = all.flatMap((folder) => openFolder(folder, openings) ?? []);
  openLinked(ALTERNATIVES, openings);
  // Under Landlock a closed script is still found, and would stand in the way of the program that it wraps.
  const hides = ({ folder, closed }: (typeof found)[number]) =>
    closed.some((name) => found.some((other) => other.folder !== folder && isProgram(join(other.folder, name))));
  const last = found.filter(hides);
  return [...found.filter((each) => !last.includes(each)), ...last].map(({ folder }) => folder);
}

/** Nothing if the guest can run none of its programs. */
function openFolder(folder: string, openings: Openings): { folder: string; closed: string[] } | undefined {
  const real = openings.trail(folder)?.real;
  if (!real || (PASSED_OVER.test(folder) && !openings.has(real))) return undefined;
  if (!openings.has(real)) openings.openAll(installationOf(real));
  if (openings.has(real)) {
    if (!SYSTEM_FOLDERS.includes(real) && openings.isFixed(real)) openLinked(real, openings);
    return openings.open(folder) ? { folder, closed: [] } : undefined;
  }

  const names = entriesOf(real).map(({ name }) => name);
  const programs = names.filter((name) => isProgram(join(real, name))).slice(0, MAX_PROGRAMS);
  const closed = programs.filter((name) => !openings.openProgram(join(folder, name)));
  return closed.length < programs.length ? { folder, closed } : undefined;
}

/** Opens the programs to which an open folder's links lead. Most lead to what is open, and cost one system call. */
function openLinked(folder: string, openings: Openings): void {
  for (const entry of entriesOf(folder)) {
    const path = `${folder}/${entry.name}`;
    try {
      if (entry.isSymbolicLink() && !openings.has(resolve(folder, readlinkSync(path)))) openings.openProgram(path);
    } catch {
      // It has just been removed.
    }
  }
}

function entriesOf(folder: string) {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    return [];
  }
}
