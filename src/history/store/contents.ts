import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { promisify } from "node:util";
import type { OpenFile } from "../folder.ts";

/** A file up to this size is handled in one piece. A larger one is cloned, where the file system can. */
export const PIECE_BYTES = 1 << 20;

/** The digest of the file's first `size` bytes. */
export async function hashStart(fd: number, size: number, signal?: AbortSignal): Promise<string> {
  if (size <= PIECE_BYTES) return hashOf(readAt(fd, 0, size));
  const hash = createHash("sha256");
  const piece = Buffer.allocUnsafe(PIECE_BYTES);
  for (let at = 0; at < size; at += PIECE_BYTES) {
    signal?.throwIfAborted();
    const { bytesRead } = await promisify(fs.read)(fd, piece, 0, Math.min(PIECE_BYTES, size - at), at);
    hash.update(piece.subarray(0, bytesRead));
  }
  return hash.digest("hex");
}

export function hashOf(bytes: Buffer | string): string {
  return createHash("sha256").update(bytes).digest("hex");
}

export async function copyContents(source: OpenFile, target: OpenFile): Promise<void> {
  const { size } = source.stats;
  if (size <= PIECE_BYTES) fs.writeFileSync(target.fd, readAt(source.fd, 0, size));
  else await fs.promises.copyFile(source.path, target.path, fs.constants.COPYFILE_FICLONE);
}

/** Gives fewer bytes if the file ends first. */
export function readAt(fd: number, at: number, size: number): Buffer {
  const bytes = Buffer.allocUnsafe(size);
  let [length, read] = [0, 1];
  for (; length < size && read > 0; length += read) read = fs.readSync(fd, bytes, length, size - length, at + length);
  return bytes.subarray(0, length);
}
