import { join, relative } from "node:path";
import type { Json, JsonObject } from "../../core/json.ts";
import { isPackageName } from "./names.ts";
import { type Place, parseInside, readInside, requireFew, requireKnownIndex, skip, table } from "./project.ts";

export const KINDS = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
export const NOT_FROM_REGISTRY = "only packages of the registry can be installed";
const FACTS = ["name", "version", "integrity", "bin", "os", "cpu", "libc", "engines", "peerDependenciesMeta"];
const FLAGS = ["dev", "optional", "devOptional", "peer", "inBundle", "bundleDependencies"];
const VERSION = /^\d+\.\d+\.\d+[\w.+-]*$/;

export interface NodeLock {
  file: string;
  /** Each as `name@version`. */
  pins: string[];
  /** The entries of npm's own lock, which fix the whole tree. */
  packages?: Record<string, JsonObject>;
  /** Each `name@range` that the manifests had when npm wrote its lock, if that says. */
  requests?: Set<string>;
  /** Its entries that cannot be installed. */
  skipped?: string[];
  /** From another manager's lock: the version that `name@range` came to. */
  chosen: Map<string, string>;
}

/** Whether npm can only take this for a package of its registry, perhaps under another name. */
export function isFromRegistry(name: string, range: Json | undefined): range is string {
  if (typeof range !== "string" || !isPackageName("node", `${name}@1`)) return false;
  return isPackageName("node", range.startsWith("npm:") ? range.slice(4) : `${name}@${range || "*"}`);
}

export function nodeLock(place: Place, folder: string): NodeLock | undefined {
  for (const name of ["npm-shrinkwrap.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock"]) {
    const path = join(folder, name);
    const text = readInside(place, path);
    if (text === undefined) continue;
    const read = name.endsWith(".json") ? npmLock(place, path) : name === "yarn.lock" ? yarnLock(text) : pnpmLock(text);
    const pins = [...new Set(read.pins)].filter((pin) => isPackageName("node", pin));
    requireFew(pins, path);
    return { chosen: new Map(), ...read, pins, file: relative(place.workspace, path) };
  }
  return undefined;
}

/** Without their addresses, so that npm fetches each from the user's registry and from nowhere that a cell chose. */
function npmLock(place: Place, path: string): Pick<NodeLock, "pins" | "packages" | "requests" | "skipped"> {
  const lock = parseInside(place, path, JSON.parse) ?? {};
  const entries = lock.packages ? Object.entries(table(lock.packages)) : firstFormat(lock, "");
  const packages: Record<string, JsonObject> = {};
  const [pins, skipped]: [string[], string[]] = [[], []];
  for (const [key, given] of entries) {
    const entry = table(given);
    const name = String(entry.name ?? key.split("node_modules/").at(-1));
    const { version, resolved = "", integrity } = entry;
    const isPlace = /(^|\/)node_modules\//.test(key) && /^[\w@][\w@./-]*$/.test(key) && !key.includes("..");
    const isPublished = VERSION.test(String(version)) && /^$|^https?:.*\/-\/.*\.tgz/.test(String(resolved));
    if (!isPlace || entry.link) continue;
    if (!isPublished || !isPackageName("node", `${name}@${version}`)) {
      skipped.push(skip(`${name}@${resolved || version}`, NOT_FROM_REGISTRY));
      continue;
    }
    // With a digest, another registry's package of that name cannot pass for it.
    if (resolved && !integrity) requireKnownIndex(place, String(resolved), path);
    const needs = KINDS.map((kind) => [
      kind,
      Object.fromEntries(Object.entries(table(entry[kind])).filter(([need, range]) => isFromRegistry(need, range))),
    ]);
    packages[key] = Object.fromEntries([...[...FACTS, ...FLAGS].map((field) => [field, entry[field]]), ...needs]);
    pins.push(`${name}@${version}`);
  }
  const needed = entries.flatMap(([key, entry]) =>
    key.includes("node_modules/") ? [] : KINDS.flatMap((kind) => Object.entries(table(table(entry)[kind]))),
  );
  const requests = table(lock.packages)[""] ? new Set(needed.map(([name, range]) => `${name}@${range}`)) : undefined;
  return { pins, skipped, requests, packages: lock.packages ? packages : undefined };
}

function firstFormat(holder: JsonObject, above: string): [string, Json][] {
  return Object.entries(table(holder.dependencies)).flatMap(([name, entry]) => {
    const key = `${above}node_modules/${name}`;
    return [[key, entry] as [string, Json], ...firstFormat(table(entry), `${key}/`)];
  });
}

function pnpmLock(text: string): Pick<NodeLock, "pins" | "chosen"> {
  const direct = text.matchAll(/^ +'?([\w@][\w./-]*)'?:\r?\n +specifier: '?(.*?)'?\r?\n +version: (\d[\w.+-]*)/gm);
  const all = text.matchAll(/^ {2}'?\/?([\w@][\w./-]*?)[@/](\d+\.\d+\.\d+[\w.+-]*)/gm);
  return {
    chosen: new Map([...direct].map(([, name, range, version]) => [`${name}@${range}`, String(version)])),
    pins: [...all].map(([, name, version]) => `${name}@${version}`),
  };
}

function yarnLock(text: string): Pick<NodeLock, "pins" | "chosen"> {
  const chosen = new Map<string, string>();
  for (const [, requests = "", version = ""] of text.matchAll(/^(\S.*):\r?\n {2}version:? "?(\d[\w.+-]*)/gm)) {
    const plain = requests
      .replaceAll('"', "")
      .replace(/@npm:(?![@a-z])/g, "@")
      .split(", ");
    for (const request of plain)
      if (isPackageName("node", request) && VERSION.test(version)) chosen.set(request, version);
  }
  return { chosen, pins: [...chosen].map(([request, version]) => request.replace(/(?<=.)@.*/, `@${version}`)) };
}
