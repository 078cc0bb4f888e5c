import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import type { RuntimeOptions, Session } from "../../src/index.ts";
import { root, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

/** The last expression of a cell that must succeed. */
export async function reprOf(session: Session, code: string) {
  const cell = await session.run(code);
  expect(cell.error).toBeUndefined();
  expect(cell.status).toBe("ok");
  return cell.repr;
}

export function writeFiles(folder: string, files: Record<string, string>) {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
}

/** Makes packages of this repository's importable from a workspace. */
export function copyPackages(workspace: string, names: string[]) {
  for (const name of names) {
    const [from, to] = [root, workspace].map((folder) => join(folder, "node_modules", name)) as [string, string];
    cpSync(from, to, { recursive: true, filter: (path) => !/\.(d\.[cm]?ts|map|md)$|\/src$/.test(path) });
  }
}

/** A named session over these files, with short ways to use it. `reopen` and `undo` give their notices as one text. */
export async function openProject(
  files: Record<string, string> = {},
  packages: string[] = [],
  options?: RuntimeOptions,
) {
  const { workspace, stateDir } = scratch();
  writeFiles(workspace, files);
  copyPackages(workspace, packages);
  const runtime = await openRuntime({ workspace, stateDir, ...options });
  const open = () => runtime.open({ language: "typescript", name: "work" });
  const project = {
    workspace,
    session: await open(),
    run: (code: string) => reprOf(project.session, code),
    async value(code: string) {
      await project.run(`globalThis.__value = ${code}; 0`);
      return project.session.get("__value");
    },
    /** Runs the cell, and takes it back. */
    async undo(code?: string) {
      if (code) await project.run(code);
      return (await project.session.undo()).notices.slice(1).join("\n");
    },
    async reopen() {
      await project.session.close();
      project.session = await open();
      return (await project.session.run("0")).notices.slice(1).join("\n");
    },
  };
  return project;
}
