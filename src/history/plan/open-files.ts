import { execFile } from "node:child_process";
import { constants, readlinkSync, statSync } from "node:fs";
import { hasProc } from "../../process/listing.ts";
import { type InterpreterId, isInterpreter, listProc, readProc, rowOf } from "../../process/proc.ts";
import type { Entry } from "../entry.ts";
import { pace } from "../pace.ts";

const LSOF = { env: { PATH: "/usr/sbin:/usr/bin:/bin" }, timeout: 30_000, maxBuffer: 2 ** 28 };

/** A process that has a file open. */
export interface Holder {
  pid: number;
  name: string;
  writes: boolean;
  /** The name under which it opened the file, which may have been deleted since. Unknown for some processes. */
  path?: string;
  /** It is the session's own interpreter. */
  isOwn: boolean;
}

type Opened = Omit<Holder, "isOwn"> & { inode: number };

export type HoldersOf = (entry: Entry | undefined) => Holder[];

/** Finds out who has each of the workspace's files open. */
export async function findHolders(workspace: string, own: InterpreterId | undefined): Promise<HoldersOf> {
  const byInode = new Map<number, Holder[]>();
  for (const { inode, ...opened } of hasProc() ? await fromProc(workspace) : await fromLsof(workspace)) {
    byInode.set(inode, [...(byInode.get(inode) ?? []), { ...opened, isOwn: isInterpreter(opened.pid, own) }]);
  }
  return (entry) => (entry?.kind === "file" && byInode.get(entry.inode)) || [];
}

async function fromProc(workspace: string): Promise<Opened[]> {
  const found: Opened[] = [];
  const add = (pid: number, inode: number, writes: boolean, path?: string) =>
    found.push({ pid, inode, writes, path, name: readProc(`${pid}/comm`).trim() });
  for (const pid of listProc("").map(Number).filter(Boolean)) {
    for (const fd of listProc(`${pid}/fd`)) {
      try {
        const target = readlinkSync(`/proc/${pid}/fd/${fd}`);
        if (!target.startsWith(`${workspace}/`)) continue;
        const flags = Number.parseInt(rowOf(readProc(`${pid}/fdinfo/${fd}`), "flags"), 8);
        const writes = (flags & (constants.O_WRONLY | constants.O_RDWR)) !== 0;
        const stats = statSync(`/proc/${pid}/fd/${fd}`);
        // History itself reads without blocking, in this process and in other hosts.
        if (stats.isFile() && (writes || !(flags & constants.O_NONBLOCK)))
          add(pid, stats.ino, writes, pathIn(workspace, target));
      } catch {
        // It has been closed.
      }
    }
    await pace();
  }
  // Another user's process, or one in a container that has the folder under another path, shows only by its locks.
  const { dev } = statSync(workspace, { bigint: true });
  const device = [(dev >> 8n) & 0xfffn, (dev & 0xffn) | ((dev >> 12n) & 0xfff00n)].map((part) =>
    part.toString(16).padStart(2, "0"),
  );
  for (const [, pid, inode] of readProc("locks").matchAll(new RegExp(`(-?\\d+) ${device.join(":")}:(\\d+) `, "g"))) {
    if (!found.some((each) => each.inode === Number(inode))) add(Number(pid), Number(inode), false);
  }
  return found;
}

function pathIn(workspace: string, target: string): string {
  return target.slice(workspace.length + 1).replace(/ \(deleted\)$/, "");
}

/** Each line of its output is one field: a process's id and name, and then the access, inode and path of each file. */
async function fromLsof(workspace: string): Promise<Opened[]> {
  const output = await new Promise<string>((resolve) => {
    execFile("lsof", ["-nPw", "-Fpcfain"], LSOF, (_, lines) => resolve(lines));
  });
  const found: Opened[] = [];
  const fields: Record<string, string> = {};
  for (const line of output.split("\n")) {
    fields[line.charAt(0)] = line.slice(1);
    const [pid, writes] = [Number(fields.p), /[wu]/.test(fields.a ?? "")];
    if (!line.startsWith(`n${workspace}/`) || !/^\d/.test(fields.f ?? "") || (pid === process.pid && !writes)) continue;
    found.push({ pid, name: fields.c ?? "", writes, inode: Number(fields.i), path: pathIn(workspace, line.slice(1)) });
  }
  return found;
}
