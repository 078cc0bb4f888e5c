import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createRuntime } from "cellhost";

export const root = join(import.meta.dirname, "..");
export const cache = join(root, ".cache/bench");
const folders = [];

/** The interpreter that cellhost and its peers share. The peers are installed at the first call. */
export function benchPython() {
  const python = join(cache, "python/bin/python");
  if (!existsSync(join(cache, "node_modules/pyodide"))) {
    const run = (command, ...args) => execFileSync(command, args, { stdio: ["ignore", 2, 2] });
    run("python3", "-m", "venv", join(cache, "python"));
    run(python, "-m", "pip", "install", "--quiet", "-r", join(root, "bench/requirements.txt"));
    run("npm", "install", "--prefix", cache, "pyodide");
  }
  return python;
}

export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "cellhost-bench-"));
  folders.push(folder);
  mkdirSync(join(folder, "workspace"));
  return { workspace: join(folder, "workspace"), stateDir: join(folder, "state") };
}

export function cleanUp() {
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true, force: true });
}

/** Gives `work` a runtime with the defaults on: sandbox, record and rollback. */
export async function withRuntime(options, work) {
  const runtime = await createRuntime({ ...scratch(), ...options, python: options.python ?? benchPython() });
  try {
    return await work(runtime);
  } finally {
    await runtime.close();
  }
}

/** Runs a cell that must succeed, and must have this repr if one is given. */
export async function run(session, code, repr, options) {
  const cell = await session.run(code, options);
  assert.equal(cell.status, "ok", cell.error?.message);
  if (repr !== undefined) assert.equal(cell.repr, String(repr));
  return cell;
}

export async function time(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** The median of what `measure` gives, after one round to warm up. */
export async function median(rounds, measure) {
  const samples = [];
  for (let round = 0; round <= rounds; round++) samples.push(await measure(round));
  return samples.slice(1).sort((a, b) => a - b)[rounds >> 1];
}

export function descendants(pid = process.pid) {
  const children = readdirSync(`/proc/${pid}/task`).flatMap((task) =>
    readFileSync(`/proc/${pid}/task/${task}/children`, "utf8").split(" ").filter(Boolean),
  );
  return children.flatMap((child) => [Number(child), ...descendants(child)]);
}

/** Proportional set size, which divides shared pages among those who share them. */
export function pssMiB(pids) {
  const alive = (pid) => !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  const kib = (pid) => Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))?.[1] ?? 0);
  return pids.filter(alive).reduce((sum, pid) => sum + kib(pid), 0) / 1024;
}
