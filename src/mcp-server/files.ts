import {
  type McpServer,
  ProtocolError,
  ProtocolErrorCode,
  type ResourceLink,
  ResourceNotFoundError,
  ResourceTemplate,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { getMimeType } from "hono/utils/mime";
import type { FileChange } from "../core/cell.ts";
import { codeOf, messageOf } from "../core/errors.ts";
import type { Runtime } from "../runtime/public.ts";
import type { Cells } from "./cells.ts";

const PREFIX = "cellhost://files/";
const MAX_LINKS = 10;
const MAX_LISTED = 100;
/** Clients hang up on a message of over 10 MiB, and text can double in JSON. */
const MAX_READ_MIB = 4;

/** The workspace's files as MCP resources. They are read through a session, which follows no link that a cell planted. */
export class FileResources {
  readonly #cells: Cells;
  readonly #runtime: Runtime;
  /** The paths that replies have linked to, oldest first. */
  readonly #linked = new Set<string>();

  constructor(cells: Cells, runtime: Runtime) {
    this.#cells = cells;
    this.#runtime = runtime;
  }

  /** Links to the first of the files that these changes leave in place. */
  link(changes: FileChange[]): ResourceLink[] {
    for (const { path } of changes) this.#linked.delete(path);
    const paths = changes.flatMap(({ path, change }) => (change === "deleted" ? [] : path));
    for (const path of paths.slice(0, MAX_LISTED)) this.#linked.add(path);
    for (const path of [...this.#linked].slice(0, -MAX_LISTED)) this.#linked.delete(path);
    return paths.slice(0, MAX_LINKS).map((path) => ({ type: "resource_link", ...resourceOf(path) }));
  }

  addTo(server: McpServer, clientOf: (context: ServerContext) => string): void {
    const list = () => ({ resources: [...this.#linked].map(resourceOf) });
    server.registerResource(
      "files",
      new ResourceTemplate(`${PREFIX}{+path}`, { list }),
      { description: "A file in the workspace." },
      async ({ href: uri }, _, context) => {
        try {
          const path = decodeURIComponent(uri.slice(PREFIX.length));
          const bytes = await this.#read(path, clientOf(context));
          return { contents: [{ uri, mimeType: resourceOf(path).mimeType, ...this.#contentOf(bytes) }] };
        } catch (error) {
          if (codeOf(error) === "not_found") throw new ResourceNotFoundError(uri, messageOf(error));
          throw new ProtocolError(ProtocolErrorCode.InvalidParams, `Cannot read ${uri}: ${messageOf(error)}`);
        }
      },
    );
  }

  async #read(path: string, client: string): Promise<Buffer> {
    const files = await this.#cells.files(client);
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of await files.stream(this.#runtime.unmask(path))) {
      size += chunk.length;
      if (size > MAX_READ_MIB * 2 ** 20) {
        throw new Error(`It is over ${MAX_READ_MIB} MiB. Open it in the workspace, or read a part in a cell.`);
      }
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  #contentOf(bytes: Buffer): { text: string } | { blob: string } {
    const text = bytes.toString();
    // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what tells data from text.
    if (!/[\0-\x08\x0b\x0c\x0e-\x1f\ufffd]/.test(text)) return { text: this.#runtime.mask(text) };
    if (this.#runtime.info.masks)
      throw new Error("It is not text, so personal data in it cannot be masked. Read it in a cell.");
    return { blob: bytes.toString("base64") };
  }
}

function resourceOf(path: string): { uri: string; name: string; mimeType?: string } {
  const encoded = path.toWellFormed().split("/").map(encodeURIComponent).join("/");
  // The registered type of `.ts` is a video's, which in a workspace it hardly ever is.
  const mimeType = /\.([cm]?ts|tsx)$/i.test(path) ? "text/x-typescript" : getMimeType(path.toLowerCase());
  return { uri: PREFIX + encoded, name: path, mimeType: mimeType?.split(";")[0] };
}
