import { cellContent } from "../../core/content.ts";
import { messageOf } from "../../core/errors.ts";
import type { Context, Pi, ToolResult } from "./api.ts";
import { TOOL_NAME } from "./conversation.ts";
import { Host } from "./host.ts";

const UPDATE_MS = 100;
const MAX_UPDATE_CHARS = 8000;

const PARAMETERS = {
  type: "object",
  properties: {
    code: { type: "string", description: "The cell to run." },
    language: { type: "string", enum: ["python", "typescript"], description: "Default: python." },
  },
  required: ["code"],
};

const TYPESCRIPT_NOTE =
  'With language "typescript" a cell runs on Node, in a session of its own. It has the same tools and functions: ' +
  "await them, and give a tool one object.";

/** The pi extension. pi calls it anew for each conversation, and also when it will hold none, so it starts nothing. */
export default function cellhost(pi: Pi): void {
  if (!pi.getPendingNamespaces) {
    throw new Error("cellhost needs pi 1.10 or later, which needs Node 22. Update pi, or remove this extension.");
  }
  const host = new Host(pi);

  pi.registerTool({
    name: TOOL_NAME,
    label: "Execute",
    description: "Runs a cell of Python or TypeScript in a sandboxed session that keeps its variables.",
    promptSnippet: "Run Python or TypeScript in a sandbox that keeps its variables and can call the other tools",
    parameters: PARAMETERS,
    exposure: "model-only",
    executionMode: "sequential",
    reachesTools: () => "all",
    async execute(id, args, signal, onUpdate, context) {
      const language = args.language === "typescript" ? "typescript" : "python";
      const { onOutput, stop } = outputUpdates(onUpdate);
      const running = host.run(language, { id, code: String(args.code) }, { signal, onOutput }, context);
      const { cell, mark, usage } = await running.finally(stop);
      const { text, images } = cellContent(cell);
      return { content: [{ type: "text", text }, ...images], details: mark, usage, isError: cell.status !== "ok" };
    },
  });

  const warn = (context: Context) => (error: unknown) => context.ui.notify(`cellhost: ${messageOf(error)}`, "warning");
  pi.on("session_start", (_, context) => host.inherit(context).catch(warn(context)));
  pi.on("before_agent_start", async ({ systemPromptOptions }, context) => {
    if (!pi.getActiveTools().includes(TOOL_NAME)) return;
    const guide = await host.guide(context).catch(warn(context));
    if (guide) systemPromptOptions.sections.cellhost = `The ${TOOL_NAME} tool:\n\n${guide}\n\n${TYPESCRIPT_NOTE}`;
  });
  pi.on("session_tree", (_, context) => host.conversation.moved(context));
  pi.on("session_shutdown", () => host.close());
}

/** Each update replaces the one before, so it holds the latest output and not only the new part. */
function outputUpdates(onUpdate?: (partial: ToolResult) => void) {
  let tail = "";
  let timer: NodeJS.Timeout | undefined;
  return {
    onOutput({ text }: { text: string }): void {
      tail = (tail + text).slice(-MAX_UPDATE_CHARS).replace(/^[\udc00-\udfff]/, "");
      timer ??= setTimeout(() => {
        timer = undefined;
        try {
          onUpdate?.({ content: [{ type: "text", text: tail }], details: undefined });
        } catch {
          // A throw from a timer would end pi, and the result has the output too.
        }
      }, UPDATE_MS);
    },
    stop: () => clearTimeout(timer),
  };
}
