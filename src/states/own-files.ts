// The files of a session's HOME and /tmp, which go with its checkpoint because its variables may name them.
import { basename, dirname } from "node:path";
import { listWithin, oneLine } from "../core/text.ts";
import type { Guest } from "../guest/guest.ts";
import { isDigest } from "./parts.ts";
import type { Checkpoint, CheckpointStore, OwnFiles } from "./store.ts";

/** The name of the folder that holds a guest's HOME. */
function homeOf(guest: Guest): string {
  return basename(dirname(guest.hello.spool));
}

/** Puts them in the store, unless they are as `known` has them. A sandbox that has gone leaves those as they are. */
export async function packOwnFiles(
  guest: Guest,
  store: CheckpointStore,
  known?: OwnFiles,
): Promise<OwnFiles | undefined> {
  const packed = await guest.supervisor.pack(known?.part);
  if (!packed) return known;
  const part = isDigest(packed.digest) ? packed.digest : undefined;
  if (part && part !== known?.part) await store.absorb([part], guest.hello.spool);
  return { home: homeOf(guest), ...(part && { part }), left: packed.left };
}

export function withOwnFiles(checkpoint: Checkpoint, files: OwnFiles | undefined): Checkpoint {
  const parts = checkpoint.parts.filter((digest) => digest !== checkpoint.files?.part);
  return { ...checkpoint, parts: files?.part ? [...parts, files.part] : parts, files };
}

/** For a sandbox in which nothing has run, once the parts are in its spool. Gives the notices. */
export async function unpackOwnFiles(guest: Guest, { files }: Checkpoint): Promise<string[]> {
  if (!files?.part && !files?.left.length) return [];
  const outcome = await guest.supervisor.command(`unpack ${files.part ?? "none"}`);
  if (outcome === "used") return [];
  const left = listWithin(
    files.left.map((path) => oneLine(path, 200)),
    1000,
  );
  return [
    outcome !== "yes" && "Some files of HOME and /tmp could not be made again.",
    left && `These temporary files were not kept, as a checkpoint holds no caches and at most 64 MB: ${left}.`,
    files.part &&
      files.home !== homeOf(guest) &&
      "The files of HOME and TMPDIR are in a new folder, so make paths to them again from those variables.",
  ].filter((notice) => typeof notice === "string" && notice !== "") as string[];
}
