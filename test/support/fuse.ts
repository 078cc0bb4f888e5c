import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished, type TestContext } from "vitest";
import { scratch } from "./machine.ts";

/**
 * An empty workspace on a disk that ignores case and Unicode normalization, until the test ends. `backing` has the same
 * files, for reading them quickly. Skips the test where FUSE cannot be mounted.
 */
export async function foldingDisk({ skip }: Pick<TestContext, "skip">) {
  skip(!existsSync("/dev/fuse"), "this machine has no /dev/fuse");
  skip(spawnSync("fusermount3", ["--version"]).status !== 0, "fuse3 is not installed");
  const { folder, workspace, stateDir } = scratch();
  const backing = join(folder, "backing");
  mkdirSync(backing);
  const server = spawn("python3", [join(import.meta.dirname, "folding_disk.py"), backing, workspace]);
  const [exited, complaint] = [once(server, "exit"), text(server.stderr)];
  onTestFinished(async () => {
    spawnSync("fusermount3", ["-u", "-z", workspace]);
    server.kill("SIGKILL");
    await exited;
  });
  const mounted = await Promise.race([once(server.stdout, "data").then(() => true), exited.then(() => false)]);
  if (!mounted) skip(`FUSE cannot be mounted: ${(await complaint).trim()}`);
  return { folder, workspace, stateDir, backing };
}

/** A workspace and a state folder that share a disk of this size, until the test ends. Skips it if it may not mount. */
export function smallDisk({ skip }: Pick<TestContext, "skip">, sizeMb: number) {
  const folder = join(scratch().folder, "disk");
  mkdirSync(folder);
  const { status, stderr, error } = spawnSync("mount", ["-t", "tmpfs", "-o", `size=${sizeMb}m`, "tmpfs", folder]);
  skip(status !== 0, `a tmpfs cannot be mounted: ${String(error ?? stderr).trim()}`);
  onTestFinished(() => void execFileSync("umount", ["--lazy", folder]));
  const workspace = join(folder, "workspace");
  mkdirSync(workspace);
  return { folder, workspace, stateDir: join(folder, "state") };
}
