import { expect, test, vi } from "vitest";
import { openServed } from "./support.ts";

const PATIENTLY = { timeout: 30_000 };
const CAUGHT = "try:\n  result = tools.pay(n=1)\nexcept ToolError as error:\n  result = error.code";
const ALLOWED = { tools: { pay: {} }, options: { policy: { pay: "allow" } } };

function ask(): never {
  throw Object.assign(new Error("It is a large sum."), { code: "needs_approval" });
}

/** A tool that asks for a gate, and acts only after a yes. */
function askingTool(act = vi.fn(({ args }): unknown => ({ value: `paid ${args.n}` }))) {
  return { act, call: vi.fn((params) => (params.approved ? act(params) : ask())) };
}

test.each([
  [true, "paid 1", 1],
  [false, "denied", 0],
])("a tool asks for a gate though the policy allows it, and the answer %s holds", async (approval, result, acts) => {
  const { act, call } = askingTool();
  const approve = vi.fn((_) => ({ approval }));
  const { run } = await openServed({
    answers: { "tool.call": call, approve },
    init: { ...ALLOWED, approve: "client" },
  });
  const cell = await run(CAUGHT);
  expect(cell).toMatchObject({ result, calls: [{ tool: "pay" }] });
  expect(approve.mock.calls.map(([{ gate }]) => gate)).toMatchObject([
    { args: { n: 1 }, reason: "It is a large sum." },
  ]);
  expect(act).toHaveBeenCalledTimes(acts);
  expect(call.mock.calls.map(([{ callId }]) => callId)).toEqual(Array(1 + acts).fill(cell.calls[0].id));
});

test("a tool that asks again after a yes is denied, and its record has an ordinary outcome", async () => {
  const approve = vi.fn(() => ({ approval: true }));
  const { run } = await openServed({ answers: { "tool.call": ask, approve }, init: { ...ALLOWED, approve: "client" } });
  const events = [];
  const cell = await run(CAUGHT, { events: true }, { onNotification: ({ event }) => events.push(event) });
  expect(cell.result).toBe("denied");
  expect(approve).toHaveBeenCalledOnce();
  const { outcome } = events.find(({ type }) => type === "call.finished");
  expect(outcome).toEqual({ kind: "failed", code: "denied", message: "It is a large sum." });
});

test("gates that a tool asked for outlive the server, each call acts once, and a replay calls nothing", async () => {
  const { act, call } = askingTool();
  const how = { answers: { "tool.call": call }, init: { ...ALLOWED, approve: "suspend" }, open: { name: "s" } };
  let server = await openServed(how);
  let cell = await server.run("result = [tools.pay(n=n) for n in (1, 2)]");
  for (const n of [1, 2]) {
    expect(cell).toMatchObject({ status: "suspended", gates: [{ args: { n } }] });
    server.child.stdin.end();
    await server.exited;
    server = await openServed({ ...how, place: server });
    expect(server.opened.unfinished.calls.at(-1)).toMatchObject({ state: "waiting" });
    ({ cell } = await server.call("session.resume", { answers: { [cell.gates[0].id]: true } }));
  }
  expect(cell.result).toEqual(["paid 1", "paid 2"]);
  await server.call("session.close");
  expect(await server.request("runtime.replay", { source: server.opened.runId })).toMatchObject({ matched: true });
  expect(act.mock.calls.map(([{ args }]) => args.n)).toEqual([1, 2]);
  expect(call).toHaveBeenCalledTimes(4);
});

test("a call that was cut off after its yes is not made again", async () => {
  const { act, call } = askingTool(vi.fn(() => new Promise(() => {})));
  const answers = { "tool.call": call, approve: () => ({ approval: true }) };
  const how = { answers, init: { ...ALLOWED, approve: "client" }, open: { name: "s" } };
  const first = await openServed(how);
  void first.run(CAUGHT);
  await vi.waitFor(() => expect(act).toHaveBeenCalled(), PATIENTLY);
  first.child.stdin.end();
  await first.exited;

  const second = await openServed({ ...how, place: first });
  expect((await second.call("session.resume")).cell.result).toBe("outcome_unknown");
  expect(act).toHaveBeenCalledOnce();
});
