import { execFileSync } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { Session, Undo } from "../../src/index.ts";
import { cli } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { ok, otherHost, paths, project, put, sh, treeOf } from "./support.ts";

const write = (path: string, text: string) => `print('${text}', end='', file=open('${path}', 'w'))`;
const SWAP = "mv d t; mv e d; mv t e";
const outline = async (session: Session) =>
  (await session.history()).map(({ kind, undone, files }) =>
    [kind, ...(undone ? ["undone"] : []), ...paths(files)].join(" "),
  );

test("a model tries A, tries B and keeps A, exactly and without running it again", async () => {
  const { session, workspace, read } = await project({ "model.txt": "none" });
  const base = await ok(session, "import itertools; batches = (n for n in itertools.count())");
  const a = await ok(session, `best = next(batches); ${write("model.txt", "A")}; ${write("a.log", "A")}`);
  const afterA = treeOf(workspace);
  await session.undo();
  const b = await ok(session, `best = [next(batches), next(batches)]; ${write("b.log", "B")}`);
  expect(await session.undo({ to: a.id })).toMatchObject({
    state: "rolledBack",
    cellIds: [b.id],
    otherIds: [a.id],
    left: [],
  });
  expect([treeOf(workspace), await session.get("best")]).toEqual([afterA, 0]);
  expect(await outline(session)).toEqual([
    "cell",
    "cell a.log model.txt",
    "undo a.log model.txt",
    "cell undone b.log",
    "undo a.log b.log model.txt",
  ]);
  await session.redo();
  expect([await session.get("best"), read("model.txt"), read("b.log")]).toEqual([[0, 1], "none", "B"]);
  await session.undo({ to: base.id });
  expect([(await ok(session, "next(batches)")).repr, Object.keys(treeOf(workspace))]).toEqual(["0", ["model.txt"]]);
});

test.each([
  ["python", (n: number) => `n = ${n}; ${write(`f${n % 3}`, String(n))}`],
  ["javascript", (n: number) => `var n = ${n}; require("fs").writeFileSync("f${n % 3}", "${n}")`],
] as const)("a mark outlasts history's cells, its room and a reopen: %s", async (language, codeOf) => {
  const { runtime, session, workspace } = await project({}, { language, name: "s", history: { cells: 3 } });
  const first = await ok(session, codeOf(0));
  await ok(session, codeOf(1));
  await session.mark("baseline");
  const marked = treeOf(workspace);
  for (let n = 2; n < 30; n++) await ok(session, codeOf(n));
  await session.close();
  const again = await runtime.open({ name: "s" });
  await expect(again.undo({ to: first.id })).rejects.toThrow("older than history");
  await expect(again.undo({ to: "other" })).rejects.toThrow('It has "baseline"');
  expect((await again.history()).flatMap(({ marks }) => marks)).toEqual(["baseline"]);
  expect((await again.undo({ to: "baseline" })).left).toEqual([]);
  expect([await again.get("n"), treeOf(workspace)]).toEqual([1, marked]);
});

test("an undo takes back only the files, only the variables or only some paths, and a redo returns each", async () => {
  const { session, read } = await project({ "src/a": "old", b: "old" });
  await ok(session, "x = 1");
  await ok(session, `x = 2; ${write("src/a", "new")}; ${write("b", "new")}`);
  const now = async () => [await session.get("x"), read("src/a"), read("b")];
  for (const [options, expected] of [
    [{ only: "files" }, [2, "old", "old"]],
    [{ only: "variables" }, [1, "new", "new"]],
    [{ paths: ["src/"] }, [2, "old", "new"]],
  ] as const) {
    await session.undo(options);
    expect(await now()).toEqual(expected);
    await session.redo();
    expect(await now()).toEqual([2, "new", "new"]);
  }
  await expect(session.undo({ paths: ["../x"] })).rejects.toThrow("not a path in the workspace");
  await expect(session.undo({ paths: ["b"], only: "variables" })).rejects.toThrow("cannot go with");
  await session.undo({ paths: ["b"] });
  expect([(await session.undo()).left, await now()]).toEqual([[], [1, "old", "old"]]);
});

test("the files go back when no state of the variables is held", async () => {
  const { runtime, session, read } = await project({ a: "old" }, { name: "s", history: { maxMb: 1 } });
  await ok(session, "import os; x = os.urandom(3 << 20)");
  await ok(session, `x = os.urandom(3 << 20); ${write("a", "new")}`);
  await session.close();
  const again = await runtime.open({ name: "s" });
  expect((await again.history()).at(-1)?.variables).toEqual({ after: "kept" });
  await expect(again.undo()).rejects.toThrow('only: "files"');
  expect([(await again.undo({ only: "files" })).state, read("a")]).toEqual(["kept", "old"]);
});

