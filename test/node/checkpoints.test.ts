import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import type { RuntimeOptions } from "../../src/index.ts";
import { root, scratch } from "../support/machine.ts";
import { openSession } from "../support/session.ts";
import { reprOf, writeFiles } from "./support.ts";

/** The session that ran `code`, and one that got its state through two checkpoints in a row. */
async function restored(code: string, options?: RuntimeOptions) {
  const original = await openSession("javascript", options);
  await reprOf(original, code);
  const once = await original.fork();
  await reprOf(once, "0");
  return { original, copy: await once.fork() };
}

/** `check` must give `expected` in the copy, as it does where nothing was restored. */
async function expectFaithful(code: string, check: string, expected: unknown, options?: RuntimeOptions) {
  const { original, copy } = await restored(code, options);
  for (const session of [original, copy]) {
    await reprOf(session, `result = ${check}`);
    expect(await session.get("result")).toEqual(expected);
  }
}

test("any graph of data comes back the same, with its aliases and cycles", async () => {
  const rich = { withBigInt: true, withDate: true, withMap: true, withSet: true, withNullPrototype: true };
  const value = fc.anything({
    ...rich,
    withSparseArray: true,
    withTypedArray: true,
    stringUnit: "binary",
    maxDepth: 3,
  });
  const link = fc.tuple(fc.nat(199), fc.nat(199));
  const [values, links] = [fc.sample(value, { seed: 3, numRuns: 200 }), fc.sample(link, { seed: 3, numRuns: 400 })];
  const build = `(() => {
    const nodes = [${values.map((item) => `{ item: ${fc.stringify(item)}, to: [] }`)}]
    for (const [from, to] of ${JSON.stringify(links)}) nodes[from].to.push(nodes[to])
    return nodes
  })()`;
  const flat = "(nodes) => inspect(nodes.map(({ item, to }) => [item, to.map((node) => nodes.indexOf(node))]), all)";
  const { copy } = await restored(`const graph = ${build}`);
  await reprOf(
    copy,
    `import { inspect } from "node:util"
    const all = { depth: null, maxArrayLength: null, showHidden: true }, flat = ${flat}
    const got = flat(graph), wanted = flat(${build})`,
  );
  expect(await copy.get("got")).toBe(await copy.get("wanted"));
});

test("attributes, symbols, views and errors are kept, and no getter runs", () =>
  expectFaithful(
    `let reads = 0
    const key = Symbol("k"), odd = { [key]: 1, get counted() { return ++reads }, __proto__: null }
    Object.defineProperty(odd, "fixed", { value: -0 })
    const frozen = Object.freeze([1, , 3]), match = /b/g.exec("ab"), url = new URL("http://a/b?c=1")
    const bytes = Buffer.alloc(1e5, 7), tail = Object.assign(bytes.subarray(1), { note: "n" })
    const text = "é".repeat(1e5) + "\\ud800", error = new RangeError("r", { cause: odd }), stack = error.stack`,
    `[reads, odd.counted, odd[key], Object.keys(odd), Object.is(odd.fixed, -0), Object.isFrozen(frozen), 1 in frozen,
      match.index, url.search, (tail[0] = 9, bytes[1]), tail.note, text === "é".repeat(1e5) + "\\ud800",
      error instanceof RangeError, error.cause === odd, error.stack === stack, await (async () => { key = 1 })().catch((e) => e.name)]`,
    [0, 1, 1, ["counted"], true, true, false, 1, "?c=1", 9, "n", true, true, true, true, "TypeError"],
  ));

test("closures that shared a variable still do, and those that did not still do not", () =>
  expectFaithful(
    `function counter() { let n = 0; return { inc() { return ++n }, get: () => n } }
    const a = counter(), b = counter(), from = ((n) => () => n++)(5), each = []
    for (let i = 0; i < 3; i++) each.push(() => i)
    const memo = (f) => { const seen = new Map(); return (n) => seen.get(n) ?? seen.set(n, f(n)).get(n) }
    function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }
    fib = memo(fib)
    const bound = function (x, y) { return [this.z, x, y] }.bind({ z: 1 }, 2)
    const strict = (function () { "use strict"; return function () { return this === undefined } })()
    function* count() { yield 1 }`,
    "[a.inc(), a.get(), b.get(), from(), from(), each.map((f) => f()), fib(70), bound(3), strict(), [...count()]]",
    [1, 1, 0, 5, 6, [0, 1, 2], 190392490709135, [1, 2, 3], true, [1]],
  ));

