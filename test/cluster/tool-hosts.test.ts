import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@nats-io/transport-node";
import { expect, onTestFinished, test } from "vitest";
import { clusterStatus } from "../../src/cluster/status.ts";
import { servicesOf } from "../../src/runtime/assemble.ts";
import { root } from "../support/machine.ts";
import { needsNats, startService } from "../support/nats.ts";
import { openCluster, SHORT_LEASE_MS, until } from "./support.ts";

needsNats();

const local = { sessions: "local" } as const;
const allowed = { policy: { "build.*": "allow" } };
const codeOf = (call: string) => `try:\n  ${call}\nexcept ToolError as error:\n  result = [error.code, str(error)]`;
const isRunning = (pidFile: string) => existsSync(`/proc/${readFileSync(pidFile, "utf8").trim()}`);

test("a host's executables and MCP servers are called like local ones", async () => {
  const { host, caller, workspace } = await openCluster(local);
  const inputSchema = { type: "object", properties: { path: { type: "string" } }, required: ["path"] };
  const server = join(root, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
  writeFileSync(join(workspace, "note.txt"), "hello");
  await host("build", {
    commands: {
      echo: { description: "Gives its input back.", inputSchema, command: ["cat"], env: { SECRET: "canary" } },
      fail: { command: ["sh", "-c", "echo out; echo err >&2; exit 3"] },
      slow: { command: ["sleep", "60"], timeoutMs: 100 },
      absent: { command: ["cellhost-test-no-such-program"] },
      hidden: { command: ["true"] },
    },
    mcpServers: { fs: { command: process.execPath, args: [server, workspace] } },
    policy: { hidden: "deny" },
  });
  const runtime = await caller({ ...allowed, cluster: { toolHosts: ["build"] } });
  const session = await runtime.open();
  const result = async (code: string) =>
    (await session.run(code.includes("result") ? code : `result = ${code}`)).result;

  expect(await result('tools.build.echo(path="a")')).toEqual({ path: "a" });
  expect(await result("tools.build.fail.raw()")).toEqual({ stdout: "out\n", stderr: "err\n", exitCode: 3 });
  const exits = '[tools.build[name].raw()["exitCode"] for name in ["slow", "absent", "hidden"]]';
  expect(await result(exits)).toEqual([124, 127, 127]);
  expect(await result(`tools.build.fs.read_text_file(path="${workspace}/note.txt")`)).toEqual({ content: "hello" });
  expect(await result(codeOf('tools.build.echo(pth="a")'))).toEqual([
    "invalid_arguments",
    expect.stringContaining('"path"'),
  ]);
  expect(await result('describe_tool("build.echo")')).toContain("Gives its input back.");
  expect(await result('len(tools.build.echo(path="é" * 2_000_000)["path"])')).toBe(2_000_000);
  expect(JSON.stringify(servicesOf(runtime).catalogue.list())).not.toContain("canary");
});

test("a remote tool asks unless the caller's policy allows it, and masking applies", async () => {
  const { host, caller, noting, noted } = await openCluster(local);
  const answers = [false, true];
  const runtime = await caller({ pii: true, approve: () => answers.shift() });
  await host("build", { commands: { mail: { ...noting("echo bo@example.org"), readOnly: true } } });
  await until(() => expect(servicesOf(runtime).catalogue.list()).toHaveLength(1));
  const session = await runtime.open();

  expect((await session.run("tools.build.mail(n=1)")).calls).toMatchObject([{ outcome: "denied", changing: true }]);
  expect(noted()).toEqual([]);
  const cell = await session.run('result = "@" in tools.build.mail(n=2)');
  expect([cell.result, noted()]).toEqual([false, [{ n: 2 }]]);
});

test("an interrupt stops the tool on its host", async () => {
  const { host, caller, folder } = await openCluster({ ...local, toolHosts: ["build"] });
  const pidFile = join(folder, "pid");
  await host("build", { commands: { wait: { command: ["sh", "-c", `echo $$ > ${pidFile}; exec sleep 60`] } } });
  const session = await (await caller(allowed)).open();
  const cell = session.run("tools.build.wait()");
  await until(() => expect(readFileSync(pidFile, "utf8")).toMatch(/\d\n/));
  await session.interrupt();
  expect((await cell).calls).toMatchObject([{ outcome: "outcome_unknown" }]);
  await until(() => expect(isRunning(pidFile)).toBe(false));
});

test("a call that timed out while its host was paused never starts, and SIGTERM lets a running one finish", async () => {
  const { hostProcess, caller, noting, noted, folder } = await openCluster({ ...local, toolHosts: ["build"] });
  const wait = noting(`until [ -e ${folder}/go ]; do sleep 0.05; done; echo late`);
  const host = await hostProcess("build", { note: noting(), wait });
  const session = await (await caller(allowed)).open();
  await session.run("tools.build.note(n=1)");
  host.signal("SIGSTOP");
  expect((await session.run("tools.build.note(n=2)", { timeoutMs: 300 })).status).toBe("timeout");
  host.signal("SIGCONT");

  const cell = session.run("tools.build.wait(n=3)");
  await until(() => expect(noted()).toContainEqual({ n: 3 }));
  const exit = host.end("SIGTERM");
  await until(() => expect(host.log()).toContain("Draining"));
  writeFileSync(join(folder, "go"), "");
  expect([(await cell).repr, await exit, noted()]).toEqual(["'late\\n'", 0, [{ n: 1 }, { n: 3 }]]);
});

test("a host that dies leaves an unknown outcome and its tools listed, and its successor takes over", async () => {
  const { hostProcess, host, caller, noting, noted } = await openCluster({
    ...local,
    toolHosts: ["build"],
    leaseMs: SHORT_LEASE_MS,
  });
  const commands = { note: noting(), hang: noting("sleep 60") };
  const first = await hostProcess("build", commands);
  const runtime = await caller(allowed);
  const { catalogue } = servicesOf(runtime);
  const session = await runtime.open();
  const hung = session.run(codeOf("tools.build.hang(n=1)"));
  await until(() => expect(noted()).toHaveLength(1));
  const { version } = catalogue;
  await first.end("SIGKILL");

  expect((await hung).result).toEqual(["outcome_unknown", expect.stringContaining("was not made again")]);
  expect((await session.run(codeOf("tools.build.note(n=2)"))).result).toEqual([
    "failed",
    expect.stringContaining("did not run"),
  ]);
  await host("build", { commands });
  expect((await session.run("tools.build.note(n=3)")).status).toBe("ok");
  expect([noted(), catalogue.version]).toEqual([[{ n: 1 }, { n: 3 }], version]);
});

test("a host waits for NATS to come up, whatever its clock says", async () => {
  const { nats, cluster, caller, noting, folder, workspace } = await openCluster({ ...local, toolHosts: ["build"] });
  await nats.stop();
  const preload = join(folder, "clock.cjs");
  writeFileSync(preload, "const { now } = Date; Date.now = () => now() + 86_400_000;");
  const args = ["tool-host", "--name", "build", "--workspace", workspace];
  const host = await startService(args, { cluster, commands: { note: noting() } }, /Trying again/, ["-r", preload]);
  await nats.start();
  await until(() => expect(host.log()).toContain("is ready"));
  expect((await (await (await caller(allowed)).open()).run("tools.build.note()")).repr).toBe("'done\\n'");
});

test("a host or worker of another protocol version is refused, with both versions named", async () => {
  const { cluster, caller } = await openCluster({ toolHosts: ["build"] });
  const nc = await connect({ servers: cluster.servers });
  onTestFinished(() => nc.close());
  const advert = JSON.stringify({ protocol: 99, version: "9.0.0", id: "0".repeat(24) });
  nc.subscribe("cellhost.roll.*", {
    callback: (_error, roll) =>
      nc.publish(`cellhost.from.${roll.subject.split(".")[2]}.build.${roll.string()}`, advert),
  });
  await nc.flush();

  const mismatch = /cellhost 9\.0\.0 with protocol 99, and this is .* with protocol 3\b/;
  const session = await (await caller({ ...allowed, cluster: local })).open();
  expect((await session.run("tools.build.lint()")).error?.message).toMatch(mismatch);
  await expect((await caller()).open()).rejects.toThrow(mismatch);
  expect((await clusterStatus(cluster)).hosts[0].problem).toMatch(mismatch);
});
