import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../src/core/errors.ts";
import type { Launch, LaunchRequest, Status } from "../src/studio/wire.ts";

export const RETRY_MS = 2000;
/** The same launch again within this time is a double click, or a key that bounced. */
const REPEAT_MS = 1500;

/** No reply came. The request may have been carried out all the same. */
export class NoReply extends Error {}

/** Moves the token out of the address bar, and keeps it for reloads and further tabs. */
export function adoptToken(): void {
  const token = new URLSearchParams(location.search).get("token");
  if (!token) return;
  localStorage.setItem("token", token);
  history.replaceState(null, "", `/${location.hash}`);
}

export function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  return request(path, { signal });
}

/** Every poll then asks again at once, since what it shows may have changed. */
export function post<T>(path: string, body: unknown = {}, signal?: AbortSignal): Promise<T> {
  return request<T>(path, { method: "POST", body: JSON.stringify(body), signal }).finally(wake);
}

/** Ends every `pause`. */
export function wake(): void {
  dispatchEvent(new Event("posted"));
}

let lastLaunch = { body: "", id: "", repeatsUntil: 0 };

/** A repeat has the first one's id, and so starts nothing. Until a reply has come, every retry is a repeat. */
export async function startLaunch(request: LaunchRequest): Promise<void> {
  const body = JSON.stringify(request);
  const isRepeat = body === lastLaunch.body && Date.now() < lastLaunch.repeatsUntil;
  const id = isRepeat ? lastLaunch.id : crypto.randomUUID();
  lastLaunch = { body, id, repeatsUntil: Number.POSITIVE_INFINITY };
  await post<Launch>("/launches", { ...request, id }).catch(async (error) => {
    if (!(error instanceof NoReply) || !(await get<Status>("/status")).launches.some((each) => each.id === id)) {
      throw error;
    }
  });
  lastLaunch = { body, id, repeatsUntil: Date.now() + REPEAT_MS };
  location.hash = `#/launches/${id}`;
}

/** The answer to a GET, fetched until it comes or again and again. The last good answer stays through an error. */
export function useApi<T>(path: string, everyMs?: number): { data?: T; error?: string } {
  const [state, setState] = useState<{ data?: T; error?: string }>({});
  useEffect(() => {
    const stop = new AbortController();
    void (async () => {
      for (let waitMs: number | undefined; waitMs === undefined || (await pause(waitMs, stop.signal)); ) {
        const news = await get<T>(path, stop.signal).then(
          (data) => ({ data, error: undefined }),
          (error) => ({ error: messageOf(error) }),
        );
        if (stop.signal.aborted) return;
        setState((before) => ({ ...before, ...news }));
        if (!everyMs && !news.error) return;
        waitMs = everyMs ?? RETRY_MS;
      }
    })();
    return () => stop.abort();
  }, [path, everyMs]);
  return state;
}

/** Waits, at most until the next POST, and says whether to go on. */
export function pause(ms: number, signal: AbortSignal): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(done, ms);
    addEventListener("posted", done);
    function done() {
      clearTimeout(timer);
      removeEventListener("posted", done);
      resolve(!signal.aborted);
    }
  });
}

async function request<T>(path: string, init: RequestInit): Promise<T> {
  const headers = { authorization: `Bearer ${localStorage.getItem("token")}`, "content-type": "application/json" };
  const noReply = () => {
    throw new NoReply(
      'The studio is not answering. If it has stopped, run "cellhost studio" and open the new address.',
    );
  };
  const response = await fetch(`/api${path}`, { ...init, headers }).catch(noReply);
  if (response.status === 401) {
    throw new Error('This tab has no valid token. Open the whole address that "cellhost studio" printed.');
  }
  const body = await response.json().catch(noReply);
  if (!response.ok) throw new Error(body.error);
  return body;
}
