import { mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { follow, isWithin } from "../../files/paths.ts";

/**
 * A folder to work in if the client started us in no project, as desktop apps do. It is the same every time, because
 * named sessions and skills belong to their workspace.
 */
export function scratchIfHomeless(): string | undefined {
  if (!isWithin(follow(homedir()).real, [process.cwd()])) return undefined;
  const folder = join(process.env.XDG_DATA_HOME || join(homedir(), ".local/share"), "cellhost", "scratch");
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return folder;
}
