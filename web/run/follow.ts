import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../../src/core/errors.ts";
import type { RunRow, RunUpdate } from "../../src/studio/wire.ts";
import { get, pause, RETRY_MS } from "../api.ts";
import { isLive } from "../parts/states.tsx";
import { Notebook } from "./notebook.ts";

const POLL_MS = 250;
/** A record can grow faster than it is read. */
const PATIENCE_MS = 5000;
const NEAR_END_PX = 40;

interface Followed {
  notebook: Notebook;
  run?: RunRow;
  /** Lines of the record that could not be read. */
  damaged: number;
  error?: string;
}

/** Reads a run's record to its end, and on as it grows. */
export function useRun(id: string): Followed {
  const [state, setState] = useState<Followed>(() => ({ notebook: new Notebook(), damaged: 0 }));
  const { notebook } = state;
  useEffect(() => {
    const stop = new AbortController();
    const patientUntil = Date.now() + PATIENCE_MS;
    void (async () => {
      for (let offset = 0, damaged = 0, waitMs = 0; await pause(waitMs, stop.signal); ) {
        try {
          const update = await get<RunUpdate>(`/runs/${id}?offset=${offset}`, stop.signal);
          for (const step of update.steps) notebook.add(step);
          notebook.setProgress(update.progress);
          damaged += update.damaged;
          // Drawing each page on the way to the end would load every display in the run.
          if (!update.more || Date.now() > patientUntil) setState({ notebook, run: update.run, damaged });
          if (update.offset === offset && !isLive(update.run)) return;
          waitMs = update.more || !isLive(update.run) ? 0 : POLL_MS;
          offset = update.offset;
        } catch (error) {
          setState((before) => ({ ...before, error: messageOf(error) }));
          waitMs = RETRY_MS;
        }
      }
    })();
    return () => stop.abort();
  }, [id, notebook]);
  return state;
}

export function isAtEnd(height = document.documentElement.scrollHeight): boolean {
  return scrollY > 0 && height - scrollY - innerHeight < NEAR_END_PX;
}

/** Keeps a reader who has scrolled to the end there, as the page grows. */
export function useStickToEnd(enabled: boolean): void {
  useEffect(() => {
    if (!enabled) return;
    const page = document.documentElement;
    let height = page.scrollHeight;
    // Anchoring would move the reader up from the end whenever an old entry leaves the top.
    const onScroll = () => page.style.setProperty("overflow-anchor", isAtEnd(height) ? "none" : "auto");
    const observer = new ResizeObserver(() => {
      if (isAtEnd(height)) scrollTo(0, page.scrollHeight);
      height = page.scrollHeight;
    });
    observer.observe(document.body);
    addEventListener("scroll", onScroll);
    return () => {
      observer.disconnect();
      removeEventListener("scroll", onScroll);
      page.style.removeProperty("overflow-anchor");
    };
  }, [enabled]);
}
