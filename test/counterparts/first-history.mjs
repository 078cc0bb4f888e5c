// Makes histories with the release that first kept them, and undoes, redoes and resumes them with this tree.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { withRelease } from "./support/release.mjs";

const { root, old, workspace, config, run, check } = withRelease("c361eca");
const sh = (command) => execFileSync("sh", ["-c", command], { cwd: workspace, encoding: "utf8" }).trim();
const cell = (code) => run(old, "exec", "--session", "work", "-c", code);
const DATABASE = "import sqlite3; db = sqlite3.connect('w.db', isolation_level=None)";
const rows = () => sh(`python3 -c "${DATABASE}; print(db.execute('select * from t').fetchall())"`);

sh("mkdir data; echo one > data/a; echo notes > notes; git init -q .");
cell(`${DATABASE}; db.executescript('pragma journal_mode=wal; create table t (n)'); db.close(); del db; n = 1`);
cell(`${DATABASE}; db.execute('insert into t values (1)'); db.close(); del db; n = 2`);
cell("import os; os.rename('data', 'moved'); write('notes', 'cell\\n'); n = 3");
cell("os.remove('notes'); n = 4");
run(old, "undo", "work");

run(root, "redo", "work");
assert.equal(sh("ls"), "moved\nw.db");
assert.deepEqual(JSON.parse(run(root, "undo", "work", "--cells", "3", "--json")).left, []);
assert.deepEqual([sh("ls; cat data/a notes"), rows()], ["data\nnotes\nw.db\none\nnotes", "[]"]);
assert.equal(run(root, "exec", "--session", "work", "-c", "n"), "1");
check("its undo is redone, and its cells are undone");

const open = async (tree) => {
  const { createRuntime, loadConfig } = await import(join(tree, "dist/index.js"));
  const tools = { fetch: { execute: () => sh("echo tool > got") } };
  const runtime = await createRuntime({ ...(await loadConfig({ config })), tools, approve: "suspend" });
  return { runtime, session: await runtime.open({ name: "pay" }) };
};
const before = await open(old);
const { gates } = await before.session.run(
  "tools.fetch()\nfor p in 'notes', 'got': print('row', file=open(p, 'a'))\ntools.pay(n=1)",
);
await before.runtime.close();
const { runtime, session } = await open(root);
assert.equal((await session.resume({ answers: { [gates[0].id]: true } })).status, "ok");
await runtime.close();
assert.equal(sh("cat notes got"), "notes\nrow\ntool\nrow");
check("its suspended cell is resumed, and appends once");
