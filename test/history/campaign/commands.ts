// The cells that run one real command each.
import { tidying } from "./person.ts";
import { commit, DATABASES, INIT, LARGE, TEXTS, write, writeLarge } from "./project.ts";
import { inCell } from "./shell.ts";
import type { World } from "./world.ts";

/** `prepare` is what a person must do first for the cell to have its effect. `removes` is a folder that is left out. */
export type Command = { prepare?: string[]; code: string; removes?: string };

const APPS = ["app", "App", "web"];

export const otherBranch = ({ now }: World) => (/^On branch topic/m.test(now.state[".git"] ?? "") ? "main" : "topic");

/** Commits on both branches, which conflict if they are to the same file. */
export function diverge(world: World, theirs: string, ours: string): string[] {
  const away = `git checkout -qB ${otherBranch(world)}`;
  return [away, commit(theirs, world.word()), "git checkout -q -", commit(ours, world.word())];
}

/** Keeps the table small, and leaves the second process's rows alone. */
export const changeRows = (word: string) =>
  `delete from items where word like 'w%' and rowid % 2; delete from items where word like 'w%' and rowid < (select max(rowid) - 9 from items); insert into items values ('${word}')`;

const git = (world: World, script: string, prepare: string[] = []): Command => ({
  prepare: [...tidying(world), ...prepare],
  code: inCell(script),
});
const change = (world: World) => write(world.dice.pick(TEXTS), world.word());
const sqlite = (world: World, path: string) => ({ code: inCell(`sqlite3 ${path} "${changeRows(world.word())}"`) });
const large = (world: World) => (world.now.files[LARGE] ? [] : [writeLarge(world.word())]);
const rename = (from: string, to: string) => `import os; os.rename(${JSON.stringify(from)}, ${JSON.stringify(to)})`;

/** One of these spellings of a file becomes the other. */
function respell(world: World, names: [string, string]): Command {
  const [from, to] = world.now.files[names[0]] ? names : [names[1], names[0]];
  const ready = world.now.files[from] && !world.now.files[to];
  return { prepare: ready ? [] : [`rm -f ${to}`, write(from, world.word())], code: rename(from, to) };
}

/** The name of the nested repository, and what makes it the only one of `APPS`. */
function app(world: World): { name: string; prepare: string[] } {
  const [name, ...others] = APPS.filter((each) => world.now.state[each]);
  if (name && others.length === 0 && world.now.state[`${name}/.git`]) return { name, prepare: [] };
  const create = `(cd app; ${INIT}; ${commit("lib/main.txt", world.word())})`;
  return { name: "app", prepare: [`rm -rf ${APPS.join(" ")}; mkdir app`, create] };
}

const packages = (world: World, name: string) => write(`${name}/node_modules/index.js`, world.word());

export const COMMANDS = {
  "git add": (world) => git(world, `${change(world)}; git add -A`),
  "git commit": (world) => git(world, commit(world.dice.pick(TEXTS), world.word())),
  "git checkout": (world) => git(world, `git checkout ${otherBranch(world)}`, [commit("docs/a.txt", world.word())]),
  "git branch": (world) => git(world, `git branch -f side; git branch -f ${otherBranch(world)}`),
  "git stash": (world) => git(world, "git stash", [change(world)]),
  "git stash pop": (world) => git(world, "git stash pop", [change(world), "git stash -q"]),
  "git reset --hard": (world) =>
    git(world, "git reset --hard HEAD~", [commit("docs/a.txt", world.word()), change(world)]),
  "git merge with conflicts": (world) =>
    git(
      world,
      `git merge ${otherBranch(world)} || test -f .git/MERGE_HEAD`,
      diverge(world, "docs/a.txt", "docs/a.txt"),
    ),
  "git rebase": (world) =>
    git(
      world,
      `git rebase ${otherBranch(world)} || test -d .git/rebase-merge`,
      diverge(world, "docs/a.txt", world.dice.pick(TEXTS)),
    ),
  "git gc": (world) => git(world, "git reflog expire --expire=now --all; git gc --prune=now"),
  // The sandbox may keep the hooks and the config.
  "rm -rf .git": (world) => git(world, "rm -rf .git || test ! -e .git/HEAD"),
  "rm -rf of a nested repository": (world) => {
    const { name, prepare } = app(world);
    const unpack = world.now.state[`${name}/node_modules`] ? [`rm -rf ${name}/node_modules`] : [];
    return { prepare: [...prepare, ...unpack], code: inCell(`rm -rf ${world.dice.pick([name, `${name}/.git`])}`) };
  },
  "rm -rf of packages": (world) => {
    const { name, prepare } = app(world);
    return { prepare: [...prepare, packages(world, name)], code: inCell(`rm -rf ${name}`), removes: "node_modules" };
  },
  "mv of a folder": (world) => {
    const { name, prepare } = app(world);
    return {
      prepare: [...prepare, packages(world, name)],
      code: inCell(`mv ${name} ${name === "web" ? "app" : "web"}`),
    };
  },
  "mv of a folder by case": (world) => {
    const { name, prepare } = app(world);
    const from = name === "web" ? "app" : name;
    return { prepare: name === "web" ? ["mv web app"] : prepare, code: rename(from, from === "app" ? "App" : "app") };
  },
  "mv of a file": (world) => {
    const script = world.dice.pick([`mv ${LARGE} data/one.txt`, `mv data/one.txt ${LARGE}`]);
    const one = world.now.files["data/one.txt"] ? [] : [write("data/one.txt", world.word())];
    return { prepare: [...large(world), ...one], code: inCell(script) };
  },
  "mv into the workspace": (world) => ({
    code: inCell(
      `from=${world.dice.pick([".cache/new", '"$(mktemp)"'])}; echo ${world.word()} > $from; mv $from data/one.txt`,
    ),
  }),
  // GNU's mv refuses these two where the disk takes both names for one file.
  "mv of a file by case": (world) => respell(world, ["data/Report.csv", "data/report.csv"]),
  "mv of a file by normalization": (world) => respell(world, ["data/caf\u00e9.txt", "data/cafe\u0301.txt"]),
  gzip: (world) => ({ prepare: [writeLarge(world.word())], code: inCell(`gzip -f ${LARGE}`) }),
  rm: (world) => ({ prepare: large(world), code: inCell(`rm -rf ${LARGE} ${world.dice.pick([...TEXTS, "docs"])}`) }),
  make: (world) => ({ prepare: [write("build/in.txt", world.word())], code: inCell("make -C build") }),
  "an edit and make": (world) => ({ code: inCell(`${write("build/in.txt", world.word())}; make -BC build`) }),
  "sqlite3 in WAL mode": (world) => sqlite(world, DATABASES.wal),
  "sqlite3 in rollback mode": (world) => sqlite(world, DATABASES.rollback),
} satisfies Record<string, (world: World) => Command>;
