// Builds an earlier release from git, and runs its command line and this tree's on one workspace and state folder.
import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

export function withRelease(commit) {
  const root = resolve(import.meta.dirname, "../../..");
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "cellhost-release-")));
  const [workspace, stateDir] = ["workspace", "state"].map((name) => join(folder, name));
  // Inside the checkout, where it finds this tree's packages.
  const old = join(root, `.cache/release-${commit}`);
  const children = [];
  process.on("exit", () => {
    for (const child of children) child.kill("SIGKILL");
    for (const path of [folder, old]) rmSync(path, { recursive: true, force: true, maxRetries: 5 });
  });
  rmSync(old, { recursive: true, force: true });
  for (const path of [old, workspace]) mkdirSync(path, { recursive: true });
  execFileSync("tar", ["-x", "-C", old], {
    input: execFileSync("git", ["archive", commit], { cwd: root, maxBuffer: 2 ** 28 }),
  });
  execFileSync(process.execPath, ["scripts/build.mjs", "--no-types"], { cwd: old });

  const ledger = join(folder, "ledger");
  const config = join(folder, "config.json");
  writeFileSync(
    config,
    JSON.stringify({
      version: 1,
      workspace,
      stateDir,
      pii: true,
      commands: { pay: { effects: ["payment"], command: ["sh", "-c", `cat >> ${ledger}`] } },
    }),
  );
  const env = { PATH: `${process.env.PATH}:/usr/sbin`, HOME: folder, CELLHOST_CONFIG: config };
  const argv = (tree, args) => [join(tree, "dist/cli.js"), ...args];
  const attempt = (tree, ...args) => spawnSync(process.execPath, argv(tree, args), { env, encoding: "utf8" });
  function run(tree, ...args) {
    const { status, stdout, stderr } = attempt(tree, ...args);
    assert.equal(status, 0, `${args.join(" ")}: ${stderr}`);
    return stdout.trim();
  }
  async function start(program, args, ready) {
    const child = spawn(program, args, { env, stdio: ["ignore", "pipe", "pipe"] });
    children.push(child);
    let text = "";
    const match = await new Promise((done, fail) => {
      for (const stream of [child.stdout, child.stderr]) {
        stream.on("data", (piece) => {
          text += piece;
          if (ready.test(text)) done(ready.exec(text));
        });
      }
      child.on("close", () => fail(new Error(text)));
    });
    return { match, end: (signal) => Promise.all([once(child, "close"), child.kill(signal)]) };
  }
  const check = (title) => console.log(`ok - ${title}`);

  return { root, old, folder, workspace, ledger, config, argv, attempt, run, start, check };
}
