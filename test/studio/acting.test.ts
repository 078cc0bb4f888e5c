import { readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { describe, expect, onTestFinished, test } from "vitest";
import { cli } from "../support/machine.ts";
import { repl, serveModel } from "../support/model.ts";
import { openRuntime } from "../support/session.ts";
import { executablePath, shareBrowser } from "./browser.ts";
import { record } from "./records.ts";
import { until } from "./support.ts";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/** Lets requests reach the studio, and loses their replies. */
const loseReplies = (page, path) =>
  page.route(path, async (route) => {
    if (route.request().method() !== "POST") return route.fallback();
    await route.fetch();
    await route.abort();
  });

describe.skipIf(!executablePath)("acting in a browser (needs chromium on PATH)", () => {
  const openPage = shareBrowser();

  test("a draft outlasts a reload, refusals are in plain words, and neither a second click nor a lost reply launches twice", async () => {
    const { page, go, button, shows, status } = await openPage();
    await go("launches");
    await page.getByRole("radio", { name: "Question" }).check();
    await page.getByLabel("Your question").fill("Why?");
    await page.getByLabel("Inputs").fill("due date = today");
    await button("Start").click();
    await shows(".problem", 'inputs: "due date" cannot name a variable.');
    await page.getByLabel("Your question").fill("?".repeat(30_001));
    await button("Start").click();
    await shows(".problem", "question: may have 30,000 characters at most.");

    await page.getByRole("radio", { name: "Code" }).check();
    await page.getByLabel("Cells").fill("tools.refund(order=1)");
    await page.reload();
    expect(await page.getByLabel("Cells").inputValue()).toBe("tools.refund(order=1)");
    await page.clock.setFixedTime(Date.now());
    // Until the page hears of the run, the button is still under the pointer.
    await page.route("**/api/status", () => {});
    for (let click = 0; click < 2; click++) {
      await Promise.all([page.waitForResponse("**/api/launches"), button("Start").click()]);
    }
    expect((await status()).launches).toHaveLength(1);

    await page.unrouteAll();
    await page.goto("about:blank");
    await go("launches");
    await loseReplies(page, "**/api/launches");
    await page.getByLabel("Cells").fill('print(6 * 7, file=open("answer.txt", "w"), flush=True)');
    await button("Start").click();
    await page.locator(".file summary").click();
    await shows(".diff", "+42");
    expect((await status()).launches).toHaveLength(2);
  });

  test("a gate names its client, shows a long text in a box, and takes wider answers; a lost reply is not a refusal", async () => {
    const { page, go, button, shows, api, flags, refunds } = await openPage();
    const client = new Client({ name: "desk-agent", version: "1" });
    await client.connect(
      new StdioClientTransport({ command: process.execPath, args: [cli, "mcp", ...flags], stderr: "ignore" }),
    );
    onTestFinished(() => client.close());
    const execute = (code) => client.callTool({ name: "execute", arguments: { code } });
    const idleAfter = (calls) =>
      until(async () => expect((await api("/runs")).body.rows).toMatchObject([{ calls, lastCell: "ok" }]));
    const first = execute(`tools.refund(order=1, to="".join(f"line {n}\\n" for n in range(3000)))
for order in 2, 3: tools.refund(order=order)`);
    await go("gates");
    await shows(".gate .from", "desk-agent");
    await shows(".gate h3", "to 3,000 lines");
    expect(await page.locator(".gate pre").last().textContent()).toMatch(/^line 0\nline 1\n.*line 2999\n$/s);
    expect((await button("Allow").boundingBox()).y).toBeLessThan(700);

    await loseReplies(page, "**/api/gates/*");
    await button("Allow").click({ trial: true });
    await button("Allow").press("Enter");
    await shows(".gate", '"order": 2');
    await until(async () => expect(await page.evaluate(() => document.activeElement.matches(".gate"))).toBe(true));
    expect(await page.getByRole("status").textContent()).toBe("");
    await button("for this cell").click();
    await shows("[role=status]", /^Allowed refund for this cell\.$/);
    await first;
    await idleAfter(3);

    const second = execute("tools.refund(order=4)");
    await shows(".gate", '"order": 4');
    expect(await page.getByRole("status").textContent()).toBe("");
    await button("for this session").click();
    await second;
    await idleAfter(4);
    await execute("tools.refund(order=5)");
    await idleAfter(5);
    expect(refunds().map(({ order }) => order)).toEqual([1, 2, 3, 4, 5]);
  });

  test("a launch that waits when the studio stops is resumed to the end of its file, once, and the attempts are linked", async () => {
    const stopped = await openPage();
    const code = "total = 6\n# %%\ntools.refund(order=1)\n# %%\nprint('third', total * 7)";
    await stopped.launch({ kind: "code", session: "pay", code });
    const [{ runId }] = await stopped.gates(1);
    stopped.child.kill();
    await stopped.exited;

    const { page, go, button, shows, refunds, cellhost } = await openPage(undefined, stopped);
    await go(`runs/${runId}`);
    await button("Resume").click();
    await button("Allow").click();
    await shows(".output", "third 42");
    await shows(".heading", "Finished");
    await page.getByRole("link", { name: runId }).click();
    await shows(".heading", /Resumed.*resumed in/);
    expect(await button("Resume").count()).toBe(0);
    expect(await cellhost("resume", runId)).toMatchObject({ code: 2, stderr: expect.stringContaining("has gone on") });
    expect(refunds()).toEqual([{ order: 1 }]);
  });

  test("a suspended cell's gate is answered once, and Resume then finishes its file", async () => {
    const { go, button, shows, refunds, cellhost, folder } = await openPage({ approve: "suspend" });
    writeFileSync(join(folder, "job.py"), "tools.refund(order=1)\n# %%\nprint('the rest')");
    expect((await cellhost("exec", join(folder, "job.py"), "--session=job")).code).toBe(75);
    await go("runs/last");
    await shows(".heading", "Suspended");
    await shows("[role=option]", /^refund\{"order":1\}at a gate$/);
    await button("Allow").click();
    await shows("[role=status]", "Allowed");
    await button("Resume").click();
    await shows(".output", "the rest");
    expect(refunds()).toEqual([{ order: 1 }]);
  });

  test("an agent that is out of turns goes on under a higher limit", async () => {
    const model = await serveModel(() => repl(model.requests.length < 4 ? "x = 1" : "FINAL('done')"));
    const config = { baseUrl: model.baseUrl, model: "openai-compatible/scripted", agents: { brief: { maxTurns: 1 } } };
    const { page, go, button, shows, launch } = await openPage(config);
    const { runId } = await (await launch({ kind: "question", question: "Well?", agent: "brief" }))({
      state: "failed",
    });
    await go(`runs/${runId}`);
    await shows(".heading", "Out of turns");
    await page.getByLabel("Turns in all").fill("5");
    await button("Resume").click();
    await shows(".prose", /^Answerdone$/);
  });

  test("Tools follows the config as it is edited, broken and mended", async () => {
    const {
      page,
      go,
      button,
      shows,
      api,
      configPath: path,
    } = await openPage({ mcpServers: { crm: { command: "/bin/false" } } });
    const { commands } = JSON.parse(readFileSync(path, "utf8"));
    await go("tools");
    await shows(".servers li", /crm.*Failed/);
    await shows(".tool", /refund.*Asks/);
    writeFileSync(path, "{ commands");
    await button("Check again").click();
    await shows(".problem", "config.json");
    expect(await page.locator(".tool").count()).toBe(0);
    // The cluster's panel asks on its own, and could report the problem while the old tools still show.
    expect(await api("/cluster")).toEqual({ status: 200, body: null });
    writeFileSync(path, JSON.stringify({ commands, policy: { refund: "allow" } }));
    await button("Check again").click();
    await shows(".tool", /refund.*Allowed/);
    expect(await page.locator(".servers li, .problem").count()).toBe(0);
  });

  test("a replay's run says that it diverged, and a run with no cells is not said to match", async () => {
    const studio = await openPage();
    const { page, go, button, shows } = studio;
    record(studio)
      .cell("6 * 7", { repr: "42" }, [{ tool: "lookup" }])
      .finish();
    await go("launches");
    await page.getByRole("radio", { name: "Replay" }).check();
    await page.getByLabel("Run or session").fill("last");
    await button("Start").click();
    await shows(".heading", "Diverged");
    await shows("[aria-label=Divergence]", "lookup");

    await go("launches");
    await page.getByLabel("Run or session").fill(record(studio).finish());
    await button("Start").click();
    await shows(".launch", /Failed.*nothing to replay/s);
  });

  test("a cell's files show as history kept them", async () => {
    const { page, go, shows, folder, workspace, stateDir } = await openPage();
    const session = await (await openRuntime({ workspace, stateDir })).open({ name: "work" });
    const markup =
      "<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'><script>document.title='ran'</script></svg>";
    await session.run('x = 1; open("notes.txt", "w").write("keep\\nold\\n")');
    await session.run(`import base64; x = 2
open("notes.txt", "w").write("keep\\n<b>new</b>\\n")
open("dot é.png", "wb").write(base64.b64decode("${PNG}"))
for name in "page.html", "shape.svg": open(name, "w").write("${markup}")`);
    await session.close();
    writeFileSync(join(folder, "canary"), "canary");
    rmSync(join(workspace, "page.html"));
    symlinkSync(join(folder, "canary"), join(workspace, "page.html"));

    await go(`runs/${session.runId}`);
    const file = (name) => page.locator(".cell").last().locator(".file", { hasText: name });
    for (const name of ["notes.txt", "dot é.png", "page.html", "shape.svg"])
      await file(name).locator("summary").click();
    await shows(".diff", /^@@ -1,2 \+1,2 @@ keep-old\+<b>new<\/b>$/);
    for (const [name, width] of Object.entries({ "dot é.png": 1, "shape.svg": 9 })) {
      await until(async () =>
        expect(
          await file(name)
            .locator("img")
            .evaluate((img) => img.naturalWidth),
        ).toBe(width),
      );
    }
    for (const name of ["page.html", "shape.svg"]) {
      const [download] = await Promise.all([page.waitForEvent("download"), file(name).getByRole("link").click()]);
      expect([download.suggestedFilename(), readFileSync(await download.path(), "utf8")]).toEqual([name, markup]);
      const { headers } = await fetch(download.url());
      expect(headers.get("content-security-policy")).toMatch(/^sandbox; default-src 'none'/);
      expect(headers.get("content-disposition")).toMatch(/^attachment;/);
      expect((await fetch(download.url().replace(/[^/]+\?/, "unsigned?"))).status).toBe(404);
    }
  });
});
