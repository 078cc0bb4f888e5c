import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { Json } from "../../src/core/json.ts";
import { sessionFolder } from "../../src/session/named.ts";
import { CheckpointStore } from "../../src/states/store.ts";
import { put } from "../history/support.ts";
import { dataPython, root } from "../support/machine.ts";
import { barePython, namedSession, pythons } from "./support.ts";

// A case's docstring is its title. Its last cell runs after a restart, and its marker lists the variables that are lost.
const folder = join(import.meta.dirname, "cases");
const cases = readdirSync(folder)
  .filter((file) => file.endsWith(".py"))
  .map((file) => {
    const text = readFileSync(join(folder, file), "utf8");
    const [before = "", lost = "", after = ""] = text.split(/^# %% restart:?(.*)\n/m);
    const title = before.split('"""')[1];
    return { file, title, cells: before.split(/^# %%\n/m), lost: lost.match(/\w+/g) ?? [], after };
  });

describe.each(pythons)("under %s", (python) => {
  const possible = cases.filter(({ file }) => python === dataPython || file !== "arrays.py");
  test.each(possible.map((each) => [each.title, each] as const))("%s", async (_, { cells, lost, after }) => {
    const session = await namedSession({ python });
    for (const cell of cells) await session.run(cell);
    const names = "result = [name for name in globals() if name != 'result' and not name.startswith('__')]";
    const before = (await session.run(names)).result as string[];
    await session.restart();
    const { result, notices } = await session.run(names);
    expect(result, notices.join("\n")).toEqual(before.filter((name) => !lost.includes(name)));
    for (const name of lost) expect(notices.join("\n")).toMatch(new RegExp(`\\b${name}\\b`));
    await session.run(after);
  });

  test("a session that made no variable reopens", async () => {
    const session = await namedSession({ python });
    await session.run("print(1)");
    await session.restart();
    expect((await session.run("1")).notices).toEqual([
      expect.stringMatching(/restored from the checkpoint after cell 1/),
    ]);
  });
});

const storeOf = ({ stateDir, workspace }: { stateDir: string; workspace: string }) =>
  new CheckpointStore(sessionFolder(stateDir, workspace, "kept"));

test("the notice says what each lost variable is or holds", async () => {
  const session = await namedSession();
  await session.run("import threading\nlazy = (n for n in [1])\nclient = {'pool': [threading.Lock()]}");
  await session.restart();
  const notices = (await session.run("1")).notices.join("\n");
  expect(notices).toMatch(/lazy\W+it is a generator/);
  expect(notices).toMatch(/client\W+it holds a lock/);
});

test("what comes back with a difference is named, and nothing else is", async () => {
  const session = await namedSession({ python: barePython });
  await session.run(`import re
class Model:
    def __getstate__(self): return (self.size,)
    def __setstate__(self, state): self.size, self.history = state[0], []
used, fresh = Model(), Model()
used.size, used.history, fresh.size, fresh.history = 1, [1], 1, []
rows = [{}, {}]; seen = {"ids": [id(row) for row in rows]}; large = 2**46
frozen, fine = [frozenset([7, 15])], {7, 15}
match = re.match("", "")`);
  await session.restart();
  expect((await session.run("1")).notices.slice(1)).toEqual([
    expect.stringContaining("`match` (it is an object of type Match, which cannot be pickled)."),
    "These attributes did not come back as they were: `Model.history`, in `used`.",
    "These are or hold a set that now iterates in another order: `frozen`.",
    "These hold the `id()` of an object that now has another: `seen`.",
  ]);
});

test("a small state needs no parts, and a change to a large array rewrites only the part that it falls in", async () => {
  const session = await namedSession();
  const partsAfter = async (code: string) => {
    await session.run(code);
    await session.checkpoint();
    return storeOf(session).list()[0]?.checkpoint?.parts ?? [];
  };
  expect(await partsAfter("small = list(range(100))")).toEqual([]);
  const first = await partsAfter("import numpy\nbig = numpy.arange(3 * 2**20)\ntext = 'abc' * 10**5");
  expect(first).toHaveLength(4);
  expect(await partsAfter("def added(): pass\nsmall.append([])")).toEqual(first);
  const changed = await partsAfter("big[-1] = 0");
  expect(changed.filter((digest) => !first.includes(digest))).toHaveLength(1);
});

test("a buffer that is written and read by several threads comes back whole", async () => {
  const session = await namedSession();
  const digest = "result = hashlib.sha256(b''.join(big)).hexdigest()";
  const make = "import hashlib, os\nbig = [bytearray(os.urandom(2**20 + 1) * 41), b'between', bytes(2**25)]";
  const { result } = await session.run(`${make}\n${digest}`);
  await session.restart();
  expect((await session.run(digest)).result).toBe(result);
});

test("what many unsaveable variables share is visited a fixed number of times, and nothing is consumed", async () => {
  const session = await namedSession();
  // The cell saves by itself, as a guest without a standby does, so that it can see what saving did to it.
  const { result } = await session.run(`
import threading
from cellhost_guest import checkpoint
visits = []
class Shared:
    def __reduce__(self):
        visits.append(1)
        return Shared, ()
shared = Shared()
half_read, lazy = iter([1, 2]), (n for n in [1, 2])
globals().update({f"v{n}": [shared, threading.Lock()] for n in range(300)})
skipped = checkpoint.save(globals(), ".", set())["skipped"]
result = [len(skipped), len(visits), list(half_read), list(lazy)]`);
  expect(result).toEqual([301, expect.toSatisfy((visits) => visits > 0 && visits < 10), [1, 2], [1, 2]]);
});

test("any graph of objects comes back with the same shape, less exactly the variables that reach a bad value", async () => {
  const kinds = fc.oneof(
    { weight: 12, arbitrary: fc.constantFrom("list", "dict", "tuple", "plain", "slots", "closure", "deque", "class") },
    { weight: 1, arbitrary: fc.constantFrom("unsaveable", "unloadable") },
  );
  const graph = fc.array(fc.tuple(kinds, fc.array(fc.nat(), { maxLength: 3 })), { minLength: 1, maxLength: 9 });
  const graphs = fc.sample(graph, { seed: 7, numRuns: 200 }).map((nodes) => {
    return nodes.map(([kind, edges]) => ({
      kind,
      edges: kind.startsWith("un") ? [] : edges.map((edge) => edge % nodes.length),
    }));
  });
  const expected = graphs.flatMap((nodes, number) => {
    const isSound = (start: number) => {
      const reached = new Set([start]);
      for (const index of reached) for (const edge of nodes[index]?.edges ?? []) reached.add(edge);
      return [...reached].every((index) => !nodes[index]?.kind.startsWith("un"));
    };
    return nodes.flatMap(({ edges }, index) =>
      isSound(index) ? [[`g${number}_${index}`, edges.map((edge) => `g${number}_${edge}`)]] : [],
    );
  });
  expect(expected.length).toBeLessThan(graphs.flat().length);

  const session = await namedSession();
  await session.run(readFileSync(join(import.meta.dirname, "graphs.py"), "utf8"));
  await session.run(`build(${JSON.stringify(graphs)})`);
  await session.restart();
  expect((await session.run("result = shapes()")).result).toEqual(expected);
});

describe("a stored checkpoint", () => {
  const fixture = (name: string) => JSON.parse(readFileSync(join(root, `test/fixtures/formats/${name}.json`), "utf8"));

  async function restoredFrom(stored: Json, files = {}) {
    const session = await namedSession();
    put(session.workspace, files);
    await session.run("earlier = 1");
    await session.restart(() => storeOf(session).commit({ step: 9, root: stored, parts: [], skipped: [], savedAt: 0 }));
    return session;
  }

  // Both hold the cell in their `cell` field. At least one is from another Python than the one that runs here.
  test.each(["3.10", "3.13"])("of format 1 from Python %s opens, with no bytecode of another version", async (from) => {
    const session = await restoredFrom(fixture(`python-checkpoint-1-from-${from}`).root);
    const { result, notices } = await session.run(`
import sys
fee = 5
result = {
    "values": [rows is same, cost(1), tick(), Crate().label(), isinstance(crate, Crate), fib(20), str(day)],
    "version": "%d.%d" % sys.version_info[:2],
    "others": [name for name in ("made", "Size") if name in globals()],
}`);
    const { values, version, others } = result as { values: Json; version: string; others: string[] };
    expect(values).toEqual([true, 6, 2, "box+crate", true, 6765, "2020-01-02"]);
    expect(others).toEqual(version === from ? ["made", "Size"] : []);
    expect(notices.join("\n").includes(`compiled by Python ${from}`)).toBe(version !== from);
  });

  test("of format 1 with no variables opens", async () => {
    const session = await restoredFrom(fixture("python-checkpoint-1-empty").root);
    const cell = await session.run("'earlier' in globals()");
    expect([cell.repr, cell.notices.join("\n")]).toEqual(["False", expect.not.stringContaining("could not")]);
  });

  test("of format 2 opens, with the settings of modules", async () => {
    const { root, check } = fixture("python-checkpoint-2");
    const cell = await (await restoredFrom(root)).run(check);
    expect(cell.stdout).toBe("INFO [0.33] 1.5 x + x shop.csv\n");
  });

  test("of format 3 opens, with the state of a module", async () => {
    const { root, files, check } = fixture("python-checkpoint-3");
    expect((await (await restoredFrom(root, files)).run(check)).repr).toBe("(2, True, 3, 3, 1)");
  });

  test("of a newer format is refused, and the one before it is used", async () => {
    const session = await restoredFrom({ version: 4 });
    const cell = await session.run("earlier");
    expect(cell.repr).toBe("1");
    expect(cell.notices.join("\n")).toContain("has format 4, and this cellhost reads formats up to 3");
  });
});
