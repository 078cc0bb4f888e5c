import type { Query } from "../address.ts";
import { type Call, type CellEntry, type Entry, hasFailed } from "./notebook.ts";

export interface Failure {
  /** Where it is. */
  query: Query;
  place: string;
  text: string;
  /** A call's failure that did not end its cell. */
  caught?: true;
}

/** The gravest first: the turn that ended an agent, failed cells and commands, then each cell's first caught call. */
export function failuresOf(entries: Entry[]): Failure[] {
  const rank = ({ query, caught }: Failure) => (caught ? 2 : query.cell ? 1 : 0);
  return entries.flatMap(failuresIn).sort((a, b) => rank(a) - rank(b));
}

function failuresIn(entry: Entry): Failure[] {
  if (entry.type === "cell") return failuresOfCell(entry);
  if (entry.type === "turn" && hasFailed(entry.call)) {
    return [{ query: { call: entry.call.start.callId }, place: "Model", text: entry.call.end?.preview ?? "" }];
  }
  if (entry.type !== "command" || !entry.result?.exitCode || entry.result.status === "aborted") return [];
  const { commandId, line, result } = entry;
  return [
    {
      query: { cell: `${commandId}` },
      place: `Command ${commandId}`,
      text: `Exit ${result.exitCode}: ${line.slice(0, 200)}`,
    },
  ];
}

function failuresOfCell({ cellId, calls, result }: CellEntry): Failure[] {
  const error = result?.status === "aborted" ? undefined : result?.error;
  const failed = calls.filter(hasFailed);
  // The record does not say which call raised a cell's error, but the error quotes that call's message.
  const isQuoted = ({ end }: Call) => end?.preview && error?.message.includes(end.preview.replace(/…$/, ""));
  const cause = failed.findLast(isQuoted);
  const caught = failed.find((call) => !isQuoted(call));
  const at = (call?: Call) => ({ query: { cell: `${cellId}`, call: call?.start.callId }, place: `Cell ${cellId}` });
  const failures: Failure[] = error ? [{ ...at(cause), text: error.line }] : [];
  if (caught) failures.push({ ...at(caught), text: `${caught.start.tool}: ${caught.end?.preview}`, caught: true });
  return failures;
}
