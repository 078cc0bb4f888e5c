import { execFile, execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  symlinkSync,
  watch,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { describePython } from "../../src/sandbox/installation.ts";
import { pythonInstaller } from "../../src/sandbox/installers.ts";
import { dataPython, root, scratch } from "../support/machine.ts";
import { openSession } from "../support/session.ts";
import { BACKENDS, lacking, put, serve } from "./support.ts";

const PASSWORD = "canary-pass";
const PATH = process.env.PATH;

beforeEach(() => {
  for (const name of Object.keys(process.env))
    if (/^(pip|uv|npm)_|_proxy$|^XDG_/i.test(name)) vi.stubEnv(name, undefined);
});
afterEach(() => vi.unstubAllEnvs());

/** A package index behind a password, which the user's settings name. */
async function pythonIndex(installer: "pip" | "uv", delayMs = 0) {
  const { folder, ...place } = scratch();
  const maker = `
import sysconfig, zipfile
for name, version, needs, module in [("tiny", "1.0", "", "old"), ("tiny", "2.0", "", "new"), ("many", "1.0", "", "x"), ("top", "1.0", "Requires-Dist: tiny\\n", "x"), ("native", "1.0", "", "cp314"), ("native", "1.0", "", "cp314t")]:
    tag = f"cp314-{module}-{sysconfig.get_platform().replace('-', '_').replace('.', '_')}" if name == "native" else "py3-none-any"
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": f"VERSION = '{version}'\\ndef main(): print(VERSION)",
        f"{name}/{module}.py": "",
        f"{info}/METADATA": f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n{needs}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: {tag}\\n",
        f"{info}/entry_points.txt": f"[console_scripts]\\nrun-{name} = {name}:main\\n",
    }
    if name == "many": files.update({f"many/m{n}.py": "" for n in range(600)})
    files[f"{info}/RECORD"] = "".join(f"{path},,\\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(f"{name}-{version}-{tag}.whl", "w") as wheel:
        for path, text in files.items(): wheel.writestr(path, text)`;
  execFileSync(dataPython, ["-c", maker], { cwd: folder });
  const index = await serve(({ url = "", headers }, response) => {
    if (headers.authorization !== `Basic ${btoa(`me:${PASSWORD}`)}`) return response.writeHead(401).end();
    if (url.endsWith(".whl")) return setTimeout(() => response.end(readFileSync(join(folder, url))), delayMs);
    const wheels = readdirSync(folder).filter((file) => file.startsWith(`${url.split("/")[2]}-`));
    response.writeHead(wheels.length > 0 ? 200 : 404, { "content-type": "text/html" });
    return response.end(wheels.map((file) => `<a href="/${file}">${file}</a>`).join(""));
  });
  const url = `http://me:${PASSWORD}@127.0.0.1:${index.port}/simple`;
  const home = join(folder, "home");
  vi.stubEnv("HOME", home);
  vi.stubEnv("PATH", `${dirname(dataPython)}:${PATH}`);
  if (installer === "uv") vi.stubEnv("UV_DEFAULT_INDEX", url);
  // uv is on the PATH here too, and must be passed over because it would ignore this file.
  else put(join(home, ".config/pip/pip.conf"), `[global]\nindex-url = ${url}\nextra-index-url =\n`);
  return { folder, asked: index.asked, options: { ...place, python: dataPython, approve: () => true } };
}

async function npmRegistry() {
  const { folder, ...place } = scratch();
  const manifests: Record<string, object> = {
    top: { dependencies: { tiny: "1" }, scripts: { postinstall: "touch ran" } },
    tiny: {},
  };
  for (const [name, more] of Object.entries(manifests)) {
    put(join(folder, "package/package.json"), JSON.stringify({ name, version: "1.0.0", main: "main.js", ...more }));
    put(join(folder, "package/main.js"), name === "top" ? 'exports.n = require("tiny").n + 1' : "exports.n = 41");
    execFileSync("tar", ["czf", `${name}.tgz`, "package"], { cwd: folder });
  }
  const registry = await serve(({ url = "", headers }, response) => {
    const name = url.slice(1);
    if (headers.authorization !== `Bearer ${PASSWORD}`) return response.writeHead(401).end();
    if (name.endsWith(".tgz")) return response.end(readFileSync(join(folder, name.replace(/\/-\/.*/, ".tgz"))));
    if (!manifests[name]) return response.writeHead(404).end();
    const version = {
      name,
      version: "1.0.0",
      ...manifests[name],
      dist: { tarball: `http://${headers.host}/${name}.tgz` },
    };
    return response.end(JSON.stringify({ name, "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": version } }));
  });
  vi.stubEnv("HOME", join(folder, "home"));
  vi.stubEnv("MY_TOKEN", PASSWORD);
  put(
    join(folder, "home/.npmrc"),
    `registry=${registry.url}/\n//127.0.0.1:${registry.port}/:_authToken=\${MY_TOKEN}\n`,
  );
  return { ...place, approve: () => true };
}

