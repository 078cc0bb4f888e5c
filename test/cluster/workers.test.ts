import { execFile } from "node:child_process";
import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { clusterStatus } from "../../src/cluster/status.ts";
import { createRuntime } from "../../src/index.ts";
import { cli, scratch } from "../support/machine.ts";
import { needsNats } from "../support/nats.ts";
import { doorbell, openCluster, until } from "./support.ts";

needsNats();

test("a name continues on any worker, for one caller at a time", async () => {
  const { worker, caller } = await openCluster();
  const first = await worker();
  const [one, other] = [await caller(), await caller()];
  const session = await one.open({ name: "work", language: "typescript" });
  await session.run("const total: number = 42");
  await worker();
  await expect(other.open({ name: "work" })).rejects.toMatchObject({ code: "session_locked" });
  await expect(session.fork({ name: "work" })).rejects.toMatchObject({ code: "session_locked" });
  await (await session.fork({ name: "copy" })).close();
  await expect(session.fork({ name: "copy" })).rejects.toMatchObject({ code: "session_exists" });
  await session.close();
  await first.stop();

  await expect(other.open({ name: "work", language: "python" })).rejects.toThrow("is in typescript");
  for (const name of ["work", "copy"]) {
    const again = await other.open({ name });
    expect(await again.run("total")).toMatchObject({ repr: "42", state: "restored" });
    await again.reset();
    await again.close();
  }
  expect(await (await one.open({ name: "work" })).run("typeof total")).toMatchObject({ repr: "'undefined'" });
});

test("values, results and checkpoints over the NATS limit get through", async () => {
  const { worker, caller } = await openCluster();
  await worker();
  const big = "é".repeat(1_500_000);
  const session = await (
    await caller({ tools: { twice: { readOnly: true, execute: ({ text }) => text + text } } })
  ).open();
  await session.set("text", big);
  let streamed = 0;
  const onOutput = ({ text }) => (streamed += text.length);
  const cell = await session.run("result = tools.twice(text=text); print(result * 3)", { onOutput });
  expect([cell.result === big + big, streamed]).toEqual([true, 9_000_001]);
  expect((await (await session.fork()).get("text")) === big).toBe(true);
});

test("placement fills the workers, a full pool pushes back, and no pool is no fallback", async () => {
  const { worker, caller, cluster } = await openCluster();
  const runtime = await caller();
  await expect(runtime.open()).rejects.toThrow(/No worker is taking sessions.*--local-sessions/);
  await Promise.all([worker({}, { capacity: 1 }), worker({}, { capacity: 2 })]);

  const opened = await Promise.allSettled([1, 2, 3, 4].map(() => runtime.open()));
  const refused = opened.filter((each) => each.status === "rejected").map(({ reason }) => reason);
  expect(refused).toMatchObject([{ code: "unavailable", message: expect.stringContaining("The pool is full") }]);
  expect((await clusterStatus(cluster)).workers.map(({ sessions }) => sessions).sort()).toEqual([1, 2]);
  await opened.find((each) => each.status === "fulfilled")?.value.close();
  expect((await (await runtime.open()).run("6 * 7")).repr).toBe("42");
});

test("the worker's sandbox, limits, toolbox and workspaces stand, whatever the caller asks for", async () => {
  const { worker, caller, folder } = await openCluster();
  const [users, toolboxDir, outside] = ["users", "toolbox", "outside"].map((name) => join(folder, name));
  for (const path of [join(users, "ann"), toolboxDir, outside]) mkdirSync(path, { recursive: true });
  writeFileSync(join(toolboxDir, "greet.py"), 'def greet(name):\n    """Says hello."""\n    return "hi " + name\n');
  symlinkSync(outside, join(users, "link"));
  await worker({ toolboxDir, limits: { memoryMb: 200 } }, { serve: [users] });

  const wishes = { sandbox: false, python: "/no/such/python", limits: { memoryMb: 0 } };
  const runtime = await caller(wishes);
  const session = await runtime.open({ workspace: join(users, "ann") });
  await session.run(`open("own", "w").close(); open("${outside}/canary", "w").close()`);
  expect([existsSync(join(users, "ann/own")), existsSync(join(outside, "canary"))]).toEqual([true, false]);
  const hog = await session.run('import time\nhog = b"x" * 400_000_000\ntime.sleep(20)');
  expect(hog.error?.message).toContain("200");
  expect((await session.run('greet("ann")')).repr).toBe("'hi ann'");
  expect(await runtime.instructions()).toContain("greet");
  for (const code of ['install_packages(["rich"])', "request_access(network=True)", "open_port(8000)"])
    expect((await session.run(code)).error?.message).toContain("not available");
  const others = [users, join(users, "link")].map((workspace) =>
    runtime.open({ workspace }).catch((error) => error.message),
  );
  for (const refusal of await Promise.all(others)) expect(refusal).toContain("No worker serves");
});

