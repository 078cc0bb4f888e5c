import { randomInt } from "node:crypto";
import { mkdirSync, readdirSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Language } from "../core/cell.ts";
import { CellhostError, messageOf } from "../core/errors.ts";
import { HOST_FUNCTIONS } from "../core/functions.ts";
import type { Limits } from "../core/options.ts";
import { isWithin, packagesFolder } from "../files/paths.ts";
import { makeGuestScratch, removeScratch } from "../files/scratch.ts";
import { languageOf } from "../languages/index.ts";
import { makeCgroup } from "../process/cgroup.ts";
import { hasProc, listProcesses } from "../process/listing.ts";
import type { Interpreter } from "../sandbox/installation.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { precompile } from "./bytecode.ts";
import { describeDeath } from "./death.ts";
import { Guest } from "./guest.ts";
import { GuestProcess } from "./guest-process.ts";

/** Where guests run, and with what. */
export interface LaunchContext {
  workspace: string;
  sandbox: Sandbox;
  interpreter(language: Language): Promise<Interpreter>;
  limits: Limits;
  toolboxDir?: string;
  preload(language: Language): string[];
}

export interface GuestSpec {
  language: Language;
  standby: boolean;
  /** Default: a new one. */
  seed?: number;
  /** The name of the folder that held the session's HOME, so that paths into it stay true. */
  home?: string;
  /** A guest, live or dead, whose sandbox the new interpreter takes over, with its jobs and standbys. Else it is closed. */
  replacing?: Guest;
  /** Ends the wait, and leaves no process. */
  signal?: AbortSignal;
}

export type Launch = (spec: GuestSpec) => Promise<{ guest: Guest; warnings: string[] }>;

/** The kernel's limit must leave room for the newest standby, the older ones and a checkpoint's writer. */
const CGROUP_TIMES = 4;

/** Starts a guest in the sandbox, and waits until it is ready. */
export async function launchGuest(context: LaunchContext, spec: GuestSpec): ReturnType<Launch> {
  const { replacing, signal } = spec;
  if (replacing) {
    const { language, standby, seed } = replacing.hello;
    const fits = language === spec.language && standby === spec.standby && seed === (spec.seed ?? seed);
    const warnings = fits ? await replacing.restart(signal) : [];
    if (fits && !replacing.death) return { guest: replacing, warnings };
    await replacing.close();
  }
  signal?.throwIfAborted();
  const guest = await spawnGuest(context, spec);
  const [warnings, unlimited] = await Promise.all([guest.start(signal), limitWarnings()]);
  if (!guest.death) return { guest, warnings: [...warnings, ...unlimited] };
  const cause = describeDeath(guest.death, context.limits);
  await guest.close();
  signal?.throwIfAborted();
  throw new CellhostError(
    "guest_failed",
    `The ${spec.language} interpreter ${cause} before it was ready. \`cellhost doctor\` checks the set-up.\n${guest.diagnostics}`.trim(),
  );
}

async function spawnGuest(
  context: LaunchContext,
  { language, standby, home, seed = randomInt(1, 2 ** 31) }: GuestSpec,
): Promise<Guest> {
  const { workspace, limits, toolboxDir } = context;
  const interpreter = await context.interpreter(language);
  const traits = languageOf(language);
  const toolbox = toolboxDir ? toolboxFiles(toolboxDir, traits.toolboxFile) : [];

  // The guest may write in these two but not beside them, so it cannot swap either for a link.
  const scratch = await makeGuestScratch(realpathSync(tmpdir()), home);
  const [tempDir, spool] = [join(scratch, "tmp"), join(scratch, "spool")];
  const releases: (() => unknown)[] = [];
  const release = () => removeScratch(scratch).finally(() => Promise.all(releases.map((each) => each())));
  try {
    for (const folder of [tempDir, spool]) mkdirSync(folder);
    const read = toolboxDir ? [toolboxDir] : [];
    const confinement = await context.sandbox.confine({ interpreter, tempDir, read, write: [spool] });
    releases.push(confinement.release);
    if (traits.interpreter === "python") precompile("guest", interpreter.base, context.sandbox);
    precompile("supervisor", confinement.python, context.sandbox);
    const cgroup = limits.memoryMb ? makeCgroup(CGROUP_TIMES * limits.memoryMb * 2 ** 20) : undefined;
    if (cgroup) releases.push(cgroup.remove);
    const job = {
      ...confinement,
      prefix: [...(cgroup?.prefix ?? []), ...confinement.prefix],
      argv: [interpreter.executable, ...traits.arguments(limits)],
      cwd: workspace,
      env: traits.environment(confinement.env, seed),
    };
    const exits = join(spool, "exits");
    const options = [
      `memory=${Math.ceil(limits.memoryMb)}`,
      `processes=${Math.ceil(limits.maxProcesses)}`,
      ...foldersInMemory(context.sandbox).map((folder) => `tmpfs=${folder}`),
      `exits=${exits}`,
      `remove=${scratch}`,
      `spool=${spool}`,
      ...[tempDir, ...foldersInMemory(context.sandbox).filter((folder) => folder === "/tmp")].map((it) => `keep=${it}`),
    ];
    const fifos = { stdout: join(spool, "stdout"), stderr: join(spool, "stderr") };
    const hello = {
      language,
      seed,
      spool,
      exits,
      standby,
      toolbox,
      functions: HOST_FUNCTIONS,
      packages: packagesFolder(workspace),
      preload: context.preload(language),
      memoryMb: limits.memoryMb,
    };
    const confined = {
      sandbox: context.sandbox,
      workspace,
      interpreter,
      python: confinement.python,
      grants: confinement.grants,
    };
    return new Guest(new GuestProcess(job, options, fifos, release), hello, confined);
  } catch (error) {
    await release();
    throw error;
  }
}

/** The file systems in memory that the sandbox makes for one guest alone. */
function foldersInMemory({ backend, writable }: Sandbox): string[] {
  return backend === "bubblewrap" ? ["/tmp", "/dev"].filter((folder) => !isWithin(folder, writable)) : [];
}

async function limitWarnings(): Promise<string[]> {
  try {
    if (!hasProc()) await listProcesses();
    return [];
  } catch (error) {
    const reason = `this machine has no /proc and \`ps\` failed (${messageOf(error).trim()})`;
    return [`limits.memoryMb and limits.maxProcesses are not enforced, because ${reason}.`];
  }
}

function toolboxFiles(folder: string, wanted: RegExp): string[] {
  try {
    const names = readdirSync(folder).filter((name) => wanted.test(name));
    return names.sort().map((name) => join(folder, name));
  } catch (error) {
    throw new CellhostError("invalid_option", `toolboxDir must be a folder that can be read: ${messageOf(error)}`);
  }
}
