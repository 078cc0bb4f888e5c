import assert from "node:assert/strict";
import { ok, run } from "./isolate.mjs";

/** A cell of the agent's default session wrecks a repository, and a person undoes that. */
export async function wreckAndUndo(at, execute, env) {
  const ways = { "from the command line": () => at.cellhost(["undo"], env) };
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
