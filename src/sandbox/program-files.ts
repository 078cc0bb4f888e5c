// Which files a program needs. A credential often lies beside one, so only the known parts of an installation are
// opened, and never the folder above them.
import { closeSync, constants, openSync, readSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { entryAt, follow, isProgram, isWithin } from "../files/paths.ts";
import { namesIn } from "./installation.ts";

const PARTS = ["bin", "lib", "lib64", "libexec", "include", "share"];
/** What else an installation needs, by a file that only its kind has. */
const KINDS: Record<string, string[]> = {
  "pkg/tool": ["pkg/tool", "pkg/include", "src", "api", "misc", "VERSION", "go.env"],
  "lib/jrt-fs.jar": ["release", "jmods", "conf/security", "conf/logging.properties", "conf/net.properties"],
  "jre/lib/rt.jar": ["release", "jre"],
  "bin/m2.conf": ["boot", "conf/logging", "conf/toolchains.xml"],
  "pyvenv.cfg": ["pyvenv.cfg"],
  "conda-meta": ["ssl", "plugins", "fonts", "etc/fonts", "go", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"],
};
/** ELF, and Mach-O in its thin and fat forms. */
const COMPILED = ["\x7fELF", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe"];
/** The end of the script that pip writes for a package's command. */
const ENTRY_POINT = /^if __name__ == .__main__.:\n(?: +.*sys\.argv\[0\].*\n)+ +sys\.exit\([\w.]+\(\)\)\n$/m;
/** The script that pnpm writes for one, and the files that it names. */
const LAUNCHER = { start: /^#!\/bin\/sh\nbasedir=\$\(dirname /, target: /"\$basedir\/([^"$]+)"/g };
/** Where only a package manager puts things. */
const MANAGED = /\/(?:(?:\.?asdf|mise)\/installs|\.sdkman\/candidates|\.linuxbrew\/Cellar)\//;
const HEAD_BYTES = 8192;

/** The parts of the installation that has this real folder as its `bin`. None if it is just a folder of programs. */
export function installationOf(bin: string): string[] {
  const prefix = dirname(bin);
  const has = (name: string) => entryAt(join(prefix, name)) !== undefined;
  if (basename(bin) !== "bin" || isGeneral(prefix)) return [];
  const extra = Object.entries(KINDS).flatMap(([mark, parts]) => (has(mark) ? parts : []));
  // A checkout with `bin` and `lib` is someone's project or dotfiles.
  if (extra.length === 0 && (has(".git") || !(has("lib") || has("libexec")))) return [];
  if (extra.length === 0 && isPersonal(prefix) && !looksInstalled(prefix)) return [];
  const parts = [...PARTS, ...extra].filter(has).map((name) => join(prefix, name));
  return parts.filter((part) => isWithin(follow(part).real, [prefix]));
}

/** What to open for the program at this real path. Nothing for a script of the user's own, which may hold a key. */
export function filesOf(program: string): string[] {
  const [modules] = /^.*?\/node_modules(?=\/)/.exec(program) ?? [];
  if (modules && !entryAt(join(modules, "../.git"))) return [modules];
  const folder = dirname(program);
  const installation = installationOf(folder);
  if (installation.length > 0) return installation;
  const isBrowser = entryAt(join(folder, "resources.pak")) && !isGeneral(folder);
  if (isBrowser) return [folder];

  return !isPersonal(program) || isGenerated(program) ? [program] : [];
}

function isPersonal(path: string): boolean {
  return isWithin(path, [follow(homedir()).real, "/home", "/root", "/Users"]);
}

/** Whether a compiler or an installer wrote this program. */
function isGenerated(program: string): boolean {
  const head = headOf(program);
  return COMPILED.includes(head.slice(0, 4)) || ENTRY_POINT.test(head) || LAUNCHER.start.test(head);
}

/** People keep their own scripts in `bin` and `lib` too. A link to a program elsewhere says nothing about this folder. */
function looksInstalled(prefix: string): boolean {
  // The launchers of Gradle, Kotlin and the like are scripts that start the jars in `lib`.
  if (MANAGED.test(prefix) || namesIn(join(prefix, "lib")).some((name) => name.endsWith(".jar"))) return true;
  return namesIn(join(prefix, "bin")).some((name) => {
    const { real } = follow(join(prefix, "bin", name));
    return isWithin(real, [prefix]) && isProgram(real) && isGenerated(real);
  });
}

/** The programs that this file leads to: the Python behind a virtual environment, or those that a launcher names. */
export function startedBy(file: string): string[] {
  if (basename(file) === "pyvenv.cfg") return [join(dirname(file), "bin/python")];
  const head = isProgram(file) ? headOf(file) : "";
  const targets = LAUNCHER.start.test(head) ? [...head.matchAll(LAUNCHER.target)] : [];
  return targets.map(([, path = ""]) => join(dirname(file), path));
}

/** Whether the folder is for all sorts of things, such as `/var`, the home folder or `~/.local`. */
export function isGeneral(folder: string): boolean {
  const { XDG_CONFIG_HOME, XDG_DATA_HOME } = process.env;
  const homes = [...[".local/share", ".config"].map((name) => join(homedir(), name)), XDG_CONFIG_HOME, XDG_DATA_HOME];
  const real = [homedir(), join(homedir(), ".local"), ...homes].flatMap((path) => (path ? follow(path).real : []));
  return dirname(folder) === "/" || real.some((path) => isWithin(path, [folder]));
}

function headOf(file: string): string {
  try {
    const fd = openSync(file, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      const head = Buffer.alloc(HEAD_BYTES);
      return head.toString("latin1", 0, readSync(fd, head));
    } finally {
      closeSync(fd);
    }
  } catch {
    return "";
  }
}
