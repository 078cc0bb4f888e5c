import { copyFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { recordPath, runsFolder } from "../../src/runs/layout.ts";
import { RunList } from "../../src/runs/list.ts";
import { removeRun } from "../../src/runs/prune.ts";
import { dataPython, root } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { executablePath, shareBrowser } from "./browser.ts";
import { raises, record, rewrite } from "./records.ts";
import { until } from "./support.ts";

const declined = { kind: "failed", code: "failed", message: "card declined" };

describe.skipIf(!executablePath)("reading runs in a browser (needs chromium on PATH)", () => {
  const openPage = shareBrowser();

  test("the one run that failed is found among 300, and the address keeps the search and the page", async () => {
    const studio = await openPage();
    const { page, go, button, shows, stateDir } = studio;
    const bad = record(studio)
      .cell("load()")
      .cell("bill()", raises("KeyError", "'iban'"), [{ tool: "crm.lookup" }]);
    bad.cell("tidy()").finish();
    // As the first release wrote it, on another day.
    const noon = new Date(2024, 2, 9, 12, 34).getTime();
    rewrite(stateDir, bad.id, (text) =>
      text
        .replace(/"at":\d+/g, `"at":${noon}`)
        .replace(/"totals":\{.*?\}/, '"totals":{"cells":3,"calls":1,"lastCell":"ok"}'),
    );
    const good = Array.from({ length: 299 }, (_, index) => record(studio).cell(`job_${index}()`).finish());
    expect(new RunList(stateDir).linker([])(new RunList(stateDir).get(bad.id)).status).toBe("failed");

    const searches = ["error", "keyerror IBAN", "crm.lookup", "Mar 9, 2024", "9 March", "2024-03-09", "saturday 2024"];
    for (const search of searches) {
      const found = page.waitForResponse((response) => new URL(response.url()).searchParams.get("search") === search);
      await page.getByLabel("Search runs").fill(search);
      expect(
        (await (await found).json()).rows.map(({ id }) => id),
        search,
      ).toEqual([bad.id]);
    }
    await shows(".runs tbody", /^Failedload\(\)KeyError: 'iban'.*Mar 9, 2024, 12:34\sPM[^F]*$/);
    await page.getByLabel("Search runs").fill("Mar 19 ".repeat(100));
    await shows(".empty", "No run matches");
    expect(await page.locator(".problem").count()).toBe(0);

    await page.getByLabel("Search runs").fill("load");
    await page.getByLabel("State").selectOption("Failed");
    await page.reload();
    await page.locator(".runs a").click();
    await shows(".heading", "Failed");
    await page.goBack();
    expect(await page.getByLabel("Search runs").inputValue()).toBe("load");
    expect(await page.getByLabel("State").inputValue()).toBe("failed");

    await go("runs?page=2");
    await shows(".pager", "101–200 of 300");
    await button("Older").click();
    await page.reload();
    await shows(".pager", "201–300 of 300");
    for (const id of good.slice(0, 159)) removeRun(stateDir, id);
    await shows(".pager", "101–141 of 141");
  });

  test("in 1,000 cells a jump, a search and a link each lead to the failure, and few displays are loaded", async () => {
    const studio = await openPage();
    const { page, go, button, shows, origin } = studio;
    const long = record(studio, { kind: "agent", question: "Which invoices are late?" });
    const table = { mimeType: "text/html", data: `<table>${"<tr><td>12</td><td>34</td></tr>".repeat(60)}</table>` };
    const calls = Array.from({ length: 40 }, (_, n) => ({
      tool: "pay",
      args: { n },
      ...(n === 30 && { outcome: declined }),
    }));
    for (let n = 1; n <= 1000; n++) {
      if (n === 137) long.cell("\n\n\nfirst = 1\nraise ValueError", raises("ValueError", "no due date"));
      else long.cell(`step(${n})`, { displays: [table] }, n === 600 ? calls : []);
    }
    long.finish({ ending: "final", answer: "None." });
    let frames = 0;
    page.on("request", (request) => request.url().includes("/displays/") && frames++);
    const inView = (selector) =>
      until(async () => {
        const { y } = await page.locator(selector).boundingBox();
        expect(y).toSatisfy((top) => top > 40 && top < 700);
      });

    await go("runs/last");
    await shows(".cell h2", "Cell 1000");
    expect(page.url()).toBe(`${origin}/#/runs/${long.id}`);
    await page.frameLocator("iframe").first().locator("table").waitFor();
    expect(frames).toBeLessThan(15);

    await button("Go to failure").click();
    await inView(".traceback");
    await inView("h1:text('Which invoices are late?')");
    expect(await page.locator(".chosen .source").getAttribute("data-lines")).toBe("4\n5");
    await shows(".prose", "Which invoices are late?");
    await button("Next failure (1 of 2)").click();
    await shows(".values", "card declined");
    await page.reload();
    await inView("[aria-selected=true]");
    await page.getByLabel("Filter calls").fill("DECLINED pay");
    await shows(".timeline", "1 of 40 calls");
    await page.goBack();
    await inView(".traceback");

    await page.getByLabel("Search this run").fill("date due");
    await shows("[role=status]", "1 of 1,001 entries match");
    expect(await page.locator(".cell h2").allInnerTexts()).toEqual(["Cell 137"]);
    await page.getByLabel("Go to cell").fill("420");
    await page.keyboard.press("Enter");
    await inView("[aria-label='Cell 420']");
    await go(`runs/${long.id.slice(0, 12)}?cell=7`);
    await inView("[aria-label='Cell 7']");
  });

  test("the cell being read stays as a live run grows, and a finished child's page follows its tree", async () => {
    const studio = await openPage();
    const { page, go, shows } = studio;
    const top = record(studio, { kind: "agent", question: "Sum it up" });
    for (let n = 0; n < 55; n++) top.cell("step()");
    await go(`runs/${top.id}`);
    const read = page.getByRole("region", { name: "Cell 12", exact: true });
    await read.evaluate((cell) => cell.scrollIntoView());
    const { y } = await read.boundingBox();
    for (let n = 0; n < 60; n++) top.cell("step()");
    await shows(".cell h2", "Cell 115");
    expect((await read.boundingBox()).y).toBeCloseTo(y, 0);

    const spends = (costUsd) => {
      const usage = { calls: 1, inputTokens: 90, outputTokens: 10, cachedInputTokens: 0, costUsd };
      return [{ tool: "llm_query", outcome: { kind: "returned", value: "", usage } }];
    };
    const child = (question, cost) =>
      record(studio, { kind: "agent", question, parent: top.id })
        .cell("ask()", {}, spends(cost))
        .finish({ ending: "final" });
    await go(`runs/${child("First part", 0.25)}`);
    await shows(".family", /Sum it upWorking/);
    child("Second part", 0.5);
    top.cell("ask()", {}, spends(1)).finish({ ending: "aborted" });
    const again = record(studio, { kind: "agent", question: "Sum it up", work: top.id }).cell("ask()", {}, spends(2));
    await shows(
      ".family",
      /Resumed.*\$1\.00First.*\$0\.25Second.*\$0\.50Sum it up.*\$2\.00In all: 400 tokens · \$3\.75$/,
    );
    await go(`runs/${top.id}`);
    await shows(".heading", new RegExp(`\\$1\\.75.*resumed in ${again.id}`));
  });

  test("a damaged line moves nothing to another cell, and the first release's records still show", async () => {
    const studio = await openPage();
    const { page, go, shows, stateDir } = studio;
    const id = record(studio)
      .cell("one()", { repr: "'first'" })
      .cell("two()", { repr: "'second'" }, [{ tool: "lookup" }])
      .cell("three()", { repr: "'third'" })
      .cell("four()", { repr: "'fourth'" })
      .finish();
    rewrite(stateDir, id, (text) => text.replace('"two()"', "two(").replace(`"'third'"`, "third"));
    await go(`runs/${id}`);
    await shows(".notice", "2 of the record's lines could not be read");
    expect(await page.locator(".cell").allTextContents()).toEqual([
      expect.stringMatching(/^Cell 1.*one\(\)'first'$/),
      expect.stringMatching(/^Cell 2.*damaged line.*lookup.*'second'$/),
      expect.stringMatching(/^Cell 3No result on recordthree\(\)$/),
      expect.stringMatching(/^Cell 4.*four\(\)'fourth'$/),
    ]);

    mkdirSync(runsFolder(stateDir), { recursive: true });
    for (const [index, [fixture, state]] of [
      ["record-1", "Finished"],
      ["agent-run-v1", "Failed"],
    ].entries()) {
      const old = `${index}`.repeat(16);
      copyFileSync(join(root, `test/fixtures/formats/${fixture}.jsonl`), recordPath(stateDir, old));
      await go(`runs/${old}`);
      await shows(".heading", new RegExp(`${state}.*${old}`));
      await shows(".cell", "Cell");
      expect(await page.locator(".problem, .notebook > .notice").count()).toBe(0);
    }
  });

  test("output reads as in a terminal, with displays once and in order, and what was cut can be shown", async () => {
    const { page, go, button, shows, workspace, stateDir } = await openPage();
    const big = { readOnly: true, execute: () => `${"x".repeat(150_000)}the end` };
    const runtime = await openRuntime({ workspace, stateDir, python: dataPython, tools: { big } });
    const session = await runtime.open();
    await session.run(`import pandas as pd
print("10%\\r55%\\r\\x1b[32m100%\\x1b[0m 🙂")
display(pd.DataFrame({"color": ["teal and a long tail of words"], **{f"column {n}": ["some more words"] for n in range(15)}}))
print("after")
display({"mimeType": "image/svg+xml", "data": "<svg xmlns='http://www.w3.org/2000/svg' height='9'/>"})
6 * 7`);
    await session.run("for n in range(4000): print('row', n)\nlen(tools.big())");
    await page.emulateMedia({ colorScheme: "dark" });
    await go(`runs/${session.runId}`);

    await shows(".value", "42");
    const parts = page.locator(".cell").first().locator(".output, .display, .value");
    expect(await parts.allTextContents()).toEqual(["100% 🙂\n", "", "after\n", "", "42"]);
    const table = page.frameLocator("iframe").first();
    const { height } = await table.getByRole("cell", { name: "teal" }).boundingBox();
    expect(height).toBeLessThan(30);
    expect(await table.locator("html").evaluate((html) => getComputedStyle(html).backgroundColor)).toBe(
      "rgba(0, 0, 0, 0)",
    );

    const printed = () => page.locator(".cell").last().locator(".output").allTextContents();
    expect((await printed()).join("")).not.toContain("row 2000\n");
    await button("Show the output that was cut").click();
    expect(await printed()).toEqual([Array.from({ length: 4000 }, (_, n) => `row ${n}\n`).join("")]);

    await page.setViewportSize({ width: 360, height: 640 });
    expect(await page.getByRole("option").getByText("{} → ").isVisible()).toBe(true);
    await page.getByRole("option").click();
    await button("Show all").click();
    await shows(".values", "the end");
    expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBeLessThanOrEqual(0);
  });

  test("the Variables panel is right after a restore, a crash, a set and a reset, and counts what it leaves out", async () => {
    const { page, go, shows, workspace, stateDir } = await openPage();
    const runtime = await openRuntime({ workspace, stateDir });
    const first = await runtime.open({ name: "work" });
    await first.run("rows = [1, 2, 3]");
    await first.close();
    const session = await runtime.open({ name: "work" });
    await session.run("rows.clear(); import ctypes; ctypes.string_at(0)");
    await go(`runs/${session.runId}`);
    await shows(".notice", "Rolled back");
    const panel = (text) => until(async () => expect(await page.getByLabel("Variables").textContent()).toMatch(text));
    await panel(/^Variablesrowslist\[3\]$/);
    await session.set("rows", "text");
    await panel(/^Variablesrowsstr/);
    await session.run("globals().update({f'v{n}': n for n in range(249)})");
    await panel(/and 50 more$/);
    await session.reset();
    await panel(/^VariablesNone\.$/);
  });
});
