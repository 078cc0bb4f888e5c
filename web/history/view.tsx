import { useEffect, useState } from "preact/hooks";
import type { Language } from "../../src/core/cell.ts";
import { moveTitle } from "../../src/studio/move-title.ts";
import type { ListedEntry } from "../../src/studio/wire.ts";
import { useApi } from "../api.ts";
import { when } from "../format.ts";
import { Code } from "../parts/code.tsx";
import { Diff } from "../parts/file-change.tsx";
import { Empty, Problem } from "../parts/states.tsx";
import { Files } from "../run/files.tsx";
import { Who } from "./changes.tsx";
import { useHistory } from "./follow.ts";
import { useMoves } from "./moves.tsx";

const TITLES = {
  cell: "Cell",
  command: "Command",
  set: "Set",
  resume: "Resume",
  restore: "Restore",
  outside: "Changed outside the session",
  start: "Start",
};
const CODE_LINES = 4;

/** All that has changed a session, in any of its runs, newest first. */
export function HistoryView({ language }: { language: Language }) {
  const { session, list, error, refresh } = useHistory();
  // No record tells of what a person does in an editor.
  useEffect(() => {
    refresh();
    addEventListener("focus", refresh);
    return () => removeEventListener("focus", refresh);
  }, []);
  const obstacle = session?.obstacle ?? error;
  return (
    <section class="history" aria-label="History">
      <header>
        <h2>History</h2>
        <span class="muted">of the whole session, newest first</span>
        <button type="button" class="small" onClick={refresh}>
          Check again
        </button>
      </header>
      {session?.cell === "atGate" && <p class="notice">Nothing can be undone while a cell waits at a gate.</p>}
      {obstacle && <Empty title="No history">{obstacle}</Empty>}
      {!obstacle && !list && <p class="muted">Reading the history…</p>}
      {list?.entries.length === 0 && <Empty title="History is empty">Cells appear here as they run.</Empty>}
      {list?.entries.toReversed().map((entry) => (
        // A session that is removed and made anew uses its numbers again.
        <Row key={`${entry.runId} ${entry.id}`} entry={entry} language={language} />
      ))}
    </section>
  );
}

function Row({ entry, language }: { entry: ListedEntry; language: Language }) {
  const { id, kind, at, code, files, undone, marks, runId, by } = entry;
  const { buttons, panel } = useMoves(entry);
  const [open, setOpen] = useState(false);
  const isStep = kind === "cell" || kind === "command";
  const title =
    kind === "undo" || kind === "redo" ? moveTitle(entry, kind === "redo") : `${TITLES[kind]}${isStep ? ` ${id}` : ""}`;
  const lines = code?.trim().split("\n") ?? [];
  const start = [...lines.slice(0, CODE_LINES), ...(lines.length > CODE_LINES ? ["…"] : [])].join("\n");
  return (
    <section class={undone ? "cell undone" : "cell"} aria-label={title} tabIndex={-1} data-stop>
      <header>
        <h3>{runId ? <a href={`#/runs/${runId}${isStep ? `?cell=${id}` : ""}`}>{title}</a> : title}</h3>
        <Who by={by} />
        {undone && <span class="tag">{kind === "undo" ? "redone" : "undone"}</span>}
        {marks.map((mark) => (
          <span key={mark} class="tag mark">
            mark <Code text={mark} />
          </span>
        ))}
        <span class="muted time">{when(at)}</span>
        {buttons}
      </header>
      {start && (
        <pre class="source">
          <Code text={start} syntax={kind === "cell" ? language : undefined} />
        </pre>
      )}
      {files.length > 0 && <Files files={files} entry={entry} />}
      {files.length > 0 && (
        <details onToggle={(event) => setOpen(event.currentTarget.open)}>
          <summary>Show the changes</summary>
          {open && <EntryDiff id={id} />}
        </details>
      )}
      {panel}
    </section>
  );
}

function EntryDiff({ id }: Pick<ListedEntry, "id">) {
  const { data, error } = useApi<string>(`/runs/${useHistory().runId}/history/${id}/diff`);
  return data === undefined ? (
    <Problem text={error} />
  ) : (
    <Diff lines={(data || "History no longer has them.").split("\n")} />
  );
}
