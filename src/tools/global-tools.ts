import { CellhostError } from "../core/errors.ts";
import type { GlobalTools, ToolInfo } from "../core/tool.ts";
import { fieldsOf } from "./schema.ts";

/** A bare name hides the one of the language, from libraries too. Cells need their own `tools` and `ToolError`. */
const RESERVED = new Set(
  `abs aiter all anext any ascii bin bool breakpoint bytearray bytes callable chr classmethod compile complex delattr dict
  dir divmod enumerate eval exec filter float format frozenset getattr globals hasattr hash hex id input int isinstance
  issubclass iter len list locals map max memoryview min next object oct open ord pow print property range repr reversed
  round set setattr slice sorted staticmethod str sum super tuple type vars zip Exception BaseException
  tools ToolError result require module exports process console`.split(/\s+/),
);

/** The bare names of these tools. */
export function globalsOf(tools: ToolInfo[]): GlobalTools | undefined {
  const entries = tools
    .filter((tool) => tool.global)
    .map(({ path, callable, inputSchema }) => [
      callable.at(-1),
      { path, parameters: fieldsOf(inputSchema).map(({ name }) => name) },
    ]);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** Throws for a bare name that cannot be had. */
export function checkGlobals(tools: ToolInfo[]): void {
  const taken = new Set<string>();
  for (const { name, callable } of tools.filter((tool) => tool.global)) {
    const bare = callable.at(-1) as string;
    const why = taken.has(bare)
      ? "another global tool has"
      : (RESERVED.has(bare) || /^[A-Z]\w*Error$/.test(bare)) && "the language has";
    if (why)
      throw new CellhostError(
        "invalid_option",
        `"${name}" cannot be global, as ${why} the name ${bare}. Rename it, or leave out "global".`,
      );
    taken.add(bare);
  }
}
