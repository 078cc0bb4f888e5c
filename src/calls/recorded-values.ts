import type { RunEntry } from "../core/events.ts";
import type { RecordedValues, Values } from "../core/values.ts";

/**
 * The values among `entries`, which may span several attempts at one cell. An attempt records all that it got, with
 * what it was given back, so each site's longest list holds the others.
 */
export function recordedValues(entries: Iterable<RunEntry>): RecordedValues | undefined {
  const recorded: RecordedValues = { values: {}, calls: 0 };
  let attempt: Values = {};
  let calls = 0;
  let awaitsCall = false;
  for (const entry of entries) {
    if (entry.type === "cell.started") [attempt, calls, awaitsCall] = [{}, 0, false];
    if (entry.type === "cell.values") {
      awaitsCall = true;
      for (const [site, values] of Object.entries(entry.values)) {
        attempt[site] ??= [];
        const list = attempt[site];
        for (const value of values) list.push(value);
        if (list.length > (recorded.values[site]?.length ?? 0)) recorded.values[site] = list;
      }
    }
    // A cell that came to its end is followed that far. One that was stopped may now go on from its last call.
    if (entry.type === "call.started" || (entry.type === "cell.finished" && entry.cell.status === "ok")) {
      calls++;
      if (awaitsCall) recorded.calls = Math.max(recorded.calls, calls);
      awaitsCall = false;
    }
  }
  return Object.keys(recorded.values).length > 0 ? recorded : undefined;
}

/** For the attempts at an agent's work. One that takes another path has other code under the same id. */
export function valuesByCell(
  entries: Iterable<RunEntry>,
): (cellId: number, code: string) => RecordedValues | undefined {
  const cells = new Map<string, RunEntry[]>();
  let open: RunEntry[] | undefined;
  for (const entry of entries) {
    if (entry.type === "cell.started") {
      const key = `${entry.cellId} ${entry.code}`;
      open = cells.get(key) ?? [];
      cells.set(key, open);
    }
    if ("cellId" in entry && entry.cellId !== undefined) open?.push(entry);
  }
  const found = new Map([...cells].map(([key, own]) => [key, recordedValues(own)]));
  return (cellId, code) => found.get(`${cellId} ${code}`);
}
