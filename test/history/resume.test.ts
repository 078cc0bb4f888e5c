import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { HOLD, REPOSITORY, workspaceWith } from "./resuming.ts";
import { paths, put, treeOf } from "./support.ts";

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

test("a file that comes out otherwise the second time stays as it was approved, and the other can be restored", async () => {
  const { suspend, resume, read, deployed } = workspaceWith();
  await suspend('import secrets; write("token", secrets.token_hex()); tools.deploy(show="cat token")');
  const first = read("token");
  const { notices, session } = await resume();
  expect([deployed, notices.join()]).toEqual([
    [first],
    expect.stringContaining("the version from before the resume: token"),
  ]);
  await session.restore("token", { before: (await session.versions("token"))[1]?.key });
  expect(read("token")).toMatch(new RegExp(`^(?!${first})[\\da-f]{64}$`));
});

test("what a person changed during the pause stays, though the cell had found nothing to do there", async () => {
  const { suspend, resume, run } = workspaceWith("echo same > gen.txt");
  await suspend('write("gen.txt", "same\\n"); write("made", ""); bash("rm -rf tmp"); tools.deploy(show="true")');
  run("echo mine >> gen.txt; mkdir tmp; echo mine > tmp/a; rm made");
  expect([(await resume()).status, run("ls; cat gen.txt tmp/a")]).toEqual(["ok", "gen.txt\ntmp\nsame\nmine\nmine"]);
});

test("a person's commit and stash from the first attempt stay beside the cell's commit, whose id a tool has used", async () => {
  const { suspend, resume, run, workspace } = workspaceWith(
    `${REPOSITORY}; mkdir -p node_modules/hold; touch node_modules/hold/x; echo node_modules > .git/info/exclude`,
  );
  const code = `bash("date +%N > site.txt; git commit -am cell"); write("node_modules/began", "")\n${HOLD}\ntools.run(command="git tag v1"); tools.deploy()`;
  await suspend(code, async () => {
    await vi.waitUntil(() => existsSync(join(workspace, "node_modules/began")), 30_000);
    run("git commit -q --allow-empty -m mine; echo wip >> site.txt; git stash -q; rm node_modules/hold/x");
  });
  const state = () =>
    run("git for-each-ref; git log --format=%s; git stash list; git status --short; git fsck --no-dangling");
  const before = state();
  run("echo staged > other; git add other");
  expect((await resume()).status).toBe("ok");
  expect(state()).toBe(`${before}\nA  other`);
});

test("a commit that a person makes while the cell catches up stays, and the approved call is not made", async () => {
  const { suspend, resume, run, workspace, deployed } = workspaceWith(`${REPOSITORY}; mkdir -p node_modules/hold`);
  await suspend(
    `bash("echo 2 > site.txt; git commit -am cell"); write("node_modules/began", "")\n${HOLD}\ntools.deploy()`,
  );
  run("rm node_modules/began; touch node_modules/hold/x");
  const resuming = resume();
  await vi.waitUntil(() => existsSync(join(workspace, "node_modules/began")), 30_000);
  run("git commit -q --allow-empty -m mine; rm node_modules/hold/x");
  expect([(await resuming).error?.message, deployed]).toEqual([
    expect.stringContaining("someone else has used it"),
    [],
  ]);
  expect(run("git log -2 --format=%s")).toBe("mine\ncell");
});

test.each([
  ["an earlier call", "list(pool.map(work, [0, 1])); tools.deploy(show='cat ledger')"],
  ["the gate", "gate = pool.submit(tools.deploy, show='cat ledger'); work(0); work(0.2); gate.result()"],
])("what threads write while %s is open is there once", async (_, rest) => {
  const { open, resume, deployed, read } = workspaceWith();
  const first = await open();
  await first.run(`from concurrent.futures import ThreadPoolExecutor
def work(seconds):
    tools.run(command=f"sleep {seconds}")
    with open("ledger", "a") as ledger: print('paid', file=ledger)
with ThreadPoolExecutor(2) as pool: ${rest}`);
  await vi.waitFor(() => expect(read("ledger")).toBe("paid\npaid\n"), 30_000);
  await first.close();
  expect([(await resume()).status, deployed, read("ledger")]).toEqual(["ok", ["paid\npaid"], "paid\npaid\n"]);
});

