import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../support/machine.ts";
import { openSession } from "../support/session.ts";
import { openProject, reprOf, writeFiles } from "./support.ts";

/** The variables that a text names, sorted. */
const named = (notices: string) => [...notices.matchAll(/`(\w+)`/g)].map(([, name]) => name).sort();

test("undoing a file write costs no schema and no #private instance, and names nothing", async () => {
  const { run, undo, value } = await openProject({}, ["zod"]);
  await run(`import { z } from "zod"
    import fs from "node:fs"
    const schema = z.object({ n: z.number() }), pid = process.pid
    class Account { #total = 5; add(n) { return this.#total += n } }
    const account = new Account(), holder = { account }, numbers = (function* () { yield 1; yield 2 })()
    numbers.next()`);
  expect(await undo(`fs.writeFileSync("a.txt", "a"); await write("b.txt", "b")`)).toMatch(
    /^These were overwritten[^\n]*$/,
  );
  const check = "[schema.safeParse({ n: 1 }).success, account.add(1), numbers.next().value, pid === process.pid]";
  expect(await value(check)).toEqual([true, 6, 2, true]);

  await run("function deposit() { holder.account.add(1) }");
  expect(named(await undo("deposit()"))).toEqual(["account", "holder"]);
  expect(await undo("schema.parse({ n: 1 }); z.config({})")).toMatch(/changed: `schema`\.\n.*packages.*: zod\./);
  expect(named(await undo("globalThis['acc' + 'ount'].add(1)"))).toEqual(
    expect.arrayContaining(["account", "numbers"]),
  );
});

test("what only a #private field, a proxy or a library's closure leads to is named too", async () => {
  const { run, undo } = await openProject();
  await run(`const [a, b, c, apart] = [1, 2, 3, 4].map(() => new WeakSet())
    const box = new (class { #set; constructor(set) { this.#set = set } add(x) { this.#set.add(x) } })(a)
    const proxy = new Proxy({ b }, {}), wrapped = require("util").promisify(() => c.add(apart0)), apart0 = {}`);
  expect(named(await undo("box.add({}); proxy.b.add({}); void wrapped()"))).toEqual([
    "a",
    "b",
    "box",
    "c",
    "proxy",
    "wrapped",
  ]);
});

test("every kind of change goes back into the same objects, and comes again with a redo", async () => {
  const { run, undo, value, session } = await openProject({ "sub/a": "" });
  await run(`let reads = 0, gone = 1
    const key = Symbol(), fixed = 1, next = ((n) => () => ++n)(0), bytes = Buffer.from("abc"), floats = new Float64Array(3e5)
    class Shop extends Map { static count = 0; open() { return true } }
    const all = { a: 1, b: 2, [key]: 3, get trap() { return ++reads }, list: [1, , 3], long: Array(500).fill(0), shop: new Shop([[1, 2], [3, 4]]),
      set: new Set([1, 2]), date: new Date(0), url: new URL("http://a/"), pattern: /a/g, error: new Error("e") }
    const seen = new WeakSet([all.list, all.shop]), proxy = new Proxy({}, new Proxy({}, { get() { reads++ } }))
    const look = () => require("util").inspect([all, Object.keys(all), all.pattern.lastIndex, bytes, floats.at(-1), Shop.count,
      Shop.prototype.open, fixed, typeof gone, typeof added, typeof read, process.env.MODE, process.cwd(), [].patched,
      String(Math.max), typeof fetch], { depth: 9, maxArrayLength: null })`);
  const before = await value("look()");
  await run("const draws = [Math.random()]");
  await undo();
  const drawn = await value("Math.random()");
  await undo();
  await run(`delete all.a; all.a = 5; all[key] = 0; all.list[1] = 2; all.list.push(4); all.long.length = 7; all.long.tag = 1
    all.shop.delete(1); all.shop.set(1, 2); all.set.clear(); all.date.setTime(9); all.url.hash = "h"; all.pattern.test("a")
    all.error.message = "f"; Object.setPrototypeOf(all, null); bytes[0] = 0; floats.fill(1); Shop.count++; delete Shop.prototype.open
    next(); Math.random(); let fixed = 2, added = 1, read = 0; delete globalThis.gone; process.env.MODE = "x"; process.chdir("sub")
    Array.prototype.patched = 1; Math.max = () => 0; fetch = 0; globalThis.__after = look()`);
  const after = await session.get("__after");
  expect(after).not.toBe(before);
  expect(await undo()).not.toContain("could not");
  await session.redo();
  expect(await value("[look(), next()]")).toEqual([after, 2]);
  await session.undo({ cells: 2 });
  expect(await value("[look(), next(), Math.random(), seen.has(all.list), seen.has(all.shop), reads]")).toEqual([
    before,
    1,
    drawn,
    true,
    true,
    0,
  ]);
  expect((await session.run("fixed = 3")).error?.name).toBe("TypeError");
});

