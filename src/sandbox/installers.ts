// The commands that download packages. They hold the user's index credentials, so they run no code that a cell or
// a package wrote: no interpreter from the workspace, no source builds and no install scripts.
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { CellhostError } from "../core/errors.ts";
import { entryAt, follow, isChangeable, onPath } from "../files/paths.ts";
import { type IndexSettings, indexSettings } from "./index-settings.ts";
import { type Interpreter, namesIn, releaseOf } from "./installation.ts";

export interface Installer {
  name: "uv" | "pip" | "npm";
  /** Installs into its working folder. The names follow. */
  argv: string[];
  read: string[];
  env: Record<string, string>;
}

/** `python` runs the installer, which picks packages for Python `version`. */
export function pythonInstaller(python: Interpreter, version: string, writable: string[]): Installer {
  const [forPip, forUv] = [indexSettings("pip", writable), indexSettings("uv", writable)];
  const options = ["--target", ".", "--only-binary", ":all:", "--no-cache-dir"];
  if (python.version !== version) options.push("--python-version", releaseOf(version));
  // An installer picks the compiled packages of its own Python's build, and only pip can be told otherwise.
  const isOtherBuild = python.version.endsWith("t") !== version.endsWith("t");
  if (isOtherBuild) options.push("--abi", `cp${version.replace(".", "")}`);

  const uv = isOtherBuild
    ? undefined
    : trustedPrograms("uv", writable).find((path) => basename(dirname(path)) !== "shims");
  // uv does not read pip's settings, and would go to the public index in place of the user's.
  if (uv && (forUv.namesIndex || !forPip.namesIndex)) {
    const argv = [uv, "pip", "install", "--python", python.base, "--no-progress", ...options];
    return installer("uv", argv, [uv], forUv);
  }
  if (isOtherBuild && forUv.namesIndex && !forPip.namesIndex) {
    const fix = "Name your index in pip's settings too, or keep that Python outside the workspace";
    throw new CellhostError("unavailable", `Only pip can install for Python ${version} from ${python.base}. ${fix}.`);
  }
  const pip = pipOf(python);
  if (!pip) {
    const fix = uv
      ? "Install pip, or name your index in uv's settings too"
      : `Install ${isOtherBuild ? "" : "uv or "}pip`;
    throw new CellhostError("unavailable", `${python.base} has no pip. ${fix}, outside the workspace.`);
  }
  const quiet = ["--no-user", "--no-input", "--no-compile", "--disable-pip-version-check", "--progress-bar", "off"];
  const settings = { ...forPip, env: { ...forPip.env, PIP_REQUIRE_VIRTUALENV: "0", PIP_ROOT_USER_ACTION: "ignore" } };
  return installer("pip", [python.base, "-I", pip, "install", ...quiet, ...options], [], settings);
}

export function nodeInstaller(node: Interpreter, writable: string[]): Installer {
  const beside = follow(join(dirname(node.base), "npm")).real;
  const npm = [beside, ...trustedPrograms("npm", writable)].find(
    (path) => basename(path) === "npm-cli.js" && !isChangeable(path, writable),
  );
  if (!npm) throw new CellhostError("unavailable", "npm was not found. Install it outside the workspace.");
  const options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"];
  const argv = [node.base, npm, "install", ...options, "--cache=../cache", "--git=false", "--no-global", "--save"];
  return installer("npm", argv, [dirname(dirname(npm))], indexSettings("npm", writable));
}

function installer(name: Installer["name"], argv: string[], read: string[], settings: IndexSettings): Installer {
  return { name, argv, read: [...read, ...settings.read], env: { HOME: homedir(), ...settings.env } };
}

function trustedPrograms(name: string, writable: string[]): string[] {
  return [...onPath(name)].filter((path) => !isChangeable(path, writable)).map((path) => follow(path).real);
}

/** A path that Python can run as pip: an installed copy, or the wheel that comes with CPython. */
function pipOf({ base, version }: Interpreter): string | undefined {
  const prefix = dirname(dirname(base));
  const library = join(prefix, "lib", `python${version}`);
  const installed = [join(library, "site-packages/pip"), join(prefix, "lib/python3/dist-packages/pip")];
  const bundled = [join(library, "ensurepip/_bundled"), join(prefix, "share/python-wheels")].flatMap((folder) =>
    namesIn(folder).flatMap((name) => (name.startsWith("pip-") ? join(folder, name, "pip") : [])),
  );
  const runners = installed.map((folder) => join(folder, "__pip-runner__.py"));
  return [...runners, ...installed].find((path) => entryAt(path)) ?? bundled[0];
}
