import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

const CODE = {
  python: {
    enter: "import glob, os, shutil\nos.chdir('out')",
    remove: "shutil.rmtree(os.getcwd())",
    list: "result = glob.glob('*')",
    send: "tools.send()",
    remake:
      "import os\nos.mkdir('new'); os.chdir('new'); os.rmdir('../new'); os.mkdir('../new'); open('../new/c', 'w').close()",
    rename: "os.rename('../out', '../web')",
  },
  javascript: {
    enter: "import fs from 'node:fs';\nprocess.chdir('out')",
    remove: "fs.rmSync(process.cwd(), { recursive: true })",
    list: "result = require('fs').readdirSync('.').filter((name) => name[0] !== '.')",
    send: "await tools.send()",
    remake:
      "fs.mkdirSync('new'); process.chdir('new'); fs.rmdirSync('../new'); fs.mkdirSync('../new'); fs.writeFileSync('../new/c', '')",
    rename: "fs.renameSync('../out', '../web')",
  },
};

describe.for(["python", "javascript"] as const)("the working folder in %s", (language) => {
  const code = CODE[language];

  async function inFolder() {
    const { workspace, stateDir } = scratch();
    const out = join(workspace, "out");
    const make = (file: string) => {
      mkdirSync(out);
      writeFileSync(join(out, file), "");
    };
    make("a");
    const tools = { send: { effects: ["email"], execute: () => 1 } };
    const python = process.env.CELLHOST_TEST_PYTHON;
    const runtime = await openRuntime({ workspace, stateDir, tools, python, approve: "suspend" });
    const open = () => runtime.open({ name: "kept", language });
    const session = await open();
    await session.run(code.enter);
    return { workspace, out, make, session, open };
  }

  test("is the one that an undo has put back", async () => {
    const { session } = await inFolder();
    await session.run(code.remove);
    await session.undo();
    const cell = await session.run(code.list);
    expect([cell.result, cell.notices.join()]).toEqual([["a"], expect.not.stringContaining("working folder")]);
  });

  test("is the one that a person or a cell has made in its place", async () => {
    const { session, out, make } = await inFolder();
    rmSync(out, { recursive: true });
    make("b");
    expect((await session.run(code.list)).result).toEqual(["b"]);
    renameSync(out, `${out}.old`);
    make("c");
    expect((await session.run(code.list)).result).toEqual(["c"]);
    expect((await session.run(code.remake)).status).toBe("ok");
    expect(await session.run(code.list)).toMatchObject({ result: ["c"], notices: [] });
  });

  test("follows a cell that renames it", async () => {
    const { session } = await inFolder();
    await session.run(code.rename);
    expect(await session.run(code.list)).toMatchObject({ result: ["a"], notices: [] });
  });

  test("is found by a resume that brings it back after the session was restored", async () => {
    const { session, open } = await inFolder();
    const { gates = [] } = await session.run([code.list, code.remove, code.send].join("\n"));
    await session.close();
    const cell = await (await open()).resume({ answers: { [gates[0].id]: true } });
    expect([cell.status, cell.result]).toEqual(["ok", ["a"]]);
    expect(cell.notices.join()).not.toContain("working folder");
  });

  test.for([false, true])("gives way to the workspace with one notice if it is gone (reopened: %s)", async (reopen) => {
    const { session: first, open, workspace, out } = await inFolder();
    writeFileSync(join(workspace, "top"), "");
    await first.run(code.remove);
    const session = reopen ? await first.close().then(open) : first;
    const cell = await session.run(code.list);
    expect(cell.result).toEqual(["top"]);
    expect(cell.notices).toContain(
      `The working folder ${out} no longer exists, so the session is now in the workspace, ${workspace}.`,
    );
    expect((await session.run(code.list)).notices).toEqual([]);
  });
});