test("what has been frozen or given away since is named", async () => {
  const { run, undo } = await openProject();
  await run("const cold = { inner: [1] }, sent = new Uint8Array(4), fine = Object.freeze([{ n: 1 }])");
  const notices = await undo("Object.freeze(cold.inner); structuredClone(0, { transfer: [sent.buffer] }); fine[0].n++");
  expect(notices).toMatch(/could not be put back/);
  expect(named(notices)).toEqual(["cold", "sent"]);
});

test.each([
  ["lib.mjs", "export const config = { dryRun: false }, isDry = () => config.dryRun, nextId = () => ++id; let id = 0"],
  [
    "lib.ts",
    "export const config = { dryRun: false }, isDry = (): boolean => config.dryRun, nextId = () => ++id; let id = 0",
  ],
  [
    "lib.cjs",
    "let id = 0; const config = { dryRun: false }; module.exports = { config, isDry: () => config.dryRun, nextId: () => ++id }",
  ],
])("%s keeps the state that earlier cells gave it, and loses that of the undone one", async (file, text) => {
  const { run, undo, value } = await openProject({ [file]: text });
  await run(`import { config, isDry, nextId } from "./${file}"; config.dryRun = true; nextId()`);
  expect(await undo("1 + 1")).toBe("");
  expect(await undo("config.dryRun = false; nextId()")).toBe("");
  expect(await value("[config.dryRun, isDry(), nextId()]")).toEqual([true, true, 2]);
});

test.each([
  ["mjs", "await import", "let n = 0; export const next = () => 'old ' + ++n; globalThis.loads.push(1)"],
  ["cjs", "require", "let n = 0; exports.next = () => 'old ' + ++n; globalThis.loads.push(1)"],
])("an undo takes back the first import of a .%s file, and an edit of it", async (ending, load, text) => {
  const { run, undo, value, session } = await openProject({ [`lib.${ending}`]: text });
  const next = `(${load}("./lib.${ending}")).next()`;
  await run("const loads = []");
  await undo(next);
  expect(await value(`[${next}, loads.length]`)).toEqual(["old 1", 1]);
  expect(await run(`await edit("lib.${ending}", "old", "new"); ${next}`)).toBe("'new 1'");
  await undo();
  await session.redo();
  expect(await run(next)).toBe("'new 2'");
  await session.undo({ cells: 2 });
  expect(await value(`[${next}, loads.length]`)).toEqual(["old 2", 1]);
});

test("what an undone cell started is stopped, and what an earlier cell started goes on", async () => {
  const { run, undo, value, session } = await openProject({ "w/a": "" });
  await run(`import { setTimeout as sleep } from "node:timers/promises"
    import { once } from "node:events"
    import http from "node:http"
    const ticks = { chain: 0, loop: 0 }, late = []
    const listen = async (port) => { const s = http.createServer((_, reply) => reply.end("ok")).listen(port, "127.0.0.1"); await once(s, "listening"); return s }
    const chain = () => { ticks.chain++; setTimeout(chain, 1) }
    chain(); void (async () => { for (;;) { await sleep(1); ticks.loop++ } })()
    const tick = async (n) => { const goal = Math.max(ticks.chain, ticks.loop) + n; while (Math.min(ticks.chain, ticks.loop) < goal) await sleep(1) }
    const { port } = (await listen(0)).address()`);
  const other = await run(`setInterval(() => late.push("interval"), 1)
    void (async () => { for (;;) { await sleep(1); late.push("loop") } })()
    require("fs").watch("w", () => late.push("watcher")); process.on("ping", () => late.push("listener"))
    const worker = new (require("worker_threads").Worker)("setInterval(() => require('worker_threads').parentPort.postMessage(1), 1)", { eval: true })
    worker.on("message", () => late.push("worker"))
    require("child_process").spawn("sh", ["-c", "for i in $(seq 2000); do echo; sleep 0.01; done"]).stdout.on("data", () => late.push("child"))
    const connect = () => require("net").connect(port, "127.0.0.1").on("close", () => { late.push("socket"); connect() }); connect()
    await tick(5); (await listen(0)).address().port`);
  expect(await undo()).toMatch(/stopped: (?=.*2 timers)(?=.*1 watcher)(?=.*1 worker)(?=.*1 connection)(?=.*1 server)/);
  await run(`await write("w/a", "x"); process.emit("ping"); await tick(30); await listen(${other}); 0`);
  const answer = `(await once(http.get({ host: "127.0.0.1", port }), "response"))[0].statusCode`;
  expect(await value(`[late, ${answer}]`)).toEqual([[], 200]);
  await undo("setInterval(() => {}, 1000); 0");
  expect((await session.redo()).notices.join()).toContain("not been started again");
});

