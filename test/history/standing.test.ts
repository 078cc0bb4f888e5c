// What history does not cover is covered after all, or is named.
import { spawn } from "node:child_process";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { openRuntime } from "../support/session.ts";
import { REPOSITORY, workspaceWith } from "./resuming.ts";
import { byHand, ok, otherHost, paths, project, sh } from "./support.ts";

test("a folder of packages in which git tracks files is covered, also through a rename", async () => {
  const file = "test/node_modules/engine/index.js";
  const { open, run, read } = workspaceWith(
    `${REPOSITORY}; mkdir -p test/node_modules/engine; echo 1 > ${file}; git add .; git commit -qm fixture; echo mine >> ${file}`,
  );
  const [session, status] = [await open(), run("git status --short")];
  for (const command of ["git reset --hard", "mv test other; rm -r other/node_modules/engine"]) {
    await sh(session, command);
    expect((await session.undo()).left).toEqual([]);
    expect([read(file), run("git status --short")]).toEqual(["1\nmine\n", status]);
  }
});

test("an undo names what the cell changed deep in a left-out folder, and not Python's caches there", async () => {
  const packages = ".venv/lib/site-packages";
  const { session } = await project({ "node_modules/a/lib/i.js": "1", ".cache/b/gone": "", [`${packages}/c.py`]: "" });
  await ok(session, "import time; time.sleep(0.05)");
  await sh(session, `python3 -m compileall ${packages}`);
  expect((await session.undo()).notices).toEqual([expect.stringContaining("back as they were")]);
  await sh(session, "echo 2 >> node_modules/a/lib/i.js; rm .cache/b/gone");
  const { left, notices } = await session.undo();
  expect(paths(left)).toEqual([".cache/b", "node_modules/a/lib/i.js"]);
  expect(notices.join()).not.toContain("back as they were");
});

test("a resume names what it could not put back in a left-out folder", async () => {
  const { suspend, resume } = workspaceWith("mkdir -p .cache/logs; echo base > .cache/logs/a; echo x > site.txt");
  await suspend("bash('echo x >> .cache/logs/a'); tools.deploy()");
  expect((await resume()).notices.join()).toContain("not put back before the cell ran again: .cache/logs/a");
});

test("an undo names a file that the cell made and someone has moved, and what others have done since", async () => {
  const { session, workspace, runtime } = await project({ "lib/old.js": "" });
  const { id: to } = await ok(session, "1");
  await ok(session, "write('made.js', 'bad')");
  byHand(workspace, "mv made.js lib/made.js");
  await delay(5);
  await ok(await runtime.open(), "write('theirs.js', '')");
  const { left, notices } = await session.undo({ to });
  expect(left).toEqual([{ path: "lib/made.js", reason: "it was made as made.js, and has been moved since" }]);
  expect(notices).toContain(
    "What was done since then outside this session's cells stands, in: lib/made.js, made.js, theirs.js. A restore can take that back.",
  );
});

test.for(["src", "lib", "src/a.js", "b.js"])("an undo of %s alone takes the other half of its rename", async (path) => {
  const { session, workspace } = await project({ "lib/a.js": "a", "old/b.js": "b" });
  await ok(session, "import time; time.sleep(0.1)");
  await sh(session, "mv lib src; mv old/b.js b.js; echo more >> b.js");
  expect((await session.undo({ paths: [path] })).left).toEqual([]);
  const expected = path === "b.js" ? "./old/b.js:b ./src/a.js:a" : "./b.js:bmore ./lib/a.js:a";
  expect(byHand(workspace, "grep -r . . | sort | xargs")).toBe(expected);
});

test("a restore of a database passes over the close that only moved its log", async () => {
  const { open, run } = workspaceWith(
    `sqlite3 a.db "pragma journal_mode=wal; create table t (x); insert into t values (1)"`,
  );
  const session = await open();
  await ok(session, "import sqlite3; c = sqlite3.connect('a.db'); c.execute('delete from t'); c.commit()");
  await ok(session, "c.close()");
  await session.restore("a.db");
  expect(run(`sqlite3 a.db "pragma integrity_check; select x from t"`)).toBe("ok\n1");
});

