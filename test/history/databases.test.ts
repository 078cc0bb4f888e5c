import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { fileEntry } from "../../src/history/entry.ts";
import { findHolders } from "../../src/history/plan/open-files.ts";
import { root, scratch } from "../support/machine.ts";
import { ok, paths, project, put, treeOf } from "./support.ts";

const OPEN = "import os, sqlite3; db = sqlite3.connect('w.db', isolation_level=None)";
const CREATE = `${OPEN}; db.executescript('pragma journal_mode = wal; create table t (n); insert into t values (1)')`;
const ROWS = "print(db.execute('pragma integrity_check').fetchone()[0], db.execute('select n from t').fetchall())";
const rowsIn = (cwd: string) => execFileSync("python3", ["-c", `${OPEN}; ${ROWS}`], { cwd, encoding: "utf8" }).trim();

test("a database in WAL mode goes back with its log, one cell at a time", async () => {
  const { session, workspace } = await project();
  await ok(session, CREATE);
  await ok(session, "db.execute('delete from t')");
  await ok(session, "db.close()");
  expect([(await session.undo()).left, (await session.undo()).left]).toEqual([[], []]);
  expect(rowsIn(workspace)).toBe("ok [(1,)]");
});

test("a database goes back although a reader has since moved its log into it", async () => {
  const { session, workspace } = await project();
  await ok(session, `${CREATE}; db.close()`);
  await session.run(`${OPEN}; db.execute('delete from t'); os._exit(1)`);
  expect(rowsIn(workspace)).toBe("ok []");
  expect([(await session.undo()).left, rowsIn(workspace)]).toEqual([[], "ok [(1,)]"]);
});

/** Another program with the database open, which runs each statement that it is sent. */
function server(cwd: string) {
  const code = `import sqlite3, sys; db = sqlite3.connect('w.db', isolation_level=None)
for line in sys.stdin: print(db.execute(line).fetchall(), flush=True)`;
  const child = spawn("python3", ["-c", code], { cwd });
  onTestFinished(() => void child.kill("SIGKILL"));
  const ask = async (statement: string) => {
    child.stdin.write(`${statement}\n`);
    return String((await once(child.stdout, "data"))[0]).trim();
  };
  const stop = async (signal?: "SIGKILL") => {
    if (signal) child.kill(signal);
    else child.stdin.end();
    await once(child, "exit");
  };
  return { pid: child.pid, ask, stop };
}

test.each(["wal", "delete"])("a database that a server has open is left alone, even by force: %s", async (mode) => {
  const { session, workspace } = await project({ other: "1" });
  await ok(session, `${CREATE.replace("= wal", `= ${mode}`)}; db.close()`);
  const { pid, ask, stop } = server(workspace);
  await ask("select * from t");
  await ok(session, `${OPEN}; db.execute('delete from t'); db.close(); os.remove('other')`);
  await ask("select * from t");

  for (const force of [false, true]) {
    const { left, files, notices } = await session.undo({ force });
    expect(left).toEqual([{ path: "w.db", reason: expect.stringContaining(`(process ${pid}) has it open`) }]);
    expect([files, notices.join().includes("back as they were")]).toEqual([
      [{ path: "other", change: "created" }],
      false,
    ]);
    await session.redo();
  }
  await ask("insert into t values (2)");
  await stop();
  expect(rowsIn(workspace)).toBe("ok [(2,)]");
});

test("without /proc, lsof finds who has a database open", async ({ skip }) => {
  skip(!existsSync("/usr/bin/lsof"), "lsof is not installed");
  const { workspace } = scratch();
  const { pid, ask } = server(workspace);
  await ask("create table t (n)");
  const platform = vi.spyOn(process, "platform", "get").mockReturnValue("darwin");
  const holdersOf = await findHolders(workspace, undefined).finally(() => platform.mockRestore());
  expect(holdersOf(fileEntry(statSync(join(workspace, "w.db"))))).toMatchObject([{ pid, writes: true, isOwn: false }]);
});

test("a background job of the session's own counts as another process", async () => {
  const { session } = await project();
  await ok(session, `${CREATE}; db.close()`);
  const job = `${OPEN}; db.execute('select * from t'); print(flush=True); import time; time.sleep(60)`;
  await ok(
    session,
    `import subprocess, sys; job = subprocess.Popen([sys.executable, "-c", "${job}"], stdout=-1); job.stdout.readline()`,
  );
  await ok(session, `${OPEN}; db.execute('delete from t'); db.close()`);
  expect((await session.undo()).left).toEqual([{ path: "w.db", reason: expect.stringContaining("has it open") }]);
});