test.each(["", "db.close(); db = sqlite3.connect('a.db')"])(
  "the cell and its tool can write one database: %j",
  async (between) => {
    const { suspend, resume } = workspaceWith();
    const insert = `python3 -c \\"import sqlite3; sqlite3.connect('a.db').executescript('insert into t values (2)')\\"`;
    await suspend(`import sqlite3; db = sqlite3.connect('a.db'); db.executescript('create table t (n); insert into t values (1)'); ${between}
tools.run(command="${insert}"); db.executescript('insert into t values (3)'); tools.deploy(show="true")
db.executescript('insert into t values (4)'); db.execute('select n from t').fetchall(), db.execute('pragma integrity_check').fetchone()`);
    expect((await resume()).repr).toBe("([(1,), (2,), (3,), (4,)], ('ok',))");
  },
);

test("a commit that a person makes during a resume stays, also where only a tool had committed", async () => {
  const { suspend, resume, run, workspace } = workspaceWith(`${REPOSITORY}; mkdir -p node_modules/hold`);
  await suspend(
    `write("node_modules/began", "")\n${HOLD}\ntools.run(command="git commit --allow-empty -m tool"); tools.deploy()`,
  );
  run("rm node_modules/began; touch node_modules/hold/x");
  const resuming = resume();
  await vi.waitUntil(() => existsSync(join(workspace, "node_modules/began")), 30_000);
  run("git commit -q --allow-empty -m mine; rm node_modules/hold/x");
  await resuming;
  expect(run("git log -2 --format=%s")).toBe("mine\ntool");
});

test("an open database is no obstacle to returning a tool's files, and nothing is said to have come out otherwise", async () => {
  const { suspend, resume, read } = workspaceWith();
  await suspend(`import sqlite3; db = sqlite3.connect('a.db'); db.executescript('create table t (n)'); write('log', 'cell')
tools.run(command="echo tool >> log"); tools.deploy(show="true")`);
  const { status, notices } = await resume();
  expect([status, read("log"), notices.join().includes("otherwise")]).toEqual(["ok", "celltool\n", false]);
});

test.each(["wal", "delete"])("an open database (%s) is named only if it has other rows this time", async (mode) => {
  for (const isEdited of [false, true]) {
    const { suspend, resume, run } = workspaceWith("echo 1 > in");
    await suspend(`import sqlite3; db = sqlite3.connect('a.db', isolation_level=None); db.execute('pragma journal_mode = ${mode}')
db.execute('create table t (n)'); db.execute('insert into t values (?)', [read('i' + 'n')]); tools.deploy(show="true")`);
    if (isEdited) run("echo 2 > in");
    const { notices } = await resume();
    expect(notices.join().includes("otherwise than the earlier attempt left them: a.db.")).toBe(isEdited);
  }
});

test("what a resume had to say is in the result, though the cell stopped at a further gate", async () => {
  const { suspend, resume, run } = workspaceWith("mkdir lib; touch lib/a");
  await suspend('bash("cp -r l?b dist"); tools.deploy(show="true"); tools.deploy(show="ls dist")');
  run("touch lib/new");
  const first = await resume();
  expect([first.status, first.notices.join()]).toEqual(["suspended", expect.stringContaining("dist/new")]);
  await first.session.close();
  expect((await resume()).notices.join()).toContain("had not been in its earlier attempt: dist/new");
});

test("a file that is saved just before the answer is the person's, and comes back if the cell then removes it", async () => {
  const { open, run, workspace } = workspaceWith();
  const session = await open();
  const { gates } = await session.run('tools.deploy(show="true"); bash("rm mine")');
  put(workspace, { mine: "hand" });
  await session.resume({ answers: Object.fromEntries(gates.map(({ id }) => [id, true])) });
  await session.undo();
  expect(run("cat mine")).toBe("hand");
});

test("the undo of a cell that was left at its gate has a number of its own", async () => {
  const { suspend, open, read, workspace } = workspaceWith();
  await suspend('write("a", "cell"); tools.deploy()');
  put(workspace, { a: "mine" });
  const session = await open();
  await session.restore("a", { before: (await session.undo({ force: true })).id });
  expect(read("a")).toBe("mine");
});

