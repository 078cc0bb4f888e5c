import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { sessionFolder } from "../../src/session/named.ts";
import { cli, root, scratch } from "../support/machine.ts";
import { processesIn } from "../support/processes.ts";
import { openRuntime } from "../support/session.ts";

/** A named session that can be closed and opened again, as after a restart. */
async function named(options = {}, language = "python") {
  const { workspace, stateDir } = scratch();
  const runtime = await openRuntime({ workspace, stateDir, ...options });
  const open = () => runtime.open({ name: "work", language });
  const sessions = (...args) =>
    spawnSync(process.execPath, [cli, "sessions", ...args, "--workspace", workspace, "--state-dir", stateDir], {
      encoding: "utf8",
    });
  return { runtime, workspace, stateDir, open, sessions, folder: sessionFolder(stateDir, workspace, "work") };
}

async function saveEach(open, ...cells) {
  await using session = await open();
  for (const code of cells) {
    expect((await session.run(code)).error).toBeUndefined();
    await session.checkpoint();
  }
}

test("a name continues its session, in its language and in its workspace only", async () => {
  const { runtime, open } = await named({}, "typescript");
  await saveEach(open, "const n: number = 1");
  await expect(runtime.open({ name: "work", language: "python" })).rejects.toThrow("is in typescript");
  const again = await runtime.open({ name: "work" });
  expect(await again.run("n")).toMatchObject({ repr: "1", state: "restored" });
  expect(await again.run("n")).toMatchObject({ state: "kept", notices: [] });
  const elsewhere = await runtime.open({ name: "work", workspace: scratch().workspace });
  expect(await elsewhere.names()).toEqual([]);
});

test.each(["../x", "", ".", "a/b", "-rf", "a\0", "x".repeat(201)])("the name %j is refused", async (name) => {
  await expect((await openRuntime()).open({ name })).rejects.toMatchObject({ code: "invalid_argument" });
});

test("a name is open in one place at a time", async () => {
  const { open, sessions, workspace, stateDir } = await named();
  await open();
  await expect(open()).rejects.toMatchObject({ code: "session_locked" });
  const args = [cli, "exec", "--session", "work", "-c", "1", "--workspace", workspace, "--state-dir", stateDir];
  const other = spawnSync(process.execPath, args, { encoding: "utf8" });
  expect([other.status, other.stderr]).toEqual([2, expect.stringContaining(`already open in process ${process.pid}`)]);
  expect(sessions("remove", "work").status).toBe(2);
});

test("the state before a long cell is saved while that cell runs", async () => {
  const { open, folder } = await named();
  const session = await open();
  void session.run("n = 1");
  void session.run("import time; time.sleep(50)");
  await vi.waitFor(() => expect(readdirSync(join(folder, "checkpoints"))).toEqual(["1.json"]), 30_000);
});

test.each([
  ["python", "big = bytes(range(256)) * 20000"],
  ["javascript", "const big = Buffer.alloc(5e6, 'abc')"],
])("in %s an unchanged large buffer is written once", async (language, code) => {
  const { open, folder } = await named({}, language);
  const largest = () =>
    readdirSync(join(folder, "parts"))
      .map((name) => statSync(join(folder, "parts", name)))
      .filter(({ size }) => size >= 5e6);
  await saveEach(open, code);
  const [before] = largest();
  await saveEach(open, "n = 1", "n = 2");
  expect(largest()).toMatchObject([{ ino: before.ino, mtimeMs: before.mtimeMs }]);
});

