// What a toolchain needs beyond its installation. It builds into the workspace's caches, and may read what the user has
// downloaded. Its settings stay closed, since they hold tokens.
import { homedir } from "node:os";
import { delimiter, dirname, isAbsolute, join } from "node:path";
import { pathToFileURL } from "node:url";
import { packageFile } from "../files/package-files.ts";
import { isProgram, type Link, readSettings } from "../files/paths.ts";
import type { Grants } from "./grants.ts";
import { Openings, openUserPath } from "./user-path.ts";
import { uvPythons } from "./version-managers.ts";

export interface Toolchains {
  read: string[];
  links: Link[];
  /** The folders of the guest's PATH. */
  path: string[];
  /** Folders with a script that stands for the program of its name. */
  shims: string[];
  env(guest: Guest): Record<string, string>;
}

interface Guest {
  /** The workspace's caches, as the guest sees them. */
  caches: string;
  home: string;
  online: boolean;
}

type Variables = (guest: Guest) => Record<string, string | false | undefined>;

/** By the program whose presence calls for it. */
const TOOLCHAINS: Record<string, (openings: Openings) => Variables> = { go, cargo, java, mvn, uv, corepack };

/** `shimmed` are the programs that need a shim under the backend. */
export function findToolchains(grants: Grants, shimmed: string[]): Toolchains {
  const openings = new Openings(grants);
  const path = openUserPath(openings, grants.workspace);
  const has = (name: string) => path.some((folder) => isProgram(join(folder, name)));
  const variables = Object.entries(TOOLCHAINS).flatMap(([name, open]) => (has(name) ? open(openings) : []));
  const shims = [...shimmed, "cargo"].filter(has).map((name) => packageFile("guests/shims", name));
  const env = (guest: Guest) =>
    Object.fromEntries(
      variables.flatMap((of) => Object.entries(of(guest)).flatMap(([name, value]) => (value ? [[name, value]] : []))),
    );
  return { read: openings.read, links: openings.links, path, shims, env };
}

/** The user's modules serve as a proxy. Beside that folder lie clones, whose remotes may have passwords. */
function go(openings: Openings): Variables {
  const settings = process.platform === "darwin" ? "Library/Application Support" : ".config";
  const file = join(folderIn("XDG_CONFIG_HOME", settings), "go/env");
  const saved = (openings.isFixed(file) && readSettings(file)) || "";
  const setting = (name: string) => process.env[name] || new RegExp(`^${name}=(.+)`, "m").exec(saved)?.[1];
  const modules = setting("GOMODCACHE") ?? join(setting("GOPATH")?.split(delimiter)[0] || inHome("go"), "pkg/mod");
  const downloads = opened(openings, join(modules, "cache/download"));
  const local = downloads && pathToFileURL(downloads).href.replace(/[,|]/g, encodeURIComponent);
  return ({ caches, online }) => ({
    GOPATH: join(caches, "go"),
    GOCACHE: join(caches, "go-build"),
    // Online the real proxy comes first, or the latest version would be the latest that the user has.
    GOPROXY: online ? local && `https://proxy.golang.org|${local},direct` : local ? `${local},off` : "off",
    GONOSUMDB: !online && "*",
  });
}

/** cargo has one folder for downloads and builds alike, so guests/shims/cargo links the user's crates into it. */
function cargo(openings: Openings): Variables {
  const rustup = folderIn("RUSTUP_HOME", ".rustup");
  const hasRustup = ["toolchains", "settings.toml"].every((name) => openings.open(join(rustup, name)));
  const registry = join(folderIn("CARGO_HOME", ".cargo"), "registry");
  const hasCrates = ["index", "cache"].every((name) => openings.open(join(registry, name)));
  const { RUSTUP_TOOLCHAIN } = process.env;
  return ({ caches, online }) => ({
    CARGO_HOME: join(caches, "cargo"),
    CARGO_NET_OFFLINE: !online && "true",
    CELLHOST_CARGO_REGISTRY: hasCrates && registry,
    ...(hasRustup && { RUSTUP_HOME: rustup, RUSTUP_AUTO_INSTALL: "0", RUSTUP_TOOLCHAIN }),
  });
}

/** Java takes the home folder from /etc/passwd, so its tools must each be told where they may write. */
function java(openings: Openings): Variables {
  const { JAVA_HOME = "" } = process.env;
  const hasHome = isAbsolute(JAVA_HOME) && openings.openProgram(join(JAVA_HOME, "bin/java"));
  return ({ caches }) => ({ JAVA_HOME: hasHome && JAVA_HOME, GRADLE_USER_HOME: join(caches, "gradle") });
}

function mvn(openings: Openings): Variables {
  const downloads = opened(openings, inHome(".m2/repository"));
  return ({ caches, home }) => {
    const tail = downloads ? ` -Dmaven.repo.local.tail=${downloads}` : "";
    return { MAVEN_SKIP_RC: "1", MAVEN_OPTS: `-Duser.home=${home} -Dmaven.repo.local=${join(caches, "maven")}${tail}` };
  };
}

/** A project's `.venv` may have been made from any Python that uv has installed. */
function uv(openings: Openings): Variables {
  const pythons = uvPythons().filter((python) => openings.openProgram(python));
  const folder = pythons[0] && dirname(dirname(dirname(pythons[0])));
  return () => ({ UV_PYTHON_INSTALL_DIR: folder, UV_LINK_MODE: "copy" });
}

/** It has the pnpm or Yarn that a project asks for. Online it fetches its own, for which it must write. */
function corepack(openings: Openings): Variables {
  const usual = join(folderIn("XDG_CACHE_HOME", ".cache"), "node/corepack");
  const downloads = opened(openings, process.env.COREPACK_HOME || usual);
  return ({ online }) => ({ COREPACK_HOME: !online && downloads });
}

function opened(openings: Openings, path: string): string | undefined {
  return isAbsolute(path) && openings.open(path) ? path : undefined;
}

function folderIn(variable: string, usual: string): string {
  const named = process.env[variable];
  return named && isAbsolute(named) ? named : inHome(usual);
}

function inHome(path: string): string {
  return join(homedir(), path);
}
