// Restores, long undos, and undos that are killed.
import { execFileSync } from "node:child_process";
import { watch } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { cli } from "../../support/machine.ts";
import { runCell } from "./cells.ts";
import { COMMANDS } from "./commands.ts";
import type { Version } from "./displaced.ts";
import { unless } from "./host.ts";
import { differences, type Snapshot } from "./observer.ts";
import { byHand, tidying } from "./person.ts";
import { commit, LARGE, TEXTS, write, writeLarge } from "./project.ts";
import { runCommand } from "./sequels.ts";
import { inCell, shell } from "./shell.ts";
import { demandState, demandTrueNotices, type Outcome, redo, undo } from "./undo.ts";
import type { World } from "./world.ts";

const WAYS: ((world: World) => string)[] = [
  (world) => inCell(commit(world.dice.pick(TEXTS.filter((path) => path.startsWith("docs/"))), world.word())),
  (world) => inCell(write(world.dice.pick(TEXTS), world.word())),
  (world) => inCell(`git checkout -qb ${world.word()}; ${commit("docs/a.txt", world.word())}`),
  (world) => inCell(`sqlite3 db/wal.db "insert into items values ('${world.word()}')"`),
  (world) => inCell(`git commit -q --allow-empty -m ${world.word()}; git gc -q --prune=now`),
  (world) => inCell(`mv data moved; ${write("moved/new.txt", world.word())}; mv moved data`),
  (world) => inCell(`${write(LARGE, world.word())}; gzip -f ${LARGE}`),
];

export const RECOVERY_MOVES: Record<string, (world: World) => Promise<void>> = {
  "restore of a file or a folder": async (world) => {
    const path = world.dice.pick(["docs/a.txt", "docs", ".git", LARGE]);
    await byHand(world, [...tidying(world), writeLarge(world.word())].join("; "));
    const before = world.now;
    await runCell(world, inCell(`rm -rf ${path} || test ! -e .git/HEAD`));
    await restore(world, `restore ${path}`, () => world.host.call("restore", path));
    demandState(world, before, "a restore brings back what the latest change removed");
  },

  "restore from the command line": async (world) => {
    const path = "data/one.txt";
    await byHand(world, write(path, world.word()));
    const before = world.now;
    await runCell(world, inCell(write(path, world.word())));
    await runCell(world, inCell(`rm ${path}`));
    const command = (...args: string[]) => {
      const options = { cwd: world.workspace, env: { PATH: process.env.PATH, CELLHOST_STATE_DIR: world.stateDir } };
      return JSON.parse(String(execFileSync(process.execPath, [cli, "restore", path, "--json", ...args], options)));
    };
    await restore(world, `cellhost restore ${path}, two versions back`, async () => {
      const versions: Version[] = command("--list");
      return command("--before", String(versions[1]?.key));
    });
    demandState(world, before, "a restore brings back the version that was asked for");
  },

  "several cells go back at once": async (world) => {
    await runCommand(world, COMMANDS["git commit"](world));
    await runCommand(world, COMMANDS["sqlite3 in WAL mode"](world));
    await runCommand(world, world.dice.pick([COMMANDS["git gc"], COMMANDS["rm -rf .git"], COMMANDS["git add"]])(world));
    const undone = await undo(world, { cells: 3 });
    if (world.dice.toss()) await redo(world, undone);
  },

  "try one way, then another, and go between them": async (world) => {
    const tryOut = async () => {
      const { cellId } = await runCell(world, world.dice.pick(WAYS)(world));
      return { to: cellId as number | string, after: world.now };
    };
    let hasLeft = false;
    const goTo = async ({ to, after }: { to: number | string; after: Snapshot }) => {
      const done = await world.step("cellhost", `undo to ${to}`, () => world.host.call<Outcome>("undo", { to }));
      demandTrueNotices(world, done);
      const isExcused = world.held || done.left.some(({ reason }) => reason.includes("maxFileMb"));
      world.demand(isExcused || done.left.length === 0, "nothing is left if nobody else acted", done.notices);
      // What an undo has left stands from then on, like an outside change.
      hasLeft ||= done.left.length > 0;
      if (!hasLeft) demandState(world, after, "an undo to a cell or a mark gives the files of then");
    };
    await byHand(world, [...tidying(world), writeLarge(world.word())].join("; "));
    await runCell(world, "pass");
    await world.host.call("mark", "base");
    const points = [{ to: "base" as number | string, after: world.now }];
    for (let ways = 0; ways < 2; ways++) {
      if (world.dice.toss()) points.push(await tryOut());
      points.push(await tryOut());
      await goTo(points[0] as (typeof points)[0]);
      if (world.dice.toss()) await world.step("cellhost", "close and reopen", () => reopen(world));
    }
    const first = world.dice.pick(points.slice(1));
    await goTo(first);
    await goTo(world.dice.pick(points.filter((point) => point !== first)));
    world.epoch++;
  },

  "restore of what a person removed": async (world) => {
    const path = world.dice.pick(["docs/a.txt", "docs", ".git"]);
    await byHand(world, tidying(world).join("; "));
    await runCell(world, "pass");
    const before = world.now;
    await world.step("outsider", `by hand: rm -rf ${path}`, () => shell(world.workspace, `rm -rf ${path}`));
    if (!differences(before.state, world.now.state).length) return;
    if (world.dice.toss()) await runCell(world, "pass");
    await restore(world, `restore ${path}`, () => world.host.call("restore", path));
    demandState(world, before, "a restore brings back what was removed between cells");
  },

  "kill in an undo": async (world) => {
    // An undo can outrun the kill.
    for (let tries = 0; tries < 10; tries++) if (await killUndo(world, tries > 0 || world.dice.toss())) return;
    throw new Error("Ten undos in a row ended before their kill.");
  },
};

async function reopen({ host }: World): Promise<void> {
  await host.call("close");
  await host.open();
}

async function restore(world: World, what: string, act: () => Promise<Outcome>): Promise<void> {
  demandTrueNotices(world, await world.step("cellhost", what, act));
  world.epoch++;
}

/** Says whether the kill came before the undo's answer. It comes at the first change to a file, or after some time. */
async function killUndo(world: World, atFirstChange: boolean): Promise<boolean> {
  await byHand(world, [...tidying(world), writeLarge(world.word())].join("; "));
  await world.host.call("checkpoint");
  const before = world.now;
  const edits = TEXTS.map((path) => commit(path, world.word())).join("; ");
  await runCell(world, inCell(`${edits}; gzip -f ${LARGE}`));
  await world.host.call("checkpoint");
  const [after, waitMs] = [world.now, world.dice.below(30)];
  const when = atFirstChange ? "at its first change" : `after ${waitMs} ms`;
  const answered = await world.step("cellhost", `undo, kill -9 ${when}, and reopen`, async () => {
    const stop = new AbortController();
    const changed = new Promise((resolve) => {
      for (const folder of ["docs", "data", ".git"]) watch(join(world.backing, folder), stop, resolve);
    });
    const undoing = world.host.call("undo").catch(unless("ended"));
    try {
      await Promise.race([undoing, atFirstChange ? changed : delay(waitMs)]);
    } finally {
      stop.abort();
    }
    await world.host.kill();
    await world.host.open();
    return (await undoing) !== undefined;
  });
  world.epoch++;
  const reverted = !answered && differences(after.state, world.now.state).length === 0;
  world.remark(reverted ? "reverted" : "finished");
  if (!reverted) demandState(world, before, "a killed undo is finished or reverted");
  return !answered;
}
