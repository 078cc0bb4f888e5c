// Stores things with the first release, and opens them with this tree. It needs dist/ and nats-server.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { withRelease } from "./support/release.mjs";

const { root, old, folder, ledger, config, argv, attempt, run, start, check } = withRelease("47843b6");

run(
  old,
  "exec",
  "--session",
  "py",
  "-c",
  "class P:\n    n = 41\ndef inc(x): return x + 1\np = P(); big = b'x' * 2_000_000\nsave_skill(inc, 'Adds one.')",
);
run(old, "exec", "--session", "js", "--lang", "js", "-c", "class P { n = 41 }; const p = new P(), inc = (x) => x + 1");
const token = run(old, "exec", "--session", "py", "-c", "print('ada@example.com')");
const [{ id: runId }] = JSON.parse(run(old, "runs", "list", "--json"));
run(old, "runs", "export", runId, "--cassette", "-o", join(folder, "run.json"));

assert.equal(run(root, "exec", "--session", "py", "-c", "inc(p.n), len(big)"), "(42, 2000000)");
assert.equal(run(root, "exec", "--session", "js", "-c", "inc(p.n)"), "42");
assert.equal(run(root, "exec", "-c", "load_skill('inc'); inc(1)"), "2");
assert.equal(run(root, "exec", "-c", "print('ada@example.com')"), token);
check("sessions in both languages, a skill, the config and the vault");
assert.ok(run(root, "runs", "show", runId).includes(token));
for (const source of [runId, join(folder, "run.json")])
  assert.equal(JSON.parse(run(root, "replay", source, "--json")).matched, true);
check("a run and its cassette replay");

const waiting = [
  "exec",
  "--session",
  "pay",
  "--approvals",
  "wait",
  "--events",
  "json",
  "-c",
  "[tools.pay(n=n) for n in (1, 2)]",
];
const host = await start(process.execPath, argv(old, waiting), /"gate":\{"id":"([^"]+)"/);
run(root, "approve", host.match[1]);
let gates = [];
while (gates[0]?.args.n !== 2) gates = JSON.parse(run(root, "gates", "--json"));
await host.end("SIGKILL");
const { createRuntime, loadConfig } = await import(join(root, "dist/index.js"));
const runtime = await createRuntime({ ...(await loadConfig({ config })), approve: "suspend" });
const session = await runtime.open({ name: "pay" });
assert.equal((await session.resume({ answers: { [gates[0].id]: true } })).status, "ok");
await runtime.close();
assert.deepEqual(execFileSync("cat", [ledger], { encoding: "utf8" }).match(/\d/g), ["1", "2"]);
check("a gate of its is answered from here, and its cut-off cell resumes with each payment made once");

const nats = await start(
  "nats-server",
  ["-js", "-a", "127.0.0.1", "-p", "-1", "-sd", join(folder, "nats")],
  /connections on (\S+).*is ready/s,
);
const cluster = ["--nats", `nats://${nats.match[1]}`];
for (const [workers, callers, code, expected] of [
  [old, root, "total = 42", ""],
  [root, old, "total", "42"],
]) {
  const worker = await start(process.execPath, argv(workers, ["worker", ...cluster]), /is ready/);
  assert.equal(run(workers, "exec", ...cluster, "--session", "shared", "-c", code), expected);
  assert.match(attempt(callers, "exec", ...cluster, "-c", "1").stderr, /with protocol \d.*Upgrade the older one/);
  await worker.end("SIGTERM");
}
await nats.end("SIGTERM");
check("a cluster's session carries over, and a worker and a caller of different releases refuse each other clearly");
