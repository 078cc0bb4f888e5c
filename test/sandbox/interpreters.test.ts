import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { trustedPython } from "../../src/process/trusted-python.ts";
import { packagesOf } from "../../src/sandbox/environment.ts";
import { findNode, findPython } from "../../src/sandbox/interpreters.ts";
import { dataPython, scratch } from "../support/machine.ts";
import { BACKENDS, lacking, put, runConfined } from "./support.ts";

const base = String(execFileSync(dataPython, ["-c", "import os, sys; print(os.path.realpath(sys.executable))"])).trim();
const makeVenv = (folder: string, ...flags: string[]) =>
  execFileSync(base, ["-m", "venv", "--without-pip", ...flags, folder]);

function link(target: string, path: string) {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
  return path;
}

/** Files that look like a CPython installation. Running it leaves a mark. */
function fakePython(prefix: string, version: string) {
  put(join(prefix, `lib/python${version}/os.py`), "");
  const binary = put(join(prefix, `bin/python${version}`), `#!/bin/sh\ntouch ${prefix}/ran\n`, 0o755);
  return link(binary, join(prefix, "bin/python3"));
}

beforeEach(() => {
  for (const name of ["VIRTUAL_ENV", "PYENV_VERSION"]) vi.stubEnv(name, undefined);
});
afterEach(() => vi.unstubAllEnvs());

describe.each(BACKENDS)("inside %s", (backend) => {
  beforeEach((context) => context.skip(...lacking(backend)));
  const prefixOf = async (place: { workspace: string; stateDir: string }, python?: string) =>
    runConfined({ ...place, options: { backend } }, await findPython({ ...place, python }), [
      "-c",
      "import sys, ssl, sqlite3; print(sys.prefix)",
    ]);

  test.for(["--symlinks", "--copies"])("the workspace's .venv starts (%s)", async (flag) => {
    const place = scratch();
    makeVenv(join(place.workspace, ".venv"), flag);
    expect(await prefixOf(place)).toBe(join(place.workspace, ".venv"));
  });

  test("a venv elsewhere starts through a chain of links, as uv lays them out", async () => {
    const place = scratch();
    const venv = join(place.folder, "envs/one");
    makeVenv(venv);
    const minor = link(dirname(dirname(base)), join(place.folder, "uv/cpython-3"));
    rmSync(join(venv, "bin/python"));
    link(link(base.replace(dirname(dirname(base)), minor), join(place.folder, "bin/python")), join(venv, "bin/python"));
    const alias = link(venv, join(place.folder, "alias"));
    expect(await prefixOf(place, join(alias, "bin/python"))).toBe(alias);
  });

  test("numpy and pandas work", async () => {
    const place = scratch();
    const code = "import numpy, pandas; print(pandas.DataFrame(numpy.eye(300) @ numpy.eye(300)).sum().sum())";
    const python = await findPython({ ...place, python: dataPython });
    expect(await runConfined({ ...place, options: { backend } }, python, ["-c", code])).toBe("300.0");
  });

  test("a Node under the home folder starts, and the rest of the home folder stays hidden", async () => {
    const place = scratch();
    const prefix = join(place.folder, "home/.nvm/versions/node/v1");
    put(join(prefix, "lib/node_modules/npm/package.json"), "{}");
    mkdirSync(join(prefix, "bin"));
    copyFileSync(process.execPath, join(prefix, "bin/node"));
    // A Node that is linked against libraries beside it finds them through this.
    const libraries = join(dirname(dirname(process.execPath)), "lib");
    const secret = put(join(place.folder, "home/.nvm/secret"), "x");
    const spy = vi.spyOn(process, "execPath", "get").mockReturnValue(join(prefix, "bin/node"));
    const node = findNode();
    spy.mockRestore();
    const options = { backend, read: [libraries], env: { OPENSSL_CONF: "/dev/null", LD_LIBRARY_PATH: libraries } };
    const code = `fs.readFileSync("${prefix}/lib/node_modules/npm/package.json"); console.log(process.execPath); fs.readFile("${secret}", (error) => console.log(Boolean(error)))`;
    expect(await runConfined({ ...place, options }, node, ["-e", code])).toBe(`${prefix}/bin/node\ntrue`);
  });

  test("what a cell writes into .venv opens nothing to the next sandbox", async () => {
    const place = scratch();
    const venv = join(place.workspace, ".venv");
    const secret = put(join(place.folder, "private/bin/secret"), "canary");
    makeVenv(venv);
    const python = await findPython(place);
    rmSync(join(venv, "include"), { recursive: true });
    link(dirname(secret), join(venv, "include"));
    put(join(venv, "pyvenv.cfg"), `home = ${dirname(secret)}\n`);
    for (const interpreter of [python, await findPython(place)]) {
      const cat = { ...interpreter, executable: "/bin/cat" };
      expect(await runConfined({ ...place, options: { backend } }, cat, [secret])).toMatch(/No such|denied/);
    }
  });
});

