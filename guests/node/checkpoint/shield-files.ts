// While a restore runs a module's top level again, Node's calls that would change an existing file succeed and do nothing.
import fs from "node:fs";
import type { FileHandle } from "node:fs/promises";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { Buffer, nextTurn } from "../builtins.ts";
import { WORKSPACE } from "../modules.ts";
import { openDescriptors } from "../state/descriptors.ts";
import { wrap } from "../wrap.ts";

/** By the positions of the arguments that they change. */
const CHANGING: [names: string, targets: number[]][] = [
  ["writeFile appendFile truncate rm rmdir unlink mkdir chmod chown lchown utimes lutimes", [0]],
  ["write writev ftruncate fchmod fchown futimes", [0]],
  ["copyFile cp link symlink", [1]],
  ["rename", [0, 1]],
];
const HANDLE_METHODS = "write writev writeFile appendFile truncate chmod chown utimes";
const { O_APPEND, O_EXCL, O_TRUNC, O_RDWR, O_WRONLY } = fs.constants;
const { lstatSync, rmSync } = fs;

export const shield = { isUp: false };
/** What did not exist is the modules' own to change, since they may read it back. */
const created = new Set<string>();
const shielded = new Set<unknown>();

export function installShield(): void {
  for (const [names, targets] of CHANGING) {
    for (const name of names.split(" ")) {
      const skips = (args: unknown[]) => targets.some((at) => isShielded(args[at]));
      const around = (holder: object, key: string, pretend: (args: unknown[]) => unknown) =>
        key in holder && whileUp(holder, key, (call, args) => (skips(args) ? pretend(args) : call()));
      around(fs, `${name}Sync`, ([, ...args]) => written(name, args));
      around(fs.promises, name, () => nextTurn());
      // A real request, so that the restore waits for it.
      around(fs, name, ([, ...args]) =>
        fs.access(".", () => (args.at(-1) as (...results: unknown[]) => void)(null, written(name, args), args[0])),
      );
    }
  }
  whileUp(fs, "openSync", (call, args) => {
    const isSpared = spare(args);
    return mark(call(), isSpared);
  });
  whileUp(fs, "open", (call, args) => {
    const [isSpared, done] = [spare(args), args.at(-1)];
    if (typeof done === "function")
      args[args.length - 1] = (error: unknown, fd: number) => done(error, mark(fd, isSpared));
    return call();
  });
  whileUp(fs.promises, "open", (call, args) => (spare(args) ? (call() as Promise<FileHandle>).then(mute) : call()));
}

/** The files that the modules made in the workspace had been removed or renamed since their first run. */
export function removeCreated(): void {
  const open = openDescriptors().map(({ path }) => path);
  for (const path of created) {
    if (path.startsWith(`${WORKSPACE}/`) && !open.some((each) => isWithin(each, path)))
      rmSync(path, { recursive: true, force: true });
  }
}

export function whileUp(holder: object, name: string, around: Parameters<typeof wrap>[2]): void {
  wrap(holder, name, around, () => shield.isUp);
}

function isShielded(target: unknown): boolean {
  if (typeof target !== "string" && !(target instanceof URL) && !Buffer.isBuffer(target)) return shielded.has(target);
  const path = resolve(target instanceof URL ? fileURLToPath(target) : String(target));
  if ([...created].some((each) => isWithin(path, each))) return false;
  if (exists(path)) return true;
  created.add(path);
  return false;
}

/** Has an existing file opened at its end, where the first run had got to, and not emptied. Says whether it is one. */
function spare(args: unknown[]): boolean {
  const [path, flags] = args;
  const writes =
    typeof flags === "number" ? flags & (O_WRONLY | O_RDWR) : typeof flags === "string" && /[wa+]/.test(flags);
  if (!writes || !isShielded(path)) return false;
  if (typeof flags === "string") args[1] = flags.replace("w", "a").replace("x", "");
  else if (Number(flags) & (O_TRUNC | O_EXCL)) args[1] = (Number(flags) & ~(O_TRUNC | O_EXCL)) | O_APPEND;
  return true;
}

function mark(fd: unknown, isSpared: boolean): unknown {
  if (isSpared) shielded.add(fd);
  else shielded.delete(fd);
  return fd;
}

function mute(handle: FileHandle): FileHandle {
  shielded.add(handle);
  for (const name of HANDLE_METHODS.split(" ")) {
    whileUp(handle, name, (_, args) => nextTurn({ bytesWritten: written(name, args), buffer: args[0] }));
  }
  return handle;
}

/** A caller goes on writing until it has been told that all is written. */
function written(name: string, [data, offset, length]: unknown[]): number | undefined {
  if (name === "writev") return (data as Uint8Array[]).reduce((sum, each) => sum + each.byteLength, 0);
  if (name !== "write") return undefined;
  if (typeof data === "string") return Buffer.byteLength(data);
  return typeof length === "number" ? length : (data as Uint8Array).byteLength - (Number(offset) || 0);
}

function exists(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
  } catch {
    return true; // What cannot be looked at must never be taken for new, and removed.
  }
}

function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(`${folder}/`);
}
