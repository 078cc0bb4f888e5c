import { useRef, useState } from "preact/hooks";
import { messageOf } from "../../src/core/errors.ts";
import type { ApprovalScope, Gate } from "../../src/core/tool.ts";
import type { GateOutcome, RunRow } from "../../src/studio/wire.ts";
import { get, NoReply, post, useApi } from "../api.ts";
import { counted, folderName, when } from "../format.ts";
import { Arguments } from "./arguments.tsx";
import { Code } from "./code.tsx";
import { useSettled } from "./settled.ts";
import { Problem } from "./states.tsx";

export interface Verdict {
  gateId: string;
  text: string;
  trouble?: true;
}

export function GateCard(props: { id: string; within?: string; onVerdict(verdict: Verdict | undefined): void }) {
  const { id, within, onVerdict } = props;
  const { data, error } = useApi<{ gate: Gate; run: RunRow }>(`/gates/${id}`);
  const [answered, setAnswered] = useState(false);
  const card = useRef<HTMLElement>(null);
  const ready = useSettled(card, data !== undefined) && !answered;
  const { gate, run } = data ?? {};

  const button = (allowed: boolean, scope?: ApprovalScope) => ({
    "aria-disabled": !ready,
    async onClick(event: MouseEvent) {
      if (!gate || !ready || event.detail > 1) return;
      setAnswered(true);
      onVerdict(undefined);
      const verdict = await answer(gate, allowed, scope);
      onVerdict({ gateId: id, ...verdict });
      if (verdict.trouble) setAnswered(false);
    },
  });

  return (
    <section ref={card} class={data && "gate"} aria-label={`Gate ${id}`} aria-busy={!data} tabIndex={-1} data-stop>
      <Problem text={error} />
      {gate && run && (
        <>
          <header>
            <h2>
              <Code text={gate.tool} />
            </h2>
            {gate.effects.map((effect) => (
              <span key={effect} class="tag effect">
                {effect}
              </span>
            ))}
            {run.id !== within && (
              <a class="from" href={`#/runs/${run.id}`} title={run.title}>
                {nameOf(run)}
              </a>
            )}
          </header>
          <p>
            {gate.reason}
            {gate.following ? ` This one is followed by ${counted(gate.following, "more call")} of it.` : ""}
            {gate.expiresAt && ` Expires: ${when(gate.expiresAt)}.`}
          </p>
          <Arguments args={gate.args} />
          <footer>
            <button type="button" {...button(false)}>
              Deny
            </button>
            <button type="button" class="primary" title="This call only" {...button(true)}>
              Allow
            </button>
            {!gate.single && (
              <fieldset class="wider" aria-label="Allow this tool with any arguments">
                <span class="muted">or with any arguments</span>
                <button type="button" {...button(true, "cell")}>
                  for this cell
                </button>
                <button type="button" {...button(true, "session")}>
                  for this session
                </button>
              </fieldset>
            )}
            <code class="muted id">{id}</code>
          </footer>
        </>
      )}
    </section>
  );
}

function nameOf({ name, client, title, workspace }: RunRow): string {
  const who = [client, name].filter(Boolean).join(" · ") || title || "A run";
  return `${who} in ${folderName(workspace)}`;
}

async function answer({ id, tool }: Gate, allowed: boolean, scope?: ApprovalScope): Promise<Omit<Verdict, "gateId">> {
  const decision = allowed ? "allowed" : "denied";
  const taken = { text: `${allowed ? "Allowed" : "Denied"} ${tool}${scope ? ` for this ${scope}` : ""}.` };
  const refused = (why: string) => ({ text: `Your answer was not taken. ${why}`, trouble: true as const });
  try {
    await post(`/gates/${id}`, { allowed, scope });
    return taken;
  } catch (error) {
    if (!(error instanceof NoReply)) return refused(messageOf(error));
  }
  // The answer may have arrived, with only the reply lost.
  const outcome = await get<GateOutcome>(`/gates/${id}/outcome`).catch(() => undefined);
  if (outcome?.decision === decision && outcome.scope === scope) return taken;
  if (outcome?.decision === "allowed") {
    return refused(`Gate ${id} was allowed for ${outcome.scope ? `this ${outcome.scope}` : "that one call"}.`);
  }
  if (outcome?.decision) return refused(`Gate ${id} was ${outcome.decision}.`);
  if (outcome?.open) return refused("It did not reach the studio. Answer again.");
  return { text: `The studio did not reply, so ${tool} may have been ${decision}. See its run.`, trouble: true };
}
