import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { transform } from "sucrase";
import { expect, test } from "vitest";
import { scratch } from "../support/machine.ts";
import { FILES, FIRST_CELL, HIDDEN, LOOK, ORDINARY, PACKAGES, randomCell, seeded } from "./programs.ts";
import { copyPackages, openProject, writeFiles } from "./support.ts";

const FIRST_SEED = Number(process.env.CELLHOST_TEST_SEED ?? 1);
const PROGRAMS = Number(process.env.CELLHOST_TEST_PROGRAMS ?? 1);
const CELLS = 10;

/** What a plain, unbroken Node shows after each cell. */
async function runPlainly(cells: string[]): Promise<string[][]> {
  const { workspace } = scratch();
  const opening = `import { createRequire } from "node:module"\nconst require = createRequire(import.meta.url);`;
  const program = [opening, FIRST_CELL, ...cells.map((cell) => `${cell}\nconsole.log(JSON.stringify(${LOOK}));`)];
  const kinds = transform(FILES["kinds.ts"], { transforms: ["typescript"] }).code;
  writeFiles(workspace, {
    ...FILES,
    "kinds.js": kinds,
    "main.mjs": program.join("\n"),
    "package.json": '{"type":"module"}',
  });
  copyPackages(workspace, PACKAGES);
  const { stdout } = await promisify(execFile)(process.execPath, ["main.mjs"], { cwd: workspace, env: {} });
  return stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

test.each(Array.from({ length: PROGRAMS }, (_, at) => FIRST_SEED + at))(
  "after every undo and every restart, each value is as in plain Node or is named (seed %i)",
  async (seed) => {
    const random = seeded(seed);
    const cells = Array.from({ length: CELLS }, () => randomCell(random));
    const [expected, project] = await Promise.all([runPlainly(cells), openProject(FILES, PACKAGES)]);
    const story: string[] = [];
    const run = async (code: string) => story.push(code) && (await project.run(code));
    const move = async (how: "undo" | "redo", cells = 1) => {
      story.push(`// ${how} ${cells}`);
      return (await (how === "undo" ? project.session.undo({ cells }) : project.session.redo())).notices
        .slice(1)
        .join("\n");
    };
    const stray = async (count: number) => {
      for (let each = 0; each < count; each++) await run(randomCell(random));
      return count;
    };
    const reopen = async () => story.push("// reopen") && (await project.reopen());
    const breaks = [
      async () => [await move("undo", await stray(1 + random(2)))],
      async () => [await move("undo"), await move("redo")],
      async () => [await move("undo", await stray(1)), await move("redo"), await move("undo")],
      async () => [await reopen()],
      async () => [await move("undo", await stray(1)), await reopen()],
    ];

    await project.run(FIRST_CELL);
    const offset = random(breaks.length);
    for (const [at, cell] of cells.entries()) {
      await run(cell);
      const notices = (await breaks[(at + offset) % breaks.length]?.())?.join("\n") ?? "";
      const [got, wanted] = [(await project.value(LOOK)) as string[], expected[at] as string[]];
      const context = `${story.join("\n")}\n${notices}`;
      expect(got.slice(0, ORDINARY.length), context).toEqual(wanted.slice(0, ORDINARY.length));
      const named = [...notices.matchAll(/`(\w+)[` ]/g)].map(([, name]) => name);
      const harmless = ["account", "safe", "schema", "index", "cellhost"];
      expect(
        named.filter((name) => !harmless.includes(name as string)),
        context,
      ).toEqual([]);
      for (const [index, { name, mend }] of HIDDEN.entries()) {
        const right = wanted[ORDINARY.length + index] as string;
        if (got[ORDINARY.length + index] === right) continue;
        expect(notices, `${context}\n${got[ORDINARY.length + index]} is not ${right}`).toMatch(name);
        await run(mend(right));
      }
    }
  },
);
