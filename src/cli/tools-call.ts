import { createDispatcher } from "../calls/dispatch.ts";
import type { Language } from "../core/cell.ts";
import { CellhostError, messageOf } from "../core/errors.ts";
import { isObject, type JsonObject } from "../core/json.ts";
import { printable } from "../core/text.ts";
import type { CallRequest, Outcome, ToolErrorCode } from "../core/tool.ts";
import type { Services } from "../runtime/services.ts";
import { readSource } from "./cells.ts";
import { paint } from "./common.ts";
import { interruption } from "./print-cell.ts";

const EXIT_CODES: Partial<Record<ToolErrorCode, number>> = { unknown_tool: 2, invalid_arguments: 2, timeout: 124 };

/** Makes one call as a cell would, in a run of its own. */
export async function callTool(
  services: Services,
  request: CallRequest,
  flags: { lang: Language; json?: boolean },
): Promise<void> {
  const { settings, catalogue, runs, gates, masker } = services;
  const signal = interruption();
  const run = runs.start({ kind: "session", language: flags.lang, workspace: settings.workspace });
  const resolve = catalogue.resolver(flags.lang);
  const dispatcher = createDispatcher({
    run,
    resolve,
    policies: [settings.policy ?? {}],
    known: catalogue.known,
    gates,
    masker,
    maxConcurrentCalls: 1,
  });
  const { outcome } = await dispatcher.call(request, { signal });
  run.finish();
  print(outcome, flags.json);
  if (outcome.kind === "failed") process.exitCode = signal.aborted ? 130 : (EXIT_CODES[outcome.code] ?? 1);
}

export async function readArguments(written = "{}"): Promise<JsonObject> {
  const text = written === "-" ? await readSource("-") : written;
  try {
    const args: unknown = JSON.parse(text, (key, value) => {
      if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
      throw new Error(`"${key}" is past 2^53 and would be rounded. Pass it as a string`);
    });
    if (isObject(args)) return args;
    throw new Error("this is another kind of value");
  } catch (error) {
    throw new CellhostError(
      "invalid_argument",
      `The arguments must be a JSON object, such as '{"path": "a.txt"}': ${messageOf(error)}.`,
    );
  }
}

function print(outcome: Outcome, json?: boolean): void {
  const note = (style: "red" | "yellow", text: string) => console.error(paint(style, printable(text), process.stderr));
  if (outcome.kind === "failed") {
    note("red", `${outcome.code}: ${outcome.message}`);
    return;
  }
  for (const warning of outcome.warnings ?? []) note("yellow", warning);
  const { value, encoding } = outcome;
  // JSON text goes out as it came, which keeps large integers exact.
  const text = typeof value === "string" && (encoding || !json) ? value : JSON.stringify(value, null, json ? 0 : 2);
  console.log(text.replace(/\n$/, ""));
}
