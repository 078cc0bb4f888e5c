// Feeds damaged inputs to the parsers that we wrote. CELLHOST_TEST_FUZZ_SECONDS makes each target run for that long.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseReply } from "../../src/agent/reply.ts";
import { transcriber } from "../../src/cli/run-text.ts";
import { CellhostError } from "../../src/core/errors.ts";
import { formatCell } from "../../src/core/format.ts";
import { DEFAULT_LIMITS } from "../../src/core/options.ts";
import { frameReader, replyOf } from "../../src/guest/channel.ts";
import { Timeline } from "../../src/history/timeline.ts";
import { SessionOutput } from "../../src/kernel/output/session-output.ts";
import { takeReport } from "../../src/kernel/report.ts";
import { recordPath } from "../../src/runs/layout.ts";
import { RunList } from "../../src/runs/list.ts";
import { toNotebook } from "../../src/runs/notebook.ts";
import { readRecords, readRun } from "../../src/runs/read.ts";
import { ifUnfinished } from "../../src/session/unfinished.ts";
import { Journal } from "../../src/states/journal.ts";
import { CheckpointStore } from "../../src/states/store.ts";
import { root, scratch } from "../support/machine.ts";

const SECONDS = Number(process.env.CELLHOST_TEST_FUZZ_SECONDS ?? 0);
const seed = Number(process.env.CELLHOST_TEST_SEED ?? 1);
const timeout = (SECONDS + 60) * 1000;
const fixture = (name: string) => readFileSync(join(root, "test/fixtures/formats", name), "utf8");

function fuzz<T>(inputs: fc.Arbitrary<T>, check: (input: T) => void): void {
  const limits = SECONDS ? { numRuns: 2 ** 30, interruptAfterTimeLimit: SECONDS * 1000 } : { numRuns: 300 };
  let count = 0;
  fc.assert(
    fc.property(inputs, (input) => {
      count++;
      check(input);
    }),
    { seed, ...limits },
  );
  if (SECONDS) console.log(`${expect.getState().currentTestName}: ${count} inputs`);
}

