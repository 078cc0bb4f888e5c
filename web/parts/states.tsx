import type { ComponentChildren } from "preact";
import type { LinkedRun, RunRow } from "../../src/studio/wire.ts";

export type Tone = "working" | "waiting" | "good" | "warning" | "bad" | "quiet";

/** A state in words, with a mark whose shape says it too. */
export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export const FAILURES: Record<string, string> = {
  error: "Error",
  timeout: "Timed out",
  aborted: "Stopped",
  crashed: "Crashed",
};
const ENDINGS: Record<string, [Tone, string]> = {
  final: ["good", "Answered"],
  matched: ["good", "Matched"],
  diverged: ["bad", "Diverged"],
  maxTurns: ["bad", "Out of turns"],
  budget: ["bad", "Out of budget"],
  aborted: ["quiet", "Stopped"],
  failed: ["bad", "Failed"],
};

export function RunBadge({ run }: { run: LinkedRun }) {
  const [tone, label] = stateOf(run);
  return <Badge tone={tone}>{label}</Badge>;
}

function stateOf({ state, ending, kind, lastCell, failed, replays, status, warning }: LinkedRun): [Tone, string] {
  if (state === "waiting") return ["waiting", "Waiting for you"];
  if (state === "working")
    return kind === "session" && lastCell !== "running" ? ["good", "Idle"] : ["working", "Working"];
  if (status === "resumed") return ["quiet", "Resumed"];
  if (status === "abandoned") return ["quiet", "Abandoned"];
  if (state === "unfinished") return ["bad", "Unfinished"];
  if (ending !== undefined) {
    const [tone, label] = ENDINGS[ending] ?? ["bad", ending];
    return tone === "good" && warning ? ["warning", `${label} with warnings`] : [tone, label];
  }
  if (lastCell === "suspended") return ["waiting", "Suspended"];
  if (failed) return ["bad", "Failed"];
  // The first release did not record a replay's verdict.
  return ["quiet", replays ? "No verdict" : lastCell === "aborted" ? "Stopped" : "Finished"];
}

export function isLive({ state }: RunRow): boolean {
  return state === "working" || state === "waiting";
}

export function Empty({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

export function Problem({ text }: { text?: string }) {
  return text ? (
    <p class="problem" role="alert">
      {text}
    </p>
  ) : null;
}
