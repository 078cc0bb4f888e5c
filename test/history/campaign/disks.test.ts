// The disks that other tests stand on behave as they claim to.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { foldingDisk, smallDisk } from "../../support/fuse.ts";
import { put } from "../support.ts";

test("the folding disk finds a name in any spelling, and lists the one that it was given", async (context) => {
  const { workspace } = await foldingDisk(context);
  const at = (path: string) => join(workspace, path);
  put(workspace, { "Data/Caf\u00e9.csv": "one" });
  const { ino } = fs.statSync(at("Data/Caf\u00e9.csv"));
  fs.appendFileSync(at("data/CAFE\u0301.csv"), " two");
  expect(fs.readdirSync(at("DATA"))).toEqual(["Caf\u00e9.csv"]);
  expect(() => fs.mkdirSync(at("data"))).toThrow(/EEXIST/);

  fs.renameSync(at("Data/Caf\u00e9.csv"), at("Data/cafe\u0301.csv"));
  fs.renameSync(at("Data"), at("data"));
  expect(fs.readdirSync(workspace, { recursive: true })).toEqual(["data", "data/cafe\u0301.csv"]);
  expect(fs.statSync(at("Data/Caf\u00e9.csv")).ino).toBe(ino);
  expect(fs.readFileSync(at("Data/Caf\u00e9.csv"), "utf8")).toBe("one two");
});

test("on the folding disk an open file outlives its folder", async (context) => {
  const { workspace } = await foldingDisk(context);
  put(workspace, { "data/a": "kept" });
  const fd = fs.openSync(join(workspace, "data/a"), "r");
  context.onTestFinished(() => fs.closeSync(fd));
  fs.rmSync(join(workspace, "data"), { recursive: true });
  expect([fs.readdirSync(workspace), fs.fstatSync(fd).nlink, fs.readFileSync(fd, "utf8")]).toEqual([[], 0, "kept"]);
});

test("a small disk runs full", (context) => {
  const { workspace } = smallDisk(context, 2);
  put(workspace, { a: Buffer.alloc(2 ** 20) });
  expect(() => put(workspace, { b: Buffer.alloc(2 ** 21) })).toThrow(/ENOSPC/);
});
