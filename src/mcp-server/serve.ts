import type { RuntimeOptions } from "../core/options.ts";
import { createRuntime } from "../runtime/create-runtime.ts";
import type { Runtime } from "../runtime/public.ts";
import { createEndpoint, type Endpoint } from "./server.ts";
import { serveOverStdio } from "./stdio.ts";

const MAX_TIMEOUT_MS = 30 * 60_000;

export interface Serving {
  /** Absent for stdio. */
  port?: number;
  replyWithinMs: number;
  saveWithinMs: number;
  signal: AbortSignal;
}

/** Serves until the client leaves or `signal` aborts, and then saves named sessions and ends every process. */
export async function serveMcp(options: RuntimeOptions, { port, signal, ...timing }: Serving): Promise<void> {
  process.stderr.on("error", () => {}); // A client that has stopped reading the log must not end its sessions.
  const http = port !== undefined;
  let endpoint: Endpoint | undefined;
  const runtime = await createRuntime({ ...options, approve: "wait", onEvent: (event) => endpoint?.onEvent(event) });
  const serving = new AbortController();
  try {
    reportFailures(runtime, serving.signal).catch(console.error);
    const maxTimeoutMs = options.limits?.timeoutMs ?? MAX_TIMEOUT_MS;
    endpoint = createEndpoint(runtime, options, { ...timing, maxTimeoutMs }, http);
    if (http) await (await import("./http.ts")).serveOverHttp(endpoint, port, signal);
    else await serveOverStdio(endpoint, signal);
  } finally {
    serving.abort();
    await runtime.close();
  }
}

/** Clients keep a server's stderr as its log. */
async function reportFailures(runtime: Runtime, signal: AbortSignal): Promise<void> {
  await runtime.ready();
  if (signal.aborted) return;
  for (const { error } of runtime.servers()) if (error) console.error(`cellhost: ${error}`);
}
