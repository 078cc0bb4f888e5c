import type { RunStarted } from "../core/events.ts";
import { asArray, asObject } from "../core/loose-json.ts";
import { listWithin } from "../core/text.ts";

const MAX_CHARS = 1000;

/** What a question's context lacks: a line for each reason to skip files, and then what was garbled. */
export function contextWarnings({ agent, workspace }: RunStarted): string[] {
  const conversation = asObject(agent?.conversation);
  const skipped = asArray(conversation.skipped).map(asObject);
  const shorten = (path: string) => (path.startsWith(`${workspace}/`) ? path.slice(workspace.length + 1) : path);
  const lines = [...new Set(skipped.map(({ reason }) => reason))].map((reason) => {
    const paths = skipped.flatMap((each) => (each.reason === reason ? shorten(String(each.path)) : []));
    return `Skipped (${reason}): ${listWithin(paths, MAX_CHARS)}`;
  });
  const warnings = asArray(conversation.warnings).map(String);
  return warnings.length > 0 ? [...lines, listWithin(warnings, MAX_CHARS, "\n")] : lines;
}
