// What history does not cover is covered after all, or is named.
import { setTimeout as delay } from "node:timers/promises";
import { expect, test } from "vitest";
import { REPOSITORY, workspaceWith } from "./resuming.ts";
import { byHand, ok, paths, project, sh } from "./support.ts";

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

test("an undo names a file that the cell made and someone has moved, and another session's later cells", async () => {
  const { session, workspace, runtime } = await project({ "lib/old.js": "" });
  await ok(session, "write('made.js', 'bad')");
  byHand(workspace, "mv made.js lib/made.js");
  await delay(5);
  await ok(await runtime.open(), "write('theirs.js', '')");
  const { left, notices } = await session.undo();
  expect(left).toEqual([{ path: "lib/made.js", reason: "it was made as made.js, and has been moved since" }]);
  expect(notices).toContain("Later cells of another session are not undone, and have changed: theirs.js.");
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
