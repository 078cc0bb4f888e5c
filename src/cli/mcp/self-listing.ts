// People point --config at their client's own file, which lists this server too.
import { readFileSync } from "node:fs";
import { CellhostError } from "../../core/errors.ts";
import type { RuntimeOptions } from "../../core/options.ts";
import { configMark, LINEAGE_VARIABLE } from "../../tools/sources/mcp/lineage.ts";

/** Ends a recursion in which each level writes a new config. */
const MAX_DEPTH = 3;

/** Throws if a cellhost above this process started it with the same config, or with none. */
export function refuseSelfListing(configPath: string | undefined): void {
  const above = lineage();
  if (above.length === 0) return;
  if (configPath && !above.includes(configMark(configPath)) && above.length < MAX_DEPTH) return;
  throw new CellhostError(
    "invalid_config",
    "The config lists cellhost itself, so this copy does not start. The other servers are not affected.",
  );
}

/** The servers, with any that is this process's own address made unusable. */
export function withoutOwnAddress({ mcpServers = {} }: RuntimeOptions, port: number): RuntimeOptions["mcpServers"] {
  const own = new RegExp(`^http://(127\\.0\\.0\\.1|localhost):${port}/`, "i");
  const unusable = "The config lists cellhost itself.";
  return Object.fromEntries(
    Object.entries(mcpServers).map(([name, server]) => [
      name,
      "url" in server && own.test(server.url) ? { unusable } : server,
    ]),
  );
}

/** A wrapper or a proxy may drop the variable. On Linux the processes above it still show theirs. */
function lineage(): string[] {
  const marks = new Set(process.env[LINEAGE_VARIABLE]?.split(","));
  for (let pid = process.ppid; pid > 1; pid = Number(/^PPid:\s*(\d+)/m.exec(readProc(pid, "status"))?.[1])) {
    const value = new RegExp(`(?:^|\0)${LINEAGE_VARIABLE}=([^\0]+)`).exec(readProc(pid, "environ"))?.[1];
    for (const mark of value?.split(",") ?? []) marks.add(mark);
  }
  return [...marks].filter(Boolean);
}

function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "latin1");
  } catch {
    return ""; // It is another user's, or there is no /proc.
  }
}
