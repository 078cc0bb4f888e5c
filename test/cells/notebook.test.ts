import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { dataPython, root } from "../support/machine.ts";
import { openCells } from "./support.ts";

const python = process.env.CELLHOST_TEST_PYTHON;

test("shell escapes run, with the cell's values in them", async () => {
  const { ok, text } = await openCells("python", { python });
  expect(await text("name = 'a b'\nfor n in range(2):\n    !echo {n + 1} $name.txt '$name' >&2")).toBe(
    "1 a b.txt $name\n2 a b.txt $name",
  );
  expect(await text(`!echo x y | awk '{print $2}'; V=v; echo \${V} $V \\\n  more; exit 3`)).toBe(
    "y\nv v more\n[exit code 3]",
  );
  expect(await text("!echo x | awk '{print}'")).toBe("x");
  expect(await text("lines = !printf 'a\\nb\\n'\nlines, lines.s, _exit_code")).toBe("(['a', 'b'], 'a b', 0)");
  expect(await text("def f(local):\n    got = !echo {local}\n    return got\nf(5)")).toBe("['5']");
  expect(await ok("%%bash -s one\ncat\necho $1\necho two >&2")).toMatchObject({ stdout: "one\n", stderr: "two\n" });
  expect(await text("%%bash\necho before; exit 4")).toMatch(/^before\n.*exit status 4/s);
});

test("the common magics do what they do in a notebook", async () => {
  const { ok, text, workspace } = await openCells("python", { python });
  expect(await text("%time total = sum(range(4))\nvalue = %time total + 1\nvalue")).toMatch(
    /^(CPU times.*\nWall time.*\n){2}7$/,
  );
  expect(await text("%%time\nimport asyncio\nawait asyncio.sleep(0, 8)")).toMatch(/Wall time: .*\n8$/);
  expect(await text("%timeit -n 3 -r2 total + 1")).toMatch(/per loop \(mean ± std\. dev\. of 2 runs, 3 loops each\)$/);
  expect(await text("%%timeit -n1 -r1 base = 2\nprint(base + total)")).toMatch(/^8\n.*1 run, 1 loop each/);
  await ok("%%writefile sub/tool.py\nimport sys\n\n  # !not {run}\nGOT = sys.argv[1:]");
  await ok("%%writefile -a sub/tool.py\nMORE = 1\n");
  expect(readFileSync(join(workspace, "sub/tool.py"), "utf8")).toBe(
    "import sys\n\n  # !not {run}\nGOT = sys.argv[1:]\nMORE = 1\n",
  );
  expect(await text("%run sub/tool.py a\nGOT")).toBe("['a']");
  expect(await text("%cd sub\nimport tool\n%cd -q -\ntool.MORE")).toBe(`${workspace}/sub\n1`);
  expect(await text("%env MODE=a b\n%env LEVEL 2\n!echo $MODE $LEVEL\n%env MODE")).toBe(
    "env: MODE=a b\nenv: LEVEL=2\na b 2\n'a b'",
  );
  expect(await text("%load_ext autoreload\n%autoreload 2\n%config InlineBackend.figure_format = 'retina'")).toBe(
    "[no output]",
  );
  expect(await text("def area(r):\n    'Of a circle.'\narea?")).toBe(
    "Type: function\nSignature: area(r)\nOf a circle.",
  );
  expect(await text("area??")).toContain("def area(r):");
  expect(await text("bash?")).toContain("background");
  expect(await text("%%html\n<b>bold</b> move")).toBe("bold move");
  expect(await text("%%sql\nselect 1")).toMatch(/UsageError: The magic %%sql is not available\. These are: %%bash/);
  expect(await text("x = 1\n%%time")).toContain("must be the first line");
});

