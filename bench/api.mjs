// What `cellhost serve` adds to the library. The two take turns, since the machine's speed drifts.
import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { benchPython, root, run, scratch, time, withRuntime } from "./support.mjs";

const ROUNDS = 40;
const middle = (samples) => samples.sort((a, b) => a - b)[samples.length >> 1];

function connect() {
  const server = spawn(process.execPath, [join(root, "dist/cli.js"), "serve"], { stdio: ["pipe", "pipe", "inherit"] });
  const send = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const waiting = [];
  createInterface(server.stdout).on("line", (line) => {
    const { id, method, result, error } = JSON.parse(line);
    if (method === "tool.call") send({ id, result: { value: 1 } });
    else if (!method) waiting[id - 1](error ? Promise.reject(new Error(error.message)) : result);
  });
  return (method, params) => new Promise((resolve) => send({ id: waiting.push(resolve), method, params }));
}

export default function api() {
  return withRuntime({ tools: { one: { readOnly: true, execute: () => 1 } } }, async (runtime) => {
    const request = connect();
    const options = { ...scratch(), python: benchPython() };
    await request("initialize", { protocol: 1, config: false, options, tools: { one: { readOnly: true } } });

    async function compare(work, language, code, repr, { each = 50, per = 1, target } = {}) {
      const [local, { session }] = [await runtime.open({ language }), await request("runtime.open", { language })];
      const served = { run: async (code) => (await request("session.run", { session, code })).cell };
      const samples = [[], []];
      for (let round = 0; round < 2 * ROUNDS; round++)
        for (let n = 0; n < each; n++)
          samples[round % 2].push(await time(() => run([local, served][round % 2], code, repr)));
      await Promise.all([local.close(), request("session.close", { session })]);
      const [library, through] = samples.map((all) => middle(all) / per);
      return { "work (ms)": work, library, served: through, added: through - library, target };
    }

    const rows = [
      await compare("Trivial Python cell", "python", "1 + 1", 2, { target: "< 0.3" }),
      await compare("Trivial JS cell", "javascript", "1 + 1", 2, { target: "< 0.3" }),
      await compare("A call to the client's tool", "python", "sum(tools.one() for _ in range(200))", 200, {
        each: 1,
        per: 200,
      }),
      await compare("A result of 5 MB", "python", "result = 'x' * 5_000_000", undefined, { each: 1 }),
    ];
    await request("runtime.close", {});
    return rows;
  });
}
