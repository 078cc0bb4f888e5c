import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { foldingDisk, smallDisk } from "../support/fuse.ts";
import { ok, paths, project, put, sh, treeOf } from "./support.ts";

const MB = 2 ** 20;
const [COMPOSED, DECOMPOSED] = ["caf\u00e9.txt", "cafe\u0301.txt"];

test.for([
  "os.rename('Report.csv', 'report.csv')",
  "os.rename('Report.csv', 'report.csv'); write('REPORT.CSV', 'other')",
  "os.remove('report.CSV'); write('report.csv', 'other')",
  "write('REPORT.csv', 'other'); os.remove('data/A')",
  "os.rename('Data', 'data')",
  "shutil.rmtree('Data'); write('DATA/a', 'other')",
  `os.rename('${COMPOSED}', '${DECOMPOSED}')`,
  `write('${DECOMPOSED}', 'other')`,
])("on a disk that ignores case and normalization, `%s` is undone and redone", async (code, context) => {
  const { workspace, stateDir, backing } = await foldingDisk(context);
  put(workspace, { "Report.csv": "only copy", "Data/a": "a", [COMPOSED]: "c" });
  const { session } = await project({}, { workspace, stateDir });
  const before = treeOf(backing);
  await ok(session, `import os, shutil; ${code}`);
  const after = treeOf(backing);
  expect(after).not.toEqual(before);
  for (let round = 0; round < 2; round++) {
    expect([(await session.undo()).left, treeOf(backing)]).toEqual([[], before]);
    expect([(await session.redo()).left, treeOf(backing)]).toEqual([[], after]);
  }
});

test("there, a file does not come back over one that a person has made in another case", async (context) => {
  const { workspace, stateDir, backing } = await foldingDisk(context);
  put(workspace, { "Report.csv": "old" });
  const { session } = await project({}, { workspace, stateDir });
  await sh(session, "rm Report.csv");
  put(workspace, { "REPORT.csv": "mine" });
  expect([paths((await session.undo()).left), treeOf(backing)]).toEqual([
    ["Report.csv"],
    { "REPORT.csv": "file 644 mine" },
  ]);
});

test("on a small disk history leaves the room to the cell, and says so", async (context) => {
  const { workspace, stateDir } = smallDisk(context, 100);
  const data = randomBytes(30 * MB);
  put(workspace, {
    data,
    small: "1",
    ...Object.fromEntries([1, 2, 3].map((n) => [`part${n}`, randomBytes(1.5 * MB)])),
  });
  const { session } = await project({}, { workspace, stateDir });
  expect((await sh(session, "rm data; echo 2 > small")).notices.join()).toContain("data (the disk is short of room)");
  expect([(await session.undo()).left, readFileSync(join(workspace, "data")).equals(data)]).toEqual([[], true]);

  // This takes all but 2 MB of what the disk would have without history.
  const fill =
    "import time\nwith open('out', 'wb') as f:\n    for _ in range(63): f.write(bytes(2**20)); time.sleep(0.03)";
  expect((await ok(session, fill)).notices.join()).toContain("history has dropped copies");
});

test("a file that found no room can be restored once there is some", async (context) => {
  const { workspace, folder } = smallDisk(context, 8);
  const data = randomBytes(5 * MB);
  put(workspace, { data });
  const { session } = await project({}, { workspace });
  await sh(session, "rm data");
  writeFileSync(join(folder, "hog"), randomBytes(6 * MB));
  const { left } = await session.undo();
  expect([left, readdirSync(workspace)]).toEqual([
    [{ path: "data", reason: expect.stringMatching(/disk is full.*restore/) }],
    [],
  ]);
  rmSync(join(folder, "hog"));
  await ok(session, "1");
  expect([(await session.restore("data")).left, readFileSync(join(workspace, "data")).equals(data)]).toEqual([
    [],
    true,
  ]);
});

test("what an undo removes is kept even if there is no room for a second copy", async (context) => {
  const { workspace, stateDir, folder } = smallDisk(context, 70);
  writeFileSync(join(folder, "hog"), Buffer.alloc(30 * MB));
  const { session } = await project({}, { workspace, stateDir });
  await sh(session, "head -c 30000000 /dev/urandom > big");
  const big = readFileSync(join(workspace, "big"));
  expect([(await session.undo()).left, readdirSync(workspace)]).toEqual([[], []]);
  expect(statfsSync(workspace).bavail * statfsSync(workspace).bsize).toBeLessThan(big.length);
  rmSync(join(folder, "hog"));
  expect([(await session.restore("big")).left, readFileSync(join(workspace, "big")).equals(big)]).toEqual([[], true]);
});
