import { findProblem, protocolSchema, type Rule } from "../config/schema.ts";
import { isObject, type Json, type JsonObject } from "../core/json.ts";
import { packageVersion } from "../files/package-files.ts";
import { CODES, type Incoming, RpcError } from "../rpc/peer.ts";
import { PROTOCOL, type Requests } from "./protocol.ts";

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

export function checkParams(method: string, params: unknown): void {
  // This comes first, since another version's params need not be ours.
  if (
    method === "initialize" &&
    isObject(params) &&
    typeof params.protocol === "number" &&
    params.protocol !== PROTOCOL
  ) {
    const advice = params.protocol > PROTOCOL ? "Upgrade cellhost." : "Upgrade the client.";
    const message = `The client speaks protocol ${params.protocol}, and cellhost ${packageVersion()} speaks ${PROTOCOL}. ${advice}`;
    throw new RpcError(CODES.params, message, "unsupported_format");
  }
  const schema = protocolSchema();
  const rule = schema.properties.requests?.properties?.[method]?.properties?.params as Rule;
  const problem = findProblem(params, rule, schema);
  if (problem) throw new RpcError(CODES.params, `${method}: ${problem.message}`, "invalid_option");
  const { context, value, encoding } = isObject(params) ? params : ({} as JsonObject);
  if (isRounded(context) || (!encoding && isRounded(value)))
    throw new RpcError(CODES.params, `${method}: ${ROUNDED} Send it as a string.`, "invalid_option");
}

export const ROUNDED = "An integer of more than 53 bits would be rounded.";

/** Whether it holds what looks like a 64-bit integer, which parsing has rounded. */
export function isRounded(value: Json | undefined): boolean {
  for (const todo = [value]; todo.length > 0; ) {
    const each = todo.pop();
    if (typeof each === "number" && Math.abs(each) >= 2 ** 53 && Math.abs(each) <= 2 ** 64) return true;
    if (each && typeof each === "object") for (const inner of Object.values(each)) todo.push(inner);
  }
  return false;
}
