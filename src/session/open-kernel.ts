import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Language } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import type { SandboxOptions } from "../core/options.ts";
import type { Kernel } from "../kernel/kernel.ts";
import type { KernelOptions } from "../kernel/lifecycle.ts";
import type { LiveSessions } from "../kernel/live-sessions.ts";
import { LocalKernel } from "../kernel/local-kernel.ts";
import { languageOf } from "../languages/index.ts";
import { type Identity, lockSession, readIdentity, sessionFolder, writeIdentity } from "./named.ts";

export interface KernelRequest {
  workspace: string;
  /** Default: the named session's own, else Python. */
  language?: Language;
  name?: string;
  seed?: number;
  /** A folder that `exportCheckpoint` wrote. The name, if any, must be new. */
  startFrom?: string;
  /** The session's own, where it is narrower than the runtime's. */
  sandbox?: SandboxOptions;
  memoryMb?: number;
  /** Further paths that its cells may read. */
  read?: string[];
  /** Whether its policy lets it ask for more than its sandbox gives, and keep what it was given. */
  mayAsk?: boolean;
  /** `"off"` does not look for changed files, and `"list"` keeps no copies of them. Default: as the runtime says. */
  history?: "off" | "list";
  /** Aborts when the session is about to close. */
  signal?: AbortSignal;
}

export interface OpenedKernel<Held = Kernel> {
  kernel: Held;
  language: Language;
  /** A named session's folder, which is ours until `release`. */
  folder?: string;
  release(): unknown;
}

export type KernelSettings = Omit<KernelOptions, "language" | "named" | "seed" | "startFrom"> & {
  liveSessions: LiveSessions;
};

/** Starts a kernel on this machine, continuing the named session if there is one. */
export async function openKernel(
  request: KernelRequest,
  { liveSessions, ...settings }: KernelSettings,
): Promise<OpenedKernel<LocalKernel>> {
  const { workspace, name, startFrom } = request;
  if (name === undefined) {
    const { language = "python", seed } = request;
    return { kernel: await LocalKernel.open({ ...settings, language, seed, startFrom }), language, release() {} };
  }

  const folder = sessionFolder(settings.stateDir, workspace, name);
  const release = await lockSession(folder, name);
  let kernel: LocalKernel | undefined;
  try {
    const known = readIdentity(folder);
    const language = languageFor(request, known);
    const seed = known?.seed ?? request.seed;
    // A checkpoint in a folder that was deleted and made again needs the rest of the session beside it.
    const replicate = async () => {
      if (!kernel || existsSync(join(folder, "session.json"))) return;
      release();
      await lockSession(folder, name);
      writeIdentity(folder, { name, workspace, language, seed: kernel.seed });
    };
    kernel = await LocalKernel.open({
      ...settings,
      language,
      seed,
      startFrom,
      named: { folder, liveSessions, replicate },
    });
    if (!known) writeIdentity(folder, { name, workspace, language, seed: kernel.seed });
    return { kernel, language, folder, release };
  } catch (error) {
    await kernel?.close();
    release();
    throw error;
  }
}

/** The language to open a session in. Throws if the request does not fit the session that is `known` by that name. */
export function languageFor(
  { name, language, startFrom }: Pick<KernelRequest, "name" | "language"> & { startFrom?: unknown },
  known: Identity | undefined,
): Language {
  if (!known) return language ?? "python";
  if (startFrom) {
    throw new CellhostError(
      "session_exists",
      `There is already a session "${name}". Choose another name, or remove it.`,
    );
  }
  if (language && languageOf(known.language).family !== languageOf(language).family) {
    throw new CellhostError(
      "invalid_argument",
      `The session "${name}" is in ${known.language}, not ${language}. Open it in that language, or use another name.`,
    );
  }
  return language ?? known.language;
}
