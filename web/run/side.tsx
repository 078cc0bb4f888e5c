import type { LinkedRun } from "../../src/studio/wire.ts";
import { hrefOf } from "../address.ts";
import { number, spend } from "../format.ts";
import { RunBadge } from "../parts/states.tsx";
import type { Failure } from "./failures.ts";
import type { Notebook } from "./notebook.ts";

const MAX_FAILURES = 8;

export function Failures({ failures }: { failures: Failure[] }) {
  return (
    <section class="links" aria-label="Failures">
      <h2>Failures</h2>
      <ul>
        {failures.slice(0, MAX_FAILURES).map((failure, index) => (
          <li key={index}>
            <a href={hrefOf(failure.query)} title={failure.text}>
              <span class="muted">{failure.place}</span>
              {failure.caught && <span class="tag">caught</span>}
              <span class={failure.caught ? "about" : "about error"}>{failure.text}</span>
            </a>
          </li>
        ))}
      </ul>
      {failures.length > MAX_FAILURES && <p class="muted">and {number(failures.length - MAX_FAILURES)} more</p>}
    </section>
  );
}

export function Variables({ laterRunId, ...variables }: Notebook["variables"] & { laterRunId?: string }) {
  return (
    <section aria-label="Variables">
      <h2>Variables</h2>
      {laterRunId ? (
        <>
          <p class="muted">
            The session has changed since this run. <a href={`#/runs/${laterRunId}`}>See the present ones</a>
          </p>
          <details class="muted">
            <summary>As this run left them</summary>
            <VariableList {...variables} />
          </details>
        </>
      ) : (
        <VariableList {...variables} />
      )}
    </section>
  );
}

function VariableList({ list, more }: Notebook["variables"]) {
  return (
    <>
      {!list && <p class="muted">The record does not list those that this run started with.</p>}
      {list?.length === 0 && <p class="muted">None.</p>}
      <dl class="variables">
        {list?.map(({ name, type }) => (
          <div key={name}>
            <dt title={name}>{name}</dt>
            <dd title={type}>{type}</dd>
          </div>
        ))}
      </dl>
      {more ? <p class="muted">and {number(more)} more</p> : null}
    </>
  );
}

/** Each member has its own spend, so that the parts add up to the sum under them. */
export function Family({ members, current }: { members: LinkedRun[]; current: string }) {
  const ids = new Set(members.map(({ id }) => id));
  const children = new Map<string | undefined, LinkedRun[]>();
  for (const run of members) {
    const parent = run.parent && ids.has(run.parent) ? run.parent : undefined;
    children.get(parent)?.push(run) ?? children.set(parent, [run]);
  }
  const branch = (parent?: string) =>
    children.has(parent) && (
      <ul>
        {children.get(parent)?.map((run) => (
          <li key={run.id}>
            <a href={`#/runs/${run.id}`} aria-current={run.id === current && "page"} title={run.title}>
              <span class="title">{run.name ?? (run.title || run.id)}</span>
              <RunBadge run={run} />
              <span class="muted">{spend(run.ownUsage)}</span>
            </a>
            {branch(run.id)}
          </li>
        ))}
      </ul>
    );
  const areAgents = members.some(({ kind }) => kind === "agent");
  const title = areAgents ? "Agents" : "Forks";
  const sum = areAgents && spend(children.get(undefined)?.at(-1)?.usage);
  return (
    <section class="links family" aria-label={title}>
      <h2>{title}</h2>
      {branch()}
      {sum && <p class="muted sum">In all: {sum}</p>}
    </section>
  );
}
