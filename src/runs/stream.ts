import type { RunEvent } from "../core/events.ts";

/** Events from the moment that the stream was made. Leaving the loop ends it. */
export interface EventStream extends AsyncIterableIterator<RunEvent> {
  /** How many events were left out because the reader was 10,000 behind. The record still has them. */
  readonly dropped: number;
}

const MAX_BEHIND = 10_000;

/** @internal After `signal` aborts, the stream gives what it holds and ends. */
export function streamEvents(
  subscribe: (listener: (event: RunEvent) => void) => () => unknown,
  signal: AbortSignal,
): EventStream {
  const held: RunEvent[] = [];
  const readers: ((result: IteratorResult<RunEvent>) => void)[] = [];
  let ended = signal.aborted;
  const unsubscribe = subscribe((event) => {
    const reader = readers.shift();
    if (reader) reader({ done: false, value: event });
    else if (held.length < MAX_BEHIND) held.push(event);
    else stream.dropped++;
  });
  const end = () => {
    ended = true;
    unsubscribe();
    signal.removeEventListener("abort", end);
    for (const reader of readers.splice(0)) reader({ done: true, value: undefined });
  };
  signal.addEventListener("abort", end);

  const stream = {
    dropped: 0,
    [Symbol.asyncIterator]: (): EventStream => stream,
    async next(): Promise<IteratorResult<RunEvent>> {
      const value = held.shift();
      if (value) return { done: false, value };
      return ended ? { done: true, value } : new Promise((resolve) => readers.push(resolve));
    },
    async return(): Promise<IteratorResult<RunEvent>> {
      held.length = 0;
      end();
      return { done: true, value: undefined };
    },
  };
  return stream;
}
