import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { ok, otherHost, paths, project, sh, treeOf } from "./support.ts";

const FILES = { gone: "1", edited: "1", moved: "1" };
const WORK = "rm gone; echo 2 > edited; mv moved there; mkdir d; echo 2 > d/new";

describe.each(["this runtime", "another process"])("beside a session of %s", (where) => {
  async function beside(code: string) {
    const tools = { pay: { effects: ["payment"], execute: () => "paid" } };
    const here = await project(FILES, { tools, approve: "wait" });
    const other = where === "this runtime" ? await here.runtime.open() : otherHost(here);
    const running = other.run(`import os, time\nwrite("began", "1")\n${code}`).catch(() => {});
    await vi.waitUntil(() => existsSync(join(here.workspace, "began")), 30_000);
    await delay(300); // The other has no way to say that it has gone to sleep.
    return { ...here, running };
  }

  test.each(["time.sleep(60)", "while True: time.sleep(0.005)", "tools.pay()"])(
    "that is in `%s`, a cell is undone whole",
    async (code) => {
      const { session, workspace } = await beside(code);
      const before = treeOf(workspace);
      await sh(session, `${WORK}; touch empty`);
      expect([(await session.undo()).left, treeOf(workspace)]).toEqual([[], before]);
    },
  );

  test("that writes too, deletions come back, and force takes the rest and keeps it", async () => {
    const loop = "n = 0\nwhile os.path.exists('began'): n += 1; write('theirs', str(n)); time.sleep(0.002)";
    const { session, workspace, running, read } = await beside(loop);
    const wait = 'n=$(cat theirs); sleep 0.02; until [ "$(cat theirs)" -gt "$((n + 1))" ]; do sleep 0.01; done';
    await sh(session, `${wait}; rm gone; echo 2 > edited; ${wait}`);
    rmSync(join(workspace, "began"));
    await running;
    const theirs = read("theirs");

    const { files, left } = await session.undo();
    expect([paths(files), paths(left), left[0]?.reason]).toEqual([
      ["gone"],
      ["edited", "theirs"],
      "another session or a person may have changed it",
    ]);
    await session.redo();
    await session.undo({ force: true });
    expect([read("gone"), read("edited")]).toEqual(["1", "1"]);
    if (read("theirs") !== theirs) await session.restore("theirs");
    expect(read("theirs")).toBe(theirs);
  });
});

test("a log that a running program writes is left to it", async () => {
  const { session } = await project();
  await ok(
    session,
    "import time; job = bash('exec >> server.log; while true; do echo up; sleep 0.01; done', background=True); time.sleep(0.2)",
  );
  const { left } = await session.undo({ force: true });
  expect(left).toEqual([{ path: "server.log", reason: expect.stringContaining("has it open") }]);
});