test("any session restores what a killed one's cells overwrote, one version at a time", async () => {
  const where = await project();
  await where.runtime.close();
  const host = otherHost(where);
  await host.run("write('a.md', 'good'); write('b.md', 'only')");
  await host.run("import os; write('a.md', 'junk'); os.remove('b.md')");
  await host.kill();
  const session = await (await openRuntime({ workspace: where.workspace, stateDir: where.stateDir })).open();
  expect((await session.restore("a.md")).notices[0]).toMatch(/before cell c\w+ of the session "work"/);
  await session.restore("b.md");
  expect([where.read("a.md"), where.read("b.md")]).toEqual(["good", "only"]);
});

test("a file that is saved and then removed between cells comes back as it was saved", async () => {
  const { session, workspace, stateDir, read } = await project({ "a.md": "first" });
  await ok(session, "1");
  byHand(workspace, "printf second > a.md");
  await vi.waitUntil(() => byHand(stateDir, "grep -rlx second . || true"), 30_000);
  byHand(workspace, "rm a.md");
  const [, earlier] = await session.versions("a.md");
  await session.restore("a.md");
  expect(read("a.md")).toBe("second");
  await session.restore("a.md", { before: earlier.key });
  expect(read("a.md")).toBe("first");
});

test.for([
  ["edits", "bash('sed -i s/mine/cell/ i*/[!a]')", "inbox/b:cell", "while the cell ran again: inbox/b."],
  ["takes in", "bash('mkdir done; mv i*/[!a] done')", "done/b:mine\ninbox/a:old", "while the cell ran again: inbox/b."],
  [
    "logs",
    "bash('mkdir done; cat i*/* > all; mv i*/[!a] done')",
    "all:mine\nall:old\ndone/b:mine\ninbox/a:old",
    "inbox/b.",
  ],
  ["only removes", "bash('rm i*/[!a]')", "inbox/a:old\ninbox/b:mine", "as the pause left them: inbox/b."],
])(
  "a file from the pause that the resumed cell finds unnamed and %s is there once, and is named",
  async ([, code, files, notice]) => {
    const { suspend, resume, run } = workspaceWith("mkdir inbox; echo old > inbox/a");
    await suspend(`${code}; tools.deploy(show='true')`);
    run("echo mine > inbox/b");
    expect((await resume()).notices.join()).toContain(notice);
    expect(run("grep -r . * | sort")).toMatch(new RegExp(`${files}$`));
  },
);

test("the temporary folder of a cell's earlier attempt does not outlast its resume", async () => {
  const { suspend, resume, run } = workspaceWith();
  await suspend(
    "import tempfile\nwith tempfile.TemporaryDirectory(dir='.') as d:\n  write(d + '/a', 'x'); tools.deploy(show='true')",
  );
  expect([(await resume()).status, run("ls -A")]).toEqual(["ok", ""]);
});

test.for([
  ["names = os.listdir('inbox')", "for name in names: os.remove('inbox/' + name)", "inbox/b:mine"],
  ["bash('cat inbox/* > all; mkdir done; mv inbox/* done')", "", "all:old\ndone/a:old\ninbox/b:mine"],
  ["bash('git add -A; git commit -m all')", "bash('git clean -f')", "inbox/a:old"],
])("a resumed cell that runs `%s` does not see a file from the pause", async ([before, after, files]) => {
  const { suspend, resume, run } = workspaceWith(
    `${REPOSITORY}; git rm -q site.txt; mkdir inbox; echo old > inbox/a; git add .; git commit -qm inbox`,
  );
  await suspend(`import os\n${before}\ntools.deploy(show='true')\n${after}`);
  run("echo mine > inbox/b");
  expect([(await resume()).status, run("grep -r . * | sort"), run("git log -1 --format=%s")]).toEqual([
    "ok",
    files,
    "inbox",
  ]);
});

test("an undo after a resume takes back a tool's file that the cell renamed", async () => {
  const { suspend, resume, read } = workspaceWith("echo old > data");
  await suspend(
    "import os, time; tools.run(command='echo new > got'); time.sleep(0.1); os.rename('got', 'data'); tools.deploy(show='true')",
  );
  expect([(await (await resume()).session.undo()).left, read("data")]).toEqual([[], "old\n"]);
});

