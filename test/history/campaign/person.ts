// What a person and their editor do, outside cellhost.
import { commit, INIT, LARGE, TEXTS, write, writeLarge } from "./project.ts";
import { attempt, shell } from "./shell.ts";
import type { Actor, World } from "./world.ts";

export async function byHand(world: World, script: string, actor: Actor = "outsider"): Promise<void> {
  await world.step(actor, `by hand: ${script}`, () => shell(world.workspace, script));
}

export async function edit(world: World): Promise<void> {
  const [path, word] = [world.dice.pick([...TEXTS, "data/one.txt", "build/in.txt"]), world.word()];
  const scripts = [
    write(path, word),
    `${write(`${path}.new`, word)}; mv ${path}.new ${path}`,
    `mkdir -p docs; echo ${word} >> ${path}`,
    `rm -f ${world.dice.pick(TEXTS)}`,
    writeLarge(word),
    `echo ${word} >> ${LARGE}`,
    "make -sC build",
  ];
  await byHand(world, world.dice.pick(scripts));
  world.count("a person's edit");
}

export async function commitByHand(world: World): Promise<void> {
  await byHand(world, [...tidying(world), commit(world.dice.pick(TEXTS), world.word())].join("; "));
  world.count("a person's commit");
}

/** Editors do this all the time, and it rewrites the index. */
export async function editorStatus(world: World): Promise<void> {
  const { ok } = await world.step("onlooker", "git status", () => attempt(world.workspace, "GIT_DIR=.git git status"));
  if (ok) world.count("an editor's git status");
}

/** The commands that lead to a clean repository with both branches, on one of them. */
export function tidying({ now }: World): string[] {
  const status = now.state[".git"] ?? "";
  const clean = /^On branch .*\nnothing to commit/m.test(status) && TEXTS.every((path) => now.files[path]);
  if (clean && now.branches.main && now.branches.topic) return [];
  return [
    ...(status ? [] : [INIT]),
    ...(/rebas/.test(status.split("\n", 1)[0] ?? "")
      ? ["git rebase --quit; git symbolic-ref HEAD refs/heads/main"]
      : []),
    ...TEXTS.flatMap((path) => (now.files[path] ? [] : write(path, path))),
    "git add -A; git commit -q --allow-empty -m tidy",
    ...(now.branches.topic ? [] : ["git branch topic"]),
  ];
}
