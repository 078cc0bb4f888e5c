import { entryAt } from "../files/paths.ts";
import type { HistoryParts } from "./attempt.ts";
import type { Position } from "./baseline.ts";
import { CatchUp } from "./catch-up.ts";
import {
  type Author,
  byPath,
  type Change,
  changesBetween,
  type Entry,
  foldersAbove,
  parentOf,
  repositoryOf,
} from "./entry.ts";
import { realPathOf } from "./graft.ts";
import { completed } from "./plan/units.ts";
import { ALL_CALLS, reachAt, reachOf, type Step } from "./steps.ts";
import { ChangeLog, CLOCK_SLACK_MS } from "./watch/change-log.ts";
import { BEAT_MS, type WorkspaceIndex } from "./workspace-index.ts";

/** A host that was busy can have lived this long after its last sign of life. */
const SILENCE_MS = 3000;

/** Ends the step that a killed host left open, with what the cell can be seen to have done last. */
export async function endKilledCell({ index, timeline, rewinder, baseline }: HistoryParts, step: Step): Promise<void> {
  const { known, position } = (!step.early && baseline?.read(step.beganMs, step.changes)) || {};
  const last = known && position ? await lastChanges(index, known, position) : [];
  const log = new ChangeLog(undefined, step.beganMs ?? 0);
  for (const change of [...step.changes, ...last]) log.add({ ...change, call: change.call ?? ALL_CALLS - 1 });
  // The workspace as the cell surely left it. Whatever differs from that may be someone's later work.
  const left = known && new Map(known);
  for (const { path, after, by } of last) {
    for (const each of by === "shared" ? [known] : [known, left]) {
      if (after) each?.set(path, after);
      else each?.delete(path);
    }
  }

  // If it was a resume, what that had put back and not yet returned must not stay so.
  const options = () => rewinder.optionsFor("resume");
  const catchUp = new CatchUp(
    { index, log, id: step.id, options, onNotices: (notices) => timeline.tell(notices) },
    step,
  );
  const earlier = catchUp.isBehind && step.catchUp !== undefined ? reachOf(step) : undefined;
  index.authors.begin(log);
  await catchUp.end(0, false, left);
  index.authors.end(log);

  const changes = completed(log.changes, known ?? index.tree.entries, index.store, index.settings.workspace);
  const stopped = position && { endedMs: position.atMs, busyMs: position.busyMs, ...reachAt(position) };
  timeline.add({ t: "end", changes, ...(stopped ?? { cutOff: true }), ...earlier });
}

/** What a cell changed after its last note and before its host was killed, as far as the files' times can tell. */
async function lastChanges(index: WorkspaceIndex, known: Map<string, Entry>, position: Position): Promise<Change[]> {
  const { beganMs, atMs, call, in: state } = position;
  if (state === "waiting") return [];
  const authors = new Map<string, Author | undefined>();
  const authorAt = (ms: number): Author | undefined => {
    if (ms > atMs + SILENCE_MS) return "other";
    return ms > atMs + BEAT_MS + CLOCK_SLACK_MS && !state ? "shared" : state;
  };
  const statOf = (path: string) => entryAt(realPathOf(index.root, path));

  function authorOf({ path, before, after }: Change): Author | undefined {
    if (!after) {
      // A deletion leaves only its folder's time, which any later change there replaces.
      const author = authorAt(foldersAbove(path).reduce((ms, above) => ms || (statOf(above)?.ctimeMs ?? 0), 0));
      return author === "other" && !repositoryOf(path) ? (state ?? "shared") : author;
    }
    const bornMs = !before && after.kind !== "file" && after.kind !== "link" ? after.bornMs : 0;
    const ms = bornMs && bornMs > beganMs - CLOCK_SLACK_MS ? bornMs : (statOf(path)?.ctimeMs ?? 0);
    if (ms > beganMs - CLOCK_SLACK_MS) return authorAt(ms);
    // It is older than the cell, so it came with its folder.
    return authors.has(parentOf(path)) ? authors.get(parentOf(path)) : "other";
  }

  const changes = index.ownOf(changesBetween(known, await index.snapshot()), beganMs).sort(byPath);
  for (const change of changes) {
    const author = authorOf(change);
    // A commit that may be a person's must stay on its branch.
    authors.set(change.path, author === "shared" && repositoryOf(change.path) ? "other" : author);
  }
  return changes
    .map((change) => ({ ...change, by: authors.get(change.path), call }))
    .filter(({ by }) => by !== "other");
}
