import { createHash } from "node:crypto";
import { JetStreamApiCodes, JetStreamApiError } from "@nats-io/jetstream";
import { type KV, Kvm } from "@nats-io/kv";
import { CellhostError } from "../../core/errors.ts";
import { checkVersion } from "../../files/json-file.ts";
import type { Identity } from "../../session/named.ts";
import type { Bus } from "../wire/bus.ts";
import { ObjectStore } from "../wire/object-store.ts";
import { CHECKPOINTS_BUCKET, isToken, SESSIONS_BUCKET } from "../wire/subjects.ts";
import type { SessionAddress } from "./protocol.ts";
import { objectsOf, type Snapshot } from "./snapshots.ts";
import type { AttemptObjects } from "./stored-attempt.ts";
import type { HistoryObjects } from "./stored-history.ts";
import type { StoredLog } from "./stored-log.ts";

/** Version 1 has no `log` or `files`, and 2 no `attempt`, `history` or `keys`. A worker that knows only those would sweep their objects away. */
const VERSION = 3;

export interface Holder {
  worker: string;
  link: string;
  leaseMs: number;
}

/** All that the cluster knows of a session. */
export interface Entry {
  /** Absent until it has first been opened. An unnamed session's name is empty. */
  identity?: Identity;
  holder?: Holder;
  /** No step has had a higher number. */
  step?: number;
  checkpoint?: Snapshot;
  /** One that did not restore whole, kept in case the cause is put right. */
  setAside?: Snapshot;
  log?: StoredLog;
  attempt?: AttemptObjects;
  history?: HistoryObjects;
  /** What the names of the objects start with that hold its keys. */
  keys?: string;
  /** Only in a workspace's entry, which has nothing else. `name` is the object that lists its files. */
  files?: { name?: string; generation?: string };
}

export function objectsOfSession({ checkpoint, setAside, log, attempt, history }: Entry): string[] {
  return [
    ...objectsOf(checkpoint, setAside),
    ...(log?.objects ?? []),
    ...(history ? [history.index, ...history.objects] : []),
    ...(attempt ? [attempt.step, ...attempt.contents] : []),
  ];
}

/** The sessions' entries in a key-value bucket, and their checkpoints in an object store. */
export class SessionStore {
  readonly bus: Bus;
  readonly checkpoints: ObjectStore;
  readonly #kv: KV;

  /** Makes the buckets unless they are there. */
  static open(bus: Bus): Promise<SessionStore> {
    return bus.persist(async () => {
      // Without direct reads, every read goes to the leader and none is stale.
      const store = new SessionStore(
        bus,
        await new Kvm(bus.js).create(SESSIONS_BUCKET, { allow_direct: false, replicas: bus.replicas ?? 1 }),
      );
      await bus.replicate(`KV_${SESSIONS_BUCKET}`);
      await store.checkpoints.create("checkpoints");
      return store;
    });
  }

  private constructor(bus: Bus, kv: KV) {
    this.bus = bus;
    this.checkpoints = new ObjectStore(bus, CHECKPOINTS_BUCKET);
    this.#kv = kv;
  }

  /** A key that is not there has an empty entry at revision 0. */
  async read(key: string): Promise<{ entry: Entry; revision: number; writtenAt: number }> {
    const stored = await this.bus.persist(() => this.#kv.get(key));
    const { version = VERSION, ...entry } = stored?.length ? stored.json<Entry & { version: number }>() : {};
    checkVersion(`The cluster's entry ${key}`, version, VERSION);
    return { entry, revision: stored?.revision ?? 0, writtenAt: stored?.created.getTime() ?? 0 };
  }

  /** Gives the new revision, or undefined if the key is no longer at `revision`. This is the fence. */
  write(key: string, entry: Entry, revision: number): Promise<number | undefined> {
    return this.bus.persist(() =>
      this.#kv.put(key, JSON.stringify({ version: VERSION, ...entry }), { previousSeq: revision }).catch((error) => {
        if (error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamWrongLastSequence)
          return undefined;
        throw error;
      }),
    );
  }

  /** Leaves no marker, and spares whatever has been written since `revision`. */
  async erase(key: string, revision: number): Promise<void> {
    const { streams } = await this.bus.js.jetstreamManager();
    const filter = `$KV.${SESSIONS_BUCKET}.${key}`;
    await this.bus.persist(() => streams.purge(`KV_${SESSIONS_BUCKET}`, { filter, seq: revision + 1 }));
  }

  async keys(pattern: string): Promise<string[]> {
    const keys: string[] = [];
    for await (const key of await this.bus.persist(() => this.#kv.keys(pattern))) keys.push(key);
    return keys;
  }
}

export const UNNAMED_KEYS = "unnamed.*";
export const namedKeys = (workspace: string) => `named.${digest(workspace)}.*`;

export const filesKey = (workspace: string) => `files.${digest(workspace)}`;

export function keyOf({ workspace, name, token }: SessionAddress): string {
  if (name !== undefined) return namedKeys(workspace).replace("*", digest(name.normalize()));
  if (!isToken(token)) throw new CellhostError("invalid_argument", "A session needs a name or a token.");
  return UNNAMED_KEYS.replace("*", token);
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 32);
}