test("a class comes back without running its initialisers, keys or heritage again", () =>
  expectFaithful(
    `let runs = 0
    const effect = (value) => (runs++, value)
    class A { static id = effect(7); static { effect() } [effect("dyn")]() { return 1 } get v() { return 2 } }
    class B extends effect(A) { own = effect(0); get v() { return super.v + 1 } *[Symbol.iterator]() { yield 4 } }
    class Secret { #n = 5; get n() { return this.#n } }
    class Stack extends Array { top() { return this.at(-1) } }
    const b = new B(), stack = Stack.from([6])`,
    "[runs, B.id, b.dyn(), b.v, ...b, b instanceof A, new B().v, new Secret().n, stack.top(), String(A).includes('{ effect() }')]",
    [5, 7, 1, 3, 4, true, 3, 5, 6, true],
  ));

test("modules, what was taken from them, tools and the working folder are found again", () => {
  const { workspace, stateDir } = scratch();
  writeFiles(workspace, { "sub/lib.ts": "export const twice = (n: number) => n * 2, rows = [1]", "c.json": "{}" });
  return expectFaithful(
    `import { twice, rows } from "./sub/lib.ts"
    import { basename } from "node:path"
    const process = require("process"), { readFile } = require("fs").promises, config = require("./c.json")
    const pid = () => typeof process.pid, one = tools.one, { floor } = Math, Encoder = TextEncoder
    rows.push(2); config.changed = true; process.chdir("sub")`,
    "[twice(2), rows, config, basename(process.cwd()), readFile === require('fs/promises').readFile, pid(), await one(), floor(1.5), Encoder === TextEncoder]",
    [4, [1, 2], { changed: true }, "sub", true, "number", 1, 1, true],
    { workspace, stateDir, tools: { one: { execute: () => 1 } } },
  );
});

test("instances of a library's classes come back, with the settings on the class", () => {
  const { workspace, stateDir } = scratch();
  cpSync(join(root, "node_modules/decimal.js"), join(workspace, "node_modules/decimal.js"), { recursive: true });
  writeFiles(workspace, {
    "shapes.cjs": `class Shape { area() { return this.side ** 2 } }
      class Square extends Shape { constructor(side) { super(); this.side = side } }
      module.exports = { Square, Tally: class extends Map { total() { return this.size } } }`,
  });
  return expectFaithful(
    `import Decimal from "decimal.js"
    import shapes from "./shapes.cjs"
    const { Tally } = shapes, Required = require("decimal.js")
    Decimal.set({ precision: 5 })
    class Twice extends Tally { total() { return 2 * super.total() } }
    const prices = [new Decimal("0.1"), new Required("0.2")], tally = new Twice([["a", 1]])
    const square = new (require("./shapes.cjs").Square)(3)`,
    "[String(prices[0].plus(prices[1])), prices[0] instanceof Decimal, String(prices[0].div(3)), tally.total(), square.area()]",
    ["0.3", true, "0.033333", 2, 9],
    { workspace, stateDir },
  );
});

