// Installs in two confined steps. The download has the network and the user's credentials, and cannot see the
// workspace. The move into the workspace has neither.
import { randomUUID } from "node:crypto";
import { mkdir, realpath, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { packageFile } from "../files/package-files.ts";
import { isChangeable } from "../files/paths.ts";
import { makeScratch, removeScratch } from "../files/scratch.ts";
import { startProgram } from "../process/program.ts";
import { describeExit } from "../process/supervisor.ts";
import { packagesOf, SYSTEM_PATH } from "./environment.ts";
import { describePython, type Interpreter } from "./installation.ts";
import { type Installer, nodeInstaller, pythonInstaller } from "./installers.ts";
import type { Project } from "./project/read.ts";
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
  /** The project that lists those names. */
  project?: Project;
  signal: AbortSignal;
}

interface Phase extends Partial<Pick<ConfineRequest, "read" | "network">> {
  label: string;
  interpreter: Interpreter;
  argv: string[];
  env?: Record<string, string>;
}

/** What an install came to. Each package has its version. */
export interface Installed {
  installed: string[];
  /** The user's own packages in a project's `node_modules` that are not as the project asks. */
  kept: string[];
}

/** Whether the session surely has all that is asked for. It uses no network. */
export function isSatisfied(job: Installation): Promise<boolean> {
  return inScratch(async (folder) => (await helper(job, "has", folder)).includes("yes"));
}

/** Throws with the installer's own words, having added nothing. Without `downloads` it only links a project's own code. */
export function install(job: Installation, downloads = true): Promise<Installed> {
  return inScratch(async (folder) => {
    const [download, move] = [join(folder, "download"), join(folder, "move")];
    const stage = join(download, "stage");
    await Promise.all([mkdir(stage, { recursive: true }), mkdir(move)]);
    const fetch: Fetch = (runner, { name, argv, read, env }, args) =>
      run(
        job,
        { label: name, interpreter: runner, argv: [...argv, ...args], read, env, network: true },
        download,
        stage,
      );
    if (downloads && job.interpreter.language === "node") await downloadNode(job, stage, fetch);
    else if (downloads) await downloadPython(job, download, fetch, () => helper(job, "list", move));
    const lines = await helper(job, "add", move, stage);
    const kept = lines.flatMap((line) => /^kept (\S+)$/.exec(line)?.[1] ?? []);
    return { installed: lines.filter(isVersioned), kept: kept.filter(isVersioned) };
  });
}

type Fetch = (runner: Interpreter, installer: Installer, args: string[]) => Promise<unknown>;

async function downloadNode({ interpreter, sandbox, names, project }: Installation, stage: string, fetch: Fetch) {
  const installer = nodeInstaller(interpreter, sandbox.writable);
  for (const [path, content] of Object.entries(project?.language === "node" ? project.files : { "package.json": {} })) {
    await mkdir(dirname(join(stage, path)), { recursive: true });
    await writeFile(join(stage, path), JSON.stringify(content));
  }
  // Shallow, so that each package carries its own dependencies and can be added to what is there already.
  if (!project) return fetch(interpreter, installer, ["--install-strategy=shallow", "--", ...names]);
  const whole = ["--install-strategy=hoisted", "--include=dev"];
  // Other managers, and npm with a project's own settings, put up with peers that disagree.
  return fetch(interpreter, installer, whole).catch((error) => {
    if (!String(error).includes("ERESOLVE") && !String(error).includes("legacy-peer-deps")) throw error;
    return fetch(interpreter, installer, [...whole, "--legacy-peer-deps"]);
  });
}

async function downloadPython(job: Installation, folder: string, fetch: Fetch, list: () => Promise<string[]>) {
  const { interpreter, sandbox, names, project } = job;
  const python = safePython(job);
  const installer = pythonInstaller(python, interpreter.version, sandbox.writable);
  const requirements = project?.language === "python" ? project.requirements : undefined;
  if (requirements) await writeFile(join(folder, "requirements.txt"), requirements.join("\n"));
  const wanted = requirements ? ["--requirement", "../requirements.txt"] : ["--", ...names];
  const within = async (versions: string[]) => {
    await writeFile(join(folder, "versions.txt"), versions.join("\n"));
    return fetch(python, installer, ["--constraint", "../versions.txt", ...wanted]);
  };
  if (project?.locked.length || requirements?.some((line) => line.includes("--hash=")))
    return within(project?.locked ?? []);
  // The session may have imported what it has, so those versions stay wherever the request allows.
  return within((await list()).filter(isVersioned)).catch((error) => {
    if (!/constraint|conflict|unsatisfiable|no solution/i.test(String(error))) throw error;
    return fetch(python, installer, wanted);
  });
}

function isVersioned(line: string): boolean {
  return /^[\w@][\w./-]*(==|@)\d[\w.!+-]*$/.test(line);
}

async function inScratch<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = makeScratch(await realpath(tmpdir()));
  return work(folder).finally(() => removeScratch(folder));
}

/** Runs a step of guests/python/installer/main.py, and gives its lines. */
async function helper(
  job: Installation,
  step: "has" | "list" | "add",
  folder: string,
  stage?: string,
): Promise<string[]> {
  const { interpreter, workspace, names, project } = job;
  const { language } = interpreter;
  const runner = language === "node" ? safePython(job) : interpreter;
  // The workspace's own code may have run in this folder, and left a link under any name that it could foresee.
  const file = join(folder, `${randomUUID()}.json`);
  await writeFile(
    file,
    JSON.stringify({ language, names, project, workspace, stage, target: packagesOf(interpreter, workspace) }),
  );
  const argv = [runner.executable, "-B", packageFile("guests/python/installer/main.py"), step, file];
  const phase = { label: "Adding the packages", interpreter: runner, argv, read: stage ? [stage] : [] };
  return (await run(job, phase, folder, folder)).split("\n");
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
