// Builds the wheel from a git URL, installs it where there is no node_modules, and uses each part that it bundles.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { builtinModules } from "node:module";
import { dirname, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { upwardsFrom } from "../../src/files/paths.ts";
import { finish, fixtures } from "./support/fixtures.mjs";
import { ok, root, run } from "./support/isolate.mjs";
import { repository } from "./support/repository.mjs";

const { DUMMY_KEY, PROVIDERS, repl, serveModel, turns, ...suite } = await fixtures();
const { dataPython, docx, paragraph, pdf, put, scratch, serve, startNats, startProcess } = suite;
const { folder, workspace } = scratch();
const project = scratch().workspace;

/** One of the interpreters that .ci/run installs, else the one on PATH. */
function python(name) {
  const path = join(root, ".cache/versions", name, "bin/python");
  return existsSync(path) ? path : "python3";
}

async function buildWheel() {
  const source = await repository(join(folder, "repository"));
  await run(dataPython, ["-m", "pip", "wheel", "--quiet", "--no-deps", "--no-cache-dir", source], folder);
  const name = readdirSync(folder).find((file) => file.endsWith(".whl"));
  const megabytes = statSync(join(folder, name)).size / 1e6;
  assert(megabytes < 15);
  ok(`${name} is built from a git URL, and takes ${megabytes.toFixed(1)} MB`);
  return join(folder, name);
}

/** With uv, which unlike pip compiles no bytecode. */
async function install(venv, base, wheel) {
  assert(!upwardsFrom(venv).some((above) => existsSync(join(above, "node_modules"))));
  await run(base, ["-m", "venv", "--without-pip", venv], folder);
  const interpreter = join(venv, "bin/python");
  const flags = ["--quiet", "--link-mode=copy", "--python", interpreter];
  await run(dataPython, ["-m", "uv", "pip", "install", ...flags, wheel, "pytest"], folder);
  const [version] = readdirSync(join(venv, "lib"));
  const client = join(venv, "lib", version, "site-packages/cellhost");
  return { version, interpreter, command: join(venv, "bin/cellhost"), client, host: join(client, "_host") };
}

let configs = 0;
const configFlag = (config) => `--config=${put(join(folder, `config-${++configs}.json`), JSON.stringify(config))}`;

function commandOf({ command }, cwd) {
  const cellhost = async (args, config = {}, env = {}) =>
    (await run(command, [...args, configFlag(config)], cwd, env)).trim();
  return { cellhost, exec: (code, ...rest) => cellhost(["exec", "-c", code], ...rest) };
}

async function contents({ host, client }) {
  const files = readdirSync(client, { recursive: true }).filter((file) => statSync(join(client, file)).isFile());
  const texts = new Map(files.map((file) => [file, readFileSync(join(client, file), "utf8")]));
  for (const [file, text] of texts) {
    assert(!/node_modules|__pycache__/.test(file), file);
    assert(![`${root}/`, folder, "cellhost-wheel-"].some((path) => text.includes(path)), `${file} has a local path`);
    if (!file.startsWith("_host/dist/chunks/")) continue;
    for (const [, name] of text.matchAll(/(?:^import (?:.* from )?|\bimport\(|__require\()"([^".$][^"]*)"/gm)) {
      assert(builtinModules.includes(name.replace("node:", "")), `${file} loads ${name}`);
    }
  }
  assert.match(texts.get("_host/dist/THIRD-PARTY-LICENCES.txt"), /^ajv$.*^mammoth$.*PDF\.js/ms);
  ok("it has the licences, no path of this machine, and no import of a package");

  // The backend is for macOS, so here it can only write its command.
  const chunk = readdirSync(join(host, "dist/chunks")).find((name) => name.startsWith("macos-sandbox-utils"));
  const { wrapCommandWithSandboxMacOS: wrap } = await import(join(host, "dist/chunks", chunk));
  assert.match(wrap({ command: "true", binShell: "/bin/sh", needsNetworkRestriction: true }), /sandbox-exec/);
  ok("sandbox-runtime writes its profile");
}

async function cellsAndTools({ cellhost, exec }) {
  assert.equal(await cellhost(["exec", "--lang=typescript", "-c", "const n: number = 6; n * 7"]), "42");
  assert.match(await cellhost(["doctor"]), /in use +bubblewrap/);
  ok("a TypeScript cell, and the doctor");

  const inputSchema = { type: "object", properties: { to: { type: "string", format: "email" } } };
  const commands = { echo: { command: ["cat"], description: "Gives back its arguments.", inputSchema } };
  await assert.rejects(exec('tools.echo(to="nobody")', { commands }), /must match format|email/);
  assert.match(await exec('tools.echo(to="ada@example.com")', { commands, pii: true }), /\[EMAIL_/);
  assert.match(await exec('search_tools("giving back arguments")', { commands }), /echo/);
  ok("a tool's schema, masking and search");

  put(join(workspace, "note.txt"), "from a server");
  const args = [join(root, "node_modules/.bin/mcp-server-filesystem"), workspace];
  const mcpServers = { fs: { command: "node", args } };
  assert.match(await exec('tools.fs.read_text_file(path="note.txt")', { mcpServers }), /from a server/);
  ok("an MCP server as tools");
}

async function models({ cellhost }) {
  put(join(workspace, "papers/a.pdf"), pdf(["From a PDF"]));
  put(join(workspace, "papers/b.docx"), docx(paragraph("From Word")));
  const model = await serveModel(turns([repl("FINAL(llm_query(str(context)))")]));
  for (const provider of PROVIDERS) {
    const answer = await cellhost(["ask", "What is there?", "--context=papers"], { model: model.choice(provider) });
    assert.match(answer, /^re: .*From a PDF.*From Word/s);
    assert.equal(model.requests.at(-1).key, DUMMY_KEY);
    ok(`${provider} answers about a PDF and a Word file`);
  }
}

async function servers({ command }, { cellhost }) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command, args: ["mcp"], cwd: workspace }));
  const reply = await client.callTool({ name: "execute", arguments: { code: "6 * 7" } }).finally(() => client.close());
  assert.match(reply.content[0].text, /42/);
  ok("an MCP client runs a cell");

  const address = /http:\/\/127\.0\.0\.1:\d+/;
  const studio = await startProcess(command, ["studio", "--workspace", workspace], address);
  for (const path of ["/", "/app.js", "/app.css", "/icon.svg"]) {
    assert.equal((await fetch(address.exec(studio.log())[0] + path)).status, 200);
  }
  ok("the studio serves its page");

  const cluster = ["--nats", (await startNats()).url, "--workspace", workspace];
  await startProcess(command, ["worker", ...cluster, "--state-dir", scratch().stateDir], /is ready/);
  await cellhost(["exec", ...cluster, "--session=far", "-c", "n = 6"]);
  assert.equal(await cellhost(["exec", ...cluster, "--session=far", "-c", "n * 7"]), "42");
  ok("a worker keeps a session");
}

