import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openProject, writeFiles } from "./support.ts";

const BODY = `let rate = 0
const hidden = new Map(), config = { dryRun: false, deep: { tags: [] } }, table = new Map([["a", 1]]), bytes = new Uint8Array(2)
const api = { calls: 0, call() { return ++this.calls } }, KEY = Symbol(), nextId = (() => { let id = 0; return () => ++id })()
class Order { static made = 0; [KEY] = 7; constructor() { Order.made++ } key() { return this[KEY] } }
function setRate(value) { rate = value }
function scaler(by) { return (n) => n * by * rate }
const remember = (key, value) => hidden.set(key, value).size
const look = () => [rate, hidden.get("f")?.(), config.dryRun, config.deep.tags, [...table.keys()], bytes[0], api.calls, Order.made]
const NAMES = { config, table, bytes, api, Order, setRate, scaler, remember, look, nextId }\n`;
const NAMES = "{ config, table, bytes, api, Order, setRate, scaler, remember, look, nextId }";

test.each([
  ["lib.mjs", `export ${NAMES}`, "await import"],
  ["lib.ts", `export ${NAMES}`, "await import"],
  ["lib.ts", `export ${NAMES}`, "require"],
  ["lib.cjs", `module.exports = ${NAMES}`, "require"],
  ["lib.cjs", `module.exports = ${NAMES}`, "await import"],
])("%s keeps its state across restarts, and what was taken from it stays its own (%#)", async (file, ending, load) => {
  const { run, value, reopen } = await openProject({ [file]: BODY + ending });
  await run(`const lib = ${load}("./${file}"), { config, table, bytes, Order } = lib, { tags } = config.deep
    lib.setRate(2); config.dryRun = true; table.set("b", 2); lib.api.call(); lib.nextId(); lib.remember("f", () => tags.length)
    const order = new Order(), triple = lib.scaler(3)`);
  expect(await reopen()).toBe("");
  await run(`tags.push("t"); table.set("c", 3); bytes[0] = 9; lib.setRate(5)`);
  expect(await reopen()).toBe("");
  const check = `[(${load}("./${file}")).look(), lib.nextId(), triple(1), order.key(), order instanceof lib.Order, config === lib.config]`;
  expect(await value(check)).toEqual([[5, 1, true, ["t"], ["a", "b", "c"], 9, 1, 1], 2, 15, 7, true, true]);
});

test("an enum, a default export and a JSON file are the module's own again", async () => {
  const { run, value, reopen } = await openProject({
    "kinds.ts": `export enum Kind { A, B }\nexport const isOwn = (it: unknown) => it === Kind\nexport default { seen: 0 }`,
    "a.json": '{ "on": false }',
    "b.json": '{ "on": false }',
  });
  await run(`import seen, { Kind, isOwn } from "./kinds.ts"; import a from "./a.json"
    seen.seen++; a.on = true; require("./b.json").on = true`);
  expect(await reopen()).toBe("");
  const check = `[isOwn(Kind), (await import("./kinds.ts")).default.seen, a === (await import("./a.json")).default, a.on, require("./b.json").on]`;
  expect(await value(check)).toEqual([true, 1, true, true, true]);
});

test("if a module's file has changed, variables keep their data and the state that was dropped is named", async () => {
  const { run, value, reopen, workspace } = await openProject({ "lib.mjs": `${BODY}export ${NAMES}` });
  await run(`import { config, table, setRate, look } from "./lib.mjs"; setRate(2); config.dryRun = true`);
  writeFiles(workspace, { "lib.mjs": `${BODY.replace("rate = 0", "rate = 1")}export ${NAMES}` });
  const notices = await reopen();
  expect(notices).toContain("as the edited code makes them: `rate` in lib.mjs, `config` in lib.mjs.");
  expect(notices).not.toContain("sessions recover");
  expect(await value("[config.dryRun, [...table], look().slice(0, 3)]")).toEqual([true, [["a", 1]], [1, null, false]]);
});

