import { AsyncLocalStorage } from "node:async_hooks";
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import type { Cell, RunEvent, RuntimeOptions } from "../../src/index.ts";
import { recordPath } from "../../src/runs/layout.ts";
import { localSessions } from "../../src/session/saved-sessions.ts";
import { cli, scratch } from "../support/machine.ts";
import { processesIn, signalGuest } from "../support/processes.ts";
import { openRuntime } from "../support/session.ts";

function mailer(defaults: RuntimeOptions = {}) {
  const { workspace, stateDir } = scratch();
  const sent: unknown[] = [];
  const events: RunEvent[] = [];
  const send = { effects: ["email"], execute: ({ to }: { to: unknown }) => sent.push(to) };
  const tools = { send, pay: { effects: ["payment"], execute: () => sent.push("pay") } };
  async function start(options: RuntimeOptions = {}) {
    const onEvent = (event: RunEvent) => events.push(event);
    const runtime = await openRuntime({
      workspace,
      stateDir,
      tools,
      approve: "suspend",
      onEvent,
      ...defaults,
      ...options,
    });
    return { runtime, session: await runtime.open({ name: "chat" }) };
  }
  return { workspace, stateDir, sent, events, start };
}

const yes = (cell: Cell) => ({ answers: Object.fromEntries((cell.gates ?? []).map(({ id }) => [id, true])) });
const TWO = "print('a')\nopen('log', 'a').write('x')\nresult = [tools.send(to=1), tools.send(to=2)]";

