// Databases that are open while cells are undone and resumed.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { runCell } from "./cells.ts";
import { changeRows } from "./commands.ts";
import { DATABASES } from "./project.ts";
import { resume, suspend } from "./resume-moves.ts";
import { inCell } from "./shell.ts";
import { undo } from "./undo.ts";
import type { World } from "./world.ts";

export const DATABASE_MOVES: Record<string, (world: World) => Promise<void>> = {
  "the session holds a WAL database": (world) => keptConnection(world, "db/kept-wal.db"),
  "the session holds a rollback database": (world) => keptConnection(world, "db/kept-rollback.db"),
  "a second process holds a WAL database": (world) => undoBesideServer(world, DATABASES.wal),
  "a second process holds a rollback database": (world) => undoBesideServer(world, DATABASES.rollback),
  "a second process holds a resumed cell's database": async (world) => {
    const [path, word] = [world.dice.pick(Object.values(DATABASES)), world.word()];
    await withServer(world, path, async ({ insert }) => {
      const gate = await suspend(world, inCell(`sqlite3 ${path} "insert into items values ('${word}')"`));
      await insert();
      await resume(world, { gate, mayRefuse: true });
      world.demand(world.now.state[path]?.split(word).length === 2, "a resumed cell's insert happens once");
    });
  },
};

async function keptConnection(world: World, path: string): Promise<void> {
  const change = () => `db.executescript(${JSON.stringify(changeRows(world.word()))})`;
  const close = 'if globals().get("db"): db.close()';
  await runCell(world, `${close}\nimport sqlite3; db = sqlite3.connect("${path}", isolation_level=None)\n${change()}`);
  await runCell(world, change());
  await runCell(world, change());
  await undo(world);
  await undo(world);
  // The connection need not work after an undo, but it must not damage the database.
  await runCell(world, `try: ${change()}\nexcept sqlite3.Error: pass\n${close}`);
}

function undoBesideServer(world: World, path: string): Promise<void> {
  return withServer(world, path, async ({ pid, insert, read }) => {
    if (world.dice.toss()) await insert();
    await runCell(world, inCell(`sqlite3 ${path} "${changeRows(world.word())}"`));
    await world.dice.pick([read, insert])();
    const rows = world.now.state[path];
    const { left, notices } = await undo(world, { force: world.dice.toss() });
    world.demand(world.now.state[path] === rows, "a database that another process holds is left alone");
    const named = left.some((each) => each.path.startsWith(path) && RegExp(`sqlite3|\\b${pid}\\b`).test(each.reason));
    world.demand(named, "the process that holds a database is named", notices);
    await insert();
  });
}

type Server = { pid?: number; insert(): Promise<void>; read(): Promise<void> };

async function withServer(world: World, path: string, use: (server: Server) => Promise<void>): Promise<void> {
  const child = spawn("sqlite3", ["-batch", "-bail", path], { cwd: world.workspace });
  const closed = once(child, "close");
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  let complaint = "";
  child.stderr.on("data", (data) => (complaint += data));
  child.stdin.on("error", () => {});
  const ask = (sql: string) =>
    world.step("outsider", `the second process, in ${path}: ${sql}`, async () => {
      child.stdin.write(`${sql};\n`);
      const { value } = await lines.next();
      if (value === undefined) await closed;
      world.demand(value !== undefined, "the second process's database keeps working", complaint);
      return String(value);
    });
  const rows: string[] = [];
  const read = async () => {
    const seen = await ask("select (select * from pragma_integrity_check), group_concat(word) from items");
    world.demand(seen.startsWith("ok|") && rows.every((row) => seen.includes(row)), "its own rows are there", seen);
  };
  const insert = async () => {
    const row = `server-${world.word()}`;
    await ask(`insert into items values ('${row}'); select changes()`);
    rows.push(row);
    world.count("an acknowledged insert");
  };
  try {
    await ask("delete from items where word like 'server-%'; select changes()");
    world.held = { path, rows };
    await use({ pid: child.pid, insert, read });
    await read();
    await world.step("outsider", "the second process ends", () => {
      child.stdin.end();
      return closed;
    });
  } finally {
    world.held = undefined;
    child.kill("SIGKILL");
  }
}
