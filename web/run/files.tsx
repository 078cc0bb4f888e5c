import { useState } from "preact/hooks";
import type { FileChange } from "../../src/core/cell.ts";
import type { FileView, ListedEntry } from "../../src/studio/wire.ts";
import { useApi } from "../api.ts";
import { number, size } from "../format.ts";
import { Restorable } from "../history/restore.tsx";
import { Diff, FileName } from "../parts/file-change.tsx";
import { Problem } from "../parts/states.tsx";

const AT_FIRST = 8;
const AT_ONCE = 200;
const SIDES = ["before", "after"] as const;

interface Props {
  files: FileChange[];
  /** Where the server describes each, by its place in the list, if it can. */
  path?: string;
  entry?: ListedEntry;
}

/** The files that a step changed. */
export function Files({ files, path, entry }: Props) {
  const [shown, setShown] = useState(AT_FIRST);
  return (
    <section class="files" aria-label="Changed files">
      {files.slice(0, shown).map((file, index) => (
        <Restorable key={file.path} file={file} entry={entry}>
          {path ? (
            <File file={file} path={`${path}/${index}`} />
          ) : (
            <p>
              <FileName file={file} />
            </p>
          )}
        </Restorable>
      ))}
      {files.length > shown && (
        <button type="button" class="more" onClick={() => setShown(shown + AT_ONCE)}>
          Show more files ({number(files.length - shown)})
        </button>
      )}
    </section>
  );
}

function File({ file, path }: { file: FileChange; path: string }) {
  const [open, setOpen] = useState(false);
  return (
    <details onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <FileName file={file} />
      </summary>
      {open && <Change file={file} path={path} />}
    </details>
  );
}

function Change({ file, path }: { file: FileChange; path: string }) {
  const { data: view, error } = useApi<FileView>(path);
  if (!view) return <Problem text={error} />;
  return (
    <div class="change">
      {view.diff && <Diff lines={view.diff} />}
      {view.note && <p class="muted">{view.note}</p>}
      <div class="versions">
        {SIDES.map((side) => {
          const version = view[side];
          return (
            version && (
              <div key={side} class="display">
                {view.isImage && <img src={version.url} alt={`${file.path} ${side} the cell`} />}
                <a href={version.url} download>
                  Download{file.change === "created" ? "" : ` as it was ${side}`}
                </a>{" "}
                <span class="muted">{size(version.bytes)}</span>
              </div>
            )
          );
        })}
      </div>
    </div>
  );
}