describe("a suspended cell", () => {
  test("goes on in place, once for each answer, and is not stopped by the request that began it", async () => {
    const { start, sent, workspace } = mailer();
    const { session } = await start();
    const request = new AbortController();
    const first = await session.run(TWO, { signal: request.signal });
    request.abort();
    expect(first).toMatchObject({ status: "suspended", stdout: "a\n" });
    expect(first.gates).toMatchObject([{ tool: "send", args: { to: 1 }, workspace, session: "chat" }]);
    expect(session.unfinished).toMatchObject({ gates: first.gates, calls: [{ tool: "send", state: "waiting" }] });

    const second = await session.resume(yes(first));
    await expect(session.resume(yes(first))).rejects.toMatchObject({ code: "stale_gate" });
    expect(await session.resume(yes(second))).toMatchObject({ status: "ok", result: [1, 2], stdout: "a\n" });
    expect([sent, session.unfinished]).toEqual([[1, 2], undefined]);
  });

  test("outlasts deploys with the same ids, and repeats neither a call nor a write", async () => {
    const { start, sent, workspace } = mailer();
    let { runtime, session } = await start();
    let cell = await session.run(TWO);
    for (const _ of [1, 2]) {
      await runtime.close();
      ({ runtime, session } = await start());
      expect(session.unfinished?.gates.map(({ id }) => id)).toEqual([cell.gates?.[0].id]);
      expect((await session.resume()).gates?.[0].id).toBe(cell.gates?.[0].id);
      await runtime.close();
      ({ runtime, session } = await start());
      cell = await session.resume(yes(cell));
    }
    expect([cell.result, sent, readFileSync(join(workspace, "log"), "utf8")]).toEqual([[1, 2], [1, 2], "x"]);
    expect(await runtime.allGates()).toEqual([]);
  });

  test("is not given a yes for other arguments than were shown", async () => {
    const { start, sent } = mailer();
    const first = await start();
    const cell = await first.session.run("import secrets\ntools.send(to=secrets.token_hex())");
    await first.runtime.close();
    const again = await (await start()).session.resume(yes(cell));
    expect([again.status, sent]).toEqual(["suspended", []]);
    expect(again.notices.join()).toContain("answer is unused");
    expect(again.gates?.[0].id).not.toBe(cell.gates?.[0].id);
  });

  test("asks anew if a file was edited in the pause and the cell now prints something else", async () => {
    const { start, sent, workspace } = mailer();
    writeFileSync(join(workspace, "amount"), "10");
    let { runtime, session } = await start();
    const restart = async (policy = {}) => {
      await runtime.close();
      ({ runtime, session } = await start({ policy }));
    };
    await session.run("path = 'amount'"); // A file that the cell's own code names would be set aside.
    const cell = await session.run("n = int(open(path).read())\nprint('asking for', n)\ntools.pay()\ntools.send(to=n)");
    writeFileSync(join(workspace, "amount"), "9999");
    await restart({ send: "allow" });
    const again = await session.resume({ answers: { [cell.gates[0].id]: { allow: "cell" } } });
    const told = /printed "asking for 9999", where it had printed "asking for 10"\. .*first began.*: amount\./;
    expect([again.status, sent]).toEqual(["suspended", []]);
    expect(again.gates).toMatchObject([{ tool: "pay", reasked: true, reason: expect.stringMatching(told) }]);
    expect(again.notices).toContainEqual(expect.stringMatching(told));

    await restart({ "*": "allow" });
    expect((await session.resume()).gates).toMatchObject([{ id: again.gates[0].id }]);
    expect([(await session.resume(yes(again))).status, sent]).toEqual(["ok", ["pay", 9999]]);
  });

  test.each([
    [
      "timings, addresses and progress bars",
      "t = time.perf_counter()\nprint(object(), f'in {t}s')\nprint(f'\\r{t}', end='')\nprint(f'\\r100%|██| {t}')",
      "note",
      "These had changed since it first began, and it may have read them: note.",
    ],
    ["other output alone", "print('got', time.perf_counter())", undefined, 'It printed "got '],
  ])("is not held up by %s, and says what it knows", async (_, code, file, notice) => {
    const { start, sent, workspace } = mailer();
    const first = await start();
    const cell = await first.session.run(`import time\n${code}\ntools.pay()`);
    await first.runtime.close();
    if (file) writeFileSync(join(workspace, file), "");
    const again = await (await start()).session.resume(yes(cell));
    expect([again.status, sent]).toEqual(["ok", ["pay"]]);
    expect(again.notices.join()).toContain(`The cell ran again from its start. ${notice}`);
  });

  test("is not given a yes for a tool that now has other effects than were shown", async () => {
    const { start, sent } = mailer();
    const first = await start();
    const cell = await first.session.run("tools.send(to=1)");
    await first.runtime.close();
    const tools = { send: { effects: ["payment"], execute: () => sent.push("paid") } };
    const again = await (await start({ tools })).session.resume(yes(cell));
    expect([again.gates, sent]).toMatchObject([[{ effects: ["payment"] }], []]);
  });

  test("that was answered elsewhere runs to its end before the next cell", async () => {
    const { start, sent } = mailer();
    const { runtime, session } = await start();
    const cell = await session.run("import time; tools.pay(); time.sleep(0.3); done = True");
    await runtime.answer(cell.gates[0].id, true);
    const next = await session.run("done");
    expect([next.repr, sent]).toEqual(["True", ["pay"]]);
    expect(next.notices[0]).toContain('answered elsewhere. It went on, and ended with "ok"');
  });

  test("keeps its open gate under a policy that would no longer ask", async () => {
    const { start, sent } = mailer();
    const first = await start();
    const cell = await first.session.run("tools.pay()");
    await first.runtime.close();
    const again = await (await start({ policy: { pay: "allow" } })).session.resume();
    expect([again.gates, sent]).toMatchObject([[{ id: cell.gates[0].id }], []]);
  });

  test("that fails on a no says which of its calls were made", async () => {
    const { start, sent } = mailer();
    const { session } = await start();
    const { gates } = await session.run("tools.send.map([{'to': n} for n in (1, 2, 3)])");
    const answers = Object.fromEntries(gates.map(({ id, args }) => [id, args.to !== 2]));
    expect((await session.resume({ answers })).notices.join()).toMatch(
      /3 calls of send.*from 1: 2\. .*send \(2 times\)/,
    );
    expect(sent.sort()).toEqual([1, 3]);
  });

  test("stays resumable when a resume lacks one of its tools", async () => {
    const { start, sent } = mailer();
    const first = await start();
    const cell = await first.session.run("tools.send(to=1)");
    await first.runtime.close();
    const bare = await start({ tools: {} });
    await expect(bare.session.resume(yes(cell))).rejects.toThrow(/called send, which this session lacks/);
    await bare.runtime.close();
    expect([(await (await start()).session.resume(yes(cell))).status, sent]).toEqual(["ok", [1]]);
  });

  test("gives its process to another session, and can be answered while it is on disk", async () => {
    const { start, sent, workspace, stateDir } = mailer({ limits: { maxLiveSessions: 1 } });
    const { runtime, session } = await start();
    await session.run("n = 1");
    const { gates = [] } = await session.run("n += 1\ntry: tools.send(to=n)\nfinally: open('finally', 'a').write('x')");
    const other = await runtime.open({ name: "other" });
    expect(processesIn(workspace).filter(({ role }) => role === "guest")).toHaveLength(1);
    expect(await runtime.allGates()).toMatchObject([{ id: gates[0].id, workspace, session: "chat" }]);
    await other.close();

    const env = { PATH: process.env.PATH, CELLHOST_STATE_DIR: stateDir };
    expect(spawnSync(process.execPath, [cli, "approve", gates[0].id], { env }).status).toBe(0);
    await expect(session.resume({ answers: { [gates[0].id]: false } })).rejects.toMatchObject({ code: "stale_gate" });
    expect((await session.resume()).status).toBe("ok");
    expect([sent, readFileSync(join(workspace, "finally"), "utf8")]).toEqual([[2], "x"]);
  });

  test("has all the gates of calls made together, and waits for its other calls first", async () => {
    const { start, sent } = mailer();
    const slow = { readOnly: true, execute: () => new Promise((resolve) => setTimeout(resolve, 300, 1)) };
    const send = { effects: ["email"], execute: ({ to }: { to: number }) => sent.push(to) };
    const { runtime } = await start({ tools: { send, slow } });
    const session = await runtime.open({ name: "js", language: "javascript" });
    const cell = await session.run(
      "await Promise.allSettled([tools.send({to: 1}), tools.send({to: 2}), tools.slow()])",
    );
    expect(cell).toMatchObject({ gates: [{}, {}], calls: [{ tool: "slow" }] });
    const [one, two] = (cell.gates ?? []).map(({ id }) => id);
    await session.resume({ answers: { [one]: { allow: "cell" }, [two]: false } });
    expect(sent).toEqual([1]);
  });

  test("lets its variables be read, and is given up by another cell", async () => {
    const { start, sent } = mailer();
    const { runtime, session } = await start();
    await session.run("n = 1");
    for (const read of [false, true]) {
      const cell = await session.run("tools.send(to=n)");
      if (read) expect([await session.get("n"), session.unfinished?.gates.length]).toEqual([1, 1]);
      expect((await session.run("n")).notices.join()).toContain("suspended at a gate");
      expect(() => runtime.answer(cell.gates?.[0].id ?? "", true)).toThrow();
    }
    expect([sent, await runtime.allGates()]).toEqual([[], []]);
  });

  test.for([false, true])("is denied its call once the gate has expired, on disk: %s", async (onDisk) => {
    const { start, sent } = mailer({ limits: { gateTimeoutMs: 1500 } });
    let { runtime, session } = await start();
    const cell = await session.run("tools.send(to=1)");
    if (onDisk) await runtime.close();
    if (onDisk) ({ runtime, session } = await start());
    await vi.waitFor(() => expect(session.unfinished?.gates).toEqual([]), { timeout: 10_000 });
    await expect(session.resume(yes(cell))).rejects.toMatchObject({ code: "stale_gate" });
    expect([(await session.resume()).error?.message, sent]).toEqual([expect.stringContaining("in time"), []]);
  });
});

