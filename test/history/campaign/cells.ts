import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { Cell, Host } from "./host.ts";
import type { World } from "./world.ts";

export const labelOf = (code: string) =>
  code.replace(/done = bash\("set -e; (.*)", env=.*/g, "$ $1").replaceAll("\n", " ⏎ ");

/** Runs a cell that must succeed, and notes what an undo of it has to bring back. */
export async function runCell(world: World, code: string): Promise<Cell> {
  const finish = beginSpan(world);
  return finish(await world.step("cell", labelOf(code), () => world.host.call<Cell>("run", code)));
}

/** Gives the function that takes the result of the cell which starts now. */
export function beginSpan(world: World): (cell: Cell) => Cell {
  const { now: before, epoch } = world;
  return (cell) => {
    world.remark(`cell ${cell.cellId}`);
    world.demand(cell.status === "ok", "the cell succeeds", [cell.status, cell.error?.message]);
    world.cells.set(cell.cellId, { before, after: world.now, alone: epoch === world.epoch, epoch });
    return cell;
  };
}

/**
 * A place where a cell stands still, yet counts as running, as it would not at a gate or in a tool. The signals are
 * files in `.cache`, which history leaves out.
 */
export class Pause {
  readonly code = `pathlib = __import__("pathlib"); pathlib.Path(".cache/reached").touch()
while not pathlib.Path(".cache/go").exists(): __import__("time").sleep(0.002)`;
  readonly #world: World;

  constructor(world: World) {
    this.#world = world;
    for (const name of ["reached", "go"]) rmSync(join(world.workspace, ".cache", name), { force: true });
  }

  /** Runs a cell that has `code` in it, as far as that. */
  async reach(host: Host, code: string, who = "cell"): Promise<{ result: Promise<Cell> }> {
    return this.#world.step("cell", `${who} up to a pause: ${labelOf(code.replace(this.code, "PAUSE"))}`, async () => {
      const result = host.call<Cell>("run", code);
      let ended: unknown;
      result.then(
        (cell) => (ended = cell.error ?? cell.status),
        (error) => (ended = error.message),
      );
      while (!existsSync(join(this.#world.backing, ".cache/reached"))) {
        if (ended) throw new Error(`The cell ended before its pause: ${JSON.stringify(ended)}`);
        await delay(2);
      }
      return { result };
    });
  }

  lift(): void {
    writeFileSync(join(this.#world.workspace, ".cache/go"), "");
  }

  finish({ result }: { result: Promise<Cell> }): Promise<Cell> {
    return this.#world.step("cell", "the paused cell goes on", () => {
      this.lift();
      return result;
    });
  }
}
