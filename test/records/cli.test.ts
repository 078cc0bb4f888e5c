import { execFileSync, spawn, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { openStudio } from "../studio/support.ts";
import { cli, dataPython, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

async function recorded() {
  const { folder, workspace, stateDir } = scratch();
  const tools = { add: { readOnly: true, execute: ({ a, b }: { a: number; b: number }) => a + b } };
  const session = await (await openRuntime({ workspace, stateDir, tools, python: dataPython })).open();
  await session.set("a", 2);
  await session.run("print('\\x1b[2Jhello'); tools.add(a=a, b=3)");
  const argv = (args: string[]) => [cli, "runs", ...args, "--state-dir", stateDir];
  const runs = (...args: string[]) => spawnSync(process.execPath, argv(args), { encoding: "utf8" });
  return { folder, session, argv, runs };
}

test("runs are listed, shown with control characters escaped, and pruned only once they are over", async () => {
  const { session, runs } = await recorded();
  expect(runs("prune", "--keep", "0").stdout).toBe("Removed 0 runs.\n");
  await session.close();
  expect(JSON.parse(runs("--json").stdout)).toMatchObject([
    { id: session.runId, state: "finished", cells: 1, calls: 1 },
  ]);
  expect(runs("show", "last").stdout).toMatch(/Set a.*Cell 2.*add\(\{"a":2,"b":3\}\).*add -> 5.*\\u001b\[2Jhello/s);
  expect(runs("prune").stdout).toBe("Removed 0 runs.\n");
  expect(runs("prune", "--older-than", "7")).toMatchObject({ status: 2, stderr: expect.stringContaining("a unit") });
  expect(runs("prune", "--older-than", "0s").stdout).toBe("Removed 1 run.\n");
  expect(runs("show", session.runId)).toMatchObject({ status: 2, stderr: expect.stringContaining("There is no run") });
});

test("another process follows a run until it ends", async () => {
  const { session, argv } = await recorded();
  const follower = spawn(process.execPath, argv(["follow", session.runId, "--json"]));
  onTestFinished(() => void follower.kill());
  const types = [];
  for await (const line of createInterface(follower.stdout)) {
    if (types.push(JSON.parse(line).type) === 1) await session.run("1").then(() => session.close());
  }
  expect(types.slice(-4)).toEqual(["cell.finished", "cell.started", "cell.finished", "run.finished"]);
});

test("an exported notebook passes nbformat's validation, with output, values, images and errors", async () => {
  const { folder, session, runs } = await recorded();
  await session.run("from PIL import Image; display(Image.effect_noise((300, 300), 50))");
  await session.run("1 / 0");
  const path = join(folder, "run.ipynb");
  expect(runs("export", "last", "-o", path).status).toBe(0);
  const validate = "import json, nbformat, sys; nbformat.validate(json.load(sys.stdin))";
  execFileSync(dataPython, ["-W", "error", "-c", validate], { input: readFileSync(path) });
  expect(JSON.parse(readFileSync(path, "utf8")).cells).toMatchObject([
    { cell_type: "markdown" },
    { outputs: [{ text: "\x1b[2Jhello\n" }, { data: { "text/plain": "5" } }] },
    { outputs: [{ data: { "image/png": expect.stringMatching(/^iVBOR[\w+/=]{50000,}$/) } }] },
    { outputs: [{ ename: "ZeroDivisionError" }] },
  ]);
});

test("the list and the studio agree on what became of a suspended cell", async () => {
  const studio = await openStudio();
  const { workspace, stateDir } = studio;
  const tools = { pay: { effects: ["payment"], execute: () => 1 } };
  const runtime = await openRuntime({ workspace, stateDir, tools, approve: "suspend" });
  const expected = {};
  for (const [status, next] of Object.entries({
    suspended: async () => {},
    resumed: (session) => session.resume({ answers: { [session.unfinished.gates[0].id]: true } }),
    abandoned: (session) => session.run("1"),
  })) {
    const first = await runtime.open({ name: status });
    await first.run("tools.pay()");
    await first.close();
    expected[first.runId] = status;
    await using second = await runtime.open({ name: status });
    await next(second);
  }
  const statuses = (rows) => Object.fromEntries(rows.map(({ id, status }) => [id, status]));
  const listed = spawnSync(process.execPath, [cli, "runs", "--json", "--state-dir", stateDir], { encoding: "utf8" });
  expect(statuses(JSON.parse(listed.stdout))).toMatchObject(expected);
  expect(statuses((await studio.api("/runs")).body.rows)).toMatchObject(expected);
});