describe.each(BACKENDS)("under %s", (backend) => {
  beforeEach((context) => context.skip(...lacking(backend)));

  test.for(["pip", "uv"] as const)(
    "%s installs from the user's index, and the next cell imports it",
    async (installer) => {
      const { options, asked } = await pythonIndex(installer);
      const session = await openSession("python", { ...options, sandbox: { backend } });
      expect((await session.run("import top")).error?.traceback).toContain("install_packages");
      expect(await session.run('result = install_packages(["top"])')).toMatchObject({
        result: { installed: ["tiny==2.0", "top==1.0"] },
      });
      const cell = await session.run(
        'import os, tiny, top; print(tiny.VERSION, flush=True); os.system("run-top; env")',
      );
      expect(cell.stdout).toMatch(/^2.0\n1.0\n/);
      expect(cell.stdout).not.toContain(PASSWORD);
      expect(asked).toContain("/top-1.0-py3-none-any.whl");
      const missing = await session.run('install_packages(["absent"])');
      expect(missing.error?.message).toMatch(new RegExp(`${installer} exited.*absent`, "s"));
      expect(missing.error?.message).not.toContain(PASSWORD);
    },
  );

  test("npm installs from the user's registry, runs no script, and the next cell imports it", async () => {
    const options = await npmRegistry();
    const session = await openSession("typescript", { ...options, sandbox: { backend } });
    expect((await session.run('import "top"')).error?.message).toContain("install_packages");
    expect(await session.run('result = await install_packages(["top@1"])')).toMatchObject({
      result: { installed: ["top@1.0.0"] },
    });
    await session.run('await install_packages(["tiny"])');
    expect((await session.run('import { n } from "top"; [n, require("tiny").n]')).repr).toBe("[ 42, 41 ]");
    writeFileSync(join(options.workspace, "check.mjs"), 'import { n } from "top"; console.log(n)');
    expect((await session.run('(await bash("node check.mjs")).stdout')).repr).toBe("'42\\n'");
    expect(existsSync(join(options.workspace, ".cellhost/packages/node/node_modules/top/ran"))).toBe(false);
  });

  test("a link that a cell left does not lead the install out of the workspace", async () => {
    const { folder, options } = await pythonIndex("uv");
    mkdirSync(join(folder, "outside"));
    symlinkSync(join(folder, "outside"), join(options.workspace, ".cellhost"));
    const session = await openSession("python", { ...options, sandbox: { backend } });
    expect((await session.run('install_packages(["tiny"])')).error?.message).toContain("Adding the packages exited");
    expect(readdirSync(join(folder, "outside"))).toEqual([]);
  });
});

test("a package that was missed is found once it is installed, also beside others", async () => {
  const options = await npmRegistry();
  const session = await openSession("typescript", options);
  await session.run('await install_packages(["tiny"])');
  for (const code of ['import "top"', 'require("top")']) {
    const { error } = await session.run(code);
    expect(error?.traceback).toMatch(/install_packages/);
    expect(error?.traceback).not.toMatch(/dist.guest/);
  }
  await session.run('await install_packages(["top"])');
  const cell = await session.run('import { n } from "top"; [n, require("top").n]');
  expect(cell.repr, cell.error?.message).toBe("[ 42, 42 ]");
});

