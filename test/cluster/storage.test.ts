import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Kvm } from "@nats-io/kv";
import { Objm } from "@nats-io/obj";
import { expect, onTestFinished, test } from "vitest";
import { Fenced, Lease } from "../../src/cluster/sessions/lease.ts";
import { clusterSessions } from "../../src/cluster/sessions/saved.ts";
import { filesKey, keyOf, SessionStore } from "../../src/cluster/sessions/session-store.ts";
import { objectsOf } from "../../src/cluster/sessions/snapshots.ts";
import { sweep } from "../../src/cluster/sessions/sweep.ts";
import { Bus } from "../../src/cluster/wire/bus.ts";
import { workspaceKey } from "../../src/files/paths.ts";
import { root, scratch } from "../support/machine.ts";
import { needsNats } from "../support/nats.ts";
import { openCluster, until } from "./support.ts";

needsNats();

async function openStore() {
  const members = await openCluster();
  const bus = await Bus.connect(members.cluster, "worker");
  onTestFinished(() => bus.close());
  const ledger = await SessionStore.open(bus);
  const { streams } = await bus.js.jetstreamManager();
  const messagesIn = async (stream: string) => (await streams.info(stream)).state.messages;
  return { ...members, bus, ledger, messagesIn };
}

const identity = { name: "work", language: "python", seed: 1 } as const;
const holder = (link: string) => ({ worker: "silent", link, leaseMs: 100 });

test("a worker that has been replaced can neither write, release nor remove the session", async () => {
  const { ledger, workspace } = await openStore();
  const address = { workspace, name: "work" };
  const old = await Lease.claim(ledger, address, holder("old"));
  await old.update({ identity });
  await Lease.claim(ledger, address, holder("new"));

  await expect(old.update({ identity: { ...identity, seed: 2 } })).rejects.toThrow(Fenced);
  await old.release();
  await expect(old.destroy()).rejects.toThrow(Fenced);
  expect((await ledger.read(keyOf(address))).entry).toEqual({ identity, holder: holder("new") });
});

test("old checkpoints and closed sessions leave nothing in JetStream", async () => {
  const { worker, caller, ledger, messagesIn } = await openStore();
  await worker();
  const session = await (await caller()).open();
  for (const step of [1, 2, 3]) {
    await session.run(`import os\nblob = os.urandom(${step} * 200_000)`);
    await session.checkpoint();
  }
  await (await session.fork()).close();
  const [key] = await ledger.keys("unnamed.*");
  const needed = objectsOf((await ledger.read(key)).entry.checkpoint).sort();
  expect(needed.length).toBeGreaterThan(1);
  await until(async () => expect((await ledger.checkpoints.list()).map(({ name }) => name).sort()).toEqual(needed));
  await session.close();
  expect(await ledger.keys("unnamed.*")).toEqual([]);
  await until(async () =>
    expect([await messagesIn("OBJ_cellhost_checkpoints"), await messagesIn("OBJ_cellhost_parcels")]).toEqual([0, 0]),
  );
});

test("after a day the sweep removes abandoned sessions and stray objects, and nothing else", async () => {
  const { worker, caller, ledger, workspace } = await openStore();
  await worker();
  const runtime = await caller();
  const [named, live] = [await runtime.open({ name: "work" }), await runtime.open()];
  for (const session of [named, live]) {
    await session.run("total = 42");
    await session.checkpoint();
  }
  await named.close();
  const wanted = await ledger.checkpoints.list();
  const abandoned = await Lease.claim(ledger, { workspace, token: "0".repeat(24) }, holder("gone"));
  await ledger.checkpoints.putFile(abandoned.key, join(root, "LICENSE"));

  const hoursOn = (hours: number) => sweep(ledger, Date.now() + hours * 3_600_000);
  await hoursOn(2);
  expect(await ledger.keys("unnamed.*")).toHaveLength(2);
  await hoursOn(25);
  expect(await ledger.keys("unnamed.*")).toHaveLength(1);
  expect(await ledger.checkpoints.list()).toEqual(wanted);
});

