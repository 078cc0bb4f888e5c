import { useEffect } from "preact/hooks";
import type { LinkedRun, Status } from "../../src/studio/wire.ts";
import type { Query } from "../address.ts";
import { useApi } from "../api.ts";
import { number } from "../format.ts";
import { HistoryContext, useFollowedHistory } from "../history/follow.ts";
import { HistoryView } from "../history/view.tsx";
import { GateList } from "../parts/gate-list.tsx";
import { LaunchCard } from "../parts/launch-card.tsx";
import { withWords } from "../parts/search.tsx";
import { Empty, isLive, Problem } from "../parts/states.tsx";
import { Entries, Prose } from "./entries.tsx";
import { failuresOf } from "./failures.ts";
import { useRun, useStickToEnd } from "./follow.ts";
import { canResume, Heading } from "./heading.tsx";
import { entryText } from "./notebook.ts";
import { Failures, Family, Variables } from "./side.tsx";

export function RunView({ id, status, query }: { id: string; status: Status; query: Query }) {
  const { notebook, run: latest, damaged, error } = useRun(id);
  // Relatives go on, and further attempts begin, after this run is over.
  const { data: family } = useApi<LinkedRun[]>(`/runs/${id}/family`, 1000);
  const history = useFollowedHistory(id);
  const showsHistory = query.view === "history";
  const live = latest !== undefined && isLive(latest);
  const related = new Set([id, ...(family ?? []).map((member) => member.id)]);
  const gates = status.gates.filter((gate) => related.has(gate.runId) || notebook.hasGate(gate.id));
  // A further gate must not scroll into the place of one that is about to be clicked.
  useStickToEnd(live && !showsHistory && gates.length <= 1);
  const fullId = latest?.id ?? id;
  useEffect(() => {
    if (fullId !== id) location.replace(location.hash.replace(`/runs/${id}`, `/runs/${fullId}`));
  }, [id, fullId]);
  if (!latest || !family || fullId !== id) {
    return error ? (
      <Empty title="This run cannot be shown">
        {error} <a href="#/runs">Back to the runs</a>
      </Empty>
    ) : null;
  }

  const { usage, resumes, next, status: outcome } = family.find((member) => member.id === id) ?? (latest as LinkedRun);
  // A run's summary knows only of cells, and would call a session idle during a command.
  const isInCommand = live && notebook.entries.some((entry) => entry.type === "command" && !entry.result);
  const run = { ...latest, lastCell: isInCommand ? "running" : latest.lastCell, usage, resumes, next, status: outcome };
  const { question, entries, variables } = notebook;
  const failures = failuresOf(entries);
  const held = status.held.filter((answer) => related.has(answer.run.id));
  const found = withWords(entries, query.find ?? "", entryText);
  const launch = status.launches.findLast(({ runId }) => runId === id);
  const now = live ? Date.now() : run.updatedAt;
  return (
    <HistoryContext.Provider value={history}>
      <Heading run={run} notebook={notebook} failures={failures} launch={launch} now={now} query={query} />
      <Problem text={error} />
      <div class="run">
        {showsHistory ? (
          <HistoryView language={run.language} />
        ) : (
          <div class="notebook">
            {damaged > 0 && <p class="notice">{number(damaged)} of the record's lines could not be read.</p>}
            {question && <Prose label="Question" runId={id} step={question} warnings={question.warnings} />}
            {found !== entries && (
              <p class="muted" role="status">
                {number(found.length)} of {number(entries.length)} entries match.
              </p>
            )}
            <Entries key={query.find} entries={found} run={run} now={now} query={query} warnings={question?.warnings} />
            {entries.length === 0 && (
              <Empty title="No cells">{live ? "They appear here as they run." : "This session never ran one."}</Empty>
            )}
            {held.length === 0 && <Aftermath run={run} />}
            <GateList gates={gates} held={held} within={id} />
            {run.state === "waiting" && gates.length + held.length === 0 && (
              <p class="muted">If no gate appears here, this run is asking in its own program. Answer it there.</p>
            )}
            {launch?.exit && (launch.kind !== "code" || run.state === "unfinished") && <LaunchCard launch={launch} />}
          </div>
        )}
        <aside>
          {failures.length > 0 && <Failures failures={failures} />}
          {family.length > 1 && <Family members={family} current={id} />}
          <Variables {...variables} laterRunId={history.session?.laterRunId} />
        </aside>
      </div>
    </HistoryContext.Provider>
  );
}

/** Why a run stopped short, and how it goes on. */
function Aftermath({ run }: { run: LinkedRun }) {
  const { state, ending, next, kind, name, parent } = run;
  if (ending === "budget" && !next && !parent) {
    return (
      <p class="notice">
        The budget is spent. <code>cellhost resume {run.id}</code> goes on under a higher <code>--max-cost</code>,{" "}
        <code>--max-tokens</code> or <code>--max-calls</code>.
      </p>
    );
  }
  if (run.lastCell === "suspended" && canResume(run)) {
    return <p class="notice">The cell is suspended at a gate. An answer takes effect when the session is resumed.</p>;
  }
  if (state !== "unfinished") return null;
  return (
    <p class="notice">
      The process ended before this run did.{" "}
      {next && <a href={`#/runs/${next.id}`}>{next.resumes ? "It was resumed." : "The session went on without it."}</a>}
      {canResume(run) &&
        `Resume goes on without repeating its calls${kind === "agent" ? "" : ", and runs any cells that remain"}.`}
      {kind === "session" && name === undefined && "Only a named session can be resumed."}
    </p>
  );
}
