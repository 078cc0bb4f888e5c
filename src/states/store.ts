import { createHash } from "node:crypto";
import { existsSync, readdirSync, statSync } from "node:fs";
import { copyFile, link, mkdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { isObject, type Json } from "../core/json.ts";
import { readJsonFile, writeJsonFile } from "../files/json-file.ts";
import { copyPart, forEachPart, isDigest } from "./parts.ts";

const VERSION = 1;
/** The newest, and one to fall back on. */
const KEPT = 2;
const SET_ASIDE_KEPT = 3;

/** A session's state after `step`. Only a guest understands `root` and the parts. */
export interface Checkpoint {
  step: number;
  root: Json;
  parts: string[];
  skipped: { name: string; reason: string }[];
  savedAt: number;
  files?: OwnFiles;
}

/** What a named session had in its HOME and /tmp. */
export interface OwnFiles {
  /** The name of the folder that held its HOME, which its next sandbox takes again. */
  home: string;
  /** The archive, which is among the checkpoint's parts. */
  part?: string;
  /** The paths that it lacks. */
  left: string[];
}

/** `checkpoint` is absent if the file is damaged. */
export interface Stored {
  step: number;
  checkpoint?: Checkpoint;
}

type Subfolder = "checkpoints" | "set-aside" | "earlier";

/** A folder of checkpoints: `checkpoints/STEP.json`, and `parts/DIGEST` shared between them. `earlier/` is for undo. */
export class CheckpointStore {
  readonly folder: string;
  readonly #durable: boolean;

  constructor(folder: string, durable = false) {
    this.folder = folder;
    this.#durable = durable;
  }

  /** Newest first. */
  list(subfolder: Subfolder = "checkpoints"): Stored[] {
    return this.#steps(subfolder).map((step) => ({
      step,
      checkpoint: readCheckpoint(this.#manifest(subfolder, step)),
    }));
  }

  has(step: number): boolean {
    return existsSync(this.#manifest("checkpoints", step));
  }

  hasPart(digest: string): boolean {
    return existsSync(this.#part(digest));
  }

  /** Takes parts from a guest's spool. */
  async absorb(digests: string[], spool: string): Promise<void> {
    await this.#make("parts");
    await forEachPart(digests, async (digest) => {
      await copyPart(join(spool, digest), `${this.#part(digest)}.tmp`, digest, this.#durable);
      await rename(`${this.#part(digest)}.tmp`, this.#part(digest));
      await rm(join(spool, digest), { force: true });
    });
  }

  /** Puts a checkpoint's parts in a guest's spool, and rejects if one is damaged. */
  async stage({ parts }: Checkpoint, spool: string): Promise<void> {
    await forEachPart([...new Set(parts)], (digest) =>
      copyPart(this.#part(digest), join(spool, digest), digest, false),
    );
  }

  /** Atomic: the parts are in place, and the manifest arrives by a rename. */
  async commit(checkpoint: Checkpoint, subfolder: Subfolder = "checkpoints"): Promise<void> {
    const fields = { sha256: sha256(JSON.stringify(checkpoint)), checkpoint };
    writeJsonFile(
      this.#manifest(subfolder, checkpoint.step),
      VERSION,
      fields,
      this.#durable && subfolder !== "earlier",
      true,
    );
  }

  /**
   * Removes older checkpoints, and the parts that neither the rest nor `inUse` need. Of `earlier` it keeps the first
   * few, as far as their further parts fit in `maxBytes`, and says how many.
   */
  async prune(inUse: string[], earlier: Checkpoint[], maxBytes: number): Promise<number> {
    const needed = new Set(inUse);
    for (const [subfolder, kept] of [["checkpoints", KEPT] as const, ["set-aside", SET_ASIDE_KEPT] as const]) {
      for (const step of this.#steps(subfolder).slice(kept)) await this.remove(step, subfolder);
      for (const { checkpoint } of this.list(subfolder))
        for (const digest of checkpoint?.parts ?? []) needed.add(digest);
    }
    const stored = new Set(this.#steps("earlier"));
    let [count, bytes] = [0, 0];
    for (const checkpoint of earlier) {
      const further = [...new Set(checkpoint.parts)].filter((digest) => !needed.has(digest));
      for (const digest of further) bytes += statSync(this.#part(digest), { throwIfNoEntry: false })?.size ?? Infinity;
      if (bytes > maxBytes) break;
      for (const digest of further) needed.add(digest);
      if (this.#durable && !stored.delete(checkpoint.step)) await this.commit(checkpoint, "earlier");
      count++;
    }
    for (const step of stored) await this.remove(step, "earlier");
    for (const name of this.#names("parts")) if (!needed.has(name)) await rm(this.#part(name), { force: true });
    return count;
  }

  remove(step: number, subfolder: Subfolder = "checkpoints"): Promise<void> {
    return rm(this.#manifest(subfolder, step), { force: true });
  }

  async clear(): Promise<void> {
    for (const name of ["checkpoints", "set-aside", "earlier", "parts"]) {
      await rm(join(this.folder, name), { recursive: true, force: true });
    }
  }

  /** Parts never change, so the copies may be links. */
  async copyTo(other: CheckpointStore, checkpoint: Checkpoint): Promise<void> {
    await other.#make("parts");
    for (const digest of checkpoint.parts) {
      const [from, to] = [this.#part(digest), other.#part(digest)];
      if (!existsSync(to)) await link(from, to).catch(() => copyFile(from, to));
    }
    await other.commit(checkpoint);
  }

  #steps(subfolder: Subfolder): number[] {
    const manifests = this.#names(subfolder).filter((name) => /^\d+\.json$/.test(name));
    return manifests.map((name) => Number.parseInt(name, 10)).sort((a, b) => b - a);
  }

  #names(folder: string): string[] {
    return existsSync(join(this.folder, folder)) ? readdirSync(join(this.folder, folder)) : [];
  }

  #make(folder: string): Promise<unknown> {
    return mkdir(join(this.folder, folder), { recursive: true, mode: 0o700 });
  }

  #manifest(subfolder: Subfolder, step: number): string {
    return join(this.folder, subfolder, `${step}.json`);
  }

  #part(digest: string): string {
    return join(this.folder, "parts", digest);
  }
}

function readCheckpoint(path: string): Checkpoint | undefined {
  const stored = readJsonFile(path, VERSION);
  if (!stored || !isObject(stored.checkpoint) || sha256(JSON.stringify(stored.checkpoint)) !== stored.sha256)
    return undefined;
  const checkpoint = stored.checkpoint as unknown as Checkpoint;
  return Array.isArray(checkpoint.parts) && checkpoint.parts.every(isDigest) ? checkpoint : undefined;
}

function sha256(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}
