import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import type { Json } from "../../src/core/json.ts";
import type { RuntimeOptions } from "../../src/index.ts";
import { succeed } from "../python/support.ts";
import { scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

describe.each(["python", "javascript"] as const)("the toolbox in %s", (language) => {
  const isPython = language === "python";
  const code = (name: string, args: object) =>
    isPython
      ? `import json\nresult = ${name}(**json.loads(${JSON.stringify(JSON.stringify(args))}))`
      : `var result = await ${name}(${JSON.stringify(args)})`;

  async function open(options: RuntimeOptions = {}) {
    const { workspace, stateDir } = scratch();
    const runtime = await openRuntime({ workspace, stateDir, ...options });
    const session = await runtime.open({ language, name: "kept" });
    const file = join(workspace, "file");
    return {
      runtime,
      session,
      workspace,
      file,
      call: async (name: string, args: object) => (await succeed(session, code(name, args))).result,
      failure: async (name: string, args: object) => (await session.run(code(name, args))).error?.message,
    };
  }

  /** Whether the background job that wrote its id to this file has ended. */
  const hasEnded = (name: string) => ({
    command: `for _ in $(seq 500); do kill -0 $(cat ${name}) 2>/dev/null || exit 0; sleep 0.02; done; exit 1`,
  });

  test("read says so if a file is not UTF-8", async () => {
    const { session, file } = await open();
    for (const [encoding, notices] of [
      ["utf8", 0],
      ["latin1", 1],
    ] as const) {
      writeFileSync(file, "Köln", encoding);
      expect((await session.run(code("read", { path: "file" }))).notices).toHaveLength(notices);
    }
  });

  test("read gives lines counted from 1, the same for a file with a BOM and CRLF", async () => {
    const { call, failure, file } = await open();
    for (const content of ["é1\nb\u2028\f2\nc3", "\uFEFFé1\r\nb\u2028\f2\r\nc3"]) {
      writeFileSync(file, content);
      expect(await call("read", { path: "file" })).toBe("é1\nb\u2028\f2\nc3");
      expect(await call("read", { path: "file", limit: 1 })).toBe("é1\n");
      expect(await call("read", { path: "file", offset: 2, limit: 1 })).toBe("b\u2028\f2\n");
      expect(await call("read", { path: "file", offset: 3, limit: 9 })).toBe("c3");
      expect(await call("read", { path: "file", offset: 9 })).toBe("");
      expect(await call("read", { path: "file", limit: 0 })).toBe("");
    }
    const lines = Array.from({ length: 30_000 }, (_, index) => `é line ${index + 1}\n`);
    writeFileSync(file, lines.join(""));
    expect(await call("read", { path: "file", offset: 9000, limit: 9000 })).toBe(lines.slice(8999, 17_999).join(""));
    expect(await failure("read", { path: "file", offset: 0 })).toContain("offset must be a whole number from 1 up");
    expect(await failure("read", { path: "file", ofset: 2 })).toContain("ofset");
    expect(await failure("read", { path: "missing" })).toContain("missing");
    writeFileSync(file, Buffer.from("\uFEFFtext", "utf16le"));
    expect(await failure("read", { path: "file" })).toContain("is UTF-16");
  });

  test("write makes folders and writes exactly the text, and bad content leaves the file alone", async () => {
    const { call, failure, workspace } = await open();
    await call("write", { path: "a/b/c.txt", content: "é\r\nx\n" });
    expect(await failure("write", { path: "a/b/c.txt", content: 5 })).toContain("content must be a string");
    expect(readFileSync(join(workspace, "a/b/c.txt"), "utf8")).toBe("é\r\nx\n");
  });

  test("edit changes only the match, whatever the file's encoding and line endings", async () => {
    const { call, file } = await open();
    const edits = [
      ["a\nb\nc", "b", "$& \\1", "a\n$& \\1\nc"],
      ["\xef\xbb\xbfa\r\nb\r\n", "a\nb", "x\ny\nz", "\xef\xbb\xbfx\r\ny\r\nz\r\n"],
      ["a\r\nb\r\n", "a\r\nb", "x\r\ny", "x\r\ny\r\n"],
      ["a\r\nb\nc\r\nd\n", "a\nb\nc", "1\n2\n3", "1\r\n2\n3\r\nd\n"],
      ["a\r\nb", "b", "b\nc", "a\r\nb\r\nc"],
      ["a\r\nb\r\n", "\nb", "", "a\r\n"],
      ["caf\xe9 \xff\rold\n", "old", "new", "caf\xe9 \xff\rnew\n"],
      ["caf\xc3\xa9", "é", "è", "caf\xc3\xa8"],
    ];
    for (const [before = "", old_text, new_text, after] of edits) {
      writeFileSync(file, before, "latin1");
      await call("edit", { path: "file", old_text, new_text });
      expect(readFileSync(file, "latin1")).toBe(after);
    }

    const around = fc.string({ unit: fc.constantFrom("a", "\n", "\r\n", "\r ", "\xff", "\xc3\xa9", "\0") });
    const endings = fc.constantFrom("\n", "\r\n");
    for (const [head, ending, tail] of fc.sample(fc.tuple(around, endings, around), { seed: 3, numRuns: 40 })) {
      writeFileSync(file, `${head}X${ending}Y${tail}`, "latin1");
      await call("edit", { path: "file", old_text: "X\nY", new_text: "1\n2\n3" });
      expect(readFileSync(file, "latin1")).toBe(`${head}1${ending}2${ending}3${tail}`);
    }
  });

  test("an edit that is not of exactly one match leaves the file untouched and says why", async () => {
    const { failure, file } = await open();
    const content = "aaa\n\tx = 1\nb \xe9\nb\n";
    writeFileSync(file, content, "latin1");
    const attempt = (old_text: string, new_text = "new") => failure("edit", { path: "file", old_text, new_text });
    expect(await attempt("zzz")).toContain("not found in file");
    expect(await attempt("    x = 1")).toContain("other whitespace");
    expect(await attempt("b")).toContain("lines 3 and 4");
    expect(await attempt("aa")).toContain("more than once");
    expect(await attempt("")).toContain("old_text is empty");
    expect(await attempt("aaa", "é")).toContain("not UTF-8");
    expect(readFileSync(file, "latin1")).toBe(content);
  });

  test("edits keep links and modes, take positional arguments, and all take effect when made at once", async () => {
    const { session, file, workspace } = await open();
    writeFileSync(file, "a b c");
    chmodSync(file, 0o755);
    symlinkSync("file", join(workspace, "link"));
    await succeed(
      session,
      isPython
        ? "import concurrent.futures as f\nwith f.ThreadPoolExecutor() as p: list(p.map(lambda c: edit('link', c, c.upper()), 'abc'))"
        : "await Promise.all([...'abc'].map((c) => edit('link', c, c.toUpperCase())))",
    );
    expect(readFileSync(file, "utf8")).toBe("A B C");
    expect([statSync(file).mode & 0o777, lstatSync(join(workspace, "link")).isSymbolicLink()]).toEqual([0o755, true]);
  });

  test("bash gives both streams and the exit code of a fresh shell", async () => {
    const { call, failure, session, workspace } = await open({ sandbox: { env: { KEPT: "k" } } });
    mkdirSync(join(workspace, "sub"));
    const command = 'cat; echo "$KEPT$ADDED $(basename $PWD)"; printf "\\xff" >&2; export LEFT=1; exit 3';
    expect(await call("bash", { command, cwd: "sub", env: { ADDED: 1 }, input: "é " })).toEqual({
      stdout: "é k1 sub\n",
      stderr: "\uFFFD",
      returncode: 3,
    });
    expect(await call("bash", { command: 'cat; echo "$LEFT$ADDED"; kill -9 $$' })).toMatchObject({
      stdout: "\n",
      returncode: 137,
    });
    expect(await call("bash", { command: "true", input: "x".repeat(500_000) })).toMatchObject({ returncode: 0 });
    expect(await failure("bash", { command: "true", cwd: "nowhere" })).toContain("cwd is not a folder: nowhere");
    const first = await succeed(
      session,
      isPython
        ? "import os, sys\nr = bash('command -v python3; echo -n $PATH')\nresult = r.stdout == r['stdout'] == os.path.dirname(sys.executable) + '/python3\\n' + os.environ['PATH']"
        : "var result = process.execPath === (await bash('command -v node', { timeout: 30 })).stdout.trim()",
    );
    expect(first.result).toBe(true);
  });

  test("bash keeps the head and tail of endless output, and does not wait for a background job", async () => {
    const { call, session } = await open();
    const flood = JSON.stringify("echo first; head -c 30000000 /dev/zero; echo last");
    const { result } = await succeed(
      session,
      isPython
        ? `out = bash(${flood}).stdout\nresult = [len(out) < 9e6, out.replace(chr(0), '')]`
        : `var out = (await bash(${flood})).stdout; var result = [out.length < 9e6, out.replace(/\\0+/g, '')]`,
    );
    expect(result).toEqual([true, expect.stringMatching(/^first\n\n\[\d+ bytes left out.*\nlast\n$/)]);
    expect(await call("bash", { command: "sleep 600 & echo started" })).toMatchObject({ stdout: "started\n" });
  });

  test("a timeout kills the command's whole group and reports the output so far", async () => {
    const { call, session } = await open();
    const command = "trap '' TERM; sleep 600 & echo $! > job; echo partial; wait";
    const { error } = await session.run(code("bash", { command, timeout: 2 }));
    expect(error).toMatchObject({ name: "TimeoutError", message: expect.stringMatching(/after 2 s[\s\S]*partial/) });
    expect(await call("bash", hasEnded("job"))).toMatchObject({ returncode: 0 });
  });

  test("an interrupted cell takes its commands with it", async () => {
    const { call, session, workspace } = await open();
    const start = (job: string) => JSON.stringify(`sleep 600 & echo $! > ${job}.part; mv ${job}.part ${job}; wait`);
    const cell = session.run(
      isPython
        ? `import threading\nthreading.Thread(target=bash, args=[${start("one")}]).start()\nbash(${start("two")})`
        : `await Promise.all([bash(${start("one")}), bash(${start("two")})])`,
    );
    const jobs = ["one", "two"];
    await vi.waitUntil(() => jobs.every((job) => existsSync(join(workspace, job))), 30_000);
    await session.interrupt();
    expect(await cell).toMatchObject({ status: "aborted", state: "kept" });
    for (const job of jobs) expect(await call("bash", hasEnded(job))).toMatchObject({ returncode: 0 });
  });

  test("toolboxDir adds and replaces functions, which the model is told of and a checkpoint keeps", async () => {
    const toolboxDir = scratch().workspace;
    const files = {
      "shout.py":
        '\uFEFFfrom _marks import MARK\r\ndef shout(text: str):\r\n    """Says it loudly."""\r\n    return text.upper() + MARK\r\n',
      "_marks.py": 'MARK = "!"',
      "json.py":
        'from json import dumps\nfunction_description = "Reads nothing."\ndef read(path):\n    return dumps(1)',
      "broken.py": "def broken(:",
      "greedy.py": "def open(): pass",
      "shout.ts": '/** Says it loudly. */\nexport function shout(text: string) { return text.toUpperCase() + "!"; }',
      "read.js": 'export const function_description = "Reads nothing.";\nexport function read(path) { return "1"; }',
      "broken.js": "function broken(:",
    };
    for (const [name, text] of Object.entries(files)) writeFileSync(join(toolboxDir, name), text);
    const { runtime, session, call } = await open({ toolboxDir });
    const { notices } = await succeed(session, "held = [shout, read, bash]");
    expect(notices.join("\n")).toMatch(/broken\.(py|js) could not be loaded: SyntaxError/);
    expect(notices.join("\n").includes("open in the toolbox file greedy.py was left out")).toBe(isPython);
    expect(((await call("search_tools", { query: "loudly" })) as Json[])[0]).toMatchObject({ name: "shout" });
    const guide = await runtime.instructions(language);
    for (const told of ["Says it loudly.", "Reads nothing.", "edit(path, old_text, new_text)"]) {
      expect(guide).toContain(told);
    }
    expect(guide).not.toContain("dumps");

    await session.close();
    const again = await runtime.open({ language, name: "kept" });
    const { result } = await succeed(again, "result = [held[0]('a'), held[1]('x'), held[2] == bash]");
    expect(result).toEqual(["A!", "1", true]);
  });
});
