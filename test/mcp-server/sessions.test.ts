import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runIds } from "../../src/runs/list.ts";
import { readRun } from "../../src/runs/read.ts";
import { connect, HELD, site } from "./support.ts";

test("undo takes back variables and files, reset clears the variables, and neither acts behind a cell", async () => {
  const at = site();
  const { execute, call, finish } = await connect(at, { args: ["--reply-within", "600000"] });
  writeFileSync(join(at.workspace, "mine.txt"), "kept");
  await execute("x = 1");
  await execute('import os\nx = 2\nos.remove("mine.txt")');
  await execute('x = 3\nopen("new.txt", "w").close()');
  const { text } = await call("undo", { cells: 2 });
  expect(text).toMatch(/^In the default python session: Undid cell 2 .*cell 3.*brought back mine\.txt/s);
  expect(readFileSync(join(at.workspace, "mine.txt"), "utf8")).toBe("kept");
  expect(existsSync(join(at.workspace, "new.txt"))).toBe(false);
  expect((await execute("x")).text).toMatch(/^1\b/);
  expect((await call("undo", { cells: 50 })).isError).toBe(true);

  // With no time limit on replies, only being queued can bring this one back.
  const slow = execute(HELD);
  const queued = await execute("x");
  expect(queued.text).toContain("queued behind");
  for (const name of ["undo", "reset"]) {
    expect(await call(name, {})).toMatchObject({ isError: true, text: expect.stringContaining("is unfinished") });
  }
  at.release();
  await slow;
  expect((await finish(queued)).text).toBe("1");
  expect((await call("reset", {})).text).toBe("Removed all variables of the default python session.");
  expect((await execute("x")).text).toContain("NameError");
  expect(readRun(at.stateDir, String(runIds(at.stateDir)[0]))[0]).toMatchObject({ client: "test" });
});

test("timeoutSeconds goes up to 30 minutes, or to the limit that the config sets", async () => {
  const free = await connect(site());
  expect((await free.execute(HELD, { timeoutSeconds: 0.2 })).text).toMatch(/\[timeout\].*allows up to 1800 s/s);
  expect((await free.execute("1", { timeoutSeconds: 1800 })).text).toBe("1");
  expect((await free.execute("1", { timeoutSeconds: 1801 })).text).toContain("The most is 1800.");
  expect((await free.execute("1", { timeoutSeconds: 0 })).isError).toBe(true);
  const limited = await connect(site({ limits: { timeoutMs: 20_000 } }));
  expect((await limited.execute("1", { timeoutSeconds: 21 })).text).toMatch(/The most is 20\..*limits\.timeoutMs/);
});

test("a cell's files are named and linked, and a link reads only a file of the workspace", async () => {
  const at = site();
  const canary = join(at.folder, "canary");
  writeFileSync(canary, "outside");
  const { execute, client } = await connect(at, { client: "2026" });
  const { text, content } = await execute(`import os, pathlib
os.mkdir("out")
pathlib.Path("out/Größe #1 100%?.csv").write_text("a,é\\n")
pathlib.Path("dot.png").write_bytes(b"\\x89PNG\\0")
pathlib.Path("large.bin").write_bytes(bytes(5 << 20))
os.symlink("${canary}", "planted")`);
  expect(text).toContain("out/Größe #1 100%?.csv");
  const links = content.filter(({ type }) => type === "resource_link") as unknown as { uri: string; name: string }[];
  const read = async (name: string) => {
    const uri = links.find((link) => link.name === name)?.uri ?? `cellhost://files/${name}`;
    return (await client.readResource({ uri })).contents[0];
  };
  expect(await read("out/Größe #1 100%?.csv")).toMatchObject({ text: "a,é\n", mimeType: "text/csv" });
  expect(await read("dot.png")).toMatchObject({ blob: "iVBORwA=", mimeType: "image/png" });
  expect((await client.listResources()).resources).toContainEqual(expect.objectContaining({ name: "dot.png" }));
  await expect(read("large.bin")).rejects.toThrow("over 4 MiB");
  for (const name of ["planted", "..%2Fcanary", encodeURIComponent(canary), "missing", "%ff"]) {
    await expect(read(name), name).rejects.toThrow();
  }
});

test("with pii on, a file is masked as a cell's output is, and one that cannot be is refused", async () => {
  const at = site({ pii: true });
  writeFileSync(join(at.workspace, "people.txt"), "write to ada@example.com");
  writeFileSync(join(at.workspace, "people.db"), "\0ada@example.com");
  const { client } = await connect(at);
  const { contents } = await client.readResource({ uri: "cellhost://files/people.txt" });
  expect(contents[0]).toMatchObject({ text: expect.stringMatching(/^write to [^@]+$/) });
  await expect(client.readResource({ uri: "cellhost://files/people.db" })).rejects.toThrow("cannot be masked");
});
