import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { LinkedRun } from "../../src/studio/wire.ts";
import type { Query } from "../address.ts";
import { duration, number, spend } from "../format.ts";
import { RestoreNote, UndoNote } from "../history/notes.tsx";
import { Badge, isLive } from "../parts/states.tsx";
import { CallValue } from "./call-detail.tsx";
import { CellView } from "./cell.tsx";
import { CommandView } from "./command.tsx";
import { LongText } from "./long-text.tsx";
import { type Call, type Entry, hasFailed, numberOf } from "./notebook.ts";
import { holdInView, useWindow } from "./window.ts";

const ANSWERS: Record<string, string> = { final: "Answer", diverged: "Divergence", matched: "Warnings" };

interface Props {
  run: LinkedRun;
  now: number;
  query: Query;
  /** What the question's context lacks. */
  warnings?: string[];
}

/** A stretch of the entries, with the one that the address names in view. */
export function Entries({ entries, ...props }: Props & { entries: Entry[] }) {
  const { query } = props;
  const chosen = entries.findLastIndex((entry) => isChosen(entry, query));
  const { from, to, showEarlier, showLater } = useWindow(entries.length, chosen, query, query.find ? "first" : "last");
  const list = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const entry = list.current?.querySelector<HTMLElement>(".chosen");
    const calls = query.call ? entry?.querySelector(".timeline") : undefined;
    if (!entry || calls?.contains(document.activeElement)) return;
    if (!document.activeElement?.closest(".heading")) entry.focus({ preventScroll: true });
    return holdInView(entry, () => (calls ?? entry).scrollIntoView({ block: calls ? "center" : "start" }));
  }, [query, chosen]);
  return (
    <div class="entries" ref={list}>
      {from > 0 && (
        <button type="button" onClick={showEarlier}>
          Show earlier ({number(from)})
        </button>
      )}
      {entries.slice(from, to).map((entry) => (
        <EntryView key={entry.index} entry={entry} chosen={entry === entries[chosen]} {...props} />
      ))}
      {to < entries.length && (
        <button type="button" onClick={showLater}>
          Show later ({number(entries.length - to)})
        </button>
      )}
    </div>
  );
}

function isChosen(entry: Entry, { cell, call }: Query): boolean {
  if (entry.type === "turn") return entry.call.start.callId === call;
  if (cell) return numberOf(entry) === Number(cell);
  return call !== undefined && entry.type === "cell" && entry.calls.some(({ start }) => start.callId === call);
}

function EntryView({ entry, chosen, run, now, query, warnings }: Props & { entry: Entry; chosen: boolean }) {
  switch (entry.type) {
    case "cell":
      return (
        <CellView
          cell={entry}
          run={run}
          now={now}
          chosen={chosen}
          callId={chosen ? query.call : undefined}
          find={query.find}
        />
      );
    case "command":
      return <CommandView command={entry} run={run} now={now} chosen={chosen} find={query.find} />;
    case "turn":
      return <Turn call={entry.call} run={run} chosen={chosen} />;
    case "note":
      return <p class="note">{entry.text}</p>;
    case "set":
      return (
        <p class="note">
          {entry.name} = {entry.preview}
        </p>
      );
    case "undone":
      return <UndoNote step={entry} />;
    case "restored":
      return <RestoreNote step={entry} />;
    case "answer": {
      const label = ANSWERS[entry.ending ?? ""] ?? (run.replays ? "Error" : "Best-effort answer");
      return entry.text ? <Prose label={label} runId={run.id} step={entry} warnings={warnings} /> : null;
    }
  }
}

interface ProseProps {
  label: string;
  runId: string;
  step: { text: string; ref: string };
  warnings?: string[];
}

export function Prose({ label, runId, step, warnings = [] }: ProseProps) {
  return (
    <section class="prose" aria-label={label} tabIndex={-1} data-stop>
      <h2>{label}</h2>
      <LongText text={step.text} path={`/runs/${runId}/values/${step.ref}`} draw={(text) => <p>{text}</p>} />
      {warnings.length > 0 && <p class="notice">{warnings.join("\n")}</p>}
    </section>
  );
}

/** A request of the agent's own to its model. */
function Turn({ call, run, chosen }: { call: Call; run: LinkedRun; chosen: boolean }) {
  const { start, end } = call;
  const retry = isLive(run) ? call.retry : undefined;
  const [open, setOpen] = useState(false);
  return (
    <details
      class={chosen ? "turn chosen" : "turn"}
      open={open || chosen}
      onToggle={(event) => setOpen(event.currentTarget.open)}
    >
      <summary data-stop>
        <strong>Model</strong>
        <span class={hasFailed(call) ? "about error" : "about"}>{end?.preview.split("```")[0]}</span>
        {start.replayed && <span class="tag">from the record</span>}
        {!end &&
          isLive(run) &&
          (retry ? <Badge tone="warning">Retrying</Badge> : <Badge tone="working">Thinking</Badge>)}
        {end && <span class="muted">{[spend(end.usage), duration(end.durationMs)].filter(Boolean).join(" · ")}</span>}
        {retry && <span class="notice">{retry}</span>}
      </summary>
      {open && (
        <div class="values">
          <CallValue label="Request" runId={run.id} value={start} />
          {end && <CallValue label="Reply" runId={run.id} value={end} />}
        </div>
      )}
    </details>
  );
}
