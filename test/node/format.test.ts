import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { root, scratch } from "../support/machine.ts";
import { writeFiles } from "./support.ts";

const saved = JSON.parse(readFileSync(join(root, "test/fixtures/formats/node-checkpoint-v1.json"), "utf8"));

/** Speaks to a guest directly, since only the guest reads this format. */
function startGuest(files: Record<string, string> = {}) {
  const { workspace } = scratch();
  writeFiles(workspace, files);
  const guest = spawn(process.execPath, [join(root, "dist/guest/main.js")], {
    cwd: workspace,
    stdio: ["ignore", "inherit", "inherit", "pipe", "pipe"],
  });
  onTestFinished(() => void guest.kill("SIGKILL"));
  const channel = guest.stdio[3] as Duplex;
  const lines = createInterface(channel)[Symbol.asyncIterator]();
  return async (frame: object) => {
    channel.write(`${JSON.stringify({ id: 1, step: 1, ...frame })}\n`);
    for (;;) {
      const answer = JSON.parse((await lines.next()).value || "{}");
      if (answer.t === "ready" || answer.t === "done") return answer;
    }
  };
}

test("a version 1 checkpoint of a Node session opens, and a newer one is refused", async () => {
  const ask = startGuest();
  await ask({ t: "hello", nonce: "", seed: 1, maxReprBytes: 999, functions: {}, preload: [], toolbox: [] });
  expect((await ask({ t: "restore", root: { ...saved, version: 4 } })).refused).toMatch(/format 4.*Upgrade/);
  expect((await ask({ t: "restore", root: saved })).value).toEqual({ lost: [], notices: [] });
  const code =
    "result = [basename('x/y'), byName.get('list') === list, typeof list[2], bytes, +when, next(), b.label()]";
  expect((await ask({ t: "run", code })).value.result).toEqual(["y", true, "bigint", [7], 0, 42, "ab"]);
});

test("a version 2 checkpoint opens, with a library's instance and setting", async () => {
  const { root: stored, files } = JSON.parse(
    readFileSync(join(root, "test/fixtures/formats/node-checkpoint-v2.json"), "utf8"),
  );
  const ask = startGuest(files);
  await ask({ t: "hello", nonce: "", seed: 1, maxReprBytes: 999, functions: {}, preload: [], toolbox: [] });
  expect((await ask({ t: "restore", root: stored })).value).toEqual({ lost: [], notices: [] });
  expect((await ask({ t: "run", code: "result = price.text()" })).value.result).toBe("1.500");
});

test("a version 3 checkpoint opens, with a module's state and a descriptor that must fail", async () => {
  const { root: stored, files } = JSON.parse(
    readFileSync(join(root, "test/fixtures/formats/node-checkpoint-v3.json"), "utf8"),
  );
  const ask = startGuest(files);
  await ask({ t: "hello", nonce: "", seed: 1, maxReprBytes: 999, functions: {}, preload: [], toolbox: [] });
  const notices = [expect.stringContaining("shop.cjs (`fd`)")];
  expect((await ask({ t: "restore", root: stored })).value).toEqual({ lost: [], notices });
  const code = "result = [shop.next(), shop.Order.made, prices === shop.prices, prices.get('b')]";
  expect((await ask({ t: "run", code })).value.result).toEqual([2, 5, true, 2]);
  expect((await ask({ t: "run", code: "require('fs').readFileSync(fd)" })).value.error.message).toContain("EBADF");
});
