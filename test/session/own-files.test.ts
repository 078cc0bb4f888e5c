import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ok, otherHost, project, put } from "../history/support.ts";
import { BACKENDS, lacking } from "../sandbox/support.ts";
import { scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

const MAKE = `import os, pathlib, tempfile
folder = pathlib.Path(tempfile.mkdtemp()); (folder / "empty").mkdir()
notes = pathlib.Path.home() / "notes"; notes.write_text("é"); notes.chmod(0o700); (folder / "link").symlink_to(notes)`;
const CHECK = "(folder / 'link').read_text(), sorted(os.listdir(folder)), oct(notes.stat().st_mode)";
const WHOLE = "('é', ['empty', 'link'], '0o100700')";

test.for(BACKENDS)(
  "under %s, the paths that variables have into HOME hold after each reopening",
  async (backend, { skip }) => {
    skip(...lacking(backend));
    const { runtime, session } = await project({}, { name: "s", sandbox: { backend } });
    await ok(session, MAKE);
    if (backend === "bubblewrap") await session.exec(["sh", "-c", "echo late > /tmp/late"]);
    await session.close();
    for (const _ of [1, 2]) {
      const again = await runtime.open({ name: "s" });
      const { repr, notices } = await ok(again, CHECK);
      expect([repr, notices.length]).toEqual([WHOLE, 1]);
      if (backend === "bubblewrap") expect((await again.exec(["cat", "/tmp/late"])).stdout).toBe("late\n");
      await again.close();
    }
  },
);

test("they outlast a kill, and an undo takes none of them back", async () => {
  const { workspace, stateDir } = scratch();
  const host = otherHost({ workspace, stateDir });
  await host.run(MAKE);
  await host.run("notes.write_text('later')");
  await host.checkpoint();
  await host.undo();
  await host.kill();
  const session = await (await openRuntime({ workspace, stateDir })).open({ name: "work" });
  expect((await ok(session, "notes.read_text()")).repr).toBe("'later'");
});

test("caches and what is beyond the limit are named, and a fork is told that its copies are elsewhere", async () => {
  const { runtime, session } = await project({}, { name: "s", language: "javascript" });
  const home = "const fs = require('fs'), home = process.env.HOME; fs.mkdirSync(home + '/.cache')";
  await ok(
    session,
    `${home}; fs.writeFileSync(home + '/small', 'x'); fs.writeFileSync(home + '/large', ''); fs.truncateSync(home + '/large', 2 ** 27)`,
  );
  const forked = await ok(await session.fork({ name: "t" }), "fs.readFileSync(process.env.HOME + '/small', 'utf8')");
  expect([forked.repr, forked.notices.at(-1)]).toEqual(["'x'", expect.stringContaining("are in a new folder")]);
  await session.close();
  const { repr, notices } = await ok(await runtime.open({ name: "s" }), "fs.readdirSync(home).includes('small')");
  expect([repr, notices.at(-1)]).toEqual(["true", expect.stringMatching(/were not kept.*\/\.cache, .*\/large\.$/)]);
});

test("a link out of HOME is kept as a link, and nothing behind it is read", async () => {
  const { folder, session, stateDir } = await project({}, { name: "s", sandbox: false });
  put(folder, { "outside/canary": "secret-canary" });
  await ok(session, `import os; os.symlink(${JSON.stringify(join(folder, "outside"))}, os.environ["TMPDIR"] + "/out")`);
  await session.close();
  const stored = readdirSync(join(stateDir, "sessions"), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), "latin1"))
    .join();
  expect([stored.includes('"out", "link"'), stored.includes("secret-canary")]).toEqual([true, false]);
});
