// The end of the guide: what differs from one session, or one moment, to the next.
import { opendirSync } from "node:fs";
import type { SandboxOptions } from "../../core/options.ts";
import { clip, listWithin } from "../../core/text.ts";
import { follow } from "../../files/paths.ts";

/** The guide sets this much aside, so that nothing before it depends on what it says. */
export const SURROUNDINGS_CHARS = 850;
const MAX_ENTRIES = 2000;

export interface Surroundings {
  workspace: string;
  timeoutMs: number;
  /** Absent if cells run on a worker, whose sandbox and files are not known here. */
  local?: { sandbox: SandboxOptions | false; isFixed: boolean; interpreter: string; packages: string[] };
}

/** `brief` leaves out the workspace and its packages. `absent` names the servers that have no tools yet. */
export function describeSurroundings(
  { workspace, timeoutMs, local }: Surroundings,
  absent: string[],
  brief: boolean,
): string {
  const lines = [
    "## This session",
    [
      local && `${reach(local.sandbox)} This is ${local.interpreter}.`,
      timeoutMs > 0 ? `A cell may run for ${timeoutMs / 1000} s.` : "Cells have no time limit.",
    ]
      .filter(Boolean)
      .join(" "),
    !brief && local?.packages.length && `Installed packages include: ${listWithin(local.packages, 330)}.`,
    absent.length > 0 && `Servers that are still starting, or failed to: ${listWithin(absent, 70)}.`,
    !brief && `The workspace and working folder is ${shown(workspace)}.`,
  ].filter(Boolean);
  const text = lines.join("\n");
  const files = local && !brief ? contents(workspace, Math.max(20, SURROUNDINGS_CHARS - text.length - 15)) : "";
  return clip(text + files, SURROUNDINGS_CHARS);
}

function reach(sandbox: SandboxOptions | false): string {
  if (sandbox === false) return "Cells run without a sandbox, and have the network.";
  const { network = false } = sandbox;
  if (network === true) return "Cells run in a sandbox, and have the network.";
  if (!network || network.length === 0) return "Cells run in a sandbox with no network.";
  return `Cells run in a sandbox whose network reaches only ${listWithin(network, 110)}.`;
}

function contents(workspace: string, max: number): string {
  const names = topLevel(workspace);
  if (!names) return "";
  const visible = names.filter((name) => !name.startsWith(".") || name === ".git/").sort();
  if (names.length > MAX_ENTRIES) return ` It holds more than ${MAX_ENTRIES} files.`;
  if (visible.length === 0)
    return names.some((name) => name !== ".cellhost/") ? " It has only hidden files." : " It is empty.";
  return ` It holds: ${listWithin(visible.map(shown), max)}`;
}

function topLevel(workspace: string): string[] | undefined {
  try {
    if (follow(workspace).real !== workspace) return undefined;
    const folder = opendirSync(workspace);
    const names: string[] = [];
    try {
      for (let entry = folder.readSync(); entry && names.length <= MAX_ENTRIES; entry = folder.readSync()) {
        names.push(entry.isDirectory() ? `${entry.name}/` : entry.name);
      }
    } finally {
      folder.closeSync();
    }
    return names;
  } catch {
    return undefined; // The rest of the guide is still of use.
  }
}

/** Anyone who can put a file in the workspace chooses its name, which must not pass for a line of the guide. */
function shown(name: string): string {
  return /^[\p{L}\p{M}\p{N}_./@+-]+$/u.test(name) ? name : JSON.stringify(name).replace(/[\p{C}\p{Zl}\p{Zp}]/gu, "?");
}