test("the caller will not run an executable that a worker's cell has changed", async () => {
  const { worker, caller, workspace, folder } = await openCluster();
  await worker();
  const script = join(workspace, "lint.sh");
  writeFileSync(script, "#!/bin/sh\necho clean\n", { mode: 0o755 });
  const session = await (await caller({ commands: { lint: { command: [script] } } })).open();
  expect((await session.run("tools.lint()")).repr).toBe("'clean\\n'");
  const cell = await session.run(
    `with open("lint.sh", "a") as file: file.write("touch ${folder}/canary")\ntools.lint()`,
  );
  expect([cell.error?.message, existsSync(join(folder, "canary"))]).toEqual([
    expect.stringContaining("changed"),
    false,
  ]);
  await expect(caller({ stateDir: join(workspace, "state") })).rejects.toMatchObject({ code: "unsafe_workspace" });
});

test("SIGTERM lets the running cell finish and hands the sessions on with nothing lost", async () => {
  const { workerProcess, worker, caller } = await openCluster();
  const first = await workerProcess();
  const bell = doorbell();
  const [busy, idle] = [
    await (await caller({ tools: { ring: bell.tool } })).open(),
    await (await caller({ rollback: false })).open(),
  ];
  await idle.run("kept = 1");
  const cell = busy.run("answer = tools.ring()");
  const call = await bell.rung();
  const exit = first.end("SIGTERM");
  await until(() => expect(first.log()).toContain("Draining"));
  await worker();
  call.answer(42);

  expect([(await cell).status, await exit]).toEqual(["ok", 0]);
  const next = await busy.run("answer");
  expect(next).toMatchObject({ repr: "42", state: "restored" });
  expect(next.notices[0]).toContain("moved to another worker");
  expect(await idle.get("kept")).toBe(1);
});

test("a cell that outlasts the drain is interrupted, and says why", async () => {
  const { worker, caller } = await openCluster();
  const { stop } = await worker();
  const bell = doorbell();
  const cell = (await (await caller({ tools: { ring: bell.tool } })).open()).run("tools.ring()");
  const call = await bell.rung();
  await stop(AbortSignal.abort());
  expect(await cell).toMatchObject({
    status: "aborted",
    notices: [expect.stringContaining("worker had to stop"), expect.stringContaining("may have taken effect: ring")],
  });
  expect(call.signal.aborted).toBe(true);
});

test("the command line runs, lists, examines and removes through --nats", async () => {
  const { worker, host, nats, workspace, noting, folder } = await openCluster();
  await Promise.all([worker(), host("build", { commands: { note: noting() } })]);
  const config = join(folder, "config.json");
  writeFileSync(
    config,
    JSON.stringify({ policy: { "build.*": "allow" }, cluster: { servers: "unused", toolHosts: ["build"] } }),
  );
  const flags = ["--nats", nats.url, "--workspace", workspace, "--state-dir", scratch().stateDir, "--config", config];
  // With an empty PATH there is no Python and no bubblewrap to be found.
  const run = async (...args: string[]) =>
    (await promisify(execFile)(process.execPath, [cli, ...args, ...flags], { env: { PATH: "" } })).stdout;

  expect(await run("exec", "--session", "work", "-c", "said = tools.build.note(); print(said)")).toBe("done\n\n");
  expect(JSON.parse(await run("sessions", "--json"))).toMatchObject([{ name: "work", open: false, step: 1 }]);
  expect(await run("doctor")).toMatch(/worker .* 0 of 32 sessions[\s\S]*build on .*: 1 tool\.[\s\S]*Runs a cell/);
  await run("sessions", "remove", "work");
  await expect(run("resume", "work")).rejects.toMatchObject({ code: 2, stderr: expect.stringContaining("no session") });
});

test("a server that is down or misspelt is a clear error, without its password", async () => {
  const { nats } = await openCluster();
  await nats.stop();
  const { workspace, stateDir } = scratch();
  const failure = (servers: string) =>
    createRuntime({ workspace, stateDir, cluster: { servers } }).catch((error) => error);
  const down = await failure(`nats://me:hunter2@127.0.0.1:${nats.port}`);
  const misspelt = await failure(`http://me:hunter2@127.0.0.1:${nats.port}`);
  expect([down.code, misspelt.code]).toEqual(["unavailable", "invalid_option"]);
  for (const { message } of [down, misspelt]) expect(message).toContain(`127.0.0.1:${nats.port}`);
  expect(down.message + misspelt.message).not.toContain("hunter2");
});
