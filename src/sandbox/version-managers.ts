// Reads the files of pyenv, asdf, mise, uv and Poetry in place of running them. A pyenv shim takes longer than a whole session start,
// and would follow a .python-version that a cell wrote to a program that the cell wrote.
import { createHash } from "node:crypto";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { entryAt, isProgram, readSettings, upwardsFrom } from "../files/paths.ts";
import { namesIn } from "./installation.ts";

export function isPyenvShim(path: string): boolean {
  return basename(dirname(path)) === "shims" && entryAt(join(path, "../../versions")) !== undefined;
}

/** The installed interpreter that the shim stands for in this workspace. Nothing if it defers to the system's. */
export function behindPyenvShim(shim: string, workspace: string): string | undefined {
  const root = dirname(dirname(shim));
  const installed = newestFirst(namesIn(join(root, "versions")));
  const local = upwardsFrom(workspace).map((folder) => join(folder, ".python-version"));
  const choices = [process.env.PYENV_VERSION, ...[...local, join(root, "version")].map(readSettings)];
  for (const wanted of choices.flatMap((text) => text?.replace(/#.*/g, "").match(/[^\s:]+/g) ?? [])) {
    if (wanted === "system") return undefined;
    const name = installedAs(wanted, installed);
    const executable = name && join(root, "versions", name, "bin", basename(shim));
    if (executable && isProgram(executable)) return executable;
  }
  return undefined;
}

/** The folders of the installed versions that a folder of shims stands for here. Nothing for any other folder. */
export function behindShims(folder: string, workspace: string): string[] | undefined {
  if (basename(folder) !== "shims") return undefined;
  if (isPyenvShim(join(folder, "python3"))) {
    const python = behindPyenvShim(join(folder, "python3"), workspace);
    return python ? [dirname(python)] : [];
  }
  const installs = join(folder, "../installs");
  const lists = [...upwardsFrom(workspace), homedir()].map((each) => readSettings(join(each, ".tool-versions")) ?? "");
  const wanted = lists.flatMap((text) => text.split("\n").map((line) => line.trim().split(/\s+/)));
  return namesIn(installs).flatMap((tool) => {
    const version = wanted.find(([name]) => name === tool)?.[1];
    const name = version && installedAs(version, newestFirst(namesIn(join(installs, tool))));
    return name ? ["bin", "go/bin"].map((bin) => join(installs, tool, name, bin)) : [];
  });
}

/** The environment that Poetry keeps for this workspace in its own folder, named by a hash of the path. */
export function poetryEnvironment(workspace: string): string | undefined {
  if (!entryAt(join(workspace, "poetry.lock"))) return undefined;
  const { POETRY_VIRTUALENVS_PATH, POETRY_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  const caches = XDG_CACHE_HOME || join(homedir(), process.platform === "darwin" ? "Library/Caches" : ".cache");
  const folder = POETRY_VIRTUALENVS_PATH || join(POETRY_CACHE_DIR || join(caches, "pypoetry"), "virtualenvs");
  const hash = createHash("sha256").update(workspace).digest("base64url").slice(0, 8);
  const name = newestFirst(namesIn(folder)).find((each) => each.includes(`-${hash}-py`));
  return name && join(folder, name);
}

/** The interpreters that `uv python install` has put on this machine, newest first. */
export function uvPythons(): string[] {
  const data = process.env.XDG_DATA_HOME || join(homedir(), ".local/share");
  const folder = process.env.UV_PYTHON_INSTALL_DIR || join(data, "uv/python");
  const names = newestFirst(namesIn(folder).filter((name) => name.startsWith("cpython-")));
  return names.map((name) => join(folder, name, "bin/python3")).filter(isProgram);
}

function installedAs(wanted: string, installed: string[]): string | undefined {
  return installed.includes(wanted) ? wanted : installed.find((each) => each.startsWith(`${wanted}.`));
}

function newestFirst(names: string[]): string[] {
  // Intl's numeric collation would do, at several milliseconds to load.
  const key = (name: string) => name.replace(/\d+/g, (digits) => digits.padStart(6, "0"));
  return names.toSorted((a, b) => (key(a) < key(b) ? 1 : -1));
}
