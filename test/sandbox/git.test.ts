import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import type { SandboxOptions } from "../../src/core/options.ts";
import { grantsFor } from "../../src/sandbox/grants.ts";
import { scratch } from "../support/machine.ts";
import { openSession } from "../support/session.ts";
import { BACKENDS, fakeHome, lacking, put } from "./support.ts";

afterEach(() => vi.unstubAllEnvs());

const git = (folder: string, ...args: string[]) =>
  String(execFileSync("git", ["-C", folder, "-c", "protocol.file.allow=always", ...args], { stdio: "pipe" })).trim();

/** A repository with one commit, and the workspace as a linked worktree of it. */
function project() {
  const place = scratch();
  const home = fakeHome(place.folder);
  put(join(home, ".gitconfig"), "[user]\nname = A\nemail = a@example.com\n[init]\ndefaultBranch = main\n");
  const main = join(place.folder, "main");
  put(join(main, "sub/a.txt"), "a\n");
  git(main, "init");
  git(main, "add", ".");
  git(main, "commit", "-m", "first");
  put(join(main, ".env"), "canary");
  git(main, "worktree", "add", "-b", "work", place.workspace);
  return { ...place, home, main, common: join(main, ".git") };
}

async function shell(workspace: string, sandbox: SandboxOptions) {
  const session = await openSession("python", { workspace, sandbox, history: false });
  return (line: string) => session.exec(["sh", "-ec", line]);
}

test.for(BACKENDS)("under %s git works in a linked worktree and in a submodule", async (backend, { skip }) => {
  skip(...lacking(backend));
  const { workspace, main } = project();
  git(main, "submodule", "add", main, "module");
  for (const place of [workspace, join(main, "module")]) {
    const run = await shell(place, { backend });
    const work = `git switch -qc topic; echo b > b; git add b; git stash -q; git stash pop -q; git commit -qm second
      git rebase -qf HEAD~; git gc -q`;
    expect(await run(work)).toMatchObject({ exitCode: 0, stderr: "" });
    expect(git(place, "log", "--format=%s", "topic")).toBe("second\nfirst");
    expect(await run(`cat ${main}/.env`)).toMatchObject({ exitCode: 1, stdout: "" });
  }
});

test("under bubblewrap a cell cannot change what git runs, or another checkout's state", async ({ skip }) => {
  skip(...lacking("bubblewrap"));
  const { folder, workspace, main, common } = project();
  git(main, "submodule", "add", main, "module");
  git(folder, "init", "granted/other");
  const inWorktree = await shell(workspace, { backend: "bubblewrap", write: [join(folder, "granted")] });
  git(main, "worktree", "add", join(folder, "later"));
  const inSubfolder = await shell(join(main, "sub"), { backend: "bubblewrap", write: [main] });
  const writable = async (run, paths: string[]) =>
    (await run(`for path in ${paths.join(" ")}; do if true >> $path; then echo $path; fi; done`)).stdout;

  const shared = ["config", "hooks/pre-commit", "worktrees/later/commondir"].map((name) => join(common, name));
  const own = ["commondir", "gitdir", "config.worktree"].map((name) => `worktrees/workspace/${name}`);
  const others = [...own, "config.worktree", "HEAD", "index", "modules/module/config"].map((it) => join(common, it));
  expect(await writable(inWorktree, [...shared, ...others, ".git", "../granted/other/.git/config", "b"])).toBe("b\n");
  expect(await writable(inSubfolder, [...shared, "b"])).toBe("b\n");
  for (const run of [inWorktree, inSubfolder])
    expect(await run("git gc -q; git worktree prune")).toMatchObject({
      exitCode: 0,
      stderr: expect.stringMatching(/later.: (Read-only|Device)/),
    });
  expect(git(join(folder, "later"), "status", "--short", "--branch")).toBe("## later");
  expect((await inWorktree(`mv ${common}/worktrees/workspace ${common}/moved`)).stderr).toMatch(/Read-only|busy/);
});