test("a worktree that a person has worked in stays whole", async () => {
  const { open, run } = workspaceWith(REPOSITORY);
  const session = await open();
  await sh(session, "git worktree add trees/f -b f");
  run("echo mine >> trees/f/site.txt");
  await session.undo();
  expect(run("git -C trees/f status --short --branch")).toBe("## f\n M site.txt");
});

test("an undo names the process that still writes to the database which the cell deleted", async () => {
  const { open, workspace } = workspaceWith();
  const server = spawn("sqlite3", ["a.db"], { cwd: workspace });
  onTestFinished(() => void server.kill());
  server.stdin.write("pragma journal_mode=wal; create table t (x); select 'ready';\n");
  for await (const text of server.stdout.iterator({ destroyOnReturn: false })) if (/ready/.test(text)) break;
  const session = await open();
  await sh(session, "rm a.db*");
  const reason = expect.stringContaining(`(process ${server.pid}) still has the deleted file open`);
  expect((await session.undo()).left).toEqual([{ path: "a.db", reason }]);
});

test("files keep their times through a resume, and deleted or renamed ones through an undo", async () => {
  const { suspend, resume, run } = workspaceWith(
    "mkdir in; for n in 1 2 3; do echo $n > in/$n; touch -d 200$n-01-01 in/$n; done",
  );
  const listing = () => run("ls -lR --time-style=+%s | grep ^-");
  const before = listing();
  await suspend("bash('rm in/$(ls -t in | tail -1); mv in/2 old; echo built > out'); tools.deploy(show='true')");
  const atGate = listing();
  const { session } = await resume();
  expect(run("ls in; date -r old +%Y")).toBe("3\n2002");
  expect(listing()).toBe(atGate);
  await session.undo();
  expect(listing()).toBe(before);
});

test("a resumed cell finds what a tool wrote only after that tool's call", async () => {
  const { suspend, resume } = workspaceWith("echo 100 > balance");
  const pay = (left: number) => `tools.run(command='echo ${left} > balance'); seen.append(int(read('balance')))`;
  await suspend(`seen = [int(read('balance'))]; ${pay(90)}; ${pay(70)}; tools.deploy(show='true'); seen`);
  expect((await resume()).repr).toBe("[100, 90, 70]");
});

test("a backup that the resumed cell makes of more rows stands, and the cell asks anew before it deletes them", async () => {
  const { suspend, resume, run, read, deployed } = workspaceWith(
    "sqlite3 a.db 'create table t (x); insert into t values (1)'",
  );
  await suspend(`ids = bash("sqlite3 a.db 'select group_concat(x) from t'").stdout.strip(); write('backup', ids)
tools.deploy(show='cat backup'); bash(f"sqlite3 a.db 'delete from t where x in ({ids})'")`);
  run("sqlite3 a.db 'insert into t values (2)'");
  const { gates, session } = await resume();
  expect([gates, deployed]).toMatchObject([
    [{ reasked: true, reason: expect.stringContaining("otherwise: backup") }],
    [],
  ]);
  await session.close();
  expect([(await resume()).status, read("backup"), deployed]).toEqual(["ok", "1,2", ["1,2"]]);
});

test("a cell that needs a variable which was not saved is not resumed, and keeps its files", async () => {
  const { open, resume, read } = workspaceWith();
  const session = await open();
  await ok(session, "import sqlite3; db = other = sqlite3.connect(':memory:')");
  await session.run(
    "[other.real for other in [1]]; write('out', str(db.execute('select 1').fetchone())); tools.deploy()",
  );
  await session.close();
  await expect(resume()).rejects.toMatchObject({
    code: "cannot_resume",
    message: expect.stringContaining("uses `db`"),
  });
  expect(read("out")).toBe("(1,)");
});

test("a database that was renamed stays while a new one has its name", async () => {
  const { open, run } = workspaceWith("sqlite3 a.db 'create table t (x); insert into t values (1)'");
  const session = await open();
  await sh(session, "mv a.db a.bak; sqlite3 a.db 'create table t (x)'");
  run("sqlite3 a.db 'insert into t values (2)'");
  expect(paths((await session.undo()).left)).toEqual(["a.bak", "a.db"]);
  expect(run("for db in a.bak a.db; do sqlite3 $db 'select x from t'; done")).toBe("1\n2");
});