test("%%capture keeps text, displays and the last value, and %load gives code without running it", async () => {
  const { ok, text } = await openCells("python", { python });
  await ok(`class Card:
    def _ipython_display_(self): display({"text/html": "<b>42</b>", "text/plain": "card"}, raw=True)`);
  expect(await text("%%capture kept\nprint(1)\n!echo 2\ndisplay(Card())\n'last'")).toBe("[no output]");
  expect(await text("str(kept), [output.data for output in kept.outputs]")).toBe(
    `('1\\n2\\n', [{'text/plain': 'card', 'text/html': '<b>42</b>'}, {'text/plain': "'last'"}])`,
  );
  expect(await ok("kept()")).toMatchObject({ stdout: "1\n2\ncard\n'last'\n", displays: [{ data: "<b>42</b>" }] });
  expect(await text("kept.outputs[0]")).toBe("card");
  expect(await text("%%capture kept --no-display\nprint(1); display(2); 3")).toBe("2\n3");
  expect(await text("kept.stdout, kept.outputs")).toBe("('1\\n', [])");
  expect(await text("%%capture kept\ndisplay(4); 1 / 0")).toContain("ZeroDivisionError");
  expect(await text("display(5); kept.show()")).toBe("5\n4");

  await ok("%%writefile answer.py\nran = 1\n@staticmethod\ndef f():\n    pass");
  const loaded = async (line: string) => (await ok(`%load ${line}`)).stdout;
  expect(await text("%load answer.py")).toMatch(/^ran = 1\n@.*pass\n\[notice\].*does not run it/s);
  expect(await loaded("-r 3-4,1:2 answer")).toBe("def f():\n    pass\nran = 1\n");
  expect(await loaded("-s f answer.py")).toBe("@staticmethod\ndef f():\n    pass\n");
  expect(await loaded("-n Card")).toMatch(/^class Card:/);
  expect(await text("ran")).toContain("NameError");
});

test("_ipython_display_ comes before a value's other forms, unless it fails", async () => {
  const { ok, text } = await openCells("python", { python });
  await ok(`class Shown:
    def __init__(self, show): self.show = show
    def _ipython_display_(self): self.show(self)
    def _repr_markdown_(self): return "other form"
def decline(_): raise NotImplementedError`);
  expect(await text("own = Shown(lambda _: print('own')); display(own); own")).toBe("own\nown");
  expect(await text("Shown(display)")).toBe("other form");
  expect(await text("Shown(decline)")).toBe("other form");
  expect(await text("Shown(lambda _: 1 / 0)")).toMatch(/^other form\n\[notice\].*ZeroDivisionError/);
});

test("a line that cannot be Python is a magic without its sign, but a missing variable stays an error", async () => {
  const { ok, text, workspace } = await openCells("python", { python });
  await ok("mkdir sub");
  await ok("cd sub");
  await ok("write('note.txt', 'tea')");
  expect(await text("pwd")).toBe(`'${workspace}/sub'`);
  for (const line of ["ls", "\n  ls -1\n", "ls *.txt", "ls # all"]) expect(await text(line)).toBe("note.txt");
  expect(await text("time 1 + 1")).toMatch(/Wall time.*\n2$/);
  for (const line of ["cat", "cat * 2", "rm - 1", "precision", "reset", "time.sleep(0)", "ls\nls", "ls(1)"])
    expect(await text(line)).toContain("NameError");
  for (const line of ["cat = (1,", "cat note.txt\ncat note.txt"]) expect(await text(line)).toContain("SyntaxError");
  await ok("ls, l, cat = 5, 2, 0");
  expect(await text("ls -l")).toBe("3");
  expect(await text("cat note.txt")).toContain("SyntaxError");
});

