import { Console } from "node:console";
import type { Command } from "commander";
import { type CommonFlags, loadOptions, runningCommand } from "../common.ts";
import { interruption } from "../print-cell.ts";

const PARENT_POLL_MS = 250;
const EXIT_MS = 2000;
/** How long a client that is still there gets to read the last answers. */
const FLUSH_MS = 60_000;

export default function serve(): Command {
  return runningCommand(
    "serve",
    "Offer the runtime as JSON-RPC on stdio, for a client in any language",
    "cellhost serve",
  ).action(run);
}

async function run(flags: CommonFlags): Promise<void> {
  const [{ serve }, { LineTransport }] = await Promise.all([
    import("../../api/serve.ts"),
    import("../../api/stdio.ts"),
  ]);
  globalThis.console = new Console(process.stderr); // A library's log line would break the protocol.
  const link = new LineTransport(process.stdin, process.stdout);
  interruption().addEventListener("abort", () => link.end("the server was stopped"));
  // A process that the client forked can hold our stdin open after the client has died.
  const { ppid } = process;
  setInterval(() => process.ppid === ppid || link.end("the client has gone"), PARENT_POLL_MS).unref();

  await serve(link, async ({ config, workspace = flags.workspace }) =>
    config ? loadOptions({ ...flags, workspace }) : { workspace, stateDir: flags.stateDir },
  );
  const deadline = performance.now() + FLUSH_MS;
  setInterval(() => {
    if (!process.stdout.writable || process.stdout.writableLength === 0 || process.ppid !== ppid) process.exit();
    if (performance.now() < deadline) return;
    console.error("cellhost: The client has not read its last answers, which are lost.");
    process.exit(1);
  }, EXIT_MS).unref();
  process.stdin.destroy();
}
