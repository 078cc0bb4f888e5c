import { homedir } from "node:os";
import { basename, delimiter, dirname, join } from "node:path";
import { isProgram, packagesFolder } from "../files/paths.ts";
import type { Interpreter } from "./installation.ts";

export const SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";

interface Guest {
  interpreter: Interpreter;
  workspace: string;
  tempDir: string;
  /** The folders of a confined guest's PATH. */
  confined?: { shims: string[]; path: string[] };
}

/** A guest's variables. Of the host's, only the time zone is passed on, and without a sandbox HOME and PATH. */
export function guestEnvironment({ interpreter, workspace, tempDir, confined }: Guest): Record<string, string> {
  const packages = packagesOf(interpreter, workspace);
  const isPython = interpreter.language === "python";
  const scripts = join(packages, isPython ? "bin" : "node_modules/.bin");
  const rest = confined?.path ?? (process.env.PATH ?? SYSTEM_PATH).split(delimiter);
  const first = isFoundAnyway(interpreter.executable, rest) ? [] : [dirname(interpreter.executable)];
  return {
    // An installed package takes the place of the environment's, so its programs must too.
    PATH: [...new Set([...(confined?.shims ?? []), scripts, ...first, ...rest])].join(delimiter),
    HOME: confined ? tempDir : homedir(),
    TMPDIR: tempDir,
    LANG: process.platform === "darwin" ? "en_US.UTF-8" : "C.UTF-8",
    ...(process.env.TZ ? { TZ: process.env.TZ } : {}),
    // So that a program which a cell starts finds the installed packages too.
    ...(isPython ? { PYTHONPATH: packages } : { NODE_PATH: join(packages, "node_modules") }),
    ...interpreter.env,
  };
}

/** A folder such as /usr/bin must not come first without need, or its programs would hide the user's own versions. */
function isFoundAnyway(executable: string, path: string[]): boolean {
  const folder = dirname(executable);
  const found = path.find((each) => isProgram(join(each, basename(executable))));
  return SYSTEM_PATH.split(delimiter).includes(folder) && found === folder;
}

/** Where packages for this interpreter go: pip's `--target`, or npm's `--prefix`. */
export function packagesOf({ language, version }: Interpreter, workspace: string): string {
  return join(packagesFolder(workspace), language === "python" ? `python${version}` : "node");
}
