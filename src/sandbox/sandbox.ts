import { delimiter, dirname, join, resolve } from "node:path";
import { CellhostError } from "../core/errors.ts";
import type { SandboxOptions } from "../core/options.ts";
import { packageFile } from "../files/package-files.ts";
import { follow, isChangeable, isWithin, outermost } from "../files/paths.ts";
import { trustedPython } from "../process/trusted-python.ts";
import type { Backend, BackendName } from "./backend.ts";
import { cacheEnvironment, openCaches } from "./caches.ts";
import { chooseBackend } from "./choose-backend.ts";
import { parseDomain } from "./domains.ts";
import { guestEnvironment, SYSTEM_PATH } from "./environment.ts";
import { type GitSettings, readGitSettings, writeGitSettings } from "./git-settings.ts";
import { type Grants, grantsFor, type SandboxRequest, widen } from "./grants.ts";
import { describePython, type Interpreter } from "./installation.ts";
import { createProtection } from "./protection.ts";
import { systemPaths } from "./system.ts";
import { findToolchains, type Toolchains } from "./toolchains.ts";
import { verifyUnchanged } from "./watch.ts";

export interface Sandbox {
  backend: BackendName | "none";
  /** The real paths that cells can write. */
  writable: string[];
  /** A Python that no cell can have changed. */
  python(): string;
  /** Throws if this protected file changed while a guest could write it. */
  verify(path: string): void;
  /** Whether guests get this real path read-only. Replacing it from outside would take that guard off. */
  isPinned(path: string): boolean;
  confine(job: ConfineRequest): Promise<Confinement>;
  close(): Promise<void>;
}

export interface ConfineRequest {
  interpreter: Interpreter;
  /** Becomes the guest's HOME and TMPDIR. */
  tempDir: string;
  read: string[];
  write: string[];
  /** For an installer: the whole network, and in exchange no sight of anything that cells can write. */
  network?: true;
}

/** How to start one guest. Call `release` once it has ended. */
export interface Confinement {
  /** The Python that runs the supervisor. */
  python: string;
  prefix: string[];
  landlock?: string[];
  env: Record<string, string>;
  /** Absent without a sandbox. */
  grants?: Grants & { network: boolean | string[] };
  release(): void;
}

/** An installer has the network, so it sees none of the user's programs and downloads. */
const NO_TOOLCHAINS: Toolchains = {
  read: [],
  links: [],
  path: SYSTEM_PATH.split(delimiter),
  shims: [],
  env: () => ({}),
};

/** Checks the workspace and picks a backend. `protect` lists the files that the host runs or takes orders from. */
export async function createSandbox(
  request: SandboxRequest & { protect: string[]; python?: string },
): Promise<Sandbox> {
  const { options } = request;
  const grants = grantsFor(request);
  const verify = (path: string) => verifyUnchanged(grants.stateDir, path);
  let trusted: string | undefined;
  const python = () => (trusted ??= trustedPython(options === false ? [] : grants.write, request.python));
  if (options === false) {
    const confine = async (job: ConfineRequest) => unconfined(job, grants, python());
    return { backend: "none", writable: [], python, verify, isPinned: () => false, confine, close: async () => {} };
  }

  const network = networkOf(options);
  const given = options.env ?? {};
  refuseLoaderVariables(given, grants);
  const backend = await chooseBackend(options, { stateDir: grants.stateDir, writable: grants.write, python });
  const protection = createProtection(grants, request.protect, backend.pins);
  const releases = new Set<() => void>();
  let git: GitSettings | undefined;
  let found: Toolchains | undefined;
  const toolchains = () => (found ??= findToolchains(grants, backend.shims));

  /** A session does without the user's settings if git cannot tell them, and the next one asks again. */
  async function introduceUser(home: string): Promise<void> {
    git ??= await readGitSettings(grants).catch(() => undefined);
    try {
      writeGitSettings(home, git ?? {}, grants);
    } catch {
      // The home folder has them already, or the user's own git cannot read the file either.
    }
  }

  async function confine(job: ConfineRequest): Promise<Confinement> {
    const { interpreter, tempDir } = job;
    // The search takes place while git answers.
    const introduced = job.network ? undefined : introduceUser(tempDir);
    const tools = job.network ? NO_TOOLCHAINS : toolchains();
    await introduced;
    const caches = job.network ? undefined : openCaches(grants.stateDir, grants.workspace);
    const plan = { network: job.network ?? network, tempDir, caches, python: python() };
    const granted = jobGrants(withToolchains(grants, tools), job, plan.network !== false, backend, plan.python);
    const { end, ...pins } = protection.begin();
    const { close, env, cachesAt, ...wrapping } = await backend
      .wrap({ ...granted, ...plan, ...(job.network ? { pinned: [] } : pins) })
      .catch((error) => {
        end();
        throw error;
      });
    const release = () => {
      if (!releases.delete(release)) return;
      close?.();
      end();
    };
    releases.add(release);
    const base = guestEnvironment({ interpreter, workspace: grants.workspace, tempDir, confined: tools });
    const kept = caches ? (cachesAt ?? caches) : join(tempDir, ".cache");
    const builds = tools.env({ caches: kept, home: tempDir, online: plan.network !== false });
    // npm and pip would try an index that they cannot reach for over a minute.
    const offline = plan.network === false && { npm_config_fetch_retries: "0", PIP_RETRIES: "0" };
    return {
      ...wrapping,
      python: plan.python,
      grants: { ...granted, network: plan.network },
      env: { ...base, ...offline, ...builds, ...(caches && cacheEnvironment(kept)), ...env, ...given },
      release,
    };
  }

  async function close(): Promise<void> {
    for (const release of releases) release();
  }
  return {
    backend: backend.name,
    writable: grants.write,
    python,
    verify,
    isPinned: protection.isPinned,
    confine,
    close,
  };
}

