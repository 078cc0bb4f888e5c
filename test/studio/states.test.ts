import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { openCluster } from "../cluster/support.ts";
import { scratch } from "../support/machine.ts";
import { repl, serveModel } from "../support/model.ts";
import { needsNats } from "../support/nats.ts";
import { executablePath, shareBrowser } from "./browser.ts";
import { record } from "./records.ts";

const configOf = ({ baseUrl }) => ({ baseUrl, model: "openai-compatible/scripted" });

describe.skipIf(!executablePath)("the page says how things stand (needs chromium on PATH)", () => {
  const openPage = shareBrowser();

  test("files that a question skipped stand beside its answer, and in the list", async () => {
    const model = await serveModel(() => repl('FINAL("There are 0 errors")'));
    const { go, shows, launch, workspace } = await openPage(configOf(model));
    mkdirSync(join(workspace, "logs"));
    writeFileSync(join(workspace, "logs/a.log"), "fine");
    writeFileSync(join(workspace, "logs/b.bin"), Buffer.alloc(64));
    await (await launch({ kind: "question", question: "Errors?", context: ["logs"] }))({ state: "succeeded" });
    await shows(".runs tr", /Answered with warnings.*Skipped.*b\.bin/);
    await go("runs/last");
    await shows(".heading", "Answered with warnings");
    await shows("[aria-label=Answer] .notice", "Skipped (binary): logs/b.bin");
  });

  test("a model's refusal shows while an agent's turn or a cell's call waits to try again", async () => {
    const model = await serveModel(() => ({
      status: 429,
      message: "Slow <b>down</b>",
      headers: { "retry-after": "50" },
    }));
    const { page, go, button, shows, launch, launchCode } = await openPage(configOf(model));
    const { runId } = await (await launch({ kind: "question", question: "Well?" }))({ runId: expect.any(String) });
    await go(`runs/${runId}`);
    await shows(".turn", /Retrying.*Slow <b>down<\/b>.*Attempt 2 of 5/s);
    await button("Stop").click();
    await shows(".heading", "Stopped");
    expect(await page.locator(".turn .notice").count()).toBe(0);

    await launchCode('llm_query("Well?")');
    await shows("[role=option]", "retrying");
    await shows(".cell .notice", "Slow <b>down</b>");
  });

  test("a replay whose output changed is no plain match", async () => {
    const studio = await openPage();
    const { go, button, shows } = studio;
    await go(`runs/${record(studio).cell("print(6 * 7)", { stdout: "41\n" }).finish()}`);
    await button("Replay").click();
    await shows(".heading", "Matched with warnings");
    await shows("[aria-label=Warnings]", /stdout differs.*42.*41/);
    await go("runs");
    await shows(".runs tr", /Matched with warnings.*stdout differs/);
  });

  test("an allowed call of a suspended cell is listed until the session is resumed", async () => {
    const { page, go, button, shows, refunds, cellhost } = await openPage({ approve: "suspend" });
    expect((await cellhost("exec", "-c", "tools.refund(order=1)", "--session=job")).code).toBe(75);
    await go("gates");
    await button("Allow").click();
    await shows(".held", "refund is allowed, but the call is not made until job is resumed.");
    await page.reload();
    await shows("nav", "Gates1");
    expect(await page.locator(".empty").count()).toBe(0);
    expect(refunds()).toEqual([]);

    await button("Resume").click();
    await shows(".heading", "Finished");
    expect(refunds()).toEqual([{ order: 1 }]);
    await go("gates");
    await shows(".empty", "Nothing is waiting");
  });

  test("after a lost reply the page claims no scope that was not granted", async () => {
    const { page, go, button, shows, launch, gates, api } = await openPage();
    await launch({ kind: "code", code: "tools.refund(order=1)" });
    const [{ id }] = await gates(1);
    await go("gates");
    await page.route(`**/api/gates/${id}`, async (route) => {
      if (route.request().method() !== "POST") return route.fallback();
      await api(`/gates/${id}`, { allowed: true });
      await route.abort();
    });
    await button("for this session").click();
    await shows("[role=status]", /not taken.*allowed for that one call/);
  });

  test("a launch says that it waits, names its session, and is resumed by that name", async () => {
    const first = await openPage();
    await first.launch({ kind: "code", session: "payroll", code: "tools.refund(order=1)" });
    await first.go("launches");
    await first.shows(".launch", /Waiting for you.*payroll/);
    expect(await first.button("Stop").isEnabled()).toBe(true);
    first.child.kill();
    await first.exited;

    const { page, go, button, shows } = await openPage(undefined, first);
    await go("launches");
    await page.getByRole("radio", { name: "Resume" }).check();
    await page.getByLabel("Run or session").fill("payrol");
    await button("Start").click();
    await shows(".problem", "no session of that name");
    await page.getByLabel("Run or session").fill("payroll");
    await button("Start").click();
    await shows(".cell header", "resumed");
  });

  test("a question may start with a dash, and an input may not hide the tools", async () => {
    const model = await serveModel(() => repl("FINAL(unit)"));
    const { page, go, button, shows, cellhost } = await openPage(configOf(model));
    await go("launches");
    await page.getByRole("radio", { name: "Question" }).check();
    await page.getByLabel("Your question").fill("--help");
    await page.getByLabel("Inputs").fill("tools=hammer");
    await button("Start").click();
    await shows(".problem", 'An input cannot be called "tools"');
    expect((await cellhost("ask", "Why?", "--input=FINAL=x")).stderr).toContain('cannot be called "FINAL"');
    await page.getByLabel("Inputs").fill("unit=-5");
    await button("Start").click();
    await shows(".prose", /^Question--help$/);
    await shows(".prose", /^Answer-5$/);
  });

  describe("with a cluster", () => {
    needsNats();

    test("only a member that a launch could use is Ready", async () => {
      const { cluster, host, worker, caller, noting, folder, workspace } = await openCluster();
      const commands = { weigh: noting() };
      await Promise.all([
        host("lab", { commands, mcpServers: { crm: { command: "/bin/false" } } }),
        host("spare", { commands }),
        worker({}, { capacity: 1 }),
        worker({ workspace: scratch().workspace }),
      ]);
      await (await (await caller()).open()).run("1");
      const config = { cluster: { ...cluster, toolHosts: ["lab", "gone"] } };
      const { page, go, shows } = await openPage(config, { folder, workspace, stateDir: scratch().stateDir });
      await go("tools");
      for (const text of [
        /lab.*Server failed.*crm/,
        /spare.*Not used/,
        /gone.*No answer/,
        /1 of 1 session.*Full/,
        /Other workspace/,
      ]) {
        await shows(".servers li", text);
      }
      expect(await page.locator(".servers .good").count()).toBe(0);
    });

    test("this machine's tools are listed while NATS is down, and a host's join them when it is back", async () => {
      const { cluster, nats, host, noting } = await openCluster();
      await nats.stop();
      const { go, shows } = await openPage({ cluster });
      await go("tools");
      await shows(".problem", "Cannot connect to NATS");
      await shows(".tool", "refund");
      await nats.start();
      await host("lab", { commands: { weigh: noting() } });
      await shows(".tool", "lab.weigh");
    });
  });
});
