import { isJsonContainer } from "../../core/json.ts";
import { type HostTool, JsonText } from "../../core/tool-options.ts";
import type { Runtime } from "../../runtime/public.ts";
import type { Pi, PiTool, ToolContext, ToolResult } from "./api.ts";

/** pi's own tools carry no hints. An extension's tool of the same name is not taken on trust. */
const READERS = ["read", "grep", "find", "ls"];

/** The tools that pi lets a tool call, as `tools.pi`. They go through pi's own checks and hooks. */
export class PiTools {
  readonly #pi: Pi;
  readonly #context: () => ToolContext;
  #added: PiTool[] = [];

  constructor(pi: Pi, context: () => ToolContext) {
    this.#pi = pi;
    this.#context = context;
  }

  async refresh(runtime: Runtime): Promise<void> {
    const active = this.#pi.getActiveTools();
    const isCallable = ({ name, exposure }: PiTool) =>
      exposure === "direct" ? active.includes(name) : exposure === "codemode" || exposure === "deferred";
    const listing = JSON.stringify(this.#pi.getAllTools().filter(isCallable));
    if (listing === JSON.stringify(this.#added)) return;
    const tools: PiTool[] = JSON.parse(listing);
    await runtime.removeTools(this.#added.splice(0).map(({ name }) => `pi.${name}`));
    await runtime.addTools(Object.fromEntries(tools.map((tool) => [tool.name, this.#hostTool(tool)])), {
      namespace: "pi",
    });
    this.#added = tools;
  }

  #hostTool({ name, description, parameters, outputSchema, annotations = {}, sourceInfo }: PiTool): HostTool {
    const readOnly = annotations.readOnlyHint ?? (sourceInfo.source === "builtin" && READERS.includes(name));
    return {
      description,
      inputSchema: parameters,
      outputSchema,
      readOnly,
      idempotent: annotations.idempotentHint,
      effects: readOnly ? [] : ["runs in pi, outside the sandbox"],
      execute: async (args, { signal }) => resultOf(await this.#context().executeTool(name, args, { signal })),
    };
  }
}

function resultOf({ result, isError }: { result: ToolResult; isError: boolean }): unknown {
  const { content, structuredContent } = result;
  const texts = content.flatMap((block) => (block.type === "text" ? [block.text] : []));
  const text = texts.join("\n");
  if (isError) throw new Error(text);
  if (structuredContent !== undefined) return structuredContent;
  if (texts.length < content.length) return content;
  return isJsonContainer(text) ? new JsonText(text) : text;
}
