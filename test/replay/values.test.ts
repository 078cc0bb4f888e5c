import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { ask, resume } from "../../src/agent/index.ts";
import type { Cell, Language, RunEvent, RuntimeOptions } from "../../src/index.ts";
import { exportCassette } from "../../src/runs/cassette.ts";
import { dataPython, root, scratch } from "../support/machine.ts";
import { repl, serveModel, turns } from "../support/model.ts";
import { openRuntime } from "../support/session.ts";

const yes = (cell: Cell) => ({ answers: Object.fromEntries((cell.gates ?? []).map(({ id }) => [id, true])) });
const PYTHON = process.env.CELLHOST_TEST_PYTHON;

/** A named session that suspends at `send`, and that each resume finds in a new runtime. */
async function mailer(language: Language, options: RuntimeOptions = {}) {
  const { folder, workspace, stateDir } = scratch();
  const sent: unknown[] = [];
  const events: RunEvent[] = [];
  const tools = { send: { effects: ["email"], execute: ({ v }: { v: unknown }) => sent.push(v) } };
  const onEvent = (event: RunEvent) => events.push(event);
  const open = async () => {
    const all = { workspace, stateDir, tools, onEvent, python: PYTHON, approve: "suspend" as const, ...options };
    const runtime = await openRuntime(all);
    return { runtime, session: await runtime.open({ name: "chat", language }) };
  };
  let now = await open();
  async function run(code: string) {
    const cell = await now.session.run(code);
    expect(cell.error?.traceback).toBeUndefined();
    return cell;
  }
  async function approveLater(cell: Cell) {
    expect(cell.status).toBe("suspended");
    await now.runtime.close();
    now = await open();
    const next = await now.session.resume(yes(cell));
    expect([next.error?.traceback, next.notices.filter((text) => text.includes("unused"))]).toEqual([undefined, []]);
    return next;
  }
  async function replays(prepare?: () => void) {
    const { runtime, session } = now;
    await session.close();
    writeFileSync(join(folder, "cassette.json"), exportCassette(stateDir, session.runId));
    for (const source of [session.runId, join(folder, "cassette.json")]) {
      prepare?.();
      expect((await runtime.replay(source)).divergence).toBeUndefined();
    }
  }
  const values = () => events.flatMap((event) => (event.type === "cell.values" ? Object.values(event.values) : []));
  return { workspace, sent, run, approveLater, replays, recorded: () => values().flat() };
}

const EVERY_FORM = {
  python: {
    earlier: `import dataclasses, time, uuid, datetime as dt, helper
from time import time as clock
from datetime import datetime, date, timezone
from uuid import uuid4
now = datetime.now
@dataclasses.dataclass
class Row:
    id: object = dataclasses.field(default_factory=uuid4)
def stamp(): return time.time_ns()`,
    all: `[str(each) for each in (clock(), time.time(), stamp(), now(), datetime.now(timezone.utc), datetime.utcnow(),
  datetime.now(tz=timezone.utc), dt.datetime.today(), date.today(), time.strftime("%c"), time.localtime(), time.gmtime(None),
  time.ctime(), time.asctime(), uuid4(), uuid.uuid1(), getattr(uuid, "uuid7", uuid4)(), Row(), helper.stamp())]`,
    twice: (all: string) => `a = ${all}\ntools.send(v=a)\nb = ${all}\ntools.send(v=b)\nresult = [a, b, time.time()]`,
    file: ["helper.py", "import time\ndef stamp(): return time.time()"],
  },
  javascript: {
    earlier: `import nodeCrypto, { randomUUID as named } from "node:crypto";
import * as whole from "crypto";
const { randomUUID } = require("node:crypto");
function stamp() {
  return [Date.now(), named()];
}
class Row { at = new Date(); static make() { return [new Row().at, 1e15/Date.now()]; } }
const arrow = () => new Date;`,
    all: `[Date.now(), new Date(), Date(), globalThis.Date.now(), arrow(), stamp(), Row.make(), crypto.randomUUID(), randomUUID(),
  nodeCrypto.randomUUID(), whole.randomUUID(), (await import("node:crypto")).webcrypto.randomUUID(), require("./helper.cjs")()]`,
    twice: (all: string) =>
      `const a = ${all};\nawait tools.send({ v: a });\nconst b = ${all};\nawait tools.send({ v: b });\nresult = [a, b, Date.now()]`,
    file: ["helper.cjs", 'module.exports = () => require("node:crypto").randomUUID();'],
  },
};

