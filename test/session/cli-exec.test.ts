import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, scratch } from "../support/machine.ts";

function terminal() {
  const { workspace, stateDir, folder } = scratch();
  const options = { cwd: workspace, env: { PATH: process.env.PATH, HOME: folder, CELLHOST_STATE_DIR: stateDir } };
  return {
    options,
    save: (name, text) => writeFileSync(join(workspace, name), text),
    exec: (args, input = "") =>
      spawnSync(process.execPath, [cli, "exec", ...args], { ...options, input, encoding: "utf8" }),
  };
}

test.each([
  ["clean", (text) => text],
  ["with a BOM and CRLF", (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`],
])("a file saved %s is split into cells, with the file's line numbers", (_, saved) => {
  const { save, exec } = terminal();
  save("a.py", saved("# %%\nn = 2\n# %% [markdown]\nprose\n#%% next\nn * 3\n# %%\n1 / 0\n# %%\nprint('never')\n"));
  const { status, stdout } = exec(["a.py", "--json"]);
  const cells = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(cells).toMatchObject([
    { status: "ok" },
    { repr: "6" },
    { error: { traceback: expect.stringContaining("line 8") } },
  ]);
  expect(status).toBe(1);
});

test("the language comes from the extension, the flag or the session", () => {
  const { save, exec } = terminal();
  save("a.ts", "const n: number = 2\n// %%\nconsole.log(n)");
  expect(exec(["a.ts", "--session", "s"])).toMatchObject({ status: 0, stdout: "2\n", stderr: "" });
  expect(exec(["--session", "s", "-c", "n * 2"]).stdout).toBe("4\n");
  expect(exec(["-", "--lang", "js"], "[1].length").stdout).toBe("1\n");
});

test("the exit code tells a failed cell from wrong use and a timeout", () => {
  const { save, exec } = terminal();
  save("wide.py", Buffer.from("\ufeffprint(1)", "utf16le"));
  expect(exec(["-c", "print(1); 1 / 0"])).toMatchObject({
    status: 1,
    stdout: "1\n",
    stderr: expect.stringContaining("ZeroDivisionError"),
  });
  expect(exec(["-c", "while True: pass", "--timeout", "100"]).status).toBe(124);
  expect(exec(["missing.py"])).toMatchObject({ status: 2, stderr: expect.stringContaining("missing.py") });
  expect(exec(["wide.py"])).toMatchObject({ status: 2, stderr: expect.stringContaining("UTF-8") });
  expect(exec(["--lang", "ruby", "-c", "1"]).status).toBe(2);
});

test("Ctrl-C interrupts the cell, and the session is still saved", async () => {
  const { options, exec } = terminal();
  const child = spawn(
    process.execPath,
    [cli, "exec", "--session", "s", "-c", "n = 5; print(n)\nwhile True: pass"],
    options,
  );
  await once(child.stdout, "data");
  child.kill("SIGINT");
  expect(await once(child, "exit")).toEqual([130, null]);
  expect(exec(["--session", "s", "-c", "n"]).stdout).toBe("5\n");
});
