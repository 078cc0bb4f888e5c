import { spawn } from "node:child_process";
import { accessSync, constants, existsSync } from "node:fs";
import { join } from "node:path";
import { packageFile } from "../files/package-files.ts";
import { isChangeable } from "../files/paths.ts";
import { describePython } from "../sandbox/installation.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

/** Each program's folder, and the last module in it. */
const PROGRAMS = { guest: ["python/cellhost_guest", "workspace_modules"], supervisor: ["supervisor", "tree"] } as const;
const tried = new Set<string>();

/**
 * A program in the sandbox cannot write its own bytecode, and compiling at every start doubles the time to a first
 * result. So this compiles it once, in the background, unless cells could have changed the interpreter or the files.
 */
export function precompile(program: keyof typeof PROGRAMS, python: string, sandbox: Sandbox): void {
  if (tried.has(`${program} ${python}`)) return;
  const [name, last] = PROGRAMS[program];
  const folder = packageFile(`guests/${name}`);
  if (isChangeable(python, sandbox.writable)) return;
  if (isChangeable(folder, sandbox.writable) && !sandbox.isPinned(folder)) return;
  tried.add(`${program} ${python}`);
  const version = describePython(python)?.version.replace(/\D/g, "");
  if (existsSync(join(folder, "__pycache__", `${last}.cpython-${version}.pyc`))) return;
  try {
    accessSync(folder, constants.W_OK);
  } catch {
    return;
  }
  const compiler = spawn(python, ["-I", "-S", "-m", "compileall", "-q", folder], {
    stdio: "ignore",
    env: {},
    cwd: "/",
  });
  compiler.on("error", () => {}).unref();
}
