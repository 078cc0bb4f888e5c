// The files that cells have open. A descriptor is a mere number in a variable, so one whose file has gone is retired:
// it fails in every call, and is not given to another file.
import fs from "node:fs";
import type { FileHandle } from "node:fs/promises";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { closeSync, openSync } from "../builtins.ts";
import type { PastCell } from "../history.ts";
import { WORKSPACE } from "../modules.ts";
import { owner } from "../running.ts";
import { wrap } from "../wrap.ts";

export interface Descriptor {
  fd: number;
  path: string;
  /** The flags with which it can be opened again, if it is only for appending. */
  appending?: string;
  isReadOnly: boolean;
  handle?: WeakRef<FileHandle>;
  openedBy?: PastCell;
  readBy: Set<PastCell | undefined>;
  closed?: { by?: PastCell; isRetired?: true };
}

const TAKING_A_DESCRIPTOR =
  "appendFile close fchmod fchown fdatasync fstat fsync ftruncate futimes read readFile readv write writeFile writev";
/** No process has this one, so Node fails in its usual way. */
const BAD_DESCRIPTOR = 2 ** 31 - 1;

const open = new Map<number, Descriptor>();
/** By number, whether the guest holds it. Until it does, the number is in use by Node itself. */
const retired = new Map<number, boolean>();

export function openDescriptors(): Descriptor[] {
  for (const [fd, { handle }] of open) if (handle && handle.deref()?.fd !== fd) forget(fd);
  return [...open.values()];
}

export function retiredNumbers(): number[] {
  return [...retired.keys()];
}

/** Closes the descriptor of that number, if a cell has one. */
export function retire(fd: number): void {
  const descriptor = open.get(fd);
  if (descriptor) {
    open.delete(fd);
    descriptor.closed = { isRetired: true };
    // A handle waits for its reads, and one from a pipe may never end.
    if (descriptor.handle) void descriptor.handle.deref()?.close().catch(String);
    else closeSync(fd);
  }
  retired.set(fd, retired.get(fd) ?? false);
  holdRetired();
}

/** Points an appending descriptor at the file that now has its path, and says whether that worked. */
export function reopen({ fd, path, appending }: Descriptor): boolean {
  if (!appending || !fs.statSync(path, { throwIfNoEntry: false })?.isFile()) return false;
  try {
    closeSync(openSync(path, appending));
  } catch {
    return false;
  }
  closeSync(fd);
  if (openAs(fd, path, appending)) return true;
  open.delete(fd);
  return false;
}

export function installDescriptors(): void {
  wrap(fs, "openSync", (call, args) => {
    holdRetired();
    return add(call() as number, args).fd;
  });
  wrap(fs, "open", (call, args) => {
    holdRetired();
    const done = args.at(-1);
    if (typeof done !== "function") return call();
    args[args.length - 1] = (error: unknown, fd: number) => {
      if (!error) add(fd, args);
      done(error, fd);
    };
    return call();
  });
  wrap(fs.promises, "open", async (call, args) => {
    holdRetired();
    const handle = (await call()) as FileHandle;
    add(handle.fd, args).handle = new WeakRef(handle);
    return handle;
  });
  for (const name of TAKING_A_DESCRIPTOR.split(" ").flatMap((each) => [each, `${each}Sync`])) {
    wrap(fs, name, (call, args) => {
      const fd = args[0] as number;
      if (retired.has(fd)) args[0] = BAD_DESCRIPTOR;
      else if (name.startsWith("close")) forget(fd);
      else if (name.startsWith("read")) open.get(fd)?.readBy.add(owner());
      return call();
    });
  }
}

function add(fd: number, [file, flags]: unknown[]): Descriptor {
  const path = resolve(file instanceof URL ? fileURLToPath(file) : String(file));
  const appending = typeof flags === "string" && /^as?$/.test(flags) ? flags : undefined;
  const isReadOnly =
    typeof flags === "number"
      ? flags % 4 === fs.constants.O_RDONLY
      : !/[wa+]/.test(typeof flags === "string" ? flags : "r");
  const descriptor = { fd, path, appending, isReadOnly, openedBy: owner(), readBy: new Set<PastCell>() };
  forget(fd);
  retired.delete(fd);
  open.set(fd, descriptor);
  return descriptor;
}

function forget(fd: number): void {
  const descriptor = open.get(fd);
  if (descriptor) descriptor.closed = { by: owner() };
  open.delete(fd);
}

/** A folder that is open for reading can be neither read nor written, even by a child process that is given it. */
function holdRetired(): void {
  for (const [fd, isHeld] of retired) if (!isHeld) retired.set(fd, openAs(fd, WORKSPACE, "r"));
}

/** Node has no `dup2`, but the system gives out the lowest number that is free. */
function openAs(wanted: number, path: string, flags: string): boolean {
  const others: number[] = [];
  try {
    for (let fd = openSync(path, flags); fd !== wanted; fd = openSync(path, flags)) {
      others.push(fd);
      if (fd > wanted) return false;
    }
    return true;
  } catch {
    return false; // The caller has a way on without it.
  } finally {
    for (const fd of others) closeSync(fd);
  }
}