test.each([
  ["git branch -D tmp || true", "git branch tmp $(git commit-tree -m mine HEAD^{tree})"],
  ["git branch -f main main", "git branch -f main $(git commit-tree -m mine HEAD^{tree})"],
  ["git stash clear", "echo mine >> site.txt; git stash -q"],
  ["git reset -q", "echo mine > new; git add new"],
])("`%s`, which found nothing to do, does not take away what `%s` made in the pause", async (command, later) => {
  const { suspend, resume, run } = workspaceWith(REPOSITORY);
  await suspend(`bash("${command.replace("main main", `main ${run("git rev-parse main")}`)}"); tools.deploy()`);
  const state = () => run("git for-each-ref; git stash list; git status --short; git fsck --no-dangling 2>&1");
  run(later);
  const before = state();
  expect([(await resume()).status, state()]).toEqual(["ok", before]);
});

test("a restore by the resume's number never takes away what a person made in the pause", async () => {
  const here = workspaceWith("echo x > site.txt");
  await here.suspend("bash('rm -f *tmp')\ntools.deploy()");
  here.run("echo mine > n.tmp");
  const { session } = await here.resume();
  await expect(session.restore("n.tmp", { before: 2 })).rejects.toMatchObject({ code: "not_found" });
  expect(here.read("n.tmp")).toBe("mine\n");
});

test("a branch from the pause returns with its commits, though the resumed cell pruned them", async () => {
  const here = workspaceWith(REPOSITORY);
  await here.suspend(
    `bash("git branch --list 'tmp*' | xargs -r git branch -D; git gc -q --prune=now")\ntools.deploy()`,
  );
  // Its commit lies in a folder of objects that the first attempt removed.
  const mine = here.run(`n=0; tree=$(git rev-parse HEAD^{tree}); known=$(git rev-list --objects --all | cut -c1-2)
    until id=$(git commit-tree -m $n -p HEAD $tree); n=$((n + 1)); echo "$known" | grep -q $(echo $id | cut -c1-2); do :; done
    git branch tmp $id; echo $id`);
  expect((await here.resume()).error).toBeUndefined();
  expect(here.run("git fsck --no-dangling 2>&1; git rev-parse tmp")).toBe(mine);
});

test("a resume says truly what became of a row that a person added in the pause", async () => {
  const here = workspaceWith(
    "echo x > site.txt; sqlite3 a.db 'create table t(x)'; sqlite3 b.db 'pragma journal_mode=wal; create table t(x)'",
  );
  await here.suspend(`import sqlite3
a = sqlite3.connect("a.db"); a.execute("select * from t"); a.close()
b = sqlite3.connect("b.db"); b.execute("delete from t where x = 'mine'"); b.commit()
tools.deploy()
b.close()`);
  here.run(`for db in a.db b.db; do sqlite3 $db "insert into t values ('mine')"; done`);
  const { session, notices } = await here.resume();
  expect(notices.join("\n")).not.toContain("came out otherwise");
  expect(notices.join("\n")).toMatch(/had not been in its earlier attempt: b\.db\. .*--before 2/);
  await session.restore("b.db", { before: 2 });
  expect(here.run("for db in a.db b.db; do sqlite3 $db 'select x from t'; done")).toBe("mine\nmine");
});

