// Holds one named session, and calls its methods as its parent asks. `tools.deploy` suspends its cell.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";

const { workspace, stateDir, name, scans, history } = JSON.parse(process.argv[2]);
if (scans) {
  fs.watch = () => {
    throw Object.assign(new Error("ENOSPC: System limit for number of file watchers reached"), { code: "ENOSPC" });
  };
  syncBuiltinESMExports();
}
const { createRuntime } = await import("../../../dist/index.js");

const tools = {
  deploy: { effects: ["deploy"], execute: ({ path }) => fs.readFileSync(join(workspace, path), "utf8") },
  note: { execute: () => "noted" },
};
let runtime;
let session;
let cellId;
const onEvent = (event) => {
  if (event.type === "cell.started") cellId = event.cellId;
};
const own = {
  async open() {
    runtime = await createRuntime({ workspace, stateDir, tools, history, onEvent, approve: "suspend" });
    session = await runtime.open({ name });
    await session.names();
  },
  run: async (code) => ({ ...(await session.run(code)), cellId }),
  resume: async (options) => ({ ...(await session.resume(options)), cellId }),
  close: () => runtime.close(),
};

process.on("disconnect", () => process.exit());
process.on("message", async ({ id, method, args }) => {
  try {
    process.send({ id, value: await (own[method] ? own[method](...args) : session[method](...args)) });
  } catch ({ code, message, stack }) {
    process.send({ id, error: { code, message, stack } });
  }
});
process.send({ id: 0 });
