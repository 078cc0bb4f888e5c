import { setImmediate } from "node:timers/promises";
import { CellhostError } from "../core/errors.ts";
import type { RuntimeOptions } from "../core/options.ts";
import { CODES, type Incoming, Peer, RpcError } from "../rpc/peer.ts";
import { createRuntime } from "../runtime/create-runtime.ts";
import type { Runtime } from "../runtime/public.ts";
import type { CloseOptions } from "../session/public.ts";
import { type ClientPeer, clientApproval, clientTools, Feed } from "./client.ts";
import { fileHandlers } from "./files.ts";
import { abandonable, checkParams, type Handlers } from "./handlers.ts";
import { PROTOCOL, type Requests } from "./protocol.ts";
import { Held, Sessions } from "./sessions.ts";
import { type LineTransport, MAX_MESSAGE_BYTES } from "./stdio.ts";

/** The options that a client's own are laid over. `config` says whether to read a config file, for this workspace. */
export type Defaults = (wishes: { config: boolean; workspace?: string }) => Promise<RuntimeOptions>;

/** Serves one client with a runtime of its own, until it closes that or the link ends. */
export async function serve(link: LineTransport, defaults: Defaults): Promise<void> {
  const sessions = new Sessions(() => peer);
  const files = fileHandlers(sessions, () => peer);
  let starting: Promise<Runtime> | undefined;
  let started: Runtime | undefined;
  const runtime = () => started ?? notInitialized();

  async function start({
    options,
    config = true,
    tools = {},
    approve,
  }: Parameters<Requests["initialize"]>[0]): Promise<Runtime> {
    const base = await defaults({ config, workspace: options?.workspace });
    const answering = approve === "client" ? clientApproval(peer, sessions.originOf) : (approve ?? base.approve);
    started = await createRuntime({
      ...base,
      ...options,
      limits: { ...base.limits, ...options?.limits },
      history: joinHistory(base.history, options?.history),
      tools: clientTools(peer, sessions.originOf, tools),
      approve: answering,
    });
    started.onToolsChanged(() => link.isBehind || peer.notify("toolsChanged", {}));
    return started;
  }

  async function close(options: CloseOptions): Promise<void> {
    sessions.closeAll();
    files.close();
    await (started ?? (await starting?.catch(() => undefined)))?.close(options);
  }

  async function agent<T>(
    events: boolean | undefined,
    request: Incoming,
    work: (module: AgentModule, how: AgentHow) => Promise<T>,
  ): Promise<T> {
    const feed = new Feed(peer, request);
    const onEvent: AgentHow["onEvent"] = (event) => {
      if ("runId" in event) sessions.agents.set(event.runId, request.id);
      if (events) feed.send("agentEvent", { event });
    };
    return work(await import("../agent/index.ts"), { signal: request.signal, onEvent }).finally(() => {
      for (const [runId, id] of sessions.agents) if (id === request.id) sessions.agents.delete(runId);
      feed.end();
    });
  }

  const handlers: Handlers<""> = {
    ...sessions.handlers,
    ...files.handlers,
    async initialize(params) {
      if (starting)
        throw new CellhostError(
          "invalid_argument",
          "This connection has its runtime. Start another server for another.",
        );
      starting = start(params);
      const { info } = await starting.catch((error) => {
        starting = undefined;
        throw error;
      });
      return { ...info, protocol: PROTOCOL, maxMessageBytes: MAX_MESSAGE_BYTES };
    },
    async "runtime.close"(options) {
      await close(options);
      void setImmediate().then(() => link.end("the runtime was closed"));
    },
    "runtime.open"({ context, ...options }, request) {
      const held = new Held(context);
      return sessions.adopt(runtime().open({ ...options, context: held }), held, request);
    },
    "runtime.instructions": async ({ language, ...options }, request) => ({
      text: await abandonable(runtime().instructions(language, options), request),
    }),
    "runtime.addTools": ({ tools, namespace }) =>
      runtime().addTools(clientTools(peer, sessions.originOf, tools, namespace), { namespace }),
    "runtime.removeTools": ({ names }) => runtime().removeTools(names),
    "runtime.servers": () => ({ servers: runtime().servers() }),
    "runtime.ready": (_, request) => abandonable(runtime().ready(), request),
    "runtime.gates": () => ({ gates: runtime().gates() }),
    "runtime.allGates": async () => ({ gates: await runtime().allGates() }),
    "runtime.answer": ({ gate, allowed, ...options }) => runtime().answer(gate, allowed, options),
    "runtime.sessions": async (options, request) => ({
      sessions: await abandonable(runtime().sessions(options), request),
    }),
    "runtime.forget": (options) => runtime().forget(options),
    "runtime.replay": ({ source, ...options }, { signal }) => runtime().replay(source, { ...options, signal }),
    async "runtime.events"(_, request) {
      const [events, feed] = [runtime().events(), new Feed(peer, request)];
      request.signal.addEventListener("abort", () => void setImmediate().then(events.return));
      for await (const event of events) feed.send("event", { event });
      feed.end();
    },
    "runtime.mask": ({ text }) => ({ text: runtime().mask(text) }),
    "runtime.unmask": ({ text }) => ({ text: runtime().unmask(text) }),
    ask: ({ events, ...options }, request) =>
      agent(events, request, ({ ask }, how) => ask(runtime(), { ...options, ...how })),
    "ask.resume": ({ events, runId, ...options }, request) =>
      agent(events, request, ({ resume }, how) => resume(runtime(), runId, { ...options, ...how })),
  };

  const checked = Object.entries(handlers).map(([method, handler]) => [
    method,
    async (params: unknown = {}, request: Incoming) => {
      try {
        checkParams(method, params);
      } catch (error) {
        files.refused(method, params);
        throw error;
      }
      // A client need not wait for the handshake before it sends more.
      if (!started && method !== "initialize") await starting?.catch(() => {});
      const { fromTool, ...rest } = params as { fromTool?: boolean };
      if (fromTool) sessions.fromTools.add(request);
      return (await handler(rest as never, request)) ?? {};
    },
  ]);
  const peer: ClientPeer = new Peer(link, Object.fromEntries(checked));
  peer.onRefused = files.refused;
  const tooLarge = `A message may be up to ${MAX_MESSAGE_BYTES / 2 ** 20} MiB. Send large data as a file, in pieces.`;
  link.onOversize = (head) => peer.refuse(head, new RpcError(CODES.request, tooLarge, "too_large"));
  link.onNotUtf8 = (text) => peer.refuse(text, new RpcError(CODES.parse, "The message is not UTF-8."));
  await link.ended;
  await close({ resumable: true });
}

type AgentModule = typeof import("../agent/index.ts");
type AgentHow = Pick<Parameters<AgentModule["ask"]>[1], "signal" | "onEvent">;

/** A client cannot read the file, so what it sets must not bring back copies that the file has ruled out. */
function joinHistory(file: RuntimeOptions["history"], own: RuntimeOptions["history"]): RuntimeOptions["history"] {
  if (file === false || own === false) return false;
  const joined = (key: "ignore" | "spare") => [...(file?.[key] ?? []), ...(own?.[key] ?? [])];
  return { ...file, ...own, ignore: joined("ignore"), spare: joined("spare") };
}

function notInitialized(): never {
  throw new CellhostError("closed", `There is no runtime yet. Send initialize first, with "protocol": ${PROTOCOL}.`);
}