const NEW_REPOSITORY = "git init -qb main; git config user.name Ann; git config user.email ann@example.com; echo > f";
const HISTORY = `set -e; git checkout -b side; echo side > g; git add g; git commit -F - <<'EOF'
Don't mind this & that
EOF
git checkout main; echo main >> f; git -C . commit -am "R & D"; git merge --no-edit side; git tag -am one v1
git checkout -b rebased side; git cherry-pick main^; git commit --amend -m picked; git rebase -f side; git checkout main
echo more >> f; git stash`;
const EVERY_START = {
  python: `command = "git commit --allow-empty -m way"
!git commit --allow-empty -m way
subprocess.run(command.split(), check=True)
subprocess.run(command, shell=True, env={"PATH": os.environ["PATH"]})
subprocess.Popen(["sh", "-c", command]).wait()
system(command)
os.system(command.encode())
await (await asyncio.create_subprocess_exec(*command.split())).wait()`,
  javascript: `const command = "git commit --allow-empty -m way", args = command.split(" ").slice(1);
execSync(command);
cp.execSync(command, { env: { PATH: process.env.PATH } });
cp.execFileSync("git", args);
cp.spawnSync(command, { shell: true });
await require("util").promisify(cp.exec)(command);
await require("util").promisify(cp.execFile)("git", args);
await require("events").once(cp.spawn("git", args), "exit");`,
};

