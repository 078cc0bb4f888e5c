import { useState } from "preact/hooks";
import type { FileChange } from "../../src/core/cell.ts";
import type { FileView } from "../../src/studio/wire.ts";
import { useApi } from "../api.ts";
import { number, size } from "../format.ts";
import { Code } from "../parts/code.tsx";
import { Problem } from "../parts/states.tsx";

const AT_FIRST = 8;
const AT_ONCE = 200;
const SIDES = ["before", "after"] as const;
const LINE_KINDS: Record<string, string> = { "+": "added", "-": "removed", "@": "muted", "\\": "muted" };

/** The files that a step changed. `path` is where the server describes each, by its place in the list, if it can. */
export function Files({ files, path }: { files: FileChange[]; path?: string }) {
  const [shown, setShown] = useState(AT_FIRST);
  return (
    <section class="files" aria-label="Changed files">
      {files.slice(0, shown).map((file, index) =>
        path ? (
          <File key={file.path} file={file} path={`${path}/${index}`} />
        ) : (
          <p key={file.path}>
            <FileName file={file} />
          </p>
        ),
      )}
      {files.length > shown && (
        <button type="button" class="more" onClick={() => setShown(shown + AT_ONCE)}>
          Show more files ({number(files.length - shown)})
        </button>
      )}
    </section>
  );
}

export function FileName({ file }: { file: FileChange }) {
  return (
    <>
      <span class={`tag ${file.change}`}>{file.change}</span> <Code text={file.path} />
    </>
  );
}

function File({ file, path }: { file: FileChange; path: string }) {
  const [open, setOpen] = useState(false);
  return (
    <details class="file" onToggle={(event) => setOpen(event.currentTarget.open)}>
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
      {view.diff && (
        <pre class="diff">
          {view.diff.map((line, index) => (
            <div key={index} class={LINE_KINDS[line.charAt(0)]}>
              <Code text={line} />
            </div>
          ))}
        </pre>
      )}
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
