import { decide } from "../calls/policy.ts";
import type { Settings } from "../config/settings.ts";
import type { ClusterOptions } from "../core/cluster-options.ts";
import { messageOf } from "../core/errors.ts";
import { summary } from "../core/text.ts";
import type { Policy, ToolInfo } from "../core/tool.ts";
import { trustedPython } from "../process/trusted-python.ts";
import { grantsFor } from "../sandbox/grants.ts";
import { verifyUnchanged } from "../sandbox/watch.ts";
import { type Catalogue, createCatalogue } from "../tools/catalogue.ts";
import { documentation, signature } from "../tools/describe/signature.ts";
import type { ToolRow, ToolsView } from "./wire.ts";

interface OpenCatalogue {
  catalogue: Catalogue;
  close(): Promise<unknown>;
}

/** The config's tools. Its servers are started when somebody first looks, and none is ever called from here. */
export class ToolListing {
  #started?: { config: string; opening: Promise<OpenCatalogue> };

  /** Starts the servers anew if the settings are not those of the last look. */
  async view(settings: Settings): Promise<ToolsView> {
    const config = JSON.stringify(settings);
    if (this.#started?.config !== config) {
      const opening = this.close().then(() => openCatalogue(settings));
      this.#started = { config, opening };
    }
    const started = this.#started;
    const { catalogue } = await started.opening.catch((error) => {
      if (this.#started === started) this.#started = undefined;
      throw error;
    });
    const { policy = {}, mcpServers = {} } = settings;
    // Tool hosts are listed with their cluster.
    const servers = catalogue.servers().filter(({ name }) => Object.hasOwn(mcpServers, name));
    return { tools: catalogue.list().map((tool) => rowOf(tool, policy)), servers };
  }

  /** Stops the servers. The next look starts them again. */
  async close(): Promise<void> {
    const opening = this.#started?.opening.catch(() => undefined);
    this.#started = undefined;
    await (await opening)?.close();
  }
}

/** This machine's tools do not wait for NATS. Those of tool hosts join them whenever it answers. */
function openCatalogue(settings: Settings): OpenCatalogue {
  const { workspace, stateDir, configPath, cluster } = settings;
  const verify = (path: string) => verifyUnchanged(stateDir, path);
  if (configPath) verify(configPath);
  const python = () =>
    trustedPython(grantsFor({ options: settings.sandbox ?? {}, workspace, stateDir }).write, settings.python);
  const catalogue = createCatalogue({ ...settings, python, verify });
  const closed = new AbortController();
  if (cluster) {
    addToolHosts(catalogue, cluster, closed.signal).catch((error) => {
      if (!closed.signal.aborted) process.emitWarning(`The tools of tool hosts are not listed: ${messageOf(error)}`);
    });
  }
  return { catalogue, close: () => catalogue.close().finally(() => closed.abort()) };
}

async function addToolHosts(catalogue: Catalogue, cluster: ClusterOptions, until: AbortSignal): Promise<void> {
  const { Bus } = await import("../cluster/wire/bus.ts");
  const { discoverHosts } = await import("../cluster/hosts/discover.ts");
  const bus = await Bus.connect(cluster, "caller", { until });
  if (until.aborted) return bus.close();
  until.addEventListener("abort", () => void bus.close());
  discoverHosts(bus, catalogue, cluster.toolHosts);
}

function rowOf(tool: ToolInfo, policy: Policy): ToolRow {
  const decision = decide(tool, [policy]);
  return {
    name: tool.name,
    signatures: { python: signature(tool, "python"), typescript: signature(tool, "typescript") },
    documentation: documentation(tool),
    summary: summary(tool.description),
    effects: tool.effects,
    readOnly: tool.readOnly,
    policy: decision.kind,
    reason: decision.kind === "allow" ? undefined : decision.reason,
  };
}
