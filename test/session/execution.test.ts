import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { recordPath, runsFolder } from "../../src/runs/layout.ts";
import { ok, otherHost, project } from "../history/support.ts";
import { scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

const PATIENTLY = { timeout: 30_000 };
const yes = ({ gates }) => ({ answers: Object.fromEntries(gates.map(({ id }) => [id, true])) });

async function suspending(options = {}) {
  const execute = vi.fn(() => "paid");
  const tools = { pay: { effects: ["payment"], execute } };
  return { execute, ...(await project({}, { name: "s", approve: "suspend", tools, ...options })) };
}

test("an execution goes through its states, and has its own events", async () => {
  const { session } = await suspending();
  const before = session.start("import time; time.sleep(0.05); print('other')");
  const execution = session.start("print('mine'); tools.pay()");
  expect([execution.state, execution.id === before.id]).toEqual(["queued", false]);
  const events = collect(execution.events());
  const suspended = await execution.result;
  expect([before.state, execution.state, execution.gates]).toEqual(["done", "suspended", suspended.gates]);

  const resumed = await session.resume(yes(suspended));
  expect([execution.state, await execution.result]).toEqual(["done", resumed]);
  const seen = await events;
  expect(seen.flatMap(({ text }) => text ?? []).join("")).toBe("mine\n");
  expect(seen.map(({ type }) => type)).toEqual(
    expect.arrayContaining(["cell.started", "gate.opened", "cell.finished"]),
  );
});

async function collect(stream) {
  const all = [];
  for await (const each of stream) all.push(each);
  return all;
}

test("interrupt stops its own cell alone, whether that is queued, running or suspended", async () => {
  const { session, execute } = await suspending();
  const onOutput = vi.fn();
  const [running, queued, last] = [
    session.start("print(1)\nwhile True: pass", { onOutput }),
    session.start("ran = True"),
    session.start("tools.pay()"),
  ];
  await queued.interrupt();
  await vi.waitFor(() => expect(onOutput).toHaveBeenCalled(), PATIENTLY);
  expect([running.state, queued.state]).toEqual(["running", "done"]);
  await running.interrupt();
  expect((await last.result).status).toBe("suspended");
  await running.interrupt();
  expect(last.state).toBe("suspended");
  await last.interrupt();
  expect([last.state, session.unfinished, await session.names()]).toEqual(["done", undefined, []]);
  expect(execute).not.toHaveBeenCalled();
});

test.each([
  ["a preview of an undo", (session) => session.undo({ dryRun: true })],
  ["complete", async (session) => expect(await session.complete("num")).toEqual(["numbers"])],
  ["get", async (session) => expect(await session.get("n")).toBe(1)],
  ["variables", (session) => session.variables()],
  ["fork", async (session) => (await session.fork()).close()],
  ["a command", (session) => session.exec(["true"])],
])("%s leaves a suspended cell its interpreter", async (_, read) => {
  const { session, execute } = await suspending();
  await ok(session, "n = 1; numbers = (n for n in range(9)); next(numbers)");
  const cell = await session.run("[next(numbers), tools.pay(), next(numbers)]");
  await read(session);
  expect((await session.resume(yes(cell))).repr).toBe("[1, 'paid', 2]");
  expect(execute).toHaveBeenCalledOnce();
});

test("the unfinished cell is known without reading the record again", async () => {
  const { session, stateDir } = await suspending();
  await session.run("tools.pay(n=1)");
  const path = recordPath(stateDir, session.runId);
  const record = readFileSync(path);
  expect(session.unfinished).toBeDefined();
  writeFileSync(path, Buffer.alloc(record.length));
  expect(session.unfinished).toMatchObject({ code: "tools.pay(n=1)", calls: [{ args: { n: 1 }, state: "waiting" }] });
  writeFileSync(path, record);
});

test.each([
  "class Meta(type):\n  def __eq__(a, b): raise RuntimeError('no')\n  __hash__ = type.__hash__",
  "class Meta(type):\n  def __eq__(a, b): raise RuntimeError('no')",
  "class Meta(type):\n  def __getattribute__(a, name): raise RuntimeError('no')",
])("a class that cannot be compared, hashed or looked at harms no later cell: %j", async (meta) => {
  const { session } = await project();
  await ok(session, `${meta}\nclass Odd(metaclass=Meta): pass\nodd = Odd()`);
  expect((await ok(session, "n = 1; n + 1")).repr).toBe("2");
  expect(await session.names()).toEqual(expect.arrayContaining(["odd", "n"]));
});

test("a refused resume, undo or fork leaves nothing behind", async () => {
  const { runtime, session, stateDir, folder } = await project({ a: "a" }, { name: "s" });
  await ok(session, "n = 1");
  await session.close();
  const runs = readdirSync(runsFolder(stateDir));
  const again = await runtime.open({ name: "s" });
  await expect(again.resume()).rejects.toThrow("no unfinished cell");
  await expect(again.redo()).rejects.toThrow();
  await expect(again.fork({ name: "s", workspace: join(folder, "copy", "..", "workspace") })).rejects.toThrow();
  await again.close();
  expect(readdirSync(runsFolder(stateDir))).toEqual(runs);

  await using taken = await runtime.open({ name: "taken", workspace: scratch().workspace });
  await using original = await runtime.open();
  await expect(original.fork({ name: "a/../b\0", workspace: join(folder, "copy") })).rejects.toThrow();
  expect([taken.name, existsSync(join(folder, "copy"))]).toEqual(["taken", false]);
});

test.each([{}, false] as const)(
  "no number is used twice, whatever comes between, with history: %j",
  async (history) => {
    const place = scratch();
    const ids = [];
    async function visit(work = async (_session) => {}) {
      const runtime = await openRuntime({ workspace: place.workspace, stateDir: place.stateDir, history });
      const session = await runtime.open({ name: "work" });
      ids.push((await session.run("n = 1")).id);
      await work(session);
      ids.push((await session.run("n = 2")).id);
      await runtime.close();
    }
    await visit((session) => session.reset());
    const host = otherHost(place);
    ids.push((await host.run("n = 3")).id, (await host.run("1 / 0")).id);
    await host.kill();
    await visit(async (session) => void ids.push((await session.run("import os; os._exit(1)")).id));
    rmSync(runsFolder(place.stateDir), { recursive: true });
    await visit();
    expect(ids).toEqual([...new Set(ids)].sort((a, b) => a - b));
  },
);

test("the events of a suspended cell end when its session closes", async () => {
  const tools = { pay: { effects: ["payment"], execute: () => "paid" } };
  const { session } = await project({}, { name: "s", approve: "suspend", tools });
  const execution = session.start("tools.pay()");
  const events = execution.events();
  await execution.result;
  await session.close();
  const types: string[] = [];
  for await (const { type } of events) types.push(type);
  expect(types).toContain("gate.opened");
});

test("a cell that is stopped during a changing call says that the call may have taken effect", async () => {
  const stop = new AbortController();
  const pay = { effects: ["payment"], execute: () => new Promise(() => stop.abort()) };
  const runtime = await openRuntime({ tools: { pay }, approve: () => true });
  const { status, notices } = await (await runtime.open()).run("tools.pay()", { signal: stop.signal });
  expect([status, notices]).toEqual(["aborted", ["These were under way and may have taken effect: pay."]]);
});
