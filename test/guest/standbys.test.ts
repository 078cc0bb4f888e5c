import { setTimeout as delay } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { processesIn } from "../support/processes.ts";
import { openGuest, SEGFAULT } from "./support.ts";

const SAVE = { t: "save" as const, known: [] };

describe.runIf(process.platform === "linux")("several standbys", () => {
  test.each([{}, { backend: "landlock" as const }, false as const])(
    "a guest goes back and forth between kept states, with sandbox %j",
    async (sandbox) => {
      const { guest, run, goTo, workspace } = await openGuest({ sandbox });
      const steps = () => guest.standbys.map(({ step }) => step);
      guest.keepStandbys([1, 2]);
      for (const code of ["n = (n for n in range(9))", "next(n)", "next(n)", "next(n)"]) await run(code);
      expect(steps()).toEqual([1, 2, 4]);

      expect(await goTo(3)).toBe(false);
      expect(guest.death).toBeUndefined();
      expect(await goTo(1)).toBe(true);
      expect(steps()).toEqual([1, 2, 4, 6]);
      expect(await guest.askStandby(SAVE, 20_000)).toMatchObject({ value: { step: 6 } });
      expect(await guest.askStandby(SAVE, 20_000, 2)).toMatchObject({ value: { step: 2 } });
      expect(await goTo(4)).toBe(true);
      expect(await run("next(n)")).toBe("3");
      expect(steps()).toEqual([1, 2, 8]);

      expect(await run(SEGFAULT)).toBe("died: killed");
      expect(await goTo(1)).toBe(true);
      expect(await run("next(n)")).toBe("0");
      guest.keepStandbys([]);
      const sleeping = () => processesIn(workspace).filter(({ role }) => role === "standby");
      await vi.waitFor(() => expect(sleeping()).toHaveLength(1), 20_000);
    },
  );

  test("the oldest go when there are too many, or they hold too much memory", async () => {
    const { guest, run } = await openGuest({ limits: { memoryMb: 150 } });
    const steps = () => guest.standbys.map(({ step }) => step);
    guest.keepStandbys(Array.from({ length: 30 }, (_, step) => step));
    await run("shared = b'x' * 40 * 2**20");
    for (let step = 2; step <= 23; step++) await run("pass");
    expect(steps()).toEqual(Array.from({ length: 21 }, (_, index) => index + 3));
    for (let step = 24; step <= 29; step++) await run(`shared = None; shared = bytes([${step}]) * 40 * 2**20`);
    await vi.waitFor(() => expect(steps()).toEqual([26, 27, 28, 29]), 20_000);
  });

  test("the one from before the last cell stays, whatever it weighs", async () => {
    const { guest, run } = await openGuest();
    vi.spyOn(guest.supervisor, "outweighs").mockResolvedValue(true);
    guest.keepStandbys([1, 2]);
    for (const n of [1, 2, 3]) await run(`n = ${n}`);
    await vi.waitFor(() => expect(guest.standbys[0]?.step).not.toBe(1), 20_000);
    await delay(100); // Long enough for the next weighing.
    expect(guest.standbys.map(({ step }) => step)).toEqual([2, 3]);
  });

  test("a standby that was killed is found out, and the guest goes on", async () => {
    const { guest, run, goTo } = await openGuest();
    guest.keepStandbys([1]);
    await run("n = 1");
    await run(`import os, time; n = 2; os.kill(${guest.standby?.pid}, 9); time.sleep(0.05)`);
    expect(await goTo(1)).toBe(false);
    expect(await run("n")).toBe("2");
  });

  test("a save that needs a thread of the guest leaves that value out", async () => {
    const { guest, given } = await openGuest();
    await given(`import threading, time
lock = threading.Lock()
threading.Thread(target=lambda: lock.acquire() and time.sleep(50)).start()
class Locked:
    def __reduce__(self):
        with lock: return int, ()
value = Locked()`);
    expect(await guest.askStandby(SAVE, 50_000)).toMatchObject({
      value: {
        skipped: expect.arrayContaining([{ name: "value", reason: expect.stringContaining("another thread") }]),
      },
    });
  });
});

describe("a guest's waits", () => {
  test("overlapping requests are served in order", async () => {
    const { guest } = await openGuest({ standby: process.platform === "linux" });
    const replies = await Promise.all([
      guest.request({ t: "set", step: 1, name: "n", value: 1 }),
      guest.request({ t: "get", name: "n" }),
    ]);
    expect(replies[1]).toEqual({ kind: "done", value: { value: 1 } });
  });

  test("a signal or close() ends each of them", async () => {
    const { guest, launch } = await openGuest({ standby: false });
    const controller = new AbortController();
    const launching = launch({ signal: controller.signal });
    setImmediate(() => controller.abort(new Error("enough")));
    await expect(launching).rejects.toThrow("enough");

    const forever = { t: "run", step: 1, code: "while True: pass" } as const;
    const stop = new AbortController();
    expect(await guest.request(forever, { signal: stop.signal, started: () => stop.abort() })).toMatchObject({
      kind: "died",
    });
    await launch({ replacing: guest });
    const waits = [guest.request(forever, { started: () => void guest.close() }), guest.request({ t: "variables" })];
    expect(await Promise.all(waits)).toMatchObject([{ kind: "died" }, { kind: "died" }]);
  });

  test("a listener that throws costs the interpreter, and not the host", async () => {
    const { run } = await openGuest({ standby: false });
    const fail = () => {
      throw new Error("EMFILE");
    };
    expect(await run("print(1); import time; time.sleep(30)", fail)).toBe("died: unheard");
  });
});
