// Cells that share the workspace with a person or a second session.

import { beginSpan, Pause, runCell } from "./cells.ts";
import { COMMANDS } from "./commands.ts";
import type { Cell } from "./host.ts";
import { digestOf } from "./observer.ts";
import { byHand, tidying } from "./person.ts";
import { commit, TEXTS, write, writeLarge } from "./project.ts";
import { inCell } from "./shell.ts";
import { redo, undo } from "./undo.ts";
import type { World } from "./world.ts";

export const COMPANY_MOVES: Record<string, (world: World) => Promise<void>> = {
  "a person saves while a cell runs": (world) =>
    whileRunning(world, world.dice.pick([write("data/mine.txt", world.word()), writeLarge(world.word())])),

  "a person commits while a cell runs": (world) =>
    whileRunning(world, [...tidying(world), commit(world.dice.pick(TEXTS), world.word())].join("; ")),

  "a person edits the other end of a cell's file": async (world) => {
    const [path, first, last] = ["data/story.txt", world.word(), world.word()];
    await byHand(world, `(echo ${first}; seq 9) > ${path}`);
    await runCell(world, inCell(`sed -i 1s/.*/${world.word()}/ ${path}`));
    await byHand(world, `echo ${last} >> ${path}`);
    await undo(world);
    const merged = digestOf([first, ..."123456789", last, ""].join("\n"));
    world.demand(world.now.files[path] === merged, "a text file that was edited since is merged");
  },

  "a second session sleeps": async (world) => {
    const { prepare = [], code } = COMMANDS[world.dice.pick(["rm", "gzip", "git commit"] as const)](world);
    if (prepare.length > 0) await byHand(world, prepare.join("; "));
    // It does not poll: on a busy machine one waking can fill the moment in which a file changed.
    const sleep = 'open(".cache/reached", "w").close(); __import__("time").sleep(100)';
    const sleeping = await new Pause(world).reach(world.otherHost, sleep, "the second session");
    const wake = () =>
      world.step("cell", "the sleeper wakes", () => Promise.all([world.otherHost.call("interrupt"), sleeping.result]));
    await runCell(world, code);
    const wakesFirst = world.dice.toss();
    if (wakesFirst) await wake();
    await undo(world);
    if (!wakesFirst) await wake();
  },

  "a second session waits at a gate": async (world) => {
    const waiting = await world.step("onlooker", "the second session goes to a gate", () =>
      world.otherHost.call<Cell>("run", 'tools.deploy(path=".gitignore")'),
    );
    world.demand(waiting.status === "suspended", "the cell reaches its gate", waiting.error?.message);
    await runCell(world, inCell(write("data/one.txt", world.word())));
    await undo(world);
    await world.otherHost.call("interrupt");
  },

  "a second session writes": async (world) => {
    await byHand(world, `${write("data/one.txt", world.word())}; ${write("data/two.txt", world.word())}`);
    const [before, pause, force] = [world.now, new Pause(world), world.dice.toss()];
    const finish = beginSpan(world);
    const code = inCell(`rm data/one.txt; ${write("data/two.txt", world.word())}`);
    const running = await pause.reach(world.host, `${code}\n${pause.code}`);
    const theirs = await world.step("outsider", "the second session writes data/theirs.txt", () =>
      world.otherHost.call<Cell>("run", inCell(write("data/theirs.txt", world.word()))),
    );
    world.demand(theirs.status === "ok", "the cell succeeds", theirs.error?.message);
    finish(await pause.finish(running));
    const written = world.now;
    await undo(world, { force });
    const isAsIn = ({ files }: typeof before, path: string) => world.now.files[path] === files[path];
    world.demand(isAsIn(before, "data/one.txt"), "a deletion comes back though two sessions wrote");
    if (force) world.demand(isAsIn(before, "data/two.txt"), "force takes back what either may have written");
    else world.demand(isAsIn(written, "data/theirs.txt"), "without force, the other session's file stays");
  },
};

async function whileRunning(world: World, script: string): Promise<void> {
  const [pause, finish] = [new Pause(world), beginSpan(world)];
  const running = await pause.reach(world.host, `${inCell(write("data/one.txt", world.word()))}\n${pause.code}`);
  await byHand(world, script, "cell");
  world.epoch++;
  finish(await pause.finish(running));
  const undone = await undo(world);
  if (world.dice.toss()) await redo(world, undone);
}
