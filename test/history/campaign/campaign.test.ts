// Real commands among outside edits, undos, resumes and kills, judged by git, SQLite, make and the bytes themselves.
// CELLHOST_TEST_SEED varies the run. CELLHOST_TEST_MOVES is the least number of steps on each disk: every kind of move
// is made once, however low it is.
import { spawnSync } from "node:child_process";
import { expect, onTestFinished, type TestContext, test } from "vitest";
import { foldingDisk } from "../../support/fuse.ts";
import { scratch } from "../../support/machine.ts";
import { COMMANDS } from "./commands.ts";
import { COMPANY_MOVES } from "./company-moves.ts";
import { DATABASE_MOVES } from "./database-moves.ts";
import { restoreAll, restoreSample } from "./displaced.ts";
import { CREATE } from "./project.ts";
import { RECOVERY_MOVES } from "./recovery-moves.ts";
import { RESUME_MOVES } from "./resume-moves.ts";
import { runCommand, SEQUELS } from "./sequels.ts";
import { shell } from "./shell.ts";
import { World } from "./world.ts";

const SEED = Number(process.env.CELLHOST_TEST_SEED ?? 1);
const STEPS = Number(process.env.CELLHOST_TEST_MOVES ?? 0);
const MOVES = { ...DATABASE_MOVES, ...RESUME_MOVES, ...COMPANY_MOVES, ...RECOVERY_MOVES };
const KINDS = [...Object.keys(COMMANDS), ...Object.keys(MOVES)];
const OUTCOMES = [
  ...["undo", "exact undo", "forced undo", "undo of several cells", "dry run", "redo", "resume"],
  ...["a person's edit", "a person's commit", "an editor's git status", "an acknowledged insert"],
  "restore of what was displaced",
];
const PLACES = {
  "on a plain disk": async () => scratch(),
  "on a disk that ignores case": (context: TestContext) => foldingDisk(context),
  "with scans in place of file events": async () => ({ ...scratch(), scans: true }),
};

for (const [index, [where, make]] of Object.entries(PLACES).entries()) {
  test(`undo and resume destroy no work ${where} (seed ${SEED})`, {
    timeout: 300_000 + 1000 * STEPS,
  }, async (context) => {
    for (const program of ["git", "sqlite3", "make", "gzip"])
      context.skip(spawnSync(program, ["--version"]).status !== 0, `${program} is not installed`);
    const place = await make(context);
    shell(place.workspace, CREATE);
    const world = new World(place, 3 * SEED + index);
    onTestFinished(async () => void (await Promise.all([world.host.kill(), world.otherHost.kill()])));
    try {
      await campaign(world);
    } catch (error) {
      console.error(`Seed ${SEED}, ${where}. The steps so far:\n${world.steps.join("\n")}`);
      throw error;
    }
    expect([...KINDS, ...OUTCOMES].filter((kind) => !world.happened.has(kind))).toEqual([]);
    if (STEPS > 0) console.log(`${world.steps.length} steps ${where}:`, Object.fromEntries(world.happened));
  });
}

async function campaign(world: World): Promise<void> {
  await Promise.all([world.host.open(), world.otherHost.open()]);
  const [nextKind, nextSequel] = [world.dice.deck(KINDS), world.dice.deck(Object.values(SEQUELS))];
  for (let moves = 0; moves < KINDS.length || world.steps.length < STEPS; moves++) {
    const [kind, start] = [nextKind(), world.steps.length];
    const command = COMMANDS[kind as keyof typeof COMMANDS];
    if (command) {
      await runCommand(world, command(world));
      await nextSequel()(world);
    } else await MOVES[kind]?.(world);
    world.count(kind);
    await restoreSample(world, start);
  }
  await restoreAll(world);
}
