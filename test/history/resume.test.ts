import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import type { Cell } from "../../src/index.ts";
import { scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { byHand, ok, otherHost, paths, put, treeOf } from "./support.ts";

const REPOSITORY = `git init -q -b main . && git config user.name Tester && git config user.email tester@example.com
  echo main > site.txt && git add . && git commit -qm one && git checkout -qb feat && echo feat > site.txt && git commit -qam feat`;
/** Waits in the first attempt only, until the test has done its part. */
const HOLD = "import os, time\nwhile os.path.exists('node_modules/hold/x'): time.sleep(0.01)";

function workspaceWith(setUp = "true") {
  const where = scratch();
  const run = (command: string) => byHand(where.workspace, command);
  run(setUp);
  const deployed: string[] = [];
  const tools = {
    deploy: { effects: ["deploy"], execute: ({ show = "cat site.txt" }) => deployed.push(run(show)) },
    run: { execute: ({ command }) => run(command) },
  };
  const open = async () => {
    const runtime = await openRuntime({
      workspace: where.workspace,
      stateDir: where.stateDir,
      tools,
      approve: "suspend",
    });
    return runtime.open({ name: "work" });
  };
  /** Runs a cell up to its gate, and closes its session. */
  const suspend = async (code: string, meanwhile?: () => Promise<unknown>) => {
    const session = await open();
    const running = session.run(code);
    await meanwhile?.();
    expect((await running).status).toBe("suspended");
    await session.close();
  };
  const resume = async (): Promise<Cell & { session: Awaited<ReturnType<typeof open>> }> => {
    const session = await open();
    const answers = Object.fromEntries((session.unfinished?.gates ?? []).map(({ id }) => [id, true]));
    const cell = await session.resume({ answers }).catch(async (error) => {
      await session.close();
      throw error;
    });
    return { ...cell, session };
  };
  const read = (path: string) => readFileSync(join(where.workspace, path), "utf8");
  return { ...where, run, deployed, open, suspend, resume, read };
}

test("a cell that checks out a branch deploys that branch, and is undone whole", async () => {
  const { suspend, resume, deployed, run } = workspaceWith(REPOSITORY);
  await suspend('bash("git checkout main"); tools.deploy()');
  run("git status");
  const { status, session } = await resume();
  expect([status, deployed, run("git status --short --branch")]).toEqual(["ok", ["main"], "## main"]);
  expect([(await session.undo()).left, run("git status --short --branch; cat site.txt")]).toEqual([
    [],
    "## feat\nfeat",
  ]);
});

test("a commit before the gate is made once, and takes in nothing that was written during the pause", async () => {
  const { suspend, resume, run, workspace } = workspaceWith(REPOSITORY);
  await suspend(`assert bash("echo 2 >> site.txt; git add -A; git commit -m cell").returncode == 0; tools.deploy()`);
  put(workspace, { "draft.txt": "mine" });
  appendFileSync(join(workspace, "site.txt"), "mine\n");
  expect((await resume()).status).toBe("ok");
  expect(
    run("git log --format=%s; git show HEAD:site.txt; git status --short; cat site.txt; git fsck --no-dangling"),
  ).toBe("cell\nfeat\none\nfeat\n2\n M site.txt\n?? draft.txt\nfeat\n2\nmine");
});

test("a tool's commit on top of the cell's own work is there at the gate", async () => {
  const { suspend, resume, deployed } = workspaceWith(REPOSITORY);
  await suspend(`bash("echo 2 > site.txt; git add -A"); tools.run(command="git commit -qm tool")
tools.deploy(show="git log --format=%s; git status --short")`);
  expect([(await resume()).status, deployed]).toEqual(["ok", ["tool\nfeat\none"]]);
});

test("a resume is refused, and changes nothing, if a person has committed on top of the cell's commit", async () => {
  const { suspend, resume, run, workspace, deployed } = workspaceWith(REPOSITORY);
  await suspend('bash("echo 2 > site.txt; git commit -am cell"); tools.deploy()');
  run("git commit -q --allow-empty -m mine");
  const before = treeOf(workspace);
  for (let times = 0; times < 2; times++) {
    await expect(resume()).rejects.toMatchObject({
      code: "cannot_resume",
      message: expect.stringContaining("repository has changed"),
    });
  }
  expect([treeOf(workspace), deployed]).toEqual([before, []]);
});

test("a resume waits for the program that has the cell's database open", async () => {
  const { suspend, resume, run, workspace } = workspaceWith(
    `python3 -c "import sqlite3; sqlite3.connect('a.db').executescript('pragma journal_mode=wal; create table t(n)')"`,
  );
  await suspend(
    "import sqlite3; db = sqlite3.connect('a.db'); db.execute('insert into t values (1)'); db.commit(); tools.deploy(show='true')",
  );
  const code =
    "import sqlite3; db = sqlite3.connect('a.db'); print(db.execute('select * from t').fetchall(), flush=True); input()";
  const reader = spawn("python3", ["-c", code], { cwd: workspace });
  onTestFinished(() => void reader.kill("SIGKILL"));
  await once(reader.stdout, "data");
  await expect(resume()).rejects.toThrow(`(process ${reader.pid}) has it open`);
  reader.stdin.end("\n");
  await once(reader, "exit");
  const { status, session } = await resume();
  await session.close();
  expect([status, run(`echo | python3 -c "${code}"`)]).toEqual(["ok", "[(1,)]"]);
});

test("what a person saved during the first attempt is there at the gate, and no undo takes it", async () => {
  const { suspend, resume, deployed, workspace, read } = workspaceWith(
    "echo old > notes.md; echo x > stale; mkdir -p node_modules/hold; touch node_modules/hold/x",
  );
  await suspend(`write("began", "1")\n${HOLD}\ntools.deploy(show="cat notes.md new/a; ls")`, async () => {
    await vi.waitUntil(() => existsSync(join(workspace, "began")), 30_000);
    put(workspace, { "notes.md": "mine\n", "new/a": "mine too\n" });
    for (const path of ["stale", "node_modules/hold/x"]) rmSync(join(workspace, path));
  });
  const { status, session, notices } = await resume();
  expect([status, deployed]).toEqual(["ok", ["mine\nmine too\nbegan\nnew\nnode_modules\nnotes.md"]]);
  expect(notices.join()).toContain("as they were before the resume: new/a, notes.md, stale");
  expect([paths((await session.undo()).files), read("notes.md")]).toEqual([["began"], "mine\n"]);
});

test("a cell that waited for a person's file finds it again", async () => {
  const { suspend, resume, workspace, read } = workspaceWith();
  const code = `import os, time
with open("log", "a") as log: log.write("once")
while not os.path.exists("go"): time.sleep(0.02)
tools.deploy(show="true")`;
  await suspend(code, async () => {
    await vi.waitUntil(() => existsSync(join(workspace, "log")), 30_000);
    put(workspace, { go: "" });
  });
  const { status, notices } = await resume();
  expect([status, read("log"), notices.join()]).toEqual(["ok", "once", expect.not.stringContaining("twice")]);
});

test("a file that the cell, its tools and a person all add to ends as it would have without the pauses", async () => {
  const { suspend, resume, workspace, read } = workspaceWith();
  await suspend(`import os; os.mkdir("out"); log = open("out/log", "a", buffering=1)
for n in range(2):
    log.write(f"cell {n}\\n"); tools.run(command=f"echo tool {n} >> out/log"); log.write("then\\n"); tools.deploy(show=f"echo {n}")
log.write("end\\n")`);
  appendFileSync(join(workspace, "out/log"), "person 0\n");
  put(workspace, { "out/mine": "mine" });
  const second = await resume();
  expect(second.status).toBe("suspended");
  await second.session.close();
  appendFileSync(join(workspace, "out/log"), "person 1\n");
  expect([(await resume()).status, read("out/mine")]).toEqual(["ok", "mine"]);
  expect(read("out/log")).toBe("cell 0\ntool 0\nthen\nperson 0\ncell 1\ntool 1\nthen\nperson 1\nend\n");
});

test("a file that comes out otherwise the second time is named, and the first can be restored", async () => {
  const { suspend, resume, read } = workspaceWith();
  await suspend('import secrets; write("token", secrets.token_hex()); tools.deploy(show="true")');
  const first = read("token");
  const { notices, session } = await resume();
  const [, id] = /otherwise than the earlier attempt left them: token.*--before (\d+)/.exec(notices.join()) ?? [];
  await session.restore("token", { before: Number(id) });
  expect(read("token")).toBe(first);
});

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
