import { createReadStream, existsSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { byHand, ok, project, put, treeOf } from "./support.ts";

test("files go in and out as text, bytes and streams, also without history", async () => {
  const { session, workspace } = await project({}, { history: false });
  const { files } = session;
  const large = Buffer.alloc(3_000_000, "0123456789é");
  await files.write("in/orders.csv", "é,1\n");
  await files.write("in/raw", new Uint8Array([0, 255]));
  await files.write("large", Readable.from([large.subarray(0, 5), large.subarray(5)]));
  await files.write("web", new Blob(["from the web"]).stream());
  const cell = await ok(session, 'open("in/orders.csv").read(), open("in/raw", "rb").read(), open("web").read()');
  expect(cell).toMatchObject({ repr: "('é,1\\n', b'\\x00\\xff', 'from the web')", files: [] });

  expect(await files.read("in/raw")).toEqual(new Uint8Array([0, 255]));
  expect((await buffer(files.stream("large"))).equals(large)).toBe(true);
  expect(await files.list("in")).toMatchObject([
    { name: "orders.csv", path: "in/orders.csv", type: "file", size: 5 },
    { name: "raw", size: 2 },
  ]);
  await files.remove("in");
  expect((await files.list()).map(({ name }) => name)).toEqual(["large", "web"]);

  async function* broken() {
    yield "half";
    throw new Error("the upload broke off");
  }
  await expect(files.write("web", broken())).rejects.toThrow(/broke off/);
  await expect(files.write("web", 7 as never)).rejects.toThrow(/a string, a Uint8Array or a stream/);
  expect([readdirSync(workspace), statSync(join(workspace, "web")).size]).toEqual([["large", "web"], 12]);
  await expect(files.read("in/raw")).rejects.toMatchObject({ code: "not_found" });
  await expect(buffer(files.stream("none"))).rejects.toMatchObject({ code: "not_found" });
  await expect(files.remove(".")).rejects.toThrow(/the workspace itself/);
  await expect(session.undo()).rejects.toMatchObject({ code: "cannot_undo" });
});

test("no path and no link leads session.files outside the workspace, even one that is swapped meanwhile", async () => {
  const { session, folder } = await project({ "real/d.csv": "ours" });
  const alice = join(folder, "alice");
  put(alice, { "d.csv": "canary" });
  await ok(
    session,
    `import os
os.symlink("../alice/d.csv", "report.csv"); os.symlink("../alice", "up"); os.symlink("real/d.csv", "latest"); os.mkfifo("pipe")`,
  );
  const { files } = session;
  for (const path of ["report.csv", "up/d.csv", "../alice/d.csv", join(alice, "d.csv"), "a\0b"]) {
    await expect(files.read(path), path).rejects.toMatchObject({ code: "invalid_argument" });
    await expect(buffer(files.stream(path)), path).rejects.toMatchObject({ code: "invalid_argument" });
    await expect(files.write(path, "x"), path).rejects.toMatchObject({ code: "invalid_argument" });
  }
  await expect(files.list("up")).rejects.toThrow(/outside the workspace/);
  await expect(files.remove("up/d.csv")).rejects.toThrow(/link/);
  await expect(files.read("pipe")).rejects.toThrow(/not a regular file/);
  expect(Buffer.from(await files.read("latest")).toString()).toBe("ours");

  const swapping = ok(
    session,
    `import ctypes, time
libc, end = ctypes.CDLL(None), time.time() + 20
open("began", "w").close()
while not os.path.exists("stop") and time.time() < end: assert libc.renameat2(-100, b"real", -100, b"up", 2) == 0`,
  );
  while (!(await files.list()).some(({ name }) => name === "began")) await files.write("wait", "");
  const seen = new Set<string>();
  for (let round = 0; round < 100; round++) {
    seen.add(
      await files.read("real/d.csv").then(
        (bytes) => Buffer.from(bytes).toString(),
        () => "refused",
      ),
    );
    await files.write("real/new", "x").catch(() => {});
  }
  await files.write("stop", "");
  await swapping;
  await session.undo();
  expect(seen).not.toContain("canary");
  expect(treeOf(alice)).toEqual({ "d.csv": "file 644 canary" });
});

test("a fork with a workspace has its own copy of the files", async () => {
  const { session, folder, workspace } = await project({ "data/a": "1", "node_modules/m/i.js": "2" });
  await ok(session, 'import os, shutil\nos.symlink("/etc", "link"); os.chmod("data/a", 0o700); n = 1');
  const before = treeOf(workspace);
  const copy = join(folder, "tries/one");
  const fork = await session.fork({ workspace: copy });
  expect(treeOf(copy)).toEqual(before);
  expect((await ok(fork, 'shutil.rmtree("data"); n')).repr).toBe("1");
  expect([treeOf(workspace), existsSync(join(copy, "data"))]).toEqual([before, false]);
  await fork.undo();
  expect(treeOf(copy)).toEqual(before);

  await expect(session.fork({ workspace: copy })).rejects.toThrow(/not an empty folder/);
  mkdirSync(join(workspace, "inner"));
  await expect(session.fork({ workspace: join(workspace, "inner") })).rejects.toThrow(/inside the workspace/);
});

test.each([
  ["printf b > f", false],
  ["head -c 3000000 /dev/zero > f", false],
  ["printf b >> f", true],
  ["printf b > g; mv g f", true],
])("a stream that meets `%s` gives one version or fails", async (command, passes) => {
  const { session, workspace } = await project({ f: "a".repeat(3_000_000) });
  let text = "";
  const reading = (async () => {
    for await (const piece of session.files.stream("f")) {
      if (!text) byHand(workspace, command);
      text += Buffer.from(piece).toString();
    }
    return /^a{3000000}b?$/.test(text);
  })();
  expect(await reading.catch(({ code }) => code)).toBe(passes || "unavailable");
});

test("a cell finds no part of a file that is being written", async () => {
  const { session, read } = await project({ "inbox/a": "1" });
  async function* pieces() {
    yield "half";
    yield (await ok(session, "import os; os.listdir('inbox')")).repr;
  }
  await session.files.write("inbox/b", pieces());
  expect(read("inbox/b")).toBe("half['a']");
});

test("calls that overlap take effect in their order", async () => {
  const { session, workspace } = await project();
  const slow = new PassThrough();
  const { files } = session;
  const streamed = files.write("a", slow);
  const calls = [files.write("a", "x".repeat(5e6)), files.write("a", "new"), files.write("b", "1"), files.remove("b")];
  expect(Buffer.from(await files.read("a")).toString()).toBe("new");
  slow.end("old");
  await Promise.all([streamed, ...calls]);
  expect(treeOf(workspace)).toEqual({ a: "file 644 new" });
});

test("a stream that fails while it waits for an earlier write fails only its own", async () => {
  const { session, folder, workspace } = await project();
  const earlier = session.files.write("a", "x".repeat(3e7));
  await expect(session.files.write("b", createReadStream(join(folder, "none")))).rejects.toThrow('Cannot write "b"');
  await earlier;
  expect(readdirSync(workspace)).toEqual(["a"]);
});
