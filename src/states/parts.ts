import { createHash } from "node:crypto";
import { constants } from "node:fs";
import { open, rm } from "node:fs/promises";

const CHUNK_BYTES = 2 ** 20;
/** More than Node's four threads for files, so that these have work while the main thread hashes. */
const LANES = 6;

/** Fresh memory costs as much to touch as to copy into, so each chunk serves many parts. */
const spareChunks: Buffer[] = [];

export function isDigest(value: unknown): value is string {
  return typeof value === "string" && /^[0-9a-f]{64}$/.test(value);
}

export class DamagedPart extends Error {}

/** A few at a time, so that hashing and waiting for the disk overlap. None is still under way when this rejects. */
export async function forEachPart(digests: string[], work: (digest: string) => Promise<void>): Promise<void> {
  const waiting = digests.values();
  const lane = async () => {
    for (const digest of waiting) await work(digest);
  };
  for (const result of await Promise.allSettled(Array.from({ length: LANES }, lane))) {
    if (result.status === "rejected") throw result.reason;
  }
}

/** Copies a part and checks it on the way. One end is a guest's folder, so neither may be a link or a pipe. */
export async function copyPart(from: string, to: string, digest: string, durable: boolean): Promise<void> {
  const source = await open(from, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = await source.stat();
    if (!stats.isFile()) throw new DamagedPart("a part is not a file");
    await rm(to, { force: true });
    const target = await open(to, "wx", 0o600);
    const chunk = spareChunks.pop() ?? Buffer.allocUnsafe(CHUNK_BYTES);
    try {
      const hash = createHash("sha256");
      for (let left = stats.size; left > 0; ) {
        const { bytesRead } = await source.read(chunk, 0, chunk.length);
        const writing = target.writeFile(chunk.subarray(0, bytesRead));
        hash.update(chunk.subarray(0, bytesRead));
        await writing;
        left = bytesRead === 0 ? 0 : left - bytesRead;
      }
      if (hash.digest("hex") !== digest) throw new DamagedPart("a part does not match its checksum");
      if (durable) await target.datasync();
    } catch (error) {
      await rm(to, { force: true });
      throw error;
    } finally {
      if (spareChunks.length < LANES) spareChunks.push(chunk);
      await target.close();
    }
  } finally {
    await source.close();
  }
}
