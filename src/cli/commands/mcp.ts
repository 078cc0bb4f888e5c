import { resolve } from "node:path";
import { type Command, Option } from "commander";
import { CellhostError } from "../../core/errors.ts";
import { packageFile } from "../../files/package-files.ts";
import { TOKEN_VARIABLE } from "../../mcp-server/address.ts";
import { type CommonFlags, loadOptions, parseCount, runningCommand } from "../common.ts";
import { CLIENT_FILES, type Client, httpConfig, stdioConfig, WORKSPACE_PLACEHOLDER } from "../mcp/client-config.ts";
import { refuseSelfListing, withoutOwnAddress } from "../mcp/self-listing.ts";
import { scratchIfHomeless } from "../mcp/workspace.ts";
import { interruption } from "../print-cell.ts";

const DEFAULT_PORT = 4681;
/** Most clients give up on a call after a minute. */
const DEFAULT_REPLY_WITHIN_MS = 45_000;
const DEFAULT_SAVE_WITHIN_MS = 10_000;

interface Flags extends CommonFlags {
  http?: boolean;
  port?: number;
  replyWithin?: number;
  saveWithin?: number;
  printConfig?: Client;
}

export default function mcp(): Command {
  const printing = new Option("--print-config <client>", "print the entry for a client's config, and exit");
  return runningCommand("mcp", "Serve cells and all your tools to an MCP client", "cellhost mcp --print-config cursor")
    .option("--http", `serve on loopback in place of stdio, with the token in $${TOKEN_VARIABLE} or a new one`)
    .option("--port <number>", `the port for --http; 0 for a free one (default: ${DEFAULT_PORT})`, parseCount)
    .option("--reply-within <ms>", `when a slow cell gives a handle (default: ${DEFAULT_REPLY_WITHIN_MS})`, parseCount)
    .option("--save-within <ms>", `how long a reply waits for a save (default: ${DEFAULT_SAVE_WITHIN_MS})`, parseCount)
    .addOption(printing.choices(Object.keys(CLIENT_FILES)))
    .action((flags: Flags) => {
      if (flags.port !== undefined && !flags.http) throw new CellhostError("invalid_argument", "--port needs --http.");
      const port = flags.http ? (flags.port ?? DEFAULT_PORT) : undefined;
      return flags.printConfig ? printConfig(flags.printConfig, port, flags) : serve(port, flags);
    });
}

async function serve(port: number | undefined, flags: Flags): Promise<void> {
  const signal = interruption();
  // An editor with no folder open has nothing to put in the placeholder.
  const workspace = flags.workspace === WORKSPACE_PLACEHOLDER ? undefined : flags.workspace || undefined;
  let options = await loadOptions({ ...flags, workspace });
  refuseSelfListing(options.configPath);
  const scratch = options.workspace === undefined ? scratchIfHomeless() : undefined;
  if (scratch) {
    console.error(`cellhost: ${process.cwd()} is no project's folder, so cells work in ${scratch}. See --workspace.`);
    options = await loadOptions({ ...flags, workspace: scratch });
  }
  if (port !== undefined) options = { ...options, mcpServers: withoutOwnAddress(options, port) };
  const { serveMcp } = await import("../../mcp-server/serve.ts");
  const { replyWithin = DEFAULT_REPLY_WITHIN_MS, saveWithin = DEFAULT_SAVE_WITHIN_MS } = flags;
  await serveMcp(options, { port, replyWithinMs: replyWithin, saveWithinMs: saveWithin, signal });
}

async function printConfig(client: Client, port: number | undefined, flags: Flags): Promise<void> {
  const options = await loadOptions(flags); // A faulty config is easier to mend here than from a client's log.
  if (port === undefined) {
    const { neededVariables } = await import("../mcp/client-variables.ts");
    console.log(stdioConfig(client, process.execPath, argumentsOf(flags), neededVariables(options)));
  } else console.log(httpConfig(client, port));
  const token = port === undefined ? "" : ` Give the client and the server the same $${TOKEN_VARIABLE}.`;
  console.error(`Add this to ${CLIENT_FILES[client]}.${token}`);
}

/** A client has another folder, PATH and environment than this shell, so nothing is left to them. */
function argumentsOf(flags: Flags): string[] {
  const { CELLHOST_CONFIG, CELLHOST_STATE_DIR } = process.env;
  const full = (path: string | undefined) => (path ? resolve(path) : undefined);
  const values = {
    "--config": full(flags.config ?? CELLHOST_CONFIG),
    "--workspace": full(flags.workspace),
    "--state-dir": full(flags.stateDir ?? CELLHOST_STATE_DIR),
    "--nats": flags.nats,
    "--reply-within": flags.replyWithin?.toString(),
    "--save-within": flags.saveWithin?.toString(),
  };
  return [
    packageFile("dist/cli.js"),
    "mcp",
    ...Object.entries(values).flatMap(([flag, value]) => (value === undefined ? [] : [flag, value])),
    ...(flags.localSessions ? ["--local-sessions"] : []),
  ];
}
