// A commit's id depends on its dates. So a command that commits is given a recorded time, and a resume gets the same id.
import childProcess, { type SpawnSyncOptions } from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import { process } from "./builtins.ts";
import { gitClock } from "./recorded.ts";

const NAMES = ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"];
const SHELL = /^(.*\/)?(ba|da|z)?sh$/;
const COMMITS =
  /(?:^|[\s;&|(`/]|-\w*c ['"])git\s(?:[^;&|\n]{0,1000}\s)?(?:am|cherry-pick|commit|commit-tree|merge|notes|pull|rebase|revert|stash|subtree|tag)(?![\w./-])/;
/** Here-documents, escapes, quotes and comments, in which `&` is only a letter. */
const TEXT = /<<-?\s*['"]?(\w+).*?\n\s*\1\b|\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*/gs;
const BACKGROUND = /(?<![&|<>])&(?![&>])/;

export function installGitDates(): void {
  // `spawn`, `exec` and `execFile` all end here, with their arguments checked and in one form.
  const child = childProcess.ChildProcess.prototype as unknown as {
    spawn(options?: { args?: string[]; envPairs?: string[] }): unknown;
  };
  const start = child.spawn;
  child.spawn = function spawn(options) {
    const { args = [], envPairs } = options ?? {};
    const dates = missingDates(args, (name) => envPairs?.some((pair) => pair.startsWith(`${name}=`)));
    envPairs?.push(...dates.map((date) => date.join("=")));
    return start.call(this, options);
  };
  for (const name of ["spawnSync", "execFileSync", "execSync"] as const) {
    const original = childProcess[name] as (...given: unknown[]) => unknown;
    const standIn = (...given: unknown[]) => original(...withDates(given, name === "execSync"));
    Object.assign(childProcess, { [name]: Object.defineProperty(standIn, "name", { value: name }) });
  }
  syncBuiltinESMExports();
}

/** Takes `(command, args?, options?)`, and leaves it to Node to refuse what is wrong. */
function withDates(given: unknown[], isShell: boolean): unknown[] {
  const [command, args] = given;
  const at = Array.isArray(args) || (args == null && given.length > 2) ? 2 : 1;
  const options = (given[at] ?? {}) as SpawnSyncOptions;
  if (typeof command !== "string" || typeof options !== "object") return given;
  const argv = [...(isShell || options.shell ? ["sh"] : []), command, ...(Array.isArray(args) ? args : [])];
  const env = options.env || process.env;
  const dates = missingDates(argv, (name) => env[name] !== undefined);
  if (dates.length === 0) return given;
  // Node also passes on the variables that `env` inherits.
  const dated = Object.setPrototypeOf(Object.fromEntries(dates), env);
  return [...given.slice(0, at), { ...options, env: dated }];
}

/** What to add to the command's environment. Without a zone in the date, git takes the command's own. */
function missingDates(argv: unknown[], isSet: (name: string) => boolean | undefined): [string, string][] {
  const names = commits(argv.map(String)) ? NAMES.filter((name) => !isSet(name)) : [];
  const now = names.length > 0 ? gitClock() : undefined;
  return now === undefined ? [] : names.map((name) => [name, `@${Math.floor(now / 1000)}`]);
}

/** What a shell leaves running would keep the date for good, so a script with `&` does not count. */
function commits(argv: string[]): boolean {
  if (!SHELL.test(argv[0] ?? "")) return COMMITS.test(argv.map((word) => word.replace(/[^\w./-]/g, "_")).join(" "));
  const script = argv.slice(1).join(" ").replaceAll("\\\n", " ");
  return COMMITS.test(script) && !BACKGROUND.test(script.replace(TEXT, "_"));
}