describe.for(["python", "javascript"] as const)("in %s", (language) => {
  const either = (python: string, javascript: string) => (language === "python" ? python : javascript);

  test("each way to the time or a UUID repeats over several resumes, and in a replay", async () => {
    const { earlier, all, twice, file } = EVERY_FORM[language];
    const { workspace, sent, run, approveLater, replays } = await mailer(language);
    writeFileSync(join(workspace, file[0]), file[1]);
    await run(earlier);
    const first = await run(twice(all));
    const second = await approveLater(first);
    const beforeLast = Date.now();
    const last = await approveLater(second);
    expect(sent).toEqual([first.gates?.[0].args.v, second.gates?.[0].args.v]);
    expect(sent[0]).not.toEqual(sent[1]);
    const [a, b, live] = last.result as [unknown, unknown, number];
    expect([a, b]).toEqual(sent);
    expect(live * (language === "python" ? 1000 : 1)).toBeGreaterThanOrEqual(beforeLast);
    await replays();
  });

  test("a loop that waits for a deadline ends, leaves a bounded record, and shifts no other value", async () => {
    const { run, approveLater, recorded } = await mailer(language);
    const cell = await run(
      either(
        "import time\ndef now(): return time.time()\nend = now() + 0.3\nwhile now() < end: pass\ntools.send(v=now())",
        "const end = Date.now() + 300; while (Date.now() < end); await tools.send({ v: Date.now() })",
      ),
    );
    expect(recorded().length).toBeLessThanOrEqual(10_002);
    expect((await approveLater(cell)).status).toBe("ok");
  });

  test("a wait that takes more rounds in a resume does not find its deadline past", async () => {
    const { workspace, run, approveLater } = await mailer(language, { history: false });
    writeFileSync(join(workspace, "rounds"), "1");
    const cell = await run(
      either(
        "import time\nstart = time.time()\nseen = [time.time() for _ in range(int(open('rounds').read()))]\ntools.send(v=start)\nresult = seen[-1] * 1000",
        "const start = Date.now();\nconst seen = Array.from({ length: +require('fs').readFileSync('rounds') }, () => Date.now());\nawait tools.send({ v: start });\nresult = seen.at(-1)",
      ),
    );
    writeFileSync(join(workspace, "rounds"), "3");
    const resumedAt = Date.now();
    expect((await approveLater(cell)).result).toBeLessThan(resumedAt);
  });

  const sh = (command: string, options = "") =>
    either(
      `bash(${JSON.stringify(command)}${options}).stdout`,
      `(await bash(${JSON.stringify(command)}${options})).stdout`,
    );

  test("commits, merges, tags and stashes have the same ids in a resume and a replay", async () => {
    const { workspace, sent, run, approveLater, replays } = await mailer(language);
    await run(
      either(
        "import asyncio, os, subprocess\nfrom os import system",
        'import cp, { execSync } from "node:child_process"',
      ),
    );
    const env = { PATH: process.env.PATH, GIT_AUTHOR_DATE: "@1000000000", GIT_COMMITTER_DATE: "@1000000000" };
    const startAfresh = () =>
      execSync(`rm -rf .git g; ${NEW_REPOSITORY}; git add f; git commit -m first`, { cwd: workspace, env });
    startAfresh();
    const cell = await run(`${sh(HISTORY)};\n${EVERY_START[language]}
${either("tools.send(v=", "await tools.send({ v: ")}${sh("git show-ref")}${either(")", "})")}`);
    await delay(1100);
    expect((await approveLater(cell)).status).toBe("ok");
    const git = (command: string) => execSync(`git ${command}`, { cwd: workspace, encoding: "utf8" });
    expect(sent).toEqual([git("show-ref")]);
    expect(sent[0]).toMatch(/refs\/stash.*refs\/tags\/v1/s);
    expect(git("log --format=%s").match(/^way$/gm)).toHaveLength(7);
    await replays(startAfresh);
  });

  test("git's dates and zones are what they would be outside a cell", async () => {
    const { run } = await mailer(language);
    const dates = async (command: string) =>
      (await run(`result = ${sh(`(${command}) >/dev/null; git log -1 --date=raw --format='%ad,%cd'`)}`)).result;
    const start = Math.floor(Date.now() / 1000);
    const first = String(await dates(`${NEW_REPOSITORY}; git add f; TZ=IST-5:30 git commit -m first`));
    expect(first).toMatch(/^(\d+ \+0530),\1\n$/);
    expect(Number.parseInt(first, 10)).toBeGreaterThanOrEqual(start);
    expect(Number.parseInt(first, 10)).toBeLessThanOrEqual(Date.now() / 1000);
    for (const command of [
      "git checkout -b side; echo >> f; git commit -am old --date='1000000000 -0700'",
      "git commit --amend -m amended",
      "git checkout main; git commit --allow-empty -m on; git checkout side; git rebase main",
      "git checkout main; git cherry-pick side",
    ]) {
      const [author, committer] = String(await dates(command)).split(",");
      expect([author, Number.parseInt(committer, 10) >= start]).toEqual(["1000000000 -0700", true]);
    }
    await run(`${either("import os; os.environ", "process.env")}["GIT_COMMITTER_DATE"] = "1100000000 +0100"`);
    expect(await dates("git commit --allow-empty -m own")).toMatch(/,1100000000 \+0100\n$/);
  });

  test("only a command that commits in the foreground is given a date", async () => {
    const { run, recorded } = await mailer(language);
    const show = "env | grep -c '^GIT_.*_DATE'";
    for (const command of [show, `git status; ${show}`, `: "git commit"; ${show}`, `git tag; ${show} & wait`]) {
      expect((await run(`result = ${sh(command)}`)).result, command).toBe("0\n");
    }
    const job = await run(
      either(
        `job = bash("git tag 2>/dev/null; ${show}", background=True); job.wait(); result = job.output()`,
        `const job = await bash("git tag 2>/dev/null; ${show}", { background: true }); await job.wait(); result = job.output()`,
      ),
    );
    expect([job.result, recorded()]).toEqual(["0\n", []]);
    expect((await run(`result = ${sh(`git tag -l 'a & b' 2>&- && :; ${show}`)}`)).result).toBe("2\n");
    const own = await run(either("import os; result = list(os.environ)", "result = Object.keys(process.env)"));
    expect(String(own.result)).not.toMatch(/GIT_\w+_DATE/);
  });

  test("secrets are never recorded", async () => {
    const { run, recorded } = await mailer(language);
    await run(
      either(
        "import os, secrets\nsecrets.token_hex(), os.urandom(16)",
        "require('crypto').randomBytes(16); crypto.getRandomValues(new Uint8Array(16))",
      ),
    );
    expect(recorded()).toEqual([]);
  });

  test("values outlast a host that is killed at a gate", async () => {
    const { folder, workspace, stateDir } = scratch();
    const code = either(
      "import time, uuid\nfor n in (1, 2): tools.pay(n=n, key=str(uuid.uuid4()), at=time.time())",
      "for (const n of [1, 2]) await tools.pay({ n, key: crypto.randomUUID(), at: new Date() })",
    );
    const script = JSON.stringify({ folder, language, steps: [code], stickAtGate: 2 });
    const host = spawn(process.execPath, [join(import.meta.dirname, "payments-host.mjs"), script]);
    onTestFinished(() => void host.kill("SIGKILL"));
    host.stdout.on("data", (text) => String(text).includes("stuck") && host.kill("SIGKILL"));
    await once(host, "exit");

    const paid: unknown[] = [];
    const tools = { pay: { effects: ["payment"], execute: (args: unknown) => paid.push(args) } };
    const runtime = await openRuntime({ workspace, stateDir, tools, approve: () => true });
    const session = await runtime.open({ name: "payroll" });
    const waiting = session.unfinished?.calls[1].args;
    expect([(await session.resume()).status, paid]).toEqual(["ok", [waiting]]);
  });

  test("a cassette of format 2 gives its values back", async () => {
    const runtime = await openRuntime({ python: PYTHON });
    const report = await runtime.replay(join(root, `test/fixtures/formats/cassette-2-${language}.json`));
    expect([report.divergence, report.cells]).toEqual([undefined, 2]);
  });
});

