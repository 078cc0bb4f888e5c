import { messageOf } from "../../src/core/errors.ts";
import type { Json } from "../../src/core/json.ts";
import { setImmediate } from "./builtins.ts";
import { abandonCalls } from "./calls.ts";
import { send } from "./channel.ts";
import { execute } from "./execute.ts";
import type { Hello, Request } from "./frames.ts";
import { addCell } from "./history.ts";
import { uninterrupted } from "./interrupts.ts";
import { toJson } from "./json.ts";
import { describeValue } from "./last-value.ts";
import { lookUp, takeResultAssigned, watchResult } from "./namespace.ts";
import { takeFailures, takeNotices } from "./notices.ts";
import { beginValues, endValues } from "./recorded.ts";
import { afterAgentCell, beforeAgentCell } from "./rlm.ts";
import { asWorkOf, disownEarlierWork, type Ending, type RunningCell, running } from "./running.ts";
import { stopCommands } from "./shell.ts";
import { isQuiet } from "./state/started.ts";
import { describeError, describeStop } from "./traceback.ts";
import { variableNames, variables } from "./variables.ts";
import { enterFolder, noteFolder } from "./working-folder.ts";

const MAX_LISTED_VARIABLES = 200;
const MAX_RESULT = { items: 1_000_000, characters: 16 * 2 ** 20 };

let cleanUps: (() => void)[] = [];

/** Starts a cell, which can be interrupted from now on. Its `done` is sent by `reportCell`, however it ends. */
export function startCell({ id, step, code, language, recorded }: Extract<Request, { t: "run" }>, hello: Hello): void {
  const cell: RunningCell = {
    id,
    displays: [],
    end(ending: Ending) {
      if (cell.ending) return;
      cell.ending = ending;
      // By the loop's next turn, Node has printed the rejections that nobody handled.
      setImmediate(reportCell);
    },
  };
  running.cell = cell;
  cleanUps = [];
  enterFolder();
  beginValues(recorded);
  beforeAgentCell();
  watchResult();
  const past = addCell();
  asWorkOf(past, isQuiet(), async () => {
    // Leaves the channel's callback, which an interrupt must not cut short.
    await undefined;
    if (cell.ending) return;
    try {
      const typescript = (language ?? hello.language) === "typescript";
      const hasEnded = () => cell.ending !== undefined;
      const { value } = await execute({ file: `<cell ${step}>`, code, typescript, hasEnded, cleanUps, past });
      cell.end(value === undefined ? {} : { repr: describeValue(value) });
    } catch (error) {
      cell.end({ error: describeError(error) });
    }
  });
}

/** Ends the cell if it is the one running, and says whether it has yet to be reported. */
export function interruptCell(id: number, stack: string): boolean {
  const { cell } = running;
  if (cell?.id !== id) return false;
  cell.ending ??= { error: describeStop("Interrupted", "The cell was interrupted.", stack) };
  disownEarlierWork();
  abandonCalls();
  stopCommands(id);
  return true;
}

/** Reports the running cell if it has ended. An interrupt can stop this too, so it may be entered again. */
export function reportCell(): void {
  const { cell } = running;
  if (!cell?.ending) return;
  for (const cleanUp of cleanUps) cleanUp();
  const { notices = [], ...result } = takeResultAssigned() ? readResult() : {};
  const ending = afterAgentCell(cell.ending, notices);
  uninterrupted(() => {
    const names = variableNames();
    const value = {
      ...ending,
      ...result,
      notices: [...takeNotices(), ...notices],
      failed: takeFailures(),
      displays: cell.displays,
      variables: variables(names.slice(0, MAX_LISTED_VARIABLES)),
      moreVariables: Math.max(0, names.length - MAX_LISTED_VARIABLES),
    };
    running.cell = undefined;
    endValues();
    noteFolder();
    send({ t: "done", id: cell.id, value });
  });
}

function readResult(): { result?: Json; notices?: string[] } {
  const value = lookUp("result")?.value;
  try {
    return value === undefined ? {} : { result: toJson(value, MAX_RESULT) };
  } catch (error) {
    return { notices: [`\`result\` is kept as a variable but not reported. ${messageOf(error)}`] };
  }
}