test("a descriptor goes on in its own file after an undo, or fails and is named", async () => {
  const { run, undo, value, workspace } = await openProject({ "in.txt": "abcd" });
  const text = (path: string) => readFileSync(join(workspace, path), "utf8");
  await run(`import fs from "node:fs"
    const [log, out, shut, idle, input] = [["log", "a"], ["out", "w"], ["shut", "w"], ["idle", "w"], ["in.txt"]].map(([path, flags]) => fs.openSync(path, flags))
    const handle = await fs.promises.open("handle", "w"), stream = fs.createWriteStream("stream", { flags: "a" })
    const say = (text) => new Promise((done) => stream.write(text, done))
    const attempt = async (act) => { try { await act(); return "ok" } catch (error) { return error.code } }
    fs.writeSync(log, "1"); await say("1")`);
  const notices = await undo(`fs.writeSync(log, "2"); fs.writeSync(out, "2"); await handle.write("2"); await say("2")
    fs.readSync(input, Buffer.alloc(2)); fs.closeSync(shut); fs.openSync("in.txt")`);
  expect(notices).toMatch(/opened again: out \(`out`\), shut \(`shut`\), handle \(`handle`\)\./);
  expect(notices).toMatch(/position.*in\.txt \(`input`\)\./);
  await run(`for (let i = 0; i < 9; i++) fs.openSync("other", "w"); await say("3")`);
  const writes = `[...[log, idle, out, shut].map((fd) => () => fs.writeSync(fd, "3")), () => handle.write("3")]`;
  expect(await value(`await Promise.all(${writes}.map(attempt))`)).toEqual(["ok", "ok", "EBADF", "EBADF", "EBADF"]);
  expect(["log", "stream", "idle", "out", "other"].map(text)).toEqual(["13", "13", "3", "", ""]);
});

test("with 100,000 small objects and quick cells, each of them can be undone", async () => {
  const session = await openSession("javascript", { limits: { memoryMb: 512 } });
  await reprOf(
    session,
    "const rows = Array.from({ length: 100_000 }, (_, id) => ({ id, name: 'n' + id })), pid = process.pid",
  );
  for (let cell = 1; cell <= 15; cell++) await reprOf(session, `rows[${cell * 999}].id = -1; rows[0].id = ${cell}`);
  const look = "[rows[0].id, rows.filter(({ id }) => id < 0).length, pid === process.pid]";
  await session.undo();
  expect(await reprOf(session, look)).toBe("[ 14, 14, true ]");
  await session.undo({ to: 2 });
  expect(await reprOf(session, look)).toBe("[ 1, 1, true ]");
});

test("a state too large for a snapshot is undone from its checkpoint, however quickly the cells came", async () => {
  const { run, undo, value } = await openProject({}, [], { limits: { memoryMb: 400 } });
  await run("const big = Buffer.alloc(60e6), pid = process.pid");
  await run("big[0] = 1");
  await undo("big[0] = 2");
  expect(await value("[big[0], pid === process.pid]")).toEqual([1, false]);
});

test("a package keeps its global and its polyfill when the cell that first loaded it is undone", async () => {
  const text = "globalThis.registry = { n: 1 }; Math.half = (n) => n / 2; exports.read = () => Math.half(registry.n)";
  const { run, undo, value } = await openProject({ "node_modules/lib/index.js": text });
  await run("1");
  expect(await undo(`Math.abs(require("lib").read())`)).toMatch(/^These packages.*: lib\.$/);
  expect(await value(`require("lib").read()`)).toBe(0.5);
});

