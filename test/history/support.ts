import { execFileSync, fork } from "node:child_process";
import { once } from "node:events";
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import type { Language, RuntimeOptions, Session } from "../../src/index.ts";
import { scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

/** Each path of a folder with its kind, mode and contents, read without any of the code under test. */
export function treeOf(root: string, folder = ""): Record<string, string> {
  const tree: Record<string, string> = {};
  for (const name of readdirSync(join(root, folder))) {
    const path = join(folder, name);
    const stats = lstatSync(join(root, path));
    const mode = (stats.mode & 0o777).toString(8);
    if (stats.isSymbolicLink()) tree[path] = `link ${readlinkSync(join(root, path))}`;
    else if (stats.isDirectory()) Object.assign(tree, { [path]: `folder ${mode}` }, treeOf(root, path));
    else tree[path] = stats.isFile() ? `file ${mode} ${readFileSync(join(root, path), "latin1")}` : "other";
  }
  return tree;
}

export function put(root: string, files: Record<string, string | Uint8Array>): void {
  for (const [path, data] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), data);
  }
}

/** A session in a workspace that has these files. */
export async function project(
  files: Record<string, string | Uint8Array> = {},
  { language, name, ...options }: RuntimeOptions & { language?: Language; name?: string } = {},
) {
  const { folder, workspace, stateDir } = scratch();
  put(workspace, files);
  const runtime = await openRuntime({ workspace, stateDir, ...options });
  const session = await runtime.open({ language, name });
  const read = (path: string) => readFileSync(join(workspace, path), "utf8");
  return { folder, workspace, stateDir, runtime, session, read };
}

/** Runs a cell that must succeed. */
export async function ok(session: Pick<Session, "run">, code: string) {
  const cell = await session.run(code);
  if (cell.status !== "ok") throw new Error(`${code}\n${cell.error?.traceback || cell.error?.message}`);
  return cell;
}

/** Runs a shell command in a cell, where it must succeed. */
export function sh(session: Pick<Session, "run">, command: string) {
  return ok(
    session,
    `import subprocess; subprocess.run(${JSON.stringify(command)}, shell=True, check=True, capture_output=True)`,
  );
}

/** Runs a shell command as a person would, and gives what it printed. */
export function byHand(cwd: string, command: string): string {
  const env = { PATH: process.env.PATH, HOME: cwd, GIT_CONFIG_NOSYSTEM: "1", GIT_EDITOR: "true" };
  return execFileSync("sh", ["-c", command], { cwd, env, encoding: "utf8", stdio: "pipe" }).trim();
}

export const paths = (list: { path: string }[]) => list.map(({ path }) => path);

/** A named session in a host of its own, which can be killed. */
export function otherHost({ workspace, stateDir }: { workspace: string; stateDir: string }, name = "work") {
  const child = fork(join(import.meta.dirname, "host.mjs"), [workspace, stateDir, name], { execArgv: [] });
  const exited = once(child, "exit");
  const kill = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  onTestFinished(kill);
  const remote =
    <Name extends "run" | "exec" | "reset" | "resume" | "undo" | "redo" | "get" | "checkpoint">(method: Name) =>
    async (...args: Parameters<Session[Name]>): Promise<Awaited<ReturnType<Session[Name]>>> => {
      child.send({ method, args });
      const [{ value, error }] = await once(child, "message");
      if (error) throw Object.assign(new Error(error.message), error);
      return value;
    };
  return {
    run: remote("run"),
    exec: remote("exec"),
    reset: remote("reset"),
    resume: remote("resume"),
    undo: remote("undo"),
    redo: remote("redo"),
    get: remote("get"),
    checkpoint: remote("checkpoint"),
    kill,
  };
}
