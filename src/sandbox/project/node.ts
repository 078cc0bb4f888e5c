import { dirname, join, relative, resolve } from "node:path";
import type { Json, JsonObject } from "../../core/json.ts";
import { follow, isWithin } from "../../files/paths.ts";
import { enclosingProject, localPackages } from "./local-packages.ts";
import { isPackageName } from "./names.ts";
import { isFromRegistry, KINDS, NOT_FROM_REGISTRY, type NodeLock, nodeLock } from "./node-lock.ts";
import {
  type Listing,
  listOf,
  type Place,
  parseInside,
  readInside,
  requireKnownIndex,
  skip,
  table,
} from "./project.ts";

export interface NodeProject extends Listing {
  language: "node";
  /** From the workspace. */
  folder: string;
  /** The manifests and the lock that npm is given, by their paths. */
  files: Record<string, JsonObject>;
  /** The packages of the workspace that are linked, each with its folder from the project's. */
  links: Record<string, string>;
}

/** Reads a package.json, with those of its workspaces. */
export function readNodeProject(place: Place, file: string): NodeProject {
  const { workspace } = place;
  const folder = dirname(file);
  const manifestAt = (path: string) => parseInside(place, join(folder, path, "package.json"), JSON.parse) ?? {};
  const root = manifestAt("");
  const settings = join(folder, ".npmrc");
  for (const [, url = ""] of readInside(place, settings)?.matchAll(/^[^#;=\n]*registry *= *"?([^\s"]+)/gm) ?? [])
    requireKnownIndex(place, url, settings);

  const lock = nodeLock(place, folder);
  const local = [workspace, enclosingProject(workspace) ?? []].flat().flatMap((top) => localPackages("node", top));
  const isMember = memberTest(place, folder, root);
  const members = new Map<string, string>();
  for (const each of local) {
    const path = relative(folder, each.folder);
    if (/^[\w@][\w@./-]*$/.test(path) && isMember(path) && isPackageName("node", `${each.name}@1`))
      members.set(each.name, path);
  }
  const links = Object.fromEntries(members);
  const [names, skipped] = [new Set<string>(), new Set(lock?.skipped)];

  function rangeFor(name: string, given: Json, path: string): string | undefined {
    if (members.has(name)) return undefined;
    const written = `${name}@${given}`;
    const range = lock?.chosen.get(written) ?? given;
    const linked = /^(?:file|link|portal):(.*)/.exec(String(given))?.[1];
    const isLocked = lock?.pins.some((pin) => pin.startsWith(`${name}@`));
    const source = linked
      ? follow(resolve(folder, path, linked)).real
      : !isLocked && local.find((each) => each.name === name)?.folder;
    if (source && !isWithin(source, [workspace])) skipped.add(skip(written, "its source is outside the workspace"));
    else if (source && isPackageName("node", `${name}@1`) && !/\.(tgz|gz|tar)$/.test(source))
      links[name] = relative(folder, source) || ".";
    else if (!isFromRegistry(name, range)) skipped.add(skip(written, NOT_FROM_REGISTRY));
    else {
      names.add(`${name}@${range}`);
      return range;
    }
    return undefined;
  }

  function cleaned(manifest: JsonObject, path: string): JsonObject {
    const needs = KINDS.map((kind) => {
      const ranges = Object.entries(table(manifest[kind])).map(([name, given]) => [name, rangeFor(name, given, path)]);
      return [kind, Object.fromEntries(ranges.filter(([, range]) => range !== undefined))];
    });
    const version = /^[\w.+-]+$/.test(String(manifest.version)) ? manifest.version : undefined;
    return { version, peerDependenciesMeta: table(manifest.peerDependenciesMeta), ...Object.fromEntries(needs) };
  }

  const manifests: Record<string, JsonObject> = {
    "": { ...cleaned(root, ""), name: "project", workspaces: [...members.values()] },
  };
  for (const [name, path] of members) manifests[path] = { ...cleaned(manifestAt(path), path), name };
  const files = Object.fromEntries(
    Object.entries(manifests).map(([path, manifest]) => [join(path, "package.json"), manifest]),
  );
  const overrides = overridesOf(root, lock, [...names]);
  files["package.json"] = { ...manifests[""], overrides };
  if (lock?.packages) {
    const linkEntries = [...members].map(([name, path]) => [`node_modules/${name}`, { resolved: path, link: true }]);
    const isPlaced = ([key]: [string, unknown]) => Object.hasOwn(manifests, key.replace(/\/?node_modules\/.*/, ""));
    const entries = [...Object.entries(lock.packages).filter(isPlaced), ...Object.entries(manifests), ...linkEntries];
    files["package-lock.json"] = { lockfileVersion: 3, packages: Object.fromEntries(entries) };
  }
  // Node lets a package import itself only through `exports`.
  const own = String(root.name ?? "");
  if (!root.exports && isPackageName("node", `${own}@1`) && ![...names].some((each) => each.startsWith(`${own}@`)))
    links[own] ??= ".";
  const locked = lock ? pinsInForce(lock, names, overrides) : [];
  const listing = { names: [...names], lock: lock?.file, locked, skipped: [...skipped] };
  return { language: "node", ...listing, folder: relative(workspace, folder), files, links };
}

function split(pin: string): [string, string] {
  return pin.split(/(?<=.)@/, 2) as [string, string];
}

/** Those that npm is held to. A lock says nothing sure of a dependency whose range has been edited since. */
function pinsInForce({ pins, packages, requests }: NodeLock, direct: Set<string>, overrides: JsonObject): string[] {
  if (!packages) return pins.filter((pin) => direct.has(pin) || overrides[split(pin)[0]] === split(pin)[1]);
  const edited = [...direct].filter((each) => requests?.has(each) === false).map((each) => split(each)[0]);
  const doubted = new Set(edited.map((name) => `${name}@${packages[`node_modules/${name}`]?.version}`));
  return pins.filter((pin) => direct.has(pin) || !doubted.has(pin));
}

function memberTest(place: Place, folder: string, root: JsonObject): (path: string) => boolean {
  const yaml = readInside(place, join(folder, "pnpm-workspace.yaml")) ?? "";
  const ofPnpm = /^packages:.*\n((?:[ #-].*\n?|\r?\n)*)/m.exec(yaml)?.[1]?.matchAll(/^ *- *["']?([^"'\s]+)/gm) ?? [];
  const globs = [
    ...listOf(table(root.workspaces).packages ?? root.workspaces).map(String),
    ...[...ofPnpm].map((match) => String(match[1])),
  ];
  const fits = (glob: string[], path: string[]): boolean => {
    const [[first, ...rest], [name, ...below]] = [glob, path];
    if (first === "**") return fits(rest, path) || (name !== undefined && fits(glob, below));
    if (first === undefined || name === undefined) return first === name;
    const [start = "", end] = first.split("*");
    return (end === undefined ? name === start : name.startsWith(start) && name.endsWith(end)) && fits(rest, below);
  };
  const parts = (glob: string) =>
    glob
      .split("/")
      .filter((part) => part !== "" && part !== ".")
      .slice(0, 10);
  return (path) =>
    globs.findLast((glob) => fits(parts(glob.replace(/^!/, "")), path.split("/")))?.startsWith("!") === false;
}

/** npm cannot read another manager's lock, but can be held to each package that has one version there. */
function overridesOf(root: JsonObject, lock: NodeLock | undefined, direct: string[]): JsonObject {
  const pins = lock && !lock.packages ? lock.pins.map(split) : [];
  const single = pins.filter(([name]) => pins.filter(([other]) => other === name).length === 1);
  const own = Object.entries(table(root.overrides)).filter(
    ([name, range]) => isFromRegistry(name, range) && !range.startsWith("npm:"),
  );
  const named = new Set(direct.map((each) => split(each)[0]));
  return Object.fromEntries([...own, ...single].filter(([name]) => !named.has(name)));
}