test("only git's own link back opens a repository", () => {
  const { folder, stateDir, workspace, main, common } = project();
  const opened = (place: string, options: SandboxOptions = {}) => {
    const { read, write } = grantsFor({ workspace: place, stateDir, options });
    return [...read, ...write].filter((path) => path !== place);
  };
  const pointing = (place: string, to: string) => {
    put(join(place, ".git"), `gitdir: ${to}\n`);
    return opened(place);
  };
  expect(opened(join(workspace, "sub"))).toEqual([]);
  expect(opened(join(workspace, "sub"), { read: [workspace] })).toEqual([common, workspace]);
  git(folder, "init", "secret");
  put(join(common, "worktrees/workspace/commondir"), join(folder, "secret/.git"));
  expect(opened(workspace)).toEqual([common]);

  const stranger = join(folder, "stranger");
  for (const to of [common, join(common, "worktrees/workspace"), folder]) expect(pointing(stranger, to)).toEqual([]);
  // A workspace that lies where a worktree's state would can write the link back itself.
  const inside = join(folder, "secret/.git/worktrees/inside");
  put(join(inside, "gitdir"), join(inside, ".git"));
  expect(pointing(inside, inside)).toEqual([]);
  // So can one that holds a real worktree, by making that a link to itself.
  rmSync(join(stranger, ".git"));
  git(main, "worktree", "add", join(stranger, "nested"));
  rmSync(join(stranger, "nested"), { recursive: true });
  symlinkSync(".", join(stranger, "nested"));
  expect(pointing(stranger, join(common, "worktrees/nested"))).toEqual([]);
});

test("under bubblewrap a command that would write the config works without, or fails whole", async ({ skip }) => {
  skip(...lacking("bubblewrap"));
  const { folder, main } = project();
  const clone = join(folder, "clone");
  git(folder, "clone", main, clone);
  const run = await shell(clone, { backend: "bubblewrap" });
  const state = () => [readFileSync(join(clone, ".git/config"), "utf8"), git(clone, "show-ref"), git(clone, "status")];
  const before = state();
  for (const command of [
    "branch -m renamed",
    "-C sub config user.name B",
    "remote add other ../other",
    "remote remove origin",
    "sparse-checkout set sub",
    "checkout -qt origin/work",
  ]) {
    expect(await run(`git ${command}`)).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("read-only") });
  }
  expect(state()).toEqual(before);
  expect(existsSync(join(clone, ".git/info/sparse-checkout"))).toBe(false);

  expect(await run("git switch work")).toMatchObject({ exitCode: 0, stdout: "" });
  expect(await run("git branch -M next; git branch -c spare; git branch -qD spare")).toMatchObject({ stderr: "" });
  expect(git(clone, "branch")).toBe("main\n* next");
  expect(await run("git branch -m next main")).toMatchObject({ exitCode: 128 });
  expect(await run("cd; git init -q new; cd new; git remote add a b; git remote")).toMatchObject({ stdout: "a\n" });
});

test.for(BACKENDS)("under %s a commit holds what the user's own would", async (backend, { skip }) => {
  skip(...lacking(backend));
  const { workspace, home } = project();
  put(join(home, "ignored"), "*.secret\n");
  put(join(home, ".config/git/attributes"), "*.big filter=large\n");
  git(home, "config", "--global", "core.excludesFile", "~/ignored");
  git(home, "config", "--global", "core.autocrlf", "input");
  git(home, "config", "--global", "filter.large.required", "true");
  for (const key of ["filter.large.clean", "credential.helper", "http.extraHeader", "alias.x"])
    git(home, "config", "--global", key, "canary");
  // A file that cells can write does not get to choose what is copied.
  mkdirSync(join(workspace, "settings"));
  put(join(workspace, "settings/git"), `[core]\nexcludesFile = ${put(join(home, "key"), "canary")}\n`);
  git(home, "config", "--global", "include.path", join(workspace, "settings/git"));

  const run = await shell(workspace, { backend });
  await run("rm -r settings; echo x > a.secret; printf 'b\\r\\n' > b; git add -A; git commit -m second");
  expect(git(workspace, "show", "--format=", "--name-only")).toBe("b");
  expect(git(workspace, "cat-file", "-s", "HEAD:b")).toBe("2");
  expect((await run("echo x > a.big; git add a.big")).stderr).toContain("filter 'large' failed");
  expect(await run("grep -r canary ~")).toMatchObject({ exitCode: 1, stdout: "" });
});