describe("on a bad day", () => {
  const part = (folder) => join(folder, "parts", readdirSync(join(folder, "parts"))[0]);
  test.each([
    ["is cut off", (folder) => truncateSync(join(folder, "checkpoints/2.json"), 40)],
    ["has a changed part", (folder) => writeFileSync(part(folder), "x", { flag: "r+" })],
    ["lacks a part", (folder) => rmSync(part(folder))],
  ])("a checkpoint that %s gives way to the one before", async (_, damage) => {
    const { open, folder } = await named();
    await saveEach(open, "n = 1", "n = 2; big = bytes(5_000_000)");
    damage(folder);
    const cell = await (await open()).run("n");
    expect(cell).toMatchObject({ repr: "1", state: "restored" });
    expect(cell.notices.join(" ")).toMatch(/after cell 2 is damaged.*cell 2 \(`n = 2/);
  });

  test("a restore that hangs is set aside, and can be brought back", async () => {
    const { open, workspace, sessions } = await named({ checkpoints: { timeoutMs: 3000 } });
    writeFileSync(join(workspace, "slow.py"), "class Thing: pass");
    await saveEach(open, "n = 1", "import slow; n = slow.Thing()");
    writeFileSync(join(workspace, "slow.py"), "import time; time.sleep(50)");
    const session = await open();
    const cell = await session.run("n");
    expect([cell.repr, cell.notices[0]]).toEqual(["1", expect.stringMatching(/did not finish in time.*set aside/)]);
    await session.close();
    await saveEach(open, "n = 3", "n = 4", "n = 5");

    writeFileSync(join(workspace, "slow.py"), "class Thing: pass");
    expect(sessions("recover", "work").status).toBe(0);
    expect((await (await open()).run("type(n).__name__")).repr).toBe("'Thing'");
  });

  test("a kill from outside during a restore does not cost the checkpoint", async () => {
    const { open, workspace } = await named();
    writeFileSync(
      join(workspace, "once.py"),
      "import os\nif os.path.exists('die'): os.remove('die'); os.kill(os.getpid(), 9)\nclass Thing: pass",
    );
    await saveEach(open, "n = 1", "import once; n = once.Thing()");
    writeFileSync(join(workspace, "die"), "");
    const cell = await (await open()).run("import os; type(n).__name__, os.path.exists('die')");
    expect([cell.repr, cell.notices]).toEqual(["('Thing', False)", [expect.stringContaining("after cell 2")]]);
  });

  test("a value that crashes the save spares the session and the last good checkpoint", async () => {
    const { open, folder } = await named();
    await saveEach(open, "n = 1");
    const session = await open();
    await session.run("import os\nclass Bomb:\n  def __reduce__(self): os.abort()\nbomb = Bomb()");
    await expect(session.checkpoint()).rejects.toMatchObject({ code: "checkpoint_failed" });
    expect(readdirSync(join(folder, "checkpoints"))).toEqual(["1.json"]);
    await session.run("del bomb");
    await session.checkpoint();
  });

  test("a disk that takes no more is reported, and saving goes on once it does", async () => {
    const { open, folder } = await named({ checkpoints: { debounceMs: 0 } });
    await saveEach(open, "n = 1");
    execFileSync("ln", ["-s", "/dev/full", join(folder, "checkpoints/2.json.tmp")]);
    const session = await open();
    await session.run("n = 2");
    await expect(session.checkpoint()).rejects.toThrow(/ENOSPC.*after cell 1, is kept/);
    await session.run("n = 3");
    await session.close();
    expect(await (await open()).get("n")).toBe(3);
  });

  test("on a disk that is full from the start, a session still opens and its cells run, with a notice", async () => {
    const { open, folder } = await named();
    await saveEach(open, "n = 1");
    execFileSync("ln", ["-s", "/dev/full", join(folder, "runs.json.tmp")]);
    const cell = await (await open()).run("n");
    expect(cell.repr).toBe("1");
    expect(cell.notices.join()).toMatch(/ENOSPC.*cannot be resumed/);
  });

  test("a checkpoint from a newer release is refused and left alone", async () => {
    const { open, folder } = await named();
    await saveEach(open, "n = 1");
    writeFileSync(join(folder, "checkpoints/2.json"), '{"version":99}');
    await expect(open()).rejects.toMatchObject({ code: "unsupported_format" });
    expect(readdirSync(join(folder, "checkpoints"))).toEqual(["1.json", "2.json"]);
  });
});

test("a session in the first stored format opens whole", async () => {
  const { open, folder } = await named();
  mkdirSync(folder, { recursive: true });
  cpSync(join(root, "test/fixtures/formats/session-v1"), folder, { recursive: true });
  expect((await (await open()).run("rows, same is rows, len(text)")).repr).toBe("([1, 2], True, 5)");
});

test("a fork can take a name, but not one in use; sessions can be listed and removed", async () => {
  const { open, runtime, sessions } = await named();
  const session = await open();
  await session.run("n = 1");
  await (await session.fork({ name: "other" })).close();
  await expect(session.fork({ name: "other" })).rejects.toMatchObject({ code: "session_exists" });
  await session.reset();
  await session.close();
  expect(await (await open()).run("'n' in globals()")).toMatchObject({ repr: "False", notices: [] });
  expect(JSON.parse(sessions("--json").stdout)).toMatchObject([
    { name: "other", open: false, step: 1 },
    { name: "work", open: true },
  ]);
  await using other = await runtime.open({ name: "other" });
  expect(await other.get("n")).toBe(1);
  await other.close();
  expect(sessions("rm", "other").status).toBe(0);
  expect(sessions("show", "other").stderr).toContain("has no session");
});

test.runIf(process.platform === "linux")(
  "many named sessions share a few processes, and wake with their variables",
  async () => {
    const { runtime, workspace } = await named({ limits: { maxLiveSessions: 2 } });
    const sessions = await Promise.all([0, 1, 2, 3, 4, 5].map((n) => runtime.open({ name: `s${n}` })));
    await Promise.all(sessions.map((session, n) => session.run(`n = ${n}`)));
    expect(await Promise.all(sessions.map((session) => session.get("n")))).toEqual([0, 1, 2, 3, 4, 5]);
    expect(processesIn(workspace).filter(({ role }) => role === "guest")).toHaveLength(2);
  },
);

test.runIf(process.platform === "linux")("an idle named session goes to disk", async () => {
  const { open, workspace } = await named({ limits: { idleMs: 50 } });
  const session = await open();
  await session.run("n = 1");
  await vi.waitFor(() => expect(processesIn(workspace)).toEqual([]), 30_000);
  expect(await session.run("n")).toMatchObject({ repr: "1", state: "restored" });
});

test("what a restore lacks is said by the next cell, though a set and a close come first", async () => {
  const { workspace, stateDir } = scratch();
  const runtime = await openRuntime({ workspace, stateDir });
  const first = await runtime.open({ name: "s" });
  await first.run("lazy = (n for n in [1])");
  await first.close();
  const second = await runtime.open({ name: "s" });
  await second.set("n", 1);
  await second.close();
  const third = await runtime.open({ name: "s" });
  expect((await third.run("n")).notices.join()).toContain("`lazy` (it is a generator)");
  await third.close();
  expect((await (await runtime.open({ name: "s" })).run("n")).notices.join()).not.toContain("lazy");
});
