// What follows a cell.

import { runCell } from "./cells.ts";
import type { Command } from "./commands.ts";
import type { Cell } from "./host.ts";
import { byHand, commitByHand, edit, editorStatus } from "./person.ts";
import { redo, tryUndo, undo } from "./undo.ts";
import type { World } from "./world.ts";

export async function runCommand(world: World, { prepare = [], code, removes }: Command): Promise<Cell> {
  if (prepare.length > 0) await byHand(world, prepare.join("; "));
  const cell = await runCell(world, code);
  if (removes) {
    const told = [...cell.notices, ...cell.files.map(({ path }) => path)];
    world.demand(told.join().includes(removes), "a left-out folder that a cell removed is named", told);
    world.epoch++;
  }
  return cell;
}

export const SEQUELS: Record<string, (world: World) => Promise<unknown>> = {
  nothing: async () => {},
  undo,
  "undo and redo": async (world) => redo(world, await undo(world)),
  "dry run and undo": async (world) => {
    await undo(world, { dryRun: true });
    await undo(world);
  },
  "git status and undo": async (world) => {
    await editorStatus(world);
    await undo(world);
  },
  "edit and undo": async (world) => {
    await edit(world);
    await undo(world);
  },
  "edit and forced undo": async (world) => {
    await edit(world);
    await undo(world, { force: true });
  },
  "commit and undo": async (world) => {
    await commitByHand(world);
    await undo(world, { force: world.dice.toss() });
  },
  "undo, outside work and redo": async (world) => {
    const undone = await undo(world);
    await world.dice.pick([edit, commitByHand])(world);
    await redo(world, undone);
  },
  "undo further back": (world) => tryUndo(world, { cells: 2 + world.dice.below(3), force: world.dice.below(4) === 0 }),
};
