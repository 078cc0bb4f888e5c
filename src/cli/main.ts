#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import { CellhostError, codeOf } from "../core/errors.ts";
import { packageVersion } from "../files/package-files.ts";

const COMMANDS: Record<string, () => Promise<{ default: () => Command }>> = {
  exec: () => import("./commands/exec.ts"),
  repl: () => import("./commands/repl.ts"),
  history: () => import("./commands/history.ts"),
  undo: () => import("./commands/undo.ts"),
  redo: () => import("./commands/redo.ts"),
  restore: () => import("./commands/restore.ts"),
  tools: () => import("./commands/tools.ts"),
  ask: () => import("./commands/ask.ts"),
  mcp: () => import("./commands/mcp.ts"),
  serve: () => import("./commands/serve.ts"),
  eval: () => import("./commands/eval.ts"),
  sessions: () => import("./commands/sessions.ts"),
  runs: () => import("./commands/runs.ts"),
  gates: () => import("./commands/gates.ts"),
  approve: () => import("./commands/approve.ts"),
  deny: () => import("./commands/deny.ts"),
  resume: () => import("./commands/resume.ts"),
  replay: () => import("./commands/replay.ts"),
  studio: () => import("./commands/studio.ts"),
  "tool-host": () => import("./commands/tool-host.ts"),
  worker: () => import("./commands/worker.ts"),
  doctor: () => import("./commands/doctor.ts"),
};

// A reader such as `head` may leave early, and a terminal may be closed. Sessions must still be saved.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error) => {
    if (codeOf(error) !== "EPIPE" && codeOf(error) !== "EIO") throw error;
  });
}

process.removeAllListeners("warning").on("warning", ({ message }) => console.error(`cellhost: ${message}`));

const program = new Command("cellhost")
  .description("Runs Python and TypeScript cells in sandboxed sessions that keep their variables and call tools.")
  .version(packageVersion())
  .enablePositionalOptions()
  .addHelpText("after", "\nExample:\n  cellhost exec -c 'print(6 * 7)'");

// Only the command in use is loaded, which keeps it quick to start.
const asked = process.argv[2] ?? "";
for (const [name, load] of Object.entries(COMMANDS)) {
  if (name === asked || !Object.hasOwn(COMMANDS, asked)) program.addCommand((await load()).default());
}
throwOnExit(program);

try {
  await program.parseAsync();
} catch (error) {
  // The system's own message names the cause, such as a full disk.
  if (error instanceof CellhostError || (error instanceof Error && "syscall" in error))
    console.error(`cellhost: ${error.message}`);
  else if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : 2;
}

/** Commander would exit with 1 for wrong use, which is our code for a failed cell. */
function throwOnExit(command: Command): void {
  command.exitOverride().showHelpAfterError("(--help shows the usage)");
  command.commands.forEach(throwOnExit);
}