test("what is installed keeps its version until another is asked for, which replaces it whole", async () => {
  const { options } = await pythonIndex("uv");
  const session = await openSession("python", options);
  const install = async (name: string) => (await session.run(`result = install_packages(["${name}"])`)).result;
  expect(await install("tiny<2")).toEqual({ installed: ["tiny==1.0"] });
  expect(await install("top")).toEqual({ installed: ["top==1.0"] });
  expect(await install("tiny>=2")).toEqual({ installed: ["tiny==2.0"] });
  const cell = await session.run(
    "import os, tiny; sorted(name for name in os.listdir(tiny.__path__[0]) if '.' in name)",
  );
  expect(cell.repr).toBe("['__init__.py', 'new.py']");
});

test("a free-threaded Python has its pip, and gets wheels of its own build even from another's", async () => {
  const { folder } = await pythonIndex("pip");
  put(join(folder, "ft/lib/python3.14t/os.py"), "");
  const pip = put(join(folder, "ft/lib/python3.14t/site-packages/pip/__pip-runner__.py"), "");
  expect(
    pythonInstaller(describePython(put(join(folder, "ft/bin/python3.14"), "", 0o755)), "3.14t", []).argv,
  ).toContain(pip);

  const stage = join(folder, "stage");
  mkdirSync(stage);
  const ordinary = describePython(dataPython);
  const { argv, env } = pythonInstaller(ordinary, "3.14t", []);
  await promisify(execFile)(argv[0], [...argv.slice(1), "native"], { cwd: stage, env });
  expect(readdirSync(join(stage, "native"))).toContain("cp314t.py");

  // uv cannot be told the build, and pip would go to the public index in place of the user's.
  await pythonIndex("uv");
  expect(() => pythonInstaller(ordinary, "3.14t", [])).toThrow("Only pip");
});

test("a request that is met already asks nobody and downloads nothing", async () => {
  const { options, asked } = await pythonIndex("uv");
  const approve = vi.fn(() => true);
  const session = await openSession("python", { ...options, approve });
  await session.run('install_packages(["tiny<2"])');
  approve.mockClear().mockReturnValue(false);
  asked.length = 0;
  const met = await session.run(
    'result = install_packages(["Tiny", "tiny==1", "tiny >=0.9,<2", "tiny~=1.0", "tiny==1.*", "numpy"])',
  );
  expect([met.result, approve.mock.calls]).toEqual([{ installed: [] }, []]);
  for (const names of ['"tiny", "top"', '"tiny>1"', '"tiny>=1.0rc1,!=1.0"'])
    await session.run(`install_packages([${names}])`);
  expect([approve.mock.calls.length, asked]).toEqual([3, []]);
});

test("in JavaScript too, by npm's ranges", async () => {
  const place = scratch();
  put(join(place.workspace, "node_modules/@shop/till/package.json"), '{"version": "4.2.1"}');
  const approve = vi.fn(() => false);
  const session = await openSession("javascript", { workspace: place.workspace, approve });
  const install = (...ranges) =>
    session.run(`await install_packages(${JSON.stringify(ranges.map((range) => `@shop/till${range}`))})`);
  expect((await install("", "@4", "@^4.1", "@~4.2.0", "@4.x", "@>=3 <5", "@4.2.1")).status).toBe("ok");
  for (const range of ["@~4.1", "@>4", "@latest"]) await install(range);
  expect(approve).toHaveBeenCalledTimes(3);
});

test("an install that fails half way leaves the packages as they were", async () => {
  const { options } = await pythonIndex("uv");
  const session = await openSession("python", options);
  await session.run('install_packages(["tiny<2"])');
  const packages = join(options.workspace, ".cellhost/packages");
  const [target] = readdirSync(packages).filter((name) => name.startsWith("python"));
  // One in the way of each package, since either may come second.
  for (const place of ["bin/run-top", "tiny/new.py"]) {
    const obstacle = join(packages, target, place);
    mkdirSync(obstacle);
    const before = readdirSync(packages, { recursive: true }).sort();
    expect((await session.run('install_packages(["top", "tiny>=2"])')).error?.message).toContain("Adding the packages");
    expect(readdirSync(packages, { recursive: true }).sort()).toEqual(before);
    rmdirSync(obstacle);
  }
  expect((await session.run("import tiny; tiny.VERSION")).repr).toBe("'1.0'");

  // As a kill between the two renames leaves it.
  renameSync(join(packages, target), join(packages, `.${target}.old`));
  put(join(packages, `.${target}.new/half.py`), "");
  await session.run('install_packages(["top"])');
  expect(readdirSync(packages).sort()).toEqual([".gitignore", target]);
  expect(readdirSync(join(packages, target))).toEqual(expect.arrayContaining(["tiny", "top"]));
});

