import { join } from "node:path";
import { expect } from "vitest";
import type { Cell, RuntimeOptions, Session } from "../../src/index.ts";
import { dataPython, root, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

/** A virtual environment with no packages, in which nothing is imported at start-up. `npm test` makes it. */
export const barePython = join(root, ".cache/bare/bin/python");

/** The interpreters that the cases run under. `CELLHOST_TEST_PYTHONS` adds others, separated by colons. */
export const pythons = [dataPython, barePython, ...(process.env.CELLHOST_TEST_PYTHONS?.split(":") ?? [])];

/** A named Python session. `restart` closes it and opens it again, from its checkpoint. */
export async function namedSession(options: RuntimeOptions = {}) {
  const { workspace, stateDir } = scratch();
  const runtime = await openRuntime({ python: dataPython, workspace, stateDir, ...options });
  const open = () => runtime.open({ language: "python", name: "kept" });
  let session = await open();
  return {
    workspace,
    stateDir,
    run: (code: string) => succeed(session, code),
    checkpoint: () => session.checkpoint(),
    async restart(meanwhile?: () => unknown) {
      await session.close();
      await meanwhile?.();
      session = await open();
    },
  };
}

export async function succeed(session: Session, code: string): Promise<Cell> {
  const cell = await session.run(code);
  expect(cell.error?.traceback, cell.notices.join("\n")).toBeUndefined();
  expect(cell.status).toBe("ok");
  return cell;
}
