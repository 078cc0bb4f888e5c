import { fchmodSync, fstatSync, openSync, read, readFile, renameSync, writeFile } from "node:fs";
import { join, resolve } from "node:path";
import { Readable } from "node:stream";
import { promisify } from "node:util";
import { crc32 } from "node:zlib";
import { CellhostError, type CellhostErrorCode, codeOf } from "../core/errors.ts";
import type { FileData, FileInfo, Files } from "../core/files.ts";
import { Queue } from "../core/queue.ts";
import { follow } from "../files/paths.ts";
import { makeScratch, removeScratch } from "../files/scratch.ts";
import { byPath, childOf, isUnder, nameOf, parentOf } from "./entry.ts";
import { draftOwner, Folder, OpenFile, openFile, reasonOf } from "./folder.ts";
import { pathWithin } from "./watch/coverage.ts";
import type { WorkspaceHistory } from "./workspace-history.ts";

const MAX_READ_BYTES = 2 ** 31 - 1;
const PIECE_BYTES = 1 << 18;

type Source = AsyncIterable<string | Uint8Array> | (string | Uint8Array)[];

/** With `history`, a cell that is running does not take these changes for its own. */
export function workspaceFiles(workspace: string, stateDir: string, history?: WorkspaceHistory): Files {
  const asHost = async (path: string, work: () => unknown) =>
    void (await (history ? history.asHost(path, work) : work()));

  /** A reader may go through links that stay in the workspace. A writer goes through none. */
  function locate(given: string, followLinks = false): string {
    if (typeof given !== "string" || given.includes("\0")) throw new Error("a path must be a string with no NUL in it");
    const full = resolve(workspace, given);
    if (pathWithin(workspace, full) === undefined) throw new Error("it is outside the workspace");
    const real = followLinks ? follow(full).real : full;
    const path = pathWithin(workspace, real);
    if (path === undefined) throw new Error("a link leads it outside the workspace");
    if (pathWithin(follow(stateDir).real, real) !== undefined) throw new Error("it is in the state folder");
    return path;
  }

  async function* pieces(given: string): AsyncGenerator<Uint8Array> {
    try {
      await queue.run(() => {});
      using file = openFile(workspace, locate(given, true) || ".");
      yield* wholePieces(file);
    } catch (error) {
      throw explained("read", given, error);
    }
  }

  /** `inTurn` puts the file in its place, unless a later call has had the path. */
  async function write(path: string, source: Source, inTurn: (work: () => Promise<void>) => Promise<void>) {
    using folder = Folder.open(workspace, parentOf(path), true);
    const there = folder.stat(nameOf(path));
    if (there?.isSymbolicLink()) throw new Error("it is a link. Remove it first");
    if (there?.isDirectory()) throw new Error("it is a folder");
    async function fill({ fd }: OpenFile, pieces: Source): Promise<void> {
      if (there?.isFile()) fchmodSync(fd, there.mode & 0o777);
      for await (const piece of pieces) await promisify(writeFile)(fd, piece);
    }
    // A cell that lists the folder must not find a part, so the file is made where no cell sees it.
    const scratch = makeScratch(join(stateDir, "tmp"));
    try {
      using draft = new OpenFile(openSync(join(scratch, "draft"), "wx+"));
      await fill(draft, source);
      const copy = (file: OpenFile) => fill(file, piecesOf(draft.fd));
      await inTurn(() =>
        asHost(path, () => renameSync(join(scratch, "draft"), folder.at(nameOf(path)))).catch((error) => {
          if (codeOf(error) !== "EXDEV") throw error;
          return folder.writeFile(nameOf(path), copy, (rename) => asHost(path, rename));
        }),
      );
    } finally {
      await removeScratch(scratch);
    }
  }

  // Calls take effect in their order. A stream may take for ever, so it holds nothing up, and a later call overtakes it.
  const queue = new Queue();
  const streams = new Set<{ path: string }>();
  function overtaking(path: string): () => void {
    const earlier = [...streams].filter((each) => isUnder(each.path, path));
    return () => {
      for (const each of earlier) streams.delete(each);
    };
  }

  return {
    write: (given, data) =>
      explaining("write", given, async () => {
        const path = locate(given);
        if (!path || given.endsWith("/")) throw new Error("it names a folder");
        const [source, overtake, stream] = [sourceOf(data), overtaking(path), { path }];
        if (Array.isArray(source)) return queue.run(() => write(path, source, (work) => work().then(overtake)));
        streams.add(stream);
        // It may fail while it waits its turn, which must not end the host. Reading it then throws that error.
        if (source instanceof Readable) source.on("error", () => {});
        const inTurn = (work: () => Promise<void>) =>
          queue.run(() => (streams.has(stream) ? work().then(overtake) : undefined));
        await queue.run(() => {});
        await write(path, source, inTurn).finally(() => streams.delete(stream));
      }),
    read: (given) =>
      explaining("read", given, async () => {
        await queue.run(() => {});
        using file = openFile(workspace, locate(given, true) || ".");
        if (file.stats.size > MAX_READ_BYTES)
          throw new CellhostError("too_large", `${given} is over 2 GiB. Stream it.`);
        const { buffer, byteOffset, byteLength } = await promisify(readFile)(file.fd);
        // A small Buffer is a view of a pool, whose other bytes are not the caller's to see.
        const bytes = new Uint8Array(buffer, byteOffset, byteLength);
        await checkWhole(file, byteLength, () => crc32(bytes));
        return byteLength === buffer.byteLength ? bytes : bytes.slice();
      }),
    stream: (given) => Readable.from(pieces(given), { objectMode: false }),
    list: (given = "") =>
      explaining("list", given, async () => {
        await queue.run(() => {});
        const path = locate(given, true);
        using folder = Folder.open(workspace, path);
        const names = folder.names().filter((name) => !draftOwner(name));
        return names.flatMap((name) => infoOf(folder, childOf(path, name)) ?? []).sort(byPath);
      }),
    remove: (given) =>
      explaining("remove", given, async () => {
        const path = locate(given);
        if (!path) throw new Error("it is the workspace itself");
        if (pathWithin(resolve(workspace, path), follow(stateDir).real)) throw new Error("it holds the state folder");
        const overtake = overtaking(path);
        await queue.run(async () => {
          using folder = Folder.open(workspace, parentOf(path));
          await asHost(path, () => folder.remove(nameOf(path))).then(overtake);
        });
      }),
  };
}

