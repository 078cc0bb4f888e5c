import type { Cell, Display, Language } from "../core/cell.ts";
import type { RunEvent } from "../core/events.ts";
import type { JsonObject } from "../core/json.ts";

const KERNELS: Record<Language, JsonObject> = {
  python: { name: "python3", display_name: "Python 3", language: "python" },
  javascript: { name: "deno", display_name: "Deno", language: "typescript" },
  typescript: { name: "deno", display_name: "Deno", language: "typescript" },
};

/** A run as a Jupyter notebook, in nbformat 4.5. */
export function toNotebook(events: RunEvent[]): JsonObject {
  const cells: JsonObject[] = [];
  const add = (cell: JsonObject) => cells.push({ id: `cell-${cells.length + 1}`, metadata: {}, ...cell });
  const note = (source: string) => add({ cell_type: "markdown", source });
  let metadata: JsonObject = {};
  let outputs: JsonObject[] = [];
  const codeCells = new Map<number, JsonObject>();
  const undone = new Set<number>();

  for (const event of events) {
    if (event.type === "run.started") {
      const { language, runId, question } = event;
      metadata = { kernelspec: KERNELS[language], language_info: { name: language }, cellhost: { runId } };
      if (question) note(`**Question**\n\n${quoted(question)}`);
    } else if (event.type === "cell.started") {
      outputs = [];
      add({ cell_type: "code", execution_count: event.cellId, source: event.code, outputs });
      codeCells.set(event.cellId, cells.at(-1) as JsonObject);
      undone.delete(event.cellId);
    } else if (event.type === "cell.output") {
      // A cell that never finished keeps what it had streamed.
      outputs.push({ output_type: "stream", name: event.stream, text: event.text });
    } else if (event.type === "cell.finished") {
      outputs.splice(0, outputs.length, ...outputsOf(event.cell, event.cellId));
    } else if (event.type === "session.undone") {
      const [back, forward] = event.redo ? [event.otherIds, event.cellIds] : [event.cellIds, event.otherIds];
      for (const id of (!event.paths && back) || []) undone.add(id);
      for (const id of (!event.paths && forward) || []) undone.delete(id);
      note(`**${event.redo ? "Redo" : "Undo"}**\n\n${quoted(event.notices.join("\n"))}`);
    } else if (event.type === "variable.set" && !/^__(?!context__$)/.test(event.name)) {
      note(`The host set this variable:\n\n${quoted(event.name)}`);
    } else if (event.type === "command.started") {
      note(`The host ran this command:\n\n${quoted(event.argv.join(" "))}`);
    } else if (event.type === "session.reset") {
      note("The session was reset.");
    } else if (event.type === "run.finished" && event.answer !== undefined) {
      const { answer } = event;
      note(`**Answer**\n\n${quoted(typeof answer === "string" ? answer : JSON.stringify(answer, null, 2))}`);
    }
  }
  // An undone cell becomes text, so that running the notebook does not repeat the accident.
  const rewritten = new Set([...undone].map((id) => codeCells.get(id)));
  const kept = cells.map((cell): JsonObject => {
    if (!rewritten.has(cell)) return cell;
    const source = `Cell ${cell.execution_count} was undone:\n\n${quoted(String(cell.source))}`;
    return { id: cell.id as string, metadata: {}, cell_type: "markdown", source };
  });
  return { nbformat: 4, nbformat_minor: 5, metadata, cells: kept };
}

function outputsOf(cell: Cell, count: number): JsonObject[] {
  const streams = { stdout: cell.stdout, stderr: cell.stderr + cell.notices.map((notice) => `${notice}\n`).join("") };
  const outputs: JsonObject[] = [
    ...Object.entries(streams).flatMap(([name, text]) => (text ? { output_type: "stream", name, text } : [])),
    ...cell.displays.map((display) => ({ output_type: "display_data", data: bundle(display), metadata: {} })),
  ];
  if (cell.repr !== undefined) {
    const data = { "text/plain": cell.repr };
    outputs.push({ output_type: "execute_result", execution_count: count, data, metadata: {} });
  }
  if (cell.error) {
    const { name, message, traceback } = cell.error;
    outputs.push({ output_type: "error", ename: name, evalue: message, traceback: traceback.split("\n") });
  }
  return outputs;
}

/** A notebook holds JSON types as values, not as text. */
function bundle({ mimeType, data }: Display): JsonObject {
  try {
    return { [mimeType]: /^application\/(.*\+)?json$/.test(mimeType) ? JSON.parse(data) : data };
  } catch {
    return { "text/plain": data };
  }
}

/** An indented block, in which nothing is Markdown or HTML. */
function quoted(text: string): string {
  return text.replace(/^/gm, "    ");
}
