import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, onTestFinished, test } from "vitest";
import { openRuns } from "../../src/runs/runs.ts";
import { cli } from "../support/machine.ts";
import { DUMMY_KEY } from "../support/model.ts";
import { openRuntime } from "../support/session.ts";
import { HOLD_LOCK, isLockHeld, openStudio, until } from "./support.ts";

function statusOf(url, headers = {}, method = "GET") {
  return new Promise((resolve, reject) => {
    request(url, { method, headers }, (response) => resolve(response.resume().statusCode))
      .on("error", reject)
      .end();
  });
}

test("every route under /api/ needs the token, and other hosts and sites get nothing", async () => {
  const { origin, token } = await openStudio();
  const reads = [
    "status",
    "runs",
    "runs/a",
    "runs/a/family",
    "runs/a/values/0-0",
    "runs/a/files/0-0/0",
    "runs/a/session",
    "runs/a/history",
    "runs/a/history/1/diff",
    "gates/a",
    "gates/a/outcome",
    "offer",
    "cluster",
    "tools",
    "nothing",
  ];
  const writes = [
    "gates/a",
    "launches",
    "launches/clear",
    "launches/a/stop",
    "tools/restart",
    "runs/a/history/1/move",
    "runs/a/history/1/restore",
  ];
  for (const path of [...reads, ...writes]) {
    const method = writes.includes(path) ? "POST" : "GET";
    expect(await statusOf(`${origin}/api/${path}?token=${token}`, {}, method), path).toBe(401);
    expect(await statusOf(`${origin}/api/${path}`, { authorization: "Bearer wrong" }, method), path).toBe(401);
  }

  const authorization = `Bearer ${token}`;
  expect(await statusOf(`${origin}/api/status`, { authorization, origin })).toBe(200);
  expect(
    await statusOf(`${origin}/api/status`, { authorization, host: "localhost:9", origin: "http://localhost:9" }),
  ).toBe(200);
  const foreign = [
    { host: "example.test" },
    { host: "localhost.example.test" },
    { origin: "null" },
    { origin: "http://127.0.0.1:9" },
  ];
  for (const headers of foreign) {
    for (const path of ["/", "/api/status"])
      expect(await statusOf(origin + path, { authorization, ...headers })).toBe(403);
  }

  const page = await fetch(origin);
  expect(page.headers.get("content-security-policy")).toMatch(
    /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
  );
  expect(await page.text()).not.toContain(token);
});

test("a launch that is not plainly what the form offers is refused, and nothing starts", async () => {
  const { api, status, folder, workspace, stateDir } = await openStudio({ agents: { reader: {} } });
  mkdirSync(join(folder, "outside"));
  writeFileSync(join(folder, "outside/canary.txt"), "canary");
  symlinkSync(join(folder, "outside"), join(workspace, "link"));
  const elsewhere = openRuns(stateDir).start({
    kind: "session",
    language: "python",
    workspace: join(folder, "outside"),
  });
  elsewhere.finish();
  const [code, question] = [
    { kind: "code", code: "1" },
    { kind: "question", question: "Why?" },
  ];
  const refusals = [
    [{ ...code, approvals: "allow" }, /approvals/],
    [{ ...code, workspace: folder }, /workspace/],
    [{ ...code, session: "--approvals=allow" }, /session: must not start with "-"/],
    [{ ...code, session: "a\0b" }, /NUL/],
    [{ ...code, language: "--help" }, /language/],
    [{ kind: "code", code: " \n" }, /code: must not be empty/],
    [{ kind: "studio" }, /kind/],
    [{ ...question, inputs: { tools: "x" } }, /cannot be called "tools"/],
    [{ ...question, provider: "anthropic", model: "any" }, /provider "anthropic" is not on offer/],
    [{ ...question, model: "anthropic/any" }, /together/],
    [{ ...question, agent: "writer" }, /On offer: reader/],
    [{ ...question, inputs: { "--model": "x" } }, /inputs/],
    [{ ...question, context: ["-"] }, /There is no "-"/],
    [{ ...question, context: ["../outside/canary.txt"] }, /outside the workspace/],
    [{ ...question, context: [join(folder, "outside")] }, /outside the workspace/],
    [{ ...question, context: ["link/canary.txt"] }, /outside the workspace/],
    [{ ...question, context: ["missing.txt"] }, /There is no "missing.txt"/],
    [{ kind: "replay", runId: elsewhere.id }, /outside this workspace/],
    ["{", /not JSON/],
  ];
  for (const [body, error] of refusals) {
    expect(await api("/launches", body)).toEqual({ status: 400, body: { error: expect.stringMatching(error) } });
  }
  expect((await api("/launches", { kind: "resume", runId: "../config.json" })).status).toBe(404);
  expect((await api("/launches", { ...code, code: "#".repeat(2 ** 20) })).status).toBe(413);
  expect((await status()).launches).toEqual([]);
});

