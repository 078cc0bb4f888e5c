import type { CallToolResult, ResourceLink } from "@modelcontextprotocol/server";
import type { Cell } from "../core/cell.ts";
import { cellContent } from "../core/content.ts";
import { visible } from "../core/gate-text.ts";
import { listWithin } from "../core/text.ts";
import type { Gate } from "../core/tool.ts";
import { FORCE_ADVICE, type Restored } from "../core/undo.ts";
import { type Address, titleOf } from "./session-address.ts";

const MAX_LIST_CHARS = 1500;

export function textReply(text: string): CallToolResult {
  return { content: [{ type: "text", text }] };
}

export function errorReply(text: string): CallToolResult {
  return { ...textReply(text), isError: true };
}

export function cellReply(cell: Cell, links: ResourceLink[]): CallToolResult {
  const { text, images } = cellContent(cell);
  return { content: [{ type: "text", text }, ...images, ...links], isError: cell.status !== "ok" };
}

export function undoReply(
  { files, notices: [first, ...rest] }: Restored,
  address: Address,
  isAlone: boolean,
): CallToolResult {
  const { name, language = "python" } = address;
  // Each session has its own numbers.
  const where = isAlone
    ? ""
    : ` and ${name === undefined ? `language: "${language}"` : `session: ${JSON.stringify(name)}`}`;
  const verbs = { created: "brought back", modified: "rewrote", deleted: "removed" };
  const changes = files.map(({ path, change }) => `${verbs[change]} ${visible(path)}`);
  const asTool = (notice: string) =>
    notice.replace(
      /(run )?`cellhost restore PATH --before (\S+)`/,
      (_, run, id) => `${run ? "call " : ""}restore with before: ${id}${where}`,
    );
  const lines = [
    `In ${titleOf(address)}: ${first}`,
    ...(changes.length > 0 ? [`[files] ${listWithin(changes, MAX_LIST_CHARS)}`] : []),
    ...rest.flatMap((notice) => (notice === FORCE_ADVICE ? [] : `[notice] ${asTool(notice)}`)),
  ];
  return textReply(lines.join("\n"));
}

export interface Unfinished {
  handle: string;
  /** The cell that has the session. */
  running: string;
  /** Each with the number of its tool's calls that come after it. */
  gates: (Gate & { more: number })[];
  /** Whether the client can put the gates to the user. */
  elicits: boolean;
  output: string;
  /** Only if the user's shell would not find it by itself. */
  stateDir?: string;
}

/** Says why a cell has not finished and what to do next. A gate's arguments stay out: they may hold personal data. */
export function unfinishedReply({ handle, running, gates, elicits, output, stateDir }: Unfinished): CallToolResult {
  const state = gates.length > 0 ? "is waiting for the user's approval" : "is still running";
  const flag = stateDir === undefined ? "" : ` --state-dir '${stateDir.replaceAll("'", "'\\''")}'`;
  const approval = [
    elicits ? `They are asked here while you wait for ${running}.` : "They cannot be asked here, so tell them.",
    "They can answer in cellhost studio or with the commands below (cellhost deny refuses). Never run those yourself.",
    ...gates.map(({ id, tool, more }) => {
      const further = more > 0 ? ` (${more} more to follow)` : "";
      return `For ${visible(tool)}${further}:\n  cellhost approve ${id}${flag}`;
    }),
    "Adding --for cell or --for session allows that tool's further calls too.",
  ];
  const lines = [
    running === handle
      ? `[unfinished] This cell ${state}.`
      : `[unfinished] This cell is queued behind ${running}, which ${state}.`,
    ...(gates.length > 0 ? approval : []),
    `Do not run its code again. Call wait with {"handle": "${handle}"} for its result, or stop to interrupt it.`,
    ...(output ? [`[latest output]\n${output.trimEnd()}`] : []),
  ];
  return textReply(lines.join("\n"));
}
