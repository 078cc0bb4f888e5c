import { spawnSync } from "node:child_process";

/** git with an identity, and with none of this machine's settings. */
export const GIT_ENV = {
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_AUTHOR_NAME: "Ada",
  GIT_AUTHOR_EMAIL: "ada@example.com",
  GIT_COMMITTER_NAME: "Ada",
  GIT_COMMITTER_EMAIL: "ada@example.com",
};

/** Runs a script outside cellhost, up to its first failing command. */
export function attempt(cwd: string, script: string): { ok: boolean; output: string } {
  const env = { PATH: process.env.PATH, LC_ALL: "C", ...GIT_ENV };
  const { status, stdout, stderr, error } = spawnSync("sh", ["-ec", script], { cwd, env, timeout: 30_000 });
  return { ok: status === 0, output: error ? String(error) : `${stdout}${stderr}` };
}

export function shell(cwd: string, script: string): string {
  const { ok, output } = attempt(cwd, script);
  if (!ok) throw new Error(`${script}\n${output}`);
  return output;
}

/** A line of Python that runs a script in a cell, and raises if that fails. */
export function inCell(script: string): string {
  return `done = bash(${JSON.stringify(`set -e; ${script}`)}, env=${JSON.stringify(GIT_ENV)}); assert done.returncode == 0, done`;
}