test("the providers on offer are those with a key, and a key is never offered to another's address", async () => {
  const offered = async (config) => {
    const { body } = await (await openStudio(config, { ANTHROPIC_API_KEY: DUMMY_KEY })).api("/offer");
    expect(JSON.stringify(body)).not.toContain(DUMMY_KEY);
    return body.providers.map(({ provider }) => provider);
  };
  expect(await offered({})).toEqual(["anthropic"]);
  expect(await offered({ baseUrl: "http://127.0.0.1:9/v1" })).toEqual(["openai-compatible"]);
});

test("a gate shows real values while the record has tokens, and takes one plain answer", async () => {
  const { api, launch, gates, refunds } = await openStudio({ pii: true });
  const launched = await launch({ kind: "code", code: 'tools.refund(order=1, to="ada@example.com")' });
  const [{ id, runId }] = await gates(1);
  expect((await api(`/gates/${id}`)).body.gate.args).toEqual({ order: 1, to: "ada@example.com" });
  expect(JSON.stringify(await api(`/runs/${runId}`))).not.toContain("ada@example.com");

  for (const body of [{ allowed: "false" }, { allowed: true, all: true }, "{}"]) {
    expect((await api(`/gates/${id}`, body)).status).toBe(400);
  }
  const answers = await Promise.all([1, 2].map(() => api(`/gates/${id}`, { allowed: true })));
  expect(answers.map(({ status }) => status).sort()).toEqual([200, 409]);
  await launched({ state: "succeeded", runId });
  expect(refunds()).toEqual([{ order: 1, to: "ada@example.com" }]);
});

test("the gate of an MCP server that works for another agent is answered here", async () => {
  const { api, flags, gates, refunds } = await openStudio();
  const client = new Client({ name: "another agent", version: "1" });
  const args = [cli, "mcp", ...flags];
  await client.connect(new StdioClientTransport({ command: process.execPath, args, stderr: "ignore" }));
  onTestFinished(() => client.close());
  const reply = client.callTool({ name: "execute", arguments: { code: "tools.refund(order=5)" } });

  const [{ id, runId }] = await gates(1);
  expect((await api("/runs")).body.rows).toMatchObject([{ id: runId, state: "waiting" }]);
  await api(`/gates/${id}`, { allowed: true });
  await reply;
  await until(() => expect(refunds()).toEqual([{ order: 5 }]));
});

test("a launch keeps only the end of its log, and Clear leaves running launches and every record", async () => {
  const { api, launch, status } = await openStudio();
  const running = await launch({ kind: "code", code: "import time; time.sleep(120)" });
  const loud = await launch({ kind: "code", code: 'print("line\\n" * 50_000); 1 / 0' });
  const { log, runId } = await loud({ state: "failed", exit: "exited with code 1" });
  expect(log.length).toBeLessThanOrEqual(8000);
  expect(log).toContain("ZeroDivisionError");

  await api("/launches/clear", {});
  expect((await status()).launches.map(({ id }) => id)).toEqual([(await running({ state: "running" })).id]);
  expect((await api(`/runs/${runId}`)).body.run.state).toBe("finished");
});

test.each(["SIGTERM", "SIGKILL"])("nothing that was launched outlives a studio ended by %s", async (signal) => {
  const { launch, child, exited, workspace } = await openStudio();
  await (await launch({ kind: "code", code: HOLD_LOCK }))({ log: "holding the lock\n" });
  expect(await isLockHeld(workspace)).toBe(true);
  child.kill(signal);
  await exited;
  await until(async () => expect(await isLockHeld(workspace)).toBe(false));
});

test("a large value comes as a preview until it is asked for, and a display only at its signed address", async () => {
  const { api, origin, workspace, stateDir } = await openStudio();
  const runtime = await openRuntime({
    workspace,
    stateDir,
    tools: { big: { execute: () => `${"x".repeat(50_000)}end` } },
  });
  const session = await runtime.open();
  await session.run('tools.big(); display({"mimeType": "text/html", "data": "<LINK rel=preconnect><b>bold</b>"})');

  const { steps } = (await api(`/runs/${session.runId}`)).body;
  const { preview, ref } = steps.find(({ type }) => type === "outcome");
  expect(preview.length).toBeLessThanOrEqual(120);
  expect((await api(`/runs/${session.runId}/values/${ref}`)).body).toBe(`${"x".repeat(50_000)}end`);

  const { url } = steps.find(({ type }) => type === "result").result.displays[0];
  const shown = await fetch(origin + url);
  expect(await shown.text()).toContain("<wbr rel=preconnect><b>bold</b>");
  expect(shown.headers.get("content-security-policy")).toMatch(/^sandbox allow-same-origin; default-src 'none';/);
  expect((await fetch(origin + url.replace(/[^/]+$/, "unsigned"))).status).toBe(404);
});

test("a port that is taken is named", async () => {
  const { origin, cellhost } = await openStudio();
  const { port } = new URL(origin);
  const refused = { code: 2, stderr: expect.stringContaining(`Cannot use port ${port}`) };
  expect(await cellhost("studio", "--port", port)).toMatchObject(refused);
});
