// Random file operations, outside edits, undos, redos and kills, against a model that holds whole trees in memory.
// CELLHOST_TEST_SEED varies the run, and CELLHOST_TEST_MOVES lengthens it.
import { rmSync, watch, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { expect, test } from "vitest";
import { scratch } from "../support/machine.ts";
import { ok, otherHost, treeOf } from "./support.ts";

const SEED = Number(process.env.CELLHOST_TEST_SEED ?? 1);
const MOVES = Number(process.env.CELLHOST_TEST_MOVES ?? 200);
const HISTORY = 20;
const PATHS = ["a", "b", "c", "a/x", "a/y", "b/x", "b/y", "a/x/p", "a/x/q", "c/é ü"];

type Tree = Record<string, string>;
type Step = { before: Tree; after: Tree; value: number; renames: boolean };

const differing = (a: Tree, b: Tree) => Object.keys({ ...a, ...b }).filter((path) => a[path] !== b[path]);
const isFolder = (entry?: string) => entry?.startsWith("folder") ?? false;

/** Of a file's mode and its one line, the part that the step changed goes back if nothing else has changed it. */
function merged(before = "", after = "", now = ""): string | undefined {
  const [was, is, has] = [before, after, now].map((entry) => /^file (\d+) (.*)/s.exec(entry)?.slice(1));
  if (!was || !is || !has || (has[1] !== is[1] && was[1] !== is[1] && has[1] !== was[1])) return undefined;
  return `file ${has[0] === is[0] ? was[0] : has[0]} ${has[1] === is[1] ? was[1] : has[1]}`;
}

/** Each path goes back if it is as the step left it or can be merged, as far as the result is still a tree. */
function takeBack(now: Tree, { before, after }: Step): Tree {
  const target = (path: string) =>
    now[path] === after[path] ? before[path] : merged(before[path], after[path], now[path]);
  for (let going = differing(before, after).filter((path) => now[path] === after[path] || target(path)); ; ) {
    const pairs = Object.keys({ ...now, ...before }).map((path) => [
      path,
      going.includes(path) ? target(path) : now[path],
    ]);
    const result: Tree = Object.fromEntries(pairs.filter(([, entry]) => entry));
    const stuck = (path: string) =>
      (result[path] && path.includes("/") && !isFolder(result[dirname(path)])) ||
      (!isFolder(result[path]) && Object.keys(now).some((inner) => dirname(inner) === path && result[inner]));
    if (!going.some(stuck)) return result;
    going = going.filter((path) => !stuck(path));
  }
}

test(`undo and redo agree with a simple model, through edits and kills (seed ${SEED})`, {
  timeout: 60_000 + 300 * MOVES,
}, async () => {
  let state = SEED;
  const below = (limit: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  const pick = <T>(list: T[]) => list[below(list.length)] as T;
  const where = scratch();
  const look = () => treeOf(where.workspace);
  const done = { undo: 0, redo: 0, left: 0, kill: 0 };
  let host = otherHost(where);
  let [value, serial] = [0, 0];
  let steps: Step[] = [];
  let undone: { steps: Step[]; step: Step }[] = [];

  await ok(
    host,
    `import os, pathlib, shutil
value = 0
def attempt(*actions):
    for action in actions:
        try: action()
        except OSError: pass
def remove(path): shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.remove(path)
def write(path, text, mode):
    with open(path, mode) as file: file.write(text)`,
  );

  function action(): string {
    const path = JSON.stringify(pick(PATHS));
    return pick([
      `write(${path}, "text ${++serial}", "w")`,
      `write(${path}, "text ${++serial}", "w")`,
      `write(${path}, " and ${++serial}", "a")`,
      `os.makedirs(${path})`,
      `remove(${path})`,
      `(remove(${path}), os.mkdir(${path}))`,
      `os.symlink("/nowhere/${++serial}", ${path})`,
      `os.chmod(${path}, ${pick(["0o700", "0o755", "0o750"])})`,
    ]);
  }

  async function cell(): Promise<void> {
    const before = look();
    const renames = below(10) === 0;
    const actions = renames
      ? [`os.rename(${JSON.stringify(pick([...Object.keys(before), "a"]))}, ${JSON.stringify(pick(PATHS))})`]
      : Array.from({ length: 1 + below(5) }, action);
    const next = ++serial;
    const { files } = await ok(
      host,
      `value = ${next}\nattempt(${actions.map((each) => `lambda: ${each}`).join(", ")})`,
    );
    const after = look();
    const notFolder = (entry?: string) => entry !== undefined && !isFolder(entry);
    const changed = differing(before, after).filter((path) => notFolder(before[path]) || notFolder(after[path]));
    expect(files.flatMap(({ path }) => (path.endsWith("/") ? [] : path)).sort()).toEqual(changed.sort());
    steps = [...steps, { before, after, value, renames }].slice(-HISTORY);
    [value, undone] = [next, []];
  }

  function edit(): void {
    // A rename goes back with the edits made since, which this model does not follow.
    if (undone.some(({ step }) => step.renames)) return;
    steps = steps.slice(steps.findLastIndex(({ renames }) => renames) + 1);
    const [path, tree] = [pick(PATHS), look()];
    if (path.includes("/") && !isFolder(tree[dirname(path)])) return;
    const removes = below(3) === 0;
    if (removes || !tree[path]?.startsWith("file"))
      rmSync(join(where.workspace, path), { recursive: true, force: true });
    if (!removes) writeFileSync(join(where.workspace, path), `by hand ${++serial}`);
  }

  async function rewind(redo: boolean, killed: boolean): Promise<void> {
    const cells = Math.min(1 + below(3), steps.length);
    const taken = redo ? undone.slice(-1).map(({ step }) => step) : steps.slice(steps.length - cells);
    if (taken.length === 0) return;
    const start = { tree: look(), value };
    const goal = { tree: taken.reduceRight(takeBack, start.tree), value: (taken[0] as Step).value };
    const move = () => (redo ? host.redo() : host.undo({ cells }));
    let happened = true;

    if (killed) {
      await host.checkpoint();
      // Half of the kills come at the first change to a file, and the others at some time during the variables' turn.
      const stop = new AbortController();
      const touched = new Promise((resolve) => watch(where.workspace, { signal: stop.signal }, resolve));
      await Promise.race([move().catch(() => {}), below(2) ? touched : delay(below(30))]);
      await host.kill();
      stop.abort();
      host = otherHost(where);
      happened = (await host.get("value")) === goal.value;
      done.kill++;
    } else {
      try {
        const plan = redo ? undefined : await host.undo({ cells, dryRun: true });
        expect(look()).toEqual(start.tree);
        const { files, left } = await move();
        if (plan) expect({ files, left }).toEqual({ files: plan.files, left: plan.left });
        const oldest = (taken[0] as Step).before;
        if (taken.length === 1) {
          const { after } = taken[0] as Step;
          const unreached = differing(oldest, after).filter(
            (path) => goal.tree[path] !== oldest[path] && !merged(oldest[path], after[path], start.tree[path]),
          );
          expect(left.map(({ path }) => path)).toEqual(unreached.sort());
        }
        done[redo ? "redo" : "undo"]++;
        done.left += left.length;
      } catch (error) {
        // A state that only a standby held is gone after a restart.
        if (!/no longer held/.test(String(error))) throw error;
        happened = false;
      }
    }

    expect({ tree: look(), value: await host.get("value") }).toEqual(happened ? goal : start);
    if (!happened) return;
    value = goal.value;
    if (redo) steps.push(...(undone.pop()?.steps ?? []));
    else
      undone.push({
        steps: steps.splice(-cells),
        step: {
          before: start.tree,
          after: goal.tree,
          value: start.value,
          renames: taken.some(({ renames }) => renames),
        },
      });
  }

  for (let move = 0; move < MOVES; move++) {
    const dice = below(100);
    if (dice < 48) await cell();
    else if (dice < 63) edit();
    else await rewind(undone.length > 0 && below(2) === 0, dice >= 96);
  }
  for (const [what, times] of Object.entries(done)) expect(times, what).toBeGreaterThan(0);
});
