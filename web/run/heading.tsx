import { useState } from "preact/hooks";
import type { Launch, LaunchRequest, LinkedRun } from "../../src/studio/wire.ts";
import { go, type Query } from "../address.ts";
import { startLaunch } from "../api.ts";
import { counted, duration, spend, when } from "../format.ts";
import { useHistory } from "../history/follow.ts";
import { useAction } from "../parts/action.ts";
import { StopButton } from "../parts/launch-card.tsx";
import { Search } from "../parts/search.tsx";
import { isLive, Problem, RunBadge } from "../parts/states.tsx";
import type { Failure } from "./failures.ts";
import { type Notebook, numberOf } from "./notebook.ts";

/** A shorter run is read by scrolling. */
const LONG_RUN_ENTRIES = 10;

interface Props {
  run: LinkedRun;
  notebook: Notebook;
  failures: Failure[];
  launch?: Launch;
  now: number;
  query: Query;
}

export function Heading({ run, notebook, failures, launch, now, query }: Props) {
  const action = useAction();
  const start = (request: LaunchRequest) => action.run(() => startLaunch(request));
  const isAgent = run.kind === "agent";
  const facts = [
    isAgent && run.name,
    run.client,
    run.language,
    when(run.startedAt),
    duration(now - run.startedAt),
    counted(run.calls, "call"),
    spend(run.usage),
  ];
  const links = [
    ["started by", isAgent ? run.parent : undefined, `?call=${run.work}`],
    ["replays", run.replays],
    ["resumes", run.resumes],
    [run.next?.resumes ? "resumed in" : "continued in", run.next?.id],
  ];
  const title = (isAgent ? run.title : run.name) || run.title || "Session";
  return (
    <>
      <header class="heading">
        <h1 title={title}>{title}</h1>
        <RunBadge run={run} />
        <div class="actions">
          {run.state === "waiting" && !query.view && (
            <button type="button" onClick={() => document.querySelector<HTMLElement>(".gate")?.focus()}>
              Go to gate
            </button>
          )}
          <FailureButton failures={failures} query={query} />
          <HistoryButton query={query} />
          {launch && <StopButton launch={launch} />}
          {canResume(run) && (
            <ResumeForm run={run} onSubmit={(maxTurns) => start({ kind: "resume", runId: run.id, maxTurns })} />
          )}
          {!isLive(run) && notebook.entries.some((entry) => numberOf(entry) !== undefined) && (
            <button type="button" onClick={() => start({ kind: "replay", runId: run.id })}>
              Replay
            </button>
          )}
        </div>
        <p class="muted" title={run.workspace}>
          {facts.filter(Boolean).join(" · ")} · <code>{run.id}</code>
          {links.map(
            ([label, id, place = ""]) =>
              id && (
                <span key={label}>
                  {` · ${label} `}
                  <a href={`#/runs/${id}${place}`}>{id}</a>
                </span>
              ),
          )}
        </p>
        {(notebook.entries.length > LONG_RUN_ENTRIES || query.find) && !query.view && (
          <Finder notebook={notebook} query={query} />
        )}
      </header>
      <Problem text={action.error} />
    </>
  );
}

export function canResume({ state, kind, name, parent, ending, cells, lastCell, next }: LinkedRun): boolean {
  if (next || state === "working" || state === "waiting") return false;
  if (kind === "agent") return !parent && ending !== "final" && ending !== "budget";
  return name !== undefined && cells > 0 && (state === "unfinished" || lastCell === "suspended");
}

function HistoryButton({ query }: { query: Query }) {
  const { session, error } = useHistory();
  const isShown = query.view === "history";
  if (!isShown && (!session || session.obstacle || error)) return null;
  return (
    <button type="button" onClick={() => go(isShown ? {} : { view: "history" })}>
      {isShown ? "Notebook" : "History"}
    </button>
  );
}

function FailureButton({ failures, query }: { failures: Failure[]; query: Query }) {
  const at = failures.findIndex(({ query: { cell, call } }) => cell === query.cell && call === query.call);
  const next = failures[(at + 1) % failures.length];
  return next ? (
    <button type="button" onClick={() => go(next.query)}>
      {at < 0 || failures.length === 1 ? "Go to failure" : `Next failure (${at + 1} of ${failures.length})`}
    </button>
  ) : null;
}

/** An agent that is out of turns would stop again at once under the same limit. */
function ResumeForm({ run, onSubmit }: { run: LinkedRun; onSubmit(maxTurns?: number): void }) {
  const limit = run.ending === "maxTurns" ? (run.maxTurns ?? run.cells) : undefined;
  const [turns, setTurns] = useState(`${2 * (limit ?? 0)}`);
  const submit = (event: Event) => {
    event.preventDefault();
    onSubmit(limit === undefined ? undefined : Number(turns));
  };
  return (
    <form onSubmit={submit}>
      {limit !== undefined && (
        <label>
          Turns in all{" "}
          <input
            type="number"
            required
            min={limit + 1}
            value={turns}
            onInput={(event) => setTurns(event.currentTarget.value)}
          />
        </label>
      )}
      <button type="submit" class="primary">
        Resume
      </button>
    </form>
  );
}

function Finder({ notebook, query }: Pick<Props, "notebook" | "query">) {
  const [wanted, setWanted] = useState("");
  const ids = notebook.entries.flatMap((entry) => numberOf(entry) ?? []);
  const goTo = (cellId?: number) => go({ cell: cellId?.toString() });
  const submit = (event: Event) => {
    event.preventDefault();
    // A `set` or an undo takes a number too.
    goTo(ids.find((id) => id >= Number(wanted)) ?? ids.at(-1));
  };
  return (
    <div class="finder">
      <Search
        label="Search this run"
        hint="Search code, output, errors and calls"
        value={query.find ?? ""}
        onChange={(find) => go({ find }, query.find ? "replace" : "push")}
      />
      <form onSubmit={submit}>
        <input
          type="number"
          required
          aria-label="Go to cell"
          placeholder="Go to cell"
          value={wanted}
          onInput={(event) => setWanted(event.currentTarget.value)}
        />
      </form>
      <button type="button" onClick={() => goTo(ids[0])}>
        First
      </button>
      <button type="button" onClick={() => goTo(ids.at(-1))}>
        Last
      </button>
    </div>
  );
}
