import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { sessionFolder } from "../../src/session/named.ts";
import { cli, root } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { openStudio } from "./support.ts";

const refused = (text) => ({ code: 2, stderr: expect.stringContaining(text) });

async function openFolder() {
  const studio = await openStudio();
  const { flags, folder, stateDir, workspace, gates, api } = studio;
  /** Runs a command until its gates have been allowed `allowed` times, and kills it at the next. */
  async function killAtGate(args, allowed = 0) {
    const child = spawn(process.execPath, [cli, ...args, ...flags, "--approvals=wait"], { stdio: "ignore" });
    onTestFinished(() => void child.kill("SIGKILL"));
    for (let count = 0; count < allowed; count++) await api(`/gates/${(await gates(1))[0].id}`, { allowed: true });
    const [{ runId }] = await gates(1);
    child.kill("SIGKILL");
    await once(child, "exit");
    return runId;
  }
  const file = join(folder, "job.py");
  const start = (source, ...more) => {
    writeFileSync(file, source);
    return killAtGate(["exec", file, "--session=job", ...more]);
  };
  return { ...studio, killAtGate, start, file, kept: join(sessionFolder(stateDir, workspace, "job"), "script.json") };
}

test("a resume runs the rest of the file, through a second kill, even when the file is gone", async () => {
  const { start, killAtGate, cellhost, refunds, file, kept, api, gates } = await openFolder();
  const cells = ["total = 6", "tools.refund(order=1)", "total *= 7", "tools.refund(order=2)", "print('last', total)"];
  await start(cells.join("\n# %%\n"));
  writeFileSync(file, "");
  const second = await killAtGate(["resume", "job"], 1);
  expect(await cellhost("resume", "job", "--max-turns=9")).toMatchObject(refused("--max-turns is for an agent"));
  expect(await cellhost("resume", "job", "--session=other")).toMatchObject(refused("not both"));

  const resumed = cellhost("resume", second.slice(0, 13), "--approvals=wait");
  await api(`/gates/${(await gates(1))[0].id}`, { allowed: true });
  expect(await resumed).toMatchObject({ code: 0, stdout: expect.stringContaining("last 42") });
  expect(refunds()).toEqual([{ order: 1 }, { order: 2 }]);
  expect(existsSync(kept)).toBe(false);
});

test("the stored cells of format 1 are resumed with their flags", async () => {
  const { start, cellhost, kept } = await openFolder();
  const runId = await start("total = 6\n# %%\ntools.refund(order=1)");
  const fixture = readFileSync(join(root, "test/fixtures/formats/script-1.json"), "utf8");
  writeFileSync(kept, fixture.replace("0".repeat(16), runId));
  expect(await cellhost("resume", "job", "--approvals=deny")).toMatchObject({ code: 1, stdout: "last 42\n" });
});

test("the rest of a file does not run once the session has done something else", async () => {
  const { start, cellhost, workspace, stateDir } = await openFolder();
  const runId = await start("tools.refund(order=1)\n# %%\nprint('rest')");
  const session = await (await openRuntime({ workspace, stateDir })).open({ name: "job" });
  await session.run("other = 1");
  await session.close();
  expect(await cellhost("resume", "job")).toMatchObject({ ...refused("nothing to resume"), stdout: "" });
  expect(await cellhost("resume", runId)).toMatchObject(refused(`Its latest work is in run ${session.runId}`));
});