describe("a database that a program writes to while the cell runs", () => {
  const program =
    "import sqlite3, sys; print(*sum(sqlite3.connect(sys.argv[1], isolation_level=None).execute(sys.argv[2]), ()))";
  const sql = (text: string) => `python3 -c "${program}" shop.db "${text}"`;
  const insert = (n: number) => sql(`insert into t values (${n})`);
  /** Inserts a row once the cell is at its `HOLD`, and lets it go on. */
  async function insertAtHold({ workspace, run }: ReturnType<typeof workspaceWith>, n: number) {
    await vi.waitUntil(() => existsSync(join(workspace, "node_modules/hold/x")), 30_000);
    await delay(600); // Until then, a write may be the cell's.
    run(insert(n));
    await delay(600);
    run("rm node_modules/hold/x");
  }
  const setUp = `mkdir -p node_modules/hold; ${sql("create table t (n)")}`;
  const hold = `open("node_modules/hold/x", "w").close()\n${HOLD}`;
  const rows = sql("select group_concat(n) from t");

  test("keeps the rows of both attempts, and the cell's tool's", async () => {
    const at = workspaceWith(setUp);
    const code = `tools.run(command='${insert(1)}')\n${hold}\ntools.deploy(show='${rows}')`;
    await at.suspend(code, () => insertAtHold(at, 2));
    const [{ status, notices }] = await Promise.all([at.resume(), insertAtHold(at, 3)]);
    expect([status, at.deployed.map((text) => text.trim())]).toEqual(["ok", ["1,2,3"]]);
    expect(notices).toEqual([
      expect.stringContaining("ran again from its first line"),
      expect.stringContaining("shop.db (others were writing to it)"),
    ]);
  });

  test("keeps a row from the second attempt alone", async () => {
    const at = workspaceWith(setUp);
    const code = `tools.run(command='${insert(1)}')\n${hold}\ntools.deploy(show='${rows}')`;
    await at.suspend(code, () => vi.waitFor(() => at.run("rm node_modules/hold/x"), 30_000));
    await Promise.all([at.resume(), insertAtHold(at, 2)]);
    expect(at.run(rows).trim()).toBe("1,2");
  });

  test("keeps a row that is added in the same instant as the resumed cell's", async () => {
    const at = workspaceWith(setUp);
    const code = `bash('${insert(1)}')\n${hold}\nprint('x' * 600)\ntools.deploy(show='${rows}')`;
    await at.suspend(code, () => vi.waitFor(() => at.run("rm node_modules/hold/x"), 30_000));
    const resuming = at.resume();
    await vi.waitUntil(() => existsSync(join(at.workspace, "node_modules/hold/x")), 30_000);
    at.run(`${insert(2)}; rm node_modules/hold/x`);
    expect([(await resuming).status, at.deployed.map((text) => text.trim())]).toEqual(["ok", ["1,2"]]);
  });

  test("stops the resumed cell where a tool's rows could return only in place of the program's", async () => {
    const at = workspaceWith(setUp);
    const code = `bash('${insert(1)}')\n${hold}\ntools.run(command='${insert(3)}')\ntools.deploy()`;
    await at.suspend(code, () => vi.waitFor(() => at.run("rm node_modules/hold/x"), 30_000));
    const [{ error, session }] = await Promise.all([at.resume(), insertAtHold(at, 2)]);
    expect([error?.message, at.deployed]).toEqual([expect.stringContaining("shop.db (someone else has used it"), []]);
    expect(at.run(rows).trim()).toBe("1,2");
    await session.restore("shop.db", { before: 2 });
    expect(at.run(rows).trim()).toBe("1,3");
  });

  test("is not put back if the cell wrote to it too", async () => {
    const at = workspaceWith(setUp);
    await at.suspend(`bash('${insert(1)}')\n${hold}\ntools.deploy()`, () => insertAtHold(at, 2));
    await expect(at.resume()).rejects.toMatchObject({
      code: "cannot_resume",
      message: expect.stringContaining("someone else wrote"),
    });
    expect(at.run(rows).trim()).toBe("1,2");
  });

  test("is not put back if the program wrote to it after the cell, during the pause", async () => {
    const at = workspaceWith(setUp);
    await at.suspend(`bash('${insert(1)}')\ntools.deploy()`);
    at.run(insert(2));
    await expect(at.resume()).rejects.toMatchObject({
      code: "cannot_resume",
      message: expect.stringContaining("someone else has written to shop.db"),
    });
    expect([at.run(rows).trim(), at.deployed]).toEqual(["1,2", []]);
  });
});

test("what a person saved at a gate can be restored once the approved cell has overwritten it", async () => {
  const { open, run } = workspaceWith(REPOSITORY);
  const session = await open();
  const { gates, id } = await session.run('tools.deploy(); bash("git reset -q --hard; git clean -qfd")');
  run("echo mine > TODO; echo mine >> site.txt");
  const { files } = await session.resume({ answers: { [gates[0].id]: true } });
  expect(files).toEqual(expect.arrayContaining([{ path: "TODO", change: "deleted" }]));
  for (const path of ["TODO", "site.txt"]) await session.restore(path);
  expect(run("cat TODO site.txt")).toBe("mine\nfeat\nmine");
  await session.restore("site.txt", { before: id });
  expect(run("cat site.txt")).toBe("feat");
});

test("what a person staged and edited during the pause returns, though the cell comes to another gate", async () => {
  const { suspend, resume, run } = workspaceWith(`${REPOSITORY}; seq 9 > log; git add log; git commit -qm log`);
  await suspend('import os; bash("echo cell >> log; git commit -qam cell"); tools.deploy(show=os.urandom(8).hex())');
  run("echo staged >> site.txt; git add site.txt; echo unstaged > site.txt; sed -i '1i mine' log");
  const state = () => run("git status --short; git show :site.txt; cat site.txt log");
  const before = state();
  expect([(await resume()).status, state()]).toEqual(["suspended", before]);
});