test.each([
  ["a package's", "./node_modules/lib", []],
  ["the workspace's", ".", ["Keyed", "Closed"]],
])("an instance of %s class is named if not all of its state can be kept", async (_, folder, kept: string[]) => {
  const { workspace, stateDir } = scratch();
  writeFiles(join(workspace, folder), {
    "lib.mjs": `import { EventEmitter } from "node:events"
      const secrets = new WeakMap(), key = Symbol()
      export class Private { #n = 1; get n() { return this.#n } }
      export class Weak { constructor() { secrets.set(this, 1) } get n() { return secrets.get(this) } }
      export class Keyed { [key] = 1 }
      export class Closed { constructor(n) { this.read = () => n } }
      export class Emitter extends EventEmitter {}
      export class Native extends WeakRef { constructor() { super(secrets) } }
      export class Plain { n = 1; isSecret() { return secrets.has(this) } }`,
    "wasm.mjs": `const wasm = { memory: new WebAssembly.Memory({ initial: 1 }) }
      export class Pointer { at = 8; read() { return new Uint8Array(wasm.memory.buffer)[this.at] } }`,
  });
  const hidden = ["Private", "Weak", "Keyed", "Closed", "Emitter", "Native", "Pointer"];
  const session = await openSession("javascript", { workspace, stateDir });
  const instances = [...hidden, "Plain"].map((name) => `const a${name} = new lib.${name}()`);
  await reprOf(
    session,
    `const lib = { ...await import("${folder}/lib.mjs"), ...await import("${folder}/wasm.mjs") }\n${instances.join("\n")}`,
  );
  const cell = await (await session.fork()).run("[aPlain.n, aPlain instanceof lib.Plain]");
  expect(cell.repr).toBe("[ 1, true ]");
  expect(hidden.filter((name) => !cell.notices.join().includes(`\`a${name}\``))).toEqual(kept);
});

test("changes to the environment are kept, and the rest of it is the new guest's own", () =>
  expectFaithful(
    'process.env.MODE = "test"; delete process.env.GIVEN',
    '[process.env.MODE, "GIVEN" in process.env, require("fs").existsSync(process.env.TMPDIR)]',
    ["test", false, true],
    { sandbox: { env: { GIVEN: "1" } } },
  ));

test("Math.random goes on where it was", async () => {
  const { original, copy } = await restored("const first = Math.random()");
  const next = "[Math.random(), Math.random() === first].join()";
  expect(await reprOf(copy, next)).toBe(await reprOf(original, next));
});

test("what cannot be kept is named with its reason, and costs only the variables that hold it", async () => {
  const unsaveable = {
    promise: ["Promise.resolve()", "a promise"],
    generator: ["(function* () {})()", "a generator"],
    weak: ["new WeakMap()", "WeakMap"],
    proxy: ["new Proxy({}, { ownKeys() { trapped = true } })", "a Proxy"],
    socket: ["new (require('net').Socket)()", "Socket"],
    secret: ["new (class { #n = 1 })()", "#private"],
    lexical: ["(function () { return () => this })()", "`this`"],
    made: ["new Function('return 1')", "library or eval"],
  };
  const session = await openSession("javascript");
  const declarations = Object.entries(unsaveable).map(([name, [code]]) => `const ${name} = { shared, it: ${code} }`);
  await reprOf(session, ["let shared = [1], trapped = false", ...declarations, "const alias = shared"].join("\n"));
  const cell = await (await session.fork()).run("[Object.keys(SHOW_VARS()).sort().join(), alias === shared, trapped]");
  expect(cell.repr).toBe("[ 'alias,shared,trapped', true, false ]");
  for (const [name, [, reason]] of Object.entries(unsaveable)) {
    expect(cell.notices.join()).toMatch(new RegExp(`${name}[^;]*${reason}`));
  }
});

test("a module that has gone costs only the variables that came from it", async () => {
  const { workspace, stateDir } = scratch();
  writeFiles(workspace, { "gone.cjs": "exports.f = () => 1" });
  const session = await openSession("javascript", { workspace, stateDir });
  await reprOf(session, "const holder = { list: [require('./gone.cjs').f] }, other = [2]");
  rmSync(`${workspace}/gone.cjs`);
  const cell = await (await session.fork()).run("[typeof holder, other]");
  expect(cell.repr).toBe("[ 'undefined', [ 2 ] ]");
  expect(cell.notices.join()).toMatch(/holder.*gone\.cjs/);
});

test("deep and wide graphs are kept", () =>
  expectFaithful(
    `let list = null
    for (let i = 0; i < 100_000; i++) list = { next: list }
    const wide = Array.from({ length: 20_000 }, (_, i) => ({ i }))
    const tagged = Object.defineProperty(new Array(2000).fill(0), "tag", { value: "t" })`,
    "[wide.at(-1), tagged.tag, (() => { let n = 0; for (let at = list; at; at = at.next) n++; return n })()]",
    [{ i: 19_999 }, "t", 100_000],
  ));
