import { execFileSync } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  watch,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { versionPath } from "../../src/history/index.ts";
import type { RunEvent } from "../../src/index.ts";
import { sessionFolder } from "../../src/session/named.ts";
import { scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { ok, otherHost, project, put, treeOf } from "./support.ts";

test("a cell says which files it changed, however it did so, and even if it crashed", async () => {
  const events: RunEvent[] = [];
  const tools = { save: { execute: () => writeFileSync(join(workspace, "by-tool"), "t") } };
  const files = { old: "1", gone: "2", same: "3", mapped: "four" };
  const { session, workspace, stateDir } = await project(files, { tools, onEvent: (event) => events.push(event) });
  const cell = await ok(
    session,
    `import ctypes, mmap, os, pathlib, subprocess
pathlib.Path("old").write_text("new"); pathlib.Path("same").write_text("3")
ctypes.CDLL(None).unlink(b"gone")
subprocess.run("mkdir -p deep/er empty node_modules/x .git; echo > deep/er/child; touch node_modules/x/a .git/b brief; rm brief", shell=True)
tools.save()`,
  );
  expect(cell.files).toEqual([
    { path: ".git/", change: "created" },
    { path: "by-tool", change: "created" },
    { path: "deep/er/child", change: "created" },
    { path: "empty/", change: "created" },
    { path: "gone", change: "deleted" },
    { path: "node_modules/", change: "created" },
    { path: "old", change: "modified" },
  ]);
  const { before = "", after = "" } = events.find((event) => event.type === "cell.finished")?.versions?.old ?? {};
  const stored = (digest: string) => readFileSync(versionPath(stateDir, workspace, digest) ?? "", "utf8");
  expect([stored(before), stored(after)]).toEqual(["1", "new"]);
  expect(versionPath(stateDir, workspace, "../used")).toBeUndefined();

  writeFileSync(join(workspace, "by-hand"), "between cells");
  expect((await ok(session, "1")).files).toEqual([]);
  const mapped = await ok(session, 'with open("mapped", "r+b") as f, mmap.mmap(f.fileno(), 0) as m: m[:1] = b"F"');
  expect(mapped.files).toEqual([{ path: "mapped", change: "modified" }]);
  const crashed = await session.run('os.remove("old"); os._exit(1)');
  expect(crashed).toMatchObject({ status: "crashed", files: [{ path: "old", change: "deleted" }] });
  await session.undo({ cells: 2 });
  expect(treeOf(workspace)).toMatchObject({ old: "file 644 new", mapped: "file 644 four" });
});

test("an undo gives back variables, bytes, modes, links and folders, and a redo takes it back", async () => {
  const large = Buffer.alloc(3 << 20, "large");
  const { session, workspace } = await project({
    "data/a.csv": "1,2\r\n",
    "data/in/ü.bin": large,
    run: "#!",
    ".env": "K=1",
  });
  chmodSync(join(workspace, "run"), 0o750);
  mkdirSync(join(workspace, "data/empty"), 0o710);
  symlinkSync("a.csv", join(workspace, "data/latest"));
  const latin = Buffer.concat([Buffer.from(`${workspace}/caf`), Buffer.from([0xe9])]);
  await ok(session, "import os, shutil\nrows = iter([1, 2, 3])");
  const before = treeOf(workspace);
  writeFileSync(latin, "latin");
  await ok(
    session,
    `rows = list(rows); shutil.rmtree("data"); os.symlink("/", "data"); os.chmod("run", 0o600); os.remove(b"caf\\xe9")
os.remove(".env"); os.makedirs(".env/__pycache__"); open(".env/__pycache__/m.pyc", "w").close()`,
  );

  const plan = await session.undo({ dryRun: true });
  expect(existsSync(latin)).toBe(false);
  const undone = await session.undo();
  expect(undone).toMatchObject({ state: "rolledBack", cellIds: [2], files: plan.files, left: [] });
  expect(readFileSync(latin, "utf8")).toBe("latin");
  await session.redo();
  expect([await session.get("rows"), treeOf(workspace).data]).toEqual([[1, 2, 3], "link /"]);
  await session.undo();
  rmSync(latin);
  expect(treeOf(workspace)).toEqual(before);

  const next = await ok(session, "next(rows)");
  expect(next).toMatchObject({ repr: "1", files: [] });
  expect(next.notices.filter((notice) => notice.startsWith("Undid cell 2 (`rows = list"))).toHaveLength(1);
  expect((await ok(session, "next(rows)")).notices).toEqual([]);
  await expect(session.redo()).rejects.toMatchObject({ code: "cannot_undo" });
});

test("a JavaScript session goes back through its checkpoints", async () => {
  const { session, read } = await project({ "a.txt": "a" }, { language: "javascript" });
  await ok(session, 'const fs = await import("node:fs"); let rows = [1, 2]');
  await ok(session, 'rows.length = 0; fs.rmSync("a.txt")');
  expect(await session.undo()).toMatchObject({ state: "restored", files: [{ path: "a.txt", change: "created" }] });
  expect([await session.get("rows"), read("a.txt")]).toEqual([[1, 2], "a"]);
});

test("an undo that cannot be done says why and changes nothing, and one that can names the calls that stand", async () => {
  const tools = { send: { execute: () => "sent" }, look: { readOnly: true, execute: () => 1 } };
  const { session, read } = await project({}, { tools, history: { cells: 3 } });
  await expect(session.undo()).rejects.toThrow(/nothing to undo/);
  for (const n of [1, 2]) await ok(session, `n = ${n}; open("n", "w").write("${n}")`);
  await session.set("n", 3);
  await ok(session, "tools.send(); tools.send(); tools.look()");
  await expect(session.undo({ cells: 4 })).rejects.toThrow(/holds only 3 cells/);
  await expect(session.undo({ cells: 0 })).rejects.toThrow(/whole number/);
  await expect(session.undo({ to: 4 })).rejects.toThrow(/is the latest/);
  expect([await session.get("n"), read("n")]).toEqual([3, "2"]);

  const { cellIds, notices } = await session.undo({ to: 1 });
  expect(cellIds).toEqual([2, 3, 4]);
  expect(notices).toContain("Tool calls are not undone, so these changing calls stand: 2 × send.");
  expect([await session.get("n"), read("n")]).toEqual([1, "1"]);
});

test("a person's work is left alone and named", async () => {
  let answer = (_: boolean) => {};
  const approve = () => new Promise<boolean>((resolve) => (answer = resolve));
  const tools = { pay: { effects: ["payment"], execute: () => writeFileSync(join(workspace, "receipt"), "r") } };
  const files = { edited: "0", between: "0", draft: "0", "node_modules/x/only-copy": "x" };
  const { session, runtime, workspace, read } = await project(files, { tools, approve, name: "work" });
  await ok(session, "import os\ndef write(*paths):\n    for path in paths: open(path, 'w').write('cell')");
  put(workspace, { between: "mine" });
  const running = ok(
    session,
    `os.mkdir("out"); write("edited", "between", "out/a")
os.rename("draft", "final"); os.rename("node_modules/x/only-copy", "taken")
tools.pay()`,
  );
  await vi.waitFor(() => expect(runtime.gates()).toHaveLength(1));
  put(workspace, { "while-asked": "mine" });
  await session.files.write("upload", "theirs");
  answer(true);
  await running;
  put(workspace, { edited: "mine", "out/b": "mine", draft: "a new one" });

  const { left, notices } = await session.undo();
  expect(Object.fromEntries(left.map(({ path, reason }) => [path, reason]))).toEqual({
    draft: expect.stringContaining("draft is in the way"),
    edited: "it has changed since",
    final: expect.stringContaining("draft was renamed to final"),
    "node_modules/x": expect.stringContaining("history does not cover node_modules/"),
    out: "it holds files that stay",
    taken: expect.stringContaining("a place that history does not cover"),
    upload: expect.stringContaining("the host"),
    "while-asked": expect.stringContaining("waited for an approval"),
  });
  expect(notices.join()).toContain("edited (it has changed since)");
  expect(["edited", "between", "out/b", "final"].map(read)).toEqual(["mine", "mine", "mine", "0"]);
  expect(["out/a", "receipt"].filter((path) => existsSync(join(workspace, path)))).toEqual([]);
  expect(read("taken")).toBe("x");
});

test("a link that a cell planted leads no read and no write outside, and git is not touched", async () => {
  const { session, folder, workspace, stateDir } = await project({ "docs/a": "inside", "logs/b": "inside" });
  const outside = join(folder, "outside");
  put(outside, { a: "canary", b: "canary" });
  execFileSync("git", ["init", "--quiet"], { cwd: workspace });
  const git = treeOf(join(workspace, ".git"));
  await ok(session, 'import os, shutil\nos.remove("docs/a")');
  await ok(session, `shutil.rmtree("logs"); os.symlink(${JSON.stringify(outside)}, "logs")`);
  rmSync(join(workspace, "docs"), { recursive: true });
  symlinkSync(outside, join(workspace, "docs"));

  const { left } = await session.undo({ cells: 2 });
  expect(left).toEqual([{ path: "docs/a", reason: "its folder is no longer there" }]);
  expect(treeOf(workspace)["logs/b"]).toBe("file 644 inside");
  expect(treeOf(outside)).toEqual({ a: "file 644 canary", b: "file 644 canary" });
  expect(Object.values(treeOf(join(stateDir, "undo"))).join()).not.toContain("canary");
  expect(treeOf(join(workspace, ".git"))).toEqual(git);
});

test("a named session can be undone after a restart, and its next cell hears of it after another", async () => {
  const { session, runtime, workspace, stateDir, read } = await project({ "a.txt": "a" }, { name: "work" });
  await ok(session, "import os\nn = 1");
  await session.checkpoint();
  await ok(session, 'n = 2; os.remove("a.txt")');
  await runtime.close();

  const again = await openRuntime({ workspace, stateDir });
  const second = await again.open({ name: "work" });
  expect(await second.undo()).toMatchObject({ state: "restored", cellIds: [2] });
  await second.close();
  const cell = await ok(await again.open({ name: "work" }), "n");
  expect([cell.repr, read("a.txt")]).toEqual(["1", "a"]);
  expect(cell.notices.join("\n")).toMatch(/Undid cell 2/);
  expect(cell.notices.join("\n")).not.toMatch(/do not include/);
});

test("a resumed cell does not repeat its writes, and a tool's stay", async () => {
  const { runtime, workspace, stateDir, read } = await project({ "rows.csv": "head\n" });
  await runtime.close();
  const host = otherHost({ workspace, stateDir });
  const code = `import os
os.mkdir("out")
with open("rows.csv", "a") as rows: rows.write("row\\n")
tools.log()
with open("rows.csv", "a") as rows: rows.write("more\\n")
tools.pay()`;
  void host.run(code);
  const record = () => Object.values(treeOf(join(stateDir, "runs"))).join();
  await vi.waitFor(() => expect(record()).toContain("gate.opened"), 20_000);
  await host.kill();
  put(workspace, { "by-hand": "mine" });

  const tools = { pay: { effects: ["payment"], execute: () => "paid" }, log: { execute: () => expect.unreachable() } };
  const session = await (await openRuntime({ workspace, stateDir, tools, approve: () => true })).open({ name: "work" });
  const cell = await session.resume();
  expect(cell.status).toBe("ok");
  expect(["rows.csv", "tool.log"].map(read)).toEqual(["head\nrow\nmore\n", "logged\n"]);

  const { notices } = await session.undo();
  expect(treeOf(workspace)).toEqual({ "rows.csv": "file 644 head\n", "by-hand": "file 644 mine" });
  expect(notices.join()).toContain("1 × log, 1 × pay");
});

test("a suspended cell that went to disk appends once", async () => {
  const tools = { pay: { effects: ["payment"], execute: () => "paid" } };
  const { runtime, session, read } = await project(
    { log: "start\n" },
    { tools, approve: "suspend", name: "work", limits: { maxLiveSessions: 1 } },
  );
  const { gates = [] } = await session.run('print("row", file=open("log", "a"), flush=True); tools.pay()');
  await runtime.open({ name: "other" });
  const cell = await session.resume({ answers: Object.fromEntries(gates.map(({ id }) => [id, true])) });
  expect([cell.status, read("log")]).toEqual(["ok", "start\nrow\n"]);
  expect(cell.notices.join()).toContain("were taken back first");
});

test("a file that the session has open is still written to after an undo", async () => {
  const { session, read } = await project();
  await ok(session, 'log = open("log", "a", buffering=1); log.write("start\\n")');
  await ok(session, 'log.write("wrong\\n")');
  await session.undo();
  await ok(session, 'log.write("right\\n")');
  expect(read("log")).toBe("start\nright\n");
});

test("an undo that is killed among the files is reverted, and one that had reached the variables is finished", async () => {
  const where = scratch();
  put(where.workspace, Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`data/${n}`, `${n}`])));
  const whole = treeOf(where.workspace);
  const host = otherHost(where);
  await ok(host, "import shutil\nn = 1");
  await host.checkpoint();
  await ok(host, 'shutil.rmtree("data"); n = 2');
  await host.checkpoint();
  const watcher = watch(where.workspace);
  void host.undo();
  await once(watcher, "change").then(host.kill);
  watcher.close();
  expect(existsSync(join(where.workspace, "data"))).toBe(true);

  const runtime = await openRuntime({ workspace: where.workspace, stateDir: where.stateDir });
  const session = await runtime.open({ name: "work" });
  // On a busy machine the kill can come too late.
  if ((await session.get("n")) === 2) {
    expect(treeOf(where.workspace)).toEqual({});
    await session.undo();
  }
  await session.close();
  const timeline = join(sessionFolder(where.stateDir, where.workspace, "work"), "history.jsonl");
  writeFileSync(timeline, readFileSync(timeline, "utf8").replace(/{"t":"outcome".*\n$/, ""));
  const again = await runtime.open({ name: "work" });
  expect([await again.get("n"), treeOf(where.workspace)]).toEqual([1, whole]);
  expect((await ok(again, "n")).notices.join()).toContain("Undid cell 2");
});

