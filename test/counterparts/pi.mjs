// Drives the extension with the real pi and a scripted model. It needs Node 22 and a built dist/.
import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { serveToolModel } from "../support/tool-model.mjs";

const root = resolve(import.meta.dirname, "../..");
assert.ok(Number.parseInt(process.versions.node, 10) >= 22, "pi needs Node 22 or later.");
const [bin, oldBin] = ["1.10.0", "0.74.2"].map((version) => {
  const prefix = join(root, `.cache/pi-${version}`);
  const program = join(prefix, "node_modules/.bin/pi");
  const flags = ["--prefix", prefix, "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"];
  if (!existsSync(program)) execFileSync("npm", ["install", ...flags, `@earendil-works/pi-coding-agent@${version}`]);
  return program;
});

const home = mkdtempSync(join(tmpdir(), "cellhost-pi-"));
const workspace = join(home, "project");
const env = { PATH: process.env.PATH, HOME: home, PI_OFFLINE: "1", PI_TELEMETRY: "0", PI_SKIP_VERSION_CHECK: "1" };
const running = new Set();
process.on("exit", () => {
  for (const child of running) child.kill("SIGKILL");
  rmSync(home, { recursive: true, force: true, maxRetries: 5 });
});
setTimeout(() => assert.fail("pi did not finish in five minutes."), 300_000).unref();

// Each prompt is the arguments of the call that the model is to make.
const model = await serveToolModel((prompt) => [JSON.parse(prompt)]);
const scripted = { baseUrl: `${model.url}/v1`, api: "openai-completions", apiKey: "dummy", models: [{ id: "m" }] };
mkdirSync(workspace);
mkdirSync(join(home, ".pi/agent"), { recursive: true });
writeFileSync(join(home, ".pi/agent/models.json"), JSON.stringify({ providers: { scripted } }));
writeFileSync(join(workspace, "note.txt"), "007");
// The RPC mode has no command for /tree.
const goBack = join(home, "go-back.js");
writeFileSync(goBack, 'export default (pi) => pi.registerCommand("back", { handler: (id, c) => c.navigateTree(id) });');

function start(...args) {
  const child = spawn(bin, ["--model", "scripted/m", ...args], { cwd: workspace, env, stdio: ["pipe", "pipe", 2] });
  running.add(child);
  const exited = once(child, "exit").finally(() => running.delete(child));
  return { child, exited };
}

/** One cell in a pi of its own, which has no UI. */
async function printed(code, ...args) {
  const { child, exited } = start(...args, "--print", JSON.stringify({ code }));
  child.stdin.end();
  const text = (await child.stdout.setEncoding("utf8").toArray()).join("");
  assert.deepEqual(await exited, [0, null]);
  return text.trim();
}

function connect(...args) {
  const { child, exited } = start("--mode", "rpc", ...args);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const send = (message) => child.stdin.write(`${JSON.stringify(message)}\n`);
  async function until(wanted, hear) {
    for (;;) {
      const { value, done } = await lines.next();
      assert.ok(!done, "pi ended early.");
      const event = JSON.parse(value);
      assert.ok(event.type !== "extension_error" && event.notifyType !== "warning" && event.success !== false, value);
      hear?.(event);
      if (wanted(event)) return event;
    }
  }
  return {
    send,
    async request(type, fields, hear) {
      send({ type, ...fields });
      return (await until((event) => event.type === "response" && event.command === type, hear)).data;
    },
    async run(code, { language, choose, onUpdate } = {}) {
      const seen = { dialogs: [] };
      send({ type: "prompt", message: JSON.stringify({ code, language }) });
      await until(
        (event) => event.type === "agent_settled",
        (event) => {
          if (event.method === "select") {
            seen.dialogs.push(event.title);
            send({ type: "extension_ui_response", id: event.id, value: event.options.find((o) => choose.test(o)) });
          }
          if (event.toolName !== "execute") return;
          if (event.type === "tool_execution_update") onUpdate?.(event.partialResult.content[0].text);
          if (event.type === "tool_execution_end") Object.assign(seen, event.result, { isError: event.isError });
        },
      );
      return { ...seen, text: seen.content[0].text.replace(/\n\[notice\] The variables were restored.*/, "") };
    },
    kill() {
      child.kill("SIGKILL");
      return exited;
    },
    async close() {
      child.stdin.end();
      assert.deepEqual(await exited, [0, null]);
    },
  };
}

async function check(promise, work) {
  await work();
  console.log(`ok  ${promise}`);
}

await check("an older pi is told which version is needed", async () => {
  const args = ["--model", "scripted/m", "--no-session", "-e", root, "--print", "{}"];
  const { stderr } = spawnSync(oldBin, args, { cwd: workspace, env, input: "", encoding: "utf8", timeout: 60_000 });
  assert.match(stderr, /cellhost needs pi 1\.10 or later/);
});

