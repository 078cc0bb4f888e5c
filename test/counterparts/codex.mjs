// Runs the real Codex, as `codex exec`, with `cellhost mcp` and a scripted model, and checks what reaches the model.
import assert from "node:assert/strict";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { converse } from "./support/conversation.mjs";
import { isolate, ok, PNG, project, run } from "./support/isolate.mjs";
import { wreckAndUndo } from "./support/wreck.mjs";

const prefix = isolate("codex", { "@openai/codex": "0.177.3" });

const variables = { CRM_TOKEN: "dummy-token", SCRIPTED_KEY: "dummy" };
// biome-ignore lint/suspicious/noTemplateCurlyInString: it is the config's to fill in.
const token = { command: ["sh", "-c", "printenv TOKEN | wc -c"], env: { TOKEN: "${CRM_TOKEN}" } };
const at = project({ commands: { token }, checkpoints: { debounceMs: 600_000 } });
const printed = await at.cellhost(["mcp", "--print-config", "codex"], variables);

const start = (entry, model) => (url) => {
  const CODEX_HOME = mkdtempSync(join(process.env.HOME, "codex-"));
  const settings = `model = "${model}"
model_provider = "scripted"
model_providers.scripted = { name = "scripted", base_url = "${url}/v1", env_key = "SCRIPTED_KEY" }
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
`;
  writeFileSync(join(CODEX_HOME, "config.toml"), settings + entry);
  const args = ["exec", "--skip-git-repo-check", "Go."];
  return run(join(prefix, "node_modules/.bin/codex"), args, at.workspace, { ...variables, CODEX_HOME });
};
const OURS = { namespace: "mcp__cellhost" };

// Codex defers MCP tools only for models that it knows to have tool search.
await converse(start(printed.replaceAll(/^# /gm, ""), "gpt-5.5"), async (model) => {
  const execute = (code) => model.call("execute", { code, session: "kept" }, OURS);

  assert.match(JSON.stringify(model.request), /mcp__cellhost: cellhost runs Python.*pay, token/);
  assert.doesNotMatch(JSON.stringify(model.request), /You run Python/);
  const search = { type: "tool_search_call", execution: "client", arguments: { query: "run python code" } };
  assert.match(JSON.stringify((await model.call(undefined, undefined, search)).parts), /You run Python.*tools\.pay\(/);
  ok("the model is told of cellhost, and a search gives it execute with the guide");

  assert.match((await execute("int(tools.token())")).text, /^12$/m);
  ok("the printed entry passes on the variable that the config uses");

  const shown = await execute(`write("out.csv", "a,b")\ndisplay({"mimeType": "image/png", "data": "${PNG}"})`);
  assert.equal(shown.parts.find(({ type }) => type === "input_image").image_url, `data:image/png;base64,${PNG}`);
  assert.match(shown.text, /\[files\] created out\.csv.*cellhost:\/\/files\/out\.csv/s);
  const read = await model.call("read_mcp_resource", { server: "cellhost", uri: "cellhost://files/out.csv" });
  assert.match(read.text, /a,b/);
  ok("a plot arrives as an image, and a file as a link that can be read");

  const parked = await execute("for n in range(3): tools.pay(n=n)");
  const [, gate] = /cellhost approve (\S+)/.exec(parked.text) ?? assert.fail(parked.text);
  assert.deepEqual(at.paid(), []);
  await at.cellhost(["approve", gate, "--for", "session"], variables);
  await model.call("wait", { handle: /cell-\w+/.exec(parked.text)[0] }, OURS);
  await execute("tools.pay(n=3)");
  assert.deepEqual(at.paid(), [0, 1, 2, 3]);
  ok("a gate stays open for the command line, and one approval covers the session");

  await wreckAndUndo(at, (code) => model.call("execute", { code }, OURS), variables);

  await execute("last = list(range(2_000_000))");
});

assert.match(await at.cellhost(["exec", "--session", "kept", "-c", "len(last)"], variables), /^2000000$/m);
ok("the last cell of a named session outlives the client");

await converse(start(printed.replace("# required", "required"), "scripted"), async (model) => {
  const { text } = await model.call("execute", { code: "6 * 7" }, OURS);
  assert.match(text, /approval is unavailable/);
  ok("without default_tools_approval_mode it refuses cells, as the entry's comment says");
});
