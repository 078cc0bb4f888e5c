import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { byHand, put, treeOf } from "../history/support.ts";
import { BACKENDS, lacking } from "../sandbox/support.ts";
import { cli } from "../support/machine.ts";
import { connect, HELD, PATIENTLY, site } from "./support.ts";

const TS = { language: "typescript" };

test("a bare undo and redo take the latest cell of any session, and say so once", async () => {
  const at = site();
  const { execute, call } = await connect(at);
  await execute("open('py.txt', 'w').write('one')");
  await execute("require('fs').writeFileSync('ts.txt', 'two')", TS);
  expect((await call("undo", { dryRun: true })).text).toMatch(/typescript session: Undoing cell 1/);
  expect((await call("undo", {})).text).toMatch(/^In the default typescript session: Undid cell 1.*removed ts\.txt/s);
  expect(readdirSync(at.workspace)).toEqual(["py.txt"]);
  await call("undo", {});
  expect(readdirSync(at.workspace)).toEqual([]);
  await call("redo", {});
  expect(readdirSync(at.workspace)).toEqual(["py.txt"]);
  expect([(await execute("1")).text, (await execute("1", TS)).text]).toEqual(["1", "1"]);
  expect(await call("undo", { to: 1 })).toMatchObject({ isError: true, text: expect.stringContaining("Say which") });
});

test("the model lists history, reads a diff, and restores what its own shell deleted", async () => {
  const at = site();
  put(at.workspace, { "a.txt": "old\n", "b.txt": "mine" });
  const { execute, call } = await connect(at);
  await execute("x = open('a.txt', 'w').write('new\\n')");
  rmSync(join(at.workspace, "b.txt"));
  expect((await call("history", {})).text).toMatch(/\n1 \| cell \| x = open.* \| ~a\.txt\no\w+ \| outside \| -b\.txt$/);
  expect((await call("history", { id: 1 })).text).toMatch(/\[diff\]\nmodified a\.txt\n.*\n-old\n\+new$/);
  expect((await call("restore", { path: "b.txt" })).text).toContain("brought back b.txt");
  await call("undo", { only: "files" });
  expect([(await execute("x")).text, treeOf(at.workspace)]).toEqual([
    "4",
    { "a.txt": expect.stringMatching(/old\n$/), "b.txt": expect.stringMatching(/mine$/) },
  ]);
});

test("a new conversation finds the saved sessions, and after an undo hears of no stale checkpoint", async () => {
  const at = site();
  const first = await connect(at);
  for (const code of ["x = 1", "x = 2"]) await first.execute(code, { session: "report" });
  await first.client.close();
  const { client, call, execute } = await connect(at);
  expect((await client.listTools()).tools[0].description).toContain('"report" (python)');
  expect((await call("guide", {})).text).toContain('"report" (python)');
  expect((await call("undo", { session: "report" })).text).toContain("Undid cell 2");
  expect((await execute("x", { session: "report" })).text).toBe("1");
});

test("a person undoes a wrecked repository in a default session, and the model's next result says so", async () => {
  const at = site();
  const git = (command: string) => byHand(at.workspace, command);
  git("git init -q; echo 1 > a; git add a; git -c user.name=n -c user.email=e commit -qm one; echo 2 > a");
  const state = () => git("git log --format=%H; git status --short; git fsck 2>&1; cat a");
  const before = state();
  const { execute, call } = await connect(at);
  await execute("x = 1");
  await execute("x = 2; bash('git reset --hard; rm -rf .git/objects .git/refs a')");
  expect(at.cellhost("history").stdout).toMatch(/\n2 .* cell +x = 2; bash/);
  expect(at.cellhost("undo").stdout).toMatch(/^Undid cell 2/);
  expect(state()).toBe(before);
  expect((await execute("1", TS)).text).toMatch(/^1\n\[notice\] In the default python session: The user undid cell 2/);
  expect((await execute("x")).text).toBe("1");

  await execute("open('a', 'w').write('3')");
  expect(at.cellhost("restore", "a").status).toBe(0);
  // The model has not heard of that, so what it means to undo may no longer be there.
  expect(await call("undo", {})).toMatchObject({
    isError: true,
    text: expect.stringMatching(/not done.*The user restored/s),
  });
  expect([(await execute("x")).text, state()]).toEqual(["1", before]);
});

test("a person's undo waits for the running cell, is not done if they leave, and is refused at a gate", async () => {
  const at = site();
  const { execute, finish } = await connect(at, { args: ["--reply-within", "300"] });
  await finish(await execute("open('first', 'w').close()"));
  const held = await execute(`open('second', 'w').close()\n${HELD}`);
  const undo = () => {
    const child = spawn(process.execPath, [cli, "undo", ...at.flags], { env: at.env, cwd: at.workspace });
    return { child, waits: new Promise((resolve) => child.stderr.once("data", resolve)), said: child.stdout.toArray() };
  };
  const [impatient, patient] = [undo(), undo()];
  expect(String(await patient.waits)).toContain("Waiting for");
  await impatient.waits;
  impatient.child.kill("SIGKILL");
  await impatient.said;
  expect(at.cellhost("history").stdout).toContain("second");
  at.release();
  await finish(held);
  expect(String(await patient.said)).toMatch(/^Undid cell 2/);
  expect(readdirSync(at.workspace)).toEqual(["first"]);

  await execute("tools.pay(n=1)");
  await expect.poll(() => at.cellhost("gates").stdout, PATIENTLY).toContain("pay");
  expect(at.cellhost("undo").stderr).toContain("Approve or deny that first");
});

