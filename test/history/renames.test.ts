import { randomBytes } from "node:crypto";
import { appendFileSync, statSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { merge } from "../../src/history/plan/merge.ts";
import { byHand, ok, paths, project, put, sh, treeOf } from "./support.ts";

const APP = {
  "app/main.py": "a\nb\n",
  "app/lib/x.py": "x\n",
  "app/node_modules/p/i.js": "p",
  "app/run.log": "l",
  "new/main.py": "a\nb\n",
  other: "o",
};
const IGNORING = { history: { ignore: ["*.log"] } };

test.each([
  "mv app web",
  "cp -a app web; rm -r app; mkdir app; mv web/run.log app",
  "mkdir -p packages/ui; mv app packages/ui/web",
  "mv app web; echo changed > web/main.py; rm web/lib/x.py; echo > web/added",
  "mv app web; mv web/lib web/core; mv web/core/x.py y.py",
  "mv app app.old; mkdir app; echo fresh > app/main.py",
  "mv app old; mv new app",
  "mv app/lib lib; mv app/node_modules modules.bak; mv other app/lib",
  "mv new .cache",
  "mv app/main.py t; mv other app/main.py; mv t other",
  "mv app/lib t; mv new app/lib; mv t new",
  "mkdir t; mv new t/new; mv t new",
  "mv app t; mkdir app; mv t app/app",
  "mv app/lib t; rm -r new; mv app new; mv t app",
  "mv app t; mv new app; mv t new",
  "rm other; mkdir other; mv new/main.py other/",
])("`%s` is undone and redone, with what history leaves out", async (command) => {
  const { session, workspace } = await project(APP, IGNORING);
  byHand(join(workspace, "app"), "git init -q");
  const before = treeOf(workspace);
  expect((await sh(session, command)).notices).toEqual([]);
  const after = treeOf(workspace);
  for (let round = 0; round < 2; round++) {
    expect([(await session.undo()).left, treeOf(workspace)]).toEqual([[], before]);
    expect([(await session.redo()).left, treeOf(workspace)]).toEqual([[], after]);
  }
});

test("a renamed folder takes later work back with it, and stays whole if its old name is taken", async () => {
  const { session, workspace, read } = await project(APP);
  const inode = statSync(join(workspace, "app")).ino;
  await sh(session, "mv app web");
  put(workspace, { "web/mine": "new", "web/main.py": "edited", "app/in-the-way": "" });
  const stuck = treeOf(workspace);
  expect([(await session.undo()).files, treeOf(workspace)]).toEqual([[], stuck]);
  await session.redo();
  byHand(workspace, "rm -r app");
  expect((await session.undo()).left).toEqual([]);
  expect([read("app/mine"), read("app/main.py"), statSync(join(workspace, "app")).ino]).toEqual([
    "new",
    "edited",
    inode,
  ]);
});

test("a new folder is not taken for a deleted one whose number it got", async () => {
  const { session, workspace, read } = await project({ "a/x": "1" });
  await sh(session, "rm -r a; mkdir b; echo 2 > b/y");
  put(workspace, { "b/mine": "3" });
  expect([paths((await session.undo()).left), read("a/x"), read("b/mine")]).toEqual([["b"], "1", "3"]);
});

test("a long chain of renamed files goes back without a copy of any", async () => {
  const files = Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`log.${n}`, randomBytes(200)]));
  const { session, workspace } = await project(files, { history: { maxFileMb: 0.0001 } });
  const before = treeOf(workspace);
  await ok(session, "import os\nfor n in reversed(range(300)): os.rename(f'log.{n}', f'log.{n + 1}')");
  expect([(await session.undo()).left, treeOf(workspace)]).toEqual([[], before]);
});

test("two files that have no copy are swapped back", async () => {
  const { session, read } = await project(
    { a: "a".repeat(500), b: "b".repeat(500) },
    { history: { maxFileMb: 0.0001 } },
  );
  await sh(session, "mv a t; mv b a; mv t b");
  expect([(await session.undo()).left, read("a")[0], read("b")[0]]).toEqual([[], "a", "b"]);
});

