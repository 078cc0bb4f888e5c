// Changes that give no file event, and the times by which other programs judge files.
import { setTimeout as delay } from "node:timers/promises";
import { expect, test } from "vitest";
import { byHand, ok, project, put, sh } from "./support.ts";

const MANY = Object.fromEntries(Array.from({ length: 3000 }, (_, n) => [`d${n % 30}/${n}`, "0000"]));
const MAP = "import mmap; f = open('d10/1510', 'r+b'); m = mmap.mmap(f.fileno(), 0)";

test("each write through an open map is found among 3,000 files", async () => {
  const { session, read } = await project(MANY);
  expect((await ok(session, MAP)).files).toEqual([]);
  for (const n of [1, 2]) {
    await delay(30);
    expect((await ok(session, `m[${n}:${n + 1}] = b'${n}'`)).files).toEqual([{ path: "d10/1510", change: "modified" }]);
  }
  expect([(await session.undo()).left, read("d10/1510")]).toEqual([[], "0100"]);
});

test("an undo finds what another program of the cell's wrote through a map", async () => {
  const { session, read } = await project(MANY);
  await sh(session, `python3 -c "${MAP}; m[:1] = b'1'"`);
  expect([read("d10/1510"), (await session.undo()).left, read("d10/1510")]).toEqual(["1000", [], "0000"]);
});

const MAKEFILES = {
  "a rule": "out.txt: in.txt\n\tcp in.txt out.txt\n",
  variables: "NAME := out\nOUT = $(NAME).txt\n$(OUT): in.txt\n\tcp $< $@\n",
  "a pattern": "all: out.txt\nout%txt: in%txt\n\tcp $< $@\n",
};

test.each(Object.entries(MAKEFILES))("after an undo, make builds what is stale, given %s", async (_, Makefile) => {
  const { session, workspace } = await project({ Makefile, "in.txt": "1" });
  const made = async () => {
    await delay(15);
    return byHand(workspace, "make -s && cat out.txt");
  };
  const edit = (files: Record<string, string>) => delay(15).then(() => put(workspace, files));
  await made();

  await edit({ "in.txt": "2" });
  await sh(session, "make");
  await edit({ unrelated: "" });
  await session.undo();
  expect(await made()).toBe("2");

  for (const command of ["echo 3 > in.txt", "sed -i.bak s/2/3/ in.txt", "sleep 0.02; echo 3 > in.txt; make"]) {
    await delay(15);
    await sh(session, command);
    expect(await made()).toBe("3");
    await delay(15);
    await session.undo();
    expect(await made()).toBe("2");
  }
});