test.for(BACKENDS)("no cell reaches the socket: %s", async (backend, { skip }) => {
  skip(...lacking(backend));
  const showing = site();
  showing.configure({ sandbox: { backend, read: [showing.folder] } });
  expect(showing.cellhost("exec", "-c", "1").stderr).toContain("overlaps the state folder");
  for (const network of [false, true]) {
    const at = site({ sandbox: { backend, network } });
    const { execute } = await connect(at);
    await execute("open('canary', 'w').write('kept')");
    const socket = join(at.stateDir, "sockets", readdirSync(join(at.stateDir, "sockets"))[0]);
    const reach = `import socket\nsocket.socket(socket.AF_UNIX).connect(${JSON.stringify(socket)})`;
    const owner = /^\d+/.exec(socket.split("/").at(-1) ?? "")?.[0];
    const ways = [
      reach,
      `import os; os.symlink(${JSON.stringify(socket)}, 'link')\n${reach.replace(socket, "link")}`,
      reach.replace(socket, `/proc/${owner}/root${socket}`),
      `assert bash(${JSON.stringify(`python3 -c '${reach}'`)}).returncode == 0`,
    ];
    for (const code of ways)
      expect((await execute(code)).text).toMatch(/PermissionError|FileNotFoundError|AssertionError/);
    const connecting = `await require("events").once(require("net").connect(${JSON.stringify(socket)}), "connect")`;
    expect((await execute(connecting, TS)).text).toMatch(/EACCES|EPERM|ENOENT/);
    byHand(at.workspace, `python3 -c '${reach}'`);
    expect(existsSync(socket) && readFileSync(join(at.workspace, "canary"), "utf8")).toBe("kept");
  }
});

test("the news of a person's undo outlasts the server, holds the model's undo back, and is given once", async () => {
  const [at, named] = [site(), { session: "work" }];
  const first = await connect(at);
  for (const name of ["keep", "bad"]) await first.execute(`open('${name}', 'w').close()`, named);
  for (const command of ["undo", "redo", "undo"]) expect(at.cellhost(command).status).toBe(0);
  await first.client.close();

  const second = await connect(at);
  expect((await second.call("undo", named)).text).toMatch(
    /^\[not done\].*\n\[notice\] The user undid cell 2(?!.*redid)/s,
  );
  expect(readdirSync(at.workspace)).toEqual(["keep"]);
  at.cellhost("redo", "work");
  expect((await second.execute("1")).text).toMatch(/^1\n\[notice\] In the session "work": The user redid cell 2/);
  await second.client.close();
  expect((await (await connect(at)).execute("1", named)).text).not.toContain("The user");
});

test("the news of a person's restore survives a redo and a reset, and no other session reverses it unawares", async () => {
  const at = site();
  put(at.workspace, { a: "old" });
  const first = await connect(at);
  for (const name of ["a", "b"]) await first.execute(`write('${name}', 'new')`);
  for (const command of [["undo"], ["restore", "a"], ["redo"]]) expect(at.cellhost(...command).status).toBe(0);
  expect((await first.call("reset", {})).text).toMatch(/^Removed all.*\n.*The user restored.* a is back[^\n]*$/);

  await first.execute("write('a', 'broken')", { session: "work" });
  at.cellhost("restore", "a");
  await first.client.close();
  const second = await connect(at);
  expect((await second.call("restore", { path: "a" })).text).toMatch(/another session's restore.*before: "k/);
  expect(readFileSync(join(at.workspace, "a"), "utf8")).toBe("old");
});

test("a person's undo keeps its place before a later cell, and a wait tells of one too", async () => {
  const at = site();
  const { execute, finish } = await connect(at, { args: ["--reply-within", "300"] });
  await finish(await execute("1"));
  const bad = await execute(`open('bad', 'w').close()\n${HELD}`);
  const person = spawn(process.execPath, [cli, "undo", ...at.flags], { env: at.env, cwd: at.workspace });
  await once(person.stderr, "data");
  const good = await execute("open('good', 'w').close()");
  at.release();
  expect(String(await person.stdout.toArray())).toMatch(/^Undid cell 2/);
  expect(JSON.stringify(await finish(good))).toContain("The user undid cell 2");
  expect(readdirSync(at.workspace)).toEqual(["good"]);

  at.cellhost("undo");
  expect(JSON.stringify(await finish(bad))).toContain("The user undid cell 4");
});

test("a number that is one session's undo and another's cell is refused, and the advice names the session", async () => {
  const at = site();
  const { execute, call } = await connect(at);
  for (const text of ["py1", "py2"]) await execute(`write('f', '${text}')`);
  await execute("await write('f', 'ts1')", TS);
  expect((await call("undo", {})).text).toMatch(/restore with before: k\w{8} and language: "typescript"/);
  expect((await call("restore", { path: "f", before: 2 })).text).toContain("Say which");
  await call("restore", { path: "f", before: 2, ...TS });
  expect(readFileSync(join(at.workspace, "f"), "utf8")).toBe("ts1");
});
