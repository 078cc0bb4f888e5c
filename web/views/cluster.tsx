import type { ClusterMember, ClusterView } from "../../src/studio/wire.ts";
import { useApi } from "../api.ts";
import { Badge, Problem, type Tone } from "../parts/states.tsx";

const STATES: Record<ClusterMember["state"], [Tone, string]> = {
  ready: ["good", "Ready"],
  full: ["warning", "Full"],
  draining: ["quiet", "Draining"],
  elsewhere: ["quiet", "Other workspace"],
  unused: ["quiet", "Not used"],
  serverFailed: ["bad", "Server failed"],
  silent: ["bad", "No answer"],
  unusable: ["bad", "Unusable"],
};

/** The tool hosts and workers. Without a cluster in the config it shows nothing. */
export function Cluster() {
  const { data, error } = useApi<ClusterView | null>("/cluster", 5000);
  if (error) return <Problem text={error} />;
  if (!data) return null;
  return (
    <>
      <Members title="Tool hosts" command="cellhost tool-host --name NAME" members={data.hosts} />
      <Members title="Workers" command="cellhost worker" members={data.workers} />
    </>
  );
}

function Members({ title, command, members }: { title: string; command: string; members: ClusterMember[] }) {
  return (
    <section aria-label={title}>
      <div class="toolbar">
        <h2>{title}</h2>
      </div>
      {members.length === 0 && (
        <p class="muted">
          None answers. <code>{command}</code> starts one.
        </p>
      )}
      <ul class="servers">
        {members.map(({ id, name, state, load, about, problem }) => (
          <li key={id} class={problem && "wide"}>
            <strong>{name}</strong>
            <span class="muted">{load}</span>
            <Badge tone={STATES[state][0]}>{STATES[state][1]}</Badge>
            <p class="muted">{about}</p>
            {problem && <pre class="error">{problem}</pre>}
          </li>
        ))}
      </ul>
    </section>
  );
}