test("an install outlasts the cell's time limit, and one that is interrupted leaves all of a package or none", async () => {
  const { options } = await pythonIndex("uv", 2000);
  const session = await openSession("python", options);
  const packages = join(options.workspace, ".cellhost/packages");
  mkdirSync(packages, { recursive: true });
  const stop = new AbortController();
  const watcher = watch(packages, (_, name) => name?.endsWith(".new") && stop.abort());
  const cell = await session.run('install_packages(["many"])', { signal: stop.signal, timeoutMs: 1500 });
  watcher.close();
  expect(cell.status).toBe("aborted");
  await vi.waitFor(() => expect(String(readdirSync(packages))).not.toContain(".new"), { timeout: 30_000 });
  const modules = readdirSync(packages, { recursive: true }).filter((path) => /many\/m\d+\.py$/.test(String(path)));
  expect([0, 600]).toContain(modules.length);
});

test.for([
  ["uv", "bubblewrap"],
  ["pip", "landlock"],
] as const)(
  "%s under %s installs a project at its locked versions, and its own code is imported from where it is",
  async ([installer, backend], context) => {
    context.skip(...lacking(backend));
    const { options, asked } = await pythonIndex(installer);
    const write = (path, text) => put(join(options.workspace, path), text);
    write(
      "pyproject.toml",
      `[project]\nname = "shop"\nversion = "3.1"\ndependencies = ["till", "far @ git+https://example.test/far"]\nscripts.shop = "shop:main"\n[dependency-groups]\ndev = ["top"]`,
    );
    write("uv.lock", '[[package]]\nname = "tiny"\nversion = "1.0"\nsource = { registry = "https://pypi.org/simple" }');
    write("src/shop/__init__.py", "import till, tiny\ndef main(): print(tiny.VERSION)");
    write(
      "libs/till/pyproject.toml",
      '[tool.poetry]\nname = "till"\ndependencies = { python = "^3.10", tiny = "^1.0" }',
    );
    write("libs/till/till.py", "");
    const approve = vi.fn(() => true);
    const session = await openSession("python", { ...options, approve, sandbox: { backend } });
    const cell = await session.run(`
result = install_packages(from_file="pyproject.toml")
import importlib.metadata, shop
install_packages(from_file="pyproject.toml"), bash("shop").stdout, importlib.metadata.version("shop")`);
    expect(cell.repr, cell.error?.message).toBe("({'installed': []}, '1.0\\n', '3.1')");
    expect(cell.result).toEqual({ installed: ["tiny==1.0", "top==1.0"] });
    expect(cell.notices.join()).toContain("not installed: far @");
    expect(approve.mock.calls.map(([gate]) => gate.args)).toMatchObject([
      { names: ["tiny>=1.0,==1.*", "top"], locked: "tiny==1.0" },
    ]);
    expect(asked.join()).not.toMatch(/till|shop|far/);
  },
);

test("a project's file cannot choose an index, lead out of the workspace, or change after it was shown", async () => {
  const { folder, options, asked } = await pythonIndex("uv");
  const file = join(options.workspace, "requirements.txt");
  const approve = vi.fn(() => Boolean(put(file, "top")));
  const session = await openSession("python", { ...options, approve });
  symlinkSync(put(join(folder, "secret.txt"), "canary"), join(options.workspace, "link.txt"));
  for (const [text, refusal] of [
    ["--extra-index-url http://127.0.0.1:9/simple\ntiny", "only the user's own settings"],
    ["-r link.txt", "not a file in the workspace"],
    ["tiny", "has changed since it was shown"],
  ]) {
    put(file, text);
    expect((await session.run('install_packages(from_file="requirements.txt")')).error?.message).toContain(refusal);
  }
  expect([approve.mock.calls.length, asked]).toEqual([1, []]);
});

