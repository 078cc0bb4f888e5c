import type { Language } from "../../core/cell.ts";
import type { SandboxOptions } from "../../core/options.ts";
import { failed, type Tool } from "../../core/tool.ts";
import type { Ports } from "../../sandbox/ports.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { globalFunction } from "../bind.ts";

export interface PortsHost {
  ports: Ports;
  sandbox: { options: SandboxOptions | false; current: Sandbox };
  /** Why the session may open none, if that is so. */
  refusal?: string;
}

/** `open_port`, for cells in this language. Without a `host` it only describes itself. */
export function portTool(language: Language, host?: PortsHost): Tool {
  /** With the host's network, a cell's server is on the host's loopback already. */
  const isDirect = () => host?.sandbox.options === false || host?.sandbox.options.network === true;

  function obstacle(): string | undefined {
    if (!host) return "Only a session's cell can open one.";
    if (host.refusal || isDirect() || host.sandbox.current.backend === "bubblewrap") return host.refusal;
    return `Under ${host.sandbox.current.backend} a cell can listen only if it has the whole network. Call request_access with network set to true first.`;
  }

  return globalFunction(
    {
      name: "open_port",
      description:
        "Gives a URL at which the person can open a web server that runs in the sandbox, once they agree. " +
        "It works on their machine only, until the session closes. Start the server as a job, on 127.0.0.1.",
      inputSchema: {
        type: "object",
        properties: { port: { type: "integer", minimum: 1, maximum: 65_535 } },
        required: ["port"],
        additionalProperties: false,
      },
      source: "function",
      readOnly: false,
      effects: ["port"],
      asks: "It lets this machine's programs reach a server in the sandbox. Its pages run in your browser, which has the network.",
      asksEachTime: true,
      async settle(args) {
        const why = obstacle();
        return why ? failed("denied", `The port cannot be opened. ${why}`) : { args };
      },
      skipsApproval: async ({ port }) => host?.ports.has(Number(port)) === true,
      async invoke({ port }) {
        const outside = isDirect() ? port : await host?.ports.open(Number(port));
        return { kind: "returned", value: `http://127.0.0.1:${outside}` };
      },
    },
    language,
  );
}
