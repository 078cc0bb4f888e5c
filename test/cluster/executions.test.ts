import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { cli, scratch } from "../support/machine.ts";
import { needsNats } from "../support/nats.ts";
import { openCluster, SHORT_LEASE_MS, until } from "./support.ts";

needsNats();

test("a key runs once, whichever caller and worker it comes to", async () => {
  const { worker, workerProcess, caller } = await openCluster({ leaseMs: SHORT_LEASE_MS });
  const execute = vi.fn(({ n }) => n);
  const options = { tools: { pay: { effects: ["payment"], execute }, note: { execute } }, approve: "suspend" } as const;
  const doomed = await workerProcess();
  const first = await (await caller(options)).open({ name: "chat" });
  const done = await first.run("tools.note(n=1)", { key: "done" });
  const code = "[tools.note(n=2), tools.pay(n=3)]";
  const { gates } = await first.run(code, { key: "cut" });
  await Promise.all([worker(), doomed.kill()]);
  await first.close();

  const runtime = await caller(options);
  const second = await runtime.open({ name: "chat" });
  expect(await second.run("tools.note(n=1)", { key: "done" })).toEqual(done);
  await expect(second.run("other", { key: "done" })).rejects.toThrow("other code");
  expect((await second.run(code, { key: "cut" })).status).toBe("suspended");
  await second.resume({ answers: { [gates[0].id]: true } });
  expect((await second.run(code, { key: "cut" })).repr).toBe("[2, 3]");
  expect(execute.mock.calls.map(([{ n }]) => n)).toEqual([1, 2, 3]);
});

test("commands and added tools work through a worker", async () => {
  const { worker, caller, workspace } = await openCluster();
  await worker();
  const session = await (await caller()).open({ name: "chat" });
  const inputSchema = { type: "object", properties: { n: { type: "integer" } } };
  await session.addTools({ twice: { inputSchema, global: true, execute: ({ n }) => 2 * n } });
  expect((await session.run("twice(4)")).repr).toBe("8");
  writeFileSync(join(workspace, "a"), "old");
  expect(await session.exec(["tee", "a"], { input: "new" })).toMatchObject({ stdout: "new", files: [{ path: "a" }] });
  await session.undo();
  expect(readFileSync(join(workspace, "a"), "utf8")).toBe("old");
  const stop = new AbortController();
  const sleeping = session.exec(["sh", "-c", "echo; sleep 60"], { signal: stop.signal, onOutput: () => stop.abort() });
  expect((await sleeping).status).toBe("aborted");
});

test("a script that is killed at its second cell's gate goes on, though its first cell made a changing call", async () => {
  const { worker, cluster, workspace, noting, noted } = await openCluster({ leaseMs: SHORT_LEASE_MS });
  await worker();
  const { folder, stateDir } = scratch();
  const config = join(folder, "config.json");
  const commands = { note: noting(), pay: { ...noting(), effects: ["payment"] } };
  writeFileSync(config, JSON.stringify({ cluster, commands, approve: "wait", policy: { note: "allow" } }));
  writeFileSync(join(workspace, "a.py"), "tools.note(n=1)\n# %%\ntools.pay(n=2)\n# %%\ntools.note(n=3)\n");
  function cellhost(...args: string[]) {
    const argv = [cli, ...args, "--config", config, "--state-dir", stateDir];
    const child = spawn(process.execPath, argv, { cwd: workspace, env: { PATH: process.env.PATH, HOME: folder } });
    onTestFinished(() => void child.kill("SIGKILL"));
    const printed = [];
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => printed.push(text));
    return { child, ended: once(child, "close").then(([code]) => ({ code, text: printed.join("") })) };
  }
  const openGate = () =>
    until(async () => {
      const gates = JSON.parse((await cellhost("gates", "--json").ended).text);
      expect(gates).toHaveLength(1);
      return gates[0].id;
    });
  const first = cellhost("exec", "a.py", "--session", "s");
  await openGate();
  first.child.kill("SIGKILL");
  await first.ended;
  const resumed = cellhost("resume", "s");
  await cellhost("approve", await openGate()).ended;
  expect(await resumed.ended).toMatchObject({ code: 0 });
  expect(noted()).toEqual([{ n: 1 }, { n: 2 }, { n: 3 }]);
});
