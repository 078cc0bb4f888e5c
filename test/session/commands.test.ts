import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { postedGates } from "../../src/calls/posted-gates.ts";
import { sessionFolder } from "../../src/session/named.ts";
import { ok, otherHost, project, put } from "../history/support.ts";
import { BACKENDS, lacking, serve } from "../sandbox/support.ts";
import { scratch } from "../support/machine.ts";
import { processesIn } from "../support/processes.ts";
import { openRuntime } from "../support/session.ts";

const PATIENTLY = { timeout: 30_000 };

test.each(["python", "javascript"] as const)(
  "a command has its arguments, input, folder and variables: %s",
  async (language) => {
    const { session, workspace } = await project({ "sub/a": "" }, { language });
    const script = 'printf "%s|" "$1" "$PWD" "$MINE"; cat; echo bad >&2; exit 3';
    const options = { cwd: "sub", env: { MINE: "é $HOME" }, input: "in" };
    expect(await session.exec(["sh", "-c", script, "sh", "a b; *"], options)).toMatchObject({
      status: "exited",
      exitCode: 3,
      stdout: `a b; *|${workspace}/sub|é $HOME|in`,
      stderr: "bad\n",
    });
    const bytes = Uint8Array.from({ length: 3_000_000 }, (_, at) => at);
    await session.exec(["sh", "-c", "cat > copy"], { input: bytes });
    expect(readFileSync(join(workspace, "copy")).equals(bytes)).toBe(true);
    expect((await session.exec(["true"], { input: bytes })).exitCode).toBe(0);
    expect(await session.exec(["cellhost-no-such-program"])).toMatchObject({
      exitCode: 127,
      stderr: expect.stringContaining("no-such"),
    });
    await expect(session.exec("ls" as never)).rejects.toThrow("list of strings");
  },
);

test("a command runs beside a cell, streams, and ends with its children at a timeout or an abort", async () => {
  const { session, workspace } = await project();
  const cell = session.run("import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\n'went'");
  const stop = new AbortController();
  const sleeper = ["sh", "-c", "sleep 61 & echo begun; sleep 61"];
  const [aborted, late] = await Promise.all([
    session.exec(sleeper, { signal: stop.signal, onOutput: () => stop.abort() }),
    session.exec(sleeper, { timeoutMs: 300 }),
  ]);
  expect([aborted, late]).toMatchObject([
    { status: "aborted", stdout: "begun\n" },
    { status: "timeout", exitCode: 124 },
  ]);
  await vi.waitFor(() => expect(processesIn(workspace).filter(({ argv }) => argv[1] === "61")).toEqual([]), PATIENTLY);
  await session.exec(["touch", "go"]);
  expect(await cell).toMatchObject({ repr: "'went'", stdout: "" });
});

test("an interrupt or a crash of the cell leaves a command alone, and closing stops it", async () => {
  const { session, workspace } = await project();
  const onOutput = vi.fn();
  const waiting = (name) => session.exec(["sh", "-c", `echo; until [ -e ${name} ]; do sleep 0.02; done`], { onOutput });
  const [first, second] = [waiting("go"), waiting("never")];
  await vi.waitFor(() => expect(onOutput).toHaveBeenCalledTimes(2), PATIENTLY);
  await session.run("while True: pass", { timeoutMs: 100 });
  await session.run("import ctypes; ctypes.string_at(0)");
  writeFileSync(join(workspace, "go"), "");
  expect(await first).toMatchObject({ status: "exited", exitCode: 0 });
  await session.close();
  expect([(await second).status, processesIn(workspace)]).toEqual(["aborted", []]);
});

test("a command's bytes come whole in base64, and a reset ends a command as aborted", async () => {
  const { session } = await project({}, { secrets: ["AAECAwQFBgcICQoL"] });
  const input = Buffer.from(Array.from({ length: 100_001 }, (_, at) => at % 256));
  expect((await session.exec(["cat"], { input, stdoutEncoding: "base64" })).stdout).toBe(input.toString("base64"));
  const onOutput = vi.fn();
  const running = session.exec(["sh", "-c", "seq 1000; sleep 30"], { onOutput });
  await vi.waitFor(() => expect(onOutput).toHaveBeenCalled(), PATIENTLY);
  await session.reset();
  expect(await running).toMatchObject({ status: "aborted", stderr: expect.stringContaining("reset") });
});

