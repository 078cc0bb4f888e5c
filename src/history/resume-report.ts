import type { Undo } from "../core/undo.ts";
import { type Change, differs, type Entry, isFolder, listed, repositoryOf } from "./entry.ts";
import { keptNotice, leftNotices, list } from "./notices.ts";
import { hasSameRows } from "./plan/databases.ts";
import { formerTips } from "./plan/git-refs.ts";
import type { View } from "./plan/unit.ts";
import type { UnitId } from "./plan/units.ts";

/** What became of the files while a resumed cell caught up, and how to say it. */
export class ResumeReport {
  /** They seemed the cell's own, and it did not change them. */
  readonly returned = new Set<string>();
  /** This attempt's version gave way to the earlier one. */
  readonly replaced = new Set<string>();
  /** Others had changed them during the pause, and this attempt's change on top of that stands. */
  readonly met = new Set<string>();
  /** The same, where the version from the pause has returned. */
  readonly saved = new Set<string>();
  readonly left: Undo["left"] = [];
  /** This attempt's version stands, and is not the earlier one. */
  readonly remade = new Set<string>();
  readonly #tips = new Set<string>();

  /** Notes where the cell's new version stands, though it is not what the `earlier` attempt had. */
  passedOver(
    earlier: Map<string, Entry | undefined>,
    { at: now, store }: View,
    unitOf: (path: string) => UnitId | undefined,
  ): void {
    const [remade, tips] = [this.remade, this.#tips];
    const then = (path: string) => (earlier.has(path) ? earlier.get(path) : now(path));
    const changes = [...earlier].map(([path, before]) => ({ path, before, after: now(path) })).filter(differs);
    for (const { path } of changes.filter(({ before }) => !isFolder(before))) {
      const unit = unitOf(path);
      if (!unit) remade.add(path);
      else if (unit.kind === "database" && !(store && hasSameRows(unit.root, [then, now], store)))
        remade.add(unit.root);
    }
    for (const root of new Set(changes.flatMap(({ path }) => repositoryOf(path) ?? []))) {
      const moved = store
        ? formerTips(
            changes.filter(({ path }) => repositoryOf(path) === root),
            now,
            store,
          )
        : [];
      for (const tip of moved) tips.add(tip);
      if (moved.length > 0) remade.add(`${root}/`);
    }
  }

  /** `id` is the cell's number, `changes` and `left` are of the putting back, and `fresh` are new in this attempt. */
  notices(id: number, { changes, left, fresh, repeated }: Findings): string[] {
    const [{ returned, replaced }, remade, tips] = [this, this.remade, this.#tips];
    const say = (lead: string, paths: Iterable<string>, more = "") => {
      const all = [...paths];
      return all.length > 0 ? [`${lead}: ${list(all)}.${more}`] : [];
    };
    const kept = ` ${keptNotice(id)}`;
    const pathsOf = (all: Change[]) => listed(all).map(({ path }) => path);
    return [
      ...say(
        "So that the cell could run again, these were taken back first",
        pathsOf(changes),
        " What others had changed in them returns as it catches up.",
      ),
      ...say("The cell did not change these, so they are as they were before the resume", returned),
      ...say(
        "These came out otherwise this time, or were edited meanwhile, and gave way to the version from before the resume",
        replaced,
        " `cellhost restore PATH --list` has the other versions.",
      ),
      ...say(
        "These had changed during the pause, and were then changed or removed while the cell ran again",
        this.met,
        " If that was the cell's doing, `cellhost restore PATH` gives the version from the pause.",
      ),
      ...say(
        "These were removed or taken back while the cell ran again, and are again as the pause left them",
        this.saved,
      ),
      ...say("These are now otherwise than the earlier attempt left them", remade, kept),
      ...say("Before the resume, in git", tips),
      ...say(
        "These were made, changed or removed while the cell ran again, and had not been in its earlier attempt",
        pathsOf(fresh),
        kept,
      ),
      ...say("These were not as the cell first found them, so it may have changed them twice", repeated),
      ...leftNotices(left, "These were not put back before the cell ran again"),
      ...leftNotices(this.left, "These could not return to what they were before the resume").map((it) => it + kept),
    ];
  }
}

interface Findings extends Pick<Undo, "left"> {
  changes: Change[];
  fresh: Change[];
  repeated: string[];
}
