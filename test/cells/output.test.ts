import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { formatCell } from "../../src/index.ts";
import { dataPython } from "../support/machine.ts";
import { openCells, PNG } from "./support.ts";

describe.each(["python", "javascript"] as const)("%s", (language) => {
  const pick = (python, js) => (language === "python" ? python : js);

  test("a model reads what a terminal would show, and the caller gets what was printed", async () => {
    const { session, ok, text } = await openCells(language);
    let streamed = "";
    const bars = pick(
      'for n in range(6000): print(f"\\r\\x1b[32mstep {n}\\x1b[0m" + ("\\nwarning\\n" if n == 3000 else ""), end="")',
      'for (let n = 0; n < 6000; n++) process.stdout.write("\\r\\x1b[32mstep " + n + "\\x1b[0m" + (n === 3000 ? "\\nwarning\\n" : ""))',
    );
    const cell = await session.run(bars, { onOutput: (output) => (streamed += output.text) });
    expect(formatCell(cell)).toBe("step 3000\nwarning\nstep 5999");
    expect([cell.truncated, cell.stdout.includes("warning"), streamed.split("\r").length]).toEqual([true, false, 6001]);

    const coloured = await text(
      pick('for n in range(9000): print(f"\\x1b[1m{n}")', 'for (let n = 0; n < 9000; n++) console.log("\\x1b[1m" + n)'),
    );
    const [, head, missing, how, tail] = /^(.*)\n\[… (\d+) bytes cut\. (read_output\(.*?)\).*?\]\n(.*)$/s.exec(
      coloured,
    );
    const middle = await ok(`result = ${pick("", "await ")}${how}, ${missing})`);
    expect(head + middle.result + tail).toBe(Array.from({ length: 9000 }, (_, n) => n).join("\n"));

    const shell = (command) => text(`${pick("", "await ")}bash("${command}")`);
    expect(await shell("yes again | head -9000; echo bad >&2; exit 2")).toBe(
      "again\n[the line above: 8,999 more times]\n[stderr]\nbad\n[exit code 2]",
    );
  });

  test("a long value keeps its head and tail, and can be paged", async () => {
    const { ok } = await openCells(language);
    const list = await ok(pick("list(range(20000))", "Array.from({ length: 20000 }, (_, n) => n)"));
    expect(list.repr).toMatch(/^\[ ?0, 1, .*read_output\("value-1".* 19999 ?\]$/s);
    const whole = await ok(`result = ${pick("", "await ")}read_output("value-1", 0, 1000000)`);
    expect(JSON.parse(String(whole.result))).toEqual(Array.from({ length: 20_000 }, (_, n) => n));
    expect((await ok(pick('"x" * 99999 + "end"', '"x".repeat(99999) + "end"'))).repr).toMatch(/xend'$/);
  });

  test("image files and MCP images are displayed in their place, and read says what a binary file is", async () => {
    const { ok, text, workspace } = await openCells(language);
    writeFileSync(join(workspace, "dot.png"), Buffer.from(PNG, "base64"));
    writeFileSync(join(workspace, "data.bin"), Buffer.from([1, 0, 2]));
    const print = pick("print", "console.log");
    const blocks = JSON.stringify([
      { type: "text", text: "two" },
      { type: "image", mimeType: "image/png", data: PNG },
    ]);
    const html = '{"mimeType": "text/html", "data": "<p>three</p>"}';
    const cell = await ok(
      `${print}("one"); display("dot.png"); display(${blocks}); display(${html}); ${print}("four")`,
    );
    expect(cell.displays.map(({ data }) => data)).toEqual([PNG, PNG, "<p>three</p>"]);
    expect(cell).toMatchObject({ stdout: "one\ntwo\nfour\n", placements: [{ line: 1 }, { line: 2 }, { line: 2 }] });
    expect(formatCell(cell)).toContain("one\ntwo\nthree\nfour\n");
    expect(await text('display("gone.png")')).toContain("gone.png was not displayed");
    expect(await text('read("dot.png")')).toContain("display(path) shows it");
    expect(await text('read("data.bin")')).toContain("data.bin is binary");
  });

  test("a map says how many calls follow, and set binds bytes", async () => {
    const following = [];
    const approve = (gate) => following.push(gate.following) > 0;
    const { session, ok } = await openCells(language, {
      approve,
      tools: { send: { effects: ["email"], execute: () => 1 } },
    });
    await ok(pick("tools.send.map([{}, {}, {}])", "await tools.send.map([{}, {}, {}])"));
    expect(following.map((count) => count ?? 0).sort()).toEqual([0, 1, 2]);
    await session.set("data", new Uint8Array([0, 255]));
    expect((await ok("data")).repr).toBe(pick("b'\\x00\\xff'", "Uint8Array(2) [ 0, 255 ]"));
  });
});

test("IPython.display works without IPython, and libraries do not take it for the real one", async () => {
  const { ok, text, workspace } = await openCells("python", { python: process.env.CELLHOST_TEST_PYTHON });
  writeFileSync(join(workspace, "dot.png"), Buffer.from(PNG, "base64"));
  // An interpreter that has IPython must not find it.
  await ok(
    "import sys; sys.path[:] = [entry for entry in sys.path if 'site-packages' not in entry and 'dist-' not in entry]",
  );
  expect(await text("exec(compile('import IPython', '/lib/site-packages/a.py', 'exec'))")).toContain(
    "No module named 'IPython'",
  );
  expect(await text("import IPython; IPython.get_ipython().ev('1'), eval('f()', {'f': IPython.get_ipython})")).toBe(
    "(1, None)",
  );
  const cell = await ok(`from IPython.display import display, HTML, Image, Markdown, JSON, Audio, clear_output
display(Image("dot.png")); clear_output(wait=True)
display(Markdown("# Title"), Image(filename="dot.png", width=9), JSON({"a": 1}), Audio("a.wav"))
HTML("<i>last</i>")`);
  expect(formatCell(cell)).toBe('# Title\n{"a": 1}\nAudio: a.wav\nlast\n[displayed: image/png]');
});

test("tables, charts and figures are each shown once, with text that a model can use", async () => {
  const { ok, text } = await openCells("python", { python: dataPython });
  const table = await ok(`import pandas as pd, numpy as np, matplotlib.pyplot as plt
frame = pd.DataFrame({f"a_long_column_{n}": [n] for n in range(30)})
print("before"); display(frame); print("after"); frame`);
  expect(table.placements).toEqual([{ line: 1, lines: 2 }, { isValue: true }]);
  expect(table.repr).toContain("a_long_column_15");
  expect(await text("frame.iloc[:, :2].style")).toBe("  | a_long_column_0 | a_long_column_1\n0 | 0 | 1");

  const figures = async (code: string) => (await ok(code)).displays.length;
  expect(await figures("fig, ax = plt.subplots(); ax.plot([1]); fig")).toBe(1);
  expect(await figures("fig, ax = plt.subplots(); ax.plot([2]); fig.show(); plt.show(); fig")).toBe(1);
  expect(await figures("fig, ax = plt.subplots(); display(fig); plt.title('changed');")).toBe(2);
  expect(await figures("plt.plot([1, 3]); plt.show(); plt.savefig('late.png')")).toBe(1);
  expect(await text("int(plt.imread('late.png').min())")).toBe("0");

  const { result } = await ok(`days = pd.to_datetime(["2031-01-02", None])
result = [
    pd.DataFrame({"kg": [1]}, index=days[:1]), pd.DataFrame({"k": ["a"], "n": [1]}).set_index("k", drop=False),
    pd.DataFrame({"k": ["a", "a"]}).groupby("k")[["k"]].count(), pd.Series([1, 2], index=["a", "a"]),
    days.values.astype("datetime64[ns]"), pd.Series([5], index=pd.period_range("2031-01", periods=1, freq="M")),
]`);
  expect(result).toEqual([
    [{ index: "2031-01-02T00:00:00", kg: 1 }],
    [{ k: "a", n: 1 }],
    [{ k_: "a", k: 2 }],
    [
      ["a", 1],
      ["a", 2],
    ],
    ["2031-01-02T00:00:00.000000000", null],
    { "2031-01": 5 },
  ]);
});
