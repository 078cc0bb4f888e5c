import * as fs from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { changesBetween, listed } from "../../src/history/entry.ts";
import { openHistory } from "../../src/history/index.ts";
import { coverageNotices } from "../../src/history/notices.ts";
import { rewrite } from "../../src/history/rewrite.ts";
import { historyFolder } from "../../src/history/store/layout.ts";
import { ChangeLog } from "../../src/history/watch/change-log.ts";
import { scratch } from "../support/machine.ts";
import { ok, project, put, treeOf } from "./support.ts";

type Where = { workspace: string; stateDir: string };

function objectsOf({ workspace, stateDir }: Where): number[] {
  const folder = join(historyFolder(stateDir, workspace), "objects");
  return fs.readdirSync(folder).map((name) => fs.statSync(join(folder, name)).size);
}

/** The index alone, with this process in the part of a cell. */
function indexOf(where: Where, options: Partial<Parameters<typeof openHistory>[0]> = {}) {
  const history = openHistory({ ...where, ...options });
  onTestFinished(() => history.close());
  const index = history.join();
  async function changesBy(work: () => void) {
    await index.prepare();
    const log = new ChangeLog();
    index.begin(log);
    work();
    await index.end(log, { durationMs: 0 });
    return log.changes;
  }
  return { history, index, changesBy };
}

test("a file past maxFileMb has no copy and is renamed back, and ignored paths are not followed", async () => {
  const history = { maxFileMb: 0.01, ignore: ["*.log", "/build/"] };
  const here = await project({ big: "x".repeat(20_000), ".gitignore": "secret", secret: "s", twin: "s" }, { history });
  const cell = await ok(
    here.session,
    `import os
os.rename("big", "renamed"); os.remove("secret"); os.mkdir("build")
for path in "a.log", "build/out": open(path, "w").close()`,
  );
  expect(cell.files.map(({ path }) => path)).toEqual(["big", "build/", "renamed", "secret"]);
  expect(cell.notices).toEqual([
    expect.stringMatching(/not if they are written to: big \(it is larger than history.maxFileMb/),
  ]);
  expect((await here.session.undo()).left.map(({ path }) => path)).toEqual(["build"]);
  expect([here.read("secret"), here.read("big").length]).toEqual(["s", 20_000]);
  expect(objectsOf(here).sort()).toEqual([1, 6]);
});

test("history stays within maxMb by dropping the oldest contents", async () => {
  const here = await project({ "too-much": "x".repeat(900_000) }, { history: { maxMb: 1 } });
  const write = (n: number) => ok(here.session, `open("data", "w").write("${n}" * 300_000)`);
  expect((await write(0)).notices).toEqual([expect.stringMatching(/not if they are written to: too-much .*maxMb/)]);
  for (const n of [1, 2, 3, 4]) await write(n);
  expect(objectsOf(here)).toEqual([300_000, 300_000, 300_000]);
  expect((await here.session.undo({ cells: 2 })).left).toEqual([]);
  expect((await here.session.undo()).left).toEqual([{ path: "data", reason: expect.stringContaining("maxMb") }]);
  expect(here.read("data")[0]).toBe("2");
});

test("a damaged copy is never written to the workspace", async () => {
  const here = await project({ a: "before" });
  await ok(here.session, 'open("a", "w").write("after")');
  const objects = join(historyFolder(here.stateDir, here.workspace), "objects");
  for (const name of fs.readdirSync(objects)) fs.writeFileSync(join(objects, name), "\0", { flag: "r+" });
  expect((await here.session.undo()).left).toEqual([{ path: "a", reason: expect.stringContaining("damaged") }]);
  expect(treeOf(here.workspace)).toEqual({ a: "file 644 after" });
});

test("a state folder inside the workspace is no part of its history or its files", async () => {
  const { workspace } = scratch();
  const { session } = await project({}, { workspace, stateDir: join(workspace, "state"), sandbox: false, name: "a" });
  expect((await ok(session, 'open("a", "w").close()')).files).toEqual([{ path: "a", change: "created" }]);
  await expect(session.files.list("state")).rejects.toThrow(/state folder/);
});

test("changes are found when the kernel's queue of events has overflowed", async () => {
  const where = scratch();
  put(where.workspace, { a: "", b: "", ...Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`in/${n}`, "0"])) });
  const queue = Number(fs.readFileSync("/proc/sys/fs/inotify/max_queued_events", "utf8"));
  const changes = await indexOf(where).changesBy(() => {
    for (let n = 0; n < queue + 100; n++) fs.chmodSync(join(where.workspace, n % 2 ? "a" : "b"), 0o644);
    put(where.workspace, { "in/new": "unheard" });
  });
  expect(listed(changes)).toEqual([{ path: "in/new", change: "created" }]);
});

