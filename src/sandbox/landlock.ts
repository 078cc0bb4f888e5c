import { packageFile } from "../files/package-files.ts";
import type { Backend, Machine, Plan, Unavailable } from "./backend.ts";
import { probe } from "./probe.ts";

const SIGNAL_SCOPE_ABI = 6;
const UNIX_SOCKETS_ABI = 9;
// These settings can hold tokens. Landlock refuses a file where bubblewrap hides it, and a refusal stops git and npm.
const SKIP_SETTINGS = { GIT_CONFIG_NOSYSTEM: "1", NPM_CONFIG_GLOBALCONFIG: "/dev/null", PIP_CONFIG_FILE: "/dev/null" };

export async function findLandlock({ stateDir, python }: Machine): Promise<Backend | Unavailable> {
  const name = "landlock";
  const fix = "It needs Linux 5.13 or later on x86-64 or arm64, with landlock among the kernel's security modules.";
  if (process.platform !== "linux") return { name, reason: "This is not Linux.", fix };
  const result = await probe(name, [python(), "-E", "-S", packageFile("guests/supervisor/landlock.py")], stateDir);
  if ("failure" in result) return { name, reason: `It cannot be applied (${result.failure}).`, fix };

  const abi = Number(result.output);
  const gaps = abi < SIGNAL_SCOPE_ABI ? ["Before Linux 6.12, a cell can send signals to your other processes."] : [];
  return {
    name,
    pins: false,
    gaps,
    shims: abi < UNIX_SOCKETS_ABI ? ["mvn", "chromium"] : ["mvn"],
    wrap: async (plan) => ({ prefix: [], landlock: rules(abi, plan), env: { ...SKIP_SETTINGS, ...javaTemp(plan) } }),
  };
}

/** Java ignores TMPDIR, and /tmp is closed. */
function javaTemp({ tempDir }: Plan): Record<string, string> {
  return { JAVA_TOOL_OPTIONS: `-Djava.io.tmpdir="${tempDir}"` };
}

/** The arguments of `apply` in guests/supervisor/landlock.py. */
function rules(abi: number, { network, read, write, caches }: Plan): string[] {
  const paths = [...read.map((path) => `r${path}`), ...write.concat(caches ?? []).map((path) => `w${path}`)];
  return [String(abi), network === true ? "online" : "offline", ...paths];
}