await check("with pi -e, the model is given the guide and sets a variable", async () => {
  assert.equal(await printed("n = 6 * 7; print('set')", "-e", root), "set");
  assert.match(JSON.stringify(model.requests[0].messages[0]), /llm_query.*tools\.pi\.read\(/);
});

await check("after pi install and a restart, it reads the variable back", async () => {
  execFileSync(bin, ["install", root], { cwd: workspace, env });
  assert.match(await printed("n", "--continue"), /^42\n\[notice\] The variables were restored.*$/);
});

await check("a changing tool is denied where pi has no UI", async () => {
  assert.match(await printed("tools.pi.write(path='a.txt', content='a')", "--no-session"), /needs approval/);
  assert.ok(!existsSync(join(workspace, "a.txt")));
});

const pi = connect("--continue", "-e", goBack);
const { sessionFile } = await pi.request("get_state");

await check("pi's reading tools are called unasked, and its changing ones behind its dialog", async () => {
  const read = await pi.run("tools.pi.read(path='note.txt')");
  assert.deepEqual([read.text, read.dialogs], ["'007'", []]);
  const write = "tools.pi.write(path='a.txt', content='from a cell')";
  const denied = await pi.run(write, { choose: /^Deny/ });
  assert.match(denied.dialogs.join(), /^Allow pi\.write\?.*from a cell/s);
  assert.ok(denied.isError && !existsSync(join(workspace, "a.txt")));
  await pi.run(write, { choose: /this call/ });
  assert.equal(readFileSync(join(workspace, "a.txt"), "utf8"), "from a cell");
  assert.match((await pi.run("tools.pi.read(path='missing')")).text, /ToolError.*ENOENT/);
});

await check("one answer in the dialog covers a cell's calls, and the next cell asks again", async () => {
  const code = "len(tools.pi.write.map([{'path': f'{i}.txt', 'content': ''} for i in range(3)]))";
  for (const _ of [1, 2]) {
    const { text, dialogs } = await pi.run(code, { choose: /rest of the cell/ });
    assert.match(text, /^3\b/);
    assert.equal(dialogs.length, 1);
    assert.match(dialogs[0], /2 more calls/);
  }
});

await check("llm_query asks pi's model, and pi counts its tokens", async () => {
  const { text, usage } = await pi.run("llm_query_batched(['a', 'b'])");
  assert.equal(text, "['re: a', 're: b']");
  assert.ok(usage.totalTokens > 0);
});

await check("output arrives while a cell runs, and pi's abort interrupts it", async () => {
  const onUpdate = (text) => text === "began\n" && pi.send({ type: "abort" });
  assert.match((await pi.run("print('began')\nwhile True: pass", { onUpdate })).text, /^began\n\[aborted\]/);
  assert.equal((await pi.run("n")).text, "42");
});

await check("a clone has its own copy of the variables of both languages", async () => {
  await pi.run("const m: number = 5", { language: "typescript" });
  await pi.request("clone");
  assert.equal((await pi.run("n += 1; n")).text, "43");
  assert.equal((await pi.run("m", { language: "typescript" })).text, "5");
  await pi.request("switch_session", { sessionPath: sessionFile });
  assert.equal((await pi.run("n")).text, "42");
});

await check("a fork of a conversation that another pi has open says that its variables are missing", async () => {
  assert.match(await printed("n", "--fork", sessionFile), /NameError.*could not be carried over/s);
});

await check(
  "the variables follow the conversation back and forth, and the person is told how to take the files",
  async () => {
    const goTo = async (id) => {
      const told = [];
      await pi.request(
        "prompt",
        { message: `/back ${id}` },
        (event) => event.method === "notify" && told.push(event.message),
      );
      return told.join();
    };
    const lastPrompt = async () => (await pi.request("get_fork_messages")).messages.at(-1).entryId;
    await pi.run("n = 99; open('late.txt', 'w').close()");
    const setting = await lastPrompt();
    await pi.run("n");
    const after = await lastPrompt();

    const command = /To take the files too: cellhost (.*)/.exec(await goTo(setting))[1];
    assert.match((await pi.run("n")).text, /^42\n\[notice\] .*the variables followed. The files did not/);
    assert.equal((await pi.run("n")).text, "42");
    assert.ok(existsSync(join(workspace, "late.txt")));
    await goTo(after);
    assert.match((await pi.run("n")).text, /^99\n/);

    await goTo(setting);
    execFileSync("node", [join(root, "dist/cli.js"), ...command.split(" ")], { cwd: workspace, env });
    assert.ok(!existsSync(join(workspace, "late.txt")));
    assert.match((await pi.run("n")).text, /^42\n\[notice\] The user undid/);
  },
);

await check(
  "a fork from an earlier point has the variables of that point, and the original keeps its own",
  async () => {
    await pi.run("n = 7");
    await pi.request("fork", { entryId: (await pi.request("get_fork_messages")).messages.at(-1).entryId });
    assert.equal((await pi.run("n")).text, "42");
    await pi.request("switch_session", { sessionPath: sessionFile });
    assert.equal((await pi.run("n")).text, "7");
  },
);

await check("a fork from before the first cell starts empty", async () => {
  await pi.request("fork", { entryId: (await pi.request("get_fork_messages")).messages[0].entryId });
  assert.equal((await pi.run("SHOW_VARS()")).text, "'No variables yet.'");
});

await pi.close();

await check("a cell that was cut off by a kill resumes when the model sends it again", async () => {
  const code = `import os, time
tools.pi.bash(command="echo paid >> ledger")
print("halfway")
while not os.path.exists("go"): time.sleep(0.02)`;
  const first = connect();
  const { sessionFile } = await first.request("get_state");
  await assert.rejects(first.run(code, { choose: /this call/, onUpdate: first.kill }), /ended early/);
  await first.kill();
  writeFileSync(join(workspace, "go"), "");
  assert.match(await printed(code, "--session", sessionFile), /^halfway.*was resumed/s);
  assert.equal(readFileSync(join(workspace, "ledger"), "utf8"), "paid\n");
});

await model.close();
