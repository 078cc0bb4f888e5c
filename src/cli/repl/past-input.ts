import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Language } from "../../core/cell.ts";

export const MAX_HISTORY_LINES = 1000;

export interface PastInput {
  /** Newest first. */
  lines: string[];
  add(line: string): void;
}

/** The lines typed in a language, in a plain text file that only the user can read. Several REPLs may share it. */
export function openPastInput(stateDir: string, language: Language): PastInput {
  const folder = join(stateDir, "history");
  const file = join(folder, `${language}.txt`);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  appendFileSync(file, "", { mode: 0o600 });
  const stored = readFileSync(file, "utf8").split(/\r?\n/).filter(Boolean);
  const kept = stored.slice(-MAX_HISTORY_LINES);
  if (stored.length > kept.length) writeFileSync(file, `${kept.join("\n")}\n`);

  const lines = kept.reverse();
  return {
    lines,
    add(line) {
      if (line.trim() === "" || line === lines[0]) return;
      lines.unshift(line);
      appendFileSync(file, `${line}\n`, { mode: 0o600 });
    },
  };
}
