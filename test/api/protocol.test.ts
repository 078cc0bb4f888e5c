import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { openRuntime, openSession } from "../support/session.ts";
import { openServed, schema, startServer } from "./support.ts";

const PATIENTLY = { timeout: 30_000 };
const SPIN = 'print("go")\nwhile True: pass';

test("each method of a runtime, a session and its files has a request", async () => {
  const methodsOf = (object, group) =>
    [...Object.keys(object), ...Object.getOwnPropertyNames(Object.getPrototypeOf(object))]
      .filter((name) => typeof object[name] === "function" && !(name in Object.prototype))
      .map((name) => `${group}.${name}`);
  const session = await openSession("python");
  const all = [
    methodsOf(await openRuntime(), "runtime"),
    methodsOf(session, "session"),
    methodsOf(session.files, "files"),
  ];
  const missing = all.flat().filter((name) => !(name in schema.properties.requests.properties));
  // These are the notification toolsChanged, and what session.run, session.variables, runtime.replay and files.read do.
  expect(missing.sort()).toEqual([
    "files.stream",
    "runtime.onToolsChanged",
    "session.change",
    "session.names",
    "session.runAgainst",
    "session.start",
  ]);
});

test("the handshake refuses another version, and can be tried again", async () => {
  const { request } = startServer();
  await expect(request("runtime.open")).rejects.toThrow("Send initialize first");
  await expect(request("initialize", { protocol: 2, future: true })).rejects.toMatchObject({
    code: "unsupported_format",
    message: expect.stringMatching(/speaks protocol 2, and cellhost .* speaks 1\. Upgrade cellhost/),
  });
  await expect(request("initialize", { protocol: 1, options: { limits: { timeout: 1 } } })).rejects.toThrow(
    "timeoutMs",
  );
  expect(await request("initialize", { protocol: 1 })).toMatchObject({ protocol: 1 });
});

test("a malformed message gets an error, and the connection lives", async () => {
  const { child, unclaimed, run, call } = await openServed();
  const lines = [
    "{",
    "7",
    "[]",
    '{"id":"a","method":"runtime.gates"}',
    '{"jsonrpc":"2.0","id":"b","method":"toString"}',
  ];
  child.stdin.write(`${lines.join("\r\n")}\n\n`);
  child.stdin.write(Buffer.from([0xff, 0xfe, 10]));
  await expect.poll(() => unclaimed, PATIENTLY).toHaveLength(6);
  expect(unclaimed.map(({ id, error }) => `${id} ${error.code}`).sort()).toEqual([
    "a -32600",
    "b -32601",
    "null -32600",
    "null -32600",
    "null -32700",
    "null -32700",
  ]);
  await expect(call("session.run", { code: 1 })).rejects.toThrow('session.run: "code"');
  await expect(call("session.run", { code: "1", timeoutMS: 1 })).rejects.toThrow("timeoutMs");
  for (const value of ["a b", "YQ", "YQ==YQ=="])
    await expect(call("session.set", { name: "b", value, encoding: "base64" })).rejects.toThrow("not base64");
  expect((await run("1 + 1")).repr).toBe("2");
});

test("an oversized message fails its own request, and the connection lives", async () => {
  const { child, unclaimed, run } = await openServed();
  child.stdin.write('{"jsonrpc":"2.0","id":"big","method":"session.set","params":{"value":"');
  const piece = Buffer.alloc(2 ** 20, "a");
  for (let n = 0; n < 261; n++) await new Promise((resolve) => child.stdin.write(piece, resolve));
  child.stdin.write('"}}\n');
  expect((await run("1 + 1")).repr).toBe("2");
  expect(unclaimed).toMatchObject([{ id: "big", error: { data: { code: "too_large" } } }]);
});

test("a batch gets one reply", async () => {
  const { child, unclaimed } = await openServed();
  const mask = (id) => ({ jsonrpc: "2.0", id, method: "runtime.mask", params: { text: id } });
  child.stdin.write(`${JSON.stringify([mask("a"), mask(undefined), mask("b")])}\n`);
  await expect.poll(() => unclaimed, PATIENTLY).toMatchObject([[{ result: { text: "a" } }, { result: { text: "b" } }]]);
});

test("a request can be cancelled while it runs, and while it waits its turn", async () => {
  const { call, run, request } = await openServed();
  const [first, second] = [new AbortController(), new AbortController()];
  const printed = vi.fn();
  const spinning = run(SPIN, { output: true }, { signal: first.signal, onNotification: printed });
  await vi.waitFor(() => expect(printed).toHaveBeenCalled(), PATIENTLY);
  const waiting = [
    call("session.set", { name: "n", value: 1 }, { signal: second.signal }),
    call("session.undo", {}, { signal: second.signal }),
  ].map((each) => each.catch(({ code }) => code));
  const command = call("session.exec", { argv: ["sleep", "60"] }, { signal: second.signal }).catch(({ code }) => ({
    status: code === "cancelled" && "aborted",
  }));
  const events = request("runtime.events", {}, { signal: second.signal });
  second.abort();
  expect(await Promise.all([...waiting, command, events])).toMatchObject([
    "cancelled",
    "cancelled",
    { status: "aborted" },
    {},
  ]);
  first.abort();
  expect((await spinning).status).toBe("aborted");
  expect(await call("session.get", { name: "n" })).toEqual({});
});

