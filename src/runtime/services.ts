import type { Gates } from "../calls/gates.ts";
import type { Vault } from "../calls/pii/vault.ts";
import type { Settings } from "../config/settings.ts";
import type { Masker } from "../core/dispatch-parts.ts";
import type { Runs } from "../runs/runs.ts";
import type { SavedSessions } from "../session/saved-sessions.ts";
import type { OpenSession } from "../session/session.ts";
import type { Catalogue } from "../tools/catalogue.ts";
import type { Runtime } from "./public.ts";
import type { SessionSocket } from "./socket.ts";
import type { WorkspaceHost } from "./workspace-host.ts";
import type { WorkspaceHosts } from "./workspace-hosts.ts";

/** A runtime as this package's front ends see it. */
export interface HostRuntime extends Runtime {
  readonly services: Services;
}

/** What a runtime's sessions share. */
export interface Services {
  settings: Settings;
  catalogue: Catalogue;
  runs: Runs;
  gates: Gates;
  masker?: Masker;
  vault?: Vault;
  /** The open ones, each with its workspace. */
  sessions: Map<OpenSession, string>;
  socket: SessionSocket;
  /** A workspace's named sessions, here or in the cluster. */
  savedSessions(workspace: string): Promise<SavedSessions>;
  /** Removes what a cluster holds of a workspace. */
  forgetElsewhere?(workspace: string): Promise<void>;
  /** Aborts as the runtime begins to close. */
  closing: AbortSignal;
  workspaceHosts: WorkspaceHosts<WorkspaceHost>;
  /** For a brief use. */
  workspaceHost(workspace: string): Promise<WorkspaceHost>;
  /** Throws once the runtime is closing, and otherwise makes its `close` wait for `work`. */
  whileOpen<T>(work: () => Promise<T>): Promise<T>;
}
