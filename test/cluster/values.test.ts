import { expect, test } from "vitest";
import type { Cell } from "../../src/index.ts";
import { openCluster } from "./support.ts";

const yes = (cell: Cell) => ({ answers: Object.fromEntries((cell.gates ?? []).map(({ id }) => [id, true])) });

test("a cell's times and UUIDs repeat for other callers, on other workers", async () => {
  const { worker, caller } = await openCluster();
  const paid: unknown[] = [];
  const tools = { pay: { effects: ["payment"], execute: (args: unknown) => paid.push(args) } };
  const open = async () => (await caller({ tools, approve: "suspend" })).open({ name: "chat" });
  let serving = await worker();
  let session = await open();
  let cell = await session.run("import time, uuid\nfor n in (1, 2): tools.pay(key=str(uuid.uuid4()), at=time.time())");
  const shown: unknown[] = [];
  for (const _ of [1, 2]) {
    shown.push(cell.gates?.[0].args);
    await session.close();
    await serving.stop();
    serving = await worker();
    session = await open();
    cell = await session.resume(yes(cell));
  }
  expect([cell.status, paid]).toEqual(["ok", shown]);
});
