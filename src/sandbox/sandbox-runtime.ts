import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { follow } from "../files/paths.ts";
import type { Backend, Machine, Plan, Unavailable, Wrapping } from "./backend.ts";
import { namesIn } from "./installation.ts";

/** Seatbelt starts from reading everything, so the places that hold people's files are taken away. */
const PRIVATE = ["/Users", "/Volumes", "/private/tmp", "/private/var/folders", "/private/var/root"];

export async function findSandboxRuntime(_machine: Machine): Promise<Backend | Unavailable> {
  const name = "sandbox-runtime";
  if (process.platform !== "darwin") return { name, reason: "It is for macOS.", fix: 'Use the backend "auto".' };
  return { name, pins: true, gaps: [], shims: ["git"], wrap: wrapInSeatbelt };
}

export async function wrapInSeatbelt(plan: Plan): Promise<Wrapping> {
  // The package's public manager is a singleton with one network policy for the whole process.
  const seatbelt = await import("@anthropic-ai/sandbox-runtime/dist/sandbox/macos-sandbox-utils.js");
  const { startProxy, proxyEnvironment } = await import("./proxy.ts");
  const proxy = Array.isArray(plan.network)
    ? await startProxy(plan.network, { host: "127.0.0.1", port: 0 })
    : undefined;
  const write = plan.write.concat(plan.caches ?? []);
  const command = seatbelt.wrapCommandWithSandboxMacOS({
    // The package points TMPDIR at a folder that all its sandboxes share.
    command: 'TMPDIR="$0" exec "$@"',
    binShell: "/bin/sh",
    needsNetworkRestriction: plan.network !== true,
    // pip and uv check certificates through trustd, which can reach the network. So only the whole network allows it.
    enableWeakerNetworkIsolation: plan.network === true,
    httpProxyPort: proxy?.port,
    readConfig: {
      denyOnly: [...PRIVATE, follow(homedir()).real, plan.stateDir],
      allowWithinDeny: [...plan.read, ...write, ...plan.links.map((link) => link.path)],
    },
    writeConfig: {
      allowOnly: [...write, "/dev/stdout", "/dev/stderr", "/dev/null"],
      denyWithinAllow: plan.pinned.flatMap((path) => around(path, plan.unpinned ?? [])),
    },
  });
  // The guest's PATH starts with folders that cells can write, so the wrapper's `env` must not be looked up there.
  const prefix = ["/bin/sh", "-c", `exec ${command.replace(/^env /, "/usr/bin/env ")} "$0" "$@"`, plan.tempDir];
  return proxy ? { prefix, env: proxyEnvironment(proxy.port), close: proxy.close } : { prefix };
}

/** A denial has no exceptions here, so a folder that needs one is denied by its other entries. */
function around(pinned: string, unpinned: string[]): string[] {
  if (!unpinned.some((path) => dirname(path) === pinned)) return [pinned];
  return namesIn(pinned)
    .map((name) => join(pinned, name))
    .filter((path) => !unpinned.includes(path));
}
