import type { Peer } from "./peer.ts";

/** In base64, a piece stays within the smallest payload that NATS is usually given. */
const PIECE_BYTES = 384 * 1024;

export interface StreamMethods {
  /** The next piece in base64, or null at the end. */
  piece(stream: number): Promise<string | null>;
  dropStream(stream: number): void;
}

type Source = AsyncIterable<string | Uint8Array> | Iterable<string | Uint8Array>;

/** Bytes that the other side of a link can fetch piece by piece, so that neither side holds them all. */
export class OfferedStreams implements StreamMethods {
  readonly #open = new Map<number, AsyncGenerator<string>>();
  #lastId = 0;

  offer(source: Source): number {
    this.#open.set(++this.#lastId, piecesOf(source));
    return this.#lastId;
  }

  readonly piece = async (stream: number): Promise<string | null> => {
    const pieces = this.#open.get(stream);
    if (!pieces) throw new Error("The stream has been given up.");
    return (await pieces.next()).value ?? null;
  };

  readonly dropStream = (stream: number): void => {
    this.#open
      .get(stream)
      ?.return(undefined)
      .catch(() => {});
    this.#open.delete(stream);
  };

  close(): void {
    for (const stream of this.#open.keys()) this.dropStream(stream);
  }
}

export async function* fetchStream(
  peer: Pick<Peer<StreamMethods>, "request" | "notify">,
  stream: number,
): AsyncGenerator<Buffer> {
  try {
    for (let piece = await peer.request("piece", stream); piece !== null; piece = await peer.request("piece", stream)) {
      yield Buffer.from(piece, "base64");
    }
  } finally {
    peer.notify("dropStream", stream);
  }
}

async function* piecesOf(source: Source): AsyncGenerator<string> {
  for await (const chunk of source) {
    const bytes = Buffer.from(chunk);
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.toString("base64", at, at + PIECE_BYTES);
  }
}