async function tracing({ exec }) {
  const register = `const { trace } = require("${root}/node_modules/@opentelemetry/api");
    const { BasicTracerProvider } = require("${root}/node_modules/@opentelemetry/sdk-trace-base");
    const printer = { onStart: (span) => console.log(span.name), onEnd() {} };
    trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [printer] }));`;
  const NODE_OPTIONS = `--require=${put(join(folder, "register.cjs"), register)}`;
  assert.match(await exec("1", {}, { NODE_OPTIONS }), /^cellhost\.cell$/m);
  ok("a registered tracer gets spans");
}

async function network({ exec }) {
  const [listed, other] = [await serve(), await serve()];
  const sandbox = { network: [`127.0.0.1:${listed.port}`] };
  const get = ({ url }) => exec(`import urllib.request; urllib.request.urlopen("${url}").read()`, { sandbox });
  assert.equal(await get(listed), "b'served'");
  await assert.rejects(get(other), /is not listed/);
  ok("a list of hosts lets one through, and no other");

  const file = "tiny-1-py3-none-any.whl";
  put(join(folder, "tiny/tiny.py"), "n = 42");
  const info = {
    METADATA: "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
    WHEEL: "Wheel-Version: 1.0\n",
    RECORD: "",
  };
  for (const [name, text] of Object.entries(info)) put(join(folder, "tiny/tiny-1.dist-info", name), text);
  await run(dataPython, ["-m", "zipfile", "-c", file, "tiny.py", "tiny-1.dist-info"], join(folder, "tiny"));
  const index = await serve(({ url }, response) => {
    if (url.endsWith(file)) response.end(readFileSync(join(folder, "tiny", file)));
    else response.writeHead(200, { "content-type": "text/html" }).end(`<a href="/${file}">${file}</a>`);
  });
  const env = { PATH: `${process.env.PATH}:${dirname(dataPython)}`, UV_DEFAULT_INDEX: index.url };
  const policy = { install_packages: "allow" };
  assert.match(await exec('install_packages("tiny"); import tiny; tiny.n', { policy }, env), /42$/);
  ok("a cell installs a package");
}

async function insideWorkspace(installed) {
  const { client, host } = installed;
  const { exec } = commandOf(installed, project);
  const paths = ["_node.py", "_host/dist/cli.js", "_host/protocol.schema.json", "_host/guests/supervisor/main.py"];
  const code = `import os
def refused(change, *args):
    try: change(*args)
    except OSError: return True
paths = ${JSON.stringify([...paths, "_host/new"].map((path) => join(client, path)))}
folders = ${JSON.stringify([host, client, dirname(client), join(project, ".venv")])}
[path for path in paths if not refused(open, path, "a")] + [it for it in folders if not refused(os.rename, it, it + "2")]`;
  assert.equal(await exec(code), "[]");
  ok("from a .venv in the workspace cells run, and cannot change cellhost");

  const compiled = (program, name) => {
    const cache = join(host, "guests", program, "__pycache__");
    return existsSync(cache) && readdirSync(cache).some((file) => file.startsWith(name));
  };
  for (let waits = 0; !compiled("python/cellhost_guest", "serve") || !compiled("supervisor", "tree"); waits++) {
    assert(waits < 300, "The host compiled no bytecode.");
    await delay(100);
  }
  ok("the first cell leaves bytecode for the next");
}

async function clientTests({ interpreter, version }) {
  const files = ["test_sessions.py", "test_processes.py"].map((name) => join(root, "test/client", name));
  // Without the checkout's own client on the path.
  const flags = ["-q", "-W", "error", "-o", "pythonpath=", `--basetemp=${scratch().workspace}`];
  const report = await run(interpreter, ["-m", "pytest", ...flags, ...files], folder);
  ok(`the client on ${version}: ${report.trim().split("\n").at(-1)}`);
}

try {
  const wheel = await buildWheel();
  const outside = await install(join(folder, "venv"), python("oldest"), wheel);
  const inside = await install(join(project, ".venv"), python("newest"), wheel);
  // No key or setting of this machine reaches what follows.
  process.env = { PATH: `${dirname(process.execPath)}:/usr/sbin:/usr/bin:/bin`, HOME: scratch().folder };
  await contents(outside);
  await insideWorkspace(inside);
  const cli = commandOf(outside, workspace);
  await cellsAndTools(cli);
  await models(cli);
  await servers(outside, cli);
  await tracing(cli);
  await network(cli);
  await Promise.all([outside, inside].map(clientTests));
} finally {
  await finish();
}
