import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { progressPath } from "../../src/runs/layout.ts";
import { repl, serveModel } from "../support/model.ts";
import { openRuntime } from "../support/session.ts";
import { executablePath, shareBrowser } from "./browser.ts";
import { raises, record } from "./records.ts";
import { until } from "./support.ts";

describe.skipIf(!executablePath)("finding things in a run (needs chromium on PATH)", () => {
  const openPage = shareBrowser();

  test("Go to failure opens the call that ended the cell, and caught calls come last", async () => {
    const { page, go, button, shows, workspace, stateDir } = await openPage();
    const execute = ({ order }) => {
      throw new Error(`order ${order} is declined${", and more".repeat(30)}`);
    };
    const session = await (await openRuntime({ workspace, stateDir, tools: { pay: { execute } } })).open();
    await session.run("try: tools.pay(order=1)\nexcept ToolError: pass");
    await session.run("try: tools.pay(order=2)\nexcept ToolError: tools.pay(order=3)");
    await session.run("try: tools.pay(order=4)\nexcept ToolError: {}['other']");
    await go(`runs/${session.runId}`);

    await button("Go to failure").click();
    await shows(".chosen .values", "order 3 is declined");
    await button("Next failure (1 of 5)").click();
    await shows(".chosen .traceback", "KeyError");
    expect(await page.locator(".values").count()).toBe(0);
    await button("Next failure (2 of 5)").click();
    await shows(".chosen .values", "order 1 is declined");
    expect(await page.locator("[aria-label=Failures] .tag").allTextContents()).toEqual(["caught", "caught", "caught"]);
  });

  test("a search leads to the matching call, and stays through a click on it or on its cell", async () => {
    const studio = await openPage();
    const { page, go, shows } = studio;
    const run = record(studio);
    const calls = Array.from({ length: 200 }, (_, n) => ({ tool: "pay", args: { invoice: `inv-${n}.` } }));
    for (let n = 1; n <= 12; n++) run.cell(`settle(${n})`, {}, n === 7 ? calls : []);
    await go(`runs/${run.finish()}`);
    const search = page.getByLabel("Search this run");

    await search.fill("settle inv-150.");
    await shows(".timeline", "1 of 200 calls");
    await page.getByRole("option").click();
    await shows(".values", "inv-150.");
    await page.getByRole("link", { name: "Cell 7" }).click();
    await page.locator(".values").waitFor({ state: "detached" });
    expect(await search.inputValue()).toBe("settle inv-150.");
    expect(await page.locator(".cell h2").allInnerTexts()).toEqual(["Cell 7"]);
  });

  test("on a phone, Next failure stays in reach and covers no failure", async () => {
    const studio = await openPage();
    const { page, go, button, shows } = studio;
    const run = record(studio);
    for (let n = 1; n <= 40; n++) run.cell(`step(${n})`, n % 10 === 0 ? raises("ValueError", `row ${n}`) : {});
    await page.setViewportSize({ width: 360, height: 640 });
    await go(`runs/${run.finish()}`);
    await button("Go to failure").click();
    await shows(".chosen", "row 10");
    const { x, y, height } = await button("Next failure (1 of 4)").boundingBox();
    expect(await page.evaluate(() => scrollY)).toBeGreaterThan(300);
    expect((await page.locator(".chosen").boundingBox()).y).toBeGreaterThan(y + height);
    await page.mouse.click(x + 10, y + 10);
    await shows(".chosen", "row 20");
  });

  test("live output goes on beyond what the record keeps", async () => {
    const { page, go, shows, workspace, stateDir } = await openPage();
    const answers = [];
    const hold = { readOnly: true, execute: () => new Promise((answer) => answers.push(answer)) };
    const session = await (await openRuntime({ workspace, stateDir, tools: { hold } })).open();
    const running = session.run(`for n in range(20_000): print("row", n, flush=n == 19_999)
tools.hold(); print("and", "later", flush=True); tools.hold()`);
    await go(`runs/${session.runId}`);
    await shows(".output", "row 19999");
    await until(() => answers[0](null));
    await shows(".output", "and later");
    await until(() => answers[1](null));
    await running;
    await shows(".heading", "Idle");
    expect(await page.locator(".output").innerText()).not.toContain("The latest");
    expect(existsSync(progressPath(stateDir, session.runId))).toBe(false);
  });

  test("a child agent's call and its run link to each other", async () => {
    const model = await serveModel(() =>
      repl(model.requests.length === 1 ? 'FINAL(rlm_query("Count the words", "a b"))' : "FINAL(2)"),
    );
    const config = { baseUrl: model.baseUrl, model: "openai-compatible/scripted", agents: { deep: { maxDepth: 2 } } };
    const { page, go, shows, launch } = await openPage(config);
    const launched = await launch({ kind: "question", question: "Well?", agent: "deep" });
    const { runId } = await launched({ state: "succeeded" });
    await go(`runs/${runId}`);
    await page.getByRole("option").click();
    await page.getByRole("link", { name: "Open the child's run" }).click();
    await shows("h1", "Count the words");
    await page.locator(".heading").getByRole("link", { name: runId }).click();
    await shows("[aria-selected=true]", "rlm_query");
  });

  test("a command shows its words, output, exit and files, and a chmod is called one", async () => {
    const { page, go, button, shows, workspace, stateDir } = await openPage();
    const session = await (await openRuntime({ workspace, stateDir })).open({ name: "work" });
    await session.exec(["sh", "-c", "echo '<b>made</b>' | tee run.sh; printf '\\0' > data; echo broken >&2; exit 3"]);
    await session.run('import os\nfor name in "run.sh", "data": os.chmod(name, 0o700)');
    // The same contents written again are no change, so they cannot be taken for a chmod.
    expect((await session.run('open("run.sh", "w").write("<b>made</b>\\n")')).files).toEqual([]);
    await go(`runs/${session.runId}`);
    await button("Go to failure").click();
    await shows(".command.chosen", /^Command 1Exit 3.*sh -c 'echo /);
    await shows(".command .stdout", "<b>made</b>");
    await shows(".command .stderr", "broken");
    await shows(".command .files", "created run.sh");
    for (const name of ["run.sh", "data"]) {
      await page.locator(".file summary", { hasText: name }).click();
      await shows(".file", new RegExp(`${name}Its permissions changed`));
    }

    const stop = new AbortController();
    const sleeping = session.exec(["sleep", "60"], { signal: stop.signal });
    await shows(".command", /Running.*sleep 60/);
    await shows(".heading", "Working");
    stop.abort();
    await sleeping;
    await shows(".command", /Stopped.*sleep 60/);
  });
});
