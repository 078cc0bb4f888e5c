import type { LinkedRun, RunsPage } from "../../src/studio/wire.ts";
import { go, type Query } from "../address.ts";
import { useApi } from "../api.ts";
import { counted, duration, folderName, number, spend, when } from "../format.ts";
import { Search } from "../parts/search.tsx";
import { Empty, isLive, Problem, RunBadge } from "../parts/states.tsx";

const PAGE_ROWS = 100;
const STATES = {
  "": "Any state",
  waiting: "Waiting",
  working: "Working or idle",
  suspended: "Suspended",
  failed: "Failed",
  finished: "Finished",
  unfinished: "Unfinished",
};

export function RunsView({ query: { search = "", state = "", page } }: { query: Query }) {
  const skip = `${(Math.max(1, Number.parseInt(page?.slice(0, 9) ?? "", 10) || 1) - 1) * PAGE_ROWS}`;
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const parameters = new URLSearchParams({ search, state, zone, skip, limit: `${PAGE_ROWS}` });
  const { data, error } = useApi<RunsPage>(`/runs?${parameters}`, 1000);
  const turnTo = (row: number) => {
    go({ search, state, page: row > 0 ? `${row / PAGE_ROWS + 1}` : undefined });
    scrollTo(0, 0);
  };

  return (
    <>
      <div class="toolbar">
        <h1>Runs</h1>
        <span class="muted">{data && number(data.total)}</span>
        <Search
          label="Search runs"
          hint="Search by error, tool, day or code"
          value={search}
          onChange={(words) => go({ search: words, state }, search ? "replace" : "push")}
        />
        <select aria-label="State" value={state} onChange={(event) => go({ search, state: event.currentTarget.value })}>
          {Object.entries(STATES).map(([value, label]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
        </select>
      </div>
      <Problem text={error} />
      {data?.total === 0 && (search || state) && (
        <Empty title="No run matches">
          Try fewer words, or any state. Of a run's code, the first cell is searched.
        </Empty>
      )}
      {data?.total === 0 && !search && !state && (
        <Empty title="No runs yet">
          <a href="#/launches">Launch some code</a>, or run <code>cellhost exec -c 'print(6 * 7)'</code> in a terminal.
          Every process with this state folder shows up here.
        </Empty>
      )}
      {data && data.rows.length > 0 && <RunTable rows={data.rows} />}
      {data && data.total > PAGE_ROWS && (
        <div class="pager">
          <span class="muted">
            {number(data.skip + 1)}–{number(data.skip + data.rows.length)} of {number(data.total)}
          </span>
          <button type="button" disabled={data.skip === 0} onClick={() => turnTo(data.skip - PAGE_ROWS)}>
            Newer
          </button>
          <button
            type="button"
            disabled={data.skip + PAGE_ROWS >= data.total}
            onClick={() => turnTo(data.skip + PAGE_ROWS)}
          >
            Older
          </button>
        </div>
      )}
    </>
  );
}

function RunTable({ rows }: { rows: LinkedRun[] }) {
  return (
    <table class="runs">
      <thead>
        <tr>
          <th>State</th>
          <th>Run</th>
          <th>Workspace</th>
          <th>Started</th>
          <th>Time</th>
          <th>Calls</th>
          <th>Spend</th>
        </tr>
      </thead>
      <tbody>
        {rows.map((run) => (
          <tr key={run.id} class={run.state}>
            <td>
              <RunBadge run={run} />
            </td>
            <td>
              <a href={`#/runs/${run.id}`} data-stop>
                {run.replays && <span class="tag">replay</span>}
                {run.client && <span class="tag">{run.client}</span>}
                {run.name && <strong>{run.name}</strong>}
                {run.kind === "agent" ? run.title : <code>{run.title || "No cells"}</code>}
              </a>
              <Trouble run={run} />
            </td>
            <td title={run.workspace}>{folderName(run.workspace)}</td>
            <td title={new Date(run.startedAt).toLocaleString()}>{when(run.startedAt)}</td>
            <td>{duration((isLive(run) ? Date.now() : run.updatedAt) - run.startedAt)}</td>
            <td data-unit={run.calls === 1 ? "call" : "calls"}>{run.calls > 0 ? number(run.calls) : null}</td>
            <td>{spend(run.usage) || null}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** An agent that recovers from a cell's error is doing its job, so that is not shown. */
function Trouble({ run: { failed, error, failedCalls, kind, replays, warning } }: { run: LinkedRun }) {
  if (failed && error && kind === "session") return <p class="about error">{error}</p>;
  if (warning) return <p class="about">{warning}</p>;
  return failedCalls && !replays ? <p class="about">{counted(failedCalls, "failed call")}</p> : null;
}
