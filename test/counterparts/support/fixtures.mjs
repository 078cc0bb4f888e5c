// The suite's fixtures, for a script that vitest does not run. What they start lasts until `finish()`.
import { registerHooks } from "node:module";

const cleanups = [];
export const onTestFinished = (cleanup) => cleanups.push(cleanup);
export const beforeEach = () => {};
/** Only `fakeHome` uses it, which no script calls. */
export const vi = undefined;

export async function fixtures() {
  registerHooks({ resolve: (name, context, next) => next(name === "vitest" ? import.meta.url : name, context) });
  const files = ["support/machine", "support/model", "support/nats", "sandbox/support", "agent/documents"];
  return Object.assign({}, ...(await Promise.all(files.map((file) => import(`../../${file}.ts`)))));
}

export async function finish() {
  for (const cleanup of cleanups.reverse()) await cleanup();
}
