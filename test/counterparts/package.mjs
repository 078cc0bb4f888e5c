// Installs the package outside the checkout, from a tarball and from a git URL, and uses it there as a user would.
// The argument is the tarball. Without one it packs the checkout, which builds dist/ again.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { repository } from "./support/repository.mjs";

const root = resolve(import.meta.dirname, "../..");
const folder = realpathSync(mkdtempSync(join(tmpdir(), "cellhost-package-")));
process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));

const QUICKLY = ["--prefer-offline", "--no-audit", "--no-fund"];
const tool = (name) => join(root, "node_modules/.bin", name);

async function run(cwd, [command, ...args], env = process.env) {
  return (await promisify(execFile)(command, args, { cwd, env, timeout: 480_000 })).stdout.trim();
}

async function tarball() {
  const pack = ["npm", "pack", "--silent", "--pack-destination", folder];
  const path = process.argv[2] ? resolve(process.argv[2]) : join(folder, await run(root, pack));
  await run(root, [tool("publint"), "--strict", path]);
  console.log("ok  publint");
  return path;
}

async function check(name, source) {
  const [project, workspace] = [join(folder, name, "project"), join(folder, name, "workspace")];
  cpSync(join(root, "test/fixtures/consumer"), project, { recursive: true });
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  await run(project, ["npm", "install", ...QUICKLY, await source]);

  mkdirSync(workspace);
  writeFileSync(join(workspace, "order.json"), '{ "cents": [40, 2] }');
  const server = join(root, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
  const config = join(project, "config.json");
  writeFileSync(config, JSON.stringify({ mcpServers: { fs: { command: "node", args: [server, workspace] } } }));
  const env = { PATH: process.env.PATH, HOME: join(folder, name, "home"), CELLHOST_CONFIG: config };
  const cells = {
    python: 'import json; sum(json.loads(tools.fs.read_text_file(path="order.json")["content"])["cents"])',
    typescript: `const { content } = await tools.fs.read_text_file({ path: "order.json" });
      JSON.parse(content).cents.reduce((a: number, b: number) => a + b)`,
  };
  for (const [language, code] of Object.entries(cells)) {
    const cli = [join(project, "node_modules/.bin/cellhost"), "exec", "--lang", language, "-c", code];
    assert.equal(await run(workspace, cli, env), "42");
    assert.equal(await run(workspace, ["node", join(project, "main.mjs"), language, code], env), "42\n42");
    console.log(`ok  ${name}: ${language} calls an MCP server, through the CLI and the library`);
  }

  const tsc = [tool("tsc"), "--noEmit", "--strict", "--module", "nodenext"];
  await run(project, [...tsc, "entry-points.ts"]);
  // The AI SDK's own declarations need packages of types that it does not install.
  await run(project, [...tsc, "--skipLibCheck", "with-ai-sdk.ts"]);
  console.log(`ok  ${name}: every entry point has its types`);
  if (name !== "tarball") return;
  await run(project, ["npm", "install", ...QUICKLY, "ai@7.1.5"]);
  await run(project, [...tsc, "--skipLibCheck", "with-ai-sdk-7.ts"]);
  console.log("ok  the types fit AI SDK 7 too");
}

const results = await Promise.allSettled([
  check("tarball", tarball()),
  check("git", repository(join(folder, "repository"))),
]);
for (const result of results) if (result.status === "rejected") throw result.reason;