test("the option comes first, then VIRTUAL_ENV, the workspace's .venv, PATH and uv", async () => {
  const { folder, ...place } = scratch();
  const found = async (python?: string) => (await findPython({ ...place, python })).executable;
  vi.stubEnv("UV_PYTHON_INSTALL_DIR", join(folder, "uv"));
  fakePython(join(folder, "uv/cpython-3.9.9-linux"), "3.9");
  const fromUv = fakePython(join(folder, "uv/cpython-3.12.1-linux"), "3.12");
  vi.stubEnv("PATH", dirname(fakePython(join(folder, "old"), "3.8")));
  expect(await found()).toBe(fromUv);
  vi.stubEnv("PATH", dirname(fakePython(join(folder, "path"), "3.11")));
  expect(await found()).toBe(join(folder, "path/bin/python3"));
  makeVenv(join(place.workspace, ".venv"));
  expect(await found()).toBe(join(place.workspace, ".venv/bin/python"));
  makeVenv(join(folder, "active"));
  vi.stubEnv("VIRTUAL_ENV", join(folder, "active"));
  expect(await found()).toBe(join(folder, "active/bin/python"));
  expect(await found("python3.11")).toBe(join(folder, "path/bin/python3.11"));
});

test("a free-threaded build is told from the ordinary one, whatever its binary is called", async () => {
  const { folder, ...place } = scratch();
  const folderOf = async (python: string) => basename(packagesOf(await findPython({ ...place, python }), folder));
  // As conda-forge lays it out.
  const conda = dirname(fakePython(join(folder, "conda"), "3.14t"));
  copyFileSync(join(conda, "python3.14t"), join(conda, "python3.14"));
  mkdirSync(join(conda, "../lib/python3.14/site-packages"), { recursive: true });
  expect(await folderOf(join(conda, "python3.14"))).toBe("python3.14t");
  expect(await folderOf(join(conda, "python3.14t"))).toBe("python3.14t");

  // As Fedora does, with both builds in one prefix.
  put(join(conda, "../lib/python3.14/os.py"), "");
  expect(await folderOf(join(conda, "python3.14"))).toBe("python3.14");
  put(join(folder, "copied/pyvenv.cfg"), `home = ${conda}\nversion = 3.14.1\n`);
  mkdirSync(join(folder, "copied/lib/python3.14t"), { recursive: true });
  expect(await folderOf(put(join(folder, "copied/bin/python"), "", 0o755))).toBe("python3.14t");
  await expect(folderOf(fakePython(join(folder, "old"), "3.9t"))).rejects.toThrow("too old");
});