test("a burst of cells can be undone beyond the last ten, at once and after a rest", async () => {
  const { session } = await project({});
  for (let n = 1; n <= 18; n++) await ok(session, `n = ${n}`);
  await expect
    .poll(async () => (await session.undo({ cells: 16, dryRun: true })).state, { timeout: 30_000 })
    .toBe("restored");
  await session.undo({ cells: 16 });
  expect(await session.get("n")).toBe(2);
});

test("a file that goes back only as far as a person's edit is not counted as back", async () => {
  const { session, workspace, read } = await project();
  await ok(session, "write('a.txt', 'cell')");
  put(workspace, { "a.txt": "person" });
  await ok(session, "write('a.txt', 'cell again')");
  const { notices } = await session.undo({ cells: 2 });
  expect([read("a.txt"), ...notices]).toEqual([
    "person",
    expect.stringContaining("the variables went back, with these exceptions"),
    expect.stringMatching(/only part of the way.*a\.txt/),
    expect.stringContaining("--before 1`"),
    "Or redo, and then undo with force.",
    expect.stringMatching(/overwritten or removed: a\.txt/),
  ]);
});

test("a named session's undo stands when its interpreter dies just as it takes over", async () => {
  const { session, workspace } = await project({ a: "1" }, { name: "work", checkpoints: { debounceMs: 600_000 } });
  const die = "lambda: os.path.exists('a') and os.path.exists('die') and (os.remove('die'), os.kill(os.getpid(), 9))";
  await ok(
    session,
    `import os; n = 1; os.register_at_fork(before=lambda: os.getppid() == parent and (${die})()); parent = os.getppid()`,
  );
  await ok(session, "n = 2; os.remove('a')");
  await session.checkpoint();
  put(workspace, { die: "" });
  await session.undo();
  expect([(await session.run("n")).repr, readdirSync(workspace)]).toEqual(["1", ["a"]]);
});