test("npm installs a project's tree from the user's registry alone, links its workspaces, and runs no script", async () => {
  const [options, elsewhere] = [await npmRegistry(), await serve()];
  const write = (path, value) => put(join(options.workspace, path), JSON.stringify(value));
  const dependencies = { "@shop/till": "^9", far: `${elsewhere.url}/far.tgz` };
  write("package.json", { name: "shop", workspaces: ["libs/*"], dependencies, scripts: { prepare: "touch ran" } });
  write("libs/till/package.json", { name: "@shop/till", version: "1.0.0", dependencies: { top: "1" } });
  put(join(options.workspace, "libs/till/index.js"), 'exports.n = require("top").n');
  const top = { version: "1.0.0", dependencies: { tiny: "1", far: dependencies.far } };
  const digest = createHash("sha512")
    .update(readFileSync(join(options.workspace, "../tiny.tgz")))
    .digest("base64");
  const tiny = { version: "1.0.0", resolved: `${elsewhere.url}/tiny/-/tiny-1.0.0.tgz`, integrity: `sha512-${digest}` };
  write("package-lock.json", { lockfileVersion: 3, packages: { "node_modules/top": top, "node_modules/tiny": tiny } });
  // An earlier install's package is replaced.
  write("node_modules/tiny/package.json", { version: "0.1.0" });
  const ledger = readFileSync(join(root, "test/fixtures/formats/node-modules-ledger-1.json"), "utf8");
  put(join(options.workspace, "node_modules/.cellhost.json"), ledger);
  const approve = vi.fn(() => true);
  const session = await openSession("javascript", { ...options, approve });
  const install = 'result = await install_packages({ from_file: "package.json" })';
  const cell = await session.run(install);
  expect(cell.result, cell.error?.message).toEqual({ installed: ["tiny@1.0.0", "top@1.0.0"] });
  expect((await session.run(`${install}; (await bash("node -p 'require(\\"@shop/till\\").n'")).stdout`)).repr).toBe(
    "'42\\n'",
  );
  expect(approve.mock.calls.map(([gate]) => gate.args)).toMatchObject([
    { names: ["top@1"], locked: "top@1.0.0, tiny@1.0.0" },
  ]);
  expect([elsewhere.asked, readdirSync(options.workspace, { recursive: false }).includes("ran")]).toEqual([[], false]);
  expect(existsSync(join(options.workspace, "node_modules/top/ran"))).toBe(false);
});

test("nothing is downloaded unless a person agrees", async () => {
  const { options, asked } = await pythonIndex("uv");
  const approve = vi.fn(() => false);
  const session = await openSession("python", { ...options, approve });
  expect((await session.run('install_packages(["tiny"])')).error?.name).toBe("ToolError");
  expect(approve).toHaveBeenCalledWith(
    expect.objectContaining({ tool: "install_packages", args: { names: ["tiny"] } }),
    expect.anything(),
  );
  expect(asked).toEqual([]);
});

test.for([
  ["python", ["--pre", "-e.", "./local", "a @ file:///a", "a\n--pre", "a.whl", "a --pre", ""]],
  ["javascript", ["--global", "user/repo", "a@file:.", "a@npm:b", "a@..", "../a", "a.tgz", ""]],
] as const)("in %s, a flag, path or URL is refused before anyone is asked", async ([language, names]) => {
  const approve = vi.fn(() => false);
  const session = await openSession(language, { approve });
  for (const name of names) {
    const cell = await session.run(
      `${language === "python" ? "" : "await "}install_packages([${JSON.stringify(name)}])`,
    );
    expect(cell.error?.message).toContain("is not a package name");
  }
  expect(approve).not.toHaveBeenCalled();
});

test("a notice names a replaced package only if the session has imported it", async () => {
  const session = await openSession("python", (await pythonIndex("uv")).options);
  const notices = async (code: string) => (await session.run(code)).notices.join();
  expect(await notices('install_packages("tiny>=2"); install_packages("tiny<2")')).not.toContain("already imported");
  expect(await notices('import tiny; install_packages("tiny>=2")')).toContain("until a reset: tiny (now 2.0).");
});