test("masking leaves alone a reading that looks like a card", async () => {
  const { run, approveLater, sent } = await mailer("javascript", { pii: true });
  const cell = await run(
    "Date.now = () => 4111111111111111;\nconst at = Date.now();\nawait tools.send({ v: at % 1000 })",
  );
  expect([(await approveLater(cell)).status, sent]).toEqual(["ok", [111]]);
});

test("libraries and threads have the live clock, and shift nothing", async () => {
  const { workspace, run, approveLater, recorded } = await mailer("python", { history: false });
  writeFileSync(join(workspace, "rounds"), "2");
  const cell = await run(`import logging, threading, time
rounds = range(int(open("rounds").read()))
made = [logging.makeLogRecord({}).created for _ in rounds]
thread = threading.Thread(target=lambda: [time.time() for _ in rounds])
thread.start(); thread.join()
tools.send(v=time.time())
result = made[0] * 1000`);
  expect(recorded()).toHaveLength(3);
  writeFileSync(join(workspace, "rounds"), "50");
  const resumedAt = Date.now();
  expect((await approveLater(cell)).result).toBeGreaterThanOrEqual(resumedAt);
});

test("%%bash is given git's dates, unless it leaves something running", async () => {
  const { run } = await mailer("python");
  const count = async (end: string) =>
    (await run(`%%bash\ngit tag -l 'a & b' 2>&-\nenv | grep -c '^GIT_.*_DATE' ${end}`)).stdout;
  expect([await count(""), await count("& wait")]).toEqual(["2\n", "0\n"]);
});

test("a forked child does not repeat its parent's UUIDs", async () => {
  const { run, approveLater } = await mailer("python");
  const cell = await run(`import os, uuid
child = os.fork()
id = str(uuid.uuid4())
if not child:
    open("id", "w").write(id)
    os._exit(0)
os.waitpid(child, 0)
tools.send(v=id)
result = id != open("id").read()`);
  expect((await approveLater(cell)).result).toBe(true);
});

