import { count, firstLine, listWithin, oneLine } from "../core/text.ts";
import { FORCE_ADVICE, type Undo, type UndoOptions } from "../core/undo.ts";
import { isCell, type Route } from "./branches.ts";
import { type Change, differs, keysOf, listed, repositoryOf } from "./entry.ts";
import type { Rewritten } from "./rewrite.ts";
import type { Step } from "./steps.ts";
import { KEEP_DAYS } from "./store/layout.ts";
import type { LedgerEntry } from "./store/ledger.ts";
import { MAX_DEPTH, MAX_ENTRIES } from "./watch/tree.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

const LIST_CHARS = 400;

export const UNKNOWN_CHANGES = "What it did to files after its last tool call began, or with no call at all, stands.";

export const IGNORED_REPEAT =
  "Paths that history.ignore matches were not put back, so what the cell does to them it has done twice.";

const REPOSITORY_PARTS =
  "A part of a repository can be restored alone: .git/refs/heads/NAME, .git/refs/stash or .git/index.";

/** Ends the key of an entry that is only inferred, and lasts until the path changes. */
export const UNLISTED = "n";

export const MAX_CODE_CHARS = 4000;

export function labelOf(code: string): string {
  return oneLine(firstLine(code), 60);
}

/** An undo or a redo, and how it went or would go. A redo has the route of its undo. */
export interface Rewind extends Route, Pick<UndoOptions, "only" | "paths" | "dryRun" | "force"> {
  kind: "undo" | "redo";
  /** That of its entry. Its number could later mean another session's. */
  key: string;
  /** The point that it goes to, as in "before it". */
  when: string;
  files: Rewritten;
  /** What did not go back among the variables. */
  lacking: string[];
  /** The repositories in the workspace that history does not cover. */
  uncovered: string[];
  /** The files that others have changed since the point that it goes to. */
  others: string[];
}

export function rewindNotices(rewind: Rewind): string[] {
  const { kind, key, back, forward, only, files, lacking, uncovered, others, dryRun, force } = rewind;
  const undone = kind === "undo" ? back : [];
  const moved = kind === "undo" && only !== "variables" ? [...back, ...forward] : [];
  const cutOff = moved.filter((step) => step.open ?? step.cutOff);
  const [early, partial] = [moved.filter((step) => step.early), moved.filter((step) => step.partial)];
  // What a Python guest says of libraries in general names nothing that failed to go back.
  const missing = lacking.filter((notice) => !notice.includes(" set inside libraries, apart from "));
  const isWhole = [files.left, files.merged, missing, uncovered, cutOff, early, partial].every(
    (each) => each.length === 0,
  );

  const calls = new Map<string, number>();
  for (const [tool, made] of undone.flatMap((step) => Object.entries(step.calls))) {
    calls.set(tool, (calls.get(tool) ?? 0) + made);
  }
  const canInsist =
    undone.length > 0 &&
    forward.length === 0 &&
    !dryRun &&
    files.left.some(
      ({ path, reason }) => !path.endsWith(".git/") && /changed since|belongs with|may have|waited/.test(reason),
    );
  const standing = list([...calls].map(([tool, made]) => `${made} × ${tool}`));
  return [
    headline(rewind, isWhole),
    ...remainderNotices(files),
    canInsist &&
      `To take a file back all the same, run \`cellhost restore PATH --before ${back.find(isCell)?.id ?? back[0]?.id}\`.`,
    canInsist && !force && FORCE_ADVICE,
    uncovered.length > 0 && `History does not cover ${list(uncovered)}, so what was done in it stands.`,
    others.length > 0 &&
      `What was done since then outside this session's cells stands, in: ${list(others)}. A restore can take that back.`,
    cutOff.length > 0 && `The host stopped during ${named(cutOff)}. ${UNKNOWN_CHANGES}`,
    early.length > 0 && `The workspace was not yet all listed at ${named(early)}, so some changes may stand.`,
    partial.length > 0 &&
      `What ${named(partial)} changed after the next cell or command began is not part of this. History has it with those, or as an outside entry.`,
    ...lacking,
    calls.size > 0 && `Tool calls are not undone, so these changing calls stand: ${standing}.`,
    ...(dryRun ? [] : displacedNotices(files, key)),
  ].filter((notice) => typeof notice === "string");
}

