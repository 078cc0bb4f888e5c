import type { Grants } from "./grants.ts";

export type BackendName = "bubblewrap" | "landlock" | "sandbox-runtime";

/** One way to confine a guest, known to work on this machine. */
export interface Backend {
  name: BackendName;
  /** Whether it can keep a path read-only inside a writable folder. */
  pins: boolean;
  /** What this machine's version of it leaves open, beyond what docs/security.md says of all versions. */
  gaps: string[];
  /** The programs that need their script in guests/shims under it. */
  shims: string[];
  wrap(plan: Plan): Promise<Wrapping>;
}

export interface Plan extends Grants {
  /** Real paths inside `write` that must stay as they are. */
  pinned: string[];
  /** Folders that stay writable, although each lies directly in a pinned one. Pins inside them hold. */
  unpinned?: string[];
  network: boolean | string[];
  tempDir: string;
  /** A folder in the state folder that the guest may write too. */
  caches?: string;
  /** The Python that runs the supervisor. */
  python: string;
}

export interface Wrapping {
  prefix: string[];
  landlock?: string[];
  env?: Record<string, string>;
  /** Where the guest finds the plan's `caches`, if not at their own path. */
  cachesAt?: string;
  close?(): void;
}

/** Why a backend cannot be used here, and what would make it work. */
export interface Unavailable {
  name: BackendName;
  reason: string;
  fix: string;
}

export interface Machine {
  stateDir: string;
  writable: string[];
  python(): string;
}
