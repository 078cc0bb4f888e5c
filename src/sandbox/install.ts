// Installs in two confined steps. The download has the network and the user's credentials, and cannot see the
// workspace. The move into the workspace has neither.
import { mkdir, realpath, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { packageFile } from "../files/package-files.ts";
import { isChangeable } from "../files/paths.ts";
import { makeScratch, removeScratch } from "../files/scratch.ts";
import { startProgram } from "../process/program.ts";
import { describeExit } from "../process/supervisor.ts";
import { packagesOf, SYSTEM_PATH } from "./environment.ts";
import { describePython, type Interpreter } from "./installation.ts";
import { type Installer, nodeInstaller, pythonInstaller } from "./installers.ts";
import type { ConfineRequest, Sandbox } from "./sandbox.ts";

const MAX_OUTPUT_CHARS = 262_144;
const MAX_ERROR_CHARS = 2000;
/** Time for an interrupted step to remove what it has half copied. The cell does not wait for it. */
const STOP_GRACE_MS = 5000;

export interface Installation {
  sandbox: Sandbox;
  interpreter: Interpreter;
  workspace: string;
  names: string[];
  signal: AbortSignal;
}

interface Phase extends Partial<Pick<ConfineRequest, "read" | "network">> {
  label: string;
  interpreter: Interpreter;
  argv: string[];
  env?: Record<string, string>;
}

/** Whether the session surely has all that is asked for. It uses no network. */
export function isSatisfied(job: Installation): Promise<boolean> {
  const { interpreter, workspace, names } = job;
  return inScratch(async (folder) => {
    const answer =
      interpreter.language === "node"
        ? await helperStep(
            job,
            safePython(job),
            folder,
            [],
            ["has-node", workspace, packagesOf(interpreter, workspace), ...names],
          )
        : await helperStep(job, interpreter, folder, [], ["has-python", ...names]);
    return answer.trim() === "yes";
  });
}

/** Gives the packages that were added, each with its version. Throws with the installer's own words, having added none. */
export function install(job: Installation): Promise<string[]> {
  const { sandbox, interpreter, workspace, names } = job;
  return inScratch(async (folder) => {
    const [download, move] = [join(folder, "download"), join(folder, "move")];
    const stage = join(download, "stage");
    await Promise.all([mkdir(stage, { recursive: true }), mkdir(move)]);
    const python = safePython(job);
    const fetch = (runner: Interpreter, { name, argv, read, env }: Installer, ...more: string[]) => {
      const step = { label: name, interpreter: runner, argv: [...argv, ...more, "--", ...names], read, env };
      return run(job, { ...step, network: true }, download, stage);
    };
    const helper = async (runner: Interpreter, read: string[], ...args: string[]) => {
      const output = await helperStep(job, runner, move, read, args);
      return output.split("\n").filter((line) => /^[\w@][\w./-]*(==|@)\d[\w.!+-]*$/.test(line));
    };
    const target = packagesOf(interpreter, workspace);

    if (interpreter.language === "node") {
      await writeFile(join(stage, "package.json"), "{}");
      await fetch(interpreter, nodeInstaller(interpreter, sandbox.writable));
      return await helper(python, [stage], "add-node", stage, target);
    }
    // The session may have imported what it has, so those versions stay wherever the request allows.
    const installer = pythonInstaller(python, interpreter.version, sandbox.writable);
    const versions = join(download, "versions.txt");
    await writeFile(versions, (await helper(interpreter, [], "list", ...names)).join("\n"));
    await fetch(python, installer, "--constraint", "../versions.txt").catch((error) => {
      if (!/constraint|conflict|unsatisfiable|no solution/i.test(String(error))) throw error;
      return fetch(python, installer);
    });
    return await helper(interpreter, [stage], "add-python", stage, target);
  });
}

async function inScratch<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = makeScratch(await realpath(tmpdir()));
  return work(folder).finally(() => removeScratch(folder));
}

function helperStep(job: Installation, runner: Interpreter, folder: string, read: string[], args: string[]) {
  const argv = [runner.executable, "-B", packageFile("guests/python/installer/main.py"), ...args];
  return run(job, { label: "Adding the packages", interpreter: runner, argv, read }, folder, folder);
}

/** The installation behind the session's Python if no cell can change it, else the supervisor's. */
function safePython({ interpreter, sandbox }: Installation): Interpreter {
  const isSafe = interpreter.language === "python" && !isChangeable(interpreter.base, sandbox.writable);
  const path = isSafe ? interpreter.base : sandbox.python();
  const python = describePython(path);
  if (!python) throw new Error(`${path} is no longer a Python installation.`);
  return python;
}

async function run({ sandbox, signal }: Installation, step: Phase, tempDir: string, cwd: string): Promise<string> {
  const { label, interpreter, argv, read = [], network } = step;
  const confinement = await sandbox.confine({ interpreter, tempDir, read, write: [], network });
  try {
    signal.throwIfAborted();
    const env = step.env
      ? { PATH: SYSTEM_PATH, LANG: confinement.env.LANG, TMPDIR: tempDir, ...step.env }
      : confinement.env;
    const program = startProgram({ ...confinement, argv, cwd, env });
    const stop = () => void program.stop(STOP_GRACE_MS);
    signal.addEventListener("abort", stop);
    program.stdin.end();
    const [stdout, stderr, exit] = await Promise.all([tailOf(program.stdout), tailOf(program.stderr), program.exited]);
    signal.removeEventListener("abort", stop);
    signal.throwIfAborted();
    if (exit.kind === "exited" && exit.code === 0) return stdout;
    const said = `${stdout}\n${stderr}`.replace(/:\/\/[^\s/]*@/g, "://").trim();
    throw new Error(`${label} ${describeExit(exit)}:\n${said.slice(-MAX_ERROR_CHARS)}`);
  } finally {
    confinement.release();
  }
}

async function tailOf(stream: NodeJS.ReadableStream): Promise<string> {
  let text = "";
  for await (const chunk of stream.setEncoding("utf8")) text = (text + chunk).slice(-MAX_OUTPUT_CHARS);
  return text;
}
