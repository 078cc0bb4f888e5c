import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { openRuntime } from "../support/session.ts";
import { HOLD, REPOSITORY, workspaceWith } from "./resuming.ts";
import { ok, otherHost, paths, put, treeOf } from "./support.ts";

/** Kills the host of a cell that has appended 0 and 1, and would go on to 2. */
async function killed(where: ReturnType<typeof workspaceWith>) {
  where.run("mkdir -p node_modules/hold; touch node_modules/hold/x");
  const host = otherHost(where);
  void host.run(
    `import os\nos.remove("old")\nfor n in range(3):\n    with open("n", "a") as f: f.write(str(n))\n    if n == 1: exec(${JSON.stringify(HOLD)})`,
  );
  await vi.waitUntil(() => existsSync(join(where.workspace, "n")) && where.read("n") === "01", {
    timeout: 30_000,
    interval: 2,
  });
  await host.kill();
  where.run("rm node_modules/hold/x");
}

test("after a killed host, appends do not repeat, and what a person saved since stays", async () => {
  const where = workspaceWith("echo > old; echo old > notes.md");
  await killed(where);
  put(where.workspace, { "notes.md": "at once" });
  const { status, session } = await where.resume();
  expect([status, where.read("n"), where.read("notes.md")]).toEqual(["ok", "012", "at once"]);
  expect([paths((await session.undo()).files), where.read("notes.md")]).toEqual([["n", "old"], "at once"]);
});

test("a cell whose host was killed can be undone, without what came later", async () => {
  const where = workspaceWith("echo > old");
  await killed(where);
  await delay(400);
  put(where.workspace, { later: "mine" });
  const { files } = await (await where.open()).undo();
  expect([paths(files), where.read("later")]).toEqual([["n", "old"], "mine"]);
});

test("a kill while the cell catches up loses nothing that was put back", async () => {
  const where = workspaceWith("echo old > notes.md; mkdir -p node_modules/hold; touch node_modules/hold/x");
  const { workspace, read, run } = where;
  const code = `with open("n", "a") as f: f.write("0")\n${HOLD}\ntools.pay()`;
  const first = otherHost(where);
  void first.run(code);
  await vi.waitUntil(() => existsSync(join(workspace, "n")), 30_000);
  run("echo mine > notes.md; rm node_modules/hold/x");
  await vi.waitUntil(
    () =>
      Object.values(treeOf(join(where.stateDir, "runs")))
        .join()
        .includes("gate.opened"),
    30_000,
  );
  await first.kill();

  run("touch node_modules/hold/x");
  const second = otherHost(where);
  void second.resume();
  await vi.waitUntil(() => existsSync(join(workspace, "n")) && read("notes.md") === "old\n", 30_000);
  await second.kill();
  run("rm node_modules/hold/x");
  const tools = { pay: { effects: ["payment"], execute: () => "paid" } };
  const session = await (await openRuntime({ workspace, stateDir: where.stateDir, tools, approve: () => true })).open({
    name: "work",
  });
  expect(read("notes.md")).toBe("mine\n");
  expect([(await session.resume()).status, read("n"), read("notes.md")]).toEqual(["ok", "0", "mine\n"]);
  await ok(session, "1");
});

/** Kills the host of a cell that has committed, with a person's commit before or after the kill. */
async function killedWithCommit(isBefore: boolean) {
  const where = workspaceWith(`${REPOSITORY}; mkdir -p node_modules/hold; touch node_modules/hold/x`);
  const commit = () => where.run("git commit -q --allow-empty -m mine; git rev-parse HEAD");
  const host = otherHost(where);
  void host.run(`bash("echo 2 > site.txt; git commit -am cell"); write("node_modules/began", "")\n${HOLD}`);
  await vi.waitUntil(() => existsSync(join(where.workspace, "node_modules/began")), 30_000);
  const early = isBefore && commit();
  await delay(400);
  await host.kill();
  await delay(400);
  where.run("rm node_modules/hold/x");
  return { ...where, mine: early || commit() };
}

test("a commit that was made well before a call and a kill is made once", async () => {
  const where = workspaceWith(`${REPOSITORY}; mkdir -p node_modules/hold; touch node_modules/hold/x`);
  const host = otherHost(where);
  void host.run(`bash("echo 2 > site.txt; git commit -am cell; sleep 0.3")
try: tools.absent()
except Exception: write("node_modules/began", "")\n${HOLD}`);
  await vi.waitUntil(() => existsSync(join(where.workspace, "node_modules/began")), 30_000);
  await host.kill();
  const log = where.run("rm node_modules/hold/x; git log");
  const { status, notices } = await where.resume();
  expect([status, where.run("git log"), notices.join().includes("could not")]).toEqual(["ok", log, false]);
});

test("a commit that a person makes soon after a kill stays on its branch", async () => {
  const { resume, run, mine } = await killedWithCommit(false);
  await expect(resume()).rejects.toMatchObject({ code: "cannot_resume" });
  expect(run("git rev-parse HEAD")).toBe(mine);
});

test("one that was made before the kill passes for the cell's, and is named and can be restored", async () => {
  const { resume, run, mine } = await killedWithCommit(true);
  const { notices, session } = await resume();
  expect(notices.join()).toContain(`feat was at ${mine.slice(0, 10)}`);
  await session.restore(".git/refs/heads/feat", { before: Number(/--before (\d+)/.exec(notices.join())?.[1]) });
  expect(run("git rev-parse HEAD")).toBe(mine);
});

test("what a killed resume had set aside returns when any session opens", async () => {
  const where = workspaceWith("mkdir -p inbox node_modules/hold; echo a > inbox/a");
  await where.suspend(`import os; os.listdir("inbox")\n${HOLD}\ntools.deploy()`);
  where.run("echo mine >> inbox/a; echo new > inbox/b; touch node_modules/hold/x");
  const host = otherHost(where);
  void host.resume({});
  await vi.waitUntil(() => !existsSync(join(where.workspace, "inbox/b")) && where.read("inbox/a") === "a\n", 30_000);
  await host.kill();
  const other = await (await openRuntime({ workspace: where.workspace, stateDir: where.stateDir })).open();
  expect((await other.run("1")).notices.join()).toContain("are back: inbox/a, inbox/b.");
  expect(where.run("rm node_modules/hold/x; cat inbox/*")).toBe("a\nmine\nnew");
  await (await where.open()).close();
  expect(where.run("cat inbox/*")).toBe("a\nmine\nnew");
});
