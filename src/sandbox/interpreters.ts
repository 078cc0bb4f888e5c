import { execFileSync } from "node:child_process";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { CellhostError } from "../core/errors.ts";
import type { SandboxOptions } from "../core/options.ts";
import { entryAt, follow, isChangeable, isProgram, isWithin, movableLink, onPath } from "../files/paths.ts";
import { type Grants, grantsFor } from "./grants.ts";
import { describePython, type Interpreter, releaseOf, venvOf } from "./installation.ts";
import { behindPyenvShim, isPyenvShim, poetryEnvironment, uvPythons } from "./version-managers.ts";

export { findNode, type Interpreter } from "./installation.ts";

const OLDEST_MINOR = 10;
/** Only for guessing names. A later one works too. */
const NEWEST_MINOR = 20;
const SHIM_TIMEOUT_MS = 20_000;

type Reach = Pick<Grants, "workspace" | "read" | "write">;

interface Search {
  python?: string | undefined;
  workspace: string;
  stateDir: string;
  sandbox?: SandboxOptions | false | undefined;
}

/** The `python` option, else `$VIRTUAL_ENV`, the workspace's `.venv` or Poetry's, `python3` on PATH, what uv installed, then `python3.N`. */
export async function findPython({ python, workspace, stateDir, sandbox = {} }: Search): Promise<Interpreter> {
  const grants = grantsFor({ options: sandbox, workspace, stateDir });
  if (sandbox === false) grants.write = [];
  const faults: string[] = [];
  for (const candidate of candidates(python, grants.workspace)) {
    const found = examine(candidate, grants);
    if (typeof found !== "string") return found;
    faults.push(`${candidate} ${found}.`);
  }
  if (faults.length === 0) faults.push(`${python ?? "python3"} is not on PATH.`);
  throw new CellhostError(
    "no_interpreter",
    `No usable Python: ${faults.join(" ")} Install Python 3.${OLDEST_MINOR} or later, or name one in the python option.`,
  );
}

/** The real path of a Python that no cell can have changed or chosen, never a shim. `python` is the option. */
export function findTrustedPython(writable: string[], python?: string): string | undefined {
  // On macOS the system's is a stub that asks for Xcode.
  const system = process.platform === "linux" ? ["/usr/bin/python3"] : [];
  const chosen = () => (python === undefined ? [] : named(python));
  const active = () => (process.env.VIRTUAL_ENV ? [resolve(process.env.VIRTUAL_ENV, "bin/python")] : []);
  for (const search of [() => system, chosen, installed, active]) {
    for (const candidate of search()) {
      if (isChangeable(candidate, writable)) continue;
      const found = examine(candidate, { workspace: "/", read: [], write: writable });
      if (typeof found !== "string" && !isChangeable(found.base, writable)) return found.base;
    }
  }
  return undefined;
}

/** An environment that the user chose is the only candidate: another would silently lack its packages. */
function* candidates(python: string | undefined, workspace: string): Generator<string> {
  const venv = [process.env.VIRTUAL_ENV, join(workspace, ".venv"), poetryEnvironment(workspace)].find(
    (folder) => folder && entryAt(join(folder, "bin/python")),
  );
  if (python !== undefined) yield* named(python);
  else if (venv) yield resolve(venv, "bin/python");
  else yield* installed();
}

function named(python: string): Iterable<string> {
  return python.includes("/") ? [resolve(python.replace(/^~(?=\/)/, () => homedir()))] : onPath(python);
}

/** Where `python3` is too old, a newer one is often beside it under its full name. */
function* installed(): Generator<string> {
  yield* onPath("python3");
  yield* uvPythons();
  for (let minor = NEWEST_MINOR; minor >= OLDEST_MINOR; minor--) yield* onPath(`python3.${minor}`);
}

/** The interpreter, or what is wrong with it. */
function examine(candidate: string, grants: Reach): Interpreter | string {
  if (!isProgram(candidate)) return entryAt(candidate) ? "is not a program, or is a broken link" : "does not exist";
  const executable = describePython(candidate) ? candidate : behindShim(candidate, grants);
  const found = executable ? describePython(executable) : undefined;
  if (!found) return "does not lead to a CPython installation";
  const [major, minor = 0] = releaseOf(found.version).split(".").map(Number);
  if (major !== 3 || minor < OLDEST_MINOR) return `is Python ${found.version}, which is too old`;

  const venv = venvOf(found.executable)?.folder;
  const link = movableLink(follow(dirname(dirname(found.executable))), grants.write);
  if (venv && link && !isWithin(venv, [...grants.write, ...grants.read])) {
    return `leads to the environment ${venv} through ${link.path}, a link that cells can change (if it is the right one, name it by that path)`;
  }
  return { ...found, read: found.read.filter((path) => !isChangeable(path, grants.write)) };
}

function behindShim(shim: string, { workspace, write }: Reach): string | undefined {
  if (isChangeable(shim, write)) return undefined;
  if (isPyenvShim(shim)) return behindPyenvShim(shim, workspace);
  try {
    // Away from the workspace, whose files could otherwise tell the shim what to run.
    return execFileSync(shim, ["-I", "-c", "import sys; print(sys.executable)"], {
      cwd: "/",
      env: { ...process.env, PWD: "/" },
      stdio: ["ignore", "pipe", "ignore"],
      encoding: "utf8",
      timeout: SHIM_TIMEOUT_MS,
    }).trim();
  } catch {
    return undefined;
  }
}
