import { checkOptions } from "../../config/check-options.ts";
import { CellhostError, messageOf } from "../../core/errors.ts";
import { Peer } from "../../rpc/peer.ts";
import { OfferedStreams } from "../../rpc/streams.ts";
import type { SavedSession } from "../../session/saved-sessions.ts";
import { forgetManifest } from "../files/manifest.ts";
import type { Link } from "../wire/link.ts";
import { Lease, stillHolds } from "./lease.ts";
import type { CallerMethods, OpenRequest, SessionAddress, SessionMethods, WorkerMethods } from "./protocol.ts";
import { servedFiles } from "./served-files.ts";
import { ServedSession, type WorkerContext } from "./served-session.ts";
import type { HeldWorkspace, ServedWorkspaces } from "./served-workspaces.ts";
import { namedKeys, type SessionStore } from "./session-store.ts";
import { noSuchSession } from "./workspaces.ts";

const SESSION_METHODS = [
  ...([
    "run",
    "exec",
    "stopCommand",
    "set",
    "rewind",
    "restore",
    "versions",
    "history",
    "diff",
    "takeNotices",
    "mark",
    "log",
    "getKey",
    "putKey",
    "install",
    "received",
  ] as const),
  ...(["unload", "pause", "newCall", "query", "readOutput", "checkpoint", "export", "reset"] as const),
];

/** What a connection needs of its worker. */
export interface ConnectionHost extends WorkerContext {
  id: string;
  hasRoom(): boolean;
  /** Throws unless the worker serves this workspace. */
  admit(workspace: string): string;
  workspaces: ServedWorkspaces;
}

/** A worker's end of one link. */
export class CallerConnection {
  readonly caller: Peer<CallerMethods, Link>;
  /** Resolves when the link has ended and its session has been put away. */
  readonly cleared: Promise<void>;
  /** Whether it takes up one of the worker's places. */
  occupied = false;
  readonly #host: ConnectionHost;
  #opening?: Promise<unknown>;
  #session?: ServedSession;
  #held?: HeldWorkspace;

  constructor(host: ConnectionHost, link: Link) {
    this.#host = host;
    const session = () => this.#session ?? noSession();
    const held = () => this.#held ?? noSession();
    const streams = new OfferedStreams();
    let removeCopy = async () => {};
    const forwarded = SESSION_METHODS.map((name) => [name, (params: never) => session()[name](params)]);
    this.caller = new Peer(link, {
      ...(Object.fromEntries(forwarded) as Pick<SessionMethods, (typeof SESSION_METHODS)[number]>),
      ...servedFiles(held, host.settings.stateDir, () => this.caller, streams),
      piece: streams.piece,
      dropStream: streams.dropStream,
      async copyFiles(to) {
        removeCopy = await host.workspaces.copy(held().host.workspace, host.admit(to), held().replica !== undefined);
      },
      removeCopy: () => removeCopy(),
      async forget(workspace) {
        await host.workspaces.forget(host.admit(workspace));
        await forgetManifest(host.store, host.admit(workspace));
      },
      open: (spec) => {
        if (this.#opening) throw new CellhostError("invalid_argument", "A link carries one session.");
        const opening = this.#open(spec);
        this.#opening = opening.catch(() => this.#vacate());
        return opening;
      },
      interrupt: () => session().interrupt(),
      close: (spec) => session().close(spec).finally(this.#vacate),
      toolbox: async ({ workspace, language }) => {
        // The toolbox is the worker's own, so any workspace gives the same answer.
        host.admit(workspace);
        const main = await host.workspaces.hold(host.settings.workspace, false);
        return main.host.toolbox(language).finally(main.release);
      },
      sessions: (workspace) => listSaved(host.store, host.admit(workspace)),
      remove: (address) => this.#whileLeased(address, (lease) => lease.destroy()),
      recover: (address) => this.#whileLeased(address, recover),
    } satisfies WorkerMethods);

    this.cleared = link.ended.then(async () => {
      streams.close();
      await this.#opening;
      // The caller may only be cut off, so even a session without a name is kept for it.
      await this.#session?.close({ keep: true }).catch(() => {});
      await this.#vacate();
    });
  }

  interrupt(notice?: string): void {
    this.#session?.interrupt(notice);
  }

  async #open(spec: OpenRequest): ReturnType<WorkerMethods["open"]> {
    const host = this.#host;
    checkOptions({ limits: spec.limits, rollback: spec.rollback, sandbox: spec.sandbox });
    if (!host.hasRoom()) return "full";
    this.occupied = true;
    const files = spec.files || host.settings.cluster?.files === true;
    this.#held = await host.workspaces.hold(host.admit(spec.workspace), files);
    const { session, opened } = await ServedSession.open(host, this.caller, await this.#claim(spec), this.#held, spec);
    this.#session = session;
    return opened;
  }

  #claim(address: SessionAddress): Promise<Lease> {
    const { id: link, leaseMs } = this.caller.link.terms;
    const workspace = this.#host.admit(address.workspace);
    return Lease.claim(this.#host.store, { ...address, workspace }, { worker: this.#host.id, link, leaseMs });
  }

  async #whileLeased<T>(address: SessionAddress, work: (lease: Lease) => Promise<T>): Promise<T> {
    const lease = await this.#claim(address);
    try {
      if (lease.entry.identity) return await work(lease);
      throw noSuchSession(address.workspace, address.name);
    } finally {
      await lease.release();
    }
  }

  readonly #vacate = async (): Promise<void> => {
    const held = this.#held;
    this.#held = undefined;
    await held?.release().catch((error) => process.emitWarning(messageOf(error)));
    this.occupied = false;
  };
}

async function listSaved(store: SessionStore, workspace: string): Promise<SavedSession[]> {
  const all: SavedSession[] = [];
  for (const key of await store.keys(namedKeys(workspace))) {
    const { identity, holder, checkpoint, setAside } = (await store.read(key)).entry;
    if (!identity) continue;
    const { step, savedAt, bytes = 0, skipped = [] } = checkpoint ?? {};
    const open = holder !== undefined && (await stillHolds(store.bus, holder, 500));
    const saved = { step, savedAt, bytes, skipped, setAside: setAside ? [setAside.step] : [] };
    all.push({ name: identity.name, language: identity.language, folder: "JetStream", open, ...saved });
  }
  return all.sort((a, b) => (a.name < b.name ? -1 : 1));
}

async function recover(lease: Lease): Promise<number> {
  const { identity, checkpoint, setAside } = lease.entry;
  if (!setAside) {
    throw new CellhostError("not_found", `The session "${identity?.name}" has no checkpoint that was set aside.`);
  }
  await lease.update({ checkpoint: setAside, setAside: checkpoint?.step === setAside.step ? undefined : checkpoint });
  return setAside.step;
}

function noSession(): never {
  throw new CellhostError("closed", "No session is open on this link.");
}
