// Runs the real Claude Code, as `claude -p`, with `cellhost mcp` and a scripted model, and checks what reaches the model.
import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { converse } from "./support/conversation.mjs";
import { isolate, ok, PNG, project, run, slowServer } from "./support/isolate.mjs";
import { wreckAndUndo } from "./support/wreck.mjs";

const prefix = isolate("claude-code", { "@anthropic-ai/claude-code": "2.1.358" });
const claude = join(prefix, `node_modules/@anthropic-ai/claude-code-linux-${process.arch}/claude`);

const slow = slowServer();
const at = project({ mcpServers: { slow: slow.entry }, checkpoints: { debounceMs: 600_000 } });
const entry = join(at.folder, "mcp.json");
writeFileSync(entry, await at.cellhost(["mcp", "--print-config", "claude-code"]));

const start = (url) =>
  run(claude, ["-p", "Go.", "--mcp-config", entry, "--allowedTools", "mcp__cellhost"], at.workspace, {
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_API_KEY: "dummy",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    ENABLE_TOOL_SEARCH: "true",
  });

await converse(start, async (model) => {
  const offered = (name) => model.request.tools.find((tool) => tool.name === `mcp__cellhost__${name}`);
  const call = (name, input) => model.call(`mcp__cellhost__${name}`, input);
  const execute = (code) => call("execute", { code, session: "kept" });

  assert.match(offered("execute").description, /You run Python.*tools\.pay\(.*still starting.*slow/s);
  assert.deepEqual([offered("execute").defer_loading, offered("undo")], [undefined, undefined]);
  ok("execute is not deferred as other tools are, and has the guide while a server is starting");

  slow.release();
  const late = await execute("sorted(tools.slow.read_graph())");
  assert.match(late.text, /'entities', 'relations'.*servers are up now: slow/s);
  ok("the model is told when that server is up");

  const shown = await execute(`write("out.csv", "a,b")\ndisplay({"mimeType": "image/png", "data": "${PNG}"})`);
  assert.equal(shown.parts.find(({ type }) => type === "image").source.media_type, "image/png");
  assert.match(shown.text, /\[files\] created out\.csv.*cellhost:\/\/files\/out\.csv/s);
  await model.call("ToolSearch", { query: "select:ReadMcpResourceTool,mcp__cellhost__undo" });
  const read = await model.call("ReadMcpResourceTool", { server: "cellhost", uri: "cellhost://files/out.csv" });
  assert.match(read.text, /a,b/);
  ok("a plot arrives as an image, and a file as a link that can be read");

  assert.match((await call("undo", { session: "kept" })).text, /removed out\.csv/);
  assert.ok(!existsSync(join(at.workspace, "out.csv")));
  ok("undo takes the file back");

  const parked = await execute('len(tools.pay.map([{"n": n} for n in range(50)]))');
  const [, gate] = /49 more to follow\):\s+cellhost approve (\S+)/.exec(parked.text) ?? assert.fail(parked.text);
  assert.deepEqual(at.paid(), []);
  await at.cellhost(["approve", gate, "--for", "cell"]);
  assert.match((await call("wait", { handle: /cell-\w+/.exec(parked.text)[0] })).text, /^50\b/);
  assert.equal(at.paid().length, 50);
  ok("the cancelled elicitation leaves the gate open, and one approval covers 50 calls");

  await wreckAndUndo(at, (code) => call("execute", { code }));

  await execute("last = list(range(2_000_000))");
});

assert.match(await at.cellhost(["exec", "--session", "kept", "-c", "len(last)"]), /^2000000$/m);
ok("the last cell of a named session outlives the client");