test("a checkpoint that a worker cannot load whole is set aside, and can be recovered", async () => {
  const { worker, caller, cluster, workspace, folder } = await openStore();
  const extras = join(folder, "extras");
  mkdirSync(extras);
  writeFileSync(join(extras, "shapes.py"), "class Square:\n    side = 3\n");
  const equipped = { sandbox: { read: [extras], env: { PYTHONPATH: extras } } };
  const runtime = await caller();
  async function runOn(options: object, code: string) {
    const { stop } = await worker(options);
    const session = await runtime.open({ name: "work" });
    const cell = await session.run(code);
    await session.close();
    return { cell, stop };
  }

  await (await runOn(equipped, "import shapes\nsquare = shapes.Square()")).stop();
  const bare = await runOn({}, "other = 1");
  expect(bare.cell.notices.join(" ")).toContain("cellhost sessions recover");
  expect(await clusterSessions(cluster, { workspace, stateDir: scratch().stateDir }).recover("work")).toBe(1);
  await bare.stop();
  expect((await runOn(equipped, "square.side")).cell.repr).toBe("3");
});

test("an entry of format 1 opens, and a newer one is refused", async () => {
  const { worker, caller, bus, workspace } = await openStore();
  await worker();
  const { entry, objects } = JSON.parse(
    readFileSync(join(root, "test/fixtures/formats/cluster-session-1.json"), "utf8"),
  );
  const kv = await new Kvm(bus.js).open("cellhost_sessions");
  const store = await new Objm(bus.js).open("cellhost_checkpoints");
  for (const [name, data] of Object.entries(objects)) await store.putBlob({ name }, Buffer.from(data, "base64"));
  await kv.put(keyOf({ workspace, name: "work" }), JSON.stringify(entry));
  await kv.put(keyOf({ workspace, name: "newer" }), JSON.stringify({ ...entry, version: 4 }));

  expect(keyOf({ workspace: "/srv/project", name: "work" })).toBe(
    "named.4f3f91f6b0b47e3bebd44da0bf365177.00e13ed7af55b27622f1d6eab5bec014",
  );
  const runtime = await caller();
  expect(await (await runtime.open({ name: "work" })).get("total")).toBe(42);
  await expect(runtime.open({ name: "newer" })).rejects.toMatchObject({ code: "unsupported_format" });
});

test("a suspended cell and its files in format 2 are resumed, on a worker that has a note of its copy", async () => {
  const { worker, caller, bus, workspace } = await openStore();
  const { stateDir } = scratch();
  const fixture = readFileSync(join(root, "test/fixtures/formats/cluster-session-2.json"), "utf8");
  const { entry, files, copy, objects } = JSON.parse(fixture);
  mkdirSync(join(stateDir, "copies"), { recursive: true });
  writeFileSync(join(stateDir, "copies", `${workspaceKey(workspace)}.json`), JSON.stringify({ ...copy, workspace }));
  await worker({ stateDir });
  const kv = await new Kvm(bus.js).open("cellhost_sessions");
  const store = await new Objm(bus.js).open("cellhost_checkpoints");
  for (const [name, data] of Object.entries(objects)) await store.putBlob({ name }, Buffer.from(data, "base64"));
  await kv.put(keyOf({ workspace, name: "work" }), JSON.stringify(entry));
  await kv.put(filesKey(workspace), JSON.stringify(files));

  const tools = { pay: { effects: ["payment"], execute: ({ n }) => -n } };
  const session = await (await caller({ tools, cluster: { files: true } })).open({ name: "work" });
  expect((await session.resume({ answers: { [session.unfinished.gates[0].id]: true } })).repr).toBe("[42, -7]");
});

test("a suspended cell's changes in format 3 are put back by a worker that never saw them", async () => {
  const { worker, caller, bus, workspace } = await openStore();
  const { entry, objects } = JSON.parse(
    readFileSync(join(root, "test/fixtures/formats/cluster-session-3.json"), "utf8"),
  );
  writeFileSync(join(workspace, "log"), "start\nrow\n");
  await worker();
  const store = await new Objm(bus.js).open("cellhost_checkpoints");
  for (const [name, data] of Object.entries(objects)) await store.putBlob({ name }, Buffer.from(data, "base64"));
  await (await new Kvm(bus.js).open("cellhost_sessions")).put(
    keyOf({ workspace, name: "work" }),
    JSON.stringify(entry),
  );

  const session = await (await caller({ tools: { pay: { effects: ["payment"], execute: () => "paid" } } })).open({
    name: "work",
  });
  const cell = await session.resume({ answers: { [session.unfinished.gates[0].id]: true } });
  expect([cell.status, readFileSync(join(workspace, "log"), "utf8")]).toEqual(["ok", "start\nrow\n"]);
  expect(cell.notices.join()).toContain("taken back first: log");
});
