import { existsSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Settings, workspaceOf } from "../config/settings.ts";
import { CellhostError, messageOf } from "../core/errors.ts";
import type { RunStarted } from "../core/events.ts";
import type { Access } from "../core/options.ts";
import { Tagged } from "../core/tagged.ts";
import { makeScratch, removeScratch } from "../files/scratch.ts";
import { copyWorkspace, forgetHistory } from "../history/index.ts";
import { LiveSessions } from "../kernel/live-sessions.ts";
import { type Cassette, readCassette, unpackCheckpoint } from "../runs/cassette.ts";
import { pinnedFolder } from "../runs/layout.ts";
import { findRun } from "../runs/list.ts";
import { readRun } from "../runs/read.ts";
import type { Run } from "../runs/runs.ts";
import { openSession } from "../runtime/open-session.ts";
import type { Replay, ReplayOptions } from "../runtime/public.ts";
import type { Services } from "../runtime/services.ts";
import type { SessionSandbox } from "../runtime/session-sandbox.ts";
import { openWorkspace, type WorkspaceHost } from "../runtime/workspace-host.ts";
import { WorkspaceHosts } from "../runtime/workspace-hosts.ts";
import type { OpenSession } from "../session/session.ts";
import { grantAgain, grantsIn } from "./access.ts";
import { replayCell } from "./cell.ts";
import { moving } from "./move.ts";
import { type Action, stepsOf } from "./steps.ts";

/** Runs the cells of a run or a cassette again, with every call answered from the record. */
export async function replay(services: Services, source: string, options: ReplayOptions): Promise<Replay> {
  const { settings } = services;
  const isCassette = namesCassette(source);
  const cassette = isCassette ? readCassette(source) : recordOf(settings.stateDir, source);
  const { language, seed, after, read, access, workspace: recordedIn } = cassette.events[0] as RunStarted;
  const { steps, warnings } = stepsOf(cassette.runId, cassette.events);
  const original = workspaceOf({ workspace: options.workspace ?? (isCassette ? settings.workspace : recordedIn) });
  if (!existsSync(original)) {
    throw new CellhostError("not_found", `The workspace ${original} does not exist. Name another to replay in.`);
  }

  const scratch = makeScratch(realpathSync(tmpdir()));
  const workspace = options.inPlace ? original : join(scratch, "workspace");
  let run: Run | undefined;
  let workspaceHost: WorkspaceHost | undefined;
  let session: OpenSession | undefined;
  let sandbox: SessionSandbox | undefined;
  try {
    const startFrom = isCassette ? join(scratch, "checkpoint") : pinnedFolder(settings.stateDir, cassette.runId);
    if (isCassette && cassette.checkpoint) unpackCheckpoint(cassette.checkpoint, startFrom);
    if (after && !existsSync(startFrom)) {
      throw new CellhostError("not_found", `Run ${cassette.runId} started from a checkpoint that it no longer has.`);
    }
    if (!options.inPlace) await copyForReplay(original, workspace, settings.stateDir);

    const own = await openWorkspace(
      workspace,
      { ...settings, ...historyFor(steps, settings), pool: { ...settings.pool, size: 0 } },
      new LiveSessions(1),
    );
    workspaceHost = own;
    session = await openSession(
      { ...services, workspaceHosts: new WorkspaceHosts(async () => own) },
      {
        language,
        seed,
        workspace,
        tools: [],
        replays: cassette.runId,
        startFrom: after ? startFrom : undefined,
        read: isCassette ? undefined : read, // A stranger's file must not widen the sandbox.
        onSandbox: (its) => {
          sandbox = its;
        },
        startRun: (started) => (run = services.runs.start(started)),
      },
    );
    const regrant = (granted: Access) => grantAgain(granted, isCassette ? undefined : sandbox);
    if (access) warnings.push(...(await regrant(access)));
    const how = { session, move: moving(recordedIn, workspace), signal: options.signal };
    const report = await replaySteps(steps, { ...how, timeoutMs: settings.limits.timeoutMs }, regrant);
    const { divergence } = report;
    warnings.unshift(...report.warnings);
    const answer = [divergence?.message ?? [], warnings].flat().join("\n") || undefined;
    run?.finish({ ending: divergence ? "diverged" : "matched", answer });
    return { matched: !divergence, ...report, warnings, runId: session.runId };
  } catch (error) {
    run?.finish(options.signal?.aborted ? { ending: "aborted" } : { ending: "failed", answer: messageOf(error) });
    throw error;
  } finally {
    await session?.close();
    await workspaceHost?.close();
    if (!options.inPlace) await forgetHistory(settings.stateDir, workspace);
    await removeScratch(scratch);
  }
}

