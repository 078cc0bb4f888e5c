import { Readable } from "node:stream";
import { CellhostError } from "../../core/errors.ts";
import type { Files } from "../../history/index.ts";
import { fetchStream } from "../../rpc/streams.ts";
import type { RemoteKernel } from "./remote-kernel.ts";

/** A session's files on its worker. */
export function remoteFiles(kernel: RemoteKernel): Files {
  async function* pieces(path: string): AsyncGenerator<Buffer> {
    const { worker, stream } = await kernel.outOfTurn(async (worker) => ({
      worker,
      stream: await worker.request("readFile", path),
    }));
    yield* fetchStream(worker, stream);
  }

  return {
    async write(path, data) {
      const whole = typeof data === "string" || data instanceof Uint8Array;
      if (!whole && !(Symbol.asyncIterator in Object(data))) {
        throw new CellhostError(
          "invalid_argument",
          `Cannot write ${JSON.stringify(path)}: the data must be a string, a Uint8Array or a stream.`,
        );
      }
      let tried = false;
      await kernel.outOfTurn(async (worker) => {
        if (tried && !whole)
          throw new CellhostError("unavailable", `The worker was lost while ${path} was written. Send it again.`);
        tried = true;
        const stream = kernel.streams.offer(whole ? [data] : data);
        await worker.request("writeFile", { path, stream }).finally(() => kernel.streams.dropStream(stream));
      });
    },
    read: async (path) => new Uint8Array(Buffer.concat(await Readable.from(pieces(path)).toArray())),
    stream: (path) => Readable.from(pieces(path), { objectMode: false }),
    list: (folder = "") => kernel.outOfTurn((worker) => worker.request("listFiles", folder)),
    remove: (path) => kernel.outOfTurn((worker) => worker.request("removeFile", path)),
  };
}
