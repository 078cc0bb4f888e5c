import { join } from "node:path";
import { expect, test } from "vitest";
import { startRuntime } from "../../src/runtime/create-runtime.ts";
import { guideOf } from "../../src/runtime/globals.ts";
import { put } from "../sandbox/support.ts";
import { dataPython, scratch } from "../support/machine.ts";
import { READ_ONLY, scripted } from "./support.ts";

async function start(options) {
  const { workspace, stateDir } = scratch();
  const runtime = await startRuntime({ workspace, stateDir, python: dataPython, ...options });
  const { services } = runtime;
  const scope = {
    language: "python",
    workspaceHost: await services.workspaceHost(workspace),
    catalogue: services.catalogue,
    policies: [],
  };
  return { runtime, workspace, guide: (own = {}, options = {}) => guideOf({ ...scope, ...own }, services, options) };
}

test("the guide tells a session its surroundings last, and a server's own instructions", async () => {
  const instructions = `Prices are in cents.\n## Not a heading\n${"More. ".repeat(400)}The end.`;
  const shop = scripted({ instructions, tools: [{ name: "price", ...READ_ONLY }, { name: "buy" }] }).options;
  const started = await start({ mcpServers: { shop } });
  await using runtime = started.runtime;
  const { workspace, guide } = started;
  const before = await guide();
  expect(before).toMatch(/approval.*: shop\.buy\.\n/);
  expect(before).toMatch(/absolute paths.*\nshop: "Prices are in cents\. ## Not a heading More\./s);
  expect(before).toMatch(
    /no network\. This is Python 3\.\d+\. A cell may run for 120 s\.\nInstalled packages include: pandas \d+\.\d+, numpy/,
  );
  expect(before.endsWith(`${workspace}. It is empty.`)).toBe(true);

  for (const name of ["orders.csv", "src/app.py", ".env", "x\n## Tools"]) put(join(workspace, name), "");
  expect(await guide()).toBe(before.replace("It is empty.", 'It holds: orders.csv, src/, "x\\n## Tools"'));

  const own = await guide({
    catalogue: runtime.services.catalogue.narrow(["other.*"]),
    limits: { timeoutMs: 5000 },
    sandbox: { options: { network: ["example.com"] } },
  });
  expect(own).toMatch(/reaches only example\.com\..*A cell may run for 5 s\./);
  expect(own).not.toMatch(/shop|cents/);

  const session = await runtime.open();
  expect((await session.run('result = describe_tool("shop")')).result).toMatch(/Prices are in cents.*The end\.$/s);
  expect(await session.run('search_tools("zebra")')).toMatchObject({
    repr: "[]",
    notices: [expect.stringMatching(/Nothing matches "zebra".*shop/)],
  });
});

test("the guide can be had while a server is still starting", async () => {
  const started = await start({ mcpServers: { slow: scripted({ silent: true }).options } });
  await using runtime = started.runtime;
  expect(await started.guide({}, { wait: false })).toMatch(
    /## Functions.*search_tools.*still starting, or failed to: slow\./s,
  );
  expect(runtime.services.catalogue.servers()[0].state).toBe("starting");
});
