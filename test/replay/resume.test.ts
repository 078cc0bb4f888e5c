import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import type { Json, Language, RuntimeOptions } from "../../src/index.ts";
import { recordPath } from "../../src/runs/layout.ts";
import { RunList } from "../../src/runs/list.ts";
import { removeRun } from "../../src/runs/prune.ts";
import { sessionFolder } from "../../src/session/named.ts";
import { cli, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

const THREE = "result = [tools.pay(n=n) for n in (1, 2, 3)]";

function payroll(language: Language = "python") {
  const { folder, workspace, stateDir } = scratch();
  const numbers = (file: string) =>
    existsSync(join(folder, file)) ? readFileSync(join(folder, file), "utf8").trim().split("\n").map(Number) : [];
  const asked: Json[] = [];

  /** Runs a host until it ends or `kill` gives a delay in ms, and returns its result if it got that far. */
  async function host(script: object, kill = (type: string): number | false => type === "stuck" && 0) {
    const argv = [join(import.meta.dirname, "payments-host.mjs"), JSON.stringify({ folder, language, ...script })];
    const child = spawn(process.execPath, argv, { stdio: ["ignore", "pipe", "inherit"] });
    onTestFinished(() => void child.kill("SIGKILL"));
    const exited = once(child, "exit");
    let result: Json | undefined;
    for await (const line of createInterface(child.stdout)) {
      const message = JSON.parse(line);
      result ??= message.result;
      const delayMs = kill(message.type);
      if (delayMs !== false) setTimeout(() => child.kill("SIGKILL"), delayMs);
    }
    const [code, signal] = await exited;
    expect(signal ?? code).toBeOneOf(["SIGKILL", 0]);
    return result;
  }

  async function reopen(options: RuntimeOptions = {}) {
    const execute = ({ n }: { n: number }) => {
      appendFileSync(join(folder, "ledger"), `${n}\n`);
      return n;
    };
    const tools = { pay: { effects: ["payment"], execute }, wait: { readOnly: true, execute: () => 0 } };
    const approve: RuntimeOptions["approve"] = ({ args }) => asked.push(args) > 0;
    const runtime = await openRuntime({ workspace, stateDir, tools, approve, ...options });
    return { runtime, session: await runtime.open({ name: "payroll" }) };
  }

  const runs = () => [...new RunList(stateDir).all()].map(({ id }) => id).reverse() as [string, string];
  return { folder, workspace, stateDir, host, reopen, runs, asked, numbers, ledger: () => numbers("ledger") };
}

const TWENTY = {
  python: `def pay(n):
    try:
        return tools.pay(n=n)
    except ToolError as error:
        return error.code
result = [pay(n) for n in range(20)]`,
  javascript: `const paid = [];
for (let first = 0; first < 20; first += 4) {
  paid.push(...(await Promise.all([0, 1, 2, 3].map((k) => tools.pay({ n: first + k }).catch((error) => error.code)))));
}
var result = paid;`,
};

test.each(["python", "javascript"] as const)(
  "twenty payments in %s survive kills at random moments with none made twice and none unapproved",
  async (language) => {
    const { host, ledger, numbers, reopen, runs } = payroll(language);
    const seed = Number(process.env.CELLHOST_TEST_SEED ?? 20);
    const moments = fc.sample(fc.noBias(fc.tuple(fc.nat(30), fc.nat(4))), { seed, numRuns: 60 });
    let [result, kills]: [Json | undefined, number] = [undefined, -1];
    while (result === undefined) {
      // Kills fall on both sides of the point that the last attempt reached.
      let [events = 0, delayMs = 0] = moments[++kills] ?? [Number.POSITIVE_INFINITY];
      events += 2 * ledger().length;
      result = await host({ steps: [{ finish: TWENTY[language] }] }, () => events-- === 0 && delayMs);
    }

    expect(kills).toBeGreaterThan(2);
    expect(ledger()).toEqual([...new Set(ledger())]);
    expect(numbers("approved")).toEqual(expect.arrayContaining(ledger()));
    expect(result).toHaveLength(20);
    for (const [n, outcome] of (result as Json[]).entries()) {
      if (n % 7 === 6) expect(outcome).toBe("denied");
      else if (outcome !== "outcome_unknown") expect([outcome, ledger().includes(n)]).toEqual([n, true]);
    }
    const { runtime, session } = await reopen();
    expect([session.unfinished, await session.get("result")]).toEqual([undefined, result]);
    // An attempt that was killed in its only cell has nothing to replay.
    const replays = await Promise.all(
      runs()
        .slice(-3, -1)
        .map((id) => runtime.replay(id).catch((error) => expect(error.message).toMatch(/no finished cell/))),
    );
    expect(replays).toContainEqual(expect.objectContaining({ matched: true }));
    expect(replays).not.toContainEqual(expect.objectContaining({ matched: false }));
  },
  240_000,
);

test.each([
  [
    "python",
    "import random; count = 0",
    "count += 1\nresult = [count] + [tools.pay(n=n, r=random.random()) for n in (1, 2, 3)]",
  ],
  [
    "typescript",
    "let count: number = 0",
    "var result = [++count]; for (const n of [1, 2, 3]) result.push(await tools.pay({ n, r: Math.random() }))",
  ],
] as const)("a %s cell killed at a gate goes on from the state before it, once", async (language, setUp, code) => {
  const { host, reopen, ledger, asked, runs, stateDir } = payroll(language);
  await host({ steps: [setUp, code], stickAtGate: 2, options: { checkpoints: { debounceMs: 600_000 } } });
  const [runId] = runs();
  expect(new RunList(stateDir).get(runId).state).toBe("unfinished");
  await (await reopen()).runtime.close();

  const { runtime, session } = await reopen();
  const calls = [
    { args: { n: 1 }, state: "finished" },
    { args: { n: 2 }, state: "waiting" },
  ];
  expect(session.unfinished).toMatchObject({ runId, code, calls, resumable: true });
  expect(() => runtime.answer(`${runId}-g4`, true)).toThrow("process that has ended");
  await expect(reopen()).rejects.toMatchObject({ code: "session_locked" });
  const [first, second] = await Promise.allSettled([session.resume(), session.resume()]);
  expect([first, second]).toMatchObject([{ value: { result: [1, 1, 2, 3] } }, { reason: { code: "cannot_resume" } }]);
  expect(asked).toMatchObject([{ n: 2 }, { n: 3 }]);
  expect([ledger(), session.unfinished]).toEqual([[1, 2, 3], undefined]);
  expect(await runtime.replay(session.runId)).toMatchObject({ matched: true, cells: 1 });
});

test("a payment in flight raises outcome_unknown, also when the cell's number has changed", async () => {
  const { host, reopen, ledger } = payroll();
  await host({ steps: ["x = 1", "import os; os._exit(1)", THREE], stickInTool: 2 });
  const { session } = await reopen();
  expect(session.unfinished?.calls.at(-1)?.state).toBe("running");
  expect((await session.resume()).calls).toMatchObject([{ outcome: "returned" }, { outcome: "outcome_unknown" }]);
  expect(ledger()).toEqual([1, 2]);
});

test("arguments that have drifted raise diverged, and the notice says what was already done", async () => {
  const { host, reopen, ledger } = payroll();
  await host({ steps: ["import secrets\nfor n in (1, 2): tools.pay(n=n, key=secrets.token_hex())"], stickAtGate: 2 });
  const cell = await (await reopen()).session.resume();
  expect(cell.calls).toMatchObject([{ outcome: "diverged" }]);
  expect(cell.notices.join()).toContain("1 × pay (returned)");
  expect(ledger()).toEqual([1]);
});

test("a cell that ended just before the kill is resumed if its result was not delivered, and only then", async () => {
  const options = { checkpoints: { debounceMs: 600_000 } };
  const early = payroll();
  await early.host({ steps: [THREE], dieAt: "cell.finished 1", options });
  expect((await (await early.reopen()).session.resume()).result).toEqual([1, 2, 3]);
  expect([early.ledger(), early.asked]).toEqual([[1, 2, 3], []]);

  const late = payroll();
  await late.host({ steps: [THREE, { stick: true }], options });
  const { session } = await late.reopen();
  expect([session.unfinished, await session.get("result")]).toEqual([undefined, [1, 2, 3]]);
});

test("a cell whose earlier state was never saved is not resumed from an older one", async () => {
  const { host, reopen } = payroll();
  await host({ steps: ["x = 1", "tools.wait()"], options: { checkpoints: { debounceMs: 600_000 } } });
  const { session } = await reopen();
  expect(session.unfinished).toMatchObject({ resumable: false, reason: expect.stringContaining("not been saved") });
  await expect(session.resume()).rejects.toMatchObject({ code: "cannot_resume" });
});

test("running another cell gives the unfinished one up, with a notice of its effects", async () => {
  const { host, reopen } = payroll();
  await host({ steps: [THREE], stickInTool: 2 });
  const { runtime, session } = await reopen();
  expect((await session.run("1")).notices[0]).toContain("1 × pay (returned), 1 × pay (outcome unknown)");
  await runtime.close();
  expect((await reopen()).session.unfinished).toBeUndefined();
});

test("a resume is refused if an earlier attempt's record is damaged or pruned", async () => {
  const { host, reopen, runs, stateDir, ledger } = payroll();
  await host({ steps: [THREE], stickAtGate: 2 });
  await host({ steps: [{ resume: true }], stickAtGate: 3 });
  const path = recordPath(stateDir, runs()[0]);
  const damage = () => writeFileSync(path, readFileSync(path, "utf8").replace('"call.invoked"', "\0\0\0"));
  for (const harm of [damage, () => removeRun(stateDir, runs()[0])]) {
    harm();
    const { runtime, session } = await reopen();
    await expect(session.resume()).rejects.toThrow("pruned or damaged");
    await runtime.close();
  }
  expect(ledger()).toEqual([1, 2]);
});

test("with personal data masked, the record has tokens and the resumed cell still has its own code", async () => {
  const { host, reopen, runs, stateDir, ledger } = payroll();
  const code = 'to = "ada@example.com"\nresult = [len(to)] + [tools.pay(n=n, to=to) for n in (1, 2)]';
  await host({ steps: [code], stickAtGate: 2, options: { pii: true } });
  expect((await (await reopen({ pii: true })).session.resume()).result).toEqual([15, 1, 2]);
  for (const id of runs()) expect(readFileSync(recordPath(stateDir, id), "utf8")).not.toContain("ada@");
  expect(ledger()).toEqual([1, 2]);
});

test("cellhost resume takes a run's id from any folder, and says when there is nothing to resume", async () => {
  const { host, runs, stateDir, workspace } = payroll();
  await host({ steps: [THREE], dieAt: "cell.finished 1", options: { checkpoints: { debounceMs: 600_000 } } });
  const resume = (...args: string[]) =>
    spawnSync(process.execPath, [cli, "resume", ...args, "--state-dir", stateDir], { encoding: "utf8" });
  expect(JSON.parse(resume(runs()[0], "--json").stdout)).toMatchObject({ status: "ok", result: [1, 2, 3] });
  const refusal = (text: string) => ({ status: 2, stderr: expect.stringContaining(text) });
  expect(resume("payroll", "--workspace", workspace)).toMatchObject(refusal("nothing to resume"));
  expect(resume("payrol", "--workspace", workspace)).toMatchObject(refusal('no session "payrol"'));
});

test("a session's pointer of format 1 opens, and a newer format is refused", async () => {
  const { reopen, stateDir, workspace } = payroll();
  await (await reopen()).runtime.close();
  const fixture = (name: string) => join(import.meta.dirname, "../fixtures/formats", name);
  const pointer = join(sessionFolder(stateDir, workspace, "payroll"), "runs.json");
  cpSync(fixture("record-1.jsonl"), recordPath(stateDir, "0mfixture0000001"));
  writeFileSync(pointer, '{"version":2}');
  await expect(reopen()).rejects.toMatchObject({ code: "unsupported_format" });
  cpSync(fixture("session-runs-1.json"), pointer);
  expect((await (await reopen()).session.resume()).result).toEqual({ amount: 5 });
});