test("a client that does not read costs the host little, and is told what it missed", async () => {
  const { child, run, workspace } = await openServed();
  const rss = () => Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))[1]) / 1024;
  const flood = (mb) =>
    `import sys\nfor _ in range(${mb * 16}): sys.stdout.write("x" * 65535 + "\\n")\nopen("done", "w").write("${mb}")`;
  await run(flood(50));
  const before = rss();
  const seen = { bytes: 0, dropped: 0 };
  const onNotification = ({ text = "", dropped = 0 }) => {
    seen.bytes += text.length;
    seen.dropped += dropped;
  };
  child.stdout.pause();
  const cell = run(flood(400), { output: true }, { onNotification });
  await expect.poll(() => readFileSync(join(workspace, "done"), "utf8"), { timeout: 60_000 }).toBe("400");
  expect(rss() - before).toBeLessThan(150);
  child.stdout.resume();
  expect(await cell).toMatchObject({ status: "ok", truncated: true });
  expect(seen.dropped).toBeGreaterThan(0);
  expect(seen.bytes).toBeGreaterThan(2 ** 20);
});

test("text that is not UTF-8 is refused, as is a tool's reply of another shape", async () => {
  const replies = [42, { balance: 42 }, {}, undefined, { json: "{bad" }];
  const answers = { "tool.call": () => replies.shift() };
  const { child, unclaimed, run } = await openServed({ answers, init: { tools: { look: {} } } });
  child.stdin.write('{"jsonrpc":"2.0","id":"a","method":"runtime.open","params":{"name":"José"}}\n', "latin1");
  for (const _ of [1, 2]) expect((await run("tools.look()")).error.message).toContain("neither { value } nor { json }");
  expect((await run("tools.look() is None")).repr).toBe("True");
  expect((await run("tools.look()")).error.message).toContain('neither "result" nor "error"');
  expect(unclaimed).toMatchObject([{ id: "a", error: { code: -32700 } }]);
  expect((await run("tools.look()")).calls).toMatchObject([{ outcome: "outcome_unknown" }]);
});

test("a client that is behind when it closes stdin still gets its last answer", async () => {
  const { child, run, workspace } = await openServed();
  child.stdout.pause();
  const cell = run("result = 'x' * 500_000; write('done', '')");
  await vi.waitUntil(() => existsSync(join(workspace, "done")), 30_000);
  await delay(200);
  child.stdin.end();
  await delay(2500);
  child.stdout.resume();
  expect((await cell).result).toHaveLength(500_000);
});

test("a 64-bit integer is refused where it would be rounded", async () => {
  const answers = { "tool.call": () => ({ value: { id: 2 ** 60 } }) };
  const { call, run } = await openServed({ answers, init: { tools: { look: { readOnly: true } } } });
  await expect(call("session.set", { name: "id", value: [2 ** 60] })).rejects.toThrow("more than 53 bits");
  expect((await run("tools.look()")).error.message).toContain("Reply with { json }");
});

test("a tool's reply that is no JSON ends its call, wherever its id stands", async () => {
  const answers = {
    "tool.call": () => {
      child.stdin.write('{"result":{"value":NaN},"jsonrpc":"2.0","id":1}\n');
      return new Promise(() => {});
    },
  };
  const { child, run } = await openServed({ answers, init: { tools: { look: {} } } });
  expect((await run("tools.look()")).calls).toMatchObject([{ outcome: "outcome_unknown" }]);
});

test("a file with a piece that was refused is not written", async () => {
  const { child, request, call, workspace } = await openServed();
  await call("files.write", { path: "g", data: btoa("old") });
  const faults = [
    (stream) => request("stream.write", { stream, data: "MjIy", more: true, offset: 3 }),
    (stream) => request("stream.write", { stream: String(stream), data: "MjIy", more: true }),
    (stream) => request("stream.writ", { stream, data: "MjIy", more: true }),
    (stream) => request("stream.write", { stream, data: "Mj!y", more: true }),
    async (stream) => child.stdin.write(`{"params":{"stream":${stream},"data":"Mj\n`),
  ];
  for (const fault of faults) {
    const { stream } = await call("files.write", { path: "g", data: "MTEx", more: true });
    await fault(stream).catch(() => {});
    await expect(request("stream.write", { stream, data: "MzMz" })).rejects.toMatchObject({ code: "not_found" });
  }
  expect(readFileSync(join(workspace, "g"), "utf8")).toBe("old");
});
