import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connect, HELD, PATIENTLY, paid, type Site, site } from "./support.ts";

const PAYROLL = `import os, time
for n in range(8):
    tools.pay(n=n)
    if n == 3:
        open("halfway", "w").close()
        while not os.path.exists("go"): time.sleep(0.02)
"paid"`;

/** A site whose server was killed after four of the payroll's eight payments. */
async function killedHalfway(where: object): Promise<Site> {
  const at = site({ policy: { pay: "allow" } });
  const { execute, kill } = await connect(at);
  const running = execute(PAYROLL, where).catch(() => {});
  await expect.poll(() => existsSync(join(at.workspace, "halfway")), PATIENTLY).toBe(true);
  kill();
  await running;
  at.release();
  return at;
}

test("after a kill the same code resumes, also once other code was held back, and no payment is repeated", async () => {
  const at = await killedHalfway({ session: "s" });
  const { execute } = await connect(at);
  const held = await execute("tools.pay(n=99)", { session: "s" });
  expect(held).toMatchObject({ isError: true, text: expect.stringMatching(/made 4 calls:\npay\(\{"n":0\}\)/) });
  expect(held.text).toContain(PAYROLL);
  expect((await execute(`${PAYROLL}\n`, { session: "s" })).text).toMatch(/^'paid'.*was resumed/s);
  expect(paid(at)).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
});

test.each([
  ["a named session", { session: "s" }, "tools.pay(n=99)", [99]],
  ["the default session, which cannot resume,", {}, PAYROLL, [0, 1, 2, 3, 4, 5, 6, 7]],
])("%s holds code back once, though each call has a new server", async (_, where, code, further) => {
  const at = await killedHalfway(where);
  const second = await connect(at);
  expect((await second.execute(code, where)).text).toMatch(/^\[not run\].*pay\(\{"n":3\}\)/s);
  await second.client.close();
  expect(paid(at)).toEqual([0, 1, 2, 3]);
  expect((await (await connect(at)).execute(code, where)).isError).toBe(false);
  expect(paid(at)).toEqual([0, 1, 2, 3, ...further]);
});

test("the same code is held back once after its client cancelled it or left, and other code is not", async () => {
  const at = site({ policy: { pay: "allow" } });
  const first = await connect(at);
  const cancel = new AbortController();
  void first.execute(PAYROLL, {}, { signal: cancel.signal }).catch(() => {});
  await expect.poll(() => paid(at), PATIENTLY).toHaveLength(4);
  cancel.abort();
  expect((await first.finish(await first.execute("1"))).text).toMatch(/^1\b/);
  expect((await first.execute(PAYROLL)).text).toMatch(/^\[not run\].*4 calls.*it was interrupted/s);

  void first.execute(PAYROLL).catch(() => {});
  await expect.poll(() => paid(at), PATIENTLY).toHaveLength(8);
  await first.client.close();
  expect((await (await connect(at)).execute(PAYROLL)).text).toMatch(/^\[not run\].*4 calls/s);
  expect(paid(at)).toHaveLength(8);
});

test("a named session's cell is on disk when its reply comes, and a later cell does not hold that up", async () => {
  const at = site({ checkpoints: { debounceMs: 600_000 } });
  const first = await connect(at);
  const saved = first.execute("x = 42", { session: "s" });
  void first.execute(HELD, { session: "s" }).catch(() => {});
  expect((await saved).text).toBe("[no output]");
  first.kill();
  expect((await (await connect(at)).execute("x", { session: "s" })).text).toMatch(/^42\b/);
});

test("a reply says so if the save is not done in time", async () => {
  const at = site();
  const { execute } = await connect(at, { args: ["--save-within", "100"] });
  const slowToSave = `import os, time
class Slow:
    def __reduce__(self):
        while not os.path.exists("go"): time.sleep(0.02)
        return (int, ())
slow = Slow()`;
  expect((await execute(slowToSave, { session: "s" })).text).toContain("still being saved after 0.1 s");
  at.release();
});

test.each([{ session: "s" }, {}])(
  "a cell that ended just before a kill is held back once, with its result: %j",
  async (where) => {
    const at = site({ policy: { pay: "allow" } });
    const first = await connect(at);
    await first.execute("tools.pay(n=1); 'receipt'", where);
    first.kill();
    const { execute } = await connect(at);
    expect((await execute("tools.pay(n=1); 'receipt'", where)).text).toMatch(/^\[not run\].*'receipt'/s);
    expect(paid(at)).toEqual([1]);
    await execute("tools.pay(n=1); 'receipt'", where);
    expect(paid(at)).toEqual([1, 1]);
  },
);

test("a named JavaScript session takes TypeScript, before a restart and after it", async () => {
  const at = site();
  for (const n of [1, 2]) {
    const { execute, client } = await connect(at);
    await execute("var n = (globalThis.n ?? 0) + 1", { session: "s", language: "javascript" });
    expect((await execute("n as number", { session: "s", language: "typescript" })).text).toMatch(
      new RegExp(`^${n}\\b`),
    );
    await client.close();
  }
});
