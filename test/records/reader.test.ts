import {
  appendFileSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { recordedCalls } from "../../src/calls/recording.ts";
import { transcriber } from "../../src/cli/run-text.ts";
import type { Cell } from "../../src/core/cell.ts";
import { blobFolder, progressPath, recordPath } from "../../src/runs/layout.ts";
import { findRun, RunList } from "../../src/runs/list.ts";
import { readProgress } from "../../src/runs/progress.ts";
import { prunable, removeRun } from "../../src/runs/prune.ts";
import { followRun, readPage, readRecord, readRun } from "../../src/runs/read.ts";
import { openRuns } from "../../src/runs/runs.ts";
import { streamEvents } from "../../src/runs/stream.ts";
import { dispatching, GATED, spy } from "../support/dispatch.ts";
import { scratch } from "../support/machine.ts";

const SESSION = { kind: "session", language: "python", workspace: "/work" } as const;
const CELL: Cell = {
  status: "ok",
  stdout: "",
  stderr: "",
  truncated: false,
  displays: [],
  state: "kept",
  notices: [],
  durationMs: 1,
  calls: [],
};

/** Makes the record look as if its process had died. */
function orphan(stateDir: string, runId: string) {
  const path = recordPath(stateDir, runId);
  writeFileSync(path, readFileSync(path, "utf8").replace(/"owner":"[^"]*"/, '"owner":"4194305-1"'));
}

async function finishedRun() {
  const host = dispatching([spy("pay", GATED)], { approve: () => true });
  host.run.append({ type: "cell.started", cellId: 1, code: "print('é\u2028😀')" });
  host.run.append({ type: "cell.output", cellId: 1, stream: "stdout", text: "é\u2028😀\n" });
  await host.call("pay", { amount: 5 });
  host.run.append({ type: "cell.finished", cellId: 1, cell: CELL });
  host.run.finish();
  const path = recordPath(host.stateDir, host.run.id);
  return { ...host, id: host.run.id, path, bytes: readFileSync(path), events: host.recorded() };
}

test("a list follows a run from working through waiting to finished", async () => {
  const { stateDir, run, gates, call } = dispatching([spy("pay", GATED)], { approve: "wait" });
  const list = new RunList(stateDir);
  run.append({ type: "cell.started", cellId: 1, code: "" });
  expect([...list.all()]).toMatchObject([{ id: run.id, state: "working", cells: 1, calls: 0, lastCell: "running" }]);
  const paying = call("pay");
  await vi.waitFor(() => expect(list.get(run.id).state).toBe("waiting"));
  gates.answer(String(gates.list()[0]?.id), true);
  await paying;
  expect(list.get(run.id).state).toBe("working");
  run.append({ type: "cell.finished", cellId: 1, cell: { ...CELL, status: "error" } });
  run.finish();
  expect(list.get(run.id)).toMatchObject({ state: "finished", cells: 1, calls: 1, lastCell: "error" });
});

test("a record cut at any byte keeps every whole line, and its run reads as unfinished", async () => {
  const { stateDir, id, path, events } = await finishedRun();
  orphan(stateDir, id);
  const bytes = readFileSync(path);
  for (let length = bytes.length - 1; length >= 0; length--) {
    truncateSync(path, length);
    const lines = bytes.subarray(0, length).filter((byte) => byte === 0x0a).length;
    expect(readRun(stateDir, id).map(({ type }) => type)).toEqual(events.slice(0, lines).map(({ type }) => type));
    expect([...new RunList(stateDir).all()].map(({ state }) => state)).toEqual(lines > 0 ? ["unfinished"] : []);
  }
});

test("pages of any size give each event once", async () => {
  const { stateDir, id, events } = await finishedRun();
  for (const size of [1, 2, 7, 100, 333, 10_000]) {
    const seen = [];
    for (let page = readPage(stateDir, id, 0, size); page.events.length > 0; ) {
      seen.push(...page.events);
      page = readPage(stateDir, id, page.offset, size);
    }
    expect(seen).toEqual(events);
  }
});

test("damage to one line costs no other line, and crashes no reader", async () => {
  const { stateDir, id, path, bytes, events } = await finishedRun();
  const lines = bytes.toString().trimEnd().split("\n");
  const index = fc.nat(lines.length - 1);
  const noise = fc.tuple(index, fc.nat(200), fc.uint8Array()).map(([at, position, junk]) => {
    const line = Buffer.from(String(lines[at]));
    return [at, Buffer.concat([line.subarray(0, position), junk, line.subarray(position + 3)])] as const;
  });
  const wrongField = fc.tuple(index, fc.nat(), fc.jsonValue({ maxDepth: 1 })).map(([at, pick, value]) => {
    const event = JSON.parse(String(lines[at]));
    const fields = [event, event.cell, event.outcome, event.gate].flatMap((holder) =>
      Object.keys(holder ?? {}).flatMap((key) => (key === "version" ? [] : [{ holder, key }])),
    );
    const field = fields[pick % fields.length];
    if (field) field.holder[field.key] = value;
    return [at, Buffer.from(JSON.stringify(event))] as const;
  });
  const property = fc.property(fc.oneof(noise, wrongField), ([at, damaged]) => {
    const parts = lines.flatMap((line, n) => [n === at ? damaged : Buffer.from(line), Buffer.from("\n")]);
    rmSync(path);
    writeFileSync(path, Buffer.concat(parts));
    const read = readRun(stateDir, id);
    expect(read).toEqual(expect.arrayContaining(events.toSpliced(at, 1)));
    expect([...new RunList(stateDir).all()].length).toBeGreaterThanOrEqual(at === 0 ? 0 : 1);
    expect(recordedCalls(read).length).toBeLessThanOrEqual(1);
    expect(read.map(transcriber(false)).join("")).not.toContain("\x1b");
  });
  fc.assert(property, { seed: 11, numRuns: 1000 });
});

test("large values go to blobs, once each, and a damaged one is an error and not a wrong value", async () => {
  const { stateDir, run, call, recorded } = dispatching([spy("pay", GATED)], { approve: () => true });
  const args = { text: "ü".repeat(100_000) };
  const cell = { ...CELL, displays: [{ mimeType: "image/png", data: "A".repeat(50_000) }] };
  await call("pay", args);
  run.append({ type: "cell.finished", cellId: 1, cell });
  expect(statSync(recordPath(stateDir, run.id)).size).toBeLessThan(5000);
  expect(recorded()).toMatchObject([{}, { args }, { gate: { args } }, {}, {}, { outcome: { value: args } }, { cell }]);

  const folder = blobFolder(stateDir, run.id);
  expect(readdirSync(folder)).toHaveLength(2);
  for (const name of readdirSync(folder)) appendFileSync(join(folder, name), " ");
  expect(recorded).toThrow("missing or damaged");
  expect([...readRecord(stateDir, run.id)]).toHaveLength(7);
});

test("every state file is private to the user", async () => {
  const { stateDir, call, gates } = dispatching([spy("pay", GATED)], { approve: "wait" });
  void call("pay", { text: "x".repeat(100_000) });
  await vi.waitFor(() => expect(gates.list()).toHaveLength(1));
  const paths = ["", ...readdirSync(stateDir, { recursive: true, encoding: "utf8" })];
  expect(paths).toHaveLength(8);
  expect(paths.filter((path) => statSync(join(stateDir, path)).mode & 0o077)).toEqual([]);
});

test("a flood of output is bounded in the record, for each cell", () => {
  const { run, recorded } = dispatching([]);
  for (const cellId of [1, 2]) {
    run.append({ type: "cell.started", cellId, code: "" });
    for (let n = 0; n < 1000; n++)
      run.append({ type: "cell.output", cellId, stream: "stdout", text: "x".repeat(1024) });
  }
  run.flush();
  const text = recorded().flatMap((event) => (event.type === "cell.output" ? event.text : []));
  expect(text.join("")).toBe(`${"x".repeat(65_536)}\n[Further output is not streamed to the record.]\n`.repeat(2));
});

test.runIf(process.platform === "linux")("an idle run holds no descriptor, and carries on later", async () => {
  const { stateDir, run, recorded } = dispatching([]);
  const held = () => readdirSync("/proc/self/fd", { withFileTypes: true }).filter(({ name }) => isIn(stateDir, name));
  expect(held()).toHaveLength(1);
  await vi.waitFor(() => expect(held()).toEqual([]), 30_000);
  run.append({ type: "session.reset" });
  expect(recorded()).toHaveLength(2);
});

function isIn(folder: string, fd: string) {
  const link = `/proc/self/fd/${fd}`;
  return statSync(link, { throwIfNoEntry: false }) && readlinkSync(link).startsWith(folder);
}

test("following gives events as they are written, and ends with the run or its process", async () => {
  const { stateDir, run } = dispatching([]);
  const seen: string[] = [];
  for await (const { events } of followRun(stateDir, run.id)) {
    if (seen.push(...events.map(({ type }) => type)) === 1) run.append({ type: "session.reset" });
    else run.finish();
  }
  expect(seen).toEqual(["run.started", "session.reset", "run.finished"]);

  const dead = openRuns(stateDir).start(SESSION);
  orphan(stateDir, dead.id);
  const pages = followRun(stateDir, dead.id);
  expect([(await pages.next()).done, (await pages.next()).done]).toEqual([false, true]);
});

test("a slow reader of the stream loses the excess and is told how much", async () => {
  const { runs, run } = dispatching([]);
  const closing = new AbortController();
  const stream = streamEvents(runs.subscribe, closing.signal);
  const first = stream.next();
  for (let n = 0; n < 10_006; n++) run.append({ type: "call.started", callId: `${n}`, tool: "t", args: {} });
  closing.abort();
  let count = 0;
  for await (const _ of stream) count++;
  expect([(await first).value, count, stream.dropped]).toMatchObject([{ callId: "0", runId: run.id }, 10_000, 5]);
});

test("pruning spares live, unfinished and recent runs, and a child goes with its parent", async () => {
  const { stateDir } = scratch();
  const runs = openRuns(stateDir);
  const start = async (parent?: string) => {
    await new Promise((resolve) => setTimeout(resolve, 2));
    return runs.start({ ...SESSION, parent });
  };
  const [live, dead, old] = [await start(), await start(), await start()];
  const [child, childOfLive] = [await start(old.id), await start(live.id)];
  const secondAttempt = runs.start({ ...SESSION, work: dead.id });
  const recent = await start();
  old.append({ type: "variable.set", name: "big", value: "x".repeat(100_000) });
  for (const run of [child, old, childOfLive, secondAttempt, recent]) run.finish();
  orphan(stateDir, dead.id);

  const ids = (options: object) =>
    prunable(stateDir, { before: Infinity, keep: 1, unfinished: false, ...options }).map(({ id }) => id);
  expect(ids({})).toEqual([child.id, old.id]);
  expect(ids({ keep: 0, unfinished: true })).toEqual([recent.id, secondAttempt.id, child.id, old.id, dead.id]);
  expect(ids({ before: Date.now() - 3_600_000 })).toEqual([]);
  removeRun(stateDir, old.id);
  expect(readdirSync(join(stateDir, "runs")).join()).not.toContain(old.id);
  expect([findRun(stateDir, "last"), findRun(stateDir, live.id.slice(0, 12))]).toEqual([recent.id, live.id]);
  expect(() => findRun(stateDir, "0")).toThrow("Give more of the id");
  expect(() => readRun(stateDir, "../../etc/passwd")).toThrow("There is no run");
});

test("a record of format 1 opens, and a newer format is refused by name", () => {
  const { stateDir } = scratch();
  const id = "0mfixture0000001";
  mkdirSync(join(stateDir, "runs"), { recursive: true });
  const path = recordPath(stateDir, id);
  cpSync(join(import.meta.dirname, "../fixtures/formats/record-1.jsonl"), path);
  expect(new RunList(stateDir).get(id)).toMatchObject({ state: "finished", cells: 1, calls: 1 });
  expect(recordedCalls(readRun(stateDir, id))).toMatchObject([{ invoked: true, outcome: { value: { amount: 5 } } }]);
  writeFileSync(path, readFileSync(path, "utf8").replace('"version":1', '"version":2'));
  expect(() => readRun(stateDir, id)).toThrow(expect.objectContaining({ code: "unsupported_format" }));
});

test("a run's progress of format 1 is read", () => {
  const { stateDir } = scratch();
  const id = "0mfixture0000001";
  cpSync(join(import.meta.dirname, "../fixtures/formats/progress-1.json"), progressPath(stateDir, id));
  expect(readProgress(stateDir, id)).toEqual({
    output: { cellId: 3, text: "epoch 9\n" },
    retries: { c1: "The provider answered 429." },
  });
});