function headline(rewind: Rewind, isWhole: boolean): string {
  const { kind, when, only, paths, files, dryRun } = rewind;
  const [back, forward] = [rewind.back.filter(isCell), rewind.forward.filter(isCell)];
  const stay = new Set(files.left.map(({ path }) => path));
  const amount = listed(files.changes).filter(({ path }) => !stay.has(path)).length;
  const parts = [...(only === "files" ? [] : ["the variables"]), ...(amount > 0 ? [count(amount, "file")] : [])];
  const what = parts.join(" and ") || "no file";
  const [are, they] = only === "files" && amount === 1 ? ["is", "it was"] : ["are", "they were"];
  const [undid, brought] = dryRun ? ["Undoing", "bringing back"] : ["Undid", "brought back"];
  const [first, second] =
    kind === "redo" ? [dryRun ? "Redoing" : "Redid", dryRun ? "undoing" : "undid"] : [undid, brought];
  const actions = [
    ...(back.length > 0 ? [`${first} ${named(back)}`] : []),
    ...(forward.length > 0 ? [`${second} ${named(forward)}`] : []),
  ];
  const action = (actions.join(" and ") || `${first} a partial undo`).replace(/^./, (it) => it.toUpperCase());
  const scope = paths ? ` for ${list(paths)}` : "";
  const rest =
    only && ` The ${paths ? "variables and other files" : only === "files" ? "variables" : "files"} stay as they are.`;
  const outcome = (() => {
    if (parts.length === 0)
      return `${dryRun ? "would change no file" : "no file changed"}${isWhole ? "" : ", with these exceptions"}`;
    if (!isWhole) return `${dryRun ? `would put ${what} back` : `${what} went back`}, with these exceptions`;
    return dryRun ? `would put ${what} back as ${they} ${when}` : `${what} ${are} back as ${they} ${when}`;
  })();
  return `${action}${scope}${dryRun ? "" : ":"} ${outcome}.${rest ?? ""}`;
}

/** A dry run has no key. */
export function restoreNotices(
  path: string,
  { kind, id, key, session }: LedgerEntry,
  files: Rewritten,
  ownKey: string | undefined,
): string[] {
  const owner =
    id === undefined && session && !session.startsWith("/") ? ` of the session ${list([`"${session}"`])}` : "";
  const outside = key.endsWith(UNLISTED) ? "a change that history no longer lists" : `the outside change ${key}`;
  const name = kind === "outside" ? outside : `${kind} ${id ?? key}${kind === "cell" ? owner : ""}`;
  const source = kind === "resume" && id === undefined ? `step ${key} within a resume` : name;
  const isChanged = files.changes.some(differs);
  // A folder's other files may have changed before history began, or in a cell that it no longer has.
  const what = path.endsWith("/") ? `What history has seen change in ${list([path])}` : list([path]);
  const whole = `${what} ${isChanged ? (ownKey ? "is back" : "would be back") : "is already"} as it was before ${source}.`;
  const part = `${list([path])} could ${isChanged ? "only in part" : "not"} be restored to what it was before ${source}.`;
  const parts =
    files.left.some((each) => each.path.endsWith(".git/")) && !repositoryOf(path.replace(/\/$/, ""))
      ? [REPOSITORY_PARTS]
      : [];
  return [
    files.left.length === 0 ? whole : part,
    ...remainderNotices(files),
    ...parts,
    ...(ownKey ? displacedNotices(files, ownKey) : []),
  ];
}

/** For an undo, a redo or a resume that a kill cut off, and that has been reverted as far as it could be. */
export function cutOffNotices(kind: string, { left, merged }: Pick<Rewritten, "left" | "merged">): string[] {
  const what = `${kind === "undo" ? "An" : "A"} ${kind} was cut off when its host stopped`;
  const advice =
    " `cellhost restore PATH --list` has their versions from before it. For a branch, PATH is .git/refs/heads/NAME.";
  return [
    left.length > 0 ? `${what}, and has happened only in part.` : `${what}, and has not happened.`,
    ...leftNotices(left, "These files could not be put back").map((notice) => notice + advice),
    ...(merged.length > 0
      ? [`These files were put back, and keep the edits that were made since: ${list(merged)}.`]
      : []),
  ];
}

/** How to get back what an entry displaced. */
export function keptNotice(entry: number | string): string {
  return `What they held is kept for ${KEEP_DAYS} days: \`cellhost restore PATH --before ${entry}\` brings one back.`;
}

function displacedNotices({ displaced, tips = [] }: Rewritten, entry: number | string): string[] {
  const paths = listed(displaced).map(({ path }) => path);
  return [
    ...(paths.length > 0 ? [`These were overwritten or removed: ${list(paths)}. ${keptNotice(entry)}`] : []),
    ...(tips.length > 0 ? [`In git, ${list(tips)}.`] : []),
  ];
}

