import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { ok, project } from "../history/support.ts";
import { BACKENDS, lacking, serve } from "../sandbox/support.ts";
import { processesIn } from "../support/processes.ts";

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
