import assert from "node:assert/strict";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";
import { undoCell } from "../../studio/undo-cell.ts";
import { ok, run } from "./isolate.mjs";

/** A cell of the agent's default session wrecks a repository, and a person undoes that. */
export async function wreckAndUndo(at, execute, env) {
  const ways = {
    "from the command line": () => at.cellhost(["undo"], env),
    "from the page": () => undoInStudio(at, env),
  };
  const sh = (script) => run("sh", ["-ec", script], at.workspace);
  await sh("git init -q; echo 1 > a; git add a; git -c user.name=n -c user.email=e commit -qm one; echo 2 > a");
  const state = () => sh("git fsck 2>&1; git log --format=%H; git status --short; cat a");
  const before = await state();
  await execute("safe = True");
  for (const [way, undo] of Object.entries(ways)) {
    await execute("safe = False; bash('git reset --hard; rm -rf .git/objects .git/refs a')");
    await assert.rejects(state());
    await undo();
    assert.equal(await state(), before);
    assert.match((await execute("safe")).text, /^True\n\[notice\] The user undid cell \d+ \(`safe = False/m);
    ok(`a person undoes a wrecked repository ${way}, and the model's next turn knows`);
  }
}

async function undoInStudio(at, env) {
  const cellId = JSON.parse(await at.cellhost(["history", "--json"], env)).findLast(({ kind }) => kind === "cell").id;
  const studio = at.start(["studio"], env);
  const [url] = await once(createInterface(studio.stdout), "line");
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", args: ["--no-sandbox"] });
  try {
    const page = await browser.newPage();
    await page.goto(url);
    await page.evaluate("location.hash = '#/runs/last'");
    await undoCell(page, cellId);
  } finally {
    await browser.close();
    studio.kill("SIGINT");
  }
}