test("a command's files are undone, redone and replayed like a cell's", async () => {
  const { runtime, session, read, workspace } = await project({ a: "old" });
  await ok(session, "n = 1");
  const { files } = await session.exec(["sh", "-c", "cat > a; touch b"], { input: "new" });
  expect(files).toEqual([
    { path: "a", change: "modified" },
    { path: "b", change: "created" },
  ]);
  await session.undo();
  expect([read("a"), existsSync(join(workspace, "b")), await session.get("n")]).toEqual(["old", false, 1]);
  await session.redo();
  expect((await ok(session, "result = open('a').read()")).result).toBe("new");
  await session.close();
  writeFileSync(join(workspace, "a"), "other");
  expect(await runtime.replay(session.runId)).toMatchObject({ matched: true, cells: 2 });
});

test.for(BACKENDS)("a command is confined as a cell is: %s", async (backend, { skip }) => {
  skip(...lacking(backend));
  const { session, folder, stateDir } = await project({}, { sandbox: { backend } });
  writeFileSync(join(folder, "canary"), "secret");
  const { url, asked } = await serve();
  const tries = [
    ["cat", join(folder, "canary")],
    ["touch", join(folder, "planted")],
    ["ls", join(stateDir, "runs")],
    ["python3", "-c", `import urllib.request as u; u.urlopen("${url}", timeout=5)`],
  ];
  for (const argv of tries)
    expect(await session.exec(argv)).toMatchObject({ stdout: "", exitCode: expect.toBeOneOf([1, 2]) });
  expect([existsSync(join(folder, "planted")), asked]).toEqual([false, []]);
  expect((await session.exec(["env"])).stdout).not.toContain("VITEST");
});

test("a kill during a command leaves what it had changed in history", async () => {
  const place = scratch();
  put(place.workspace, { a: "old" });
  const host = otherHost(place);
  await host.run("x = 1");
  await host.checkpoint();
  void host.exec(["sh", "-c", "echo new > a; sleep 61"]);
  const journal = join(sessionFolder(place.stateDir, place.workspace, "work"), "history.jsonl");
  await vi.waitUntil(() => readFileSync(journal, "utf8").includes('"path":"a"'), PATIENTLY);
  await host.kill();
  const session = await (await openRuntime({ workspace: place.workspace, stateDir: place.stateDir })).open({
    name: "work",
  });
  expect((await session.undo()).notices[0]).toMatch(/^Undid command 2/);
  expect([readFileSync(join(place.workspace, "a"), "utf8"), await session.get("x")]).toEqual(["old", 1]);
});

test("what a command does beside a cell at its gate can be restored after a kill", async () => {
  const place = scratch();
  const { workspace, stateDir } = place;
  put(workspace, { a: "old" });
  const host = otherHost(place);
  void host.run("open('began', 'w').close(); tools.pay()");
  await vi.waitUntil(() => postedGates(stateDir).length, PATIENTLY);
  await host.exec(["rm", "a"]);
  await host.kill();
  const session = await (await openRuntime({ workspace, stateDir })).open({ name: "work" });
  await session.restore("a");
  expect(readFileSync(join(workspace, "a"), "utf8")).toBe("old");
});

test("the undo of a command that outlasted its step says where the rest is", async () => {
  const { session, workspace, read } = await project({ late: "old" });
  const running = session.exec(["sh", "-c", "touch early; until test -e go; do sleep 0.01; done; echo new > late"]);
  await vi.waitUntil(() => existsSync(join(workspace, "early")), PATIENTLY);
  await ok(session, "1");
  put(workspace, { go: "" });
  await running;
  const { notices } = await session.undo({ cells: 2 });
  expect(notices.join()).toMatch(/with these exceptions.*as an outside entry/);
  await session.restore("late");
  expect([existsSync(join(workspace, "early")), read("late")]).toEqual([false, "old"]);
});
