import { relative, resolve } from "node:path";
import { CellhostError } from "../../core/errors.ts";
import { workspaceFiles } from "../../history/index.ts";
import type { Peer } from "../../rpc/peer.ts";
import { fetchStream, type OfferedStreams } from "../../rpc/streams.ts";
import type { Link } from "../wire/link.ts";
import type { CallerMethods, FileMethods } from "./protocol.ts";
import type { HeldWorkspace } from "./served-workspaces.ts";

/** A worker's side of `session.files`. A change has reached the cluster by the time that it resolves. */
export function servedFiles(
  held: () => HeldWorkspace,
  stateDir: string,
  caller: () => Peer<CallerMethods, Link>,
  streams: OfferedStreams,
): FileMethods {
  async function current() {
    const { host, replica } = held();
    await replica?.pull();
    return workspaceFiles(host.workspace, stateDir, host.history);
  }
  async function send(given: string, written: boolean): Promise<void> {
    const { host, replica } = held();
    const path = relative(host.workspace, resolve(host.workspace, given));
    const [notice] = (await replica?.push([path])) ?? [];
    if (notice) throw new CellhostError("too_large", notice);
    if (!written || !replica || replica.holds(path)) return;
    const message = `${JSON.stringify(given)} would stay on one worker, because history does not cover it. Use another folder.`;
    throw new CellhostError("invalid_argument", message);
  }

  return {
    readFile: async (path) => streams.offer((await current()).stream(path)),
    listFiles: async (folder) => (await current()).list(folder),
    async writeFile({ path, stream }) {
      await (await current()).write(path, fetchStream(caller(), stream));
      await send(path, true);
    },
    async removeFile(path) {
      await (await current()).remove(path);
      await send(path, false);
    },
  };
}