test.each([undefined, "SIGKILL"] as const)(
  "a later insert stays, and force keeps it for a restore: %s",
  async (signal) => {
    const { session, workspace } = await project();
    await ok(session, `${CREATE}; db.close()`);
    await ok(session, `${OPEN}; db.execute('insert into t values (2)'); db.close()`);
    const { ask, stop } = server(workspace);
    await ask("insert into t values (3)");
    await stop(signal);
    const before = treeOf(workspace);
    expect((await session.undo()).left).toEqual([{ path: "w.db", reason: "it has changed since" }]);
    expect(treeOf(workspace)).toEqual(before);
    await session.redo();

    expect([(await session.undo({ force: true })).left, rowsIn(workspace)]).toEqual([[], "ok [(1,)]"]);
    await session.restore("w.db");
    expect(rowsIn(workspace)).toBe("ok [(1,), (2,), (3,)]");
  },
);

test.each(["python", "named"])("a database that only the session holds goes back twice running: %s", async (kind) => {
  const { session, workspace } = await project({}, { name: kind === "named" ? "work" : undefined });
  await ok(session, CREATE);
  for (const n of [2, 3, 4]) await ok(session, `db.execute('insert into t values (${n})')`);
  for (let times = 0; times < 2; times++) expect((await session.undo()).left).toEqual([]);
  expect((await session.redo()).left).toEqual([]);
  expect((await ok(session, `${OPEN}; ${ROWS}`)).stdout).toBe("ok [(1,), (2,), (3,)]\n");
  await session.close();
  expect(rowsIn(workspace)).toBe("ok [(1,), (2,), (3,)]");
});

test("a folder that holds a database in use is not renamed under it", async () => {
  const { session, workspace } = await project({ "app/notes": "n" });
  await ok(session, `import os; os.chdir('app'); ${CREATE}; db.close(); os.chdir('..')`);
  await ok(session, "os.rename('app', 'web')");
  await server(join(workspace, "web")).ask("select * from t");
  const { files, left } = await session.undo();
  expect([files, left.map(({ path }) => path)]).toEqual([[], expect.arrayContaining(["web/notes"])]);
});

test("the folder of a database server goes back whole or stays whole", async () => {
  const { session, workspace, read } = await project({
    "pg/PG_VERSION": "15",
    "pg/base/1": "a",
    "pg/global/control": "1",
  });
  await ok(session, "write('pg/base/1', 'b'); write('pg/global/control', '2')");
  put(workspace, { "pg/global/control": "3" });
  expect([(await session.undo()).left, read("pg/base/1")]).toEqual([
    [{ path: "pg", reason: "it has changed since" }],
    "b",
  ]);
});

test("copying a database does not end the locks that the host's own process has on it", async () => {
  const { workspace, stateDir } = scratch();
  const program = `
    import fs from "node:fs";
    import { createRuntime } from ${JSON.stringify(join(root, "dist/index.js"))};
    const locks = () => fs.readFileSync("/proc/locks", "utf8").includes(" " + process.pid + " ");
    const runtime = await createRuntime(${JSON.stringify({ workspace, stateDir })});
    const session = await runtime.open();
    await session.run("import os; os.remove('w.db')");
    const isLocked = locks();
    await runtime.close();
    console.log(isLocked, fs.readdirSync(${JSON.stringify(stateDir)} + "/undo", { recursive: true }).some((it) => /objects.\\w{64}/.test(it)));`;
  // A POSIX lock outlives exec, which gives Node one without a SQLite of its own.
  const lockThenRun = `import fcntl, os, sys
fd = os.open("w.db", os.O_RDWR); os.set_inheritable(fd, True); fcntl.lockf(fd, fcntl.LOCK_SH)
os.execv(sys.argv[1], sys.argv[1:])`;
  execFileSync("python3", ["-c", `${CREATE}; db.close()`], { cwd: workspace });
  const args = ["-c", lockThenRun, process.execPath, "--input-type=module", "-e", program];
  expect(execFileSync("python3", args, { cwd: workspace, encoding: "utf8" })).toBe("true true\n");
});

test("a renamed database is not parted from a log that has been written since", async () => {
  const { session, workspace } = await project();
  await ok(session, `${CREATE}; db.close(); os.rename('w.db', 'old.db')`);
  await ok(session, "os.rename('old.db', 'w.db')");
  execFileSync("python3", ["-c", `${OPEN}; db.execute('insert into t values (2)'); os._exit(0)`], { cwd: workspace });
  expect([paths((await session.undo()).left), rowsIn(workspace)]).toEqual([["w.db"], "ok [(1,), (2,)]"]);
});

test("a restore of a database takes back a cell that changed only its log", async () => {
  const { session, workspace } = await project();
  await ok(session, CREATE);
  await ok(session, "db.execute('insert into t values (2)')");
  await ok(session, "db.execute('delete from t')");
  await ok(session, "db.close()");
  expect([(await session.restore("w.db", { before: 3 })).left, rowsIn(workspace)]).toEqual([[], "ok [(1,), (2,)]"]);
});
