import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { dataPython, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { lacking, put } from "./support.ts";

afterEach(() => vi.unstubAllEnvs());

/** A workspace that is one package of a repository, with data beside it. */
async function setUp(language, options = {}) {
  const { folder, stateDir } = scratch();
  const at = (path) => join(folder, path);
  const workspace = at("repo/app");
  for (const path of [
    "repo/.git/HEAD",
    "data/a.csv",
    "repo/lib/src/acme_lib/__init__.py",
    "repo/app/src/shop/__init__.py",
    "far/edited.py",
  ])
    put(at(path), "");
  put(at("repo/lib/pyproject.toml"), '[project]\nname = "acme-lib"');
  put(at("repo/lib/package.json"), '{"name": "acme_lib"}');
  put(at("repo/app/pyproject.toml"), '[project]\nname = "shop"\ndependencies = ["listed>=1"]');
  put(at("repo/app/package.json"), '{"dependencies": {"listed": "1"}}');
  symlinkSync(at("data"), at("repo/app/data"));
  if (language === "python") {
    execFileSync(dataPython, ["-m", "venv", "--without-pip", at("repo/app/.venv")]);
    const [version] = readdirSync(at("repo/app/.venv/lib"));
    put(at(`repo/app/.venv/lib/${version}/site-packages/_project.pth`), at("far"));
  } else {
    mkdirSync(at("repo/app/node_modules"));
    symlinkSync(at("far"), at("repo/app/node_modules/edited"));
  }
  const runtime = await openRuntime({ workspace, stateDir, approve: () => true, ...options });
  const session = await runtime.open({ language });
  const told = async (code) => {
    const { error, notices } = await session.run(code);
    return [error?.message, ...notices].filter(Boolean).join("\n");
  };
  return { at, told };
}

test.for([
  ["python", "bubblewrap"],
  ["javascript", "landlock"],
] as const)("a %s cell under %s is told the cause and the call to make", async ([language, backend], context) => {
  context.skip(...lacking(backend));
  vi.stubEnv("VIRTUAL_ENV", undefined);
  const { at, told } = await setUp(language, { sandbox: { backend } });
  const isPython = language === "python";
  const wait = isPython ? "" : "await ";
  const call = (name, key, value) =>
    isPython ? `${name}(${key}=${JSON.stringify(value)})` : `${name}({ ${key}: ${JSON.stringify(value)} })`;
  const ask = (key, path) => call("request_access", key, [at(path)]);
  const load = (name) => told(isPython ? `import ${name}` : `await import("${name}")`);
  const fromFile = call("install_packages", "from_file", isPython ? "pyproject.toml" : "package.json");

  const listing = isPython ? "import glob; glob.glob('data/*.csv')" : "require('fs').existsSync('data/a.csv')";
  expect(await told(listing)).toContain(ask("read", "data"));
  expect(await told(listing)).toBe("");
  expect(await told(`${wait}read("${at("data/a.csv")}")`)).toContain(ask("read", "data/a.csv"));
  expect(await told(`${wait}bash("echo > ${at("data/b")}")`)).toContain(ask("write", "data"));
  for (const path of ["absent.txt", at("absent.txt")])
    expect(await told(`${wait}read("${path}")`)).not.toContain("sandbox");
  expect(await told(`${wait}bash("no-such-program")`)).toContain("the sandbox is not the cause");
  expect(await told(`${wait}bash("false && ${isPython ? "uv sync" : "npm ci"}")`)).toContain(fromFile);
  expect(await told(`${wait}bash("git status")`)).toContain(ask("read", "repo"));
  expect(await told('display("absent.pdf")')).toContain("was not displayed: there is no such file");
  const refused = 'Failed to download extension \\"x\\" at URL \\"http://extensions.test/x.gz\\"';
  expect(await told(isPython ? `raise OSError("${refused}")` : `throw new Error("${refused}")`)).toContain(
    call("request_access", "network", backend === "landlock" || ["extensions.test"]),
  );

  expect(await load("listed")).toContain(fromFile);
  expect(await load("unheard_of")).toContain('install_packages(["unheard_of"])');
  const sibling = await load("acme_lib");
  expect(sibling).toContain(ask("read", isPython ? "repo/lib/src" : "repo/lib"));
  expect(sibling).not.toContain("install_packages");
  if (isPython) expect(await load("shop")).toMatch(/project's own, in "src".*from_file/);
  expect(await load("edited")).toContain(ask("read", "far"));
  await told(wait + ask("read", "far"));
  if (isPython) expect(await load("edited")).not.toContain("edited'");
});

test("a session that cannot ask is not told to, nor what exists outside", async () => {
  const { at, told } = await setUp("javascript", { policy: { request_access: "deny" } });
  const hint = async (path) => (await told(`await read("${at(path)}")`)).split("\n").at(-1)?.replace(path, "");
  expect(await hint("data/a.csv")).toMatch(/outside.*cannot ask/);
  expect(await hint("data/a.csv")).toBe(await hint("data/b.csv"));
});
