// What decides the contents of a commit. The user's other settings name programs and credentials, so cells get none.
import { execFile } from "node:child_process";
import { constants, copyFileSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { isChangeable, isFile, onPath } from "../files/paths.ts";
import type { Grants } from "./grants.ts";

/** Values by key, such as `user.name`. */
export type GitSettings = Record<string, string>;

const TIMEOUT_MS = 2000;
const CARRIED = [
  "(user|author|committer)\\.(name|email)",
  "core\\.(excludesfile|attributesfile|autocrlf|eol|safecrlf|filemode|symlinks|ignorecase|precomposeunicode)",
  "core\\.(whitespace|commentchar)",
  "(apply\\.whitespace|commit\\.cleanup|i18n\\.commitencoding|init\\.defaultbranch)",
  "(merge\\.(ff|renormalize)|pull\\.(ff|rebase))",
  // Without its command a required filter, such as that of LFS, stops `git add`, which would commit the file unfiltered.
  "filter\\.[a-z0-9_-]+\\.required",
].join("|");
/** The settings that name a file, with the name under which git finds it by default. */
const FILES = { "core.excludesfile": "ignore", "core.attributesfile": "attributes" };

/** Rejects if git fails. */
export async function readGitSettings({ workspace, write }: Grants): Promise<GitSettings> {
  const { GIT_AUTHOR_NAME, GIT_AUTHOR_EMAIL } = process.env;
  const files = settingsFiles().filter((file) => existsSync(file) && !isChangeable(file, write));
  const git = files.length > 0 && [...onPath("git")].find((path) => !isChangeable(path, write));
  const entries = git ? (await Promise.all(files.map((file) => ask(git, file, workspace)))).flat() : [];
  // An included file that cells can write must not choose which of the user's files is copied.
  const trusted = entries.filter(({ key, origin }) => !(key in FILES && isChangeable(origin, write)));
  return {
    ...Object.fromEntries(trusted.map(({ key, value }) => [key, value])),
    ...(GIT_AUTHOR_NAME && { "user.name": GIT_AUTHOR_NAME }),
    ...(GIT_AUTHOR_EMAIL && { "user.email": GIT_AUTHOR_EMAIL }),
  };
}

/** Gives a new guest's home folder the settings, and copies of the user's ignore and attributes files. */
export function writeGitSettings(home: string, settings: GitSettings, { workspace, write }: Grants): void {
  const kept = { ...settings };
  for (const [key, name] of Object.entries(FILES)) {
    const named = settings[key]?.replace(/^~(?=\/)/, () => homedir()) ?? join(userFolder(), name);
    const file = resolve(workspace, named);
    if (isChangeable(file, write)) {
      if (key in kept) kept[key] = named; // The guest reads it in place, so a link there leads nowhere new.
      continue;
    }
    delete kept[key];
    if (!isFile(file)) continue;
    mkdirSync(join(home, ".config/git"), { recursive: true });
    copyFileSync(file, join(home, ".config/git", name), constants.COPYFILE_EXCL);
  }
  const text = Object.entries(kept).map(([key, value]) => settingText(key, value));
  if (text.length > 0) writeFileSync(join(home, ".gitconfig"), text.join(""), { flag: "wx" });
}

function userFolder(): string {
  return join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "git");
}

/** A later one overrides an earlier one. */
function settingsFiles(): string[] {
  const { GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM } = process.env;
  const system = /^(1|true|yes|on)$/i.test(GIT_CONFIG_NOSYSTEM ?? "") ? [] : [GIT_CONFIG_SYSTEM || "/etc/gitconfig"];
  const own = GIT_CONFIG_GLOBAL ? [GIT_CONFIG_GLOBAL] : [join(userFolder(), "config"), join(homedir(), ".gitconfig")];
  return [...system, ...own].map((file) => resolve(file));
}

/** git is asked from the workspace, because an `includeIf` may give each project settings of its own. This runs none. */
async function ask(git: string, file: string, workspace: string) {
  const args = ["config", "--file", file, "--includes", "--null", "--show-origin", "--get-regexp", `^(${CARRIED})$`];
  const output = await new Promise<string>((done, fail) => {
    execFile(git, args, { cwd: workspace, env: { HOME: homedir() }, timeout: TIMEOUT_MS }, (error, stdout) =>
      // Code 1 says that none is set.
      error && error.code !== 1 ? fail(error) : done(stdout),
    );
  });
  const entries = [...output.matchAll(/file:([^\0]*)\0([^\n\0]*)(?:\n([^\0]*))?\0/g)];
  return entries.map(([, origin = "", key = "", value = "true"]) => ({ origin, key, value }));
}

function settingText(key: string, value: string): string {
  const quoted = (text: string) => `"${text.replace(/\p{Cc}/gu, " ").replace(/["\\]/g, "\\$&")}"`;
  const [section, ...rest] = key.split(".");
  const name = rest.pop();
  return `[${[section, ...rest.map(quoted)].join(" ")}]\n\t${name} = ${quoted(value)}\n`;
}