test("folders that cannot be watched are scanned, and the session is told", async () => {
  const where = scratch();
  put(where.workspace, { "a/b/c": "1", "d/e": "1", "d/f": "1" });
  const before = treeOf(where.workspace);
  const { index, changesBy } = indexOf(where, { maxWatches: 1 });
  const changes = await changesBy(() => put(where.workspace, { "a/b/c": "2", "d/new/g": "3" }));
  expect(listed(changes).map(({ path }) => path)).toEqual(["a/b/c", "d/new/g"]);
  expect(coverageNotices(index, new Set())).toEqual([expect.stringContaining("too few watches")]);
  await rewrite(index, [changes], {});
  expect(treeOf(where.workspace)).toEqual(before);
});

test("a write through one name of a file is found under its others", async () => {
  const where = scratch();
  put(where.workspace, Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`in/${n}`, "0"])));
  fs.linkSync(join(where.workspace, "in/40"), join(where.workspace, "twin"));
  const changes = await indexOf(where).changesBy(() => put(where.workspace, { twin: "1" }));
  expect(listed(changes).map(({ path }) => path)).toEqual(["in/40", "twin"]);
});

test("the first cell waits for the first copy, so that all it deletes comes back", async () => {
  const files = Object.fromEntries(Array.from({ length: 6000 }, (_, n) => [`in/${n % 60}/${n}`, `${n}`]));
  const { session, workspace } = await project(files);
  expect((await ok(session, "import shutil; shutil.rmtree('in')")).notices).toEqual([]);
  expect([(await session.undo()).left, Object.keys(treeOf(workspace)).length]).toEqual([[], 6061]);
});

test("a cell that waits for copies hears how far they are, and can be interrupted", async () => {
  const where = scratch();
  put(where.workspace, Object.fromEntries(Array.from({ length: 2000 }, (_, n) => [`${n % 200}/${n}`, `${n}`])));
  const [heard, stop] = [[] as string[], new AbortController()];
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const { index } = indexOf(where);
  const waiting = index.prepare({ signal: stop.signal, onProgress: (line) => heard.push(line) });
  await index.tree.whenListed;
  vi.advanceTimersByTime(2000);
  stop.abort();
  await waiting;
  expect(heard).toEqual([expect.stringMatching(/making its copies.*[\d,]+ files to go/)]);
});

test("a cell that cannot wait for the first copy is told what is not covered", async () => {
  const where = scratch();
  put(where.workspace, Object.fromEntries(Array.from({ length: 1000 }, (_, n) => [`${n % 200}/${n}`, `${n}`])));
  const { index } = indexOf(where);
  expect(coverageNotices(index, new Set())).toEqual([expect.stringContaining("still being listed")]);
  await index.tree.whenListed;
  expect(coverageNotices(index, new Set())).toEqual([expect.stringMatching(/does not yet cover [\d,]+ files/)]);
  await index.snapshot();
  expect(coverageNotices(index, new Set())).toEqual([]);
});

test("without copies changes are still listed, and a workspace can be made to match a snapshot", async () => {
  const where = scratch();
  put(where.workspace, { "a/b": "1", c: "2" });
  const bare = await indexOf(where, { keepCopies: false }).changesBy(() => put(where.workspace, { c: "3" }));
  expect(listed(bare)).toEqual([{ path: "c", change: "modified" }]);
  expect(() => objectsOf(where)).toThrow(/ENOENT/);

  const { index } = indexOf(where);
  const [snapshot, tree] = [await index.snapshot(), treeOf(where.workspace)];
  fs.rmSync(join(where.workspace, "a"), { recursive: true });
  put(where.workspace, { a: "now a file", "d/e": "4" });
  expect((await rewrite(index, [changesBetween(snapshot, await index.snapshot())], {})).left).toEqual([]);
  expect(treeOf(where.workspace)).toEqual(tree);
});
