import type { Masker } from "../core/dispatch-parts.ts";
import { CellhostError } from "../core/errors.ts";
import { FUNCTION_HELP, HOST_FUNCTIONS } from "../core/functions.ts";
import type { Json } from "../core/json.ts";
import { checkName } from "../session/arguments.ts";
import type { Session } from "../session/public.ts";
import type { Loop } from "./loop.ts";
import type { AgentTask } from "./tree.ts";

/** The guests keep `context` equal to this variable. */
export const CONTEXT_VARIABLE = "__context__";
/** The default of `chunk_context`. It is set last, so a session that has it has all the others. */
export const CHUNK_VARIABLE = "__chunk_size__";

/** The model is told to use these, so an input must not hide one. */
const TAKEN = new Set([
  ...["context", "tools", "ToolError", "help", "print", "console", "read", "write", "edit", "bash"],
  ...Object.keys({ ...HOST_FUNCTIONS, ...FUNCTION_HELP }),
]);

/** Throws if an input cannot have this name. */
export function inputName(name: string): string {
  checkName(name);
  if (!TAKEN.has(name) && !name.startsWith("__")) return name;
  throw new CellhostError(
    "invalid_option",
    `An input cannot be called "${name}", which cells need. Choose another name.`,
  );
}

/** Gives the session the task's variables, now and after any crash that has lost them. `context` is the one it set. */
export async function prepare(
  session: Session,
  { context: given, inputs, signal }: AgentTask,
  chunkSize: number | undefined,
  masker?: Masker,
): Promise<Pick<Loop, "run" | "get"> & { context?: Json }> {
  const mask = (value: Json) => masker?.mask(value) ?? value;
  let context = given;
  if (context === undefined && (await session.get(CHUNK_VARIABLE)) === undefined) {
    // The first question of a session that has been prepared by hand must not wipe its `context`.
    context = mask((await session.get("context")) ?? "");
  }
  async function setVariables(): Promise<void> {
    const all = { ...inputs, [CONTEXT_VARIABLE]: context, [CHUNK_VARIABLE]: chunkSize };
    for (const [name, value] of Object.entries(all)) if (value !== undefined) await session.set(name, value);
  }
  await setVariables();
  let isFirst = true;
  return {
    context,
    async run(code) {
      const cell = await session.run(code, { signal });
      // The first cell of a named session also reports that it was opened from disk, which was before they were set.
      const reopened = isFirst && session.name !== undefined && (cell.status === "ok" || cell.status === "error");
      isFirst = false;
      if (reopened || (cell.state !== "lost" && cell.state !== "restored")) return cell;
      if (context === undefined && cell.state === "lost") {
        throw new Error("The session has lost its variables, and with them the context. Ask again, with the context.");
      }
      if (!signal.aborted) await setVariables();
      return { ...cell, notices: [...cell.notices, "`context` and the inputs have been set again."] };
    },
    async get(name) {
      // The model may name something that JSON cannot hold, which is then no answer.
      const value = await session.get(name).catch(() => undefined);
      return value === undefined ? undefined : mask(value);
    },
  };
}
