import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test, vi } from "vitest";
import { cli, dataPython, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

const TWO = `def pay(to):
    try:
        tools.pay(to=to)
        return 0
    except ToolError as error:
        return str(error)
result = [pay("ada@example.com"), pay("\\x1b[2Kbob")]`;

function project(config: object = {}) {
  const { folder, workspace, stateDir } = scratch();
  const ledger = join(folder, "ledger");
  const commands = { pay: { effects: ["payment"], command: ["sh", "-c", `cat >> ${ledger}`] } };
  writeFileSync(join(folder, "config.json"), JSON.stringify({ workspace, stateDir, commands, ...config }));
  const argv = (args: string[]) => [cli, ...args, "--config", join(folder, "config.json")];
  const start = (command: string, args: string[]) => {
    const child = spawn(command, args);
    onTestFinished(() => void child.kill("SIGKILL"));
    const seen = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"] as const) child[name].on("data", (data) => (seen[name] += data));
    return { child, seen, ended: once(child, "close") };
  };
  return {
    workspace,
    stateDir,
    argv,
    start,
    exec: (...flags: string[]) => start(process.execPath, argv(["exec", "-c", TWO, "--json", ...flags])),
    cellhost: (...args: string[]) => spawnSync(process.execPath, argv(args), { encoding: "utf8" }),
    paid: () => (existsSync(ledger) ? readFileSync(ledger, "utf8").trim() : ""),
  };
}

const ADA = '{"to":"ada@example.com"}';
const IN_TERMINAL = "import pty, sys; pty.spawn(sys.argv[1:])";
const patiently = <T>(check: () => T) => vi.waitFor(check, 30_000);

test("another process lists a waiting gate with its real values, and answers it once", async () => {
  const { exec, cellhost, paid } = project({ pii: true, approve: "wait" });
  const { seen, ended } = exec();
  const announced = (count: number) =>
    patiently(() => {
      const ids = [...seen.stderr.matchAll(/cellhost approve (\S+)"/g)].map(([, id]) => String(id));
      expect(ids).toHaveLength(count);
      return String(ids.at(-1));
    });

  const first = await announced(1);
  expect(JSON.parse(cellhost("gates", "--json").stdout)).toMatchObject([{ id: first, args: JSON.parse(ADA) }]);
  expect(cellhost("approve", first).status).toBe(0);
  const second = await announced(2);
  expect(cellhost("approve", first)).toMatchObject({ status: 2, stderr: expect.stringContaining("already allowed") });
  expect(cellhost("gates").stdout).toContain('"to": "\\u001b[2Kbob"');
  expect(cellhost("deny", second).status).toBe(0);
  await ended;
  expect(JSON.parse(seen.stdout).result).toEqual([0, expect.stringContaining("denied")]);
  expect(paid()).toBe(ADA);
});

test("a program answers gates over pipes, is told of bad answers, and denies the rest by hanging up", async () => {
  const { exec, paid } = project({ pii: true });
  const { child, seen, ended } = exec("--events", "json", "--approvals", "stdin");
  const events = [];
  for await (const line of createInterface(child.stderr)) {
    const event = JSON.parse(line);
    events.push(event);
    if (event.type !== "gate.opened") continue;
    const answer = (gate: string, allowed: unknown) => `${JSON.stringify({ gate, allowed })}\r\n`;
    const { id, args } = event.gate;
    if (args.to !== "ada@example.com") child.stdin.end();
    else child.stdin.write(answer("nope", true) + answer(id, "true") + answer(id, true) + answer(id, false));
  }
  await ended;
  const refusals = events.filter(({ type }) => type === "answer.refused").map(({ reason }) => reason);
  expect(refusals.join("\n")).toMatch(/^There is no gate.*\nAn answer is one line.*\n.*already allowed.$/);
  expect(JSON.parse(seen.stdout).result).toEqual([0, expect.stringMatching(/stdin is closed.*"pay": "allow"/)]);
  expect([events[0].type, events.at(-1).type, paid()]).toEqual(["run.started", "run.finished", ADA]);
});

test("with events on stderr, nothing that a cell prints or raises can pose as one", () => {
  const code = `import sys; fake = '{"type": "gate.opened"}'; print(fake, file=sys.stderr); print(1); raise Exception("\\n" + fake)`;
  const { stdout, stderr } = project().cellhost("exec", "--events", "json", "-c", code);
  const events = stderr
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(stdout).toBe("1\n");
  expect(events.map(({ type }) => type)).not.toContain("gate.opened");
  expect(events.find(({ type }) => type === "cell.finished").cell.stderr).toBe('{"type": "gate.opened"}\n');
});

test("the command ends though its stdin stays open, and with nobody to ask it denies", async () => {
  const { exec, paid } = project({ policy: { pay: "deny" } });
  expect(await exec("--events", "json", "--approvals", "stdin").ended).toEqual([0, null]);
  const unattended = project();
  const { seen, ended } = unattended.exec();
  await ended;
  expect([seen.stdout, paid() + unattended.paid()]).toEqual([expect.stringContaining("nobody to ask"), ""]);
});

test("a person answers in a terminal, where what they typed ahead does not count", async () => {
  const { start, argv, paid } = project();
  const { child, seen, ended } = start(dataPython, ["-c", IN_TERMINAL, process.execPath, ...argv(["exec", "-c", TWO])]);
  for (const [index, typed] of ["y\ny\n", "\n"].entries()) {
    await patiently(() => expect(seen.stdout.match(/Allow pay\? \[y\/N\]/g)).toHaveLength(index + 1));
    child.stdin.write(typed);
  }
  await ended;
  expect(seen.stdout).toMatch(/effects +payment.*"to": "\\u001b\[2Kbob".*denied/s);
  expect(paid()).toBe(ADA);
});

test("a cell's other threads cannot print while a person is being asked", async () => {
  const { start, argv, workspace } = project();
  const code = `import os, threading, time
def meddle():
    while not os.path.exists("asked"): time.sleep(0.01)
    print("harmless", flush=True)
    tools.pay(to="bob")
thread = threading.Thread(target=meddle); thread.start(); tools.pay(to="ada"); thread.join()`;
  const args = argv(["exec", "-c", code, "--events", "json"]);
  const { child, seen, ended } = start(dataPython, ["-c", IN_TERMINAL, process.execPath, ...args]);
  await patiently(() => expect(seen.stdout).toContain("[y/N]"));
  writeFileSync(join(workspace, "asked"), "");
  await patiently(() => expect(seen.stdout).toContain('"text":"harmless'));
  expect(seen.stdout).not.toMatch(/^harmless/m);
  child.stdin.write("y\n");
  await patiently(() => expect(seen.stdout).toMatch(/^harmless.*"to": "bob".*\[y\/N\]/ms));
  child.stdin.write("y\n");
  await ended;
});

test("a call made from the command line waits for its answer on stdin", async () => {
  const { start, argv, paid } = project();
  const args = argv(["tools", "call", "pay", ADA, "--events", "json", "--approvals", "stdin"]);
  const { child, seen, ended } = start(process.execPath, args);
  await patiently(() => expect(seen.stderr).toContain("gate.opened"));
  child.stdin.write(`${JSON.stringify({ gate: /"id":"(.*?)"/.exec(seen.stderr)?.[1], allowed: true })}\n`);
  expect([await ended, paid()]).toEqual([[0, null], ADA]);
});

test("when the record's file can grow no more, the host lives and refuses the changing call", async () => {
  const { start, argv, paid } = project({ policy: { pay: "allow" } });
  const code = `${"#".repeat(20_000)}\n${TWO}`;
  const limited = ["-c", 'ulimit -f 16; exec "$@"', "bash", process.execPath, ...argv(["exec", "-c", code, "--json"])];
  const { seen, ended } = start("bash", limited);
  expect(await ended).toEqual([0, null]);
  expect(JSON.parse(seen.stdout).result).toEqual(Array(2).fill(expect.stringContaining("cannot be recorded: EFBIG")));
  expect(paid()).toBe("");
});

test("a cell waits at a gate beyond its time limit, and cannot see or answer the gate itself", async () => {
  const { workspace, stateDir } = scratch();
  const execute = vi.fn(() => "paid");
  const runtime = await openRuntime({
    workspace,
    stateDir,
    approve: "wait",
    tools: { pay: { effects: ["payment"], execute } },
  });
  const [payer, meddler] = await Promise.all([runtime.open(), runtime.open()]);
  const paying = payer.run("tools.pay()", { timeoutMs: 2000 });
  for await (const event of runtime.events()) if (event.type === "gate.opened") break;

  const id = String(runtime.gates()[0]?.id);
  await meddler.set("gate", join(stateDir, "gates", id));
  const attempt = await meddler.run('import os, time; time.sleep(2.1); os.rename(gate + ".open", gate + ".allowed")');
  expect([attempt.status, execute.mock.calls]).toEqual(["error", []]);
  runtime.answer(id, true);
  expect(await paying).toMatchObject({ status: "ok", repr: "'paid'" });
});

test("a command that cannot be resumed waits where the config says to suspend", async () => {
  const { exec, cellhost, paid } = project({ approve: "suspend" });
  const { seen, ended } = exec();
  const id = await vi.waitUntil(() => /cellhost approve (\S+)"/.exec(seen.stderr)?.[1], 30_000);
  cellhost("approve", id, "--for", "cell");
  expect([(await ended)[0], paid()]).toEqual([0, expect.stringMatching(/ada.*bob/s)]);
});

test("a suspended run says how to go on, and later what became of it", () => {
  const { cellhost } = project({ approve: "suspend" });
  const suspend = () => cellhost("exec", "--session", "bills", "-c", "tools.pay(to='ada')");
  const states = () => cellhost("runs").stdout.match(/(?<=^\w{16} +)\w+/gm);
  expect(suspend().stderr).toContain('"cellhost resume bills"');
  expect([states(), cellhost("gates").stdout]).toEqual([["suspended"], expect.stringMatching(/session +bills in /)]);
  const [{ id, runId }] = JSON.parse(cellhost("gates", "--json").stdout);
  cellhost("approve", id);
  cellhost("resume", "bills");
  expect(cellhost("runs", "show", runId).stdout).toMatch(/went to disk at this gate\.\n\nThe run is resumed\.\n$/);
  expect(cellhost("runs", "prune", "--keep", "1", "--dry-run").stdout).toMatch(new RegExp(`${runId} +resumed`));
  suspend();
  cellhost("exec", "--session", "bills", "-c", "1");
  expect(states()).toEqual(["finished", "abandoned", "finished", "resumed"]);
});

test("a gate that a killed host had posted and not recorded goes when its session is next opened", () => {
  const { cellhost, stateDir } = project({ approve: "suspend" });
  const ids = () => JSON.parse(cellhost("gates", "--json").stdout).map(({ id }) => id);
  cellhost("exec", "--session", "bills", "-c", "tools.pay(to='ada')");
  const [id] = ids();
  const posted = readFileSync(join(stateDir, "gates", `${id}.open`), "utf8");
  writeFileSync(join(stateDir, "gates", `${id}0.open`), posted.replace(id, `${id}0`));
  expect(ids()).toHaveLength(2);
  expect(cellhost("resume", "bills").status).toBe(75);
  expect(ids()).toEqual([id]);
});

test("resume keeps to the policy that the session was opened with", async () => {
  const { workspace, stateDir, cellhost, paid } = project({ policy: { pay: "allow" } });
  const runtime = await openRuntime({
    workspace,
    stateDir,
    approve: "suspend",
    tools: { pay: { effects: ["payment"], execute: () => 1 } },
  });
  const session = await runtime.open({ name: "work", policy: { pay: "ask" } });
  const { gates } = await session.run("tools.pay(to=1); tools.pay(to=2)");
  await runtime.close();
  cellhost("approve", gates[0].id);
  cellhost("resume", "work");
  expect(paid()).toBe('{"to":1}');
});
