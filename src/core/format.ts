import type { Cell, FileChange } from "./cell.ts";
import type { Json } from "./json.ts";
import { listWithin, oneLine } from "./text.ts";
import type { Gate } from "./tool.ts";

const MAX_JSON_CHARS = 4000;
const MAX_LIST_CHARS = 200;

/** What a model should read of a cell's result. Images are named, never printed. */
export function formatCell(cell: Cell): string {
  const images = cell.displays.filter(({ mimeType }) => mimeType.startsWith("image/"));
  const { stdout = cell.stdout, stderr = cell.stderr, repr = cell.repr } = cell.readable ?? {};
  const sections = [
    stdout,
    stderr && `[stderr]\n${stderr}`,
    repr,
    images.length > 0 && `[displayed: ${images.map(({ mimeType }) => mimeType).join(", ")}]`,
    cell.result !== undefined && `[result] ${preview(cell.result)}`,
    cell.final !== undefined && `[final] ${preview(cell.final)}`,
    cell.status === "suspended"
      ? formatWait(cell.gates ?? [])
      : cell.error && `[${cell.status}]\n${formatError(cell.error)}`,
    // A cell from an earlier version's record or worker has no `files`.
    cell.files?.length > 0 && `[files] ${formatFiles(cell.files)}`,
    ...cell.notices.map((notice) => `[notice] ${notice}`),
  ];
  const texts = sections.filter((section) => typeof section === "string" && section !== "") as string[];
  return texts.map((text) => text.replace(/\n$/, "")).join("\n") || "[no output]";
}

/** The traceback, which ends in the name and message unless the host has given its own. */
export function formatError({ name, message, traceback }: NonNullable<Cell["error"]>): string {
  if (traceback.includes(name) && traceback.includes(message.slice(0, 20))) return traceback;
  return `${traceback}\n${name}: ${message}`.trimStart();
}

function formatWait(gates: Gate[]): string {
  if (gates.length === 0)
    return "[suspended]\nThe session closed during this cell. It goes on when it is resumed, so do not run its code again.";
  const calls = gates.map(({ tool, id }) => oneLine(`${tool} (gate ${id})`, MAX_LIST_CHARS));
  return (
    `[suspended]\nThe cell is waiting for a person to approve ${listWithin(calls, 2 * MAX_LIST_CHARS)}. ` +
    "It goes on when it is resumed with their answer, so do not run its code again."
  );
}

function formatFiles(files: FileChange[]): string {
  const lists = (["created", "modified", "deleted"] as const).flatMap((kind) => {
    const paths = files.filter(({ change }) => change === kind).map(({ path }) => oneLine(path, MAX_LIST_CHARS / 2));
    return paths.length > 0 ? `${kind} ${listWithin(paths, MAX_LIST_CHARS)}` : [];
  });
  return lists.join("; ");
}

function preview(value: Json): string {
  const json = JSON.stringify(value);
  if (json.length <= MAX_JSON_CHARS) return json;
  const head = json.slice(0, MAX_JSON_CHARS).replace(/[\ud800-\udbff]$/, "");
  return `${head}… (${json.length - head.length} more characters)`;
}

/** A failed cell's error, on one line. */
export function errorLine({ error, status }: Cell): string {
  return oneLine(error ? [error.name, error.message].filter(Boolean).join(": ") : status, MAX_LIST_CHARS);
}
