import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import type { ListedEntry } from "../../src/studio/wire.ts";
import { NoReply, post } from "../api.ts";
import type { useAction } from "../parts/action.ts";
import { Problem } from "../parts/states.tsx";
import { useHistory } from "./follow.ts";

interface Props {
  label: string;
  /** The button that does it, once there is something to confirm. */
  verb?: string;
  isDone?: boolean;
  action: ReturnType<typeof useAction>;
  onConfirm(): Promise<void>;
  onClose(): void;
  children: ComponentChildren;
}

/** Asks before history is changed, and stays to show the outcome. */
export function Confirm({ label, verb, isDone, action, onConfirm, onClose, children }: Props) {
  const { session } = useHistory();
  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    panel.current?.focus({ preventScroll: true });
    panel.current?.scrollIntoView({ block: "nearest" });
  }, [verb]);
  return (
    <section class={isDone ? "undo done" : "undo"} aria-label={label} tabIndex={-1} ref={panel}>
      {children}
      {action.busy && (
        <p class="muted">{session?.cell === "running" ? "Waiting for the running cell to end…" : "Working…"}</p>
      )}
      <Problem text={action.error} />
      <footer>
        <button type="button" onClick={onClose}>
          {isDone ? "Close" : "Cancel"}
        </button>
        {verb && !isDone && session?.cell !== "atGate" && (
          <button
            type="button"
            class="primary"
            aria-disabled={action.busy}
            // The second half of a double click would confirm a changed plan unseen.
            onClick={(event) => event.detail < 2 && action.run(onConfirm)}
          >
            {verb}
          </button>
        )}
      </footer>
    </section>
  );
}

/** Requests about an entry. One that still waits for a cell is withdrawn when its panel closes. */
export function useChange<Reply>(entry: ListedEntry, what: "move" | "restore") {
  const { runId, refresh } = useHistory();
  const closed = useMemo(() => new AbortController(), []);
  useEffect(() => () => closed.abort(), [closed]);
  const ask = (body: object) =>
    post<Reply>(`/runs/${entry.runId ?? runId}/history/${entry.id}/${what}`, body, closed.signal);
  const change = (body: object) =>
    ask(body)
      .catch((error) => {
        throw error instanceof NoReply
          ? new Error("The studio did not reply, so this may be done. See History.")
          : error;
      })
      .finally(refresh);
  return { ask, change };
}
