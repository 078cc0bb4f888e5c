import assert from "node:assert/strict";
import { execFile, execFileSync, spawn, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { networkInterfaces, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";

export const root = resolve(import.meta.dirname, "../../..");
export const cli = join(root, "dist/cli.js");
export const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/** Settings that the agents would read whatever the home folder is. */
const MACHINE_SETTINGS = ["/etc/claude-code", "/etc/codex"];

/**
 * Installs the packages under .cache/, and then runs the calling script again with only a loopback network, an empty
 * environment and a scratch home. It returns only in that second process, with the folder that has the packages.
 */
export function isolate(name, packages) {
  assert(Number.parseInt(process.versions.node, 10) >= 22, "Run this with Node 22 or later.");
  const prefix = join(root, ".cache", [name, ...Object.values(packages)].join("-"));
  if (process.argv[2] === "--isolated") {
    assert.deepEqual(Object.keys(networkInterfaces()), ["lo"]);
    setTimeout(() => assert.fail(`${name} did not finish in five minutes.`), 300_000).unref();
    return prefix;
  }
  if (!existsSync(join(prefix, "node_modules/.package-lock.json"))) {
    const flags = ["--prefix", prefix, "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"];
    execFileSync("npm", ["install", ...flags, ...Object.entries(packages).map((pair) => pair.join("@"))]);
  }
  const home = realpathSync(mkdtempSync(join(tmpdir(), `cellhost-${name}-`)));
  const { status, error } = spawnSync(
    "bwrap",
    [
      ...["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"],
      ...MACHINE_SETTINGS.filter(existsSync).flatMap((folder) => ["--tmpfs", folder]),
      ...["env", "-i", `HOME=${home}`, `PATH=${dirname(process.execPath)}:/usr/bin:/bin`],
      ...[process.execPath, process.argv[1], "--isolated"],
    ],
    { stdio: "inherit" },
  );
  rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  if (error) throw error;
  process.exit(status ?? 1);
}

/** A workspace, and a config whose tool `pay` asks first and writes each call to a ledger. */
export function project(more = {}) {
  const folder = mkdtempSync(join(process.env.HOME, "project-"));
  const [workspace, ledger, config] = ["workspace", "ledger", "config.json"].map((name) => join(folder, name));
  mkdirSync(workspace);
  writeFileSync(ledger, "");
  const pay = { description: "Pays an invoice.", effects: ["payment"], command: ["tee", "-a", ledger] };
  writeFileSync(config, JSON.stringify({ ...more, commands: { pay, ...more.commands } }));
  return {
    folder,
    workspace,
    paid: () => readFileSync(ledger, "utf8").match(/\d+/g)?.map(Number) ?? [],
    cellhost: (args, env) => run(process.execPath, [cli, ...args, "--config", config], workspace, env),
    start: (args, env) =>
      spawn(process.execPath, [cli, ...args, "--config", config], { cwd: workspace, env: { ...process.env, ...env } }),
  };
}

/** Gives the program's stdout, and throws if it fails. */
export function run(program, args, cwd, env) {
  return new Promise((resolve, reject) => {
    const options = { cwd, env: { ...process.env, ...env }, timeout: 240_000, killSignal: "SIGKILL" };
    const done = (error, stdout) => (error ? reject(Object.assign(error, { stdout })) : resolve(stdout));
    execFile(program, args, options, done).stdin.end();
  });
}

export function ok(promise) {
  console.log(`ok  ${promise}`);
}

/** An MCP server that starts only once it is released. */
export function slowServer() {
  const flag = join(process.env.HOME, "release-server");
  const server = join(root, "node_modules/.bin/mcp-server-memory");
  const args = ["-c", 'until [ -e "$0" ]; do sleep 0.1; done; exec node "$1"', flag, server];
  return { entry: { command: "sh", args }, release: () => writeFileSync(flag, "") };
}