function copyForReplay(from: string, to: string, stateDir: string): Promise<unknown> {
  return copyWorkspace(from, to, stateDir).catch((error) => {
    if (!(error instanceof CellhostError)) throw error;
    throw new CellhostError(error.code, `${error.message} Give a smaller fixture workspace, or replay in place.`);
  });
}

/** A run's id has no dot or slash. */
export function namesCassette(source: string): boolean {
  return /[./]/.test(source);
}

function recordOf(stateDir: string, source: string): Cassette {
  const runId = findRun(stateDir, source);
  const events = readRun(stateDir, runId);
  if (events[0]?.type === "run.started") return { runId, events };
  throw new CellhostError("not_found", `The start of run ${runId} is damaged, so it cannot be replayed.`);
}

async function replaySteps(
  steps: Action[],
  how: Parameters<typeof replayCell>[1],
  regrant: (granted: Access) => Promise<string[]>,
): Promise<Omit<Replay, "runId" | "matched">> {
  const { session, move, signal } = how;
  const report = { cells: 0, warnings: [] as string[] };
  /** The replay's own ids for the entries that an undo goes to. */
  const ids = new Map(steps.flatMap((step) => (step.type === "undo" && step.to ? [[step.to, step.to]] : [])));
  for (const step of steps) {
    if (step.type === "variable.set") {
      const { name, value, encoding } = step;
      if (encoding === "base64") await session.set(name, Buffer.from(String(value), encoding));
      else await session.set(name, encoding ? new Tagged(move.there(value)) : move.there(value));
    } else if (step.type === "session.reset") {
      await session.reset();
    } else if (step.type === "session.marked") {
      if (ids.has(step.name)) await session.mark(step.name);
    } else if (step.type === "command.started") {
      const { commandId, argv, cwd, env, input, encoding, timeoutMs } = move.there(step);
      const options = { cwd, env, input: encoding ? Buffer.from(input ?? "", encoding) : input, timeoutMs, signal };
      const { exitCode } = await session.exec(argv, options);
      signal?.throwIfAborted();
      const message = `Command ${commandId} exited with ${exitCode}. The record has ${step.exitCode}.`;
      const differs = { kind: "status", expected: step.exitCode, actual: exitCode, message } as const;
      if (exitCode !== step.exitCode)
        return { ...report, divergence: { cellId: commandId, code: argv.join(" "), ...differs } };
    } else if (step.type === "undo") {
      const { cells, to, only, paths, force } = step;
      const { id } = await session.undo({ cells, to: to && ids.get(to), only, paths, force });
      if (step.id && ids.has(step.id)) ids.set(step.id, id);
      continue;
    } else if (step.type === "redo") {
      await session.redo();
    } else {
      const { divergence, warnings } = await replayCell(step, how);
      signal?.throwIfAborted();
      if (divergence) return { ...report, divergence };
      report.warnings.push(...warnings);
      for (const granted of grantsIn(step.calls)) report.warnings.push(...(await regrant(granted)));
      report.cells++;
    }
    if (step.id && ids.has(step.id))
      ids.set(step.id, (await session.history()).findLast(({ parent }) => parent !== undefined)?.id ?? step.id);
  }
  return report;
}

/** Only a run that undid something needs history. */
function historyFor(steps: Action[], { history, rollback }: Settings): Pick<Settings, "history" | "rollback"> {
  const cells = steps.reduce((sum, step) => sum + (step.type === "undo" ? (step.cells ?? steps.length) : 0), 0);
  return cells > 0 ? { history: { ...history, cells }, rollback: true } : { history: false, rollback };
}
