import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { connect, HELD, PATIENTLY, site, YES } from "./support.ts";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

describe.each([
  { client: "1.x", http: false },
  { client: "1.x", http: true },
  { client: "2.x", http: false },
  { client: "2026", http: false },
  { client: "2026", http: true },
] as const)("the $client client, over HTTP: $http", (way) => {
  test("cells keep their variables, show images, report progress and stop when cancelled", async () => {
    const at = site();
    const { client, execute } = await connect(at, way);
    const { tools } = await client.listTools();
    expect(tools.map(({ name }) => name)).toEqual([
      "execute",
      "wait",
      "stop",
      "guide",
      "reset",
      "history",
      "undo",
      "redo",
      "restore",
    ]);
    expect(await execute("x = 41")).toMatchObject({ text: "[no output]", isError: false });
    expect(await execute("x / 0")).toMatchObject({ text: expect.stringContaining("ZeroDivisionError"), isError: true });
    const shown = await execute(`import base64\ndisplay(base64.b64decode("${PNG}"))`);
    expect(shown.content[1]).toEqual({ type: "image", mimeType: "image/png", data: PNG });

    const cancel = new AbortController();
    const onprogress = ({ message = "" }) => message === "step two" && cancel.abort();
    const cancelled = execute(`print("step one\\nstep two")\n${HELD}`, {}, { signal: cancel.signal, onprogress });
    await expect(cancelled).rejects.toThrow(/abort/i);
    expect((await execute("x + 1")).text).toBe("42");
  });

  test("gates become elicitations, only a yes reaches the tool, and the cell runs once", async () => {
    const at = site();
    const answers = [
      YES,
      { action: "decline" },
      { action: "decline", content: YES.content },
      { ...YES, content: { approve: false } },
      YES,
    ];
    const asked: string[] = [];
    const { execute } = await connect(at, { ...way, elicit: ({ message }) => answers[asked.push(message) - 1] });
    const reply = await execute(`open("runs", "a").write("x")
for n in range(5):
    try: tools.pay(n=n); print("paid")
    except ToolError as error: print(error.code)`);
    expect(reply.text).toBe("paid\ndenied\ndenied\ndenied\npaid\n[files] created runs");
    expect(readFileSync(at.ledger, "utf8").match(/\d/g)).toEqual(["0", "4"]);
    expect(readFileSync(join(at.workspace, "runs"), "utf8")).toBe("x");
    expect(asked[3]).toMatch(/pay.*payment.*"n": 3/s);
  });
});

test("a slow cell hands back a handle, which gives its result as often as asked or stops it", async () => {
  const at = site();
  const { call, execute, finish } = await connect(at, { args: ["--reply-within", "200"] });
  let slow = await execute(`x = 1\nprint("begun")\n${HELD}\n"ended"`);
  const { handle } = slow;
  while (!slow.text.includes("[latest output]\nbegun")) slow = await call("wait", { handle });
  expect(slow).toMatchObject({ isError: false, text: expect.stringContaining("still running") });
  expect((await call("wait", { handle })).text).not.toContain("begun");

  const queued = await execute('open("queued", "w")');
  expect(queued.text).toContain(`queued behind ${handle}`);
  expect((await call("stop", { handle: queued.handle })).text).toContain("before it started");
  at.release();
  expect((await finish(slow)).text).toBe("begun\n'ended'\n[files] created go");
  expect((await call("wait", { handle })).text).toBe("begun\n'ended'\n[files] created go");
  expect(existsSync(join(at.workspace, "queued"))).toBe(false);

  const endless = await execute('x = 2\nopen("spinning", "w")\nwhile True: pass');
  await expect.poll(() => existsSync(join(at.workspace, "spinning")), PATIENTLY).toBe(true);
  const stopped = await call("stop", { handle: endless.handle });
  expect(stopped).toMatchObject({ isError: false, text: expect.stringContaining("[aborted]") });
  expect((await finish(await execute("x"))).text).toBe("2");
  expect(await call("wait", { handle: "cell-0" })).toMatchObject({
    isError: true,
    text: expect.stringContaining("no cell"),
  });
});

test("unfinished cells are bounded, and one beyond the bound is refused and not run", async () => {
  const at = site();
  const { execute, finish } = await connect(at, { args: ["--reply-within", "0"] });
  await execute(`n = 0\n${HELD}`);
  const queued = await Promise.all(Array.from({ length: 63 }, () => execute("n += 1")));
  expect(await execute("n += 100")).toMatchObject({ isError: true, text: expect.stringContaining("64 cells are") });
  at.release();
  for (const reply of queued.slice(-1)) await finish(reply);
  expect((await finish(await execute("n"))).text).toBe("63");
});

test("each process and language has its own default session, and a named one outlives its server", async () => {
  const at = site();
  const [one, two] = await Promise.all([connect(at), connect(at)]);
  await one.execute("x = 1");
  expect((await one.execute("x", { session: "" })).text).toBe("1");
  expect((await two.execute("x")).text).toContain("NameError");
  expect((await one.execute("typeof x as string", { language: "typescript" })).text).toBe("'undefined'");

  await one.execute("const kept = 7", { session: "work", language: "javascript" });
  expect((await one.execute("1", { session: "work", language: "python" })).text).toContain("is in javascript");
  expect(await two.execute("kept", { session: "work" })).toMatchObject({
    isError: true,
    text: expect.stringContaining("already open"),
  });
  await one.client.close();
  expect((await two.execute("kept", { session: "work" })).text).toMatch(/^7\b/);
});

test("named sessions beyond the runtime's limit go to disk and come back", async () => {
  const { execute } = await connect(site({ limits: { maxLiveSessions: 1 } }));
  await execute("x = 1", { session: "a" });
  await execute("x = 2", { session: "b" });
  expect((await execute("x", { session: "a" })).text).toMatch(/^1\n.*restored/);
  expect((await execute("x", { session: "b" })).text).toMatch(/^2\n.*restored/);
});

test("wrong arguments and images that cannot be sent are named, and the server goes on", async () => {
  const { execute, call } = await connect(site());
  for (const [more, cause] of [
    [{ language: "ruby" }, "python"],
    [{ sesion: "typo" }, "sesion"],
    [{ session: "../up" }, "cannot name a session"],
  ] as const) {
    expect(await execute("1", more)).toMatchObject({ isError: true, text: expect.stringContaining(cause) });
  }
  expect(await call("execute", {})).toMatchObject({ isError: true, text: expect.stringContaining("code") });

  const { text, content } = await execute(`display({"mimeType": "image/svg+xml", "data": "<svg/>"})
display({"mimeType": "image/png", "data": "not base64!"})
for _ in range(4): display(b"\\x89PNG" + bytes(2_500_000))`);
  expect(content.map(({ type }) => type)).toEqual(["text", "image"]);
  expect(text).toMatch(/svg\+xml was not sent.*beyond 5 MiB/s);
});
