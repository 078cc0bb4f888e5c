import { mkdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { CellhostError } from "../../core/errors.ts";
import { type Checkpoint, CheckpointStore } from "../../states/store.ts";
import type { ObjectStore } from "../wire/object-store.ts";

const FILE = /^(parts\/[0-9a-f]{64}|checkpoints\/\d+\.json)$/;
const MAX_SKIPPED = 50;

/** A checkpoint in an object store. Its files are those of a `CheckpointStore`, with their versions and checksums. */
export interface Snapshot {
  step: number;
  savedAt: number;
  bytes: number;
  skipped: Checkpoint["skipped"];
  /** Object names, by path within the folder. */
  files: Record<string, string>;
}

export interface Upload {
  folder: string;
  checkpoint: Checkpoint;
  prefix: string;
  /** Its parts are not sent again. */
  earlier?: Snapshot;
}

export async function upload(objects: ObjectStore, { folder, checkpoint, prefix, earlier }: Upload): Promise<Snapshot> {
  const { step, savedAt, skipped, parts } = checkpoint;
  const snapshot: Snapshot = { step, savedAt, bytes: 0, skipped: skipped.slice(0, MAX_SKIPPED), files: {} };
  for (const file of [...new Set(parts.map((digest) => `parts/${digest}`)), `checkpoints/${step}.json`]) {
    const path = join(folder, file);
    const known = file.startsWith("parts/") ? earlier?.files[file] : undefined;
    snapshot.bytes += (await stat(path)).size;
    snapshot.files[file] = known ?? (await objects.putFile(prefix, path));
  }
  return snapshot;
}

/** The checkpoint that a kernel's `exportCheckpoint` wrote. Undefined if there were no variables. */
export function exportedTo(folder: string): Checkpoint | undefined {
  const [first] = new CheckpointStore(folder).list();
  if (first && !first.checkpoint) throw new CellhostError("checkpoint_failed", `${folder} holds a damaged checkpoint.`);
  return first?.checkpoint;
}

/** Hands an exported checkpoint to the other side of a link. The caller removes it afterwards. */
export async function uploadExport(transfers: ObjectStore, folder: string): Promise<Snapshot | "empty"> {
  const checkpoint = exportedTo(folder);
  return checkpoint ? upload(transfers, { folder, checkpoint, prefix: "export" }) : "empty";
}

/** A missing object makes a damaged checkpoint, which the restore reports. */
export async function download(objects: ObjectStore, { files }: Snapshot, folder: string): Promise<void> {
  for (const [file, name] of Object.entries(files)) {
    if (!FILE.test(file)) throw new CellhostError("checkpoint_failed", `A checkpoint cannot hold the file ${file}.`);
    await mkdir(dirname(join(folder, file)), { recursive: true, mode: 0o700 });
    await objects.getFile(name, join(folder, file));
  }
}

export function objectsOf(...snapshots: (Snapshot | undefined)[]): string[] {
  return [...new Set(snapshots.flatMap((snapshot) => Object.values(snapshot?.files ?? {})))];
}