describe("a yes with a scope", () => {
  test.for(["cell", "session"] as const)("covers that one tool for the %s, and is in the record", async (allow) => {
    const asked: string[] = [];
    const { start, sent, events } = mailer({
      approve: ({ tool }) => asked.push(tool) > 0 && tool === "send" && { allow },
    });
    const { runtime, session } = await start();
    await session.run("for n in range(5): tools.send(to=n)\ntools.pay()");
    await session.run("tools.send(to=5)");
    expect([asked, sent]).toEqual([
      ["send", "pay", ...(allow === "cell" ? ["send"] : [])],
      [0, 1, 2, 3, 4, 5],
    ]);
    const closed = events.find((event) => event.type === "gate.closed");
    expect(closed).toMatchObject({ decision: "allowed", scope: allow });
    const invoked = events.filter((event) => event.type === "call.invoked").slice(0, 5);
    expect(invoked.map(({ allowedBy }) => allowedBy)).toEqual(Array(5).fill(closed?.gateId));

    await session.close();
    asked.length = 0;
    await (await runtime.open({ name: "chat" })).run("tools.send(to=6)");
    await (await runtime.open({ policy: { send: "deny" } })).run("tools.send(to=7)");
    expect([asked, sent.at(-1)]).toEqual([["send"], 6]);
  });

  test("covers the tool's other open gates, of which a map says how many follow", async () => {
    const { start, sent } = mailer({ approve: "wait" });
    const { runtime, session } = await start();
    const cell = session.run("tools.send.map([{'to': n} for n in range(50)])");
    await vi.waitFor(() => expect(runtime.gates().length).toBeGreaterThan(1), { timeout: 10_000 });
    expect(runtime.gates()[0].following).toBe(49);
    expect(() => runtime.answer(runtime.gates()[0].id, false, { scope: "cell" })).toThrow("Only a yes");
    runtime.answer(runtime.gates()[0].id, true, { scope: "cell" });
    expect([(await cell).status, sent.length]).toEqual(["ok", 50]);
  });
});

