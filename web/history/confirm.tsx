import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { ListedEntry, Planned } from "../../src/studio/wire.ts";
import { NoReply, post } from "../api.ts";
import { useAction } from "../parts/action.ts";
import { Problem } from "../parts/states.tsx";
import { useHistory } from "./follow.ts";

interface Props<Reply> {
  label: string;
  /** The panel keeps the first that it is given. Another request needs another `key`. */
  request: { entry: ListedEntry; route: "move" | "restore"; body: object };
  /** Why it cannot be done at present. */
  obstacle?: string;
  /** Whether an entry that came after the preview outdates it. */
  isOutdatedBy(later: ListedEntry, reply: Reply): boolean;
  /** The button that carries a plan out, unless there is nothing to do. */
  verbOf(reply: Reply): string | undefined;
  draw(reply: Reply): ComponentChildren;
  onClose(): void;
}

/** What a change of history would do, the button that does exactly that, and then what it did. */
export function Confirm<Reply extends Planned>({ label, request, obstacle, onClose, ...props }: Props<Reply>) {
  const { session, list } = useHistory();
  const { reply, action, preview, confirm } = usePlan<Reply>(request);
  // The change itself can reach the list before its reply comes.
  const isPending = !action.busy && !reply?.isDone;
  const isOutdated =
    reply?.isDone === false && list?.entries.some((each) => each.at > reply.asOf && props.isOutdatedBy(each, reply));
  // A new plan is not put under a button that the person may be about to click.
  const lapse = isPending && (obstacle ?? (isOutdated && "The session or its files changed after the preview."));
  const shown = lapse ? undefined : reply;
  const verb = shown?.isDone === false ? props.verbOf(shown) : undefined;

  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    panel.current?.focus({ preventScroll: true });
    panel.current?.scrollIntoView({ block: "nearest" });
  }, [reply]);
  return (
    <section class={reply?.isDone ? "undo done" : "undo"} aria-label={label} tabIndex={-1} ref={panel}>
      {shown && props.draw(shown)}
      {lapse && reply && <p role="status">{lapse} Nothing was done here.</p>}
      {action.busy && (
        <p class="muted">{session?.cell === "running" ? "Waiting for the running cell to end…" : "Working…"}</p>
      )}
      {!(lapse && reply) && <Problem text={action.error} />}
      <footer>
        <button type="button" onClick={onClose}>
          {verb || action.busy ? "Cancel" : "Close"}
        </button>
        {verb && (
          <button
            type="button"
            class="primary"
            aria-disabled={action.busy}
            // The second half of a double click would confirm a changed plan unseen.
            onClick={(event) => event.detail < 2 && confirm()}
          >
            {verb}
          </button>
        )}
        {isPending && !shown && !obstacle && (
          <button type="button" onClick={preview}>
            Preview again
          </button>
        )}
      </footer>
    </section>
  );
}

/** A request that fails leaves no plan to confirm. One that still waits for a cell is withdrawn when its panel closes. */
function usePlan<Reply extends Planned>(request: Props<Reply>["request"]) {
  const { runId, refresh } = useHistory();
  const [{ entry, route, body }] = useState(request);
  const [reply, setReply] = useState<Reply>();
  const action = useAction(true);
  const closed = useMemo(() => new AbortController(), []);

  async function ask(confirm?: string): Promise<Reply> {
    try {
      const path = `/runs/${entry.runId ?? runId}/history/${entry.id}/${route}`;
      const next = await post<Reply>(path, { ...body, confirm }, closed.signal);
      setReply(next);
      return next;
    } catch (error) {
      setReply(undefined);
      throw confirm && error instanceof NoReply
        ? new Error("The studio did not reply, so this may be done. See History.")
        : error;
    }
  }

  const preview = () =>
    action.run(() => {
      setReply(undefined);
      return ask();
    });
  const confirm = () =>
    action.run(async () => {
      if (reply?.isDone !== false || (await ask(reply.digest).finally(refresh)).isDone) return;
      throw new Error("The session or its files changed after the preview. Nothing was done: this is the new plan.");
    });
  useEffect(() => {
    void preview();
    return () => closed.abort();
  }, []);
  return { reply, action, preview, confirm };
}