async function* wholePieces(file: OpenFile): AsyncGenerator<Uint8Array> {
  let [size, sum] = [0, 0];
  for await (const piece of piecesOf(file.fd)) {
    [size, sum] = [size + piece.length, crc32(piece, sum)];
    yield piece;
  }
  await checkWhole(file, size, () => sum);
}

/** Throws if what was read is a mixture of two versions. A file that was only added to, such as a log, passes. */
async function checkWhole({ fd, stats }: OpenFile, size: number, checksum: () => number): Promise<void> {
  const now = fstatSync(fd);
  if (now.mtimeMs === stats.mtimeMs && now.size === stats.size) return;
  let sum = 0;
  for await (const piece of piecesOf(fd, size)) sum = crc32(piece, sum);
  if (sum !== checksum() || (size < stats.size && now.size !== size))
    throw Object.assign(new Error(), { code: "REWRITTEN" });
}

async function* piecesOf(fd: number, end = Number.POSITIVE_INFINITY): AsyncGenerator<Uint8Array> {
  for (let at = 0; at < end; ) {
    const length = Math.min(PIECE_BYTES, end - at);
    const { bytesRead, buffer } = await promisify(read)(fd, Buffer.allocUnsafeSlow(length), 0, length, at);
    if (bytesRead === 0) return;
    at += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

function sourceOf(data: FileData): Source {
  if (typeof data === "string" || data instanceof Uint8Array) return [data];
  if (typeof data === "object" && data !== null && Symbol.asyncIterator in data) return data;
  throw new Error("the data must be a string, a Uint8Array or a stream");
}

function infoOf(folder: Folder, path: string): FileInfo | undefined {
  const name = nameOf(path);
  const stats = folder.stat(name);
  if (!stats) return undefined;
  const type = (stats.isFile() && "file") || (stats.isDirectory() && "folder") || (stats.isSymbolicLink() && "link");
  return { name, path, type: type || "other", size: type === "file" ? stats.size : 0, modifiedAt: stats.mtimeMs };
}

function explaining<T>(verb: string, path: string, work: () => Promise<T>): Promise<T> {
  return work().catch((error) => Promise.reject(explained(verb, path, error)));
}

function explained(verb: string, path: string, cause: unknown): CellhostError {
  if (cause instanceof CellhostError) return cause;
  const known: Record<string, [CellhostErrorCode, string]> = {
    ENOENT: ["not_found", "there is no such file or folder in the workspace"],
    REWRITTEN: ["unavailable", "it was written over meanwhile. Read it again"],
    ENOSPC: ["no_space", "the disk is full"],
    EISDIR: ["invalid_argument", "it is a folder"],
    ENOTDIR: ["invalid_argument", "a link or a file stands where the path needs a folder"],
    ELOOP: ["invalid_argument", "it leads through a link that cannot be followed"],
  };
  const [code, reason] = known[String(codeOf(cause))] ?? ["invalid_argument", reasonOf(cause)];
  return new CellhostError(code, `Cannot ${verb} ${JSON.stringify(path)}: ${reason}.`, { cause });
}