test.each(["\n", "\r\n"])("a rename across many files is undone around a person's later edits: %j", async (end) => {
  const source = (name: string) => ["import x", "", `def ${name}():`, "    pass", `${name}()`].join(end);
  const { session, workspace, read } = await project(
    Object.fromEntries([0, 1, 2, 3].map((n) => [`m${n}.py`, source("old")])),
  );
  await sh(session, "sed -i s/old/new/ *.py; mv m3.py n3.py");
  for (const name of ["m0.py", "n3.py"]) appendFileSync(join(workspace, name), `${end}# mine`);
  put(workspace, { "m1.py": source("new").replace("def new()", "def new(a)") });

  const { left, notices } = await session.undo();
  expect([read("m0.py"), read("m2.py"), read("m3.py")]).toEqual([
    `${source("old")}${end}# mine`,
    source("old"),
    source("old").concat(end, "# mine"),
  ]);
  expect(left).toEqual([{ path: "m1.py", reason: "it has changed since" }]);
  expect(notices.join()).toContain("keep the edits that were made since: m0.py");
  await session.redo();
  expect(read("m0.py")).toBe(`${source("new")}${end}# mine`);
});

test("a merge agrees with git's wherever git finds no conflict", async () => {
  const { workspace } = await project();
  const edit = fc.array(fc.tuple(fc.nat(12), fc.nat(2), fc.nat(2)), { maxLength: 3 });
  const base = Array.from({ length: 12 }, (_, n) => `line ${n}\n`);
  const edited = (edits: number[][], who: string) => {
    const lines = [...base];
    for (const [n, [at = 0, removed, added = 0]] of edits.entries()) {
      lines.splice(at, removed, ...Array.from({ length: added }, (_, k) => `${who} ${n} ${k}\n`));
    }
    return Buffer.from(lines.join(""));
  };
  let clean = 0;
  const agrees = fc.property(edit, edit, (first, second) => {
    const files = { base: edited([], ""), ours: edited(first, "ours"), theirs: edited(second, "theirs") };
    put(workspace, files);
    const gits = byHand(workspace, "git merge-file -p ours base theirs; true");
    if (gits.includes("<<<")) return;
    clean++;
    expect(merge(files.base, files.ours, files.theirs)?.toString().trim()).toBe(gits);
  });
  fc.assert(agrees, { seed: Number(process.env.CELLHOST_TEST_SEED ?? 1), numRuns: 150 });
  expect(clean).toBeGreaterThan(40);
});

test("a left-out folder that a cell removed is named in its result and by the undo", async () => {
  const { session, read } = await project(APP);
  const cell = await sh(session, "rm -r app");
  expect(cell.files).toContainEqual({ path: "app/node_modules/", change: "deleted" });
  expect(cell.notices.join()).toContain("cannot be undone: app/node_modules/");
  const { left, notices } = await session.undo();
  expect([paths(left), read("app/main.py")]).toEqual([["app/node_modules"], "a\nb\n"]);
  expect(notices.join()).not.toContain("back as they were");
});

test("the undo of a rename names the edits that it carries back", async () => {
  const { session, workspace } = await project({ "lib/a": "a", "lib/b": "b" });
  await sh(session, "mv lib src");
  put(workspace, { "src/a": "mine" });
  const { notices } = await session.undo();
  expect(notices).toContain("These files keep the edits that were made since: lib/a.");
  expect(notices.join()).not.toContain("back as they were");
});

test("what a later cell did inside a renamed folder and cannot be undone is named by the folder's old name", async () => {
  const { session } = await project({ "pkg/a": "a", "pkg/node_modules/x/i": "i" });
  await sh(session, "mv pkg pkg2");
  await sh(session, "rm -r pkg2/node_modules/x");
  expect((await session.undo({ cells: 2 })).left).toMatchObject([
    { path: expect.stringMatching(/^pkg\/node_modules/) },
  ]);
});
