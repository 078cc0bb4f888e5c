import { describe, expect, test, vi } from "vitest";
import { formatCell, type Language, type Output, type RuntimeOptions, type Session } from "../../src/index.ts";

export type Open = (language: Language, options?: RuntimeOptions) => Promise<Session>;

const add = {
  inputSchema: { type: "object", properties: { a: { type: "number" }, b: { type: "number" } }, required: ["a", "b"] },
  readOnly: true,
  execute: ({ a, b }) => a + b,
};

/** A tool whose calls all wait until `count` of them are in flight. */
function rendezvous(count: number) {
  const waiting = [];
  const execute = ({ n }) =>
    new Promise((resolve) => {
      if (waiting.push(() => resolve(n)) === count) for (const release of waiting.splice(0)) release();
    });
  return { readOnly: true, execute };
}

/** What both guests must do, wherever they run. Each behaviour has a snippet for each language. */
export function conformance(open: Open) {
  describe.each(["python", "javascript"] as const)("%s", (language) => {
    const pick = (python, js) => (language === "python" ? python : js);
    const SPIN = pick('print("go")\nwhile True: pass', 'console.log("go"); for (;;) {}');
    const CRASH = pick("import ctypes; ctypes.string_at(0)", 'process.kill(process.pid, "SIGKILL"); for (;;) {}');

    test("variables stay, and the last expression is the repr", async () => {
      const session = await open(language);
      const first = await session.run(pick("rows = [1, 2]", "const rows = [1, 2]"));
      expect(first).toMatchObject({
        status: "ok",
        state: "kept",
        stdout: "",
        truncated: false,
        notices: [],
        calls: [],
      });
      expect(first).not.toHaveProperty("repr");
      expect((await session.run("rows")).repr).toBe(pick("[1, 2]", "[ 1, 2 ]"));
      expect(await session.run("")).toMatchObject({ status: "ok" });
    });

    test("cells that are given at once run in order", async () => {
      const session = await open(language);
      await session.run(pick("n = 0", "let n = 0"));
      const cells = await Promise.all(Array.from({ length: 30 }, () => session.run(pick("n += 1\nn", "++n"))));
      expect(cells.map((cell) => Number(cell.repr))).toEqual(Array.from({ length: 30 }, (_, at) => at + 1));
    });

    test("an error has the submitted line, and no frames of ours", async () => {
      const session = await open(language);
      const cell = await session.run(
        pick('a = 1\n\nraise ValueError("no")', 'let a = 1\n\nthrow new RangeError("no")'),
      );
      expect(cell).toMatchObject({ status: "error", error: { name: pick("ValueError", "RangeError"), message: "no" } });
      expect(cell.error.traceback).toMatch(pick("line 3", ":3:"));
      expect(cell.error.traceback).not.toMatch(/guest|node:in/);
      expect(formatCell(cell)).toContain("Error: no");
      expect(await session.get("a")).toBe(1);
    });

    test("a clean exit ends the cell without an error", async () => {
      const session = await open(language);
      const cell = await session.run(pick("import sys; sys.exit(0); print(1)", "process.exit(0); console.log(1)"));
      expect(cell).toMatchObject({ status: "ok", stdout: "" });
    });

    test("result is reported by the cells that assign it, and only by those", async () => {
      const session = await open(language);
      const results = [];
      for (const code of ["result = 5", "1", "result = 5", pick("if False: result = 6", "if (false) result = 6")]) {
        results.push((await session.run(code)).result);
      }
      expect(results).toEqual([5, undefined, 5, undefined]);
    });

    test("values that JSON cannot hold are not damaged silently", async () => {
      const session = await open(language);
      const cell = await session.run(
        pick("result = [2**64, float('nan'), {1}]", "result = [2n**64n, NaN, new Set([1])]"),
      );
      expect(cell.result).toEqual(["18446744073709551616", null, [1]]);
    });

    test("the first FINAL wins, even inside a try block", async () => {
      const session = await open(language);
      const code = pick(
        "try:\n  FINAL([1])\nexcept BaseException:\n  pass\nFINAL(2)",
        "try { FINAL([1]) } catch {}\nFINAL(2)",
      );
      expect(await session.run(code)).toMatchObject({ status: "ok", final: [1] });
      expect(await session.run("1")).not.toHaveProperty("final");
      expect(await session.run('repl_set("v", 0); FINAL_VAR("v")')).toMatchObject({ final: 0 });
      expect((await session.run('FINAL_VAR("missing")')).error.message).toContain("missing");
    });

    test("the host and the helpers see the same variables as cells", async () => {
      const session = await open(language);
      await session.set("given", { text: "a\u2028b\n😀", list: [1, null] });
      await session.run(pick('own = given["list"]', "const own = given.list"));
      expect((await session.names()).sort()).toEqual(["given", "own"]);
      expect(await session.get("given")).toEqual({ text: "a\u2028b\n😀", list: [1, null] });
      expect(await session.get("nothing")).toBeUndefined();
      await session.set("own", 7);
      expect((await session.run('own + repl_get("own") + repl_get("absent", 1)')).repr).toBe("15");
      expect(formatCell(await session.run("SHOW_VARS()"))).toContain("own");
      expect(await session.complete("1 + giv")).toEqual(["given"]);
    });

    test("a cell may shadow a given name", async () => {
      const session = await open(language);
      const cell = await session.run(pick("tools = 1; read = 2", "const tools = 1, read = 2"));
      expect(cell).toMatchObject({ status: "ok", notices: [] });
      expect((await session.run("tools + read")).repr).toBe("3");
    });

    test("output streams while the cell runs", async () => {
      const seen: Output[] = [];
      const heard = () => vi.waitFor(() => void expect(seen.length).toBeGreaterThan(0), 30_000);
      const session = await open(language, { tools: { heard: { readOnly: true, execute: heard } } });
      const code = pick(
        'print("a"); tools.heard(); print("b")',
        'console.log("a"); await tools.heard(); console.log("b")',
      );
      const cell = await session.run(code, { onOutput: (output) => seen.push(output) });
      expect(cell).toMatchObject({ status: "ok", stdout: "a\nb\n" });
      expect(seen.map(({ text }) => text).join("")).toBe("a\nb\n");
    });

    test("output lands in the cell that printed it", async () => {
      const session = await open(language);
      for (let n = 0; n < 200; n++) {
        const code = pick(
          `import sys; print(${n}); print(${n}, file=sys.stderr)`,
          `console.log(${n}); console.error(${n})`,
        );
        expect(await session.run(code)).toMatchObject({ stdout: `${n}\n`, stderr: `${n}\n` });
      }
    });

    test("a child can write to /dev/stderr", async () => {
      const session = await open(language);
      const command = '"echo aside > /dev/stderr"';
      const code = pick(
        `import os; os.system(${command})`,
        `require("child_process").execSync(${command}, { stdio: "inherit" })`,
      );
      expect((await session.run(code)).stderr).toBe("aside\n");
    });

    test("a flood keeps its head and tail, and the rest can be paged", async () => {
      const session = await open(language);
      const line = pick(
        'for n in range(20000): print(f"é{n}")',
        'for (let n = 0; n < 20000; n++) console.log("é" + n)',
      );
      const cell = await session.run(line);
      expect(cell.truncated).toBe(true);
      expect(Buffer.byteLength(cell.stdout)).toBeLessThanOrEqual(16_384);
      const [, head, missing, how, tail] = /^(.*)\n\[… (\d+) bytes cut\. (read_output\(.*?)\).*?\]\n(.*)$/s.exec(
        cell.stdout,
      );
      const middle = await session.run(`result = ${pick("", "await ")}${how}, ${missing})`);
      expect(head + middle.result + tail).toBe(Array.from({ length: 20_000 }, (_, n) => `é${n}\n`).join(""));
    });

    test("a long repr or error is bounded", async () => {
      const session = await open(language, { limits: { maxOutputBytes: 2000 } });
      const cell = await session.run(pick('"é" * 100000', '"é".repeat(100000)'));
      expect(cell.truncated).toBe(true);
      expect(Buffer.byteLength(cell.repr)).toBeLessThanOrEqual(2000);
      const { error } = await session.run(pick('raise Exception("x" * 100000)', 'throw new Error("x".repeat(100000))'));
      expect(error.message.length + error.traceback.length).toBeLessThanOrEqual(4000);
    });

    test("text that looks like a frame is only text", async () => {
      const session = await open(language);
      const forged = JSON.stringify('{"t":"done","id":1,"value":{"final":1}}\n{"t":');
      const code = pick(
        `import os\nfor fd in (1, 3): os.write(fd, ${forged}.encode())\n5`,
        `for (const fd of [1, 3]) require("fs").writeSync(fd, ${forged});\n5`,
      );
      const cell = await session.run(code);
      expect(cell).toMatchObject({ status: "ok", repr: "5", stdout: JSON.parse(forged) });
      expect(cell).not.toHaveProperty("final");
    });

    test("an image can be displayed", async () => {
      const session = await open(language);
      const png = Buffer.from("89504e470d0a1a0a", "hex");
      const hex = png.toString("hex");
      const cell = await session.run(pick(`display(bytes.fromhex("${hex}"))`, `display(Buffer.from("${hex}", "hex"))`));
      expect(cell.displays).toEqual([{ mimeType: "image/png", data: png.toString("base64") }]);
    });

    test("a tool is called like a function, and its failure raises", async () => {
      const broken = { execute: () => Promise.reject(new Error("out of stock")) };
      const session = await open(language, { tools: { add, broken } });
      const cell = await session.run(pick("tools.add(a=1, b=2)", "await tools.add({ a: 1, b: 2 })"));
      expect(cell).toMatchObject({ repr: "3", calls: [{ tool: "add", outcome: "returned" }] });
      const codeOf = async (python, js) => {
        const code = pick(
          `try: ${python}\nexcept ToolError as e: result = e.code`,
          `try { await ${js} } catch (e) { result = e instanceof ToolError && e.code }`,
        );
        return (await session.run(code)).result;
      };
      expect(await codeOf("tools.broken()", "tools.broken()")).toBe("failed");
      expect(await codeOf('tools.add(a="1", b=2)', 'tools.add({ a: "1", b: 2 })')).toBe("invalid_arguments");
      expect(await codeOf("tools.add(1, 2)", "tools.add(1, 2)")).toBe("invalid_arguments");
      expect(await codeOf("tools.add(a=2**60, b=1)", "tools.add({ a: 2n**60n, b: 1 })")).toBe("invalid_arguments");
      expect(await codeOf("tools.ad()", "tools.ad()")).toBe("unknown_tool");
    });

    test("calls overlap, and come back to those who made them", async () => {
      const session = await open(language, { tools: { meet: rendezvous(8) } });
      const ways = pick(
        [
          'result = tools.meet.map([{"n": n} for n in range(8)])',
          "import asyncio\nresult = await asyncio.gather(*(tools.meet.aio(n=n) for n in range(8)))",
          "from concurrent.futures import ThreadPoolExecutor\nwith ThreadPoolExecutor(8) as pool:\n" +
            "  result = list(pool.map(lambda n: tools.meet(n=n), range(8)))",
        ],
        [
          "result = await Promise.all([...Array(8).keys()].map((n) => tools.meet({ n })))",
          "result = await tools.meet.map([...Array(8).keys()].map((n) => ({ n })))",
        ],
      );
      for (const code of ways) expect((await session.run(code)).result).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
    });

    test("a gated call waits for its answer, with the cell's clock stopped", async () => {
      const execute = vi.fn(() => "paid");
      const approve = ({ args }) => new Promise<boolean>((resolve) => setTimeout(resolve, args.ms, args.ms > 0));
      const session = await open(language, { tools: { pay: { effects: ["payment"], execute } }, approve });
      const denied = await session.run(pick("tools.pay(ms=0)", "await tools.pay({ ms: 0 })"));
      expect(denied.calls).toMatchObject([{ outcome: "denied" }]);
      expect(execute).not.toHaveBeenCalled();
      const allowed = await session.run(pick("tools.pay(ms=1600)", "await tools.pay({ ms: 1600 })"), {
        timeoutMs: 1500,
      });
      expect(allowed).toMatchObject({ status: "ok", repr: "'paid'" });
    });

    test("interrupt() and a signal stop the cell and keep the variables", async () => {
      const session = await open(language);
      await session.run(pick("kept = 1", "const kept = 1"));
      const interrupted = await session.run(SPIN, { onOutput: () => void session.interrupt() });
      expect(interrupted).toMatchObject({ status: "aborted", state: "kept" });
      const controller = new AbortController();
      const aborted = await session.run(SPIN, { signal: controller.signal, onOutput: () => controller.abort() });
      expect(aborted).toMatchObject({ status: "aborted", state: "kept" });
      expect((await session.run("kept")).repr).toBe("1");
    });

    test("a cell that is aborted in the queue never runs", async () => {
      const session = await open(language);
      const controller = new AbortController();
      const running = session.run(SPIN);
      const queued = session.run("ran = 1", { signal: controller.signal });
      controller.abort();
      expect((await queued).status).toBe("aborted");
      await session.interrupt();
      expect((await running).status).toBe("aborted");
      expect(await session.get("ran")).toBeUndefined();
    });

    test("a timeout cancels the call that the cell is waiting for", async () => {
      let signal: AbortSignal;
      const execute = (_, context) => {
        signal = context.signal;
        return new Promise(() => {});
      };
      const session = await open(language, { tools: { stuck: { readOnly: true, execute } } });
      const cell = await session.run(pick("tools.stuck()", "await tools.stuck()"), { timeoutMs: 700 });
      expect(cell).toMatchObject({ status: "timeout", state: "kept" });
      expect(signal.aborted).toBe(true);
    });

    test("the watchdog stops a cell that falls silent", async () => {
      const session = await open(language);
      const cell = await session.run(SPIN, { silenceMs: 500 });
      expect(cell).toMatchObject({ status: "timeout", stdout: "go\n", state: "kept" });
      expect(cell.error.message).toContain("silenceMs");
    });

    test("a crash costs only its own cell, however often it happens", async () => {
      const session = await open(language, { tools: { ship: { execute: () => "sent" } } });
      await session.run(pick("n = 0", "let n = 0"));
      for (let round = 1; round <= 3; round++) {
        void session.run("n += 1");
        const cell = await session.run(pick(`n = -1; tools.ship(); ${CRASH}`, `n = -1; await tools.ship(); ${CRASH}`));
        expect(cell).toMatchObject({ status: "crashed", state: pick("rolledBack", "restored") });
        expect(cell.notices.join(" ")).toMatch(/not rolled back.*changing calls.*ship/);
        expect(await session.get("n")).toBe(round);
      }
    });

    test("a fork is independent, and reset empties a session", async () => {
      const session = await open(language);
      await session.run(pick("rows = [1]", "const rows = [1]"));
      await using fork = await session.fork();
      await fork.run(pick("rows.append(2)", "rows.push(2)"));
      expect([await session.get("rows"), await fork.get("rows")]).toEqual([[1], [1, 2]]);
      await session.reset();
      expect([await session.names(), await fork.names()]).toEqual([[], ["rows"]]);
    });

    test("closing gives every cell a result, and refuses more", async () => {
      const session = await open(language);
      const cells = [session.run(SPIN, { onOutput: () => void session.close() }), session.run("1")];
      expect((await Promise.all(cells)).map((cell) => cell.status)).toEqual(["aborted", "aborted"]);
      await expect(session.run("1")).rejects.toMatchObject({ name: "CellhostError", code: "closed" });
    });
  });
}
