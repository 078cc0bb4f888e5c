import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { settingsOf } from "../../config/settings.ts";
import type { ClusterOptions } from "../../core/cluster-options.ts";
import { CellhostError, messageOf } from "../../core/errors.ts";
import type { RuntimeOptions } from "../../core/options.ts";
import { entryAt, follow } from "../../files/paths.ts";
import { LiveSessions } from "../../kernel/live-sessions.ts";
import { openWorkspace } from "../../runtime/workspace-host.ts";
import { WorkspaceHosts } from "../../runtime/workspace-hosts.ts";
import { Bus, type Dialling } from "../wire/bus.ts";
import { appear } from "../wire/node.ts";
import { ObjectStore } from "../wire/object-store.ts";
import { holderOf, newToken, transferBucketOf } from "../wire/subjects.ts";
import { CallerConnection, type ConnectionHost } from "./caller-connection.ts";
import type { WorkerFacts } from "./protocol.ts";
import { ServedWorkspaces } from "./served-workspaces.ts";
import { SessionStore } from "./session-store.ts";
import { SWEEP_EVERY_MS, sweep } from "./sweep.ts";
import { refuseExposedSecrets, serves } from "./workspaces.ts";

export interface WorkerTerms extends Dialling {
  /** Sessions that may be open at once. Default: `limits.maxLiveSessions`. */
  capacity?: number;
  /** Folders in which any workspace is served, besides the worker's own. */
  serve?: string[];
}

export interface Worker {
  facts(): WorkerFacts;
  /** Hands each session back once it is idle, and stops. Cells still running when `cancel` aborts are interrupted. */
  stop(cancel?: AbortSignal): Promise<void>;
}

/** Runs sessions for the cluster's callers, in the sandbox of these options. */
export async function startWorker(
  options: RuntimeOptions & { cluster: ClusterOptions },
  terms: WorkerTerms = {},
): Promise<Worker> {
  const settings = settingsOf(options);
  const { capacity = settings.limits.maxLiveSessions, log = () => {} } = terms;
  const served = { workspace: settings.workspace, serves: (terms.serve ?? []).map(servedFolder) };
  refuseExposedSecrets(settings, [served.workspace, ...served.serves]);
  const liveSessions = new LiveSessions(options.limits?.maxLiveSessions ?? capacity);
  const hosts = new WorkspaceHosts((workspace) => openWorkspace(workspace, settings, liveSessions));
  const { host: main } = await hosts.hold(settings.workspace);

  const id = newToken();
  const address = { kind: "worker", name: id } as const;
  let bus: Bus | undefined;
  let storage: Awaited<ReturnType<typeof openStorage>>;
  try {
    bus = await Bus.connect(options.cluster, "worker", terms);
    storage = await openStorage(bus, transferBucketOf(address));
  } catch (error) {
    await Promise.all([bus?.close(), main.close()]);
    throw error;
  }

  const connections = new Map<string, CallerConnection>();
  let draining = false;
  const facts = (): WorkerFacts => {
    const sessions = [...connections.values()].filter((connection) => connection.occupied).length;
    return { sessions, capacity, draining, sandbox: main.sandbox.backend, ...served };
  };
  const host: ConnectionHost = {
    ...storage,
    id,
    settings,
    liveSessions,
    hasRoom: () => !draining && facts().sessions < capacity,
    admit(workspace) {
      const { real } = follow(workspace);
      if (serves(served, real)) return real;
      throw new CellhostError("unavailable", `The worker ${id} does not serve ${workspace}, which leads to ${real}.`);
    },
    workspaces: new ServedWorkspaces(hosts, storage.store, settings),
  };

  const presence = appear(bus, {
    address,
    id,
    facts,
    accept(link) {
      const connection = new CallerConnection(host, link);
      connections.set(link.terms.id, connection);
      void connection.cleared.then(() => connections.delete(link.terms.id));
    },
  });
  bus.subscribe(holderOf(id), async (question) => {
    const held = await holds(connections.get(question.string()));
    if (question.reply) bus.publish(question.reply, held ? "held" : "free");
  });
  const report = (error: unknown) => draining || log(messageOf(error));
  // NATS may have come back without its storage.
  bus.onReconnect.add(() => void openStorage(bus, transferBucketOf(address)).catch(report));
  const tidy = () => void Promise.all([sweep(storage.store), host.workspaces.tidy()]).catch(report);
  const sweeping = setInterval(tidy, SWEEP_EVERY_MS);
  tidy();
  await bus.persist(() => bus.nc.flush());

  return {
    facts,
    async stop(cancel = new AbortController().signal) {
      draining = true;
      clearInterval(sweeping);
      await drain(
        [...connections.values()].filter((connection) => connection.occupied),
        cancel,
        settings.limits.graceMs + bus.leaseMs,
      );
      presence.withdraw();
      for (const link of presence.links.values()) link.end("it was stopped");
      await Promise.all([...connections.values()].map((connection) => connection.cleared));
      await hosts.close();
      await bus.close();
    },
  };
}

async function openStorage(bus: Bus, transferBucket: string) {
  const [store, transfers] = [await SessionStore.open(bus), new ObjectStore(bus, transferBucket)];
  await bus.persist(() => transfers.create("transfers"));
  return { store, transfers };
}

/** Looks at the caller now, so that the name of one that has just died can be opened without waiting out its lease. */
async function holds(connection: CallerConnection | undefined): Promise<boolean> {
  if (!connection) return false;
  await connection.caller.link.probe();
  if (!connection.caller.link.reason) return true;
  await connection.cleared;
  return false;
}

async function drain(connections: CallerConnection[], cancel: AbortSignal, lastWaitMs: number): Promise<void> {
  for (const connection of connections) connection.caller.notify("drain");
  const cleared = Promise.all(connections.map((connection) => connection.cleared));
  if (!cancel.aborted) await Promise.race([cleared, once(cancel, "abort")]);
  for (const connection of connections)
    connection.interrupt("The cell was interrupted because its worker had to stop.");
  await Promise.race([cleared, delay(lastWaitMs, undefined, { ref: false })]);
}

function servedFolder(path: string): string {
  const { real } = follow(path);
  if (entryAt(real)?.isDirectory()) return real;
  throw new CellhostError("invalid_option", `${path} cannot be served, because it is not a folder.`);
}
