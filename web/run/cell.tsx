import type { Language } from "../../src/core/cell.ts";
import type { CellResult, LinkedRun } from "../../src/studio/wire.ts";
import { hrefOf } from "../address.ts";
import { duration } from "../format.ts";
import { useStep } from "../history/step.tsx";
import { Code } from "../parts/code.tsx";
import { Badge, FAILURES, isLive } from "../parts/states.tsx";
import { Files } from "./files.tsx";
import { LongText } from "./long-text.tsx";
import { type CellEntry, fateOf, isAtGate } from "./notebook.ts";
import { CellOutput } from "./output.tsx";
import { Timeline } from "./timeline.tsx";

const STATES = { rolledBack: "Rolled back", restored: "Restored from a checkpoint", lost: "Variables lost" };

interface Props {
  cell: CellEntry;
  run: LinkedRun;
  now: number;
  chosen: boolean;
  /** The chosen call. */
  callId?: string;
  /** The run's search. */
  find?: string;
}

export function CellView({ cell, run, now, chosen, callId, find }: Props) {
  const { cellId, start, result, calls, at } = cell;
  const step = useStep(cellId, result?.files, isLive(run) && !result && !cell.followed);
  const retry = isLive(run) && !result ? calls.findLast((call) => call.retry)?.retry : undefined;
  const until = cell.endedAt ?? (cell.followed ? (calls.at(-1)?.end?.at ?? at) : now);
  return (
    <section
      class={`cell ${chosen ? "chosen" : ""} ${step.undone ? "undone" : ""}`}
      aria-label={`Cell ${cellId}`}
      tabIndex={-1}
      data-stop
    >
      <header>
        <h2>
          <a href={hrefOf({ find, cell: `${cellId}` })}>Cell {cellId}</a>
        </h2>
        {start?.resumed && <span class="tag">resumed</span>}
        {step.undone && <span class="tag">undone</span>}
        <CellBadge cell={cell} run={run} />
        <span class="muted time">{(result || !cell.followed) && duration(result?.durationMs ?? now - at)}</span>
        {step.buttons}
      </header>
      {start ? (
        <LongText
          text={start.code}
          path={`/runs/${run.id}/values/${start.ref}`}
          draw={(code) => <Source code={code} language={run.language} />}
        />
      ) : (
        <p class="source muted">Its code is in a damaged line of the record.</p>
      )}
      {calls.length > 0 && (
        <Timeline
          calls={calls}
          run={run}
          from={at}
          to={until}
          cellId={cellId}
          callId={callId}
          find={find}
          fate={fateOf(cell, run)}
        />
      )}
      {retry && <p class="notice">{retry}</p>}
      <CellOutput cell={cell} />
      {result && <Result result={result} runId={run.id} />}
      {step.files.length > 0 && (
        <Files files={step.files} path={result && `/runs/${run.id}/files/${result.ref}`} entry={step.entry} />
      )}
      {step.footer}
    </section>
  );
}

/** Lines are numbered as a traceback does, which counts the blank ones that put a cell at its place in a file. */
function Source({ code, language }: { code: string; language: Language }) {
  const first = code.search(/[^\n]|$/);
  const text = code.slice(first).trimEnd();
  const numbers = text.split("\n").map((_, index) => first + index + 1);
  return (
    <pre class="source" data-lines={numbers.join("\n")}>
      <Code text={text} syntax={language} />
    </pre>
  );
}

function CellBadge({ cell, run }: { cell: CellEntry; run: LinkedRun }) {
  const { result, calls, followed } = cell;
  const fate = fateOf(cell, run);
  if (fate) return <Badge tone="quiet">{fate === "resumed" ? "Resumed" : "Abandoned"}</Badge>;
  const status = result?.status ?? (followed ? undefined : run.lastCell);
  if (status === "ok" && result) return null;
  if (status === "suspended") return <Badge tone="waiting">Suspended</Badge>;
  if (result) return <Badge tone="bad">{FAILURES[result.status]}</Badge>;
  if (status !== "running") return <Badge tone="quiet">No result on record</Badge>;
  if (!isLive(run)) return <Badge tone="bad">Unfinished</Badge>;
  return calls.some(isAtGate) ? <Badge tone="waiting">At a gate</Badge> : <Badge tone="working">Running</Badge>;
}

function Result({ result, runId }: { result: CellResult; runId: string }) {
  const { ref, displays, repr, error, state, notices } = result;
  return (
    <>
      {repr !== undefined &&
        (displays.some(({ isValue }) => isValue) ? (
          <details>
            <summary>The value as text</summary>
            <pre>{repr}</pre>
          </details>
        ) : (
          <pre class="value">{repr}</pre>
        ))}
      {(["result", "final"] as const).map(
        (part) =>
          result[part] !== undefined && (
            <LongText
              key={part}
              text={result[part]}
              path={`/runs/${runId}/values/${ref}`}
              part={part}
              draw={(text) => (
                <pre class="value">
                  <span class="tag">{part === "final" ? "FINAL" : part}</span> {text}
                </pre>
              )}
            />
          ),
      )}
      {error && <pre class="traceback">{error.text}</pre>}
      {(state !== "kept" || notices.length > 0) && (
        <p class="notice">
          {state !== "kept" && <strong>{STATES[state]}. </strong>}
          {notices.join("\n")}
        </p>
      )}
    </>
  );
}
