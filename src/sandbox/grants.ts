import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { CellhostError } from "../core/errors.ts";
import type { SandboxOptions } from "../core/options.ts";
import {
  entryAt,
  follow,
  isWithin,
  type Link,
  movableLink,
  outermost,
  type Trail,
  upwardsFrom,
} from "../files/paths.ts";
import { type LinkedRepository, linkedRepository } from "./git-link.ts";

/** What a guest may touch, in real paths. */
export interface Grants {
  workspace: string;
  stateDir: string;
  read: string[];
  write: string[];
  /** The links by which the user and the interpreter name those paths. */
  links: Link[];
  /** Where git keeps the workspace's history, if it is a linked worktree or a submodule. */
  repository?: LinkedRepository;
}

export interface SandboxRequest {
  options: SandboxOptions | false;
  workspace: string;
  stateDir: string;
}

/** Turns the user's options into grants, and refuses those that would undo the sandbox. */
export function grantsFor({ options, workspace, stateDir }: SandboxRequest): Grants {
  const root = workspaceTrail(workspace);
  const base = { workspace: root.real, stateDir: follow(stateDir).real, read: [], write: [root.real], links: [] };
  if (options === false) return base;

  const [read, write] = [namedPaths(options, "read", root.real), namedPaths(options, "write", root.real)];
  const meant = write.some((path) => follow(path).real === root.real);
  if (!meant) refuseHome(root.real);
  const grants = withRepository(widen({ ...base, links: root.links }, { read, write }));
  const link = movableLink(follow(stateDir), grants.write);
  if (link) {
    throw unsafe(`The state folder is reached through ${link.path}, which cells can change. Name its real path.`);
  }
  return grants;
}

/** Adds paths to the grants. A link that cells can change never decides what is added. */
export function widen(grants: Grants, more: { read: string[]; write: string[] }): Grants {
  const [read, write] = [more.read.map(follow), more.write.map(follow)];
  const reals = (trails: Trail[]) => trails.map((trail) => trail.real);
  const writable = [...grants.write, ...reals(write)];
  const fixed = (trails: Trail[]) => reals(trails.filter((trail) => !movableLink(trail, writable)));
  const allWrite = outermost([...grants.write, ...fixed(write)]);
  const allRead = outermost([...grants.read, ...fixed(read)]).filter((path) => !isWithin(path, allWrite));
  for (const trail of write) refuseRedirect(trail, writable, allWrite);
  for (const trail of read) refuseRedirect(trail, writable, [...allWrite, ...allRead]);
  for (const path of [...allWrite, ...allRead]) refuseStateFolder(path, grants);
  const links = [...grants.links, ...[...read, ...write].flatMap((trail) => trail.links)];
  return { ...grants, read: allRead, write: allWrite, links };
}

/** The repository of the checkout that the workspace is, or lies in, is as open as the top of that checkout. */
function withRepository(grants: Grants): Grants {
  const top = upwardsFrom(grants.workspace).find((folder) => entryAt(join(folder, ".git")));
  const repository = top && isWithin(top, [...grants.write, ...grants.read]) && linkedRepository(top, grants.write);
  if (!repository) return grants;
  const paths = [repository.common, repository.named];
  const more = isWithin(top, grants.write) ? { read: [], write: paths } : { read: paths, write: [] };
  return { ...widen(grants, more), repository };
}

/** The paths that an option lists, in full. Throws for one that does not exist. */
export function namedPaths(options: SandboxOptions, key: "read" | "write", workspace: string): string[] {
  return (options[key] ?? []).map((path) => existing(path, workspace, key));
}

function workspaceTrail(workspace: string): Trail {
  const trail = follow(workspace);
  const entry = entryAt(trail.real);
  if (entry?.isDirectory()) return trail;
  const fault = entry ? "is a file. Name a folder" : "does not exist. Create it, or name another folder";
  throw new CellhostError("invalid_option", `The workspace ${resolve(workspace)} ${fault}.`);
}

function existing(path: string, workspace: string, key: string): string {
  const full = resolve(
    workspace,
    path.replace(/^~(?=\/|$)/, () => homedir()),
  );
  if (path !== "" && entryAt(follow(full).real)) return full;
  throw new CellhostError("invalid_option", `sandbox.${key} names "${path}", which does not exist. Create it first.`);
}

function refuseHome(workspace: string): void {
  if (workspace === "/") throw unsafe("The workspace is /, so cells could change any file. Name a project's folder.");
  const home = follow(homedir()).real;
  if (!isWithin(home, [workspace])) return;
  throw unsafe(
    `The workspace ${workspace} ${workspace === home ? "is" : "holds"} your home folder, so cells could read your ` +
      "keys and change your shell's start-up files. Name a project's folder with --workspace. If you do mean it, " +
      "list it in sandbox.write too, and keep the state folder outside it.",
  );
}

function refuseRedirect(trail: Trail, writable: string[], granted: string[]): void {
  const link = movableLink(trail, writable);
  if (!link || isWithin(trail.real, granted)) return;
  throw unsafe(
    `${link.path} is a link that cells can change, so it cannot decide what the sandbox opens. ` +
      `It now leads to ${trail.real}: if that is right, name that path itself.`,
  );
}

function refuseStateFolder(path: string, { workspace, stateDir }: Grants): void {
  if (!isWithin(stateDir, [path]) && !isWithin(path, [stateDir])) return;
  const subject = path === workspace ? `The workspace ${path}` : `${path}, which cells can see,`;
  throw unsafe(
    `${subject} overlaps the state folder ${stateDir}, which holds records, approvals and other sessions. ` +
      "Move the state folder with --state-dir or stateDir, or name a narrower folder.",
  );
}

function unsafe(message: string): CellhostError {
  return new CellhostError("unsafe_workspace", message);
}
