// What a session may be given beyond the runtime's sandbox, when a cell asks and a person agrees.
import { homedir, tmpdir } from "node:os";
import { delimiter, isAbsolute, join, relative, resolve } from "node:path";
import { CellhostError } from "../core/errors.ts";
import type { Access, SandboxOptions } from "../core/options.ts";
import { packageFile } from "../files/package-files.ts";
import { entryAt, follow, isWithin, outermost } from "../files/paths.ts";
import { covers, parseDomain } from "./domains.ts";
import { grantsFor, widen } from "./grants.ts";
import type { Sandbox } from "./sandbox.ts";
import { systemPaths } from "./system.ts";

export const NO_ACCESS: Access = { read: [], write: [], network: [] };

/** The sandbox that access is added to. */
export interface Base {
  options: SandboxOptions;
  workspace: string;
  stateDir: string;
  sandbox: Sandbox;
}

export function isEmpty({ read, write, network }: Access): boolean {
  return network !== true && read.length + write.length + network.length === 0;
}

/** Where a path that a cell wrote leads on the host, now. */
export function realPathOf(path: string, workspace: string): string {
  const full = path.replace(/^~(?=\/|$)/, () => homedir());
  return follow(resolve(workspace, full)).real;
}

export function joinAccess(one: Partial<Pick<SandboxOptions, keyof Access>>, other: Access): Access {
  const all = (a: string[] = [], b: string[]) => [...new Set([...a, ...b])];
  return {
    read: all(one.read, other.read),
    write: all(one.write, other.write),
    network: one.network === true || other.network === true || all(one.network || [], other.network),
  };
}

/** The part of `wanted` that a sandbox with these options does not give. */
export function lacking(wanted: Access, options: SandboxOptions, workspace: string): Access {
  const reals = (paths: string[] = []) => paths.map((path) => realPathOf(path, workspace));
  const writable = [workspace, ...reals(options.write)];
  const readable = [...writable, ...reals([...(options.read ?? []), ...systemPaths(false)])];
  const { network: held = false } = options;
  const isNew = (entry: string) => !(held as string[]).some((each) => covers(parseDomain(each), parseDomain(entry)));
  const asked = wanted.network;
  return {
    read: wanted.read.filter((path) => !isWithin(path, readable)),
    write: wanted.write.filter((path) => !isWithin(path, writable)),
    network: held === true ? [] : asked === true || !held ? asked : asked.filter(isNew),
  };
}

/** Throws for what no yes can grant. It does not tell whether a path exists. */
export function refuseUnsafe({ read, write, network }: Access, base: Base): void {
  const { workspace, sandbox, stateDir } = base;
  if (network !== true && network.length > 0 && sandbox.backend === "landlock") {
    throw refusal(
      "This machine's sandbox, Landlock, cannot limit the network to domains. Ask for all of it, by setting network to true.",
    );
  }
  const [home, temp] = [follow(homedir()).real, follow(tmpdir()).real];
  for (const path of [...read, ...write]) {
    if (isWithin(home, [path])) throw refusal(`${path} holds the user's whole home folder. Name a narrower one.`);
    if (isWithin(follow(stateDir).real, [path]) || isWithin(path, [follow(stateDir).real]))
      throw refusal(`${path} overlaps the state folder, which holds records, approvals and other sessions.`);
    if (isWithin(path, ["/proc", "/sys", "/dev"])) throw refusal(`${path} is the kernel's, and not a file.`);
    if (isWithin(temp, [path]) || /^cellhost-(guest|\d+-\d+)-\w{6}(\/|$)/.test(relative(temp, path)))
      throw refusal(`${path} holds the private files of sessions. Name a narrower folder.`);
  }
  const programs = write.length > 0 ? hostPrograms(sandbox) : [];
  for (const path of write) {
    const run = programs.find((each) => isWithin(each, [path]) || isWithin(path, [each]));
    if (run) throw refusal(`Writing to ${path} could change programs in ${run}, which run outside the sandbox.`);
  }
  widen(grantsFor({ options: base.options, workspace, stateDir }), { read, write });
}

/** Throws unless each path is still there, and still itself. A link that was put in its way gains nothing. */
export function refuseMoved({ read, write }: Pick<Access, "read" | "write">): void {
  for (const path of [...read, ...write]) {
    if (follow(path).real !== path) throw refusal(`${path} has been replaced by a link.`);
    if (!entryAt(path)) throw refusal(`${path} does not exist.`);
  }
}

/** What the host and its other sessions trust, because the runtime's sandbox cannot write it. */
function hostPrograms(sandbox: Sandbox): string[] {
  const onPath = (process.env.PATH ?? "").split(delimiter).filter((folder) => isAbsolute(folder));
  const libraries = [sandbox.python(), process.execPath].flatMap((path) => [
    path,
    join(follow(path).real, "../../lib"),
  ]);
  const all = [...systemPaths(true), "/etc", ...onPath, ...libraries, packageFile("dist"), packageFile("guests")];
  return outermost(all.map((path) => follow(path).real)).filter((path) => !isWithin(path, sandbox.writable));
}

function refusal(message: string): CellhostError {
  return new CellhostError("unsafe_workspace", message);
}
