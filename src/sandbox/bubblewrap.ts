import { dirname, join } from "node:path";
import { packageFile } from "../files/package-files.ts";
import { isChangeable, isWithin, onPath, outermost, upwardsFrom } from "../files/paths.ts";
import type { Backend, Machine, Plan, Unavailable, Wrapping } from "./backend.ts";
import { probe } from "./probe.ts";

const ISOLATION = ["--unshare-all", "--as-pid-1", "--die-with-parent", "--new-session", "--cap-drop", "ALL"];
// Root may change kernel settings through /proc/sys even without capabilities.
const KERNEL_FILES = ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"];
/** In the guest's own network namespace, where every port is free. */
const BRIDGE_PORT = 3128;
/** Away from their own path, so that the guest sees nothing of the state folder. */
const CACHES_AT = "/.cellhost-caches";

export async function findBubblewrap({ stateDir, writable }: Machine): Promise<Backend | Unavailable> {
  const name = "bubblewrap";
  const bwrap = [...onPath("bwrap")].find((path) => !isChangeable(path, writable));
  if (!bwrap) return { name, reason: "bwrap is not on PATH.", fix: "Install the bubblewrap package." };
  const trial = [...ISOLATION, "--ro-bind", "/", "/", ...KERNEL_FILES, "/bin/sh", "-c", ":"];
  const result = await probe(name, [bwrap, ...trial], stateDir);
  if ("failure" in result) {
    const fix = "Allow it to create user namespaces: on Ubuntu with an AppArmor profile, in Docker with --privileged.";
    return { name, reason: `bwrap cannot start a sandbox (${result.failure}).`, fix };
  }
  return { name, pins: true, gaps: [], shims: ["git"], wrap: (plan) => wrap(bwrap, plan) };
}

async function wrap(bwrap: string, plan: Plan): Promise<Wrapping> {
  const network = plan.network === true ? ["--share-net"] : [];
  const prefix = [bwrap, ...ISOLATION, ...network, ...KERNEL_FILES, ...mounts(plan), "--"];
  if (!Array.isArray(plan.network)) return { prefix, cachesAt: CACHES_AT };

  const { proxyEnvironment, startProxy } = await import("./proxy.ts");
  const socket = join(plan.tempDir, ".proxy");
  const proxy = await startProxy(plan.network, { path: socket });
  prefix.push(plan.python, "-I", "-S", packageFile("guests/supervisor/bridge.py"), socket, String(BRIDGE_PORT));
  return { prefix, cachesAt: CACHES_AT, env: proxyEnvironment(BRIDGE_PORT), close: proxy.close };
}

function mounts({ workspace, read, write, links, pinned, unpinned = [], caches }: Plan): string[] {
  const bound = [...read, ...write];
  const needed = links.filter((link) => !isWithin(link.path, [...bound, "/proc", "/dev"]));
  // /tmp is private and writable. The folders above a workspace in it are not, or a write there would seem to succeed.
  const scaffolding = outermost(bound.flatMap((path) => upwardsFrom(dirname(path)).filter(isBelowTmp)));
  return [
    ...["/tmp", ...scaffolding].flatMap((path) => ["--tmpfs", path]),
    ...[...new Map(needed.map((link) => [link.path, link.target]))].flatMap(([path, to]) => ["--symlink", to, path]),
    ...read.flatMap((path) => ["--ro-bind-try", path, path]),
    // The workspace is held too, since the folder above it may be writable.
    ...[...write, ...holders([...pinned, join(workspace, ".cellhost")], write)].flatMap((path) => [
      "--bind",
      path,
      path,
    ]),
    // Sorted, so that what lies inside is mounted later.
    ...[...pinned, ...unpinned]
      .sort()
      .flatMap((path) => [unpinned.includes(path) ? "--bind" : "--ro-bind", path, path]),
    ...(caches ? ["--bind-try", caches, CACHES_AT] : []),
    ...["/", ...scaffolding].flatMap((path) => ["--remount-ro", path]),
  ];
}

/** The folders between a writable root and a pinned path. As mount points they cannot be renamed and replaced. */
function holders(pinned: string[], write: string[]): string[] {
  const above = pinned.flatMap((path) => upwardsFrom(dirname(path)));
  return [...new Set(above)]
    .filter((path) => isWithin(path, write) && !write.includes(path) && !isWithin(path, pinned))
    .sort();
}

function isBelowTmp(path: string): boolean {
  return path.startsWith("/tmp/");
}
