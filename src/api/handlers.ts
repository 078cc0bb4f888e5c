import type { Incoming } from "../rpc/peer.ts";
import type { Requests } from "./protocol.ts";

/** What answers the methods whose names start with this. */
export type Handlers<Prefix extends string> = {
  [Name in keyof Requests as Name extends `${Prefix}${string}` ? Name : never]: (
    params: Parameters<Requests[Name]>[0],
    request: Incoming,
  ) => Answer<ReturnType<Requests[Name]>>;
};

/** Nothing stands for an empty object. */
type Answer<Result> = Result extends Record<string, never> ? unknown : Promise<Result> | Result;

/** For work that cannot be stopped and may be long. A cancelled request is answered at once, and `discard` gets what comes of it. */
export function abandonable<T>(work: Promise<T>, { signal }: Incoming, discard?: (value: T) => unknown): Promise<T> {
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    work.then((value) => (signal.aborted ? discard?.(value) : resolve(value))).catch(reject);
  });
}
