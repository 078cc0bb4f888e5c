import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { Readable } from "node:stream";
import { jetstreamManager } from "@nats-io/jetstream";
import { Objm } from "@nats-io/obj";
import { connect } from "@nats-io/transport-node";
import { expect, onTestFinished, test } from "vitest";
import { startWorker } from "../../src/cluster/sessions/worker.ts";
import type { Cell } from "../../src/index.ts";
import { scratch } from "../support/machine.ts";
import { needsNats, startNats } from "../support/nats.ts";
import { openRuntime } from "../support/session.ts";
import { openCluster, SHORT_LEASE_MS, until } from "./support.ts";

needsNats();

function payments() {
  const paid: number[] = [];
  const tools = { pay: { effects: ["payment"], execute: ({ n }: { n: number }) => paid.push(n) } };
  return { paid, options: { tools, approve: "suspend" } as const };
}
const yes = (cell: Cell) => ({ answers: Object.fromEntries((cell.gates ?? []).map(({ id }) => [id, true])) });

test("a cell that a drain sent to disk is resumed by any caller, and by only one", async () => {
  const { worker, caller, workspace } = await openCluster();
  const { paid, options } = payments();
  const first = await worker();
  const stale = await (await caller(options)).open({ name: "chat" });
  const code = "with open('log', 'a') as log: log.write('x')\n[tools.pay(n=n, note='y' * 40_000) for n in (1, 2)]";
  const second = await stale.resume(yes(await stale.run(code)));
  await worker();
  await first.stop();

  const other = await (await caller(options)).open({ name: "chat" });
  expect(other.unfinished?.gates.map(({ id }) => id)).toEqual([second.gates?.[0].id]);
  expect((await other.resume(yes(second))).repr).toBe("[1, 2]");
  await other.close();
  await expect(stale.resume(yes(second))).rejects.toThrow("Another caller");
  expect([paid, readFileSync(join(workspace, "log"), "utf8")]).toEqual([[1, 2], "x"]);
});

test("a cell whose worker is lost before its state is saved is not reported as ok", async () => {
  const { workerProcess, worker, caller } = await openCluster({ leaseMs: SHORT_LEASE_MS });
  const { paid, options } = payments();
  const doomed = await workerProcess([], { checkpoints: { debounceMs: 600_000 } });
  const onEvent = ({ type }) => type === "cell.finished" && doomed.signal("SIGKILL");
  const session = await (await caller({ ...options, approve: () => true, onEvent })).open({ name: "chat" });
  await worker();
  expect((await session.run("receipt = tools.pay(n=1)")).status).toBe("crashed");
  expect([(await session.resume()).status, await session.get("receipt"), paid]).toEqual(["ok", 1, [1]]);
});

test("an answer that comes just after a suspended cell's worker was killed still counts", async () => {
  const { workerProcess, worker, caller } = await openCluster({ leaseMs: SHORT_LEASE_MS });
  const { paid, options } = payments();
  const doomed = await workerProcess();
  const session = await (await caller(options)).open({ name: "chat" });
  const cell = await session.run("tools.pay(n=1)");
  await Promise.all([worker(), doomed.kill()]);
  expect([(await session.resume(yes(cell))).status, paid]).toEqual(["ok", [1]]);
});

test.each([false, true])(
  "after a killed worker a cell's appends are made once, with cluster.files: %s",
  async (files) => {
    const { workerProcess, worker, caller } = await openCluster({ leaseMs: SHORT_LEASE_MS, files });
    const { paid, options } = payments();
    const doomed = await workerProcess();
    const session = await (await caller(options)).open({ name: "chat" });
    await session.files.write("n", "-");
    const code =
      "for n in range(3):\n    for path in 'n', 'new': print(n, end='', file=open(path, 'a'))\n    if n < 2: tools.pay(n=n)";
    const cell = await session.resume(yes(await session.run(code)));
    await Promise.all([worker(), doomed.kill()]);
    expect([(await session.resume(yes(cell))).status, paid]).toEqual(["ok", [0, 1]]);
    const read = async (path: string) => Buffer.from(await session.files.read(path)).toString();
    expect([await read("n"), await read("new")]).toEqual(["-012", "012"]);

    await session.undo();
    await session.restore("n");
    expect([await read("n"), (await session.versions("new")).at(0)?.kind]).toEqual(["-012", "undo"]);
  },
);

