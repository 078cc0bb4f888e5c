import { showControls } from "../core/gate-text.ts";
import type { Restored, Undo } from "../core/undo.ts";
import { createRuntime } from "../runtime/create-runtime.ts";
import type { Session } from "../session/public.ts";
import { type CommonFlags, loadOptions } from "./common.ts";
import { formatFiles } from "./run-text.ts";
import { savedSessions } from "./saved-sessions.ts";

export interface UndoFlags extends CommonFlags {
  dryRun?: true;
  json?: true;
}

/** Opens a named session, undoes or redoes in it, and prints what that did. */
export async function rewind(name: string, flags: UndoFlags, move: (session: Session) => Promise<Undo>): Promise<void> {
  const options = await loadOptions(flags);
  // This throws for a mistyped name, which opening would make into a new session.
  await (await savedSessions(options)).describe(name);
  await using runtime = await createRuntime(options);
  const done = await move(await runtime.open({ name }));
  console.log(flags.json ? JSON.stringify(done) : formatUndo(done));
}

export function formatUndo({ files, notices }: Restored): string {
  return showControls([...notices, ...formatFiles(files).map((line) => `  ${line}`)].join("\n"));
}
