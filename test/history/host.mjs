// Holds one named session, and calls its methods as its parent asks. Calls with effects wait at a gate for ever.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { createRuntime } from "../../dist/index.js";

const [workspace, stateDir, name] = process.argv.slice(2);
const tools = {
  pay: { effects: ["payment"], execute: () => "paid" },
  deploy: { effects: ["deploy"], execute: () => "deployed" },
  log: { execute: () => appendFileSync(join(workspace, "tool.log"), "logged\n") },
};
const opening = createRuntime({ workspace, stateDir, tools, approve: "wait" }).then((runtime) =>
  runtime.open({ name }),
);

process.on("message", async ({ method, args }) => {
  try {
    process.send({ value: await (await opening)[method](...args) });
  } catch ({ code, message }) {
    process.send({ error: { code, message } });
  }
});
