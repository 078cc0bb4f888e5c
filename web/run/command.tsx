import { asTerminal } from "../../src/core/terminal.ts";
import type { RunRow } from "../../src/studio/wire.ts";
import { hrefOf } from "../address.ts";
import { duration } from "../format.ts";
import { useStep } from "../history/step.tsx";
import { Code } from "../parts/code.tsx";
import { Badge, FAILURES, isLive } from "../parts/states.tsx";
import { Files } from "./files.tsx";
import type { CommandEntry } from "./notebook.ts";
import { Printed, STREAMS } from "./output.tsx";

interface Props {
  command: CommandEntry;
  run: RunRow;
  now: number;
  chosen: boolean;
  /** The run's search. */
  find?: string;
}

/** A command that the host ran in the session. The record has its output only once it has ended. */
export function CommandView({ command, run, now, chosen, find }: Props) {
  const { commandId, line, cwd, at, result } = command;
  const step = useStep(commandId, result?.files, isLive(run) && !result);
  const output = STREAMS.flatMap((stream) => (result?.[stream] ? { stream, text: asTerminal(result[stream]) } : []));
  return (
    <section
      class={`cell command ${chosen ? "chosen" : ""} ${step.undone ? "undone" : ""}`}
      aria-label={`Command ${commandId}`}
      tabIndex={-1}
      data-stop
    >
      <header>
        <h2>
          <a href={hrefOf({ find, cell: `${commandId}` })}>Command {commandId}</a>
        </h2>
        {step.undone && <span class="tag">undone</span>}
        <CommandBadge result={result} run={run} />
        {cwd && <span class="muted about">in {cwd}</span>}
        <span class="muted time">{(result || isLive(run)) && duration(result?.durationMs ?? now - at)}</span>
        {step.buttons}
      </header>
      <pre class="source">
        <Code text={line} />
      </pre>
      {output.length > 0 && <Printed output={output} />}
      {step.files.length > 0 && <Files files={step.files} entry={step.entry} />}
      {step.footer}
    </section>
  );
}

function CommandBadge({ result, run }: Pick<CommandEntry, "result"> & { run: RunRow }) {
  if (!result) return isLive(run) ? <Badge tone="working">Running</Badge> : <Badge tone="bad">Unfinished</Badge>;
  return result.exitCode === 0 ? null : (
    <Badge tone="bad">{FAILURES[result.status] ?? `Exit ${result.exitCode}`}</Badge>
  );
}
