import { FORCE_ADVICE, type Restored, type Undo, type UndoOptions } from "../../src/core/undo.ts";
import { cellsOf } from "../../src/studio/move-title.ts";
import { number } from "../format.ts";
import { Code } from "../parts/code.tsx";
import { FileName } from "../parts/file-change.tsx";

const MAX_LISTED = 200;

/** What an undo, a redo or a restore does to each file. */
export function Changes({ outcome: { files, left, notices: all } }: { outcome: Restored }) {
  // The page has no force. A file's own Restore does that job.
  const notices = all.filter((notice) => notice !== FORCE_ADVICE);
  const unlisted = Math.max(0, files.length - MAX_LISTED) + Math.max(0, left.length - MAX_LISTED);
  return (
    <>
      <ul>
        {files.length === 0 && <li class="muted">No file changes.</li>}
        {files.slice(0, MAX_LISTED).map((file) => (
          <li key={file.path}>
            <FileName file={file} />
          </li>
        ))}
        {left.slice(0, MAX_LISTED).map(({ path, reason }) => (
          <li key={path}>
            <span class="tag effect">left</span> <Code text={path} /> <span class="muted">{reason}</span>
          </li>
        ))}
        {unlisted > 0 && <li class="muted">and {number(unlisted)} more</li>}
      </ul>
      {notices.length > 0 && <p class="muted notices">{notices.join("\n")}</p>}
    </>
  );
}

/** Whether two lists have a path in common, or one has a folder that holds a path of the other. */
export function overlap(some: { path: string }[], others: { path: string }[]): boolean {
  return holdsAny(some, others) || holdsAny(others, some);
}

function holdsAny(outer: { path: string }[], inner: { path: string }[]): boolean {
  const paths = new Set(outer.map(({ path }) => path.replace(/\/$/, "")));
  return inner.some(({ path }) => path.split("/").some((_, at, names) => paths.has(names.slice(0, at + 1).join("/"))));
}

/** As in "takes back cell 4 and brings back cells 2, 3". */
export function routeOf(
  { cellIds, otherIds = [] }: Pick<Undo, "cellIds" | "otherIds">,
  isRedo: boolean,
  isDone: boolean,
): string {
  const [back, forward] = isRedo ? [otherIds, cellIds] : [cellIds, otherIds];
  const parts = [
    back.length > 0 && `${isDone ? "took" : "takes"} back ${cellsOf(back)}`,
    forward.length > 0 && `${isDone ? "brought" : "brings"} back ${cellsOf(forward)}`,
  ];
  return parts.filter(Boolean).join(" and ") || `${isDone ? "moved" : "moves"} the variables`;
}

export function Who({ by }: Pick<UndoOptions, "by">) {
  return by ? <span class="tag">by the {by}</span> : null;
}
