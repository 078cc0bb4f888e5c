import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import type { Cell } from "../../src/index.ts";
import { scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { byHand } from "./support.ts";

export const REPOSITORY = `git init -q -b main . && git config user.name Tester && git config user.email tester@example.com
  echo main > site.txt && git add . && git commit -qm one && git checkout -qb feat && echo feat > site.txt && git commit -qam feat`;
/** Waits in the first attempt only, until the test has done its part. */
export const HOLD = "import os, time\nwhile os.path.exists('node_modules/hold/x'): time.sleep(0.01)";

export function workspaceWith(setUp = "true") {
  const where = scratch();
  const run = (command: string) => byHand(where.workspace, command);
  run(setUp);
  const deployed: string[] = [];
  const tools = {
    deploy: { effects: ["deploy"], execute: ({ show = "cat site.txt" }) => deployed.push(run(show)) },
    run: { execute: ({ command }) => run(command) },
  };
  const open = async () => {
    const runtime = await openRuntime({
      workspace: where.workspace,
      stateDir: where.stateDir,
      tools,
      approve: "suspend",
    });
    return runtime.open({ name: "work" });
  };
  /** Runs a cell up to its gate, and closes its session. */
  const suspend = async (code: string, meanwhile?: () => Promise<unknown>) => {
    const session = await open();
    const running = session.run(code);
    await meanwhile?.();
    expect((await running).status).toBe("suspended");
    await session.close();
  };
  const resume = async (): Promise<Cell & { session: Awaited<ReturnType<typeof open>> }> => {
    const session = await open();
    const answers = Object.fromEntries((session.unfinished?.gates ?? []).map(({ id }) => [id, true]));
    const cell = await session.resume({ answers }).catch(async (error) => {
      await session.close();
      throw error;
    });
    return { ...cell, session };
  };
  const read = (path: string) => readFileSync(join(where.workspace, path), "utf8");
  return { ...where, run, deployed, open, suspend, resume, read };
}
