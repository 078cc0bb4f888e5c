import { execFile, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";
import { expect, test, vi } from "vitest";
import { ask } from "../../src/agent/index.ts";
import type { Language, RuntimeOptions } from "../../src/index.ts";
import { moving } from "../../src/replay/move.ts";
import { exportCassette } from "../../src/runs/cassette.ts";
import { pinnedFolder } from "../../src/runs/layout.ts";
import { never } from "../support/dispatch.ts";
import { cli, root, scratch } from "../support/machine.ts";
import { repl, serveModel, turns } from "../support/model.ts";
import { openRuntime } from "../support/session.ts";

const FIXTURE = join(root, "test/fixtures/formats/cassette-1.json");

function cellhost(where: { workspace: string; stateDir: string }, ...args: string[]) {
  const argv = [cli, ...args, "--state-dir", where.stateDir];
  return spawnSync(process.execPath, argv, { cwd: where.workspace, encoding: "utf8" });
}

async function opened(language: Language, options: RuntimeOptions = {}, name?: string) {
  const { folder, workspace, stateDir } = scratch();
  const runtime = await openRuntime({ workspace, stateDir, ...options });
  return { folder, workspace, stateDir, runtime, session: await runtime.open({ language, name }) };
}

test("a run against real MCP servers replays with those servers removed, also from a cassette elsewhere", async () => {
  const here = scratch();
  const served = join(here.folder, "served");
  mkdirSync(served);
  writeFileSync(join(served, "names.txt"), "Ada\nGrace");
  const server = (name: string) => {
    symlinkSync(join(root, `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), join(served, name));
    return join(served, name);
  };
  const mcpServers = {
    fs: { command: process.execPath, args: [server("filesystem"), served] },
    memory: { command: process.execPath, args: [server("memory")], env: { MEMORY_FILE_PATH: join(served, "m.json") } },
  };
  const runtime = await openRuntime({
    workspace: here.workspace,
    stateDir: here.stateDir,
    mcpServers,
    approve: () => true,
  });
  const session = await runtime.open();
  await session.set("served", served);
  await session.run('names = tools.fs.read_text_file(path=served + "/names.txt")["content"].split()');
  const cell = await session.run(`before = tools.memory.read_graph()
tools.memory.create_entities(entities=[dict(name=n, entityType="person", observations=[]) for n in names])
tools.fs.write_file(path=served + "/out.txt", content="done")
result = [len(graph["entities"]) for graph in (before, tools.memory.read_graph())]
FINAL(describe_tool("fs.write_file"))`);
  expect(cell).toMatchObject({ status: "ok", result: [0, 2], final: expect.stringContaining("write_file") });
  await runtime.close();
  rmSync(served, { recursive: true });

  expect(cellhost(here, "replay", "last")).toMatchObject({ status: 0, stdout: "Matched: 2 cells.\n", stderr: "" });
  const there = scratch();
  const cassette = join(there.workspace, "run.json");
  cellhost(here, "runs", "export", session.runId, "--cassette", cassette);
  rmSync(here.folder, { recursive: true });
  expect(JSON.parse(cellhost(there, "replay", "run.json", "--json").stdout)).toMatchObject({ matched: true, cells: 2 });

  writeFileSync(cassette, readFileSync(cassette, "utf8").replace("Grace", "Alan"));
  const { status, stdout } = cellhost(there, "replay", "run.json");
  expect(status).toBe(1);
  expect(stdout).toMatch(/\| before = tools.*Cell 3 called memory.create_entities.*Alan.*The record has.*Grace/s);
});

test.each([
  [
    "python",
    `import random
def code(call):
    try: call()
    except ToolError as error: return error.code
result = [tools.slow.map([{"ms": 40}, {"ms": 1}]), tools.count(), tools.count(), random.random(), hash("a"),
          [code(call) for call in (tools.pay, tools.fail, tools.missing)]]`,
  ],
  [
    "javascript",
    `var result = [
      await Promise.all([40, 1].map(async (ms) => tools.slow({ ms: (await tools.slow({ ms })) + 1 }))),
      await tools.count(), await tools.count(), Math.random(),
      await Promise.all([tools.pay(), tools.fail(), tools.missing()].map((call) => call.catch((error) => error.code)))]`,
  ],
] as const)("in %s parallel calls, repeats, failures, denials and random numbers replay", async (language, code) => {
  let count = 0;
  const approve = vi.fn(() => false);
  const tools = {
    slow: { execute: ({ ms }: { ms: number }) => delay(ms, ms) },
    count: { execute: () => ++count },
    pay: { effects: ["payment"], execute: () => "paid" },
    fail: { execute: () => Promise.reject(new Error("down")) },
  };
  const { runtime, session } = await opened(language, { tools, approve });
  expect((await session.run(code)).result).toContainEqual(["denied", "failed", "unknown_tool"]);
  await session.reset();
  expect((await session.run("result.length")).status).toBe("error");
  expect(await runtime.replay(session.runId)).toMatchObject({ matched: true, cells: 2, warnings: [] });
  expect([count, approve.mock.calls.length]).toEqual([2, 1]);
});

test("cells that timed out, were interrupted at a gate or crashed replay as such", async () => {
  const tools = {
    hang: { execute: never },
    tick: { execute: () => delay(20) },
    pay: { effects: ["payment"], execute: never },
  };
  const { runtime, session } = await opened("python", { tools, approve: "wait" });
  const cells = [await session.run("tools.tick()")];
  for (const code of ["while True: pass", "tools.hang()", "while True: tools.tick()"]) {
    cells.push(await session.run(code, { timeoutMs: 200 }));
  }
  const paying = session.run("tools.pay()");
  await vi.waitFor(() => expect(runtime.gates()).toHaveLength(1), 30_000);
  await session.interrupt();
  cells.push(await paying, await session.run("import os; os._exit(3)"), await session.run("result = tools.tick()"));
  expect(cells.map(({ status }) => status).join()).toBe("ok,timeout,timeout,timeout,aborted,crashed,ok");
  expect(await runtime.replay(session.runId)).toMatchObject({ matched: true, cells: 7 });
});

test("a replay works in a copy of the workspace, even through absolute paths, unless told otherwise", async () => {
  const { runtime, session, workspace } = await opened("python", { tools: { echo: { execute: (args) => args } } });
  const log = join(workspace, "log.txt");
  await session.run(`import os; open(${JSON.stringify(log)}, "a").write("x"); result = tools.echo(cwd=os.getcwd())`);
  expect(await runtime.replay(session.runId)).toMatchObject({ matched: true, warnings: [] });
  expect(readFileSync(log, "utf8")).toBe("x");
  await runtime.replay(session.runId, { inPlace: true });
  expect(readFileSync(log, "utf8")).toBe("xx");
});

test("an agent's run is resumed from the command line, and then replays with no model", async () => {
  const model = await serveModel(turns([repl("result = len(context)"), repl("FINAL(result + 1)")]));
  const stop = new AbortController();
  const onEvent: RuntimeOptions["onEvent"] = ({ type }) => type === "cell.finished" && stop.abort();
  const { runtime, workspace, stateDir } = await opened("python", { onEvent });
  const { runId } = await ask(runtime, { question: "?", context: "abc", model: model.choice(), signal: stop.signal });
  const argv = [cli, "resume", runId, "--json", "--state-dir", stateDir];
  const { stdout } = await promisify(execFile)(process.execPath, argv, { env: { PATH: process.env.PATH } });
  expect(JSON.parse(stdout)).toMatchObject({ ending: "final", answer: 4 });
  expect(cellhost({ workspace, stateDir }, "replay", "last").stdout).toBe("Matched: 2 cells.\n");
  expect(model.requests).toHaveLength(2);
});

test("only whole paths are moved to the copy", () => {
  const paths = ["/app", "in /app/a\n/app.", "/apple", "/app-2", "/srv/app", "http://host/app"];
  expect(moving("/app", "/$&").there(paths)).toEqual(["/$&", "in /$&/a\n/$&.", ...paths.slice(2)]);
});

test("a replay stops at the first difference and names it, and other output only warns", async () => {
  const put = vi.fn(() => null);
  const { runtime, session, workspace, folder } = await opened("python", { tools: { put: { execute: put } } });
  const recorded = "tools.put(n=1); result = 1; print('a'); FINAL(1)";
  writeFileSync(join(workspace, "job.txt"), recorded);
  await session.run("exec(open('job.txt').read()); result = result");
  await session.run("open('later', 'w').close()");
  const fixture = join(folder, "fixture");
  mkdirSync(fixture);
  const replayWith = (from: string, to: string) => {
    writeFileSync(join(fixture, "job.txt"), recorded.replace(from, to));
    return runtime.replay(session.runId, { workspace: fixture, inPlace: true });
  };

  for (const [from, to, divergence] of [
    ["n=1", "n=2", { kind: "call", expected: { args: { n: 1 } }, actual: { args: { n: 2 } } }],
    ["tools.put(n=1);", "tools.put(n=1); tools.put(n=1);", { message: expect.stringContaining("no further call") }],
    ["tools.put(n=1); ", "", { kind: "call", message: 'Cell 1 did not call put({"n":1}).' }],
    ["print('a')", "1 / 0", { kind: "status", expected: "ok", actual: "error" }],
    ["result = 1", "result = 2", { kind: "result", expected: 1, actual: 2 }],
    ["FINAL(1)", "FINAL('1')", { kind: "final", expected: 1, actual: "1" }],
  ] as const) {
    expect(await replayWith(from, to)).toMatchObject({ matched: false, divergence: { cellId: 1, ...divergence } });
  }
  expect(existsSync(join(fixture, "later"))).toBe(false);
  const warnings = ['Cell 1: stdout differs: "b\\n", where the record has "a\\n"'];
  expect(await replayWith("'a'", "'b'")).toMatchObject({ matched: true, cells: 2, warnings });
  expect(put).toHaveBeenCalledTimes(1);
});

test("a run replays from the checkpoint that it started from, however far its session has moved on", async () => {
  const { runtime, session: first, stateDir, folder } = await opened("python", {}, "work");
  await first.run("data = list(range(200_000))");
  await first.close();
  const session = await runtime.open({ name: "work" });
  await session.run("data.append(1); result = len(data)");
  await session.reset();
  await session.close();

  const cassette = join(folder, "run.json");
  writeFileSync(cassette, exportCassette(stateDir, session.runId));
  expect((await runtime.replay(session.runId)).matched).toBe(true);
  rmSync(pinnedFolder(stateDir, session.runId), { recursive: true });
  await expect(runtime.replay(session.runId)).rejects.toThrow("checkpoint that it no longer has");
  expect((await runtime.replay(cassette)).matched).toBe(true);
});

test("a cassette of format 1 replays, also as an editor saves it, and a bad one is refused with the cause", async () => {
  const { folder } = scratch();
  const runtime = await openRuntime();
  const good = JSON.parse(readFileSync(FIXTURE, "utf8"));
  const replayText = (text: string) => {
    writeFileSync(join(folder, "edited.json"), text);
    return runtime.replay(join(folder, "edited.json"));
  };
  const edited = (change: object) => replayText(JSON.stringify({ ...good, ...change }));

  expect(await runtime.replay(FIXTURE)).toMatchObject({ matched: true, cells: 1 });
  const windows = `\ufeff${JSON.stringify(good, null, 4).replaceAll("\n", "\r\n")}`;
  expect(await replayText(windows)).toMatchObject({ matched: true, cells: 1 });
  await expect(replayText("<<<<<<< HEAD")).rejects.toThrow("cannot be read as a cassette");
  await expect(replayText('{"cells": []}')).rejects.toThrow("is not a cassette");
  await expect(edited({ version: 3 })).rejects.toMatchObject({ code: "unsupported_format" });
  await expect(edited({ events: [good.events[0], { type: "cell.started" }] })).rejects.toThrow("event 2 is not valid");
  await expect(edited({ checkpoint: { "../escape": "" } })).rejects.toThrow("checkpoint is not valid");
  await expect(runtime.replay("nosuchrun")).rejects.toMatchObject({ code: "not_found" });
  await expect(runtime.replay(FIXTURE, { inplace: true } as never)).rejects.toThrow("inPlace");
});