test("changes between cells are entries that an undo leaves and a restore takes back", async () => {
  const { session, workspace, read } = await project({ notes: "one\n", gone: "mine" });
  await ok(session, write("made", "x"));
  put(workspace, { notes: "two\n" });
  rmSync(join(workspace, "gone"));
  await ok(session, "1");
  put(workspace, { notes: "three\n" });
  expect(await outline(session)).toEqual(["cell made", "outside gone notes", "cell", "outside notes"]);
  const { id } = (await session.history())[1];
  expect(await session.diff(id)).toBe("deleted gone\n-mine\nmodified notes\n@@ -1,1 +1,1 @@\n-one\n+two");
  await session.undo({ cells: 2 });
  expect([Object.keys(treeOf(workspace)), read("notes")]).toEqual([["notes"], "three\n"]);
  await session.restore("gone");
  await session.restore("notes", { before: id });
  expect([read("gone"), read("notes")]).toEqual(["mine", "one\n"]);
  await session.restore("notes");
  expect(read("notes")).toBe("three\n");
});

test("what is deleted while no process is there can be restored, and another process's cell is one version", async () => {
  const { runtime, session, workspace, stateDir, read } = await project({ gone: "mine", a: "0" }, { name: "s" });
  await ok(session, "1");
  await runtime.close();
  rmSync(join(workspace, "gone"));
  const other = otherHost({ workspace, stateDir }, "s");
  await other.run(write("a", "1"));
  await other.checkpoint();
  await other.kill();
  const again = await (await openRuntime({ workspace, stateDir })).open({ name: "s" });
  expect((await again.versions("a")).map(({ kind }) => kind)).toEqual(["cell"]);
  await again.restore("gone");
  expect(read("gone")).toBe("mine");
});

test("history and a diff do not wait for a running cell, and a diff is bounded", async () => {
  const { session, workspace } = await project();
  const { id } = await ok(session, "for n in range(80): open(f'f{n}', 'w').write('a line\\n' * 5000)");
  const running = session.run("import os, time\nopen('began', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)");
  await expect.poll(() => existsSync(join(workspace, "began")), { timeout: 30_000 }).toBe(true);
  expect((await session.history()).map(({ kind }) => kind)).toEqual(["cell", "cell"]);
  const diff = await session.diff(id);
  expect([diff.length < 15_000, diff.split("\n").at(-1)]).toEqual([true, "[30 more files]"]);
  put(workspace, { go: "" });
  await running;
});

test("a run that went about its tree replays", async () => {
  const { runtime, session } = await project();
  await session.set("x", 1);
  const [{ id: set }] = await session.history();
  const a = await ok(session, `x += 10; ${write("a", "A")}`);
  await session.undo({ to: set });
  await ok(session, "x += 100; x");
  await session.mark("b");
  await session.undo({ to: a.id });
  await ok(session, "x, open('a').read()");
  await session.undo({ to: "b", only: "variables" });
  expect((await ok(session, "x, open('a').read()")).repr).toBe("(101, 'A')");
  await session.undo({ to: 0 });
  await ok(session, "SHOW_VARS()");
  expect(await runtime.replay(session.runId)).toMatchObject({ matched: true, cells: 5 });
});

test("an undo or a redo of a plan that the session has outrun is refused", async () => {
  const { session, read } = await project({ "a.txt": "0" });
  await ok(session, write("a.txt", "1"));
  const stale = await session.undo({ dryRun: true });
  await ok(session, write("a.txt", "2"));
  await expect(session.undo({ planId: stale.id })).rejects.toMatchObject({ code: "cannot_undo" });
  expect(read("a.txt")).toBe("2");
  await session.undo({ planId: (await session.undo({ dryRun: true })).id });
  await expect(session.redo({ planId: stale.id })).rejects.toMatchObject({ code: "cannot_undo" });
  expect(read("a.txt")).toBe("1");
});

test("a path that history lists masked can be restored and undone by that name", async () => {
  const { session, read } = await project({ "to ann@example.com": "0" }, { pii: true });
  await ok(session, "import os; [name] = os.listdir(); os.remove(name)");
  const [masked] = (await session.history()).flatMap(({ files }) => files.map(({ path }) => path));
  expect(masked).not.toContain("ann@");
  await session.undo({ paths: [masked] });
  expect(read("to ann@example.com")).toBe("0");
  await ok(session, "os.remove(name)");
  await session.restore(masked);
  expect(read("to ann@example.com")).toBe("0");
});

