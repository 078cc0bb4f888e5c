import { spawnSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { historyFolder } from "../../src/history/store/layout.ts";
import { cli, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { ok, paths, project, put, sh, treeOf } from "./support.ts";

const SMALL = { history: { maxFileMb: 0.5, maxMb: 1, cells: 3 } };
const digest = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");

function cellhost({ workspace, stateDir }: { workspace: string; stateDir: string }, ...args: string[]) {
  const env = { PATH: process.env.PATH, HOME: join(workspace, "../home"), CELLHOST_STATE_DIR: stateDir };
  return spawnSync(process.execPath, [cli, ...args], { cwd: workspace, env, encoding: "utf8" });
}

/** A session whose one cell saw a person save these files, and was undone. */
async function savedThenUndone(files: Record<string, string | Buffer>, options = {}) {
  const here = await project({ "notes.md": "old" }, options);
  const running = ok(
    here.session,
    "import os, time\nopen('began', 'w').close()\nwhile os.path.exists('began'): time.sleep(0.01)",
  );
  await vi.waitUntil(() => existsSync(join(here.workspace, "began")), 30_000);
  put(here.workspace, files);
  rmSync(join(here.workspace, "began"));
  await running;
  return { ...here, undo: await here.session.undo() };
}

test("what a person saved during a cell is named by its undo, and outlasts cells, limits, a reset and a close", async () => {
  const large = randomBytes(3 << 20);
  const here = await savedThenUndone({ "notes.md": "mine", "new/large.bin": large }, SMALL);
  expect(treeOf(here.workspace)).toEqual({ "notes.md": "file 644 old" });
  expect(here.undo.notices.join()).toMatch(
    /removed: new\/large\.bin, notes\.md\..* `cellhost restore PATH --before k\w{8}`/,
  );
  for (let n = 0; n < 6; n++) await ok(here.session, `write("churn", "${n}" * 400_000); write("notes.md", "${n}")`);
  await here.session.reset();
  await here.runtime.close();

  expect(cellhost(here, "restore", "notes.md", "--before", "2").stdout).toMatch(
    /^notes\.md is back as it was before undo 2\./,
  );
  const session = await (await openRuntime({ workspace: here.workspace, stateDir: here.stateDir, ...SMALL })).open();
  expect(await session.restore("new/large.bin")).toMatchObject({
    files: [{ path: "new/large.bin", change: "created" }],
    left: [],
  });
  expect([here.read("notes.md"), digest(readFileSync(join(here.workspace, "new/large.bin")))]).toEqual([
    "mine",
    digest(large),
  ]);
  expect((await ok(session, "1")).notices.join()).toContain("new/large.bin is back");

  // The first restore displaced something too.
  await session.restore("notes.md");
  expect(here.read("notes.md")).toBe("5");
});

test("it is kept for seven days, even while the workspace is away, and then goes", async () => {
  const here = await savedThenUndone({ "notes.md": "mine" });
  await here.runtime.close();
  const folder = historyFolder(here.stateDir, here.workspace);
  const age = (days: number) => {
    const seconds = Date.now() / 1000 - days * 86_400;
    for (const shelf of ["kept", "entries", "cells"]) {
      for (const name of readdirSync(join(folder, shelf))) utimesSync(join(folder, shelf, name), seconds, seconds);
    }
  };
  const versions = () => JSON.parse(cellhost(here, "restore", "notes.md", "--list", "--json").stdout);
  const use = (workspace: string) => cellhost({ ...here, workspace }, "exec", "--session", "other", "-c", "1");

  age(6.9);
  renameSync(here.workspace, `${here.workspace}-away`);
  use(`${here.workspace}-away`);
  renameSync(`${here.workspace}-away`, here.workspace);
  use(here.workspace);
  expect(versions()).toEqual([
    { key: expect.any(String), id: 2, kind: "undo", at: expect.any(Number), change: "modified" },
    expect.objectContaining({ id: 1, kind: "cell" }),
  ]);
  age(7.1);
  use(here.workspace);
  expect([versions(), readdirSync(join(folder, "kept"))]).toEqual([[], []]);
});

test("forget removes it at once", async () => {
  const here = await savedThenUndone({ "notes.md": "a secret of mine" });
  await here.runtime.forget({ workspace: here.workspace });
  expect(Object.values(treeOf(here.stateDir)).join()).not.toContain("a secret of mine");
});

test("a path stays if what it holds cannot be kept", async () => {
  const here = await project({ a: "1" });
  await ok(here.session, "import os; write('b', 'only copy'); os.remove('a')");
  writeFileSync(join(historyFolder(here.stateDir, here.workspace), "kept"), "a file where the folder should be");
  const { left, files } = await here.session.undo();
  expect([left, paths(files)]).toEqual([
    [{ path: "b", reason: expect.stringContaining("could not be kept first") }],
    ["a"],
  ]);
  expect(here.read("b")).toBe("only copy");
});

test.each([
  "gzip big.csv",
  "rm big.csv",
  "echo new > next; mv next big.csv",
  "mv big.csv /tmp/",
  "mkdir d; mv big.csv d/; sleep 0.3; rm -r d",
  "mkdir .cache; mv big.csv .cache/",
])("a file beyond every limit comes back after `%s`, a further cell and a restart", async (command) => {
  const bytes = randomBytes(4 << 20);
  const here = await project({ "big.csv": bytes }, { ...SMALL, name: "work" });
  expect((await sh(here.session, command)).notices.join()).not.toContain("cannot be undone");
  await ok(here.session, "write('churn', 'x' * 400_000)");
  await here.runtime.close();
  const session = await (await openRuntime({ workspace: here.workspace, stateDir: here.stateDir, ...SMALL })).open({
    name: "work",
  });
  expect(paths((await session.undo({ cells: 2 })).left).filter((path) => path !== ".cache")).toEqual([]);
  expect(digest(readFileSync(join(here.workspace, "big.csv")))).toBe(digest(bytes));
  expect(readdirSync(here.workspace).filter((name) => name !== ".cache")).toEqual(["big.csv"]);
});

test("a large file that one cell made and the next removed goes back a cell at a time, after a restart", async () => {
  const here = await project({}, { ...SMALL, name: "work" });
  await sh(here.session, "head -c 3000000 /dev/urandom > big");
  await sh(here.session, "rm big");
  await here.runtime.close();
  const session = await (await openRuntime({ workspace: here.workspace, stateDir: here.stateDir, ...SMALL })).open({
    name: "work",
  });
  expect([(await session.undo()).files, (await session.undo()).files]).toEqual([
    [{ path: "big", change: "created" }],
    [{ path: "big", change: "deleted" }],
  ]);
});

test("a cell is told when it writes into a file that has no copy, and the undo leaves that", async () => {
  const { session } = await project({ big: randomBytes(1 << 20) }, SMALL);
  expect((await sh(session, "echo short > big")).notices.join()).toMatch(/cannot be undone: big \(.*maxFileMb/);
  expect(paths((await session.undo()).left)).toEqual(["big"]);
});

test("a file that a cell brought in from outside can be restored after the undo", async () => {
  const { session, read } = await project();
  await ok(session, "write('/tmp/r.csv', 'result')");
  await ok(session, "import shutil; shutil.move('/tmp/r.csv', 'r.csv')");
  expect((await session.undo()).notices.join()).toContain("removed: r.csv");
  await session.restore("r.csv");
  expect(read("r.csv")).toBe("result");
});

test("a restore takes one file or folder back from any cell, and says what is wrong with a request", async () => {
  const here = await project({ "d/a": "0", "d/b": "0" }, { name: "work" });
  const { session, read } = here;
  await ok(session, "write('d/a', '1')");
  await ok(session, "n = 2");
  await sh(session, "rm -r d");
  await session.restore("d/a", { before: 1 });
  expect(treeOf(here.workspace)).toEqual({ d: "folder 755", "d/a": "file 644 0" });
  await session.restore("d", { before: 1 });
  expect([read("d/a"), read("d/b")]).toEqual(["0", "0"]);
  await session.restore(join(here.workspace, "d/"), { before: 2 });
  expect([read("d/a"), read("d/b"), await session.get("n")]).toEqual(["1", "0", 2]);
  const versions = await session.versions("d/a");
  expect(versions.map(({ kind, change }) => `${kind} ${change}`)).toEqual([
    "restore modified",
    "restore created",
    "cell deleted",
    "cell modified",
  ]);

  // Another process can do it while this one holds the session.
  // This process holds the session, and cannot answer while it waits for the command.
  expect(cellhost(here, "restore", "d/a", "--before", versions[3]?.key ?? "").status).toBe(0);
  expect(read("d/a")).toBe("0");
  await expect(session.restore("never")).rejects.toMatchObject({ code: "not_found" });
  await expect(session.restore("d/a", { before: 9 })).rejects.toThrow(/no entry 9.*--list/);
  await expect(session.restore("../outside")).rejects.toMatchObject({ code: "invalid_argument" });
  expect(cellhost(scratch(), "restore", "x")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("no change to x"),
  });
});

test("a number that two sessions have used is not guessed at", async () => {
  const { runtime, session, workspace, read } = await project();
  for (const [each, text] of [
    [session, "first"],
    [await runtime.open(), "second"],
  ] as const) {
    await ok(each, `write("a", "${text}")`);
    await each.undo();
  }
  await expect((await runtime.open()).restore("a", { before: 2 })).rejects.toThrow(/Several sessions/);
  expect(existsSync(join(workspace, "a"))).toBe(false);
  await session.restore("a", { before: 2 });
  expect(read("a")).toBe("first");
});

test("a version comes back over a later edit, though cells have since changed the file and changed it back", async () => {
  const { session, workspace } = await project({ a: "first" });
  await ok(session, "write('a', 'second')");
  await ok(session, "write('a', 'first')");
  put(workspace, { a: "mine" });
  await session.restore("a", { before: 1 });
  expect(treeOf(workspace)).toEqual({ a: "file 644 first" });
});

test("what an undone cell overwrote can be restored after further cells, where the undo did not bring it back", async () => {
  const { session, workspace } = await project({ a: "first", b: "first" }, SMALL);
  await ok(session, "write('a', 'cell'); write('b', 'cell')");
  put(workspace, { b: "between" });
  await ok(session, "write('b', 'first')");
  put(workspace, { a: "mine" });
  await session.undo({ cells: 2 });
  for (let n = 0; n < 6; n++) await ok(session, `write("churn", "${n}" * 400_000)`);
  await session.restore("a", { before: 1 });
  await session.restore("b", { before: 2 });
  expect(treeOf(workspace)).toMatchObject({ a: "file 644 first", b: "file 644 between" });
});

test("the number of a cell that history no longer holds does not stand for a later one", async () => {
  const { session } = await project({}, SMALL);
  for (let n = 0; n < 5; n++) await ok(session, `write("a", "${n}")`);
  await expect(session.restore("a", { before: 2 })).rejects.toMatchObject({ code: "not_found" });
});

test.each([".", "./", "sub/.."])(
  "a restore of the whole workspace as %j works, and later cells are still followed",
  async (path) => {
    const { session, workspace } = await project({ a: "first", mine: "mine" });
    const before = treeOf(workspace);
    await ok(session, "write('a', 'cell'); write('new', '')");
    expect([(await session.restore(path)).left, treeOf(workspace)]).toEqual([[], before]);
    await sh(session, "rm mine");
    await session.undo();
    expect(treeOf(workspace)).toEqual(before);
  },
);

test.each([
  ["out", "f = open('out', 'a')", "f.write('two'); f.flush()"],
  ["out", "f = open('out', 'w'); f.write('one'); f.flush()", "f.write('two'); f.flush()"],
  [
    "a.db",
    "import sqlite3; f = sqlite3.connect('a.db', isolation_level=None); f.execute('create table t (n)')",
    "f.execute('insert into t values (1)')",
  ],
])("%s stays while the session goes on with it open: %s", async (path, open, write) => {
  const { session, workspace } = await project();
  await ok(session, open);
  const before = treeOf(workspace);
  await ok(session, write);
  const after = treeOf(workspace);
  for (const { left } of [await session.restore(path), await session.undo({ only: "files" })])
    expect([left, treeOf(workspace)]).toEqual([[{ path, reason: expect.stringContaining("this session") }], after]);
  await ok(session, "f.close()");
  await session.restore(path);
  expect(treeOf(workspace)).toEqual(before);
});

test("a restore takes back a cell that history no longer has, and not the person's edit before it", async () => {
  const { session, workspace, read } = await project({ "notes.md": "old" });
  await ok(session, "1");
  put(workspace, { "notes.md": "mine", "new.md": "mine too" });
  await sh(session, "echo oops > notes.md; rm new.md");
  await session.reset();
  for (const path of ["notes.md", "new.md"]) await session.restore(path);
  expect([read("notes.md"), read("new.md")]).toEqual(["mine", "mine too"]);
});

test("what a cell of a session without a name deleted can be restored after a clean close", async () => {
  const { session, runtime, read } = await project({ "notes.md": "mine" });
  await sh(session, "rm notes.md");
  await session.close();
  await (await runtime.open()).restore("notes.md");
  expect(read("notes.md")).toBe("mine");
});