/** The text with some stretches replaced, and some of its JSON values swapped for others. */
function damaged(text: string): fc.Arbitrary<string> {
  const values = [...text.matchAll(/(?<=": ?)(?:"(?:\\.|[^"\\])*"|[\w.-]+|\[[^[\]{}]*\]|\{[^[\]{}]*\})/g)];
  const swap = fc
    .tuple(fc.constantFrom(...(values.length > 0 ? values : text.matchAll(/\d+/g))), fc.json({ maxDepth: 2 }))
    .map(([old, json]) => [old.index, old[0].length, json] as const);
  const scratchOut = fc.tuple(fc.nat(text.length), fc.nat(40), fc.string({ unit: "binary", maxLength: 4 }));
  return fc
    .array(fc.oneof(swap, swap, scratchOut), { minLength: 1, maxLength: 4 })
    .map((edits) =>
      edits
        .toSorted(([a], [b]) => b - a)
        .reduce((all, [at, length, put]) => all.slice(0, at) + put + all.slice(at + length), text),
    );
}

/** Damage may be refused, but only with an error of ours. */
function orRefused(work: () => void): void {
  try {
    work();
  } catch (error) {
    if (!(error instanceof CellhostError)) throw error;
  }
}

test("frames", { timeout }, () => {
  const value = {
    repr: "1",
    result: [1],
    final: 2,
    displays: [{ mimeType: "text/html", data: "<b>", text: "b", at: 1 }],
    error: { name: "E", message: "m", traceback: "t" },
    notices: ["n"],
    variables: [{ name: "x", type: "int" }],
    moreVariables: 1,
  };
  const output = new SessionOutput(100, scratch().folder);
  fuzz(damaged(JSON.stringify({ t: "done", id: 1, value })), (line) => {
    const read = frameReader("NONCE", (frame) => {
      const report = takeReport({ reply: replyOf(frame), started: true }, { timeoutMs: 0 }, DEFAULT_LIMITS, output);
      expect(report.notices.every((notice) => typeof notice === "string")).toBe(true);
      expect(formatCell({ ...report, calls: [], files: [] })).toBeTypeOf("string");
    });
    read(Buffer.from(`\nNONCE${line}\n`));
  });
});

test("records", { timeout }, () => {
  const { stateDir } = scratch();
  const id = "0".repeat(16);
  mkdirSync(join(stateDir, "runs"), { recursive: true });
  fuzz(fc.oneof(damaged(fixture("record-1.jsonl")), damaged(fixture("agent-run-v1.jsonl"))), (text) => {
    writeFileSync(recordPath(stateDir, id), text);
    orRefused(() => new RunList(stateDir).get(id));
    orRefused(() => ifUnfinished(stateDir, readRecords(stateDir, [id], "all").last, 0));
    orRefused(() => {
      const events = readRun(stateDir, id);
      expect(events.map(transcriber(false)).every((line) => typeof line === "string")).toBe(true);
      expect(toNotebook(events).cells).toBeInstanceOf(Array);
    });
  });
});

test("checkpoints", { timeout }, () => {
  const { folder } = scratch();
  const manifest = fixture("session-v1/checkpoints/1.json");
  mkdirSync(join(folder, "checkpoints"));
  fuzz(
    fc.tuple(damaged(manifest), fc.oneof(...[1, 2].map((n) => damaged(fixture(`history-${n}.jsonl`))))),
    ([text, history]) => {
      writeFileSync(join(folder, "checkpoints/1.json"), text);
      writeFileSync(join(folder, "history.jsonl"), history);
      orRefused(() =>
        expect([undefined, JSON.parse(manifest).checkpoint]).toContainEqual(
          new CheckpointStore(folder).list()[0].checkpoint,
        ),
      );
      orRefused(() => expect(new Timeline(20, folder).notices.every((it) => typeof it === "string")).toBe(true));
    },
  );
});

test("a damaged list of steps still takes a step, whose number is then not given again", { timeout }, () => {
  const path = join(scratch().folder, "steps");
  fuzz(damaged(`${fixture("session-v1/steps")}\n#2\n2 x = 1\n#3`), (text) => {
    writeFileSync(path, text);
    orRefused(() => {
      const journal = new Journal(path);
      const step = journal.begin();
      journal.finish(step, "y = 2");
      journal.close();
      const reopened = new Journal(path);
      expect([reopened.step, reopened.rewind(step - 1).join()]).toEqual([step, expect.stringContaining("y = 2")]);
    });
  });
});

test("model replies", { timeout }, () => {
  const pieces = [
    "```",
    "```python\n",
    "```repl ",
    "```js\n",
    "~~~",
    "````",
    "\n",
    "\r\n",
    '"""',
    "'''",
    '"',
    "`",
    "${",
    "}",
    "#",
    "//",
    "/*",
    "\\",
    " ",
    "x = 1",
    "<think>",
    "</think>",
    "<thinking>",
    "FINAL(1)",
  ];
  const replies = fc.array(fc.constantFrom(...pieces), { maxLength: 60, size: "max" }).map((all) => all.join(""));
  fuzz(fc.tuple(replies, fc.constantFrom("python", "javascript")), ([reply, language]) => {
    const { cells, afterProse } = parseReply(reply, language);
    expect(afterProse).toHaveLength(cells.length);
    for (const line of cells.flatMap((cell) => cell.split("\n"))) expect(reply).toContain(line.trim());
  });
});

test("magics", { timeout }, () => {
  const args = [
    "-B",
    join(import.meta.dirname, "magics.py"),
    join(root, "guests/python"),
    String(seed),
    String(SECONDS),
  ];
  const count = Number(execFileSync("python3", args, { encoding: "utf8" }));
  expect(count).toBeGreaterThanOrEqual(2000);
  if (SECONDS) console.log(`magics: ${count} inputs`);
});
