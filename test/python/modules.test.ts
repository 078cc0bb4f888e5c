import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { packagesFolder } from "../../src/files/paths.ts";
import { byHand, ok, project, put } from "../history/support.ts";
import { dataPython, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { barePython, namedSession } from "./support.ts";

const H = "RATE = 0\nCONFIG = {'dry_run': False}\nROWS = open('rows').read().split()\nOTHER = [0]";

test("a module whose file has changed loses its state and says which, and a variable keeps its data", async () => {
  const session = await namedSession();
  put(session.workspace, { "h.py": H, rows: "a b" });
  await session.run("import h\nfrom h import CONFIG, OTHER\nh.RATE = 2; CONFIG['dry_run'] = True");
  await session.restart(() => put(session.workspace, { "h.py": `${H}\nRATE = 1` }));
  const { repr, notices } = await session.run("h.RATE, h.CONFIG, CONFIG, OTHER");
  expect(repr).toBe("(1, {'dry_run': False}, {'dry_run': True}, [0])");
  expect(notices.join("\n")).toMatch(
    /: `h\.RATE` \(h\.py has changed since\), `h\.CONFIG` \(h\.py has changed since\)\./,
  );
  expect(notices.at(-1)).toContain("after an edit: `h.py`");
});

test("what an import reads anew is named, unless a variable holds a part of it, which keeps it as it was", async () => {
  for (const [code, rows, isNamed] of [
    ["import h", "['c']", true],
    ["import h; some = [h.ROWS]", "['a', 'b']", false],
  ] as const) {
    const session = await namedSession();
    put(session.workspace, { "h.py": H, rows: "a b" });
    await session.run(code);
    await session.restart(() => put(session.workspace, { rows: "c" }));
    const { repr, notices } = await session.run("h.ROWS");
    expect([repr, notices.slice(1)]).toEqual([
      rows,
      isNamed ? [expect.stringMatching(/another value.*: `h\.ROWS`\.$/)] : [],
    ]);
  }
});

test("a module chooses as it first did or is named, and what a cell cleared of its logger stays so", async () => {
  const session = await namedSession({ python: barePython });
  put(session.workspace, {
    "store.py": `import logging, os
class Real: pass
class Fake: pass
Client, FAST = Fake if os.getenv("DRY") else Real, False
log = logging.getLogger("store"); log.setLevel(10); log.addHandler(logging.StreamHandler())
with open(__file__) as f: pass`,
    "use.py": "import store\nif store.FAST:\n  def score(): return 1\nelse:\n  def score(): return 2",
  });
  await session.run(`import os; os.environ["DRY"] = "1"; import store; del os.environ["DRY"]
store.FAST = True; import use; store.log.setLevel(0); store.log.handlers.clear()`);
  await session.restart();
  const { repr, notices } = await session.run("store.Client, os.getenv('DRY'), store.log.level, store.log.handlers");
  expect([repr, notices.slice(1)]).toEqual([
    "(<class 'store.Fake'>, None, 0, [])",
    ["These got another value when their module was imported again: `use.score`."],
  ]);
});

test("an import's writes do not happen again, and what it did to a database or the environment is not silent", async () => {
  const session = await namedSession();
  put(session.workspace, {
    "m.py": `import os, sqlite3
open("out", "w").write("head "); open("log", "a").write("loaded "); os.environ.setdefault("DRY", "1")
sqlite3.connect("a.db").executescript("drop table if exists t; create table t (n)")
__version__ = 1`,
  });
  await session.run('import m, os; open("out", "a").write("row"); del os.environ["DRY"]; m.__version__ = 2');
  await session.restart();
  const { repr, notices } = await session.run('read("out"), read("log"), os.getenv("DRY"), m.__version__');
  expect([repr, notices[1]]).toEqual(["('head row', 'loaded ', None, 2)", expect.stringContaining("changed `a.db`")]);
});

test("a module comes back from where it was found, with its patches, registrations and subclasses", async () => {
  const session = await namedSession();
  put(session.workspace, {
    "src/lib.py":
      "import abc\nclass Rule(abc.ABC): pass\ndef setup():\n    import json\n    json.JSONEncoder.item_separator = ';'",
    "src/plugins/first.py": "import lib\nclass First(lib.Rule): pass",
    "later/lib.py": "",
  });
  await session.run(`import decimal, importlib, json, numbers, sys
sys.path.insert(0, "src"); import lib; importlib.import_module("plugins.first"); sys.path[0] = "later"
lib.setup(); lib.Rule.register(int); numbers.Real.register(decimal.Decimal)
B = None
class A(lib.Rule): pass
class B(lib.Rule): pass`);
  for (const _ of [1, 2]) {
    await session.restart();
    const { repr, notices } = await session.run(`(json.JSONEncoder().encode([1, 2]), isinstance(1, lib.Rule),
issubclass(decimal.Decimal, numbers.Real), [kind.__name__ for kind in lib.Rule.__subclasses__()])`);
    expect([repr, notices.slice(1)]).toEqual(["('[1;2]', True, True, ['First', 'A', 'B'])", []]);
  }
});

test("an enum's members and sys.argv keep their state, and caches, patches and stubs are named", async () => {
  const session = await namedSession();
  put(session.workspace, { "h.py": "import enum\nclass Size(enum.Enum): SMALL = []", "loose.py": "" });
  await session.run(`import functools, h, importlib.util, sys
from unittest import mock
h.Size.SMALL.value.append(1); vars(h.Size.SMALL)["note"] = 2; sys.argv.append("-v")
@functools.cache
def client(): return []
client(); mock.patch("string.digits", "1").start(); sys.modules["smtplib"] = None
sys.modules["loose"] = importlib.util.module_from_spec(importlib.util.spec_from_file_location("loose", "loose.py"))`);
  await session.restart();
  const { repr, notices } = await session.run("h.Size.SMALL.value, h.Size.SMALL.note, sys.argv");
  expect(repr).toBe("([1], 2, ['', '-v'])");
  expect(notices.join("\n")).toMatch(/started for digits.*had for smtplib.*empty again: `client`.*inside `loose`/s);
});

test("a package that cells imported is named, and not those that it imported", async () => {
  const session = await namedSession();
  const version = (await session.run("import sys; result = 'python3.%d' % sys.version_info.minor")).result;
  put(join(packagesFolder(session.workspace), `${version}`), { "billing.py": "import ledger", "ledger.py": "" });
  await session.run("import billing, json");
  await session.restart();
  expect((await session.run("1")).notices.slice(1)).toEqual([
    "A checkpoint lacks what calls had set inside `billing`.",
  ]);
});

test("a descriptor's number never comes to mean another file", async () => {
  const session = await namedSession();
  await session.run("import os\nfd = os.open('a', os.O_WRONLY | os.O_CREAT)");
  for (const _ of [1, 2]) {
    await session.restart();
    const { notices } = await session.run(`others = [open(f"b{n}", "w") for n in range(5)]
try: os.write(fd, b"x")
except OSError: others = None
assert others is None`);
    expect(notices.join()).toContain("descriptors, which are now closed: `fd`");
  }
});

test("the collector's settings outlive a restart, and a tracing function is named", async () => {
  const session = await namedSession();
  await session.run("import gc, sys; gc.set_threshold(5)");
  await session.restart();
  expect((await session.run("was = gc.isenabled(); gc.disable(); sys.setprofile(lambda *_: 0); was")).repr).toBe(
    "True",
  );
  await session.restart();
  const { repr, notices } = await session.run("gc.isenabled(), gc.get_threshold()[0]");
  expect([repr, notices.at(-1)]).toEqual(["(False, 5)", expect.stringContaining("`the tracing function`")]);
});

test.each([
  ["a thread", "threading.Thread(target=work).start()"],
  ["a thread that goes on", "threading.Thread(target=lambda: (work(), time.sleep(600)), daemon=True).start()"],
  ["a pool's task", "pool = futures.ThreadPoolExecutor(); pool.submit(work)"],
  ["a signal handler", "signal.signal(signal.SIGALRM, work); signal.setitimer(signal.ITIMER_REAL, 0.1)"],
])("what %s does between cells outlives an undo, a crash and a restart", async (_, start) => {
  const { workspace, stateDir } = scratch();
  const runtime = await openRuntime({ python: barePython, workspace, stateDir });
  const open = () => runtime.open({ language: "python", name: "kept" });
  let session = await open();
  const workBetweenCells = async (count: number) => {
    await ok(session, start);
    await session.checkpoint();
    put(workspace, { [`go-${count}`]: "" });
    await expect.poll(() => existsSync(join(workspace, `done-${count}`)), { timeout: 10_000 }).toBe(true);
  };
  // A handler that waited would hold up the checkpoint.
  await ok(
    session,
    `import os, signal, threading, time
from concurrent import futures
rows = []
def work(*signalled):
    while not os.path.exists(f"go-{len(rows) + 1}"):
        if signalled: return signal.setitimer(signal.ITIMER_REAL, 0.01)
        time.sleep(0.01)
    rows.append(len(rows) + 1); os.mkdir(f"done-{len(rows)}")`,
  );
  await workBetweenCells(1);
  await ok(session, "rows.append('undone')");
  await session.undo();
  expect((await ok(session, "rows")).repr).toBe("[1]");
  await workBetweenCells(2);
  await session.run("rows.clear(); os._exit(1)");
  expect((await ok(session, "rows")).repr).toBe("[1, 2]");
  await workBetweenCells(3);
  await session.close();
  session = await open();
  expect((await ok(session, "rows")).repr).toBe("[1, 2, 3]");
  await session.undo({ to: 2 });
  expect((await ok(session, "rows")).repr).toBe("[1]");
});

describe("an undo with no standby to take over", () => {
  const THREAD = "import threading, time\nthreading.Thread(target=time.sleep, args=[600], daemon=True).start()";
  async function afterCells(...cells: string[]) {
    const here = await project({}, { python: dataPython });
    for (const cell of [THREAD, ...cells]) await ok(here.session, cell);
    return { ...here, undo: await here.session.undo() };
  }

  test("costs nothing that the cell never touched", async () => {
    const { session, undo } = await afterCells(
      `import pandas, sqlite3
rows = [{"n": n} for n in range(100_000)]; frame = pandas.DataFrame(rows); lazy = (row for row in rows)
db = sqlite3.connect(":memory:"); log = open("log", "a"); ids = [id(rows), id(rows[0]), id(frame)]`,
      "write('plain', 'x'); added = 1",
    );
    expect(undo.notices[0]).toContain("the variables and 1 file are back as they were");
    const check =
      "ids == [id(rows), id(rows[0]), id(frame)], next(lazy), db.execute('select 1').fetchone(), log.write('x')";
    expect((await ok(session, `${check}, 'added' in globals()`)).repr).toBe("(True, {'n': 0}, (1,), 1, False)");
  });

  test("puts back frames and options, keeps a thread's list, and names a generator that a function has used", async () => {
    const { session, undo } = await afterCells(
      `import pandas
frame, seen, go = pandas.DataFrame({"a": [1]}), [], threading.Event()
pandas.set_option("display.precision", 2)
def work(into): go.wait(); into.append("thread")
worker = threading.Thread(target=work, args=[seen]); worker.start()
lazy, other = iter(n for n in [1, 2]), (n for n in [1])
def step(): next(lazy)`,
      "frame.loc[0, 'a'] = 2; seen.append('undone'); pandas.set_option('display.precision', 3); step()",
    );
    expect(undo.notices).toContain("These cannot go back, and may have changed: `lazy`.");
    const check = "go.set(); worker.join(); int(frame.a[0]), seen, pandas.get_option('display.precision')";
    expect((await ok(session, check)).repr).toBe("(1, ['thread'], 2)");
  });

  test("puts back what pickling hooks leave out, ties to vars() and the order of sets", async () => {
    const { session, undo } = await afterCells(
      `import argparse, pandas
class Model:
    def __getstate__(self): return {"size": self.size}
    def __setstate__(self, state): self.size, self.history = state["size"], []
a, b, frame, other = Model(), Model(), pandas.DataFrame({"a": [1]}), pandas.DataFrame({"z": [1]})
a.size, b.size, a.history, b.history, frame.name, other.name = 1, 1, [1], [1], "jan", "feb"
options = vars(arguments := argparse.Namespace(rate=1))
numbers, frozen = {7, 15}, frozenset([7, 15]); orders = [*numbers, *frozen]`,
      "a.size = 2; b.history.append(2); frame['b'] = 1; arguments.rate = 9; numbers.add(1)",
    );
    expect(undo.notices[0]).toContain("back as they were");
    const check = `options["rate"] += 1
a.history, b.history, list(frame), frame.name, other.name, arguments.rate, orders == [*numbers, *frozen]`;
    expect((await ok(session, check)).repr).toBe("([1], [1], ['a'], 'jan', 'feb', 2, True)");
  });

  test("takes back what was registered with an ABC, and names a list of subclasses that has grown", async () => {
    const { session, undo } = await afterCells(
      "import abc, numbers\nclass Base(abc.ABC): pass\nclass Rule(Base): pass\nRule.register(str)",
      "Rule.register(int); numbers.Real.register(str); assert isinstance(1, Base)\nclass Bad(Rule): pass",
    );
    expect(undo.notices).toContain("These cannot go back, and may have changed: `Rule.__subclasses__()`.");
    const check =
      "isinstance(1, Base), isinstance('', Base), isinstance('', numbers.Real), isinstance(.5, numbers.Real)";
    expect((await ok(session, check)).repr).toBe("(False, True, False, True)");
    await session.undo({ to: 3 });
    expect((await ok(session, check)).repr).toBe("(True, True, True, True)");
  });

  test("takes back the time zone and an enum's members, and names a patch that was started", async () => {
    const { session, undo } = await afterCells(
      "import enum, os\nfrom unittest import mock\nclass Size(enum.Enum): SMALL = []\nzone = time.tzname",
      "os.environ['TZ'] = 'XYZ-9'; time.tzset(); Size.SMALL.value.append(1); mock.patch('string.digits', '1').start()",
    );
    expect(undo.notices).toContain("These cannot go back, and may have changed: `the patches of mock`.");
    expect((await ok(session, "time.tzname == zone, Size.SMALL.value")).repr).toBe("(True, [])");
  });

  test("takes back settings and patches that the cell was the first to make, and brings them again", async () => {
    const { session, undo } = await afterCells(
      "import gc, json, string, sys, warnings; filters = warnings.filters[:]",
      `import logging; logging.basicConfig(level=10); logging.getLogger("app").setLevel(40); logging.disable(20)
gc.disable(); gc.set_threshold(5); sys.setswitchinterval(0.25); warnings.simplefilter("error")
string.digits = "1"; json.JSONEncoder.extra = 1`,
    );
    expect(undo.notices).toEqual([expect.stringContaining("back as they were")]);
    const check = `import logging; app = logging.getLogger("app")
(app.getEffectiveLevel(), len(app.root.handlers), app.manager.disable, gc.isenabled(), gc.get_threshold()[0] == 5,
 round(sys.getswitchinterval(), 6), warnings.filters == filters, string.digits, hasattr(json.JSONEncoder, "extra"))`;
    expect((await ok(session, check)).repr).toBe("(30, 0, 0, True, False, 0.005, True, '0123456789', False)");
    await session.undo({ to: 3 });
    expect((await ok(session, check)).repr).toBe("(40, 1, 20, False, True, 0.25, False, '1', True)");
  });

  test("names a thread whose work it takes back", async () => {
    const { undo } = await afterCells(
      "rows, go = [], threading.Event()\nloader = threading.Thread(target=lambda: rows.append(go.wait()), name='loader'); loader.start()",
      "go.set(); loader.join()",
    );
    expect(undo.notices.join()).toMatch(/since is lost: .*`loader`/);
  });

  test("does not keep a file open that a cell drops", async () => {
    const { session } = await afterCells("files = {'f': open('a', 'w')}; files['f'].write('x')", "1");
    expect((await ok(session, "del files; open('a').read()")).repr).toBe("'x'");
  });

  test.each(["wal", "delete"])(
    "never leaves a connection (%s) or a file writing into what it has replaced",
    async (mode) => {
      const { session, undo, workspace, read } = await afterCells(
        `import sqlite3
db = sqlite3.connect("a.db", isolation_level=None); db.execute("pragma journal_mode = ${mode}")
db.execute("create table t (n)"); out = open("out", "w"); out.write("1"); out.flush()`,
        "db.execute('insert into t values (2)'); out.write('2'); out.flush(); late = open('out', 'a'); late.write('unflushed')",
      );
      const closed = undo.notices.find((notice) => notice.includes("They are closed")) ?? "";
      expect(closed).toMatch(/`out`.*`db`/);
      for (const code of ["db.execute('insert into t values (3)')", "out.write('3')"])
        expect((await session.run(code)).status).toBe("error");
      await session.close();
      const rows = "import sqlite3; print(sqlite3.connect('a.db').execute('select n from t').fetchall())";
      writeFileSync(join(workspace, "rows.py"), rows);
      expect([byHand(workspace, "python3 rows.py"), read("out")]).toEqual(["[]", "1"]);
    },
  );

  test("gives a module its old code and state, and one that only the undone cell imported a fresh start", async () => {
    const { session } = await afterCells(
      "write('a.py', 'n = 1'); write('b.py', 'seen = []'); import a; a.n += 1",
      "write('a.py', 'n = 10'); import a, b; b.seen.append(1)",
    );
    expect((await ok(session, "import a, b; a.n, b.seen")).repr).toBe("(2, [])");
  });
});
