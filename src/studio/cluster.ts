import { serves, workspacesOf } from "../cluster/sessions/workspaces.ts";
import { type ClusterStatus, clusterStatus } from "../cluster/status.ts";
import type { ClusterOptions } from "../core/cluster-options.ts";
import { count } from "../core/text.ts";
import type { ClusterMember, ClusterView } from "./wire.ts";

/** The cluster as a launch in `workspace` would find it. Throws if NATS cannot be reached. */
export async function viewCluster(cluster: ClusterOptions, workspace: string): Promise<ClusterView> {
  const { hosts, workers } = await clusterStatus(cluster);
  const silent = [...new Set(cluster.toolHosts)]
    .filter((name) => !hosts.some((host) => host.name === name))
    .map((name): ClusterMember => ({ id: name, name, state: "silent", about: "cluster.toolHosts names it." }));
  return {
    hosts: [...hosts.map((host) => hostOf(host, cluster)), ...silent],
    workers: workers.map((worker) => workerOf(worker, cluster, workspace)),
  };
}

function hostOf(host: ClusterStatus["hosts"][number], { toolHosts }: ClusterOptions): ClusterMember {
  const { id, name, machine, version, tools, failedServers, problem } = host;
  const member = { id, name, about: `${machine} · version ${version}` };
  if (problem) return { ...member, state: "unusable", problem };
  const load = count(tools, "tool");
  if (toolHosts && !toolHosts.includes(name)) return { ...member, load, state: "unused" };
  if (failedServers.length === 0) return { ...member, load, state: "ready" };
  const lines = failedServers.map((server) => `Its MCP server ${server} has failed. The reason stays on ${machine}.`);
  return { ...member, load, state: "serverFailed", problem: lines.join("\n") };
}

function workerOf(worker: ClusterStatus["workers"][number], cluster: ClusterOptions, workspace: string): ClusterMember {
  const { id, machine: name, version, sandbox, sessions, capacity, draining, problem } = worker;
  if (problem) return { id, name, about: `version ${version}`, state: "unusable", problem };
  const about = `${sandbox} · version ${version} · serves ${workspacesOf(worker).join(", ")}`;
  const member = { id, name, about, load: `${sessions} of ${count(capacity, "session")}` };
  if (cluster.sessions === "local") return { ...member, state: "unused" };
  if (!serves(worker, workspace)) return { ...member, state: "elsewhere" };
  return { ...member, state: draining ? "draining" : sessions >= capacity ? "full" : "ready" };
}
