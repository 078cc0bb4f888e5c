// Seeded programs over a workspace's modules and real libraries are broken off after each cell, by a restart or by the
// undo of other cells. They must print what an unbroken plain interpreter does, but for what a notice has named.
import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { dataPython, root, scratch } from "../support/machine.ts";
import { openRuntime } from "../support/session.ts";
import { succeed } from "./support.ts";

const SEED = Number(process.env.CELLHOST_TEST_SEED ?? 1);
const PROGRAMS = Number(process.env.CELLHOST_TEST_PROGRAMS ?? 1);

const START = `import h, math, os, random, numpy as np
from h import CONFIG, NOTHING, Size, settings, tick
np.random.seed(1); random.seed(1)
mine, token, grid, marks = [], h.TOKEN, np.zeros(4), {math.nan: 0}
half, stream, first = grid[2:], (n for n in range(999)), None
class Own:
    count = 0
def adder(total=0):
    def add(n):
        nonlocal total
        total += n
        return total
    return add
own, add = Own(), adder()`;

/** `N` becomes a number. */
const CHANGES = [
  "h.set_rate(N)",
  "h.CONFIG['dry_run'] = N",
  "CONFIG['limits']['daily'] = N",
  "h.LIMITS['weekly'] = [N]",
  "h.CONFIG = {**h.CONFIG, 'fresh': N}",
  "first = h.ROWS[1]",
  "h.ROWS[1]['tags'].append(N)",
  "first and first['tags'].append(N)",
  "h.ROWS.append({'id': N, 'tags': mine})",
  "mine.append(h.next_id())",
  "mine.append(h.dice.randrange(99))",
  "h.recent.append(N); h.by_kind[Size.LARGE].append(N)",
  "settings.size = Size.LARGE; settings.notes.append(N)",
  "h.settings = h.Settings(notes=[N])",
  "h.hit(N % 3)",
  "h.Cache()",
  "class KindN(h.Cache): pass",
  "h.Cache.hit = lambda self, key: self.hits.update({key: N})",
  "h.cache.hit(0)",
  "h.lazy().append(N)",
  "@h.register\ndef jobN(): return N + len(mine)",
  "import plugin",
  "from plugin import export; del export",
  "h.remember(N)",
  "h.ping()",
  "tick(N)",
  "h.show.register(int, lambda value: N)",
  "setattr(h, 'extra', N)",
  "vars(h).pop('extra', None)",
  "Own.count += N; own.tag = N",
  "add(N)",
  "half += N",
  "mine.append(int(np.random.randint(99)) + random.randrange(99))",
  "marks[math.nan] += N",
  "os.environ['SHOP'] = 'N'",
  "h.db.execute('insert into t values (N)')",
  "h.shared().append(N)",
  "'stream' in globals() and next(stream)",
];

/** Each with the name that excuses a difference, if any does. */
const PROBES: [string, string?][] = [
  ["h.tax(10), h.CONFIG, CONFIG, h.LIMITS, CONFIG is h.CONFIG, h.LIMITS is CONFIG['limits']"],
  ["h.ROWS, first, first is h.ROWS[1], [row['tags'] is mine for row in h.ROWS], mine"],
  ["h.recent, h.by_kind, h._ids, h.dice.getstate()[1][-1], h._lazy, getattr(h, 'extra', None)"],
  ["settings, h.settings, settings is h.settings, settings.size is h.Size.LARGE, NOTHING is h.NOTHING"],
  ["h.cache.hits, h.hit.__self__ is h.cache, h.Cache.made, [kind.__name__ for kind in h.Cache.kinds]"],
  ["{name: job() for name, job in h.REGISTRY.items()}, h.remember.__defaults__, h.show(1), h.show('')"],
  ["getattr(h.ping, 'last', 0), tick(0), h.tick(0), tick is h.tick"],
  ["Own.count, vars(own), isinstance(own, Own), add(0), grid, half, marks[math.nan], os.environ.get('SHOP')"],
  ["token == h.TOKEN", "h.TOKEN"],
  ["h.db.execute('select n from t').fetchall()", "h.db"],
  ["h.shared()", "h.shared"],
  ["'stream' in globals() and stream.gi_frame.f_locals.get('n')", "stream"],
];
const PROBE = PROBES.map(([code]) => `print(${code})`).join("\n");

function cellsOf(seed: number, count: number): string[] {
  const change = fc.tuple(fc.constantFrom(...CHANGES), fc.nat(99));
  const cell = fc.array(change, { minLength: 3, maxLength: 6 });
  return fc
    .sample(fc.noBias(cell), { seed, numRuns: count })
    .map((changes) => changes.map(([code, n]) => code.replace(/N(?![A-Za-z])/g, `${n}`)).join("\n"));
}

function withModules() {
  const place = scratch();
  cpSync(join(import.meta.dirname, "shop"), place.workspace, { recursive: true });
  return place;
}

function unbroken(cells: string[]): string[][] {
  const { workspace } = withModules();
  const input = JSON.stringify([START, ...cells.map((cell) => `${cell}\n${PROBE}`)]);
  const env = { PYTHONPATH: workspace };
  const plain = [join(root, "test/libraries/plain.py")];
  const outputs: string[] = JSON.parse(execFileSync(dataPython, plain, { input, env, encoding: "utf8" }));
  return outputs.slice(1).map((output) => output.split("\n"));
}

const seeds = Array.from({ length: PROGRAMS }, (_, at) => SEED + at);

test.for(seeds.flatMap((seed) => ["restart", "undo", "mixture"].map((how) => ({ seed, how }))))(
  "a program that meets a $how after each cell prints what an unbroken one does (seed $seed)",
  { timeout: 120_000 },
  async ({ seed, how }) => {
    const offset = 1000 * seed + how.length;
    const [cells, others] = [cellsOf(offset, 8), cellsOf(-offset, 16)];
    const expected = unbroken(cells);
    const { workspace, stateDir } = withModules();
    const runtime = await openRuntime({ python: dataPython, workspace, stateDir });
    // A running thread keeps every standby from taking over.
    const thread = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()";
    let session = await runtime.open({ name: "shop" });
    await succeed(session, `${START}\n${thread}`);
    const notices: string[] = [];
    for (const [at, cell] of cells.entries()) {
      if (how === "restart" || (how === "mixture" && at % 2 === 0)) {
        await session.close();
        session = await runtime.open({ name: "shop" });
        notices.push(...(await succeed(session, thread)).notices);
      } else {
        const pid = (await succeed(session, "os.getpid()")).repr;
        for (const other of others.splice(0, 2)) await succeed(session, other);
        notices.push(...(await session.undo({ cells: 2 })).notices);
        expect((await succeed(session, "os.getpid()")).repr).toBe(pid);
      }
      const { stdout } = await succeed(session, `${cell}\n${PROBE}`);
      const excused = (lines: string[] = []) =>
        PROBES.map(([, name], line) => (name && notices.join().includes(`\`${name}\``) ? name : lines[line]));
      expect(excused(stdout.split("\n")), `${cells.slice(0, at + 1).join("\n\n")}\n${notices.join("\n")}`).toEqual(
        excused(expected[at]),
      );
    }
  },
);