test("what an import makes otherwise, or what cannot be saved, is kept or named", async () => {
  const { run, value, reopen, workspace } = await openProject({
    "rows.txt": "a,b",
    "lib.mjs": `import { readFileSync } from "node:fs"
      const read = () => readFileSync("rows.txt", "utf8").split(",").map((name) => ({ name }))
      export const started = String(process.hrtime.bigint()), rows = read(), edited = read(), whole = read(), steady = [1], pending = []
      export const vault = new (class { #n = 0; add() { return ++this.#n } })()`,
    "script.mjs": `import { appendFileSync } from "node:fs"; appendFileSync("ran.txt", "x")`,
  });
  await run(`import * as lib from "./lib.mjs"; import "./script.mjs"
    const first = lib.rows[0], { whole } = lib; lib.edited[1].done = true; lib.vault.add(); lib.pending.push(Promise.resolve())`);
  writeFiles(workspace, { "rows.txt": "x,y,z" });
  const notices = await reopen();
  expect(notices).toContain("`pending in lib.mjs` (it holds a promise)");
  expect(notices).toContain("loaded again: `started` in lib.mjs, `rows` in lib.mjs.");
  expect(notices).toContain("first make them: `vault` in lib.mjs.");
  expect(notices).toContain("next imported: script.mjs.");
  expect(await value("[first.name, lib.rows[0].name, lib.edited, whole === lib.whole, whole.length]")).toEqual([
    "a",
    "x",
    [{ name: "a" }, { name: "b", done: true }],
    true,
    2,
  ]);
  expect(readFileSync(join(workspace, "ran.txt"), "utf8")).toBe("x");
});

test("a registry that other modules fill has each entry once, also in a cycle of imports", async () => {
  const { run, value, reopen } = await openProject({
    "app.mjs": `import "./plugin.mjs"; export { all } from "./registry.mjs"; export function base() { return 10 }`,
    "registry.mjs": "export const all = []",
    "plugin.mjs": `import { all } from "./registry.mjs"; import { base } from "./app.mjs"; all.push(() => base() + 1, base)`,
  });
  await run(`import { all } from "./app.mjs"; all.push(() => 12)`);
  expect(await reopen()).toBe("");
  expect(await value(`(await import("./app.mjs")).all.map((each) => each())`)).toEqual([11, 10, 12]);
});

test("a restart names packages, timers, patches and open files, and a descriptor reaches no other file", async () => {
  const { run, value, reopen, workspace } = await openProject({ "lib.mjs": `export { Decimal } from "decimal.js"` }, [
    "decimal.js",
  ]);
  await run(`import "./lib.mjs"; import fs from "node:fs"
    const fd = fs.openSync("one.txt", "w"); setInterval(() => {}, 1000); Array.prototype.total = () => 0`);
  const notices = await reopen();
  for (const part of ["inside them: decimal.js.", "1 timer.", "one.txt (`fd`).", "`Array.prototype.total`."]) {
    expect(notices).toContain(part);
  }
  for (const _ of ["at once", "after a further restart"]) {
    await run(`const others = Array.from({ length: 20 }, () => fs.openSync("two.txt", "w"))`);
    const attempt = `(() => { try { fs.writeSync(fd, "x") } catch (error) { return error.code } })()`;
    expect(await value(`[others.includes(fd), ${attempt}]`)).toEqual([false, "EBADF"]);
    await reopen();
  }
  expect(readFileSync(join(workspace, "two.txt"), "utf8")).toBe("");
});

test("a module's lines, columns and function texts are as they were written", async () => {
  const text = "export function make() {\n  let n = 0; const up = () => n++; return [up, new Error().stack];\n}";
  const { value } = await openProject({ "lib.mjs": text });
  const [source, stack] = (await value(
    `await import("./lib.mjs").then(({ make }) => [String(make), make()[1]])`,
  )) as string[];
  expect(source).toBe(text.replace("export ", ""));
  expect(stack).toContain("lib.mjs:2:48");
});

test("a failed write's traceback reaches the cell's line", async () => {
  const { session } = await openProject();
  const { error } = await session.run(`require("fs").appendFileSync("no/such", Buffer.from("a"))`);
  expect(error?.traceback).toContain("<cell 1>:1");
});

test("a restore changes no file, however its modules write, and what they opened goes on at the end", async () => {
  const { run, value, reopen, workspace } = await openProject({
    "report.cjs": `const fs = require("node:fs"), { writeFileSync } = fs
      writeFileSync("sync.txt", "head;"); fs.appendFile("callback.txt", "head;", () => {})
      fs.rmSync("out", { recursive: true, force: true }); fs.mkdirSync("out"); writeFileSync("gone.txt", "")
      writeFileSync("draft", "head;"); const draft = fs.readFileSync("draft", "utf8"); fs.renameSync("draft", "moved.txt")
      const stream = fs.createWriteStream("stream.txt"); stream.write("he"); stream.write("a"); stream.write("d;")
      const ready = fs.promises.open("handle.txt", "w").then(async (file) => { await file.write("head;"); await file.close() })
      exports.add = async (text) => {
        await ready; await new Promise((done) => stream.write(text, done))
        for (const name of ["sync", "callback", "moved", "handle", "out/rows"]) fs.appendFileSync(name + ".txt", text)
        return draft
      }`,
  });
  await run(`const { add } = require("./report.cjs"); await add("1;"); require("fs").rmSync("gone.txt")`);
  await reopen();
  expect(await value(`await add("2;")`)).toBe("head;");
  const read = (name: string) => readFileSync(join(workspace, `${name}.txt`), "utf8");
  for (const name of ["sync", "callback", "moved", "handle", "stream"]) expect(read(name), name).toBe("head;1;2;");
  expect(read("out/rows")).toBe("1;2;");
  expect(readdirSync(workspace).filter((name) => /gone|draft/.test(name))).toEqual([]);
});

