// Describes an interpreter from its files alone, because one that cells can change must never run unconfined.
import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { entryAt, follow, isProgram, isWithin, type Link, readSettings } from "../files/paths.ts";

export interface Interpreter {
  language: "python" | "node";
  executable: string;
  /** The real binary of the installation, which for a virtual environment is the one it was made from. */
  base: string;
  /** For Python, the major and minor version only, with `t` after that of a free-threaded build, as in `3.14t`. */
  version: string;
  /** The real paths that it needs to see. */
  read: string[];
  /** The links by which it reaches them. */
  links: Link[];
  env: Record<string, string>;
}

// Never a prefix as a whole, which may be ~/.local, the home folder or a project with a venv at its top.
const PARTS = ["bin", "lib", "lib64", "include"];
const CONDA_PARTS = ["share", "ssl", "libexec", "plugins", "fonts", "etc/fonts"];
const PYTHON_NAME = /^python(\d(\.\d+t?)?)?$/;

/** The CPython installation or virtual environment that `executable` starts. Nothing for a shim or any other file. */
export function describePython(executable: string): Interpreter | undefined {
  const venv = venvOf(executable);
  const own = follow(executable);
  const isCopy = venv?.home !== undefined && isWithin(own.real, [venv.folder]);
  const base = isCopy ? follow(join(venv.home ?? "", `python${venv.version}`)) : own;
  const prefix = dirname(dirname(base.real));
  const library = isProgram(own.real) && isProgram(base.real) ? libraryOf(base.real, prefix) : undefined;
  if (!library) return undefined;

  const version = library.replace("python", "");
  const read = [base.real, ...partsOf(prefix), ...present([`/etc/${library}`])];
  const links = [...own.links, ...base.links];
  const env: Record<string, string> = {};
  if (venv) {
    read.push(join(venv.folder, "pyvenv.cfg"), ...partsOf(venv.folder));
    links.push(...follow(venv.home ?? "/").links);
    env.VIRTUAL_ENV = dirname(dirname(executable));
  }
  const userBase = follow(join(homedir(), ".local")).real;
  const userSite = venv ? [] : present([join(userBase, "lib", library, "site-packages")]);
  if (userSite.length > 0) env.PYTHONUSERBASE = userBase;
  return { language: "python", executable, base: base.real, version, read: [...read, ...userSite], links, env };
}

/** The Node that runs the host. */
export function findNode(): Interpreter {
  const executable = follow(process.execPath).real;
  const prefix = dirname(dirname(executable));
  const installed = entryAt(join(prefix, "include/node")) ?? entryAt(join(prefix, "lib/node_modules"));
  const read = [executable, ...(installed ? partsOf(prefix) : [])];
  return { language: "node", executable, base: executable, version: process.versions.node, read, links: [], env: {} };
}

export function venvOf(executable: string): { folder: string; home?: string; version?: string } | undefined {
  const folder = follow(dirname(dirname(executable))).real;
  const settings = readSettings(join(folder, "pyvenv.cfg"));
  if (settings === undefined) return undefined;
  const release = settings.match(/^version(?:_info)?[ \t]*=[ \t]*(\d+\.\d+)/m)?.[1];
  return {
    folder,
    home: settings.match(/^home[ \t]*=[ \t]*(\/.*)$/m)?.[1]?.trim(),
    version: entryAt(join(folder, `lib/python${release}t`)) ? `${release}t` : release,
  };
}

/** A Python's version without the mark of its build. */
export function releaseOf(version: string): string {
  return version.replace(/t$/, "");
}

export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

/** The name of the standard library's folder, such as `python3.12`, found as CPython finds it: by its os.py. */
function libraryOf(binary: string, prefix: string): string | undefined {
  const name = basename(binary);
  if (!PYTHON_NAME.test(name) || basename(dirname(binary)) !== "bin") return undefined;
  // conda-forge's free-threaded binary has no `t` in its name. Where both builds share a prefix, that is the ordinary one.
  for (const wanted of [name, `${name}t`]) {
    for (const lib of ["lib", "lib64"]) {
      const folder = join(prefix, lib);
      const names = name.includes(".") ? [wanted] : namesIn(folder).filter((each) => each.startsWith(wanted));
      const found = names.filter((each) => PYTHON_NAME.test(each) && entryAt(join(folder, each, "os.py")));
      const real = new Set(found.map((each) => basename(follow(join(folder, each)).real)));
      if (real.size === 1) return [...real][0];
    }
  }
  return undefined;
}

function partsOf(prefix: string): string[] {
  const parts = entryAt(join(prefix, "conda-meta")) ? [...PARTS, ...CONDA_PARTS] : PARTS;
  return present(parts.map((part) => join(prefix, part)));
}

function present(paths: string[]): string[] {
  return paths.filter((path) => existsSync(path));
}
