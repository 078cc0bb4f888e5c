// Keeps the session in its working folder by name. An undo, a resume or a person may put a new folder in its place
// between cells, and the process would stay in the old one, where nothing can be found or made.
import { realpathSync } from "node:fs";
import { codeOf } from "../../src/core/errors.ts";
import { process } from "./builtins.ts";
import { WORKSPACE } from "./modules.ts";
import { notify } from "./notices.ts";

const { chdir } = process;

/** Where the next cell is to run. It need not exist until then. */
export let workingFolder = WORKSPACE;

/** Follows every move, even one that a timer makes between cells. */
export function installWorkingFolder(): void {
  process.chdir = (folder) => {
    chdir(folder);
    noteFolder();
  };
}

/** Takes where the process is for where it should be, which follows a folder that the cell has renamed. */
export function noteFolder(): void {
  workingFolder = presentFolder() ?? workingFolder;
}

export function expectFolder(folder: string): void {
  workingFolder = folder;
  tryToEnter(folder);
}

export function enterFolder(): void {
  const code = tryToEnter(workingFolder);
  if (code === undefined || (code === "EACCES" && presentFolder() === workingFolder)) return;
  const fault = code === "ENOENT" ? "no longer exists" : `cannot be entered (${code})`;
  const outcome = tryToEnter(WORKSPACE) ? "" : `, so the session is now in the workspace, ${WORKSPACE}`;
  notify(`The working folder ${workingFolder} ${fault}${outcome}.`);
  workingFolder = WORKSPACE;
}

/** Gives the error's code if it fails. */
function tryToEnter(folder: string): string | undefined {
  try {
    return void chdir(folder);
  } catch (error) {
    return String(codeOf(error));
  }
}

/** `process.cwd()` would give what it has cached. */
function presentFolder(): string | undefined {
  try {
    return realpathSync.native(".");
  } catch {
    return undefined;
  }
}