test("files, undo and a fork work through a worker, and only what changed is sent", async () => {
  const { worker, caller, folder, workspace, nats } = await openCluster({ files: true });
  await worker({}, { serve: [folder] });
  const { options } = payments();
  const session = await (await caller({ ...options, approve: () => true })).open();
  const big = randomBytes(3_000_000);
  await session.files.write("data/big.bin", Readable.from([big.subarray(0, 9), big.subarray(9)]));
  const nc = await connect({ servers: nats.url });
  onTestFinished(() => nc.close());
  const objects = await new Objm(nc).open("cellhost_checkpoints");
  const large = async () => (await objects.list()).filter(({ size }) => size === big.length).map(({ name }) => name);
  const before = await large();
  await session.run("import shutil\nx = 1\nshutil.copy('data/big.bin', 'twin.bin')");
  expect([before.length, await large()]).toEqual([1, before]);

  expect((await session.run("x = 2\ntools.pay(n=1)\nshutil.rmtree('data')")).files).toEqual([
    { path: "data/big.bin", change: "deleted" },
  ]);
  const undone = await session.undo();
  expect([undone.state, undone.notices.join(), await session.get("x")]).toEqual([
    "rolledBack",
    expect.stringContaining("pay"),
    1,
  ]);
  expect(big.equals(await session.files.read("data/big.bin"))).toBe(true);
  await session.redo();
  expect((await session.files.list()).map(({ name }) => name)).toEqual(["twin.bin"]);

  await expect(session.files.write(".cache/x", "")).rejects.toThrow("would stay on one worker");

  const fork = await session.fork({ workspace: join(folder, "fork") });
  await fork.files.remove("twin.bin");
  expect([await fork.get("x"), existsSync(join(workspace, "twin.bin"))]).toEqual([2, true]);
  await expect(fork.files.read("twin.bin")).rejects.toMatchObject({ code: "not_found" });
});

test("install_packages is there only if the worker allows it, and asks the caller", async () => {
  const { worker, caller } = await openCluster();
  const asked: string[] = [];
  const runtime = await caller({ approve: ({ tool }) => !asked.push(tool) });
  const attempt = async (names: string) => {
    await using session = await runtime.open();
    return (await session.run(`install_packages(${names})`)).error?.message;
  };
  const strict = await worker();
  expect(await attempt("['absent-package']")).toContain("not available");
  await strict.stop();
  await worker({ cluster: { installs: true } });
  expect([await attempt("['--flag']"), await attempt("['absent-package']")]).toEqual([
    expect.stringContaining("not a package name"),
    expect.stringContaining("denied"),
  ]);
  expect(asked).toEqual(["install_packages"]);
});

test("with three replicas, a suspended cell and its files outlast the NATS server that led them", async () => {
  const ports: number[] = [];
  for (const _ of [1, 2, 3]) {
    const server = createServer().listen(0, "127.0.0.1");
    await new Promise((resolve) => server.once("listening", resolve));
    ports.push(server.address().port);
    await new Promise((resolve) => server.close(resolve));
  }
  const routes = ports.map((port) => `nats://127.0.0.1:${port}`).join(",");
  const configs = ports.map(
    (port, at) => `server_name: n${at}\ncluster { name: test, listen: "127.0.0.1:${port}", routes: [${routes}] }`,
  );
  const nodes = await Promise.all(configs.map((config) => startNats(config)));
  const cluster = { servers: nodes.map(({ url }) => url), replicas: 3, files: true, leaseMs: 30_000 };
  const { workspace, stateDir } = scratch();
  const worker = await startWorker({ workspace, stateDir, cluster });
  onTestFinished(() => worker.stop(AbortSignal.abort()));
  const { paid, options } = payments();
  const open = async () =>
    (await openRuntime({ ...options, workspace, stateDir: scratch().stateDir, cluster })).open({ name: "chat" });

  const session = await open();
  await session.files.write("n", "7");
  const cell = await session.run("tools.pay(n=int(open('n').read()))");
  await session.close();
  const nc = await connect({ servers: cluster.servers });
  const { streams } = await jetstreamManager(nc);
  const infos = await streams.list().next();
  expect(infos.map(({ config }) => config.num_replicas)).toEqual([3, 3, 3]);
  const leader = await until(async () => Number((await streams.info("KV_cellhost_sessions")).cluster.leader.slice(1)));
  await nc.close();
  await nodes[leader].kill();

  expect([(await (await open()).resume(yes(cell))).status, paid]).toEqual(["ok", [7]]);
}, 180_000);
