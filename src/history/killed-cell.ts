import { entryAt } from "../files/paths.ts";
import type { Position } from "./baseline.ts";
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
import { CLOCK_SLACK_MS } from "./watch/change-log.ts";
import { BEAT_MS, type WorkspaceIndex } from "./workspace-index.ts";

/** A host that was busy can have lived this long after its last sign of life. */
const SILENCE_MS = 3000;

/** What a cell changed after its last note and before its host was killed, as far as the files' times can tell. */
export async function lastChanges(
  index: WorkspaceIndex,
  known: Map<string, Entry>,
  position: Position,
): Promise<Change[]> {
  const { beganMs, atMs, call, in: state } = position;
  if (state === "waiting") return [];
  const authors = new Map<string, Author | undefined>();
  const authorAt = (ms: number): Author | undefined => {
    if (ms > atMs + SILENCE_MS) return "other";
    return ms > atMs + BEAT_MS + CLOCK_SLACK_MS && !state ? "shared" : state;
  };
  const statOf = (path: string) => entryAt(`${index.settings.workspace}/${path}`);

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

  const changes = changesBetween(known, await index.snapshot()).sort(byPath);
  for (const change of changes) authors.set(change.path, authorOf(change));
  return changes
    .map((change) => ({ ...change, by: authors.get(change.path), call }))
    .filter(({ by }) => by !== "other");
}
