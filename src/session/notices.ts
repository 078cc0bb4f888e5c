import { type RecordedCall, WHAT_DIFFERS } from "../calls/recording.ts";
import type { CallSummary } from "../core/cell.ts";
import { count, listWithin } from "../core/text.ts";
import { type Failed, failed } from "../core/tool.ts";
import { hadEffect } from "./unfinished.ts";

/** What a cell that died may have left in the world. */
export function aftermath(calls: CallSummary[]): string[] {
  const world =
    "The world outside is not rolled back: written files, sockets and child processes are as the cell left them.";
  return [[world, ...effectNotices(calls)].join(" ")];
}

/** The changing calls of a cell whose own result may not be read. */
export function effectNotices(calls: CallSummary[]): string[] {
  const list = (outcome: CallSummary["outcome"]) =>
    counted(calls.filter((call) => call.changing && call.outcome === outcome).map(({ tool }) => tool))
      .map(([tool, count]) => (count > 1 ? `${tool} (${count} times)` : tool))
      .join(", ");
  const [completed, unknown] = [list("returned"), list("outcome_unknown")];
  return [
    completed && `It completed these changing calls, which stand: ${completed}.`,
    unknown && `These were under way and may have taken effect: ${unknown}.`,
  ].filter(Boolean);
}

/** The error of a call that was denied says that it was not made, which must not pass for all of them. */
export function partlyDenied(calls: CallSummary[]): string[] {
  const { tool } = calls.find(({ outcome }) => outcome === "denied") ?? {};
  const effects = tool === undefined ? [] : effectNotices(calls);
  if (effects.length === 0) return [];
  const own = calls.filter((call) => call.tool === tool);
  const denied = own.flatMap(({ outcome }, at) => (outcome === "denied" ? String(at + 1) : []));
  return [
    [
      `Of the cell's ${count(own.length, "call")} of ${tool}, these were denied, counting from 1: ${listWithin(denied, 200)}.`,
      ...effects,
    ].join(" "),
  ];
}

/** What a resumed cell must be told if it took another path than before. */
export function unclaimedCalls(unused: RecordedCall[]): string[] {
  const list = listEffects(unused);
  return list ? [`Before the restart the cell made changing calls that it did not come to this time: ${list}.`] : [];
}

export function effectsOf(calls: RecordedCall[]): string {
  const list = listEffects(calls);
  return list ? `Do not repeat the changing calls that it made: ${list}.` : "No changing call of its is on record.";
}

/** A cell that failed has its own reason for not coming to a call. */
export function unusedAnswers(gateIds: string[], wentOn: boolean): string[] {
  if (gateIds.length === 0) return [];
  return [
    `The cell ran again from its start, and has not made the call that ${gateIds.join(", ")} showed, so that answer is unused.` +
      (wentOn ? ` ${WHAT_DIFFERS} Make such arguments in an earlier cell.` : ""),
  ];
}

export function tooManyCalls(limit: number): Failed {
  return failed("budget", `This cell has made its ${limit} calls (limits.maxCallsPerCell). Go on in another cell.`);
}

function listEffects(calls: RecordedCall[]): string {
  const labels = calls
    .filter(hadEffect)
    .map(({ started, outcome }) => `${started.tool} (${outcome?.kind ?? "outcome unknown"})`);
  return counted(labels)
    .map(([label, count]) => `${count} × ${label}`)
    .join(", ");
}

function counted(labels: string[]): [string, number][] {
  const counts = new Map<string, number>();
  for (const label of labels) counts.set(label, (counts.get(label) ?? 0) + 1);
  return [...counts];
}
