// The Node guest. docs/protocol.md describes what it speaks.
import { syncBuiltinESMExports } from "node:module";
import { messageOf } from "../../src/core/errors.ts";
import { Buffer, process } from "./builtins.ts";
import { receive, useReader } from "./calls.ts";
import { interruptCell, reportCell, startCell } from "./cell.ts";
import { MAIN_FD, send, sendStarted, useNonce } from "./channel.ts";
import { markEnvironment } from "./checkpoint/environment.ts";
import { installRerun } from "./checkpoint/rerun.ts";
import { restore } from "./checkpoint/restore.ts";
import { save } from "./checkpoint/save.ts";
import { installToString } from "./compile/marks.ts";
import { type Hello, type Reply, type Request, readFrames } from "./frames.ts";
import { installGitDates } from "./git-dates.ts";
import { exit } from "./given/finishing.ts";
import { setGlobalTools } from "./given/global-tools.ts";
import { installGiven } from "./given/index.ts";
import { setToolNames } from "./given/tools.ts";
import { installToolbox, listToolbox } from "./given/user-toolbox.ts";
import { closeInspector } from "./inspector.ts";
import { startWatchdog } from "./interrupts.ts";
import { toJson } from "./json.ts";
import { forgetPackages, importFrom, installModules } from "./modules.ts";
import { assign, lookUp } from "./namespace.ts";
import { installOutput, writeAll } from "./output.ts";
import { installRandom } from "./random.ts";
import { takeFile } from "./rlm.ts";
import { Unwind } from "./running.ts";
import { installRegister } from "./state/baseline.ts";
import { installDescriptors } from "./state/descriptors.ts";
import { markBuiltins, watchLoading, watchModule } from "./state/patches.ts";
import { installStarted, untrack } from "./state/started.ts";
import { noteRequest, takingState } from "./state/stirring.ts";
import { markToolbox } from "./state/toolbox-baseline.ts";
import { describeError, hideOwnFrames } from "./traceback.ts";
import { rewind } from "./undo/rewind.ts";
import { hold } from "./undo/snapshots.ts";
import { installUuids } from "./uuids.ts";
import { complete, variables } from "./variables.ts";
import { installWorkingFolder } from "./working-folder.ts";

const exitProcess = process.exit;
let hello: Hello;
let lastStarted = -1;
let step = 0;

installOutput();
const readNow = readFrames<Hello | Request | Reply>(
  MAIN_FD,
  (frame) => {
    if (frame.t === "reply") receive(frame);
    else if (frame.t === "hello") start(frame);
    else serve(frame);
  },
  () => {
    closeInspector();
    exitProcess(0);
  },
);
useReader(readNow);

async function start(frame: Hello): Promise<void> {
  hello = frame;
  useNonce(hello.nonce);
  // The signal is meant for child processes. This process hears of an interrupt through its watchdog.
  process.on("SIGINT", () => {});
  process.on("uncaughtException", (error) => reportStray("Uncaught", error));
  process.on("unhandledRejection", (error) => reportStray("Unhandled rejection:", error));
  process.exit = exit;
  hideOwnFrames();
  installToString();
  installRandom(hello.seed);
  installStarted();
  installDescriptors();
  installRerun();
  installRegister();
  installUuids();
  installGitDates();
  installWorkingFolder();
  installModules(hello.packages, { watchModule, watchLoading });
  installGiven(hello);
  syncBuiltinESMExports();
  const { NODE_USE_ENV_PROXY, HTTPS_PROXY } = process.env;
  if (NODE_USE_ENV_PROXY && HTTPS_PROXY && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
    (await import("./proxy-fetch.ts")).proxyFetch(HTTPS_PROXY);
  }
  const warnings = await installToolbox(hello.toolbox);
  for (const name of hello.preload) {
    await importFrom(name).catch((error) => warnings.push(`Could not preload ${name}: ${messageOf(error)}`));
  }
  markEnvironment();
  markToolbox();
  forgetPackages();
  send({ t: "ready", pid: process.pid, warnings });
  const watchdog = startWatchdog({
    isPending: ({ t, id }, stack) => lastStarted < id || (t === "interrupt" && interruptCell(id, stack)),
    wake: reportCell,
  });
  untrack(watchdog);
  markBuiltins();
}

async function serve(request: Request): Promise<void> {
  const { id } = request;
  if ("step" in request) step = request.step;
  noteRequest("step" in request);
  if (request.t === "run") {
    if (request.toolNames) setToolNames(request.toolNames);
    setGlobalTools(request.globals);
    startCell(request, hello);
  }
  lastStarted = id;
  sendStarted(id);
  if (request.t === "run") return;
  try {
    send({ t: "done", id, value: await answer(request) });
  } catch (error) {
    send({ t: "done", id, refused: describeError(error).message });
  }
}

function answer(request: Exclude<Request, { t: "run" }>): unknown {
  switch (request.t) {
    case "set": {
      const value = request.file ? takeFile(request.file, request.text) : request.value;
      assign(request.name, request.encoding ? new Uint8Array(Buffer.from(String(value), "base64")) : value);
      return null;
    }
    case "get": {
      const variable = lookUp(request.name);
      return variable ? { value: toJson(variable.value) } : {};
    }
    case "variables":
      return variables();
    case "complete":
      return complete(request.code);
    case "toolbox":
      return listToolbox();
    case "save":
      return takingState((around) => ({
        step,
        held: request.hold && hold(request.hold, step, hello.memoryMb, around),
        ...save(hello.spool, request.known, around),
      }));
    case "renew":
      return true;
    case "hold":
      return takingState((around) => hold(request.steps, step, hello.memoryMb, around));
    case "rewind":
      return rewind(request.from);
    case "restore":
      return restore(hello.spool, request.root);
  }
}

function reportStray(prefix: string, error: unknown): void {
  if (!(error instanceof Unwind)) writeAll(2, `${prefix} ${describeError(error).traceback}\n`);
}
