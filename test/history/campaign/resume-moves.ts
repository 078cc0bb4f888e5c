// Cells that are cut off, by a gate or a kill, and finished in a session that was opened anew.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beginSpan, labelOf, Pause } from "./cells.ts";
import { otherBranch } from "./commands.ts";
import type { Cell } from "./host.ts";
import { unless } from "./host.ts";
import { byHand, commitByHand, tidying } from "./person.ts";
import { commit, write } from "./project.ts";
import { inCell, shell } from "./shell.ts";
import { demandState, tryUndo } from "./undo.ts";
import type { World } from "./world.ts";

const LOG = "data/log.txt";
const MINE = "data/mine.txt";
const DEPLOY = 'import time, uuid; result = tools.deploy(path="docs/a.txt", at=time.time(), key=str(uuid.uuid4()))';

export const RESUME_MOVES: Record<string, (world: World) => Promise<void>> = {
  "suspend after a commit": async (world) => {
    const work = await prepareWork(world);
    const finish = beginSpan(world);
    const cell = await resume(world, { gate: await suspend(world, work.first, work.last) });
    work.demandOnce();
    if (cell) finish(cell);
    if (world.dice.toss()) await tryUndo(world);
  },

  "suspend after a checkout": async (world) => {
    await byHand(world, [...tidying(world), commit("docs/a.txt", world.word())].join("; "));
    const gate = await suspend(world, inCell(`git checkout ${otherBranch(world)}`));
    const [atGate, expected] = [world.now, read(world, "docs/a.txt")];
    const cell = await resume(world, { gate });
    world.demand(cell?.result === expected, "a resumed cell deploys the branch that it checked out", cell?.result);
    world.demand(world.now.files["docs/a.txt"] === atGate.files["docs/a.txt"], "and leaves that branch's files");
  },

  "a person saves while the cell runs, and commits at its gate": async (world) => {
    const work = await prepareWork(world, world.dice.toss());
    const [pause, word] = [new Pause(world), world.word()];
    const running = await pause.reach(world.host, [work.first, pause.code, DEPLOY, work.last].join("\n"));
    await byHand(world, write(MINE, word), "cell");
    const gate = gateOf(world, await pause.finish(running));
    await commitByHand(world);
    if (await resume(world, { gate, mayRefuse: work.commits })) work.demandOnce();
    world.demand(read(world, MINE) === `${word}\n`, "what a person saved during the first attempt stays");
    if (world.dice.toss()) await tryUndo(world, { force: world.dice.toss() });
  },

  "a person saves at a gate": async (world) => {
    const [work, word] = [await prepareWork(world), world.word()];
    const gate = await suspend(world, work.first, work.last);
    await byHand(world, write(MINE, word));
    await resume(world, { gate });
    work.demandOnce();
    world.demand(read(world, MINE) === `${word}\n`, "what a person saved at a gate stays");
  },

  "kill in a cell": async (world) => {
    const [work, pause] = [await prepareWork(world, world.dice.toss()), new Pause(world)];
    const start = world.dice.toss() ? ["tools.note()", work.first] : [work.first, "tools.note()"];
    await pause.reach(world.host, [...start, work.last, pause.code].join("\n"));
    await world.step("cellhost", "kill -9, and reopen", async () => {
      await world.host.kill();
      await world.host.open();
    });
    pause.lift();
    await resume(world, {});
    work.demandOnce();
    if (world.dice.toss()) await tryUndo(world);
  },
};

/** Runs a cell up to the gate between `first` and `last`, and gives the gate's id. */
export async function suspend(world: World, first: string, last = ""): Promise<string> {
  if (!world.now.files["docs/a.txt"]) await byHand(world, write("docs/a.txt", world.word()));
  const code = [first, DEPLOY, last].join("\n");
  return gateOf(world, await world.step("cell", labelOf(code), () => world.host.call<Cell>("run", code)));
}

/** With a gate, it closes and reopens the session first. Gives nothing if the resume is refused. */
export async function resume(world: World, { gate, mayRefuse }: { gate?: string; mayRefuse?: boolean }) {
  if (gate) {
    await world.step("cellhost", "close and reopen", async () => {
      await world.host.call("close");
      await world.host.open();
    });
  }
  const before = world.now;
  const cell = await world.step("cellhost", "resume", async () => {
    const resumed = world.host.call<Cell>("resume", gate ? { answers: { [gate]: true } } : {});
    return mayRefuse ? resumed.catch(unless("cannot_resume")) : resumed;
  });
  world.remark(cell ? `cell ${cell.cellId}` : "refused");
  if (cell) world.demand(cell.status === "ok", "an approved cell finishes", [cell.status, cell.error?.message]);
  else demandState(world, before, "a resume that is refused changes nothing");
  world.count(cell ? "resume" : "refused resume");
  return cell;
}

function gateOf(world: World, cell: Cell): string {
  world.demand(cell.status === "suspended", "the cell reaches its gate", cell.error?.message);
  return String(cell.gates?.[0]?.id);
}

/** Two halves of a cell, which show it if they happen twice. */
async function prepareWork(world: World, commits = true) {
  const [start, first, last] = [world.word(), world.word(), world.word()];
  await byHand(world, [...tidying(world), write(LOG, start)].join("; "));
  return {
    commits,
    first: inCell(`echo ${first} >> ${LOG}${commits ? `; ${commit("docs/b.txt", first)}` : ""}`),
    last: inCell(`echo ${last} >> ${LOG}`),
    demandOnce() {
      const log = read(world, LOG);
      world.demand(log === `${start}\n${first}\n${last}\n`, "a resumed cell's appends happen once", log);
      const subjects = shell(world.backing, "git log -5 --format=%s");
      world.demand(subjects.split(first).length === (commits ? 2 : 1), "a resumed cell commits once", subjects);
    },
  };
}

function read(world: World, path: string): string | undefined {
  return world.now.files[path] && readFileSync(join(world.backing, path), "utf8");
}
