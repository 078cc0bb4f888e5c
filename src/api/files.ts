import { PassThrough } from "node:stream";
import { CellhostError } from "../core/errors.ts";
import { isObject } from "../core/json.ts";
import { OfferedStreams } from "../rpc/streams.ts";
import type { ClientPeer } from "./client.ts";
import { abandonable, type Handlers } from "./handlers.ts";
import type { Piece } from "./protocol.ts";
import { bytesOf, type Sessions } from "./sessions.ts";

const MAX_STREAMS = 256;

/** Moves files piece by piece, so that neither side holds one whole. `close` gives up those that are on their way. */
export function fileHandlers(
  sessions: Sessions,
  peer: () => ClientPeer,
): { handlers: Handlers<"files." | "stream.">; refused(method: unknown, params?: unknown): void; close(): void } {
  const offered = new OfferedStreams();
  /** A stream is read one piece ahead, so that a small file takes one request. */
  const reads = new Map<number, Promise<string | null>>();
  const writes = new Map<number, { body: PassThrough; done: Promise<void> }>();
  let lastWrite = 0;

  function checkRoom(): void {
    if (reads.size + writes.size >= MAX_STREAMS)
      throw new CellhostError(
        "unavailable",
        `${MAX_STREAMS} files are on their way. Finish some, or give them up with stream.close.`,
      );
  }

  function drop(stream: number): void {
    offered.dropStream(stream);
    writes.get(stream)?.body.destroy(new Error("it was given up"));
    reads.delete(stream);
    writes.delete(stream);
  }

  async function read(stream: number): Promise<Piece> {
    const piece = reads.get(stream) ?? noStream(stream);
    const next = piece.then(() => offered.piece(stream));
    reads.set(stream, next);
    try {
      const [data, more] = await Promise.all([piece, next]);
      if (more === null) drop(stream);
      return { data: data ?? "", stream: more === null ? undefined : stream };
    } catch (error) {
      drop(stream);
      throw error;
    }
  }

  async function write(stream: number, data: string, more: boolean | undefined): Promise<{ stream?: number }> {
    const { body, done } = writes.get(stream) ?? noStream(stream);
    try {
      const bytes = bytesOf(data);
      if (!more) writes.delete(stream);
      if (more) await Promise.race([done, new Promise((resolve) => body.write(bytes, resolve))]);
      else await Promise.all([body.end(bytes), done]);
      return more ? { stream } : {};
    } catch (error) {
      drop(stream);
      throw error;
    }
  }

  /** A file must not go on past a piece that it lacks. If the piece does not say whose it is, it may be any file's. */
  function refused(method: unknown, params?: unknown): void {
    const stream = isObject(params) ? params.stream : undefined;
    if (typeof stream === "number" && writes.has(stream)) drop(stream);
    else if (typeof stream !== "number" && (typeof method !== "string" || method === "stream.write"))
      [...writes.keys()].forEach(drop);
  }

  const handlers: Handlers<"files." | "stream."> = {
    async "files.read"({ session, path }, request) {
      await abandonable(peer().link.caughtUp(), request);
      checkRoom();
      const stream = offered.offer(sessions.get(session).files.stream(path));
      reads.set(stream, offered.piece(stream));
      return abandonable(read(stream), request, () => drop(stream));
    },
    "files.write"({ session, path, data, more }) {
      checkRoom();
      const { files } = sessions.get(session);
      if (!more) return files.write(path, bytesOf(data)).then(() => ({}));
      // Reads count up from 1, and writes from far above them.
      const [stream, body] = [2 ** 40 + ++lastWrite, new PassThrough().on("error", () => {})];
      const done = files.write(path, body);
      done.catch(() => {}); // The request that meets it says so.
      writes.set(stream, { body, done });
      return write(stream, data, more);
    },
    "files.list": async ({ session, path }, request) => ({
      files: await abandonable(sessions.get(session).files.list(path), request),
    }),
    "files.remove": ({ session, path }) => sessions.get(session).files.remove(path),
    async "stream.read"({ stream }, request) {
      await abandonable(peer().link.caughtUp(), request);
      return read(stream);
    },
    "stream.write": ({ stream, data, more }) => write(stream, data, more),
    "stream.close": ({ stream }) => drop(stream),
  };
  return { handlers, refused, close: () => [...reads.keys(), ...writes.keys()].forEach(drop) };
}

function noStream(stream: number): never {
  throw new CellhostError("not_found", `Stream ${stream} is not open: it has ended, has failed or was given up.`);
}