test("tools and approve get the caller's context and async context, and the record gets neither", async () => {
  const request = new AsyncLocalStorage<string>();
  const seen: unknown[] = [];
  const { workspace, stateDir } = scratch();
  const runtime = await request.run("start-up", () =>
    openRuntime({
      workspace,
      stateDir,
      pool: { size: 1 },
      approve: (_, { context }) => seen.push(context) > 0,
      tools: { who: { effects: ["x"], execute: (_, { context }) => void seen.push(context, request.getStore()) } },
    }),
  );
  const context = { user: "canary-user" };
  const session = await request.run("open", () => runtime.open({ context }));
  const onOutput = () => seen.push(request.getStore());
  await request.run("first", () => session.run("tools.who()"));
  await request.run("second", () => session.run("import os; n = os.write(1, b'x')", { onOutput }));
  expect(seen).toEqual([context, context, "first", "second"]);
  expect(readFileSync(recordPath(stateDir, session.runId), "utf8")).not.toContain("canary-user");
});

test("a session can have less memory and a guide of its own, and never more than the runtime", async () => {
  const { start } = mailer({ limits: { memoryMb: 1000 } });
  const { runtime } = await start();
  const session = await runtime.open({ tools: ["pay"], limits: { memoryMb: 100 } });
  expect(await session.instructions()).toMatch(/^(?!.*tools\.send).*pay/s);
  expect((await session.run("x = b'x' * 300_000_000")).error?.message).toContain("100 MB");
  await expect(runtime.open({ limits: { memoryMb: 2000 } })).rejects.toThrow("at most");
  await expect(runtime.open({ sandbox: { network: true } })).rejects.toMatchObject({ code: "invalid_option" });
});

