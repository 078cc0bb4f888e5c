import type { RecordedCall } from "../calls/recording.ts";
import { messageOf } from "../core/errors.ts";
import { isObject } from "../core/json.ts";
import type { Access } from "../core/options.ts";
import type { SessionSandbox } from "../runtime/session-sandbox.ts";
import { isEmpty } from "../sandbox/access.ts";
import { accessOf, REQUEST_ACCESS } from "../tools/builtins/access.ts";

/** What a person granted in these calls. A tool of the same name that the user wrote has no such gate. */
export function grantsIn(calls: RecordedCall[]): Access[] {
  return calls.flatMap(({ started, gate, outcome }) => {
    const isOurs = started.tool === REQUEST_ACCESS.name && gate?.single;
    return isOurs && outcome?.kind === "returned" && isObject(outcome.value) ? accessOf(outcome.value) : [];
  });
}

/**
 * Lets a replay read what its run was granted. It gets no writing and no network, which would repeat effects, and
 * without a `sandbox` nothing. Gives the warnings.
 */
export async function grantAgain(granted: Access, sandbox: SessionSandbox | undefined): Promise<string[]> {
  if (!sandbox) return ["The run was granted access beyond its sandbox, which the replay of a cassette is not."];
  const warnings = isEmpty({ ...granted, read: [] })
    ? []
    : ["The run was granted the network or a place to write. Its replay may only read."];
  return sandbox.grant({ read: [...granted.read, ...granted.write], write: [], network: [] }).then(
    () => warnings,
    (error) => [...warnings, `The access that the run had cannot be granted again. ${messageOf(error)}`],
  );
}