/** Of several changes to one file, the later can go back while an earlier one stays. */
function remainderNotices({ changes, left, merged }: Rewritten): string[] {
  const edited = new Set(listed(changes).map(({ path }) => path));
  return [
    ...leftNotices(left.filter(({ path }) => !edited.has(path))),
    ...leftNotices(
      left.filter(({ path }) => edited.has(path)),
      "These files go back only part of the way",
    ),
    ...(merged.length > 0 ? [`These files keep the edits that were made since: ${list(merged)}.`] : []),
  ];
}

export function leftNotices(left: Undo["left"], lead = "These files stay as they are"): string[] {
  return left.length > 0 ? [`${lead}: ${byReason(left)}.`] : [];
}

/** Names what a cell changed that no undo can take back. What was only renamed can be renamed back. */
export function lossNotices(index: WorkspaceIndex, changes: Change[]): string[] {
  const present = new Set(changes.flatMap(({ path, after }) => keysOf(path, after)));
  const lost = changes.flatMap(({ path, before }) => {
    if (keysOf(path, before).some((key) => present.has(key))) return [];
    const reason = before?.kind === "opaque" ? "it was removed, and history does not cover it" : index.lacks(before);
    return reason ? [{ path: before?.kind === "opaque" ? `${path}/` : path, reason }] : [];
  });
  return leftNotices(lost, "The changes to these files cannot be undone");
}

/** What history cannot do in this workspace at present. A session is told of each topic once. */
export function coverageNotices(index: WorkspaceIndex, told: Set<string>): string[] {
  const { tree, watcher, copier, held, store, fault, settings } = index;
  const notices: string[] = [];
  const isNews = (topic: string) => !told.has(topic) && told.add(topic);
  if (fault && settings.keepCopies && isNews("fault")) {
    notices.push(`Undo cannot bring files back, as it cannot keep copies of them: ${fault}.`);
  }
  if (tree.unlisted.size > 0 && isNews("unlisted")) {
    notices.push(
      "The workspace is still being listed. Until that is over, changes to its files may be missing from a cell's " +
        `result, and cannot be undone. Still to list: ${list([...tree.unlisted].map((path) => `${path || "."}/`))}.`,
    );
  }
  if (tree.unlisted.size === 0 && copier?.backlog.size && isNews("backlog")) {
    const paths = [...copier.backlog.keys()].reverse();
    notices.push(
      `Undo is still making its copies, and does not yet cover ${count(paths.length, "file")}: ${list(paths)}.`,
    );
  }
  if (store?.room.gaveWay && isNews(`gave way ${Math.floor(Math.log2(store.room.gaveWay))}`)) {
    notices.push(
      "The disk is short of room, so history has dropped copies. An undo names the files that it then lacks.",
    );
  }
  if (copier?.uncopied.size && isNews(`uncopied ${Math.floor(Math.log2(copier.uncopied.size))}`)) {
    const all = [...copier.uncopied].map(([path, { entry, reason }]) => ({ path, reason, isHeld: held?.has(entry) }));
    const [some, none] = [all.filter((it) => it.isHeld && !repositoryOf(it.path)), all.filter((it) => !it.isHeld)];
    notices.push(
      ...leftNotices(
        some,
        "Undo can bring these files back if they are deleted or replaced, but not if they are written to",
      ),
      ...leftNotices(none, `Undo does not cover ${count(none.length, "file")}`),
    );
  }
  if (watcher.trouble && isNews("unwatched")) {
    notices.push(`Some folders are scanned at every cell, which is slower, because ${watcher.trouble}.`);
  }
  if (tree.overLimit && isNews("overLimit")) {
    const limits = `${count(MAX_ENTRIES, "path")} and a depth of ${count(MAX_DEPTH, "folder")}`;
    notices.push(`History follows at most ${limits}, so it leaves out ${list([tree.overLimit])} and maybe more.`);
  }
  return notices;
}

function named(steps: Step[]): string {
  const name = ({ id, label, kind, before }: Step) =>
    `${kind === "command" ? kind : "cell"} ${id} (\`${labelOf(label)}\`)${before ? ` with the ${before} before it` : ""}`;
  return list(steps.map(name));
}

export function byReason(left: Undo["left"]): string {
  const groups = new Map<string, string[]>();
  for (const { path, reason } of left)
    groups
      .set(reason, groups.get(reason) ?? [])
      .get(reason)
      ?.push(path);
  const texts = [...groups].map(([reason, paths]) => `${list(paths)} (${oneLine(reason, 200)})`);
  return listWithin(texts, 3 * LIST_CHARS, "; ");
}

/** A file's name can hold anything, line breaks too. */
export function list(items: string[]): string {
  return listWithin(
    items.map((item, at) => (at < LIST_CHARS ? oneLine(item, 120) : "")),
    LIST_CHARS,
  );
}