test("Python's classes stay the real ones, and its functions behave as before", async () => {
  const { run, approveLater } = await mailer("python");
  await run(`import _datetime, copy, pickle, sqlite3, time, uuid
from datetime import date, datetime, timezone
class Mine(datetime): pass
class Timer:
    clock = time.time
held = [time.time, time.strftime, datetime.now, uuid.uuid4, Timer(), Mine.now(), datetime.now()]`);
  const cell =
    await run(`assert datetime is _datetime.datetime and type(datetime.now()) is datetime and type(date.today()) is date
assert type(Mine.now()) is type(Mine.utcnow()) is type(Mine.today()) is type(held[5]) is Mine
assert datetime.now(timezone.utc).tzinfo is timezone.utc and datetime.utcnow().tzinfo is None
assert repr(held[6]).startswith("datetime.datetime(") and repr(time.time) == "<built-in function time>"
assert held[:4] == [time.time, time.strftime, datetime.now, uuid.uuid4] == pickle.loads(pickle.dumps(held[:4]))
assert copy.deepcopy(time.time) is time.time and held[4].clock() > 0 and uuid.uuid4().version == 4
assert time.strftime("%Y", time.gmtime(0)) == "1970"
assert sqlite3.connect(":memory:").execute("select ?", [held[6]]).fetchone() == (str(held[6]),)
tools.send(v=1)`);
  expect((await approveLater(cell)).status).toBe("ok");
});

test("pandas and pydantic take the values, and make them", async () => {
  const { run, approveLater } = await mailer("python", { python: dataPython });
  await run(`import numpy as np, pandas as pd, pydantic, time, uuid
from datetime import datetime
class Order(pydantic.BaseModel):
    id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)
    at: datetime = pydantic.Field(default_factory=datetime.now)
    seconds: float = pydantic.Field(default_factory=time.time)`);
  const cell =
    await run(`assert pd.Series([datetime.now()]).dtype.kind == np.datetime64(datetime.now()).dtype.kind == "M"
tools.send(v=[Order().model_dump_json(), str(pd.Timestamp.now()), str(pd.Timestamp.now("UTC")), str(pd.Timestamp.today())])`);
  expect((await approveLater(cell)).status).toBe("ok");
});

test("Date stays the real one, and a function keeps its text", async () => {
  const { run } = await mailer("javascript");
  const cell = await run(`class Mine extends Date {}
const own = (Date) => Date.now();
const stamp = () => new Date().getTime();
result = [new Date().constructor === Date, new Mine() instanceof Date, structuredClone(new Date()) instanceof Date,
  /^\\d{4}-/.test(require("util").inspect(new Date())), own({ now: () => "mine" }), String(stamp), String(Date)]`);
  const texts = ["mine", "() => new Date().getTime()", "function Date() { [native code] }"];
  expect(cell.result).toEqual([true, true, true, true, ...texts]);
});

test("the host drops values of the wrong shape, and those past its limit", async () => {
  const { run, recorded } = await mailer("python");
  await run(`from cellhost_guest.channel import channel
for values in (None, {"t1": ["ada@example.com"]}, {"__proto__": ["1"]}, {"u1": ["1"]}, {"t1": [1]}, {"t1": ["7"]}, {"t1": ["1"] * 100_000}):
    channel.send({"t": "values", "values": values})`);
  expect(recorded()).toEqual(["7"]);
});

test("a resumed agent's cells get their values again, and repeat no call", async () => {
  const cells = ["import time, uuid\nkey = str(uuid.uuid4())", "tools.pay(key=key, at=time.time())", "FINAL(key)"];
  const script = turns(cells.map((code) => repl(code)));
  const model = await serveModel((asked) => (asked.prompt.includes("No more code") ? "Nearly." : script(asked)));
  const paid: unknown[] = [];
  const tools = { pay: { execute: ({ key }: { key: string }) => paid.push(key) } };
  const runtime = await openRuntime({ tools, model: model.choice() });
  const { runId } = await ask(runtime, { question: "?", maxTurns: 2 });
  const last = await resume(runtime, runId, { maxTurns: 3 });
  expect([last.ending, paid]).toEqual(["final", [last.answer]]);
  expect(await runtime.replay(last.runId)).toMatchObject({ matched: true, cells: 3 });
});
