import { decide, misspeltRule } from "../../calls/policy.ts";
import { settingsOf } from "../../config/settings.ts";
import type { ClusterOptions } from "../../core/cluster-options.ts";
import { CellhostError, messageOf } from "../../core/errors.ts";
import type { RuntimeOptions } from "../../core/options.ts";
import { failed, type Outcome, type Policy } from "../../core/tool.ts";
import { trustedPython } from "../../process/trusted-python.ts";
import { Peer } from "../../rpc/peer.ts";
import { verifyUnchanged } from "../../sandbox/watch.ts";
import { permitted } from "../../tools/bindings.ts";
import { type Catalogue, createCatalogue } from "../../tools/catalogue.ts";
import { Bus, type Dialling } from "../wire/bus.ts";
import type { Link } from "../wire/link.ts";
import { appear } from "../wire/node.ts";
import { isHostName, newToken } from "../wire/subjects.ts";
import type { HostCallerMethods, HostMethods } from "./protocol.ts";

/** A caller's yes is good for this share of the lease. A host that was held up for longer asks again. */
const YES_LASTS = 0.1;
const WATCH_MS = 500;

export interface ToolHost {
  /** Refuses new calls, lets those under way finish until `cancel` aborts, and then stops the servers. */
  stop(cancel?: AbortSignal): Promise<void>;
}

interface ToolHostState {
  catalogue: Catalogue;
  policies: Policy[];
  stopping: boolean;
  underWay: Set<Promise<unknown>>;
}

/** Offers the tools of these options to the cluster, under `name`. */
export async function startToolHost(
  name: string,
  options: RuntimeOptions & { cluster: ClusterOptions },
  dialling: Dialling = {},
): Promise<ToolHost> {
  if (!isHostName(name)) {
    const rule = "Start with a letter, go on with letters, digits, _ or -, and stay within 64 characters.";
    throw new CellhostError("invalid_argument", `${JSON.stringify(name)} cannot name a tool host. ${rule}`);
  }
  const settings = settingsOf(options);
  const verify = (path: string) => verifyUnchanged(settings.stateDir, path);
  if (settings.configPath) verify(settings.configPath);
  const catalogue = createCatalogue({
    ...settings,
    python: () => trustedPython([settings.workspace], settings.python),
    verify,
  });
  const bus = await Bus.connect(options.cluster, `host.${name}`, dialling).catch(async (error) => {
    await catalogue.close();
    throw error;
  });
  await catalogue.ready();
  for (const { error } of catalogue.servers()) if (error) dialling.log?.(error);

  const state: ToolHostState = { catalogue, policies: [settings.policy ?? {}], stopping: false, underWay: new Set() };
  const callers = new Set<Peer<HostCallerMethods, Link>>();
  const presence = appear(bus, {
    address: { kind: "host", name },
    id: newToken(),
    facts: () => ({
      tools: permitted(catalogue.list(), state.policies).length,
      failedServers: catalogue.servers().flatMap(({ name, error }) => (error ? name : [])),
    }),
    accept(link) {
      const caller = serve(link, state);
      callers.add(caller);
      void link.ended.then(() => callers.delete(caller));
    },
  });
  bus.onReconnect.add(presence.announce);
  presence.announce();
  await bus.persist(() => bus.nc.flush());

  let { version } = catalogue;
  const watch = setInterval(() => {
    if (version !== catalogue.version) for (const caller of callers) caller.notify("toolsChanged");
    version = catalogue.version;
  }, WATCH_MS);

  return {
    async stop(cancel) {
      state.stopping = true;
      clearInterval(watch);
      bus.onReconnect.delete(presence.announce);
      presence.withdraw();
      const hangUp = () => {
        for (const link of presence.links.values()) link.end("it was stopped");
      };
      if (cancel?.aborted) hangUp();
      cancel?.addEventListener("abort", hangUp);
      await Promise.allSettled(state.underWay);
      await Promise.all([...presence.links.values()].map((link) => link.drain()));
      hangUp();
      await Promise.all([catalogue.close(), bus.close()]);
    },
  };
}

function serve(link: Link, state: ToolHostState): Peer<HostCallerMethods, Link> {
  const { catalogue, policies, underWay } = state;
  const resolve = catalogue.resolver("python");

  async function run(spec: Parameters<HostMethods["call"]>[0], signal: AbortSignal): Promise<Outcome> {
    const { call, args, raw, callId } = spec;
    if (state.stopping) return failed("failed", `${spec.tool} did not run, because its tool host is stopping.`);
    const tool = await resolve({ path: [spec.tool], args, raw });
    if ("kind" in tool) return tool;
    const slip = misspeltRule(tool, policies, catalogue.known);
    if (slip) return failed("denied", `The tool host did not call ${tool.name}. ${slip}`);
    if (decide(tool, policies).kind === "deny") return failed("denied", `The tool host does not allow ${tool.name}.`);
    const problem = await tool.check?.(args);
    if (problem) return failed("invalid_arguments", problem);

    for (;;) {
      const asked = performance.now();
      const wanted = await caller.request("mayStart", call);
      if (!wanted || signal.aborted) return failed("failed", `${tool.name} was cancelled and did not run.`);
      if (performance.now() - asked <= link.terms.leaseMs * YES_LASTS) break;
    }
    return tool.invoke(args, { signal, callId, raw });
  }

  const caller: Peer<HostCallerMethods, Link> = new Peer(link, {
    async list({ retry }) {
      const broken = retry ? catalogue.servers().filter((server) => server.state === "failed") : [];
      await Promise.all(broken.map(({ name }) => resolve({ path: [name], args: {} })));
      const offered = permitted(catalogue.list("all"), policies);
      return {
        tools: offered.map(({ name, description, inputSchema, outputSchema = null }) => ({
          name,
          description,
          inputSchema,
          outputSchema,
        })),
        // A server's own error may quote its command line or its stderr, which stay on this machine.
        warnings: catalogue.servers().flatMap(({ name, error }) => (error ? `Its MCP server ${name} has failed.` : [])),
      };
    },
    call(spec, { signal }) {
      const outcome = run(spec, signal).catch((error) => failed("failed", messageOf(error)));
      underWay.add(outcome);
      return outcome.finally(() => underWay.delete(outcome));
    },
  } satisfies HostMethods);
  void link.ended.then(() => caller.cancelAll());
  return caller;
}
