import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { dataPython, root, scratch } from "../support/machine.ts";
import { repl, serveModel, turns } from "../support/model.ts";
import { needsNats, startNats, startService } from "../support/nats.ts";

const SLOW = { timeout: 240_000 };

async function pytest(file: string, env = {}) {
  const args = ["-m", "pytest", "-q", "-W", "error", `--basetemp=${scratch().workspace}`, join("test/client", file)];
  const options = { cwd: root, env: { PATH: process.env.PATH, HOME: scratch().folder, ...env }, ...SLOW };
  const report = await new Promise((resolve) =>
    execFile(dataPython, args, options, (_, out, err) => resolve(out + err)),
  );
  expect(report).toMatch(/^\d+ passed in /m);
}

test.each(readdirSync(import.meta.dirname).filter((name) => /^test_.*\.py$/.test(name)))("%s", SLOW, (file) =>
  pytest(file),
);

test("with a model", async () => {
  const model = await serveModel(turns([repl("FINAL({'user': tools.who(), 'total': sum(context['my_rows'])})")]));
  await pytest("with_model.py", { MODEL: JSON.stringify(model.choice()) });
});

describe("on a cluster", () => {
  needsNats();
  test("with a worker", async () => {
    const [nats, { workspace }] = [await startNats(), scratch()];
    await startService(["worker", "--nats", nats.url, "--workspace", workspace]);
    await pytest("with_cluster.py", { NATS: nats.url, WORKSPACE: workspace });
  });
});
