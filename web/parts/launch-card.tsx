import type { Launch } from "../../src/studio/wire.ts";
import { post } from "../api.ts";
import { when } from "../format.ts";
import { useAction } from "./action.ts";
import { Badge, Problem } from "./states.tsx";

const STATES = {
  running: ["working", "Running"],
  waiting: ["waiting", "Waiting for you"],
  stopping: ["working", "Stopping"],
  stopped: ["quiet", "Stopped"],
  succeeded: ["good", "Done"],
  failed: ["bad", "Failed"],
} as const;

export function LaunchCard({ launch }: { launch: Launch }) {
  const [tone, label] = STATES[launch.state];
  const log = launch.log.trim();
  return (
    <article class="launch" tabIndex={-1} data-stop>
      <header>
        <Badge tone={tone}>{label}</Badge>
        <span class="tag">{launch.kind}</span>
        {launch.session && <strong>{launch.session}</strong>}
        <span class="title">{launch.runId ? <a href={`#/runs/${launch.runId}`}>{launch.title}</a> : launch.title}</span>
        <span class="muted">{[launch.exit, when(launch.startedAt)].filter(Boolean).join(" · ")}</span>
        <StopButton launch={launch} />
      </header>
      {log && (
        <details open={launch.state === "failed"}>
          <summary>Log</summary>
          <div class="log">
            <pre>{log}</pre>
          </div>
        </details>
      )}
    </article>
  );
}

export function StopButton({ launch }: { launch: Launch }) {
  const { run, error } = useAction();
  if (launch.exit) return null;
  const stop = () => run(() => post(`/launches/${launch.id}/stop`));
  return (
    <>
      <button type="button" disabled={launch.state === "stopping"} onClick={stop}>
        Stop
      </button>
      <Problem text={error} />
    </>
  );
}