test("what a module's top level does, at once or later, neither overrides nor doubles the restored state", async () => {
  const { run, value, reopen } = await openProject({
    "db.mjs": `import { readFile } from "node:fs/promises"
      process.env.DB = "prod"; export const users = [], rules = []; export let isOpen = false; export const close = () => { isOpen = false }
      export const ready = readFile("db.mjs").then(() => new Promise((done) => setTimeout(done, 20))).then(() => { users.push("ann"); isOpen = true })`,
    "tax.mjs": `import { rules } from "./db.mjs"; rules.push((n) => n * 2)`,
  });
  await run(`import { users, rules, isOpen, close, ready } from "./db.mjs"; import "./tax.mjs"
    await ready; users.push("bob"); close(); process.env.DB = "test"`);
  expect(await reopen()).not.toMatch(/tax|users|rules|isOpen/);
  await run(`await ready; await import("./tax.mjs")`);
  expect(await value("[users, rules.length, isOpen, process.env.DB]")).toEqual([["ann", "bob"], 1, false, "test"]);
});

test("a restore runs no script's program again, and names what a module that it needs has repeated or left undone", async () => {
  const start = (file: string) => `require("node:child_process").execSync("echo >> ${file}")`;
  const { run, reopen, workspace } = await openProject({
    "lib.cjs": `${start("lib.txt")}; exports.seen = []; setTimeout(() => {}, 60_000)`,
    "counts.cjs": `let sent = 0; setImmediate(() => { ${start("counts.txt")}; sent++ })`,
    "uses.cjs": `require("./lib.cjs").seen.push(1); ${start("uses.txt")}`,
  });
  await run(
    `const { seen } = require("./lib.cjs"); require("./counts.cjs"); require("./uses.cjs"); await new Promise(setImmediate)`,
  );
  const notices = await reopen();
  expect(notices).toContain("ran their programs a second time: lib.cjs.");
  expect(notices).toContain("their timers were stopped: lib.cjs.");
  expect(notices).toMatch(/next imported: (counts.cjs, uses.cjs|uses.cjs, counts.cjs)\./);
  expect(["counts.txt", "uses.txt"].map((name) => readFileSync(join(workspace, name), "utf8"))).toEqual(["\n", "\n"]);
  expect(await run("seen")).toBe("[ 1 ]");
});

test("an imported name follows its variable, and an earlier copy of a module is not taken for an edit", async () => {
  const { run, value, undo, reopen } = await openProject({
    "m.mjs": "export let n = 0; export const inc = () => ++n",
    "c.cjs": "let n = 0; exports.next = () => ++n",
  });
  await run(`import { n, inc } from "./m.mjs"; inc(); const old = require("./c.cjs"); old.next()
    delete require.cache[require.resolve("./c.cjs")]; const fresh = require("./c.cjs")`);
  await undo("inc()");
  expect(await value("[n, inc(), n]")).toEqual([1, 2, 2]);
  expect(await reopen()).toMatch(/^These had been loaded more than once[^\n]*: c.cjs \(without its own `n`\)\.$/);
  expect(await value("[n, inc(), n, fresh.next()]")).toEqual([2, 3, 3, 1]);
});

test("a package is named however a module loads it", async () => {
  const text = "let n = 0; exports.next = () => ++n";
  const { run, undo, reopen } = await openProject({
    ...Object.fromEntries(["a", "b", "c"].map((name) => [`node_modules/${name}/index.js`, text])),
    "a.cjs": `exports.a = async () => (await import("a")).next()`,
    "bc.mjs": `import { createRequire } from "node:module"
      export const b = async () => (await import("b")).next(), c = () => createRequire(import.meta.url)("./node_modules/c").next()`,
  });
  await run(`const { a } = require("./a.cjs"); await a()`);
  expect(await undo("await a()")).toMatch(/inside them: a\.$/);
  await run(`const { b, c } = await import("./bc.mjs"); await b(); c()`);
  expect(await undo("c()")).toMatch(/inside them: (b, c|c, b)\.$/);
  expect(await reopen()).toMatch(/inside them: a, (b, c|c, b)\.$/);
});