test("a mark or a cell gives its own files and variables after an undo has taken back only a part", async () => {
  const { session, read } = await project({ f: "0" });
  const state = async () => [await session.get("v"), read("f")];
  const first = await ok(session, `v = 1; ${write("f", "1")}`);
  const second = await ok(session, `v = 2; ${write("f", "2")}`);
  await session.mark("good");
  await session.undo({ paths: ["f"] });
  await session.mark("mixed");
  await session.undo({ to: "good" });
  expect(await state()).toEqual([2, "2"]);
  await session.undo({ to: "mixed" });
  await ok(session, "v = 3");
  await session.undo({ to: second.id });
  expect(await state()).toEqual([2, "2"]);

  await session.undo({ only: "files" });
  const after = await ok(session, "v = 4");
  await session.undo();
  expect(await state()).toEqual([2, "1"]);
  await ok(session, "v = 5");
  await session.undo({ to: (await session.history()).find(({ id }) => id === after.id).parent });
  expect(await state()).toEqual([2, "1"]);
  await session.undo({ to: first.id });
  expect(await state()).toEqual([1, "1"]);
});

test("a restore's dry run gives its plan, and changes and tells nothing", async () => {
  const { session, read } = await project({ f: "0" });
  await ok(session, write("f", "1"));
  const plan = await session.restore("f", { dryRun: true });
  expect([plan.files, plan.notices]).toEqual([
    [{ path: "f", change: "modified" }],
    ["f would be back as it was before cell 1."],
  ]);
  expect([read("f"), await session.takeNotices(), (await session.history()).length]).toEqual(["1", [], 1]);
});

test("a repository that is removed after a restore in it comes back with its objects", async () => {
  const { session, workspace, stateDir } = await project({});
  const sh = (script: string) => execFileSync("sh", ["-ec", script], { cwd: workspace, encoding: "utf8" });
  sh("git init -q; for n in 1 2; do echo $n > f; git add f; git -c user.name=n -c user.email=e commit -qm $n; done");
  const log = sh("git log --format=%H");
  await ok(session, "pass");
  sh("git reset -q --hard HEAD~");
  await session.restore(".");
  sh("rm -rf .git");
  await session.close();
  sh(`${cli} restore .git --state-dir ${stateDir}`);
  expect(sh("git fsck 2>&1; git log --format=%H")).toBe(log);
});

test("two ways that begin with the same edit lead to each other across a rename", async () => {
  const { session, workspace } = await project({ a: "0", "d/b": "b" });
  await session.mark("start");
  for (const command of ["echo x > a", "mv d t", "echo y >> a"]) await sh(session, command);
  await session.mark("first");
  const first = treeOf(workspace);
  await session.undo({ to: "start" });
  await sh(session, "echo x > a");
  expect([(await session.undo({ to: "first" })).left, treeOf(workspace)]).toEqual([[], first]);
});

test.each([
  [["mv d t; mkdir d; mv t/b d"]],
  [[`${SWAP}; mv d/c e; mv e/b d`]],
  [[SWAP, "rm d/c e/b; printf b > d/b; printf c > e/c"]],
  [[`${SWAP}; chmod 755 e/b`, "rm -r d e", `mkdir d e; printf b > d/b; ${SWAP}`]],
])("folders that are renamed around files which end up alike go both ways: %j", async (commands) => {
  const { session, workspace } = await project({ "d/b": "b", "e/c": "c" });
  const reaches = async (move: Promise<Undo>, tree: object) =>
    expect([(await move).left, treeOf(workspace)]).toEqual([[], tree]);
  await session.mark("start");
  const start = treeOf(workspace);
  for (const command of commands) await sh(session, command);
  await session.mark("end");
  const end = treeOf(workspace);
  await reaches(session.undo({ to: "start" }), start);
  await reaches(session.redo(), end);
  await reaches(session.undo({ to: "start" }), start);
  await ok(session, "pass");
  await reaches(session.undo({ to: "end" }), end);
  await reaches(session.redo(), start);
});

test("a cell that comes back without its variables says so", async () => {
  const { session } = await project();
  await ok(session, "total = 0");
  const { id } = await session.run(`import os; total += 5; ${write("f", "5")}; os._exit(1)`);
  await session.undo();
  const { notices } = await session.undo({ to: id });
  expect([await session.get("total"), notices.join()]).toEqual([0, expect.stringMatching(/exceptions.*lack the work/)]);
});
