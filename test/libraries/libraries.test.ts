// A row is a file of cells. The first makes some values, and the rest use them and print. A cell whose marker has a
// name, as in `# %% con`, needs something that may be lost. What should happen is read from the table in the manual.
import { execFile, spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { packagesFolder } from "../../src/files/paths.ts";
import type { Session } from "../../src/index.ts";
import { barePython, succeed } from "../python/support.ts";
import { dataPython, root, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

const rowsIn = (folder: string, python: string) =>
  readdirSync(join(import.meta.dirname, folder)).map((file) => {
    const [make = "", ...rest] = readFileSync(join(import.meta.dirname, folder, file), "utf8").split(/^# %% ?(.*)\n/m);
    const uses = rest.flatMap((needs, at) => (at % 2 ? [] : [{ needs, code: rest[at + 1] ?? "" }]));
    return { library: basename(file, ".py"), python, make, uses, isInstalled: false };
  });
type Row = ReturnType<typeof rowsIn>[number];

const heavyPython = process.env.CELLHOST_TEST_HEAVY_PYTHON;
const [light, heavy] = [rowsIn("rows", dataPython), rowsIn("heavy", heavyPython ?? "")];

const manual = readFileSync(join(root, "docs/checkpoints.md"), "utf8");
const documented = new Map(
  [...manual.matchAll(/^\| ([\w-]+)(?: \*)? \|[^|]+\| (exact|checkpoint) \|([^|]*)\|$/gm)].map(
    ([, name, crash, lost]) => [name, { crash, lost: [...(lost ?? "").matchAll(/`(.+?)`/g)].map(([, each]) => each) }],
  ),
);

test("the manual's table has each library that is tested, and no other", () => {
  expect([...documented.keys()].sort()).toEqual([...light, ...heavy].map(({ library }) => library).sort());
});

// As `install_packages` leaves them. A campaign takes every row that way too.
const installed = light
  .filter(({ library }) => process.env.CELLHOST_TEST_INSTALLED || ["numpy", "pandas", "matplotlib"].includes(library))
  .map((row) => ({ ...row, isInstalled: true }));

test.for(heavyPython ? heavy : [...light, ...installed])(
  "$library (installed for the workspace: $isInstalled) gives the results of an unbroken interpreter after a crash and a restart, or raises and is named",
  { timeout: 180_000 },
  async (row) => {
    expect(existsSync(row.python), `${row.python} is missing`).toBe(true);
    const [[first, second, third], actual] = await Promise.all([unbroken(row), interrupted(row)]);
    const { crash, lost = [] } = documented.get(row.library) ?? {};
    const without = (outputs: string[] = []) =>
      row.uses.map(({ needs }, at) => (lost.includes(needs) ? `raises, and ${needs} is named` : outputs[at]));
    expect(actual).toEqual({
      first,
      state: crash === "exact" ? "rolledBack" : "restored",
      afterCrash: crash === "exact" ? second : without(second),
      afterRestart: without(third),
      named: lost.toSorted(),
    });
  },
);

/** What each use prints, in each of three rounds. */
async function unbroken({ python, make, uses }: Row): Promise<string[][]> {
  const { folder, workspace } = scratch();
  const env = { HOME: folder, LANG: "C.UTF-8", MPLBACKEND: "agg", MPLCONFIGDIR: join(root, ".cache/matplotlib") };
  const running = promisify(execFile)(python, [join(import.meta.dirname, "plain.py")], { cwd: workspace, env });
  const round = uses.map(({ code }) => code);
  running.child.stdin?.end(JSON.stringify([make, ...round, ...round, ...round]));
  const outputs: string[] = JSON.parse((await running).stdout).slice(1);
  return [0, 1, 2].map(() => outputs.splice(0, round.length));
}

/** A workspace whose own packages are those of the interpreter that has the libraries. */
function withPackages(): { workspace: string; python: string } {
  const { workspace } = scratch();
  const lib = join(dataPython, "../../lib");
  const [version = ""] = readdirSync(lib);
  mkdirSync(packagesFolder(workspace), { recursive: true });
  const folders = [join(lib, version, "site-packages"), join(packagesFolder(workspace), version)];
  if (spawnSync("cp", ["-al", ...folders]).status !== 0) cpSync(folders[0], folders[1], { recursive: true });
  return { workspace, python: barePython };
}

async function interrupted({ python, make, uses, isInstalled }: Row) {
  const runtime = await openRuntime(isInstalled ? withPackages() : { python });
  const open = () => runtime.open({ language: "python", name: "row" });
  const session = await open();
  await succeed(session, make);
  const first = await use(session, uses, []);
  // The cell that crashes has changed everything first.
  const crash = await session.run([...uses.map(({ code }) => code), "__import__('ctypes').string_at(0)"].join("\n"));
  expect(crash.status, crash.error?.traceback).toBe("crashed");
  const afterCrash = await use(session, uses, [...crash.notices]);
  await session.close();
  const notices = [...crash.notices];
  const afterRestart = await use(await open(), uses, notices);
  const named = new Set(notices.flatMap(namedIn));
  return { first, state: crash.state, afterCrash, afterRestart, named: [...named].sort() };
}

/** Adds the cells' notices to `notices`. */
async function use(session: Session, uses: Row["uses"], notices: string[]): Promise<string[]> {
  const outputs: string[] = [];
  for (const { needs, code } of uses) {
    const cell = await session.run(code);
    notices.push(...cell.notices);
    if (cell.status === "ok") outputs.push(cell.stdout);
    else if (cell.status === "error" && notices.flatMap(namedIn).includes(needs)) {
      outputs.push(`raises, and ${needs} is named`);
    } else outputs.push([cell.status, cell.error?.traceback, ...notices].join("\n"));
  }
  return outputs;
}

const namedIn = (notice: string) =>
  notice.includes("made again") ? [...notice.matchAll(/`([^`]+)` \(/g)].map(([, name]) => name) : [];
