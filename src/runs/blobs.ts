import { createHash } from "node:crypto";
import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { CellhostError, codeOf } from "../core/errors.ts";
import type { RunEntry } from "../core/events.ts";
import type { Json } from "../core/json.ts";
import { type Encoded, encode, isLarge, writeEncoded } from "../files/large-value.ts";
import { isRunId } from "./layout.ts";

/** A large value that is stored beside the record. The line keeps the start of its JSON, as a string, at `path`. */
export interface BlobRef {
  path: Path;
  id: string;
  bytes: number;
  /** The file is a string in UTF-8, and not JSON. */
  text?: true;
}

type Path = (string | number)[];

const MAX_INLINE_CHARS = 32 * 1024;
const MIN_SHARED_BYTES = 2 ** 20;
const PREVIEW_CHARS = 200;

/** Moves an entry's large values to `folder`. One that cannot be written there stays in the entry. */
export function storeBlobs<T extends RunEntry>(entry: T, folder: string): T & { blobs?: BlobRef[] } {
  let stored: T & { blobs?: BlobRef[] } = entry;
  for (const path of pathsOf(entry)) {
    const value = valueAt(entry, path) as Json | undefined;
    const encoded = value === undefined ? undefined : encodeIfLong(value);
    const blob = encoded && writeBlob(folder, encoded, entry.type === "variable.set");
    if (!blob) continue;
    const { preview, ...ref } = blob;
    stored = { ...withValue(stored, path, `${preview}…`), blobs: [...(stored.blobs ?? []), { path, ...ref }] };
  }
  return stored;
}

/** Puts the large values back. */
export function loadBlobs<T extends RunEntry>(stored: T & { blobs?: BlobRef[] }, folder: string): T {
  if (!stored.blobs) return stored;
  const { blobs, ...entry } = stored;
  return blobs.reduce((whole, ref) => withValue(whole, ref.path, readBlob(folder, ref)), entry as unknown as T);
}

function encodeIfLong(value: Json): Encoded | undefined {
  if (isLarge(value)) return encode(value);
  const json = JSON.stringify(value);
  if (json.length <= MAX_INLINE_CHARS) return undefined;
  const bytes = Buffer.from(json);
  return { pieces: () => [bytes] };
}

function readBlob(folder: string, { id, text }: BlobRef): Json {
  try {
    const bytes = /^[0-9a-f]{64}$/.test(id) ? readFileSync(join(folder, id)) : undefined;
    if (bytes && digestOf(bytes) === id) return text ? bytes.toString() : JSON.parse(bytes.toString());
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
  throw new CellhostError("not_found", `The record's value ${JSON.stringify(id)} is missing or damaged in ${folder}.`);
}

/** With `shared`, a large value that another run has too, such as a context, takes no further room. */
function writeBlob(
  folder: string,
  encoded: Encoded,
  shared: boolean,
): (Omit<BlobRef, "path"> & { preview: string }) | undefined {
  const hash = createHash("sha256");
  let [bytes, start] = [0, ""];
  for (const piece of encoded.pieces()) {
    start ||= Buffer.from(piece.subarray(0, 4 * PREVIEW_CHARS)).toString();
    bytes += piece.length;
    hash.update(piece);
  }
  const path = join(folder, hash.digest("hex"));
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    if (!existsSync(path) && !(shared && bytes > MIN_SHARED_BYTES && linkTwin(path, bytes))) {
      rmSync(`${path}.part`, { force: true });
      writeEncoded(`${path}.part`, encoded);
      renameSync(`${path}.part`, path);
    }
  } catch {
    return undefined;
  }
  const preview = (encoded.text ? JSON.stringify(start) : start).slice(0, PREVIEW_CHARS);
  return { id: basename(path), bytes, ...(encoded.text && { text: true }), preview };
}

/** Gives another run's copy a further name, so that either run can be removed. */
function linkTwin(path: string, bytes: number): boolean {
  const runs = join(path, "../../..");
  const folders = readdirSync(runs).filter(isRunId);
  const twins = folders.map((run) => join(runs, run, "blobs", basename(path)));
  try {
    const twin = twins.findLast((each) => statSync(each, { throwIfNoEntry: false })?.size === bytes);
    if (twin) linkSync(twin, path);
    return twin !== undefined;
  } catch {
    return false; // It has just been pruned, or the file system has no links.
  }
}

function digestOf(bytes: Buffer): string {
  return createHash("sha256").update(bytes).digest("hex");
}

function pathsOf(entry: RunEntry): Path[] {
  switch (entry.type) {
    case "cell.started":
      return [["code"]];
    case "cell.finished":
      return [
        ["cell", "result"],
        ["cell", "final"],
        ["cell", "tagged", "result"],
        ["cell", "tagged", "final"],
        ...entry.cell.displays.map((_, index) => ["cell", "displays", index, "data"]),
      ];
    case "variable.set":
      return [["value"]];
    case "command.started":
      return [["input"]];
    case "call.started":
      return [["args"]];
    case "call.finished":
      return [["outcome", "value"]];
    case "gate.opened":
      return [["gate", "args"]];
    case "run.finished":
      return [["answer"]];
    default:
      return [];
  }
}

function valueAt(root: unknown, path: Path): unknown {
  return path.reduce((parent, key) => (parent as Record<string, unknown> | undefined)?.[key], root);
}

/** A copy of `root` that differs at `path`. */
function withValue<T>(root: T, [key, ...rest]: Path, value: Json): T {
  if (key === undefined) return value as T;
  const child = withValue(valueAt(root, [key]), rest, value);
  return (Array.isArray(root) ? root.with(Number(key), child) : { ...root, [key]: child }) as T;
}