test("after a restart a variable holds the same function, or is named", async () => {
  const { run, value, reopen } = await openProject({
    "mail.mjs": `export const send = process.env.DRY ? () => "pretended" : () => "sent"`,
    "rates.json": "[2]",
    "rates.mjs": `import { readFileSync } from "node:fs"; const read = () => JSON.parse(readFileSync("rates.json", "utf8"))
      export const scalers = read().map((by) => (n) => n * by), pick = read()[0] === 2 ? Math.min : Math.max, steady = [() => 1]`,
  });
  await run(`process.env.DRY = "1"; const { send } = await import("./mail.mjs"); delete process.env.DRY
    const rates = await import("./rates.mjs"), { scalers, steady } = rates, kept = { double: scalers[0] }; await write("rates.json", "[5]")`);
  expect(await reopen()).toMatch(/^These came out otherwise.*: `scalers`, `kept`, `pick` in rates.mjs\.$/);
  expect(await value("[send(), 'DRY' in process.env]")).toEqual(["pretended", false]);
});

test("a built-in that a module or a package patches goes back in an undo, or is named", async () => {
  const { run, value, undo, reopen } = await openProject({
    "node_modules/seeds/index.js": "exports.seed = (n) => { Math.random = () => ++n }",
    "lib.mjs": `const key = Symbol.for("rows"); globalThis[key] ??= []
      export const add = (row) => globalThis[key].push(row), seed = (n) => { Math.random = () => ++n }, draw = () => Math.random()
      export const mute = () => { process.stdout.muted = true }`,
  });
  await run(`import { add, seed, draw, mute } from "./lib.mjs"; seed(10); add(1)`);
  expect(await undo("draw(); add(2); mute()")).toBe("");
  expect(await value(`Object.hasOwn(process.stdout, "muted")`)).toBe(false);
  await run(`import seeds from "seeds"`);
  await undo("seeds.seed(20)");
  expect(await value("[draw(), add(3)]")).toEqual([11, 2]);
  await run("seeds.seed(20)");
  expect(await undo("draw()")).toContain("may have changed: `Math.random`.");
  expect(await reopen()).toMatch(/built-ins.*: (?=.*`Math.random`)(?=.*`globalThis\[Symbol\(rows\)\]`)/);
});

test("state that a restart loses is named, and no built-in stands in for a lost variable", async () => {
  const { run, value, undo, reopen } = await openProject({
    "node_modules/lru/index.js": "exports.Cache = class e { #n; get() { return this.#n } }",
    "sets.mjs": "export const sets = [new WeakSet()]",
    "db.mjs": "export const db = new (class { #rows = [] })()",
    "inner.mjs": "const all = new WeakMap(); export const inner = (of) => all.get(of) ?? all.set(of, {}).get(of)",
  });
  await run(`import { inner } from "./inner.mjs"; await import("./db.mjs"); const keyed = [{}], plain = {}; inner(keyed[0]).n = 1
    const [first] = (await import("./sets.mjs")).sets, fetch = new (require("lru").Cache)(), read = Promise.resolve(), use = () => fetch`);
  const notices = await reopen();
  expect(notices).toContain("an instance of lru's Cache,");
  expect(notices).toMatch(/lost their inner state(?=.*`db` in db.mjs)(?=.*`first`)/);
  expect(notices).toContain("held for them: `keyed`.");
  await reopen();
  await undo("function read() {}");
  const attempts = `[use, () => read].map((get) => { try { get() } catch (error) { return error.message } })`;
  expect(await value(attempts)).toEqual(["fetch", "read"].map((name) => expect.stringContaining(`${name} was lost`)));
  expect(await run("const fetch = 1; use()")).toBe("1");
});

test("a namespace is refused wherever it stands, and what only looks like one is not", async () => {
  const { session, run } = await openProject({
    "a.ts": "export class A {}; export namespace A { export const n = 3 }",
  });
  expect((await session.run(`import "./a.ts"`)).error?.message).toContain("Namespaces are not supported");
  expect(
    await run(`declare global { namespace B { type C = 1 } } const m = module as { id: 1 }; "namespace A {"`),
  ).toBe("'namespace A {'");
});
