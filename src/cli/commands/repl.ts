import type { Command } from "commander";
import type { Language, Output } from "../../core/cell.ts";
import type { RuntimeOptions } from "../../core/options.ts";
import { createRuntime } from "../../runtime/create-runtime.ts";
import type { RunOptions, Session } from "../../session/public.ts";
import { promptingWith, withApprovals } from "../approvals.ts";
import { readSource } from "../cells.ts";
import {
  type CommonFlags,
  loadOptions,
  paint,
  parseCount,
  parseLanguage,
  runningCommand,
  stateDirOf,
} from "../common.ts";
import { cellPrinter, exitCodeOf, interruption } from "../print-cell.ts";
import { CellReader, COMMAND, statementsOf } from "../repl/cells.ts";
import { runCommand } from "../repl/commands.ts";
import { openPastInput, type PastInput } from "../repl/past-input.ts";
import { Terminal } from "../repl/terminal.ts";

interface Flags extends CommonFlags {
  lang?: Language;
  session?: string;
  timeout?: number;
}

const PROMPTS = { python: "py> ", javascript: "js> ", typescript: "ts> " };
const EXIT = /^\s*(\.exit|(exit|quit)(\(\))?)\s*$/;

export default function repl(): Command {
  return runningCommand("repl", "Type cells into a sandboxed session", "cellhost repl --lang typescript --session work")
    .option("--lang <language>", "python, javascript or typescript (default: the session's, or python)", parseLanguage)
    .option("--session <name>", "keep the variables under this name")
    .option("--timeout <ms>", "each cell's time limit; 0 for none", parseCount)
    .action(async (flags: Flags) => (process.stdin.isTTY ? interactive : piped)(await loadOptions(flags), flags));
}

async function piped(options: RuntimeOptions, flags: Flags): Promise<void> {
  const source = await readSource("-");
  const runtime = await createRuntime(withApprovals(options, {}));
  try {
    const signal = interruption();
    const session = await runtime.open({ language: flags.lang, name: flags.session });
    for (const code of statementsOf(source, session.language)) {
      if (signal.aborted || EXIT.test(code)) break;
      const exitCode = await carryOut(session, code, { timeoutMs: flags.timeout, signal });
      process.exitCode ||= exitCode;
    }
  } finally {
    await runtime.close();
  }
}

async function interactive(options: RuntimeOptions, flags: Flags): Promise<void> {
  const approve = options.approve ?? promptingWith((question, signal) => terminal.ask(question, signal));
  const runtime = await createRuntime(withApprovals({ ...options, approve }, {}));
  let session: Session | undefined;
  const terminal = new Terminal(() => session?.interrupt());
  // Leaving in good order saves the session and gives the terminal back.
  const leaving = new AbortController();
  const { signal } = leaving;
  for (const name of ["SIGTERM", "SIGHUP"]) process.once(name, () => leaving.abort());
  process.stdin.on("end", () => leaving.abort()).on("error", () => leaving.abort());
  process.on("SIGINT", () => session?.interrupt());
  try {
    session = await runtime.open({ language: flags.lang, name: flags.session });
    const history = openPastInput(stateDirOf(options), session.language);
    console.log(paint("dim", await greeting(session)));
    while (!signal.aborted) {
      const code = await readCell(terminal, session, history, signal);
      if (code === undefined || EXIT.test(code)) break;
      if (code.trim()) await carryOut(session, code, { timeoutMs: flags.timeout, signal });
    }
  } finally {
    await runtime.close().finally(() => terminal.close());
  }
}

async function greeting(session: Session): Promise<string> {
  const { name, language, unfinished } = session;
  const kept = name && `Session "${name}", variables: ${(await session.names()).length}.`;
  const cutOff =
    unfinished?.resumable && `A cell was cut off. To finish it, leave now and run: cellhost resume ${name}`;
  const keys = `cellhost, ${language}. Tab completes, Ctrl-C interrupts, .undo takes a cell back, Ctrl-D leaves. Try help().`;
  return [keys, kept, cutOff].filter(Boolean).join("\n");
}

/** Gives undefined when the person leaves, and no code if they drop what they were typing. */
async function readCell(
  terminal: Terminal,
  session: Session,
  history: PastInput,
  signal: AbortSignal,
): Promise<string | undefined> {
  const reader = new CellReader(session.language);
  const options = { history: history.lines, complete: (line: string) => complete(session, line), signal };
  do {
    const prompt = reader.lines.length === 0 ? PROMPTS[session.language] : "... ";
    const typed = await terminal.readLine(paint("cyan", prompt), options);
    if (typed.kind === "interrupted") return "";
    if (typed.kind === "ended") return undefined;
    history.add(typed.text);
    reader.add(typed.text);
  } while (terminal.pasting || !reader.isWhole(terminal.ahead()));
  return reader.lines.join("\n");
}

async function complete(session: Session, line: string): Promise<[string[], string]> {
  if (line.trim() === "") return [[`${line}    `], line];
  const begun = /[\p{ID_Continue}$.]*$/u.exec(line.slice(-500))?.[0] ?? "";
  return [await session.complete(begun), begun];
}

/** Runs a cell or a command, prints what it gave, and returns its exit code. */
async function carryOut(session: Session, code: string, options: RunOptions): Promise<number> {
  if (COMMAND.test(code.trim())) return (await runCommand(session, code)) ? 0 : 1;
  const printer = cellPrinter();
  let last: Output | undefined;
  const cell = await session.run(code, {
    ...options,
    onOutput(output) {
      last = output;
      printer.onOutput(output);
    },
  });
  // The prompt would overwrite a line that was left open.
  if (process.stdin.isTTY && last && !last.text.endsWith("\n")) printer.onOutput({ ...last, text: "\n" });
  printer.finish(cell);
  return exitCodeOf(cell);
}