test("an exported notebook's calls of get_ipython() work, and no imported module finds a shell", async () => {
  const { ok, text } = await openCells("python", { python });
  await ok(String.raw`%%writefile exported.py
get_ipython().run_line_magic('matplotlib', 'inline')
get_ipython().magic('env MODE=a')
def greet(who):
    get_ipython().system('echo {who} $MODE')
greet('you')
get_ipython().run_cell_magic('capture', 'kept', 'lines = !echo b\nprint(lines)\n5\n')
get_ipython().run_cell_magic('bash', '', 'echo c')
print(kept.stdout, kept.outputs[0].data, get_ipython().getoutput('echo d'))`);
  const printed = "env: MODE=a\nyou a\nc\n['b']\n {'text/plain': '5'} ['d']";
  expect(await text("%run exported.py")).toBe(printed);
  await ok("%reset -f");
  expect(await text("get_ipython().run_cell_magic('time', '', 'n = 2\\nn + 1')")).toMatch(/Wall time.*\n3$/);
  expect(await text("ran = get_ipython().run_cell('n += 1; n'); ran.result, get_ipython().user_ns['n']")).toBe(
    "3\n(3, 3)",
  );
  expect(await text("get_ipython().run_cell('1 / 0').success")).toMatch(/ZeroDivisionError.*False$/s);
  expect(await text("get_ipython().events")).toContain("has no events");

  expect(await text("import exported")).toContain("name 'get_ipython' is not defined");
  await ok("%%writefile library.py\nimport IPython\nshell = IPython.get_ipython()");
  expect(await text("import IPython, library; library.shell, IPython.get_ipython().getoutput('echo e')")).toBe(
    "(None, ['e'])",
  );
});

test("%pip install and !pip install ask install_packages for the packages", async () => {
  const asked = [];
  const approve = ({ args }) => !asked.push(args.names);
  const { text, ok } = await openCells("python", { python, approve });
  await ok("import sys; write('needs.txt', '# pinned\\nwidget-a==1.0  # why\\n\\n')");
  const lines = [
    '%pip install -qU "widget-b>=2" widget-c[x]',
    "pip install widget-d",
    "!{sys.executable} -m pip install -r needs.txt > /dev/null 2>&1",
  ];
  for (const line of lines) expect(await text(line)).toContain("ToolError");
  expect(asked).toEqual([["widget-b>=2", "widget-c[x]"], ["widget-d"], ["widget-a==1.0"]]);
  expect(await text("%pip install -e .")).toContain("has no option -e");
  expect(await text("raise ModuleNotFoundError(name='yaml')")).toContain('install_packages(["PyYAML"])');
  expect(await text("bash('false && pip install x')")).toContain("install_packages");
});

test("errors keep their lines, and strings their text, among magics, indents and fences", async () => {
  const { text } = await openCells("python", { python });
  expect(await text("```python\n%%time\n!true \\\n  a\n1 / 0\n```")).toMatch(/line 5, in <module>\n {4}1 \/ 0/);
  expect(await text("\n\n%time 1 / 0")).toMatch(/line 3, .*ZeroDivisionError/s);
  expect(await text("!true\nx = (1,\n")).toMatch(/line 2.*never closed/s);
  expect(await text("  s = '''\n  !a\n%b'''\n  %pwd\n  s")).toBe("'\\n  !a\\n%b'");
  expect(await text("if True:\nprint(1)")).toContain("IndentationError");
});

