// From a Python program: the client beside the library and ipykernel, and each adapter beside its framework's own executor.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { median, root, run, scratch, time, withRuntime } from "./support.mjs";

const ROUNDS = 5;
const CALLS = 200;
const python = join(root, ".cache/frameworks/bin/python");
const WORK = {
  open: "open and first result",
  cell: "trivial cell",
  call: "call to a function",
  set: "100 MB DataFrame in",
  get: "100 MB DataFrame out",
  command: "shell command",
};
const PEERS = {
  jupyter: "ipykernel",
  smolagents: "LocalPythonExecutor",
  dspy: "LocalInterpreter",
  pydantic_ai: "LocalWorkspaceBackend",
  deepagents: "LocalShellBackend",
};

export default async function fromPython() {
  execFileSync(process.execPath, [join(root, "scripts/setup.mjs"), "--frameworks"], { stdio: "inherit" });
  const { workspace: home, stateDir } = scratch();
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    PYTHONPATH: join(root, "python"),
    CELLHOST_STATE_DIR: stateDir,
    LITELLM_LOCAL_MODEL_COST_MAP: "True",
  };
  const inPython = (...args) => execFileSync(python, args, { env, stdio: ["ignore", "pipe", 2] });
  const measure = (...args) => JSON.parse(inPython(join(root, "bench/client.py"), ...args));
  inPython("-m", "cellhost.jupyter", "install", "--user");

  const rounds = [];
  for (let round = 0; round <= ROUNDS; round++) {
    const pairs = Object.keys(PEERS).map((name) => [name, [measure(name, "ours"), measure(name, "theirs")]]);
    rounds.push({ library: await library(), client: measure("client"), ...Object.fromEntries(pairs) });
  }
  const middle = (figure) => median(ROUNDS, (round) => figure(rounds[round]));

  const rows = [];
  for (const key of Object.keys(rounds[0].client)) {
    rows.push({
      "work (ms)": `client: ${WORK[key]}`,
      cellhost: await middle((it) => it.client[key]),
      peer: await middle((it) => it.jupyter[1][key]),
      "which peer": PEERS.jupyter,
      ...(key in rounds[0].library && {
        "more than the library (target < 0.3)": await middle((it) => it.client[key] - it.library[key]),
      }),
    });
  }
  for (const [name, peer] of Object.entries(PEERS)) {
    for (const key of Object.keys(rounds[0][name][0])) {
      const [cellhost, theirs] = await Promise.all([0, 1].map((side) => middle((it) => it[name][side][key])));
      rows.push({ "work (ms)": `${name}: ${WORK[key]}`, cellhost, peer: theirs, "which peer": peer });
    }
  }
  return rows;
}

/** The same as client.py does. */
function library() {
  return withRuntime({ python, tools: { one: { readOnly: true, execute: () => 1 } } }, async (runtime) => {
    const session = await runtime.open();
    const calls = `total = 0\nfor n in range(${CALLS}): total += tools.one()\ntotal`;
    return {
      cell: await median(200, (n) => time(() => run(session, `${n} + 1`, n + 1))),
      call: (await median(8, () => time(() => run(session, calls, CALLS)))) / CALLS,
    };
  });
}
