import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { ownerPid } from "../../src/files/owner.ts";
import { readEnds } from "../../src/runs/read.ts";
import { openRuns } from "../../src/runs/runs.ts";
import { openCluster } from "../cluster/support.ts";
import { dataPython, scratch } from "../support/machine.ts";
import { repl, serveModel } from "../support/model.ts";
import { needsNats } from "../support/nats.ts";
import { openRuntime } from "../support/session.ts";
import { READ_ONLY, scripted } from "../tools/support.ts";
import { executablePath, shareBrowser } from "./browser.ts";
import { HOLD_LOCK, isLockHeld, until } from "./support.ts";

describe.skipIf(!executablePath)("in a browser (needs chromium on PATH)", () => {
  const openPage = shareBrowser();

  test("launched code streams, waits at its gates, and only the allowed call runs", async () => {
    const { page, button, shows, launchCode, refunds } = await openPage();
    await shows(".empty", "No runs yet");
    expect(page.url()).not.toContain("token");
    await launchCode(`total = 6 * 7
# %%
print("before", total)
tools.refund(order=1, to="ad\\u200ba\\u202e\\U000e0041")
tools.refund(order=2)`);

    await shows(".output", "before 42");
    await shows(".heading", "Waiting for you");
    await shows(".variables", "total");
    await until(async () => expect(await page.title()).toMatch(/^\(1\) Waiting for you/));
    expect(await page.locator(".gate").innerText()).toMatch(/refund\s+payment/);
    expect(await page.locator(".gate pre").innerText()).toBe('{\n  "order": 1,\n  "to": "adU+200BaU+202EU+E0041"\n}');
    expect(await page.locator(".source .hljs-number").first().innerText()).toBe("6");
    expect(refunds()).toEqual([]);

    await button("Allow").click();
    await shows(".gate", '"order": 2');
    await button("Deny").click();
    await shows(".traceback", "denied");
    await shows(".heading", "Failed");
    expect(refunds()).toEqual([{ order: 1, to: "ad\u200ba\u202e\u{e0041}" }]);
    await until(async () => expect(await page.title()).toBe("Runs · cellhost"));
  });

  test("a stale tab's answer is refused, and decides no other gate", async () => {
    const { page, go, button, shows, launch, gates, cellhost, refunds, status } = await openPage();
    await launch({ kind: "code", code: "try: tools.refund(order=1)\nexcept ToolError: tools.refund(order=2)" });
    const [first] = await gates(1);
    await go("gates");
    await shows(".gate", '"order": 1');
    await page.route("**/api/status", () => {});
    await page.waitForRequest("**/api/status");
    expect((await cellhost("deny", first.id)).code).toBe(0);
    await until(async () => expect((await gates(1))[0].id).not.toBe(first.id));

    await button("Allow").click();
    await shows("[role=status]", "was already denied");
    expect((await status()).gates).toHaveLength(1);
    expect(refunds()).toEqual([]);
  });

  test("a second click does not decide the gate that has moved under the pointer", async () => {
    const { page, go, button, launch, gates, refunds } = await openPage();
    await launch({ kind: "code", code: "tools.refund.map([{'order': 1}, {'order': 2}])" });
    const [first, second] = await gates(2);
    const answered = [];
    page.on("request", (request) => request.method() === "POST" && answered.push(request.url().split("/").at(-1)));
    await page.clock.install();
    await go("gates");
    await button("Allow").nth(1).hover();
    await button("Allow").first().click({ trial: true });
    await page.clock.pauseAt(Date.now() + 60_000);

    await button("Allow").first().dblclick();
    await until(async () => expect(await page.locator(".gate").count()).toBe(1));
    await button("Allow").click({ force: true });
    await page.clock.resume();
    await button("Allow").click({ trial: true });
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });

    await until(() => expect(refunds()).toHaveLength(1));
    expect(await gates(1)).toEqual([second]);
    expect(answered).toEqual([first.id]);
  });

  test("a launch that fails before it has a record shows its exit code and log, until it is cleared", async () => {
    const { button, shows, launchCode, api } = await openPage();
    await launchCode("1", "no/such name");
    await shows(".launch", "exited with code 2");
    await shows(".launch pre", "cannot name a session");
    expect((await api("/runs")).body.total).toBe(0);
    await button("Clear finished").click();
    await shows(".empty", "No launches");
  });

  test("Stop ends the whole process tree", async () => {
    const { go, button, shows, launchCode, workspace } = await openPage();
    await launchCode(HOLD_LOCK);
    await shows(".output", "holding the lock");
    expect(await isLockHeld(workspace)).toBe(true);
    await button("Stop").click();
    await shows(".cell header", "Stopped");
    await go("launches");
    await shows(".launch", "Stopped");
    expect(await isLockHeld(workspace)).toBe(false);
  });

  test("markup from a cell or a tool stays text, and a display can neither run nor fetch", async () => {
    const { page, go, shows, workspace, stateDir } = await openPage();
    let connections = 0;
    const canary = createServer((socket) => {
      connections++;
      socket.destroy();
    });
    await once(canary.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void canary.close());
    const at = `http://127.0.0.1:${canary.address().port}`;
    const markup = `<b id=made>bold</b><script>made.id='ran'</script><img src=${at}/img onerror=made.id='ran'>`;
    const html = `${markup}<style>@import url(${at}/css)</style><meta http-equiv=refresh content='0;${at}/away'>`;
    const runtime = await openRuntime({ workspace, stateDir, tools: { echo: { execute: () => markup } } });
    const session = await runtime.open();
    await session.run(`text = "${markup}"
print(tools.echo())
for kind in ["text/html", "image/svg+xml", "text/markdown"]: display({"mimeType": kind, "data": "${html}"})
raise ValueError(text)`);

    await shows(".runs", "<b id=made>");
    await go(`runs/${session.runId}`);
    await page.getByRole("option").click();
    for (const part of [".source", ".output", ".traceback", ".values"]) await shows(part, markup);
    const frame = (index) => page.frameLocator("iframe").nth(index);
    for (const index of [0, 1]) await frame(index).locator("#made").waitFor();
    expect(await frame(2).locator("pre").innerText()).toBe(html);
    await Promise.all(page.frames().map((each) => each.waitForLoadState()));
    for (const index of [0, 1]) expect(await frame(index).locator("#made").count()).toBe(1);
    expect(await page.locator("#made, main script, main img").count()).toBe(0);
    expect(connections).toBe(0);
  });

  test("another process's run shows its plot, its table and its rollback", async () => {
    const { page, go, shows, workspace, stateDir } = await openPage();
    const session = await (await openRuntime({ workspace, stateDir, python: dataPython })).open();
    await session.run("x = 1");
    await go(`runs/${session.runId}`);
    await session.run("import ctypes; ctypes.string_at(0)");
    await shows(".notice", "Rolled back");
    await session.run('import pandas; frame = pandas.DataFrame({"price": [3, 5]}); frame.plot(); frame');
    await page.frameLocator("iframe").getByRole("columnheader", { name: "price" }).waitFor();
    await until(async () =>
      expect(await page.locator(".display img").evaluate((img) => img.naturalWidth)).toBeGreaterThan(100),
    );
    await shows(".variables", "DataFrame[2x1]");
    await shows(".heading", "Idle");
  });

  test("of 10,000 calls only those in view are drawn, and the keyboard reaches the last", async () => {
    const { page, go, shows, workspace, stateDir } = await openPage();
    const square = { readOnly: true, execute: ({ n }) => ({ square: n * n }) };
    const session = await (await openRuntime({ workspace, stateDir, tools: { square } })).open();
    await session.run("for n in range(10_000): tools.square(n=n)");
    await go(`runs/${session.runId}`);
    await shows(".timeline", "10,000 calls");
    await page.getByRole("listbox").press("End");
    await shows(".values", '"square": 99980001');
    await shows("[aria-selected=true]", '{"n":9999}');
    expect(await page.getByRole("option").count()).toBeLessThanOrEqual(30);
    await page.getByLabel("Filter calls").fill('"n":1234}');
    await shows(".timeline", "1 of 10,000 calls");
    await shows("[role=option]", "1522756");
  });

  test("a reader at the end of a long run stays there, and can ask for earlier cells", async () => {
    const { page, go, button, shows, workspace, stateDir } = await openPage();
    const session = await (await openRuntime({ workspace, stateDir })).open();
    const runCells = async (count) => {
      for (let index = 0; index < count; index++) await session.run("print('line')");
    };
    const fromEnd = () => page.evaluate(() => document.documentElement.scrollHeight - scrollY - innerHeight);
    await runCells(55);
    await go(`runs/${session.runId}`);
    await shows(".cell h2", "Cell 55");
    // The key's scroll aims at the end as it then is, and the page may still be growing.
    await until(async () => {
      if ((await fromEnd()) >= 2) await page.keyboard.press("End");
      expect(await fromEnd()).toBeLessThan(2);
    });
    await runCells(10);
    await shows(".cell h2", "Cell 65");
    await until(async () => expect(await fromEnd()).toBeLessThan(2));
    await button("Show earlier (15)").click();
    await shows(".cell h2", /^Cell 1$/);
  });

  test("the list pages, searches code, and opens a run from the keyboard in a narrow window", async () => {
    const { page, button, shows, workspace, stateDir } = await openPage();
    const runs = openRuns(stateDir);
    for (let index = 0; index < 130; index++) {
      const run = runs.start({ kind: "session", language: "python", workspace });
      run.append({
        type: "cell.started",
        cellId: 1,
        code: `import os\nreport_${index}_done = "${"long ".repeat(60)}"`,
      });
      run.finish();
    }
    await page.setViewportSize({ width: 360, height: 640 });
    const overflow = () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
    await button("Older").click();
    await shows(".pager", "101–130 of 130");
    expect(await overflow()).toBeLessThanOrEqual(0);

    await page.keyboard.press("/");
    await page.keyboard.type("REPORT_17_DONE");
    await until(async () =>
      expect(await page.locator(".runs a").allInnerTexts()).toEqual([expect.stringMatching(/^report_17_/)]),
    );
    for (const key of ["Escape", "j", "Enter"]) await page.keyboard.press(key);
    await shows(".source", "report_17_done");
    expect(await overflow()).toBeLessThanOrEqual(0);
  });

  test("a question runs with its agent, provider, context and inputs, shows its tree, and replays for free", async () => {
    const top = repl('part = rlm_query("Count the words", context)\nFINAL(f"{part} {unit}")');
    const model = await serveModel(({ system }) =>
      system.includes("Be brief.") && model.requests.length === 1
        ? `I will ask.\n${top}`
        : repl("FINAL(len(context.split()))"),
    );
    const config = { baseUrl: model.baseUrl, agents: { reader: { instructions: "Be brief.", maxDepth: 2 } } };
    const { page, go, button, shows, workspace } = await openPage(config);
    writeFileSync(join(workspace, "my notes.txt"), "one two three");
    await go("launches");
    await page.getByRole("radio", { name: "Question" }).check();
    await page.getByLabel("Your question").fill("How long are my notes?");
    await page.getByLabel("Context").fill("my notes.txt\n");
    await page.getByLabel("Inputs").fill("unit = words");
    await page.getByLabel("Agent").selectOption("reader");
    await page.getByLabel("Provider").selectOption("openai-compatible");
    await page.getByLabel("Model").fill("scripted");
    await button("Start").click();

    await shows(".prose", /^Answer3 words$/);
    await shows(".turn", "I will ask.");
    await shows(".family li li", /Count the words.*Answered.*tokens/);
    expect(model.requests.map((request) => request.model)).toEqual(["scripted", "scripted"]);
    await button("Replay").click();
    await shows(".launch", /Done\s*replay/);
    await shows(".heading", "Matched");
    expect(model.requests).toHaveLength(2);
  });

  test("a run whose process died is resumed without repeating its call", async () => {
    const { go, button, shows, api, launch, gates, refunds, stateDir } = await openPage();
    await launch({ kind: "code", session: "pay", code: "tools.refund(order=1)\ntools.refund(order=2)" });
    const [{ id, runId }] = await gates(1);
    await api(`/gates/${id}`, { allowed: true });
    await go(`runs/${runId}`);
    await shows(".gate", '"order": 2');
    process.kill(ownerPid(readEnds(stateDir, runId).first.owner), "SIGKILL");
    await shows(".heading", "Unfinished");

    await button("Resume").click();
    await shows(".cell header", "resumed");
    await button("Allow").click();
    await shows(".heading", "Finished");
    expect(refunds()).toEqual([{ order: 1 }, { order: 2 }]);
  });

  test("Tools shows signatures, policy and each server's health", async () => {
    const { options } = scripted({ tools: [{ name: "find", inputSchema: { type: "object" }, ...READ_ONLY }] });
    const mcpServers = { crm: options, broken: { command: "/bin/sh", args: ["-c", "echo no licence >&2; exit 3"] } };
    const { page, go, shows } = await openPage({ mcpServers, policy: { "crm.*": "deny" } });
    await go("tools");
    await shows(".servers li", /crm.*1 tool.*Ready/);
    await shows(".servers li", /broken.*Failed.*no licence/s);
    await shows(".tool", /crm\.find.*Denied/);
    await page.locator(".tool", { hasText: /refund.*payment.*Asks/ }).click();
    await shows(".tool dd", "tools.refund(order: int = ..., to: str = ...)");
  });

  describe("with a cluster", () => {
    needsNats();

    test("Tools shows its hosts and workers", async () => {
      const { cluster, host, worker, noting, folder, workspace } = await openCluster();
      await Promise.all([host("lab", { commands: { weigh: noting() } }), worker()]);
      const { go, shows } = await openPage({ cluster }, { folder, workspace, stateDir: scratch().stateDir });
      await go("tools");
      await shows("[aria-label='Tool hosts'] li", /lab.*1 tool.*Ready/);
      await shows("[aria-label=Workers] li", /0 of \d+ sessions.*Ready/);
      await shows(".tool", "lab.weigh");
    });
  });

  test("a wrong token, a missing run and a stopped studio each say what to do", async () => {
    const { page, go, shows, origin, url, child } = await openPage();
    await go("runs/0000000000000000");
    await shows(".empty", "There is no run");
    await page.goto(`${origin}/?token=wrong`);
    await shows("[role=alert]", "Open the whole address");
    await page.goto(url);
    await shows(".empty", "No runs yet");
    child.kill();
    await shows("[role=alert]", "not answering");
  });
});
