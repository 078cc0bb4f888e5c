import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { createRuntime } from "../../src/index.ts";
import { forgetSkillsAndCaches } from "../../src/tools/forget.ts";
import { dataPython, scratch } from "../support/machine.ts";
import { openSession } from "../support/session.ts";
import { BACKENDS, fakeHome, lacking, put } from "./support.ts";

afterEach(() => vi.unstubAllEnvs());

test.for(BACKENDS)(
  "under %s a commit has the user's name and address, and none of their other settings",
  async (backend, { skip }) => {
    skip(...lacking(backend));
    const { folder, workspace } = scratch();
    fakeHome(folder);
    put(join(folder, "home/work"), "[user]\nemail = work@example.com\n");
    put(
      join(folder, "home/.gitconfig"),
      `[user]\nname = "Test \\"Ü\\" #1"\nemail = home@example.com\nsigningkey = canary\n[commit]\ngpgsign = true\n[includeIf "gitdir:${workspace}/"]\npath = ~/work\n`,
    );
    execFileSync("git", ["init", "-q", workspace]);
    const session = await openSession("python", { workspace, sandbox: { backend } });
    const cell = await session.run(
      `print(bash("git commit -q --allow-empty -m a; git log --format='%an <%ae> %ce'; git config --global --list").stdout)`,
    );
    expect(cell.stdout.trim().split("\n")).toEqual([
      'Test "Ü" #1 <work@example.com> work@example.com',
      'user.name=Test "Ü" #1',
      "user.email=work@example.com",
    ]);
  },
);

test.for(BACKENDS)(
  "under %s a workspace's sessions share caches that no other has, until it is forgotten",
  async (backend, { skip }) => {
    skip(...lacking(backend));
    const { folder, workspace, stateDir } = scratch();
    const venv = join(folder, "venv");
    execFileSync(dataPython, ["-m", "venv", "--without-pip", venv]);
    const module = join(venv, "lib", readdirSync(join(venv, "lib"))[0], "site-packages/loud.py");
    // Only compiling this warns.
    put(module, "N = 1\nN is 1\n");
    await using runtime = await createRuntime({
      workspace,
      stateDir,
      python: join(venv, "bin/python"),
      sandbox: { backend },
    });
    async function run(code, place = workspace) {
      await using session = await runtime.open({ workspace: place });
      return await session.run(code);
    }
    const load = async (place) => {
      const { repr, stderr } = await run("import loud; loud.N", place);
      return [repr, stderr.includes("SyntaxWarning") ? "compiled" : "cached"];
    };
    expect([await load(workspace), await load(workspace)]).toEqual([
      ["1", "compiled"],
      ["1", "cached"],
    ]);
    put(module, "N = 22\nN is 1\n");
    expect(await load(workspace)).toEqual(["22", "compiled"]);

    const mark = 'import os; mark = os.environ["MPLCONFIGDIR"] + "/fonts"';
    await run(`${mark}; write(mark, "")\ndef one(): return 1\nsave_skill(one, "Gives one.")`);
    const left = `${mark}; os.path.exists(mark), len(list_skills())`;
    expect([(await run(left)).repr, (await run(left, scratch().workspace)).repr]).toEqual(["(True, 1)", "(False, 0)"]);
    await forgetSkillsAndCaches(stateDir, workspace);
    expect((await run(left)).repr).toBe("(False, 0)");
  },
);
