import { join } from "node:path";
import { expect, test } from "vitest";
import type { RuntimeOptions } from "../../src/index.ts";
import { scratch } from "../support/machine.ts";
import { workspaceWith } from "./resuming.ts";
import { byHand, project, sh } from "./support.ts";

const MAIN = `git init -qb main main; cd main; git config user.name A; git config user.email a@example.com
  echo one > a.txt; git add .; git commit -qm one; git branch spare/one; git commit -qm two --allow-empty`;
const LINKED = "git worktree add -qb own ../workspace; git worktree add -qb theirs ../other";
const STATE = `git fsck --no-dangling 2>&1; git status --short --branch; git ls-files --stage; git reflog; cat *.txt
  git for-each-ref refs/heads/own refs/heads/spare refs/heads/new; git status | head -3`;

async function worktree(setUp = LINKED, options: RuntimeOptions = {}, path = "workspace") {
  const { folder, stateDir } = scratch();
  byHand(folder, `set -e; ${MAIN}; ${setUp}`);
  const workspace = join(folder, path);
  const { session } = await project({}, { workspace, stateDir, ...options });
  const git = (command: string) => byHand(workspace, command);
  return { session, git, state: () => git(STATE) };
}

test.each([
  ["echo two > a.txt; git commit -am three", `${LINKED}; git gc -q`],
  ["git switch spare/one; echo b > b.txt; git add .; git commit -m b; git switch -c new/one", LINKED],
  ["git branch -m new/name; git reset --hard HEAD~", LINKED],
])("in a linked worktree `%s` is undone and redone", async (command, setUp) => {
  const { session, state } = await worktree(setUp);
  const before = state();
  expect((await sh(session, command)).files).toContainEqual({ path: ".git/", change: "modified" });
  const after = state();
  expect([(await session.undo()).left, state()]).toEqual([[], before]);
  expect([(await session.redo()).left, state()]).toEqual([[], after]);
});

test("in a submodule a commit is undone", async () => {
  const setUp = "git -c protocol.file.allow=always submodule -q add $PWD module";
  const { session, state } = await worktree(setUp, {}, "main/module");
  const before = state();
  await sh(session, "echo two > a.txt; git -c user.name=A -c user.email=a@example.com commit -am three");
  expect([(await session.undo()).left, state()]).toEqual([[], before]);
});

test("what other worktrees do during a cell stands, and a deleted .git file comes back", async () => {
  // Without a sandbox the cell can play the other agents' part.
  const { session, git, state } = await worktree(LINKED, { sandbox: false });
  const theirs = `git -C ../main commit --allow-empty -m main; cd ../other; git switch -c passing
    git commit --allow-empty -m passing; git switch theirs; echo b > a.txt; git stash; git tag v1`;
  expect((await sh(session, "cd ../other; git commit --allow-empty -m theirs")).files).toEqual([]);
  const before = state();
  await sh(session, `echo two > a.txt; git commit -am own; rm .git; ${theirs}`);
  const others = () => git("git -C ../other for-each-ref | grep -v own; git -C ../other reflog; git -C ../main reflog");
  const after = others();
  expect([(await session.undo()).left, state(), others()]).toEqual([[], before, after]);
});

test.each([
  ["git switch -c new", "git -C ../other switch -q own", "the worktree other has refs/heads/own checked out"],
  ["git commit --allow-empty -m own", "git commit -q --allow-empty -m later", "changed since"],
  ["git commit --allow-empty -m own; git gc", "true", "packed-refs"],
  ["git add b.txt; git rm -f b.txt", "git prune", "pruned"],
])("after `%s` and `%s`, a worktree's state stays", async (command, later, reason) => {
  const { session, git, state } = await worktree(`${LINKED}; cd ../workspace; echo b > b.txt; git add b.txt`);
  await sh(session, command);
  git(later);
  const before = state();
  const { left } = await session.undo();
  expect(left).toContainEqual({ path: ".git/", reason: expect.stringContaining(reason) });
  expect(state()).toBe(before);
});

const STASHED = `${LINKED}; cd ../workspace; for it in old new; do echo $it > a.txt; git stash -qm $it; done`;

test.each(["pop", "drop stash@{1}", "clear"])("in a linked worktree `git stash %s` is undone", async (command) => {
  const { session, git, state } = await worktree(STASHED);
  const all = () => state() + git("git stash list --format='%H %gs' 2>&1; git for-each-ref refs/stash");
  const before = all();
  await sh(session, `git stash ${command}`);
  expect(all()).not.toBe(before);
  expect([(await session.undo()).left, all()]).toEqual([[], before]);
});

test("an undo names the shared branches and tags that are gone, with their ids", async () => {
  const { session, git } = await worktree(`${LINKED}; git tag v1 spare/one`);
  const reason = expect.stringContaining(git("git rev-parse v1").trim());
  await sh(session, "git branch -D spare/one; git tag -d v1; git commit --allow-empty -m own");
  const { left, notices } = await session.undo();
  expect(left).toEqual(["heads/spare/one", "tags/v1"].map((name) => ({ path: `.git/refs/${name}`, reason })));
  expect(notices[0]).toContain("with these exceptions");
});

test("a resumed cell pops the same stash in a worktree", async () => {
  const { suspend, resume, run } = workspaceWith(`cd ..; ${MAIN}; ${STASHED}`);
  await suspend(`assert bash("git stash pop").returncode == 0; tools.deploy(show="true")`);
  expect((await resume()).status).toBe("ok");
  expect(run("cat a.txt; git stash list --format=%gs")).toBe("new\nOn own: old");
});

test("a resumed cell commits once in a worktree, whatever the others did in the pause", async () => {
  const { suspend, resume, run } = workspaceWith(`cd ..; ${MAIN}; ${LINKED}`);
  await suspend(`assert bash("echo 2 >> a.txt; git commit -am cell").returncode == 0; tools.deploy(show="true")`);
  run("git -C ../other commit --allow-empty -m theirs; git -C ../other branch -f spare/one");
  expect((await resume()).status).toBe("ok");
  expect(run("git log --format=%s; git log -1 --format=%s spare/one; git status -s")).toBe("cell\ntwo\none\ntheirs");
});
