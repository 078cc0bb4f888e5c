import { types } from "node:util";
import { codeOf } from "../../src/core/errors.ts";
import { never } from "./builtins.ts";
import { type CompiledCell, compileCell } from "./compile/cell.ts";
import { evaluate } from "./evaluate.ts";
import type { PastCell } from "./history.ts";
import { type Imported, importBindings } from "./modules.ts";
import { define, expectDeclaration, hoist } from "./namespace.ts";
import { notify } from "./notices.ts";
import { watchBuiltins } from "./state/patches.ts";
import { locate, remember } from "./traceback.ts";

const IMPORTS_FIRST =
  "\nAn `import` statement runs before the rest of its cell, so nothing was installed. Install in one cell and import " +
  "in the next, or use `await import(…)`.";

export interface Execution {
  file: string;
  code: string;
  typescript: boolean;
  /** Once this is true, the code stops for good at its next top-level `await`. */
  hasEnded(): boolean;
  /** Receives what must be undone at the end, even if the code is stopped where it stands. */
  cleanUps: (() => void)[];
  /** Receives what an undo must know of the code. */
  past: PastCell;
}

/** Runs code among the session's variables. The last value comes in a box, so that a thenable is left alone. */
export async function execute({
  file,
  code,
  typescript,
  hasEnded,
  cleanUps,
  past,
}: Execution): Promise<{ value: unknown }> {
  remember(file, code);
  const { body, strict, imports, functions, lexicals, vars, names, assigned } = compile(file, code, typescript);
  past.names = names;
  if (functions.length === 1 && functions[0]?.name === "main" && /^[\s;]*$/.test(body)) {
    notify("`main` was defined but not called. Run it with `await main()`.");
  }
  const wait = async (awaited: unknown) => {
    try {
      return await awaited;
    } finally {
      if (hasEnded()) await never();
    }
  };
  const link = async (entry: CompiledCell["imports"][number]) => {
    const loading = importBindings(entry).catch((error) => {
      const isEarly = !entry.late && code.includes("install_packages");
      if (codeOf(error) === "ERR_MODULE_NOT_FOUND" && isEarly) error.message += IMPORTS_FIRST;
      throw locate(error, file, entry.line, 0);
    });
    for (const [name, value, follows] of (await wait(loading)) as Imported[]) define(name, value, true, follows);
  };
  for (const entry of imports) if (!entry.late) await link(entry);
  watchBuiltins(names, assigned);
  for (const name of vars) hoist(name);
  for (const { name, constant } of lexicals) cleanUps.push(expectDeclaration(name, constant));
  for (const { name } of functions) hoist(name);
  for (const { name, text, line, column } of functions) {
    const { value } = evaluate({ file, line, strict, expression: " ".repeat(column) + text });
    define(name, Object.defineProperty(value, "name", { value: name }));
  }
  const { origin, value: start } = evaluate({ file, line: 0, strict, expression: `async()=>{${body}\n}` });
  origin.wait = wait;
  origin.link = (index) => link(imports[index] as CompiledCell["imports"][number]);
  const returned = await (start as () => Promise<unknown>)();
  const value = returned === undefined ? origin.value : returned;
  origin.value = undefined;
  return { value: types.isPromise(value) ? await wait(value) : value };
}

function compile(file: string, code: string, typescript: boolean) {
  try {
    return compileCell(code, typescript);
  } catch (error) {
    const { loc, message } = error as Error & { loc?: { line: number; column: number } };
    if (!loc) throw error;
    throw locate(new SyntaxError(message.replace(/ \(\d+:\d+\)$/, "")), file, loc.line, loc.column);
  }
}
