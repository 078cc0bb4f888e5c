import { once } from "node:events";
import { existsSync, readFileSync, renameSync, symlinkSync } from "node:fs";
import { connect } from "node:net";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { accessFile } from "../../src/session/named.ts";
import { root, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { BACKENDS, lacking, put, serve } from "./support.ts";

function setUp() {
  const { folder, ...place } = scratch();
  const [data, secret] = [join(folder, "data"), join(folder, "secret")];
  put(join(data, "a.txt"), "wanted");
  put(join(secret, "a.txt"), "canary");
  symlinkSync(data, join(place.workspace, "linked"));
  return { place, data, secret };
}

const ASK = 'request_access(read=["linked"], reason="the orders")';
const reads = async (session, folder) => (await session.run(`open("${folder}/a.txt").read()`)).status === "ok";

describe.each(BACKENDS)("under %s", (backend) => {
  beforeEach((context) => context.skip(...lacking(backend)));

  test("a yes opens what was shown, to that session alone, and its variables and temporary files stay", async () => {
    const { place, data, secret } = setUp();
    const approve = vi.fn(() => ({ allow: "session" as const }));
    const runtime = await openRuntime({ ...place, sandbox: { backend }, approve, policy: { "*": "allow" } });
    const session = await runtime.open();
    await session.run("import os; n = 41; g = (i for i in 'ab'); note = os.environ['HOME'] + '/n'; write(note, 'x')");
    await session.run(ASK);
    expect(approve.mock.calls[0][0].args).toEqual({ read: [data], write: [], network: [], reason: "the orders" });
    const cell = await session.run("n + 1, read('linked/a.txt'), read(note)");
    expect(cell.repr).toBe("(42, 'wanted', 'x')");
    expect(cell.notices.join()).toMatch(/must be made again: `g`/);
    expect((await session.run("write('linked/b.txt', '')")).status).toBe("error");
    expect([await reads(session, secret), await reads(await session.fork(), data)]).toEqual([false, false]);

    await session.run(ASK);
    expect(approve).toHaveBeenCalledTimes(1);
    await session.run(`request_access(write=["${data}"])`);
    expect(approve).toHaveBeenCalledTimes(2);
    await session.run("write('linked/b.txt', '')");
    expect(existsSync(join(data, "b.txt"))).toBe(true);
    await session.undo({ cells: 4 });
    expect([(await session.run("n")).repr, await reads(session, data)]).toEqual(["41", true]);
    await session.reset();
    expect(await reads(session, data)).toBe(false);
  });

  test("the network opens as far as the backend can limit it", async () => {
    const [first, second] = [await serve(), await serve()];
    const session = await (await openRuntime({ sandbox: { backend }, approve: () => true })).open();
    const get = async ({ url }) => (await session.run(`import urllib.request as u; u.urlopen("${url}").read()`)).repr;
    const asked = await session.run(`request_access(network=["127.0.0.1:${first.port}"])`);
    if (backend === "landlock") {
      expect(asked.error?.message).toContain("cannot limit the network");
      expect((await session.run("open_port(8000)")).error?.message).toContain("whole network");
      expect(await get(first)).toBeUndefined();
    } else {
      expect([await get(first), await get(second)]).toEqual(["b'served'", undefined]);
    }
    const more = backend === "landlock" ? "True" : `["127.0.0.1:${second.port}"]`;
    await session.run(`g = (i for i in 'ab'); request_access(network=${more})`);
    expect(await get(second)).toBe("b'served'");
    // A further domain needs no new sandbox.
    expect((await session.run("next(g)")).status).toBe(backend === "landlock" ? "error" : "ok");
  });
});

test("what no yes could grant is refused before anyone is asked", async () => {
  const { place, data } = setUp();
  symlinkSync(place.stateDir, join(place.workspace, "state"));
  const approve = vi.fn(() => true);
  const runtime = await openRuntime({ ...place, approve });
  const session = await runtime.open({ language: "javascript" });
  for (const request of [
    ...["state", `${place.stateDir}/runs`, "..", "/", homedir(), tmpdir(), "/proc/1", `${data}/no`].map((path) => ({
      read: [path],
    })),
    ...["/usr/bin", join(root, "guests")].map((path) => ({ write: [path] })),
    ...["https://example.com/a", "2130706433", "*"].map((entry) => ({ network: [entry] })),
    {},
  ]) {
    const { error } = await session.run(`await request_access(${JSON.stringify(request)})`);
    expect(error?.message, JSON.stringify(request)).toMatch(/cannot be granted|invalid arguments/);
  }
  const narrowed = await runtime.open({ sandbox: { network: false } });
  for (const code of [ASK, "open_port(8000)"])
    expect((await narrowed.run(code)).error?.message).toContain("the limits");
  expect(await narrowed.instructions()).not.toContain("request_access");
  expect(approve).not.toHaveBeenCalled();
});

test("with nobody to ask the answer is no, and tells nothing of what exists", async () => {
  const { place, data } = setUp();
  const session = await (await openRuntime(place)).open();
  for (const path of [data, `${data}/no`])
    expect((await session.run(`request_access(read=["${path}"])`)).error?.message).toContain("nobody to ask");
  expect(await reads(session, data)).toBe(false);
});

test("a link that is swapped in gains nothing: at the gate, in a pause, or before a reopen", async () => {
  const { place, data, secret } = setUp();
  const swap = (path) => {
    renameSync(path, `${path}-old`);
    symlinkSync(secret, path);
  };
  const runtime = await openRuntime({ ...place, approve: "suspend" });
  const yes = (session, { gates }) => session.resume({ answers: { [gates[0].id]: true } });
  let [kept, paused] = [await runtime.open({ name: "kept" }), await runtime.open({ name: "paused" })];
  const [first, second] = [await kept.run(ASK), await paused.run(ASK)];
  await paused.close();
  swap(join(place.workspace, "linked"));
  await yes(kept, first);
  expect([await reads(kept, data), await reads(kept, secret)]).toEqual([true, false]);
  paused = await runtime.open({ name: "paused" });
  const again = await yes(paused, second);
  expect([again.status, again.gates[0].args.read]).toEqual(["suspended", [secret]]);

  await kept.close();
  swap(data);
  kept = await runtime.open({ name: "kept" });
  const cell = await kept.run(`open("${data}/a.txt").read()`);
  expect([cell.status, cell.notices.join()]).toEqual(["error", expect.stringContaining("replaced by a link")]);
});

test("stored access lasts through a reopen unless the session may no longer ask, and a replay reads it too", async () => {
  const { place, data } = setUp();
  const runtime = await openRuntime({ ...place, approve: () => true });
  const stored = readFileSync(join(root, "test/fixtures/formats/access-1.json"), "utf8").replace("/DATA", data);
  put(accessFile(place.stateDir, place.workspace, "old"), stored);
  for (const options of [{ policy: { request_access: "deny" as const } }, { sandbox: {} }, undefined]) {
    await using session = await runtime.open({ name: "old", ...options });
    expect(await reads(session, data)).toBe(!options);
  }

  const session = await runtime.open({ name: "new" });
  await reads(session, data);
  await session.run(ASK);
  await reads(session, data);
  await session.close();
  const reopened = await runtime.open({ name: "new" });
  expect(await reads(reopened, data)).toBe(true);
  for (const { runId } of [session, reopened]) expect((await runtime.replay(runId)).divergence).toBeUndefined();
});

test("an opened port carries requests and upgrades, under loopback's name, until the session closes", async (context) => {
  context.skip(...lacking("bubblewrap"));
  const approve = vi.fn(() => true);
  const session = await (await openRuntime({ sandbox: { backend: "bubblewrap" }, approve })).open({
    language: "javascript",
  });
  const url = String((await session.run("result = await open_port(8000)")).result);
  expect((await fetch(url)).status).toBe(502);
  const { result } = await session.run(`
    const server = require("http").createServer((_, response) => response.end("built".repeat(1e5))).listen(8000, "127.0.0.1");
    server.on("upgrade", (_, socket) => socket.on("data", (data) => socket.end("echo " + data)).write("HTTP/1.1 101\\r\\n\\r\\n"));
    result = await open_port(8000)`);
  expect([result, approve.mock.calls.length]).toEqual([url, 1]);
  expect((await (await fetch(url)).text()).length).toBe(500_000);

  const upgrade = (host) => {
    const socket = connect(Number(new URL(url).port), "127.0.0.1");
    socket.write(`GET / HTTP/1.1\r\nHost: ${host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n`);
    return socket;
  };
  const socket = upgrade("localhost");
  await once(socket, "data");
  socket.write("hi");
  expect(await text(socket)).toBe("echo hi");
  expect(await text(upgrade("rebound.test"))).toContain("403");
  await session.close();
  await expect(fetch(url)).rejects.toThrow();
});
