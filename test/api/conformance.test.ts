import { conformance } from "../conformance/table.ts";
import { startServer } from "./support.ts";

/** As much of a session as the table uses. */
function sessionOf(request, session: string) {
  const call = (method, params = {}, how = {}) => request(`session.${method}`, { session, ...params }, how);
  return {
    async run(code, { signal = undefined, onOutput = undefined, ...options } = {}) {
      const onNotification = ({ stream, text }) => onOutput({ stream, text });
      return (await call("run", { code, output: onOutput !== undefined, ...options }, { signal, onNotification })).cell;
    },
    get: async (name) => (await call("get", { name })).value,
    set: (name, value) => call("set", { name, value }),
    names: async () => (await call("variables")).variables.map(({ name }) => name),
    complete: async (code) => (await call("complete", { code })).completions,
    fork: async () => sessionOf(request, (await call("fork")).session),
    interrupt: () => call("interrupt"),
    reset: () => call("reset"),
    close: () => call("close"),
    [Symbol.asyncDispose]: () => call("close"),
  };
}

conformance(async (language, { tools = {}, approve = undefined, ...options } = {}) => {
  const { request } = startServer({
    "tool.call": async ({ tool, args, callId }, signal) => ({
      value: await tools[tool].execute(args, { signal, callId }),
    }),
    approve: async ({ gate }, signal) => ({ approval: await approve(gate, { signal }) }),
  });
  const offered = Object.entries(tools).map(([name, { execute: _, ...traits }]) => [name, traits]);
  const init = { protocol: 1, options, tools: Object.fromEntries(offered), approve: approve && "client" };
  await request("initialize", init);
  return sessionOf(request, (await request("runtime.open", { language })).session);
});
