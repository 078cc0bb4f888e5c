import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Baseline } from "../../src/history/baseline.ts";
import { listed } from "../../src/history/entry.ts";
import { historyFolder } from "../../src/history/store/layout.ts";
import { Timeline } from "../../src/history/timeline.ts";
import { root, scratch } from "../support/machine.ts";
import { project, put } from "./support.ts";

const fixture = (name: string) => fs.readFileSync(join(root, "test/fixtures/formats", name), "utf8");

test("a timeline of format 1 opens, also with a torn last line, and a newer one is refused", () => {
  const { folder } = scratch();
  const path = join(folder, "history.jsonl");
  const text = fixture("history-1.jsonl");
  fs.writeFileSync(path, `${text}{"t":"be`);
  const { state, notices } = new Timeline(20, folder);
  expect(state.steps.map(({ id, calls, changes }) => [id, calls, listed(changes)])).toEqual([
    [1, {}, []],
    [2, { log: 1 }, ["link", "out/a.txt", "tool.log"].map((path) => ({ path, change: "created" }))],
  ]);
  expect(listed(state.undone[0]?.edits ?? [])).toEqual([{ path: "out/a.txt", change: "created" }]);
  expect(notices[0]).toMatch(/^Undid cell 3/);
  fs.writeFileSync(path, text.replace('"version":1', '"version":3'));
  expect(() => new Timeline(20, folder)).toThrow(/newer cellhost/);
});

test("a timeline of format 2 opens with its suspended cell, and the list of files that goes with it", () => {
  const { folder } = scratch();
  put(folder, { "history.jsonl": fixture("history-2.jsonl"), "files.jsonl": fixture("history-files-1.jsonl") });
  const { steps, others, marks, log } = new Timeline(20, folder).state;
  expect({ others, marks, log }).toMatchObject({
    others: [{ id: 1 }],
    marks: [{ name: "noted", id: 1 }],
    log: [{ id: 2 }],
  });
  expect(steps.map(({ id, catchUp, changes }) => [id, catchUp, listed(changes)])).toEqual([
    [3, 1, [{ path: "out/", change: "created" }]],
    [4, 1, [{ path: "log", change: "modified" }]],
  ]);
  const read = () => new Baseline(folder).read(steps[1]?.beganMs, steps[1]?.changes ?? []);
  expect(Object.fromEntries(read()?.known ?? [])).toMatchObject({ log: { size: 10 }, out: { kind: "folder" } });
  put(folder, { "files.jsonl": fixture("history-files-1.jsonl").replace('"version":1', '"version":2') });
  expect(read).toThrow(/newer cellhost/);
});

test("what an entry of format 1 displaced is restored, and a newer entry is refused", async () => {
  const { session, stateDir, workspace, read } = await project();
  const entry = fixture("history-entry-1.json");
  const [folder, { digest }] = [historyFolder(stateDir, workspace), JSON.parse(entry).changes[0].before];
  put(folder, { "entries/k.json": entry, [`kept/${digest}`]: "mine" });
  await session.restore("notes.md", { before: 2 });
  expect(read("notes.md")).toBe("mine");
  put(folder, { "entries/k.json": entry.replace('"version":1', '"version":2') });
  await expect(session.restore("notes.md")).rejects.toMatchObject({ code: "unsupported_format" });
});

test("what a note of format 1 has as set aside returns", async () => {
  const { runtime, stateDir, workspace, read } = await project();
  const note = fixture("history-aside-1.json");
  const { digest } = JSON.parse(note).changes[0].before;
  put(historyFolder(stateDir, workspace), { "aside/n.json": note, [`kept/${digest}`]: "mine" });
  await runtime.open();
  expect(read("notes.md")).toBe("mine");
});
