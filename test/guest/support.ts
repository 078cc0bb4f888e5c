import { onTestFinished } from "vitest";
import type { Language } from "../../src/core/cell.ts";
import { DEFAULT_LIMITS, type Limits, type SandboxOptions } from "../../src/core/options.ts";
import type { Guest } from "../../src/guest/guest.ts";
import { type GuestSpec, launchGuest } from "../../src/guest/launcher.ts";
import { languageOf } from "../../src/languages/index.ts";
import { findNode, findPython } from "../../src/sandbox/interpreters.ts";
import { createSandbox } from "../../src/sandbox/sandbox.ts";
import { scratch } from "../support/machine.ts";

export const SEGFAULT = "import ctypes; ctypes.string_at(0)";

interface Options {
  language?: Language;
  python?: string;
  limits?: Partial<Limits>;
  sandbox?: SandboxOptions | false;
  standby?: boolean;
  /** A command line to run the supervisor inside, in place of a sandbox's. */
  prefix?: string[];
}

/** A guest with no kernel above it, and the steps that a kernel would take with it. */
export async function openGuest(given: Options = {}) {
  const { language = "python", python = process.env.CELLHOST_TEST_PYTHON, limits, sandbox: options = {} } = given;
  const { workspace, stateDir } = scratch();
  const sandbox = await createSandbox({ options, workspace, stateDir, protect: [] });
  const site = {
    workspace,
    sandbox: {
      ...sandbox,
      confine: (job) => sandbox.confine(job).then((made) => ({ ...made, prefix: given.prefix ?? made.prefix })),
    },
    limits: { ...DEFAULT_LIMITS, ...limits },
    preload: () => [],
    interpreter: async () =>
      language === "python" ? findPython({ python, workspace, stateDir, sandbox: options }) : findNode(),
  };
  const standby = given.standby ?? languageOf(language).keepsStandby();
  const launch = (more: Partial<GuestSpec> = {}) => launchGuest(site, { language, standby, ...more });
  const { guest } = await launch();
  onTestFinished(() => guest.close().finally(sandbox.close));
  return { guest, workspace, launch, ...driver(guest) };
}

function driver(guest: Guest) {
  let step = 0;
  const send = async (code: string, onOutput = () => {}) => {
    guest.onOutput = onOutput;
    const reply = await guest.request({ t: "run", step: ++step, code }, { timeoutMs: 40_000 });
    await guest.settled();
    return reply;
  };
  /** Gives the last value, or the error. */
  const run = async (code: string, onOutput?: () => void): Promise<string | undefined> => {
    const reply = await send(code, onOutput);
    if (reply.kind !== "done") return reply.kind === "died" ? `died: ${reply.death.kind}` : reply.reason;
    const { repr, error } = reply.value as { repr?: string; error?: { name: string; message: string } };
    return error ? `${error.name}: ${error.message}` : repr;
  };
  return {
    run,
    step: () => step,
    /** Runs code that must not fail. */
    async given(code: string) {
      const reply = await send(code);
      if (reply.kind !== "done" || (reply.value as { error?: unknown }).error) throw new Error(JSON.stringify(reply));
    },
    /** Runs the code, crashes and rolls back. Gives the notices. */
    async crash(code = "") {
      const outcome = await run(`${code}\n${SEGFAULT}`);
      if (outcome !== "died: killed") throw new Error(`It did not crash: ${outcome}`);
      if (!(await guest.promote())) throw new Error(`No rollback: ${guest.standby?.unsafe ?? guest.noStandby}`);
      return guest.takeoverNotices.join(" ");
    },
    goTo: (from: number) => guest.switchTo(from, ++step),
  };
}
