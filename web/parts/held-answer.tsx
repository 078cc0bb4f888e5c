import type { HeldAnswer } from "../../src/studio/wire.ts";
import { startLaunch } from "../api.ts";
import { useAction } from "./action.ts";
import { Code } from "./code.tsx";
import { isLive, Problem } from "./states.tsx";

/** An answer that waits for a resume. The page of its own run, `within`, has the button in its heading. */
export function HeldAnswerNote({ held: { tool, allowed, run }, within }: { held: HeldAnswer; within?: string }) {
  const action = useAction();
  const resume = () => action.run(() => startLaunch({ kind: "resume", runId: run.id }));
  return (
    <div class="notice held">
      <p>
        <Code text={tool} /> is {allowed ? "allowed, but the call is not made" : "denied, but its cell does not go on"}{" "}
        until {isLive(run) && "its own program resumes "}
        <a href={`#/runs/${run.id}`}>{run.name ?? run.id}</a>
        {!isLive(run) && " is resumed"}.
      </p>
      {!isLive(run) && run.id !== within && (
        <button type="button" class="primary" aria-disabled={action.busy} onClick={resume}>
          Resume
        </button>
      )}
      <Problem text={action.error} />
    </div>
  );
}
