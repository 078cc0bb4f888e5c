import { existsSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { onPath } from "../../src/files/paths.ts";
import type { RuntimeOptions } from "../../src/index.ts";
import { scratch } from "../support/machine.ts";
import { byHand, ok, paths, project, put, sh, treeOf } from "./support.ts";

const INIT = "git init -q -b main $FLAGS . && git config user.name Tester && git config user.email tester@example.com";
const HISTORY = `echo one > a.txt && echo one > b.txt && git add . && git commit -qm one && git checkout -qb feat
  echo feat > a.txt && mkdir src && echo feat > src/f.txt && git add . && git commit -qm feat && git checkout -q main
  echo two > a.txt && git commit -qam two && echo stashed > b.txt && echo new > u.txt && git stash -qu`;
const STATE = `git fsck --no-dangling 2>&1; git status --short --branch; git for-each-ref; git stash list
  git ls-files --stage; git reflog --all; git status | head -3; ls .git | grep -v -e COMMIT_EDITMSG -e FETCH_HEAD`;

async function repository(setUp = "", options: RuntimeOptions & { name?: string } = {}, flags = "") {
  const { workspace, stateDir } = scratch();
  byHand(workspace, `set -e; FLAGS=${flags}; ${INIT}; ${HISTORY}; ${setUp}`);
  const here = await project({}, { workspace, stateDir, ...options });
  const git = (command: string) => byHand(workspace, command);
  const files = () => Object.entries(treeOf(workspace)).filter(([path]) => !path.startsWith(".git/"));
  return { ...here, workspace, git, state: () => [git(STATE), files()], read: (path: string) => git(`cat ${path}`) };
}

test.each([
  ["git stash pop", ""],
  ["git stash drop", ""],
  ["git checkout feat", ""],
  ["git checkout -b other feat", "git pack-refs --all"],
  ["echo three > a.txt; git commit -am three", ""],
  ["git commit --amend -m other", ""],
  ["git reset --hard HEAD~", "echo unsaved > b.txt"],
  ["git add -A", "echo staged > c.txt; git update-index --index-version 4"],
  ["git merge feat; true", ""],
  ["git merge --abort", "git merge feat || true"],
  ["git rebase feat; true", ""],
  ["git rebase --skip", "git rebase feat || true"],
  ["git mv a.txt z.txt; git commit -m moved", ""],
  ["git branch -D feat; git stash clear; git reflog expire --expire=now --all; git gc --prune=now", ""],
  ["git clean -fdx", "mkdir out; echo x > out/x"],
  ["rm -rf .git; true", "git gc -q"],
  ["rm -rf * .git; true", ""],
])("`%s` is undone and redone, whatever an editor's git status does", async (command, setUp) => {
  const { session, state, git } = await repository(setUp);
  const before = state();
  const cell = await sh(session, command);
  expect(cell.files.filter(({ path }) => /^\.git\/./.test(path))).toEqual([]);
  const isGone = command.startsWith("rm -rf");
  if (!isGone) git("touch b.txt; git status");
  const after = isGone ? undefined : state();

  for (let round = 0; round < 2; round++) {
    const { left, notices } = await session.undo();
    expect([left, state()]).toEqual([[], before]);
    expect(notices[0]).toContain("back as they were");
    expect([(await session.redo()).left, after && state()]).toEqual([[], after]);
  }
});

test("a repository with SHA-256 ids is understood too", async () => {
  const { session, state, git } = await repository("", {}, "--object-format=sha256");
  const before = state();
  await sh(session, "git checkout feat");
  git("touch b.txt; git status");
  expect([(await session.undo()).left, state()]).toEqual([[], before]);
});

test("a git status in a cell is no change", async () => {
  const { session, git } = await repository();
  git("touch -d 2020-01-01 a.txt");
  expect((await sh(session, "git status")).files).toEqual([]);
});

test.each([
  ["echo cell > a.txt; git commit -am cell", "echo mine > b.txt; git commit -qam mine"],
  ["git checkout feat", "git commit -q --allow-empty -m mine"],
  ["git branch new", "git checkout -q new; git commit -q --allow-empty -m mine"],
  ["git stash pop", "git commit -qam mine"],
  ["git branch -D feat", "git branch feat $(git commit-tree -m mine HEAD^{tree}); git pack-refs --all"],
])("after `%s` a person's commit stays on its branch, with its work tree", async (command, later) => {
  const { session, state, git } = await repository();
  await sh(session, `${command}; echo note > untracked.txt`);
  git(later);
  const refs = git("git for-each-ref; cat .git/HEAD; git status --short -uno");
  const { left, notices } = await session.undo();
  expect(left).toContainEqual({ path: ".git/", reason: expect.stringContaining("the repository has changed since") });
  expect(notices.join()).not.toContain("back as they were");
  expect(git("git for-each-ref; cat .git/HEAD; git status --short -uno")).toBe(refs);

  await session.redo();
  const branches = git("git for-each-ref");
  await session.undo({ force: true });
  expect([git("git for-each-ref"), state()[0]]).toEqual([branches, expect.not.stringMatching(/error|missing/)]);
});

test("a deleted branch comes back beside a later commit on another, unless its commits were pruned", async () => {
  const { session, git } = await repository();
  const feat = git("git rev-parse feat");
  await sh(session, "git branch -D feat");
  git("git commit -q --allow-empty -m mine");
  expect([(await session.undo()).left, git("git rev-parse feat; git log -1 --format=%s")]).toEqual([
    [],
    `${feat}\nmine`,
  ]);
  await session.redo();
  git("git reflog expire --expire=now --all; git prune");
  expect([paths((await session.undo()).left), git("git fsck --no-dangling 2>&1")]).toEqual([[".git/"], ""]);
});

test("a checkout stays whole if a file that it changed was edited, and force keeps the edit", async () => {
  const { session, state, workspace, read } = await repository();
  const before = state();
  await sh(session, "git checkout feat");
  put(workspace, { "a.txt": "mine\n" });
  const edited = state();
  const { left } = await session.undo();
  expect([left[0], state()]).toEqual([{ path: ".git/", reason: "a.txt cannot go back: it has changed since" }, edited]);
  await session.redo();
  expect([(await session.undo({ force: true })).left, state()]).toEqual([[], before]);
  await session.restore("a.txt");
  expect(read("a.txt")).toBe("mine");
});

test("a repository that a cell made goes whole, and one that it removed comes back with its config", async () => {
  const { session, workspace } = await project();
  await sh(session, `mkdir p && cd p && ${INIT}`);
  await sh(session, `cd p && ${HISTORY}`);
  const whole = treeOf(workspace);
  await sh(session, "rm -rf p");
  expect([(await session.undo()).left, treeOf(workspace)]).toEqual([[], whole]);
  expect([(await session.undo()).left, (await session.undo()).left, treeOf(workspace)]).toEqual([[], [], {}]);
  await session.redo();
  await session.redo();
  expect(byHand(join(workspace, "p"), "git fsck --no-dangling 2>&1; git log --format=%s")).toBe("two\none");
});

test("a commit that an undo took off its branch is named, and can be restored after a prune", async () => {
  const { session, git } = await repository();
  await sh(session, "git checkout -b side; echo mine > mine.txt; git add .; git commit -m mine; git checkout main");
  const commit = git("git rev-parse side");
  expect((await session.undo()).notices.join()).toContain(`side was at ${commit.slice(0, 10)}`);
  git("git commit -q --allow-empty -m later; git reflog expire --expire=now --all; git gc -q --prune=now");
  expect(paths((await session.restore(".git", { before: 2 })).left)).toEqual([".git/"]);
  expect((await session.restore(".git/refs/heads/side", { before: 2 })).left).toEqual([]);
  expect(git("git fsck --no-dangling 2>&1; git show side:mine.txt; git log -1 --format=%s")).toBe("mine\nlater");
});

test("a branch that a worktree has checked out since stays, and so does a worktree with a later commit", async () => {
  const { session, git } = await repository();
  await sh(session, "git branch f");
  git("git worktree add -q ../outside f");
  expect((await session.undo()).left).toEqual([{ path: ".git/", reason: expect.stringContaining("worktree outside") }]);

  await sh(session, "git worktree add inside -b w");
  git("cd inside; git commit -q --allow-empty -m mine");
  expect([(await session.undo()).files, git("cd inside; git status --short --branch")]).toEqual([[], "## w"]);
});

test("removing a submodule is undone and redone", async () => {
  const add =
    "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library sub; git commit -qm sub";
  const { session, state } = await repository(add);
  const before = state();
  await sh(session, "git rm -f sub; rm -rf .git/modules/sub");
  const after = state();
  expect([(await session.undo()).left, state()]).toEqual([[], before]);
  expect([(await session.redo()).left, state()]).toEqual([[], after]);
});

test("a lock that git holds keeps the repository as it is", async () => {
  const { session, workspace, read } = await repository();
  await sh(session, "git checkout feat");
  put(workspace, { ".git/index.lock": "" });
  expect([(await session.undo()).left[0], read("a.txt")]).toEqual([
    { path: ".git/", reason: expect.stringContaining("index.lock") },
    "feat",
  ]);
  rmSync(join(workspace, ".git/index.lock"));
});

test("hooks and config stay out of a cell's reach through undos and restores", async ({ skip }) => {
  if ([...onPath("bwrap")].length === 0) skip("bubblewrap is not installed");
  const tools = { set: { execute: () => git("echo '[alias]' >> .git/config") } };
  const { session, workspace, git } = await repository("", { tools, sandbox: { backend: "bubblewrap" } });
  const inode = statSync(join(workspace, ".git/config")).ino;
  await ok(session, "tools.set()");
  expect((await session.undo()).left).toEqual([{ path: ".git/config", reason: expect.stringContaining("sandbox") }]);
  expect(paths((await session.restore(".git/config")).left)).toEqual([".git/config"]);
  await sh(session, "rm -rf .git; true");
  expect((await session.undo()).left).toEqual([]);

  await sh(session, "echo evil >> .git/config; echo evil > .git/hooks/pre-commit; true");
  expect([statSync(join(workspace, ".git/config")).ino, git("cat .git/config")]).toEqual([
    inode,
    expect.not.stringContaining("evil"),
  ]);
  expect(existsSync(join(workspace, ".git/hooks/pre-commit"))).toBe(false);
});

test("another kind of repository is named", async () => {
  const { session } = await project({ ".hg/store/data": "1", a: "1" });
  await ok(session, "write('.hg/store/data', '2'); write('a', '2')");
  const deep = await session.undo();
  expect(deep.notices.join(" ")).toMatch(/with these exceptions\. History does not cover \.hg\//);
  const cell = await sh(session, "rm -rf .hg");
  expect([cell.notices.join(), paths((await session.undo()).left)]).toEqual([
    expect.stringContaining(".hg/ (it was removed"),
    [".hg"],
  ]);
});

test.each([
  ["git switch -c other", "git fetch -q . +feat:main"],
  ["git switch feat", "git branch -m main trunk"],
  ["echo three > a.txt; git add a.txt", "git commit -qm mine"],
])("after `%s`, the repository stays if its branch has moved by `%s`", async (command, later) => {
  const { session, git, state } = await repository();
  await sh(session, command);
  git(later);
  const before = state();
  expect([paths((await session.undo()).left), state()]).toEqual([expect.arrayContaining([".git/"]), before]);
});

test.each([
  ["git commit --allow-empty -m x; git gc", "refs/heads/main", "main"],
  ["git tag v1; git gc", "refs/tags/v1", "v1"],
  ["echo 1 > a.txt; git stash; echo 2 > a.txt; git stash", "refs/stash", "stash"],
  ["git checkout --detach; git commit --allow-empty -m x", "HEAD", "HEAD"],
])("the undo of `%s` names %s, which a restore brings back after a prune", async (command, ref, name) => {
  const { session, git } = await repository();
  await sh(session, command);
  const tips = () => git(`git rev-parse ${ref} refs/heads/feat; git stash list; git fsck --no-dangling 2>&1`);
  const before = tips();
  expect((await session.undo()).notices.join()).toContain(`${name} was at ${before.slice(0, 10)}`);
  git("git gc -q --prune=now");
  expect([(await session.restore(`.git/${ref}`)).left, tips()]).toEqual([[], before]);
});

test("a restore brings back a packed branch alone, and names a packed commit that it takes off one", async () => {
  const { session, git } = await repository("git gc -q");
  const feat = git("git rev-parse feat");
  await sh(session, "git branch -D feat; git commit --allow-empty -m cell");
  const mine = git("git commit -q --allow-empty -m mine; git pack-refs --all; git rev-parse main");
  await session.restore(".git/refs/heads/feat");
  expect(git("git rev-parse feat main")).toBe(`${feat}\n${mine}`);
  expect((await session.restore(".git/refs/heads/main", { before: 1 })).notices).toContain(
    `In git, main was at ${mine.slice(0, 10)}.`,
  );
  expect(git("git log -1 --format=%s main")).toBe("two");
  await session.restore(".git/refs/heads/main");
  expect(git("git rev-parse main")).toBe(mine);
});

test("the undo of a cell that made a repository names its branches before its many tags", async () => {
  const { session, git } = await repository("for n in $(seq 60); do git tag a$n; done");
  await sh(session, "git clone -q . v; git -C v switch -c work");
  const id = git("git -C v rev-parse work").slice(0, 10);
  expect((await session.undo()).notices.join()).toContain(`work was at ${id}`);
});

test.each(["git worktree add -q ../wt -b side/one", ""])(
  "work in an outside worktree during a cell stands: %j",
  async (during) => {
    const { session, git, workspace } = await repository(during ? "" : "git worktree add -q ../wt -b side/one");
    const running = sh(
      session,
      "echo 3 > a.txt; git commit -qam cell; touch began; while test -e began; do sleep 0.01; done",
    );
    await vi.waitUntil(() => existsSync(join(workspace, "began")), 30_000);
    git(`${during || "true"}; (cd ../wt; echo mine > b.txt; git commit -qam mine); rm began`);
    await running;
    expect([(await session.undo()).left, git("git log -1 --format=%s; git fsck --no-dangling 2>&1")]).toEqual([
      [],
      "two",
    ]);
    expect(git("cd ../wt; git status --short; git log -1 --format=%s")).toBe("mine");
  },
);

test.each([
  ["mv a.txt z.txt", "z.txt"],
  ["gzip a.txt", "a.txt.gz"],
])("after `%s`, the new file stays if the old one must stay deleted with its repository", async (command, path) => {
  const { session, git, workspace } = await repository();
  await sh(session, `echo 2 > b.txt; git add b.txt; ${command}`);
  git("echo mine > c.txt; git add c.txt");
  expect(paths((await session.undo()).left)).toContain(path);
  expect(existsSync(join(workspace, path))).toBe(true);
});

test("a restore of a whole repository is refused if git has been used between the entries that it spans", async () => {
  const { session, git, state } = await repository();
  await sh(session, "git branch f");
  const { id } = await session.undo();
  git("git gc -q");
  await session.restore(".git/refs/heads/f");
  const before = state();
  expect([paths((await session.restore(".git", { before: id })).left), state()]).toEqual([[".git/"], before]);
});

test("among many new branches, an undo names each that had a commit of its own", async () => {
  const { session, git } = await repository();
  await sh(
    session,
    "for n in $(seq 40); do git branch a$n; done; git commit --allow-empty -m x; git switch -c z; git commit --allow-empty -m y",
  );
  const [main, z] = git("git rev-parse --short=10 main; git rev-parse --short=10 z").split("\n");
  expect((await session.undo()).notices.join()).toMatch(new RegExp(`main was at ${main}.*z was at ${z}`));
});

test.each([".git/refs/heads/main", ".git/HEAD"])(
  "a person's commits that a restore of %s displaces outlast a prune",
  async (ref) => {
    const { session, git } = await repository();
    await sh(session, `${ref.endsWith("HEAD") ? "git checkout --detach;" : ""} git commit --allow-empty -m cell`);
    const mine = git("echo mine > m.txt; git add m.txt; git commit -qm mine; git gc -q; git rev-parse HEAD");
    await session.restore(ref, { before: 1 });
    git("git reset -q --hard; git reflog expire --expire=now --all; git gc -q --prune=now");
    expect(git(`git cat-file -t ${mine} 2>/dev/null || echo pruned`)).toBe("pruned");
    expect((await session.restore(ref)).left).toEqual([]);
    expect(git("git fsck --no-dangling 2>&1; git show HEAD:m.txt; git rev-parse HEAD")).toBe(`mine\n${mine}`);
  },
);

test.each([".git/refs/stash", ".git/logs/refs/stash"])("a restore of %s brings back an earlier stash", async (path) => {
  const { session, git } = await repository("echo second > b.txt; git stash -q");
  const stashes = () => git("git stash list --format=%H; git fsck --no-dangling 2>&1");
  const before = stashes();
  await sh(session, "git stash drop stash@{1}");
  git("echo third > b.txt; git stash -q");
  const later = stashes();
  expect([(await session.restore(path, { before: 1 })).left, stashes()]).toEqual([[], before]);
  git("git gc -q --prune=now");
  expect([(await session.restore(path)).left, stashes()]).toEqual([[], later]);
});

test("the files of git-lfs are objects, which keep no repository from going back", async () => {
  const { session, git } = await repository();
  await sh(session, "mkdir -p .git/lfs/objects; echo a > .git/lfs/objects/a; git commit --allow-empty -m cell");
  expect([(await session.undo()).left, git("git log -1 --format=%s")]).toEqual([[], "two"]);
});