test("translation leaves valid Python alone, and moves no line", () => {
  const statement = fc.constantFrom(
    ...[
      "a = 1",
      "",
      "# it's !not %this (",
      "b = (7\n% 4)",
      "c = (a\n!= 2)",
      "d = 7 \\\n%a",
      "e = '#(' + \"'\"",
      "f = 'a\\\n!b'",
    ],
    ...[
      "g = '''\n!ls\n%time \\'''\nx?\n'''",
      'h = r"""\\"\n%%bash\n"""',
      "i = 'a''''\n!b'''",
      "j = f'{a!r}' # ?",
      "k = {1:\n  [2]}",
    ],
    ...["if a:\n    l = '''\n```\n'''", "m = a %a", "print('n=%d' % 1)", "a # b = !c", "n = a!=a"],
  );
  const magic = fc.constantFrom("!echo it's (", "%time x = '''", 'y = !ls "', "len?", "!a \\\n b", "if a:\n  %cd {");
  const samples = fc.sample(fc.tuple(fc.array(statement), magic, fc.array(statement)), { seed: 16, numRuns: 500 });
  const script = `
import ast, json, pathlib, sys
from cellhost_guest.notebook.syntax import translate
def statements(code, first=1):
    return [(node.lineno + first, ast.dump(node)) for node in ast.parse(code).body]
real = [path.read_text() for path in pathlib.Path(ast.__file__).parent.glob("[a-d]*.py")]
assert len(real) > 10 and all(translate(code) == code for code in real)
for before, magic, after in json.load(sys.stdin):
    before, after = "\\n".join(before), "\\n".join(after)
    assert translate(before) == before, before
    head = f"{before}\\n{magic}\\n"
    found, expected = statements(translate(head + after)), statements(before)
    assert "__cellhost_magic__" in found.pop(len(expected))[1], head
    assert found == expected + statements(after, 1 + head.count("\\n")), head + after
print("agreed")`;
  const options = { cwd: join(root, "guests/python"), input: JSON.stringify(samples), encoding: "utf8" as const };
  expect(execFileSync(python ?? dataPython, ["-B", "-c", script], options)).toBe("agreed\n");
});

test("a function with a magic in it, and a class's source, outlast a restart", async () => {
  const { ok, runtime, session } = await openCells("python", { python }, "kept");
  await ok("class Plain:\n    size = 1\ndef greet():\n    !echo hello");
  await ok(
    "from IPython import get_ipython\nget_ipython().run_cell_magic('capture', 'kept', 'def one(): return 1\\n2')",
  );
  await session.close();
  const again = await runtime.open({ language: "python", name: "kept" });
  const cell = await again.run("import inspect; greet(); inspect.getsource(Plain)");
  expect(cell).toMatchObject({ stdout: "hello\n", repr: "'class Plain:\\n    size = 1\\n'" });
  expect(await again.run("kept.show(); get_ipython().ev('one()')")).toMatchObject({ stdout: "2\n", repr: "1" });
});

test("scripts as JavaScript and TypeScript users write them run as cells", async () => {
  const { text, ok } = await openCells("typescript");
  const main = "async function main() { await new Promise((done) => setTimeout(done, 20)); console.log('ran') }\n";
  const guards = ["require.main === module", "import.meta.main", "import.meta.url === 'file://' + process.argv[1]"];
  for (const guard of guards)
    expect(await text(`${main}if (${guard}) {\n  main().catch(console.error)\n}\nexports.a = 1;;`)).toBe("ran\n1");
  await ok("await write('lib.cjs', 'if (require.main === module) console.log(1); exports.n = 2')");
  expect(await text("require('./lib.cjs').n")).toBe("2");
  for (const cell of [
    "async function () { return 1 }",
    "(async (): Promise<number> => 1);",
    "export default async () => 1",
  ]) {
    expect(await text(cell)).toBe("1");
  }
  expect(await text("async function later() { console.log('too soon') }")).toBe("[no output]");
  expect(await text("async function main() { console.log('too soon') }")).toMatch(/^\[notice\] .*not called/);
  await ok("await write('lib.ts', 'export const n: number = 3;\\nif (require.main === module) console.log(1)')");
  expect(await text("import { n } from './lib.ts'; n")).toBe("3");
  expect(await text("async (n) => n")).toContain("AsyncFunction");
  expect(await text("\n```ts\nconst s: string = `\n`;\nthrow new Error(s)\n```\n")).toMatch(/>:5:/);
  expect(
    await text("import { Stats, PathLike, existsSync } from 'node:fs'; const p: PathLike = '.'; existsSync(p)"),
  ).toBe("true");
  expect(await text("import { exists_sync } from 'node:fs'; exists_sync('.')")).toContain(
    "no export named 'exists_sync'",
  );
  expect(await text("await install_packages(['widget-a']);\nimport a from 'widget-a'; a")).toContain(
    "runs before the rest",
  );
  expect(await text("const module = 5; module")).toBe("5");
});
