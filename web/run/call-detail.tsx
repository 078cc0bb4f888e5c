import type { LinkedRun, Value } from "../../src/studio/wire.ts";
import { useApi } from "../api.ts";
import { duration, spend } from "../format.ts";
import { Code } from "../parts/code.tsx";
import { Problem, RunBadge } from "../parts/states.tsx";
import { LongText } from "./long-text.tsx";
import type { Call } from "./notebook.ts";

export function CallDetail({ call: { start, end, gate }, runId }: { call: Call; runId: string }) {
  const facts = [
    start.callId,
    end && duration(end.durationMs),
    gate?.to && `${duration(gate.to - gate.from)} at a gate`,
    start.replayed && "answered from a record",
    spend(end?.usage),
  ];
  return (
    <section class="values" aria-label="The chosen call">
      <p class="muted">
        <Code text={start.tool} /> · {facts.filter(Boolean).join(" · ")}
        {start.tool === "rlm_query" && <ChildLink runId={runId} callId={start.callId} />}
      </p>
      <CallValue key={start.ref} label="Arguments" runId={runId} value={start} />
      {end && (
        <CallValue
          key={end.ref}
          label={end.outcome === "returned" ? "Result" : end.outcome}
          runId={runId}
          value={end}
        />
      )}
    </section>
  );
}

/** The latest attempt of the child agent that a call started. At the greatest depth it starts none. */
function ChildLink({ runId, callId }: { runId: string; callId: string }) {
  const { data: family } = useApi<LinkedRun[]>(`/runs/${runId}/family`, 1000);
  const child = family?.findLast(({ work }) => work === callId);
  return child ? (
    <>
      {" · "}
      <a href={`#/runs/${child.id}`}>Open the child's run</a> · <RunBadge run={child} />
    </>
  ) : null;
}

export function CallValue({ label, runId, value }: { label: string; runId: string; value: Value }) {
  const path = `/runs/${runId}/values/${value.ref}`;
  const { data = value.preview, error } = useApi<string>(path);
  const draw = (text: string) => (
    <pre>
      <Code text={text} syntax={/^[[{]/.test(text) ? "json" : undefined} />
    </pre>
  );
  return (
    <div>
      <h3>{label}</h3>
      <Problem text={error} />
      <LongText text={data} path={path} draw={draw} />
    </div>
  );
}
