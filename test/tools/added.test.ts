import { expect, test, vi } from "vitest";
import { servicesOf } from "../../src/runtime/assemble.ts";
import { functionTool } from "../../src/tools/sources/functions.ts";
import { ok, project } from "../history/support.ts";

const price = {
  description: "What an item costs.",
  inputSchema: {
    type: "object",
    properties: { count: { type: "integer" }, item: { type: "string" } },
    required: ["item"],
  },
  readOnly: true,
  global: true,
  execute: ({ item, count = 1 }) => item.length * count,
};

test("a session's added tools are its own, have their gates and policy, and can be removed", async () => {
  const [approve, execute] = [vi.fn(() => false), vi.fn(() => "done")];
  const { runtime, session } = await project({}, { approve, policy: { wipe: "deny" } });
  const other = await runtime.open();
  await session.addTools({
    look: { readOnly: true, execute },
    pay: { effects: ["payment"], execute },
    wipe: { execute },
  });
  const outcomes = async (it, name) => (await it.run(`tools.${name}()`)).error?.message ?? "ran";
  expect(await outcomes(session, "look")).toBe("ran");
  expect(await outcomes(session, "pay")).toMatch(/denied|not approved/i);
  expect(await outcomes(session, "wipe")).not.toBe("ran");
  expect(await outcomes(other, "look")).not.toBe("ran");
  expect([await session.instructions(), await other.instructions()].map((text) => text.includes("look"))).toEqual([
    true,
    false,
  ]);
  await session.removeTools(["look"]);
  expect(await outcomes(session, "look")).not.toBe("ran");
  expect([execute.mock.calls.length, approve.mock.calls.length]).toEqual([1, 1]);
});

test("a runtime's added tools reach open sessions, under a namespace", async () => {
  const { runtime, session } = await project();
  const changed = vi.fn();
  runtime.onToolsChanged(changed);
  await runtime.addTools({ price: { ...price, global: false } }, { namespace: "shop" });
  expect((await ok(session, "tools.shop.price(item='tea')")).repr).toBe("3");
  await runtime.removeTools(["shop.price"]);
  expect((await session.run("tools.shop.price(item='tea')")).status).toBe("error");
  expect(changed).toHaveBeenCalledTimes(2);
});

test.each([
  ["python", 'result = [price("tea"), price("tea", 2), price("tea", count=3), tools.price(item="a")]', "price = 5"],
  [
    "javascript",
    'result = [await price("tea"), await price("tea", 2), await price({ item: "tea", count: 3 }), await tools.price({ item: "a" })]',
    "var price = 5",
  ],
] as const)(
  "a global tool is a bare name with arguments by position, and no variable: %s",
  async (language, code, shadow) => {
    const { runtime, session } = await project({}, { language, name: "s" });
    await session.addTools({ price });
    expect((await ok(session, code)).result).toEqual([3, 6, 9, 1]);
    expect(await session.names()).toEqual(["result"]);
    const wait = language === "python" ? "" : "await ";
    expect((await session.run(`${wait}price("a", 1, 2)`)).error.message).toContain("price(item, count)");
    await session.removeTools(["price"]);
    expect((await session.run('price("tea")')).error.name).toMatch(/NameError|ReferenceError/);
    await ok(session, shadow);
    await session.addTools({ price });
    expect((await ok(session, "price")).repr).toBe("5");
    await session.close();
    expect(await runtime.replay(session.runId)).toMatchObject({ matched: true, cells: 5 });
  },
);

test.each([
  ["python", "f = price", 'f("tea", 2)'],
  ["javascript", "const f = price", 'f === price && (await f("tea", 2))'],
] as const)("another name for a global tool outlasts a restart: %s", async (language, alias, use) => {
  const { runtime, session } = await project({}, { tools: { price }, language, name: "s" });
  await ok(session, alias);
  await session.close();
  expect((await ok(await runtime.open({ name: "s" }), use)).repr).toBe("6");
});

test("a bare name that the language has is refused", async () => {
  const { session } = await project();
  await expect(session.addTools({ open: price })).rejects.toThrow('"open" cannot be global');
  expect((await ok(session, "open('a', 'w').write('ab')")).repr).toBe("2");
});

test("checkTools refuses a name that no rule of a policy would apply to", async () => {
  const { session } = await project({}, { mcpServers: { "is-down": { command: "false" } } });
  await session.addTools({ "pay-now": price }, { namespace: "shop" });
  await session.checkTools(["shop.pay-now", "shop.pay_now", "search_tools", "is_down.anything"]);
  await expect(session.checkTools(["shop.pay_nov"])).rejects.toThrow('Did you mean "shop.pay-now"?');
  await expect(session.checkTools(["shop"])).rejects.toMatchObject({ code: "not_found" });
});

test("a rule that nearly names a tool is refused, whenever that tool comes", async () => {
  const tools = { export_rows: { execute: () => 1 } };
  for (const rule of ["tools.export_rows", "Export_rows", "export_rows ", "exprot_rows", "tools.export_*"])
    await expect(project({}, { tools, policy: { [rule]: "deny" } })).rejects.toThrow(
      `no tool "${rule}". Did you mean "export_rows"?`,
    );

  const policy = { Export_rows: "deny", "Late.*": "deny", import_row: "deny", import_rows: "allow" } as const;
  const { runtime, session } = await project({}, { policy });
  for (const owner of [runtime, session]) await expect(owner.addTools(tools)).rejects.toThrow('no tool "Export_rows"');
  await runtime.addTools({ import_rows: tools.export_rows });
  await expect(runtime.open({ policy: { "import rows": "deny" } })).rejects.toThrow('no tool "import rows"');
  expect((await ok(session, "tools.import_rows()")).repr).toBe("1");

  const late = { name: "late", tools: [functionTool("drop", tools.export_rows)], ready() {}, close() {} };
  servicesOf(runtime).catalogue.add({ ...late, health: () => ({ name: "late", state: "ready" }) } as never);
  const cell = await session.run("tools.late.drop()");
  expect([cell.calls[0].outcome, cell.error.message]).toEqual(["denied", expect.stringContaining('no tool "Late.*"')]);
});

test("a rule applies to a global tool's bare name, a part of another name is refused, and a session keeps its name", async () => {
  const { runtime, session } = await project({}, { policy: { refund: "deny", crm: "deny" } });
  const globalTool = (value: string) => ({ global: true, execute: () => value });
  await session.addTools({ refund: globalTool("paid"), send: globalTool("draft") }, { namespace: "shop" });
  expect((await session.run("refund()")).calls).toMatchObject([{ outcome: "denied" }]);
  await expect(session.addTools({ drop: price }, { namespace: "crm" })).rejects.toThrow('no tool "crm"');
  await runtime.addTools({ send: globalTool("mail") }, { namespace: "mail" });
  expect((await ok(session, "send(), tools.mail.send()")).repr).toBe("('draft', 'mail')");
});
