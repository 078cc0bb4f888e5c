import type { Stats } from "node:fs";
import type { FileChange } from "../core/cell.ts";

/** What history knows of one path. Sockets, pipes and devices are never among them. */
export type Entry = FileEntry | FolderEntry | OpaqueEntry | { kind: "link"; target: string };

export interface FileEntry {
  kind: "file";
  mode: number;
  size: number;
  inode: number;
  mtimeMs: number;
  ctimeMs: number;
  /** The SHA-256 of the contents. It is filled in once the store has a copy. */
  digest?: string;
  /** When it was made, if it has one name and the file system says. Only in the entry of a file that took a path over. */
  bornMs?: number;
}

/** `inode` and `bornMs` tell a folder that was renamed from a new one. */
export interface FolderEntry {
  kind: "folder";
  mode: number;
  inode?: number;
  bornMs?: number;
}

/** A folder that history leaves out, such as `node_modules`. It can be renamed back, and otherwise only named. */
export interface OpaqueEntry {
  kind: "opaque";
  inode: number;
  bornMs: number;
  mtimeMs: number;
}

/**
 * Who made a change, if not the cell's own code: one of its tools; the cell or another session; someone while the cell
 * waited at a gate; or someone else for certain.
 */
export type Author = "tool" | "shared" | "waiting" | "other";

/** One path, before and after. An absent side means that nothing was there. */
export interface Change {
  path: string;
  before?: Entry;
  after?: Entry;
  by?: Author;
  /** The file is older than the cell, so it was moved to this path. */
  moved?: true;
  /** A git object that was not removed, and is kept in case git prunes it. */
  ifPruned?: true;
  /** The number of the cell's call during which it happened, or else of the last call before it. */
  call?: number;
}

export function fileEntry({ mode, size, ino, mtimeMs, ctimeMs }: Stats): FileEntry {
  // A restored file belongs to the host's user, so it must not get a set-user-id bit back.
  return { kind: "file", mode: mode & 0o777, size, inode: ino, mtimeMs, ctimeMs };
}

/** Whether the file on disk is still the one that the entry describes. No process can set a ctime. */
export function isCurrent(entry: FileEntry, { ino, size, mtimeMs, ctimeMs }: Stats): boolean {
  return entry.ctimeMs === ctimeMs && entry.mtimeMs === mtimeMs && entry.size === size && entry.inode === ino;
}

/** Stays the same when a file is renamed, and changes when it is written to. */
export function identityOf({ inode, size, mtimeMs }: FileEntry): string {
  return `${inode} ${size} ${mtimeMs}`;
}

/** Files are compared by their contents, or if one has no copy, by what the file system says of them. */
export function isSame(a: Entry | undefined, b: Entry | undefined): boolean {
  if (a?.kind === "link" && b?.kind === "link") return a.target === b.target;
  if (a?.kind === "folder" && b?.kind === "folder") return a.mode === b.mode;
  if (a?.kind === "opaque" && b?.kind === "opaque") return a.mtimeMs === b.mtimeMs;
  if (a?.kind !== "file" || b?.kind !== "file") return a === b;
  if (a.mode !== b.mode || a.size !== b.size) return false;
  return a.digest && b.digest ? a.digest === b.digest : identityOf(a) === identityOf(b);
}

export function differs({ before, after }: Change): boolean {
  return !isSame(before, after);
}

export function isFolder(entry: Entry | undefined): entry is FolderEntry | OpaqueEntry {
  return entry?.kind === "folder" || entry?.kind === "opaque";
}

export function digestOf(entry: Entry | undefined): string | undefined {
  return entry?.kind === "file" ? entry.digest : undefined;
}

/** A file can get its copy after an entry of it was made: a large one only when it is deleted. This fills those in. */
export function shareDigests(changes: Change[]): void {
  const files = changes.flatMap(({ before, after }) => [before, after].filter((entry) => entry?.kind === "file"));
  const digests = new Map(files.flatMap((file) => (file.digest ? [[identityOf(file), file.digest] as const] : [])));
  for (const file of files) file.digest ??= digests.get(identityOf(file));
}

/** One change for each path, from its first state in the list to its last. */
export function net(changes: Change[]): Change[] {
  const byPath = new Map<string, Change>();
  for (const { path, before, after } of changes) {
    byPath.set(path, { path, before: byPath.has(path) ? byPath.get(path)?.before : before, after });
  }
  return [...byPath.values()];
}

/** What has changed from one listing to another. */
export function changesBetween(was: ReadonlyMap<string, Entry>, is: ReadonlyMap<string, Entry>): Change[] {
  const paths = new Set([...was.keys(), ...is.keys()]);
  return [...paths].map((path) => ({ path, before: was.get(path), after: is.get(path) })).filter(differs);
}

/** Changes as users see them. A folder is named, with a final slash, only if nothing below it is. A repository is one. */
export function listed(changes: Change[]): FileChange[] {
  const real = net(changes).filter(differs);
  const parents = new Set(real.map(({ path }) => parentOf(path)));
  const files = new Map<string, FileChange["change"]>();
  for (const { path, before, after } of real.sort(byPath)) {
    const [was, is] = [before, after].map((entry) => entry && !isFolder(entry));
    const repository = repositoryOf(path);
    if (repository) files.set(`${repository}/`, files.get(`${repository}/`) ?? "modified");
    else if (was || is) files.set(path, changeOf(was, is));
    else if (!parents.has(path) || path.endsWith(".git")) files.set(`${path}/`, changeOf(before, after));
  }
  return [...files].map(([path, change]) => ({ path, change })).sort(byPath);
}

export function changeOf(before: unknown, after: unknown): FileChange["change"] {
  if (!before) return "created";
  return after ? "modified" : "deleted";
}

/** The `.git` folder, or the bare repository, in which this path lies. */
export function repositoryOf(path: string): string | undefined {
  const at = path.indexOf(".git/");
  return at < 0 ? undefined : path.slice(0, at + 4);
}

/** Puts a folder before all that it holds. */
export function byPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : Number(a.path > b.path);
}

/** Paths are relative to the workspace, which is "". */
export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function childOf(folder: string, name: string): string {
  return folder ? `${folder}/${name}` : name;
}

/** The folders above a path, nearest first, down to "". */
export function foldersAbove(path: string): string[] {
  return path ? [parentOf(path), ...foldersAbove(parentOf(path))] : [];
}

/** Whether the path is this folder or lies below it. */
export function isUnder(path: string, folder: string): boolean {
  return folder === "" || path === folder || (path.startsWith(folder) && path[folder.length] === "/");
}

/** A stored list can be damaged and still be JSON. */
export function areChanges(list: unknown): list is Change[] {
  return Array.isArray(list) && list.every((change) => typeof change?.path === "string");
}

/**
 * What stays the same when something is renamed. Where a folder cannot be, as on overlayfs, `mv` copies it, and a
 * left-out one then keeps only its name and time.
 */
export function keysOf(path: string, entry: Entry | undefined): string[] {
  if (entry?.kind === "file") return [identityOf(entry)];
  if (!isFolder(entry) || entry.inode === undefined) return [];
  return entry.kind === "opaque" && entry.mtimeMs
    ? [`${entry.inode}`, `${nameOf(path)}/${entry.mtimeMs}`]
    : [`${entry.inode}`];
}
