import { createHash } from "node:crypto";
import type { Settings } from "../config/settings.ts";
import { CellhostError } from "../core/errors.ts";
import { RunList } from "../runs/list.ts";
import { readRecords } from "../runs/read.ts";
import { createRuntime } from "../runtime/create-runtime.ts";
import { localSessions } from "../session/saved-sessions.ts";
import { checkInWorkspace } from "./launch-plan.ts";
import type { RunRow, UndoReply } from "./wire.ts";

/** Plans to take a named session back to a cell of one of its runs, and does so if that is the plan to `confirm`. */
export async function undoTo(settings: Settings, run: RunRow, to: number, confirm?: string): Promise<UndoReply> {
  const { stateDir, cluster } = settings;
  const { name, workspace } = run;
  if (name === undefined) throw new CellhostError("cannot_undo", "Only a named session can be undone from here.");
  checkInWorkspace(run, settings.workspace, `cellhost undo ${name}`);
  checkSameCell(stateDir, run, to);
  // This throws for a session that was removed, which opening would make anew.
  if (!cluster || cluster.sessions === "local") await localSessions({ stateDir, workspace }).describe(name);

  // No cell runs, so no tool is needed.
  const runtime = await createRuntime({ ...settings, workspace, pool: undefined, mcpServers: {} });
  try {
    const session = await runtime.open({ name });
    const plan = await session.undo({ to, dryRun: true });
    const digest = createHash("sha256")
      .update(JSON.stringify([plan.cellIds, plan.files, plan.left]))
      .digest("hex");
    if (digest !== confirm) return { plan, digest };
    return { plan: await session.undo({ to }), digest, runId: session.runId };
  } finally {
    await runtime.close();
  }
}

/** A session that is removed and made anew starts its numbers again. */
function checkSameCell(stateDir: string, run: RunRow, cellId: number): void {
  for (const { id } of new RunList(stateDir).of(run)) {
    if (id <= run.id) return;
    if (readRecords(stateDir, [id], "all").steps.some((step) => step.type === "cell" && step.started.cellId <= cellId))
      throw new CellhostError("cannot_undo", `The session no longer has this cell. It ran another in run ${id}.`);
  }
}
