import { createReadStream, createWriteStream } from "node:fs";
import { writeFile } from "node:fs/promises";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { ReadableStream as WebStream } from "node:stream/web";
import { Objm } from "@nats-io/obj";
import { nanos } from "@nats-io/transport-node";
import type { Bus } from "./bus.ts";
import { newToken } from "./subjects.ts";

const CHUNK_BYTES = 512 * 1024;
const TRANSFER_LIFE_MS = 3_600_000;

/** An object store in which an upload gets a name of its own, so that nothing is overwritten by accident. */
export class ObjectStore {
  readonly #bus: Bus;
  readonly #bucket: string;

  constructor(bus: Bus, bucket: string) {
    this.#bus = bus;
    this.#bucket = bucket;
  }

  /** Makes the bucket unless it is there. Transfers expire, in case nobody collects them. */
  async create(holds: "transfers" | "checkpoints"): Promise<void> {
    const life = holds === "transfers" && { ttl: nanos(TRANSFER_LIFE_MS) };
    await new Objm(this.#bus.js).create(this.#bucket, { ...life, replicas: this.#bus.replicas ?? 1 });
    await this.#bus.replicate(`OBJ_${this.#bucket}`);
  }

  putText(text: string, prefix?: string): Promise<string> {
    return this.replaceText(prefix ? `${prefix}/${newToken()}` : newToken(), text);
  }

  replaceText(name: string, text: string): Promise<string> {
    return this.#put(name, () => Readable.from([Buffer.from(text)]));
  }

  putFile(prefix: string, path: string): Promise<string> {
    return this.#put(`${prefix}/${newToken()}`, () => createReadStream(path, { highWaterMark: CHUNK_BYTES }));
  }

  /** Undefined if there is no such object. */
  async getText(name: string): Promise<string | undefined> {
    let text: string | undefined;
    await this.#get(name, async (data) => {
      text = Buffer.concat(await data.toArray()).toString();
    });
    return text;
  }

  /** The file is empty if there is no such object. */
  async getFile(name: string, path: string): Promise<void> {
    await writeFile(path, "", { mode: 0o600 });
    await this.#get(name, (data) => pipeline(data, createWriteStream(path)));
  }

  async list(): Promise<{ name: string; mtime: string }[]> {
    return (await this.#open()).list();
  }

  /** Never rejects: what it misses expires or is swept. */
  async remove(names: string[]): Promise<void> {
    try {
      const [store, { streams }] = await Promise.all([this.#open(), this.#bus.js.jetstreamManager()]);
      for (const name of names) {
        await store.delete(name);
        // Deleting leaves a marker behind, and with a new name for each upload these would pile up.
        const encoded = Buffer.from(name).toString("base64").replaceAll("+", "-").replaceAll("/", "_");
        await streams.purge(`OBJ_${this.#bucket}`, { filter: `$O.${this.#bucket}.M.${encoded}` });
      }
    } catch {
      // NATS is away.
    }
  }

  #open() {
    return new Objm(this.#bus.js).open(this.#bucket, false);
  }

  #put(name: string, read: () => Readable): Promise<string> {
    const options = { max_chunk_size: Math.min(CHUNK_BYTES, this.#bus.maxPayloadBytes) };
    return this.#bus.persist(async () => {
      const data = read();
      try {
        await (await this.#open()).put({ name, options }, Readable.toWeb(data) as ReadableStream<Uint8Array>);
        return name;
      } finally {
        data.destroy();
      }
    });
  }

  #get(name: string, consume: (data: Readable) => Promise<void>): Promise<void> {
    return this.#bus.persist(async () => {
      const object = await (await this.#open()).get(name);
      if (!object) return;
      object.error.catch(() => {}); // The stream fails with the same error.
      const data = Readable.fromWeb(object.data as WebStream);
      // After a restart of NATS, the client would wait for a minute before it noticed.
      const stall = setTimeout(() => data.destroy(new Error("a download stalled")), this.#bus.leaseMs);
      const consumed = consume(data);
      data.on("data", () => stall.refresh());
      await consumed.finally(() => clearTimeout(stall));
    });
  }
}