test("a toolbox function's state goes back in an undo, and is named after a restart", async () => {
  const { folder } = scratch();
  writeFiles(folder, { "box/ids.js": "let n = 0; export const nextId = () => ++n, twice = (x) => 2 * x" });
  const { run, undo, reopen } = await openProject({}, [], { toolboxDir: join(folder, "box") });
  await run("nextId()");
  await undo("nextId()");
  expect(await run("nextId()")).toBe("2");
  expect(await reopen()).toMatch(/inside them: the toolbox's `nextId`\.$/);
});

test.each([
  ["a timer", `setTimeout(finish, 100)`],
  [
    "a read",
    `require("fs").promises.readFile("pipe").then(finish); execSync("(sleep 0.1; : >pipe) >/dev/null 2>&1 &")`,
  ],
  ["work that Node does not list", `require("crypto").pbkdf2("a", "b", 3e5, 32, "sha256", finish)`],
])("what %s does between cells outlives an undo of a later cell, and a restart", async (_, start) => {
  const { run, undo, value, reopen, workspace } = await openProject();
  const finishBetweenCells = async (count: number) => {
    await run(`${start}; 0`);
    await expect.poll(() => existsSync(join(workspace, `done-${count}`)), { timeout: 10_000 }).toBe(true);
  };
  await run(`const { execSync } = require("child_process"); execSync("mkfifo pipe"); require("crypto")
    let count = 0; const finish = () => require("fs").writeFileSync("done-" + ++count, "")`);
  await finishBetweenCells(1);
  expect(await undo("count += 10")).toBe("");
  expect(await value("count")).toBe(1);
  await finishBetweenCells(2);
  await reopen();
  expect(await value("count")).toBe(2);
});

test("an undo says so if it takes back the work of an earlier cell's timer that has ended", async () => {
  const { run, undo } = await openProject();
  await run("const rows = [], timer = setTimeout(() => rows.push(1), 60_000)");
  expect(await undo("clearTimeout(timer)")).toContain("what they did since is lost: 1 timer.");
});

test("Node's settings and search parameters go back in an undo and outlive a restart, or are named", async () => {
  const { run, undo, value, reopen } = await openProject();
  await run(`import { inspect } from "node:util"; import Events from "node:events"
    const url = new URL("http://a.test/?a=1"), ofUrl = url.searchParams, alone = new URLSearchParams("a=1"), keys = [1].keys()`);
  const change = `Events.defaultMaxListeners = 50; inspect.defaultOptions.depth = Infinity; process.argv.push("-n"); process.umask(0o77)
    ofUrl.set("a", "2"); alone.append("b", "2"); globalThis[Symbol.for("k")] = 3`;
  const look = `[Events.defaultMaxListeners, inspect.defaultOptions.depth, process.argv[2], process.umask(), url.search, alone, ofUrl === url.searchParams].join()`;
  const before = await value(look);
  await undo(change);
  expect(await value(`[${look}, Symbol.for("k") in globalThis]`)).toEqual([before, false]);
  await run(change);
  const notices = await reopen();
  expect(notices).toContain("`keys` (it holds an iterator).");
  expect(notices).toContain("`globalThis[Symbol(k)]`");
  expect(await value(look)).toBe("50,Infinity,-n,63,?a=2,a=1&b=2,true");
});

test("an instance of a package's class goes back with all its parts, or stays whole and is named", async () => {
  const { run, undo, value } = await openProject({
    "node_modules/lists/index.js": `class Open { items = []; add() { this.items.push(0) } get size() { return this.items.length } }
      class Closed { #size = 0; add() { this.#size++ } get size() { return this.#size } }
      const listOf = (Part) => class { count = 0; part = new Part(); add() { this.count++; this.part.add() } }
      module.exports = { A: listOf(Open), B: listOf(Closed) }`,
  });
  await run(`const { A, B } = require("lists"), a = new A(), b = new B()`);
  expect(named(await undo("a.add(); b.add()"))).toContain("b");
  expect(await value("[a.count, a.part.size, b.count, b.part.size]")).toEqual([0, 0, 1, 1]);
});
