import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { repl, serveModel, turns } from "../support/model.ts";
import { processesIn } from "../support/processes.ts";
import { openServed, startServer } from "./support.ts";

const PATIENTLY = { timeout: 30_000 };
const CAUGHT = "try:\n  tools.pay(n=1)\nexcept ToolError as error:\n  result = error.code";

test.each([
  ["closes its end", ({ child }) => child.stdin.end()],
  ["stops the server", ({ child }) => child.kill()],
])("a client that %s during a call leaves its outcome unknown, its session saved, and no process", async (_, leave) => {
  const call = vi.fn(() => new Promise(() => {}));
  const how = { answers: { "tool.call": call }, init: { tools: { pay: {} } }, open: { name: "s" } };
  const first = await openServed(how);
  await first.run("kept = 7");
  void first.run(CAUGHT);
  await vi.waitFor(() => expect(call).toHaveBeenCalled(), PATIENTLY);
  leave(first);
  await first.exited;
  expect(processesIn(first.workspace)).toEqual([]);

  const second = await openServed({ ...how, place: first });
  expect(second.opened.unfinished).toMatchObject({ resumable: true, calls: [{ tool: "pay", state: "running" }] });
  expect((await second.call("session.resume")).cell.result).toBe("outcome_unknown");
  expect(await second.call("session.get", { name: "kept" })).toEqual({ value: 7 });
  expect(call).toHaveBeenCalledOnce();
});

test("a client that leaves while it is asked has not said no", async () => {
  const [approve, pay] = [vi.fn(() => new Promise(() => {})), vi.fn(() => ({ value: "paid" }))];
  const init = { tools: { pay: { effects: ["payment"] } }, approve: "client" };
  const first = await openServed({ answers: { approve }, init, open: { name: "s" } });
  void first.run("tools.pay(n=1)");
  await vi.waitFor(() => expect(approve).toHaveBeenCalled(), PATIENTLY);
  first.child.stdin.end();
  await first.exited;

  const second = await openServed({ answers: { "tool.call": pay }, init, open: { name: "s" }, place: first });
  const [{ id }] = second.opened.unfinished.gates;
  expect((await second.call("session.resume", { answers: { [id]: true } })).cell.repr).toBe("'paid'");
  expect(pay).toHaveBeenCalledOnce();
});

test("a client's tool learns who calls, can deny, and can give numbers that JavaScript cannot hold", async () => {
  const answers = {
    "tool.needsApproval": ({ args }) => ({ needsApproval: args.n > 5 }),
    approve: () => ({ approval: false }),
    "tool.call": ({ tool, args, context, session }) => {
      if (args.n === 2) throw Object.assign(new Error("not today"), { code: "denied" });
      return args.n === 3 ? { json: "[9007199254740993, 1.0]" } : { value: [tool, context, session] };
    },
  };
  const { run, call, opened } = await openServed({
    answers,
    init: { approve: "client" },
    open: { context: { user: 1 } },
  });
  await call("session.addTools", { namespace: "shop", tools: { pay: { needsApproval: true } } });
  expect((await run("result = tools.shop.pay(n=1)")).result).toEqual(["shop.pay", { user: 1 }, opened.session]);
  expect((await run("tools.shop.pay(n=2)")).calls).toMatchObject([{ outcome: "denied" }]);
  expect((await run("tools.shop.pay(n=3)")).repr).toBe("[9007199254740993, 1.0]");
  expect((await run("tools.shop.pay(n=9)")).calls).toMatchObject([{ outcome: "denied" }]);
});

test("a cell is suspended, resumed, undone and replayed, with its events", async () => {
  const init = { tools: { pay: { effects: ["payment"] } }, approve: "suspend" };
  const { run, call, request, opened } = await openServed({
    answers: { "tool.call": () => ({ value: 1 }) },
    init,
    open: { name: "s" },
  });
  const types = [];
  const onNotification = ({ event }) => types.push(event.type);
  const { gates } = await run("open('a', 'w').close(); n = tools.pay()", { events: true }, { onNotification });
  expect(types).toEqual(expect.arrayContaining(["cell.started", "gate.opened"]));
  expect(await request("runtime.allGates")).toMatchObject({ gates: [{ id: gates[0].id }] });
  expect((await call("session.resume", { answers: { [gates[0].id]: true } })).cell.status).toBe("ok");
  expect(await call("session.undo")).toMatchObject({ files: [{ path: "a" }] });
  expect(await call("files.list")).toEqual({ files: [] });
  await call("session.close");
  expect(await request("runtime.sessions")).toMatchObject({ sessions: [{ name: "s", open: false }] });
  expect(await request("runtime.replay", { source: opened.runId })).toMatchObject({ matched: true });
});

test("a file moves in pieces both ways, and one that is given up stays as it was", async () => {
  const { call, request, workspace } = await openServed();
  const bytes = randomBytes(3_000_001);
  const piece = (at) => ({ data: bytes.toString("base64", at, at + 1_000_000), more: at + 1_000_000 < bytes.length });
  const { stream } = await call("files.write", { path: "in/a.bin", ...piece(0) });
  for (let at = 1_000_000; at < bytes.length; at += 1_000_000) await request("stream.write", { stream, ...piece(at) });
  expect(readFileSync(join(workspace, "in/a.bin")).equals(bytes)).toBe(true);

  const pieces = [await call("files.read", { path: "in/a.bin" })];
  while (pieces.at(-1).stream) pieces.push(await request("stream.read", { stream: pieces.at(-1).stream }));
  expect(Math.max(...pieces.map(({ data }) => data.length))).toBeLessThanOrEqual(512 * 1024);
  expect(Buffer.concat(pieces.map(({ data }) => Buffer.from(data, "base64"))).equals(bytes)).toBe(true);

  writeFileSync(join(workspace, "b"), "old");
  const given = await call("files.write", { path: "b", data: "bmV3", more: true });
  await request("stream.close", given);
  await expect(request("stream.write", { ...given, data: "" })).rejects.toMatchObject({ code: "not_found" });
  expect(await call("files.read", { path: "b" })).toEqual({ data: btoa("old") });
  await expect(call("files.read", { path: "../x" })).rejects.toMatchObject({ name: "CellhostError" });
});

test("ask runs an agent with the client's tools", async () => {
  const model = await serveModel(turns([repl("FINAL(tools.stock() + len(context))")]));
  const { request } = startServer({ "tool.call": () => ({ value: 40 }) });
  await request("initialize", {
    protocol: 1,
    options: { model: model.choice() },
    tools: { stock: { readOnly: true } },
  });
  const onNotification = vi.fn();
  const result = await request("ask", { question: "How many?", context: "ab", events: true }, { onNotification });
  expect(result).toMatchObject({ answer: 42 });
  expect(onNotification).toHaveBeenCalledWith(expect.anything(), "agentEvent");
});

test("cancelling the second request for a key does not say that its cell never ran", async () => {
  const { call, workspace } = await openServed();
  const wait = (file) => `import os, time\nwhile not os.path.exists('${file}'): time.sleep(0.01)`;
  const ahead = call("session.run", { code: wait("go") });
  const params = { code: "open('log', 'a').write('x')", key: "k" };
  const first = call("session.run", params);
  await expect(call("session.run", params, { signal: AbortSignal.abort() })).rejects.toMatchObject({
    code: "cancelled",
  });
  writeFileSync(join(workspace, "go"), "");
  await ahead;
  expect([(await first).cell.status, readFileSync(join(workspace, "log"), "utf8")]).toEqual(["ok", "x"]);
});
