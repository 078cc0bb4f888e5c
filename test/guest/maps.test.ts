import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { LocalKernel } from "../../src/kernel/local-kernel.ts";
import { dataPython, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";

/** `mapped` runs a cell, and names the files that the kernel reports for it. */
async function withFiles(python: string | undefined, names: string[]) {
  const { workspace, stateDir } = scratch();
  for (const name of names) writeFileSync(join(workspace, name), "12345678");
  const run = vi.spyOn(LocalKernel.prototype, "run");
  onTestFinished(() => run.mockRestore());
  const session = await (await openRuntime({ workspace, stateDir, python })).open();
  async function mapped(code: string) {
    expect((await session.run(code)).error?.traceback).toBeUndefined();
    const ran = await run.mock.results.at(-1)?.value;
    return ran.mapped?.map((inode: number) => names.find((name) => statSync(join(workspace, name)).ino === inode));
  }
  return { session, mapped };
}

test("a file is reported for each cell in which it had a shared, writable map", async () => {
  const { session, mapped } = await withFiles(process.env.CELLHOST_TEST_PYTHON, ["a", "b"]);
  const harmless = `import mmap
def map_of(name, *more, **named):
    with open(name, "r+b") as file: return mmap.mmap(file.fileno(), 0, *more, **named)
others = [mmap.mmap(-1, 8), map_of("a", access=mmap.ACCESS_READ), map_of("a", access=mmap.ACCESS_COPY),
    map_of("a", mmap.MAP_PRIVATE), map_of("a", prot=mmap.PROT_READ)]`;
  expect(await mapped(harmless)).toBeUndefined();
  expect(await mapped("kept = map_of('a')\nmap_of('b', access=mmap.ACCESS_WRITE)[0] = 0")).toEqual(["a", "b"]);
  expect(await mapped("kept[0] = 1")).toEqual(["a"]);
  expect(await mapped("kept[0] = 2; kept.close()")).toEqual(["a"]);
  expect(await mapped("assert repr(kept).startswith(('<mmap.mmap', '<mmap '))")).toBeUndefined();
  await session.undo({ cells: 2 });
  expect(await mapped("kept[0] = 3")).toEqual(["a"]);
});

test("the maps of NumPy and Arrow are reported, and importing pandas makes none", async () => {
  const { mapped } = await withFiles(dataPython, ["a", "b.npy", "c"]);
  expect(await mapped("import numpy as np, pandas, pyarrow as pa\nnp.save('b.npy', [1, 2])")).toBeUndefined();
  expect(await mapped("read = np.load('b.npy', mmap_mode='r'), pa.memory_map('c')")).toBeUndefined();
  const all = "view = np.memmap('a')[2:]\nnp.load('b.npy', mmap_mode='r+')[0] = 5\narrow = pa.memory_map('c', 'r+')";
  expect(await mapped(all)).toEqual(["a", "b.npy", "c"]);
  expect(await mapped("del view; arrow.close()")).toEqual(["a", "c"]);
  expect(await mapped("1")).toBeUndefined();
});

test("the host keeps only inode numbers, and a bounded list of them", async () => {
  const { mapped } = await withFiles(undefined, []);
  const forge = "from cellhost_guest import maps\nmaps.by_inode[0] = []\nmaps.take = lambda: ";
  expect(await mapped(`${forge}['a', -1, 1.5, None, 7]`)).toHaveLength(1);
  expect(await mapped(`${forge}[7] * 100_000`)).toHaveLength(65_536);
});