describe("around a suspended cell", () => {
  test("an undo that is refused leaves it resumable, and one that is done names no call that was never made", async () => {
    const { start, sent } = mailer();
    const { runtime, session } = await start();
    const cell = await session.run("tools.send(to=1)");
    await expect(session.redo()).rejects.toMatchObject({ code: "cannot_undo" });
    expect(session.unfinished?.gates.map(({ id }) => id)).toEqual([cell.gates?.[0].id]);
    expect((await session.undo()).notices.join()).not.toContain("stand");
    expect([session.unfinished, await runtime.allGates(), sent]).toEqual([undefined, [], []]);
  });

  test.for([false, true])("an interrupt withdraws its gates for good, on disk: %s", async (onDisk) => {
    const { start, sent } = mailer();
    const { runtime, session } = await start({ limits: { maxLiveSessions: 1 } });
    const cell = await session.run("tools.send(to=1)");
    if (onDisk) await runtime.open({ name: "other" });
    await session.interrupt();
    expect([session.unfinished, await runtime.allGates()]).toEqual([undefined, []]);
    await runtime.close();
    await expect((await start()).session.resume(yes(cell))).rejects.toMatchObject({ code: "cannot_resume" });
    expect(sent).toEqual([]);
  });

  test("a close after an answer from elsewhere leaves the rest of it to be resumed", async () => {
    const { start, sent, workspace, events } = mailer();
    const { runtime, session } = await start();
    const cell = await session.run(
      "import os, time\ntools.send(to=1)\nwhile not os.path.exists('go'): time.sleep(0.01)",
    );
    runtime.answer(cell.gates?.[0].id ?? "", true);
    await vi.waitUntil(() => events.some(({ type }) => type === "call.finished"), 20_000);
    await runtime.close();
    writeFileSync(join(workspace, "go"), "");
    expect([(await (await start()).session.resume()).status, sent]).toEqual(["ok", [1]]);
  });

  test("a no that it had on disk holds under any way of asking, and its gate goes with its session", async () => {
    const { start, sent, workspace, stateDir } = mailer();
    const first = await start();
    const cell = await first.session.run("tools.send(to=1)");
    await first.session.close();
    first.runtime.answer(cell.gates?.[0].id ?? "", false);
    const eager = await start({ approve: () => true });
    expect([(await eager.session.resume()).error?.message, sent]).toEqual([expect.stringContaining("denied"), []]);
    await eager.runtime.close();

    const again = await start();
    await again.session.run("tools.send(to=2)");
    await again.session.close();
    await localSessions({ workspace, stateDir }).remove("chat");
    await (await start()).session.run("1");
    expect(await first.runtime.allGates()).toEqual([]);
  });

  test("the death of its guest costs no approval", async () => {
    const { start, sent, workspace } = mailer();
    const { runtime, session } = await start();
    const cell = await session.run("tools.send(to=1)");
    signalGuest(workspace, "SIGKILL");
    await vi.waitUntil(() => runtime.gates().length === 0, 20_000);
    expect([(await session.resume(yes(cell))).status, sent]).toEqual(["ok", [1]]);
  });

  test("answers are taken together or not at all", async () => {
    const { start, sent, workspace, stateDir } = mailer();
    const { session } = await start();
    const other = await openRuntime({ workspace, stateDir });
    const cell = await session.run("tools.send.map([{'to': 1}, {'to': 2}])");
    other.answer(cell.gates?.[1].id ?? "", false);
    await expect(session.resume(yes(cell))).rejects.toMatchObject({ code: "stale_gate" });
    expect([session.unfinished?.gates.length, sent]).toEqual([1, []]);
  });

  test.for([
    ["import os; os.rename('got', 'kept')", "kept", "data"],
    ["with open('got', 'a') as file: file.write('+row')", "got", "data+row"],
  ])("a resume finds a tool's file as the tool left it: %s", async ([code, name, text]) => {
    const { start, workspace } = mailer();
    const download = { execute: () => writeFileSync(join(workspace, "got"), "data") };
    const tools = { download, send: { effects: ["email"], execute: () => 0 } };
    const first = await start({ tools });
    const cell = await first.session.run(`tools.download()\n${code}\ntools.send()`);
    await first.runtime.close();
    expect((await (await start({ tools })).session.resume(yes(cell))).status).toBe("ok");
    expect([readdirSync(workspace), readFileSync(join(workspace, name), "utf8")]).toEqual([[name], text]);
  });
});
