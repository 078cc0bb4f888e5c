import type { ClusterOptions } from "../core/cluster-options.ts";
import { asArray } from "../core/loose-json.ts";
import type { WorkerFacts } from "./sessions/protocol.ts";
import { Bus } from "./wire/bus.ts";
import { type Announcement, discover } from "./wire/discovery.ts";

type Member = Omit<Announcement, "facts">;

export interface ClusterStatus {
  workers: (Member & WorkerFacts)[];
  hosts: (Member & { tools: number; failedServers: string[] })[];
}

const UNKNOWN: WorkerFacts = { sessions: 0, capacity: 0, draining: false, sandbox: "", workspace: "", serves: [] };

/** The workers and tool hosts that answer within about half a second. Throws if NATS cannot be reached. */
export async function clusterStatus(options: ClusterOptions): Promise<ClusterStatus> {
  const bus = await Bus.connect(options, "caller");
  const members = async (kind: "worker" | "host") => {
    const announcements = await discover(bus, kind, { windowMs: 500, patienceMs: 3000 });
    return announcements.sort((a, b) => a.name.localeCompare(b.name));
  };
  const [workers, hosts] = await Promise.all([members("worker"), members("host")]).finally(() => bus.close());
  return {
    workers: workers.map(({ facts, ...member }) => ({ ...UNKNOWN, ...facts, ...member })),
    hosts: hosts.map(({ facts, ...member }) => ({
      ...member,
      tools: typeof facts.tools === "number" ? facts.tools : 0,
      failedServers: asArray(facts.failedServers).filter((name) => typeof name === "string"),
    })),
  };
}