function unconfined({ interpreter, tempDir }: ConfineRequest, { workspace }: Grants, python: string): Confinement {
  const env = guestEnvironment({ interpreter, workspace, tempDir });
  return { python, prefix: [], env, release: () => {} };
}

/** What has become a link since it was found, as in an upgrade, stays closed. */
function withToolchains(grants: Grants, { read, links }: Toolchains): Grants {
  const inPlace = read.filter((path) => follow(path).real === path);
  return { ...grants, read: [...grants.read, ...inPlace], links: [...grants.links, ...links] };
}

function jobGrants(grants: Grants, job: ConfineRequest, online: boolean, backend: Backend, python: string): Grants {
  for (const path of [...grants.write, ...grants.read]) {
    if (follow(path).real === path) continue;
    throw new CellhostError("unsafe_workspace", `${path} has been replaced by a link. Look at it, then start again.`);
  }
  const supervisor =
    backend.name === "landlock" || python === job.interpreter.base ? undefined : describePython(python);
  const guests = [packageFile("guests"), packageFile("dist/guest")];
  const read = [...systemPaths(online), ...job.interpreter.read, ...(supervisor?.read ?? []), ...guests, ...job.read];
  const links = [...grants.links, ...job.interpreter.links, ...(supervisor?.links ?? [])];
  const own = [job.tempDir, ...job.write];
  const all = widen({ ...grants, links }, { read, write: own });
  if (!job.network) return all;

  const write = own.map((path) => follow(path).real);
  if (write.some((path) => isWithin(path, [...grants.read, ...grants.write]))) {
    const message = `Cells can see ${dirname(job.tempDir)}, where the installer works. Set TMPDIR to a folder that they cannot.`;
    throw new CellhostError("unsafe_workspace", message);
  }
  return { ...all, read: outermost([...all.read, ...guests]), write };
}

function networkOf({ network = false }: SandboxOptions): boolean | string[] {
  if (!Array.isArray(network)) return network;
  network.forEach(parseDomain);
  return network.length > 0 && network;
}

/** The programs that set the sandbox up start with the guest's variables, and are not yet confined. */
function refuseLoaderVariables(env: Record<string, string>, { workspace, write }: Grants): void {
  for (const [name, value] of Object.entries(env)) {
    if (!/^(DY)?LD_(PRELOAD|AUDIT|LIBRARY_PATH|INSERT_LIBRARIES)$/.test(name)) continue;
    if (!value.split(/[: ]/).some((path) => isChangeable(resolve(workspace, path), write))) continue;
    throw new CellhostError(
      "invalid_option",
      `sandbox.env.${name} would load code that cells can write before the sandbox is up. Set it from a cell instead.`,
    );
  }
}