test("pyenv's choice is followed without running its shim, and only among its own versions", async () => {
  const { folder, ...place } = scratch();
  const pyenv = join(folder, "pyenv");
  for (const version of ["3.11.9", "3.12.2", "3.12.10"])
    fakePython(join(pyenv, "versions", version), version.slice(0, 4));
  vi.stubEnv("PATH", dirname(put(join(pyenv, "shims/python3"), `#!/bin/sh\n: > ${folder}/ran\n`, 0o755)));
  const chosen = async () => (await findPython(place)).executable.split("/").at(-3);
  put(join(pyenv, "version"), "3.11.9\n");
  expect(await chosen()).toBe("3.11.9");
  put(join(place.workspace, ".python-version"), "\uFEFF# pinned\r\n3.12\r\n");
  expect(await chosen()).toBe("3.12.10");
  fakePython(join(place.workspace, "own"), "3.13");
  put(join(place.workspace, ".python-version"), "../../workspace/own");
  expect(await chosen()).toBe("3.11.9");
  vi.stubEnv("PYENV_VERSION", "3.12.2");
  expect(await chosen()).toBe("3.12.2");
  expect(existsSync(join(folder, "ran"))).toBe(false);
});

test("another manager's shim is asked where it leads", async () => {
  const { folder, ...place } = scratch();
  const python = put(join(folder, "asdf/shims/python3"), `#!/bin/sh\nexec ${base} "$@"\n`, 0o755);
  expect((await findPython({ ...place, python })).executable).toBe(base);
});

test("a program that cells can write is never run to find out what it is, nor trusted to supervise", async () => {
  const { folder, ...place } = scratch();
  const python = put(join(place.workspace, ".venv/bin/python"), `#!/bin/sh\n: > ${folder}/ran\n`, 0o755);
  await expect(findPython(place)).rejects.toThrow(`${python} does not lead to a CPython installation`);
  vi.stubEnv("PATH", `${dirname(fakePython(join(place.workspace, "own"), "3.12"))}:${process.env.PATH}`);
  expect(trustedPython([place.workspace])).not.toContain(place.workspace);
  expect(existsSync(join(folder, "ran"))).toBe(false);
});

test("a .venv that is a link to another project's is refused until the user names it", async () => {
  const { folder, ...place } = scratch();
  makeVenv(join(folder, "other"));
  link(join(folder, "other"), join(place.workspace, ".venv"));
  await expect(findPython(place)).rejects.toThrow("a link that cells can change");
  await expect(findPython({ ...place, python: join(folder, "other/bin/python") })).resolves.toBeDefined();
});

test("a Python that is missing, broken or too old is named with its fault", async () => {
  const { folder, ...place } = scratch();
  const fault = (python: string) => expect(findPython({ ...place, python })).rejects;
  await fault("python3.99").toMatchObject({ code: "no_interpreter", message: expect.stringContaining("not on PATH") });
  await fault(join(folder, "none")).toThrow("does not exist");
  await fault(link(join(folder, "none"), join(folder, "broken"))).toThrow("broken link");
  await fault(fakePython(join(folder, "old"), "3.9")).toThrow("is Python 3.9, which is too old");
});

test("where python3 is too old, the supervisor gets the python option, or else a newer one beside it", ({
  onTestFinished,
}) => {
  const { folder, workspace } = scratch();
  // Elsewhere than on Linux the system's is passed over.
  const { platform } = process;
  Object.defineProperty(process, "platform", { value: "darwin" });
  onTestFinished(() => void Object.defineProperty(process, "platform", { value: platform }));
  vi.stubEnv("UV_PYTHON_INSTALL_DIR", folder);
  vi.stubEnv("PATH", dirname(fakePython(join(folder, "old"), "3.9")));
  expect(() => trustedPython([workspace])).toThrow("3.10 or later");
  expect(trustedPython([workspace], fakePython(join(folder, "new"), "3.11"))).toBe(join(folder, "new/bin/python3.11"));
  expect(() => trustedPython([workspace], fakePython(workspace, "3.12"))).toThrow("outside the workspace");
  link(join(folder, "new/bin/python3.11"), join(folder, "old/bin/python3.11"));
  expect(trustedPython([workspace])).toBe(join(folder, "new/bin/python3.11"));
});
