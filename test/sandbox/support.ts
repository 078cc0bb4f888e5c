import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished, vi } from "vitest";
import type { SandboxOptions } from "../../src/core/options.ts";
import { startProgram } from "../../src/process/program.ts";
import type { Interpreter } from "../../src/sandbox/interpreters.ts";
import { createSandbox } from "../../src/sandbox/sandbox.ts";
import { root, scratch } from "../support/machine.ts";

export const BACKENDS = ["bubblewrap", "landlock"] as const;

const hasBubblewrap = spawnSync("bwrap", ["--unshare-all", "--ro-bind", "/", "/", "true"]).status === 0;

/** The arguments of `context.skip`. */
export function lacking(backend: string): [boolean, string] {
  if (process.platform !== "linux") return [true, "needs Linux"];
  return [backend === "bubblewrap" && !hasBubblewrap, "needs a working bubblewrap"];
}

export function put(path: string, content: string, mode = 0o644) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  chmodSync(path, mode);
  return path;
}

/** Makes an empty home folder the host's, until `vi.unstubAllEnvs()`. */
export function fakeHome(folder: string) {
  const home = join(folder, "home");
  mkdirSync(home);
  const moving = /^(GIT_|XDG_|GO[A-Z]+$|CARGO_|RUSTUP_|JAVA_HOME|COREPACK_HOME|POETRY_|UV_|VIRTUAL_ENV)/;
  for (const name of Object.keys(process.env)) if (moving.test(name)) vi.stubEnv(name, undefined);
  vi.stubEnv("HOME", home);
  vi.stubEnv("GIT_CONFIG_NOSYSTEM", "1");
  return home;
}

/** Copies the built package, with the dependencies that it loads to run a cell. */
export function copyPackage(to: string) {
  const { files } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  for (const name of [...files, "package.json", "node_modules/fastest-levenshtein"]) {
    if (!name.startsWith("!")) cpSync(join(root, name), join(to, name), { recursive: true });
  }
}

/** A loopback server that lives as long as the test, with the paths it was asked for. */
export async function serve(listener: RequestListener = (_, response) => response.end("served")) {
  const asked: string[] = [];
  const server = createServer((request, response) => {
    asked.push(request.url ?? "");
    listener(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  const { port } = server.address() as AddressInfo;
  return { port, url: `http://127.0.0.1:${port}`, asked };
}

/** Runs an interpreter once in a sandbox, without a session. */
export async function runConfined(
  place: { options: SandboxOptions; workspace: string; stateDir: string },
  interpreter: Interpreter,
  args: string[],
  adjust = (landlock: string[]) => landlock,
) {
  const sandbox = await createSandbox({ ...place, protect: [] });
  onTestFinished(() => sandbox.close());
  const confinement = await sandbox.confine({ interpreter, tempDir: scratch().workspace, read: [], write: [] });
  const landlock = confinement.landlock && adjust(confinement.landlock);
  const argv = [interpreter.executable, ...args];
  const program = startProgram({ ...confinement, landlock, argv, cwd: place.workspace });
  const [stdout, stderr] = await Promise.all([text(program.stdout), text(program.stderr), program.exited]);
  return (stdout + stderr).trim();
}
