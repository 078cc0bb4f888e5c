import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { exportCassette } from "../../src/runs/cassette.ts";
import { toNotebook } from "../../src/runs/notebook.ts";
import { readRun } from "../../src/runs/read.ts";
import { cli, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { ok, project, put, treeOf } from "./support.ts";

function cellhost({ workspace, stateDir }: { workspace: string; stateDir: string }, args: string[], input?: string) {
  const env = { PATH: process.env.PATH, HOME: join(workspace, "../home"), CELLHOST_STATE_DIR: stateDir };
  return spawnSync(process.execPath, [cli, ...args], { cwd: workspace, env, input, encoding: "utf8" });
}

test("cellhost undo and redo move a named session, and a one-shot exec keeps no copies", () => {
  const where = scratch();
  put(where.workspace, { "data/a.csv": "precious", other: "" });
  const exec = (code: string, ...flags: string[]) => cellhost(where, ["exec", "-c", code, ...flags]);
  expect(JSON.parse(exec("import os; os.remove('other')", "--json").stdout).files).toEqual([
    { path: "other", change: "deleted" },
  ]);
  expect(Object.values(treeOf(where.stateDir)).join()).not.toContain("precious");

  exec("import shutil; n = 1", "--session", "work");
  exec("shutil.rmtree('data'); n = 2", "--session", "work");
  expect(cellhost(where, ["undo", "work", "--dry-run"]).stdout).toMatch(
    /^Undoing cell 2 .* would .*\n {2}created {2}data\/a.csv\n$/,
  );
  expect(treeOf(where.workspace)).toEqual({});
  expect(JSON.parse(cellhost(where, ["undo", "work", "--json"]).stdout)).toMatchObject({
    state: "restored",
    cellIds: [2],
  });
  expect(cellhost(where, ["runs", "show", "last"]).stdout).toMatch(/\nUndo\n {2}Undid cell 2.*created {2}data\/a.csv/s);
  expect(treeOf(where.workspace)["data/a.csv"]).toBe("file 644 precious");
  expect(cellhost(where, ["redo", "work"]).stdout).toContain("deleted  data/a.csv");
  expect(exec("n", "--session", "work").stdout).toBe("2\n");
  expect(cellhost(where, ["undo", "wrok"])).toMatchObject({ status: 2, stderr: expect.stringContaining("wrok") });
});

test("a bare undo goes by the latest cell, and not by which session closed last", async () => {
  const where = await project({}, { name: "old" });
  await ok(where.session, "write('good', '')");
  const unnamed = await where.runtime.open();
  await ok(unnamed, "write('bad', '')");
  await unnamed.close();
  await where.runtime.close();
  expect(cellhost(where, ["undo"]).stderr).toContain("had no name, and has ended");
});

test("a one-shot exec leaves no gap in a history, and restore finds that from a folder below", () => {
  const where = scratch();
  put(where.workspace, { "docs/q.md": "first" });
  cellhost(where, ["exec", "--session", "work", "-c", "1"]);
  put(where.workspace, { "docs/q.md": "second" });
  cellhost(where, ["exec", "-c", "write('docs/q.md', 'oops')"]);
  expect(cellhost({ ...where, workspace: join(where.workspace, "docs") }, ["restore", "q.md"]).status).toBe(0);
  expect(treeOf(where.workspace)["docs/q.md"]).toBe("file 644 second");
});

test.each(["python", "js"])("the REPL has .undo and .redo in %s", (language) => {
  const input = "n = 11\nn = 22\nn = 33\n.undo 2\n.redo\n.undo\nn * 2\n.undo x\n.exit\nn * 3\n";
  const { stdout, stderr, status } = cellhost(scratch(), ["repl", "--lang", language], input);
  expect(stdout).toMatch(/Undid cell 2.*cell 3.*Redid.*Undid cell 3.*\n44\n$/s);
  expect([status, stderr]).toEqual([1, expect.stringContaining("Write .undo")]);
});

test("a replay, a cassette and a notebook follow undos", async () => {
  const { session, runtime, folder, stateDir } = await project({ a: "1" }, { name: "work" });
  await ok(session, "import os\nrows = [1, 2]");
  await session.set("raw", new Uint8Array([0, 255]));
  await ok(session, 'rows.clear(); os.remove("a")');
  await session.undo({ cells: 2 });
  await session.redo();
  await session.undo();
  await ok(session, 'result = [rows, open("a").read(), list(raw)]');
  await session.close();

  put(folder, { "run.json": exportCassette(stateDir, session.runId) });
  const report = await runtime.replay(join(folder, "run.json"));
  expect(report).toMatchObject({ matched: true, cells: 3, warnings: [] });
  expect(readRun(stateDir, report.runId).at(-1)).toMatchObject({ type: "run.finished", ending: "matched" });
  const cells = toNotebook(readRun(stateDir, session.runId)).cells as { cell_type: string; source: string }[];
  const sources = (type: string) => cells.flatMap((cell) => (cell.cell_type === type ? cell.source : [])).join("\n");
  expect(sources("code")).not.toContain("rows.clear()");
  expect(sources("markdown")).toContain("Cell 3 was undone:\n\n    rows.clear()");

  const later = await runtime.open({ name: "work" });
  await later.undo();
  await expect(runtime.replay(later.runId)).rejects.toThrow(/no finished cell/);
  await ok(later, "rows");
  await expect(runtime.replay(later.runId)).rejects.toThrow(/cells of an earlier run/);
});

test("a replay follows an undo in a runtime that keeps no history itself", async () => {
  const { session, runtime, workspace, stateDir } = await project();
  await ok(session, "write('a', '1')");
  await session.undo();
  await runtime.close();
  const plain = await openRuntime({ workspace, stateDir, history: false });
  expect(await plain.replay(session.runId)).toMatchObject({ matched: true });
});
