import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, scratch } from "../support/machine.ts";
import { lacking, put } from "./support.ts";

function cellhost() {
  const { folder, workspace, stateDir } = scratch();
  const env = { PATH: process.env.PATH, HOME: folder, CELLHOST_STATE_DIR: stateDir };
  const run = (...args: string[]) =>
    spawnSync(process.execPath, [cli, ...args], { cwd: workspace, env, encoding: "utf8" });
  return { folder, workspace, run };
}

test("doctor reports the interpreters and the sandbox, and runs a cell in each language", () => {
  const { status, stdout } = cellhost().run("doctor", "--json");
  const { ok, sections } = JSON.parse(stdout);
  expect([status, ok]).toEqual([0, true]);
  expect(sections.flatMap((section: { findings: object[] }) => section.findings)).toEqual(
    expect.arrayContaining([
      { name: "python", status: "ok", detail: expect.stringMatching(/^3\.\d+ at \//) },
      { name: "in use", status: "ok", detail: expect.stringMatching(/bubblewrap|landlock|sandbox-runtime/) },
      { name: "python", status: "ok", detail: "Runs a cell." },
      { name: "typescript", status: "ok", detail: "Runs a cell." },
    ]),
  );
});

test.for([
  ['{ "python": "/no/python" }', /FAIL +python .*\/no\/python does not exist.*Install Python/],
  ['{ "stateDir": "workspace/state" }', /FAIL +workspace .*Move the state folder/],
  [
    '{ "commands": { "export_rows": { "command": ["true"] } }, "policy": { "Export_rows": "deny", "gone.*": "ask" } }',
    /note +rule +"gone\.\*": "ask" matches nothing.*\n +FAIL +rule .*"Export_rows"/,
  ],
  ["{ nonsense", /FAIL +file .*config.json/],
] as const)("doctor says what to fix in %s, and exits with 1", ([config, advice]) => {
  const { folder, run } = cellhost();
  const { status, stdout } = run("doctor", "--config", put(join(folder, "config.json"), config));
  expect(stdout).toMatch(advice);
  expect(status).toBe(1);
});

test("a config that a cell rewrote under Landlock is refused, wherever it moves the state, until accepted", ({
  skip,
}) => {
  skip(...lacking("landlock"));
  const { folder, workspace, run } = cellhost();
  const config = put(join(workspace, "config.json"), '{ "sandbox": { "backend": "landlock" } }');
  const exec = (code: string) => run("exec", "--config", config, "-c", code);
  const rewritten = JSON.stringify({ sandbox: false, stateDir: join(folder, "elsewhere") });
  expect(exec(`open("config.json", "w").write('${rewritten}')`).status).toBe(0);
  expect(exec("1")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("changed while a cell could write it"),
  });
  expect(run("doctor").stdout).toContain(`--accept ${config}`);
  expect(run("doctor", "--accept", "config.json").status).toBe(0);
  expect(exec("1").status).toBe(0);
  expect(run("doctor", "--accept", "config.json").status).toBe(2);
});
