// A project's files are a cell's to write, so no installer sees them. They are read here as data, and only what is
// understood goes on.
import { closeSync, constants, existsSync, fstatSync, openSync, readFileSync, readlinkSync } from "node:fs";
import { basename, relative } from "node:path";
import { CellhostError, messageOf } from "../../core/errors.ts";
import { isObject, type Json, type JsonObject } from "../../core/json.ts";
import { clip } from "../../core/text.ts";
import { entryAt, follow, isWithin } from "../../files/paths.ts";

const MAX_BYTES = { lock: 16 * 2 ** 20, other: 2 ** 20 };
const MAX_LOCKED = 10_000;
const PUBLIC_INDEXES = ["pypi.org", "pypi.python.org", "registry.npmjs.org", "registry.yarnpkg.com"];

/** What a gate shows of a project. */
export interface Listing {
  /** What the project asks for. */
  names: string[];
  /** The lock file, from the workspace, and the versions that it fixes. */
  lock?: string;
  locked: string[];
  /** What cannot be installed, each with the reason. */
  skipped: string[];
}

export interface Place {
  workspace: string;
  /** The hosts that the user's own settings name. */
  indexHosts: string[];
}

/** The text of a regular file in the workspace, or nothing if it is missing. It never reads through a link that leads out. */
export function readInside({ workspace }: Place, path: string): string | undefined {
  const { real } = follow(path);
  const outside = () => fault(`${relative(workspace, path)} is not a file in the workspace.`);
  if (!isWithin(real, [workspace])) throw outside();
  if (!entryAt(real)) return undefined;
  const fd = openSync(real, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    // A job can swap a folder on the way for a link at any moment.
    const opened = existsSync("/proc/self/fd") ? readlinkSync(`/proc/self/fd/${fd}`) : follow(real).real;
    const entry = fstatSync(fd);
    if (opened !== real || !entry.isFile()) throw outside();
    if (entry.size > MAX_BYTES[/lock|shrinkwrap/.test(basename(path)) ? "lock" : "other"])
      throw fault(`${relative(workspace, path)} is too large.`);
    return readFileSync(fd, "utf8").replace(/^\uFEFF/, "");
  } finally {
    closeSync(fd);
  }
}

export function parseInside(place: Place, path: string, parse: (text: string) => unknown): JsonObject | undefined {
  const text = readInside(place, path);
  try {
    return text === undefined ? undefined : table(parse(text) as Json);
  } catch (error) {
    throw fault(`${relative(place.workspace, path)} cannot be read: ${clip(messageOf(error), 300)}`);
  }
}

export function isKnownIndex({ indexHosts }: Place, url: string): boolean {
  return URL.canParse(url) && [...PUBLIC_INDEXES, ...indexHosts].includes(new URL(url).host);
}

/** Passing over a project's own index would look its private names up in the public one. */
export function requireKnownIndex(place: Place, url: string, file: string): void {
  if (isKnownIndex(place, url)) return;
  const index = URL.canParse(url) ? new URL(url).host : JSON.stringify(clip(url, 100));
  throw fault(
    `${relative(place.workspace, file)} uses the index ${index}, and installs follow only the user's own settings. ` +
      "Ask the user to name it there, or install public packages by name.",
  );
}

export function requireFew(packages: unknown[], file: string): void {
  if (packages.length > MAX_LOCKED) throw fault(`${basename(file)} lists more than ${MAX_LOCKED} packages.`);
}

/** The object at these keys, or an empty one. */
export function table(value: Json | undefined, ...keys: string[]): JsonObject {
  const [key, ...rest] = keys;
  if (!isObject(value)) return {};
  return key === undefined ? value : table(value[key], ...rest);
}

export function listOf(value: Json | undefined): Json[] {
  return value === undefined ? [] : Array.isArray(value) ? value : [value];
}

/** A URL may hold a password. */
export function skip(what: string, why: string): string {
  return `${clip(what.replace(/:\/\/[^\s/]*@/g, "://"), 150)} (${why})`;
}

export function fault(message: string): CellhostError {
  return new CellhostError("invalid_argument", message);
}
