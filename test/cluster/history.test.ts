import { expect, test } from "vitest";
import { put, treeOf } from "../history/support.ts";
import { needsNats } from "../support/nats.ts";
import { openCluster } from "./support.ts";

needsNats();

test.each([false, true])("history and marks outlast a close and its worker, with files: %s", async (files) => {
  const { worker, caller, workspace } = await openCluster({ files });
  put(workspace, { a: "0" });
  const first = await worker();
  const session = await (await caller()).open({ name: "chat" });
  await session.run("x = 1; n = open('a', 'w').write('1')");
  await session.mark("one");
  const marked = treeOf(workspace);
  const two = await session.run("x = 2; n = open('a', 'w').write('2'); open('b', 'w').close()");
  const latest = treeOf(workspace);
  expect(await session.diff(two.id)).toMatch(/modified a\n.*-1.*\+2/s);
  await session.close();
  await first.stop();

  await worker();
  const again = await (await caller()).open({ name: "chat" });
  expect((await again.history()).filter(({ kind }) => kind === "cell").map(({ marks }) => marks)).toEqual([
    ["one"],
    [],
  ]);
  expect((await again.undo({ to: "one" })).left).toEqual([]);
  expect([await again.get("x"), treeOf(workspace)]).toEqual([1, marked]);
  await again.undo({ to: two.id });
  expect([await again.get("x"), treeOf(workspace)]).toEqual([2, latest]);
});
