import { createContext } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../src/core/errors.ts";
import type { HistoryList, ListedEntry, SessionState } from "../../src/studio/wire.ts";
import { get, NoReply, pause, wake } from "../api.ts";

const POLL_MS = 1000;
export const AT_GATE = "A cell waits at a gate. Answer that first.";

export interface History {
  runId: string;
  session?: SessionState;
  list?: HistoryList;
  /** Why it could not be listed. */
  error?: string;
  /** Lists it again, for what no record tells of. */
  refresh(): void;
}

export const HistoryContext = createContext<History>({ runId: "", refresh() {} });

export function useHistory(): History {
  return useContext(HistoryContext);
}

/** The entry for a step of the page's run. */
export function useEntry(id: number): ListedEntry | undefined {
  const { runId, list } = useHistory();
  return list?.entries.find((entry) => entry.id === id && entry.runId === runId);
}

/** What stands in the way of any change that starts from an entry. */
export function obstacleTo({ id, runId }: ListedEntry, { session, list, error }: History): string | undefined {
  if (session?.obstacle ?? error) return session?.obstacle ?? error;
  if (session?.cell === "atGate") return AT_GATE;
  const isListed = list?.entries.some((each) => each.id === id && each.runId === runId);
  return isListed ? undefined : "The session's history no longer has this.";
}

/** Follows the history of a run's session. A listing can scan the workspace, so it waits for news in the records. */
export function useFollowedHistory(runId: string): History {
  const [state, setState] = useState<Pick<History, "session" | "list" | "error">>({});
  const isAsked = useRef(false);
  useEffect(() => {
    const stop = new AbortController();
    const read = <T>(part: string) => get<T>(`/runs/${runId}/${part}`, stop.signal);
    let listed: string | undefined;

    async function look(): Promise<void> {
      const session = await read<SessionState>("session");
      setState((before) => (session.obstacle ? { session } : { ...before, session }));
      if (session.obstacle) listed = undefined;
      const isDue = isAsked.current || (listed !== session.version && !session.isOnWorker && !document.hidden);
      isAsked.current = false;
      if (session.obstacle || !isDue) return;
      listed = session.version;
      setState({ session, list: await read<HistoryList>("history") });
    }

    void (async () => {
      do {
        await look().catch((error) => {
          if (error instanceof NoReply) listed = undefined;
          else setState(({ session }) => ({ session, error: messageOf(error) }));
        });
      } while (await pause(isAsked.current ? 0 : POLL_MS, stop.signal));
    })();
    return () => stop.abort();
  }, [runId]);

  function refresh(): void {
    isAsked.current = true;
    wake();
  }
  return { runId, ...state, refresh };
}
