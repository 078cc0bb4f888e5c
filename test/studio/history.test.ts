import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { describe, expect, onTestFinished, test } from "vitest";
import { sessionFolder } from "../../src/session/named.ts";
import { CheckpointStore } from "../../src/states/store.ts";
import { openCluster } from "../cluster/support.ts";
import { cli, scratch } from "../support/machine.ts";
import { needsNats } from "../support/nats.ts";
import { openRuntime } from "../support/session.ts";
import { executablePath, shareBrowser } from "./browser.ts";
import { until } from "./support.ts";
import { undoCell } from "./undo-cell.ts";

describe.skipIf(!executablePath)("history in a browser (needs chromium on PATH)", () => {
  const openPage = shareBrowser();

  async function open(config?, folders?) {
    const studio = await openPage(config, folders);
    const { page, workspace, stateDir, cellhost, api } = studio;
    const part = (name) => page.getByRole("region", { name, exact: true });
    return {
      ...studio,
      part,
      click: (name, label) => part(name).getByRole("button", { name: label, exact: true }).click(),
      read: (name) => readFileSync(join(workspace, name), "utf8"),
      write: (name, text) => writeFileSync(join(workspace, name), text),
      has: (name) => existsSync(join(workspace, name)),
      hold: async (options?) => (await openRuntime({ workspace, stateDir, ...options })).open({ name: "work" }),
      /** Runs a cell in a run of its own, and gives that run's id. */
      async exec(code) {
        expect(await cellhost("exec", "--session=work", "-c", code)).toMatchObject({ code: 0 });
        return (await api("/runs/last")).body.run.id;
      },
      async confirm() {
        await page.locator(".undo button.primary").click();
        await page.locator(".undo.done").getByRole("button", { name: "Close" }).click();
      },
      offered: () => page.getByRole("button", { name: /^(Undo|Redo|Bring back|Restore|Remove)/ }).allTextContents(),
    };
  }

  test("a cell that wrecks a repository in an MCP server's default session is undone, and the client's next result says who did it", async () => {
    const { page, go, shows, flags, workspace, read, write, has } = await open();
    const git = (...args) =>
      execFileSync("git", ["-c", "user.name=A", "-c", "user.email=a@example.test", ...args], {
        cwd: workspace,
        encoding: "utf8",
      });
    git("init", "-q");
    write("app.py", "committed\n");
    git("add", ".");
    git("commit", "-qm", "The only copy");
    write("app.py", "an hour of work\n");
    const before = [git("log"), git("status", "--short")];

    const client = new Client({ name: "desk-agent", version: "1" });
    await client.connect(
      new StdioClientTransport({ command: process.execPath, args: [cli, "mcp", ...flags], stderr: "ignore" }),
    );
    onTestFinished(() => client.close());
    const execute = async (code) => JSON.stringify(await client.callTool({ name: "execute", arguments: { code } }));
    await execute("import os, shutil\nplan = 'keep'");
    await go("runs/last");
    await execute(`plan = 'wreck'
os.remove('app.py'); os.remove('.git/index'); shutil.rmtree('.git/objects'); shutil.rmtree('.git/refs')`);
    expect([has("app.py"), has(".git/objects")]).toEqual([false, false]);

    expect(await undoCell(page, 2)).toMatch(/This takes back cell 2\n.*\.git\/.*created app\.py/s);
    expect([git("log"), git("status", "--short")]).toEqual(before);
    expect(read("app.py")).toBe("an hour of work\n");
    await shows(".cell.undone", "Cell 2");
    await shows(".undo.panel", /took back cell 2.*by the user/);
    expect(await execute("plan")).toMatch(/^(?=.*The user undid cell 2)(?=.*'keep')/);
  });

  test("with a run for each cell, the first is undone with the rest, looks undone in each run, and comes back", async () => {
    const { page, go, button, shows, exec, click, confirm, has, cellhost, offered } = await open();
    const first = await exec("x = 1; write('a.txt', 'a')");
    const second = await exec("y = 2; write('b.txt', 'b')");
    await go(`runs/${first}`);
    expect(await undoCell(page, 1)).toMatch(/takes back cells 1, 2.*What ran after it goes back too: cell 2\./s);
    expect([has("a.txt"), has("b.txt")]).toEqual([false, false]);

    await go(`runs/${second}`);
    await shows(".cell.undone", "Cell 2");
    await button("Bring back this cell").waitFor();
    expect(await offered()).toEqual(["Bring back this cell", "Remove"]);
    expect(await page.locator(".variables").isVisible()).toBe(false);
    await page.getByRole("link", { name: "See the present ones" }).click();
    await shows(".undo.panel", /took back cells 1, 2.*by the user/);
    await shows("[aria-label=Variables]", "None.");
    await button("Redo").click();
    await shows(".undo", "This brings back cells 1, 2");
    await confirm();
    expect([has("a.txt"), has("b.txt")]).toEqual([true, true]);

    // After a further cell there is no redo.
    await cellhost("undo", "work");
    await exec("write('c.txt', 'c')");
    await go(`runs/${second}`);
    await click("Cell 2", "Bring back this cell");
    await shows(".undo", /takes back cell 6 and brings back cell 2.*What ran in its place is undone: cell 6/s);
    await confirm();
    await button("Undo this cell").waitFor();
    expect(await page.locator(".cell.undone").count()).toBe(0);
    expect([has("b.txt"), has("c.txt")]).toEqual([true, false]);
    expect((await cellhost("exec", "--session=work", "-c", "x + y")).stdout).toBe("3\n");
  });

  test("a plan that has changed since its preview is shown again, and not carried out", async () => {
    const { go, button, shows, hold, click, confirm, read, write } = await open();
    const session = await hold();
    await session.run("write('a.txt', 'cell'); write('b.txt', 'cell')");
    await go(`runs/${session.runId}`);
    await click("Cell 1", "Undo this cell");
    await shows(".undo", "This takes back cell 1");
    await session.run("later = 1");
    await button("Preview again").waitFor();
    expect(await button("Undo").count()).toBe(0);
    await button("Preview again").click();
    await shows(".undo", "takes back cells 1, 2");
    write("b.txt", "mine");
    await button("Undo").click();
    await shows(".undo", /left b\.txt.*Nothing was done/s);
    expect([read("a.txt"), await session.get("later")]).toEqual(["cell", 1]);
    await confirm();
    expect((await session.files.list(".")).map(({ name }) => name)).toEqual(["b.txt"]);
  });

  test("a change that waits for a running cell is withdrawn by Cancel", async () => {
    const { page, go, button, shows, hold, click, write, has, api } = await open();
    const session = await hold();
    await session.run("write('a.txt', 'a')");
    await go(`runs/${session.runId}`);
    await click("Cell 1", "Remove a.txt");
    await button("Remove").waitFor();
    const running = session.run("import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)");
    await shows(".cell", "Running");
    await button("Remove").click();
    await shows(".undo", "Waiting for the running cell to end");
    expect(await button("Undo this cell").count()).toBe(1);
    await Promise.all([page.waitForEvent("requestfailed"), button("Cancel").click()]);
    await api(`/runs/${session.runId}/history`); // This follows the withdrawal to the holder.
    write("go", "");
    await running;
    expect(await undoCell(page, 2)).toContain("This takes back cell 2\n");
    expect(has("a.txt")).toBe(true);
  });

  test("when the variables are no longer held, the files alone are offered", async () => {
    const { page, go, exec, read, workspace, stateDir, cellhost } = await open();
    await exec("x = 1; write('a.txt', 'good')");
    const runId = await exec("x = 2; write('a.txt', 'bad')");
    const store = new CheckpointStore(sessionFolder(stateDir, workspace, "work"), true);
    await store.remove(1, "earlier");
    await store.remove(1);
    await go(`runs/${runId}`);
    expect(await undoCell(page, 2)).toMatch(/no longer held, so only the files.*Undo the files/s);
    expect(read("a.txt")).toBe("good");
    expect((await cellhost("exec", "--session=work", "-c", "x")).stdout).toBe("2\n");
  });

  test("a command is undone like a cell, and a cell stands when only a part of it was taken back", async () => {
    const { page, go, shows, hold, click, confirm, has } = await open();
    const session = await hold();
    await session.run("x = 1; write('a.txt', 'a')");
    await session.undo({ only: "variables" });
    await session.exec(["touch", "b.txt"]);
    await go(`runs/${session.runId}`);
    await shows(".undo.panel", "only variables");
    await click("Command 3", "Undo this command");
    await confirm();
    await shows(".cell.undone", "Command 3");
    expect(await page.locator(".cell.undone").count()).toBe(1);
    expect([has("a.txt"), has("b.txt")]).toEqual([true, false]);
  });

  test("History spans a session's runs, follows its holder, and restores a file of a cell or of an outside change", async () => {
    const { page, go, button, shows, exec, hold, part, click, confirm, read, write, workspace } = await open();
    write("notes.txt", "mine\n");
    write("<i>.txt", "old\n");
    const first = await exec("write('<i>.txt', '<b>new</b>\\n'); write('other.txt', 'stays')");
    const session = await hold();
    await session.run("x = 1");
    await session.mark("<u>good</u>");
    await go(`runs/${session.runId}`);
    await shows(".note", 'marked "<u>good</u>"');
    await button("History").click();
    await shows("[aria-label='Cell 2'] .mark", "<u>good</u>");

    rmSync(join(workspace, "notes.txt"));
    await session.run("x = 2");
    await session.undo({ by: "model" });
    await shows("[aria-label='Undo of cell 3']", "by the model");
    await shows(".cell.undone", "Cell 3");
    await part("Changed outside the session").getByText("Show the changes").click();
    await shows(".diff", "deleted notes.txt-mine");
    await click("Changed outside the session", "Restore notes.txt");
    await confirm();
    expect(read("notes.txt")).toBe("mine\n");
    await shows(".history > [aria-label=Restore]", "created notes.txt");

    await part("Cell 1").getByText("Show the changes").click();
    await shows(".diff", "-old+<b>new</b>");
    await part("Cell 1").getByRole("link").click();
    await page.waitForURL(`**/runs/${first}?cell=1`);
    await shows(".cell.chosen", "Cell 1");
    await click("Cell 1", "Restore <i>.txt");
    await confirm();
    expect([read("<i>.txt"), read("other.txt")]).toEqual(["old\n", "stays"]);
    await go(`runs/${session.runId}`);
    await shows(".undo.panel", /Restored <i>\.txt.*by the user/);
    expect((await session.run("x")).notices.join()).toContain("The user restored");
  });

  test("a closed session's history is listed again only when its records have news", async () => {
    const { page, go, button, exec, shows, cellhost } = await open();
    const runId = await exec("write('a.txt', 'a')");
    let listings = 0;
    page.on("request", (request) => request.url().endsWith("/history") && listings++);
    await go(`runs/${runId}`);
    await button("Undo this cell").waitFor();
    for (let poll = 0; poll < 3; poll++) await page.waitForResponse("**/session");
    expect(listings).toBe(1);
    await cellhost("undo", "work");
    await shows(".cell.undone", "Redo");
  });

  test("a page from before a session was removed and made anew cannot change the new one", async () => {
    const { page, go, button, shows, exec, click, cellhost, read, api, offered } = await open();
    const old = await exec("write('a.txt', 'same')");
    await go(`runs/${old}`);
    await click("Cell 1", "Undo this cell");
    await button("Undo").waitFor();
    expect(await cellhost("sessions", "rm", "work")).toMatchObject({ code: 0 });
    await exec("write('a.txt', 'anew')");
    await shows(".undo", "no longer has this");
    expect(await button("Undo").count()).toBe(0);
    expect(await api(`/runs/${old}/history/1/move`, { kind: "undo" })).toMatchObject({ status: 400 });
    expect(await api(`/runs/${old}/history/1/restore`, { path: "a.txt" })).toMatchObject({ status: 400 });
    expect(read("a.txt")).toBe("anew");
    await page.reload();
    await shows(".no-undo", "does not reach back to this");
    expect(await offered()).toEqual([]);
  });

  test("where an undo would be refused, a cell says why and has no button", async () => {
    const { go, button, shows, hold, cellhost, offered, stateDir, launch, gates } = await open();
    async function refuses(runId, why) {
      await go(`runs/${runId}`);
      await shows(".no-undo", why);
      expect(await offered()).toEqual([]);
    }
    await cellhost("exec", "-c", "write('a.txt', 'a')");
    await refuses("last", "had no name, and has ended");

    const elsewhere = await (await openRuntime({ workspace: scratch().workspace, stateDir })).open({ name: "work" });
    await elsewhere.run("write('a.txt', 'a')");
    await refuses(elsewhere.runId, "outside this workspace");

    const short = await hold({ history: { cells: 1 } });
    await short.run("write('b.txt', 'b')");
    await short.run("x = 1");
    await go(`runs/${short.runId}`);
    await shows("[aria-label='Cell 1'] .no-undo", "does not reach back");
    await until(async () => expect(await offered()).toEqual(["Undo this cell"]));

    await launch({ kind: "code", session: "pay", code: "write('c.txt', 'c')\n# %%\ntools.refund(order=1)" });
    await refuses((await gates(1))[0].runId, "waits at a gate");
    await button("Allow").click();
    await button("Remove c.txt").waitFor();
  });

  test.for(["", "?view=history"])("each click has a panel and a plan of its own, at runs/ID%s", async (view) => {
    const { page, go, button, shows, hold, click, has } = await open();
    const session = await hold();
    await session.run("write('a.txt', 'a')");
    await session.run("write('b.txt', 'b')");
    await go(`runs/${session.runId}${view}`);
    await undoCell(page, 1);
    await click("Cell 1", "Redo");
    await shows("[aria-label=Redo]", /This brings back cells 1, 2.*created b\.txt/s);
    await click("Cell 1", "Bring back this cell");
    await shows("[aria-label='Bring back']", /This brings back cell 1created a\.txtBringing/i);
    await button("Bring back").click();
    await shows(".undo.done", "brought back cell 1");
    expect([has("a.txt"), has("b.txt")]).toEqual([true, false]);

    await click("Cell 1", "Undo this cell");
    await shows("[aria-label=Undo]", /This takes back cell 1.*deleted a\.txt/s);
    await session.undo({ by: "model" });
    await click("Cell 1", "Redo");
    await shows("[aria-label=Redo]", /This brings back cell 1.*created a\.txt/s);
  });

  test("a preview that can no longer work loses its plan and its button", async () => {
    const { page, go, button, shows, hold, click, part } = await open();
    const session = await hold();
    await session.run("write('a.txt', 'a')");
    await go(`runs/${session.runId}`);
    async function lapses(label, panel, meanwhile, why) {
      await click("Cell 1", label);
      await button(panel).and(page.locator(".primary")).waitFor();
      await meanwhile();
      await part(panel).getByText(why).waitFor();
      expect(await part(panel).locator("li, .primary").count()).toBe(0);
      await click(panel, "Close");
    }
    await lapses("Undo this cell", "Undo", () => session.undo({ by: "model" }), "undone already");
    await lapses("Redo", "Redo", () => session.run("x = 1"), "cannot be redone");
    await lapses("Bring back this cell", "Bring back", () => session.undo({ to: 1 }), "back already");
    await lapses("Remove a.txt", "Remove", () => session.run("write('a.txt', 'b')"), "changed after the preview");
    await lapses("Remove a.txt", "Remove", () => session.reset(), "no longer has this");

    // The page may hear of it only from the refusal.
    const { id } = await session.run("x = 2");
    await click(`Cell ${id}`, "Undo this cell");
    await button("Undo").waitFor();
    await page.route("**/session", (route) => route.abort());
    await session.undo();
    await button("Undo").click();
    await shows(".problem", "undone already");
    expect(await button("Undo").count()).toBe(0);
  });

  test("a suspended cell lists its files, and an undo says that it gives the cell up", async () => {
    const { page, go, shows, cellhost, part, write, read, offered } = await open({ approve: "suspend" });
    write("a.txt", "mine");
    const code = "write('a.txt', 'cell'); tools.refund(order=1)";
    expect(await cellhost("exec", "--session=work", "-c", code)).toMatchObject({ code: 75 });
    await go("runs/last");
    await shows(".cell", /Suspended.*at a gate.*modified a\.txt/s);
    expect(await offered()).toEqual(["Undo this cell", "Restore"]);
    expect(await undoCell(page, 1)).toContain("gives up the suspended cell 1 and withdraws its gate");
    await shows(".undo.done", "gave up the suspended cell 1 and withdrew its gate");
    await shows(".cell", /Abandoned.*withdrawn.*modified a\.txt/s);
    expect(await part("Cell 1").innerText()).not.toMatch(/Suspended|at a gate/);
    expect(read("a.txt")).toBe("mine");
    await part("Cell 1").getByRole("button", { name: "Redo" }).click();
    await shows("[aria-label=Redo]", "This brings back cell 1");
    expect(await part("Redo").innerText()).not.toContain("gives up");
  });

  test("a suspended cell that its own process undoes reads as abandoned", async () => {
    const { go, shows, hold } = await open();
    const pay = { effects: ["payment"], description: "Pays.", execute: () => 1 };
    const session = await hold({ approve: "suspend", tools: { pay } });
    expect(await session.run("write('a.txt', 'a'); tools.pay()")).toMatchObject({ status: "suspended" });
    await go(`runs/${session.runId}`);
    await shows(".cell", "At a gate");
    await session.undo();
    await shows(".cell", /Abandoned.*withdrawn.*created a\.txt/s);
  });

  test("History and the list of runs say which cell came back", async () => {
    const { go, shows, exec, cellhost } = await open();
    const first = await exec("x = 1");
    await exec("x = 2");
    await cellhost("undo", "work");
    await cellhost("undo", "work", "--to=2");
    await cellhost("redo", "work");
    await exec("x = 3");
    await cellhost("undo", "work", "--to=2");
    const titles = [
      "Undo of cell 2",
      "Brought back cell 2",
      "Redo, which took back cell 2",
      "Brought back cell 2 in place of cell 6",
    ];
    for (const [hash, selector] of [
      [`runs/${first}?view=history`, ".history h3"],
      ["runs", ".runs a code"],
    ]) {
      await go(hash);
      for (const title of titles) await shows(selector, new RegExp(`^${title}$`));
    }
  });

  test("an edit that would be merged is previewed first, and no result advises force", async () => {
    const { page, go, button, shows, hold, click, read, write } = await open();
    const lines = "1\n2\n3\n4\n5\n6\n7\n8\n";
    write("a.txt", lines);
    const session = await hold();
    await session.run("write('a.txt', 'cell\\n' + open('a.txt').read()); write('b.txt', 'cell')");
    write("b.txt", "mine");
    await go(`runs/${session.runId}`);
    await click("Cell 1", "Undo this cell");
    await button("Undo").waitFor();
    write("a.txt", `cell\n${lines}mine\n`);
    await button("Undo").click();
    await shows(".undo", /keep the edits that were made since: a\.txt.*Nothing was done/s);
    expect(read("a.txt")).toContain("cell");
    await button("Undo").click();
    await shows(".undo.done", "left b.txt");
    await shows(".undo.panel", "left b.txt");
    expect(read("a.txt")).toBe(`${lines}mine\n`);
    expect(await page.locator("main").innerText()).not.toContain("force");
  });

  test("a restore is previewed: it names a person's files in a folder, and has no button if it would be refused", async () => {
    const { go, button, shows, hold, click, confirm, write, has, workspace } = await open();
    const git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.test"];
    const commit = (message) => [...git.slice(1), "commit", "-q", "--allow-empty", "-m", message];
    execFileSync("git", ["init", "-q"], { cwd: workspace });
    const session = await hold();
    await session.run(
      `import os, subprocess; os.mkdir('out'); subprocess.run(${JSON.stringify(["git", ...commit("cell")])})`,
    );
    write("out/mine.txt", "mine");
    execFileSync("git", commit("mine"), { cwd: workspace });
    await go(`runs/${session.runId}`);
    await click("Cell 1", "Restore .git/");
    await shows(".undo", "the repository has changed since");
    expect(await button("Restore").count()).toBe(0);
    await button("Close").click();

    await click("Cell 1", "Remove out/");
    await shows(".undo", /your own too.*deleted out\/mine\.txt/s);
    write("out/late.txt", "mine");
    await button("Remove").click();
    await shows(".undo", /deleted out\/late\.txt.*Nothing was done/s);
    expect(has("out/mine.txt")).toBe(true);
    await confirm();
    expect(has("out")).toBe(false);
  });

  describe("with a cluster", () => {
    needsNats();

    test("a closed session on a worker is opened only when its history is asked for, and can then be undone", async () => {
      const { cluster, worker, folder, workspace } = await openCluster();
      await worker();
      const folders = { folder, workspace, stateDir: scratch().stateDir };
      const { page, go, button, shows, exec, has } = await open({ cluster }, folders);
      await go(`runs/${await exec("write('a.txt', 'a')")}`);
      await shows(".no-undo", "Open History first");
      expect(has("a.txt")).toBe(true);
      await button("History").click();
      await undoCell(page, 1);
      await shows(".cell.undone", "Cell 1");
      expect(has("a.txt")).toBe(false);
    });
  });
});
