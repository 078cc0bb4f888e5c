import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { sessionFolder } from "../../src/session/named.ts";
import { otherHost, project, put } from "../history/support.ts";
import { root, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

const APPEND = "print('x', end='', file=open('log', 'a'))";

test.each([undefined, "s"])("a key joins its cell, and then gives its result, in the session %s", async (name) => {
  const { session, read } = await project({}, { name });
  const [first, joined] = [session.start(APPEND, { key: "k" }), session.start(APPEND, { key: "k" })];
  const cell = await first.result;
  expect([first.id, await joined.result]).toEqual(["k", cell]);
  await session.run("1");
  const later = session.start(APPEND, { key: "k" });
  expect([await later.result, later.origin, read("log")]).toEqual([cell, "stored", "x"]);
  await expect(session.run("2", { key: "k" })).rejects.toThrow("has been used for other code");
});

test("a key whose cell never began is still free, and a failed cell is a result like any other", async () => {
  const { session, read } = await project();
  const code = `${APPEND}; 1 / 0`;
  expect((await session.run(code, { key: "k", signal: AbortSignal.abort() })).status).toBe("aborted");
  const cell = await session.run(code, { key: "k" });
  expect([cell.status, await session.run(code, { key: "k" }), read("log")]).toEqual(["error", cell, "x"]);
});

test("a suspended cell's key gives its gates again, and after the answer its end", async () => {
  const execute = vi.fn(() => "paid");
  const tools = { pay: { effects: ["payment"], execute } };
  const { runtime, session } = await project({}, { name: "s", approve: "suspend", tools });
  const { gates } = await session.run("tools.pay()", { key: "k" });
  await session.close();
  const again = await runtime.open({ name: "s" });
  expect(await again.run("tools.pay()", { key: "k" })).toMatchObject({
    status: "suspended",
    gates: [{ id: gates[0].id }],
  });
  runtime.answer(gates[0].id, true);
  for (const _ of [1, 2]) expect((await again.run("tools.pay()", { key: "k" })).repr).toBe("'paid'");
  expect(execute).toHaveBeenCalledOnce();
});

async function killedIn(code: string) {
  const { workspace, stateDir } = scratch();
  const host = otherHost({ workspace, stateDir });
  const done = await host.run("tools.log(); n = 1", { key: "done" });
  await host.checkpoint();
  void host.run(code, { key: "cut" });
  await expect.poll(() => existsSync(join(workspace, "halfway")), { timeout: 30_000 }).toBe(true);
  await host.kill();
  put(workspace, { ".cache/go": "" });
  const log = vi.fn();
  const session = await (await openRuntime({ workspace, stateDir, tools: { log: { execute: log } } })).open({
    name: "work",
  });
  return { session, done, log };
}

test("after a kill a finished key gives its result, and a cut-off one resumes", async () => {
  const code =
    "import os, time\ntools.log()\nopen('halfway', 'w').close()\nif not os.path.exists('.cache/go'): time.sleep(60)\nn + 1";
  const { session, done, log } = await killedIn(code);
  expect(await session.run("tools.log(); n = 1", { key: "done" })).toEqual(done);
  const execution = session.start(code, { key: "cut" });
  expect([(await execution.result).repr, execution.origin]).toEqual(["2", "resumed"]);
  expect(log).not.toHaveBeenCalled();
});

test("a cell that was killed while it was being saved is resumed, and is not called lost", async () => {
  const code = `import os, time
class Slow:
    def __reduce__(self):
        open('halfway', 'w').close()
        if not os.path.exists('.cache/go'): time.sleep(60)
        return int, ()
tools.log(); slow = Slow()`;
  const { session, log } = await killedIn(code);
  const cell = await session.run(code, { key: "cut" });
  expect([cell.status, log.mock.calls]).toEqual(["ok", []]);
  expect(cell.notices.join()).not.toContain("not been run again");
});

test("a cut-off key that can no longer be resumed says so, and does not run again", async () => {
  const code = "import time\ntools.log()\nopen('halfway', 'w').close()\ntime.sleep(60)";
  const { session, log } = await killedIn(code);
  await session.run("n");
  expect(await session.run(code, { key: "cut" })).toMatchObject({
    status: "crashed",
    error: { message: expect.stringContaining("cannot be resumed") },
  });
  expect(log).not.toHaveBeenCalled();
});

test("a key of format 1 gives its result", async () => {
  const { runtime, session, stateDir, workspace } = await project({}, { name: "s" });
  await session.run("1");
  await session.close();
  cpSync(join(root, "test/fixtures/formats/keys-1"), join(sessionFolder(stateDir, workspace, "s"), "keys"), {
    recursive: true,
  });
  const cell = await (await runtime.open({ name: "s" })).run("print('once'); result = 7", { key: "call_1" });
  expect([cell.stdout, cell.result, cell.durationMs]).toEqual(["once\n", 7, 1.93]);
});

test("a key that is not whole text is refused, since two such would be stored alike", async () => {
  const { session } = await project();
  await expect(session.run("1", { key: "a\ud800" })).rejects.toThrow("key");
});

test("a keyed cell's variables outlast a kill that comes straight after its result", async () => {
  const { workspace, stateDir } = scratch();
  const host = otherHost({ workspace, stateDir });
  await host.run("due = 70", { key: "k" });
  await host.kill();
  const session = await (await openRuntime({ workspace, stateDir })).open({ name: "work" });
  expect(await session.get("due")).toBe(70);
});

test("a stored result does not wait for another cell", async () => {
  const session = await (await openRuntime()).open();
  await session.run("6 * 7", { key: "k" });
  const busy = session.start("import time; time.sleep(50)");
  await vi.waitUntil(() => busy.state === "running");
  expect([(await session.run("6 * 7", { key: "k" })).repr, busy.state]).toEqual(["42", "running"]);
  await busy.interrupt();
});
