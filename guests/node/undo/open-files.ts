// What becomes of open files in an undo, which has put the workspace's files back by now, mostly as new inodes.
import { fstatSync, readdirSync, readlinkSync, statSync } from "node:fs";
import type { PastCell } from "../history.ts";
import { inWorkspace, WORKSPACE } from "../modules.ts";
import { type Descriptor, openDescriptors, reopen, retire } from "../state/descriptors.ts";
import { describeOpenFiles, sentences } from "../state/naming.ts";

export interface OpenFile {
  descriptor: Descriptor;
  place: string;
}

const DELETED = " (deleted)";

export function noteOpenFiles(): OpenFile[] {
  return openDescriptors().map((descriptor) => ({ descriptor, place: placeOf(descriptor) }));
}

/** `wanted` were open in the state that has come back. `passed` are the cells taken back or brought back. Gives notices. */
export function rewindOpenFiles(wanted: OpenFile[], passed: Set<PastCell | undefined>): string[] {
  const isWanted = (descriptor: Descriptor) => wanted.some((file) => file.descriptor === descriptor);
  for (const each of openDescriptors()) if (passed.has(each.openedBy) && !isWanted(each)) retire(each.fd);
  const closed: Descriptor[] = [];
  const moved: Descriptor[] = [];
  for (const { descriptor, place } of wanted) {
    const { fd, readBy, closed: closing } = descriptor;
    // An earlier cell's stream that has come to its end.
    if (closing && !closing.isRetired && !passed.has(closing.by)) continue;
    if (closing || (placeOf(descriptor) !== place && !reopen(descriptor))) {
      retire(fd);
      closed.push(descriptor);
    } else if ([...readBy].some((cell) => passed.has(cell))) moved.push(descriptor);
  }
  return sentences([
    ["These open files are closed, and must be opened again", describeOpenFiles(closed)],
    ["The position in these open files did not go back", describeOpenFiles(moved)],
    ["Native code has an old copy of these files open, and must open them again", deletedButOpen()],
  ]);
}

/** Changes when the file is replaced or removed, or written while the descriptor has a position to write at. */
function placeOf({ fd, path, appending, isReadOnly }: Descriptor): string {
  try {
    const stats = fstatSync(fd);
    const isAtPath = statSync(path, { throwIfNoEntry: false })?.ino === stats.ino;
    const writing = appending || isReadOnly || !stats.isFile() ? [] : [stats.size, stats.mtimeMs];
    return [stats.nlink > 0, isAtPath, ...writing].join();
  } catch {
    return "";
  }
}

/** Such as a database's. Only Linux tells. */
function deletedButOpen(): string[] {
  const attempt = <Value>(read: () => Value) => {
    try {
      return read();
    } catch {
      return undefined;
    }
  };
  const known = new Set(openDescriptors().map(({ fd }) => String(fd)));
  const others = (attempt(() => readdirSync("/proc/self/fd")) ?? []).filter((fd) => !known.has(fd));
  const targets = others.map((fd) => attempt(() => readlinkSync(`/proc/self/fd/${fd}`)) ?? "");
  const gone = targets.filter((target) => target.startsWith(`${WORKSPACE}/`) && target.endsWith(DELETED));
  return [...new Set(gone.map((target) => inWorkspace(target.slice(0, -DELETED.length))))];
}
